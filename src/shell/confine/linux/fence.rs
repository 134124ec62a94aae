//! The network fence: every IP socket of a command is one that the broker made and tied to loopback. Only TCP sockets
//! can send.
//!
//! Without capabilities a process cannot untie a socket, so the kernel routes it nowhere else, whatever address it is
//! given. There is one exception: `bind` to a link-local IPv6 address moves a socket to that address's interface, even
//! when it fails. So Landlock denies commands every TCP `bind`, and the broker binds for them. Where Landlock cannot
//! (before Linux 6.7), commands get no IPv6 sockets.

use std::{
    collections::VecDeque,
    fs::File,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::FileExt,
    },
};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
    net::{AddressFamily, Shutdown, SocketFlags, SocketType},
};

use super::notification::{Notification, NotificationAnswer};
use crate::fs::Stat;

/// A resolver on loopback would pass names on to the outside. Docker's also listens on a random port of its address.
const DNS_PORT: u16 = 53;
const DOCKER_RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 11);

const MAX_UNUSED_SOCKETS: usize = 512;

struct UnusedSocket {
    stat: Stat,
    copy: OwnedFd,
    kind: SocketType,
}

pub struct NetworkFence {
    /// Whether Landlock denies commands `bind`.
    binds_for_commands: bool,
    /// Our copies of the sockets that are not yet bound or connected, oldest first. A container does not let us fetch
    /// one from its process later. A copy that we kept any longer would hold a connection or a port open.
    unused_sockets: VecDeque<UnusedSocket>,
    on_refusal: Box<dyn Fn(SocketAddr) + Send>,
}

impl NetworkFence {
    pub fn new(binds_for_commands: bool, on_refusal: impl Fn(SocketAddr) + Send + 'static) -> Self {
        Self { binds_for_commands, unused_sockets: VecDeque::new(), on_refusal: Box::new(on_refusal) }
    }

    pub fn socket(&mut self, call: &Notification) -> Result<NotificationAnswer, Errno> {
        let [family, type_and_flags, protocol, ..] = call.call.arguments.map(|argument| argument as i32);
        let (family, kind) = match (family, type_and_flags & !(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC), protocol) {
            (libc::AF_INET6, ..) if !self.binds_for_commands => return Err(Errno::AFNOSUPPORT),
            (libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => (AddressFamily::INET6, SocketType::STREAM),
            (libc::AF_INET, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => (AddressFamily::INET, SocketType::STREAM),
            // `getaddrinfo` connects one to see which addresses are usable. Without it, `localhost` would be `::1`
            // first, which a container often lacks.
            (libc::AF_INET, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => (AddressFamily::INET, SocketType::DGRAM),
            // Java lists the interfaces through one, and Gradle binds one.
            (libc::AF_INET6, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => (AddressFamily::INET6, SocketType::DGRAM),
            _ => return Err(Errno::PERM),
        };
        let mut flags = SocketFlags::CLOEXEC;
        flags.set(SocketFlags::NONBLOCK, type_and_flags & libc::SOCK_NONBLOCK != 0);
        let socket = rustix::net::socket_with(family, kind, flags, None)?;
        tie_to_loopback(&socket)?;
        if kind == SocketType::DGRAM {
            // This reports ENOTCONN, but every send now fails with EPIPE, for good. `probe_fence` checks that.
            let _ = rustix::net::shutdown(&socket, Shutdown::Write);
        }
        if self.unused_sockets.len() == MAX_UNUSED_SOCKETS {
            self.unused_sockets.pop_front();
        }
        let copy = rustix::io::fcntl_dupfd_cloexec(&socket, 0)?;
        self.unused_sockets.push_back(UnusedSocket { stat: rustix::fs::fstat(&copy)?.into(), copy, kind });
        Ok(NotificationAnswer::Descriptor {
            descriptor: socket,
            close_on_exec: type_and_flags & libc::SOCK_CLOEXEC != 0,
            number: None,
        })
    }

    pub fn bind(&mut self, call: &Notification) -> Result<NotificationAnswer, Errno> {
        // If it is an IPv6 socket after all, Landlock denies the call.
        let Some(index) = self.find_unused(call) else { return Ok(NotificationAnswer::Continue) };
        rustix::net::bind(&self.unused_sockets[index].copy, &read_address(call)?.ok_or(Errno::INVAL)?)?;
        self.unused_sockets.remove(index);
        Ok(NotificationAnswer::Done)
    }

    /// A connection to another machine would never be answered. This makes it fail at once, and reports it.
    pub fn connect(&mut self, call: &Notification) -> Result<NotificationAnswer, Errno> {
        if let Some(address) = read_address(call)?.filter(|address| !is_reachable(*address)) {
            // A datagram socket is connected for every look-up of a name, which is not worth a note.
            if self.find_unused(call).is_none_or(|index| self.unused_sockets[index].kind == SocketType::STREAM) {
                (self.on_refusal)(address);
            }
            return Err(Errno::PERM);
        }
        self.listen(call)
    }

    /// Lets go of our copy of the socket, and lets the call through.
    pub fn listen(&mut self, call: &Notification) -> Result<NotificationAnswer, Errno> {
        if let Some(index) = self.find_unused(call) {
            self.unused_sockets.remove(index);
        }
        Ok(NotificationAnswer::Continue)
    }

    /// Finds our copy of the call's first argument.
    fn find_unused(&self, call: &Notification) -> Option<usize> {
        let path = format!("/proc/{}/fd/{}", call.thread, call.call.arguments[0] as i32);
        let theirs = Stat::from(rustix::fs::stat(path).ok()?);
        self.unused_sockets.iter().rposition(|ours| ours.stat.is_same_file(&theirs))
    }
}

fn is_reachable(address: SocketAddr) -> bool {
    let ip = address.ip().to_canonical();
    (ip.is_loopback() || ip.is_unspecified()) && address.port() != DNS_PORT && ip != DOCKER_RESOLVER
}

fn tie_to_loopback(socket: &OwnedFd) -> Result<(), Errno> {
    let name = b"lo\0";
    let length = name.len() as libc::socklen_t;
    // SAFETY: the call reads `length` bytes of `name`.
    match unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_BINDTODEVICE, name.as_ptr().cast(), length)
    } {
        0 => Ok(()),
        _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::PERM)),
    }
}

/// The IP address that `bind` or `connect` was given, without its IPv6 scope. `None` for any other kind of address.
fn read_address(call: &Notification) -> Result<Option<SocketAddr>, Errno> {
    let mut bytes = [0; 24];
    let length = bytes.len().min(call.call.arguments[2] as u32 as usize);
    let memory =
        rustix::fs::open(format!("/proc/{}/mem", call.thread), OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    let memory = File::from(memory.map_err(|_| Errno::PERM)?);
    memory.read_exact_at(&mut bytes[..length], call.call.arguments[1]).map_err(|_| Errno::FAULT)?;
    // Both begin with the family and the port. Then comes an IPv4 address, or a flow label and an IPv6 address.
    let [family_0, family_1, port_0, port_1, a, b, c, d, v6 @ ..] = bytes;
    let ip = match i32::from(u16::from_ne_bytes([family_0, family_1])) {
        libc::AF_INET if length >= 16 => IpAddr::from([a, b, c, d]),
        libc::AF_INET6 if length == 24 => IpAddr::from(v6),
        _ => return Ok(None),
    };
    Ok(Some(SocketAddr::new(ip, u16::from_be_bytes([port_0, port_1]))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_reachable_and_not_its_resolvers() {
        let open = "127.0.0.1:80 127.0.0.2:8000 0.0.0.0:80 [::1]:80 [::ffff:127.0.0.1]:80";
        let closed = "127.0.0.53:53 [::1]:53 127.0.0.11:40000 [::ffff:127.0.0.11]:1 10.0.0.1:80 [fe80::1]:80";
        for (addresses, wanted) in [(open, true), (closed, false)] {
            addresses.split(' ').for_each(|each| assert_eq!(is_reachable(each.parse().unwrap()), wanted, "{each}"));
        }
    }
}
