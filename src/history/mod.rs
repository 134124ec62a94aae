//! Undo for whatever changes the workspace's files. See `docs/review.md` and `docs/contributing/formats.md`.
//!
//! The `store` says what was in the folder, and holds the copies; the `working_copy` says what is there now. A `scan`
//! records the difference, and the writers' logs say whose it is. All of it is synchronous, and may block.
//! It returns data, which `render` puts into words.

mod commands;
mod commits;
mod committing;
mod coverage;
mod edits;
mod error;
mod gate_record;
pub mod git;
mod head;
mod model;
mod notice;
mod preserve;
mod record;
mod revert;
mod run;
mod scan;
mod selection;
mod session;
mod show;
mod snapshots;
mod store;
#[cfg(test)]
mod tests;
mod versions;
mod walk;
mod working_copy;

pub use commands::CommandList;
pub use commits::{HeadMove, RunCommit, short_id};
pub use committing::{CommitBasis, CommitEnd};
pub use edits::FileEdit;
pub use error::HistoryError;
pub use model::{
    change::{Change, Origin, Uncertainty, UndoState},
    command::{CommandEnding, CommandRecord, MAX_OUTPUT_TAIL_BYTES},
    moves::Move,
    snapshot::Snapshot,
    summary::{PathSample, Summary, UntrackedPaths, visible_diffs},
};
pub use notice::Notice;
pub use record::{CommandRecording, CommandStage, MAX_WAIT};
pub use revert::*;
pub use run::*;
pub use selection::PathSelection;
pub use session::{History, HistoryUser};
pub use show::*;
pub use store::{Evicted, owner::WorkspaceInode, settle::Adoption};
pub use versions::Revision;
