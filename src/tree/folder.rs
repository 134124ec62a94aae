//! Writing in a folder, whatever its mode.

use std::{io, time::Duration};

use super::path::RelPath;
use crate::fs::{Dir, FileLock, Stat};

/// The folder being written in.
pub struct OpenFolder {
    /// One of its entries.
    sibling: RelPath,
    pub dir: Dir,
    /// The mode to give back, if it had to be made writable.
    narrow_mode: Option<u32>,
    is_writable: bool,
    lock: Option<FileLock>,
}

impl OpenFolder {
    /// `dir` holds `entry`.
    pub fn new(dir: Dir, entry: &RelPath) -> Self {
        Self { sibling: entry.clone(), dir, narrow_mode: None, is_writable: false, lock: None }
    }

    /// The root is its own parent here, and must have its mode back before it is given another.
    pub fn holds(&self, path: &RelPath) -> bool {
        self.sibling.split().0 == path.split().0 && !path.is_root()
    }

    /// Keeps file tools out. Fails with `TimedOut` if one is at work here.
    pub fn lock(&mut self) -> io::Result<()> {
        match self.dir.lock(Duration::ZERO) {
            Ok(lock) => self.lock = Some(lock),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => return Err(error),
            // Some network file systems cannot lock a folder.
            Err(_) => {}
        }
        Ok(())
    }

    pub fn allow_writing(&mut self) {
        if self.is_writable {
            return;
        }
        self.is_writable = true;
        if let Ok(Stat { mode, .. }) = Stat::of(&self.dir)
            && mode & 0o200 == 0
            && self.dir.set_mode(".", mode | 0o200).is_ok()
        {
            self.narrow_mode = Some(mode);
        }
    }
}

impl Drop for OpenFolder {
    fn drop(&mut self) {
        if let Some(mode) = self.narrow_mode {
            let _ = self.dir.set_mode(".", mode);
        }
    }
}
