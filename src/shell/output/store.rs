//! A command's raw output, in constant memory: its start in a buffer, and its latest 16 MiB in a nameless file.

use std::{fs::File, io, os::unix::fs::FileExt, sync::Arc};

use crate::workspace::StateDir;

const HEAD_BYTES: usize = 64 * 1024;
pub const MAX_KEPT_BYTES: u64 = 16 << 20;

#[derive(Debug)]
pub struct OutputBuffer {
    state: Arc<StateDir>,
    head: Vec<u8>,
    rest: Option<RingBuffer>,
    length: u64,
}

#[derive(Debug)]
struct RingBuffer {
    backing: RingStorage,
    capacity: u64,
    /// The position in the output of the first byte that was written here.
    origin: u64,
}

#[derive(Debug)]
enum RingStorage {
    File(File),
    /// When the disk is full, enough for the end of the output, which is where the reason is.
    Memory(Vec<u8>),
}

impl OutputBuffer {
    pub fn new(state: Arc<StateDir>) -> Self {
        Self { state, head: Vec::new(), rest: None, length: 0 }
    }

    /// How many bytes the command has written, kept or not.
    pub fn len(&self) -> u64 {
        self.length
    }

    pub fn append(&mut self, bytes: &[u8]) {
        let room = if self.length == self.head.len() as u64 { HEAD_BYTES - self.head.len() } else { 0 };
        let (head, rest) = bytes.split_at(room.min(bytes.len()));
        self.head.extend(head);
        self.length += head.len() as u64;
        if rest.is_empty() {
            return;
        }
        let origin = self.length;
        let in_memory =
            || RingBuffer { backing: RingStorage::Memory(vec![0; HEAD_BYTES]), capacity: HEAD_BYTES as u64, origin };
        let ring = self.rest.get_or_insert_with(|| match self.state.open().and_then(|dir| dir.scratch_file()) {
            Ok(file) => RingBuffer { backing: RingStorage::File(file), capacity: MAX_KEPT_BYTES, origin },
            Err(_) => in_memory(),
        });
        if ring.write(origin, rest).is_err() {
            *ring = in_memory();
            let _ = ring.write(origin, rest);
        }
        self.length += rest.len() as u64;
    }

    /// The first position at or after `position` that is still kept.
    pub fn next_kept(&self, position: u64) -> u64 {
        match &self.rest {
            _ if position < self.head.len() as u64 => position,
            Some(ring) => position.max(ring.origin).max(self.length.saturating_sub(ring.capacity)).min(self.length),
            None => self.length,
        }
    }

    /// Some of the bytes at `position`. None at the end, or where they are no longer kept.
    pub fn read<'a>(&'a self, position: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        if position < self.head.len() as u64 {
            return &self.head[position as usize..];
        }
        let Some(ring) = &self.rest else { return &[] };
        if self.next_kept(position) != position {
            return &[];
        }
        let (offset, count) = ring.span(position, buffer.len().min((self.length - position) as usize));
        match &ring.backing {
            RingStorage::Memory(bytes) => &bytes[offset..offset + count],
            RingStorage::File(file) if file.read_exact_at(&mut buffer[..count], offset as u64).is_ok() => {
                &buffer[..count]
            }
            RingStorage::File(_) => &[],
        }
    }

    /// The last `count` bytes, as far as they are kept.
    pub fn last_bytes(&self, count: usize) -> Vec<u8> {
        let (start, mut bytes) = (self.next_kept(self.length.saturating_sub(count as u64)), Vec::new());
        while let piece @ [_, ..] = self.read(start + bytes.len() as u64, &mut [0; 1024]) {
            bytes.extend(piece);
        }
        bytes
    }

    /// Frees the output. Its length stays.
    pub fn discard(&mut self) {
        self.head = Vec::new();
        self.rest = None;
    }
}

impl RingBuffer {
    /// Where `position` is in the ring, and how many of `wanted` bytes lie there before it wraps.
    fn span(&self, position: u64, wanted: usize) -> (usize, usize) {
        let offset = (position - self.origin) % self.capacity;
        (offset as usize, wanted.min((self.capacity - offset) as usize))
    }

    fn write(&mut self, mut position: u64, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (offset, count) = self.span(position, bytes.len());
            match &mut self.backing {
                RingStorage::File(file) => file.write_all_at(&bytes[..count], offset as u64)?,
                RingStorage::Memory(memory) => memory[offset..offset + count].copy_from_slice(&bytes[..count]),
            }
            (position, bytes) = (position + count as u64, &bytes[count..]);
        }
        Ok(())
    }
}
