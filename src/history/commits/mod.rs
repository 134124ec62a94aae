//! Commits, as far as history can tell who made them and whose lines they hold. Git is never run.
//!
//! A `trail` follows one repository's refs through a range of changes. From it come the commits that calls `made`, and
//! what the person has `accepted` by committing it.

mod accepted;
mod lines;
mod made;
mod notices;
mod staged;
mod trail;

pub(super) use accepted::load_run;
pub(super) use made::run_commits;
pub use made::{RunCommit, short_id};
pub(super) use notices::{dropped_but_committed, foreign_lines};
pub use staged::StagedBefore;
pub(super) use staged::staged_before;
pub use trail::HeadMove;
pub(super) use trail::{Trail, own_repository};
