//! The first pass of a search: how many lines match in each file.

use std::{ffi::OsString, io, path::Path};

use grep_searcher::{Searcher, Sink, SinkMatch};

use crate::tools::files::SmallestN;

/// Counts the matching lines of one file.
#[derive(Default)]
pub struct MatchCounter(pub usize);

impl Sink for MatchCounter {
    type Error = io::Error;

    fn begin(&mut self, _: &Searcher) -> io::Result<bool> {
        self.0 = 0;
        Ok(true)
    }

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.0 += found.lines().count();
        Ok(true)
    }
}

/// The totals, and the first files in path order with their counts.
pub struct MatchTally {
    pub files: SmallestN<(OsString, usize)>,
    pub lines: usize,
    /// The PDF and office files, whose text is out of reach, and the first of them.
    pub documents: SmallestN<OsString>,
}

impl MatchTally {
    pub fn new(max_files: usize) -> Self {
        Self { files: SmallestN::new(max_files), lines: 0, documents: SmallestN::new(1) }
    }

    pub fn add(&mut self, path: &Path, count: usize) {
        self.files.offer((path.into(), count));
        self.lines += count;
    }
}
