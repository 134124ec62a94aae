//! Decides how commands are confined on this machine, keeps their context current, and says what falls short.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    confine::{self, AllowedPaths, Findings, Protection, Requirement, Restrictions},
    context::{CommandContext, LandlockRules, uses_landlock},
    error::ShellError,
    git_home::{copy_git_settings, secret_patterns},
    hints,
    package_home::copy_package_config,
};
use crate::{
    error::os_message,
    settings::{BadSetting, Confine, Network, SecretsMode, Settings, WriteLogMode},
    workspace::{Workspace, policy::SecretFile},
};

/// The person's git settings and package indexes are read again for a command, unless that was done this recently.
const COPY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct CommandSetup {
    settings: Arc<Settings>,
    workspace: Arc<Workspace>,
    allowed: OnceLock<AllowedPaths>,
    context: Mutex<Option<Arc<CommandContext>>>,
    settings_copied: Mutex<Option<Instant>>,
    secret_files: Mutex<Arc<[SecretFile]>>,
    fence_problem: OnceLock<Option<String>>,
}

impl CommandSetup {
    pub fn new(settings: Arc<Settings>, workspace: Arc<Workspace>) -> Self {
        Self {
            settings,
            workspace,
            allowed: OnceLock::new(),
            context: Mutex::default(),
            settings_copied: Mutex::default(),
            secret_files: Mutex::default(),
            fence_problem: OnceLock::new(),
        }
    }

    /// What the kernel offers, less what has been found not to work so far.
    pub fn protections(&self) -> Vec<Protection> {
        self.protections_with(self.latest_context().as_ref().map(|context| &context.rules))
    }

    fn protections_with(&self, rules: Option<&LandlockRules>) -> Vec<Protection> {
        let findings = Findings {
            widened: rules.map(|rules| rules.widened.clone()).unwrap_or_default(),
            rules_have_no_effect: rules.is_some_and(|rules| rules.have_no_effect),
            fence_problem: self.fence_problem.get().cloned().flatten(),
        };
        confine::protections(&self.settings, confine::kernel_support(), &findings)
    }

    /// Logs each protection that is missing, or refuses to go on without it if the settings say so. Only `require`
    /// pays for probes at the start; otherwise the first command logs what they find.
    pub fn check_protections(&self) -> Result<(), BadSetting> {
        if !self.settings.allow_hosts.is_empty() && self.settings.command_network == Network::On {
            return Err(BadSetting::new("MCP_ALLOW_HOSTS", "it would limit nothing, since MCP_COMMAND_NETWORK is on"));
        }
        self.setting_warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        if self.settings.confine == Confine::Off {
            tracing::warn!("commands are not confined: MCP_CONFINE is off");
            return Ok(());
        }
        let is_required = self.settings.confine == Confine::Require;
        if is_required && self.settings.command_network == Network::Listed {
            self.fence_problem();
        }
        let rules = is_required.then(|| LandlockRules::new(&self.settings, &self.workspace, self.allowed(), None).ok());
        for Protection { promise, remedy, need, .. } in self.protections_with(rules.flatten().as_ref()) {
            let Some(remedy) = remedy else { continue };
            let problem = format!("not in force: {promise} ({remedy})");
            match need {
                Requirement::Required if is_required => return Err(BadSetting::new("MCP_CONFINE", problem)),
                Requirement::Declined => {}
                _ => tracing::warn!("{problem}"),
            }
        }
        Ok(())
    }

    /// What will get in a command's way on this machine, each with its cure.
    pub fn warnings(&self) -> Vec<String> {
        let git =
            hints::git_out_of_reach(&self.settings, &self.workspace).map(|cause| format!("Git will fail: {cause}."));
        let user = self.workspace.user_git_settings();
        let packages = self.workspace.package_config();
        let mut about_settings: Vec<_> =
            user.problems.iter().chain(&packages.problems).map(|problem| format!("{problem}.")).collect();
        if user.signed.contains(&"commit") {
            about_settings.push(COMMITS_ARE_SIGNED.to_owned());
        }
        let moved = self.latest_context().filter(|context| context.home_was_moved).map(|_| HOME_WAS_MOVED.to_owned());
        self.setting_warnings().into_iter().chain(git).chain(about_settings).chain(moved).collect()
    }

    /// The warnings that cost nothing to find.
    fn setting_warnings(&self) -> Vec<String> {
        let settings = &*self.settings;
        let mut warnings = Vec::new();
        for (name, folders) in
            settings.allowed_folders().into_iter().chain([("MCP_GIT_DIR", settings.git_dir.as_slice())])
        {
            let missing = folders.iter().filter(|folder| !folder.exists());
            warnings.extend(
                missing.map(|folder| format!("{name} names {folder:?}, which does not exist (~ is not expanded).")),
            );
        }
        if !settings.allow_hosts.is_empty() && settings.command_network == Network::Off {
            warnings.push("MCP_ALLOW_HOSTS has no effect, since MCP_COMMAND_NETWORK is off.".to_owned());
        }
        if hints::denies_renames(settings) {
            warnings.push(format!("`git mv`, rustc and others will fail: {}.", hints::RENAMES_DENIED));
        }
        warnings
    }

    /// The folder that commands may write and that holds the state folder, if there is one.
    pub fn state_exposed_in(&self) -> Option<PathBuf> {
        match self.latest_context() {
            Some(context) => context.state_exposed_in.clone(),
            None => confine::state_exposed_by_settings(&self.settings, &self.workspace),
        }
    }

    /// Fails where a setting makes a promise that nothing could hold. `offline` overrides the network setting.
    pub fn restrictions(&self, offline: bool) -> Result<Restrictions, ShellError> {
        let confined = self.settings.confine != Confine::Off;
        // Before the server hides its memory, as the probe reads it.
        let fence_problem = (self.settings.command_network == Network::Listed).then(|| self.fence_problem()).flatten();
        let network = match (if offline { Network::Off } else { self.settings.command_network }, fence_problem) {
            (Network::Listed, Some(problem)) => return Err(ShellError::CannotFenceNetwork(problem.clone())),
            (Network::Off, _) if !confine::kernel_support().seccomp && confined => {
                return Err(ShellError::CannotDenyNetwork);
            }
            (Network::Off | Network::Guarded, _) if !confine::kernel_support().seccomp => Network::On,
            (network, _) => network,
        };
        Ok(Restrictions { confined, network, logs_writes: self.settings.write_log == WriteLogMode::On })
    }

    /// The context for a command that starts now. Fails where the settings ask for more than it gives.
    pub fn context(&self) -> Result<Arc<CommandContext>, ShellError> {
        self.workspace.refresh_root()?;
        let mut cached = self.context.lock();
        let context = match cached.as_ref().filter(|cached| cached.is_current(&self.workspace)) {
            Some(context) => Arc::clone(context),
            None => {
                let context = Arc::new(CommandContext::new(&self.settings, &self.workspace, self.allowed())?);
                self.log_findings(&context);
                *self.settings_copied.lock() = None;
                // Once a command has used up the container's processes, no thread for the file tools could be made.
                drop(tokio::task::spawn_blocking(|| {}));
                Arc::clone(cached.insert(context))
            }
        };
        if self.settings.confine == Confine::Require && context.rules.are_wider_than_configured() {
            return Err(ShellError::CannotConfine);
        }
        if self.settings.read_only
            && context.rules.ruleset.is_none()
            && !is_mounted_read_only(self.workspace.root_path())
        {
            return Err(ShellError::CannotKeepReadOnly);
        }
        self.copy_persons_settings(&context);
        Ok(context)
    }

    pub fn set_secret_files(&self, files: Arc<[SecretFile]>) {
        let earlier = std::mem::replace(&mut *self.secret_files.lock(), Arc::clone(&files));
        if earlier != files {
            *self.settings_copied.lock() = None;
        }
    }

    pub fn secret_files(&self) -> Arc<[SecretFile]> {
        Arc::clone(&self.secret_files.lock())
    }

    pub fn latest_context(&self) -> Option<Arc<CommandContext>> {
        self.context.lock().clone()
    }

    fn log_findings(&self, context: &CommandContext) {
        if context.rules.are_wider_than_configured() {
            let files = self.protections_with(Some(&context.rules)).into_iter().find(|each| each.name == "files");
            if let Some(Protection { promise, remedy: Some(remedy), .. }) = files {
                tracing::warn!("not in force: {promise} ({remedy})");
            }
        }
        if context.home_was_moved {
            tracing::warn!("{HOME_WAS_MOVED}");
        }
    }

    fn copy_persons_settings(&self, context: &CommandContext) {
        let mut copied = self.settings_copied.lock();
        if copied.is_some_and(|at| at.elapsed() < COPY_INTERVAL) {
            return;
        }
        let ignored = match self.settings.secrets {
            SecretsMode::Mask => secret_patterns(self.workspace.root_path(), &self.secret_files.lock()),
            SecretsMode::Open => Vec::new(),
        };
        if let Err(error) = copy_git_settings(&context.home, &self.settings, &self.workspace, &ignored)
            && copied.is_none()
        {
            tracing::warn!("commands may lack your git settings: {}", os_message(&error));
        }
        if let Err(error) = copy_package_config(&context.home, &self.workspace)
            && copied.is_none()
        {
            tracing::warn!("commands may lack your package indexes: {}", os_message(&error));
        }
        *copied = Some(Instant::now());
    }

    fn allowed(&self) -> &AllowedPaths {
        self.allowed.get_or_init(|| AllowedPaths::new(&self.settings))
    }

    fn fence_problem(&self) -> Option<&String> {
        self.fence_problem.get_or_init(|| confine::probe_fence().err().map(|error| os_message(&error))).as_ref()
    }

    /// Tries, on a thread that is confined for the purpose, what a plain shell cannot try. Names what was let through.
    pub fn try_denials(&self) -> std::io::Result<Vec<&'static str>> {
        let restrictions = self.restrictions(false).map_err(std::io::Error::other)?;
        confine::try_denials(restrictions, uses_landlock(&self.settings))
    }
}

const COMMITS_ARE_SIGNED: &str = "You sign your commits, and commands have no key, so theirs fail unless they pass \
                                  --no-gpg-sign. `agent-workspace-mcp commit` signs their work with your own git.";

const HOME_WAS_MOVED: &str = "Landlock's rules have no effect in the state folder, as on Docker Desktop's shared \
                              folders, so the commands' HOME is in the temporary folder, where caches do not last.";

fn is_mounted_read_only(path: &Path) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|disk| disk.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY))
}
