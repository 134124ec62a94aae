//! Gives up privileges and system calls, for good.

use std::io;

use rustix::{
    process::{DumpableBehavior, set_dumpable_behavior},
    thread::{CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities, set_no_new_privs},
};
use seccompiler::{BackendError, BpfProgram};

use super::{
    broker::binds_for_commands,
    filters::{self, WatchedCall},
    notification::NotificationListener,
    rules,
    support::kernel_support,
};
use crate::{settings::Network, shell::confine::restrictions::Restrictions};

/// Closes this process's memory and environment to others of the same user, as Landlock would have.
pub fn hide_from_commands() {
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
}

/// Restricts this thread and all that it starts.
pub fn give_up_privileges(restrictions: Restrictions) -> io::Result<()> {
    let Restrictions { confined, network, .. } = restrictions;
    if !confined && !restrictions.closes_network() {
        return Ok(());
    }
    set_no_new_privs(true)?;
    let is_fenced = network == Network::Listed;
    // With capabilities, a command could untie its sockets from loopback.
    if confined || is_fenced {
        // Only root may shrink the bounding set. For others, no-new-privileges makes it moot.
        let _ = CapabilitySet::all().iter().try_for_each(remove_capability_from_bounding_set);
        let none = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    }
    if !restrictions.closes_network() && !kernel_support().seccomp {
        return Ok(());
    }
    apply(filters::deny_filter(restrictions))
}

/// Has the broker's calls, and the `watched` ones, wait for a listener: on this thread and all that it starts.
///
/// Where there can be none and only the limits of other processes depend on it, those are denied instead.
pub fn install_listener(
    restrictions: Restrictions,
    watched: &[WatchedCall],
) -> io::Result<Option<NotificationListener>> {
    let is_needed = restrictions.network == Network::Listed || !watched.is_empty();
    if !(is_needed || (restrictions.confined && kernel_support().seccomp)) {
        return Ok(None);
    }
    let filter = filters::listener_filter(restrictions, watched).map_err(io::Error::other)?;
    // First, since it opens a folder, and nobody answers the listener yet.
    if binds_for_commands(restrictions) {
        rules::enter(&rules::no_tcp_bind_ruleset()?)?;
    }
    match NotificationListener::install(&filter) {
        Ok(listener) if watched.is_empty() || listener.can_continue() => Ok(Some(listener)),
        Ok(_) => Err(io::ErrorKind::Unsupported.into()),
        Err(error) if is_needed => Err(error),
        Err(_) => apply(filters::no_broker_filter(restrictions)).map(|()| None),
    }
}

fn apply(filter: Result<BpfProgram, BackendError>) -> io::Result<()> {
    seccompiler::apply_filter(&filter.map_err(io::Error::other)?).map_err(io::Error::other)
}
