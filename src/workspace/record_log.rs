//! A bounded log in the state folder, which any process can add to, and read from its end.
//!
//! It is a folder of two files; a full `newer` replaces `older`. A record is a line of JSON. Where the state folder has
//! a key, that is sealed and put in base64. A line that cannot be read is passed over.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Serialize, de::DeserializeOwned};

use super::seal::SealKey;
use crate::fs::{Dir, FileLock};

/// The file that changes with every record.
pub const NEWER_RECORDS: &str = "newer";
const OLDER_RECORDS: &str = "older";

const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
const BLOCK_BYTES: u64 = 64 << 10;
/// No record of ours is nearly so long.
const MAX_LINE_BYTES: usize = 1 << 20;

pub struct RecordLog {
    folder: Dir,
    key: Option<SealKey>,
}

/// The right to write a log.
pub struct LockedLog<'a> {
    log: &'a RecordLog,
    _lock: FileLock,
}

impl RecordLog {
    pub fn new(folder: Dir, key: Option<SealKey>) -> Self {
        Self { folder, key }
    }

    pub fn lock(&self) -> io::Result<LockedLog<'_>> {
        Ok(LockedLog { log: self, _lock: self.folder.lock_unless(LOCK_TIMEOUT, &|| false)? })
    }

    /// Reads no more of the files than is asked for.
    pub fn newest_first<T: DeserializeOwned>(&self) -> impl Iterator<Item = T> {
        let files = [NEWER_RECORDS, OLDER_RECORDS].map(|name| self.lines_of(name));
        files.into_iter().flatten().flatten().filter_map(|line| self.decode(&line))
    }

    fn lines_of(&self, name: &str) -> Option<LinesFromEnd> {
        let (file, stat) = self.folder.open_file(name).ok()?;
        Some(LinesFromEnd { file, unread_bytes: stat.size, buffer: Vec::new() })
    }

    fn decode<T: DeserializeOwned>(&self, line: &[u8]) -> Option<T> {
        match &self.key {
            Some(key) => serde_json::from_slice(&key.open(&BASE64_STANDARD.decode(line).ok()?)?).ok(),
            None => serde_json::from_slice(line).ok(),
        }
    }
}

impl LockedLog<'_> {
    /// The log keeps at least the last half of `max_bytes`.
    pub fn append(&self, record: &impl Serialize, max_bytes: u64) -> io::Result<()> {
        let RecordLog { folder, key } = self.log;
        let mut line = serde_json::to_vec(record)?;
        if let Some(key) = key {
            line = BASE64_STANDARD.encode(key.seal(&line)?).into_bytes();
        }
        // The line feed comes first, so that it also ends what a full disk left of the record before.
        line.insert(0, b'\n');
        let (mut file, stat) = folder.own_file(NEWER_RECORDS)?;
        if stat.size > 0 && stat.size + line.len() as u64 > max_bytes / 2 {
            folder.rename(NEWER_RECORDS, folder, OLDER_RECORDS)?;
            file = folder.own_file(NEWER_RECORDS)?.0;
        }
        file.write_all(&line)
    }

    pub fn remove_if<T: DeserializeOwned>(&self, is_unwanted: impl Fn(T) -> bool) -> io::Result<()> {
        for name in [NEWER_RECORDS, OLDER_RECORDS] {
            let mut lines: Vec<_> = self.log.lines_of(name).into_iter().flatten().collect();
            let count = lines.len();
            lines.retain(|line| !self.log.decode(line).is_some_and(&is_unwanted));
            if lines.len() < count {
                lines.reverse();
                let mut staged = self.log.folder.stage(0o600)?;
                staged.file.write_all(&lines.join(&b'\n'))?;
                staged.inherit_from_folder(0o600);
                staged.replace(name)?;
            }
        }
        Ok(())
    }
}

struct LinesFromEnd {
    file: File,
    unread_bytes: u64,
    /// What follows the unread bytes, and has not been given out.
    buffer: Vec<u8>,
}

impl Iterator for LinesFromEnd {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        loop {
            if let Some(at) = memchr::memrchr(b'\n', &self.buffer) {
                let line = self.buffer.split_off(at + 1);
                self.buffer.pop();
                return Some(line);
            }
            if self.unread_bytes == 0 {
                return if self.buffer.is_empty() { None } else { Some(std::mem::take(&mut self.buffer)) };
            }
            let start = self.unread_bytes.saturating_sub(BLOCK_BYTES);
            let mut block = vec![0; (self.unread_bytes - start) as usize];
            self.file.read_exact_at(&mut block, start).ok()?;
            if self.buffer.len() <= MAX_LINE_BYTES {
                block.append(&mut self.buffer);
            }
            (self.buffer, self.unread_bytes) = (block, start);
        }
    }
}
