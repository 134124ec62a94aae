//! `allow`: adds a host that commands may reach.

use std::process::ExitCode;

use super::project;
use crate::{
    error::Result,
    messages::{Content, Messages},
    settings::Settings,
    shell::{
        network::{ALLOWED_HOSTS_FILE, allow_host},
        state_exposed_in,
    },
};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// `example.com` (ports 80 and 443), `*.example.com`, or either or an address with `:PORT`
    host: String,
}

pub fn run(mut settings: Settings, arguments: &Arguments) -> Result<ExitCode> {
    let workspace = project::open(&mut settings)?;
    let pattern = allow_host(&settings, &workspace, &arguments.host)?;
    Messages(workspace.state()).announce(Content::Allowed { host: pattern.to_string() });
    super::print(&format!(
        "Commands in {} may now reach {pattern}.\n\
         To take that back, delete its line in {}.",
        workspace.root_path().display(),
        workspace.state().path().join(ALLOWED_HOSTS_FILE).display(),
    ));
    if state_exposed_in(&settings, &workspace).is_some() {
        super::print("Commands can write that file, so it does not count under MCP_COMMAND_NETWORK=listed.");
    }
    Ok(ExitCode::SUCCESS)
}
