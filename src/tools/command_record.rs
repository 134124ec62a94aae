//! Keeps a command's entry in history's record up to date, from its job.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Call;
use crate::{
    guard::secrets::Secrets,
    history::{CommandEnding, CommandRecord, History, MAX_OUTPUT_TAIL_BYTES},
    shell::{Job, Launch, OutputBuffer, OutputReader, Program, Stdin, StopReason},
    text::escape::truncate_bytes,
    writers::CallInfo,
};

const MAX_SNIPPET_BYTES: usize = 1000;

pub struct CommandEntry {
    /// Held while it is written, so that an older state cannot follow a newer one.
    record: Mutex<CommandRecord>,
    secrets: Arc<Secrets>,
}

impl CommandEntry {
    pub fn begin(call: &Call, cause: &CallInfo, launch: &Launch) -> Self {
        let mut record = call.history().begin_command(cause);
        // A snippet's call names no command.
        if record.call.subject.is_empty() {
            let code = match (&launch.program, &launch.stdin) {
                (Program::Shell(code), _) => code.into(),
                (_, Stdin::Given(code)) => String::from_utf8_lossy(code),
                _ => "".into(),
            };
            record.call.subject = truncate_bytes(&call.masker().mask(&code), MAX_SNIPPET_BYTES);
        }
        Self { record: Mutex::new(record), secrets: Arc::clone(call.secrets()) }
    }

    pub fn become_job(&self, job: &Job) {
        self.record.lock().job = Some(job.id.clone());
    }

    /// Records how `job` stands now. It blocks.
    pub fn update(&self, history: &History, job: &Job) {
        let (mut record, state, masker) = (self.record.lock(), job.state(), self.secrets.known());
        record.ending = match (state.ended, &state.stopped) {
            (None, _) => CommandEnding::Running,
            (_, None) => CommandEnding::Exited,
            // Only what it left behind was ended.
            (_, Some(_)) if record.exit_code.is_some() => CommandEnding::Exited,
            (_, Some(StopReason::TimedOut(_))) => CommandEnding::TimedOut,
            (_, Some(StopReason::Cancelled)) => CommandEnding::Cancelled,
            (_, Some(StopReason::Broken(_))) => CommandEnding::Interrupted,
        };
        if state.stopped.is_none() {
            record.exit_code = state.exit_code;
        }
        record.duration_ms =
            state.ended.map_or_else(|| job.started.elapsed(), |end| end - job.started).as_millis() as u64;
        let end_of = |output: &Mutex<OutputBuffer>, budget| {
            OutputReader::new(&output.lock(), &*masker, state.ended.is_some()).last_text(budget)
        };
        let errors = end_of(&job.stderr, MAX_OUTPUT_TAIL_BYTES / 2);
        let output = end_of(&job.output, MAX_OUTPUT_TAIL_BYTES.saturating_sub(errors.len()));
        record.output_tail = masker.mask_all(output + &errors).into_inner();
        // Again, for the secrets that became known while it ran.
        record.call.subject = masker.mask_all(std::mem::take(&mut record.call.subject)).into_inner();
        history.record_command(&record);
    }
}
