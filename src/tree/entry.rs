//! What is at one path, and how that changes. These types are stored in postcard encoding: fields and variants keep their order.

use serde::{Deserialize, Serialize};

use super::{hash::Hash, path::RelPath};
use crate::fs::{FileKind, FileTime, Stat};

/// Why history holds no copy of something.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum UntrackedReason {
    Git,
    TooLarge,
    Unreadable,
    NoRoom,
    /// No scan has had the time yet.
    Pending,
    TooDeep,
    Rebuildable,
    /// By the settings, or because it is a state folder.
    Excluded,
    /// A FIFO, socket or device.
    Special,
    /// A command wrote it, and somebody else wrote it again before history had seen that.
    Overtaken,
}

impl UntrackedReason {
    /// Whether a rename of such an entry is recorded, though its content is not. A `.git` moves with git's own records.
    pub fn moves_whole(self) -> bool {
        matches!(self, Self::Rebuildable | Self::Excluded)
    }

    /// Whether a reader would expect a copy, and so must be told that there is none.
    pub fn is_shortfall(self) -> bool {
        matches!(self, Self::TooLarge | Self::Unreadable | Self::NoRoom | Self::Pending | Self::TooDeep)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    File {
        mode: u32,
        mtime: FileTime,
        size: u64,
        content: Result<Hash, UntrackedReason>,
    },
    Link {
        mtime: FileTime,
        target: Box<[u8]>,
    },
    /// If it is `unlisted`, the folder may hold names that history does not know.
    Folder {
        mode: u32,
        mtime: FileTime,
        unlisted: Option<UntrackedReason>,
    },
    /// Something that history leaves alone, with all that is beneath it.
    Skipped(UntrackedReason),
}

impl Entry {
    pub fn file(stat: &Stat, content: Result<Hash, UntrackedReason>) -> Self {
        Self::File { mode: stat.mode, mtime: stat.mtime, size: stat.size, content }
    }

    pub fn folder(stat: &Stat, reason: Option<UntrackedReason>) -> Self {
        Self::Folder { mode: stat.mode, mtime: stat.mtime, unlisted: reason }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    /// A rebuildable folder holds the entries that were adopted from it.
    pub fn may_hold_entries(&self) -> bool {
        matches!(self, Self::Folder { .. } | Self::Skipped(UntrackedReason::Rebuildable))
    }

    pub fn untracked_reason(&self) -> Option<UntrackedReason> {
        match self {
            Self::File { content, .. } => content.err(),
            Self::Link { .. } => None,
            Self::Folder { unlisted: reason, .. } => *reason,
            Self::Skipped(reason) => Some(*reason),
        }
    }

    pub fn content(&self) -> Option<Hash> {
        if let Self::File { content, .. } = self { content.ok() } else { None }
    }

    pub fn size(&self) -> u64 {
        if let Self::File { size, .. } = self { *size } else { 0 }
    }

    pub fn mode(&self) -> Option<u32> {
        if let Self::File { mode, .. } | Self::Folder { mode, .. } = self { Some(*mode) } else { None }
    }

    pub fn with_mode(mut self, new: u32) -> Self {
        if let Self::File { mode, .. } | Self::Folder { mode, .. } = &mut self {
            *mode = new;
        }
        self
    }

    /// For a file, what stands in for its bytes where they have no copy.
    pub fn size_and_time(&self) -> Option<(u64, FileTime)> {
        if let Self::File { size, mtime, .. } = self { Some((*size, *mtime)) } else { None }
    }

    pub fn set_content(&mut self, new: Result<Hash, UntrackedReason>) {
        if let Self::File { content, .. } = self {
            *content = new;
        }
    }

    /// Whether `stat` says of a file or link what this does.
    pub fn is_same_as(&self, stat: &Stat) -> bool {
        match (self, stat.kind) {
            (Self::File { mode, mtime, size, .. }, FileKind::File) => {
                (*mode, *mtime, *size) == (stat.mode, stat.mtime, stat.size)
            }
            (Self::Link { mtime, .. }, FileKind::Link) => *mtime == stat.mtime,
            _ => false,
        }
    }

    pub fn is_uncopied_file(&self) -> bool {
        matches!(self, Self::File { content: Err(_), .. })
    }

    pub fn mtime(&self) -> Option<FileTime> {
        match self {
            Self::File { mtime, .. } | Self::Link { mtime, .. } | Self::Folder { mtime, .. } => Some(*mtime),
            Self::Skipped(_) => None,
        }
    }

    /// Whether both are of one kind and hold the same. Without a copy, size and time must stand in for the bytes.
    pub fn has_same_content(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { content: Ok(ours), .. }, Self::File { content: Ok(theirs), .. }) => ours == theirs,
            (Self::File { .. }, Self::File { .. }) => self.size_and_time() == other.size_and_time(),
            (Self::Link { target: ours, .. }, Self::Link { target: theirs, .. }) => ours == theirs,
            (Self::Folder { .. }, Self::Folder { .. }) | (Self::Skipped(_), Self::Skipped(_)) => true,
            _ => false,
        }
    }
}

/// Whether going from one to the other counts as a change. A new time alone does not.
pub fn differ(one: Option<&Entry>, other: Option<&Entry>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => !one.has_same_content(other) || one.mode() != other.mode(),
        (one, other) => one.is_some() != other.is_some(),
    }
}

/// One path going from one state to another. `None` is absence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diff {
    pub path: RelPath,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

/// What a diff did to its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiffKind {
    Added,
    Modified,
    Deleted,
}

impl Diff {
    pub fn is_change(&self) -> bool {
        differ(self.before.as_ref(), self.after.as_ref())
    }

    pub fn states(&self) -> impl Iterator<Item = &Entry> {
        self.before.iter().chain(&self.after)
    }

    pub fn states_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.before.iter_mut().chain(&mut self.after)
    }
}
