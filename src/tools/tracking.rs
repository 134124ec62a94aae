//! Follows a command for history and the guard, from before its start until nothing is left of it.

use std::{
    collections::VecDeque,
    fmt,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{task::spawn_blocking, time::timeout};

use super::{
    Call, WorkspaceContext,
    asking::note_autorun,
    command_record::CommandEntry,
    recording::{cause_of, is_recorded, look_before, note_history},
};
use crate::{
    guard::autorun::Scope,
    history::{CommandRecording, CommandStage, MAX_WAIT, Notice},
    shell::{Job, Launch},
    tree::RelPath,
    writers::{
        Announcement, CallInfo, Reader, Writer, WriterKind,
        log::{Detour, GuardedWrite, Intent, Place, Verdict, WriteGate, WriteTracking},
    },
};

/// The wait for both scans of a command. A scan that is stuck in a system call cannot keep its own deadline.
const BOTH_SCANS: Duration = MAX_WAIT.saturating_sub(Duration::from_millis(250));

/// The first scan's share, which leaves the second a moment.
const FIRST_SCAN: Duration = BOTH_SCANS.saturating_sub(Duration::from_millis(750));

/// How often a running command's log is looked at.
const TICK: Duration = Duration::from_millis(50);

/// A command is on record as running after this long, and again with its new output, at ever longer intervals.
const FIRST_ENTRY: Duration = Duration::from_millis(500);
const LONGEST_ENTRY_PAUSE: Duration = Duration::from_secs(30);

/// A log that grows without a pause is read when this much of it is new.
const MAX_UNREAD_LOG_BYTES: u64 = 4 << 20;

/// As many as there can be jobs in the list.
const MAX_UNTOLD_JOBS: usize = 64;

/// The commands of this server that have outlasted their calls.
#[derive(Default)]
pub struct LingeringCommands {
    running: Mutex<Vec<Arc<Tracked>>>,
    /// By job, what history said at its end, until a result has shown it.
    untold: Mutex<VecDeque<(String, Vec<Notice>)>>,
}

struct Tracked {
    context: Arc<WorkspaceContext>,
    /// `None` if calls are not recorded.
    recording: Option<Arc<CommandRecording>>,
    /// The same.
    entry: Option<CommandEntry>,
    writer: Writer,
    job: OnceLock<Arc<Job>>,
}

/// A command during its call. Dropped while it runs, it is followed to its end all the same.
pub struct TrackedCommand {
    call: Call,
    /// `None` once nothing is left to do.
    tracked: Option<Arc<Tracked>>,
    /// What the first scan left of the wait.
    time_left: Duration,
}

impl TrackedCommand {
    /// Call before the command of `launch` starts.
    pub async fn begin(call: &Call, launch: &mut Launch) -> Self {
        if launch.leftover_timeout.is_some() {
            call.set_time_limit(launch.timeout);
        }
        let (started, (is_logged, guarded)) = (Instant::now(), call.blocking(prepare).await);
        let mut recording = None;
        if is_recorded(call) {
            let scan = timeout(FIRST_SCAN, call.blocking(move |call| call.history().before_command(is_logged)));
            let scanned = call.caller().cancel.run_until_cancelled(scan).await.and_then(Result::ok);
            recording = Some(Arc::new(scanned.unwrap_or_else(CommandRecording::uncovered)));
        }
        let time_left = BOTH_SCANS.saturating_sub(started.elapsed());
        let writer = call.blocking(move |call| announce(call, is_logged)).await;
        let context = Arc::clone(call.context());
        launch.writes = writer.log().and_then(|log| log.try_clone().ok()).map(|log| {
            let gate =
                Gate { context: Arc::clone(&context), recording: recording.clone(), cause: writer.cause.clone() };
            WriteTracking { log, gate: Arc::new(gate), guarded }
        });
        let entry = if is_recorded(call) { Some(CommandEntry::begin(call, &writer.cause, launch)) } else { None };
        let tracked = Arc::new(Tracked { context, recording, entry, writer, job: OnceLock::new() });
        Self { call: call.clone(), tracked: Some(tracked), time_left }
    }

    /// Call once the command has started.
    pub fn follow(&self, job: &Arc<Job>) {
        if let Some(tracked) = &self.tracked
            && tracked.job.set(Arc::clone(job)).is_ok()
        {
            tokio::spawn(keep_up(Arc::clone(tracked), Arc::clone(job)));
        }
    }

    /// Records what the command has changed so far, and notes it on the call.
    pub async fn finish(mut self) {
        let Some(tracked) = self.tracked.clone() else { return };
        let stage =
            CommandStage { is_in_call: true, is_over: tracked.is_over(), exit_code: self.call.entry().exit_code };
        if stage.is_over {
            self.tracked = None;
        }
        let holding = Arc::clone(&tracked);
        self.call.blocking(move |_| holding.hold()).await;
        let (due, earlier) = (Instant::now() + self.time_left, tracked.take_notices());
        let scan = timeout(self.time_left, self.call.blocking(move |_| tracked.record(stage, due)));
        let notices = scan.await.unwrap_or_else(|_| vec![Notice::StillScanning]);
        note_history(&self.call, [notices, earlier].concat());
        copy_ahead(self.call.context());
    }
}

/// Whether the command's writes will be logged, and its guarded places.
fn prepare(call: &Call) -> (bool, Option<Vec<Place>>) {
    look_before(call, Scope::Anywhere);
    (call.shell().logs_writes(), call.autorun().guarded_places())
}

fn announce(call: &Call, is_logged: bool) -> Writer {
    let command = call.entry().command.clone().unwrap_or_default();
    let kind = if is_logged { WriterKind::Logged } else { WriterKind::Unlogged };
    let readers = if is_recorded(call) { vec![Reader::History, Reader::Guard] } else { vec![Reader::Guard] };
    call.history().writers().announce(Announcement { readers, ..Announcement::new(cause_of(call, &command), kind) })
}

impl Drop for TrackedCommand {
    fn drop(&mut self) {
        if let Some(tracked) = self.tracked.take() {
            note_history(&self.call, tracked.take_notices());
            match tracked.job.get().cloned() {
                Some(job) => linger(tracked, job),
                // It never started.
                None => [Reader::History, Reader::Guard].into_iter().for_each(|reader| tracked.writer.finish(reader)),
            }
        }
        note_autorun(&self.call);
    }
}

fn linger(tracked: Arc<Tracked>, job: Arc<Job>) {
    let context = Arc::clone(&tracked.context);
    tracked.writer.become_job(&job.id);
    tracked.entry.iter().for_each(|entry| entry.become_job(&job));
    // Here, so that it is on record when its call returns.
    tracked.update_entry();
    context.commands.running.lock().push(tracked);
    tokio::spawn(async move {
        job.until(|state| state.ended.is_some()).await;
        spawn_blocking(move || context.commands.conclude_ended());
    });
}

impl Tracked {
    fn is_over(&self) -> bool {
        self.job.get().is_none_or(|job| !job.is_running())
    }

    fn take_notices(&self) -> Vec<Notice> {
        self.recording.as_ref().map(|recording| recording.take_notices()).unwrap_or_default()
    }

    fn log_bytes(&self) -> u64 {
        self.writer.log().and_then(|log| log.metadata().ok()).map_or(0, |metadata| metadata.len())
    }

    fn update_entry(&self) {
        if let Some((entry, job)) = self.entry.as_ref().zip(self.job.get()) {
            entry.update(&self.context.history, job);
        }
    }

    /// Puts back what is held, so that history's scan does not take it for a part of the change.
    fn hold(&self) {
        self.context.autorun.look_after(&self.writer.cause, Scope::Anywhere);
    }

    /// Call it after [`Self::hold`].
    fn record(&self, stage: CommandStage, due: Instant) -> Vec<Notice> {
        let history = &self.context.history;
        self.update_entry();
        let record = |recording: &Arc<CommandRecording>| history.after_command(recording, &self.writer, stage, due);
        let notices = self.recording.as_ref().map(record).unwrap_or_default();
        if stage.is_over {
            self.writer.finish(Reader::Guard);
        }
        notices
    }
}

impl LingeringCommands {
    /// Records and guards the last of what the commands did that have ended. It blocks.
    pub fn conclude_ended(&self) {
        // Held throughout, so that no caller returns while another is still at it.
        let mut untold = self.untold.lock();
        let ended: Vec<_> = self.running.lock().extract_if(.., |tracked| tracked.is_over()).collect();
        for (tracked, job) in ended.iter().filter_map(|tracked| Some((tracked, tracked.job.get()?))) {
            let state = job.state();
            let exit_code = if state.stopped.is_none() { state.exit_code } else { None };
            tracked.hold();
            let notices =
                tracked.record(CommandStage { is_in_call: false, is_over: true, exit_code }, Instant::now() + MAX_WAIT);
            if untold.len() == MAX_UNTOLD_JOBS {
                untold.pop_front();
            }
            untold.push_back((job.id.clone(), notices));
        }
    }

    fn take_notices(&self, job: &Job) -> Vec<Notice> {
        let mut untold = self.untold.lock();
        if let Some(at) = untold.iter().position(|(id, _)| *id == job.id) {
            return untold.remove(at).map(|(_, notices)| notices).unwrap_or_default();
        }
        let running = self.running.lock();
        let tracked = running.iter().find(|tracked| tracked.job.get().is_some_and(|own| own.id == job.id));
        tracked.map(|tracked| tracked.take_notices()).unwrap_or_default()
    }
}

/// Notes what the guard has found so far, and what history has to say of `job`.
pub async fn note_job(call: &Call, job: &Arc<Job>) {
    let job = Arc::clone(job);
    let notices = call.blocking(move |call| {
        look_before(call, Scope::Paths(&[]));
        call.context().commands.take_notices(&job)
    });
    note_history(call, notices.await);
    note_autorun(call);
}

/// Has the guard poll while `job` runs, and history record what it has written whenever it pauses.
async fn keep_up(tracked: Arc<Tracked>, job: Arc<Job>) {
    const LONGEST_PAUSE: Duration = Duration::from_secs(5);
    let context = Arc::clone(&tracked.context);
    let mut recorded_bytes = tracked.log_bytes();
    let (mut last_bytes, mut not_before) = (recorded_bytes, Instant::now());
    let (mut entry_due, mut entered_output) = (FIRST_ENTRY, None);
    while timeout(TICK, job.until(|state| state.ended.is_some())).await.is_err() {
        let (age, output_bytes) = (job.started.elapsed(), job.output.lock().len());
        if age >= entry_due && entered_output != Some(output_bytes) {
            (entry_due, entered_output) = (age + (age / 2).min(LONGEST_ENTRY_PAUSE), Some(output_bytes));
            let tracked = Arc::clone(&tracked);
            let _ = spawn_blocking(move || tracked.update_entry()).await;
        }
        let (bytes, started) = (tracked.log_bytes(), Instant::now());
        let has_paused = bytes == last_bytes && bytes > recorded_bytes && started >= not_before;
        let is_due = has_paused || bytes.saturating_sub(recorded_bytes) > MAX_UNREAD_LOG_BYTES;
        last_bytes = bytes;
        let polls = context.autorun.takes_poll();
        if is_due || polls {
            let tracked = Arc::clone(&tracked);
            // A panic there is logged, and the next tick tries again.
            let _ = spawn_blocking(move || {
                if polls {
                    tracked.context.autorun.poll();
                }
                if is_due && let Some(recording) = &tracked.recording {
                    tracked.context.history.record_progress(recording);
                }
            })
            .await;
        }
        if is_due {
            recorded_bytes = bytes;
            // So that it takes a twentieth of a core at most, and leaves the store little garbage of a long job.
            not_before = Instant::now() + (started.elapsed() * 20).max((job.started.elapsed() / 20).min(LONGEST_PAUSE));
        }
        if job.started.elapsed() > Duration::from_secs(1) && tracked.writer.log().is_some() {
            copy_ahead(&context);
        }
    }
}

fn copy_ahead(context: &Arc<WorkspaceContext>) {
    if context.history.wants_to_copy_ahead() {
        let context = Arc::clone(context);
        spawn_blocking(move || context.history.copy_ahead());
    }
}

struct Gate {
    context: Arc<WorkspaceContext>,
    recording: Option<Arc<CommandRecording>>,
    cause: CallInfo,
}

impl fmt::Debug for Gate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Gate")
    }
}

impl WriteGate for Gate {
    fn before_write(&self, intent: &Intent) -> Verdict {
        match &self.recording {
            Some(recording) => self.context.history.before_write(recording, intent),
            None => Verdict::ProceedWithin(Place { root: intent.place.root, path: RelPath::default() }),
        }
    }

    fn before_guarded_write(&self, write: &GuardedWrite) -> Option<Detour> {
        self.context.autorun.before_write(&self.cause, write)
    }
}
