//! Git's refs, index and objects under history. `docs/review.md` gives the behaviour.
//!
//! Git is never run. Its files are read and written by handle, and written only under git's own lock files.

mod apply;
mod bulk;
mod copies;
mod coverage;
mod identify;
mod index_file;
mod items;
mod object_set;
mod plan;
mod reflog;
mod report;
mod rewind;
mod scan;
mod snapshot;
mod staged;
mod undo;
mod walk;
mod write;

pub use coverage::GitCoverage;
pub(super) use plan::GitPlan;
pub use report::{GitReport, GitSkipReason, SkippedGitMove};

pub use super::model::git::{GitChange, GitMoveKind, GitNotice, GitSummary};
