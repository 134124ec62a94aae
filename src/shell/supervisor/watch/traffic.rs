//! Under `guarded`: holds each call that would reach another machine until the server has judged it.
//!
//! Like the write log, this is no boundary: another thread can swap an address after it was read.

use std::{collections::VecDeque, net::SocketAddr};

use rustix::{
    io::Errno,
    net::{AddressFamily, SocketFlags, SocketType},
};

use super::socket_calls::{MARKED, is_on_marked, is_udp, messages, read_address, socket_path};
use crate::shell::{
    confine::{Notification, NotificationAnswer},
    supervisor::{
        protocol::{Attempt, AttemptKind, NetworkQuestion, Reporter, SupervisorEvent},
        writes::Unfollowable,
    },
};

/// A resolver on loopback passes names on to the outside.
const DNS_PORT: u16 = 53;
const MAX_REMEMBERED_PEERS: usize = 1024;

pub struct Traffic {
    reporter: Reporter,
    next_id: u64,
    waiting: Vec<(u64, Notification)>,
    /// Whom each marked socket is connected to, by its inode, newest first.
    peers: VecDeque<(u64, SocketAddr)>,
}

impl Traffic {
    pub fn new(reporter: Reporter) -> Self {
        Self { reporter, next_id: 0, waiting: Vec::new(), peers: VecDeque::new() }
    }

    /// Takes any call. True if it has to wait for [`Self::take_answer`].
    pub fn holds(&mut self, call: &Notification) -> bool {
        let Some(question) = self.question(call) else { return false };
        self.next_id += 1;
        self.waiting.push((self.next_id, *call));
        self.reporter.send(&SupervisorEvent::Asks(self.next_id, question));
        true
    }

    /// `None` if the question was of an earlier command.
    pub fn take_answer(&mut self, id: u64, is_yes: bool) -> Option<(Notification, Result<NotificationAnswer, Errno>)> {
        let (_, call) = self.waiting.swap_remove(self.waiting.iter().position(|(each, _)| *each == id)?);
        let answer = match call.call.number {
            _ if is_yes => Ok(NotificationAnswer::Continue),
            libc::SYS_socket => Ok(marked_socket(&call).unwrap_or(NotificationAnswer::Continue)),
            _ => Err(Errno::PERM),
        };
        Some((call, answer))
    }

    pub fn finish_command(&mut self) {
        self.waiting.clear();
        self.peers.clear();
    }

    fn question(&mut self, call: &Notification) -> Option<NetworkQuestion> {
        let attempts = match call.call.number {
            libc::SYS_socket => return udp_family(call).map(|_| NetworkQuestion::IsUnlimited),
            libc::SYS_connect => match self.connection(call) {
                Ok(attempt) => Vec::from_iter(attempt),
                Err(Unfollowable) => return Some(NetworkQuestion::IsUnlimited),
            },
            // Most are between the command's own processes, which must not fail for being unreadable.
            _ => self.sends(call).unwrap_or_default(),
        };
        if attempts.is_empty() { None } else { Some(NetworkQuestion::May(attempts)) }
    }

    fn connection(
        &mut self,
        Notification { thread, call, .. }: &Notification,
    ) -> Result<Option<Attempt>, Unfollowable> {
        let Some(address) = read_address(*thread, call.arguments[1], call.arguments[2])? else { return Ok(None) };
        // Connecting a datagram socket sends nothing, and programs do it to learn a route. Its sends will be judged.
        if is_on_marked(call) && is_udp(*thread, call) {
            let inode = rustix::fs::stat(socket_path(*thread, call)).map_err(|_| Unfollowable)?.st_ino;
            self.peers.push_front((inode, address));
            self.peers.truncate(MAX_REMEMBERED_PEERS);
            return Ok(None);
        }
        if !leads_outside(address) {
            return Ok(None);
        }
        let kind = if is_udp(*thread, call) { AttemptKind::Aim } else { AttemptKind::Connect };
        Ok(Some(Attempt { address, kind }))
    }

    fn sends(&self, Notification { thread, call, .. }: &Notification) -> Result<Vec<Attempt>, Unfollowable> {
        let peer = || {
            if self.peers.is_empty() || !is_on_marked(call) {
                return None;
            }
            let inode = rustix::fs::stat(socket_path(*thread, call)).ok()?.st_ino;
            self.peers.iter().find(|(each, _)| *each == inode).map(|(_, address)| *address)
        };
        let mut attempts = Vec::new();
        for message in messages(*thread, call)? {
            let Some(address) = message.to.or_else(peer).filter(|address| leads_outside(*address)) else { continue };
            let query = if address.port() == DNS_PORT { message.query(*thread) } else { None };
            attempts.push(Attempt { address, kind: AttemptKind::Send { query } });
        }
        attempts.dedup();
        Ok(attempts)
    }
}

fn leads_outside(address: SocketAddr) -> bool {
    address.port() == DNS_PORT || !(address.ip().is_loopback() || address.ip().is_unspecified())
}

/// For a call of `socket` that asks for datagrams.
fn udp_family(call: &Notification) -> Option<AddressFamily> {
    match call.call.arguments.map(|argument| argument as i32) {
        [libc::AF_INET, _, 0 | libc::IPPROTO_UDP, ..] => Some(AddressFamily::INET),
        [libc::AF_INET6, _, 0 | libc::IPPROTO_UDP, ..] => Some(AddressFamily::INET6),
        _ => None,
    }
}

/// The socket that `call` asks for, under a marked number. Without one, it cannot be connected to a resolver.
fn marked_socket(call: &Notification) -> Option<NotificationAnswer> {
    let network_of = |process: &str| rustix::fs::stat(format!("/proc/{process}/ns/net")).ok().map(|it| it.st_ino);
    if network_of(&call.thread.to_string()) != network_of("self") {
        return None;
    }
    let is_free =
        |number: &u32| rustix::fs::lstat(format!("/proc/{}/fd/{number}", call.thread)).err() == Some(Errno::NOENT);
    // From the top, where the kernel itself gets last.
    let number = MARKED.rev().find(is_free)?;
    let has = |flag: i32| call.call.arguments[1] as i32 & flag != 0;
    let mut flags = SocketFlags::CLOEXEC;
    flags.set(SocketFlags::NONBLOCK, has(libc::SOCK_NONBLOCK));
    let descriptor = rustix::net::socket_with(udp_family(call)?, SocketType::DGRAM, flags, None).ok()?;
    Some(NotificationAnswer::Descriptor { descriptor, close_on_exec: has(libc::SOCK_CLOEXEC), number: Some(number) })
}
