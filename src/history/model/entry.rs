//! An entry as the index holds it. It is stored in postcard encoding: fields keep their order.

use serde::{Deserialize, Serialize};

use crate::tree::{Entry, FileId, RelPath, StatDigest, UntrackedReason};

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

    /// The file that the index has at `path`, as if it had just been found.
    pub fn to_copy(path: &RelPath, entry: &IndexEntry) -> Self {
        let mut file = Self { path: path.clone(), entry: Some(entry.clone()) };
        file.set_untracked_reason(UntrackedReason::Pending);
        file
    }

    /// Why a file has no copy.
    pub fn file_untracked_reason(&self) -> Option<UntrackedReason> {
        self.state().filter(|state| state.is_uncopied_file())?.untracked_reason()
    }

    pub fn set_untracked_reason(&mut self, reason: UntrackedReason) {
        if let Some(entry) = &mut self.entry {
            entry.state.set_content(Err(reason));
        }
    }

    pub fn state(&self) -> Option<&Entry> {
        self.entry.as_ref().map(|entry| &entry.state)
    }
}

/// Among the `versions` of one file, gives each that has no copy that of another with its size and time.
pub fn share_copies<'a>(versions: impl IntoIterator<Item = &'a mut Entry>) {
    let mut versions: Vec<_> = versions.into_iter().collect();
    for at in 0..versions.len() {
        if versions[at].is_uncopied_file()
            && let Some(hash) =
                versions.iter().filter(|it| it.has_same_content(versions[at])).find_map(|it| it.content())
        {
            versions[at].set_content(Ok(hash));
        }
    }
}
