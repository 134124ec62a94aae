//! The hosts that commands may reach: those of `MCP_ALLOW_HOSTS`, and those that the person added to the state folder.

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use rustix::fs::OFlags;

use super::host_pattern::{Admission, Destination, HostPattern, InvalidHost, NO_PORT};
use crate::{
    error::{Failure, Result},
    settings::{BadSetting, Network, Settings},
    shell::{confine::state_exposed_in, supervisor::is_inside_command},
    workspace::{StateDir, Workspace},
};

/// One pattern a line. Deleting a line takes it back.
pub const ALLOWED_HOSTS_FILE: &str = "allowed-hosts";
const MAX_ALLOWED_HOSTS_BYTES: u64 = 1 << 20;

/// What one server allows.
#[derive(Debug)]
pub struct AllowList {
    /// `MCP_ALLOW_HOSTS`.
    listed: Vec<HostPattern>,
    state: Arc<StateDir>,
}

impl AllowList {
    pub fn new(settings: &Settings, state: Arc<StateDir>) -> Result<Self, BadSetting> {
        Ok(Self { listed: listed_hosts(settings)?, state })
    }

    pub fn patterns(&self, with_added: bool) -> Vec<HostPattern> {
        let mut patterns = self.listed.clone();
        if with_added {
            patterns.extend(added_hosts(&self.state));
        }
        patterns
    }
}

/// The patterns of `MCP_ALLOW_HOSTS`.
fn listed_hosts(settings: &Settings) -> Result<Vec<HostPattern>, BadSetting> {
    let patterns: Result<_, InvalidHost> = settings.allow_hosts.iter().map(|entry| entry.parse()).collect();
    patterns.map_err(|error| BadSetting::new("MCP_ALLOW_HOSTS", error.to_string()))
}

pub fn check_settings(settings: &Settings) -> Result<(), BadSetting> {
    listed_hosts(settings).map(drop)
}

/// The patterns that `allow` has added. Lines that do not parse are skipped.
pub fn added_hosts(state: &StateDir) -> Vec<HostPattern> {
    read_added(state).unwrap_or_default().lines().filter_map(|line| line.parse().ok()).collect()
}

fn read_added(state: &StateDir) -> io::Result<String> {
    let (file, _) = state.open()?.open_file(ALLOWED_HOSTS_FILE)?;
    let mut bytes = Vec::new();
    file.take(MAX_ALLOWED_HOSTS_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The widest admission that any of `patterns` gives.
pub fn admission(patterns: &[HostPattern], destination: &Destination) -> Option<Admission> {
    patterns.iter().filter_map(|pattern| pattern.admits(destination)).max()
}

/// Whether `host`, given as `HOST` or `HOST:PORT`, matches the settings or what the person has added.
pub fn is_allowed(settings: &Settings, state: &StateDir, host: &str) -> bool {
    let patterns = [listed_hosts(settings).unwrap_or_default(), added_hosts(state)].concat();
    Destination::parse(host, Some(NO_PORT)).is_ok_and(|destination| admission(&patterns, &destination).is_some())
}

/// Adds `entry` for every server of this workspace, running or not. Adding it twice changes nothing.
pub fn allow_host(settings: &Settings, workspace: &Workspace, entry: &str) -> Result<HostPattern> {
    let pattern: HostPattern = entry
        .parse()
        .map_err(|error| Failure::new(format!("{error}.")).hint("Give the host alone, with no scheme and no path."))?;
    if is_inside_command() {
        return Err(Failure::new("A command cannot allow a host.").hint("Ask the user to run this in a terminal."));
    }
    // `guarded` is no wall, so it does not need a list that no command can write.
    if let Some(folder) = state_exposed_in(settings, workspace)
        && settings.command_network != Network::Guarded
    {
        return Err(Failure::new(format!(
            "Commands can write {}, which holds the state folder, so they could allow hosts themselves.",
            folder.display()
        ))
        .hint("Add the host to MCP_ALLOW_HOSTS and restart the server, or move the folder with MCP_STATE_DIR."));
    }
    let state = workspace.state();
    let append = || {
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE;
        // Readable by all, because a container's server may run as another user. The folder is private.
        let (mut file, _) = state.open()?.open_regular(ALLOWED_HOSTS_FILE.as_ref(), flags, 0o644)?;
        let text = read_added(state)?;
        if text.lines().any(|line| line.parse().as_ref() == Ok(&pattern)) {
            return Ok(());
        }
        let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        file.write_all(format!("{separator}{pattern}\n").as_bytes())
    };
    append().map_err(|error| Failure::io("write", ALLOWED_HOSTS_FILE, &error))?;
    Ok(pattern)
}
