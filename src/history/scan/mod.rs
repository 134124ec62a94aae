//! Bringing the index up to date: walk, copy, then record what changed and whose it was.
//!
//! What a command changes inside a folder that it leaves unreadable is not seen, and so is not part of its change.

mod adopted;
mod attribute;
mod backlog;
mod copy;
mod moves;
mod scanner;
mod shares;

use std::time::{Duration, Instant};

pub use adopted::adopt;
use scanner::Scanner;
use tokio_util::sync::CancellationToken;

use super::{
    error::{HistoryError, Result},
    model::{change::Uncertainty, entry::Observation, moves::Move, summary::UntrackedPaths},
    notice::Notice,
    session::{History, Session},
};
use crate::{tree::RelPath, writers::CallInfo};

/// How long work without a deadline holds the store before it lets other calls in.
pub const LOCK_SLICE: Duration = Duration::from_secs(3);

/// When a scan stops looking, so that writing down what it has seen fits in a call's wait too.
pub const SCAN_TIME: Duration = Duration::from_secs(6);

/// The time for copying that a hurried scan still gets. It is enough for a few sources.
const MIN_COPY_TIME: Duration = Duration::from_millis(250);

/// Who asks for a scan. Whatever the writers' logs claim is theirs, unless it is `Exactly` one call's.
#[derive(Clone, Copy)]
pub enum Author<'a> {
    Unknown,
    /// A command whose call is about to return. Without a log, it has all that nobody else claims.
    Command {
        cause: &'a CallInfo,
        uncertainty: Option<Uncertainty>,
    },
    /// A call that made the changes under the store's lock.
    Exactly(&'a CallInfo),
}

/// Which files a scan copies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Copies {
    /// Every file that has no copy, up to `MCP_HISTORY_MAX_FILE_BYTES`. Changes are evicted to make room.
    All,
    /// Of those, the ones that have changed.
    Changed,
    /// Of those, the ones that fit as it is. It stops as soon as somebody waits for the store.
    Spare,
    /// Those that it is given, as far as they fit. One that is larger than the whole store is not tried.
    Needed,
}

pub struct Scan<'a> {
    pub top: RelPath,
    pub author: Author<'a>,
    pub copies: Copies,
    /// Without one the walk is finished, and files are copied for a [`LOCK_SLICE`].
    pub deadline: Option<Instant>,
    /// When copying stops, if that is before the deadline.
    pub copy_until: Option<Instant>,
    /// A change that must not be evicted to make room.
    pub keep: Option<&'a str>,
    /// Whether it may look only where the watcher has seen something happen.
    pub trusts_watcher: bool,
    /// A call that has ended, and whose log nobody needs once this scan has seen everything.
    pub ends: Option<&'a CallInfo>,
}

impl<'a> Scan<'a> {
    pub fn of_all(author: Author<'a>, deadline: Option<Instant>) -> Self {
        let (top, copies) = (RelPath::default(), Copies::All);
        Self { top, author, copies, deadline, copy_until: None, keep: None, trusts_watcher: false, ends: None }
    }

    /// The least that records all that has changed.
    pub fn of_changes(author: Author<'a>, deadline: Option<Instant>) -> Self {
        Self { copies: Copies::Changed, trusts_watcher: true, ..Self::of_all(author, deadline) }
    }

    /// When copying that starts now has to stop.
    fn copy_deadline(&self) -> Instant {
        const FOR_EVER: Duration = Duration::from_secs(24 * 3600);
        let slice = if self.copies == Copies::Needed { FOR_EVER } else { LOCK_SLICE };
        let deadline = self.deadline.unwrap_or_else(|| Instant::now() + slice);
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

/// Brings the index up to date at and beneath `scan.top`, and records each difference as its author's.
pub fn run(session: &mut Session, scan: &Scan) -> Result<ScanOutcome> {
    Scanner::new(session, scan).run()
}

/// Copies the files at `paths`, which the index has, however large they are. Those that do not fit get `NoRoom` or
/// `TooLarge`.
pub fn copy_needed(session: &mut Session, paths: &[RelPath]) -> Result<()> {
    let scan = Scan { copies: Copies::Needed, ..Scan::of_all(Author::Unknown, None) };
    Scanner::new(session, &scan).copy_again(paths)
}

/// Copies for a moment what has no copy yet, and looks for no changes. True if some is left.
pub fn copy_spare(session: &mut Session, deadline: Instant) -> Result<bool> {
    let scan = Scan { copies: Copies::Spare, ..Scan::of_all(Author::Unknown, Some(deadline)) };
    Scanner::new(session, &scan).copy_spare()
}

/// Records what was seen without a walk. A call that says what it did has made all that history does not know.
pub fn record_findings(session: &mut Session, findings: Vec<Observation>, author: Author) -> Result<()> {
    Scanner::new(session, &Scan::of_all(author, None)).record_findings(findings)
}

/// Records that `cause` has just changed `paths` or what is beneath them. It reads no file that only moved.
pub fn record_paths(session: &mut Session, paths: Vec<RelPath>, cause: &CallInfo) -> Result<()> {
    Scanner::new(session, &Scan::of_all(Author::Exactly(cause), None)).record_paths(paths)
}

/// Records that `cause` has just made `moves`.
pub fn record_moves(session: &mut Session, moves: &[Move], cause: &CallInfo) -> Result<()> {
    record_paths(session, moves.iter().flat_map(|each| [each.from.clone(), each.to.clone()]).collect(), cause)?;
    // Only now, with both ends in the index, does a repository among them count as moved and not as deleted.
    Scanner::new(session, &Scan::of_changes(Author::Exactly(cause), None)).record_git()
}

/// Looks at the repositories around `path`, unless history knows them. Otherwise it would miss what the person commits
/// between a file tool's write and the first whole scan.
pub fn meet_repositories(session: &mut Session, path: &RelPath, deadline: Option<Instant>) -> Result<()> {
    if session.store.is_compared() {
        return Ok(());
    }
    let scan = |top| Scan { top, copies: Copies::Changed, ..Scan::of_all(Author::Unknown, deadline) };
    for folder in path.as_path().ancestors().skip(1) {
        let top = RelPath::from(folder.join(".git").as_path());
        if session.store.index.state(&top).is_none() && session.copy.stat(&top).is_some() {
            run(session, &scan(top))?;
        }
    }
    let has_outer = session.store.git.repositories().any(|(_, repository)| repository.folder.inside().is_none());
    if !has_outer && session.copy.outer_repository().is_some() {
        Scanner::new(session, &scan(RelPath::default())).record_git()?;
    }
    Ok(())
}

/// Records what has changed since the last call, without evicting the change that an undo would take.
pub fn to_look(session: &mut Session) -> Result<()> {
    if session.copy.coverage.policy.automatic {
        let (keep, deadline) = (session.store.next_to_undo(), Some(Instant::now() + SCAN_TIME));
        run(
            session,
            &Scan { keep: keep.as_deref(), copies: Copies::Changed, ..Scan::of_all(Author::Unknown, deadline) },
        )?;
    }
    Ok(())
}

/// Records what has changed by now, however long that takes.
pub fn catch_up(session: &mut Session) -> Result<()> {
    let keep = session.store.next_to_undo();
    run(session, &Scan { keep: keep.as_deref(), ..Scan::of_changes(Author::Unknown, None) }).map(drop)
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
            session.copy.watch.git_feed.invalidate();
            let scanned = run(session, &Scan { keep, ..Scan::of_all(Author::Unknown, None) })?;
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
