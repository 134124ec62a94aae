//! `fleet`: serve many containers.

use std::{io::IsTerminal, process::ExitCode};

use crate::{
    error::Result,
    fleet::{self, Fleet},
    mcp,
    settings::{AuthMode, EngineKind, Settings, Transport},
};

pub fn run(mut settings: Settings) -> Result<ExitCode> {
    // The fleet sets this in each sandbox's pod, whose first process this then is.
    if std::env::var_os(fleet::GATEWAY_VARIABLE).is_some() {
        return super::block_on(fleet::run_gateway())?;
    }
    let dispatcher = Fleet::dispatcher(settings.clone())?;
    if settings.transport == Transport::Stdio && std::io::stdin().is_terminal() {
        eprintln!(
            "Serving sandboxes and waiting for an MCP client to speak on standard input. Ctrl-C ends it.\n\n  \
             Serve over HTTP instead:  agent-workspace-mcp fleet --transport-mode streamable-http\n"
        );
    }
    super::block_on(async {
        let needs_token =
            settings.transport == Transport::StreamableHttp && settings.auth_mode == Some(AuthMode::Bearer);
        if settings.engine == EngineKind::Kubernetes && needs_token && settings.bearer_token.is_none() {
            settings.bearer_token = Some(fleet::cluster_bearer_token(&settings).await?);
        }
        mcp::serve(dispatcher, &settings).await
    })??;
    Ok(ExitCode::SUCCESS)
}
