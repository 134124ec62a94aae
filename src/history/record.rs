//! Recording commands. Nothing here fails: a fault in history becomes a notice, and the call goes on.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    commits::foreign_lines,
    error::HistoryError,
    gate_record::GateRecord,
    model::change::Uncertainty,
    notice::Notice,
    scan::{self, Author, Copies, SCAN_TIME, Scan},
    session::{History, LOCK_TIMEOUT, Session},
    store::settle::Adoption,
};
use crate::{
    tree::UntrackedReason,
    writers::{CallInfo, Reader, Writer},
};

/// The longest that a call waits for history. A command's two scans share it.
pub const MAX_WAIT: Duration = Duration::from_secs(10);

/// With less than this free, it is the disk that keeps a copy out of the store, and no setting would help.
const NEARLY_FULL_BYTES: u64 = 8 << 20;

/// A command from its first scan on. Without a last one, what it does is left to later scans.
#[derive(Debug)]
pub struct CommandRecording {
    /// Whether the scan before it had not finished when it started.
    is_unscanned: bool,
    started: Instant,
    /// After a fault there is no point in another scan, or a second notice.
    pub(super) has_failed: Mutex<bool>,
    pub(super) gate: Mutex<GateRecord>,
    pub(super) notices: Mutex<Vec<Notice>>,
}

/// How far a command has got when it is scanned.
#[derive(Debug, Clone, Copy)]
pub struct CommandStage {
    /// Whether its call is about to return. Otherwise it is a job.
    pub is_in_call: bool,
    /// Whether nothing is left of it.
    pub is_over: bool,
    pub exit_code: Option<i32>,
}

impl CommandRecording {
    /// For a command that cannot wait for its scan any longer.
    pub fn uncovered() -> Self {
        Self::new(true, vec![Notice::RanUncovered])
    }

    fn new(is_unscanned: bool, notices: Vec<Notice>) -> Self {
        let (started, notices) = (Instant::now(), Mutex::new(notices));
        Self { is_unscanned, started, has_failed: Mutex::new(false), gate: Mutex::default(), notices }
    }

    /// What there is to say so far, once.
    pub fn take_notices(&self) -> Vec<Notice> {
        let mut notices = self.gate.lock().take_notices();
        notices.append(&mut self.notices.lock());
        notices
    }

    pub(super) fn fail(&self, error: HistoryError) {
        if !std::mem::replace(&mut *self.has_failed.lock(), true) {
            self.notices.lock().insert(0, Notice::NotRecorded(Arc::new(error)));
        }
    }
}

impl History {
    /// Records what is new as not this command's. Unless the command `is_logged`, nothing will be asked before it
    /// destroys a file, so all is copied now.
    pub fn before_command(&self, is_logged: bool) -> CommandRecording {
        let (deadline, mut notices) = (Instant::now() + SCAN_TIME, Vec::new());
        let scanned = self.session(deadline, &mut notices, |session| {
            // This command may change nothing, so it must not cost the last one that did its undo.
            let (keep, scan) =
                (session.store.next_to_undo(), Scan::of_changes(Author::Unknown, time_to_stop(deadline)));
            let copies = if is_logged { Copies::Changed } else { Copies::All };
            scan::run(session, &Scan { keep: keep.as_deref(), copies, ..scan })
        });
        let recording = match scanned {
            Ok(scanned) => {
                let files = scanned.pending + scanned.pending_git;
                if files > 0 && !is_logged {
                    notices.push(Notice::RanPartlyUncovered { files });
                }
                let is_copied_on_demand = |notice: &Notice| {
                    is_logged
                        && matches!(notice, Notice::Untracked(UntrackedReason::TooLarge | UntrackedReason::NoRoom, _))
                };
                notices.extend(Notice::of_untracked(&scanned.untracked).filter(|notice| !is_copied_on_demand(notice)));
                if scanned.is_partial {
                    CommandRecording::uncovered()
                } else {
                    CommandRecording::new(false, Vec::new())
                }
            }
            Err(HistoryError::Busy) => CommandRecording::uncovered(),
            Err(error) => {
                let recording = CommandRecording::new(true, Vec::new());
                recording.fail(error);
                recording
            }
        };
        recording.notices.lock().extend(notices);
        recording
    }

    /// Records what running commands have written so far, so that the person's next save of such a file can be merged.
    pub fn record_progress(&self, recording: &CommandRecording) {
        if !*recording.has_failed.lock() {
            let mut notices = Vec::new();
            // The command's last scan does the same, and reports a fault.
            let _ = self.wait_for_session(&mut notices, scan::catch_up);
            recording.notices.lock().extend(notices);
        }
    }

    /// Records what has changed by now, and gives the serial of the newest change. `None` after a fault.
    pub fn catch_up(&self) -> Option<u64> {
        let look = |session: &mut Session| scan::catch_up(session).map(|()| session.store.next_serial() - 1);
        self.wait_for_session(&mut Vec::new(), look).ok()
    }

    /// Says what `job`, whose writes were not known, has done. After a fault, its changes stay set apart.
    pub fn settle_job(&self, job: &str, adoption: Option<&Adoption>) {
        if let Err(error) = self.wait_for_session(&mut Vec::new(), |session| session.store.settle_job(job, adoption)) {
            tracing::warn!("cannot say whose the changes during {job} are: {error}");
        }
    }

    /// Records what the command changed, and returns the notices for its result.
    ///
    /// Copying is cut short to be done by `due`. Waiting for the store and walking are not, because without a log what
    /// they missed would pass for somebody else's change: a caller that cannot wait leaves them to finish.
    pub fn after_command(
        &self,
        recording: &CommandRecording,
        writer: &Writer,
        stage: CommandStage,
        due: Instant,
    ) -> Vec<Notice> {
        const TIME_TO_WRITE: Duration = Duration::from_millis(1500);
        let (cause, is_logged, mut later) = (&writer.cause, writer.log().is_some(), recording.take_notices());
        if *recording.has_failed.lock() {
            self.note_unrecorded(writer, stage.is_over);
            return later;
        }
        let uncertainty = if recording.is_unscanned { Some(Uncertainty::Unscanned) } else { None };
        let author = if stage.is_in_call { Author::Command { cause, uncertainty } } else { Author::Unknown };
        let duration_ms = recording.started.elapsed().as_millis() as u64;
        let ended = self.session(Instant::now() + LOCK_TIMEOUT, &mut later, |session| {
            let mut scan = Scan::of_changes(author, Some(Instant::now() + SCAN_TIME));
            if stage.is_over {
                scan.ends = Some(cause);
            }
            if !is_logged {
                scan.copy_until = due.checked_sub(TIME_TO_WRITE);
            }
            let scanned = scan::run(session, &scan)?;
            session.store.amend(cause, |change| {
                change.exit_code = stage.exit_code;
                change.duration_ms = duration_ms;
            })?;
            session.store.commit()?;
            // Still under the lock, so that nobody takes later changes for this command's. A log can be read again.
            if stage.is_over && !(scanned.is_partial && is_logged) {
                writer.finish(Reader::History);
            }
            if scanned.is_partial && !recording.is_unscanned {
                session.notices.push(Notice::ScanIncomplete);
            }
            Ok([self.notices_for(session, cause), foreign_lines(session, cause)?].concat())
        });
        let own = match ended {
            Ok(own) => own,
            Err(HistoryError::Busy) if is_logged => vec![Notice::StillScanning],
            Err(error) => {
                self.note_unrecorded(writer, stage.is_over);
                vec![if matches!(error, HistoryError::Busy) {
                    Notice::RecordedLater
                } else {
                    Notice::not_recorded(error)
                }]
            }
        };
        [own, later].concat()
    }

    /// Copies the files that have no copy yet, as a second line of defence. It gives way to every other use of the
    /// store, and returns when all is copied, or when another thread is at it.
    pub fn copy_ahead(&self) {
        const SLICE: Duration = Duration::from_millis(250);
        const PAUSE: Duration = Duration::from_millis(20);
        let Some(_turn) = self.copying_ahead.try_lock() else { return };
        let copy_a_slice = |session: &mut Session| scan::copy_spare(session, Instant::now() + SLICE);
        while self.wait_for_session(&mut Vec::new(), copy_a_slice).unwrap_or(false) {
            thread::sleep(PAUSE);
        }
    }

    /// The notices on the changes that `call` made, then on those that it may have had a part in.
    pub(super) fn notices_for(&self, session: &mut Session, call: &CallInfo) -> Vec<Notice> {
        let recent = session.store.recent();
        let own = recent.iter().filter(|change| change.origin.is_by(call));
        let lacks_room = own.clone().any(|change| change.summary.untracked.get(UntrackedReason::NoRoom).is_some());
        if lacks_room && session.store.free_disk_bytes().is_some_and(|free| free < NEARLY_FULL_BYTES) {
            session.notices.push(Notice::DiskFull);
        }
        let mut notices: Vec<_> = own.map(|change| Notice::Changed(Box::new(change.clone()))).collect();
        if notices.is_empty() {
            let shared = recent.iter().filter(|change| change.origin.alongside.iter().any(|it| it.token == call.token));
            let ids: Vec<_> = shared.map(|change| change.id.clone()).take(5).collect();
            if !ids.is_empty() {
                notices.push(Notice::SharedWithOtherCalls(ids));
            }
        } else {
            session.notices.extend(self.first_change_warning());
        }
        notices
    }
}

/// A scan that had to wait for the store still gets a moment of its own.
pub(super) fn time_to_stop(deadline: Instant) -> Option<Instant> {
    Some(deadline.max(Instant::now() + Duration::from_millis(1500)))
}
