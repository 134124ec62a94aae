//! Copies files into the store, on all cores and in constant memory. One that is being written is copied as it is.

use std::{
    fs::File,
    io::{self, Read, Seek},
};

use parking_lot::Mutex;

use crate::{
    fs::{Dir, Stat, access_list, work_queue::on_all_cores},
    history::{
        error::{HistoryError, Result},
        model::{
            entry::{IndexEntry, Observation},
            index::Index,
        },
        store::{CHUNK, Objects, PackedChunk},
        working_copy::WorkingCopy,
    },
    tree::{Entry, FileId, Hash, RelPath, StatDigest, UntrackedReason},
};

pub struct Copier<'a> {
    pub copy: WorkingCopy<'a>,
    pub index: &'a Index,
    pub objects: Mutex<&'a mut Objects>,
    pub max_file_bytes: u64,
    /// The size that the packs may reach.
    pub ceiling: u64,
    /// No file is begun once this holds.
    pub is_late: &'a (dyn Fn() -> bool + Sync),
    /// Whether a file that was begun is finished all the same.
    pub finishes_files: bool,
    /// Of each file that was read.
    pub access_lists: Mutex<Vec<SeenAccessList>>,
}

/// Why one file was not copied, or why none can be.
enum CopyError {
    Untracked(UntrackedReason),
    Store(HistoryError),
}

impl From<io::Error> for CopyError {
    fn from(_: io::Error) -> Self {
        Self::Untracked(UntrackedReason::Unreadable)
    }
}

impl From<HistoryError> for CopyError {
    fn from(error: HistoryError) -> Self {
        if matches!(error, HistoryError::Full) { Self::Untracked(UntrackedReason::NoRoom) } else { Self::Store(error) }
    }
}

impl Copier<'_> {
    /// Gives each of `files`, in their order, its content or the reason why it has none.
    pub fn copy(&self, files: &mut [&mut Observation]) -> Result<()> {
        let bytes: u64 = files.iter().filter_map(|file| file.state()).map(|state| state.size() + 16_384).sum();
        let files = Mutex::new(files.iter_mut());
        let work = || {
            let (mut folder, mut buffer) = (None, Vec::new());
            let next = || files.lock().next();
            while !(self.is_late)()
                && let Some(finding) = next()
            {
                self.copy_one(finding, &mut folder, &mut buffer)?;
                self.copy.count_progress();
            }
            Ok(())
        };
        if bytes < 1 << 20 { work() } else { on_all_cores(work).into_iter().collect() }
    }

    fn copy_one(
        &self,
        finding: &mut Observation,
        folder: &mut Option<(RelPath, Dir)>,
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        let since = self.copy.clock.now();
        let (mut file, stat) = match self.open(&finding.path, folder) {
            Ok(opened) => opened,
            Err(error) => {
                if error.kind() == io::ErrorKind::NotFound {
                    finding.entry = None;
                }
                finding.set_untracked_reason(UntrackedReason::Unreadable);
                return Ok(());
            }
        };
        let (content, size) = match self.read(&finding.path, &mut file, &stat, buffer) {
            Ok((hash, size)) => (Ok(hash), size),
            Err(CopyError::Untracked(reason)) => (Err(reason), stat.size),
            Err(CopyError::Store(error)) => return Err(error),
        };
        // A write during the reading moves the file's times past this stamp, so the next scan reads it again.
        let stamp = if size == stat.size { StatDigest::unless_racy(&stat, since) } else { StatDigest::NONE };
        finding.entry =
            Some(IndexEntry { state: Entry::file(&Stat { size, ..stat }, content), stamp, id: FileId::of(&stat) });
        let list = access_list(&file, &stat);
        self.access_lists.lock().push(SeenAccessList { path: finding.path.clone(), content: content.ok(), list });
        Ok(())
    }

    fn open(&self, path: &RelPath, last: &mut Option<(RelPath, Dir)>) -> io::Result<(File, Stat)> {
        let folder = match last.take().filter(|(sibling, _)| sibling.split().0 == path.split().0) {
            Some(same) => same,
            None => (path.clone(), path.open_parent(self.copy.root())?),
        };
        last.insert(folder).1.open_file(path.name())
    }

    /// Reads no more than `stat` promised, however fast the file grows.
    fn read(
        &self,
        path: &RelPath,
        file: &mut File,
        stat: &Stat,
        buffer: &mut Vec<u8>,
    ) -> Result<(Hash, u64), CopyError> {
        if stat.size > self.max_file_bytes {
            return Err(CopyError::Untracked(UntrackedReason::TooLarge));
        }
        // Most likely only its stamp is new. An edit may have cut its copy elsewhere, so no chunk would match.
        let is_alike = |known: &Entry| known.content().is_some() && known.size() == stat.size;
        if stat.size > CHUNK as u64 && self.index.state(path).is_some_and(is_alike) {
            let hash = Hash::of_reader(file.take(stat.size))?;
            if self.objects.lock().has(hash) {
                return Ok((hash, stat.size));
            }
            file.rewind()?;
        }
        let (mut whole, mut chunks, mut size) = (None, Vec::new(), 0);
        loop {
            let wanted = (stat.size - size).min(CHUNK as u64);
            buffer.clear();
            buffer.reserve(wanted as usize);
            let got = file.take(wanted).read_to_end(buffer)? as u64;
            if got > 0 || chunks.is_empty() {
                chunks.push((self.put(buffer)?, got as u32));
            }
            size += got;
            let is_last = got < wanted || size == stat.size;
            if let ([(only, _)], true) = (&chunks[..], is_last) {
                return Ok((*only, size));
            }
            let whole = whole.get_or_insert_with(blake3::Hasher::new).update(buffer);
            if is_last {
                let hash = whole.finalize().into();
                self.objects.lock().put_list(hash, &chunks, self.ceiling)?;
                return Ok((hash, size));
            }
            if !self.finishes_files && (self.is_late)() {
                return Err(CopyError::Untracked(UntrackedReason::Pending));
            }
        }
    }

    fn put(&self, chunk: &[u8]) -> Result<Hash> {
        let hash = Hash::of(chunk);
        if !self.objects.lock().has(hash) {
            let packed = PackedChunk::new(chunk);
            self.objects.lock().put_packed(hash, &packed, self.ceiling)?;
        }
        Ok(hash)
    }
}

pub struct SeenAccessList {
    pub path: RelPath,
    pub content: Option<Hash>,
    pub list: Option<Vec<u8>>,
}
