//! The calls that wait for the gate. One question is under way at a time.

use std::{
    collections::VecDeque,
    io::{self, IoSliceMut, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::changes::Change;
use crate::{
    shell::{
        confine::Notification,
        supervisor::protocol::{self, GateAnswer, GateQuestion},
    },
    writers::log::{Detour, GuardedWrite, Intent, Place, Verdict},
};

/// Forgetting an exemption only costs a question.
const MAX_EXEMPTIONS: usize = 256;

pub struct WaitingCall {
    pub notification: Notification,
    pub changes: Vec<Change>,
    /// What is yet to be asked, last first.
    pub intents: Vec<Intent>,
    /// Is asked after those.
    pub guarded: Option<GuardedWrite>,
}

pub enum Outcome {
    Proceed,
    Refuse,
    Detour(Detour),
}

/// A call that waits no longer.
pub type Decided = (WaitingCall, Outcome);

pub struct Questions {
    /// `None` once the server no longer answers. Then no copy can be made, so every question is a refusal.
    socket: Option<UnixStream>,
    received: Vec<u8>,
    /// Has come with the answer that is being received.
    draft: Option<OwnedFd>,
    /// The first one's question has been sent.
    waiting: VecDeque<WaitingCall>,
    /// The processes that need not ask within a folder.
    exemptions: VecDeque<(u32, Place)>,
}

impl Questions {
    pub fn new(socket: Option<UnixStream>) -> Self {
        Self { socket, received: Vec::new(), draft: None, waiting: VecDeque::new(), exemptions: VecDeque::new() }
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
        let answer = match self.read_answer() {
            Ok(None) => return Vec::new(),
            Ok(Some(answer)) => answer,
            Err(_) => {
                self.socket = None;
                GateAnswer::Verdict(Verdict::Refuse)
            }
        };
        let intent = self.waiting.front_mut().and_then(|call| call.intents.pop());
        let outcome = match (answer, intent) {
            (GateAnswer::Verdict(Verdict::Refuse), _) => Some(Outcome::Refuse),
            (GateAnswer::Verdict(Verdict::ProceedWithin(folder)), Some(intent)) => {
                self.exemptions.truncate(MAX_EXEMPTIONS - 1);
                self.exemptions.push_front((intent.pid, folder));
                None
            }
            (GateAnswer::Verdict(_), Some(_)) => None,
            (GateAnswer::Verdict(_), None) => Some(Outcome::Proceed),
            (GateAnswer::Done, _) => Some(Outcome::Detour(Detour::Done)),
            (GateAnswer::CrossDevice, _) => Some(Outcome::Detour(Detour::CrossDevice)),
            (GateAnswer::Draft, _) => {
                Some(self.draft.take().map_or(Outcome::Refuse, |draft| Outcome::Detour(Detour::Draft(draft.into()))))
            }
        };
        let mut decided = Vec::from_iter(outcome.and_then(|outcome| Some((self.waiting.pop_front()?, outcome))));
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
            let next = call.intents.last().cloned().map(GateQuestion::Write);
            match next.or_else(|| call.guarded.clone().map(GateQuestion::Guarded)).map(|next| self.send(&next)) {
                None => decided.push((call, Outcome::Proceed)),
                Some(Err(_)) => decided.push((call, Outcome::Refuse)),
                Some(Ok(())) => {
                    self.waiting.push_front(call);
                    break;
                }
            }
        }
        decided
    }

    fn send(&self, question: &GateQuestion) -> io::Result<()> {
        self.socket.as_ref().ok_or(io::ErrorKind::BrokenPipe)?.write_all(&protocol::encode(question)?)
    }

    fn read_answer(&mut self) -> io::Result<Option<GateAnswer>> {
        let (mut bytes, mut space) = ([0; 512], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let socket = self.socket.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
        match recvmsg(socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => self.received.extend(&bytes[..count]),
        }
        if let Some(RecvAncillaryMessage::ScmRights(mut handles)) = control.drain().next() {
            self.draft = handles.next();
        }
        protocol::decode(&mut self.received)
    }
}
