//! Secret files, the values in them, and masking those values.

mod files;
mod known;
mod masked;
mod masker;
mod parse;
mod prefilter;
mod tracker;

use std::{path::Path, sync::Arc};

use files::SecretFileRules;
pub use masked::{Maskable, Masked};
pub use masker::{MARKER_START, Masker};
use parking_lot::RwLock;
pub use tracker::Thoroughness;
use tracker::Tracker;

use crate::{
    settings::{BadSetting, SecretsMode, Settings},
    workspace::Workspace,
};

/// The secrets of one workspace. A value stays known after its file has changed or gone, since diffs still show it.
pub struct Secrets {
    /// `None` while masking is off.
    tracker: Option<Tracker>,
    /// Apart from the tracker's lock, so that nobody waits for a walk to get it.
    masker: RwLock<Arc<Masker>>,
}

impl Secrets {
    /// Masks nothing, at no cost.
    pub fn off() -> Arc<Self> {
        Arc::new(Self { tracker: None, masker: RwLock::default() })
    }

    /// For a server. It reads no file yet.
    pub fn new(workspace: &Arc<Workspace>, settings: &Settings) -> Result<Arc<Self>, BadSetting> {
        if settings.secrets == SecretsMode::Mask { Self::on(workspace, settings) } else { Ok(Self::off()) }
    }

    /// For a process that shows the person what a server did. Its shell rarely has the server's settings, so unless
    /// `MCP_SECRETS` is given, it masks if a server has masked here.
    pub fn for_viewer(workspace: &Arc<Workspace>, settings: &Settings) -> Result<Arc<Self>, BadSetting> {
        if settings.given("MCP_SECRETS").is_none() && known::is_saved_in(workspace.state()) {
            return Self::on(workspace, settings);
        }
        Self::new(workspace, settings)
    }

    fn on(workspace: &Arc<Workspace>, settings: &Settings) -> Result<Arc<Self>, BadSetting> {
        let rules = SecretFileRules::new(&settings.secret_files)?;
        let passed = settings
            .pass_env
            .iter()
            .flat_map(|name| parse::of_variable(name, &std::env::var(name).unwrap_or_default()));
        let tracker = Tracker::new(Arc::clone(workspace), rules, passed.collect());
        Ok(Arc::new(Self { tracker: Some(tracker), masker: RwLock::default() }))
    }

    pub fn is_on(&self) -> bool {
        self.tracker.is_some()
    }

    /// The secrets found so far. Never blocks.
    pub fn known(&self) -> Arc<Masker> {
        Arc::clone(&self.masker.read())
    }

    /// Whether a refresh would find nothing new. Never blocks.
    pub fn is_current(&self, thoroughness: Thoroughness) -> bool {
        self.tracker.as_ref().is_none_or(|tracker| tracker.is_current(thoroughness))
    }

    /// Reads the secret files that have appeared or changed. The first time, that is a walk of the workspace.
    pub fn refresh(&self) -> Arc<Masker> {
        self.refresh_with(Thoroughness::Quick)
    }

    pub fn refresh_with(&self, thoroughness: Thoroughness) -> Arc<Masker> {
        if let Some(tracker) = &self.tracker {
            tracker.refresh(thoroughness, &self.masker);
        }
        self.known()
    }

    /// Call before showing a part of the file at `path`, from the root. It reads the file only if that is a secret
    /// one, and so covers those that no refresh finds, such as one in `node_modules`.
    pub fn notice(&self, path: &Path) -> Arc<Masker> {
        if let Some(tracker) = &self.tracker {
            tracker.notice(path, &self.masker);
        }
        self.known()
    }

    /// As [`Self::notice`], for content that `path` once had.
    pub fn learn(&self, path: &Path, content: &[u8]) -> Arc<Masker> {
        if let Some(tracker) = &self.tracker {
            tracker.learn(path, content, &self.masker);
        }
        self.known()
    }

    /// Checks that every secret file can be read whole, and that each of its values comes out masked. The error says
    /// what does not, and quotes no value.
    pub fn probe(&self) -> Result<(), String> {
        let tracker = self.tracker.as_ref().ok_or("MCP_SECRETS is open")?;
        tracker.probe(&self.refresh_with(Thoroughness::Full))
    }
}
