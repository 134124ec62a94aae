//! The files that hold objects' bytes, back to back. Only the journal knows where each one lies.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map},
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    sync::{Arc, LazyLock},
};

use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

use crate::{
    fs::{Dir, FileKind},
    workspace::SealKey,
};

const PREFIX: &str = "pack-";
const MAX_PACK_BYTES: u64 = 32 << 20;
const WRITE_BUFFER: usize = 256 << 10;

/// Packs are held open, so that they outlive the deletion of their folder. The default budgets fill 192.
static MAX_OPEN_PACKS: LazyLock<usize> =
    LazyLock::new(|| getrlimit(Resource::Nofile).current.map_or(1024, |files| (files / 4).min(1024) as usize));

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Extent {
    pub pack: u32,
    pub offset: u32,
    pub len: u32,
}

impl Extent {
    fn end(self) -> u64 {
        u64::from(self.offset) + u64::from(self.len)
    }
}

#[derive(Debug)]
pub struct Packs {
    dir: Arc<Dir>,
    /// With one, each object is encrypted.
    pub key: Option<SealKey>,
    sizes: BTreeMap<u32, u64>,
    total: u64,
    readers: BTreeMap<u32, File>,
    /// The pack being added to. It is let go with the store's lock, as others then add to it.
    writer: Option<(u32, File)>,
    buffer: Vec<u8>,
    /// After a failed write, extents that were handed out are wrong and must never reach the journal.
    broken: Option<io::ErrorKind>,
    /// The size at which a pack is closed.
    full_at: u64,
    /// The newest pack whose name is known to be on the disk.
    named: Option<u32>,
}

impl Packs {
    pub fn open(dir: Arc<Dir>, key: Option<SealKey>) -> io::Result<Self> {
        let mut sizes = BTreeMap::new();
        for (name, _) in dir.entries()? {
            let number = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse().ok());
            if let Some((number, stat)) = number.zip(dir.stat(&name)?.filter(|stat| stat.kind == FileKind::File)) {
                sizes.insert(number, stat.size);
            }
        }
        let (total, readers, buffer) = (sizes.values().sum(), BTreeMap::new(), Vec::new());
        Ok(Self {
            dir,
            key,
            sizes,
            total,
            readers,
            writer: None,
            buffer,
            broken: None,
            full_at: MAX_PACK_BYTES,
            named: None,
        })
    }

    pub fn close_at(&mut self, size: u64) {
        self.full_at = size.clamp(16 << 10, MAX_PACK_BYTES);
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn sizes(&self) -> &BTreeMap<u32, u64> {
        &self.sizes
    }

    pub fn holds(&self, extent: Extent) -> bool {
        self.sizes.get(&extent.pack).is_some_and(|size| extent.end() <= *size)
    }

    /// Whether no pack has been removed or cut.
    pub fn are_whole(&self) -> bool {
        let size = |pack| self.dir.stat(pack_name(pack)).ok().flatten().map(|stat| stat.size);
        self.sizes.iter().all(|(pack, known)| size(*pack) >= Some(*known))
    }

    /// Takes account of bytes that another process added.
    pub fn extend_to(&mut self, extent: Extent) {
        self.resize(extent.pack, extent.end().max(self.sizes.get(&extent.pack).copied().unwrap_or(0)));
    }

    fn resize(&mut self, pack: u32, size: u64) {
        self.total = self.total - self.sizes.insert(pack, size).unwrap_or(0) + size;
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<Extent> {
        let (pack, offset) = loop {
            let Some((pack, _)) = self.writer else {
                self.start(self.sizes.last_key_value().map_or(1, |(last, _)| *last))?;
                continue;
            };
            match self.sizes.get(&pack) {
                Some(size) if *size < self.full_at => break (pack, *size),
                _ => self.start_another()?,
            }
        };
        let sealed = self.key.as_ref().map(|key| key.seal(bytes)).transpose()?;
        let bytes = sealed.as_deref().unwrap_or(bytes);
        let len = u32::try_from(bytes.len()).map_err(|_| io::ErrorKind::FileTooLarge)?;
        self.buffer.extend_from_slice(bytes);
        self.resize(pack, offset + u64::from(len));
        if self.buffer.len() >= WRITE_BUFFER {
            self.flush()?;
        }
        Ok(Extent { pack, offset: offset as u32, len })
    }

    /// Makes further bytes go to a pack that does not exist yet.
    pub fn start_another(&mut self) -> io::Result<()> {
        self.flush()?;
        // Syncing as packs fill keeps the wait at the end of a long scan short.
        if self.full_at == MAX_PACK_BYTES
            && let Some((_, file)) = &self.writer
        {
            file.sync_data()?;
        }
        let last = self.sizes.last_key_value().map_or(0, |(last, _)| *last);
        self.start(last.checked_add(1).ok_or(io::ErrorKind::InvalidData)?)
    }

    fn start(&mut self, pack: u32) -> io::Result<()> {
        let (file, stat) = self.dir.own_file(&pack_name(pack))?;
        self.resize(pack, stat.size);
        self.writer = Some((pack, file));
        self.hold_all();
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some(kind) = self.broken {
            return Err(kind.into());
        }
        if let Some((_, file)) = &mut self.writer {
            file.write_all(&self.buffer).inspect_err(|error| self.broken = Some(error.kind()))?;
        }
        self.buffer.clear();
        Ok(())
    }

    /// Hands all that was appended to the kernel.
    pub fn finish_writing(&mut self) -> io::Result<()> {
        self.flush()?;
        (self.writer, self.buffer) = (None, Vec::new());
        Ok(())
    }

    pub fn read(&mut self, extent: Extent) -> io::Result<Vec<u8>> {
        if !self.holds(extent) || u64::from(extent.len) > MAX_PACK_BYTES {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.flush()?;
        let mut bytes = vec![0; extent.len as usize];
        self.reader(extent.pack)?.read_exact_at(&mut bytes, extent.offset.into())?;
        // An object that does not open is from before the store was sealed, or is damaged, which its hash will show.
        Ok(self.key.as_ref().and_then(|key| key.open(&bytes)).unwrap_or(bytes))
    }

    /// Opens the packs that are not open yet. One that is missing is noticed elsewhere.
    pub fn hold_all(&mut self) {
        let closed = self.sizes.keys().take(*MAX_OPEN_PACKS).filter(|pack| !self.readers.contains_key(pack));
        for pack in closed.copied().collect::<Vec<_>>() {
            let _ = self.reader(pack);
        }
    }

    pub fn take_files(&mut self) -> BTreeMap<u32, File> {
        std::mem::take(&mut self.readers)
    }

    fn reader(&mut self, pack: u32) -> io::Result<&File> {
        if self.readers.len() >= *MAX_OPEN_PACKS && !self.readers.contains_key(&pack) {
            self.readers.pop_first();
        }
        Ok(match self.readers.entry(pack) {
            btree_map::Entry::Occupied(open) => open.into_mut(),
            btree_map::Entry::Vacant(slot) => slot.insert(self.dir.open_file(pack_name(pack))?.0),
        })
    }

    pub fn sync(&mut self, packs: BTreeSet<u32>) -> io::Result<()> {
        self.flush()?;
        packs.iter().try_for_each(|pack| self.reader(*pack)?.sync_data())?;
        if packs.last().copied() > self.named {
            self.dir.sync()?;
            self.named = packs.last().copied();
        }
        Ok(())
    }

    pub fn remove(&mut self, pack: u32) -> io::Result<()> {
        self.finish_writing()?;
        self.readers.remove(&pack);
        self.total -= self.sizes.remove(&pack).unwrap_or(0);
        match self.dir.remove_file(pack_name(pack)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

pub fn pack_name(pack: u32) -> String {
    format!("{PREFIX}{pack:06}")
}
