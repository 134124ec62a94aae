//! Reading history: the list of changes, and diffs.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    time::SystemTime,
};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{
    commits::{RunCommit, Trail, load_run, run_commits},
    error::{HistoryError, Result},
    git,
    model::{
        change::{Change, UndoState, is_id},
        git::GitChange,
        moves::{Move, besides_moves},
        snapshot::Snapshot,
        summary::{Summary, UntrackedPaths},
    },
    notice::Notice,
    revert::compare,
    run::{
        Authors, FileDiff, RunInfo,
        range::{Attribution, ChangeRange, attribution},
        rewind::LoadedRange,
    },
    scan,
    selection::PathSelection,
    session::{History, Session},
    store::unless_damaged,
};
use crate::{
    text::escape::truncate_chars,
    tree::{Diff, Entry, RelPath, UntrackedReason},
};

pub struct Timeline {
    /// Newest first.
    pub changes: Vec<(Change, UndoState)>,
    pub has_more: bool,
    /// The changes up to this serial have been accepted.
    pub reviewed: u64,
    pub snapshots: Vec<Snapshot>,
    pub notices: Vec<Notice>,
}

/// What a diff compares.
pub enum DiffSubject {
    Change(Box<Change>),
    /// The snapshot with the present.
    Snapshot(Box<Snapshot>),
    /// The present without what the calls of a run did, with the present.
    Run(RunInfo),
}

pub struct DiffReport {
    pub subject: DiffSubject,
    /// What was asked for.
    pub selection: PathSelection,
    /// In path order. [`History::read_files`] gives their bytes.
    pub files: Vec<FileDiff>,
    /// In a run, what changed while a job ran or after a call was interrupted. It may be the person's.
    pub apart: Vec<FileDiff>,
    /// The files and folders that were moved. `files` has each file of such a folder too.
    pub moves: Vec<Move>,
    pub git: Vec<GitChange>,
    /// In a run, the commits that its calls made, oldest first.
    pub commits: Vec<RunCommit>,
    pub untracked: UntrackedPaths,
    pub notices: Vec<Notice>,
}

impl DiffReport {
    fn of_diffs(subject: DiffSubject, diffs: &[Diff], mut moves: Vec<Move>, selection: &PathSelection) -> Self {
        let (files, mut rest) = (FileDiff::of_diffs(diffs, &moves, selection), besides_moves(diffs, &moves));
        rest.retain(|diff| selection.holds(&diff.path));
        moves.retain(|each| selection.meets(each));
        Self {
            subject,
            selection: selection.clone(),
            files,
            apart: Vec::new(),
            moves,
            git: Vec::new(),
            commits: Vec::new(),
            untracked: Summary::of(&rest).untracked,
            notices: Vec::new(),
        }
    }
}

impl History {
    /// The newest `limit` changes that touch `selection`, with what has changed since the last call.
    pub fn list(&self, selection: &PathSelection, limit: usize) -> Result<Timeline> {
        let mut notices = Vec::new();
        let (mut changes, snapshots, reviewed) = self.wait_for_session(&mut notices, |session| {
            scan::to_look(session)?;
            let candidates = if selection.is_everything() { limit.saturating_add(1) } else { usize::MAX };
            let timeline: Vec<_> =
                session.store.timeline().take(candidates).map(|(it, state)| (it.clone(), state)).collect();
            let mut changes = Vec::new();
            for (change, state) in timeline {
                let mut diffs = || unless_damaged(session.store.diffs(&change)).map(Option::unwrap_or_default);
                if changes.len() <= limit
                    && (selection.is_everything() || diffs()?.iter().any(|it| selection.holds(&it.path)))
                {
                    changes.push((change, state));
                }
            }
            Ok((changes, session.store.snapshots.clone(), session.store.marks.reviewed))
        })?;
        let has_more = changes.len() > limit;
        changes.truncate(limit);
        Ok(Timeline { changes, has_more, reviewed, snapshots, notices })
    }

    /// The diff of the change `id`, or from the snapshot `id` to now.
    pub fn diff(&self, id: &str, selection: &PathSelection) -> Result<DiffReport> {
        self.diff_unless_cancelled(id, selection, &CancellationToken::new())
    }

    /// As [`Self::diff`]. Only a snapshot's diff can take long, since it copies all that is new.
    pub fn diff_unless_cancelled(
        &self,
        id: &str,
        selection: &PathSelection,
        cancel: &CancellationToken,
    ) -> Result<DiffReport> {
        let (mut notices, mut keep) = (Vec::new(), None);
        let of_change = self.wait_for_session(&mut notices, |session| {
            if id.trim().starts_with("snap-") || session.store.snapshots.iter().any(|it| is_id(&it.id, id)) {
                keep = session.store.next_to_undo();
                return session.store.snapshot(id).map(|_| None);
            }
            let change = session.store.change(id)?.clone();
            let (diffs, moves) = (session.store.diffs(&change)?, session.store.moves(&change)?);
            let git = git::net_changes(session.store, std::slice::from_ref(&change))?;
            Ok(Some(DiffReport {
                git,
                ..DiffReport::of_diffs(DiffSubject::Change(Box::new(change)), &diffs, moves, selection)
            }))
        })?;
        let report = match of_change {
            Some(report) => report,
            None => self.after_full_scan(keep.as_deref(), cancel, &mut notices, |session| {
                let snapshot = session.store.snapshot(id)?.clone();
                let contents = session.store.contents(&snapshot, selection)?;
                let diffs = known_differences(compare(&contents, &session.store.index), selection);
                Ok(DiffReport::of_diffs(DiffSubject::Snapshot(Box::new(snapshot)), &diffs, Vec::new(), selection))
            })?,
        };
        Ok(DiffReport { notices, ..report })
    }

    /// What calls did from `since` on (a change, a snapshot, an age or `review`), without anybody else's edits.
    pub fn net_diff(&self, since: &str, selection: &PathSelection, authors: &Authors) -> Result<DiffReport> {
        let mut notices = Vec::new();
        let report =
            self.wait_for_session(&mut notices, |session| net_diff(session, since, selection, authors, false))?;
        Ok(DiffReport { notices, ..report })
    }

    /// When the run from `since` on began. It looks at no file of the workspace.
    pub fn start_of(&self, since: &str) -> Result<Timestamp> {
        self.wait_for_session(&mut Vec::new(), |session| {
            Ok(ChangeRange::since(session.store, since, self.clock.timestamp(), &Authors::default())?.1.start)
        })
    }

    /// The full id of the agent `id`, which may lack its prefix.
    pub fn find_agent(&self, id: &str) -> Result<String> {
        self.wait_for_session(&mut Vec::new(), |session| {
            scan::to_look(session)?;
            let mut agents = session.store.changes.iter().filter_map(|change| change.origin.agent());
            let found = agents.find(|agent| is_id(&agent.id, id)).map(|agent| agent.id.clone());
            found.ok_or_else(|| HistoryError::NoSuchAgent(truncate_chars(id, 40)))
        })
    }

    /// Marks the changes up to the serial `through`, or all so far, as reviewed. Returns how many of calls that adds.
    pub fn accept(&self, through: Option<u64>) -> Result<usize> {
        self.wait_for_session(&mut Vec::new(), |session| {
            scan::to_look(session)?;
            let store = &mut *session.store;
            let newest = store.next_serial() - 1;
            let (first, last) = (store.marks.reviewed + 1, through.map_or(newest, |through| through.min(newest)));
            let added =
                store.changes.iter().filter(|it| (first..=last).contains(&it.serial) && it.origin.cause.is_some());
            let added = added.count();
            store.accept(last)?;
            Ok(added)
        })
    }

    /// Differs after any new change, undo or accept. It looks at no file of the workspace.
    pub fn revision(&self) -> Result<u64> {
        self.wait_for_session(&mut Vec::new(), |Session { store, .. }| {
            let (mut hasher, newest) = (DefaultHasher::new(), store.changes.last().map(|it| (&it.id, it.serial)));
            (store.identity(), store.changes.len(), newest, store.marks.reviewed).hash(&mut hasher);
            Ok(hasher.finish())
        })
    }

    /// The versions of `path` from the last recorded one back, for as long as calls alone have changed it since
    /// `since`. The version that the earliest of those calls found comes last. Empty if history cannot tell.
    pub fn versions_left_by_calls(&self, path: &Path, since: SystemTime) -> Vec<Entry> {
        let (path, since) = (RelPath::from(path), Timestamp::try_from(since).unwrap_or_default().as_second());
        let found = self.wait_for_session(&mut Vec::new(), |session| {
            let recent = session.store.changes.iter().rev().take_while(|change| change.time.seconds() >= since);
            let mut versions = Vec::new();
            for change in recent.cloned().collect::<Vec<_>>() {
                let diffs = session.store.diffs(&change)?;
                let Ok(at) = diffs.binary_search_by(|diff| diff.path.cmp(&path)) else { continue };
                if attribution(&change) != Attribution::Call {
                    break;
                }
                versions.extend(diffs[at].after.iter().chain(&diffs[at].before).cloned());
            }
            Ok(versions)
        });
        found.unwrap_or_default()
    }
}

/// What the person has committed is left out since the last review, and whatever the start if it `is_for_commit`.
pub(super) fn net_diff(
    session: &mut Session,
    since: &str,
    selection: &PathSelection,
    authors: &Authors,
    is_for_commit: bool,
) -> Result<DiffReport> {
    scan::to_look(session)?;
    let (mut range, mut info) = ChangeRange::since(session.store, since, session.copy.clock.timestamp(), authors)?;
    let (mut trails, accepts_commits) = (Trail::all(session, &range)?, is_for_commit || info.is_review());
    let (store, everything) = (&mut *session.store, PathSelection::default());
    let rewind =
        load_run(store, &mut trails, &mut range, &mut info, accepts_commits)?.rewind(&store.index, &everything);
    let (files, diffs) = FileDiff::of_rewind(store, &rewind, selection)?;
    let moves = rewind.moves.net_moves().into_iter().map(|back| Move { from: back.to, to: back.from });
    let moves = moves.filter(|each| selection.meets(each)).collect();
    let doubtful = LoadedRange::read(store, &range, Attribution::Doubtful)?.rewind(&store.index, &everything);
    let (apart, _) = FileDiff::of_rewind(store, &doubtful, selection)?;
    let mut untracked = Summary::of(&diffs).untracked;
    let is_named = |folder: &RelPath| diffs.binary_search_by(|diff| diff.path.cmp(folder)).is_ok();
    for folder in info.rewritten.iter().filter(|folder| selection.holds(folder) && !is_named(folder)) {
        untracked.add(UntrackedReason::Rebuildable, folder);
    }
    let git = git::net_changes(session.store, &range.with_git(Attribution::Call))?;
    let commits = selected(run_commits(session, &mut trails, &range)?, selection);
    let (subject, selection) = (DiffSubject::Run(info), selection.clone());
    Ok(DiffReport { subject, selection, files, apart, moves, git, commits, untracked, notices: Vec::new() })
}

fn selected(mut commits: Vec<RunCommit>, selection: &PathSelection) -> Vec<RunCommit> {
    commits.iter_mut().for_each(|commit| commit.files.retain(|file| selection.holds(&file.path)));
    commits.retain(|commit| selection.is_everything() || !commit.files.is_empty());
    commits
}

/// Leaves out what lies in a folder that one side did not look into.
fn known_differences(all: impl Iterator<Item = Diff>, selection: &PathSelection) -> Vec<Diff> {
    let (mut diffs, mut unknown) = (Vec::new(), None::<RelPath>);
    for diff in all {
        if unknown.as_ref().is_some_and(|folder| diff.path.is_within(folder)) {
            continue;
        }
        if diff.states().any(|state| state.untracked_reason().is_some()) {
            unknown = Some(diff.path.clone());
        }
        let is_skipped = diff.states().any(|state| matches!(state, Entry::Skipped(_)));
        if selection.holds(&diff.path) && diff.is_change() && !is_skipped {
            diffs.push(diff);
        }
    }
    diffs
}
