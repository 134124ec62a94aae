//! What the server and a supervisor say to each other: a length, then a postcard message.

use std::{
    ffi::CString,
    io::{self, Write},
    net::SocketAddr,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::policy::{RefusedWrite, WritePolicy};
use crate::writers::log::{GuardedWrite, Intent, Place, Verdict};

pub const LENGTH_BYTES: usize = 4;

#[derive(Debug, Serialize, Deserialize)]
pub enum SupervisorRequest {
    /// Comes with [`CommandFds`].
    Run(Box<CommandSpec>),
    /// End the command and all it started. An idle supervisor ignores it.
    Stop,
    /// To the question with this id.
    Answer(u64, bool),
}

/// What a supervisor asks under `guarded`, while a system call waits.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum NetworkQuestion {
    /// Whether the command may still reach any host.
    IsUnlimited,
    /// Whether it may do all of these.
    May(Vec<Attempt>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub address: SocketAddr,
    pub kind: AttemptKind,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum AttemptKind {
    Connect,
    /// Connects a datagram socket. That sends nothing, but what is then sent is not seen.
    Aim,
    /// With the name that it asks for, if it is a DNS query.
    Send {
        query: Option<String>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CommandSpec {
    /// The program's absolute path, then its arguments.
    pub argv: Vec<CString>,
    /// `NAME=value` each.
    pub environment: Vec<CString>,
    /// Stdin is a pseudo-terminal, to become the controlling one.
    pub terminal: bool,
    /// Ask the kernel to kill this command rather than the server when memory runs out.
    pub expendable: bool,
    /// It comes with [`TrackingFds`].
    pub is_tracked: bool,
    pub policy: WritePolicy,
    /// As in `WriteTracking`.
    pub guarded: Option<Vec<Place>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum GateQuestion {
    Write(Intent),
    Guarded(GuardedWrite),
}

/// A verdict, or a detour.
#[derive(Debug, Serialize, Deserialize)]
pub enum GateAnswer {
    Verdict(Verdict),
    /// Comes with the draft's descriptor.
    Draft,
    Done,
    CrossDevice,
}

/// Why commands are not watched, so that their writes are not logged and their network is not guarded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum WriteLogProblem {
    #[error("MCP_WRITE_LOG is off")]
    SwitchedOff,
    #[error("it needs Linux 5.5 or newer with seccomp, on x86-64 or arm64")]
    Unsupported,
    #[error("commands cannot be traced here (see kernel.yama.ptrace_scope, and the container's seccomp profile)")]
    CannotTrace,
    #[error("another program already answers this server's system calls, as when a command has started it")]
    ListenerTaken,
    #[error("MCP_CONFINE is off, and watching would keep commands from using sudo")]
    KeepsPrivileges,
    #[error("no supervisor could be started")]
    NoSupervisor,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum SupervisorEvent {
    /// The first event of a supervisor.
    Ready(Option<WriteLogProblem>),
    /// A write was stopped, as the first of the command for this cause.
    WriteRefused(RefusedWrite),
    /// Records are missing from the log, and not even a `Gap` could be added.
    WriteLogFailed,
    /// The command could not be started, with this `errno`.
    Failed(i32),
    /// The fence stopped a connection to this address.
    Refused(SocketAddr),
    /// With an id for the answer.
    Asks(u64, NetworkQuestion),
    /// The shell exited with this code, and something that it started is still running.
    Lingering(i32),
    /// Nothing is left of the command, whose shell exited with this code.
    Ended(i32),
}

#[derive(Debug)]
pub struct CommandFds {
    pub stdio: [OwnedFd; 3],
    pub folder: OwnedFd,
    pub tracking: Option<TrackingFds>,
    /// The Landlock rules that the command enters, if it is confined.
    pub ruleset: Option<Arc<OwnedFd>>,
}

#[derive(Debug)]
pub struct TrackingFds {
    pub log: OwnedFd,
    /// A socket that takes a [`GateQuestion`] at a time, and gives its [`GateAnswer`].
    pub gate: OwnedFd,
}

impl CommandFds {
    pub const MAX_COUNT: usize = 7;

    pub fn to_list(&self) -> Vec<BorrowedFd<'_>> {
        let tracking = self.tracking.iter().flat_map(|fds| [&fds.log, &fds.gate]);
        self.stdio
            .iter()
            .chain([&self.folder])
            .chain(tracking)
            .chain(self.ruleset.as_deref())
            .map(AsFd::as_fd)
            .collect()
    }

    pub fn from_list(handles: Vec<OwnedFd>, is_tracked: bool) -> Option<Self> {
        let mut handles = handles.into_iter();
        let (stdio, folder) = ([handles.next()?, handles.next()?, handles.next()?], handles.next()?);
        let tracking =
            if is_tracked { Some(TrackingFds { log: handles.next()?, gate: handles.next()? }) } else { None };
        Some(Self { stdio, folder, tracking, ruleset: handles.next().map(Arc::new) })
    }
}

/// A supervisor's way to send events.
#[derive(Clone)]
pub struct Reporter(pub Arc<UnixStream>);

impl Reporter {
    /// A server that is gone shows at the next read.
    pub fn send(&self, event: &SupervisorEvent) {
        if let Ok(frame) = encode(event) {
            let _ = (&*self.0).write_all(&frame);
        }
    }
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; LENGTH_BYTES]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - LENGTH_BYTES).map_err(io::Error::other)?;
    frame[..LENGTH_BYTES].copy_from_slice(&length.to_ne_bytes());
    Ok(frame)
}

/// Takes the first message out of `buffer`, if all of it has arrived.
pub fn decode<T: serde::de::DeserializeOwned>(buffer: &mut Vec<u8>) -> io::Result<Option<T>> {
    let Some((length, rest)) = buffer.split_first_chunk() else { return Ok(None) };
    let Some(body) = rest.get(..u32::from_ne_bytes(*length) as usize) else { return Ok(None) };
    let (message, end) = (postcard::from_bytes(body).map_err(io::Error::other)?, LENGTH_BYTES + body.len());
    buffer.drain(..end);
    Ok(Some(message))
}
