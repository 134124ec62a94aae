//! Git's index as a stream, by gitformat-index(5). A library's parser holds all of it: over 100 MB for 500,000 files.

use std::io::{self, BufRead, BufReader, ErrorKind::InvalidData, Read, Take};

use gix_index::entry::Flags;
use gix_utils::decode::leb64_from_read;

/// One entry, without its cached times.
#[derive(Debug)]
pub struct StagedEntry {
    pub id: Vec<u8>,
    pub mode: u32,
    pub flags: Flags,
    pub path: Vec<u8>,
    /// The low bits of the size that the file had when git last found it unchanged, and where they lie in the index.
    pub cached_size: u32,
    pub cached_size_offset: u64,
}

/// Gives the entries, and after the last of them the extensions. Read no further after an error.
pub struct IndexReader<R> {
    input: BufReader<R>,
    version: u32,
    entries_left: u32,
    /// Where the next entry starts.
    offset: u64,
    max_path_bytes: usize,
    entry: StagedEntry,
}

impl<R: Read> IndexReader<R> {
    pub fn new(file: R, object_id_bytes: usize, max_path_bytes: usize) -> io::Result<Self> {
        let mut input = BufReader::with_capacity(64 * 1024, file);
        let (signature, version) = (read_array(&mut input)?, u32::from_be_bytes(read_array(&mut input)?));
        if signature != *b"DIRC" || !(2..=4).contains(&version) {
            return Err(InvalidData.into());
        }
        let entries_left = u32::from_be_bytes(read_array(&mut input)?);
        let entry = StagedEntry {
            id: vec![0; object_id_bytes],
            mode: 0,
            flags: Flags::empty(),
            path: Vec::new(),
            cached_size: 0,
            cached_size_offset: 0,
        };
        Ok(Self { input, version, entries_left, offset: 12, max_path_bytes, entry })
    }

    pub fn next_entry(&mut self) -> io::Result<Option<&StagedEntry>> {
        let Some(left) = self.entries_left.checked_sub(1) else { return Ok(None) };
        self.entries_left = left;
        let (input, entry) = (&mut self.input, &mut self.entry);
        let _times_device_and_inode: [u8; 24] = read_array(input)?;
        entry.mode = u32::from_be_bytes(read_array(input)?);
        let _owners: [u8; 8] = read_array(input)?;
        entry.cached_size = u32::from_be_bytes(read_array(input)?);
        entry.cached_size_offset = self.offset + 36;
        input.read_exact(&mut entry.id)?;
        entry.flags = Flags::from_bits_retain(u16::from_be_bytes(read_array(input)?).into());
        let mut bytes_before_path = 42 + entry.id.len();
        if entry.flags.contains(Flags::EXTENDED) {
            entry.flags |= Flags::from_bits_retain(u32::from(u16::from_be_bytes(read_array(input)?)) << 16);
            bytes_before_path += 2;
        }
        self.read_path(bytes_before_path)?;
        Ok(Some(&self.entry))
    }

    /// Its name and its data, which must be read to the end. The index's checksum, unless the caller has cut it off,
    /// reads as one that runs past the end.
    pub fn next_extension(&mut self) -> io::Result<Option<([u8; 4], Take<impl Read>)>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (name, size) = (read_array(&mut self.input)?, u32::from_be_bytes(read_array(&mut self.input)?));
        Ok(Some((name, (&mut self.input).take(size.into()))))
    }

    fn read_path(&mut self, bytes_before: usize) -> io::Result<()> {
        let (input, path) = (&mut self.input, &mut self.entry.path);
        // Version 4 says how much to cut off the previous path. The others pad each entry to a multiple of 8 bytes.
        let (cut, cut_bytes) = if self.version == 4 { leb64_from_read(&mut *input)? } else { (path.len() as u64, 0) };
        path.truncate((path.len() as u64).checked_sub(cut).ok_or(InvalidData)? as usize);
        let room = (self.max_path_bytes + 1 - path.len()) as u64;
        let path_bytes = input.take(room).read_until(0, path)?;
        if path_bytes == 0 || path.pop() != Some(0) {
            return Err(InvalidData.into());
        }
        let padding = if self.version == 4 { 0 } else { 7 - (bytes_before + path.len()) % 8 };
        self.offset += (bytes_before + cut_bytes + path_bytes + padding) as u64;
        input.read_exact(&mut [0; 7][..padding])
    }
}

fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}
