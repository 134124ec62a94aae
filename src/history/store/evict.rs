//! Choosing the changes that go when the store is full.
//!
//! A change goes only if it does not fit, so one that frees nothing stays however old it is. One of the unreviewed run
//! loses its copies before its record: that still links each path's first state to the present one.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use super::{
    CHUNK, Store,
    files::COMMANDS_FOLDER,
    kind,
    live::LiveObjects,
    originals::{BuildOutput, is_of_run},
    unless_damaged,
};
use crate::{
    fs::FileTime,
    history::{
        error::Result,
        model::{
            change::{Change, Watermarks},
            command::CommandRecord,
            summary::Summary,
        },
    },
    tree::{Diff, Entry, Hash, UntrackedReason},
    workspace::RecordLog,
};

/// What was given up to make room.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Evicted {
    /// The ids of the dropped changes that calls made, oldest first.
    pub of_calls: Vec<String>,
    /// How many dropped changes were made between calls.
    pub others: u64,
    /// The ids of the changes of calls that lost the copies of some files.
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
    /// Adds as much of `changes` as `room` more bytes hold: by priority, then the newest first, and `output` last.
    /// The records of those whose ids are `recorded` are live already.
    pub fn add_changes_that_fit(
        &mut self,
        changes: &[&Change],
        mut recorded: HashSet<String>,
        output: &mut BuildOutput,
        reviewed: u64,
        room: u64,
    ) -> Result<Evictions> {
        let mut changes = changes.to_vec();
        changes.sort_by_key(|change| (Priority::of(change, reviewed), Reverse(change.serial)));
        let full = self.bytes().saturating_add(room);
        // Once something has to go, a quarter is left empty, or the next call would have to collect again.
        let comfortable = if room == u64::MAX { full } else { full - room / 4 };
        let is_precious = |change: &Change| Priority::of(change, reviewed) == Priority::UnreviewedCall;

        // The run may fill the room, if all of it fits then.
        let run: Vec<_> = changes.iter().copied().take_while(|change| is_precious(change)).collect();
        if self.attempt(full, |live| run.iter().try_for_each(|change| live.add_change(change)).map(|()| true))? {
            changes.drain(..run.len());
        }
        for change in changes.iter().filter(|change| is_of_run(change, reviewed)) {
            if !recorded.contains(&change.id)
                && self.attempt(comfortable, |live| live.add_record(change).map(|()| true))?
            {
                recorded.insert(change.id.clone());
            }
        }
        let newest = changes.first().copied().filter(|change| is_precious(change));
        if let Some(newest) = newest {
            self.add_part(newest, &mut recorded, full, |diff| !output.holds(diff))?;
        }
        let is_small =
            |diff: &Diff| diff.states().all(|state| state.content().is_none() || state.size() <= CHUNK as u64);
        for group in changes.chunk_by(|one, other| Priority::of(one, reviewed) == Priority::of(other, reviewed)) {
            // Small files are the sources. They get up to half of the room before any large one gets some.
            let half = self.bytes().midpoint(comfortable);
            for change in group {
                self.add_part(change, &mut recorded, half, |diff| is_small(diff) && !output.holds(diff))?;
            }
            for change in group {
                self.add_part(change, &mut recorded, comfortable, |diff| !output.holds(diff))?;
            }
        }
        let mut evictions = Evictions::default();
        for change in changes {
            let max_bytes = if newest.is_some_and(|newest| newest.id == change.id) { full } else { comfortable };
            if self.add_part(change, &mut recorded, max_bytes, |_| true)? {
                continue;
            }
            if recorded.contains(&change.id) {
                evictions.trimmed.push(change.clone());
            } else {
                evictions.dropped.insert(change.id.clone());
            }
        }
        Ok(evictions)
    }

    /// Adds the `wanted` files of `change` with its record, if they fit and are anything. True if they did.
    fn add_part(
        &mut self,
        change: &Change,
        recorded: &mut HashSet<String>,
        max_bytes: u64,
        wanted: impl FnMut(&Diff) -> bool,
    ) -> Result<bool> {
        let fits = self.attempt(max_bytes, |live| {
            if !recorded.contains(&change.id) {
                live.add_record(change)?;
            }
            live.add_files(change, wanted)
        })?;
        if fits {
            recorded.insert(change.id.clone());
        }
        Ok(fits)
    }
}

impl Store {
    /// Forgets the changes whose objects have just left the table. The caller then writes the journal anew.
    pub(super) fn evict(&mut self, Evictions { dropped, mut trimmed }: Evictions) -> Result<()> {
        let (mut dropped_through, mut calls) = (self.marks.dropped_through, HashSet::new());
        for change in self.changes.0.extract_if(.., |change| dropped.contains(&change.id)).collect::<Vec<_>>() {
            self.forget_raw_document(kind::CHANGE, &change.id);
            if let Some(cause) = &change.origin.cause {
                calls.insert(cause.token);
                dropped_through = dropped_through.max(change.serial);
                self.evicted.of_calls.push(change.id);
            } else {
                self.evicted.others += 1;
            }
        }
        self.forget_commands(calls);
        trimmed.sort_by_key(|change| change.serial);
        let mut times = HashMap::new();
        trimmed.into_iter().try_for_each(|change| self.trim(change, &mut times))?;
        self.put(&Watermarks { dropped_through, ..*self.marks })
    }

    /// Takes those of `calls` off the record of commands that have no change left. Failing at that stops no eviction.
    fn forget_commands(&self, mut calls: HashSet<u64>) {
        for cause in self.changes.iter().filter_map(|change| change.origin.cause.as_ref()) {
            calls.remove(&cause.token);
        }
        if !calls.is_empty()
            && let Ok(folder) = self.dir.open_dir(COMMANDS_FOLDER)
            && let Ok(log) = RecordLog::new(folder, self.objects.packs.key.clone()).lock()
        {
            let _ = log.remove_if(|command: CommandRecord| calls.contains(&command.call.token));
        }
    }

    /// Has `change` say which of its files no longer have a copy. Size and time then stand in for the bytes, so equal
    /// versions get one time, which `times` holds.
    fn trim(&mut self, mut change: Change, times: &mut HashMap<Hash, FileTime>) -> Result<()> {
        let mut diffs = unless_damaged(self.diffs(&change))?.unwrap_or_default();
        let mut has_lost = false;
        for state in diffs.iter_mut().flat_map(|diff| diff.before.iter_mut().chain(&mut diff.after)) {
            if let Entry::File { content, mtime, .. } = state
                && let Ok(hash) = *content
                && !self.objects.has(hash)
            {
                *mtime = *times.entry(hash).or_insert(*mtime);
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
