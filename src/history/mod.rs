//! Undo for whatever changes the workspace's files. See `docs/review.md` and `docs/contributing/formats.md`.
//!
//! The index is the workspace as last seen, and the store holds a copy of every file in it. A scan before a call
//! and one after it tell the call's changes from everybody else's. All of it is synchronous, and may block.
//! It returns data, which `render` puts into words.

mod coverage;
mod edits;
mod error;
pub mod git;
mod model;
mod notice;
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
mod walk;

pub use edits::FileEdit;
pub use error::HistoryError;
pub use model::{
    change::{CallInfo, Change, Origin, Uncertainty, UndoState},
    moves::Move,
    snapshot::Snapshot,
    summary::{PathSample, Summary, UntrackedPaths, visible_diffs},
};
pub use notice::Notice;
pub use record::{CommandRecording, MAX_WAIT};
pub use revert::*;
pub use run::*;
pub use selection::PathSelection;
pub use session::{History, HistoryUser};
pub use show::*;
pub use store::{Evicted, owner::WorkspaceInode};
