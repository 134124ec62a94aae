//! One command, from its start until nothing is left of it. Every command is a `Job`; only some get listed as one.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::termios::{LocalModes, tcgetattr};
use tokio::{io::AsyncWriteExt, net::unix::pipe::Sender, sync::watch};
use tokio_util::sync::CancellationToken;

use super::{confine::Restrictions, network::JobHosts, output::OutputBuffer, supervisor::RefusedWrite};

/// What a terminal takes for the end of input.
const END_OF_INPUT: &[u8] = b"\x04";
const END_OF_INPUT_INTERVAL: Duration = Duration::from_millis(100);

/// A terminal that collects lines drops what is past 4,095 bytes of one.
const MAX_TERMINAL_LINE_BYTES: usize = 4000;

#[derive(Debug)]
pub struct Job {
    /// `job-ID`.
    pub id: String,
    /// The start of the command, for listings.
    pub label: String,
    pub started: Instant,
    /// Stdout, and stderr too unless that was asked for apart.
    pub output: Mutex<OutputBuffer>,
    pub stderr: Mutex<OutputBuffer>,
    /// How far the output has been shown.
    pub cursor: Mutex<u64>,
    /// Under `MCP_COMMAND_NETWORK=guarded` and `listed`.
    pub hosts: Option<Arc<JobHosts>>,
    pub(super) restrictions: Restrictions,
    /// Those that no note has named yet.
    pub(super) refused_writes: Mutex<Vec<RefusedWrite>>,
    pub(super) terminal: bool,
    pub(super) input: tokio::sync::Mutex<Option<Sender>>,
    pub(super) state: watch::Sender<JobState>,
    pub(super) stop: CancellationToken,
}

#[derive(Debug, Clone, Default)]
pub struct JobState {
    /// Set when the shell exits, which may be before what it started does.
    pub exit_code: Option<i32>,
    /// Set when nothing is left running.
    pub ended: Option<Instant>,
    /// Why it did not end by itself.
    pub stopped: Option<StopReason>,
    /// The container's limits that were hit meanwhile, as notes.
    pub limits_hit: Vec<String>,
    /// Records are missing from its write log, and not even a `Gap` could be added. Certain once it has ended.
    pub write_log_failed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StopReason {
    TimedOut(Duration),
    Cancelled,
    /// It could not be started or watched, for this reason.
    Broken(String),
}

impl Job {
    pub fn state(&self) -> JobState {
        self.state.borrow().clone()
    }

    pub fn is_running(&self) -> bool {
        self.state.borrow().ended.is_none()
    }

    /// Waits for `condition`, which is looked at again after each piece of output and each change of state.
    pub async fn until(&self, condition: impl Fn(&JobState) -> bool) {
        let _ = self.state.subscribe().wait_for(condition).await;
    }

    /// Ends the command and all it started, and waits for that.
    pub async fn cancel(&self) {
        self.stop.cancel();
        self.until(|state| state.ended.is_some()).await;
    }

    /// Gives the command all the input that it will ever get.
    pub(super) async fn feed(&self, bytes: &[u8]) {
        let mut sent = self.send(bytes, true).await;
        // On a terminal the end of input answers one read only, and there may be more prompts.
        while self.terminal && sent.is_ok() {
            tokio::time::sleep(END_OF_INPUT_INTERVAL).await;
            sent = self.send(b"", true).await;
        }
    }

    /// Writes to the command's stdin, and then ends it if `close`. Waits for as long as the command does not read.
    pub async fn send(&self, bytes: &[u8], close: bool) -> io::Result<()> {
        let mut input = self.input.lock().await;
        let pipe = input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let write = async {
            if self.terminal {
                type_in(pipe, bytes).await?
            } else {
                pipe.write_all(bytes).await?
            }
            if close && self.terminal {
                // After an unfinished line the first one only hands that line over.
                let count = if bytes.is_empty() || bytes.ends_with(b"\n") { 1 } else { 2 };
                pipe.write_all(&END_OF_INPUT.repeat(count)).await?;
            }
            Ok(())
        };
        let written = tokio::select! {
            biased;
            written = write => written,
            () = self.until(|state| state.ended.is_some()) => Err(io::ErrorKind::BrokenPipe.into()),
        };
        // A terminal stays open: control characters such as Ctrl-C still work on it.
        if (close && !self.terminal) || !self.is_running() {
            *input = None;
        }
        written
    }
}

async fn type_in(terminal: &mut Sender, bytes: &[u8]) -> io::Result<()> {
    let collects_lines = tcgetattr(&*terminal).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON));
    for piece in bytes.split_inclusive(|byte| *byte == b'\n').flat_map(|line| line.chunks(MAX_TERMINAL_LINE_BYTES)) {
        terminal.write_all(piece).await?;
        if collects_lines && piece.len() == MAX_TERMINAL_LINE_BYTES && !piece.ends_with(b"\n") {
            // Within a line, this hands over what there is so far.
            terminal.write_all(END_OF_INPUT).await?;
        }
    }
    Ok(())
}
