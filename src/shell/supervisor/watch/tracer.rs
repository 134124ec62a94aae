//! Traces a command's threads, only to see their signals, and makes way for a debugger.

use std::{io, ptr};

use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, WaitStatus, kill_process, set_parent_process_death_signal, waitpid},
};

use super::registers::ERESTARTNOINTR;
use crate::shell::{
    confine::{Condition, Notification, WatchedCall},
    supervisor::writes::{Decision, can_inspect, is_zombie},
};

// The C libraries give these different types.
const TRACEME: u32 = 0;
const CONT: u32 = 7;
const ATTACH: u32 = 16;
const DETACH: u32 = 17;
const SEIZE: u32 = 0x4206;
const INTERRUPT: u32 = 0x4207;
const LISTEN: u32 = 0x4208;

/// A thread can have one tracer, so these calls wait until we have let go.
pub const ATTACHING: WatchedCall =
    WatchedCall { number: libc::SYS_ptrace, when: Condition::OneOf { argument: 0, values: &[TRACEME, ATTACH, SEIZE] } };

#[derive(Default)]
pub struct Tracer {
    /// The threads to let go at their next stop, each with the debugger's call that waits for that.
    leaving: Vec<(u32, Option<Notification>)>,
}

impl Tracer {
    /// Returns the call, unless it has to wait.
    pub fn make_way(&mut self, call: Notification) -> Option<(Notification, Decision)> {
        let [kind, target, ..] = call.call.arguments.map(|argument| argument as u32);
        if kind == TRACEME {
            if request(INTERRUPT, call.thread, 0).is_err() {
                return Some((call, Decision::Proceed));
            }
            // It can be let go only at a stop, which it reaches by leaving the call. Then it makes the call again.
            self.leaving.push((call.thread, None));
            return Some((call, Decision::Fail(Errno::from_raw_os_error(ERESTARTNOINTR))));
        }
        let waits_for_us = |(_, debugger): &(u32, Option<Notification>)| debugger.is_some_and(|it| it.thread == target);
        let can_stop = target != call.thread && !self.leaving.iter().any(waits_for_us) && !is_zombie(target);
        if !can_stop || request(INTERRUPT, target, 0).is_err() {
            return Some((call, Decision::Proceed));
        }
        self.leaving.push((target, Some(call)));
        None
    }

    /// Lets a stopped thread do what it would without us. Returns the debuggers' calls that waited for it.
    pub fn resume(&mut self, thread: u32, status: WaitStatus) -> Vec<Notification> {
        let left: Vec<_> = self.leaving.extract_if(.., |(leaving, _)| *leaving == thread).collect();
        if let Some(signal) = status.stopping_signal() {
            let to_deliver = if event(status) == 0 { signal as usize } else { 0 };
            let is_job_stop = event(status) == libc::PTRACE_EVENT_STOP && signal != libc::SIGTRAP;
            // This fails only if the thread has been killed meanwhile.
            let _ = match () {
                () if !left.is_empty() => request(DETACH, thread, to_deliver),
                () if is_job_stop => request(LISTEN, thread, 0),
                () => request(CONT, thread, to_deliver),
            };
        }
        left.into_iter().filter_map(|(_, debugger)| debugger).collect()
    }
}

/// Traces `process` and all that it starts. The kernel kills them if we die.
pub fn seize(process: Pid) -> io::Result<()> {
    let options =
        libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_EXITKILL;
    request(SEIZE, process.as_raw_nonzero().get() as u32, options as usize)
}

/// False for the stop at a fork.
pub fn may_have_interrupted(stop: WaitStatus) -> bool {
    matches!(event(stop), 0 | libc::PTRACE_EVENT_STOP)
}

/// Tries it on a child. Yama, a container's profile or another tracer may stand in the way.
pub fn can_trace() -> io::Result<bool> {
    // SAFETY: the child makes only system calls, until it is killed.
    let child = match unsafe { libc::fork() } {
        0 => loop {
            let _ = set_parent_process_death_signal(Some(Signal::KILL));
            rustix::event::pause();
        },
        id => Pid::from_raw(id.max(0)).ok_or_else(io::Error::last_os_error)?,
    };
    let works = seize(child).is_ok() && can_inspect(child.as_raw_nonzero().get() as u32);
    kill_process(child, Signal::KILL)?;
    while waitpid(Some(child), WaitOptions::empty())?.is_some_and(|(_, status)| status.stopped()) {}
    Ok(works)
}

fn event(stop: WaitStatus) -> i32 {
    stop.as_raw() >> 16
}

fn request(kind: u32, thread: u32, data: usize) -> io::Result<()> {
    // SAFETY: none of the requests above takes a pointer.
    match unsafe { libc::ptrace(kind as _, thread as libc::pid_t, ptr::null_mut::<u8>(), data) } {
        0.. => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
