//! `poll_job(until=REGEX)`: follows a job's output until it matches.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use regex::{Regex, RegexBuilder};

use super::foreground::{self, WaitOutcome};
use crate::{
    error::{Failure, Result},
    shell::{Job, JobState, OutputReader},
    text::escape::truncate_bytes,
    tools::Call,
};

/// These two bound one search, which cannot be interrupted.
const MAX_COMPILED_UNTIL_BYTES: usize = 1 << 20;
const SEARCH_STEP_BYTES: usize = 16 * 1024;

/// How much earlier text is searched again with each step, so that a match may span two of them.
const MAX_MATCH_BYTES: usize = 4096;

/// `^` and `$` match at each line.
pub fn compile(pattern: &str) -> Result<Arc<Regex>> {
    let invalid = |reason: &str| {
        Failure::new(format!("until is not a usable regex: {}", truncate_bytes(reason, 500)))
            .hint(r"Give a few words of the expected line, and escape punctuation, as in \(.")
    };
    if pattern.len() > MAX_MATCH_BYTES {
        return Err(invalid(&format!("it is longer than {MAX_MATCH_BYTES} bytes.")));
    }
    let built = RegexBuilder::new(pattern).multi_line(true).size_limit(MAX_COMPILED_UNTIL_BYTES).build();
    built.map(Arc::new).map_err(|error| invalid(&error.to_string()))
}

/// Searches the output from `position` on until it matches, the job ends or `wait` is over, and notes which it was.
pub async fn wait_for_match(
    call: &Call,
    job: &Arc<Job>,
    pattern: Arc<Regex>,
    position: u64,
    wait: Duration,
) -> Result<()> {
    let deadline = Instant::now() + wait;
    // What is there already is searched even if there is no time to wait.
    let length_at_start = job.output.lock().len();
    let mut search = OutputSearch { job: Arc::clone(job), pattern, position, recent: String::new() };
    loop {
        let (was_running, before) = (job.is_running(), search.position);
        let length = job.output.lock().len();
        let (next, line) = call.blocking(|call| search.step(call)).await;
        search = next;
        call.check_cancelled()?;
        if let Some(line) = line {
            call.note(format!("until matched: {line}"));
            return Ok(());
        }
        let time_left = deadline.saturating_duration_since(Instant::now());
        if search.position > before && (!time_left.is_zero() || search.position < length_at_start) {
            continue;
        }
        if !was_running && search.position == before {
            call.note("the job ended, and until matched none of its new output");
            return Ok(());
        }
        let has_changed = |state: &JobState| state.ended.is_some() || job.output.lock().len() > length;
        if time_left.is_zero()
            || foreground::wait_for(call, job, Some(time_left), has_changed).await == WaitOutcome::TimedOut
        {
            call.note(format!("until matched no new output within {}s", wait.as_secs_f64()));
            return Ok(());
        }
    }
}

struct OutputSearch {
    job: Arc<Job>,
    pattern: Arc<Regex>,
    position: u64,
    /// The end of the text that has been searched.
    recent: String,
}

impl OutputSearch {
    /// Searches the next piece of output, as the model would see it. Gives the line in which a match begins.
    fn step(mut self, call: &Call) -> (Self, Option<String>) {
        let (masker, complete) = (call.secrets().known(), !self.job.is_running());
        let view = {
            let output = self.job.output.lock();
            OutputReader::new(&output, &*masker, complete).page(output.next_kept(self.position), SEARCH_STEP_BYTES)
        };
        self.position = self.position.max(view.end);
        self.recent += &view.text;
        let found = if self.recent.is_empty() { None } else { self.pattern.find(&self.recent) };
        let line = found.map(|found| {
            let start = self.recent[..found.start()].rfind('\n').map_or(0, |at| at + 1);
            truncate_bytes(self.recent[start..].lines().next().unwrap_or_default(), 200)
        });
        let cut = self.recent.ceil_char_boundary(self.recent.len().saturating_sub(MAX_MATCH_BYTES));
        // At a line's start if there is one, so that `^` keeps its meaning.
        if cut > 0 {
            let cut = self.recent[cut..].find('\n').map_or(cut, |at| cut + at + 1);
            self.recent.drain(..cut);
        }
        (self, line)
    }
}
