//! The server's side: looking at the files, and reporting or holding what a writer has changed.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    entry::{AutorunNotice, Baseline, WatchedDiff},
    hold::Hold,
    ledger::Ledger,
    paths::AutorunPaths,
    repositories::{Repositories, RepositorySearch},
    roots::WatchedRoots,
    survey::Survey,
    suspects::{Suspects, Whose},
};
use crate::{
    error::os_message,
    settings::{AutorunMode, Settings},
    workspace::Workspace,
    writers::{CallInfo, Reader, Writers, log::Seal},
};

/// A running command's write is put back by the second poll that sees it, so that a `chmod` after it still finds it.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

/// Each round can uncover another link or included file, and a running job can write again.
const MAX_HOLD_ROUNDS: usize = 16;

/// A job that writes all the time, with no call to tell of it, must not fill the memory.
const MAX_WAITING_NOTICES: usize = 20;

pub struct Autorun {
    workspace: Arc<Workspace>,
    settings: Arc<Settings>,
    writers: Arc<Writers>,
    watch: Mutex<WatchState>,
    notices: Mutex<Vec<AutorunNotice>>,
}

#[derive(Default)]
struct WatchState {
    /// `None` before the first look. It stands in for the ledger's, if that is lost.
    baseline: Option<Baseline>,
    /// Where the last look found such files, or looked for them.
    paths: AutorunPaths,
    search: RepositorySearch,
    /// The nested work trees that history knows of. Holding searches for itself instead.
    work_trees: Vec<PathBuf>,
    next_poll: Option<Instant>,
    /// Whether the last look left a running command's write in place.
    has_waiting_write: bool,
}

/// Why the guard looks.
#[derive(Clone, Copy)]
enum Occasion<'a> {
    /// A call has written, or its command has ended.
    After(&'a CallInfo),
    Poll,
    /// What running commands are writing is left to the polls.
    Before,
    ShutDown,
}

impl Autorun {
    /// Touches nothing on disk.
    pub fn new(workspace: Arc<Workspace>, settings: Arc<Settings>, writers: Arc<Writers>) -> Self {
        Self { workspace, settings, writers, watch: Mutex::default(), notices: Mutex::default() }
    }

    /// Whether some changes are put back: all with `hold`, and those to the outer repository always.
    pub fn holds_any(&self) -> bool {
        self.holds_all() || self.settings.git_dir.is_some()
    }

    /// Whether `MCP_AUTORUN` is `hold`.
    pub fn holds_all(&self) -> bool {
        self.settings.autorun == AutorunMode::Hold
    }

    /// Whether a write to `path` would be put back, as far as was known at the last look.
    pub fn holds(&self, path: &Path) -> bool {
        self.holds_all() && self.watch.lock().paths.contains(path)
    }

    /// Takes the paths of the workspace's `.git` entries.
    pub fn set_git_paths(&self, git_paths: &[PathBuf]) {
        self.watch.lock().work_trees = git_paths.iter().filter_map(|path| Some(path.parent()?.to_owned())).collect();
    }

    /// Call before a writer is announced, so that what the person has changed by now stays theirs. It also finds what
    /// jobs have changed so far.
    pub fn look_before(&self) {
        self.look(&mut self.watch.lock(), Occasion::Before);
    }

    /// Reports or puts back what `call` has written.
    pub fn look_after(&self, call: &CallInfo) {
        self.look(&mut self.watch.lock(), Occasion::After(call));
    }

    /// Call it a few times a second while a command runs. Most calls return at once.
    pub fn poll(&self) {
        let mut state = self.watch.lock();
        if state.next_poll.is_none_or(|next| Instant::now() >= next) {
            self.look(&mut state, Occasion::Poll);
            state.next_poll = Some(Instant::now() + POLL_INTERVAL);
        }
    }

    /// For a server whose commands have all ended, and that is about to exit.
    pub fn shut_down(&self) {
        if self.writers.has_own(Reader::Guard) {
            self.look(&mut self.watch.lock(), Occasion::ShutDown);
        }
    }

    /// What has been found since the last call.
    pub fn take_notices(&self) -> Vec<AutorunNotice> {
        std::mem::take(&mut self.notices.lock())
    }

    /// Whether holding is in force. If not, why, and the remedy. `state_is_exposed` if commands can write the state folder.
    pub fn probe(&self, state_is_exposed: bool) -> Result<(), String> {
        if state_is_exposed {
            return Err("commands can write the state folder, and so approve their own changes; \
                        put it out of their reach with MCP_STATE_DIR, and keep commands confined"
                .into());
        }
        let probe = Ledger::open(self.workspace.state()).and_then(|ledger| ledger.probe());
        probe.map_err(|error| format!("the state folder cannot keep a held change: {}", os_message(&error)))
    }

    /// Compares the disk with the baseline that all servers share, as far as the state folder can be used.
    fn look(&self, state: &mut WatchState, occasion: Occasion) {
        let roots = WatchedRoots::open(&self.workspace, self.settings.git_dir.as_deref());
        let ledger = Ledger::open(self.workspace.state()).ok();
        let stored = ledger.as_ref().and_then(Ledger::baseline);
        let known = stored.clone().or(state.baseline.take());
        let baseline = Look { autorun: self, state, roots: &roots, ledger: ledger.as_ref(), occasion }.run(known);
        if let Some(ledger) = ledger
            && stored.as_ref() != Some(&baseline)
            && let Err(error) = ledger.save_baseline(&baseline)
        {
            tracing::warn!("cannot keep the baseline of the files that run by themselves: {error}");
            ledger.remove_baseline();
        }
        state.baseline = Some(baseline);
    }

    fn is_held(&self, diff: &WatchedDiff) -> bool {
        self.holds_all() || diff.path.is_outer()
    }

    fn notify(&self, notice: AutorunNotice) {
        let mut notices = self.notices.lock();
        if !notices.contains(&notice) && notices.len() < MAX_WAITING_NOTICES {
            notices.push(notice);
        }
    }
}

struct Look<'a> {
    autorun: &'a Autorun,
    state: &'a mut WatchState,
    roots: &'a WatchedRoots<'a>,
    ledger: Option<&'a Ledger>,
    occasion: Occasion<'a>,
}

impl Look<'_> {
    /// Gives the new baseline.
    fn run(mut self, known: Option<Baseline>) -> Baseline {
        let mut roll = self.autorun.writers.roll_call(Reader::Guard);
        let has_old_mark = self.ledger.is_some_and(Ledger::has_old_marks);
        if known.is_none() || (roll.writers.is_empty() && !has_old_mark) {
            let survey = self.survey(&Baseline::default());
            roll.update();
            // Unless somebody has begun to write meanwhile, all that is there is the person's.
            if known.is_none() || roll.writers.is_empty() {
                self.state.paths = AutorunPaths::of(&survey);
                let departed = known.map(|known| known.departed).unwrap_or_default();
                return Baseline { files: survey.files, repositories: survey.repositories, departed };
            }
        }
        let mut baseline = known.unwrap_or_default();
        let caller = if let Occasion::After(call) = self.occasion { Some(call) } else { None };
        let mut suspects = Suspects { roll, caller, has_old_mark };
        if self.deal_with_differences(&mut baseline, &mut suspects) {
            // A call that has ended is looked at for the last time, so its log is not worth a record.
            let goes_on = |call: &CallInfo| Some(call) != caller;
            suspects.roll.use_up(|writer| writer.is_own && goes_on(writer.cause()), |_| true);
            suspects.roll.finish_abandoned();
            if has_old_mark && let Some(ledger) = self.ledger {
                ledger.remove_old_marks();
            }
        }
        baseline
    }

    /// Puts back what is held, reports the rest of what the writers did, and takes over what the person did.
    /// False if it has left all that to the next poll.
    fn deal_with_differences(&mut self, baseline: &mut Baseline, suspects: &mut Suspects) -> bool {
        let (mut found, mut paths) = self.differences(baseline, suspects);
        let is_to_hold = |(diff, whose): &&(WatchedDiff, Whose)| whose.is_ours() && self.autorun.is_held(diff);
        let is_being_written = found.iter().filter(is_to_hold).any(|(_, whose)| suspects.is_live(*whose));
        let waits = match self.occasion {
            Occasion::Before => is_being_written && found.iter().all(|(_, whose)| !suspects.is_dead(*whose)),
            Occasion::Poll => is_being_written && !self.state.has_waiting_write,
            Occasion::After(_) | Occasion::ShutDown => false,
        };
        if waits {
            self.state.has_waiting_write |= matches!(self.occasion, Occasion::Poll);
            return false;
        }
        let cause = found.iter().filter(is_to_hold).find_map(|(_, whose)| suspects.cause(*whose));
        let (autorun, git_dir) = (self.autorun, self.autorun.settings.git_dir.as_deref());
        let mut hold = Hold::new(self.roots, self.ledger, cause.as_deref(), git_dir);
        for _ in 0..MAX_HOLD_ROUNDS {
            let held: Vec<_> = found.iter().filter(|(diff, whose)| whose.is_ours() && autorun.is_held(diff)).collect();
            if !hold.put_back_some(held.iter().map(|(diff, _)| diff), baseline) {
                break;
            }
            for (diff, whose) in held {
                let state = self.roots.stat(&diff.path).ok().flatten();
                suspects.log_put_back(*whose, diff.path.place(), state.as_ref().map(Seal::of));
            }
            (found, paths) = self.differences(baseline, suspects);
        }
        hold.into_notices().for_each(|notice| autorun.notify(notice));
        for is_own in [true, false] {
            let reported = found.iter().filter(|(diff, whose)| whose.is_ours() && !autorun.is_held(diff));
            let reported = reported.filter(|(_, whose)| suspects.is_caller(*whose) == is_own);
            let changes: Vec<_> = reported.map(|(diff, _)| diff.describe()).collect();
            if !changes.is_empty() {
                autorun.notify(AutorunNotice::Changed { changes, is_own });
            }
        }
        for (diff, whose) in found {
            if whose == Whose::Person || (whose.is_ours() && !autorun.is_held(&diff)) {
                baseline.accept(diff.path, diff.after);
            }
        }
        self.state.paths = paths;
        self.state.has_waiting_write = false;
        true
    }

    fn differences(
        &mut self,
        baseline: &mut Baseline,
        suspects: &mut Suspects,
    ) -> (Vec<(WatchedDiff, Whose)>, AutorunPaths) {
        let survey = self.survey(baseline);
        let mut diffs = baseline.compare(&survey.files, &survey.repositories);
        // Another server may know an outer repository that this one does not.
        diffs.retain(|diff| self.roots.absolute(&diff.path).is_some());
        if !diffs.is_empty() {
            suspects.roll.update();
        }
        let judge = |diff: WatchedDiff| {
            let was_watched = diff.before.is_some() || self.state.paths.contains(diff.path.as_path());
            let inode = self.roots.stat(&diff.path).ok().flatten().map(|stat| stat.inode);
            let whose = suspects.whose(&diff.path.place(), inode, was_watched);
            (diff, whose)
        };
        (diffs.into_iter().map(judge).collect(), AutorunPaths::of(&survey))
    }

    fn survey(&mut self, baseline: &Baseline) -> Survey {
        let repositories = if self.autorun.holds_all() {
            self.state.search.run(&self.autorun.workspace)
        } else {
            Repositories { work_trees: self.state.work_trees.clone(), bare: Vec::new() }
        };
        Survey::take(self.roots, &repositories, baseline)
    }
}
