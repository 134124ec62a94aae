//! What is asked of an undo or a restore, and what came of it.

use std::collections::{BTreeMap, BTreeSet};

use tokio_util::sync::CancellationToken;

use crate::{
    history::{
        git::GitReport,
        model::{
            change::Change,
            moves::Move,
            snapshot::Snapshot,
            summary::{PathSample, visible_diffs},
        },
        notice::Notice,
        run::{RunInfo, SkipReason},
        selection::PathSelection,
    },
    tree::{Diff, RelPath},
};

pub struct RevertRequest<'a> {
    /// The name of the tool or command that asks.
    pub tool: &'a str,
    pub selection: &'a PathSelection,
    pub dry_run: bool,
    /// For a run: do the rest if some files conflict.
    pub partial: bool,
    /// For a run: also take back what a job or an interrupted call may have done.
    pub include_jobs: bool,
    /// For a run: fail if a change newer than this [`RunInfo::newest_serial`] would be taken back.
    pub seen_through: Option<u64>,
    /// Stops it only until its first write, since half of an undo is worse than all of it.
    pub cancel: CancellationToken,
}

impl<'a> RevertRequest<'a> {
    /// A request with every option off.
    pub fn new(tool: &'a str, selection: &'a PathSelection) -> Self {
        Self {
            tool,
            selection,
            dry_run: false,
            partial: false,
            include_jobs: false,
            seen_through: None,
            cancel: CancellationToken::new(),
        }
    }
}

/// What an undo or a restore did, or would do.
#[derive(Debug, Default)]
pub struct RevertOutcome {
    pub dry_run: bool,
    /// It had to be all or nothing, and some of `left` conflict. The rest says what it would have done.
    pub is_refused: bool,
    /// The change that it became.
    pub change_id: Option<String>,
    /// In path order, under the paths that hold after `moved`.
    pub done: Vec<Diff>,
    pub moved: Vec<Move>,
    /// Those of `done` that keep later edits.
    pub merged: BTreeSet<RelPath>,
    pub left: BTreeMap<RelPath, SkipReason>,
    pub git: GitReport,
    /// Files that were replaced or removed while a program had them open for writing.
    pub open: PathSample,
    pub notices: Vec<Notice>,
}

impl RevertOutcome {
    /// Whether it changed, or would change, nothing at all.
    pub fn is_empty(&self) -> bool {
        self.done.is_empty() && self.moved.is_empty() && self.git.done.is_empty()
    }

    pub fn is_partial(&self) -> bool {
        !self.left.is_empty() || !self.git.left.is_empty()
    }

    /// Whether it changed nothing that a reader counts. Times may have changed.
    pub fn has_nothing_to_list(&self) -> bool {
        self.moved.is_empty() && self.git.done.is_empty() && visible_diffs(&self.done).next().is_none()
    }

    /// There was something to revert, and all of it had to be left.
    pub fn is_blocked(&self) -> bool {
        self.is_refused || self.is_partial() && self.has_nothing_to_list()
    }
}

#[derive(Debug)]
pub enum UndoSubject {
    Change {
        change: Box<Change>,
        /// If it was chosen by default: the change that would be chosen after it.
        older: Option<String>,
        /// The newest change of a job that the default choice passed over.
        passed_over: Option<String>,
        /// If it was chosen by default: what a newer call wrote where history keeps no copy.
        uncovered_write: Option<String>,
    },
    Run {
        info: RunInfo,
        /// The paths that were left alone because a job, an interrupted call or the person may have changed them.
        apart: Vec<RelPath>,
    },
}

#[derive(Debug)]
pub struct UndoReport {
    pub subject: UndoSubject,
    /// Whether it takes back a command that ran long enough for the person to have saved a file meanwhile.
    pub has_long_command: bool,
    pub outcome: RevertOutcome,
}

#[derive(Debug)]
pub struct RestoreReport {
    pub snapshot: Snapshot,
    /// The reverted paths that something other than a call had changed.
    pub changed_from_outside: Vec<RelPath>,
    /// Files got older times, while build output that is newer may have stayed.
    pub may_leave_stale_builds: bool,
    pub outcome: RevertOutcome,
}
