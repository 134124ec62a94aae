//! An append-only file of checksummed frames. A frame counts whole or not at all.
//!
//! Nothing is ever cut from it. A reader steps over a torn or damaged frame to the next sound one,
//! so a killed writer needs no repair, and one bad byte costs one frame.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
};

use crate::{
    fs::{Dir, Stat},
    workspace::SealKey,
};

pub const NAME: &str = "journal";

/// Never part of UTF-8, so that no command line or description can pose as a frame.
const MAGIC: [u8; 4] = *b"\xffH2\xfe";

/// Each frame names its own format, so a migration that was killed needs no other trace.
const MAGIC_OF_FORMAT_1: [u8; 4] = *b"\xffHJ\xfe";

const MAGIC_OF_SEALED: [u8; 4] = *b"\xffH3\xfe";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameFormat {
    One,
    Two,
    /// The records of format 2, encrypted.
    Sealed,
    /// Sealed with a key that has been lost, and so given as empty.
    Unreadable,
}

/// The magic, the payload's length and its checksum.
const HEADER: usize = 16;

#[derive(Debug)]
pub struct Journal {
    file: File,
    opened: Stat,
    key: Option<SealKey>,
    /// How much of the file has been read or written through this handle.
    len: u64,
    /// How much of it this handle has synced.
    synced: u64,
}

impl Journal {
    pub fn open(dir: &Dir, key: Option<SealKey>) -> io::Result<Self> {
        let (file, opened) = dir.own_file(NAME)?;
        Ok(Self { file, opened, key, len: 0, synced: 0 })
    }

    pub fn into_file(self) -> File {
        self.file
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// The file's present length, or `None` if it was replaced, removed or cut since it was last read.
    pub fn end(&self, dir: &Dir) -> io::Result<Option<u64>> {
        Ok(dir.stat(NAME)?.filter(|now| now.is_same_file(&self.opened) && now.size >= self.len).map(|now| now.size))
    }

    /// Gives `accept` each sound frame that has not been read yet, up to the offset `end`.
    pub fn read_to(&mut self, end: u64, mut accept: impl FnMut(FrameFormat, &[u8])) -> io::Result<()> {
        if self.len == end {
            return Ok(());
        }
        let mut reader = BufReader::with_capacity(64 << 10, &self.file);
        let (mut at, mut payload) = (reader.seek(SeekFrom::Start(self.len))?, Vec::new());
        while end - at >= HEADER as u64 {
            let mut header = [0; HEADER];
            reader.read_exact(&mut header)?;
            let len = u64::from(u32::from_le_bytes([header[4], header[5], header[6], header[7]]));
            payload.clear();
            let format = match header.first_chunk().copied() {
                Some(MAGIC_OF_FORMAT_1) => Some(FrameFormat::One),
                Some(MAGIC) => Some(FrameFormat::Two),
                Some(MAGIC_OF_SEALED) => Some(FrameFormat::Sealed),
                _ => None,
            };
            if let Some(format) = format
                && len <= end - at - HEADER as u64
            {
                payload.try_reserve_exact(len as usize)?;
                reader.by_ref().take(len).read_to_end(&mut payload)?;
                if header[8..] == checksum(&payload) {
                    if format != FrameFormat::Sealed {
                        accept(format, &payload);
                    } else if let Some(plain) = self.key.as_ref().and_then(|key| key.open(&payload)) {
                        accept(format, &plain);
                    } else {
                        accept(FrameFormat::Unreadable, &[]);
                    }
                    at += HEADER as u64 + len;
                    continue;
                }
            }
            let skip = memchr::memchr(MAGIC[0], &header[1..]).map_or(HEADER, |found| found + 1);
            reader.seek_relative(skip as i64 - (HEADER + payload.len()) as i64)?;
            at += skip as u64;
        }
        self.len = end;
        Ok(())
    }

    pub fn append(&mut self, frame: &mut Frame) -> io::Result<()> {
        self.len += frame.write_to(&mut self.file, self.key.as_ref())?;
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if self.synced < self.len {
            self.file.sync_data()?;
            self.synced = self.len;
        }
        Ok(())
    }

    /// Takes the file that another handle has just written whole, and synced.
    pub fn reopen(dir: &Dir, key: Option<SealKey>) -> io::Result<Self> {
        Self::open(dir, key).map(|journal| Self { len: journal.opened.size, synced: journal.opened.size, ..journal })
    }
}

/// A frame being filled.
#[derive(Debug)]
pub struct Frame(Vec<u8>);

impl Default for Frame {
    fn default() -> Self {
        Self(vec![0; HEADER])
    }
}

impl Frame {
    pub fn push(&mut self, record: &impl serde::Serialize) -> io::Result<()> {
        postcard::to_io(record, &mut self.0).map(drop).map_err(io::Error::other)
    }

    pub fn len(&self) -> usize {
        self.0.len() - HEADER
    }

    /// Writes the frame, unless it is empty, and leaves it empty. Returns the bytes written.
    pub fn write_to(&mut self, file: &mut File, key: Option<&SealKey>) -> io::Result<u64> {
        if self.len() == 0 {
            return Ok(0);
        }
        let Self(mut bytes) = std::mem::take(self);
        if let Some(key) = key {
            let sealed = key.seal(&bytes[HEADER..])?;
            bytes.splice(HEADER.., sealed);
        }
        let len = u32::try_from(bytes.len() - HEADER).map_err(|_| io::ErrorKind::FileTooLarge)?;
        let magic = if key.is_some() { MAGIC_OF_SEALED } else { MAGIC };
        let header = [&magic[..], &len.to_le_bytes(), &checksum(&bytes[HEADER..])].concat();
        bytes[..HEADER].copy_from_slice(&header);
        file.write_all(&bytes)?;
        Ok(bytes.len() as u64)
    }
}

fn checksum(payload: &[u8]) -> [u8; 8] {
    let mut sum = [0; 8];
    sum.copy_from_slice(&blake3::hash(payload).as_bytes()[..8]);
    sum
}

#[cfg(test)]
#[allow(clippy::disallowed_methods, reason = "the tests damage the file behind the store's back")]
mod tests {
    use super::*;

    fn read(dir: &Dir) -> Vec<String> {
        let (mut journal, mut found) = (Journal::open(dir, None).unwrap(), Vec::new());
        let end = journal.end(dir).unwrap().unwrap();
        journal.read_to(end, |_, payload| found.push(postcard::from_bytes(payload).unwrap())).unwrap();
        found
    }

    fn append(dir: &Dir, text: &str) {
        let mut frame = Frame::default();
        frame.push(&text).unwrap();
        Journal::open(dir, None).unwrap().append(&mut frame).unwrap();
    }

    #[test]
    fn a_frame_that_is_torn_or_damaged_anywhere_costs_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let (dir, file) = (Dir::open_ambient(folder.path()).unwrap(), folder.path().join(NAME));
        append(&dir, "first");
        let start = std::fs::read(&file).unwrap().len();
        append(&dir, "second");
        let whole = std::fs::read(&file).unwrap();
        for at in start..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 0x10;
            for broken in [&whole[..at], &flipped] {
                std::fs::write(&file, broken).unwrap();
                append(&dir, "third");
                assert_eq!(read(&dir), ["first", "third"], "byte {at}");
            }
        }
    }
}
