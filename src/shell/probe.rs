//! Tries each protection for real, for `doctor` and the status.

use std::time::Duration;

use super::{Launch, Program, Protection, Requirement, Shell, ShellError, supervisor::WriteLogProblem};
use crate::{error::os_message, settings::Network};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

const WITHOUT_WRITE_LOG: &str = "So a command has all that changed while it ran, can destroy a file of which history has \
    no copy yet, and can change the modes of files outside, others' temporary files and a state folder in the project";

/// For each protection that a shell can try without harm, a command that succeeds only if it holds.
const PROBE_COMMANDS: [(&str, &str); 4] = [
    ("files", "! echo \"$SERVER\" > /proc/self/comm"),
    ("signals", "! kill -0 \"$SERVER\""),
    ("privileges", "grep -q 'CapEff:.0*$' /proc/self/status && grep -q 'NoNewPrivs:.1' /proc/self/status"),
    ("system calls", "grep -q 'Seccomp:.2' /proc/self/status"),
];

impl Shell {
    /// The protections, each in force only if it stopped a probe. Where no command runs, they are as far as known.
    pub async fn probe_protections(&self) -> Vec<Protection> {
        let writers = self.writers_protection();
        let mut protections = self.probe_confinement().await;
        protections.push(writers);
        protections
    }

    fn writers_protection(&self) -> Protection {
        let problem = self.write_log_problem();
        let is_declined = matches!(problem, Some(WriteLogProblem::SwitchedOff | WriteLogProblem::KeepsPrivileges));
        Protection {
            name: "writers",
            promise: "it is known what each command writes, and a file is copied before one destroys it",
            in_force: problem.is_none(),
            remedy: problem.map(|problem| format!("the writer of a file is not known: {problem}. {WITHOUT_WRITE_LOG}")),
            need: if is_declined { Requirement::Declined } else { Requirement::Wanted },
        }
    }

    fn guard_problem(&self) -> Option<String> {
        if let Some(problem) = self.watch_problem() {
            return Some(format!("only programs that use the proxy are guarded: {problem}"));
        }
        let problem = self.secret_opens.problem()?;
        Some(format!(
            "secret files cannot be watched ({problem}); check the state folder, and the limits in fs.inotify"
        ))
    }

    async fn probe_confinement(&self) -> Vec<Protection> {
        let runs = self.succeeds("true").await.is_ok_and(|succeeded| succeeded);
        let mut protections = self.protections();
        if !runs {
            return protections;
        }
        let let_through = self.setup.try_denials();
        for protection in protections.iter_mut().filter(|each| each.in_force) {
            protection.remedy = match (PROBE_COMMANDS.iter().find(|(name, _)| *name == protection.name), &let_through) {
                _ if protection.name == "network" && self.settings.command_network == Network::Guarded => {
                    self.guard_problem()
                }
                (Some((_, command)), _) => (!self.succeeds(command).await.unwrap_or(false))
                    .then(|| format!("the kernel offers it, but this probe failed: {command}")),
                (None, Ok(names)) => {
                    names.contains(&protection.name).then(|| "the kernel offers it, but let a probe through".to_owned())
                }
                (None, Err(error)) => Some(format!("it could not be probed: {}; check TMPDIR", os_message(error))),
            };
            protection.in_force = protection.remedy.is_none();
        }
        protections
    }

    /// Runs a short `command` of our own, with the server's process id in `$SERVER`.
    pub async fn succeeds(&self, command: &str) -> Result<bool, ShellError> {
        let mut launch = Launch::new(Program::Shell(command.to_owned()), PROBE_TIMEOUT);
        launch.variables.push(("SERVER".to_owned(), std::process::id().to_string()));
        let job = self.start(launch)?;
        job.until(|state| state.ended.is_some()).await;
        Ok(job.state().exit_code == Some(0))
    }
}
