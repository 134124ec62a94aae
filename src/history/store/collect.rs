//! Keeping the store within its size: drop changes, then free what nothing refers to.
//!
//! The journal is replaced first and packs are removed last, each once its live objects are safe in another,
//! so that stopping at any point costs only some garbage.

use std::collections::BTreeMap;

use super::{
    BuildOutput, JournalRecord, Store, files,
    journal::{self, Frame, Journal},
    live::{LiveObjects, RECORD_BYTES},
    packs::{Extent, Packs},
    unless_damaged,
};
use crate::{
    fs::is_staged_name,
    history::error::Result,
    tree::{Hash, RelPath},
};

/// What a collection is asked for.
#[derive(Default)]
pub struct CollectRequest<'a> {
    /// The sizes of the files that wait for room. Those that cannot fit cost no change its place.
    pub sizes: Vec<u64>,
    /// Whether changes must go even if no file waits.
    pub is_over_limit: bool,
    /// Objects that nothing refers to yet.
    pub pinned: Vec<Hash>,
    /// A change that must stay whole.
    pub keep: Option<&'a str>,
    /// Whether all the changes that calls have made since the last review must.
    pub spares_run: bool,
    /// What goes first.
    pub output: BuildOutput<'a>,
}

impl Store {
    pub fn size(&self) -> u64 {
        self.objects.packs.total() + self.journal_size()
    }

    /// The size that copies may bring the packs to. It leaves a margin for records, and never fills the disk.
    /// The copies of git's objects have their own budget, and come on top of `max_bytes`.
    pub fn ceiling(&mut self, max_bytes: u64) -> u64 {
        let max_bytes = max_bytes.saturating_add(self.git.bulk_bytes());
        let (free, total) = self.dir.space().unwrap_or((u64::MAX, u64::MAX));
        let reserve = (total / 20).min(256 << 20);
        // Collection copies one pack at a time, and must find room for that in either margin.
        self.objects.packs.close_at((max_bytes / 20).min(reserve / 2));
        let allowed = (max_bytes - max_bytes / 20).saturating_sub(self.journal_size());
        allowed.min(self.objects.packs.total().saturating_add(free.saturating_sub(reserve)))
    }

    /// At most this much could be freed by dropping changes other than `keep`.
    pub fn freeable_sparing(&self, keep: Option<&str>) -> u64 {
        let released = self.spared.as_ref().filter(|(id, _)| keep != Some(id));
        self.freeable.saturating_add(released.map_or(0, |(_, bytes)| *bytes))
    }

    /// Takes `bytes` of what the last collection found could be had. False if there are not so many.
    pub fn claim_freed_room(&mut self, bytes: u64) -> bool {
        let Some(left) = self.freeable.checked_sub(bytes) else { return false };
        self.freeable = left;
        true
    }

    /// Has the next file that lacks room try a collection again.
    pub fn expect_room(&mut self) {
        self.freeable = u64::MAX;
    }

    /// Collects if the store has outgrown `max_bytes`, and shortens a journal that is mostly obsolete.
    pub fn tidy(&mut self, max_bytes: u64, output: BuildOutput) -> Result<()> {
        // What cannot be dropped may itself be over the limit. Trying at every call would not help.
        let limit = max_bytes.saturating_add(self.git.bulk_bytes());
        if self.size() > limit.max(self.collected_size + max_bytes / 20) {
            let newest = self.next_to_undo().or_else(|| self.changes.last().map(|change| change.id.clone()));
            let request =
                CollectRequest { is_over_limit: true, keep: newest.as_deref(), output, ..CollectRequest::default() };
            return self.collect(max_bytes, request);
        }
        // Each `git gc` replaces a pack, and the old one's copy must not stay until the store is full.
        if self.git.released_bytes() > (self.size() / 4).max(8 << 20) {
            return self.collect(max_bytes, CollectRequest::default());
        }
        const SLACK: usize = 20_000;
        if self.records > self.next_check.max(SLACK) {
            let needed = self.index.entries().count()
                + self.objects.table.len()
                + self.changes.len()
                + self.git.records().count();
            self.next_check = 2 * needed + SLACK;
            if self.records > self.next_check {
                self.rewrite_journal()?;
            }
        }
        Ok(())
    }

    /// Frees all garbage. It drops changes only if the request needs more room than that gives.
    pub fn collect(&mut self, max_bytes: u64, mut request: CollectRequest) -> Result<()> {
        self.commit_durably()?;
        // The journal could not be written anew, and failing would keep a full disk's history from being read.
        if self.free_disk_bytes().is_some_and(|free| free < self.journal_size()) {
            return Ok(());
        }
        // A killed process may have left packs that this one has not heard of.
        self.objects.packs = Packs::open(self.dir.clone(), self.objects.packs.key.clone())?;
        self.objects.packs.hold_all();
        let ceiling = self.ceiling(max_bytes);
        let originals = self.originals(&mut request.output, max_bytes / 4)?;
        let mut live = LiveObjects::new(&mut self.objects);
        let documents = self.raw_documents.values().flat_map(BTreeMap::values);
        let contents = self.index.entries().filter_map(|entry| entry.state.content());
        for hash in
            contents.chain(self.git.hashes()).chain(request.pinned).chain(documents.flat_map(|it| it.keeps.clone()))
        {
            live.add_content(hash)?;
        }
        live.add_snapshots(&self.snapshots)?;
        originals.contents.iter().try_for_each(|hash| live.add_content(*hash))?;
        for change in self.changes.iter().filter(|change| originals.changes.contains(&change.id)) {
            live.add_record(change)?;
        }
        let without_changes = live.bytes();
        let (kept, others): (Vec<_>, Vec<_>) = self.changes.iter().partition(|change| {
            let is_of_run = change.origin.cause.is_some() && change.serial > self.marks.reviewed;
            request.keep == Some(&change.id) || (request.spares_run && is_of_run)
        });
        kept.into_iter().try_for_each(|change| live.add_change(change))?;

        let fixed = live.bytes();
        let freeable = ceiling.saturating_sub(fixed);
        let mut spare = freeable;
        request.sizes.sort_unstable();
        let granted = request.sizes.iter().map_while(|size| spare.checked_sub(*size).map(|left| spare = left)).count();
        let room = if granted > 0 || request.is_over_limit { spare } else { u64::MAX };
        let evictions =
            live.add_changes_that_fit(&others, originals.changes, &mut request.output, self.marks.reviewed, room)?;
        let (used, live) = (live.bytes() - fixed, live.into_hashes());
        self.objects.table.retain(|hash| live.contains(hash));
        drop(live);
        self.evict(evictions)?;
        self.rewrite_journal()?;
        self.repack(spare.saturating_sub(used) / 4)?;
        self.freeable = if request.spares_run { u64::MAX } else { freeable };
        self.spared = request.keep.map(|id| (id.to_owned(), fixed - without_changes));
        self.collected_size = self.size();
        self.git.0.note_collected();
        Ok(())
    }

    /// Replaces the journal with one that holds only the present. Other processes notice, and load it afresh.
    pub(super) fn rewrite_journal(&mut self) -> Result<()> {
        const FRAME_BYTES: usize = 64 << 10;
        self.prepare_frame(true)?;
        for (name, _) in self.dir.entries()?.iter().filter(|(name, _)| is_staged_name(name)) {
            self.dir.remove_file(name)?;
        }
        let adopted = self.index.adopted().iter().filter_map(|path| Some((path.clone(), self.index.get(path)?)));
        let seen = self
            .index
            .tree(&RelPath::default())
            .chain(adopted)
            .map(|(path, entry)| JournalRecord::Seen(path, Some(entry.clone())));
        let records = std::iter::once(JournalRecord::Identity(self.identity))
            .chain(self.objects.table.iter().map(|(hash, location)| JournalRecord::Stored(*hash, *location)))
            .chain([JournalRecord::Synced])
            .chain(seen)
            .chain(self.git.records().map(JournalRecord::Git))
            .map(Ok)
            .chain(self.document_records());
        let key = self.objects.packs.key.clone();
        let (mut staged, mut frame, mut count) = (self.dir.stage(0o600)?, Frame::default(), 0);
        for record in records {
            frame.push(&record?)?;
            count += 1;
            if frame.len() >= FRAME_BYTES {
                frame.write_to(&mut staged.file, key.as_ref())?;
            }
        }
        frame.write_to(&mut staged.file, key.as_ref())?;
        staged.file.sync_data()?;
        if self.is_outdated {
            // Before the journal, so that no format file names an older format than the journal has.
            files::write_format(&self.dir, key.is_some())?;
        }
        staged.replace(journal::NAME)?;
        self.dir.chown_to_parent_owner(journal::NAME);
        self.dir.sync()?;
        self.journal = Some(Journal::reopen(&self.dir, key)?);
        self.frame = Frame::default();
        self.records = count;
        self.is_outdated = false;
        Ok(())
    }

    /// Rewrites every pack of a store that is to be sealed, so that nothing readable is left in them. If that is
    /// stopped, the journal still has frames that are not sealed, and the next load does it again.
    pub(super) fn seal_packs(&mut self) -> Result<()> {
        // First, since an older version would take what follows for damage.
        files::write_format(&self.dir, true)?;
        let contents = self.contents_by_pack();
        if !contents.is_empty() {
            self.objects.packs.start_another()?;
        }
        contents.into_iter().try_for_each(|(pack, live)| self.replace_pack(pack, live))
    }

    fn contents_by_pack(&self) -> BTreeMap<u32, Vec<(Extent, Hash)>> {
        let mut contents: BTreeMap<u32, Vec<_>> = BTreeMap::new();
        for (hash, location) in self.objects.table.iter() {
            contents.entry(location.extent.pack).or_default().push((location.extent, *hash));
        }
        contents
    }

    /// Moves the `live` objects of `pack` to a newer one, and removes it.
    fn replace_pack(&mut self, pack: u32, mut live: Vec<(Extent, Hash)>) -> Result<()> {
        live.sort_unstable_by_key(|(extent, _)| *extent);
        for (_, hash) in &live {
            if let Some((form, bytes)) = unless_damaged(self.objects.read_stored(*hash))? {
                self.objects.place(*hash, form, &bytes)?;
            }
        }
        if !live.is_empty() {
            self.commit_durably()?;
        }
        Ok(self.objects.packs.remove(pack)?)
    }

    /// Rewrites the packs that are much garbage, and more until at most `tolerated` bytes of it are left.
    fn repack(&mut self, tolerated: u64) -> Result<()> {
        let mut contents = self.contents_by_pack();
        let mut packs = Vec::new();
        for (pack, size) in self.objects.packs.sizes() {
            let live = contents.remove(pack).unwrap_or_default();
            let garbage = size.saturating_sub(live.iter().map(|(extent, _)| u64::from(extent.len)).sum());
            packs.push((garbage * 100 / size.max(&1), garbage, *pack, live));
        }
        // The emptiest go first: they free the room that copying the others takes.
        packs.sort_unstable_by_key(|(percent, ..)| std::cmp::Reverse(*percent));
        let mut left: u64 = packs.iter().map(|(_, garbage, ..)| garbage).sum();
        packs.retain(|(percent, garbage, ..)| {
            let worth_it = *garbage > 0 && (*percent >= 25 || left > tolerated);
            left -= if worth_it { *garbage } else { 0 };
            worth_it
        });
        if !packs.is_empty() {
            self.objects.packs.start_another()?;
        }
        for (_, _, pack, live) in packs {
            let needed: u64 = live.iter().map(|(extent, _)| u64::from(extent.len) + 2 * RECORD_BYTES).sum();
            if self.dir.space().is_none_or(|(free, _)| free >= needed) {
                self.replace_pack(pack, live)?;
            }
        }
        Ok(())
    }
}
