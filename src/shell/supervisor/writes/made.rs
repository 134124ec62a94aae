//! The entries that commands have made outside the workspace, in a file that all of its supervisors share.
//!
//! An entry is known by its inode, birth time and name, so nothing needs to be struck out when it is deleted. The file
//! holds hash tables of growing size, of fingerprints in buckets. An entry goes into the first whose bucket has room.
//! In the last one it pushes the oldest out, which happens after some millions.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    time::{Duration, SystemTime},
};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, StatxFlags};

use crate::shell::supervisor::real_path::RealPath;

/// 16 KiB, 512 KiB and 16 MiB.
const TABLE_BUCKETS: [u64; 3] = [1 << 8, 1 << 13, 1 << 18];

type Fingerprint = [u8; 4];
type Bucket = [Fingerprint; 16];
const FREE: Fingerprint = [0; 4];

/// How long another command's supervisor may take to list a new entry.
const LISTING_DELAY: Duration = Duration::from_millis(50);
const LISTING_INTERVAL: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
pub enum Extent {
    Entry,
    /// A folder that a command moved here, with all that it holds.
    Tree,
}

pub struct MadeList {
    path: RealPath,
    file: Option<File>,
    /// Then every entry counts as made: a command must not lose the use of its own files.
    has_failed: bool,
}

struct Key {
    hash: u64,
    fingerprint: Fingerprint,
    born: SystemTime,
}

impl MadeList {
    pub fn new(path: RealPath) -> Self {
        Self { path, file: None, has_failed: false }
    }

    /// Does nothing if nothing is there.
    pub fn add(&mut self, path: &RealPath, extent: Extent) {
        let Some(key) = Key::of(path, extent) else { return };
        let Some((offset, mut bucket)) = self.bucket_for(&key) else { return };
        if !bucket.contains(&key.fingerprint) {
            bucket.rotate_right(1);
            bucket[0] = key.fingerprint;
            self.has_failed |= self.file().is_none_or(|file| file.write_all_at(bucket.as_flattened(), offset).is_err());
        }
    }

    pub fn contains(&mut self, path: &RealPath) -> bool {
        let Some(key) = Key::of(path, Extent::Entry) else { return true };
        if self.holds(&key) || self.is_in_moved_tree(path.clone()) {
            return true;
        }
        while key.born.elapsed().is_ok_and(|age| age < LISTING_DELAY) {
            std::thread::sleep(LISTING_INTERVAL);
            if self.holds(&key) {
                return true;
            }
        }
        false
    }

    fn is_in_moved_tree(&mut self, mut path: RealPath) -> bool {
        loop {
            if Key::of(&path, Extent::Tree).is_some_and(|key| self.holds(&key)) {
                return true;
            }
            if !path.pop() {
                return false;
            }
        }
    }

    fn holds(&mut self, key: &Key) -> bool {
        self.bucket_for(key).is_none_or(|(_, bucket)| bucket.contains(&key.fingerprint))
    }

    /// The bucket that has the key or would get it, and its place in the file. `None` once the file has failed.
    fn bucket_for(&mut self, key: &Key) -> Option<(u64, Bucket)> {
        let (mut buckets_before, mut last) = (0, None);
        for buckets in TABLE_BUCKETS {
            let offset = (buckets_before + key.hash % buckets) * size_of::<Bucket>() as u64;
            let mut bucket = Bucket::default();
            self.file()?.read_at(bucket.as_flattened_mut(), offset).ok()?;
            last = Some((offset, bucket));
            if bucket.contains(&key.fingerprint) || bucket.contains(&FREE) {
                break;
            }
            buckets_before += buckets;
        }
        last
    }

    fn file(&mut self) -> Option<&File> {
        if self.file.is_none() && !self.has_failed {
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            self.file = rustix::fs::open(self.path.bytes(), flags, Mode::RUSR | Mode::WUSR).ok().map(File::from);
            self.has_failed = self.file.is_none();
        }
        if self.has_failed { None } else { self.file.as_ref() }
    }
}

impl Key {
    fn of(path: &RealPath, extent: Extent) -> Option<Self> {
        let wanted = StatxFlags::INO | StatxFlags::BTIME;
        let stat = rustix::fs::statx(CWD, path.bytes(), AtFlags::SYMLINK_NOFOLLOW, wanted).ok()?;
        let (seconds, nanoseconds) = (stat.stx_btime.tv_sec as u64, stat.stx_btime.tv_nsec);
        let numbers = [stat.stx_ino, seconds, nanoseconds.into(), extent as u64].map(u64::to_le_bytes);
        let digest = blake3::Hasher::new().update(numbers.as_flattened()).update(path.name()).finalize();
        let (hash, rest) = digest.as_bytes().split_first_chunk()?;
        let fingerprint = (u32::from_le_bytes(*rest.first_chunk()?) | 1).to_le_bytes();
        let born = SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, nanoseconds));
        Some(Self { hash: u64::from_le_bytes(*hash), fingerprint, born: born.unwrap_or(SystemTime::UNIX_EPOCH) })
    }
}

#[cfg(test)]
#[allow(clippy::disallowed_methods, reason = "sets the scene by path")]
mod tests {
    use super::*;

    #[test]
    fn entries_stay_listed_when_the_first_table_is_full() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| RealPath::from(folder.path().join(name).as_path());
        std::fs::write(folder.path().join("foreign"), "").unwrap();
        let mut list = MadeList::new(path("list"));
        let names: Vec<_> = (0..5000).map(|number| number.to_string()).collect();
        for name in &names {
            std::fs::hard_link(folder.path().join("foreign"), folder.path().join(name)).unwrap();
            list.add(&path(name), Extent::Entry);
        }
        let mut reopened = MadeList::new(path("list"));
        assert!(names.iter().all(|name| reopened.contains(&path(name))));
        assert!(!reopened.contains(&path("foreign")));
    }
}
