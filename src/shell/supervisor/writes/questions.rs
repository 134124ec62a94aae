//! The calls that wait for the gate. One question is under way at a time.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
};

use super::changes::Change;
use crate::{
    shell::{confine::Notification, supervisor::protocol},
    writers::log::{Intent, Place, Verdict},
};

/// Forgetting an exemption only costs a question.
const MAX_EXEMPTIONS: usize = 256;

pub struct WaitingCall {
    pub notification: Notification,
    pub changes: Vec<Change>,
    /// What is yet to be asked, last first.
    pub intents: Vec<Intent>,
}

/// A call that waits no longer, and whether it may go on.
pub type Decided = (WaitingCall, bool);

pub struct Questions {
    /// `None` once the server no longer answers. Then no copy can be made, so every question is a refusal.
    socket: Option<UnixStream>,
    received: Vec<u8>,
    /// The first one's question has been sent.
    waiting: VecDeque<WaitingCall>,
    /// The processes that need not ask within a folder.
    exemptions: VecDeque<(u32, Place)>,
}

impl Questions {
    pub fn new(socket: Option<UnixStream>) -> Self {
        Self { socket, received: Vec::new(), waiting: VecDeque::new(), exemptions: VecDeque::new() }
    }

    /// Becomes readable when the verdict is there.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        if self.waiting.is_empty() { None } else { self.socket.as_ref().map(AsFd::as_fd) }
    }

    pub fn ask(&mut self, call: WaitingCall) -> Vec<Decided> {
        // A thread is in one call at a time. Before Linux 5.19, a signal makes it leave one that waits, and try again.
        let thread = call.notification.thread;
        if let Some(index) = self.waiting.iter().skip(1).position(|each| each.notification.thread == thread) {
            self.waiting.remove(index + 1);
        }
        self.waiting.push_back(call);
        if self.waiting.len() == 1 { self.send_next() } else { Vec::new() }
    }

    pub fn receive(&mut self) -> Vec<Decided> {
        let verdict = match self.read_verdict() {
            Ok(None) => return Vec::new(),
            Ok(Some(verdict)) => verdict,
            Err(_) => {
                self.socket = None;
                Verdict::Refuse
            }
        };
        let intent = self.waiting.front_mut().and_then(|call| call.intents.pop());
        let mut decided = Vec::new();
        match (verdict, intent) {
            (Verdict::Refuse, _) => decided.extend(self.waiting.pop_front().map(|call| (call, false))),
            (Verdict::ProceedWithin(folder), Some(intent)) => {
                self.exemptions.truncate(MAX_EXEMPTIONS - 1);
                self.exemptions.push_front((intent.pid, folder));
            }
            _ => {}
        }
        decided.extend(self.send_next());
        decided
    }

    pub fn is_exempt(&self, intent: &Intent) -> bool {
        self.exemptions.iter().any(|(pid, folder)| {
            *pid == intent.pid && folder.root == intent.place.root && intent.place.path.is_within(&folder.path)
        })
    }

    /// Its id may pass to another.
    pub fn forget_process(&mut self, process: u32) {
        self.exemptions.retain(|(pid, _)| *pid != process);
    }

    /// Sends the next question. Returns the calls before it, which have none left.
    fn send_next(&mut self) -> Vec<Decided> {
        let mut decided = Vec::new();
        while let Some(mut call) = self.waiting.pop_front() {
            call.intents.retain(|intent| !self.is_exempt(intent));
            match call.intents.last().map(|intent| self.send(intent)) {
                None => decided.push((call, true)),
                Some(Err(_)) => decided.push((call, false)),
                Some(Ok(())) => {
                    self.waiting.push_front(call);
                    break;
                }
            }
        }
        decided
    }

    fn send(&self, intent: &Intent) -> io::Result<()> {
        self.socket.as_ref().ok_or(io::ErrorKind::BrokenPipe)?.write_all(&protocol::encode(intent)?)
    }

    fn read_verdict(&mut self) -> io::Result<Option<Verdict>> {
        let mut bytes = [0; 512];
        match self.socket.as_ref().ok_or(io::ErrorKind::BrokenPipe)?.read(&mut bytes)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => self.received.extend(&bytes[..count]),
        }
        protocol::decode(&mut self.received)
    }
}
