//! The server's side of a command's questions: it puts each to the gate, and sends the verdict back.

use std::{
    io::{self, IoSlice, Read, Write},
    mem::MaybeUninit,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::Arc,
    time::Duration,
};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tokio::io::Interest;

use super::protocol::{self, GateAnswer, GateQuestion};
use crate::writers::log::{Detour, Verdict, WriteGate};

/// Questions come in bursts. A thread that stays for the next one spares each two changes of thread.
const BURST_GAP: Duration = Duration::from_millis(10);

/// Answers until the supervisor closes `socket`. If this fails, the supervisor refuses the writes that it asks about.
pub async fn answer_questions(mut socket: UnixStream, gate: Arc<dyn WriteGate>) -> io::Result<()> {
    loop {
        socket.set_nonblocking(true)?;
        let polled = tokio::net::UnixStream::from_std(socket)?;
        if polled.ready(Interest::READABLE).await?.is_read_closed() {
            return Ok(());
        }
        let (blocking, gate) = (polled.into_std()?, Arc::clone(&gate));
        socket = tokio::task::spawn_blocking(move || answer_burst(&blocking, &*gate).map(|()| blocking)).await??;
    }
}

fn answer_burst(mut socket: &UnixStream, gate: &dyn WriteGate) -> io::Result<()> {
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(BURST_GAP))?;
    let (mut received, mut bytes) = (Vec::new(), [0; 4096]);
    loop {
        match socket.read(&mut bytes) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => received.extend(&bytes[..count]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && received.is_empty() => return Ok(()),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
            Err(error) => return Err(error),
        }
        while let Some(question) = protocol::decode(&mut received)? {
            answer(socket, gate, &question)?;
        }
    }
}

fn answer(mut socket: &UnixStream, gate: &dyn WriteGate, question: &GateQuestion) -> io::Result<()> {
    let answer = match question {
        GateQuestion::Write(intent) => GateAnswer::Verdict(gate.before_write(intent)),
        GateQuestion::Guarded(write) => match gate.before_guarded_write(write) {
            None => GateAnswer::Verdict(Verdict::Proceed),
            Some(Detour::Done) => GateAnswer::Done,
            Some(Detour::CrossDevice) => GateAnswer::CrossDevice,
            Some(Detour::Draft(draft)) => {
                let (handles, mut space) =
                    ([draft.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
                let mut control = SendAncillaryBuffer::new(&mut space);
                control.push(SendAncillaryMessage::ScmRights(&handles));
                let frame = protocol::encode(&GateAnswer::Draft)?;
                let sent = sendmsg(socket, &[IoSlice::new(&frame)], &mut control, SendFlags::empty())?;
                return socket.write_all(&frame[sent..]);
            }
        },
    };
    socket.write_all(&protocol::encode(&answer)?)
}
