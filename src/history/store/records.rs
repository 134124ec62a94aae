//! The records of a format 2 journal.
//!
//! Those that exist once per file or object are fixed and compact. All else is a document: a CBOR value under a kind
//! and a key. A later version adds fields and kinds of documents, and this one carries them along unread.

use std::io;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::objects::Location;
use crate::{
    history::{
        error::Result,
        model::{entry::IndexEntry, git::GitRecord},
    },
    tree::{Hash, RelPath},
};

/// Stored in postcard encoding, so this list is closed: what is new goes into a document.
#[derive(Debug, Serialize, Deserialize)]
pub enum JournalRecord {
    /// Tells a store that was compacted from one that was destroyed and made again.
    Identity(u64),
    Stored(Hash, Location),
    /// Every object stored so far has reached the disk.
    Synced,
    Lost(Hash),
    Seen(RelPath, Option<IndexEntry>),
    /// Sets or removes the document of this kind and key.
    Document {
        kind: String,
        key: String,
        value: Option<StoredDocument>,
    },
    Git(GitRecord),
}

/// The kinds of document that this version knows. Changes and snapshots have their ids as keys.
pub mod kind {
    pub const CHANGE: &str = "change";
    pub const SNAPSHOT: &str = "snapshot";
    pub const POLICY: &str = "policy";
    pub const MARKS: &str = "marks";
    /// Its key is a path.
    pub const ACCESS_LIST: &str = "access-list";
    /// So is this one's.
    pub const REWRITTEN: &str = "rewritten";
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredDocument {
    /// Objects that stay for as long as the document does. A version that cannot read the body still keeps them.
    pub keeps: Vec<Hash>,
    pub body: Vec<u8>,
}

impl StoredDocument {
    pub fn new(value: &impl Serialize, keeps: Vec<Hash>) -> Result<Self> {
        Ok(Self { keeps, body: to_cbor(value)? })
    }

    /// `None` if the body is not a `T`. Fields that `T` lacks are passed over.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        ciborium::from_reader(&self.body[..]).ok()
    }

    /// Adds the fields and objects that only `older` has, which a later version must have written.
    pub fn inherit(&mut self, older: &Self) -> Result<()> {
        let fields = |document: &Self| document.read::<ciborium::Value>()?.into_map().ok();
        if let Some((mut ours, mut theirs)) = fields(self).zip(fields(older)) {
            theirs.retain(|(name, _)| ours.iter().all(|(known, _)| known != name));
            ours.append(&mut theirs);
            self.body = to_cbor(&ciborium::Value::Map(ours))?;
        }
        let more: Vec<Hash> = older.keeps.iter().filter(|hash| !self.keeps.contains(hash)).copied().collect();
        self.keeps.extend(more);
        Ok(())
    }

    /// The record that stores it.
    pub fn into_record(self, kind: &str, key: &str) -> JournalRecord {
        JournalRecord::Document { kind: kind.to_owned(), key: key.to_owned(), value: Some(self) }
    }
}

impl JournalRecord {
    pub fn removal(kind: &str, key: &str) -> Self {
        Self::Document { kind: kind.to_owned(), key: key.to_owned(), value: None }
    }
}

pub fn to_cbor(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}
