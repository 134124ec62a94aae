//! `run_bash`: runs a shell command, in the foreground or as a job.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use super::foreground::{self, MAX_OUTPUT_BYTES};
use crate::{
    dispatch::{Effect, Reply},
    error::{Failure, Result},
    fs::{Dir, host},
    guard::named_hosts::named_by_person,
    settings::{Network, Settings, Toolset},
    shell::{
        Job, JobState, Launch, OutputMode, OutputReader, Program, Stdin, command_shell,
        network::{HostAuditor, NamedHostFinder},
    },
    tools::{Call, Tool, tracking::TrackedCommand},
    workspace::{LastLink, policy::SecretFile},
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    command: String,
    /// Seconds, at most 3600
    timeout: Option<f64>,
    /// Folder to run in
    cwd: Option<String>,
    env: Option<BTreeMap<String, String>>,
    stdin: Option<String>,
    /// Return a job id at once; for servers and long work
    #[serde(default)]
    background: bool,
    /// Run on a pseudo-terminal
    #[serde(default)]
    tty: bool,
    /// A repeated key returns the same job
    idempotency_key: Option<String>,
}

/// How the description names the shell.
pub fn shell_name(settings: &Settings) -> String {
    let shell = command_shell(settings).unwrap_or_default();
    match host::real_path(&shell).file_name() {
        Some(real) if Some(real) != shell.file_name() => format!("{}, which is {}", shell.display(), real.display()),
        _ => shell.file_name().unwrap_or_default().display().to_string(),
    }
}

pub fn tool(settings: &Settings) -> Tool {
    let description = format!(
        "Run a command in a fresh shell ({}) at the workspace root; cd and variables do not carry over. \
         Returns the exit code and merged stdout and stderr; long output keeps its head and tail. Killed after {}s \
         unless timeout is given.",
        shell_name(settings),
        settings.command_timeout.as_secs_f64(),
    );
    let tool = Tool::new("run_bash", Effect::Runs, description, run);
    if settings.offers(Toolset::Jobs) { tool } else { tool.without(&["background", "idempotency_key"]) }
}

async fn run(call: Call, mut arguments: Arguments) -> Result<Reply> {
    let (background, key) = (arguments.background, arguments.idempotency_key.take().filter(|key| !key.is_empty()));
    let mut launch = launch(&call, arguments)?;
    call.shell().set_secret_files(secret_files(&call).await);
    let tracked = TrackedCommand::begin(&call, &mut launch).await;
    call.check_cancelled()?;
    let max_wait = launch.timeout.min(call.settings().reply_within.unwrap_or(Duration::MAX));
    let (job, is_new) = start(&call, launch, background, key.as_deref())?;
    if is_new {
        tracked.follow(&job);
    }
    if background {
        return Ok(Reply::text(foreground::heading(&job, &job.state())));
    }
    if !is_new {
        // The job is another call's, so neither this one's time-out nor its cancellation ends it.
        foreground::wait_for(&call, &job, Some(max_wait), |state| state.exit_code.is_some()).await;
        return report(&call, &job, &job.state()).await;
    }
    let reply = report(&call, &job, &foreground::wait_foreground(&call, &job).await).await;
    tracked.finish().await;
    reply
}

fn launch(call: &Call, arguments: Arguments) -> Result<Launch> {
    let Arguments { command, timeout, cwd, env, stdin, background, tty, .. } = arguments;
    let settings = call.settings();
    call.check_size("The command", command.len(), "Split it into several calls.")?;
    call.check_size("The stdin", stdin.as_ref().map_or(0, String::len), "Put it in a file, and read that.")?;
    let timeout =
        foreground::timeout(timeout, if background { settings.job_timeout } else { settings.command_timeout })?;
    Ok(Launch {
        folder: cwd.map(|cwd| open_folder(call, &cwd)).transpose()?,
        variables: env.into_iter().flatten().collect(),
        stdin: match stdin.filter(|text| !text.is_empty()) {
            Some(text) => Stdin::Given(text.into_bytes()),
            None if background => Stdin::Open,
            None => Stdin::Empty,
        },
        output_mode: if tty { OutputMode::Terminal } else { OutputMode::Merged },
        host_auditor: Some(HostAuditor(Box::new(call.host_logger()))),
        named_hosts: Some(named_host_finder(call)),
        leftover_timeout: (!background).then_some(settings.job_timeout),
        ..Launch::new(Program::Shell(command), timeout)
    })
}

/// While masking is on, the call's start has found them.
async fn secret_files(call: &Call) -> Arc<[SecretFile]> {
    if call.secrets().is_on() || call.settings().command_network != Network::Guarded {
        return call.secrets().known_files();
    }
    call.blocking(|call| call.secrets().find_files()).await
}

fn named_host_finder(call: &Call) -> NamedHostFinder {
    let (context, secrets) = (Arc::clone(call.context()), Arc::clone(call.secrets()));
    NamedHostFinder(Arc::new(move || named_by_person(&context.settings, &context.history, &secrets)))
}

fn open_folder(call: &Call, cwd: &str) -> Result<Dir> {
    let place = call.workspace().resolve(cwd, LastLink::Follow)?;
    place.open_dir().map_err(|error| Failure::io("enter", &place, &error).hint("cwd must be a folder that exists."))
}

/// Also says whether the job is new, which it is not for a repeated `key`.
fn start(call: &Call, launch: Launch, background: bool, key: Option<&str>) -> Result<(Arc<Job>, bool)> {
    if !background && key.is_none() {
        return Ok((call.shell().start(launch)?, true));
    }
    // Held throughout, so that two calls with one key cannot both start.
    let mut jobs = call.shell().jobs.lock();
    if let Some(job) = key.and_then(|key| jobs.with_key(key)) {
        call.note(format!(
            "this idempotency_key already started {}; nothing new was run; to run it again, use a new key",
            job.id
        ));
        return Ok((job, false));
    }
    jobs.check_room()?;
    let job = call.shell().start(launch)?;
    jobs.add(&job, key)?;
    Ok((job, true))
}

async fn report(call: &Call, job: &Arc<Job>, state: &JobState) -> Result<Reply> {
    let masker = call.refreshed_masker().await;
    let view =
        OutputReader::new(&job.output.lock(), &*masker, state.ended.is_some()).head_and_tail(0, MAX_OUTPUT_BYTES);
    foreground::note_view(call, job, &view);
    foreground::note_limits_and_denials(call, job, &view.text);

    let has_jobs = call.settings().offers(Toolset::Jobs);
    let more_time = if has_jobs { "timeout, or background=true" } else { "timeout" };
    let code = match (&state.stopped, state.exit_code) {
        (Some(stopped), Some(_)) => return Err(foreground::stopped_early(call, stopped, &view.text, more_time)),
        (_, Some(code)) => *call.entry().exit_code.insert(code),
        (_, None) => return Ok(Reply::text(format!("{}\n{}", foreground::heading(job, state), view.text))),
    };
    Ok(Reply::text(format!("[Exit code: {code}]\n{}", view.text)))
}
