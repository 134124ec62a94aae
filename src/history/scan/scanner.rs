//! One scan, from its walk to its changes.

use std::{
    collections::{HashMap, HashSet},
    io,
    time::{Duration, Instant},
};

use super::{Author, Copies, Scan, ScanOutcome, adopted, attribute::attribute, backlog, moves};
use crate::{
    history::{
        coverage::is_cache,
        error::{HistoryError, Result},
        git::{self, GitScanner},
        model::{
            change::ChangeSet,
            entry::{Observation, share_copies},
            index::Index,
            moves::{Move, MoveMap},
        },
        notice::Notice,
        session::Session,
        store::{JournalRecord, Store},
        walk::{MANY_FINDINGS, TreeWalk, WalkOutcome, parent::ParentLookup},
        working_copy::WorkingCopy,
    },
    tree::{Diff, Entry, FileId, RelPath, StatDigest, UntrackedReason, differ},
    writers::{
        KnownWriter, Reader, RollCall, Writers,
        log::{Place, Root},
    },
};

pub struct Scanner<'a> {
    store: &'a mut Store,
    copy: WorkingCopy<'a>,
    writers: &'a Writers,
    notices: &'a mut Vec<Notice>,
    scan: &'a Scan<'a>,
    /// Taken before the disk is looked at. `None` for a call's own changes.
    roll: Option<RollCall<'a>>,
    outcome: ScanOutcome,
    /// What the index has, and no change has yet. It must be recorded before the next commit or collection.
    unrecorded: ChangeSet,
    /// The paths of the differences found, where the scan has no top to go by.
    changed: HashSet<RelPath>,
    /// The rebuildable folders that have appeared, which is no change.
    new_rebuildable: Vec<RelPath>,
}

impl<'a> Scanner<'a> {
    pub fn new(session: &'a mut Session, scan: &'a Scan<'a>) -> Self {
        Self {
            store: session.store,
            copy: session.copy,
            writers: session.writers,
            notices: session.notices,
            scan,
            roll: None,
            outcome: ScanOutcome::default(),
            unrecorded: ChangeSet::default(),
            changed: HashSet::new(),
            new_rebuildable: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<ScanOutcome> {
        self.call_the_roll();
        let scanned = self.scan_files().and_then(|()| self.scan_git());
        let (top, is_complete) = (&self.scan.top, scanned.is_ok() && !self.outcome.is_partial);
        if !is_complete {
            self.copy.watch.invalidate();
        }
        scanned?;
        self.note_new_rebuildable_folders()?;
        self.use_up_claims(is_complete, |place| {
            is_complete && (top.is_root() || place.root == Root::Workspace && place.path.is_within(top))
        })?;
        if is_complete && top.is_root() {
            self.store.commit()?;
            self.store.set_compared();
            if let Some(roll) = &mut self.roll {
                if roll.writers.iter().any(|writer| !writer.is_live) {
                    git::remove_stale_locks(self.store, self.copy);
                }
                roll.finish_abandoned();
            }
        }
        Ok(ScanOutcome { pending: self.store.index.waiting().for_time, ..self.outcome })
    }

    pub fn copy_again(mut self, paths: &[RelPath]) -> Result<()> {
        self.call_the_roll();
        for batch in paths.chunks(MANY_FINDINGS) {
            let files = batch.iter().filter_map(|path| Some(Observation::to_copy(path, self.store.index.get(path)?)));
            self.take_in(files.collect(), true)?;
        }
        self.record_changed_paths()
    }

    pub fn copy_spare(mut self) -> Result<bool> {
        self.call_the_roll();
        self.copy_backlog()?;
        let mut is_left = self.store.index.waiting().for_time > 0;
        if !is_left {
            is_left = GitScanner::new(self.store, self.copy, self.notices).copy_objects(self.scan.copy_deadline())?;
        }
        self.record_changed_paths().map(|()| is_left)
    }

    pub fn record_findings(mut self, findings: Vec<Observation>) -> Result<()> {
        self.update_index(findings, Vec::new(), matches!(self.scan.author, Author::Exactly(_)))?;
        if self.unrecorded.is_empty() {
            return Ok(());
        }
        self.call_the_roll();
        self.record_changed_paths()
    }

    pub fn record_paths(mut self, mut paths: Vec<RelPath>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        paths.sort_unstable();
        paths.dedup_by(|later, earlier| later.is_within(earlier));
        let mut findings = self.copy.walk(self.store, None).descend(&paths)?.findings;
        for top in &paths {
            findings.extend(adopted::examine(&self.store.index, self.copy, top, |_| true));
        }
        self.take_in(findings, true)?;
        self.record_unrecorded()
    }

    pub fn record_git(mut self) -> Result<()> {
        self.scan_git()
    }

    fn call_the_roll(&mut self) {
        if !matches!(self.scan.author, Author::Exactly(_)) {
            self.roll = Some(self.writers.roll_call(Reader::History));
        }
    }

    fn record_unrecorded(&mut self) -> Result<()> {
        let set = std::mem::take(&mut self.unrecorded);
        if set.is_empty() {
            return Ok(());
        }
        let writers: &[KnownWriter] = match &mut self.roll {
            Some(roll) => {
                roll.update();
                &roll.writers
            }
            None => &[],
        };
        for (origin, share) in attribute(set, self.scan.author, writers, &self.store.index) {
            if origin.cause.is_some() || self.copy.coverage.policy.automatic {
                self.store.add_change(origin, share)?;
            }
        }
        Ok(())
    }

    fn record_changed_paths(&mut self) -> Result<()> {
        self.record_unrecorded()?;
        let changed = std::mem::take(&mut self.changed);
        if changed.is_empty() {
            return Ok(());
        }
        self.use_up_claims(false, |place| place.root == Root::Workspace && changed.contains(&place.path))
    }

    /// Has a review name those that a command made, since no undo removes them.
    fn note_new_rebuildable_folders(&mut self) -> Result<()> {
        for folder in std::mem::take(&mut self.new_rebuildable) {
            if !is_cache(&folder) && self.may_be_claimed(&folder) {
                self.store.note_rewritten(&folder)?;
            }
        }
        Ok(())
    }

    fn may_be_claimed(&self, path: &RelPath) -> bool {
        let place = Place { root: Root::Workspace, path: path.clone() };
        let mut writers = self.roll.iter().flat_map(|roll| &roll.writers);
        writers.any(|writer| writer.claims().is_none_or(|claims| claims.reaches(&place)))
    }

    /// The store comes first: a claim that is read twice does no harm, and a lost one would credit the person.
    fn use_up_claims(&mut self, is_complete: bool, has_seen: impl Fn(&Place) -> bool) -> Result<()> {
        let Some(roll) = self.roll.as_mut().filter(|roll| !roll.writers.is_empty()) else { return Ok(()) };
        self.store.commit()?;
        let is_done_with = |writer: &KnownWriter| is_complete && self.scan.ends == Some(writer.cause());
        roll.use_up(|writer| !is_done_with(writer), has_seen);
        Ok(())
    }

    fn scan_files(&mut self) -> Result<()> {
        let mut walked = self.first_walk().map_err(|error| self.blame_root(error))?;
        walked.findings.extend(self.examine_adopted());
        // In a large new tree, all files are listed before any is copied, so that the small ones can go first.
        let copies_new_files = walked.postponed.is_empty() && self.scan.copies == Copies::All;
        loop {
            let WalkOutcome { findings, staged, linked, access_lists, cut, mut postponed } = walked;
            self.outcome.is_partial |= !cut.is_empty();
            self.copy.watch.note_hard_links(&linked);
            self.remove_leftovers(&staged);
            access_lists.into_iter().try_for_each(|(folder, list)| self.store.set_access_list(&folder, None, list))?;
            self.take_in(findings, copies_new_files)?;
            if postponed.is_empty() {
                break;
            }
            postponed.sort_unstable();
            walked = self.walk().descend(&postponed)?;
        }
        if self.scan.copies == Copies::All { self.copy_backlog() } else { Ok(()) }
    }

    fn scan_git(&mut self) -> Result<()> {
        let copy_until = match (self.scan.copies, self.scan.copy_until) {
            (Copies::Changed, None) => None,
            _ => Some(self.scan.copy_deadline()),
        };
        let scanned = GitScanner::new(self.store, self.copy, self.notices).scan(&self.scan.top, copy_until);
        let outcome = scanned.map(|git| {
            self.unrecorded.git = git.diff;
            self.outcome.pending_git = git.pending;
        });
        // Whatever became of git's part, the index already has the files'.
        self.record_unrecorded().and(outcome)
    }

    fn walk(&self) -> TreeWalk<'_> {
        let feed = if self.scan.top.is_root() { Some(&self.copy.watch.feed) } else { None };
        TreeWalk { retries: self.scan.copies == Copies::All, feed, ..self.copy.walk(self.store, self.scan.deadline) }
    }

    fn first_walk(&mut self) -> io::Result<WalkOutcome> {
        if self.scan.trusts_watcher {
            return self.copy.watch.walk(self.walk());
        }
        let (walk, top, mut above) = (self.walk(), &self.scan.top, Vec::new());
        let mut walked = match walk.open_parent(top, |folder| walk.index.knows_absent(folder), &mut above)? {
            ParentLookup::Found(_) => walk.descend(std::slice::from_ref(top))?,
            ParentLookup::Missing => WalkOutcome::default(),
            ParentLookup::Skipped(reason) => {
                if !self.store.index.is_adopted(top) {
                    self.outcome.untracked.add(reason, top);
                }
                WalkOutcome::default()
            }
        };
        walked.findings.append(&mut above);
        Ok(walked)
    }

    /// The watcher does not see into their folders. Where they are many, the logs say which to look at.
    fn examine_adopted(&self) -> Vec<Observation> {
        const FEW: usize = 256;
        let takes_all = !self.scan.trusts_watcher || self.store.index.adopted().len() <= FEW;
        adopted::examine(&self.store.index, self.copy, &self.scan.top, |path| takes_all || self.may_be_claimed(path))
    }

    fn blame_root(&self, error: io::Error) -> HistoryError {
        self.copy.root().reopen().map_or_else(HistoryError::Closed, |_| error.into())
    }

    /// Copies the files that earlier scans had no time or room for, a batch at a time, the small ones first.
    fn copy_backlog(&mut self) -> Result<()> {
        let (folders, deadline) = (backlog::folders(&self.store.index, self.scan), self.scan.copy_deadline());
        // Little is lost if such a batch is given up.
        let batch_size = if self.scan.copies == Copies::Spare { MANY_FINDINGS / 8 } else { MANY_FINDINGS };
        for takes_small in [true, false] {
            let mut batch = Vec::new();
            for folder in &folders {
                if Instant::now() >= deadline || backlog::gives_way(self.copy, self.scan) {
                    break;
                }
                batch.extend(backlog::waiting_in(self.store, self.scan, folder, takes_small));
                if batch.len() >= batch_size {
                    self.take_in(std::mem::take(&mut batch), true)?;
                }
            }
            self.take_in(batch, true)?;
        }
        Ok(())
    }

    /// Copies the files among `findings`, and puts all into the index.
    fn take_in(&mut self, mut findings: Vec<Observation>, copies_new: bool) -> Result<()> {
        if findings.is_empty() {
            return Ok(());
        }
        self.record_unrecorded()?;
        self.store.commit()?;
        findings.sort_by(|one, other| one.path.cmp(&other.path));
        findings.dedup_by(|one, other| one.path == other.path);
        let moves = moves::find_moves(&self.store.index, &findings);
        moves::reuse_copies(&self.store.index, &moves, &mut findings);
        adopted::follow_moves(&self.store.index, self.copy, &moves, &mut findings);
        self.copy_moves_over(&mut findings)?;
        backlog::copy_files(self.store, self.copy, self.scan, &mut findings, copies_new)?;
        findings.retain(|finding| self.count_finding(finding));
        self.copy.watch.note_written(&findings);
        self.update_index(findings, moves, false)
    }

    /// A rename over another file is recorded as a deletion and a modification, so its undo needs a copy after all.
    fn copy_moves_over(&mut self, findings: &mut [Observation]) -> Result<()> {
        let needed = Scan { copies: Copies::Needed, ..Scan::of_all(self.scan.author, None) };
        for (from, at) in moves::uncopied_moves_over(&self.store.index, findings) {
            findings[at].set_untracked_reason(UntrackedReason::Pending);
            backlog::copy_files(self.store, self.copy, &needed, &mut findings[at..=at], true)?;
            if let Some((now, mut then)) = findings[at].state().zip(self.store.index.get(&from).cloned()) {
                share_copies([&mut now.clone(), &mut then.state]);
                self.store.record(JournalRecord::Seen(from, Some(then)))?;
            }
        }
        Ok(())
    }

    /// False for a finding that must not reach the index.
    fn count_finding(&mut self, finding: &Observation) -> bool {
        let (known, found) = (self.store.index.state(&finding.path), finding.state());
        match found.and_then(Entry::untracked_reason) {
            // It looks as it did when it was copied. Its stale stamp has it read next time.
            Some(UntrackedReason::Pending) if known.and_then(Entry::content).is_some() && !differ(known, found) => {
                self.outcome.is_partial = true;
                self.outcome.unread += 1;
                return false;
            }
            Some(UntrackedReason::Pending) | None => {}
            Some(reason) if reason.is_shortfall() && known.and_then(Entry::untracked_reason) != Some(reason) => {
                self.outcome.untracked.add(reason, &finding.path);
            }
            Some(_) => {}
        }
        true
    }

    /// Puts `findings`, which are in path order, into the index. What they amount to is then unrecorded.
    fn update_index(&mut self, findings: Vec<Observation>, moves: Vec<Move>, unknown_is_new: bool) -> Result<()> {
        let (index, arrived) = (&self.store.index, MoveMap::backward(&moves));
        let mut diffs = index.changes(&findings, |path| {
            unknown_is_new || index.knows_absent(path) || arrived.follow(path).is_some_and(|old| index.is_adopted(&old))
        });
        share_copies_of_hard_links(index, &mut diffs);
        for Observation { path, entry } in &findings {
            let is_rebuildable =
                entry.as_ref().is_some_and(|it| it.state == Entry::Skipped(UntrackedReason::Rebuildable));
            if is_rebuildable && index.get(path).is_none() && index.knows_absent(path) && arrived.follow(path).is_none()
            {
                self.new_rebuildable.push(path.clone());
            }
        }
        for Observation { path, entry } in findings {
            let is_known = match (self.store.index.get(&path), &entry) {
                (Some(known), Some(found)) => {
                    known.state == found.state
                        && [known.stamp, StatDigest::NONE].contains(&found.stamp)
                        && [known.id, FileId::UNKNOWN].contains(&found.id)
                }
                (known, found) => known.is_none() && found.is_none(),
            };
            if !is_known {
                self.store.record(JournalRecord::Seen(path, entry))?;
            }
        }
        // A rebuildable folder that only moved has not been lost.
        let forward = MoveMap::forward(&moves);
        let has_moved = |diff: &Diff| forward.follow(&diff.path).is_some_and(|to| self.store.index.get(&to).is_some());
        diffs.retain(|diff| !(matches!(diff.before, Some(Entry::Skipped(_))) && has_moved(diff)));
        if self.scan.copies != Copies::Changed {
            self.changed.extend(diffs.iter().map(|diff| diff.path.clone()));
        }
        self.unrecorded = ChangeSet { diffs, moves, ..ChangeSet::default() };
        Ok(())
    }

    /// Removes the temporary files of writes that were killed. A write that is alive holds its folder's lock.
    fn remove_leftovers(&self, staged: &[RelPath]) {
        if self.copy.settings.read_only {
            return;
        }
        for path in staged {
            let _ = path.open_parent(self.copy.root()).and_then(|dir| {
                let _lock = dir.lock_unless(Duration::ZERO, &|| false)?;
                dir.remove_file(path.name())
            });
        }
    }
}

/// A write through one name of a file has only that name copied, and changes them all. `index` is as it was before.
fn share_copies_of_hard_links(index: &Index, diffs: &mut [Diff]) {
    if !diffs.iter().any(|diff| diff.before.as_ref().is_some_and(Entry::is_uncopied_file)) {
        return;
    }
    let known = diffs.iter().filter_map(|diff| index.get(&diff.path));
    let copied = known.filter(|known| known.id != FileId::UNKNOWN && known.state.content().is_some());
    let copied: HashMap<_, _> = copied.map(|known| (known.id, &known.state)).collect();
    for diff in diffs {
        if let Some(twin) = index.get(&diff.path).and_then(|known| copied.get(&known.id)) {
            share_copies(diff.before.iter_mut().chain([&mut (*twin).clone()]));
        }
    }
}
