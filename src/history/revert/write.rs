//! Writing the store's copies into the workspace. Nothing is replaced or removed unless it is what the plan saw, and
//! its own copy has been read back from the store.

use std::{
    fs::File,
    io::{self, Write},
    time::SystemTime,
};

use super::{caches, database};
use crate::{
    error::os_message,
    fs::{FileKind, FileTime, Stat, file_time},
    history::{
        error::HistoryError,
        model::moves::Move,
        run::{SkipReason, merged::MergedText},
        store::Store,
        working_copy::WorkingCopy,
    },
    tree::{Attributes, Entry, Expected, PutError, RelPath, StatDigest, Tree, UntrackedReason, Wanted},
};

type Outcome<T> = Result<T, SkipReason>;

impl From<PutError> for SkipReason {
    fn from(error: PutError) -> Self {
        match error {
            PutError::Changed => Self::ChangedSince,
            PutError::Damaged => Self::Damaged,
            PutError::Io(error) => match error.kind() {
                io::ErrorKind::AlreadyExists | io::ErrorKind::DirectoryNotEmpty => Self::ChangedSince,
                io::ErrorKind::TimedOut => Self::FolderLocked,
                _ => Self::Failed(os_message(&error)),
            },
        }
    }
}

impl From<HistoryError> for SkipReason {
    fn from(error: HistoryError) -> Self {
        PutError::from(error).into()
    }
}

/// The methods that return an entry give what is at the path afterwards. An `mtime` of `None` is the present.
pub struct EntryWriter<'a> {
    store: &'a mut Store,
    copy: WorkingCopy<'a>,
    tree: Tree<'a>,
}

impl<'a> EntryWriter<'a> {
    pub fn new(store: &'a mut Store, copy: WorkingCopy<'a>, tree: Tree<'a>) -> Self {
        Self { store, copy, tree }
    }

    /// The files that were replaced or removed while a program had them open for writing.
    pub fn into_open_files(self) -> Vec<RelPath> {
        self.tree.open_files
    }

    pub fn remove(&mut self, path: &RelPath, present: Option<&Entry>) -> Outcome<()> {
        self.verify_copy(present)?;
        let expected = self.expect(path, present)?;
        if present.is_some_and(Entry::is_folder) {
            caches::remove_all_in(self.copy.root(), &self.store.index, path).map_err(PutError::from)?;
        }
        self.tree.put(path, expected, Wanted::Nothing)?;
        Ok(())
    }

    /// Puts `wanted` in place of `present`. `merged` has its bytes, if the store does not.
    pub fn write(
        &mut self,
        path: &RelPath,
        present: Option<&Entry>,
        wanted: &Entry,
        merged: Option<&MergedText>,
        mtime: Option<FileTime>,
    ) -> Outcome<Entry> {
        self.verify_copy(present)?;
        let (expected, mode) = (self.expect(path, present)?, self.safe_mode(wanted));
        let stat = match wanted {
            Entry::Folder { .. } => self.tree.put(path, expected, Wanted::Folder(mode | 0o700))?,
            Entry::Link { target, .. } => self.tree.put(path, expected, Wanted::Link(target, mtime))?,
            _ => {
                let content = wanted.content().ok_or(SkipReason::Damaged)?;
                let access_list = self.store.access_list(path, Some(content));
                let objects = &mut self.store.objects;
                let merged = merged.map(|merged| merged.read(objects)).transpose()?;
                if let Some(merged) = &merged {
                    objects.put(merged, u64::MAX)?;
                }
                let mut fill = |file: &mut File| match &merged {
                    Some(merged) => Ok(file.write_all(merged)?),
                    None => Ok(objects.read_into(content, file)??),
                };
                let attributes = Attributes { mode, access_list: access_list.as_deref(), mtime };
                self.tree.put(path, expected, Wanted::File(attributes, &mut fill))?
            }
        };
        self.as_written(path, wanted, stat, None)
    }

    /// For a file or link that has the right content already.
    pub fn set_attributes(
        &mut self,
        path: &RelPath,
        present: &Entry,
        wanted: &Entry,
        mtime: Option<FileTime>,
    ) -> Outcome<Entry> {
        let mut attributes = Attributes::of_mode(self.safe_mode(wanted));
        // The time is all that history knows of a file without a copy.
        if wanted.untracked_reason().is_none() {
            attributes.mtime = Some(mtime.unwrap_or_else(|| file_time(SystemTime::now())));
        }
        let expected = self.expect(path, Some(present))?;
        let stat = self.tree.put(path, expected, Wanted::Attributes(attributes))?;
        self.as_written(path, present, stat, None)
    }

    /// Gives a folder its mode and time, once nothing more is written in it. `before` is what the plan found there.
    pub fn finish_folder(
        &mut self,
        path: &RelPath,
        before: Option<&Entry>,
        wanted: &Entry,
        mtime: Option<FileTime>,
    ) -> Outcome<Entry> {
        let kept = before.filter(|before| before.is_folder());
        let access_list = if kept.is_none() { self.store.access_list(path, None) } else { None };
        let attributes = Attributes { mode: self.safe_mode(wanted), access_list: access_list.as_deref(), mtime };
        let expected = self.expect(path, Some(wanted))?;
        let stat = self.tree.put(path, expected, Wanted::Attributes(attributes))?;
        self.as_written(path, wanted, stat, kept.and_then(Entry::untracked_reason))
    }

    /// Replaces nothing, so it needs no copy.
    pub fn rename(&mut self, Move { from, to }: &Move) -> Outcome<()> {
        self.check_writable(from)?;
        self.check_writable(to)?;
        if database::is_in_use(self.copy.root(), from) {
            return Err(SkipReason::DatabaseOpen);
        }
        Ok(self.tree.rename(from, to).map_err(PutError::from)?)
    }

    fn check_writable(&self, path: &RelPath) -> Outcome<()> {
        if self.copy.coverage.may_write(path) {
            Ok(())
        } else {
            Err(SkipReason::NoCopyOfPresent(UntrackedReason::Excluded))
        }
    }

    fn verify_copy(&mut self, present: Option<&Entry>) -> Outcome<()> {
        if let Some(Entry::File { content, .. }) = present {
            self.store.objects.verify(content.map_err(SkipReason::NoCopyOfPresent)?)?;
        }
        Ok(())
    }

    fn expect<'e>(&self, path: &RelPath, present: Option<&'e Entry>) -> Outcome<Expected<'e>> {
        self.check_writable(path)?;
        let Some(present) = present else { return Ok(Expected::Nothing) };
        let known = self.store.index.get(path).filter(|known| known.state.content() == present.content());
        Ok(Expected::Entry(present, known.map_or(StatDigest::NONE, |known| known.stamp)))
    }

    /// A store that commands can reach must not be a way to a privileged program.
    fn safe_mode(&self, wanted: &Entry) -> u32 {
        let is_forgeable = self.copy.workspace.state().inside_workspace().is_some() && !wanted.is_folder();
        wanted.mode().unwrap_or_default() & if is_forgeable { 0o1777 } else { 0o7777 }
    }

    /// `entry` with the mode and time that the disk gave it. A folder gets the reason `unlisted`.
    fn as_written(
        &self,
        path: &RelPath,
        entry: &Entry,
        stat: Option<Stat>,
        unlisted: Option<UntrackedReason>,
    ) -> Outcome<Entry> {
        let stat = stat.ok_or(SkipReason::ChangedSince)?;
        Ok(match entry {
            Entry::File { content, .. } => Entry::file(&stat, *content),
            Entry::Folder { .. } => match self.copy.coverage.skips_path(path, FileKind::Dir) {
                Some(reason @ UntrackedReason::Rebuildable) => Entry::Skipped(reason),
                _ => Entry::folder(&stat, unlisted),
            },
            Entry::Link { target, .. } => Entry::Link { mtime: stat.mtime, target: target.clone() },
            Entry::Skipped(_) => entry.clone(),
        })
    }
}
