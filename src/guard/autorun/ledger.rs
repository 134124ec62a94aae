//! The folder `autorun` in the state folder: the baseline, the held changes, and the person's commits.
//!
//! Servers and the terminal share it under its lock. Each file is CBOR, sealed if the state folder has a key, and is
//! replaced whole.

use std::{
    ffi::OsString,
    io::{self, Read, Write},
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::entry::{Baseline, WatchedDiff, WatchedPath};
use crate::{
    fs::{Dir, FileLock},
    workspace::{SealKey, StateDir},
};

const FOLDER: &str = "autorun";
const BASELINE: &str = "baseline";
/// Of the empty file that a server of an earlier release left if it was killed while something ran.
const RUNNING_PREFIX: &str = "running-";
pub const HELD_PREFIX: &str = "held-";
const LEDGER_LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// A change that was put back, and waits for the person.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HeldChange {
    pub id: String,
    /// Seconds since 1970.
    pub time: i64,
    /// The tool and its command or path, or else who may have made it.
    pub cause: String,
    pub files: Vec<WatchedDiff>,
    /// The server's `MCP_GIT_DIR`.
    pub(super) git_dir: Option<OsString>,
}

impl HeldChange {
    /// A file that is written again while it is being put back is kept as it was last written.
    pub(super) fn add(&mut self, diff: &WatchedDiff) {
        self.files.retain(|file| file.path != diff.path);
        self.files.push(diff.clone());
    }
}

/// Of one repository. The ids are in hex.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct KnownCommits {
    /// What the person's refs have pointed to, newest first.
    pub persons: Vec<String>,
    /// What the refs pointed to at the last look.
    pub seen: Vec<String>,
    /// Whether a writer made it, in a subfolder.
    pub is_cloned: bool,
}

fn commits_name(git_folder: &WatchedPath) -> String {
    format!("commits-{}", &blake3::hash(git_folder.0.as_encoded_bytes()).to_hex()[..32])
}

/// The folder, while this thread alone, of all processes, has it.
pub struct Ledger {
    dir: Dir,
    key: Option<SealKey>,
    _lock: FileLock,
}

impl Ledger {
    pub fn open(state: &StateDir) -> io::Result<Self> {
        let key = state.seal_key()?;
        let dir = state.open()?.own_folder(FOLDER)?;
        Ok(Self { _lock: dir.lock(LEDGER_LOCK_TIMEOUT)?, dir, key })
    }

    /// Makes nothing.
    pub fn exists(state: &StateDir) -> bool {
        state.path().join(FOLDER).symlink_metadata().is_ok()
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let bytes = self.read_bytes(name)?;
        let Some(key) = &self.key else { return ciborium::from_reader(&bytes[..]).ok() };
        if let Some(plain) = key.open(&bytes) {
            return ciborium::from_reader(&plain[..]).ok();
        }
        let value = ciborium::from_reader(&bytes[..]).ok()?;
        self.seal_old_files(key);
        Some(value)
    }

    fn read_bytes(&self, name: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.dir.open_file(name).ok()?.0.read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// An earlier version kept plain copies in the workspace too, and `.envrc` or `.mcp.json` may hold a secret.
    fn seal_old_files(&self, key: &SealKey) {
        for name in self.names(HELD_PREFIX).iter().map(String::as_str).chain([BASELINE]) {
            if let Some(plain) = self.read_bytes(name).filter(|bytes| key.open(bytes).is_none()) {
                let _ = self.write_bytes(name, &plain, true);
            }
        }
    }

    fn write(&self, name: &str, value: &impl Serialize, durably: bool) -> io::Result<()> {
        let mut plain = Vec::new();
        ciborium::into_writer(value, &mut plain).map_err(io::Error::other)?;
        self.write_bytes(name, &plain, durably)
    }

    fn write_bytes(&self, name: &str, plain: &[u8], durably: bool) -> io::Result<()> {
        let sealed = self.key.as_ref().map(|key| key.seal(plain)).transpose()?;
        let mut staged = self.dir.stage(0o600)?;
        staged.file.write_all(sealed.as_deref().unwrap_or(plain))?;
        if durably {
            staged.file.sync_data()?;
        }
        staged.inherit_from_folder(0o600);
        staged.replace(name)?;
        if durably { self.dir.sync() } else { Ok(()) }
    }

    pub fn baseline(&self) -> Option<Baseline> {
        self.read(BASELINE)
    }

    pub fn save_baseline(&self, baseline: &Baseline) -> io::Result<()> {
        self.write(BASELINE, baseline, false)
    }

    /// So that a stale one is not taken for the present.
    pub fn remove_baseline(&self) {
        let _ = self.dir.remove_file(BASELINE);
    }

    pub fn commits(&self, git_folder: &WatchedPath) -> Option<KnownCommits> {
        self.read(&commits_name(git_folder))
    }

    pub fn save_commits(&self, git_folder: &WatchedPath, commits: &KnownCommits) -> io::Result<()> {
        self.write(&commits_name(git_folder), commits, false)
    }

    pub fn remove_commits(&self, git_folder: &WatchedPath) {
        let _ = self.dir.remove_file(commits_name(git_folder));
    }

    /// Tries the writing that keeping a change takes.
    pub fn probe(&self) -> io::Result<()> {
        self.write("probe", &(), false)?;
        self.dir.remove_file("probe")
    }

    fn names(&self, prefix: &str) -> Vec<String> {
        let names = self.dir.entries().unwrap_or_default().into_iter().filter_map(|(name, _)| name.into_string().ok());
        names.filter(|name| name.starts_with(prefix)).collect()
    }

    /// Oldest first.
    pub fn held_changes(&self) -> Vec<HeldChange> {
        let mut changes: Vec<HeldChange> = self.names(HELD_PREFIX).iter().filter_map(|name| self.read(name)).collect();
        changes.sort_by(|one, other| (one.time, &one.id).cmp(&(other.time, &other.id)));
        changes
    }

    /// Takes the id with or without its prefix.
    pub fn held_change(&self, id: &str) -> Option<HeldChange> {
        let name = format!("{HELD_PREFIX}{}", id.trim().trim_start_matches(HELD_PREFIX));
        self.read::<HeldChange>(&name).filter(|change| change.id == name)
    }

    /// Returns once it would survive a power cut, since it is about to be the only copy.
    pub fn keep(&self, change: &HeldChange) -> io::Result<()> {
        self.write(&change.id, change, true)
    }

    pub fn remove(&self, change: &HeldChange) -> io::Result<()> {
        self.dir.remove_file(&change.id)
    }

    pub fn has_old_marks(&self) -> bool {
        !self.names(RUNNING_PREFIX).is_empty()
    }

    pub fn remove_old_marks(&self) {
        for name in self.names(RUNNING_PREFIX) {
            let _ = self.dir.remove_file(name);
        }
    }
}
