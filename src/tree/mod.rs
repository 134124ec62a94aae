//! A tree maps paths to entries. History, its git part and the guard all see a path, and put one back, through this.

mod entry;
mod hash;
mod path;
mod stamp;

pub use entry::{Diff, DiffKind, Entry, UntrackedReason, differ};
pub use hash::Hash;
pub use path::RelPath;
pub use stamp::{FileId, StatDigest};
