//! Finds where a git folder differs from what history last saw of it.
//!
//! Git may be running. It packs a ref before it deletes the loose one, and writes an object before any ref that names
//! it, so reading loose refs, then packed refs, then objects misses nothing.

use std::{collections::BTreeSet, ffi::OsStr, fs::File, io::Seek, os::unix::ffi::OsStrExt, time::SystemTime};

use super::{copies::store_item, items::hash_kind, object_set::is_in_pack_folder, staged::staged_hash};
use crate::{
    fs::{Dir, FileKind, Stat, is_staged_name},
    history::{
        error::Result,
        model::git::{GitContent, GitFile, GitRole, Repository, split_worktree},
        store::Objects,
    },
    tree::{self, Entry, RelPath, StatDigest, observe},
    workspace::git::{MAX_GIT_FOLDER_DEPTH, OuterRepository},
};

/// For an index, `packed-refs`, a hook or any other file that is no object. A larger one has no copy.
const MAX_ITEM_BYTES: u64 = 256 << 20;

/// Up to this many files in a git folder, looking at each costs next to nothing.
const MAX_FILES_TO_STAT: usize = 512;

/// What is at a path now. `None` is absence.
pub type GitObservation = (RelPath, Option<GitFile>);

struct FolderWalk<'a> {
    top: &'a Dir,
    known: &'a Repository,
    outer: Option<&'a OuterRepository>,
    /// The object files that commands have opened for writing.
    overwritten: &'a BTreeSet<RelPath>,
    objects: &'a mut Objects,
    since: SystemTime,
    trusts_folder_times: bool,
    found: Vec<GitObservation>,
}

/// The entries of the git folder `dir` that are not as `known` has them. Items are read and stored. Bulk is not yet.
pub fn walk(
    dir: &Dir,
    known: &Repository,
    outer: Option<&OuterRepository>,
    overwritten: &BTreeSet<RelPath>,
    objects: &mut Objects,
) -> Result<Vec<GitObservation>> {
    let (since, found) = (SystemTime::now(), Vec::new());
    let trusts_folder_times =
        known.files.len() > MAX_FILES_TO_STAT && overwritten.is_empty() && dir.has_reliable_folder_times();
    let mut walk = FolderWalk { top: dir, known, outer, overwritten, objects, since, trusts_folder_times, found };
    walk.visit(dir, &RelPath::default(), 0)?;
    Ok(walk.found)
}

impl FolderWalk<'_> {
    /// What cannot be read is kept as it was, rather than taken for deleted.
    fn visit(&mut self, parent: &Dir, path: &RelPath, depth: usize) -> Result<()> {
        let stat = match parent.stat(path.name()) {
            Ok(Some(stat)) => stat,
            Ok(None) => {
                self.forget(path);
                return Ok(());
            }
            Err(_) => return Ok(()),
        };
        let mut known = self.known.files.get(path);
        if known.is_some_and(|known| known.is_folder() != (stat.kind == FileKind::Dir)) {
            self.forget(path);
            known = None;
        }
        if stat.kind == FileKind::Dir {
            return self.visit_folder(parent, path, &stat, known, depth);
        }
        let role = GitRole::of(path);
        // Git touches a pack whenever it would have written one of its objects again, and a pack is slow to read.
        let is_same_object = |known: &GitFile| {
            (known.inode, known.size) == (stat.inode, stat.size)
                && (known.mtime == stat.mtime || is_in_pack_folder(path))
                && !self.overwritten.contains(path)
        };
        if known.is_some_and(|known| known.stamp.matches(&stat) || (role == GitRole::Object && is_same_object(known))) {
            return Ok(());
        }
        let unread = |content| GitFile::new(&stat, StatDigest::unless_racy(&stat, self.since), content);
        let file = match stat.kind {
            FileKind::Link => match observe(parent, path.name(), &stat) {
                Ok(Entry::Link { target, .. }) => Some(unread(GitContent::Link(target))),
                _ => None,
            },
            FileKind::File if role.is_bulk() || stat.size > MAX_ITEM_BYTES => {
                Some(unread(GitContent::Pieces(Vec::new())))
            }
            FileKind::File => self.read_item(parent, path, known)?,
            _ => {
                self.forget(path);
                None
            }
        };
        match file {
            Some(file) if known != Some(&file) => self.found.push((path.clone(), Some(file))),
            None if matches!(parent.stat(path.name()), Ok(None)) => self.forget(path),
            _ => {}
        }
        Ok(())
    }

    fn visit_folder(
        &mut self,
        parent: &Dir,
        path: &RelPath,
        stat: &Stat,
        known: Option<&GitFile>,
        depth: usize,
    ) -> Result<()> {
        // Git never writes a loose object again, so an unchanged folder of them needs no listing.
        let holds_loose_objects = matches!(path.split(), (b"objects", [_, _]));
        if holds_loose_objects && self.trusts_folder_times && known.is_some_and(|known| known.stamp.matches(stat)) {
            return Ok(());
        }
        let Ok((entries, dir)) = parent.open_dir(path.name()).and_then(|dir| Ok((dir.entries()?, dir))) else {
            return Ok(());
        };
        let stamp = if holds_loose_objects { StatDigest::unless_racy(stat, self.since) } else { StatDigest::NONE };
        let folder = GitFile { size: 0, mtime: (0, 0), ..GitFile::new(stat, stamp, GitContent::Folder) };
        if known != Some(&folder) {
            self.found.push((path.clone(), Some(folder)));
        }
        let mut children: Vec<_> = entries.iter().map(|(name, _)| path.join(name.as_bytes())).collect();
        children.retain(|child| depth < MAX_GIT_FOLDER_DEPTH && !self.is_left_out(child));
        children.sort_unstable();
        let known = self.known;
        for gone in known.children(path).filter(|child| children.binary_search(child).is_err()) {
            self.forget(gone);
        }
        children.sort_by_key(|child| [&b"packed-refs"[..], b"objects"].iter().position(|last| *last == child.bytes()));
        children.iter().try_for_each(|child| self.visit(&dir, child, depth + 1))
    }

    fn is_left_out(&self, path: &RelPath) -> bool {
        let ((folder, name), (worktree, rest)) = (path.split(), split_worktree(path));
        let is_temporary = name.ends_with(b".lock")
            || is_staged_name(OsStr::from_bytes(name))
            || (folder.starts_with(b"objects") && (name.starts_with(b"tmp_") || name.starts_with(b".tmp-")));
        // A submodule is a repository of its own.
        let is_apart = matches!(rest, b"modules" | b"gc.pid" | b"gc.log" | b"lfs/tmp");
        let is_anothers_index = rest == b"index" && self.outer.is_some_and(|outer| outer.worktree != worktree);
        is_temporary || is_apart || is_anothers_index
    }

    fn forget(&mut self, top: &RelPath) {
        self.found.extend(self.known.tree(top).map(|(path, _)| (path.clone(), None)));
    }

    /// `None` if it cannot be read.
    fn read_item(&mut self, parent: &Dir, path: &RelPath, known: Option<&GitFile>) -> Result<Option<GitFile>> {
        let Some((mut file, stat)) = open_item(parent, path.name()) else { return Ok(None) };
        let stamp = StatDigest::unless_racy(&stat, self.since);
        let staged = (GitRole::of(path) == GitRole::Index).then(|| {
            let (config, _) = read_file(self.top, OsStr::new("config")).unzip();
            staged_hash(&file, stat.size, hash_kind(&config.unwrap_or_default()))
        });
        let staged = staged.flatten();
        // Only its cached times are new, and the copy will do without them.
        if let Some(known) = known.filter(|known| staged.is_some() && known.staged == staged) {
            return Ok(Some(GitFile { stamp, ..known.clone() }));
        }
        let Ok(()) = file.rewind() else { return Ok(None) };
        let content = store_item(self.objects, file, stat.size)?;
        Ok(content.map(|content| GitFile { staged, ..GitFile::new(&stat, stamp, content) }))
    }
}

fn open_item(dir: &Dir, name: &OsStr) -> Option<(File, Stat)> {
    dir.open_file(name).ok().filter(|(_, stat)| stat.size <= MAX_ITEM_BYTES)
}

/// All of a file that is no object. `None` if it cannot be read, or is too large.
pub fn read_file(dir: &Dir, name: &OsStr) -> Option<(Vec<u8>, Stat)> {
    tree::read_file(dir, name, MAX_ITEM_BYTES).ok()
}
