//! Undo and restore. Both record the present, plan the difference, apply it, and are changes themselves.

mod apply;
mod caches;
mod database;
mod plan;
mod report;
mod restore;
mod rounds;
mod syntax;
mod times;
mod undo;
mod worktrees;
mod write;

pub(super) use plan::compare;
pub use report::{RestoreReport, RevertOutcome, RevertRequest, UndoReport, UndoSubject};
