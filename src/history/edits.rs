//! Recording file tools, which know what they change. A fault in history becomes a notice, and the call goes on.
//! Only a lack of room for the copy of what it would destroy stops it.

use std::{path::Path, thread, time::Instant};

use super::{
    error::{HistoryError, Result},
    model::{
        entry::{IndexEntry, Observation},
        summary::UntrackedPaths,
    },
    notice::Notice,
    preserve::{Room, preserve},
    record::{MAX_WAIT, time_to_stop},
    scan::{self, Author, Copies, SCAN_TIME, Scan},
    session::{History, Session},
    store::{CollectRequest, HashedBytes},
    walk::parent::ParentLookup,
};
use crate::{
    fs::{FileKind, Stat},
    tree::{Entry, FileId, Hash, RelPath, UntrackedReason},
    writers::{Announcement, CallInfo, Reader, WriterKind},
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
    pub fn edits<T, E: From<HistoryError>>(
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
                scan::meet_repositories(session, path, deadline)?;
                let Some(before) = before else {
                    scan::run(session, &scan_of(path, Author::Unknown, deadline))?;
                    continue;
                };
                let (findings, stat) = observe_file(session, path, *before, None, None)?;
                linked.extend(stat.filter(|stat| stat.links > 1));
                scan::record_findings(session, findings, Author::Unknown)?;
                if session.store.index.state(path).and_then(Entry::content).is_none() {
                    preserve(session, path, Room::Make)?;
                }
            }
            let other_names = names_of(session, &linked, deadline)?;
            let mut writer = None;
            if edits.len() > 1 {
                // If the server is killed between two files, the next scan can tell exactly which are this call's.
                let writes = paths.iter().cloned().zip(edits.iter().map(|edit| Hash::of(edit.after))).collect();
                let announcement = Announcement::new(cause.clone(), WriterKind::SelfRecording);
                writer = Some(session.writers.announce(Announcement { writes, ..announcement }));
            }
            Ok((befores, other_names, writer))
        };
        thread::scope(|scope| {
            // The new content is needed only after the write, which mostly waits for the disk.
            let hash = || edits.iter().map(|edit| HashedBytes::new(edit.after)).collect::<Vec<_>>();
            let is_large = edits.iter().map(|edit| edit.after.len()).sum::<usize>() > MIN_BYTES_FOR_THREAD;
            let hashing = is_large.then(|| thread::Builder::new().spawn_scoped(scope, hash));
            self.record_around(cause, prepare, write, |session, (befores, other_names, writer), succeeded| {
                let afters = hashing.and_then(|started| started.ok()?.join().ok()).unwrap_or_else(hash);
                if succeeded {
                    record_written(session, cause, &paths, &befores, &afters)?;
                }
                scan::record_paths(session, other_names, cause)?;
                session.store.commit()?;
                if let Some(writer) = writer {
                    writer.finish(Reader::History);
                }
                Ok(())
            })
        })
    }

    /// Runs `change`, which may destroy all at and beneath `doomed`, and records what it did at or beneath `top`, even
    /// if it failed half-way.
    pub fn change_at<T, E: From<HistoryError>>(
        &self,
        cause: &CallInfo,
        top: &Path,
        doomed: &[&Path],
        change: impl FnOnce() -> Result<T, E>,
    ) -> (Result<T, E>, Vec<Notice>) {
        let top = RelPath::from(top);
        let prepare = |session: &mut Session, deadline| {
            scan::meet_repositories(session, &top, deadline)?;
            let mut untracked = scan::run(session, &scan_of(&top, Author::Unknown, deadline))?.untracked;
            doomed.iter().try_for_each(|path| preserve(session, &RelPath::from(*path), Room::Make))?;
            if let Some(Entry::Skipped(reason)) = session.store.index.state(&top) {
                untracked.add(*reason, &top);
            }
            if session.store.index.state(&top).is_none_or(|state| state.mtime().is_none()) {
                session.notices.extend(Notice::of_untracked(&untracked));
            }
            let linked = session.copy.stat(&top).filter(|stat| stat.kind == FileKind::File && stat.links > 1);
            names_of(session, linked.as_slice(), deadline)
        };
        self.record_around(cause, prepare, change, |session, other_names, _| {
            scan::run(session, &scan_of(&top, Author::Exactly(cause), Some(Instant::now() + SCAN_TIME)))?;
            scan::record_paths(session, other_names, cause)
        })
    }

    /// Runs `act` once, whatever happens: under the store's lock if it can be had, so that no scan sees half of it.
    fn record_around<P, T, E: From<HistoryError>>(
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
            let own = self.notices_for(session, cause);
            if succeeded && own.is_empty() && session.notices.iter().any(|it| matches!(it, Notice::Untracked(..))) {
                session.store.note_uncovered_write(cause)?;
            }
            Ok(own)
        });
        if let Err(refusal @ (HistoryError::WouldLose { .. } | HistoryError::Unreadable(_))) = recorded {
            return (Err(refusal.into()), later);
        }
        let outcome = act.into_outcome();
        let notices = match recorded {
            Ok(notices) => notices,
            Err(_) if outcome.is_err() => Vec::new(),
            Err(error) => {
                let writer = self.writers().announce(Announcement::new(cause.clone(), WriterKind::Unlogged));
                self.note_unrecorded(&writer, true);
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

fn scan_of<'a>(top: &RelPath, author: Author<'a>, deadline: Option<Instant>) -> Scan<'a> {
    Scan { top: top.clone(), copies: Copies::Changed, ..Scan::of_all(author, deadline) }
}

fn record_written(
    session: &mut Session,
    cause: &CallInfo,
    paths: &[RelPath],
    befores: &[Option<HashedBytes>],
    afters: &[HashedBytes],
) -> Result<()> {
    let mut findings = Vec::new();
    for ((path, before), after) in paths.iter().zip(befores).zip(afters) {
        findings.extend(observe_file(session, path, *after, *before, Some(&findings))?.0);
    }
    findings.sort_by(|one, other| one.path.cmp(&other.path));
    findings.dedup_by(|one, other| one.path == other.path);
    scan::record_findings(session, findings, Author::Exactly(cause))
}

/// Every name that `files` have in the workspace, each with its copy. Finding them takes a scan, unless there are no `files`.
fn names_of(session: &mut Session, files: &[Stat], deadline: Option<Instant>) -> Result<Vec<RelPath>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    scan::run(session, &Scan::of_changes(Author::Unknown, deadline))?;
    let ids: Vec<FileId> = files.iter().map(FileId::of).collect();
    let names = session.store.index.folders().flat_map(|(folder, entries)| {
        let same = entries.iter().filter(|(_, entry)| !entry.state.is_folder() && ids.contains(&entry.id));
        same.map(|(name, _)| folder.join(name))
    });
    let names: Vec<_> = names.collect();
    scan::copy_needed(session, &names)?;
    Ok(names)
}

/// Takes the file at `path` to hold `held`, without reading it, and copies that. Returns the findings on it and on
/// its folders. If this call has just written it, `written` has the findings on its other files so far.
fn observe_file(
    session: &mut Session,
    path: &RelPath,
    held: HashedBytes,
    earlier: Option<HashedBytes>,
    written: Option<&[Observation]>,
) -> Result<(Vec<Observation>, Option<Stat>)> {
    let (walk, mut findings, is_written) = (session.copy.walk(session.store, None), Vec::new(), written.is_some());
    let skipped = session.copy.coverage.skips_path(path, FileKind::File);
    let lookup = walk.open_parent(path, |folder| is_written || walk.index.knows_absent(folder), &mut findings)?;
    let stat = match (lookup, skipped) {
        _ if session.store.index.is_adopted(path) => session.copy.stat(path),
        (ParentLookup::Skipped(reason), _) | (_, Some(reason)) => {
            if is_written {
                let mut untracked = UntrackedPaths::default();
                untracked.add(reason, path);
                session.notices.extend(Notice::of_untracked(&untracked));
            }
            return Ok((Vec::new(), session.copy.stat(path)));
        }
        (ParentLookup::Found(parent), _) => parent.stat(path.name())?,
        (ParentLookup::Missing, _) => None,
    };
    let content = put_bytes(session, held, earlier, written.unwrap_or_default())?;
    if let Some(stat) = stat {
        let state = Entry::File { mode: stat.mode, mtime: stat.mtime, size: held.bytes.len() as u64, content };
        let entry = IndexEntry { id: FileId::of(&stat), ..state.into() };
        findings.push(Observation { path: path.clone(), entry: Some(entry) });
    }
    Ok((findings, stat))
}

fn put_bytes(
    session: &mut Session,
    new: HashedBytes,
    earlier: Option<HashedBytes>,
    pinned: &[Observation],
) -> Result<Result<Hash, UntrackedReason>> {
    let (size, policy) = (new.bytes.len() as u64, &session.copy.coverage.policy);
    if size > policy.max_file_bytes {
        return Ok(Err(UntrackedReason::TooLarge));
    }
    for may_collect in [true, false] {
        let ceiling = session.store.ceiling(policy.max_bytes);
        match session.store.objects.put_edited(new, earlier, ceiling) {
            Err(HistoryError::Full) if may_collect && size <= session.store.freeable_sparing(None) => {
                let pinned = pinned.iter().filter_map(|finding| finding.state()?.content()).collect();
                let request = CollectRequest { sizes: vec![size], pinned, ..CollectRequest::default() };
                session.store.collect(policy.max_bytes, request)?;
            }
            Err(HistoryError::Full) => break,
            put => return put.map(Ok),
        }
    }
    Ok(Err(UntrackedReason::NoRoom))
}
