//! What the agent has seen of each file, so that an overwrite discards nothing that it does not know.
//!
//! A conversation can outlive its server, so each record is also appended to a log in the state folder. A line is a
//! hash of the path and then the record as JSON, and the last line of a path counts. Losing the log loses no work.

use std::{
    collections::HashMap,
    io::{self, Read, Write},
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::SystemTime,
};

use encoding_rs::Encoding;
use memchr::memmem;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::objection::Objection;
use crate::{
    fs::Stat,
    tools::Call,
    tree::{Entry, Hash, UntrackedReason},
};

/// Past this, only the log remembers.
const MAX_FILES_IN_MEMORY: usize = 8192;

/// A larger file is known by its size and time alone, since hashing it would slow each read and edit.
const MAX_HASHED_BYTES: usize = 256 << 10;

/// The log, and the one before it.
const LOGS: [&str; 2] = ["seen.log", "seen.log.1"];
const MAX_LOG_BYTES: u64 = 1 << 20;

pub const ALL_LINES: Range<usize> = 0..usize::MAX;

/// A process serves one workspace.
static IN_MEMORY: LazyLock<Mutex<HashMap<PathBuf, SeenFile>>> = LazyLock::new(Mutex::default);

/// One version of a file, and what the agent knows of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SeenFile {
    version: Entry,
    /// When the agent first saw this version.
    since: SystemTime,
    /// The lines, from 0, that no read has shown. `None` if it was edited, but never read.
    unread: Option<Vec<Range<usize>>>,
    /// Whether the last read showed a notebook's cells, which the agent is then likely to quote.
    pub as_cells: bool,
    /// What the last read named.
    encoding: Option<String>,
}

/// What one read has shown.
pub struct Shown {
    pub lines: Range<usize>,
    pub as_cells: bool,
    pub encoding: Option<&'static Encoding>,
}

/// A file's identity. `content` is all of it, if that is at hand.
pub fn version(stat: &Stat, content: Option<&[u8]>) -> Entry {
    let content = content.filter(|bytes| bytes.len() <= MAX_HASHED_BYTES);
    Entry::file(stat, content.map(Hash::of).ok_or(UntrackedReason::TooLarge))
}

pub fn record_read(call: &Call, path: &Path, version: Entry, shown: Shown) {
    let earlier = IN_MEMORY.lock().get(path).filter(|seen| seen.is_of(&version)).cloned();
    let earlier = earlier.unwrap_or_else(|| SeenFile::new(version));
    let unread =
        earlier.unread.unwrap_or_else(|| vec![ALL_LINES]).into_iter().flat_map(|lines| {
            [lines.start..lines.end.min(shown.lines.start), lines.start.max(shown.lines.end)..lines.end]
        });
    let unread = Some(unread.filter(|lines| !lines.is_empty()).collect());
    let encoding = shown.encoding.map(|encoding| encoding.name().to_owned());
    store(call, path, SeenFile { unread, as_cells: shown.as_cells, encoding, ..earlier });
}

/// An edit shows the agent nothing of what others have changed, so after such a change the earlier record stands.
pub fn record_edit(call: &Call, path: &Path, earlier: Option<SeenFile>, before: &Entry, after: Entry) {
    match earlier {
        None => store(call, path, SeenFile::new(after)),
        Some(earlier) if earlier.is_of(before) => {
            store(call, path, SeenFile { version: after, since: SystemTime::now(), ..earlier });
        }
        Some(_) => {}
    }
}

/// The agent has given the whole text. `encoding` is the one that it is stored in, if the agent has named that.
pub fn record_write(call: &Call, path: &Path, version: Entry, encoding: Option<&'static Encoding>) {
    record_read(call, path, version, Shown { lines: ALL_LINES, as_cells: false, encoding });
}

pub fn find(call: &Call, path: &Path) -> Option<SeenFile> {
    if let Some(seen) = IN_MEMORY.lock().get(path) {
        return Some(seen.clone());
    }
    let (state, key) = (call.workspace().state().open().ok()?, key_of(path));
    LOGS.into_iter().find_map(|name| {
        let mut log = Vec::new();
        state.open_file(name).ok()?.0.take(2 * MAX_LOG_BYTES).read_to_end(&mut log).ok()?;
        let record = &log[memmem::rfind(&log, key.as_bytes())? + key.len()..];
        serde_json::from_slice(record.split(|byte| *byte == b'\n').next()?).ok()
    })
}

fn store(call: &Call, path: &Path, seen: SeenFile) {
    let mut files = IN_MEMORY.lock();
    if files.len() >= MAX_FILES_IN_MEMORY {
        files.clear();
    }
    let is_news = files.insert(path.to_owned(), seen.clone()).as_ref() != Some(&seen);
    drop(files);
    if is_news
        && !call.settings().read_only
        && let Err(error) = append(call, path, &seen)
    {
        tracing::debug!("cannot write {}: {error}", LOGS[0]);
    }
}

fn append(call: &Call, path: &Path, seen: &SeenFile) -> io::Result<()> {
    let state = call.workspace().state().open()?;
    let (mut log, stat) = state.open_or_create(LOGS[0])?;
    log.write_all(format!("{}{}\n", key_of(path), serde_json::to_string(seen)?).as_bytes())?;
    if stat.size > MAX_LOG_BYTES {
        state.rename(LOGS[0], &state, LOGS[1])?;
    }
    Ok(())
}

fn key_of(path: &Path) -> String {
    format!("{} ", &blake3::hash(path.as_os_str().as_bytes()).to_hex()[..24])
}

impl SeenFile {
    fn new(version: Entry) -> Self {
        Self { version, since: SystemTime::now(), unread: None, as_cells: false, encoding: None }
    }

    pub fn is_of(&self, version: &Entry) -> bool {
        self.version.has_same_content(version)
    }

    pub fn encoding(&self) -> Option<&'static Encoding> {
        Encoding::for_label(self.encoding.as_ref()?.as_bytes())
    }

    /// Objects if the file has come to be `now` by any other way than the agent's own calls.
    pub fn against_outside_change(&self, call: &Call, path: &Path, now: &Entry) -> Option<Objection> {
        if self.is_of(now) {
            return None;
        }
        let versions = call.history().versions_left_by_calls(path, self.since);
        if versions.first().is_some_and(|last| last.has_same_content(now)) && versions.iter().any(|it| self.is_of(it)) {
            return None;
        }
        Some(Objection::new(
            "it has changed from outside since it was last read or written, and that change is lost",
            "Read it again and keep what is new, or change a part with search_and_replace",
        ))
    }

    /// Objects if `content` lacks lines of the file's text, `before`, that lie outside the pages that were read.
    pub fn against_unread_lines(&self, before: &str, content: &str) -> Option<Objection> {
        let unread = self.unread.as_ref().filter(|unread| !unread.is_empty())?;
        let mut given: HashMap<&str, usize> = HashMap::new();
        for line in content.lines() {
            *given.entry(line.trim()).or_default() += 1;
        }
        let filled = || before.lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty());
        let is_unread = |index: &usize| unread.iter().any(|lines| lines.contains(index));
        // The lines that were read claim their likes first, so that these cannot stand in for unread ones.
        let read_first = filled().filter(|(at, _)| !is_unread(at)).chain(filled().filter(|(at, _)| is_unread(at)));
        let (mut lost, mut first_lost) = (0, None);
        for (index, line) in read_first {
            match given.get_mut(line) {
                Some(count @ 1..) => *count -= 1,
                _ if is_unread(&index) => (lost, first_lost) = (lost + 1, first_lost.or(Some(index + 1))),
                _ => {}
            }
        }
        Some(Objection::new(
            format!("only a part of it was read, and {lost} other lines are lost, from line {} on", first_lost?),
            "Change that part with search_and_replace, or read the rest first",
        ))
    }
}
