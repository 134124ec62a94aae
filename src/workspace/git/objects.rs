//! Git's objects by id, loose or packed. They are read by handle and through no link, so those that a repository borrows
//! through alternates are missing.

use std::io::{BufRead, BufReader, Read};

use bstr::ByteSlice;
use flate2::bufread::ZlibDecoder;
use gix_hash::ObjectId;

use super::pack::{MAX_OBJECT_BYTES, ObjectKind, Pack};
use crate::fs::Dir;

pub struct ObjectReader {
    objects: Dir,
    /// `None` until an object is not found loose.
    packs: Option<Vec<Pack>>,
}

impl ObjectReader {
    /// `git_folder` is the one with the objects and refs.
    pub fn open(git_folder: &Dir) -> Option<Self> {
        Some(Self { objects: git_folder.open_dir("objects").ok()?, packs: None })
    }

    /// `None` if it is missing, larger than 32 MiB, or not what its id says.
    pub fn read(&mut self, id: ObjectId) -> Option<(ObjectKind, Vec<u8>)> {
        let (kind, bytes) = self.read_loose(id).or_else(|| self.read_packed(id))?;
        let mut hasher = gix_hash::hasher(id.kind());
        hasher.update(format!("{} {}\0", <&str>::from(kind), bytes.len()).as_bytes());
        hasher.update(&bytes);
        if hasher.try_finalize().ok()? == id { Some((kind, bytes)) } else { None }
    }

    /// As [`Self::read`], for an object that must be of this kind.
    pub fn read_as(&mut self, id: ObjectId, wanted: ObjectKind) -> Option<Vec<u8>> {
        let (kind, bytes) = self.read(id)?;
        if kind == wanted { Some(bytes) } else { None }
    }

    fn read_loose(&self, id: ObjectId) -> Option<(ObjectKind, Vec<u8>)> {
        let name = id.to_string();
        let (file, _) = self.objects.open_dir(&name[..2]).ok()?.open_file(&name[2..]).ok()?;
        let (mut input, mut header) = (BufReader::new(ZlibDecoder::new(BufReader::new(file))), Vec::new());
        (&mut input).take(32).read_until(0, &mut header).ok()?;
        let (kind, size) = header.strip_suffix(b"\0")?.to_str().ok()?.split_once(' ')?;
        let size = size.parse().ok().filter(|size| *size <= MAX_OBJECT_BYTES)?;
        let mut bytes = Vec::new();
        input.take(size).read_to_end(&mut bytes).ok()?;
        Some((kind.parse().ok()?, bytes))
    }

    fn read_packed(&mut self, id: ObjectId) -> Option<(ObjectKind, Vec<u8>)> {
        self.packs.get_or_insert_with(|| Pack::all_in(&self.objects)).iter().find_map(|pack| pack.read(id))
    }
}
