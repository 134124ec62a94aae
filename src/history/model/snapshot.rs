//! A named state. Each folder is one object, so an unchanged tree is stored once.

use serde::{Deserialize, Serialize};

use super::{change::UnixTime, defaults::is_default, summary::UntrackedPaths};
use crate::{
    fs::FileTime,
    tree::{Entry, Hash},
};

/// Stored as CBOR: fields keep their names, and a new one needs a default.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub id: String,
    pub serial: u64,
    pub time: UnixTime,
    /// What `time` leaves out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nanoseconds: u32,
    pub description: String,
    pub files: u64,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub untracked: UntrackedPaths,
    /// A tree of one item without a name: the root.
    pub tree: Hash,
    /// The object that holds its [`GitSnapshot`](super::git::GitSnapshot).
    #[serde(default, skip_serializing_if = "is_default")]
    pub git: Option<Hash>,
}

impl Snapshot {
    pub fn exact_time(&self) -> FileTime {
        (self.time.seconds(), self.nanoseconds)
    }
}

pub type Tree = Vec<TreeItem>;

/// Stored in postcard encoding: fields keep their order.
#[derive(Debug, Serialize, Deserialize)]
pub struct TreeItem {
    pub name: Box<[u8]>,
    pub state: Entry,
    pub beneath: Option<Hash>,
}
