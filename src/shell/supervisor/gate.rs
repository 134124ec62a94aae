//! The server's side of a command's questions: it puts each to the gate, and sends the verdict back.

use std::{
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    sync::Arc,
    time::Duration,
};

use tokio::io::Interest;

use super::protocol;
use crate::writers::log::WriteGate;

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
        while let Some(intent) = protocol::decode(&mut received)? {
            socket.write_all(&protocol::encode(&gate.before_write(&intent))?)?;
        }
    }
}
