//! What history knows about git folders. These types are stored.

mod diff;
mod file;
mod index;
mod moves;
mod notice;
mod role;
mod writes;

pub use diff::{Checkout, GitDiff, GitSnapshot, ItemDiff, Lifecycle, RepositoryDiff, RepositorySnapshot};
pub use file::{GitContent, GitFile, GitFiles, PIECE_BYTES};
pub use index::{GitFolder, GitRecord, PrunedFile, Repository, RepositoryId, RepositoryMirror};
pub use moves::{GitChange, GitMoveKind, GitSummary};
pub use notice::GitNotice;
pub use role::{GitRole, split_worktree};
pub use writes::ObjectWrites;
