//! What a change did to repositories, and what a snapshot holds of them.
//!
//! An item is something whose new value is a change: a ref (loose or packed alike), `HEAD`, the index, a hook.
//! It goes by its path in the git folder.

use serde::{Deserialize, Serialize};

use super::{
    file::{GitFile, GitFiles},
    index::{GitFolder, RepositoryId},
};
use crate::tree::{Hash, RelPath};

/// One item going from one value to another. `None` is absence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ItemDiff {
    pub path: RelPath,
    pub before: Option<GitFile>,
    pub after: Option<GitFile>,
    /// In a configuration file, the keys that differ and that start a program.
    pub program_keys: Vec<String>,
}

/// What one work tree has checked out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkout {
    /// `worktrees/NAME`, or empty for the main work tree.
    pub worktree: Vec<u8>,
    /// `None` if `HEAD` is detached.
    pub branch: Option<RelPath>,
    /// `None` on a branch that has no commit yet.
    pub commit: Option<Vec<u8>>,
}

/// What happened to a git folder as a whole.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lifecycle {
    Stayed,
    Created,
    /// Brought back by an undo or a restore.
    Restored,
    Moved {
        from: RelPath,
    },
    Deleted {
        uncopied_files: u64,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RepositoryDiff {
    pub id: RepositoryId,
    pub folder: GitFolder,
    /// The store's next serial at the time. Its undo needs the objects that were pruned from then on.
    pub serial: u64,
    pub lifecycle: Lifecycle,
    /// Empty for a deleted repository, whose items are in `vanished`.
    pub items: Vec<ItemDiff>,
    /// The files that went with the change, such as a deleted branch's reflog, or that it replaced. No objects.
    pub vanished: GitFiles,
    /// Those before the change, and those after it.
    pub checkouts: Vec<Checkout>,
    /// Whether the only copy of some object was deleted, other than by git's own pruning.
    pub has_lost_objects: bool,
}

impl RepositoryDiff {
    /// One that holds nothing yet.
    pub fn new(id: RepositoryId, folder: GitFolder, serial: u64, lifecycle: Lifecycle) -> Self {
        let (items, vanished, checkouts) = (Vec::new(), GitFiles::new(), Vec::new());
        Self { id, folder, serial, lifecycle, items, vanished, checkouts, has_lost_objects: false }
    }
}

/// The git part of a change, in the order in which it was seen.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitDiff {
    pub repositories: Vec<RepositoryDiff>,
}

impl GitDiff {
    pub fn extend(&mut self, later: Self) {
        self.repositories.extend(later.repositories);
    }

    /// The stored content that its undo needs, apart from git's objects.
    pub fn hashes(&self) -> impl Iterator<Item = Hash> {
        let files = self.repositories.iter().flat_map(|diff| {
            diff.items.iter().flat_map(|item| item.before.iter().chain(&item.after)).chain(diff.vanished.values())
        });
        files.flat_map(GitFile::pieces).copied()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RepositorySnapshot {
    pub id: RepositoryId,
    pub folder: GitFolder,
    /// All but the objects, which are kept when they vanish.
    pub files: GitFiles,
}

/// The git part of a snapshot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitSnapshot {
    pub repositories: Vec<RepositorySnapshot>,
}

impl GitSnapshot {
    /// The stored content that its restore needs, apart from git's objects.
    pub fn hashes(&self) -> impl Iterator<Item = Hash> {
        self.repositories.iter().flat_map(|repository| repository.files.values()).flat_map(GitFile::pieces).copied()
    }
}
