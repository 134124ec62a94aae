//! Finding and signalling our own children.
//!
//! Only children are signalled, by id: until we reap one, its id and its group's id cannot pass to a stranger.
//! Deeper descendants become our children as their parents die.

use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};

use crate::{
    fs::{Dir, host},
    shell::process_ids::{ProcessIds, parse_pid},
};

#[derive(Debug, Clone, Copy)]
pub struct ChildProcess {
    pub pid: Pid,
    group: Option<Pid>,
}

impl ChildProcess {
    pub fn group_leader(pid: Pid) -> Self {
        Self { pid, group: Some(pid) }
    }

    /// Signals the child and its whole process group, which a loop of forks cannot outrun.
    pub fn signal(self, signal: Signal) {
        // Group 1 would mean every process.
        let group = self.group.filter(|group| !group.is_init());
        if group.is_none_or(|group| kill_process_group(group, signal).is_err()) || signal == Signal::KILL {
            let _ = kill_process(self.pid, signal);
        }
    }
}

/// Makes orphans among our descendants our children, not init's.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(getpid()));
}

/// Our children that belong to a command. Every command starts a session, and none can join ours.
pub fn command_children() -> Vec<ChildProcess> {
    // The ids in another PID namespace's `/proc` would name strangers here.
    let Some(us) = ProcessIds::read("self").filter(|us| us.pid == getpid()) else { return Vec::new() };
    let is_of_a_command =
        |ids: &ProcessIds| ids.parent == Some(us.pid) && ids.session.is_some() && ids.session != us.session;
    let all = candidates().into_iter().filter_map(|pid| ProcessIds::read(pid.as_raw_nonzero()));
    all.filter(is_of_a_command).map(|ProcessIds { pid, group, .. }| ChildProcess { pid, group }).collect()
}

/// The kernel's list of the children of all of `parent`'s threads. `None` where it keeps none.
pub fn children_of(parent: Pid) -> Option<Vec<Pid>> {
    let threads = PathBuf::from(format!("/proc/{}/task", parent.as_raw_nonzero()));
    let names = Dir::open_ambient(&threads).and_then(|dir| dir.entries()).ok()?;
    let lists = names.iter().filter_map(|(thread, _)| host::read_text(threads.join(thread).join("children")).ok());
    Some(lists.reduce(|one, other| one + " " + &other)?.split_whitespace().filter_map(parse_pid).collect())
}

/// Our children, or every process where the kernel does not list them.
fn candidates() -> Vec<Pid> {
    if let Some(children) = children_of(getpid()) {
        return children;
    }
    let entries = Dir::open_ambient(Path::new("/proc")).and_then(|proc| proc.entries()).unwrap_or_default();
    entries.iter().filter_map(|(name, _)| parse_pid(name.to_str()?)).collect()
}
