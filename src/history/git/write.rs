//! Writing single files into a git folder, each whole and through no link.

use std::{collections::BTreeSet, ffi::OsStr, io, os::unix::ffi::OsStrExt, path::Path};

use bstr::ByteSlice;

use super::{copies::write_copy, items::git_path, report::GitSkipReason, walk::read_file};
use crate::{
    error::os_message,
    fs::{Dir, FileKind},
    history::{
        error::HistoryError,
        model::git::{GitContent, GitFile, GitRole, split_worktree},
        store::Objects,
    },
    tree::RelPath,
    workspace::git::open_folder,
};

impl From<io::Error> for GitSkipReason {
    fn from(error: io::Error) -> Self {
        Self::Failed(os_message(&error))
    }
}

impl From<HistoryError> for GitSkipReason {
    fn from(error: HistoryError) -> Self {
        if matches!(error, HistoryError::Damaged) { Self::NoCopy } else { Self::Failed(error.to_string()) }
    }
}

/// Opens the folder that holds `path`, and makes those on the way that are missing.
pub fn make_parent(top: &Dir, path: &RelPath) -> io::Result<Dir> {
    let names = path.split().0.split(|byte| *byte == b'/').filter(|name| !name.is_empty());
    names.map(OsStr::from_bytes).try_fold(top.reopen()?, |dir, name| {
        dir.open_dir(name).or_else(|_| dir.ensure_dir(name, 0o777).inspect(|_| dir.chown_to_parent_owner(name)))
    })
}

/// Makes `path` as `file` has it, in place of any file or empty folder that is there.
pub fn put(objects: &mut Objects, top: &Dir, path: &RelPath, file: &GitFile) -> Result<(), GitSkipReason> {
    let (dir, name) = (make_parent(top, path)?, path.name());
    if !file.is_folder() {
        let _ = dir.remove_dir(name);
    }
    match &file.content {
        GitContent::Folder => {
            dir.ensure_dir(name, 0o700)?;
            dir.chown_to_parent_owner(name);
            // Some shared folders have no modes to set.
            let _ = dir.set_mode(name, file.mode & 0o2777 | 0o700);
        }
        GitContent::Link(target) => {
            remove(top, path)?;
            dir.symlink(Path::new(OsStr::from_bytes(target)), name)?;
            dir.chown_to_parent_owner(name);
        }
        GitContent::Inline(_) | GitContent::Pieces(_) => {
            let mut staged = dir.stage(0o600)?;
            write_copy(objects, file, &mut staged.file)??;
            staged.inherit_from_folder(file.mode & 0o777);
            staged.replace(name)?;
            // Git trusts an entry's cached times only if they are older than the index itself.
            if GitRole::of(path) == GitRole::Index {
                dir.set_mtime(name, Some(file.mtime))?;
            }
        }
    }
    Ok(())
}

/// As [`put`], unless something is there.
pub fn put_if_missing(objects: &mut Objects, top: &Dir, path: &RelPath, file: &GitFile) -> Result<(), GitSkipReason> {
    let is_there = path.open_parent(top).is_ok_and(|dir| matches!(dir.stat(path.name()), Ok(Some(_))));
    if is_there { Ok(()) } else { put(objects, top, path, file) }
}

/// Removes the file at `path`, if there is one.
pub fn remove(top: &Dir, path: &RelPath) -> io::Result<()> {
    match path.open_parent(top).and_then(|dir| dir.remove_file(path.name())) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        removed => removed,
    }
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
