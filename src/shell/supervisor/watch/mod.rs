//! Answers the system calls that a command's filter stops, and traces the command so that no signal makes them fail.
//!
//! A process can have one listener, so this one serves the write log, the traffic and the broker. All of it runs on the
//! supervisor's first thread, which has no such filter. Commands get theirs from the spawner's thread.

mod registers;
mod restart;
mod socket_calls;
mod spawner;
mod tracer;
mod traffic;

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    time::Instant,
};

use restart::Restarter;
use rustix::{
    io::Errno,
    process::{Pid, WaitStatus},
};
use spawner::Spawner;
use tracer::Tracer;
use traffic::Traffic;

use super::{
    protocol::{CommandFds, CommandSpec, Reporter, SupervisorEvent, WriteLogProblem},
    writes::{self, Decision, LogFile, Recorder},
};
use crate::{
    settings::Network,
    shell::{
        confine::{
            self, Broker, Condition, Notification, NotificationAnswer, NotificationListener, Restrictions, WatchedCall,
        },
        exhaustion,
    },
    writers::log::LogRecord,
};

/// A ring opens, renames and removes files with no call that a filter sees. Programs that try one have another way.
const RING: WatchedCall = WatchedCall { number: libc::SYS_io_uring_setup, when: Condition::Always };

pub struct Watcher {
    spawner: Spawner,
    listener: Option<NotificationListener>,
    broker: Broker,
    reporter: Reporter,
    logs_writes: bool,
    /// Whether a call can be given a draft to write.
    can_hand_over: bool,
    tracer: Tracer,
    restarter: Restarter,
    /// While a command runs, if writes are logged.
    recorder: Option<Recorder>,
    /// If the network is guarded.
    traffic: Option<Traffic>,
}

impl Watcher {
    /// Restricts this process, which must have one thread. Also returns why it cannot watch commands, if it was asked to.
    pub fn start(restrictions: Restrictions, reporter: Reporter) -> io::Result<(Self, Option<WriteLogProblem>)> {
        confine::give_up_privileges(restrictions)?;
        let is_guarded = restrictions.network == Network::Guarded;
        let watching = if restrictions.logs_writes || is_guarded { Some(start_watching(restrictions)?) } else { None };
        let (is_watching, problem, (spawner, listener)) = match watching {
            Some(Ok(started)) => (true, None, started),
            other => {
                let network = if is_guarded { Network::On } else { restrictions.network };
                (
                    false,
                    other.and_then(Result::err),
                    Spawner::start(Restrictions { network, ..restrictions }, Vec::new())?,
                )
            }
        };
        let logs_writes = is_watching && restrictions.logs_writes;
        let traffic = if is_watching && is_guarded { Some(Traffic::new(reporter.clone())) } else { None };
        // This thread is outside the fence. Without Landlock, a command could attach a debugger to it.
        let is_fenced = restrictions.network == Network::Listed;
        if is_fenced && !(restrictions.confined && confine::kernel_support().landlock > 0) {
            confine::hide_from_commands();
        }
        let refusals = reporter.clone();
        let broker = Broker::new(restrictions, move |address| refusals.send(&SupervisorEvent::Refused(address)));
        let (tracer, restarter) = (Tracer::default(), Restarter::new(is_fenced, traffic.is_some()));
        let can_hand_over = listener.as_ref().is_some_and(NotificationListener::can_hand_over);
        let recorder = None;
        Ok((
            Self {
                spawner,
                listener,
                broker,
                reporter,
                logs_writes,
                can_hand_over,
                tracer,
                restarter,
                recorder,
                traffic,
            },
            problem,
        ))
    }

    pub fn spawn(&mut self, run: CommandSpec, mut handles: CommandFds) -> io::Result<Pid> {
        let (tracking, policy, is_expendable) = (handles.tracking.take(), run.policy.clone(), run.expendable);
        let guarded = if self.can_hand_over { run.guarded.clone() } else { None };
        let child = self.spawner.spawn(run, handles)?;
        let shell = child.pid;
        if is_expendable {
            exhaustion::make_expendable(shell.as_raw_nonzero());
        }
        if !self.logs_writes || tracer::seize(shell).is_ok() {
            child.release();
        } else {
            // Until then it shares our memory, and is as hidden as we are.
            child.release_and_await_exec();
            let _ = tracer::seize(shell);
        }
        if self.logs_writes {
            self.recorder = Some(Recorder::new(policy, guarded, tracking, self.reporter.clone()));
        } else {
            let mut log = LogFile::new(tracking.map(|fds| fds.log.into()));
            log.add(&LogRecord::Gap);
            log.flush();
        }
        Ok(shell)
    }

    /// What to poll for [`Self::serve`]: the listener and the gate.
    pub fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 2] {
        [self.listener.as_ref().map(AsFd::as_fd), self.recorder.as_ref().and_then(Recorder::gate_descriptor)]
    }

    /// When [`Self::serve`] has something to do, though nothing is readable.
    pub fn deadline(&self) -> Option<Instant> {
        self.recorder.as_ref()?.next_look()
    }

    pub fn serve(&mut self, [has_call, has_verdict]: [bool; 2]) {
        if has_verdict && let Some(recorder) = &mut self.recorder {
            let decided = recorder.take_verdict();
            self.answer(decided);
        }
        if has_call && let Some(call) = self.listener.as_ref().and_then(NotificationListener::receive) {
            self.take_call(call);
        }
        if let Some(recorder) = &mut self.recorder
            && recorder.next_look().is_some_and(|due| due <= Instant::now())
        {
            recorder.look(false);
        }
    }

    /// Takes the server's answer to a question of the traffic's.
    pub fn take_answer(&mut self, id: u64, is_yes: bool) {
        if let Some((call, answer)) = self.traffic.as_mut().and_then(|traffic| traffic.take_answer(id, is_yes)) {
            self.release(&call, answer);
        }
    }

    /// Takes what `wait` says of a child or of a traced thread.
    pub fn child_changed(&mut self, thread: Pid, status: WaitStatus) {
        let id = thread.as_raw_nonzero().get() as u32;
        if let Some(recorder) = &mut self.recorder {
            if status.stopped() {
                recorder.thread_stopped(id);
            } else {
                recorder.thread_ended(id, libc::WCOREDUMP(status.as_raw()));
            }
        }
        if !status.stopped() {
            self.restarter.forget(id);
        } else if tracer::may_have_interrupted(status) {
            self.restarter.mend_interrupted_call(id);
        }
        let debuggers = self.tracer.resume(id, status);
        self.answer(debuggers.into_iter().map(|call| (call, Decision::Proceed)).collect());
    }

    /// Seals all that the command is done with.
    pub fn seal_writes(&mut self) {
        if let Some(recorder) = &mut self.recorder {
            recorder.look(true);
        }
    }

    /// For when nothing is left of the command.
    pub fn finish_command(&mut self) {
        self.broker.finish_command();
        if let Some(traffic) = &mut self.traffic {
            traffic.finish_command();
        }
        if let Some(recorder) = self.recorder.take() {
            recorder.finish();
        }
    }

    fn take_call(&mut self, call: Notification) {
        let Some(listener) = &self.listener else { return };
        let decided = match (call.call.number, &mut self.recorder) {
            (libc::SYS_ptrace, _) => Vec::from_iter(self.tracer.make_way(call)),
            (libc::SYS_io_uring_setup, _) => vec![(call, Decision::Fail(Errno::NOSYS))],
            (_, Some(recorder)) => recorder.take_call(call, listener),
            (_, None) => vec![(call, Decision::Proceed)],
        };
        self.answer(decided);
    }

    fn answer(&mut self, decided: Vec<(Notification, Decision)>) {
        for (call, decision) in decided {
            let answer = match decision {
                Decision::Proceed if self.traffic.as_mut().is_some_and(|traffic| traffic.holds(&call)) => continue,
                Decision::Proceed => self.broker.answer(&call),
                Decision::Fail(error) => Err(error),
                Decision::Skip => Ok(NotificationAnswer::Done),
                Decision::Open { descriptor, close_on_exec } => {
                    Ok(NotificationAnswer::Descriptor { descriptor, close_on_exec, number: None })
                }
            };
            self.release(&call, answer);
        }
    }

    fn release(&mut self, call: &Notification, answer: Result<NotificationAnswer, Errno>) {
        if self.logs_writes {
            self.restarter.note_answer(call);
        }
        if let Some(listener) = &self.listener {
            listener.answer(call, answer);
        }
    }
}

/// The outer error is one that may pass, such as a limit on processes.
fn start_watching(
    restrictions: Restrictions,
) -> io::Result<Result<(Spawner, Option<NotificationListener>), WriteLogProblem>> {
    if !registers::ARE_KNOWN || !confine::kernel_support().seccomp {
        return Ok(Err(WriteLogProblem::Unsupported));
    }
    if !tracer::can_trace()? {
        return Ok(Err(WriteLogProblem::CannotTrace));
    }
    let mut watched = Vec::new();
    if restrictions.logs_writes {
        watched.extend(writes::write_calls().chain([tracer::ATTACHING, RING]));
    }
    if restrictions.network == Network::Guarded {
        watched.extend(socket_calls::socket_calls());
    }
    match Spawner::start(restrictions, watched) {
        Ok(started) => Ok(Ok(started)),
        Err(error) => match Errno::from_io_error(&error) {
            Some(Errno::AGAIN | Errno::NOMEM) => Err(error),
            Some(Errno::BUSY) => Ok(Err(WriteLogProblem::ListenerTaken)),
            Some(Errno::ACCESS) => Ok(Err(WriteLogProblem::KeepsPrivileges)),
            _ => Ok(Err(WriteLogProblem::Unsupported)),
        },
    }
}
