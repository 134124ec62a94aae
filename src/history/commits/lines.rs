//! Counting which lines came and went. Their order does not count, so the edits of many changes simply add up.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use bstr::ByteSlice;

use crate::{
    history::{
        error::Result,
        store::{Objects, unless_damaged},
    },
    tree::{Diff, Entry},
    workspace::git::{CommitGraph, TreeEntry},
};

/// The lines of a larger file are not counted.
const MAX_COUNTED_BYTES: u64 = 4 << 20;

#[derive(Debug, Default)]
pub struct LineTally {
    /// By a line's hash. What went is negative.
    lines: HashMap<u64, i64>,
    /// The same for the file itself.
    pub file: i64,
}

impl LineTally {
    pub fn of_commit(graph: &mut CommitGraph, [before, after]: [Option<TreeEntry>; 2]) -> Self {
        let mut tally = Self::default();
        tally.add_committed(graph, before, -1);
        tally.add_committed(graph, after, 1);
        tally
    }

    pub fn add_committed(&mut self, graph: &mut CommitGraph, entry: Option<TreeEntry>, sign: i64) {
        if let Some(entry) = entry {
            let bytes = graph.blob(entry.id).filter(|bytes| bytes.len() as u64 <= MAX_COUNTED_BYTES);
            self.add(&bytes.unwrap_or_default(), sign);
        }
    }

    pub fn add_stored(&mut self, objects: &mut Objects, entry: Option<&Entry>, sign: i64) -> Result<()> {
        match entry {
            Some(Entry::File { content: Ok(hash), size, .. }) if *size <= MAX_COUNTED_BYTES => {
                self.add(&unless_damaged(objects.read(*hash))?.unwrap_or_default(), sign);
            }
            Some(Entry::File { .. }) => self.add(b"", sign),
            Some(Entry::Link { target, .. }) => self.add(target, sign),
            _ => {}
        }
        Ok(())
    }

    pub fn add_diff(&mut self, objects: &mut Objects, diff: &Diff, sign: i64) -> Result<()> {
        self.add_stored(objects, diff.before.as_ref(), -sign)?;
        self.add_stored(objects, diff.after.as_ref(), sign)
    }

    /// The two counts of each line that both have.
    pub fn beside<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (i64, i64)> {
        self.lines.iter().filter_map(|(line, count)| Some((*count, *other.lines.get(line)?)))
    }

    /// Without their ends, which git may convert.
    fn add(&mut self, bytes: &[u8], sign: i64) {
        self.file += sign;
        for line in bytes.lines() {
            let mut hasher = DefaultHasher::new();
            line.hash(&mut hasher);
            *self.lines.entry(hasher.finish()).or_default() += sign;
        }
    }
}
