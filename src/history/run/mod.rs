//! A whole run: the changes since some point, taken together, without what the person did in between.
//!
//! `range` says which changes count, `rewind` which renames go back, and `track` what each path would hold had
//! the others' edits been the only ones. Undo writes that, and the net diff compares the present with it.

mod files;
pub(super) mod moves;
pub(super) mod range;
pub(super) mod rewind;
mod skip;
mod track;
pub(super) mod version;

pub use files::{FileContent, FileDiff};
pub use range::{Authors, RunInfo};
pub use skip::SkipReason;
