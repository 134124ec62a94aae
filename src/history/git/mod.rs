//! Git's refs, index and objects under history. `docs/review.md` gives the behaviour.
//!
//! Git is never run. Its files are read and written by handle, and written only under git's own lock files.

mod apply;
mod bulk;
mod cached_sizes;
mod copies;
mod coverage;
mod identify;
mod index_file;
mod items;
mod object_set;
mod plan;
mod preserve;
mod pruned;
mod ref_format;
mod reflog;
mod report;
mod rewind;
mod scan;
mod scanner;
mod snapshot;
mod staged;
mod undo;
mod walk;
mod write;

pub(super) use apply::apply;
pub(super) use cached_sizes::clear_stale_sizes;
pub(super) use copies::read_copy;
pub use coverage::GitCoverage;
pub(super) use items::{checkouts, hash_kind_of, items_of};
pub(super) use plan::GitPlan;
pub(super) use preserve::{has_current_copy, is_in_repository, note_object_write};
pub use report::{GitReport, GitSkipReason, SkippedGitMove};
pub(super) use scan::remove_stale_locks;
pub(super) use scanner::GitScanner;
pub(super) use snapshot::{plan_restore, snapshot};
pub(super) use undo::{net_changes, plan_undo};

pub use super::model::git::{GitChange, GitMoveKind, GitNotice, GitSummary};
