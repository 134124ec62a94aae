//! Choosing the changes that go when the store is full.
//!
//! A change goes only if it does not fit, so one that frees nothing stays however old it is.

use std::{cmp::Reverse, collections::HashSet};

use super::{CHUNK, Store, kind, live::LiveObjects, unless_damaged};
use crate::{
    history::{
        error::Result,
        model::{
            change::{Change, Watermarks},
            summary::Summary,
        },
    },
    tree::{Entry, UntrackedReason},
};

/// What was given up to make room.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Evicted {
    /// The ids of the dropped changes that calls made, oldest first.
    pub of_calls: Vec<String>,
    /// How many dropped changes were made between calls.
    pub others: u64,
    /// The ids of the changes of calls that lost the copies of their large files.
    pub trimmed: Vec<String>,
}

/// The changes that do not fit.
#[derive(Default)]
pub struct Evictions {
    dropped: HashSet<String>,
    trimmed: Vec<Change>,
}

/// What is kept longest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    UnreviewedCall,
    UnreviewedJob,
    ReviewedCall,
    Other,
}

impl Priority {
    fn of(change: &Change, reviewed: u64) -> Self {
        match (change.origin.cause.is_some(), change.serial > reviewed) {
            (true, true) => Self::UnreviewedCall,
            (true, false) => Self::ReviewedCall,
            (false, true) if !change.origin.jobs.is_empty() => Self::UnreviewedJob,
            (false, _) => Self::Other,
        }
    }
}

impl LiveObjects<'_> {
    /// Adds as many of `changes` as `room` more bytes hold: by priority, and then the newest first.
    pub fn add_changes_that_fit(&mut self, changes: &[&Change], reviewed: u64, room: u64) -> Result<Evictions> {
        let (mut changes, mut evictions) = (changes.to_vec(), Evictions::default());
        changes.sort_by_key(|change| (Priority::of(change, reviewed), Reverse(change.serial)));
        let full = self.bytes().saturating_add(room);
        // Once something has to go, a quarter is left empty, or the next call would have to collect again.
        let comfortable = if room == u64::MAX { full } else { full - room / 4 };
        for group in changes.chunk_by(|one, other| Priority::of(one, reviewed) == Priority::of(other, reviewed)) {
            let is_precious = Priority::of(group[0], reviewed) == Priority::UnreviewedCall;
            let add_all = |live: &mut Self| group.iter().try_fold(true, |_, change| live.add_change(change, u64::MAX));
            if self.attempt(if is_precious { full } else { comfortable }, add_all)? {
                continue;
            }
            // Small files are the sources. They get up to half of the room before any large one gets some.
            let half = self.bytes().midpoint(comfortable);
            let mut keeps_small = Vec::new();
            for change in group {
                keeps_small.push(self.attempt(half, |live| live.add_change(change, CHUNK as u64))?);
            }
            for (at, change) in group.iter().enumerate() {
                let max_bytes = if is_precious && at == 0 { full } else { comfortable };
                if self.attempt(max_bytes, |live| live.add_change(change, u64::MAX))? {
                    continue;
                }
                if keeps_small[at] {
                    evictions.trimmed.push((*change).clone());
                } else {
                    evictions.dropped.insert(change.id.clone());
                }
            }
        }
        Ok(evictions)
    }
}

impl Store {
    /// Forgets the changes whose objects have just left the table. The caller then writes the journal anew.
    pub(super) fn evict(&mut self, Evictions { dropped, trimmed }: Evictions) -> Result<()> {
        let mut dropped_through = self.marks.dropped_through;
        for change in self.changes.0.extract_if(.., |change| dropped.contains(&change.id)).collect::<Vec<_>>() {
            self.forget_raw_document(kind::CHANGE, &change.id);
            if change.origin.cause.is_some() {
                dropped_through = dropped_through.max(change.serial);
                self.evicted.of_calls.push(change.id);
            } else {
                self.evicted.others += 1;
            }
        }
        trimmed.into_iter().rev().try_for_each(|change| self.trim(change))?;
        self.put(&Watermarks { dropped_through, ..*self.marks })
    }

    /// Has `change` say which of its files no longer have a copy.
    fn trim(&mut self, mut change: Change) -> Result<()> {
        let mut diffs = unless_damaged(self.diffs(&change))?.unwrap_or_default();
        let mut has_lost = false;
        for state in diffs.iter_mut().flat_map(|diff| diff.before.iter_mut().chain(&mut diff.after)) {
            if let Entry::File { content, .. } = state
                && content.is_ok_and(|hash| !self.objects.has(hash))
            {
                *content = Err(UntrackedReason::NoRoom);
                has_lost = true;
            }
        }
        if !has_lost {
            return Ok(());
        }
        change.summary = Summary::with_moves(&diffs, &unless_damaged(self.moves(&change))?.unwrap_or_default());
        change.diffs = self.objects.put_value(&diffs)?;
        self.evicted.trimmed.extend(change.origin.cause.is_some().then(|| change.id.clone()));
        self.put(&change)
    }
}
