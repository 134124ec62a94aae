//! No subcommand: serve the workspace.

use std::{io::IsTerminal, process::ExitCode};

use crate::{
    error::Result,
    mcp, review,
    settings::{Settings, Transport},
    tools::WorkspaceContext,
};

pub fn run(settings: Settings) -> Result<ExitCode> {
    let app = review::app(&settings);
    let dispatcher = WorkspaceContext::dispatcher(settings)?.with_app(app);
    super::logging::mask_with(dispatcher.secrets());
    let context = std::sync::Arc::clone(&dispatcher.context);
    context.shell.check_protections()?;
    let root = context.workspace.root_path();
    if context.settings.transport == Transport::Stdio && std::io::stdin().is_terminal() {
        eprintln!(
            "Serving {} and waiting for an MCP client to speak on standard input. Ctrl-C ends it.\n\n  \
             Connect a client:  agent-workspace-mcp install\n  \
             Try a tool:        agent-workspace-mcp call list_directory\n",
            root.display()
        );
    }
    super::block_on(mcp::serve(dispatcher, &context.settings))??;
    Ok(ExitCode::SUCCESS)
}
