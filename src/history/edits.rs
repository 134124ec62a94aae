//! Recording file tools, which know what they change. A fault in history becomes a notice, and the call goes on.

use std::{path::Path, thread, time::Instant};

use super::{
    error::{HistoryError, Result},
    model::{
        change::CallInfo,
        entry::{IndexEntry, Observation},
        summary::UntrackedPaths,
    },
    notice::Notice,
    record::{MAX_WAIT, SCAN_TIME, time_to_stop},
    scan::{Author, Scan},
    session::{History, Session},
    store::{CollectRequest, HashedBytes, running::Announcement},
    walk::parent::ParentLookup,
};
use crate::{
    fs::{FileKind, Stat},
    tree::{Entry, FileId, Hash, RelPath, UntrackedReason},
};

/// One write of a file tool.
pub struct FileEdit<'a> {
    pub path: &'a Path,
    /// `None` if the file is new.
    pub before: Option<&'a [u8]>,
    pub after: &'a [u8],
}

impl History {
    /// Runs `write`, which makes all of `edits` or none, and records them as one change, with the other names of
    /// hard-linked files. The old contents are in the store before the write starts.
    pub fn edits<T, E>(
        &self,
        cause: &CallInfo,
        edits: &[FileEdit],
        write: impl FnOnce() -> Result<T, E>,
    ) -> (Result<T, E>, Vec<Notice>) {
        const MIN_BYTES_FOR_THREAD: usize = 256 << 10;
        let paths: Vec<RelPath> = edits.iter().map(|edit| edit.path.into()).collect();
        let prepare = |session: &mut Session, deadline| {
            let befores: Vec<_> = edits.iter().map(|edit| edit.before.map(HashedBytes::new)).collect();
            let mut linked = Vec::new();
            for (path, before) in paths.iter().zip(&befores) {
                let Some(before) = before else {
                    session.scan(&Scan { top: path.clone(), ..Scan::of_all(Author::Unknown, deadline) })?;
                    continue;
                };
                let (findings, stat) = session.observe_file(path, *before, None, None)?;
                linked.extend(stat.filter(|stat| stat.links > 1));
                session.record_observations(findings, Author::Unknown)?;
            }
            let other_names = session.names_of(&linked, deadline)?;
            // If the server is killed between two files, the next scan can tell exactly which are this call's.
            let planned = || paths.iter().cloned().zip(edits.iter().map(|edit| Hash::of(edit.after))).collect();
            let announce = || session.announce_writes(Announcement { cause: cause.clone(), writes: planned() });
            Ok((befores, other_names, (edits.len() > 1).then(announce).transpose()?))
        };
        thread::scope(|scope| {
            // The new content is needed only after the write, which mostly waits for the disk.
            let hash = || edits.iter().map(|edit| HashedBytes::new(edit.after)).collect::<Vec<_>>();
            let is_large = edits.iter().map(|edit| edit.after.len()).sum::<usize>() > MIN_BYTES_FOR_THREAD;
            let hashing = is_large.then(|| thread::Builder::new().spawn_scoped(scope, hash));
            self.record_around(cause, prepare, write, |session, (befores, other_names, _running), succeeded| {
                let afters = hashing.and_then(|started| started.ok()?.join().ok()).unwrap_or_else(hash);
                if succeeded {
                    session.record_written(cause, &paths, &befores, &afters)?;
                }
                session.record_paths(other_names, cause)?;
                session.store.commit()
            })
        })
    }

    /// Runs `change`, and records what it did at or beneath `path`, even if it failed half-way.
    pub fn change_at<T, E>(
        &self,
        cause: &CallInfo,
        path: &Path,
        change: impl FnOnce() -> Result<T, E>,
    ) -> (Result<T, E>, Vec<Notice>) {
        let scan = |author, deadline| Scan { top: path.into(), ..Scan::of_all(author, deadline) };
        let prepare = |session: &mut Session, deadline| {
            let (top, mut untracked) = (path.into(), session.scan(&scan(Author::Unknown, deadline))?.untracked);
            if let Some(Entry::Skipped(reason)) = session.store.index.state(&top) {
                untracked.add(*reason, &top);
            }
            let is_tracked = session.store.index.state(&top).is_some_and(|state| state.mtime().is_some());
            session.notices.extend(Notice::of_untracked(&untracked).filter(|_| !is_tracked));
            let linked = session.stat_of(&top).filter(|stat| stat.kind == FileKind::File && stat.links > 1);
            session.names_of(linked.as_slice(), deadline)
        };
        self.record_around(cause, prepare, change, |session, other_names, _| {
            session.scan(&scan(Author::Exactly(cause), Some(Instant::now() + SCAN_TIME)))?;
            session.record_paths(other_names, cause)
        })
    }

    /// Runs `act` once, whatever happens: under the store's lock if it can be had, so that no scan sees half of it.
    fn record_around<P, T, E>(
        &self,
        cause: &CallInfo,
        prepare: impl FnOnce(&mut Session, Option<Instant>) -> Result<P>,
        act: impl FnOnce() -> Result<T, E>,
        conclude: impl FnOnce(&mut Session, P, bool) -> Result<()>,
    ) -> (Result<T, E>, Vec<Notice>) {
        let (started, mut later, mut act) = (Instant::now(), Vec::new(), RunOnce::Ready(act));
        let recorded = self.session(started + MAX_WAIT, &mut later, |session| {
            let prepared = prepare(session, time_to_stop(started + SCAN_TIME))?;
            session.store.commit()?;
            let succeeded = act.run().is_ok();
            conclude(session, prepared, succeeded)?;
            let own = session.notices_for(cause);
            if succeeded && own.is_empty() && session.notices.iter().any(|it| matches!(it, Notice::Untracked(..))) {
                session.store.note_uncovered_write(cause)?;
            }
            Ok(own)
        });
        let outcome = act.into_outcome();
        let notices = match recorded {
            Ok(notices) => notices,
            Err(_) if outcome.is_err() => Vec::new(),
            Err(error) => {
                self.note_unrecorded(cause, &error);
                vec![Notice::not_recorded(error)]
            }
        };
        (outcome, [notices, later].concat())
    }
}

/// An action, and then its outcome.
enum RunOnce<F, T> {
    Ready(F),
    Running,
    Done(T),
}

impl<F: FnOnce() -> T, T> RunOnce<F, T> {
    fn run(&mut self) -> &T {
        *self = Self::Done(std::mem::replace(self, Self::Running).into_outcome());
        let Self::Done(outcome) = self else { unreachable!("just set") };
        outcome
    }

    fn into_outcome(self) -> T {
        match self {
            Self::Ready(action) => action(),
            Self::Done(outcome) => outcome,
            Self::Running => unreachable!("a panic in the action unwinds past its owner"),
        }
    }
}

impl Session<'_> {
    fn record_written(
        &mut self,
        cause: &CallInfo,
        paths: &[RelPath],
        befores: &[Option<HashedBytes>],
        afters: &[HashedBytes],
    ) -> Result<()> {
        let mut findings = Vec::new();
        for ((path, before), after) in paths.iter().zip(befores).zip(afters) {
            findings.extend(self.observe_file(path, *after, *before, Some(&findings))?.0);
        }
        findings.sort_by(|one, other| one.path.cmp(&other.path));
        findings.dedup_by(|one, other| one.path == other.path);
        self.record_observations(findings, Author::Exactly(cause))
    }

    /// Every name that `files` have in the workspace. Finding them takes a scan, unless there are no `files`.
    fn names_of(&mut self, files: &[Stat], deadline: Option<Instant>) -> Result<Vec<RelPath>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        self.scan(&Scan { trusts_watcher: true, ..Scan::of_all(Author::Unknown, deadline) })?;
        let ids: Vec<FileId> = files.iter().map(FileId::of).collect();
        let names = self.store.index.folders().flat_map(|(folder, entries)| {
            let same = entries.iter().filter(|(_, entry)| !entry.state.is_folder() && ids.contains(&entry.id));
            same.map(|(name, _)| folder.join(name))
        });
        Ok(names.collect())
    }

    /// Takes the file at `path` to hold `held`, without reading it, and copies that. Returns the findings on it and on
    /// its folders. If this call has just written it, `written` has the findings on its other files so far.
    fn observe_file(
        &mut self,
        path: &RelPath,
        held: HashedBytes,
        earlier: Option<HashedBytes>,
        written: Option<&[Observation]>,
    ) -> Result<(Vec<Observation>, Option<Stat>)> {
        let (walk, mut findings, is_written) = (self.walk(None), Vec::new(), written.is_some());
        let skipped = self.coverage.skips(&path.parent().unwrap_or_default(), path.split().1, FileKind::File);
        let lookup = walk.open_parent(path, |folder| is_written || walk.index.knows_absent(folder), &mut findings)?;
        let stat = match (lookup, skipped) {
            (ParentLookup::Skipped(reason), _) | (_, Some(reason)) => {
                let mut untracked = UntrackedPaths::default();
                untracked.add(reason, path);
                self.notices.extend(Notice::of_untracked(&untracked).filter(|_| is_written));
                return Ok((Vec::new(), self.stat_of(path)));
            }
            (ParentLookup::Found(parent), _) => parent.stat(path.name())?,
            (ParentLookup::Missing, _) => None,
        };
        let content = self.put_bytes(held, earlier, written.unwrap_or_default())?;
        if let Some(stat) = stat {
            let state = Entry::File { mode: stat.mode, mtime: stat.mtime, size: held.bytes.len() as u64, content };
            let entry = IndexEntry { id: FileId::of(&stat), ..state.into() };
            findings.push(Observation { path: path.clone(), entry: Some(entry) });
        }
        Ok((findings, stat))
    }

    pub(super) fn stat_of(&self, path: &RelPath) -> Option<Stat> {
        path.open_parent(self.root()).and_then(|dir| dir.stat(path.name())).ok().flatten()
    }

    fn put_bytes(
        &mut self,
        new: HashedBytes,
        earlier: Option<HashedBytes>,
        pinned: &[Observation],
    ) -> Result<Result<Hash, UntrackedReason>> {
        let (size, policy) = (new.bytes.len() as u64, &self.coverage.policy);
        if size > policy.max_file_bytes {
            return Ok(Err(UntrackedReason::TooLarge));
        }
        for may_collect in [true, false] {
            let ceiling = self.store.ceiling(policy.max_bytes);
            match self.store.objects.put_edited(new, earlier, ceiling) {
                Err(HistoryError::Full) if may_collect && size <= self.store.freeable_sparing(None) => {
                    let pinned = pinned.iter().filter_map(|finding| finding.state()?.content()).collect();
                    let request = CollectRequest { sizes: vec![size], pinned, ..CollectRequest::default() };
                    self.store.collect(policy.max_bytes, request)?;
                }
                Err(HistoryError::Full) => break,
                put => return put.map(Ok),
            }
        }
        Ok(Err(UntrackedReason::NoRoom))
    }
}
