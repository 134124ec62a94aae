//! Nothing of the person's is destroyed without a copy: whatever is about to overwrite or delete a file asks here first.

mod builders;
mod files;
mod gate;

pub use files::{Room, copy_if_it_fits, preserve};
