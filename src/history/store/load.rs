//! Reading the store from its folder, and mending what a kill or a power cut left.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    Evicted, JournalRecord, Objects, Replayed, Store, files, format1,
    journal::{Frame, FrameFormat, Journal},
    objects::ObjectEncoding,
    packs::Packs,
    rescue::StoreFiles,
    unless_damaged,
};
use crate::{
    fs::Dir,
    history::{
        error::{HistoryError, Result},
        model::clock::Clock,
    },
    tree::Hash,
    workspace::SealKey,
};

impl Store {
    /// Opens the store in `dir`, or makes one. With a `key`, all in it is encrypted. It migrates another format,
    /// and writes back what was deleted of `earlier`,
    /// the files of the store that this process last had there.
    pub fn load(
        dir: &Arc<Dir>,
        key: Option<SealKey>,
        clock: &Arc<Clock>,
        earlier: Option<&mut StoreFiles>,
    ) -> Result<Self> {
        let mut store = Self::read(dir, key.clone(), clock)?;
        if earlier.map_or(Ok(false), |earlier| earlier.put_back(&mut store))? {
            store = Self { was_rescued: true, ..Self::read(dir, key.clone(), clock)? };
        }
        if store.identity == 0 {
            store.record(JournalRecord::Identity(fastrand::u64(1..)))?;
        }
        store.drop_what_a_crash_took()?;
        store.remove_unused_packs()?;
        if store.is_outdated {
            format1::convert_calls(dir);
            if key.is_some() {
                store.seal_packs()?;
            }
            store.rewrite_journal()?;
        }
        store.objects.packs.hold_all();
        Ok(store)
    }

    fn read(dir: &Arc<Dir>, key: Option<SealKey>, clock: &Arc<Clock>) -> Result<Self> {
        let is_outdated = files::check_format(dir, key.is_some())?;
        let mut store = Self {
            git: Replayed::default(),
            marks: Replayed::default(),
            was_rescued: false,
            evicted: Evicted::default(),
            clock: Arc::clone(clock),
            raw_documents: BTreeMap::new(),
            is_outdated,
            objects: Objects::new(Packs::open(Arc::clone(dir), key.clone())?),
            index: Replayed::default(),
            changes: Replayed::default(),
            snapshots: Replayed::default(),
            policy: Replayed::default(),
            identity: 0,
            freeable: u64::MAX,
            spared: None,
            is_compared: false,
            was_cut: false,
            journal: Some(Journal::open(dir, key)?),
            frame: Frame::default(),
            unsynced: Vec::new(),
            unsynced_weight: 0,
            collected_size: 0,
            records: 0,
            next_check: 0,
            dir: Arc::clone(dir),
        };
        store.read_journal(false)?;
        Ok(store)
    }

    /// Reads what other processes added. False if the store must be loaded afresh instead.
    pub fn catch_up(&mut self) -> Result<bool> {
        let is_current = self.read_journal(true)? && !self.is_outdated && self.objects.packs.are_whole();
        self.objects.packs.hold_all();
        Ok(is_current)
    }

    /// False if the journal was replaced. `extends_packs` takes its word for how far the packs have grown.
    fn read_journal(&mut self, extends_packs: bool) -> Result<bool> {
        let Some(end) = self.journal.as_ref().map_or(Ok(None), |journal| journal.end(&self.dir))? else {
            return Ok(false);
        };
        let mut journal = self.journal.take().ok_or(HistoryError::Damaged)?;
        let current = if self.objects.packs.key.is_some() { FrameFormat::Sealed } else { FrameFormat::Two };
        journal.read_to(end, |format, mut payload| {
            self.is_outdated |= format != current;
            self.was_cut |= format == FrameFormat::Unreadable;
            let take_record = |payload| match format {
                FrameFormat::One => format1::take_record(payload),
                _ => postcard::take_from_bytes(payload).ok(),
            };
            while let Some((record, rest)) = take_record(payload) {
                if let (JournalRecord::Stored(_, location), true) = (&record, extends_packs) {
                    self.objects.packs.extend_to(location.extent);
                }
                self.apply(record);
                payload = rest;
            }
        })?;
        self.journal = Some(journal);
        Ok(true)
    }

    /// After a power cut the journal may name bytes that never reached the disk. They must not pass for copies.
    fn drop_what_a_crash_took(&mut self) -> Result<()> {
        let Objects { table, packs, .. } = &self.objects;
        let cut: Vec<Hash> = table.iter().filter(|(_, at)| !packs.holds(at.extent)).map(|(hash, _)| *hash).collect();
        self.was_cut |= !cut.is_empty();
        cut.into_iter().for_each(|hash| drop(self.objects.forget_damaged(hash)));
        for hash in self.unsynced.clone() {
            if self.objects.table.get(hash).is_some_and(|location| location.form == ObjectEncoding::Chunks) {
                let chunks = unless_damaged(self.objects.chunks(hash))?.unwrap_or_default();
                if chunks.is_empty() || chunks.iter().any(|(chunk, _)| !self.objects.has(*chunk)) {
                    self.objects.forget_damaged(hash);
                }
            } else {
                unless_damaged(self.objects.read_chunk(hash))?;
            }
        }
        self.heal()?;
        self.distrust_files_without_a_copy()
    }

    /// A writer that was killed, or met a full disk, leaves these. Freeing them needs no room.
    fn remove_unused_packs(&mut self) -> Result<()> {
        let in_use = self.packs_in_use();
        let unused: Vec<u32> = self.objects.packs.sizes().keys().copied().filter(|it| !in_use.contains(it)).collect();
        Ok(unused.into_iter().try_for_each(|pack| self.objects.packs.remove(pack))?)
    }

    pub(super) fn packs_in_use(&self) -> BTreeSet<u32> {
        let mut in_use = BTreeSet::new();
        in_use.extend(self.objects.table.values().map(|location| location.extent.pack));
        in_use
    }
}
