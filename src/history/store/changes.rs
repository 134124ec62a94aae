//! Finding and adding changes.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{JournalRecord, Store, kind, unless_damaged};
use crate::{
    history::{
        error::{HistoryError, Result},
        model::{
            change::{Change, ChangeSet, Origin, Uncertainty, UndoState, Watermarks, is_id, new_id},
            entry::share_copies,
            git::GitDiff,
            moves::{Move, MoveMap, chain_moves},
            summary::Summary,
        },
    },
    text::escape::truncate_chars,
    tree::{Diff, Entry, RelPath, UntrackedReason},
    writers::CallInfo,
};

impl Store {
    pub fn change(&self, id: &str) -> Result<&Change> {
        let found = self.changes.iter().rfind(|change| is_id(&change.id, id));
        found.ok_or_else(|| match self.snapshot(id) {
            Ok(snapshot) => HistoryError::NotAChange(snapshot.id.clone()),
            Err(_) => HistoryError::NoSuchChange(truncate_chars(id, 40)),
        })
    }

    pub fn diffs(&mut self, change: &Change) -> Result<Vec<Diff>> {
        self.objects.read_value(change.diffs)
    }

    pub fn moves(&mut self, change: &Change) -> Result<Vec<Move>> {
        change.moves.map_or(Ok(Vec::new()), |moves| self.objects.read_value(moves))
    }

    pub fn git_diff(&mut self, change: &Change) -> Result<GitDiff> {
        change.git.map_or(Ok(GitDiff::default()), |diff| self.objects.read_value(diff))
    }

    /// Marks the changes up to `serial` as reviewed. The mark never moves back.
    pub fn accept(&mut self, serial: u64) -> Result<()> {
        let (reviewed, reviewed_at) = (serial.max(self.marks.reviewed), Some(self.clock.now().into()));
        self.forget_rewritten()?;
        self.put(&Watermarks { reviewed, reviewed_at, before_commit: None, ..*self.marks })
    }

    /// As [`Self::accept`], until the change with the serial `commit` is undone.
    pub fn accept_by_commit(&mut self, serial: u64, commit: Option<u64>) -> Result<()> {
        let before_commit = commit.map(|commit| (commit, self.marks.reviewed, self.marks.reviewed_at));
        self.accept(serial)?;
        self.put(&Watermarks { before_commit, ..*self.marks })
    }

    /// Opens the review again, if the change that has been `undone` is the commit that ended it.
    pub fn reopen_review(&mut self, undone: &Change) -> Result<()> {
        match self.marks.before_commit {
            Some((commit, reviewed, reviewed_at)) if commit == undone.serial => {
                self.put(&Watermarks { reviewed, reviewed_at, before_commit: None, ..*self.marks })
            }
            _ => Ok(()),
        }
    }

    /// The changes among which those of a running call are looked for, oldest first.
    pub fn recent(&self) -> &[Change] {
        &self.changes[self.changes.len().saturating_sub(4096)..]
    }

    /// Every change, newest first, with how much of it stands undone. Undoing an undo brings its change back.
    pub fn timeline(&self) -> impl Iterator<Item = (&Change, UndoState)> {
        let mut states = HashMap::new();
        self.changes.iter().rev().map(move |change| {
            let state = states.get(&change.id).copied().unwrap_or(UndoState::Standing);
            let undoes = change.origin.cause.as_ref().and_then(|cause| cause.undoes.as_ref());
            let counts = state == UndoState::Standing && change.origin.uncertainty.is_none();
            if let Some(undoes) = undoes.filter(|undoes| undoes.whole && counts) {
                let result = if undoes.left { UndoState::PartlyUndone } else { UndoState::Undone };
                for id in std::iter::once(&undoes.change).chain(&undoes.others) {
                    states.entry(id).or_insert(result);
                }
            }
            (change, state)
        })
    }

    /// The changes that calls made and that stand, newest first, undos aside.
    pub fn undoable(&self) -> impl Iterator<Item = &Change> {
        let is_plain_call = |change: &Change| change.origin.cause.as_ref().is_some_and(|it| it.undoes.is_none());
        let standing = self.timeline().filter(|(_, state)| *state == UndoState::Standing);
        standing.map(|(change, _)| change).filter(move |change| is_plain_call(change))
    }

    /// The change that an undo would take. A request that only looks must not drop it to make room.
    pub fn next_to_undo(&self) -> Option<String> {
        self.undoable().next().map(|change| change.id.clone())
    }

    /// Those of `paths` whose present content a call has written since the last review.
    pub fn made_by_calls(&mut self, paths: &[RelPath]) -> Result<HashSet<RelPath>> {
        let is_large = |path: &&RelPath| {
            self.index.state(path).and_then(Entry::untracked_reason) != Some(UntrackedReason::Pending)
        };
        let (mut open, mut made): (Vec<_>, _) = (paths.iter().filter(is_large).collect(), HashSet::new());
        let mut unreviewed = (0..self.changes.len()).rev();
        while !open.is_empty()
            && let Some(change) = unreviewed.next().map(|at| self.changes[at].clone())
            && change.serial > self.marks.reviewed
        {
            let diffs = unless_damaged(self.diffs(&change))?.unwrap_or_default();
            // An undo brings the person's files back, and what has moved is as old as it was.
            let is_plain_call = change.origin.cause.as_ref().is_some_and(|cause| cause.undoes.is_none());
            let older: HashSet<_> = diffs.iter().filter_map(|diff| diff.before.as_ref()?.size_and_time()).collect();
            open.retain(|path| {
                let Ok(at) = diffs.binary_search_by(|diff| diff.path.cmp(path)) else { return true };
                let written =
                    diffs[at].after.as_ref().filter(|after| after.is_uncopied_file()).and_then(Entry::size_and_time);
                let is_present = written == self.index.state(path).and_then(Entry::size_and_time);
                if is_plain_call && is_present && written.is_some_and(|written| !older.contains(&written)) {
                    made.insert((*path).clone());
                }
                false
            });
        }
        Ok(made)
    }

    /// Records `set`. If other scans have already seen a part of the same call's work, the parts become one change.
    pub fn add_change(&mut self, mut origin: Origin, mut set: ChangeSet) -> Result<()> {
        if set.is_empty() {
            return Ok(());
        }
        let (mut id, serial) = (new_id("change"), self.next_serial());
        for diff in set.diffs.iter_mut().filter(|diff| diff.states().any(Entry::is_uncopied_file)) {
            share_copies(diff.states_mut());
        }
        if let Some((earlier, earlier_set)) = self.part_to_continue(&origin)? {
            set = merge(earlier_set, set);
            origin.uncertainty = earlier.origin.uncertainty.or(origin.uncertainty);
            add_missing(&mut origin.alongside, earlier.origin.alongside);
            add_missing(&mut origin.jobs, earlier.origin.jobs);
            origin.as_job = origin.as_job.or(earlier.origin.as_job);
            self.record(JournalRecord::removal(kind::CHANGE, &earlier.id))?;
            id = earlier.id;
        }
        if set.is_empty() { Ok(()) } else { self.put_change(id, serial, origin, &set) }
    }

    pub fn add_git_change(&mut self, origin: Origin, git: GitDiff) -> Result<()> {
        self.add_change(origin, ChangeSet { git, ..ChangeSet::default() })
    }

    /// Records that history failed during `cause`, so that an undo does not take an older change for the newest.
    pub fn add_unrecorded(&mut self, cause: &CallInfo) -> Result<()> {
        let uncertainty = Some(Uncertainty::Unrecorded);
        if self.amend(cause, |change| change.origin.uncertainty = uncertainty)? {
            return Ok(());
        }
        let origin = Origin { uncertainty, ..Origin::of(cause) };
        self.put_change(new_id("change"), self.next_serial(), origin, &ChangeSet::default())
    }

    /// Notes that `cause` wrote without leaving a change, on the change that an undo without an id takes instead.
    pub fn note_uncovered_write(&mut self, cause: &CallInfo) -> Result<()> {
        let Some(newest) = self.undoable().next().cloned() else { return Ok(()) };
        self.put(&Change { later_uncovered_write: Some(cause.subject.clone()), ..newest })
    }

    /// Gives an undo's changes their final cause. One that changed nothing gets a change without diffs.
    pub fn amend_undo(&mut self, cause: &CallInfo) -> Result<()> {
        if self.amend(cause, |change| change.origin.cause = Some(cause.clone()))? {
            return Ok(());
        }
        self.put_change(new_id("change"), self.next_serial(), Origin::of(cause), &ChangeSet::default())
    }

    /// Applies `edit` to each change that `call` made. False if there is none.
    pub fn amend(&mut self, call: &CallInfo, edit: impl Fn(&mut Change)) -> Result<bool> {
        let mut own: Vec<_> = self.recent().iter().filter(|change| change.origin.is_by(call)).cloned().collect();
        for change in &mut own {
            edit(change);
            self.put(change)?;
        }
        Ok(!own.is_empty())
    }

    pub(super) fn put_change(&mut self, id: String, serial: u64, origin: Origin, set: &ChangeSet) -> Result<()> {
        let change = Change {
            id,
            serial,
            time: self.clock.now().into(),
            origin,
            summary: Summary::with_moves(&set.diffs, &set.moves),
            diffs: self.objects.put_value(&set.diffs)?,
            moves: (!set.moves.is_empty()).then(|| self.objects.put_value(&set.moves)).transpose()?,
            git: (!set.git.is_empty()).then(|| self.objects.put_value(&set.git)).transpose()?,
            git_summary: set.git.summary(),
            exit_code: None,
            duration_ms: 0,
            later_uncovered_write: None,
        };
        self.put(&change)
    }

    pub(super) fn change_set(&mut self, change: &Change) -> Result<ChangeSet> {
        Ok(ChangeSet { diffs: self.diffs(change)?, moves: self.moves(change)?, git: self.git_diff(change)? })
    }

    /// The same call's last change, unless a later one built on it or a run may start in between: then their order
    /// matters, and they stay apart.
    fn part_to_continue(&mut self, origin: &Origin) -> Result<Option<(Change, ChangeSet)>> {
        let position = |cause| self.recent().iter().rposition(|change| change.origin.is_by(cause));
        let found = origin.cause.as_ref().and_then(position);
        let Some(at) = found.filter(|at| self.recent()[*at].serial > self.last_boundary()) else { return Ok(None) };
        let mut since = self.recent()[at..].to_vec();
        let earlier = since.remove(0);
        let Some(set) = unless_damaged(self.change_set(&earlier))? else { return Ok(None) };
        let touches = |path: &_| set.diffs.binary_search_by(|diff| diff.path.cmp(path)).is_ok();
        for later in since {
            let diffs = unless_damaged(self.diffs(&later))?.unwrap_or_default();
            if (later.git.is_some() && earlier.git.is_some())
                || diffs.iter().any(|diff| touches(&diff.path) || diff.path.ancestors().any(|folder| touches(&folder)))
            {
                return Ok(None);
            }
        }
        Ok(Some((earlier, set)))
    }
}

/// What `first` and then `second` amount to.
pub(super) fn merge(mut first: ChangeSet, mut second: ChangeSet) -> ChangeSet {
    // A large file that the first moved, or gave another mode, got its copy only when the second destroyed it.
    let moved = MoveMap::forward(&first.moves);
    for diff in first.diffs.iter_mut().filter(|diff| diff.before.as_ref().is_some_and(Entry::is_uncopied_file)) {
        let path = moved.follow(&diff.path).unwrap_or_else(|| diff.path.clone());
        if let Ok(at) = second.diffs.binary_search_by(|later| later.path.cmp(&path)) {
            share_copies(diff.states_mut().chain(second.diffs[at].states_mut()));
        }
    }
    let mut merged: BTreeMap<_, _> = first.diffs.into_iter().map(|diff| (diff.path.clone(), diff)).collect();
    for diff in second.diffs {
        merged.entry(diff.path.clone()).and_modify(|first| first.after.clone_from(&diff.after)).or_insert(diff);
    }
    // A move is no longer one if its source came back, its target went again, or the same call made what it moved.
    let ends = |path: &RelPath| merged.get(path).map(|diff| (diff.before.is_some(), diff.after.is_some()));
    let mut moves = chain_moves(first.moves, second.moves);
    moves.retain(|each| {
        matches!((ends(&each.from), ends(&each.to)), (Some((true, false)), Some((false, true))) | (None, None))
    });
    first.git.extend(second.git);
    let diffs = merged.into_values().filter(|diff| diff.is_change() && !diff.was_never_covered()).collect();
    ChangeSet { diffs, moves, git: first.git }
}

impl Diff {
    /// As with a virtual environment that a scan met before its marker was written.
    fn was_never_covered(&self) -> bool {
        self.before.is_none() && self.after.as_ref().is_some_and(|state| state.mtime().is_none())
    }
}

fn add_missing<T: PartialEq>(list: &mut Vec<T>, more: Vec<T>) {
    let missing: Vec<T> = more.into_iter().filter(|each| !list.contains(each)).collect();
    list.extend(missing);
}
