//! Carrying out a plan, one entry at a time, and recording it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{plan::RevertPlan, write::EntryWriter};
use crate::{
    history::{
        error::Result,
        model::{entry::Observation, moves::Move, summary::PathSample},
        run::{
            SkipReason,
            moves::{MovePlan, MoveStep, PLAIN_FOLDER},
        },
        scan::{self, Author, LOCK_SLICE},
        session::Session,
    },
    tree::{Diff, Entry, RelPath, Tree},
    writers::CallInfo,
};

/// How long a folder that a file tool has locked is waited for.
const FOLDER_LOCK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Removes what is in the way, deepest first.
    Clear,
    /// Makes or replaces the entry, from the top down.
    Put,
    /// Gives a folder its mode and time, once nothing more is written in it.
    Seal,
}

pub struct Applier<'a> {
    plan: RevertPlan,
    cause: &'a CallInfo,
    /// Whether entries get the times that they had, rather than the present.
    keeps_times: bool,
    /// What is still to do, the next last. Each is a phase of the step with that index.
    pending: Vec<(Phase, usize)>,
    blocked_since: Option<Instant>,
    has_moved: bool,
    /// The paths whose steps could not be done.
    failed: BTreeMap<RelPath, SkipReason>,
    /// Files that were replaced or removed while a program had them open for writing.
    open: Vec<RelPath>,
}

impl<'a> Applier<'a> {
    pub fn new(plan: RevertPlan, cause: &'a CallInfo, keeps_times: bool) -> Self {
        let is_folder = |state: &Option<Entry>| state.as_ref().map(Entry::is_folder);
        let steps = || plan.steps.iter().map(|step| (is_folder(&step.before), is_folder(&step.after))).enumerate();
        let seals = steps().filter(|(_, (_, to))| *to == Some(true)).map(|(at, _)| (Phase::Seal, at));
        let puts = steps().filter(|(_, (from, to))| to.is_some() && (*from, *to) != (Some(true), Some(true)));
        let clears = steps().filter(|(_, (from, to))| from.is_some() && from != to).map(|(at, _)| (Phase::Clear, at));
        let pending = seals.chain(puts.rev().map(|(at, _)| (Phase::Put, at))).chain(clears).collect();
        Self {
            plan,
            cause,
            keeps_times,
            pending,
            blocked_since: None,
            has_moved: false,
            failed: BTreeMap::new(),
            open: Vec::new(),
        }
    }

    /// Gives the plan as it was carried out, and adds the files that were `open`.
    pub fn finish(mut self, open: &mut PathSample) -> RevertPlan {
        self.open.iter().for_each(|path| open.add(path));
        self.plan.steps.retain(|step| !self.failed.contains_key(&step.path));
        self.plan.left.extend(self.failed);
        self.plan
    }

    /// Does the renames, which the other steps count on. After one that fails, nothing more is done.
    fn move_back(&mut self, session: &mut Session) -> Result<()> {
        let mut touched = Vec::new();
        for (at, step) in self.plan.moves.steps.clone().into_iter().enumerate() {
            let mut writer = EntryWriter::new(session.store, session.copy, Tree::new(session.copy.root()));
            let (outcome, ends) = match step {
                MoveStep::Remove(path, state) => {
                    (writer.remove(&path, Some(&state)), Move { from: path.clone(), to: path })
                }
                MoveStep::MakeFolder(path) => {
                    let made = writer.write(&path, None, &PLAIN_FOLDER, None, None);
                    (made.map(drop), Move { from: path.clone(), to: path })
                }
                MoveStep::Rename(each) => (writer.rename(&each), each),
            };
            if let Err(reason) = outcome {
                self.failed.insert(ends.from, reason);
                self.pending.clear();
                self.plan.steps.clear();
                self.plan.git = Default::default();
                self.plan.moves = MovePlan::of_steps(&self.plan.moves.steps[..at]);
                break;
            }
            touched.push(ends);
        }
        // Recorded in one step, so that the change holds what they amount to, and a redo can move it all again.
        scan::record_moves(session, &touched, self.cause)?;
        // After a kill, a folder whose files have all been replaced since would not be recognised as moved.
        session.store.commit()
    }

    /// Works for one slice of time and records it. True when all is done.
    ///
    /// A file tool takes its folder's lock and then the store's. Here the store's is held, so a locked folder is
    /// never waited for: the slice ends, which lets that tool finish.
    pub fn advance(&mut self, session: &mut Session) -> Result<bool> {
        if !self.has_moved && !self.plan.moves.steps.is_empty() {
            self.move_back(session)?;
        }
        self.has_moved = true;
        let (deadline, mut seen) = (Instant::now() + LOCK_SLICE, BTreeMap::new());
        let mut writer = EntryWriter::new(session.store, session.copy, Tree::locking(session.copy.root()));
        while Instant::now() < deadline
            && let Some(&(phase, at)) = self.pending.last()
        {
            let step = &self.plan.steps[at];
            let is_given_up = phase == Phase::Put && step.before.is_some() && self.failed.contains_key(&step.path);
            let outcome =
                if is_given_up { Err(SkipReason::ChangedSince) } else { self.perform(&mut writer, phase, step) };
            match outcome {
                Ok(state) => {
                    seen.insert(step.path.clone(), state);
                    self.blocked_since = None;
                }
                Err(SkipReason::FolderLocked)
                    if self.blocked_since.get_or_insert_with(Instant::now).elapsed() < FOLDER_LOCK_TIMEOUT =>
                {
                    break;
                }
                Err(reason) => {
                    self.failed.entry(step.path.clone()).or_insert(reason);
                }
            }
            self.pending.pop();
            session.copy.count_progress();
        }
        self.open.extend(writer.into_open_files());
        let mut findings: Vec<Observation> = Vec::new();
        for (path, state) in seen {
            // What a removed folder held is implied, and naming each level again would cost its depth squared.
            let is_in = |above: &Observation| {
                path.is_within(&above.path) && !above.state().is_some_and(Entry::may_hold_entries)
            };
            if !findings.last().is_some_and(is_in) {
                findings.push(Observation::new(&path, state));
            }
        }
        scan::record_findings(session, findings, Author::Exactly(self.cause))?;
        Ok(self.pending.is_empty())
    }

    /// Returns what is at the path afterwards.
    fn perform(&self, writer: &mut EntryWriter, phase: Phase, step: &Diff) -> Result<Option<Entry>, SkipReason> {
        let (path, before) = (&step.path, step.before.as_ref());
        let wanted = match &step.after {
            Some(wanted) if phase != Phase::Clear => wanted,
            _ => return writer.remove(path, before).map(|()| None),
        };
        let mtime = if self.keeps_times { wanted.mtime() } else { None };
        let written = if phase == Phase::Seal {
            writer.finish_folder(path, before, wanted, mtime)?
        } else if let Some(kept) = before.filter(|before| before.has_same_content(wanted)) {
            writer.set_attributes(path, kept, wanted, mtime)?
        } else {
            // One of another kind has been cleared away.
            let replaced = before.filter(|before| before.is_folder() == wanted.is_folder());
            writer.write(path, replaced, wanted, self.plan.merged.get(path), mtime)?
        };
        Ok(Some(written))
    }
}
