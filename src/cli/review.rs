//! `review`: serves the review page on loopback.

use std::{net::Ipv4Addr, process::ExitCode};

use tokio::net::TcpListener;

use super::project;
use crate::{
    error::{Failure, Result, os_message},
    mcp,
    review::{Launcher, ReviewServer, SINCE_LAST_REVIEW},
    settings::{self, Settings},
    shell,
};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Where to start: a change, a snapshot, an age such as 2h, or the last accept
    #[arg(long, value_name = "X", default_value = SINCE_LAST_REVIEW)]
    since: String,
    /// Only this agent's changes; `history` lists the ids
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
}

pub fn run(mut settings: Settings, Arguments { since, agent, no_open }: Arguments) -> Result<ExitCode> {
    let workspace = project::open(&mut settings)?;
    let (state, in_container) = (workspace.state().clone(), settings::in_container());
    let is_state_private = shell::state_exposed_in(&settings, &workspace).is_none();
    // A container's port must be known beforehand, to be published, and only its outer address can be.
    let port = if in_container || settings.given("MCP_PORT").is_some() { settings.port } else { 0 };
    let interface = if in_container { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
    let server = ReviewServer::new(settings, workspace, since, agent.as_deref())?;
    super::block_on(async {
        let failed = |error| Failure::io("listen on port", port, &error).hint("Choose another with --port.");
        let socket = TcpListener::bind((interface, port)).await.map_err(failed)?;
        let (port, stop) = (socket.local_addr().map_err(failed)?.port(), mcp::stop_signal()?);
        super::print(&server.address(port));
        let opened = match (no_open || in_container, is_state_private) {
            (true, _) => Err("Open that address in a browser.".to_owned()),
            (_, false) => {
                Err("Open that address yourself: commands could learn it from a browser's command line.".to_owned())
            }
            _ => Launcher::open(&state, port)
                .map_err(|error| format!("Open that address; no browser started ({}).", os_message(&error))),
        };
        match opened {
            Ok(launcher) => {
                server.expect(launcher);
                eprintln!(
                    "Your browser is opening it; if that fails, open the address yourself. Ctrl-C ends the page."
                );
            }
            Err(advice) => eprintln!("{advice} Ctrl-C ends the page."),
        }
        server.serve(socket, stop).await;
        Ok(ExitCode::SUCCESS)
    })?
}
