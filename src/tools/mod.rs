//! The tools: a folder for each kind of work, a file for each tool, and the registry that lists them.

mod asking;
mod command_record;
mod commands;
mod data;
mod files;
mod history;
mod hooks;
mod news;
mod prompts;
mod protections;
mod recording;
mod registry;
mod resources;
mod role;
mod search;
mod tracking;

use std::{process::ExitCode, sync::Arc};

pub use commands::run_bash::shell_name;
pub use hooks::HOOK_TOOL;
pub use protections::probe_protections;
#[cfg(test)]
pub use registry::REGISTRY;
pub use registry::offered;
use tracking::LingeringCommands;

use crate::dispatch::{self, Dispatcher, Telemetry};
use crate::{
    error::{Failure, Result},
    guard::autorun::Autorun,
    history::{History, HistoryUser},
    settings::Settings,
    shell::Shell,
    workspace::Workspace,
};

/// A call of a workspace tool.
pub type Call = dispatch::Call<WorkspaceContext>;
pub type Tool = dispatch::Tool<WorkspaceContext>;

/// What the workspace tools work on.
pub struct WorkspaceContext {
    pub settings: Arc<Settings>,
    pub workspace: Arc<Workspace>,
    pub shell: Arc<Shell>,
    pub history: History,
    pub autorun: Autorun,
    commands: LingeringCommands,
    prompts: hooks::Prompts,
    open_calls: hooks::OpenCalls,
    inboxes: news::Inboxes,
}

/// Does a worker's part, if this process was started as one.
pub fn run_if_worker() -> Option<ExitCode> {
    data::validate_json_data::run_if_json_worker().or_else(files::run_if_document_worker)
}

impl WorkspaceContext {
    /// Opens the workspace and makes the dispatcher for its tools. Nothing on disk changes yet.
    pub fn dispatcher(settings: Settings) -> Result<Dispatcher<Self>> {
        let settings = Arc::new(settings);
        let workspace = Arc::new(Workspace::open(&settings)?);
        let shell = Arc::new(Shell::new(Arc::clone(&settings), Arc::clone(&workspace))?);
        let telemetry = Telemetry::new(Arc::clone(workspace.state()));
        telemetry.metrics.register_collector(commands::get_sandbox_metrics::Usage);
        let tools = offered(&settings).into_iter().map(news::added_to).collect();
        let history = History::new(Arc::clone(&workspace), Arc::clone(&settings), HistoryUser::Server)?;
        history.check_project()?;
        let autorun = Autorun::new(Arc::clone(&workspace), Arc::clone(&settings), Arc::clone(history.writers()));
        let (commands, inboxes) = (LingeringCommands::default(), news::Inboxes::default());
        let (prompts, open_calls) = Default::default();
        role::dispatcher(
            Self { settings, workspace, shell, history, autorun, commands, inboxes, prompts, open_calls },
            telemetry,
            tools,
        )
    }
}

impl Call {
    pub fn settings(&self) -> &Settings {
        &self.context().settings
    }

    pub fn workspace(&self) -> &Workspace {
        &self.context().workspace
    }

    pub fn shell(&self) -> &Arc<Shell> {
        &self.context().shell
    }

    pub fn history(&self) -> &History {
        &self.context().history
    }

    pub fn autorun(&self) -> &Autorun {
        &self.context().autorun
    }

    /// Refuses `size` bytes of `what` if they are over the write limit.
    fn check_size(&self, what: &str, size: usize, hint: &str) -> Result<()> {
        let limit = self.settings().max_write_bytes;
        if size as u64 <= limit {
            return Ok(());
        }
        Err(Failure::new(format!(
            "{what} is too large: {size} bytes, and the limit is {limit} (MAX_WRITE_SIZE_BYTES)."
        ))
        .hint(hint))
    }
}
