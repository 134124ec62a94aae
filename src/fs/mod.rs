//! The file system, by handle: folders, the atomic write, locks and the work queue. It knows no workspace.

mod attributes;
mod dir;
pub mod host;
mod lock;
mod own_opens;
mod staged;
mod stamps;
mod stat;
pub mod work_queue;

pub use attributes::{access_list, release_bytes, set_access_list};
pub use dir::Dir;
pub use lock::{FileLock, is_locked};
#[cfg(target_os = "linux")]
pub use own_opens::SIGNAL_FILE;
pub use own_opens::obey_signal_file;
pub use staged::{StagedFile, is_staged_name, staged_name};
pub use stamps::Stamps;
pub use stat::{FileKind, FileTime, Stat, file_time};
