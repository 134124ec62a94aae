//! The project folder: resolving a client's path, the path rules, walking, writing, and the state folder.

pub mod autorun_rules;
mod exclusions;
pub mod git;
mod listing;
mod near_miss;
pub mod packages;
mod path_error;
pub mod policy;
mod record_log;
mod remove;
mod resolve;
mod root;
mod seal;
mod spelling;
mod state;
mod state_mark;
mod walk;
pub mod watch;
pub mod write;

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use exclusions::Exclusions;
pub use path_error::{MAX_PATH_BYTES, PathError};
pub use record_log::{NEWER_RECORDS, RecordLog};
pub use resolve::{CONTAINER_ROOT, LastLink, ResolvedPath};
pub use root::RootGone;
pub use seal::SealKey;
pub use state::{CONTAINER_STATE, IN_WORKSPACE_STATE, StateDir, state_home, state_name};
pub use state_mark::StateMount;
pub use walk::{IgnoredPaths, WalkEntry, WalkGaps, WalkScope};

use self::{root::Root, watch::Watcher};
use crate::{
    error::os_message,
    fs::{Dir, host, obey_signal_file},
    settings::{BadSetting, Settings},
};

/// The project folder, and the state folder that goes with it.
#[derive(Debug)]
pub struct Workspace {
    root: Arc<Root>,
    /// Differs from the root's real path when the operator's path passes through a link.
    root_as_given: PathBuf,
    state: Arc<StateDir>,
    watcher: Watcher,
    /// `MCP_GIT_CONFIG`.
    git_config: Option<PathBuf>,
    /// `MCP_GIT_DIR`.
    git_dir: Option<PathBuf>,
    indexes: Arc<git::IndexCache>,
    packages: packages::PackageConfigReader,
}

impl Workspace {
    /// Opens the root. Nothing on disk changes, and no watch is set yet.
    pub fn open(settings: &Settings) -> Result<Self, BadSetting> {
        let bad = |problem: String| BadSetting::new("WORKSPACE_ROOT", problem);
        let given = settings.workspace_root.as_deref().unwrap_or(Path::new("."));
        let root_path = host::real_path(given);
        let root = Root::open(&root_path)
            .map_err(|error| bad(format!("cannot open {}: {}", given.display(), os_message(&error))))?;
        // Desktop clients start servers in one of these, and nobody means to hand over all of it.
        let is_home = || env::home_dir().is_some_and(|home| host::real_path(&home) == root_path);
        if settings.workspace_root.is_none() && (root_path.parent().is_none() || is_home()) {
            return Err(bad(format!("{} is refused as a default; name a project folder", root_path.display())));
        }
        let root = Arc::new(root);
        let state = Arc::new(StateDir::of_workspace(settings, &root));
        if root_path.starts_with(state.path()) {
            return Err(BadSetting::new("MCP_STATE_DIR", "it must not be the workspace or a folder above it"));
        }
        // Another server may be watching for commands that open a secret file.
        obey_signal_file(state.path());
        let root_as_given = std::path::absolute(given).unwrap_or_else(|_| root_path.clone());
        let watcher =
            Watcher::new(Arc::clone(&root), state.inside_workspace(), settings.max_watches.map(|count| count as usize));
        Ok(Self {
            root,
            root_as_given,
            state,
            watcher,
            git_config: settings.git_config.clone(),
            git_dir: settings.git_dir.clone(),
            indexes: Arc::default(),
            packages: packages::PackageConfigReader::new(settings),
        })
    }

    /// The folder that had the root's path at the last [`Self::refresh_root`].
    pub fn root(&self) -> &Dir {
        self.root.dir()
    }

    /// Notices that the root was replaced, as by a new clone, and opens the new folder. It costs one `lstat`.
    pub fn refresh_root(&self) -> Result<(), RootGone> {
        self.root.refresh()
    }

    /// How often the root has been replaced. What was learnt of an earlier one is void.
    pub fn root_generation(&self) -> usize {
        self.root.generation()
    }

    pub fn watcher(&self) -> &Watcher {
        &self.watcher
    }

    /// The root's real path on this machine. Not for tool results.
    pub fn root_path(&self) -> &Path {
        self.root.path()
    }

    /// What the person calls the project. In a container that is the name of the folder or the volume that was mounted.
    pub fn name(&self) -> OsString {
        let source =
            if self.root_path() == Path::new(CONTAINER_ROOT) { host::mount_source(CONTAINER_ROOT) } else { None };
        let path = source.as_deref().unwrap_or(self.root_path());
        // Docker keeps a volume in `NAME/_data`.
        path.iter().rfind(|name| *name != "_data").unwrap_or_default().to_owned()
    }

    pub fn state(&self) -> &Arc<StateDir> {
        &self.state
    }

    /// The person's package indexes, as their files are now.
    pub fn package_config(&self) -> Arc<packages::PackageConfig> {
        self.packages.read()
    }

    /// The person's git settings for this workspace, as their files are now.
    pub fn user_git_settings(&self) -> git::UserGitSettings {
        self.user_git_settings_for(git::RepositoryLayout::around(self.root_path()).as_ref())
    }

    pub fn user_git_settings_for(&self, repository: Option<&git::RepositoryLayout>) -> git::UserGitSettings {
        git::UserGitSettings::read(self.git_config.as_deref(), repository)
    }
}

#[cfg(test)]
mod tests;
