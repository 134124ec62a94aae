//! The workspace's root folder, which the person may delete and make again while the server runs.

use std::{
    io, iter,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use rustix::io::Errno;

use crate::{
    error::Failure,
    fs::{Dir, Stat},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("The workspace folder was deleted or moved.")]
pub struct RootGone;

impl From<RootGone> for Failure {
    fn from(gone: RootGone) -> Self {
        Self::new(gone).hint("Ask the user to put it back. In a container, the server must then be started again.")
    }
}

#[derive(Debug)]
pub(super) struct Root {
    path: PathBuf,
    first: RootHandle,
}

/// One folder that has had the root's path. It stays open: calls may still use it, and its inode number stays its own.
#[derive(Debug)]
struct RootHandle {
    dir: Arc<Dir>,
    stat: Stat,
    replaced_by: OnceLock<Box<RootHandle>>,
}

impl RootHandle {
    fn new(dir: Dir) -> io::Result<Self> {
        Ok(Self { stat: Stat::of(&dir)?, dir: Arc::new(dir), replaced_by: OnceLock::new() })
    }
}

impl Root {
    /// `path` is a real path.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { first: RootHandle::new(Dir::open_ambient(path)?)?, path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn dir(&self) -> &Arc<Dir> {
        &self.current().dir
    }

    pub fn generation(&self) -> usize {
        self.handles().count() - 1
    }

    /// Opens the folder that now has the root's path, if that is another one.
    pub fn refresh(&self) -> Result<(), RootGone> {
        let current = self.current();
        match rustix::fs::lstat(&self.path).map(Stat::from) {
            // A deleted folder keeps its path where it is mounted. Some file systems never count a folder's links.
            Ok(now) if now.links == 0 && current.stat.links > 0 => Err(RootGone),
            Ok(now) if now.is_same_file(&current.stat) => Ok(()),
            Ok(_) | Err(Errno::NOENT | Errno::NOTDIR) => {
                let found = self.open_without_links().and_then(RootHandle::new).map_err(|_| RootGone)?;
                current.replaced_by.get_or_init(|| Box::new(found));
                Ok(())
            }
            // The way there cannot be searched, but the handle still works.
            Err(_) => Ok(()),
        }
    }

    /// Where commands can write a folder above the root, one could leave a link to anywhere in its place.
    fn open_without_links(&self) -> io::Result<Dir> {
        Dir::open_ambient(Path::new("/"))?.open_dir_beneath(self.path.strip_prefix("/").unwrap_or(&self.path))
    }

    fn current(&self) -> &RootHandle {
        self.handles().last().unwrap_or(&self.first)
    }

    fn handles(&self) -> impl Iterator<Item = &RootHandle> {
        iter::successors(Some(&self.first), |handle| handle.replaced_by.get().map(Box::as_ref))
    }
}
