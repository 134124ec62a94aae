//! A configuration that runs this very binary.

use super::{
    clients::ServerCommand,
    draft::{Draft, allowed_folders, own_binary, path_text},
    options::ServerOptions,
    outer_git, packages,
};
use crate::{
    error::{Failure, Result},
    fs::host,
    settings::{self, Network, Settings},
    workspace::Workspace,
};

pub fn server(settings: &Settings, arguments: &ServerOptions, draft: &mut Draft) -> Result<ServerCommand> {
    if settings::in_container() {
        return Err(Failure::new("--local names this binary, which only exists inside this container.")
            .hint("Leave --local out, or install the binary on the host."));
    }
    match arguments.network.as_deref() {
        None => {}
        Some("none") => draft.set("MCP_COMMAND_NETWORK", Network::Off.to_string()),
        Some(_) => return Err(Failure::new("With --local, --network can only be none.")),
    }
    let workspace = Workspace::open(settings)?;
    draft.set("MCP_STATE_DIR", path_text(workspace.state().path())?);
    for (name, folders) in allowed_folders(settings)? {
        draft.set(name, folders.join(":"));
    }
    if let Some(repository) = outer_git::find(settings, arguments, workspace.root_path(), draft) {
        draft.set("MCP_GIT_DIR", path_text(&repository.git_dir)?);
    }
    if let Some(given) = &settings.git_config {
        draft.set("MCP_GIT_CONFIG", path_text(&if given.exists() { host::real_path(given) } else { given.clone() })?);
    }
    packages::pass_locations(settings, draft)?;
    // Clients start servers with few variables. A bare PATH would hide the person's toolchains, and the others say
    // where their git settings are.
    for name in ["PATH", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"] {
        if let Ok(value) = std::env::var(name) {
            draft.set(name, value);
        }
    }
    Ok(ServerCommand {
        command: own_binary()?,
        args: vec!["--workspace".to_owned(), path_text(workspace.root_path())?],
        env: draft.variables.iter().map(|(name, value)| ((*name).to_owned(), value.as_str().into())).collect(),
        forwarded: draft.forwarded.clone(),
    })
}
