//! What history knows, as plain data. Nothing here reads or writes the store.

pub mod change;
pub mod clock;
pub mod command;
mod defaults;
pub mod entry;
pub mod git;
pub mod index;
pub mod listing;
pub mod moves;
pub mod paged_map;
pub mod policy;
pub mod snapshot;
pub mod summary;
