//! Opens the folders of paths that come in order, at a cost that does not grow with their depth.

use std::{ffi::OsStr, io, os::unix::ffi::OsStrExt};

use super::path::RelPath;
use crate::fs::Dir;

/// Every folder at a multiple of this depth stays open, and those beneath the last. So few handles are needed.
const STRIDE: usize = 32;

pub struct FolderCursor<'a> {
    root: &'a Dir,
    /// The names on the way down to the last folder, with the handles that are still open.
    way: Vec<(Box<[u8]>, Option<Dir>)>,
}

impl<'a> FolderCursor<'a> {
    pub fn new(root: &'a Dir) -> Self {
        Self { root, way: Vec::new() }
    }

    /// As [`RelPath::open_parent`]. The folders on the way to the last path must not have been moved or removed.
    pub fn open_parent(&mut self, path: &RelPath) -> io::Result<Dir> {
        let names = || path.split().0.split(|byte| *byte == b'/').filter(|name| !name.is_empty());
        let shared = names().zip(&self.way).take_while(|(name, (known, _))| **name == **known).count();
        self.way.truncate(self.way[..shared].iter().rposition(|(_, dir)| dir.is_some()).map_or(0, |open| open + 1));
        for name in names().skip(self.way.len()) {
            let dir = self.last().open_dir(OsStr::from_bytes(name))?;
            let depth = self.way.len();
            // Two strides stay open, so that going to and fro at the edge of one opens nothing twice.
            if let Some(far) = depth.checked_sub(2 * STRIDE).filter(|far| !far.is_multiple_of(STRIDE)) {
                self.way[far].1 = None;
            }
            self.way.push((name.into(), Some(dir)));
        }
        self.last().reopen()
    }

    fn last(&self) -> &Dir {
        self.way.last().and_then(|(_, dir)| dir.as_ref()).unwrap_or(self.root)
    }
}
