//! The server's role when it serves one workspace.

use std::sync::Arc;

use super::{Tool, WorkspaceContext, hooks, prompts::PROMPTS, resources::RESOURCES};
use crate::{
    dispatch::{Dispatcher, Prompt, Resource, ServerRole, Telemetry},
    error::Result,
    guard::secrets::Secrets,
    settings::Toolset,
};

/// The dispatcher for `tools`, with the masking and the reply limit that the settings ask for.
pub(super) fn dispatcher(
    context: WorkspaceContext,
    telemetry: Arc<Telemetry>,
    tools: Vec<Tool>,
) -> Result<Dispatcher<WorkspaceContext>> {
    let secrets = Secrets::new(&context.workspace, &context.settings)?;
    let max_reply_bytes = context.settings.max_reply_bytes.get();
    let dispatcher = Dispatcher::new(Arc::new(context), telemetry, tools).with_hook_tool(hooks::tool());
    Ok(dispatcher.with_secrets(secrets).with_max_reply_bytes(max_reply_bytes))
}

impl ServerRole for WorkspaceContext {
    const RESOURCES: &[Resource<Self>] = RESOURCES;
    const PROMPTS: &[Prompt<Self>] = PROMPTS;

    fn instructions(&self) -> String {
        let writes = !self.settings.read_only;
        let lines = [
            (
                true,
                "A real project folder to work in. Paths are relative to its root. Lines in [brackets] after a result are the server's notes.",
            ),
            (!writes, "It is read-only."),
            (
                writes && self.settings.offers(Toolset::Core),
                "Change a file with search_and_replace, quoting just enough to be unique; write_file is for new files.",
            ),
            (
                self.settings.offers(Toolset::Core) && self.settings.offers(Toolset::Jobs),
                "Start servers and long work with background=true, then use poll_job.",
            ),
            (
                writes && self.settings.offers(Toolset::History),
                "undo_change takes back a change, a command's side effects included; create_state_snapshot marks a state to return to.",
            ),
        ];
        lines.into_iter().filter_map(|(applies, line)| applies.then_some(line)).collect::<Vec<_>>().join(" ")
    }

    fn is_busy(&self) -> bool {
        self.shell.is_busy()
    }

    async fn shut_down(&self) {
        self.shell.shut_down().await;
        self.commands.conclude_ended();
        self.open_calls.shut_down(self);
        self.prompts.shut_down(self.history.writers());
        self.autorun.shut_down();
    }
}
