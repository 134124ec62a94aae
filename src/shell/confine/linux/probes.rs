//! Tries confinement for real, each time on a thread that is confined for the purpose and then ends.

use std::{
    ffi::CString,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream, UdpSocket},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::Path,
    sync::mpsc,
    thread,
};

use rustix::{
    fs::{Access, Mode, OFlags},
    io::Errno,
    thread::set_no_new_privs,
};

use super::{
    broker::Broker,
    notification::NotificationListener,
    restrict::{give_up_privileges, install_listener},
    rules,
};
use crate::{
    fs::Dir,
    settings::Network,
    shell::confine::{allowed::AccessLevel, grants::Grants, restrictions::Restrictions},
};

/// A denial widens the rules, so a job must not be able to fake one by switching a folder's mode during the probe.
const DENIAL_ROUNDS: usize = 128;

/// Whether `ruleset` keeps a command from using `folder` at `level`, although the server itself can.
pub fn is_denied(ruleset: &OwnedFd, folder: &Path, level: AccessLevel) -> bool {
    let try_folder = || {
        let dir = Dir::open_ambient(folder)?;
        if level <= AccessLevel::Read {
            return Ok(());
        }
        // A file with no name leaves no trace, but shared folders seldom offer one.
        match rustix::fs::openat(&dir, ".", OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::RUSR) {
            Ok(_) => Ok(()),
            Err(Errno::ACCESS) => Err(Errno::ACCESS.into()),
            Err(_) => dir.scratch_file().map(drop),
        }
    };
    let is_refused = || try_folder().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    let needs_write = level > AccessLevel::Read;
    let wanted = Access::READ_OK | Access::EXEC_OK | if needs_write { Access::WRITE_OK } else { Access::empty() };
    // Landlock does not restrict `access`, so that tells its refusals from those of the folder's mode.
    let mode_allows = || rustix::fs::access(folder, wanted).is_ok();
    // The order is random, because a loop of `chmod` can fall into step with two checks that take turns.
    let points_to_rules = || if fastrand::bool() { is_refused() } else { mode_allows() };
    let confined = on_own_thread(|| {
        set_no_new_privs(true)?;
        rules::enter(ruleset)?;
        Ok(is_refused().then(|| (0..DENIAL_ROUNDS).all(|_| points_to_rules())))
    });
    let Ok(Some(is_always_refused)) = confined else { return false };
    // A folder that the server cannot write must still be readable.
    (is_always_refused && !is_refused()) || (needs_write && is_denied(ruleset, folder, AccessLevel::Read))
}

/// Succeeds if a fenced thread can use loopback, gets sockets that are tied to it, and cannot send a datagram.
pub fn probe_fence() -> io::Result<()> {
    on_own_thread(|| {
        restrict(Restrictions { confined: true, network: Network::Listed, logs_writes: false })?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let stream = TcpStream::connect(listener.local_addr()?)?;
        if is_tied_to_loopback(&stream) && !can_send_datagram() {
            Ok(())
        } else {
            Err(io::Error::other("a socket was let through"))
        }
    })
}

fn can_send_datagram() -> bool {
    let send = |own: IpAddr| UdpSocket::bind((own, 0)).and_then(|socket| socket.send_to(b"", socket.local_addr()?));
    send(Ipv4Addr::LOCALHOST.into()).is_ok() || send(Ipv6Addr::LOCALHOST.into()).is_ok()
}

fn is_tied_to_loopback(socket: &TcpStream) -> bool {
    let mut name = [0_u8; libc::IFNAMSIZ];
    let mut length = name.len() as libc::socklen_t;
    // SAFETY: the call writes at most `length` bytes to `name`.
    unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_BINDTODEVICE,
            name.as_mut_ptr().cast(),
            &raw mut length,
        )
    };
    name.starts_with(b"lo\0")
}

/// Names the protections that do not hold for a thread which is confined as a command is, with no folder granted.
pub fn try_denials(restrictions: Restrictions, with_landlock: bool) -> io::Result<Vec<&'static str>> {
    let folder = Dir::open_ambient(&std::env::temp_dir())?;
    let file = folder.scratch_file()?;
    let file_path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let socket_name = format!("mcp-probe-{:016x}", fastrand::u64(..));
    let socket_path = std::env::temp_dir().join(&socket_name);
    let _listener = UnixListener::bind(&socket_path)?;
    let outcome = on_own_thread(|| {
        restrict(restrictions)?;
        if with_landlock {
            rules::enter(&rules::ruleset(&Grants::default())?)?;
        }
        // SAFETY: the path is a C string that outlives the call.
        let truncated = unsafe { libc::truncate(file_path.as_ptr(), 0) } == 0;
        let connected = UnixStream::connect(socket_path).is_ok();
        let outcomes = [("truncation", truncated), ("sockets", connected), ("network", can_send_datagram())];
        Ok(outcomes.into_iter().filter_map(|(name, let_through)| let_through.then_some(name)).collect())
    });
    folder.remove_file(socket_name)?;
    outcome
}

/// Restricts this thread as a supervisor does its commands, with a broker that lasts as long as the thread.
fn restrict(restrictions: Restrictions) -> io::Result<()> {
    give_up_privileges(restrictions)?;
    let (sender, receiver) = mpsc::channel::<Option<NotificationListener>>();
    thread::Builder::new().spawn(move || {
        let Ok(Some(listener)) = receiver.recv() else { return };
        let mut broker = Broker::new(restrictions, |_| {});
        while listener.wait() {
            if let Some(call) = listener.receive() {
                listener.answer(&call, broker.answer(&call));
            }
        }
    })?;
    sender.send(install_listener(restrictions, &[])?).map_err(|_| io::ErrorKind::BrokenPipe.into())
}

fn on_own_thread<T: Send>(attempt: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, attempt)?;
        thread.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

    use super::*;

    #[test]
    fn a_mode_that_keeps_changing_is_not_taken_for_a_rule_without_effect() {
        let folder = tempfile::tempdir().unwrap();
        let dir = Dir::open_ambient(folder.path()).unwrap();
        let granted = Grants { opened: vec![(&dir, AccessLevel::All)], ..Grants::default() };
        let (open, closed) = (rules::ruleset(&granted).unwrap(), rules::ruleset(&Grants::default()).unwrap());
        assert!(is_denied(&closed, folder.path(), AccessLevel::Shared));

        let is_done = AtomicBool::new(false);
        let denials = thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    rustix::fs::fchmod(&dir, Mode::empty()).unwrap();
                    rustix::fs::fchmod(&dir, Mode::RWXU).unwrap();
                }
            });
            let denials = on_own_thread(|| {
                // With capabilities, root would pass any mode.
                let none = CapabilitySet::empty();
                set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
                Ok((0..200).filter(|_| is_denied(&open, folder.path(), AccessLevel::Shared)).count())
            });
            is_done.store(true, Relaxed);
            denials
        });
        assert_eq!(denials.unwrap(), 0);
    }
}
