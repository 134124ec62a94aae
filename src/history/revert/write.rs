//! Replacing one entry, after making sure that it is what the plan saw and that the store can give it back.

use std::{ffi::OsStr, io, os::unix::ffi::OsStrExt, path::Path};

use crate::{
    error::os_message,
    fs::{Dir, FileKind, FileTime, Stat, set_access_list},
    history::{
        error::{HistoryError, Result},
        run::SkipReason,
        session::Session,
    },
    tree::{Entry, Hash, RelPath},
};

impl From<io::Error> for SkipReason {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::AlreadyExists | io::ErrorKind::DirectoryNotEmpty => Self::ChangedSince,
            _ => Self::Failed(os_message(&error)),
        }
    }
}

impl From<HistoryError> for SkipReason {
    fn from(error: HistoryError) -> Self {
        if matches!(error, HistoryError::Damaged) { Self::Damaged } else { Self::Failed(error.to_string()) }
    }
}

/// Puts a file or a link in place, whole or not at all.
pub struct EntryWrite<'a> {
    pub dir: &'a Dir,
    pub path: &'a RelPath,
    pub staged_name: String,
    /// What must be there now.
    pub replaced: Option<&'a Entry>,
    pub time: Option<FileTime>,
}

impl EntryWrite<'_> {
    /// Returns whether a program had the replaced file open for writing.
    pub fn file(self, session: &mut Session, content: Hash, mode: u32) -> Result<bool, SkipReason> {
        let (dir, name) = (self.dir, self.path.name());
        let mut staged = dir.stage_as(self.staged_name.clone(), 0o600)?;
        session.store.objects.read_into(content, &mut staged.file)??;
        self.time.map(|time| dir.set_mtime(&self.staged_name, Some(time))).transpose()?;
        let list = session.store.access_list(self.path, Some(content));
        let mode = list.map_or(mode, |list| set_access_list(&staged.file, &list, mode));
        if self.replaced.is_none() {
            staged.inherit_from_folder(mode);
            staged.create(name)?;
            return Ok(false);
        }
        let stat = check(session, dir, self.path, self.replaced, true)?;
        let old = dir.open_file(name).ok().map(|(old, _)| old);
        match &old {
            Some(old) => staged.inherit(old, &stat, mode),
            None => staged.inherit_from_folder(mode),
        }
        // A swap shows what was replaced, so that a save since the check is not lost.
        match staged.exchange(name)? {
            None => staged.replace(name)?,
            Some(gone) if gone.is_same_file(&stat) && (gone.size, gone.mtime) == (stat.size, stat.mtime) => {}
            Some(_) => return staged.exchange(name).map_err(SkipReason::from).and(Err(SkipReason::ChangedSince)),
        }
        Ok(old.is_some_and(|old| dir.is_open_for_writing(&old)))
    }

    pub fn link(self, session: &mut Session, target: &[u8]) -> Result<(), SkipReason> {
        let (dir, name, staged) = (self.dir, self.path.name(), &self.staged_name);
        dir.symlink(Path::new(OsStr::from_bytes(target)), staged)?;
        let mut publish = || -> Result<(), SkipReason> {
            self.time.map(|time| dir.set_mtime(staged, Some(time))).transpose()?;
            if self.replaced.is_none() {
                dir.chown_to_parent_owner(staged);
                return Ok(dir.rename_new(staged, name)?);
            }
            dir.set_owner(staged, &check(session, dir, self.path, self.replaced, true)?);
            Ok(dir.rename(staged, dir, name)?)
        };
        publish().inspect_err(|_| drop(dir.remove_file(staged)))
    }
}

/// Makes sure that `path` is as `expected`, and, if it `will_go`, that the store can give it back.
pub fn check(
    session: &mut Session,
    dir: &Dir,
    path: &RelPath,
    expected: Option<&Entry>,
    will_go: bool,
) -> Result<Stat, SkipReason> {
    if will_go && let Some(Entry::File { content, .. }) = expected {
        session.store.objects.verify(content.map_err(SkipReason::NoCopyOfPresent)?)?;
    }
    let stat = dir.stat(path.name())?.ok_or(SkipReason::ChangedSince)?;
    let is_as_expected = match (expected, stat.kind) {
        (Some(Entry::Folder { .. }), FileKind::Dir) => true,
        (Some(Entry::Link { target, .. }), FileKind::Link) => {
            dir.read_link(path.name())?.as_os_str().as_bytes() == &**target
        }
        (Some(Entry::File { content: Err(_), size, mtime, .. }), FileKind::File) => {
            (*size, *mtime) == (stat.size, stat.mtime)
        }
        (Some(Entry::File { content: Ok(hash), size, .. }), FileKind::File) if *size == stat.size => {
            let known = session.store.index.get(path).filter(|known| known.state.content() == Some(*hash));
            known.is_some_and(|known| known.stamp.matches(&stat))
                || (Hash::of_reader(dir.open_file(path.name())?.0)? == *hash && dir.stat(path.name())? == Some(stat))
        }
        _ => false,
    };
    if is_as_expected { Ok(stat) } else { Err(SkipReason::ChangedSince) }
}
