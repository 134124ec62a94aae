//! The task behind each job: it collects the output, keeps the time, and follows the supervisor's reports.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{io::AsyncReadExt, net::unix::pipe::Receiver, time::sleep_until};

use super::{
    exhaustion::{CgroupLimits, LimitCounters},
    job::{Job, StopReason},
    launch::ScriptFile,
    network::{HostGate, ProxyPort, RefusalReason},
    output::OutputBuffer,
    supervisor::{CommandFds, CommandSpec, SupervisorEvent, SupervisorLink, SupervisorPool},
};
use crate::error::os_message;

/// How long a supervisor gets to end a command before we do it ourselves.
const STOP_TIMEOUT: Duration = Duration::from_millis(1500);
const TAKE_OVER_TIMEOUT: Duration = Duration::from_secs(1);

/// As much as a pipe can hold, so that draining one ends even while something keeps writing.
const MAX_DRAIN_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 64 * 1024;

pub struct JobMonitor {
    pub supervisors: SupervisorPool,
    pub limits: Arc<CgroupLimits>,
    pub job: Arc<Job>,
    pub link: SupervisorLink,
    pub output: OutputPipe,
    pub stderr: OutputPipe,
    pub timeout: Duration,
    /// The time-out, from the shell's exit, for what it left running. `None` keeps the first one.
    pub leftover_timeout: Option<Duration>,
    pub gate: Option<Arc<HostGate>>,
    pub _script: Option<ScriptFile>,
    pub _proxy_port: Option<ProxyPort>,
}

impl JobMonitor {
    pub async fn run(mut self, run: CommandSpec, handles: CommandFds) {
        let counters = self.limits.counters();
        let followed = match self.link.run(run, handles).await {
            Ok(()) => self.follow(counters).await,
            Err(error) => Err(error),
        };
        self.drain();
        let Self { supervisors, limits, job, link, .. } = self;
        let (exit_code, problem) = match followed {
            Ok(exit) => {
                supervisors.give_back(link);
                exit.map_or_else(|error| (126, Some(os_message(&error))), |code| (code, None))
            }
            Err(_) => {
                let _ = tokio::time::timeout(TAKE_OVER_TIMEOUT, tokio::spawn(link.take_over())).await;
                (137, Some("its supervisor was killed or could not start, so it was ended".to_owned()))
            }
        };
        job.state.send_modify(|state| {
            state.exit_code = Some(if state.stopped.is_some() && exit_code == 0 { 143 } else { exit_code });
            state.stopped = state.stopped.take().or(problem.map(StopReason::Broken));
            state.limits_hit = limits.hit_since(counters);
            state.ended = Some(Instant::now());
        });
        // A writer that holds the lock closes it when it sees the end.
        if let Ok(mut input) = job.input.try_lock() {
            *input = None;
        }
    }

    /// Returns the shell's exit code, or why it could not be started. The outer error is the supervisor's own failure.
    async fn follow(&mut self, counters: LimitCounters) -> io::Result<io::Result<i32>> {
        let job = Arc::clone(&self.job);
        let mut deadline = job.started + self.timeout;
        let mut stopping = false;
        let mut answers = FuturesUnordered::new();
        loop {
            let (mut reason, mut event) = (None, None);
            tokio::select! {
                () = self.output.read_into(&job.output) => {}
                () = self.stderr.read_into(&job.stderr) => {}
                () = job.stop.cancelled(), if !stopping => reason = Some(StopReason::Cancelled),
                () = sleep_until(deadline.into()) => reason = Some(StopReason::TimedOut(self.timeout)),
                received = self.link.event() => event = Some(received?),
                Some((id, is_yes)) = answers.next() => self.link.answer(id, is_yes).await?,
            }
            match event {
                Some(SupervisorEvent::Ended(code)) => return Ok(Ok(code)),
                Some(SupervisorEvent::Failed(errno)) => return Ok(Err(io::Error::from_raw_os_error(errno))),
                Some(SupervisorEvent::Refused(address)) => {
                    if let Some(hosts) = &job.hosts {
                        hosts.record_refused(address.into(), RefusalReason::Direct);
                    }
                }
                Some(SupervisorEvent::Asks(id, question)) => {
                    let gate = self.gate.clone().ok_or(io::ErrorKind::InvalidData)?;
                    answers.push(async move { (id, gate.answer(question).await) });
                }
                Some(SupervisorEvent::WriteRefused(refused)) => job.refused_writes.lock().push(refused),
                Some(SupervisorEvent::WriteLogFailed) => job.state.send_modify(|state| state.write_log_failed = true),
                Some(SupervisorEvent::Lingering(code)) if !stopping => {
                    self.drain();
                    if let Some(timeout) = self.leftover_timeout {
                        self.timeout = timeout;
                        deadline = Instant::now() + timeout;
                    }
                    let limits_hit = self.limits.hit_since(counters);
                    job.state.send_modify(|state| {
                        state.exit_code = Some(code);
                        state.limits_hit = limits_hit;
                    });
                }
                Some(SupervisorEvent::Lingering(_) | SupervisorEvent::Ready(_)) | None => {}
            }
            if reason.is_some() {
                if stopping {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                stopping = true;
                deadline = Instant::now() + STOP_TIMEOUT;
                self.link.stop().await?;
            }
            job.state.send_modify(|state| state.stopped = state.stopped.take().or(reason));
        }
    }

    fn drain(&mut self) {
        self.output.drain_into(&self.job.output);
        self.stderr.drain_into(&self.job.stderr);
        if let Some(hosts) = &self.job.hosts {
            hosts.log_aims();
        }
    }
}

/// Our end of a pipe or a terminal, until it closes.
pub struct OutputPipe {
    pipe: Option<Receiver>,
    buffer: Vec<u8>,
}

impl OutputPipe {
    pub fn new(pipe: Option<Receiver>) -> Self {
        Self { buffer: Vec::with_capacity(if pipe.is_some() { CHUNK_BYTES } else { 0 }), pipe }
    }

    async fn read_into(&mut self, output: &Mutex<OutputBuffer>) {
        let Some(pipe) = &mut self.pipe else { return std::future::pending().await };
        self.buffer.clear();
        match pipe.read_buf(&mut self.buffer).await {
            Ok(1..) => output.lock().append(&self.buffer),
            // A terminal ends with an error. It stays open, since closing it would hang up on a command that has
            // merely closed its own copies.
            _ => std::future::pending().await,
        }
    }

    fn drain_into(&mut self, output: &Mutex<OutputBuffer>) {
        let Some(pipe) = &self.pipe else { return };
        let mut drained = 0;
        while drained < MAX_DRAIN_BYTES {
            self.buffer.clear();
            let Ok(count @ 1..) = rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut self.buffer)) else {
                break;
            };
            output.lock().append(&self.buffer);
            drained += count;
        }
    }
}
