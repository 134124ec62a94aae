//! Replaces files under their folders' locks, all or none, and without losing what other programs write meanwhile.
//!
//! Other programs take no lock, so a check before a rename leaves a gap. Instead the new file swaps places with the
//! old one, which is then looked at once more: what was appended to it is carried over, and any other change swaps
//! it back.
//!
//! Still lost are a write by a program that looked the name up before the swap and was held inside `open` until after
//! the last look, and a write to the new file just before it is swapped back. A file system that cannot swap two
//! names gets a plain rename, and only what was appended is saved from the gap before it.

mod existing;
mod in_place;

use std::{
    io::{self, Write},
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

pub use existing::{ExistingFile, WriteError};
use rustix::{
    fs::{self, Access, AtFlags},
    io::Errno,
};

use super::{ResolvedPath, Workspace, walk::ProjectFiles};
use crate::fs::{Dir, FileKind, FileLock, StagedFile, Stat};

const FOLDER_LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// A failure, and the file that it concerns.
pub type WriteResult<'a, T> = Result<T, (&'a ResolvedPath, WriteError)>;

/// Something about a write that its author should know.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum WriteRemark {
    #[strum(to_string = "its other hard links, outside the project's own files, keep the old content")]
    LinksDetached,
    #[strum(to_string = "another process has it open for writing, so it was changed in place")]
    HeldOpen,
    #[strum(to_string = "another process appended to it meanwhile, and that was kept")]
    AppendedTo,
}

/// Takes the sole right, among servers, to change what is in the folders of `places`.
///
/// Everybody takes them in the same order, so two callers never wait for each other. A folder that is yet to be made
/// needs no lock: a file in it is created exclusively.
pub fn lock_folders<'a>(
    places: &'a [ResolvedPath],
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Vec<FileLock>, (&'a ResolvedPath, io::Error)> {
    let mut folders = Vec::new();
    for place in places {
        let Ok((dir, _)) = place.entry() else { continue };
        let stat = Stat::of(dir).map_err(|error| (place, error))?;
        folders.push(((stat.device, stat.inode), dir, place));
    }
    folders.sort_by_key(|(identity, ..)| *identity);
    folders.dedup_by_key(|(identity, ..)| *identity);
    let lock = |(_, dir, place): (_, &Dir, _)| {
        dir.lock_unless(FOLDER_LOCK_TIMEOUT, is_cancelled).map_err(|error| (place, error))
    };
    folders.into_iter().map(lock).collect()
}

/// Makes a new file, and the folders on the way to it. A failure removes those again.
pub fn create(place: &ResolvedPath, bytes: &[u8]) -> Result<(), WriteError> {
    let ResolvedPath { dir, missing, name, .. } = place;
    let mut way: Vec<(Dir, bool)> = Vec::new();
    let mut attempt = || {
        for name in missing {
            let parent = way.last().map_or(&**dir, |(dir, _)| dir);
            let is_ours = parent.stat(name)?.is_none();
            way.push((parent.ensure_dir(name, 0o777)?, is_ours));
        }
        let mut staged = way.last().map_or(&**dir, |(dir, _)| dir).stage(0o666)?;
        staged.file.write_all(bytes)?;
        staged.file.sync_all()?;
        staged.create(name)
    };
    attempt().map_err(|error| {
        while let Some((_, true)) = way.pop() {
            let _ = way.last().map_or(&**dir, |(dir, _)| dir).remove_dir(&missing[way.len()]);
        }
        match error.kind() {
            io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound => WriteError::Overtaken,
            _ => error.into(),
        }
    })
}

/// New content that is ready to take a file's place. Dropping it leaves the disk as it was.
pub struct PreparedWrite<'a> {
    old: ExistingFile<'a>,
    bytes: &'a [u8],
    /// `None` if the file must be written in place.
    staged: Option<StagedFile<'a>>,
    remark: Option<WriteRemark>,
}

impl Workspace {
    /// Does the slow part of replacing each file, and the part that can fail for want of space. No file changes yet.
    pub fn prepare_writes<'a>(
        &self,
        writes: &[(ExistingFile<'a>, &'a [u8])],
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> WriteResult<'a, Vec<PreparedWrite<'a>>> {
        writes
            .iter()
            .map(|(old, bytes)| {
                self.prepare_write(*old, bytes, is_cancelled).map_err(|error| (old.place, error.into()))
            })
            .collect()
    }

    fn prepare_write<'a>(
        &self,
        old: ExistingFile<'a>,
        bytes: &'a [u8],
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> io::Result<PreparedWrite<'a>> {
        let (dir, name) = old.place.entry()?;
        // A rename would get past a read-only mode, which somebody set on purpose.
        if fs::accessat(dir, name, Access::WRITE_OK, AtFlags::empty()) == Err(Errno::ACCESS) {
            return Err(Errno::ACCESS.into());
        }
        let in_place = |remark| Ok(PreparedWrite { old, bytes, staged: None, remark });
        let has_links = old.stat.links > 1;
        let has_only_own_links = has_links && self.links_in_workspace(old.stat, is_cancelled) == old.stat.links;
        if is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        } else if has_only_own_links {
            return in_place(None);
        } else if !has_links && !old.wait_for_writers() {
            // After a rename, all that it writes would go to a file without a name.
            return in_place(Some(WriteRemark::HeldOpen));
        }
        let mut staged = match dir.stage(0o600) {
            // The file is writable, and its folder is not.
            Err(error) if !has_links && forbids_rename(&error) => return in_place(None),
            staged => staged?,
        };
        staged.file.write_all(bytes)?;
        staged.inherit(old.file, old.stat, old.stat.mode);
        staged.file.sync_all()?;
        Ok(PreparedWrite { old, bytes, staged: Some(staged), remark: has_links.then_some(WriteRemark::LinksDetached) })
    }

    /// Package managers link their stores into many projects, so their folders do not count.
    fn links_in_workspace(&self, stat: &Stat, is_cancelled: &(dyn Fn() -> bool + Sync)) -> u64 {
        let found = AtomicU64::new(0);
        let is_done = || found.load(Ordering::Relaxed) >= stat.links || is_cancelled();
        let _ = self.walk(
            "".as_ref(),
            &ProjectFiles,
            &is_done,
            || (),
            |(), entry| {
                if entry.kind == FileKind::File
                    && entry.dir.stat(entry.name)?.is_some_and(|other| other.is_same_file(stat))
                {
                    found.fetch_add(1, Ordering::Relaxed);
                }
                Ok(())
            },
        );
        found.into_inner()
    }
}

/// Puts each write in its file's place. After a failure, those that were done are taken back.
pub fn publish_all(mut writes: Vec<PreparedWrite<'_>>) -> WriteResult<'_, Vec<Option<WriteRemark>>> {
    for index in 0..writes.len() {
        if let Err(error) = writes[index].publish() {
            let stuck = writes[..index].iter().filter(|write| write.take_back().is_err());
            let stuck: Vec<_> = stuck.map(|write| format!("'{}'", write.old.place)).collect();
            let error = if stuck.is_empty() { error } else { WriteError::NotRestored(stuck.join(", ")) };
            return Err((writes[index].old.place, error));
        }
    }
    Ok(writes.iter().map(|write| write.remark).collect())
}

/// A new file that has just taken an old one's name.
struct Swap {
    /// The old file, just before.
    checked: Stat,
    /// What had the name, unless the file system cannot swap two names.
    displaced: Option<Stat>,
    had_grown: bool,
}

impl PreparedWrite<'_> {
    fn publish(&mut self) -> Result<(), WriteError> {
        match self.take_name()? {
            Some(swap) => self.look_again(&swap),
            None => in_place::overwrite(self.old, self.bytes),
        }
    }

    /// Gives the old file's name to the new one. `None` if it must be written in place.
    /// Afterwards `staged` holds the old file, where the file system can swap two names.
    fn take_name(&mut self) -> Result<Option<Swap>, WriteError> {
        let (old, name) = (self.old, self.old.place.entry()?.1);
        let Some(mut staged) = self.staged.take() else { return Ok(None) };
        let (appended, checked) = old.check()?;
        staged.file.write_all(&appended)?;
        let displaced = match staged.exchange(name) {
            Ok(Some(displaced)) => {
                self.staged = Some(staged);
                Ok(Some(displaced))
            }
            Ok(None) => staged.replace(name).map(|()| None),
            Err(error) => Err(error),
        };
        match displaced {
            Ok(displaced) => Ok(Some(Swap { checked, displaced, had_grown: !appended.is_empty() })),
            // The file is a mount point.
            Err(error) if old.stat.links == 1 && forbids_rename(&error) => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(WriteError::Overtaken),
            Err(error) => Err(error.into()),
        }
    }

    /// Carries over what the old file has gained since it was checked. Any other change gives it its name back.
    fn look_again(&mut self, swap: &Swap) -> Result<(), WriteError> {
        let late = self.old.appended_late(&swap.checked);
        if let (Some(staged), Some(displaced)) = (&self.staged, &swap.displaced)
            && (late.is_err() || !displaced.is_same_file(self.old.stat))
        {
            staged.exchange(self.old.place.entry()?.1)?;
            return Err(WriteError::Overtaken);
        }
        // Where the file system cannot swap, the old file has no name to come back under.
        let late = late.unwrap_or_default();
        if !late.is_empty() {
            in_place::append(self.old.place, &late)?;
        }
        if swap.had_grown || !late.is_empty() {
            self.remark = self.remark.or(Some(WriteRemark::AppendedTo));
        }
        Ok(())
    }

    fn take_back(&self) -> Result<(), WriteError> {
        let (dir, name) = self.old.place.entry()?;
        if let Some(staged) = &self.staged {
            staged.exchange(name)?;
            return Ok(());
        }
        let (file, stat) = dir.open_file(name)?;
        // As if it had just been written, so that what follows counts as appended.
        let stat = Stat { size: self.bytes.len() as u64, ..stat };
        let written = ExistingFile { place: self.old.place, file: &file, stat: &stat, content: Some(self.bytes) };
        in_place::overwrite(written, self.old.content.ok_or(WriteError::Overtaken)?)
    }
}

fn forbids_rename(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::BUSY | Errno::XDEV | Errno::ACCESS | Errno::PERM | Errno::ROFS))
}

#[cfg(test)]
mod tests;
