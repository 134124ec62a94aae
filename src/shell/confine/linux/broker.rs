//! The broker: answers the system calls which a filter alone cannot judge. Its own thread has no such filter.

use std::net::SocketAddr;

use rustix::{
    io::Errno,
    process::{Pid, getpid},
};

use super::{
    fence::NetworkFence,
    notification::{Notification, NotificationAnswer},
    support::kernel_support,
};
use crate::{
    settings::Network,
    shell::{confine::restrictions::Restrictions, process_ids::ancestors},
};

pub struct Broker {
    fence: Option<NetworkFence>,
    /// Whether a process of the command takes itself for not dumpable.
    seems_hidden: bool,
}

impl Broker {
    /// `on_refusal` hears of each connection that the fence stops.
    pub fn new(restrictions: Restrictions, on_refusal: impl Fn(SocketAddr) + Send + 'static) -> Self {
        let is_fenced = restrictions.network == Network::Listed;
        let fence = is_fenced.then(|| NetworkFence::new(binds_for_commands(restrictions), on_refusal));
        Self { fence, seems_hidden: false }
    }

    pub fn finish_command(&mut self) {
        self.seems_hidden = false;
    }

    /// Lets through a call that is none of its own.
    pub fn answer(&mut self, call: &Notification) -> Result<NotificationAnswer, Errno> {
        match (call.call.number, &mut self.fence) {
            (libc::SYS_prlimit64, _) => set_limits(call),
            (libc::SYS_prctl, _) => Ok(self.keep_dumpable(call)),
            (libc::SYS_socket, Some(fence)) => fence.socket(call),
            (libc::SYS_bind, Some(fence)) => fence.bind(call),
            (libc::SYS_connect, Some(fence)) => fence.connect(call),
            (libc::SYS_listen, Some(fence)) => fence.listen(call),
            _ => Ok(NotificationAnswer::Continue),
        }
    }

    /// We could not read where a process connects once it is not dumpable. So it only seems to become that, also to a
    /// program that checks, as Chromium does.
    fn keep_dumpable(&mut self, call: &Notification) -> NotificationAnswer {
        if call.call.arguments[0] as i32 == libc::PR_SET_DUMPABLE {
            self.seems_hidden = call.call.arguments[1] == 0;
        }
        if self.seems_hidden { NotificationAnswer::Done } else { NotificationAnswer::Continue }
    }
}

/// Whether Landlock denies commands `bind`, so that the fence does it for them.
pub fn binds_for_commands(restrictions: Restrictions) -> bool {
    restrictions.network == Network::Listed && kernel_support().landlock >= 4
}

/// A command may set the limits of its own processes, which are the supervisor's descendants.
fn set_limits(call: &Notification) -> Result<NotificationAnswer, Errno> {
    let target = Pid::from_raw((call.call.arguments[0] as i32).max(0)).ok_or(Errno::SRCH)?;
    if ancestors(target).any(|ancestor| ancestor == getpid()) {
        Ok(NotificationAnswer::Continue)
    } else {
        Err(Errno::PERM)
    }
}
