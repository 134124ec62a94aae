//! One look of the guard. Unless there is news of a file that runs by itself, it reads none.

mod comparison;

use std::{collections::HashMap, path::Path, sync::Arc};

use comparison::Comparison;
use parking_lot::Mutex;

use super::{
    commits::{self, RefStamp},
    drafts::{Draft, Drafts},
    entry::{AutorunNotice, Baseline, Content, WatchedPath},
    hold::{Hold, Withheld},
    judge::Judge,
    ledger::Ledger,
    news::{News, NewsReader, Scope},
    paths::AutorunPaths,
    roots::{MAX_WATCHED_FILE_BYTES, WatchedRoots},
    suspects::{Suspects, describe},
};
use crate::{
    settings::{AutorunMode, Settings},
    workspace::Workspace,
    writers::{CallInfo, Reader, RollCall, Writers, log::Place},
};

/// A job that writes all the time, with no call to tell of it, must not fill the memory.
const MAX_WAITING_NOTICES: usize = 20;

/// Why the guard looks.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    /// What running commands are writing is left to the polls.
    Before,
    Poll,
    /// The command goes on, but is about to rely on its guarded files, or git has just checked some out.
    Settle(&'a CallInfo),
    /// A call has written, or its command has ended.
    After(&'a CallInfo),
    ShutDown,
}

/// What the guard remembers between looks.
pub struct Lookout {
    workspace: Arc<Workspace>,
    settings: Arc<Settings>,
    pub writers: Arc<Writers>,
    notices: Arc<Mutex<Vec<AutorunNotice>>>,
    /// `None` before the first look. It stands in for the ledger's, if that is lost.
    pub baseline: Option<Baseline>,
    /// Where the last survey found such files, or looked for them.
    pub paths: AutorunPaths,
    pub unusual_places: Vec<Place>,
    pub drafts: Drafts,
    news: NewsReader,
    /// Of the repositories whose refs the watcher does not see.
    ref_stamps: HashMap<WatchedPath, RefStamp>,
    /// Whether the last survey holds until there is news: it left nothing for later, and the watcher sees all of it.
    is_settled: bool,
    /// Whether the last poll left a running command's write in place.
    has_waiting_write: bool,
}

impl Lookout {
    pub fn new(
        workspace: &Arc<Workspace>,
        settings: &Arc<Settings>,
        writers: &Arc<Writers>,
        notices: &Arc<Mutex<Vec<AutorunNotice>>>,
    ) -> Self {
        Self {
            workspace: Arc::clone(workspace),
            settings: Arc::clone(settings),
            writers: Arc::clone(writers),
            notices: Arc::clone(notices),
            baseline: None,
            paths: AutorunPaths::default(),
            unusual_places: Vec::new(),
            drafts: Drafts::new(),
            news: NewsReader::default(),
            ref_stamps: HashMap::new(),
            is_settled: false,
            has_waiting_write: false,
        }
    }

    /// Changes to the outer repository are held in either mode.
    pub fn is_held(&self, path: &WatchedPath) -> bool {
        self.settings.autorun == AutorunMode::Hold || path.is_outer()
    }

    pub fn look(&mut self, occasion: Occasion, scope: Scope) {
        let is_before = matches!(occasion, Occasion::Before);
        let names_watched = matches!(scope, Scope::Paths(paths) if paths.iter().any(|it| self.paths.depends_on(it)));
        if is_before
            && self.is_settled
            && !names_watched
            && !self.writers.has_own(Reader::Guard)
            && self.news.is_quiet()
        {
            return;
        }
        let (workspace, writers) = (Arc::clone(&self.workspace), Arc::clone(&self.writers));
        let mut roll = writers.roll_call(Reader::Guard);
        // With no log, a write through a hard link leaves no trace but in the file.
        let is_blind = matches!(scope, Scope::Anywhere) && roll.writers.iter().any(|it| it.claims().is_none());
        let may_walk = is_blind || (is_before && matches!(scope, Scope::Anywhere));
        let mut news = self.news.read(&workspace, &roll, scope, may_walk, &self.paths);
        let due = self.take_due_drafts(occasion);
        news.needs_survey |= is_blind || !self.is_settled || !due.is_empty();
        news.needs_survey |= roll.writers.iter().any(|writer| !writer.is_live);
        if !news.needs_survey && news.moved_refs.is_empty() {
            return self.use_up(&mut roll, occasion, &[]);
        }
        let roots = WatchedRoots::open(&workspace, self.settings.git_dir.as_deref());
        let ledger = Ledger::open(workspace.state()).ok();
        if let Some(ledger) = &ledger {
            self.note_refs(ledger, &roots, &mut roll, &news, may_walk, is_blind);
        }
        if !news.needs_survey {
            return self.use_up(&mut roll, occasion, &[]);
        }
        let stored = ledger.as_ref().and_then(Ledger::baseline);
        if let (None, Some(stored)) = (&self.baseline, &stored) {
            self.news.sites.recall(&workspace, stored);
        }
        let known = stored.clone().or(self.baseline.take());
        let caller = if let Occasion::After(call) | Occasion::Settle(call) = occasion { Some(call) } else { None };
        let suspects = Suspects { roll, caller, has_old_mark: ledger.as_ref().is_some_and(Ledger::has_old_marks) };
        let (roots, ledger) = (&roots, ledger.as_ref());
        let baseline =
            Comparison { lookout: self, roots, ledger, occasion, suspects, later: Vec::new() }.run(known, due);
        if let Some(ledger) = ledger
            && stored.as_ref() != Some(&baseline)
            && let Err(error) = ledger.save_baseline(&baseline)
        {
            tracing::warn!("cannot keep the baseline of the files that run by themselves: {error}");
            ledger.remove_baseline();
        }
        self.baseline = Some(baseline);
    }

    /// Holds those of a file tool's `writes` that must not be made, and says which they are.
    pub fn withhold(&mut self, author: &CallInfo, writes: &[(&Path, &[u8])]) -> Vec<bool> {
        let is_guarded = |(path, bytes): &(&Path, &[u8])| {
            self.is_held(&WatchedPath::from(*path))
                && self.paths.is_guarded(path)
                && bytes.len() as u64 <= MAX_WATCHED_FILE_BYTES
        };
        let (true, Some(baseline)) = (writes.iter().any(is_guarded), &self.baseline) else {
            return vec![false; writes.len()];
        };
        let roots = WatchedRoots::open(&self.workspace, self.settings.git_dir.as_deref());
        let ledger = Ledger::open(self.workspace.state()).ok();
        let (mut judge, mut withheld) = (Judge::new(&roots, ledger.as_ref()), Vec::new());
        for (path, bytes) in writes.iter().filter(|write| is_guarded(write)) {
            let path = WatchedPath::from(*path);
            let (mode, access_list) = match baseline.files.get(&path).map(|file| &file.content) {
                Some(Content::File { mode, access_list, .. }) => (*mode, access_list.clone()),
                _ => (0o644, None),
            };
            let content = Content::File { mode, bytes: bytes.to_vec(), access_list };
            withheld.extend(judge.objection_to_writing(&path, content, baseline, &self.paths).map(Withheld::from));
        }
        let are_held =
            writes.iter().map(|(path, _)| withheld.iter().any(|it| it.diff.path.as_path() == *path)).collect();
        let (cause, git_dir) = (describe(author), self.settings.git_dir.as_deref());
        Hold::new(&roots, ledger.as_ref(), Some(&cause), git_dir, withheld).finish().for_each(|it| self.notify(it));
        are_held
    }

    fn take_due_drafts(&mut self, occasion: Occasion) -> Vec<(WatchedPath, Draft)> {
        let is_due = |_: &WatchedPath, draft: &mut Draft| match occasion {
            Occasion::Before => false,
            Occasion::Poll => draft.has_rested(),
            Occasion::Settle(call) | Occasion::After(call) => draft.author.token == call.token,
            Occasion::ShutDown => true,
        };
        self.drafts.extract_if(.., is_due).collect()
    }

    /// The refs that the watcher does not see are read if they look changed, or if a writer `is_blind` to the guard.
    fn note_refs(
        &mut self,
        ledger: &Ledger,
        roots: &WatchedRoots,
        roll: &mut RollCall,
        news: &News,
        checks_unwatched: bool,
        is_blind: bool,
    ) {
        let mut folders = news.moved_refs.clone();
        for folder in &self.paths.repositories {
            if checks_unwatched && (news.is_incomplete || folder.is_outer()) {
                let stamp = commits::ref_stamp(roots, folder);
                if self.ref_stamps.insert(folder.clone(), stamp) != Some(stamp) || is_blind {
                    folders.insert(folder.common_git_folder());
                }
            }
        }
        folders.iter().for_each(|folder| commits::note_refs(ledger, roots, folder, roll));
    }

    /// Forgets the claims of this server's writers, but for those on drafts and on what is left for `later`.
    fn use_up(&self, roll: &mut RollCall, occasion: Occasion, later: &[WatchedPath]) {
        // A call that has ended is looked at for the last time, so its log is not worth a record.
        let goes_on = |call: &CallInfo| !matches!(occasion, Occasion::After(caller) if caller == call);
        let open: Vec<Place> = self.drafts.keys().chain(later).map(WatchedPath::place).collect();
        let has_seen = |place: &Place| !open.iter().any(|open| open.is_within(place));
        roll.use_up(|writer| writer.is_own && goes_on(writer.cause()), has_seen);
    }

    fn notify(&self, notice: AutorunNotice) {
        let mut notices = self.notices.lock();
        if !notices.iter().any(|earlier| earlier.says_the_same(&notice)) && notices.len() < MAX_WAITING_NOTICES {
            notices.push(notice);
        }
    }
}
