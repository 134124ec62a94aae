//! `config`: prints a client configuration that works as pasted. What the person should know goes to stderr.

mod clients;
mod docker;
mod draft;
mod local;
mod options;
mod outer_git;
mod packages;

use std::{process::ExitCode, time::Duration};

use clients::Client;
use draft::Draft;
pub use options::Arguments;

use crate::{
    error::{Failure, Result},
    limits::MAX_TIMEOUT,
    settings::{BadSetting, Network, Settings},
    shell::network,
};

/// Leaves room, within a client's 60 seconds, for the history's scans before and after a command.
const REPLY_WITHIN_SECONDS: &str = "38";
const TIMEOUT_MARGIN: Duration = Duration::from_secs(60);

/// Claude Desktop drops a result of more than 1 MB.
const CLAUDE_DESKTOP_MAX_REPLY_BYTES: &str = "1000000";

const PROXY_VARIABLES: [&str; 8] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"];

pub fn run(settings: &Settings, arguments: &Arguments) -> Result<ExitCode> {
    let (client, mut draft) = (arguments.client, Draft::new(settings));
    if client.has_fixed_timeout() {
        draft.set_default("MCP_REPLY_WITHIN", REPLY_WITHIN_SECONDS);
    }
    if client == Client::ClaudeDesktop {
        draft.set_default("MCP_MAX_REPLY_BYTES", CLAUDE_DESKTOP_MAX_REPLY_BYTES);
    }
    forward_passed_variables(settings, &mut draft)?;
    packages::pass_variables(&mut draft);
    add_network(settings, arguments, &mut draft)?;
    draft.advice.extend(client.forwarding_advice(&draft.forwarded));

    let server = match arguments.local {
        true => local::server(settings, arguments, &mut draft)?,
        false => docker::server(settings, arguments, &mut draft)?,
    };
    client.check_literal(&server)?;
    super::print(&client.render(server, settings.command_timeout.max(MAX_TIMEOUT) + TIMEOUT_MARGIN));
    eprintln!("\n{}", client.destination());
    draft.advice.iter().for_each(|advice| eprintln!("\n{advice}"));
    Ok(ExitCode::SUCCESS)
}

fn forward_passed_variables(settings: &Settings, draft: &mut Draft) -> Result<()> {
    let is_name = |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    // The message repeats nothing: `NAME=value` is the likely mistake.
    if !settings.pass_env.iter().all(is_name) {
        return Err(BadSetting::new("MCP_PASS_ENV", "expected names of variables, without their values").into());
    }
    draft.forwarded.clone_from(&settings.pass_env);
    Ok(())
}

fn add_network(settings: &Settings, arguments: &Arguments, draft: &mut Draft) -> Result<()> {
    network::check_settings(settings)?;
    let has_host_list = settings.given("MCP_ALLOW_HOSTS").is_some();
    let is_offline = arguments.network.as_deref() == Some("none");
    if has_host_list && (is_offline || matches!(settings.command_network, Network::On | Network::Off)) {
        return Err(Failure::new("--allow-hosts needs a network on which only the listed hosts are reached.")
            .hint("Leave out --network none and --command-network."));
    }
    // As a variable, an empty list would count as none given.
    if has_host_list && settings.allow_hosts.is_empty() && settings.command_network == Network::Listed {
        draft.set("MCP_COMMAND_NETWORK", Network::Listed.to_string());
    }
    if settings.command_network == Network::Listed && !is_offline {
        // By name, since the address of a proxy may hold a password.
        let set_here =
            PROXY_VARIABLES.into_iter().filter(|name| std::env::var_os(name).is_some_and(|it| !it.is_empty()));
        draft.forwarded.extend(set_here.map(str::to_owned));
    }
    Ok(())
}
