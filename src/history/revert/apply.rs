//! Carrying out a plan, one entry at a time, through no link.
//!
//! Before an entry is replaced or removed, it is compared with what the plan saw, and its copy is read back from
//! the store. A file appears whole or not at all.

use std::{
    collections::BTreeMap,
    io,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use super::{
    cursor::FolderCursor,
    folder::LockedFolder,
    moves::{make_folder, remove, rename},
    plan::RevertPlan,
    write::{EntryWrite, check},
};
use crate::{
    fs::{FileKind, set_access_list},
    history::{
        error::Result,
        model::{change::CallInfo, entry::Observation, moves::Move, summary::PathSample},
        run::{
            SkipReason,
            moves::{MovePlan, MoveStep},
        },
        scan::{Author, LOCK_SLICE},
        session::Session,
    },
    tree::{Diff, Entry, RelPath, UntrackedReason},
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
            let (outcome, ends) = match step {
                MoveStep::Remove(path, state) => {
                    (remove(session, &path, &state), Move { from: path.clone(), to: path })
                }
                MoveStep::MakeFolder(path) => (make_folder(session, &path), Move { from: path.clone(), to: path }),
                MoveStep::Rename(each) => (rename(session, &each), each),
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
        session.record_moves(&touched, self.cause)?;
        // After a kill, a folder whose files have all been replaced since would not be recognised as moved.
        session.store.commit()
    }

    /// Works for one slice of time and records it. True when all is done.
    ///
    /// A file tool takes its folder's lock and then the store's. Here the store's is held, so a locked folder is
    /// never waited for: the slice ends, which lets that tool finish.
    pub fn advance(&mut self, session: &mut Session) -> Result<bool> {
        if !std::mem::replace(&mut self.has_moved, true) && !self.plan.moves.steps.is_empty() {
            self.move_back(session)?;
        }
        let (deadline, mut seen, mut folder) = (Instant::now() + LOCK_SLICE, BTreeMap::new(), None);
        let (mut cursor, mut open) = (FolderCursor::new(session.root()), Vec::new());
        while let Some(&(phase, at)) = self.pending.last().filter(|_| Instant::now() < deadline) {
            let step = &self.plan.steps[at];
            let is_given_up = phase == Phase::Put && step.before.is_some() && self.failed.contains_key(&step.path);
            let outcome = match LockedFolder::enter(&mut folder, &mut cursor, &step.path) {
                Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                    if self.blocked_since.get_or_insert_with(Instant::now).elapsed() < FOLDER_LOCK_TIMEOUT {
                        break;
                    }
                    Err(error.into())
                }
                _ if is_given_up => Err(SkipReason::ChangedSince),
                _ if !session.coverage.may_write(&step.path) => {
                    Err(SkipReason::NoCopyOfPresent(UntrackedReason::Excluded))
                }
                Err(error) => Err(error.into()),
                Ok(folder) => self.perform(session, folder, phase, step, &mut open),
            };
            match outcome {
                Ok(state) => {
                    seen.insert(step.path.clone(), state);
                    self.blocked_since = None;
                }
                Err(reason) => {
                    self.failed.entry(step.path.clone()).or_insert(reason);
                }
            }
            self.pending.pop();
            session.history.progress.fetch_add(1, Ordering::Relaxed);
        }
        drop(folder);
        self.open.extend(open);
        let mut findings: Vec<Observation> = Vec::new();
        for (path, state) in seen {
            // What a removed folder held is implied, and naming each level again would cost its depth squared.
            let is_in =
                |above: &Observation| path.is_within(&above.path) && !above.state().is_some_and(Entry::is_folder);
            if !findings.last().is_some_and(is_in) {
                findings.push(Observation { path, entry: state.map(Into::into) });
            }
        }
        session.record_observations(findings, Author::Exactly(self.cause))?;
        Ok(self.pending.is_empty())
    }

    /// Returns what is at the path afterwards.
    fn perform(
        &self,
        session: &mut Session,
        folder: &mut LockedFolder,
        phase: Phase,
        step: &Diff,
        open: &mut Vec<RelPath>,
    ) -> Result<Option<Entry>, SkipReason> {
        let (name, before) = (step.path.name(), step.before.as_ref());
        let Some(wanted) = step.after.as_ref().filter(|_| phase != Phase::Clear) else {
            let found = check(session, &folder.dir, &step.path, before, true)?;
            folder.allow_writing();
            if found.kind == FileKind::Dir {
                folder.dir.remove_dir(name)?;
            } else {
                let old = folder.dir.open_file(name).ok();
                folder.dir.remove_file(name)?;
                open.extend(old.filter(|(old, _)| folder.dir.is_open_for_writing(old)).map(|_| step.path.clone()));
            }
            return Ok(None);
        };
        // A store that commands can reach must not be a way to a privileged program.
        let is_forgeable = session.history.workspace.state().inside_workspace().is_some() && !wanted.is_folder();
        let mode = wanted.mode().map(|mode| mode & if is_forgeable { 0o1777 } else { 0o7777 });
        let time = wanted.mtime().filter(|_| self.keeps_times);
        let kept = before.filter(|before| before.has_same_content(wanted));
        if phase == Phase::Seal {
            let found = check(session, &folder.dir, &step.path, Some(wanted), false)?;
            let is_new = !before.is_some_and(Entry::is_folder);
            match (mode, session.store.access_list(&step.path, None).filter(|_| is_new)) {
                (Some(mode), Some(list)) => {
                    folder.dir.set_mode(name, set_access_list(folder.dir.open_dir(name)?, &list, mode))?;
                }
                (Some(mode), None) if mode != found.mode => folder.dir.set_mode(name, mode)?,
                _ => {}
            }
            // Only its owner may date a folder, and no work depends on it.
            let _ = time.map(|time| folder.dir.set_mtime(name, Some(time)));
        } else if kept.is_some() {
            let found = check(session, &folder.dir, &step.path, kept, false)?;
            mode.filter(|mode| *mode != found.mode).map(|mode| folder.dir.set_mode(name, mode)).transpose()?;
            // The time is all that history knows of a file without a copy.
            if wanted.untracked_reason().is_none() {
                folder.dir.set_mtime(name, time)?;
            }
        } else if wanted.is_folder() {
            folder.allow_writing();
            folder.dir.create_dir(name, mode.unwrap_or_default() | 0o700)?;
            folder.dir.chown_to_parent_owner(name);
        } else {
            folder.allow_writing();
            let replaced = before.filter(|before| !before.is_folder());
            let write = EntryWrite {
                dir: &folder.dir,
                path: &step.path,
                staged_name: self.cause.staged_name(),
                replaced,
                time,
            };
            match wanted {
                Entry::Link { target, .. } => write.link(session, target)?,
                _ => {
                    if let Some(merged) = self.plan.merged.get(&step.path) {
                        session.store.objects.put(merged, u64::MAX)?;
                    }
                    let content = wanted.content().ok_or(SkipReason::Damaged)?;
                    if write.file(session, content, mode.unwrap_or_default())? {
                        open.push(step.path.clone());
                    }
                }
            }
        }
        let stat = folder.dir.stat(name)?.ok_or(SkipReason::ChangedSince)?;
        Ok(Some(match kept.unwrap_or(wanted) {
            Entry::File { content, .. } => Entry::file(&stat, *content),
            Entry::Folder { unlisted: reason, .. } => Entry::folder(&stat, reason.filter(|_| kept.is_some())),
            Entry::Link { target, .. } => Entry::Link { mtime: stat.mtime, target: target.clone() },
            skipped @ Entry::Skipped(_) => skipped.clone(),
        }))
    }
}
