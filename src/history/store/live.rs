//! Finding the objects that are in use, and what they take.

use std::collections::{BTreeSet, HashSet};

use super::{Objects, documents::CoreDocument, unless_damaged};
use crate::{
    history::{
        error::Result,
        model::{
            change::Change,
            git::{GitDiff, GitSnapshot},
            snapshot::{Snapshot, Tree},
        },
    },
    tree::{Diff, Hash},
};

/// About what one object adds to the journal.
pub const RECORD_BYTES: u64 = 32;

pub struct LiveObjects<'a> {
    objects: &'a mut Objects,
    live: BTreeSet<Hash>,
    /// What the attempt in progress has added.
    tentative: Option<Vec<Hash>>,
    bytes: u64,
}

impl<'a> LiveObjects<'a> {
    pub fn new(objects: &'a mut Objects) -> Self {
        Self { objects, live: BTreeSet::new(), tentative: None, bytes: 0 }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn into_hashes(self) -> BTreeSet<Hash> {
        self.live
    }

    /// Keeps what `add` adds if it returns true and the total stays within `max_bytes`. Attempts do not nest.
    pub fn attempt(&mut self, max_bytes: u64, add: impl FnOnce(&mut Self) -> Result<bool>) -> Result<bool> {
        let before = self.bytes;
        self.tentative = Some(Vec::new());
        let fits = add(self)? && self.bytes <= max_bytes;
        let added = self.tentative.take().unwrap_or_default();
        if !fits {
            for hash in added {
                self.live.remove(&hash);
            }
            self.bytes = before;
        }
        Ok(fits)
    }

    /// False if it was live already, or is not stored.
    fn add_object(&mut self, hash: Hash) -> bool {
        let Some(location) = self.objects.table.get(hash) else { return false };
        if !self.live.insert(hash) {
            return false;
        }
        self.bytes += u64::from(location.extent.len) + RECORD_BYTES;
        if let Some(tentative) = &mut self.tentative {
            tentative.push(hash);
        }
        true
    }

    pub fn add_content(&mut self, hash: Hash) -> Result<()> {
        if self.add_object(hash) {
            for (chunk, _) in unless_damaged(self.objects.chunks(hash))?.unwrap_or_default() {
                self.add_object(chunk);
            }
        }
        Ok(())
    }

    /// Adds the object `hash`, and reads it. A damaged one counts as empty.
    fn add_value<T: Default + serde::de::DeserializeOwned>(&mut self, hash: Option<Hash>) -> Result<T> {
        let Some(hash) = hash else { return Ok(T::default()) };
        self.add_content(hash)?;
        Ok(unless_damaged(self.objects.read_value(hash))?.unwrap_or_default())
    }

    pub fn add_snapshots(&mut self, snapshots: &[Snapshot]) -> Result<()> {
        for snapshot in snapshots {
            self.add_value::<GitSnapshot>(snapshot.git)?.hashes().try_for_each(|hash| self.add_content(hash))?;
        }
        // Apart from `live`, because a file may have the very bytes of a tree.
        let mut entered = HashSet::new();
        let mut pending: Vec<Hash> = snapshots.iter().map(|snapshot| snapshot.tree).collect();
        while let Some(hash) = pending.pop() {
            for item in self.add_value::<Tree>(entered.insert(hash).then_some(hash))? {
                item.state.content().map(|content| self.add_content(content)).transpose()?;
                pending.extend(item.beneath);
            }
        }
        Ok(())
    }

    /// Adds all that `change` needs.
    pub fn add_change(&mut self, change: &Change) -> Result<()> {
        self.add_record(change)?;
        self.add_files(change, |_| true).map(drop)
    }

    /// Adds what says what `change` did, and its part in git, but no copy of a file.
    pub fn add_record(&mut self, change: &Change) -> Result<()> {
        self.bytes += change.encode()?.body.len() as u64 + RECORD_BYTES;
        change.moves.map(|moves| self.add_content(moves)).transpose()?;
        self.add_value::<GitDiff>(change.git)?.hashes().try_for_each(|hash| self.add_content(hash))?;
        self.add_content(change.diffs)
    }

    /// Adds the copies of those files of `change` that are `wanted`. False if that leaves nothing of it.
    pub fn add_files(&mut self, change: &Change, mut wanted: impl FnMut(&Diff) -> bool) -> Result<bool> {
        let (mut has_kept, mut has_left_out) = (change.git.is_some(), false);
        for diff in self.add_value::<Vec<Diff>>(Some(change.diffs))? {
            if diff.states().all(|state| state.content().is_none()) {
                continue;
            }
            if wanted(&diff) {
                has_kept = true;
                diff.states().filter_map(|state| state.content()).try_for_each(|hash| self.add_content(hash))?;
            } else {
                has_left_out = true;
            }
        }
        Ok(has_kept || !has_left_out)
    }
}
