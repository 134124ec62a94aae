//! What the tools that run processes share: time-outs, waiting with progress, and reporting on a job.

use std::{fmt::Display, ops::Range, sync::Arc, time::Duration};

use crate::{
    error::{Failure, Result},
    guard::secrets::Masker,
    limits::{MAX_RESULT_BYTES, MAX_TIMEOUT},
    settings::Toolset,
    shell::{Job, JobState, OutputReader, OutputView, SecretMask, StopReason, network::RefusalReason},
    text::escape::escape_name,
    tools::{Call, asking::note_refused_host},
};

/// The output in one result, which leaves room for its first line.
pub const MAX_OUTPUT_BYTES: usize = MAX_RESULT_BYTES - 400;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(450);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WaitOutcome {
    Met,
    TimedOut,
    Cancelled,
}

impl SecretMask for Masker {
    fn longest_value_bytes(&self) -> usize {
        self.longest_value_bytes()
    }

    fn mask_part(&self, whole: &str, part: Range<usize>) -> String {
        self.mask_part(whole, part).into_owned()
    }

    fn unfinished_tail(&self, bytes: &[u8]) -> usize {
        self.unfinished_tail(bytes)
    }
}

/// The time-out that a call asked for, or `default`.
pub fn timeout(asked: Option<f64>, default: Duration) -> Result<Duration> {
    let longest = MAX_TIMEOUT.as_secs_f64();
    match asked {
        None => Ok(default),
        Some(seconds) if seconds > 0.0 && seconds <= longest => Ok(Duration::from_secs_f64(seconds)),
        Some(seconds) => {
            Err(Failure::new(format!("The timeout must be above 0 and at most {longest}, not {seconds}."))
                .hint("It is in seconds, not milliseconds."))
        }
    }
}

/// Waits until `condition` holds of `job`, passing its latest line on as progress.
pub async fn wait_for(
    call: &Call,
    job: &Job,
    max_wait: Option<Duration>,
    condition: impl Fn(&JobState) -> bool,
) -> WaitOutcome {
    let report = async {
        while call.caller().progress.is_some() {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            call.progress(|| OutputReader::new(&job.output.lock(), &*call.secrets().known(), false).latest_line());
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = job.until(condition) => WaitOutcome::Met,
        () = call.caller().cancel.cancelled() => WaitOutcome::Cancelled,
        () = async { tokio::time::sleep(max_wait.unwrap_or_default()).await }, if max_wait.is_some() => {
            WaitOutcome::TimedOut
        }
        never = report => never,
    }
}

/// Waits for a foreground command. What outlasts the call goes on as a job if it can, and is ended if not.
/// Gives the state in which the wait ended.
pub async fn wait_foreground(call: &Call, job: &Arc<Job>) -> JobState {
    let shell_exited = |state: &JobState| state.exit_code.is_some();
    let mut waited = wait_for(call, job, call.settings().reply_within, shell_exited).await;
    if waited == WaitOutcome::TimedOut && !keep_as_job(call, job) {
        waited = wait_for(call, job, None, shell_exited).await;
    }
    if waited == WaitOutcome::Cancelled {
        job.cancel().await;
    }
    let (id, state) = (&job.id, job.state());
    match (state.exit_code, state.ended) {
        (_, Some(_)) => {}
        (None, None) => call.note(format!("still running; follow it with poll_job(job_id=\"{id}\", wait=30)")),
        (Some(_), None) if keep_as_job(call, job) => {
            call.note(format!("what the command left running goes on as {id}"));
        }
        (Some(_), None) => {
            job.cancel().await;
            let has_jobs = call.settings().offers(Toolset::Jobs);
            let reason = if has_jobs { "too many jobs are running" } else { "this server keeps no jobs" };
            call.note(format!("what the command left running was ended, because {reason}"));
        }
    }
    state
}

fn keep_as_job(call: &Call, job: &Arc<Job>) -> bool {
    call.settings().offers(Toolset::Jobs) && call.shell().jobs.lock().add(job, None).is_ok()
}

/// Marks a foreground command's output as shown, and notes the way to what `view` leaves out.
pub fn note_view(call: &Call, job: &Arc<Job>, view: &OutputView) {
    *job.cursor.lock() = view.end;
    match view.cut_at {
        Some(cut_at) if keep_as_job(call, job) => note_cut(call, job, cut_at),
        Some(_) => call.note("the output was cut; to see all of it, redirect it to a file and read that"),
        None => {}
    }
}

/// The failure of a foreground command that did not end by itself. `more_time` names the arguments that give it.
pub fn stopped_early(call: &Call, stopped: &StopReason, output: &str, more_time: &str) -> Failure {
    if matches!(stopped, StopReason::TimedOut(_)) {
        call.note(format!("it was ended with all it started; if it needs longer, give a larger {more_time}"));
    }
    Failure::new(format!("Command {}\n{output}", describe(stopped)))
}

/// Notes the limits that `job` ran into, and the denials that `output` shows.
pub fn note_limits_and_denials(call: &Call, job: &Job, output: &str) {
    job.state().limits_hit.into_iter().chain(call.shell().hints(job, output)).for_each(|note| call.note(note));
    note_refused_hosts(call, job);
}

fn note_refused_hosts(call: &Call, job: &Job) {
    let Some(hosts) = &job.hosts else { return };
    let refusals = hosts.take_refusals();
    let file = &refusals.secret_file;
    let file = escape_name(file.strip_prefix(call.workspace().root_path()).unwrap_or(file));
    for (destination, reason) in refusals.first {
        let cure = match hosts.trusts_added_hosts {
            true => format!("the user can run `agent-workspace-mcp allow {destination}`"),
            false => "the user can add it to MCP_ALLOW_HOSTS".to_owned(),
        };
        let explanation = match reason {
            RefusalReason::NotListed => format!("(not an allowed host); {cure}"),
            RefusalReason::NotPublic => format!("(a wildcard admits no private address); {cure}"),
            RefusalReason::Direct => "(a direct connection); use the proxy in $HTTPS_PROXY".to_owned(),
            RefusalReason::AfterSecret => {
                format!(
                    "(a command that opens {file} reaches only allowed hosts); if this step needs no secret, run it as a command of its own; if it does, {cure}"
                )
            }
            RefusalReason::UnreadableLookUp => {
                format!("(a command that opens {file} can look up only allowed names, and only over UDP)")
            }
            RefusalReason::LinkLocal => "(a link-local address, where clouds hand out credentials)".to_owned(),
        };
        let note = format!("network: refused {destination} {explanation}");
        let is_curable =
            matches!(reason, RefusalReason::NotListed | RefusalReason::NotPublic | RefusalReason::AfterSecret);
        if hosts.trusts_added_hosts && is_curable {
            note_refused_host(call, destination.to_string(), note);
        } else {
            call.note(note);
        }
    }
    if refusals.has_more {
        call.note("network: more hosts were refused; the log has them all");
    }
    // After a success, the program has found another way.
    if let Some(failure) = hosts.take_failure()
        && job.state().exit_code != Some(0)
    {
        call.note(format!("network: {failure}"));
    }
}

/// Notes where to read the part of a job's output that was left out at `cut_at`.
pub fn note_cut(call: &Call, job: &Job, cut_at: u64) {
    let (id, total) = (&job.id, job.output.lock().len());
    call.note(format!(
        "output of {total} bytes was cut; read the rest with poll_job(job_id=\"{id}\", cursor={cut_at})"
    ));
}

/// `running`, or `exit code N`.
pub fn status(state: &JobState) -> String {
    state.ended.and(state.exit_code).map_or_else(|| "running".to_owned(), |code| format!("exit code {code}"))
}

/// The first line of every result about a job.
pub fn heading(job: &Job, state: &JobState) -> String {
    format!("[Job {}: {}]", job.id, status(state))
}

/// Completes "The command ...".
pub fn describe(stopped: &StopReason) -> impl Display {
    match stopped {
        StopReason::TimedOut(limit) => format!("timed out after {}s", limit.as_secs_f64()),
        StopReason::Cancelled => "was cancelled".to_owned(),
        StopReason::Broken(reason) => format!("could not run: {reason}"),
    }
}
