//! Keeps signals from failing the calls that they would not fail without us.
//!
//! A call that waits for the listener is interrupted by any signal, and programs do not expect `EINTR` from `mkdir`.
//! A traced thread is also woken by the signals that it ignores.

use std::collections::HashMap;

use super::{
    registers::{Interruption, Registers},
    socket_calls::is_prompt_send,
};
use crate::shell::{
    confine::{Notification, SystemCall},
    supervisor::writes::{is_write_call, waits_for_fifo},
};

/// They wait for nothing but the listener.
const NEVER_WAITING: [libc::c_long; 7] = [
    libc::SYS_prctl,
    libc::SYS_ptrace,
    libc::SYS_io_uring_setup,
    libc::SYS_prlimit64,
    libc::SYS_socket,
    libc::SYS_bind,
    libc::SYS_listen,
];

/// They fail when they are woken, even if no handler runs, and have done nothing by then: see signal(7).
const FAILING_WHEN_WOKEN: &[libc::c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_io_getevents,
    // On a socket that has a time-out.
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
];

pub struct Restarter {
    connect_is_stopped: bool,
    sends_are_stopped: bool,
    /// For each thread, the socket whose `connect` was answered last.
    connecting: HashMap<u32, Option<u64>>,
}

impl Restarter {
    pub fn new(is_fenced: bool, is_guarded: bool) -> Self {
        Self { connect_is_stopped: is_fenced || is_guarded, sends_are_stopped: is_guarded, connecting: HashMap::new() }
    }

    pub fn note_answer(&mut self, answered: &Notification) {
        if answered.call.number == libc::SYS_connect {
            self.connecting.insert(answered.thread, socket_of(answered.thread, &answered.call));
        }
    }

    pub fn forget(&mut self, thread: u32) {
        self.connecting.remove(&thread);
    }

    /// For a thread that has stopped to take a signal.
    pub fn mend_interrupted_call(&self, thread: u32) {
        let Some(registers) = Registers::read(thread) else { return };
        match registers.interrupted_call() {
            Some((call, Interruption::Restartable)) if self.waited_only_for_us(thread, &call) => {
                registers.restart_always()
            }
            Some((call, Interruption::Failed)) if FAILING_WHEN_WOKEN.contains(&call.number) => {
                registers.restart_unless_handled();
            }
            _ => {}
        }
    }

    /// A call that waits by its own nature must stay interruptible.
    fn waited_only_for_us(&self, thread: u32, call: &SystemCall) -> bool {
        match call.number {
            libc::SYS_connect => {
                self.connect_is_stopped && self.connecting.get(&thread) != Some(&socket_of(thread, call))
            }
            _ if self.sends_are_stopped && is_prompt_send(thread, call) => true,
            number => NEVER_WAITING.contains(&number) || (is_write_call(call) && !waits_for_fifo(thread, call)),
        }
    }
}

fn socket_of(thread: u32, connect: &SystemCall) -> Option<u64> {
    rustix::fs::stat(format!("/proc/{thread}/fd/{}", connect.arguments[0] as i32)).ok().map(|stat| stat.st_ino)
}
