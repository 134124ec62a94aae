//! Which objects a repository has, from the names of its loose objects and the indexes of its packs.

use std::io::Read;

use gix_hash::{Kind, ObjectId};

use super::items::git_path;
use crate::{
    fs::Dir,
    history::model::git::{GitFile, GitFiles},
    tree::RelPath,
};

/// Version 2 of gitformat-pack(5) has these bytes, 256 running counts, and then the sorted ids.
const PACK_INDEX_MAGIC: &[u8] = b"\xfftOc\0\0\0\x02";
const PACK_INDEX_HEADER_BYTES: usize = 8 + 256 * 4;

/// Enough for 26 million objects in one pack. Those of a larger one count as missing, and so are kept.
const MAX_PACK_IDS_BYTES: u64 = 512 << 20;

pub struct ObjectSet<'a> {
    files: &'a GitFiles,
    hash_kind: Kind,
    /// Each pack's ids, sorted and back to back.
    packs: Vec<Vec<u8>>,
}

impl<'a> ObjectSet<'a> {
    /// `files` are those of the git folder `dir`.
    pub fn read(dir: &Dir, files: &'a GitFiles, hash_kind: Kind) -> Self {
        let folder = git_path("objects/pack");
        let in_folder = files.range::<RelPath, _>(&folder..).take_while(|(path, _)| path.is_within(&folder));
        let packs = in_folder.filter(|(path, _)| path.bytes().ends_with(b".pack")).filter_map(|(path, _)| {
            let index = pack_part(path, "idx");
            pack_ids(index.open_parent(dir).ok()?.open_file(index.name()).ok()?.0, hash_kind)
        });
        Self { files, hash_kind, packs: packs.collect() }
    }

    fn has(&self, id: &[u8]) -> bool {
        let is_in = |ids: &Vec<u8>| match self.hash_kind {
            Kind::Sha256 => ids.as_chunks::<32>().0.binary_search_by(|each| each[..].cmp(id)).is_ok(),
            _ => ids.as_chunks::<20>().0.binary_search_by(|each| each[..].cmp(id)).is_ok(),
        };
        self.packs.iter().any(is_in) || {
            let hex = ObjectId::from_bytes_or_panic(id).to_string();
            self.files.contains_key(&git_path(format!("objects/{}/{}", &hex[..2], &hex[2..])))
        }
    }

    /// Whether the ref `value` names an object that the repository is sure not to have.
    pub fn lacks_target_of(&self, value: &GitFile) -> bool {
        let id = value.ref_value().and_then(|hex| ObjectId::from_hex(hex).ok());
        let borrows = self.files.contains_key(&git_path("objects/info/alternates"));
        !borrows && id.is_some_and(|id| id.kind() == self.hash_kind && !self.has(id.as_bytes()))
    }

    /// Whether the object that lay loose at `path` is there.
    pub fn has_loose(&self, path: &RelPath) -> bool {
        let Some(name) = path.bytes().strip_prefix(b"objects/") else { return false };
        let hex: Vec<u8> = name.iter().copied().filter(|byte| *byte != b'/').collect();
        ObjectId::from_hex(&hex).is_ok_and(|id| self.has(id.as_bytes()))
    }

    /// Whether every object is there that the pack with this index held.
    pub fn has_all_in(&self, pack_index: &[u8]) -> bool {
        let ids = pack_ids(pack_index, self.hash_kind);
        ids.is_some_and(|ids| ids.chunks_exact(self.hash_kind.len_in_bytes()).all(|id| self.has(id)))
    }
}

pub fn is_in_pack_folder(path: &RelPath) -> bool {
    path.split().0 == b"objects/pack"
}

/// The file with this extension that belongs to the same pack as `path`.
pub fn pack_part(path: &RelPath, extension: &str) -> RelPath {
    RelPath::from(path.as_path().with_extension(extension).as_path())
}

fn pack_ids(mut index: impl Read, hash_kind: Kind) -> Option<Vec<u8>> {
    let mut header = [0; PACK_INDEX_HEADER_BYTES];
    index.read_exact(&mut header).ok()?;
    let count = u32::from_be_bytes(*header.strip_prefix(PACK_INDEX_MAGIC)?.last_chunk()?);
    let (length, mut ids) = (u64::from(count) * hash_kind.len_in_bytes() as u64, Vec::new());
    index.take(length.min(MAX_PACK_IDS_BYTES)).read_to_end(&mut ids).ok()?;
    (ids.len() as u64 == length).then_some(ids)
}
