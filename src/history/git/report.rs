//! What an undo or a restore did in git, or would do.

use serde::Serialize;

use crate::history::model::git::GitChange;

#[derive(Debug, Clone, Default, Serialize)]
pub struct GitReport {
    pub done: Vec<GitChange>,
    pub left: Vec<SkippedGitMove>,
    /// For a restore, which leaves an existing repository alone.
    pub differing_heads: Vec<HeadDiffers>,
}

/// A move that was not made.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SkippedGitMove {
    pub wanted: GitChange,
    pub reason: GitSkipReason,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GitSkipReason {
    ChangedSince,
    /// The entries or keys that have changed since stay, and the others went back.
    PartlyChangedSince,
    /// Its work tree has another commit or branch checked out by now.
    CheckoutMoved,
    /// The state of its work tree's merge or rebase has changed since, and is valid only as a whole.
    OperationChanged,
    NewRepository,
    RepositoryGone,
    NoCopy,
    Reftable,
    /// This lock file of git's exists.
    Locked(String),
    Failed(String),
}

/// A work tree that has something else checked out than it had. Each side is a branch's full name and a commit.
#[derive(Debug, Clone, Serialize)]
pub struct HeadDiffers {
    /// As in [`GitChange`].
    pub repository: Option<String>,
    pub then: (Option<String>, Option<String>),
    pub now: (Option<String>, Option<String>),
}

impl GitReport {
    pub(super) fn tidy(&mut self) {
        GitChange::tidy(&mut self.done);
        self.left.sort();
        self.left.dedup();
    }
}
