//! Tells from `stat` alone that an entry is still the one that was seen. These types are stored.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::fs::{FileTime, Stat};

/// A digest of what `stat` said. While it stays the same, the entry need not be read again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatDigest(u64);

impl StatDigest {
    /// Matches nothing.
    pub const NONE: Self = Self(0);

    /// The stamp to keep for an entry that was read after `since`. An entry written in the same tick of the file
    /// system's clock could be written again with no trace in its times, so it gets none.
    pub fn unless_racy(stat: &Stat, since: SystemTime) -> Self {
        const MILLISECOND: i128 = 1_000_000;
        let since = since.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
        let age = |(seconds, nanos): FileTime| since - (i128::from(seconds) * 1000 * MILLISECOND + i128::from(nanos));
        let tick = if stat.ctime.1 == 0 { 2100 * MILLISECOND } else { 50 * MILLISECOND };
        if age(stat.ctime) < tick || age(stat.mtime).abs() < tick { Self::NONE } else { Self::of(stat) }
    }

    pub fn matches(self, stat: &Stat) -> bool {
        self == Self::of(stat)
    }

    /// Leaves the device out, because a container and its host number it differently.
    fn of(stat: &Stat) -> Self {
        let Stat { inode, size, mode, mtime, ctime, .. } = *stat;
        let parts = [inode, size, mode.into(), mtime.0 as u64, mtime.1.into(), ctime.0 as u64, ctime.1.into()];
        let mix = |digest: u64, part: u64| (digest ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        Self(parts.into_iter().fold(stat.kind as u64, mix).max(1))
    }
}

/// Stays with an entry when it is renamed, and is shared by its hard links. The file system may use it again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId(u64);

impl FileId {
    pub const UNKNOWN: Self = Self(0);

    pub fn of(stat: &Stat) -> Self {
        Self(stat.inode)
    }

    /// Not for a folder.
    pub fn inode(self) -> u64 {
        self.0
    }

    /// Where birth times are kept, this tells a folder from a later one with its inode number.
    pub fn of_folder(stat: &Stat, born: Option<FileTime>) -> Self {
        Self(stat.inode ^ born.map_or(0, |(_, nanos)| u64::from(nanos) << 32))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::fs::FileKind;

    #[test]
    fn an_entry_written_within_a_tick_of_its_reading_is_read_again() {
        let stat = |ctime| {
            let (kind, mtime) = (FileKind::File, (5, 0));
            Stat { kind, mode: 0o644, size: 1, uid: 0, gid: 0, device: 1, inode: 2, links: 1, mtime, ctime }
        };
        let trusted = |ctime, millis| {
            StatDigest::unless_racy(&stat(ctime), UNIX_EPOCH + Duration::from_millis(millis)).matches(&stat(ctime))
        };
        assert!(!trusted((100, 1), 100_010) && trusted((100, 1), 100_060));
        assert!(!trusted((100, 0), 101_900) && trusted((100, 0), 102_200), "whole seconds mean a coarse clock");
        assert!(!trusted((200, 1), 100_000));
    }
}
