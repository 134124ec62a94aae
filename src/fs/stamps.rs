//! Telling cheaply whether a few files have been written or replaced.

use std::path::{Path, PathBuf};

use super::stat::{FileTime, Stat};

/// The inode, the size and the time of the last change. `None` if nothing is there.
type Stamp = Option<(u64, u64, FileTime)>;

/// Add each file before it is read, so that no write falls in between.
#[derive(Debug, Default, Hash)]
pub struct Stamps(Vec<(PathBuf, Stamp)>);

impl Stamps {
    pub fn add(&mut self, path: PathBuf) {
        let stamp = stamp_of(&path);
        self.0.push((path, stamp));
    }

    /// False while there are none.
    pub fn are_current(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(path, stamp)| stamp_of(path) == *stamp)
    }
}

fn stamp_of(path: &Path) -> Stamp {
    let stat = Stat::from(rustix::fs::lstat(path).ok()?);
    Some((stat.inode, stat.size, stat.ctime))
}
