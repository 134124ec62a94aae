//! The supervisor's own side: this binary, started under another name, with the server's socket as stdin.

use std::{
    io::{self, IoSliceMut, Read},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, FdFlags},
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg},
    process::{Pid, Signal, WaitOptions, wait},
};

use super::{
    children::{self, ChildProcess},
    protocol::{self, CommandFds, Reporter, SupervisorEvent, SupervisorRequest},
    signals,
    watch::Watcher,
};
use crate::{
    fs::{Dir, host},
    shell::{confine::Restrictions, process_ids::ancestors},
};

/// The supervisor's `argv[0]`. It differs from the server's, so that killing that by name leaves this to clean up.
pub const SUPERVISOR_NAME: &str = "mcp-supervisor";

/// Time between SIGTERM and SIGKILL, in which git and the like remove their lock files.
const KILL_GRACE: Duration = Duration::from_millis(300);

/// Time for helpers such as `>(tee log)` to end by themselves after the shell, before they count as left running.
const LEFTOVER_GRACE: Duration = Duration::from_millis(40);

const KILL_INTERVAL: Duration = Duration::from_millis(10);

/// A storm of forks must not keep the supervisor from its other work.
const MAX_CHILD_EVENTS_IN_A_ROW: usize = 64;

/// Runs as a supervisor if the process was started as one.
pub fn run_if_supervisor() -> Option<ExitCode> {
    let mut words = std::env::args_os();
    words.next().filter(|name| name == SUPERVISOR_NAME)?;
    let restrictions = Restrictions::from_words(&words.collect::<Vec<_>>());
    Some(Supervisor::start(restrictions).map_or(ExitCode::FAILURE, Supervisor::serve))
}

/// Whether this process descends from a supervisor. Good for a clear message; confinement is what stops a command.
pub fn is_inside_command() -> bool {
    ancestors(rustix::process::getpid()).any(|pid| {
        let arguments = host::read(format!("/proc/{}/cmdline", pid.as_raw_nonzero())).unwrap_or_default();
        arguments.split(|byte| *byte == 0).next() == Some(SUPERVISOR_NAME.as_bytes())
    })
}

struct Supervisor {
    /// `None` once the server is gone.
    server: Option<Arc<UnixStream>>,
    reporter: Reporter,
    woken: UnixStream,
    received: Vec<u8>,
    handles: Vec<OwnedFd>,
    watcher: Watcher,
}

/// The command that is being supervised.
struct RunningCommand {
    shell: Pid,
    exit_code: Option<i32>,
    /// How many of its processes and threads have ended.
    exits: u64,
}

impl Supervisor {
    fn start(restrictions: Restrictions) -> io::Result<Self> {
        close_inherited_descriptors();
        let server = Arc::new(UnixStream::from(rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdin(), 3)?));
        let woken = signals::listen()?;
        children::adopt_orphans();
        let reporter = Reporter(Arc::clone(&server));
        let (watcher, problem) = Watcher::start(restrictions, reporter.clone())?;
        reporter.send(&SupervisorEvent::Ready(problem));
        Ok(Self { server: Some(server), reporter, woken, received: Vec::new(), handles: Vec::new(), watcher })
    }

    fn serve(mut self) -> ExitCode {
        while self.server.is_some() {
            let Some(SupervisorRequest::Run(run)) = self.next_request(None) else { continue };
            let handles = CommandFds::from_list(std::mem::take(&mut self.handles), run.is_tracked);
            let event = match handles.map_or(Err(Errno::MFILE.into()), |handles| self.watcher.spawn(*run, handles)) {
                Ok(shell) => {
                    SupervisorEvent::Ended(self.supervise(RunningCommand { shell, exit_code: None, exits: 0 }))
                }
                Err(error) => SupervisorEvent::Failed(error.raw_os_error().unwrap_or(libc::EIO)),
            };
            self.watcher.finish_command();
            self.report(&event);
        }
        ExitCode::SUCCESS
    }

    /// Returns the shell's exit code once nothing is left of the command.
    fn supervise(&mut self, mut command: RunningCommand) -> i32 {
        let (mut report_at, mut reported) = (None, false);
        loop {
            if self.next_request(report_at).is_some() || self.server.is_none() {
                self.end(&mut command);
            }
            match (self.reap(&mut command), command.exit_code) {
                (false, code) => {
                    // With no subreaper, the process group is all there is to go by.
                    #[cfg(not(target_os = "linux"))]
                    let _ = rustix::process::kill_process_group(command.shell, Signal::KILL);
                    return code.unwrap_or(-1);
                }
                (true, Some(code)) if !reported => {
                    if *report_at.get_or_insert(Instant::now() + LEFTOVER_GRACE) <= Instant::now() {
                        self.watcher.seal_writes();
                        self.report(&SupervisorEvent::Lingering(code));
                        report_at = None;
                        reported = true;
                    }
                }
                (true, _) => {}
            }
        }
    }

    fn end(&mut self, command: &mut RunningCommand) {
        let kill_at = Instant::now() + KILL_GRACE;
        let mut asked = Vec::new();
        let (mut signal_at, mut exits_seen) = (Instant::now(), command.exits);
        while self.reap(command) {
            // Each exit may have left us new children.
            if command.exits != exits_seen || Instant::now() >= signal_at {
                command.signal_children(Instant::now() >= kill_at, &mut asked);
                signal_at = Instant::now() + KILL_INTERVAL;
                exits_seen = command.exits;
            }
            self.next_request(Some(signal_at));
        }
    }

    /// Collects the children that have exited, lets those go on that have stopped for us, and says whether any is left.
    fn reap(&mut self, command: &mut RunningCommand) -> bool {
        for _ in 0..MAX_CHILD_EVENTS_IN_A_ROW {
            let (pid, status) = match wait(WaitOptions::NOHANG) {
                Ok(Some(changed)) => changed,
                Ok(None) => return true,
                Err(Errno::INTR) => continue,
                Err(_) => return false,
            };
            self.watcher.child_changed(pid, status);
            command.exits += u64::from(!status.stopped());
            if pid == command.shell && command.exit_code.is_none() {
                command.exit_code = status.exit_status().or_else(|| Some(128 + status.terminating_signal()?));
            }
        }
        signals::wake(libc::SIGCHLD);
        true
    }

    /// Serves the command's calls until a request, a signal or the deadline. SIGTERM counts as the server's end.
    fn next_request(&mut self, deadline: Option<Instant>) -> Option<SupervisorRequest> {
        let request = self.try_next_request(deadline);
        if request.is_err() || signals::is_terminated() {
            self.server = None;
        }
        if self.server.is_some() { request.ok().flatten() } else { None }
    }

    fn try_next_request(&mut self, deadline: Option<Instant>) -> io::Result<Option<SupervisorRequest>> {
        loop {
            if let Some(request) = self.take_request()? {
                return Ok(Some(request));
            }
            let [signalled, ordered, has_call, has_verdict] = self.poll(deadline);
            self.watcher.serve([has_call, has_verdict]);
            if ordered {
                self.receive()?;
            }
            if signalled {
                let _ = self.woken.read(&mut [0; 256]);
            }
            if signalled || deadline.is_some_and(|at| at <= Instant::now()) {
                return self.take_request();
            }
        }
    }

    /// The next request that has arrived. Answers go to the watcher.
    fn take_request(&mut self) -> io::Result<Option<SupervisorRequest>> {
        loop {
            match protocol::decode(&mut self.received)? {
                Some(SupervisorRequest::Answer(id, is_yes)) => self.watcher.take_answer(id, is_yes),
                other => return Ok(other),
            }
        }
    }

    /// Waits, and says which is readable: the signals' socket, the server's, and the watcher's two.
    fn poll(&self, deadline: Option<Instant>) -> [bool; 4] {
        let deadline = deadline.into_iter().chain(self.watcher.deadline()).min();
        let timeout = deadline.and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        let [listener, gate] = self.watcher.descriptors();
        let all = [Some(self.woken.as_fd()), self.server.as_deref().map(AsFd::as_fd), listener, gate];
        let mut polled: Vec<_> = all.iter().flatten().map(|each| PollFd::new(each, PollFlags::IN)).collect();
        // A signal that interrupts this has made its socket readable for the next round.
        let _ = poll(&mut polled, timeout.as_ref());
        let mut polled = polled.iter();
        all.map(|each| each.is_some() && polled.next().is_some_and(|polled| !polled.revents().is_empty()))
    }

    fn receive(&mut self) -> io::Result<()> {
        let Some(server) = self.server.as_deref() else { return Ok(()) };
        let mut bytes = [0; 16 * 1024];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(CommandFds::MAX_COUNT))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let count = recvmsg(server, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::empty())?.bytes;
        self.received.extend(&bytes[..count]);
        for message in control.drain() {
            let RecvAncillaryMessage::ScmRights(handles) = message else { continue };
            for handle in handles {
                rustix::io::fcntl_setfd(&handle, FdFlags::CLOEXEC)?;
                self.handles.push(handle);
            }
        }
        if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    fn report(&self, event: &SupervisorEvent) {
        if self.server.is_some() {
            self.reporter.send(event);
        }
    }
}

impl RunningCommand {
    /// Sends SIGKILL, or else SIGTERM to the children that have not been `asked` yet.
    fn signal_children(&self, kill: bool, asked: &mut Vec<Pid>) {
        let mut children = children::command_children();
        if children.is_empty() && self.exit_code.is_none() {
            children.push(ChildProcess::group_leader(self.shell));
        }
        for child in children {
            if kill {
                child.signal(Signal::KILL);
            } else if !asked.contains(&child.pid) {
                child.signal(Signal::TERM);
                asked.push(child.pid);
            }
        }
    }
}

/// Whoever started the server may have left descriptors open, and they must not reach a command.
fn close_inherited_descriptors() {
    let Ok(listing) = Dir::open_ambient(Path::new("/dev/fd")) else { return };
    let own = listing.as_fd().as_raw_fd();
    let open = listing.entries().unwrap_or_default().into_iter().filter_map(|(name, _)| name.to_str()?.parse().ok());
    for descriptor in open.filter(|descriptor: &i32| *descriptor > 2 && *descriptor != own) {
        // SAFETY: nothing in this process owns the descriptor; it was inherited, or is already closed.
        unsafe { libc::close(descriptor) };
    }
}
