//! Reading and writing documents, and keeping what this version does not understand of them.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Store,
    records::{JournalRecord, StoredDocument, kind},
};
use crate::{
    history::{
        error::Result,
        model::{
            change::{Change, Watermarks},
            policy::HistoryPolicy,
            snapshot::Snapshot,
        },
    },
    tree::{Hash, RelPath},
};

/// A document that the store holds decoded, in a field of its own.
pub trait CoreDocument: Serialize + DeserializeOwned {
    const KIND: &'static str;

    fn key(&self) -> &str {
        ""
    }

    fn encode(&self) -> Result<StoredDocument> {
        StoredDocument::new(self, Vec::new())
    }
}

impl CoreDocument for Change {
    const KIND: &'static str = kind::CHANGE;

    fn key(&self) -> &str {
        &self.id
    }
}

impl CoreDocument for Snapshot {
    const KIND: &'static str = kind::SNAPSHOT;

    fn key(&self) -> &str {
        &self.id
    }
}

impl CoreDocument for HistoryPolicy {
    const KIND: &'static str = kind::POLICY;
}

impl CoreDocument for Watermarks {
    const KIND: &'static str = kind::MARKS;
}

/// The last POSIX access list that was seen at a path.
#[derive(Serialize, Deserialize, PartialEq)]
struct AccessList {
    list: Vec<u8>,
    /// The file's content at that time.
    content: Option<Hash>,
    /// Whether a file without a list has taken its place since.
    is_replaced: bool,
}

/// A rebuildable folder that a command has made, rewritten or deleted, without a copy.
#[derive(Serialize, Deserialize)]
struct Rewritten {
    folder: RelPath,
    /// That of the next change at the time.
    serial: u64,
}

impl Store {
    pub fn note_rewritten(&mut self, folder: &RelPath) -> Result<()> {
        let document =
            StoredDocument::new(&Rewritten { folder: folder.clone(), serial: self.next_serial() }, Vec::new())?;
        self.record(document.into_record(kind::REWRITTEN, &folder.to_string()))
    }

    /// The folders that were rewritten from `serial` on, and since the last review.
    pub fn rewritten_since(&self, serial: u64) -> Vec<RelPath> {
        let documents = self.raw_documents.get(kind::REWRITTEN).into_iter().flat_map(|documents| documents.values());
        let all = documents.filter_map(StoredDocument::read::<Rewritten>);
        all.filter(|each| each.serial >= serial).map(|each| each.folder).collect()
    }

    pub(super) fn forget_rewritten(&mut self) -> Result<()> {
        let folders = self.rewritten_since(0);
        folders.iter().try_for_each(|folder| self.record(JournalRecord::removal(kind::REWRITTEN, &folder.to_string())))
    }

    /// The access list for `content` at `path`, or with `None` for the folder, as its extended attribute holds it.
    pub fn access_list(&self, path: &RelPath, content: Option<Hash>) -> Option<Vec<u8>> {
        let last = self.last_access_list(path).filter(|last| last.content.is_some() == content.is_some())?;
        (!last.is_replaced || last.content == content).then_some(last.list)
    }

    pub fn set_access_list(&mut self, path: &RelPath, content: Option<Hash>, list: Option<Vec<u8>>) -> Result<()> {
        if list.is_none() && !self.raw_documents.contains_key(kind::ACCESS_LIST) {
            return Ok(());
        }
        let seen = match list {
            Some(list) => Some(AccessList { list, content, is_replaced: false }),
            None => (self.last_access_list(path).filter(|last| last.content != content))
                .map(|last| AccessList { is_replaced: true, ..last }),
        };
        if seen == self.last_access_list(path) {
            return Ok(());
        }
        let value = seen.map(|seen| StoredDocument::new(&seen, Vec::new())).transpose()?;
        self.record(JournalRecord::Document { kind: kind::ACCESS_LIST.to_owned(), key: path.to_string(), value })
    }

    fn last_access_list(&self, path: &RelPath) -> Option<AccessList> {
        self.raw_document(kind::ACCESS_LIST, &path.to_string())?.read()
    }

    /// Adds or replaces a change, a snapshot, the policy or the marks.
    pub fn put<T: CoreDocument>(&mut self, value: &T) -> Result<()> {
        let mut document = value.encode()?;
        if let Some(original) = self.raw_document(T::KIND, value.key()) {
            document.inherit(original)?;
        }
        self.record(document.into_record(T::KIND, value.key()))
    }

    pub(super) fn raw_document(&self, kind: &str, key: &str) -> Option<&StoredDocument> {
        self.raw_documents.get(kind)?.get(key)
    }

    pub(super) fn apply_document(&mut self, kind: String, key: String, value: Option<StoredDocument>) {
        let Some(document) = value else {
            match kind.as_str() {
                kind::CHANGE => {
                    if let Some(at) = self.changes.iter().rposition(|change| change.id == key) {
                        self.changes.0.remove(at);
                    }
                }
                kind::SNAPSHOT => {
                    self.snapshots.0.retain(|snapshot| snapshot.id != key);
                    self.freeable = u64::MAX;
                }
                _ => {}
            }
            return self.forget_raw_document(&kind, &key);
        };
        let is_understood = match kind.as_str() {
            kind::CHANGE => decode(&document, |change| put_in_order(&mut self.changes.0, change, |it| it.serial)),
            kind::SNAPSHOT => {
                decode(&document, |snapshot| put_in_order(&mut self.snapshots.0, snapshot, |it| it.serial))
            }
            kind::MARKS => decode(&document, |marks| {
                self.marks.0 = marks;
                self.freeable = u64::MAX;
            }),
            kind::POLICY => decode(&document, |policy| {
                self.policy.0 = Some(policy);
                self.freeable = u64::MAX;
            }),
            _ => false,
        };
        if is_understood {
            self.forget_raw_document(&kind, &key);
        } else {
            self.raw_documents.entry(kind).or_default().insert(key, document);
        }
    }

    pub(super) fn forget_raw_document(&mut self, kind: &str, key: &str) {
        if let Some(documents) = self.raw_documents.get_mut(kind) {
            documents.remove(key);
        }
    }

    /// The records that give an empty store all documents.
    pub(super) fn document_records(&self) -> impl Iterator<Item = Result<JournalRecord>> {
        let raw = self.raw_documents.iter().flat_map(|(kind, documents)| {
            documents.iter().map(|(key, document)| Ok(document.clone().into_record(kind, key)))
        });
        (self.core_records(self.policy.as_slice()))
            .chain(self.core_records(std::slice::from_ref(&*self.marks)))
            .chain(self.core_records(&self.snapshots))
            .chain(self.core_records(&self.changes))
            .chain(raw)
    }

    fn core_records<T: CoreDocument>(&self, values: &[T]) -> impl Iterator<Item = Result<JournalRecord>> {
        let understood = values.iter().filter(|value| self.raw_document(T::KIND, value.key()).is_none());
        understood.map(|value| Ok(value.encode()?.into_record(T::KIND, value.key())))
    }
}

/// Hands the decoded value to `accept`, if there is one. True if the document holds no more than that value does.
fn decode<T: CoreDocument>(document: &StoredDocument, accept: impl FnOnce(T)) -> bool {
    let Some(value) = document.read::<T>() else { return false };
    let is_complete = value.encode().is_ok_and(|again| again == *document);
    accept(value);
    is_complete
}

fn put_in_order<T>(list: &mut Vec<T>, value: T, serial: impl Fn(&T) -> u64) {
    match list.binary_search_by_key(&serial(&value), &serial) {
        Ok(at) => list[at] = value,
        Err(at) => list.insert(at, value),
    }
}
