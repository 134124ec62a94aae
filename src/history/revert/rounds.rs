//! The course that every undo and restore takes.

use tokio_util::sync::CancellationToken;

use super::{
    apply::Applier,
    plan::RevertPlan,
    report::{RevertOutcome, RevertRequest},
};
use crate::{
    history::{
        commits::dropped_but_committed,
        error::{HistoryError, Result},
        git::{self, GitPlan},
        model::summary::visible_diffs,
        notice::Notice,
        preserve::copy_if_it_fits,
        run::{SkipReason, moves::MoveStep},
        session::{History, LOCK_TIMEOUT, Session},
    },
    messages::{Content, Messages},
    text::escape::truncate_chars,
    tree::{Diff, DiffKind, Entry, RelPath, UntrackedReason},
    writers::{Announcement, CallInfo, Reader, WriterKind},
};

const MAX_ROUNDS: usize = 8;

/// One kind of revert.
pub trait Revert {
    /// Whether entries get the times that they had, rather than the present.
    const KEEPS_TIMES: bool = false;

    /// The change that the scan before it must not drop to make room.
    fn change_to_keep(&mut self, _: &mut Session) -> Result<Option<String>> {
        Ok(None)
    }

    /// Called for each round, when the index is the present. Gives the same call each time.
    fn plan(&mut self, session: &mut Session) -> Result<(RevertPlan, CallInfo)>;

    /// Whether one conflict stops all of it.
    fn is_all_or_nothing(&self) -> bool {
        false
    }

    /// Called at the end, unless it was a dry run or refused.
    fn conclude(&mut self, _: &mut Session, _: &RevertOutcome) -> Result<()> {
        Ok(())
    }
}

impl History {
    /// Plans against the present and applies the plan, again if that brought more within reach.
    pub(super) fn revert<R: Revert>(&self, request: &RevertRequest, revert: &mut R) -> Result<RevertOutcome> {
        let _turn = self.reverting.try_lock_for(LOCK_TIMEOUT).ok_or(HistoryError::Busy)?;
        let mut outcome = RevertOutcome { dry_run: request.dry_run, ..RevertOutcome::default() };
        let (mut notices, mut running) = (Vec::new(), None);
        let keep = self.wait_for_session(&mut notices, |session| revert.change_to_keep(session))?;
        for round in 0..MAX_ROUNDS {
            let cancel = if round == 0 { request.cancel.clone() } else { CancellationToken::new() };
            let (plan, cause, writes) = self.after_full_scan(keep.as_deref(), &cancel, &mut notices, |session| {
                let (mut plan, mut cause) = revert.plan(session)?;
                if copy_if_it_fits(session, plan.large_files_in_the_way())? {
                    (plan, cause) = revert.plan(session)?;
                }
                plan.note_ignored(session.copy.workspace, &session.store.index);
                if round > 0 {
                    plan.git = GitPlan::default();
                    plan.git.report = outcome.git.clone();
                }
                // Files without their refs would be half of an undo.
                if !request.dry_run
                    && !request.partial
                    && let Some(lock) = plan.git.locked.clone()
                {
                    return Err(HistoryError::GitLocked(lock));
                }
                outcome.is_refused = round == 0 && revert.is_all_or_nothing() && plan.has_conflict();
                let writes = !(request.dry_run || outcome.is_refused || plan.is_empty());
                if writes {
                    if running.is_none() {
                        running =
                            Some(session.writers.announce(Announcement::new(cause.clone(), WriterKind::SelfRecording)));
                    }
                    // What is about to be overwritten will exist only in the store.
                    session.store.commit_durably()?;
                }
                Ok((plan, cause, writes))
            })?;
            if !writes {
                outcome.add(plan);
                break;
            }
            let mut applier = Applier::new(plan, &cause, R::KEEPS_TIMES);
            self.in_slices(&mut notices, |session| Ok(applier.advance(session)?.then_some(())))?;
            let mut plan = applier.finish(&mut outcome.open);
            if !plan.git.is_empty() {
                let git = std::mem::take(&mut plan.git);
                plan.git.report = self.wait_for_session(&mut notices, |session| git::apply(session, git, &cause))?;
            }
            self.wait_for_session(&mut notices, |session| {
                git::clear_stale_sizes(session, &plan.steps, &plan.git.report);
                Ok(())
            })?;
            // A damaged copy of a file that is still there is made afresh, and a folder may have become readable.
            let was_unreadable = |step: &Diff| {
                step.is_change()
                    && step.before.as_ref().and_then(Entry::untracked_reason) == Some(UntrackedReason::Unreadable)
            };
            let has_damage = round == 0 && plan.left.values().any(|reason| *reason == SkipReason::Damaged);
            let is_worth_another = plan.moves.steps.is_empty() && (has_damage || plan.steps.iter().any(was_unreadable));
            outcome.add(plan);
            if !is_worth_another {
                break;
            }
        }
        outcome.done.sort_by(|one, other| one.path.cmp(&other.path));
        if !request.dry_run && !outcome.is_refused {
            outcome.notices = self.wait_for_session(&mut notices, |session| {
                revert.conclude(session, &outcome)?;
                let Some(writer) = running.take() else { return Ok(Vec::new()) };
                session.store.commit_durably()?;
                writer.finish(Reader::History);
                let committed = dropped_but_committed(session, &outcome.done, &writer.cause)?;
                Ok([self.notices_for(session, &writer.cause), committed].concat())
            })?;
        }
        outcome.change_id = outcome.notices.iter().rev().find_map(|notice| match notice {
            Notice::Changed(change) => Some(change.id.clone()),
            _ => None,
        });
        outcome.notices.extend(notices);
        if request.agent.is_none()
            && outcome.change_id.is_some()
            && let Some(message) = outcome.as_message()
        {
            Messages(self.workspace.state()).announce(message);
        }
        Ok(outcome)
    }
}

impl RevertOutcome {
    /// What agents must know of it. `None` if it changed no file.
    fn as_message(&self) -> Option<Content> {
        const MAX_NAMED_PATHS: usize = 8;
        let moved = self.moved.iter().flat_map(|each| [(DiffKind::Added, &each.to), (DiffKind::Deleted, &each.from)]);
        let mut all: Vec<_> = moved.chain(visible_diffs(&self.done).map(|(kind, diff)| (kind, &diff.path))).collect();
        all.sort_by_key(|(_, path)| self.ignored.contains(*path));
        let more = all.split_off(all.len().min(MAX_NAMED_PATHS)).len();
        let names = |is_removed: bool| {
            let chosen = all.iter().filter(|(kind, _)| (*kind == DiffKind::Deleted) == is_removed);
            chosen.map(|(_, path): &(_, &RelPath)| truncate_chars(&path.to_string(), 160)).collect()
        };
        if all.is_empty() { None } else { Some(Content::Reverted { paths: names(false), removed: names(true), more }) }
    }

    fn add(&mut self, plan: RevertPlan) {
        self.moved.extend(plan.moves.net_moves());
        for step in plan.moves.steps {
            if let MoveStep::Remove(path, state) = step {
                self.done.push(Diff { path, before: Some(state), after: None });
            }
        }
        self.merged.extend(plan.merged.into_keys());
        self.done.extend(plan.steps);
        self.left = plan.left;
        self.ignored.extend(plan.ignored);
        self.git = plan.git.report;
    }
}
