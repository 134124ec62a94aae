//! Writing single files into a git folder, each whole and through no link.

use std::{collections::BTreeSet, fs::File, io};

use bstr::ByteSlice;

use super::{copies::write_copy, items::git_path, report::GitSkipReason, walk::read_file};
use crate::{
    error::os_message,
    fs::{Dir, FileKind},
    history::{
        model::git::{GitContent, GitFile, GitRole, split_worktree},
        store::Objects,
    },
    tree::{Attributes, Expected, PutError, RelPath, Tree, Wanted, stat_at},
    workspace::git::open_folder,
};

impl From<io::Error> for GitSkipReason {
    fn from(error: io::Error) -> Self {
        Self::Failed(os_message(&error))
    }
}

impl From<PutError> for GitSkipReason {
    fn from(error: PutError) -> Self {
        match error {
            PutError::Changed => Self::ChangedSince,
            PutError::Damaged => Self::NoCopy,
            PutError::Io(error) => error.into(),
        }
    }
}

/// Makes `path` as `file` has it, in place of any file or empty folder that is there. Git's locks guard against a race.
pub fn put(objects: &mut Objects, top: &Dir, path: &RelPath, file: &GitFile) -> Result<(), GitSkipReason> {
    let mut tree = Tree::new(top);
    tree.make_parents(path)?;
    let mut attributes = Attributes::of_mode(file.mode & 0o777);
    // Git trusts an entry's cached times only if they are older than the index itself.
    if GitRole::of(path) == GitRole::Index {
        attributes.mtime = Some(file.mtime);
    }
    let mut fill = |out: &mut File| Ok(write_copy(objects, file, out)??);
    let wanted = match &file.content {
        GitContent::Folder => Wanted::Folder(0o700),
        GitContent::Link(target) => Wanted::Link(target, None),
        GitContent::Inline(_) | GitContent::Pieces(_) => Wanted::File(attributes, &mut fill),
    };
    tree.put(path, Expected::Anything, wanted)?;
    if file.is_folder() {
        // Some shared folders have no modes to set.
        let _ = tree.put(path, Expected::Anything, Wanted::Attributes(Attributes::of_mode(file.mode & 0o2777 | 0o700)));
    }
    Ok(())
}

/// As [`put`], unless something is there.
pub fn put_if_missing(objects: &mut Objects, top: &Dir, path: &RelPath, file: &GitFile) -> Result<(), GitSkipReason> {
    if matches!(stat_at(top, path), Ok(Some(_))) { Ok(()) } else { put(objects, top, path, file) }
}

/// Removes the file or empty folder at `path`, if there is one.
pub fn remove(top: &Dir, path: &RelPath) -> Result<(), GitSkipReason> {
    if stat_at(top, path)?.is_some() {
        Tree::new(top).put(path, Expected::Anything, Wanted::Nothing)?;
    }
    Ok(())
}

/// Removes the folders above `path` that are empty. An empty `rebase-merge` would still be a rebase in progress.
pub fn remove_empty_folders(top: &Dir, path: &RelPath) {
    let is_needed = |folder: &RelPath| {
        let name = split_worktree(folder).1;
        matches!(name, b"" | b"hooks" | b"info" | b"objects" | b"objects/info" | b"refs" | b"refs/heads" | b"refs/tags")
    };
    for folder in path.ancestors().take_while(|folder| !is_needed(folder)) {
        if folder.open_parent(top).and_then(|dir| dir.remove_dir(folder.name())).is_err() {
            break;
        }
    }
}

/// Removes what remains of the folder `worktrees/NAME` once its items are gone: a reflog, and empty folders.
pub fn remove_worktree_folder(top: &Dir, folder: &RelPath) {
    for name in ["logs/HEAD", "ORIG_HEAD", "FETCH_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE"] {
        let _ = remove(top, &folder.join(name.as_bytes()));
    }
    if let Ok(Some(dir)) = open_folder(top, folder.as_path()) {
        for (name, _) in dir.entries().unwrap_or_default().iter().filter(|(_, kind)| *kind == FileKind::Dir) {
            let _ = dir.remove_dir(name);
        }
    }
    remove_empty_folders(top, &folder.join(b"HEAD"));
}

/// Takes `names` out of `packed-refs`, and if it `is_damaged`, the lines that only save git work. Needs its lock.
pub fn unpack_refs(
    objects: &mut Objects,
    top: &Dir,
    names: &BTreeSet<&RelPath>,
    is_damaged: bool,
) -> Result<(), GitSkipReason> {
    let path = git_path("packed-refs");
    let Some((text, stat)) = read_file(top, path.name()) else { return Ok(()) };
    let (mut kept, mut is_dropped) = (Vec::with_capacity(text.len()), false);
    for line in text.lines_with_terminator() {
        // A line with `^` has the commit of the tag above it.
        if !line.starts_with(b"^") {
            let name = line.trim_ascii_end().split_once_str(" ").map(|(_, name)| git_path(name));
            is_dropped = name.is_some_and(|name| names.contains(&name));
        }
        let is_hint = line.starts_with(b"#") || line.starts_with(b"^");
        if !(is_dropped || is_damaged && is_hint) {
            kept.extend_from_slice(line);
        }
    }
    if kept == text {
        Ok(())
    } else {
        put(objects, top, &path, &GitFile { mode: stat.mode, ..GitFile::in_memory(kept) })
    }
}
