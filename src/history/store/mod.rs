//! The store: a journal of records, and packs of the objects that they refer to.
//!
//! Its user holds the folder's lock. What is in memory is the journal replayed: a record takes effect at once,
//! and reaches the disk with the next commit, after the objects that it names. A store whose commit failed is
//! thrown away and loaded again.

mod changes;
mod collect;
mod documents;
mod evict;
mod files;
mod format1;
mod journal;
mod live;
mod load;
mod objects;
mod originals;
pub mod owner;
mod packs;
mod records;
mod rescue;
mod reserve;
pub mod settle;
mod snapshots;

use std::{collections::BTreeMap, io, ops::Deref, sync::Arc};

pub use collect::CollectRequest;
pub use evict::Evicted;
pub use files::{COMMANDS_FOLDER, RUNNING_FOLDER, check_format};
use journal::{Frame, Journal};
use objects::ObjectEncoding;
pub use objects::{CHUNK, HashedBytes, Objects, PackedChunk, unless_damaged};
pub use originals::BuildOutput;
pub use records::{JournalRecord, StoredDocument, kind};
pub use rescue::StoreFiles;
pub use reserve::LentReserve;

use super::{
    error::{HistoryError, Result},
    model::{
        change::{Change, Watermarks},
        clock::Clock,
        entry::IndexEntry,
        git::{GitRecord, RepositoryMirror},
        index::Index,
        policy::HistoryPolicy,
        snapshot::Snapshot,
    },
};
use crate::{
    fs::{Dir, Stat},
    tree::{Entry, Hash, RelPath},
};

pub const JOURNAL_FILE: &str = journal::NAME;

/// How much may be written without a sync. Whoever next loads the store must verify that much.
const MAX_UNSYNCED_BYTES: u64 = 4 << 20;

/// A part of the journal, replayed. Anybody may read it, and only a record changes it.
#[derive(Debug, Default)]
pub struct Replayed<T>(T);

impl<T> Deref for Replayed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

#[derive(Debug)]
pub struct Store {
    pub objects: Objects,
    pub index: Replayed<Index>,
    pub git: Replayed<RepositoryMirror>,
    /// Oldest first, as are the snapshots.
    pub changes: Replayed<Vec<Change>>,
    pub snapshots: Replayed<Vec<Snapshot>>,
    pub policy: Replayed<Option<HistoryPolicy>>,
    pub marks: Replayed<Watermarks>,
    dir: Arc<Dir>,
    identity: u64,
    /// At most this much could be freed by evicting changes. It saves collecting in vain.
    freeable: u64,
    /// The change that was spared when `freeable` was found, and the bytes that only it holds.
    spared: Option<(String, u64)>,
    is_compared: bool,
    was_cut: bool,
    was_rescued: bool,
    /// What was evicted to make room, until it has been reported.
    evicted: Evicted,
    clock: Arc<Clock>,
    /// By kind and key: the documents that hold more than the fields above do.
    raw_documents: BTreeMap<String, BTreeMap<String, StoredDocument>>,
    /// Whether the journal has to be written anew in this version's format.
    is_outdated: bool,
    /// `None` only while it is being read.
    journal: Option<Journal>,
    frame: Frame,
    unsynced: Vec<Hash>,
    /// What verifying them would cost, in bytes.
    unsynced_weight: u64,
    /// The store's size after the last collection.
    collected_size: u64,
    /// How many records the journal holds, to tell when most of them are obsolete.
    records: usize,
    next_check: usize,
}

impl Store {
    /// Tells a store that was compacted from one that was destroyed and made again.
    pub fn identity(&self) -> u64 {
        self.identity
    }

    pub fn lies_in(&self, dir: &Dir) -> io::Result<bool> {
        Ok(Stat::of(&self.dir)?.is_same_file(&Stat::of(dir)?))
    }

    /// Whether no other process has written since this one last had the store.
    pub fn is_current(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| journal.end(&self.dir).is_ok_and(|end| end == Some(journal.len())))
    }

    /// Whether a whole scan has borne the index out since it was loaded. A damaged journal leaves holes in it.
    pub fn is_compared(&self) -> bool {
        self.is_compared
    }

    pub fn set_compared(&mut self) {
        self.is_compared = true;
    }

    /// Whether loading it found that copies had vanished.
    pub fn was_cut(&self) -> bool {
        self.was_cut
    }

    /// Whether loading it wrote deleted files back.
    pub fn was_rescued(&self) -> bool {
        self.was_rescued
    }

    /// What has been evicted since the last call, if anything.
    pub fn take_evicted(&mut self) -> Option<Evicted> {
        Some(std::mem::take(&mut self.evicted)).filter(|evicted| *evicted != Evicted::default())
    }

    /// The free bytes of the store's disk, if it tells.
    pub fn free_disk_bytes(&self) -> Option<u64> {
        self.dir.space().map(|(free, _)| free)
    }

    pub fn record_git(&mut self, record: GitRecord) -> Result<()> {
        self.record(JournalRecord::Git(record))
    }

    /// Records what was found damaged, and has the next scan copy those files again. False if nothing was.
    pub fn heal(&mut self) -> Result<bool> {
        if self.objects.lost.is_empty() {
            return Ok(false);
        }
        let lists = self.objects.table.iter().filter(|(_, location)| location.form == ObjectEncoding::Chunks);
        for hash in lists.map(|(hash, _)| *hash).collect::<Vec<_>>() {
            let chunks = unless_damaged(self.objects.chunks(hash))?.unwrap_or_default();
            if chunks.iter().any(|(chunk, _)| !self.objects.has(*chunk)) {
                self.objects.forget_damaged(hash);
            }
        }
        for hash in std::mem::take(&mut self.objects.lost) {
            if !self.objects.has(hash) {
                self.record(JournalRecord::Lost(hash))?;
            }
        }
        self.distrust_files_without_a_copy().map(|()| true)
    }

    fn distrust_files_without_a_copy(&mut self) -> Result<()> {
        let is_bare = |entry: &IndexEntry| entry.state.content().is_some_and(|hash| !self.objects.has(hash));
        if !self.index.entries().any(is_bare) {
            return Ok(());
        }
        let bare = self.index.tree(&RelPath::default()).filter(|(_, entry)| is_bare(entry));
        let records: Vec<_> =
            bare.map(|(path, entry)| JournalRecord::Seen(path, Some(entry.state.clone().into()))).collect();
        records.into_iter().try_for_each(|record| self.record(record))
    }

    pub fn record(&mut self, record: JournalRecord) -> Result<()> {
        self.frame.push(&record)?;
        self.apply(record);
        Ok(())
    }

    fn apply(&mut self, record: JournalRecord) {
        self.records += 1;
        match record {
            JournalRecord::Identity(identity) => self.identity = identity,
            JournalRecord::Stored(hash, location) => {
                self.objects.table.insert(hash, location);
                self.unsynced.push(hash);
                // Verifying a tiny object costs about as much as a kilobyte.
                self.unsynced_weight += u64::from(location.extent.len).max(1024);
            }
            JournalRecord::Synced => {
                self.unsynced = Vec::new();
                self.unsynced_weight = 0;
            }
            JournalRecord::Lost(hash) => {
                self.objects.table.remove(hash);
                self.is_compared = false;
            }
            JournalRecord::Seen(path, entry) => {
                let new = entry.as_ref().map(|entry| &entry.state);
                if self.freeable < u64::MAX && !new.is_some_and(Entry::is_folder) {
                    let is_released =
                        |old: &Entry| old.content().is_some() && old.content() != new.and_then(Entry::content);
                    let released = self.index.tree(&path).filter(|(_, old)| is_released(&old.state));
                    self.freeable = released.fold(self.freeable, |sum, (_, old)| sum.saturating_add(old.state.size()));
                }
                self.index.0.set(&path, entry);
            }
            JournalRecord::Document { kind, key, value } => self.apply_document(kind, key, value),
            JournalRecord::Git(record) => self.git.0.apply(record),
        }
    }

    /// The place in time of the next change or snapshot.
    pub fn next_serial(&self) -> u64 {
        let last_change = self.changes.last().map_or(0, |change| change.serial);
        last_change.max(self.marks.dropped_through).max(self.last_boundary()).saturating_add(1)
    }

    /// The serial of the newest point from which a run may be counted: a snapshot, or the review mark.
    fn last_boundary(&self) -> u64 {
        self.snapshots.last().map_or(0, |snapshot| snapshot.serial).max(self.marks.reviewed)
    }

    /// Makes all that was recorded survive this process, as one step.
    pub fn commit(&mut self) -> Result<()> {
        self.write(false)
    }

    /// Makes all that was recorded survive a power cut.
    pub fn commit_durably(&mut self) -> Result<()> {
        self.write(true)
    }

    fn write(&mut self, durably: bool) -> Result<()> {
        let durably = self.prepare_frame(durably)?;
        let journal = self.journal.as_mut().ok_or(HistoryError::Damaged)?;
        journal.append(&mut self.frame)?;
        if durably {
            journal.sync()?;
        }
        Ok(())
    }

    /// Writes the new objects, and records where they lie. Returns whether they were synced, as asked or as was due.
    fn prepare_frame(&mut self, durably: bool) -> Result<bool> {
        self.heal()?;
        self.objects.packs.finish_writing()?;
        for hash in std::mem::take(&mut self.objects.fresh) {
            if let Some(location) = self.objects.table.get(hash) {
                self.record(JournalRecord::Stored(hash, *location))?;
            }
        }
        let durably = durably || (self.frame.len() > 0 && self.unsynced_weight > MAX_UNSYNCED_BYTES);
        if durably && !self.unsynced.is_empty() {
            let packs =
                self.unsynced.iter().filter_map(|hash| Some(self.objects.table.get(hash)?.extent.pack)).collect();
            self.objects.packs.sync(packs)?;
            self.record(JournalRecord::Synced)?;
        }
        Ok(durably)
    }

    fn journal_size(&self) -> u64 {
        self.journal.as_ref().map_or(0, Journal::len)
    }
}
