//! A whole run: the changes since some point, taken together, without what the person did in between.
//!
//! `range` says which changes count. `rewind` follows each entry's `lineage` through them: its `track` says what it would
//! hold had the others' edits been the only ones, `homes` where it would be, and `journeys` how it gets there. Undo writes
//! that, and the net diff compares the present with it.

mod files;
mod homes;
mod journeys;
mod lineage;
pub(super) mod merged;
pub(super) mod moves;
pub(super) mod range;
pub(super) mod rewind;
mod skip;
mod track;
pub(super) mod version;

pub use files::{FileContent, FileDiff};
pub use range::{Authors, RunInfo};
pub use skip::SkipReason;
