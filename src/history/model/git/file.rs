//! One entry of a git folder.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::role::GitRole;
use crate::{
    fs::{FileTime, Stat},
    tree::{Hash, RelPath, StatDigest},
};

/// Files are stored in pieces of this size, so that one scan can go on with a pack where the last one stopped.
pub const PIECE_BYTES: u64 = 4 << 20;

/// Entries by their path in a git folder.
pub type GitFiles = BTreeMap<RelPath, GitFile>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum GitContent {
    Folder,
    Link(Box<[u8]>),
    /// The bytes of a short file, such as a ref.
    Inline(Box<[u8]>),
    /// The pieces that have been copied so far.
    Pieces(Vec<Hash>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitFile {
    pub content: GitContent,
    pub mode: u32,
    pub size: u64,
    pub mtime: FileTime,
    pub inode: u64,
    pub stamp: StatDigest,
    /// For an index, a hash of what is staged. It leaves out the cached times, which `git status` rewrites.
    pub staged: Option<Hash>,
}

impl GitFile {
    pub fn new(stat: &Stat, stamp: StatDigest, content: GitContent) -> Self {
        Self { content, mode: stat.mode, size: stat.size, mtime: stat.mtime, inode: stat.inode, stamp, staged: None }
    }

    /// A file that is not on the disk as such: a packed ref, or the result of a merge.
    pub fn in_memory(bytes: Vec<u8>) -> Self {
        let (size, content) = (bytes.len() as u64, GitContent::Inline(bytes.into()));
        Self { content, mode: 0o644, size, mtime: (0, 0), inode: 0, stamp: StatDigest::NONE, staged: None }
    }

    pub fn is_folder(&self) -> bool {
        self.content == GitContent::Folder
    }

    /// False for what [`Self::in_memory`] makes.
    pub fn is_on_disk(&self) -> bool {
        self.inode != 0
    }

    /// The role of this entry at `path`. A folder has none of its own.
    pub fn role(&self, path: &RelPath) -> GitRole {
        if self.is_folder() { GitRole::Other } else { GitRole::of(path) }
    }

    pub fn pieces(&self) -> &[Hash] {
        if let GitContent::Pieces(pieces) = &self.content { pieces } else { &[] }
    }

    pub fn copied_bytes(&self) -> u64 {
        (self.pieces().len() as u64 * PIECE_BYTES).min(self.size)
    }

    pub fn is_copied(&self) -> bool {
        !matches!(self.content, GitContent::Pieces(_)) || self.copied_bytes() == self.size
    }

    /// What a ref or `HEAD` holds: an object id, or `ref: ` and a name.
    pub fn ref_value(&self) -> Option<&[u8]> {
        if let GitContent::Inline(bytes) = &self.content { Some(bytes.trim_ascii_end()) } else { None }
    }

    /// Whether the two mean the same to git at `path`. `None` is absence.
    pub fn are_same(path: &RelPath, one: Option<&Self>, other: Option<&Self>) -> bool {
        let (Some(one), Some(other)) = (one, other) else { return one.is_none() && other.is_none() };
        let has_same_bytes = one.content == other.content && one.size == other.size;
        match GitRole::of(path) {
            GitRole::Index if one.staged.is_some() => one.staged == other.staged,
            GitRole::Hook => has_same_bytes && one.mode == other.mode,
            _ => has_same_bytes,
        }
    }
}
