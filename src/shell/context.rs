//! What all commands share: their home, their variables and their Landlock rules.

use std::{
    ffi::OsStr,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    confine::{self, AccessLevel, AllowedPaths, Grants, WidenedRule},
    environment::{self, Environment},
    error::ShellError,
    home::PrivateHome,
    supervisor::WritePolicy,
    temporary::TemporaryFolder,
};
use crate::{
    fs::Stat,
    settings::{self, Confine, Settings},
    workspace::Workspace,
};

#[derive(Debug)]
pub struct CommandContext {
    pub home: Arc<PrivateHome>,
    /// Landlock's rule for the home in the state folder had no effect, so this one is in the temporary folder.
    pub home_was_moved: bool,
    pub temporary: TemporaryFolder,
    pub environment: Environment,
    pub rules: LandlockRules,
    pub write_policy: WritePolicy,
    /// The folder that commands may write and that holds the state folder, if there is one.
    pub state_exposed_in: Option<PathBuf>,
    root_generation: usize,
}

#[derive(Debug, Default)]
pub struct LandlockRules {
    pub ruleset: Option<Arc<OwnedFd>>,
    pub widened: Vec<WidenedRule>,
    /// There is no ruleset, because none let commands use the folders that they need.
    pub have_no_effect: bool,
    /// What each granted path led to. A rule binds to that inode, not to the path.
    granted: Vec<(PathBuf, Option<(u64, u64)>)>,
}

/// Whether the settings ask for Landlock, and the kernel has it.
pub fn uses_landlock(settings: &Settings) -> bool {
    settings.confine != Confine::Off && confine::kernel_support().landlock > 0
}

impl CommandContext {
    /// Makes the home if it is missing, and tries the rules on it and on the workspace.
    pub fn new(settings: &Settings, workspace: &Workspace, allowed: &AllowedPaths) -> Result<Self, ShellError> {
        let (root, root_generation) = (workspace.root_path(), workspace.root_generation());
        let state = Some(workspace.state()).filter(|state| !(settings.read_only && state.inside_workspace().is_some()));
        let mut home = match state.and_then(|state| PrivateHome::open(state).ok()) {
            Some(home) => home,
            None => PrivateHome::in_temporary_folder(root)?,
        };
        let mut rules = LandlockRules::new(settings, workspace, allowed, Some(&home))?;
        // A rule above the home would open the state folder. Moving the home gives up nothing.
        let home_was_moved =
            rules.ruleset.as_ref().is_some_and(|ruleset| confine::is_denied(ruleset, &home.path, AccessLevel::All));
        if home_was_moved {
            home = PrivateHome::in_temporary_folder(root)?;
            rules = LandlockRules::new(settings, workspace, allowed, Some(&home))?;
        }
        if rules.ruleset.is_none() {
            confine::hide_from_commands();
        }
        let state_exposed_in = confine::state_exposed_by_settings(settings, workspace).or_else(|| match &rules {
            LandlockRules { ruleset: None, .. } => Some("/".into()),
            LandlockRules { widened, .. } => widened
                .iter()
                .find(|rule| rule.is_writable && workspace.state().path().starts_with(&rule.folder))
                .map(|rule| rule.folder.clone()),
        });
        if workspace.state().inside_workspace().is_none() {
            confine::mark_state_exposed(workspace.state(), state_exposed_in.as_deref());
        }
        // The image's own home is read-only, so there even unconfined commands need this one.
        let private = (settings.confine != Confine::Off || settings::in_container()).then_some(&home);
        let mut environment = environment::for_commands(settings, root, private);
        let temporary = TemporaryFolder::choose(settings, root, &home);
        if private.is_some() && (settings.read_only || !environment.contains_key(OsStr::new("TMPDIR"))) {
            environment.insert("TMPDIR".into(), temporary.path.clone().into());
        }
        let write_policy = WritePolicy::new(settings, workspace, &home, allowed);
        Ok(Self {
            home: Arc::new(home),
            home_was_moved,
            temporary,
            environment,
            rules,
            write_policy,
            state_exposed_in,
            root_generation,
        })
    }

    /// False once the workspace, the home or a granted path has been replaced.
    pub fn is_current(&self, workspace: &Workspace) -> bool {
        self.root_generation == workspace.root_generation()
            && self.home.is_intact()
            && self.temporary.is_intact()
            && self.rules.granted.iter().all(|(path, then)| inode_at(path) == *then)
    }
}

impl LandlockRules {
    /// The narrowest rules under which a command can use the workspace and the folders that the settings name.
    /// Empty without Landlock.
    pub fn new(
        settings: &Settings,
        workspace: &Workspace,
        allowed: &AllowedPaths,
        home: Option<&PrivateHome>,
    ) -> Result<Self, ShellError> {
        if !uses_landlock(settings) {
            return Ok(Self::default());
        }
        let mut grants = Grants::new(settings, workspace, allowed);
        grants.opened.extend(home.map(|home| (&home.dir, AccessLevel::All)));
        let with_inode = |path: &PathBuf| (path.clone(), inode_at(path));
        let existing = grants.by_path.iter().map(|(path, _)| with_inode(path)).filter(|(_, inode)| inode.is_some());
        let granted = existing.chain(allowed.given().map(with_inode)).collect();

        // On some mounts, such as Docker Desktop's shared folders, only a rule above the mount has an effect.
        let most = if settings.read_only { AccessLevel::Read } else { AccessLevel::Shared };
        let named = std::mem::take(&mut grants.named).into_iter().map(|(folder, level)| (folder, level.min(most)));
        let (mut ruleset, mut widened) = (confine::ruleset(&grants)?, Vec::new());
        for (needed, level) in [(workspace.root_path().to_owned(), most)].into_iter().chain(named) {
            let (mut above, mut opened) = (needed.ancestors().enumerate().skip(1), None);
            while confine::is_denied(&ruleset, &needed, level) {
                opened = above.next();
                let Some((_, folder)) = opened else {
                    return Ok(Self { have_no_effect: true, granted, ..Self::default() });
                };
                grants.by_path.push((folder.to_owned(), level));
                ruleset = confine::ruleset(&grants)?;
            }
            widened.extend(opened.map(|(levels, folder)| WidenedRule {
                folder: folder.to_owned(),
                levels,
                is_for_workspace: needed == workspace.root_path(),
                is_writable: level > AccessLevel::Read,
            }));
        }
        Ok(Self { ruleset: Some(Arc::new(ruleset)), widened, have_no_effect: false, granted })
    }

    /// True also where there are none, because none had an effect.
    pub fn are_wider_than_configured(&self) -> bool {
        self.have_no_effect || !self.widened.is_empty()
    }
}

fn inode_at(path: &Path) -> Option<(u64, u64)> {
    rustix::fs::stat(path).ok().map(Stat::from).map(|stat| (stat.device, stat.inode))
}
