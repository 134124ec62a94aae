//! Finding secrets, by their file, their name and their shape, and masking them.

mod escapes;
mod files;
mod found;
mod known;
mod markers;
mod masked;
mod masker;
mod parse;
mod patches;
mod prefilter;
mod saved;
mod search;
mod shapes;
mod sources;
mod strength;
mod tracker;
mod value;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use files::SecretFileRules;
use markers::MarkerError;
pub use masked::{Maskable, Masked};
pub use masker::{MARKER_START, Masker};
use sources::SecretSources;
use tracker::Tracker;
pub use tracker::{KEY_FILE_BYTES, Thoroughness};

use crate::{
    settings::{BadSetting, SecretsMode, Settings},
    workspace::{Workspace, policy::SecretFile},
};

/// The secrets of one workspace. A value stays known after its file has changed or gone, since diffs still show it.
pub struct Secrets {
    /// `None` where there is no workspace.
    tracker: Option<Tracker>,
    masks: bool,
}

impl Secrets {
    /// Masks nothing, at no cost.
    pub fn off() -> Arc<Self> {
        Arc::new(Self { tracker: None, masks: false })
    }

    /// Reads no file yet.
    pub fn new(workspace: &Arc<Workspace>, settings: &Settings) -> Result<Arc<Self>, BadSetting> {
        let sources =
            SecretSources::new(Arc::clone(workspace), SecretFileRules::new(&settings.secret_files)?, settings);
        let masks = settings.secrets == SecretsMode::Mask;
        Ok(Arc::new(Self { tracker: Some(Tracker::new(sources, settings.pass_env.clone(), masks)), masks }))
    }

    pub fn is_on(&self) -> bool {
        self.masks
    }

    fn masking(&self) -> Option<&Tracker> {
        if self.masks { self.tracker.as_ref() } else { None }
    }

    /// The secrets found so far. Never blocks.
    pub fn known(&self) -> Arc<Masker> {
        self.tracker.as_ref().map(|tracker| Arc::clone(&tracker.masker.read())).unwrap_or_default()
    }

    /// The files found so far that hold a secret. Never blocks. While masking is on, each call's start finds them.
    pub fn known_files(&self) -> Arc<[SecretFile]> {
        self.tracker.as_ref().map(|tracker| Arc::clone(&tracker.files.read())).unwrap_or_default()
    }

    /// As [`Self::known_files`], after looking for new ones, also while masking is off.
    pub fn find_files(&self) -> Arc<[SecretFile]> {
        if let Some(tracker) = self.tracker.as_ref().filter(|tracker| !tracker.is_current(Thoroughness::Quick)) {
            tracker.refresh(Thoroughness::Quick);
        }
        self.known_files()
    }

    /// Every secret file found so far, also one that holds no secret. It waits for a refresh to end.
    pub fn files_by_name(&self) -> Vec<PathBuf> {
        self.tracker.as_ref().map(Tracker::paths).unwrap_or_default()
    }

    /// The hosts that the secret file at the absolute `path` would name with this `content`.
    pub fn hosts_in(&self, path: &Path, content: &[u8]) -> BTreeSet<String> {
        self.tracker.as_ref().and_then(|tracker| tracker.hosts_in(path, content)).unwrap_or_default()
    }

    /// Whether a refresh would find nothing new. Never blocks.
    pub fn is_current(&self, thoroughness: Thoroughness) -> bool {
        self.masking().is_none_or(|tracker| tracker.is_current(thoroughness))
    }

    /// Reads the secret files that have appeared or changed. The first time, that is a walk of the workspace.
    pub fn refresh(&self) -> Arc<Masker> {
        self.refresh_with(Thoroughness::Quick)
    }

    pub fn refresh_with(&self, thoroughness: Thoroughness) -> Arc<Masker> {
        if let Some(tracker) = self.masking() {
            tracker.refresh(thoroughness);
        }
        self.known()
    }

    /// Call before showing a part of the file at `path`, from the root. It covers what no refresh finds: a secret file
    /// in a folder such as `node_modules`, and a private key under any name. `start` is the file's first
    /// [`KEY_FILE_BYTES`], or more.
    pub fn notice(&self, path: &Path, start: &[u8]) -> Arc<Masker> {
        if let Some(tracker) = self.masking() {
            tracker.notice(path, start);
        }
        self.known()
    }

    /// Learns the secrets in content that the secret file at `path` once had.
    pub fn learn(&self, path: &Path, content: &[u8]) -> Arc<Masker> {
        if let Some(tracker) = self.masking() {
            tracker.learn(path, content);
        }
        self.known()
    }

    /// Whether the values in the file at `path` are masked.
    fn masks_file(&self, path: &Path) -> bool {
        self.masking().is_some_and(|tracker| tracker.sources.rules.format_of(path).is_some())
    }

    /// Fails if changing the file at `path` from `before` to `after` would store a marker in a secret's place.
    pub fn check_write(&self, path: &Path, before: &[u8], after: &[u8]) -> Result<(), MarkerError> {
        if !self.masks || memchr::memmem::find(after, MARKER_START.as_bytes()).is_none() {
            return Ok(());
        }
        let [before, after] = [before, after].map(String::from_utf8_lossy);
        self.known().check_content(&before, &after, self.masks_file(path))
    }

    /// Checks that every secret file has been read whole. The error says what has not, and quotes no value.
    pub fn probe(&self) -> Result<(), String> {
        let tracker = self.masking().ok_or("MCP_SECRETS is open")?;
        tracker.refresh(Thoroughness::Full);
        tracker.check()
    }
}
