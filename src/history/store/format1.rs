//! Reading format 1, whose records were all in postcard encoding. Objects are the same in both formats.
//!
//! These types are frozen. Their fields have the names of the model's, so that as CBOR they are format 2's documents.

use std::{collections::BTreeMap, io::Write};

use serde::{Deserialize, Serialize};

use super::{
    files::RUNNING_FOLDER,
    objects::Location,
    records::{JournalRecord, StoredDocument, kind, to_cbor},
};
use crate::{
    fs::Dir,
    history::model::entry::IndexEntry,
    tree::{Entry, Hash, RelPath, StatDigest, UntrackedReason, read_file},
};

/// The first record of `payload` as format 2 has it, and the bytes after it.
pub fn take_record(payload: &[u8]) -> Option<(JournalRecord, &[u8])> {
    fn document(kind: &str, key: &str, value: &impl Serialize) -> Option<JournalRecord> {
        Some(StoredDocument::new(value, Vec::new()).ok()?.into_record(kind, key))
    }
    let (record, rest) = postcard::take_from_bytes(payload).ok()?;
    let record = match record {
        RecordV1::Identity(identity) => JournalRecord::Identity(identity),
        RecordV1::Policy(policy) => document(kind::POLICY, "", &policy)?,
        RecordV1::Stored(hash, location) => JournalRecord::Stored(hash, location),
        RecordV1::Synced => JournalRecord::Synced,
        RecordV1::Lost(hash) => JournalRecord::Lost(hash),
        RecordV1::Seen(path, entry) => {
            JournalRecord::Seen(path, entry.map(|(state, stamp)| IndexEntry { stamp, ..state.into() }))
        }
        RecordV1::Change(change) => document(kind::CHANGE, &change.id, &change)?,
        RecordV1::DropChange(id) => JournalRecord::removal(kind::CHANGE, &id),
        RecordV1::Snapshot(snapshot) => document(kind::SNAPSHOT, &snapshot.id, &snapshot)?,
        RecordV1::DropSnapshot(id) => JournalRecord::removal(kind::SNAPSHOT, &id),
    };
    Some((record, rest))
}

/// Writes the files of interrupted calls as format 2 has them. One that cannot be converted costs only its label.
pub fn convert_calls(store: &Dir) {
    #[derive(Serialize)]
    struct Announcement {
        cause: CallV1,
    }
    let Ok(folder) = store.open_dir(RUNNING_FOLDER) else { return };
    for (name, _) in folder.entries().unwrap_or_default() {
        let Some(name) = name.to_str().filter(|name| !name.contains('.')) else { continue };
        let bytes = read_file(&folder, name.as_ref(), 1 << 20).map(|(bytes, _)| bytes).unwrap_or_default();
        let converted = postcard::from_bytes(&bytes).ok().and_then(|cause| to_cbor(&Announcement { cause }).ok());
        if let Ok((mut file, _)) = folder.own_file(&format!("{name}.call")) {
            let _ = file.write_all(&converted.unwrap_or_default());
            let _ = folder.remove_file(name);
        }
    }
}

#[derive(Deserialize)]
enum RecordV1 {
    Identity(u64),
    Policy(PolicyV1),
    Stored(Hash, Location),
    Synced,
    Lost(Hash),
    Seen(RelPath, Option<(Entry, StatDigest)>),
    Change(Box<ChangeV1>),
    DropChange(String),
    Snapshot(SnapshotV1),
    DropSnapshot(String),
}

#[derive(Serialize, Deserialize)]
struct PolicyV1 {
    automatic: bool,
    exclude: Vec<String>,
    max_file_bytes: u64,
    max_bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct ChangeV1 {
    id: String,
    serial: u64,
    time: i64,
    origin: OriginV1,
    summary: SummaryV1,
    diffs: Hash,
}

#[derive(Serialize, Deserialize)]
struct OriginV1 {
    cause: Option<CallV1>,
    uncertainty: Option<UncertaintyV1>,
    alongside: Vec<CallV1>,
    jobs: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum UncertaintyV1 {
    Interrupted,
    Unscanned,
}

#[derive(Serialize, Deserialize)]
struct CallV1 {
    token: u64,
    tool: String,
    subject: String,
    undoes: Option<UndoesV1>,
}

#[derive(Serialize, Deserialize)]
struct UndoesV1 {
    change: String,
    whole: bool,
}

#[derive(Serialize, Deserialize)]
struct SummaryV1 {
    counts: [u64; 3],
    names: SampleV1,
    untracked: BTreeMap<UntrackedReason, SampleV1>,
}

#[derive(Serialize, Deserialize)]
struct SampleV1 {
    count: u64,
    first: Vec<RelPath>,
}

#[derive(Serialize, Deserialize)]
struct SnapshotV1 {
    id: String,
    serial: u64,
    time: i64,
    description: String,
    files: u64,
    bytes: u64,
    untracked: BTreeMap<UntrackedReason, SampleV1>,
    tree: Hash,
}
