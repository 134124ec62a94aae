//! A tree maps paths to entries. History, its git part and the guard all read an entry with [`observe`], compare two
//! with [`differ`], and write one with [`Tree::put`].

mod cursor;
mod entry;
mod folder;
mod hash;
mod observe;
mod path;
mod put;
mod stamp;

pub use entry::{Diff, DiffKind, Entry, UntrackedReason, differ};
pub use hash::Hash;
pub use observe::{observe, read_file, stat_at};
pub use path::RelPath;
pub use put::{Attributes, Expected, PutError, Tree, Wanted};
pub use stamp::{FileId, StatDigest};
