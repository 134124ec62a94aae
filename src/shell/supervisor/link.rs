//! The server's side of a supervisor, and the pool of idle ones.

use std::{
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Child, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg},
    process::{Signal, WaitOptions, waitpid},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::UnixStream,
    time::sleep,
};

use super::{
    children,
    protocol::{self, CommandFds, CommandSpec, SupervisorEvent, SupervisorRequest, WriteLogProblem},
    serve::SUPERVISOR_NAME,
};
use crate::shell::{confine::Restrictions, own_binary::this_binary};

/// Idle supervisors that stay. Those of a burst of commands wait a little for the next burst, then go.
const MAX_IDLE_SUPERVISORS: usize = 4;
const SPARE_IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const START_TIMEOUT: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };
const REAP_INTERVAL: Duration = Duration::from_millis(5);

/// The idle supervisors. Clones share them.
#[derive(Debug, Default, Clone)]
pub struct SupervisorPool(Arc<Mutex<Vec<SupervisorLink>>>);

impl SupervisorPool {
    /// An idle supervisor with these restrictions, or a new one.
    pub fn take(&self, restrictions: Restrictions) -> io::Result<SupervisorLink> {
        let mut idle = self.0.lock();
        idle.retain_mut(|link| matches!(link.process.try_wait(), Ok(None)));
        match idle.iter().rposition(|link| link.restrictions == restrictions) {
            Some(index) => Ok(idle.remove(index)),
            None => SupervisorLink::start(restrictions),
        }
    }

    /// Starts a supervisor and waits to hear what keeps it from logging writes. It is there for the next command.
    pub fn probe_write_log(&self, restrictions: Restrictions) -> io::Result<Option<WriteLogProblem>> {
        let mut link = SupervisorLink::start(restrictions)?;
        let event = link.blocking_event();
        if let Ok(SupervisorEvent::Ready(problem)) = event {
            self.give_back(link);
            return Ok(problem);
        }
        tokio::spawn(link.shut_down());
        Err(event.err().unwrap_or(io::ErrorKind::InvalidData.into()))
    }

    /// Takes back a supervisor that has reported its command's end.
    pub fn give_back(&self, link: SupervisorLink) {
        let mut idle = self.0.lock();
        idle.push(SupervisorLink { idle_since: Instant::now(), ..link });
        if idle.len() > MAX_IDLE_SUPERVISORS {
            let pool = Arc::clone(&self.0);
            tokio::spawn(async move {
                sleep(SPARE_IDLE_TIMEOUT).await;
                let mut idle = pool.lock();
                while idle.len() > MAX_IDLE_SUPERVISORS && idle[0].idle_since.elapsed() >= SPARE_IDLE_TIMEOUT {
                    tokio::spawn(idle.remove(0).shut_down());
                }
            });
        }
    }

    pub async fn shut_down_all(&self) {
        let idle = std::mem::take(&mut *self.0.lock());
        futures_util::future::join_all(idle.into_iter().map(SupervisorLink::shut_down)).await;
    }
}

#[derive(Debug)]
pub struct SupervisorLink {
    process: Child,
    socket: UnixStream,
    restrictions: Restrictions,
    received: Vec<u8>,
    idle_since: Instant,
}

impl SupervisorLink {
    fn start(restrictions: Restrictions) -> io::Result<Self> {
        // Should a supervisor be killed, what it watched comes to us.
        children::adopt_orphans();
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = UnixStream::from_std(ours)?;
        let process = this_binary(SUPERVISOR_NAME)?
            .args(restrictions.to_words())
            // A client may kill the server's whole group, and the supervisor must outlive that.
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { process, socket, restrictions, received: Vec::new(), idle_since: Instant::now() })
    }

    pub async fn run(&mut self, run: CommandSpec, handles: CommandFds) -> io::Result<()> {
        let (frame, handles) = (protocol::encode(&SupervisorRequest::Run(run.into()))?, handles.to_list());
        let send = || {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(CommandFds::MAX_COUNT))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&handles));
            Ok(sendmsg(&self.socket, &[IoSlice::new(&frame)], &mut control, SendFlags::empty())?)
        };
        let sent = self.socket.async_io(Interest::WRITABLE, send).await?;
        self.socket.write_all(&frame[sent..]).await
    }

    pub async fn stop(&mut self) -> io::Result<()> {
        self.socket.write_all(&protocol::encode(&SupervisorRequest::Stop)?).await
    }

    pub async fn answer(&mut self, id: u64, is_yes: bool) -> io::Result<()> {
        self.socket.write_all(&protocol::encode(&SupervisorRequest::Answer(id, is_yes))?).await
    }

    /// The next report. Cancelling the future loses no bytes.
    pub async fn event(&mut self) -> io::Result<SupervisorEvent> {
        loop {
            if let Some(event) = protocol::decode(&mut self.received)? {
                return Ok(event);
            }
            if self.socket.read_buf(&mut self.received).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    fn blocking_event(&mut self) -> io::Result<SupervisorEvent> {
        loop {
            if let Some(event) = protocol::decode(&mut self.received)? {
                return Ok(event);
            }
            let mut polled = [PollFd::new(&self.socket, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut polled, Some(&START_TIMEOUT)))?;
            let mut bytes = [0; 64];
            match rustix::io::read(&self.socket, &mut bytes)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => self.received.extend(&bytes[..count]),
            }
        }
    }

    async fn shut_down(self) {
        let Self { mut process, .. } = self;
        let _ = process.kill();
        while matches!(process.try_wait(), Ok(None)) {
            sleep(REAP_INTERVAL).await;
        }
    }

    /// For a supervisor that died or does not answer: ends it, then kills what it supervised.
    pub async fn take_over(self) {
        self.shut_down().await;
        loop {
            let orphans = children::command_children();
            if orphans.is_empty() {
                return;
            }
            for orphan in orphans {
                orphan.signal(Signal::KILL);
                let _ = waitpid(Some(orphan.pid), WaitOptions::NOHANG);
            }
            sleep(REAP_INTERVAL).await;
        }
    }
}
