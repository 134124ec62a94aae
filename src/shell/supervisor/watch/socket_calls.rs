//! The system calls by which a command names another machine, and what their arguments say.

use std::net::{IpAddr, SocketAddr};

use libc::c_long;

use crate::{
    fs::host,
    shell::{
        confine::{Condition, SystemCall, WatchedCall},
        supervisor::writes::{Unfollowable, read_memory},
    },
};

/// A filter sees a descriptor's number, but not what is behind it, and cannot stop every `write`. So a datagram socket
/// whose queries must be read gets one of these sixteen numbers, the last that `select` can take.
pub const MARKED: std::ops::Range<u32> = 1008..1024;

/// What sends on a descriptor, or copies it to a number that is not marked.
const USES_OF_MARKED: &[c_long] = &[
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_sendto,
    libc::SYS_dup,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_dup2,
    libc::SYS_dup3,
    libc::SYS_fcntl,
];

/// The kernel's own limit for `sendmmsg`.
const MAX_MESSAGES: u64 = 1024;
/// A query's header, its longest name, and room for what may follow.
const MAX_QUERY_BYTES: usize = 512;

/// One message of a call.
pub struct Message {
    /// `None` if it goes to the socket's peer, or to no IP address.
    pub to: Option<SocketAddr>,
    payload: Payload,
}

enum Payload {
    Unknown,
    Bytes { address: u64, length: u64 },
    Pieces { address: u64, count: u64 },
}

/// What the filter must stop.
pub fn socket_calls() -> impl Iterator<Item = WatchedCall> {
    let is_marked = Condition::Masked { argument: 0, mask: !(MARKED.end - MARKED.start - 1), value: MARKED.start };
    let is_datagram = Condition::Masked { argument: 1, mask: 0xf, value: libc::SOCK_DGRAM as u32 };
    let naming = [
        (libc::SYS_socket, is_datagram),
        (libc::SYS_connect, Condition::Always),
        (libc::SYS_sendto, Condition::NotNull { argument: 4 }),
        (libc::SYS_sendmsg, Condition::Always),
        (libc::SYS_sendmmsg, Condition::Always),
    ];
    let uses = USES_OF_MARKED.iter().map(move |number| (*number, is_marked));
    naming.into_iter().chain(uses).map(|(number, when)| WatchedCall { number, when })
}

pub fn is_on_marked(call: &SystemCall) -> bool {
    MARKED.contains(&(call.arguments[0] as u32))
}

/// Whether `call` is a send that the filter stops, and that would not have waited by itself.
pub fn is_prompt_send(thread: u32, call: &SystemCall) -> bool {
    let never_waits =
        |flags: u64| flags as i32 & libc::MSG_DONTWAIT != 0 || is_non_blocking(thread, call) || is_udp(thread, call);
    match call.number {
        libc::SYS_sendmsg => never_waits(call.arguments[2]),
        libc::SYS_sendmmsg => never_waits(call.arguments[3]),
        libc::SYS_sendto if call.arguments[4] != 0 => true,
        number => USES_OF_MARKED.contains(&number) && is_on_marked(call),
    }
}

/// What `call` would send. Copying the descriptor counts as a message, since nothing after that is seen.
pub fn messages(thread: u32, call: &SystemCall) -> Result<Vec<Message>, Unfollowable> {
    let [_, b, c, _, e, f] = call.arguments;
    let to_peer = |payload| Ok(vec![Message { to: None, payload }]);
    match call.number {
        libc::SYS_write => to_peer(Payload::Bytes { address: b, length: c }),
        libc::SYS_writev => to_peer(Payload::Pieces { address: b, count: c }),
        libc::SYS_sendto => {
            Ok(vec![Message { to: read_address(thread, e, f)?, payload: Payload::Bytes { address: b, length: c } }])
        }
        libc::SYS_sendmsg => read_headers(thread, b, 1),
        libc::SYS_sendmmsg => read_headers(thread, b, u64::from(c as u32).min(MAX_MESSAGES)),
        libc::SYS_fcntl if !matches!(b as i32, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) => Ok(Vec::new()),
        number if USES_OF_MARKED.contains(&number) => to_peer(Payload::Unknown),
        _ => Ok(Vec::new()),
    }
}

/// A `msghdr` begins with the address, its length, the pieces and their count. In an array, each takes 64 bytes.
fn read_headers(thread: u32, first: u64, count: u64) -> Result<Vec<Message>, Unfollowable> {
    let mut messages = Vec::new();
    for index in 0..count {
        let Some([name, length, address, count]) = read_words(thread, first.wrapping_add(index * 64))? else { break };
        messages.push(Message { to: read_address(thread, name, length)?, payload: Payload::Pieces { address, count } });
    }
    Ok(messages)
}

/// `None` for an address of any other family, and for one that the kernel will refuse.
pub fn read_address(thread: u32, address: u64, length: u64) -> Result<Option<SocketAddr>, Unfollowable> {
    let mut bytes = [0; 24];
    let length = bytes.len().min(length as u32 as usize);
    if address == 0 || length < 16 || !read_memory(thread, address, &mut bytes[..length])? {
        return Ok(None);
    }
    let [family_0, family_1, port_0, port_1, a, b, c, d, v6 @ ..] = bytes;
    let ip = match i32::from(u16::from_ne_bytes([family_0, family_1])) {
        libc::AF_INET => IpAddr::from([a, b, c, d]),
        libc::AF_INET6 if length == 24 => IpAddr::from(v6).to_canonical(),
        _ => return Ok(None),
    };
    Ok(Some(SocketAddr::new(ip, u16::from_be_bytes([port_0, port_1]))))
}

fn read_words<const COUNT: usize>(thread: u32, address: u64) -> Result<Option<[u64; COUNT]>, Unfollowable> {
    let mut words = [[0; 8]; COUNT];
    let is_read = read_memory(thread, address, words.as_flattened_mut())?;
    Ok(if is_read { Some(words.map(u64::from_ne_bytes)) } else { None })
}

impl Message {
    /// The name that it asks for, if it is a DNS query.
    pub fn query(&self, thread: u32) -> Option<String> {
        let [address, length] = match self.payload {
            Payload::Bytes { address, length } => [address, length],
            Payload::Pieces { address, count: 1 } => read_words(thread, address).ok()??,
            Payload::Pieces { .. } | Payload::Unknown => return None,
        };
        let mut buffer = [0; MAX_QUERY_BYTES];
        let bytes = buffer.get_mut(..usize::try_from(length).ok()?)?;
        if read_memory(thread, address, bytes).ok()? { queried_name(bytes) } else { None }
    }
}

/// In lower case. By RFC 1035, 4.1: a header that counts one question, then labels, each after its length.
fn queried_name(packet: &[u8]) -> Option<String> {
    let ([_, _, _, _, 0, 1, ..], mut rest) = packet.split_first_chunk::<12>()? else { return None };
    let mut labels = Vec::new();
    while let (length @ 1.., after) = rest.split_first()? {
        let (label, after) = after.split_at_checked(usize::from(*length))?;
        labels.push(str::from_utf8(label).ok()?.to_ascii_lowercase());
        rest = after;
    }
    Some(labels.join("."))
}

/// The path of the call's first argument.
pub fn socket_path(thread: u32, call: &SystemCall) -> String {
    format!("/proc/{thread}/fd/{}", call.arguments[0] as i32)
}

pub fn is_udp(thread: u32, call: &SystemCall) -> bool {
    let mut name = [0; 32];
    rustix::fs::getxattr(socket_path(thread, call), "system.sockprotoname", &mut name[..]).is_ok()
        && name.starts_with(b"UDP")
}

fn is_non_blocking(thread: u32, call: &SystemCall) -> bool {
    let info = host::read_text(format!("/proc/{thread}/fdinfo/{}", call.arguments[0] as i32)).unwrap_or_default();
    let flags = info.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
    flags.is_some_and(|flags| flags & libc::O_NONBLOCK != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_query_has_a_name() {
        let query = b"id\x01\0\0\x01\0\0\0\0\0\0\x02Db\x04test\0\0\x01\0\x01";
        assert_eq!(queried_name(query).as_deref(), Some("db.test"));
        assert_eq!(queried_name(&query[..18]), None);
        assert_eq!(queried_name(b"API_TOKEN=some words that are no query"), None);
    }
}
