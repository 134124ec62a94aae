//! The thread that starts commands. It alone has the listener's filter, which they inherit.

use std::{
    io::{self, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    sync::mpsc,
    thread,
};

use rustix::process::Pid;

use crate::shell::{
    confine::{self, BlockedSignals, NotificationListener, Restrictions, WatchedCall},
    supervisor::{
        protocol::{CommandFds, CommandSpec},
        spawn::spawn,
    },
};

const STACK_BYTES: usize = 256 * 1024;

pub struct Spawner(mpsc::Sender<(CommandSpec, CommandFds, UnixStream)>);

/// A new process that waits before its exec.
pub struct HeldChild {
    pub pid: Pid,
    handshake: UnixStream,
}

impl Spawner {
    /// There is no listener if no call needs one, or if the broker's calls are denied instead.
    pub fn start(
        restrictions: Restrictions,
        watched: Vec<WatchedCall>,
    ) -> io::Result<(Self, Option<NotificationListener>)> {
        let (orders, ordered) = mpsc::channel::<(CommandSpec, CommandFds, UnixStream)>();
        let (installed, outcome) = mpsc::channel();
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let _blocked = BlockedSignals::all();
            let _ = installed.send(confine::install_listener(restrictions, &watched));
            for (run, handles, mut handshake) in ordered {
                if let Err(error) = spawn(&run, &handles, Some(handshake.as_fd())) {
                    let _ = handshake.write_all(&(-error.raw_os_error().unwrap_or(libc::EIO)).to_ne_bytes());
                }
            }
        })?;
        Ok((Self(orders), outcome.recv().map_err(io::Error::other)??))
    }

    pub fn spawn(&self, run: CommandSpec, handles: CommandFds) -> io::Result<HeldChild> {
        let (mut handshake, theirs) = UnixStream::pair()?;
        self.0.send((run, handles, theirs)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        let mut bytes = [0; 4];
        handshake.read_exact(&mut bytes)?;
        let id_or_error = i32::from_ne_bytes(bytes);
        let pid = Pid::from_raw(id_or_error.max(0)).ok_or_else(|| io::Error::from_raw_os_error(-id_or_error))?;
        Ok(HeldChild { pid, handshake })
    }
}

impl HeldChild {
    pub fn release(&self) {
        let _ = (&self.handshake).write_all(&[0]);
    }

    pub fn release_and_await_exec(mut self) {
        self.release();
        let _ = self.handshake.read_to_end(&mut Vec::new());
    }
}
