//! What git's own files say, read without running git: where a repository lies, what it tracks, and the person's settings.

pub mod config;
mod drivers;
mod folders;
mod graph;
mod head;
mod index_reader;
mod layout;
mod lock;
mod objects;
mod pack;
mod refs;
mod tracked;
mod user_settings;

use std::{ffi::OsStr, io::Read, path::Path};

pub use drivers::required_filters;
pub use folders::{MAX_GIT_FOLDER_DEPTH, OuterRepository, open_folder, submodule_folders, worktree_folders};
use gix_config::file::Metadata;
pub use graph::{Commit, CommitGraph, TreeEntry};
pub use head::Head;
pub use index_reader::IndexReader;
pub use layout::{RepositoryKind, RepositoryLayout, dangling_git_dir, is_git_dir};
pub use lock::{GitLock, LockOwner, remove_stale_locks, wait_for_locks};
pub use objects::ObjectReader;
pub use refs::tips;
pub(super) use tracked::{IndexCache, IndexFormat, TrackedPaths};
pub use user_settings::{UserGitSettings, config_section};

use crate::fs::Dir;

const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;

/// The first MiB of the regular file `name`. Commands can write git's files, so a link or a FIFO gives `None`.
pub fn read_small_file(folder: &Path, name: impl AsRef<OsStr>) -> Option<Vec<u8>> {
    read_small_file_in(&Dir::open_ambient(folder).ok()?, name)
}

/// As [`read_small_file`], by handle.
pub(super) fn read_small_file_in(dir: &Dir, name: impl AsRef<OsStr>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    dir.open_file(name).ok()?.0.take(MAX_SMALL_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// A repository's own configuration file. Its includes are not followed, since a command may have chosen them.
pub(super) fn read_repository_config(folder: &Path, name: &str) -> Option<gix_config::File> {
    gix_config::File::from_bytes_no_includes(&read_small_file(folder, name)?, Metadata::api(), Default::default()).ok()
}

#[cfg(test)]
mod tests;
