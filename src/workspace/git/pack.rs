//! One object out of a pack, by gitformat-pack(5). Neither the pack nor its index is held in memory.

use std::{
    cmp::Ordering,
    fs::File,
    io::{BufReader, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::Path,
};

use flate2::bufread::ZlibDecoder;
use gix_hash::ObjectId;

use crate::fs::Dir;

pub(super) const MAX_OBJECT_BYTES: u64 = 32 << 20;

/// Git's own limit.
const MAX_DELTA_DEPTH: usize = 4095;

/// Each takes two descriptors. Git repacks at 50.
const MAX_PACKS: usize = 200;

const INDEX_HEADER: [u8; 8] = *b"\xfftOc\0\0\0\x02";
const FAN_OUT_START: u64 = 8;
const IDS_START: u64 = FAN_OUT_START + 256 * 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum ObjectKind {
    Commit,
    Tree,
    Blob,
    Tag,
}

pub(super) struct Pack {
    index: File,
    data: File,
}

enum Stored {
    Whole(ObjectKind),
    /// Against the object at this offset.
    Delta(u64),
}

impl Pack {
    pub fn all_in(objects: &Dir) -> Vec<Self> {
        let Ok(folder) = objects.open_dir("pack") else { return Vec::new() };
        let open = |name: &Path| {
            let (index, _) = folder.open_file(name).ok()?;
            let (data, _) = folder.open_file(name.with_extension("pack")).ok()?;
            if array_at(&index, 0)? == INDEX_HEADER { Some(Self { index, data }) } else { None }
        };
        let entries = folder.entries().unwrap_or_default();
        let names = entries.iter().map(|(name, _)| Path::new(name));
        names.filter(|name| name.extension().is_some_and(|it| it == "idx")).filter_map(open).take(MAX_PACKS).collect()
    }

    pub fn read(&self, id: ObjectId) -> Option<(ObjectKind, Vec<u8>)> {
        let (mut offset, mut deltas, mut room) = (self.offset_of(id)?, Vec::<Vec<u8>>::new(), 2 * MAX_OBJECT_BYTES);
        while deltas.len() <= MAX_DELTA_DEPTH {
            let (stored, bytes) = self.entry_at(offset, id)?;
            room = room.checked_sub(bytes.len() as u64)?;
            match stored {
                Stored::Whole(kind) => {
                    return Some((kind, deltas.iter().rev().try_fold(bytes, |base, delta| apply_delta(&base, delta))?));
                }
                Stored::Delta(base) => {
                    deltas.push(bytes);
                    offset = base;
                }
            }
        }
        None
    }

    fn offset_of(&self, id: ObjectId) -> Option<u64> {
        let number_at = |at| array_at(&self.index, at).map(u32::from_be_bytes).map(u64::from);
        let count_through = |first_byte: u8| number_at(FAN_OUT_START + 4 * u64::from(first_byte));
        let (wanted, mut found) = (id.as_slice(), id);
        let mut low = wanted[0].checked_sub(1).map_or(Some(0), count_through)?;
        let (mut high, count, id_bytes) = (count_through(wanted[0])?, count_through(u8::MAX)?, wanted.len() as u64);
        while low < high {
            let middle = low.midpoint(high);
            self.index.read_exact_at(found.as_mut_slice(), IDS_START + middle * id_bytes).ok()?;
            match found.as_slice().cmp(wanted) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => {
                    // The ids are followed by checksums, by offsets, and by those offsets that need over 31 bits.
                    let offsets = IDS_START + count * (id_bytes + 4);
                    let offset = number_at(offsets + 4 * middle)?;
                    let Some(large) = offset.checked_sub(1 << 31) else { return Some(offset) };
                    return array_at(&self.index, offsets + 4 * count + 8 * large).map(u64::from_be_bytes);
                }
            }
        }
        None
    }

    /// `any_id` tells how long an id is.
    fn entry_at(&self, offset: u64, mut any_id: ObjectId) -> Option<(Stored, Vec<u8>)> {
        let mut input = BufReader::with_capacity(4096, &self.data);
        input.seek(SeekFrom::Start(offset)).ok()?;
        let first = next_byte(&mut input)?;
        let high_bits = if first & 0x80 == 0 { 0 } else { read_size(&mut input)? };
        let size = (high_bits << 4) | u64::from(first & 0x0f);
        let stored = match (first >> 4) & 7 {
            _ if size > MAX_OBJECT_BYTES => return None,
            1 => Stored::Whole(ObjectKind::Commit),
            2 => Stored::Whole(ObjectKind::Tree),
            3 => Stored::Whole(ObjectKind::Blob),
            4 => Stored::Whole(ObjectKind::Tag),
            6 => Stored::Delta(offset.checked_sub(read_distance(&mut input)?)?),
            7 => {
                input.read_exact(any_id.as_mut_slice()).ok()?;
                Stored::Delta(self.offset_of(any_id)?)
            }
            _ => return None,
        };
        let mut bytes = Vec::new();
        ZlibDecoder::new(input).take(size).read_to_end(&mut bytes).ok()?;
        Some((stored, bytes))
    }
}

fn apply_delta(base: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let (_base_size, size) = (read_size(&mut delta)?, read_size(&mut delta)?.min(MAX_OBJECT_BYTES));
    let mut result = Vec::new();
    while let Some(instruction) = next_byte(&mut delta) {
        if instruction & 0x80 == 0 {
            result.extend(delta.split_off(..usize::from(instruction))?);
        } else {
            // Each of its low bits says whether one byte of the start or of the length is given.
            let mut fields = [0; 8];
            for bit in (0..7).filter(|bit| instruction & (1 << bit) != 0) {
                fields[bit] = next_byte(&mut delta)?;
            }
            let fields = u64::from_le_bytes(fields);
            let (start, length) = (fields as u32 as usize, (fields >> 32) as usize);
            result.extend(base.get(start..)?.get(..if length == 0 { 0x10000 } else { length })?);
        }
        if result.len() as u64 > size {
            return None;
        }
    }
    Some(result)
}

/// Seven bits in each byte, the lowest first.
fn read_size(input: &mut impl Read) -> Option<u64> {
    let mut size = 0;
    for shift in (0..56).step_by(7) {
        let byte = next_byte(input)?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(size);
        }
    }
    None
}

/// Seven bits in each byte, the highest first, and each further byte adds one to those before it.
fn read_distance(input: &mut impl Read) -> Option<u64> {
    let mut distance = 0;
    for _ in 0..8 {
        let byte = next_byte(input)?;
        distance |= u64::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(distance);
        }
        distance = (distance + 1) << 7;
    }
    None
}

fn next_byte(input: &mut impl Read) -> Option<u8> {
    let mut byte = [0];
    input.read_exact(&mut byte).ok().map(|()| byte[0])
}

fn array_at<const N: usize>(file: &File, offset: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}
