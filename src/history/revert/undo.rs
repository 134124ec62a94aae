//! Taking back one change, a whole run, or a part of one file.

use super::{
    database::{carry_side_files, keep_databases_whole, select_vanished_side_files},
    plan::RevertPlan,
    report::{RevertOutcome, RevertRequest, UndoReport, UndoSubject},
    rounds::Revert,
    worktrees::spare_worktrees,
};
use crate::{
    history::{
        commits::{Trail, load_run},
        error::{HistoryError, Result},
        git,
        model::{
            change::{Change, UndoState},
            moves::Move,
            summary::visible_diffs,
        },
        run::{
            SkipReason,
            range::{Attribution, ChangeRange, is_killed_undo},
            rewind::LoadedRange,
            version::{PathVersion, merge_versions},
        },
        selection::PathSelection,
        session::{History, Session},
        store::{Store, unless_damaged},
    },
    tree::{Entry, RelPath, differ},
    writers::{CallInfo, Undoes},
};

impl History {
    /// Reverts the change `id`, or the newest that a call made and that stands. What conflicts is left.
    pub fn undo(&self, id: Option<&str>, request: &RevertRequest) -> Result<UndoReport> {
        self.undo_target(UndoTarget::Change(id), request)
    }

    /// Reverts what calls did from `since` on: a change, a snapshot, an age or `review`.
    pub fn undo_since(&self, since: &str, request: &RevertRequest) -> Result<UndoReport> {
        self.undo_target(UndoTarget::Run(since), request)
    }

    /// Does to the file at `path` what turns `seen` into `wanted`, as a change of its own. A conflict refuses it.
    /// So does a new syntax error, if `checks_syntax`.
    pub fn revert_part(
        &self,
        tool: &str,
        path: &RelPath,
        [seen, wanted]: [&[u8]; 2],
        checks_syntax: bool,
    ) -> Result<RevertOutcome> {
        let cause = CallInfo::new(tool, &format!("a part of {path}"));
        let mut part = PartRevert { cause, path, seen, wanted, checks_syntax };
        self.revert(&RevertRequest::new(tool, &PathSelection::default()), &mut part)
    }

    fn undo_target(&self, target: UndoTarget, request: &RevertRequest) -> Result<UndoReport> {
        let mut undo = Undo { target, request, chosen: None };
        let outcome = self.revert(request, &mut undo)?;
        Ok(UndoReport { subject: undo.chosen.ok_or(HistoryError::NothingToUndo)?.subject, outcome })
    }
}

#[derive(Clone, Copy)]
enum UndoTarget<'a> {
    Change(Option<&'a str>),
    Run(&'a str),
}

struct Undo<'a> {
    target: UndoTarget<'a>,
    request: &'a RevertRequest<'a>,
    /// Chosen after the first scan, which may find the work of a call that was interrupted.
    chosen: Option<ChosenChanges>,
}

struct ChosenChanges {
    subject: UndoSubject,
    range: ChangeRange,
    /// The undo itself. Until it has ended, it claims to have undone nothing.
    cause: CallInfo,
    /// False if paths that the selection leaves out are still to be undone.
    is_whole: bool,
}

impl Revert for Undo<'_> {
    fn change_to_keep(&mut self, session: &mut Session) -> Result<Option<String>> {
        Ok(match self.target {
            UndoTarget::Change(id) => choose_change(session, id, self.request).ok().map(|change| change.id.clone()),
            UndoTarget::Run(_) => session.store.next_to_undo(),
        })
    }

    fn plan(&mut self, session: &mut Session) -> Result<(RevertPlan, CallInfo)> {
        let chosen = match &mut self.chosen {
            Some(chosen) => chosen,
            None => self.chosen.insert(choose(session, self.target, self.request)?),
        };
        let (loaded, name, is_run) = match &mut chosen.subject {
            UndoSubject::Change { change, .. } => {
                (LoadedRange::read(session.store, &chosen.range, Attribution::Call)?, change.id.clone(), false)
            }
            UndoSubject::Run { info, .. } => {
                let (mut trails, is_review) = (Trail::all(session, &chosen.range)?, info.is_review());
                let loaded = load_run(session.store, &mut trails, &mut chosen.range, info, is_review)?;
                (loaded, format!("the changes since {}", info.since), true)
            }
        };
        if loaded.is_incomplete && !is_run {
            return Err(HistoryError::Damaged);
        }
        let index = &session.store.index;
        let selection = self.request.selection.choose_readings(|path| {
            loaded.touches(path) || path.name() == ".git" || is_run && index.get(path).is_some()
        });
        let mut selection = selection.map_err(|path| HistoryError::NotIn(name, path))?;
        select_vanished_side_files(&mut selection, &loaded, index);
        let mut rewind = loaded.rewind(index, &selection);
        let has_git = chosen.range.of(Attribution::Call).any(|change| change.git.is_some());
        chosen.is_whole = !rewind.omits_moves && (selection.is_everything() || !has_git);
        let mut new_folders = Vec::new();
        rewind.tracks.retain(|path, track| {
            let is_selected = track.is_copied || selection.holds(path) || selection.holds(&track.present_path);
            let is_folder = track.present.as_ref().or(track.start()).is_some_and(Entry::is_folder);
            // A folder comes and goes with what is selected in it.
            let is_implied = is_folder && selection.passes_through(path);
            chosen.is_whole &= is_selected || is_implied || !differ(track.present.as_ref(), track.start());
            let is_new_folder = !is_selected && is_implied && track.start().is_none();
            if is_new_folder {
                new_folders.push(path.clone());
            }
            is_selected || is_new_folder || is_implied && track.present.is_none()
        });
        chosen.is_whole &= rewind.taken.iter().all(|path| selection.holds(path));
        rewind.taken.retain(|path| selection.holds(path));
        carry_side_files(&mut rewind, index);
        let git = git::plan_undo(session.store, session.copy, &chosen.range, &selection, &rewind.stuck)?;
        let kept_worktrees = spare_worktrees(session.store, &mut rewind, &git.report)?;
        // With the other moves, so that the folder which a `.git` leaves can be removed.
        for Move { from, to } in git.moves_of_git_folders() {
            let done = Move { from: to, to: rewind.moves.future_path(&from) };
            rewind.moves.reverse(&session.store.index, &done);
        }
        let mut plan = RevertPlan { git, ..RevertPlan::undo(session.store, rewind)? };
        // Nobody asked for these to go, so one that has to stay is no shortfall.
        new_folders.iter().for_each(|folder| drop(plan.left.remove(folder)));
        plan.left.extend(kept_worktrees);
        keep_databases_whole(session, &mut plan, Some(&chosen.range), &selection)?;

        Ok((plan, chosen.cause.clone()))
    }

    fn is_all_or_nothing(&self) -> bool {
        matches!(self.target, UndoTarget::Run(_)) && !self.request.partial
    }

    fn conclude(&mut self, session: &mut Session, outcome: &RevertOutcome) -> Result<()> {
        let Some(ChosenChanges { range, cause, is_whole, .. }) = &self.chosen else { return Ok(()) };
        let mut undone = range.of(Attribution::Call).rev();
        let Some(newest) = undone.next() else { return Ok(()) };
        // An undo that did nothing is recorded only so that the next one without an id gets past this change.
        let is_next = matches!(self.target, UndoTarget::Change(_))
            && candidates(session, self.request).next().is_some_and(|next| next.id == newest.id);
        if outcome.is_empty() && !(is_next && self.request.selection.is_everything()) {
            return Ok(());
        }
        if *is_whole && !outcome.is_partial() {
            session.store.reopen_review(newest)?;
        }
        let others = undone.map(|change| change.id.clone()).collect();
        let undoes = Undoes { change: newest.id.clone(), others, whole: *is_whole, left: outcome.is_partial() };
        session.store.amend_undo(&CallInfo { undoes: Some(undoes), ..cause.clone() })
    }
}

fn choose(session: &mut Session, target: UndoTarget, request: &RevertRequest) -> Result<ChosenChanges> {
    let (subject, range, name) = match target {
        UndoTarget::Change(id) => {
            let (store, change) = (&*session.store, choose_change(session, id, request)?);
            let (mut older, mut uncovered_write) = (None, None);
            if id.is_none() {
                older = candidates(session, request).nth(1).map(|older| older.id.clone());
                uncovered_write.clone_from(&change.later_uncovered_write);
            }
            let is_a_jobs = |newer: &Change| newer.origin.cause.is_none() && !newer.origin.jobs.is_empty();
            let passed_over = (store.timeline().take_while(|(newer, _)| id.is_none() && newer.id != change.id))
                .find(|(newer, state)| *state == UndoState::Standing && is_a_jobs(newer))
                .map(|(newer, _)| newer.id.clone());
            let subject = UndoSubject::Change { change: Box::new(change.clone()), older, passed_over, uncovered_write };
            (subject, ChangeRange::of_change(store, change), change.id.clone())
        }
        UndoTarget::Run(since) => {
            let (range, info) =
                ChangeRange::since(session.store, since, session.copy.clock.timestamp(), &request.authors)?;
            let unseen =
                range.of(Attribution::Call).filter(|it| request.seen_through.is_some_and(|seen| it.serial > seen));
            for change in unseen {
                let diffs = unless_damaged(session.store.diffs(change))?.unwrap_or_default();
                if request.selection.is_everything() || diffs.iter().any(|diff| request.selection.holds(&diff.path)) {
                    return Err(HistoryError::NotSeen(change.id.clone()));
                }
            }
            let (apart, name) =
                (doubtful_paths(session.store, &range, request.selection)?, format!("since {}", info.since));
            (UndoSubject::Run { info, apart }, range, name)
        }
    };
    let newest = range.of(Attribution::Call).next_back().map(|change| change.id.clone());
    let undoes = newest.map(|change| Undoes { change, others: Vec::new(), whole: false, left: false });
    Ok(ChosenChanges { subject, range, cause: CallInfo { undoes, ..request.call(&name) }, is_whole: true })
}

/// The changes that an undo without an id takes, newest first. A job that still runs would always have the newest.
fn candidates<'a>(session: &'a Session, request: &'a RevertRequest) -> impl Iterator<Item = &'a Change> {
    let running = session.writers.running_calls();
    let is_running = move |change: &Change| {
        change.origin.as_job.is_some() && change.origin.cause.as_ref().is_some_and(|call| running.contains(&call.token))
    };
    let is_theirs =
        |change: &Change| request.authors.include(change) && (request.agent.is_none() || !change.origin.is_commit());
    session.store.undoable().filter(move |change| is_theirs(change) && !is_running(change))
}

fn choose_change<'a>(session: &'a Session, id: Option<&str>, request: &'a RevertRequest) -> Result<&'a Change> {
    match (id, candidates(session, request).next()) {
        (Some(id), _) => session.store.change(id),
        (None, Some(newest)) if newest.origin.uncertainty.is_some() => Err(HistoryError::Doubtful(newest.id.clone())),
        (None, newest) => newest.ok_or(HistoryError::NothingToUndo),
    }
}

/// The paths that differ from what they were before a doubtful change of `range`.
fn doubtful_paths(store: &mut Store, range: &ChangeRange, selection: &PathSelection) -> Result<Vec<RelPath>> {
    let mut paths = Vec::new();
    for change in range.of(Attribution::Doubtful).filter(|change| !is_killed_undo(change)) {
        let diffs = unless_damaged(store.diffs(change))?.unwrap_or_default();
        let standing = visible_diffs(&diffs)
            .map(|(_, diff)| diff)
            .filter(|diff| selection.holds(&diff.path) && differ(store.index.state(&diff.path), diff.before.as_ref()));
        paths.extend(standing.map(|diff| diff.path.clone()));
    }
    paths.sort();
    paths.dedup();
    Ok(paths)
}

struct PartRevert<'a> {
    cause: CallInfo,
    path: &'a RelPath,
    seen: &'a [u8],
    wanted: &'a [u8],
    checks_syntax: bool,
}

impl Revert for PartRevert<'_> {
    fn plan(&mut self, session: &mut Session) -> Result<(RevertPlan, CallInfo)> {
        let Store { index, objects, .. } = &mut *session.store;
        let present = PathVersion::stored(index.state(self.path));
        let mode = present.state.as_ref().and_then(Entry::mode).unwrap_or_default();
        let [seen, wanted] = [self.seen, self.wanted].map(|bytes| PathVersion::of_bytes(bytes.to_vec(), mode));
        let merged = merge_versions(objects, [&seen, &present, &wanted])?;
        let target: Result<_, SkipReason> = merged.conflict.map_or(Ok(merged.version), Err);
        Ok((RevertPlan::of_one_file(session.store, self.path, target, self.checks_syntax)?, self.cause.clone()))
    }

    fn is_all_or_nothing(&self) -> bool {
        true
    }
}
