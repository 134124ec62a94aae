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
        run::{Authors, RunInfo, SkipReason},
        selection::PathSelection,
    },
    tree::{Diff, RelPath},
    writers::{Agent, CallInfo, Prompt},
};

pub struct RevertRequest<'a> {
    /// The name of the tool or command that asks.
    pub tool: &'a str,
    pub selection: &'a PathSelection,
    pub dry_run: bool,
    /// For a run: do the rest if some files conflict.
    pub partial: bool,
    /// Whose changes it takes, where no id names one.
    pub authors: Authors,
    /// Who asks. `None` for the person.
    pub agent: Option<Agent>,
    pub prompt: Option<Prompt>,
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
            authors: Authors::default(),
            agent: None,
            prompt: None,
            seen_through: None,
            cancel: CancellationToken::new(),
        }
    }

    /// The revert as a call, with what it is about.
    pub(super) fn call(&self, subject: &str) -> CallInfo {
        CallInfo { agent: self.agent.clone(), prompt: self.prompt.clone(), ..CallInfo::new(self.tool, subject) }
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
    /// The paths of `done` and of `left` that git ignores.
    pub ignored: BTreeSet<RelPath>,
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
    pub outcome: RevertOutcome,
}

#[derive(Debug)]
pub struct RestoreReport {
    pub snapshot: Snapshot,
    /// The reverted paths that something other than a call had changed.
    pub changed_from_outside: Vec<RelPath>,
    pub outcome: RevertOutcome,
}
