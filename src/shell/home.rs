//! The commands' private `HOME`: a folder in the state folder, so that caches last between calls.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::{
    fs::{Dir, FileKind, Stat, host},
    workspace::{StateDir, state_name},
};

const HOME_FOLDER: &str = "home";

#[derive(Debug)]
pub struct PrivateHome {
    pub dir: Dir,
    pub path: PathBuf,
    stat: Stat,
}

impl PrivateHome {
    pub fn open(state: &StateDir) -> io::Result<Self> {
        let dir = state.open()?.ensure_dir(HOME_FOLDER, 0o700)?;
        Ok(Self { stat: Stat::of(&dir)?, dir, path: Self::path_in(state) })
    }

    pub fn path_in(state: &StateDir) -> PathBuf {
        state.path().join(HOME_FOLDER)
    }

    /// For when the state folder cannot hold it. Each start for this workspace uses the same one.
    pub fn in_temporary_folder(root: &Path) -> io::Result<Self> {
        let user = rustix::process::getuid().as_raw();
        let path = std::env::temp_dir().join(format!("mcp-{user}-{}", state_name(root)));
        host::create_private_dir(&path)?;
        // Another user could have made it first.
        let stat = Stat::from(rustix::fs::lstat(&path)?);
        if stat.uid != user || stat.kind != FileKind::Dir {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Self::open(&StateDir::at(&path))
    }

    /// False once a command has removed or replaced it.
    pub fn is_intact(&self) -> bool {
        rustix::fs::lstat(&self.path).is_ok_and(|now| self.stat.is_same_file(&now.into()))
    }
}
