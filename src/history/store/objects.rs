//! Content by its hash: compressed, stored once, and verified whenever it is read.
//!
//! Content longer than one chunk is stored as a list of chunks. Its hash is still that of all its bytes,
//! so where the cuts fall is free, and an edit can keep the chunks that it did not touch.

use std::{
    borrow::Cow,
    cell::RefCell,
    io::{self, Write},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use zstd::bulk::{Compressor, Decompressor};

use super::packs::{Extent, Packs};
use crate::{
    history::{
        error::{HistoryError, Result},
        model::paged_map::PagedMap,
    },
    tree::Hash,
};

pub const CHUNK: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ObjectEncoding {
    Plain,
    Zstd,
    /// A list of [`Chunk`]s, each `Plain` or `Zstd`.
    Chunks,
}

/// A hash, and the length of what it stands for.
pub type Chunk = (Hash, u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub extent: Extent,
    pub form: ObjectEncoding,
}

/// Bytes with their hash.
#[derive(Clone, Copy)]
pub struct HashedBytes<'a> {
    hash: Hash,
    pub bytes: &'a [u8],
}

impl<'a> HashedBytes<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { hash: Hash::of(bytes), bytes }
    }
}

/// One chunk as it will be stored. Making it needs no lock.
pub struct PackedChunk<'a>(ObjectEncoding, Cow<'a, [u8]>);

impl<'a> PackedChunk<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        const WORTH_TRYING: usize = 64;
        thread_local!(static ZSTD: RefCell<Option<Compressor<'static>>> = RefCell::new(Compressor::new(1).ok()));
        let compress = || ZSTD.with_borrow_mut(|zstd| zstd.as_mut()?.compress(bytes).ok());
        match (bytes.len() >= WORTH_TRYING).then(compress).flatten() {
            Some(smaller) if smaller.len() < bytes.len() => Self(ObjectEncoding::Zstd, smaller.into()),
            _ => Self(ObjectEncoding::Plain, bytes.into()),
        }
    }
}

#[derive(Debug)]
pub struct Objects {
    pub(super) packs: Packs,
    pub(super) table: PagedMap<Hash, Location>,
    /// Added since the last commit.
    pub(super) fresh: Vec<Hash>,
    /// Found damaged since the last commit, and already out of the table.
    pub(super) lost: Vec<Hash>,
}

impl Objects {
    pub(super) fn new(packs: Packs) -> Self {
        Self { packs, table: PagedMap::new(), fresh: Vec::new(), lost: Vec::new() }
    }

    pub fn has(&self, hash: Hash) -> bool {
        self.table.get(hash).is_some()
    }

    /// Fails with `Full` if the packs would grow past `ceiling` bytes, as every `put` does.
    pub fn put_packed(&mut self, hash: Hash, PackedChunk(form, bytes): &PackedChunk, ceiling: u64) -> Result<()> {
        if self.has(hash) {
            return Ok(());
        }
        if !bytes.is_empty() && self.packs.total() + bytes.len() as u64 > ceiling {
            return Err(HistoryError::Full);
        }
        self.place(hash, *form, bytes)
    }

    pub(super) fn place(&mut self, hash: Hash, form: ObjectEncoding, bytes: &[u8]) -> Result<()> {
        self.table.insert(hash, Location { extent: self.packs.append(bytes)?, form });
        self.fresh.push(hash);
        Ok(())
    }

    /// Stores the content `hash` as `chunks`, which are stored already.
    pub fn put_list(&mut self, hash: Hash, chunks: &[Chunk], ceiling: u64) -> Result<()> {
        self.put_packed(hash, &PackedChunk(ObjectEncoding::Chunks, postcard::to_stdvec(chunks)?.into()), ceiling)
    }

    pub fn put(&mut self, bytes: &[u8], ceiling: u64) -> Result<Hash> {
        self.put_edited(HashedBytes::new(bytes), None, ceiling)
    }

    /// Stores `new`, sharing every chunk that it still has of `earlier`, if that is stored.
    pub fn put_edited(&mut self, new: HashedBytes, earlier: Option<HashedBytes>, ceiling: u64) -> Result<Hash> {
        let HashedBytes { hash, bytes } = new;
        if self.has(hash) {
            return Ok(hash);
        }
        if bytes.len() <= CHUNK {
            return self.put_packed(hash, &PackedChunk::new(bytes), ceiling).map(|()| hash);
        }
        let kept = match earlier {
            Some(old) => surviving(&unless_damaged(self.chunks(old.hash))?.unwrap_or_default(), old.bytes, bytes),
            None => Vec::new(),
        };
        let (mut chunks, mut done) = (Vec::new(), 0);
        for (at, chunk) in kept {
            self.put_between(&bytes[done..at], &mut chunks, ceiling)?;
            chunks.push(chunk);
            done = at + chunk.1 as usize;
        }
        self.put_between(&bytes[done..], &mut chunks, ceiling)?;
        self.put_list(hash, &chunks, ceiling).map(|()| hash)
    }

    /// Cuts evenly, so that a chunk which keeps growing by a line leaves no trail of crumbs.
    fn put_between(&mut self, bytes: &[u8], chunks: &mut Vec<Chunk>, ceiling: u64) -> Result<()> {
        let pieces = bytes.len().div_ceil(CHUNK).max(1);
        for piece in bytes.chunks(bytes.len().div_ceil(pieces).max(1)) {
            chunks.push((self.put(piece, ceiling)?, piece.len() as u32));
        }
        Ok(())
    }

    /// Stores history's own records, for which there is always room.
    pub fn put_value(&mut self, value: &impl Serialize) -> Result<Hash> {
        self.put(&postcard::to_stdvec(value)?, u64::MAX)
    }

    pub fn read_value<T: DeserializeOwned>(&mut self, hash: Hash) -> Result<T> {
        Ok(postcard::from_bytes(&self.read(hash)?)?)
    }

    pub fn read(&mut self, hash: Hash) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(hash, &mut bytes)??;
        Ok(bytes)
    }

    pub fn verify(&mut self, hash: Hash) -> Result<()> {
        Ok(self.read_into(hash, &mut io::sink())??)
    }

    /// The inner error is `out`'s. After any error, what was written must be thrown away.
    pub fn read_into(&mut self, hash: Hash, out: &mut impl Write) -> Result<io::Result<()>> {
        if self.table.get(hash).is_none_or(|location| location.form != ObjectEncoding::Chunks) {
            return Ok(out.write_all(&self.read_chunk(hash)?));
        }
        let mut whole = blake3::Hasher::new();
        for (chunk, len) in self.chunks(hash)? {
            let bytes = match self.read_chunk(chunk) {
                Ok(bytes) if bytes.len() == len as usize => bytes,
                Ok(_) | Err(HistoryError::Damaged) => return Err(self.forget_damaged(hash)),
                Err(error) => return Err(error),
            };
            whole.update(&bytes);
            if let Err(error) = out.write_all(&bytes) {
                return Ok(Err(error));
            }
        }
        if hash == whole.finalize().into() { Ok(Ok(())) } else { Err(self.forget_damaged(hash)) }
    }

    /// The chunks of `hash`. None if it is stored in one piece, or not at all.
    pub(super) fn chunks(&mut self, hash: Hash) -> Result<Vec<Chunk>> {
        if self.table.get(hash).is_none_or(|location| location.form != ObjectEncoding::Chunks) {
            return Ok(Vec::new());
        }
        postcard::from_bytes(&self.read_stored(hash)?.1).map_err(|_| self.forget_damaged(hash))
    }

    pub(super) fn read_chunk(&mut self, hash: Hash) -> Result<Vec<u8>> {
        thread_local!(static ZSTD: RefCell<Decompressor<'static>> = RefCell::default());
        let bytes = match self.read_stored(hash)? {
            (ObjectEncoding::Zstd, stored) => ZSTD.with_borrow_mut(|zstd| zstd.decompress(&stored, CHUNK)).ok(),
            (_, stored) => Some(stored),
        };
        bytes.filter(|bytes| Hash::of(bytes) == hash).ok_or_else(|| self.forget_damaged(hash))
    }

    pub(super) fn read_stored(&mut self, hash: Hash) -> Result<(ObjectEncoding, Vec<u8>)> {
        let Location { extent, form } = *self.table.get(hash).ok_or(HistoryError::Damaged)?;
        match self.packs.read(extent) {
            Ok(bytes) => Ok((form, bytes)),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => {
                Err(self.forget_damaged(hash))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Forgets a damaged object, so that the next file with that content is copied afresh.
    pub(super) fn forget_damaged(&mut self, hash: Hash) -> HistoryError {
        self.lost.extend(self.table.remove(hash).map(|_| hash));
        HistoryError::Damaged
    }
}

/// The `chunks` of `old` that are also in `new`, each with its offset there.
fn surviving(chunks: &[Chunk], old: &[u8], new: &[u8]) -> Vec<(usize, Chunk)> {
    const NEARBY: usize = 8 << 10;
    let (mut kept, mut start, mut free, mut shift) = (Vec::new(), 0, 0, 0);
    for chunk in chunks {
        let Some(bytes) = old.get(start..start + chunk.1 as usize) else { break };
        // It lies where the last one suggests, or as far from the end as it did, or was moved a little.
        let expected = start.saturating_add_signed(shift);
        let from_end = (start + new.len()).saturating_sub(old.len());
        let near = expected.saturating_sub(NEARBY).min(new.len())..(expected + NEARBY).min(new.len());
        let moved = memchr::memmem::find_iter(&new[near.clone()], &bytes[..bytes.len().min(128)]);
        let mut places = [expected, from_end].into_iter().chain(moved.take(8).map(|at| near.start + at));
        if let Some(at) = places.find(|at| *at >= free && new.get(*at..at + bytes.len()) == Some(bytes)) {
            kept.push((at, *chunk));
            (free, shift) = (at + bytes.len(), at as isize - start as isize);
        }
        start += bytes.len();
    }
    kept
}

/// Treats a damaged object as absent, and keeps other errors.
pub fn unless_damaged<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(HistoryError::Damaged) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::fs::Dir;

    #[test]
    fn edits_far_apart_store_only_their_own_chunks() {
        let folder = tempfile::tempdir().unwrap();
        let mut objects = Objects::new(Packs::open(Arc::new(Dir::open_ambient(folder.path()).unwrap()), None).unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(20 * CHUNK + 17).collect();
        objects.put(&bytes, u64::MAX).unwrap();
        for _ in 0..20 {
            let (mut edited, size) = (bytes.clone(), objects.packs.total());
            for _ in 0..3 {
                let at = random.usize(..edited.len() - 50);
                edited.splice(at..at + random.usize(..50), vec![b'x'; random.usize(1..200)]);
            }
            let hash = objects.put_edited(HashedBytes::new(&edited), Some(HashedBytes::new(&bytes)), u64::MAX).unwrap();
            assert!(objects.packs.total() - size < 4 * CHUNK as u64);
            assert_eq!(objects.read(hash).unwrap(), edited);
            bytes = edited;
        }
    }
}
