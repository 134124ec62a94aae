//! `poll_job`: a job's status and output.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    foreground::{self, MAX_OUTPUT_BYTES},
    until,
};
use crate::{
    dispatch::{Effect, Reply},
    error::Result,
    guard::secrets::Masker,
    limits::MAX_TIMEOUT,
    settings::Settings,
    shell::{Job, OutputReader, OutputView},
    tools::{Call, Tool, tracking},
};

/// For an `until` that comes without a `wait`.
const DEFAULT_UNTIL_WAIT_SECONDS: f64 = 30.0;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    job_id: String,
    /// Seconds to wait for new output or the end
    wait: Option<f64>,
    /// Wait for the end alone
    #[serde(default)]
    until_exit: bool,
    /// Wait for output that matches this regex
    until: Option<String>,
    /// Read from this byte instead
    cursor: Option<u64>,
}

pub fn tool(_: &Settings) -> Tool {
    Tool::new("poll_job", Effect::Reads, "Get a job's status and its output since the last poll.", run)
}

async fn run(call: Call, Arguments { job_id, wait, until_exit, until, cursor }: Arguments) -> Result<Reply> {
    let job = call.shell().jobs.lock().get(&job_id)?;
    let longest = call.settings().reply_within.unwrap_or(MAX_TIMEOUT);
    let pattern = until.filter(|pattern| !pattern.is_empty()).as_deref().map(until::compile).transpose()?;
    let wait = wait.unwrap_or(if pattern.is_some() { DEFAULT_UNTIL_WAIT_SECONDS } else { 0.0 });
    let wait = Duration::from_secs_f64(wait.clamp(0.0, longest.as_secs_f64()));
    let seen = cursor.unwrap_or(*job.cursor.lock());
    if let Some(pattern) = pattern {
        until::wait_for_match(&call, &job, pattern, seen, wait).await?;
    } else if !wait.is_zero() {
        let masker = call.masker();
        let has_new_text = || !until_exit && OutputReader::new(&job.output.lock(), &*masker, false).has_new_text(seen);
        foreground::wait_for(&call, &job, Some(wait), |state| state.ended.is_some() || has_new_text()).await;
        call.check_cancelled()?;
    }
    tracking::note_job(&call, &job).await;
    Ok(report(&call, &job, cursor).await)
}

/// The job's status, and its output from `cursor` or since the last report.
pub async fn report(call: &Call, job: &Job, cursor: Option<u64>) -> Reply {
    let masker = call.refreshed_masker().await;
    let state = job.state();
    let view = read(call, job, &masker, cursor, state.ended.is_some());
    if let Some(cut_at) = view.cut_at {
        foreground::note_cut(call, job, cut_at);
    }
    if let Some(stopped) = &state.stopped {
        call.note(format!("the job {}", foreground::describe(stopped)));
    } else if let (Some(code), None) = (state.exit_code, state.ended) {
        call.note(format!("the shell exited with code {code}; what it started is still running"));
    }
    foreground::note_limits_and_denials(call, job, &view.text);
    Reply::text(format!("{}\n{}", foreground::heading(job, &state), view.text))
}

fn read(call: &Call, job: &Job, masker: &Masker, cursor: Option<u64>, complete: bool) -> OutputView {
    let (output, mut shown) = (job.output.lock(), job.cursor.lock());
    let (wanted, total) = (cursor.unwrap_or(*shown), output.len());
    let start = output.next_kept(wanted);
    if start > wanted {
        call.note(format!("bytes {wanted} to {start} are no longer kept"));
    } else if wanted > total {
        call.note(format!("the output has only {total} bytes"));
    }
    // A plain poll needs the latest output; paging with a cursor needs every byte.
    let reader = OutputReader::new(&output, masker, complete);
    let view = match cursor {
        None => reader.head_and_tail(start, MAX_OUTPUT_BYTES),
        Some(_) => reader.page(start, MAX_OUTPUT_BYTES),
    };
    if cursor.is_some() && view.end < total {
        call.note(format!("bytes {start} to {} of {total}; continue with cursor={}", view.end, view.end));
    }
    *shown = view.end.max(*shown);
    view
}
