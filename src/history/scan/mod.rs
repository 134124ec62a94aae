//! Bringing the index up to date: walk, copy, then record what changed and whose it was.

mod attribute;
mod backlog;
mod blame;
mod copy;
mod moves;

use std::{
    io,
    time::{Duration, Instant, SystemTime},
};

use tokio_util::sync::CancellationToken;

use super::{
    error::{HistoryError, Result},
    model::{
        change::{CallInfo, ChangeSet, Uncertainty},
        entry::Observation,
        moves::{Move, MoveMap},
        summary::UntrackedPaths,
    },
    notice::Notice,
    session::{History, Session},
    store::JournalRecord,
    walk::{TreeWalk, WalkOutcome, parent::ParentLookup},
};
use crate::{
    fs::file_time,
    tree::{Diff, Entry, FileId, RelPath, StatDigest, UntrackedReason, differ},
};

/// How long work without a deadline holds the store before it lets other calls in.
pub const LOCK_SLICE: Duration = Duration::from_secs(3);

/// The time for copying that a hurried scan still gets. It is enough for a few sources.
const MIN_COPY_TIME: Duration = Duration::from_millis(250);

/// Whose the changes are.
#[derive(Clone, Copy)]
pub enum Author<'a> {
    /// Whoever was running: nobody has asked for them.
    Unknown,
    /// A command that has just ended. Others may have run beside it.
    Command(&'a CallInfo, Option<Uncertainty>),
    /// A call that made them under the store's lock.
    Exactly(&'a CallInfo),
}

pub struct Scan<'a> {
    pub top: RelPath,
    pub author: Author<'a>,
    /// Without one the walk is finished, and files are copied for a [`LOCK_SLICE`].
    pub deadline: Option<Instant>,
    /// When copying stops, if that is before the deadline.
    pub copy_until: Option<Instant>,
    /// A change that must not be dropped to make room.
    pub keep: Option<&'a str>,
    /// Whether it may look only where the watcher has seen something happen.
    pub trusts_watcher: bool,
}

impl<'a> Scan<'a> {
    pub fn of_all(author: Author<'a>, deadline: Option<Instant>) -> Self {
        Self { top: RelPath::default(), author, deadline, copy_until: None, keep: None, trusts_watcher: false }
    }

    /// When copying that starts now has to stop.
    fn copy_deadline(&self) -> Instant {
        let deadline = self.deadline.unwrap_or_else(|| Instant::now() + LOCK_SLICE);
        self.copy_until.map_or(deadline, |until| until.max(Instant::now() + MIN_COPY_TIME).min(deadline))
    }
}

#[derive(Debug, Default)]
pub struct ScanOutcome {
    /// Whether some entries were not even compared, so that their changes will be found later.
    pub is_partial: bool,
    /// How many of those are files that look unchanged, but need reading to be sure.
    pub unread: u64,
    /// How many files of the workspace there has been no time to copy.
    pub pending: u64,
    /// The same for git's objects.
    pub pending_git: u64,
    /// The other shortfalls that are new.
    pub untracked: UntrackedPaths,
}

/// A scan under way.
struct ScanProgress<'a> {
    scan: &'a Scan<'a>,
    outcome: ScanOutcome,
    /// What the index has, and no change has yet. It must be recorded before the next commit or collection.
    unrecorded: ChangeSet,
}

impl History {
    /// Runs `work` when the index is the present, and all that can be copied is, however long that takes.
    /// `cancel` is looked at after each [`LOCK_SLICE`] of copying, and before `work`.
    pub(super) fn after_full_scan<T>(
        &self,
        keep: Option<&str>,
        cancel: &CancellationToken,
        notices: &mut Vec<Notice>,
        mut work: impl FnMut(&mut Session) -> Result<T>,
    ) -> Result<T> {
        // Files may be written faster than they are copied. They are then named as not covered.
        const MAX_SETBACKS: usize = 5;
        let (mut fewest, mut setbacks) = (u64::MAX, 0);
        self.in_slices(notices, |session| {
            self.git_feed.invalidate();
            let scanned = session.scan(&Scan { keep, ..Scan::of_all(Author::Unknown, None) })?;
            let waiting = scanned.pending + scanned.pending_git + scanned.unread;
            setbacks += usize::from(waiting >= fewest);
            fewest = fewest.min(waiting);
            match (waiting, scanned.unread) {
                _ if cancel.is_cancelled() => Err(HistoryError::Cancelled),
                (1.., _) if setbacks < MAX_SETBACKS => Ok(None),
                (_, 1..) => Err(HistoryError::Busy),
                _ => work(session).map(Some),
            }
        })
    }
}

impl Session<'_> {
    pub(super) fn walk(&self, deadline: Option<Instant>) -> TreeWalk<'_> {
        TreeWalk {
            root: self.root(),
            index: &self.store.index,
            coverage: self.coverage,
            since: self.history.clock.now(),
            deadline,
            relists: !self.store.is_compared,
            retries: true,
            feed: None,
            watches_all: false,
        }
    }

    /// Brings the index up to date at and beneath `scan.top`, and records the difference as `scan.author`'s.
    pub(super) fn scan(&mut self, scan: &Scan) -> Result<ScanOutcome> {
        let (started, started_at) = (Instant::now(), file_time(SystemTime::now()));
        let scanned = self.scan_files_and_git(scan);
        if !scanned.as_ref().is_ok_and(|scanned| !scanned.is_partial) {
            self.history.watch.invalidate();
        } else if scan.top.is_root() {
            self.store.commit()?;
            let calls = self.running_calls();
            if !calls.interrupted.is_empty() {
                self.remove_stale_git_locks();
            }
            calls.forget_finished(&self.store.dir, started_at);
            self.store.is_compared = true;
            *self.history.last_scan.lock() = started;
        }
        scanned
    }

    fn scan_files_and_git(&mut self, scan: &Scan) -> Result<ScanOutcome> {
        let mut progress = ScanProgress { scan, outcome: ScanOutcome::default(), unrecorded: ChangeSet::default() };
        let mut walked = self.first_walk(scan, &mut progress.outcome).map_err(|error| self.blame_root(error))?;
        // In a large new tree, all files are listed before any is copied, so that the small ones can go first.
        let copies_new_files = walked.postponed.is_empty();
        loop {
            let WalkOutcome { findings, staged, linked, access_lists, cut, mut postponed } = walked;
            progress.outcome.is_partial |= !cut.is_empty();
            self.history.watch.note_hard_links(&linked);
            self.remove_leftovers(&staged);
            access_lists.into_iter().try_for_each(|(folder, list)| self.store.set_access_list(&folder, None, list))?;
            self.take_in(findings, copies_new_files, &mut progress)?;
            if postponed.is_empty() {
                break;
            }
            postponed.sort_unstable();
            walked = self.walk_for(scan).descend(&postponed)?;
        }
        if !matches!(scan.author, Author::Command(..)) {
            self.copy_backlog(&mut progress)?;
        }
        let ScanProgress { mut outcome, mut unrecorded, .. } = progress;
        // Whatever became of git's part, the index already has the files'.
        let git = self.scan_git(&scan.top, scan.copy_deadline()).map(|git| {
            unrecorded.git = git.diff;
            outcome.pending_git = git.pending;
        });
        self.attribute(unrecorded, scan.author)?;
        git.map(|()| ScanOutcome { pending: self.store.index.waiting().for_time, ..outcome })
    }

    fn walk_for(&self, scan: &Scan) -> TreeWalk<'_> {
        let feed = scan.top.is_root().then_some(&self.history.watch.feed);
        TreeWalk { retries: !matches!(scan.author, Author::Command(..)), feed, ..self.walk(scan.deadline) }
    }

    fn first_walk(&self, scan: &Scan, outcome: &mut ScanOutcome) -> io::Result<WalkOutcome> {
        if scan.trusts_watcher {
            return self.history.watch.walk(self.walk_for(scan));
        }
        let (walk, mut above) = (self.walk_for(scan), Vec::new());
        let mut walked = match walk.open_parent(&scan.top, |folder| walk.index.knows_absent(folder), &mut above)? {
            ParentLookup::Found(_) => walk.descend(std::slice::from_ref(&scan.top))?,
            ParentLookup::Missing => WalkOutcome::default(),
            ParentLookup::Skipped(reason) => {
                outcome.untracked.add(reason, &scan.top);
                WalkOutcome::default()
            }
        };
        walked.findings.append(&mut above);
        Ok(walked)
    }

    fn blame_root(&self, error: io::Error) -> HistoryError {
        self.root().reopen().map_or_else(HistoryError::Closed, |_| error.into())
    }

    /// Copies the files among `findings`, and puts all into the index.
    fn take_in(&mut self, mut findings: Vec<Observation>, copies_new: bool, progress: &mut ScanProgress) -> Result<()> {
        if findings.is_empty() {
            return Ok(());
        }
        self.attribute(std::mem::take(&mut progress.unrecorded), progress.scan.author)?;
        self.store.commit()?;
        findings.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        let moves = moves::find_moves(&self.store.index, &findings);
        moves::reuse_copies(&self.store.index, &moves, &mut findings);
        self.copy_files(&mut findings, copies_new, progress.scan)?;
        findings.retain(|finding| self.count_finding(finding, &mut progress.outcome));
        self.history.watch.note_written(&findings);
        progress.unrecorded = self.update_index(findings, moves, false)?;
        Ok(())
    }

    /// False for a finding that must not reach the index.
    fn count_finding(&self, finding: &Observation, outcome: &mut ScanOutcome) -> bool {
        let (known, found) = (self.store.index.state(&finding.path), finding.state());
        match found.and_then(Entry::untracked_reason) {
            // It looks as it did when it was copied. Its stale stamp has it read next time.
            Some(UntrackedReason::Pending) if known.and_then(Entry::content).is_some() && !differ(known, found) => {
                outcome.is_partial = true;
                outcome.unread += 1;
                return false;
            }
            Some(UntrackedReason::Pending) | None => {}
            Some(reason) if reason.is_shortfall() && known.and_then(Entry::untracked_reason) != Some(reason) => {
                outcome.untracked.add(reason, &finding.path);
            }
            Some(_) => {}
        }
        true
    }

    /// Records what was seen without a scan. A call that says what it did has made all that history does not know.
    pub(super) fn record_observations(&mut self, findings: Vec<Observation>, author: Author) -> Result<()> {
        let set = self.update_index(findings, Vec::new(), matches!(author, Author::Exactly(_)))?;
        self.attribute(set, author)
    }

    /// Records that `cause` has just changed `paths` or what is beneath them. It reads no file that only moved.
    pub(super) fn record_paths(&mut self, mut paths: Vec<RelPath>, cause: &CallInfo) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        paths.sort_unstable();
        paths.dedup_by(|later, earlier| later.is_within(earlier));
        let scan = &Scan::of_all(Author::Exactly(cause), None);
        let mut progress = ScanProgress { scan, outcome: ScanOutcome::default(), unrecorded: ChangeSet::default() };
        let findings = self.walk(None).descend(&paths)?.findings;
        self.take_in(findings, true, &mut progress)?;
        self.attribute(progress.unrecorded, scan.author)
    }

    /// Records that `cause` has just made `moves`.
    pub(super) fn record_moves(&mut self, moves: &[Move], cause: &CallInfo) -> Result<()> {
        self.record_paths(moves.iter().flat_map(|each| [each.from.clone(), each.to.clone()]).collect(), cause)?;
        // Only now, with both ends in the index, does a repository among them count as moved and not as deleted.
        let git = self.scan_git(&RelPath::default(), Instant::now() + MIN_COPY_TIME)?.diff;
        self.attribute(ChangeSet { git, ..ChangeSet::default() }, Author::Exactly(cause))
    }

    /// Puts `findings`, which are in path order, into the index, and returns the change that they amount to.
    fn update_index(
        &mut self,
        findings: Vec<Observation>,
        moves: Vec<Move>,
        unknown_is_new: bool,
    ) -> Result<ChangeSet> {
        let index = &self.store.index;
        let mut diffs = index.changes(&findings, |path| unknown_is_new || index.knows_absent(path));
        for Observation { path, entry } in findings {
            let is_known = match (self.store.index.get(&path), &entry) {
                (Some(known), Some(found)) => {
                    known.state == found.state
                        && [known.stamp, StatDigest::NONE].contains(&found.stamp)
                        && [known.id, FileId::UNKNOWN].contains(&found.id)
                }
                (known, found) => known.is_none() && found.is_none(),
            };
            if !is_known {
                self.store.record(JournalRecord::Seen(path, entry))?;
            }
        }
        // A rebuildable folder that only moved has not been lost.
        let forward = MoveMap::forward(&moves);
        let has_moved = |diff: &Diff| forward.follow(&diff.path).is_some_and(|to| self.store.index.get(&to).is_some());
        diffs.retain(|diff| !(matches!(diff.before, Some(Entry::Skipped(_))) && has_moved(diff)));
        Ok(ChangeSet { diffs, moves, ..ChangeSet::default() })
    }

    /// Removes the temporary files of writes that were killed. A write that is alive holds its folder's lock.
    fn remove_leftovers(&self, staged: &[RelPath]) {
        let is_ours = |path: &&RelPath| {
            let digits = path.split().1.rsplit(|byte| *byte == b'-').next().unwrap_or_default();
            digits.len() == 16 && digits.iter().all(u8::is_ascii_hexdigit)
        };
        for path in staged.iter().filter(is_ours).filter(|_| !self.history.settings.read_only) {
            let _ = path.open_parent(self.root()).and_then(|dir| {
                let _lock = dir.lock_unless(Duration::ZERO, &|| false)?;
                dir.remove_file(path.name())
            });
        }
    }
}
