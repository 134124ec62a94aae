//! Runs a pattern over one file, in any encoding, in bounded memory, and in steps that can be cancelled.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

use grep_matcher::{Match, Matcher, NoCaptures};
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink};
use parking_lot::Mutex;

use super::pattern::SearchPattern;
use crate::{
    documents::TextView,
    fs::Stat,
    text::{
        document::Document,
        encoding::{self, Utf8Stream},
        lines,
    },
    tools::{files, search::SearchBudget},
};

/// The start of a file, which tells whether it is text. A smaller file is read with one system call.
const FIRST_READ_BYTES: usize = 256 * 1024;

/// Each thread may hold this much of a file. One that needs more waits its turn.
const MAX_BYTES_PER_THREAD: usize = 1 << 20;

/// What the threads of one search share.
pub struct ContentSearch<'a> {
    pub budget: &'a SearchBudget<'a>,
    pub pattern: SearchPattern,
    /// Whether the call has already reserved the memory for its longest line.
    pub has_reserved_memory: bool,
    /// Whether a read stops short only at a file's end, as on a local file system. That saves an `fstat`.
    pub trusts_short_reads: bool,
    pub large_file_turn: Mutex<()>,
}

/// One thread's buffers.
pub struct FileSearcher<'a> {
    search: &'a ContentSearch<'a>,
    /// A copy of its own spares each thread the contention for the expression's scratch space.
    matcher: RegexMatcher,
    builder: SearcherBuilder,
    searcher: Searcher,
    head: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum FileOutcome {
    Searched,
    Binary,
    NeedsMoreMemory,
}

impl<'a> FileSearcher<'a> {
    /// `context` is `None` if lines are only counted.
    pub fn new(search: &'a ContentSearch<'a>, context: Option<usize>) -> Self {
        let mut builder = SearcherBuilder::new();
        builder.line_number(context.is_some()).bom_sniffing(false).multi_line(search.pattern.is_multiline);
        builder.before_context(context.unwrap_or(0)).after_context(context.unwrap_or(0));
        let searcher = builder.heap_limit(Some(search.pattern.max_line_bytes().min(MAX_BYTES_PER_THREAD))).build();
        let matcher = search.pattern.matcher.clone();
        Self { search, matcher, builder, searcher, head: Vec::with_capacity(FIRST_READ_BYTES) }
    }

    /// Gives the file's matches to `sink`, which keeps what was found before an error. The search may start over, so
    /// the sink must forget all in `begin`. The outcome is never `NeedsMoreMemory`.
    pub fn search(&mut self, mut file: &File, sink: &mut impl Sink<Error = io::Error>) -> io::Result<FileOutcome> {
        let ContentSearch { budget, pattern, has_reserved_memory, large_file_turn, .. } = self.search;
        let max_bytes = pattern.max_line_bytes();
        let mut outcome = self.search_within(file, sink, max_bytes.min(MAX_BYTES_PER_THREAD))?;
        if outcome == FileOutcome::NeedsMoreMemory && max_bytes > MAX_BYTES_PER_THREAD {
            let _turn = large_file_turn.lock();
            // A line's buffer is copied as it grows. A whole file is decoded, and its line ends changed.
            let needed = Stat::of(file)?.size.min(max_bytes as u64) * if pattern.is_multiline { 4 } else { 2 };
            let reserve = || budget.call.reserve_memory(needed, "it").map_err(|_| io::ErrorKind::OutOfMemory);
            let _memory = if *has_reserved_memory { None } else { Some(reserve()?) };
            file.rewind()?;
            let usual = std::mem::replace(&mut self.searcher, self.builder.heap_limit(Some(max_bytes)).build());
            let retried = self.search_within(file, sink, max_bytes);
            self.searcher = usual;
            outcome = retried?;
        }
        if outcome != FileOutcome::NeedsMoreMemory {
            return Ok(outcome);
        }
        let limit = match max_bytes >> 20 {
            0..8 => format!("{} KiB, the most for a pattern with such large counts", max_bytes >> 10),
            mib => format!("{mib} MiB"),
        };
        let what =
            if pattern.is_multiline { "multiline=true reads whole files, and it has" } else { "it has a line of" };
        Err(io::Error::other(format!("{what} over {limit}")))
    }

    /// Whether the file at `path`, which was searched last, is a document whose text lies out of a search's reach.
    pub fn is_document(&self, path: &Path) -> bool {
        const STARTS: [&[u8]; 3] = [b"%PDF-", b"PK", b"\xd0\xcf\x11\xe0"];
        STARTS.iter().any(|start| self.head.starts_with(start))
            && (TextView::of_document(path, &self.head).is_some() || files::is_document_name(path))
    }

    fn search_within(
        &mut self,
        mut file: &File,
        sink: &mut impl Sink<Error = io::Error>,
        max_bytes: usize,
    ) -> io::Result<FileOutcome> {
        let Self { search, matcher, searcher, head, .. } = self;
        head.clear();
        let count = rustix::io::read(file, rustix::buffer::spare_capacity(head))?;
        let is_whole = (search.trusts_short_reads && count < FIRST_READ_BYTES) || count as u64 >= Stat::of(file)?.size;
        let is_one_run = is_whole && count <= search.pattern.run_bytes() && !search.pattern.is_multiline;
        // Most source files need no decoding.
        if is_one_run && memchr::memchr2(0, b'\r', head).is_none() && head.is_ascii() {
            return searcher.search_slice(&*matcher, head, sink).map(|()| FileOutcome::Searched);
        }
        let Some(charset) = encoding::detect(head, is_whole) else { return Ok(FileOutcome::Binary) };
        if is_one_run {
            searcher.search_slice(&*matcher, Document::with_charset(head, charset).text().as_bytes(), sink)?;
        } else if search.pattern.is_multiline {
            let size = if is_whole { count as u64 } else { Stat::of(file)?.size };
            if size > max_bytes as u64 {
                return Ok(FileOutcome::NeedsMoreMemory);
            }
            let mut whole = Cow::Borrowed(&head[..]);
            if !is_whole {
                file.rewind()?;
                whole = files::read_up_to(file, size, size)?.into();
            }
            let Some(charset) = encoding::detect(&whole, true) else { return Ok(FileOutcome::Binary) };
            let document = Document::with_charset(&whole, charset);
            searcher.search_slice(StoppableMatcher(matcher, search.budget), document.text().as_bytes(), sink)?;
        } else {
            let text = Utf8Stream::new(head[charset.bom.len()..].chain(file), charset);
            match searcher.search_reader(&*matcher, SteppedReader(lines::LfStream::new(text, head), search), sink) {
                // The searcher's only error of its own is that a line does not fit.
                Err(error) if error.raw_os_error().is_none() => return Ok(FileOutcome::NeedsMoreMemory),
                searched => searched?,
            }
        }
        Ok(FileOutcome::Searched)
    }
}

/// Hands out one run's worth of text at a time, and ends early when the search must stop.
struct SteppedReader<'a, R>(R, &'a ContentSearch<'a>);

impl<R: Read> Read for SteppedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let step = buffer.len().min(self.1.pattern.run_bytes());
        if self.1.budget.is_spent() { Ok(0) } else { self.0.read(&mut buffer[..step]) }
    }
}

/// Finds nothing more once the search must stop. A multiline search has no other point at which to ask.
struct StoppableMatcher<'a>(&'a RegexMatcher, &'a SearchBudget<'a>);

impl Matcher for StoppableMatcher<'_> {
    type Captures = NoCaptures;
    type Error = grep_matcher::NoError;

    fn find_at(&self, text: &[u8], at: usize) -> Result<Option<Match>, Self::Error> {
        if self.1.is_spent() { Ok(None) } else { self.0.find_at(text, at) }
    }

    fn new_captures(&self) -> Result<NoCaptures, Self::Error> {
        Ok(NoCaptures::new())
    }
}
