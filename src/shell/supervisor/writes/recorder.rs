//! Takes each of one command's writes through its steps: the refusals, the gate, the log.

use std::{
    mem::{Discriminant, discriminant},
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    time::Instant,
};

use rustix::io::Errno;

use super::{
    changes::{Change, Effect, changes},
    git_refusals::GitRefusals,
    guarded::GuardedPlaces,
    log_file::LogFile,
    made::{Extent, MadeList},
    pending::{Pending, Purpose},
    questions::{Decided, Outcome, Questions, WaitingCall},
    refusals::{is_git_cleaning_state, refusal},
    resolve::Entry,
    threads,
};
use crate::{
    fs::host,
    shell::{
        confine::{Notification, NotificationListener},
        supervisor::{
            policy::{RefusedWrite, WritePolicy, Zone},
            protocol::{Reporter, SupervisorEvent, TrackingFds},
            real_path::RealPath,
        },
    },
    writers::log::{Action, Detour, GuardedWrite, Intent, LogRecord, Place},
};

#[derive(Debug)]
pub enum Decision {
    Proceed,
    Fail(Errno),
    /// The call returns 0, and does nothing.
    Skip,
    /// The call returns a copy of this descriptor.
    Open {
        descriptor: OwnedFd,
        close_on_exec: bool,
    },
}

pub struct Recorder {
    policy: WritePolicy,
    pending: Pending,
    questions: Questions,
    guarded: Option<GuardedPlaces>,
    reporter: Reporter,
    git: GitRefusals,
    /// Each cause is reported once.
    reported: Vec<Discriminant<RefusedWrite>>,
    /// The thread that asked last, and its process.
    last_asker: Option<(u32, u32)>,
}

impl Recorder {
    pub fn new(
        policy: WritePolicy,
        guarded: Option<Vec<Place>>,
        tracking: Option<TrackingFds>,
        reporter: Reporter,
    ) -> Self {
        let (log, gate) = tracking.map(|fds| (fds.log.into(), UnixStream::from(fds.gate))).unzip();
        let pending = Pending::new(LogFile::new(log), MadeList::new(policy.made_list.clone()));
        let (questions, guarded) = (Questions::new(gate), guarded.map(GuardedPlaces::new));
        Self {
            policy,
            pending,
            questions,
            guarded,
            reporter,
            git: GitRefusals::default(),
            reported: Vec::new(),
            last_asker: None,
        }
    }

    /// Takes any call of the command. Returns the calls that can be answered now, and the log has all that they do.
    pub fn take_call(&mut self, call: Notification, listener: &NotificationListener) -> Vec<(Notification, Decision)> {
        self.pending.moved_on(call.thread);
        let changes = changes(call.thread, &call.call).unwrap_or_else(|_| {
            if listener.is_waiting(&call) {
                self.pending.log.add(&LogRecord::Gap);
            }
            Vec::new()
        });
        let is_changing = |path: &RealPath| {
            changes.iter().any(|change| change.entry.path == *path && !matches!(change.effect, Effect::Nothing))
        };
        self.pending.seal_promptly(is_changing);
        let decided = match self.refuse(call.thread, &changes) {
            Some(decision) => vec![(call, decision)],
            None => self.ask_or_begin(call, changes),
        };
        self.pending.log.flush();
        decided
    }

    /// Readable when [`Self::take_verdict`] has something to do.
    pub fn gate_descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.questions.descriptor()
    }

    pub fn take_verdict(&mut self) -> Vec<(Notification, Decision)> {
        let decided = self.questions.receive();
        let decided = self.conclude(decided);
        self.pending.log.flush();
        decided
    }

    pub fn thread_stopped(&mut self, thread: u32) {
        self.pending.moved_on(thread);
    }

    pub fn thread_ended(&mut self, thread: u32, dumped_core: bool) {
        // The kernel writes that file with no call, in the process's folder unless the pattern names another place.
        let is_local = |pattern: Vec<u8>| !matches!(pattern.first(), Some(b'/' | b'|' | b'@'));
        if dumped_core && host::read("/proc/sys/kernel/core_pattern").is_ok_and(is_local) {
            self.pending.log.add(&LogRecord::Gap);
        }
        self.last_asker.take_if(|(asker, _)| *asker == thread);
        self.questions.forget_process(thread);
        self.git.thread_ended(thread);
        self.pending.moved_on(thread);
        self.pending.seal_promptly(|_| false);
        self.pending.log.flush();
    }

    pub fn next_look(&self) -> Option<Instant> {
        self.pending.next_look()
    }

    pub fn look(&mut self, is_thorough: bool) {
        self.pending.look(is_thorough);
        self.pending.log.flush();
    }

    /// For when no process is left.
    pub fn finish(mut self) {
        self.pending.seal_all();
        if !self.pending.log.flush() {
            self.reporter.send(&SupervisorEvent::WriteLogFailed);
        }
    }

    fn refuse(&mut self, thread: u32, changes: &[Change]) -> Option<Decision> {
        if is_git_cleaning_state(thread, changes, &self.policy) {
            self.report(RefusedWrite::StateFolder);
            return Some(Decision::Skip);
        }
        let refused = changes.iter().find_map(|change| {
            self.git.refusal(thread, change, &self.policy).or_else(|| refusal(change, &self.policy, &mut self.pending))
        })?;
        self.report(refused);
        Some(Decision::Fail(Errno::ACCESS))
    }

    fn report(&mut self, refused: RefusedWrite) {
        if !self.reported.contains(&discriminant(&refused)) {
            self.reported.push(discriminant(&refused));
            self.reporter.send(&SupervisorEvent::WriteRefused(refused));
        }
    }

    fn ask_or_begin(&mut self, call: Notification, changes: Vec<Change>) -> Vec<(Notification, Decision)> {
        let mut intents = Vec::new();
        for change in &changes {
            if let Some((place, action)) = self.question(change) {
                intents.push(Intent { pid: self.process_of(call.thread), place, action });
            }
        }
        let place_of =
            |path: &RealPath| if let Zone::Logged(place) = self.policy.zone(path) { Some(place) } else { None };
        let guarded = self.guarded.as_mut().and_then(|guarded| guarded.question(&call, &changes, place_of));
        if guarded.is_none() && intents.iter().all(|intent| self.questions.is_exempt(intent)) {
            self.begin(&call, &changes);
            return vec![(call, Decision::Proceed)];
        }
        let decided = self.questions.ask(WaitingCall { notification: call, changes, intents, guarded });
        self.conclude(decided)
    }

    /// What the gate must be asked before `change`.
    fn question(&self, Change { entry, effect }: &Change) -> Option<(Place, Action)> {
        let action = match effect {
            _ if entry.found.is_none() => return None,
            Effect::Make { .. } | Effect::GainLink | Effect::Nothing => return None,
            // Only an empty folder can be removed or replaced.
            Effect::Remove | Effect::Receive { .. } if entry.is_folder() => return None,
            Effect::Write | Effect::Receive { .. } => Action::Overwrite,
            Effect::Move { to, .. } if self.place(to).is_some() => Action::Move,
            Effect::Remove | Effect::Move { .. } => Action::Remove,
            Effect::SetAttributes | Effect::SetTimes => Action::SetAttributes,
        };
        let place = self.place(&entry.path)?;
        // The command's own folder may hold what is not its own.
        let takes_contents = action == Action::Remove && entry.is_folder();
        (takes_contents || !self.pending.is_own(entry)).then_some((place, action))
    }

    fn conclude(&mut self, decided: Vec<Decided>) -> Vec<(Notification, Decision)> {
        let mut concluded = Vec::new();
        for (WaitingCall { notification, mut changes, guarded, .. }, outcome) in decided {
            let decision = match outcome {
                Outcome::Proceed => {
                    // A copy takes time, in which the person may have saved.
                    for change in &mut changes {
                        change.entry = Entry::at(std::mem::take(&mut change.entry.path));
                    }
                    Decision::Proceed
                }
                Outcome::Refuse => {
                    self.report(RefusedWrite::ByGate);
                    Decision::Fail(Errno::NOSPC)
                }
                Outcome::Detour(Detour::CrossDevice) => Decision::Fail(Errno::XDEV),
                Outcome::Detour(Detour::Done) => Decision::Skip,
                Outcome::Detour(Detour::Draft(draft)) => {
                    let close_on_exec =
                        matches!(guarded, Some(GuardedWrite::Open { opening, .. }) if opening.closes_on_exec);
                    Decision::Open { descriptor: draft.into(), close_on_exec }
                }
            };
            if matches!(decision, Decision::Skip | Decision::Open { .. }) {
                // The file that was there has not been touched, so what the person saves to it stays theirs.
                changes.retain(|change| change.entry.found.is_none() || matches!(change.effect, Effect::Move { .. }));
            }
            if !matches!(decision, Decision::Fail(_)) {
                self.begin(&notification, &changes);
            }
            concluded.push((notification, decision));
        }
        concluded
    }

    fn begin(&mut self, call: &Notification, changes: &[Change]) {
        if changes.iter().any(|change| self.may_write_through_link(change)) {
            self.pending.log.add(&LogRecord::Gap);
        }
        let carried: Vec<_> = changes.iter().flat_map(|change| self.carried_along(change)).collect();
        // Each purpose goes by how things stand before any of them.
        let mut purposes =
            Vec::from_iter(changes.iter().chain(&carried).map(|change| self.purpose(change))).into_iter();
        for change in changes {
            self.pending.begin(change, purposes.next().flatten(), call);
        }
        self.log_moved_folders(changes);
        for change in &carried {
            self.pending.begin(change, purposes.next().flatten(), call);
        }
    }

    /// Whether a file that is written outside the roots may have another name inside.
    fn may_write_through_link(&self, Change { entry, effect }: &Change) -> bool {
        matches!(effect, Effect::Write)
            && entry.found.is_some_and(|file| {
                file.links > 1 && self.place(&entry.path).is_none() && self.policy.has_root_on(file.device)
            })
    }

    fn log_moved_folders(&mut self, changes: &[Change]) {
        for Change { entry, effect } in changes.iter().filter(|change| change.entry.is_folder()) {
            let Effect::Move { to, .. } = effect else { continue };
            let (from, to) = (self.place(&entry.path), self.place(to));
            if from.is_some() || to.is_some() {
                self.pending.log.add(&LogRecord::MovesFolder { from, to });
            }
        }
    }

    /// A renamed folder takes the pending entries in it along, so each is renamed too.
    fn carried_along(&self, change: &Change) -> Vec<Change> {
        let mut carried = Vec::new();
        if let Effect::Move { to, .. } = &change.effect
            && change.entry.is_folder()
        {
            for from in self.pending.beneath(&change.entry.path) {
                let mut path = to.clone();
                path.push(from.path.way_from(&change.entry.path).unwrap_or_default());
                carried.push(Change {
                    entry: from.clone(),
                    effect: Effect::Move { to: path.clone(), is_exchange: false },
                });
                carried.push(Change { entry: Entry::at(path), effect: Effect::Receive { from: Some(from) } });
            }
        }
        carried
    }

    /// Why the entry must be looked at after the call, if it must.
    fn purpose(&self, Change { entry, effect }: &Change) -> Option<Purpose> {
        match (self.policy.zone(&entry.path), effect) {
            (_, Effect::Nothing) => None,
            (Zone::Logged(place), _) if self.pending.log.is_kept() => {
                let is_own = match effect {
                    Effect::Make { .. } | Effect::Write | Effect::Receive { from: None } => true,
                    Effect::Receive { from: Some(from) } => {
                        self.place(&from.path).is_none() || self.pending.is_own(from)
                    }
                    Effect::Move { is_exchange: true, .. } => false,
                    _ => self.pending.is_own(entry),
                };
                Some(Purpose::Log { place, is_own })
            }
            (Zone::Outside, _) if entry.found.is_some() => None,
            (Zone::Temporary | Zone::Outside, Effect::Receive { from: Some(from) }) if from.is_folder() => {
                Some(Purpose::List(Extent::Tree))
            }
            (Zone::Temporary, Effect::Move { is_exchange: true, .. }) => Some(Purpose::List(Extent::Tree)),
            (Zone::Temporary | Zone::Outside, Effect::Make { .. } | Effect::Receive { .. }) => {
                Some(Purpose::List(Extent::Entry))
            }
            _ => None,
        }
    }

    /// `None` if writes there are not logged.
    fn place(&self, path: &RealPath) -> Option<Place> {
        match self.policy.zone(path) {
            Zone::Logged(place) if self.pending.log.is_kept() => Some(place),
            _ => None,
        }
    }

    fn process_of(&mut self, thread: u32) -> u32 {
        self.last_asker.take_if(|(asker, _)| *asker != thread);
        self.last_asker.get_or_insert_with(|| (thread, threads::process_of(thread))).1
    }
}
