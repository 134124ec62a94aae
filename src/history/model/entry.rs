//! An entry as the index holds it. It is stored in postcard encoding: fields keep their order.

use serde::{Deserialize, Serialize};

use crate::tree::{Entry, FileId, RelPath, StatDigest};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexEntry {
    pub state: Entry,
    pub stamp: StatDigest,
    pub id: FileId,
}

impl From<Entry> for IndexEntry {
    fn from(state: Entry) -> Self {
        Self { state, stamp: StatDigest::NONE, id: FileId::UNKNOWN }
    }
}

/// What was seen at a path just now.
#[derive(Debug)]
pub struct Observation {
    pub path: RelPath,
    pub entry: Option<IndexEntry>,
}

impl Observation {
    pub fn new(path: &RelPath, state: Option<Entry>) -> Self {
        Self { path: path.clone(), entry: state.map(IndexEntry::from) }
    }

    pub fn state(&self) -> Option<&Entry> {
        self.entry.as_ref().map(|entry| &entry.state)
    }
}
