//! What a command writes: each call is read, refused or asked about, logged, and sealed once it is over.
//!
//! This is a record and no boundary: another thread can swap a path after it was read.

mod calls;
mod changes;
mod git_refusals;
mod guarded;
mod log_file;
mod made;
mod open_files;
mod pending;
mod questions;
mod recorder;
mod refusals;
mod resolve;
mod threads;

pub use calls::{is_write_call, write_calls};
pub use changes::waits_for_fifo;
pub use log_file::LogFile;
pub use recorder::{Decision, Recorder};
pub use threads::{Unfollowable, can_inspect, is_zombie, read_memory};
