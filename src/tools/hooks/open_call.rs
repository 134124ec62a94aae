//! One call of a client's own tool, from the hook before it to the hook after it.
//!
//! An edit claims the files that it names. A command's writes are not known, so it has all that changes while it runs.
//! While it is not known whether a call runs at all, it stands as a job does: what changes is set apart, and settled
//! when the client says what became of the call.

use std::{
    collections::BTreeSet,
    io::Write,
    time::{Duration, Instant},
};

use super::{event::Event, paths};
use crate::{
    history::{
        Adoption, CommandEnding, CommandRecord, CommandRecording, CommandStage, History, MAX_OUTPUT_TAIL_BYTES,
        MAX_WAIT,
    },
    tools::{Call, WorkspaceContext, recording::cause_of},
    tree::RelPath,
    writers::{
        Announcement, CallInfo, Reader, Writer, WriterKind,
        log::{Action, Intent, LogRecord, Place, Root},
    },
};

/// A call may have started this much earlier than its end and its duration suggest, since hooks take time.
const START_MARGIN: Duration = Duration::from_millis(500);

/// Codex goes on after at most this long, and leaves the command running.
const LONG_COMMAND: Duration = Duration::from_secs(30);

/// Codex says nothing after a patch that failed. One that succeeds is over sooner than this.
const LONG_EDIT: Duration = Duration::from_secs(1);

pub struct OpenCall {
    pub id: String,
    /// The subagent, or nothing.
    agent: String,
    /// The command, file or patch as the client gave it, since a question about a call does not have its id.
    input: blake3::Hash,
    /// `None` for a command.
    paths: Option<Vec<RelPath>>,
    /// `None` for an edit.
    record: Option<CommandRecord>,
    recording: CommandRecording,
    writer: Writer,
    begun: Instant,
    stage: Stage,
}

enum Stage {
    Running,
    /// It waits for approval, or has got it and runs. With the times at which history had each newest change.
    Asking(Vec<(Instant, u64)>),
    /// The client has gone on to other calls.
    Lingering,
    /// The client has made it the background task with this id.
    Background(String),
}

impl OpenCall {
    /// `None` for an edit outside the workspace.
    pub fn begin(call: &Call, event: &Event) -> Option<Self> {
        Self::new(call, event, |history, paths| {
            let recording = history.before_command(paths.is_some());
            for path in paths.unwrap_or_default() {
                // This makes the copy. Where there is no room for one, the edit cannot be stopped.
                history.before_write(&recording, &Intent { pid: 0, place: place(path), action: Action::Overwrite });
            }
            recording
        })
    }

    /// For a call whose first hook did not arrive.
    pub fn without_beginning(call: &Call, event: &Event) -> Option<Self> {
        Self::new(call, event, |_, _| CommandRecording::uncovered())
    }

    fn new(
        call: &Call,
        event: &Event,
        scan: impl FnOnce(&History, Option<&[RelPath]>) -> CommandRecording,
    ) -> Option<Self> {
        let history = call.history();
        let paths = if event.is_edit() { Some(paths::edited(call, event)) } else { None };
        let subject = match paths.as_deref() {
            None => call.entry().command.clone().unwrap_or_default(),
            Some([]) => return None,
            Some([only]) => only.to_string(),
            Some([first, rest @ ..]) => format!("{first} and {} more", rest.len()),
        };
        let cause = CallInfo { tool: event.tool_name(), ..cause_of(call, &subject) };
        let recording = scan(history, paths.as_deref());
        let record = if paths.is_none() { Some(history.begin_command(&cause)) } else { None };
        let writer = announce(history, cause, paths.as_deref());
        record.iter().for_each(|record| history.record_command(record));
        Some(Self {
            id: event.id.clone(),
            agent: event.text("agent").to_owned(),
            input: input_of(event),
            paths,
            record,
            recording,
            writer,
            begun: Instant::now(),
            stage: Stage::Running,
        })
    }

    pub fn token(&self) -> u64 {
        self.writer.cause.token
    }

    pub fn is_asked_about(&self, event: &Event) -> bool {
        matches!(self.stage, Stage::Running) && self.agent == event.text("agent") && self.input == input_of(event)
    }

    /// Whether `event`, which comes between a model's calls, means that this one is over.
    pub fn is_of_ended_turn(&self, event: &Event) -> bool {
        // Claude Code lists its background tasks, subagents too, when its model stops.
        let is_gone = |task: &str| !event.text("tasks").is_empty() && !event.text("tasks").contains(task);
        match &self.stage {
            Stage::Background(task) => is_gone(task),
            _ => self.agent == event.text("agent") || is_gone(&self.agent),
        }
    }

    /// Whether it is an edit that must have failed, since its agent has begun another call.
    pub fn is_stale_edit(&self, event: &Event) -> bool {
        self.paths.is_some() && self.agent == event.text("agent") && self.begun.elapsed() > LONG_EDIT
    }

    /// So that a server which the agent has started does not get the person's work for the rest of the turn.
    pub fn set_apart_if_long(&mut self, context: &WorkspaceContext) {
        if self.paths.is_none() && matches!(self.stage, Stage::Running) && self.begun.elapsed() > LONG_COMMAND {
            context.history.record_progress(&self.recording);
            self.writer.become_job(&self.job_id());
            self.stage = Stage::Lingering;
        }
    }

    /// The person may now work for hours, and no hook says when they answer.
    pub fn wait_for_approval(&mut self, context: &WorkspaceContext) {
        if self.paths.is_some() {
            // Its claims end, since the person may edit those very files instead. Each writer needs its own token.
            let cause = CallInfo { token: fastrand::u64(..), ..self.writer.cause.clone() };
            self.writer.finish(Reader::History);
            self.writer = announce(&context.history, cause, None);
        }
        self.writer.become_job(&self.job_id());
        self.stage = Stage::Asking(Vec::new());
    }

    /// False once there is no more need to look.
    pub fn look_while_asking(&mut self, context: &WorkspaceContext) -> bool {
        let Stage::Asking(seen) = &mut self.stage else { return false };
        if let Some(serial) = context.history.catch_up()
            && seen.last().is_none_or(|(_, last)| *last != serial)
        {
            seen.push((Instant::now(), serial));
        }
        true
    }

    /// Records what the call did. Gives it back if it goes on in the background.
    pub fn end(mut self, call: &Call, event: &Event) -> Option<Self> {
        let (history, task) = (call.history(), event.text("task"));
        let (mut exit_code, output) = event.outcome();
        if self.paths.is_some() || !task.is_empty() {
            exit_code = None;
        }
        let duration = event.duration().unwrap_or_else(|| self.begun.elapsed());
        let started = Instant::now().checked_sub(duration + START_MARGIN);
        self.scan(history, exit_code, task.is_empty());
        let after_serial = match &self.stage {
            Stage::Asking(seen) => {
                Some(seen.iter().rfind(|(time, _)| Some(*time) < started).map_or(0, |(_, serial)| *serial))
            }
            Stage::Lingering => Some(0),
            Stage::Running | Stage::Background(_) => None,
        };
        if let Some(after_serial) = after_serial {
            let (cause, paths, duration_ms) = (&self.writer.cause, self.paths.as_deref(), duration.as_millis() as u64);
            history.settle_job(&self.job_id(), Some(&Adoption { cause, after_serial, paths, exit_code, duration_ms }));
        }
        call.entry().exit_code = exit_code;
        if let Some(record) = &mut self.record {
            let start = output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT_TAIL_BYTES));
            record.output_tail = call.masker().mask_part(output, start..output.len()).into_owned();
            (record.exit_code, record.duration_ms) = (exit_code, duration.as_millis() as u64);
        }
        if task.is_empty() {
            self.record(
                history,
                if event.was_interrupted() { CommandEnding::Cancelled } else { CommandEnding::Exited },
            );
            return None;
        }
        self.writer.become_job(&self.job_id());
        self.record.iter_mut().for_each(|record| record.job = Some(job_id(record.call.token)));
        self.record(history, CommandEnding::Running);
        Some(Self { stage: Stage::Background(task.to_owned()), ..self })
    }

    /// For a call of which nothing more will be heard: it was refused, it failed, or it is a background task.
    pub fn abandon(mut self, context: &WorkspaceContext) {
        let history = &context.history;
        if self.paths.is_some() && matches!(self.stage, Stage::Running) {
            return self.writer.finish(Reader::History);
        }
        self.scan(history, None, true);
        let ending = match self.stage {
            Stage::Asking(_) => {
                history.settle_job(&self.job_id(), None);
                CommandEnding::Cancelled
            }
            Stage::Background(_) => CommandEnding::Exited,
            Stage::Running | Stage::Lingering => CommandEnding::Interrupted,
        };
        self.record(history, ending);
    }

    fn scan(&self, history: &History, exit_code: Option<i32>, is_over: bool) {
        let stage = CommandStage { is_in_call: matches!(self.stage, Stage::Running), is_over, exit_code };
        history.after_command(&self.recording, &self.writer, stage, Instant::now() + MAX_WAIT);
    }

    fn record(&mut self, history: &History, ending: CommandEnding) {
        if let Some(record) = &mut self.record {
            record.ending = ending;
            history.record_command(record);
        }
    }

    fn job_id(&self) -> String {
        job_id(self.token())
    }
}

fn job_id(token: u64) -> String {
    format!("call-{:06x}", token & 0xff_ffff)
}

fn input_of(event: &Event) -> blake3::Hash {
    blake3::hash(["tool", "command", "file_path", "patch"].map(|name| event.text(name)).join("\0").as_bytes())
}

fn place(path: &RelPath) -> Place {
    Place { root: Root::Workspace, path: path.clone() }
}

/// An edit gets a write log that claims its `paths`, and the folders that it has to make for them.
fn announce(history: &History, cause: CallInfo, paths: Option<&[RelPath]>) -> Writer {
    let kind = if paths.is_some() { WriterKind::Logged } else { WriterKind::Unlogged };
    let writer = history.writers().announce(Announcement::new(cause, kind));
    let root = history.workspace().root();
    let is_missing = |folder: &RelPath| !folder.is_root() && root.open_dir_beneath(folder.as_path()).is_err();
    let with_folders = |path: &RelPath| path.ancestors().filter(is_missing).chain([path.clone()]);
    let mut bytes = Vec::new();
    for path in paths.unwrap_or_default().iter().flat_map(with_folders).collect::<BTreeSet<_>>() {
        let _ = LogRecord::Begun { place: place(&path), found: None }.encode(&mut bytes);
    }
    if let Some(mut log) = writer.log() {
        // On a full disk the edit passes for the person's.
        let _ = log.write_all(&bytes);
    }
    writer
}
