//! Writing in a folder, whatever its mode, while no file tool does.

use std::{io, time::Duration};

use super::cursor::FolderCursor;
use crate::{
    fs::{Dir, FileLock, Stat},
    tree::RelPath,
};

/// The folder being written in, locked against file tools.
pub struct LockedFolder {
    /// One of its entries.
    sibling: RelPath,
    pub dir: Dir,
    /// The mode to give back, if it had to be made writable.
    narrow_mode: Option<u32>,
    is_writable: bool,
    _lock: Option<FileLock>,
}

impl LockedFolder {
    pub fn enter<'a>(
        last: &'a mut Option<Self>,
        cursor: &mut FolderCursor,
        path: &RelPath,
    ) -> io::Result<&'a mut Self> {
        // The root is its own parent here, and must have its mode back before it is given another.
        let same = last.take().filter(|last| last.sibling.split().0 == path.split().0 && !path.is_root());
        if let Some(same) = same {
            return Ok(last.insert(same));
        }
        let dir = cursor.open_parent(path)?;
        let lock = match dir.lock(Duration::ZERO) {
            Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(error),
            // Some network file systems cannot lock a folder.
            locked => locked.ok(),
        };
        let mut folder = Self::unlocked(dir, path);
        folder._lock = lock;
        Ok(last.insert(folder))
    }

    pub fn unlocked(dir: Dir, entry: &RelPath) -> Self {
        Self { sibling: entry.clone(), dir, narrow_mode: None, is_writable: false, _lock: None }
    }

    pub fn allow_writing(&mut self) {
        if !std::mem::replace(&mut self.is_writable, true) {
            let narrow = Stat::of(&self.dir).ok().map(|stat| stat.mode).filter(|mode| mode & 0o200 == 0);
            self.narrow_mode = narrow.filter(|mode| self.dir.set_mode(".", mode | 0o200).is_ok());
        }
    }
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        if let Some(mode) = self.narrow_mode {
            let _ = self.dir.set_mode(".", mode);
        }
    }
}
