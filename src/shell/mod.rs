//! The only place that starts a process: confined, supervised, with bounded output.

pub mod cgroup;
mod confine;
mod context;
mod environment;
mod error;
mod exhaustion;
mod git_home;
mod hints;
mod home;
mod job;
mod job_table;
mod launch;
mod monitor;
pub mod network;
mod output;
mod own_binary;
mod package_home;
mod probe;
mod process_ids;
mod setup;
mod supervisor;
mod temporary;
mod worker;
#[cfg(target_os = "linux")]
mod worker_confinement;

use std::{
    os::{fd::AsFd, unix::net::UnixStream},
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Instant,
};

pub use confine::{Protection, Requirement, can_commands_write, state_exposed_in};
use context::CommandContext;
pub use environment::{command_shell, find_program};
pub use error::ShellError;
use exhaustion::CgroupLimits;
pub use exhaustion::survive_file_size_limit;
pub use job::{Job, JobState, StopReason};
pub use job_table::JobTable;
use launch::StdioPipes;
pub use launch::{Launch, OutputMode, Program, Stdin};
use monitor::{JobMonitor, OutputPipe};
use network::{AllowList, HostGate, JobHosts, Proxy, ProxyPort, SecretLimit, SecretOpens};
pub use output::{OutputBuffer, OutputReader, OutputView, SecretMask};
use own_binary::this_binary;
pub use package_home::credential_copies;
use parking_lot::Mutex;
use setup::CommandSetup;
use supervisor::{CommandFds, CommandSpec, SupervisorPool, TrackingFds, WriteLogProblem};
pub use supervisor::{is_inside_command, run_if_supervisor};
use tokio::task::JoinSet;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub use worker::Worker;

use crate::{
    settings::{BadSetting, Network, Settings, WriteLogMode},
    workspace::{Workspace, policy::SecretFile},
    writers::log::WriteTracking,
};

#[derive(Debug)]
pub struct Shell {
    settings: Arc<Settings>,
    workspace: Arc<Workspace>,
    program: PathBuf,
    setup: CommandSetup,
    proxy: Arc<Proxy>,
    secret_opens: Arc<SecretOpens>,
    relays: OnceLock<JoinSet<()>>,
    limits: OnceLock<Arc<CgroupLimits>>,
    supervisors: SupervisorPool,
    /// `None` until it has been probed.
    watch_problem: Mutex<Option<Option<WriteLogProblem>>>,
    pub jobs: Mutex<JobTable>,
    monitors: TaskTracker,
    shutting_down: CancellationToken,
}

impl Shell {
    /// Makes no file, thread or process.
    pub fn new(settings: Arc<Settings>, workspace: Arc<Workspace>) -> Result<Self, BadSetting> {
        survive_file_size_limit();
        let program = command_shell(&settings)?;
        let allow_list = AllowList::new(&settings, Arc::clone(workspace.state()))?;
        Ok(Self {
            setup: CommandSetup::new(Arc::clone(&settings), Arc::clone(&workspace)),
            proxy: Arc::new(Proxy::new(settings.command_network, allow_list)),
            secret_opens: Arc::default(),
            relays: OnceLock::new(),
            settings,
            workspace,
            program,
            limits: OnceLock::new(),
            supervisors: SupervisorPool::default(),
            watch_problem: Mutex::default(),
            jobs: Mutex::default(),
            monitors: TaskTracker::new(),
            shutting_down: CancellationToken::new(),
        })
    }

    /// What the kernel offers, less what commands so far have found not to work. It probes nothing.
    pub fn protections(&self) -> Vec<Protection> {
        self.setup.protections()
    }

    /// For the start: logs each protection that is missing, or refuses to go on without it if the settings say so.
    pub fn check_protections(&self) -> Result<(), BadSetting> {
        self.setup.check_protections()
    }

    /// What will get in a command's way on this machine, as sentences. Complete once a command has run.
    pub fn warnings(&self) -> Vec<String> {
        self.setup.warnings()
    }

    /// The folder that commands may write and that holds the state folder. Certain once a command has run.
    pub fn state_exposed_in(&self) -> Option<PathBuf> {
        self.setup.state_exposed_in()
    }

    /// Whether a command that is given [`Launch::writes`] gets its writes logged. The first call starts a supervisor
    /// to find out, which the next command then uses. Needs a runtime.
    pub fn logs_writes(&self) -> bool {
        self.write_log_problem().is_none()
    }

    fn write_log_problem(&self) -> Option<WriteLogProblem> {
        if self.settings.write_log == WriteLogMode::Off {
            return Some(WriteLogProblem::SwitchedOff);
        }
        self.watch_problem()
    }

    fn watch_problem(&self) -> Option<WriteLogProblem> {
        let mut known = self.watch_problem.lock();
        if known.is_none() && !self.shutting_down.is_cancelled() {
            // A failure to start one may pass, so it is not remembered.
            *known = self.setup.restrictions(false).ok().and_then(|it| self.supervisors.probe_write_log(it).ok());
            if let Some(Some(problem)) = *known {
                tracing::warn!("it is not known what each command writes, or where it connects: {problem}");
            }
        }
        known.unwrap_or(Some(WriteLogProblem::NoSupervisor))
    }

    /// Tells the commands that start from now on which files hold secrets. Their git ignores those, and under
    /// `guarded` one that opens any is limited.
    pub fn set_secret_files(&self, files: Arc<[SecretFile]>) {
        self.setup.set_secret_files(files);
    }

    /// Starts a command and returns at once. Needs a runtime.
    pub fn start(&self, mut launch: Launch) -> Result<Arc<Job>, ShellError> {
        if self.shutting_down.is_cancelled() {
            return Err(ShellError::ShuttingDown);
        }
        let restrictions = self.setup.restrictions(launch.offline)?;
        let context = self.setup.context()?;
        let (argv, script) = launch.argv(&self.program, &context.home)?;
        let terminal = launch.output_mode == OutputMode::Terminal;
        let gate = self.host_gate(restrictions.network, &context, &mut launch);
        let proxy_port = gate.as_ref().map(|gate| self.open_proxy_port(gate)).transpose()?.flatten();
        let variables =
            |port: &ProxyPort| network::proxy_variables(restrictions.network, port.address, &context.environment);
        let environment =
            launch.environment(&context.environment, &proxy_port.as_ref().map(variables).unwrap_or_default())?;
        let guarded = launch.writes.as_mut().and_then(|writes| writes.guarded.take());
        let tracking = launch.writes.take().map(start_tracking).transpose()?;
        let run = CommandSpec {
            argv,
            environment,
            terminal,
            expendable: self.limits().has_memory_limit(),
            is_tracked: tracking.is_some(),
            policy: context.write_policy.clone(),
            guarded,
        };
        let StdioPipes { theirs, input, output, stderr } = StdioPipes::new(launch.output_mode, &launch.stdin)?;
        let folder = launch.folder.as_ref().unwrap_or(self.workspace.root()).as_fd().try_clone_to_owned()?;
        let handles = CommandFds { stdio: theirs, folder, tracking, ruleset: context.rules.ruleset.clone() };
        let link = self.supervisors.take(restrictions)?;

        let store = || Mutex::new(OutputBuffer::new(Arc::clone(self.workspace.state())));
        let job = Arc::new(Job {
            id: format!("job-{}", std::iter::repeat_with(|| fastrand::digit(36)).take(8).collect::<String>()),
            label: launch.label(),
            started: Instant::now(),
            output: store(),
            stderr: store(),
            cursor: Mutex::new(0),
            hosts: gate.as_ref().map(|gate| Arc::clone(&gate.hosts)),
            restrictions,
            refused_writes: Mutex::default(),
            terminal,
            input: input.into(),
            state: Default::default(),
            stop: self.shutting_down.child_token(),
        });
        let given = match std::mem::replace(&mut launch.stdin, Stdin::Open) {
            Stdin::Given(bytes) => Some(bytes),
            Stdin::Empty => terminal.then(Vec::new),
            Stdin::Open => None,
        };
        if let Some(bytes) = given {
            let job = Arc::clone(&job);
            tokio::spawn(async move { job.feed(&bytes).await });
        }
        let monitor = JobMonitor {
            supervisors: self.supervisors.clone(),
            limits: Arc::clone(self.limits()),
            job: Arc::clone(&job),
            link,
            output: OutputPipe::new(Some(output)),
            stderr: OutputPipe::new(stderr),
            timeout: launch.timeout,
            leftover_timeout: launch.leftover_timeout,
            gate,
            _script: script,
            _proxy_port: proxy_port,
        };
        self.monitors.spawn(monitor.run(run, handles));
        Ok(job)
    }

    /// Notes that explain the failures which `output`, the end of what `job` printed, shows.
    pub fn hints(&self, job: &Job, output: &str) -> Vec<String> {
        let (settings, workspace) = (&*self.settings, &*self.workspace);
        let context = self.setup.latest_context();
        let uses_landlock = context.as_ref().is_some_and(|context| context.rules.ruleset.is_some());
        let temporary_folder = context.as_ref().map(|context| context.temporary.path.as_path());
        hints::Hints { settings, workspace, uses_landlock, temporary_folder }.for_output(job, output)
    }

    /// Whether any command is running, listed as a job or not.
    pub fn is_busy(&self) -> bool {
        !self.monitors.is_empty()
    }

    /// The ids of the listed jobs that are running.
    pub fn running_jobs(&self) -> Vec<String> {
        self.jobs.lock().all().filter(|job| job.is_running()).map(|job| job.id.clone()).collect()
    }

    /// Ends every command and supervisor.
    pub async fn shut_down(&self) {
        self.shutting_down.cancel();
        self.monitors.close();
        self.monitors.wait().await;
        self.supervisors.shut_down_all().await;
        if let Some(context) = self.setup.latest_context() {
            context.temporary.clear();
        }
    }

    fn limits(&self) -> &Arc<CgroupLimits> {
        self.limits.get_or_init(|| Arc::new(CgroupLimits::find()))
    }

    /// `None` where there is nothing to decide.
    fn host_gate(&self, network: Network, context: &CommandContext, launch: &mut Launch) -> Option<Arc<HostGate>> {
        let limit = match network {
            Network::On | Network::Off => return None,
            Network::Listed => None,
            Network::Guarded => {
                let (files, named) = (self.setup.secret_files(), launch.named_hosts.take());
                let beside_home = context.home.path.parent().unwrap_or(&context.home.path);
                Some(SecretLimit::new(&self.secret_opens, &files, beside_home, launch.text(), named))
            }
        };
        let trusts_added_hosts = limit.is_some() || context.state_exposed_in.is_none();
        let hosts = JobHosts::new(Arc::clone(self.workspace.state()), launch.host_auditor.take(), trusts_added_hosts);
        Some(self.proxy.gate(hosts, limit))
    }

    /// A port of the proxy for one job. The first fenced job also starts the relays.
    fn open_proxy_port(&self, gate: &Arc<HostGate>) -> std::io::Result<Option<ProxyPort>> {
        if gate.is_guarded() {
            // Such a command can do without it.
            return Ok(if self.proxy.is_usable() { self.proxy.open_port(Arc::clone(gate)).ok() } else { None });
        }
        self.relays.get_or_init(|| network::start_relays(&self.settings.relay_ports));
        self.proxy.open_port(Arc::clone(gate)).map(Some)
    }
}

/// Answers the gate's questions for as long as the supervisor keeps the result.
fn start_tracking(WriteTracking { log, gate, .. }: WriteTracking) -> std::io::Result<TrackingFds> {
    let (ours, theirs) = UnixStream::pair()?;
    tokio::spawn(supervisor::answer_questions(ours, gate));
    Ok(TrackingFds { log: log.into(), gate: theirs.into() })
}
