//! The state folder: the log, the history, job output and the commands' home.

use std::{
    env,
    io::{self, Write},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{root::Root, seal::SealKey};
use crate::{
    fs::{Dir, Stat, host},
    settings::{self, Settings},
};

/// Where a container's state folder is mounted.
pub const CONTAINER_STATE: &str = "/state";

/// The state folder's name inside the workspace, for a container that has no other place for it.
pub const IN_WORKSPACE_STATE: &str = ".mcp";

/// Made on first use, so that starting the server changes nothing, and made again if a command destroys it.
#[derive(Debug)]
pub struct StateDir {
    path: PathBuf,
    /// The workspace's root and the way from there, when commands can reach the folder and plant links on the way.
    inside: Option<(Arc<Root>, PathBuf)>,
    opened: Mutex<Option<(Arc<Dir>, Stat)>>,
    /// The key last seen. A folder that is made again gets it back, since history writes its files back as they were.
    last_key: Mutex<Option<SealKey>>,
}

impl StateDir {
    /// A state folder that belongs to no workspace.
    pub fn at(path: &Path) -> Self {
        Self { path: host::real_path(path), inside: None, opened: Mutex::default(), last_key: Mutex::default() }
    }

    pub(super) fn of_workspace(settings: &Settings, root: &Arc<Root>) -> Self {
        let root_path = root.path();
        let chosen = settings.state_dir.clone().unwrap_or_else(|| default_path(settings, root_path));
        let chosen = std::path::absolute(&chosen).unwrap_or(chosen);
        // A link that an earlier command left inside the workspace must not move the folder out of it.
        let plainly_inside = chosen.starts_with(root_path) && chosen.iter().all(|name| name != "..");
        let path = if plainly_inside { chosen } else { host::real_path(&chosen) };
        let inside = path.strip_prefix(root_path).ok().map(|way| (Arc::clone(root), way.to_owned()));
        Self { path, inside, opened: Mutex::default(), last_key: Mutex::default() }
    }

    /// The path on this machine. Not for tool results.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder's path from the workspace's root, if it lies in the workspace.
    pub fn inside_workspace(&self) -> Option<&Path> {
        self.inside.as_ref().map(|(_, way)| way.as_path())
    }

    /// The folder as it is now. The handle is the same `Arc` for as long as the folder is the same one.
    pub fn open(&self) -> io::Result<Arc<Dir>> {
        let mut opened = self.opened.lock();
        if let Some((dir, stat)) = &*opened
            && rustix::fs::lstat(&self.path).is_ok_and(|now| stat.is_same_file(&now.into()))
        {
            return Ok(Arc::clone(dir));
        }
        let dir = Arc::new(self.create()?);
        *opened = Some((Arc::clone(&dir), Stat::of(&dir)?));
        Ok(dir)
    }

    /// The key for whatever may hold a secret. Only a folder that lies in the workspace, or once did, has one.
    pub fn seal_key(&self) -> io::Result<Option<SealKey>> {
        let (dir, mut last_key) = (self.open()?, self.last_key.lock());
        *last_key = match SealKey::find_in(&dir)? {
            None if self.inside.is_some() => Some(last_key.clone().map_or_else(SealKey::random, Ok)?.keep_in(&dir)?),
            found => found,
        };
        Ok(last_key.clone())
    }

    fn create(&self) -> io::Result<Dir> {
        let Some((root, way)) = &self.inside else {
            host::create_private_dir(&self.path)?;
            return Dir::open_ambient(&self.path);
        };
        root.refresh().map_err(io::Error::other)?;
        let dir = way.iter().try_fold(root.dir().reopen()?, |dir, name| dir.ensure_dir(name, 0o700))?;
        if let Ok(mut ignore) = dir.create_new(".gitignore", 0o644) {
            ignore.write_all(b"*\n")?;
        }
        Ok(dir)
    }
}

/// The folder that holds the default state folder of every workspace, and of the fleet.
pub fn state_home() -> PathBuf {
    let xdg = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let home = || env::home_dir().filter(|home| home.parent().is_some() && home.is_dir());
    match xdg.or_else(|| Some(home()?.join(".local/state"))) {
        Some(folder) => folder.join(env!("CARGO_PKG_NAME")),
        None => temporary_state(),
    }
}

/// A name that is readable, and differs for any two workspaces.
pub fn state_name(root_path: &Path) -> String {
    let name = root_path.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    format!("{name}-{}", &blake3::hash(root_path.as_os_str().as_bytes()).to_hex()[..12])
}

fn temporary_state() -> PathBuf {
    env::temp_dir().join(format!("{}-{}", env!("CARGO_PKG_NAME"), rustix::process::getuid().as_raw()))
}

fn default_path(settings: &Settings, root_path: &Path) -> PathBuf {
    if !settings::in_container() {
        return state_home().join(state_name(root_path));
    }
    let device = |path: &str| Path::new(path).metadata().ok().map(|metadata| metadata.dev());
    if device(CONTAINER_STATE).is_some_and(|state| Some(state) != device("/")) {
        PathBuf::from(CONTAINER_STATE)
    } else if !settings.read_only && rustix::fs::access(root_path, rustix::fs::Access::WRITE_OK).is_ok() {
        root_path.join(IN_WORKSPACE_STATE)
    } else {
        temporary_state()
    }
}
