//! `config`: prints a client configuration that works as pasted. What the person should know goes to stderr.

mod clients;
mod docker;
mod draft;
mod local;
mod options;
mod outer_git;
mod packages;

use std::{process::ExitCode, time::Duration};

pub use clients::{Client, NAME, ServerCommand};
pub use docker::default_image;
pub use draft::{Draft, own_binary, path_text};
pub use options::ServerOptions;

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

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[arg(long, value_name = "NAME")]
    client: Client,
    #[command(flatten)]
    options: ServerOptions,
}

pub fn run(settings: &Settings, Arguments { client, options }: &Arguments) -> Result<ExitCode> {
    let mut draft = Draft::new(settings);
    let server = server_for(*client, settings, options, &mut draft)?;
    client.check_literal(&server)?;
    super::print(&client.render(&server, client_timeout(settings)));
    eprintln!("\n{}", client.destination());
    draft.advice.iter().for_each(|advice| eprintln!("\n{advice}"));
    Ok(ExitCode::SUCCESS)
}

/// How long a client should wait for a call.
pub fn client_timeout(settings: &Settings) -> Duration {
    settings.command_timeout.max(MAX_TIMEOUT) + TIMEOUT_MARGIN
}

pub fn server_for(
    client: Client,
    settings: &Settings,
    arguments: &ServerOptions,
    draft: &mut Draft,
) -> Result<ServerCommand> {
    if client.has_fixed_timeout() {
        draft.set_default("MCP_REPLY_WITHIN", REPLY_WITHIN_SECONDS);
    }
    if client == Client::ClaudeDesktop {
        draft.set_default("MCP_MAX_REPLY_BYTES", CLAUDE_DESKTOP_MAX_REPLY_BYTES);
    }
    forward_passed_variables(settings, draft)?;
    packages::pass_variables(draft);
    add_network(settings, arguments, draft)?;
    draft.advice.extend(client.forwarding_advice(&draft.forwarded));

    match arguments.local {
        true => local::server(settings, arguments, draft),
        false => docker::server(settings, arguments, draft),
    }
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

fn add_network(settings: &Settings, arguments: &ServerOptions, draft: &mut Draft) -> Result<()> {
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
