//! Deciding whose a change is: a call's, a job's, or nobody's that history knows.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant, UNIX_EPOCH},
};

use super::{Author, blame::Suspects};
use crate::{
    fs::FileTime,
    history::{
        error::Result,
        model::{
            change::{CallInfo, ChangeSet, Origin, Uncertainty},
            git::{GitDiff, ItemDiff},
        },
        session::Session,
        store::{
            jobs::AnnouncedJob,
            running::{Announcement, RunningCalls},
        },
    },
    tree::{Diff, Entry, RelPath},
};

impl Session<'_> {
    pub(super) fn attribute(&mut self, set: ChangeSet, author: Author) -> Result<()> {
        let (own, uncertainty) = match author {
            _ if set.is_empty() => return Ok(()),
            Author::Exactly(cause) => return self.store.add_change(Origin::of(cause), set),
            Author::Command(cause, uncertainty) => (Some(cause), uncertainty),
            Author::Unknown => (None, None),
        };
        let last_scan = *self.history.last_scan.lock();
        let (calls, mut jobs) = (self.running_calls(), self.history.own_jobs_since(last_scan));
        let of_others: Vec<_> = calls.jobs.iter().map(|job| job.id.clone()).filter(|id| !jobs.contains(id)).collect();
        jobs.extend(of_others);
        let others = calls.live.iter().filter(|live| own.is_none_or(|own| own.token != live.token));
        let running: Vec<&CallInfo> = own.into_iter().chain(others).collect();
        let shares = match running.len() {
            0 => return self.attribute_between_calls(set, &calls, jobs),
            1 => vec![set],
            _ => {
                let suspects = Suspects::new(&running);
                split(set, running.len(), suspects.of_git(), |path| suspects.of_path(path))
            }
        };
        for (at, share) in shares.into_iter().enumerate() {
            let mut alongside: Vec<CallInfo> = running.iter().copied().cloned().collect();
            let (cause, uncertainty) = (Some(alongside.remove(at)), uncertainty.filter(|_| at == 0));
            alongside.truncate(8);
            self.store.add_change(Origin { cause, uncertainty, alongside, jobs: jobs.clone() }, share)?;
        }
        Ok(())
    }

    fn attribute_between_calls(
        &mut self,
        mut set: ChangeSet,
        RunningCalls { interrupted, jobs: announced, .. }: &RunningCalls,
        jobs: Vec<String>,
    ) -> Result<()> {
        for call in interrupted.iter().filter(|call| !call.writes.is_empty()) {
            let diffs = take_planned(&mut set.diffs, call);
            self.store.add_change(Origin::of(&call.cause), ChangeSet { diffs, ..ChangeSet::default() })?;
        }
        if let Some(call) = interrupted.iter().find(|call| call.writes.is_empty()) {
            let uncertainty = Some(Uncertainty::Interrupted);
            return self.store.add_change(Origin { uncertainty, jobs, ..Origin::of(&call.cause) }, set);
        }
        if !self.coverage.policy.automatic {
            return Ok(());
        }
        let may_be_running =
            announced.iter().any(|job| job.ended.is_none()) || !self.history.own_jobs_since(Instant::now()).is_empty();
        if jobs.is_empty() || may_be_running {
            return self.store.add_change(Origin { jobs, ..Origin::default() }, set);
        }
        let later = self.changed_after_the_jobs(&set, announced);
        let origins = [Origin { jobs, ..Origin::default() }, Origin::default()];
        let owner_of_git = usize::from(self.git_moved_after_the_jobs(&set.git, announced));
        let shares = split(set, 2, owner_of_git, |path| usize::from(later.contains(path)));
        origins.into_iter().zip(shares).try_for_each(|(origin, share)| self.store.add_change(origin, share))
    }

    fn is_after_the_jobs(&self, time: FileTime, announced: &[AnnouncedJob]) -> bool {
        announced.iter().all(|job| job.ended.is_some_and(|ended| ended < time))
            && instant_of(time).is_some_and(|at| self.history.own_jobs_since(at).is_empty())
    }

    /// Whether every item was written after the last job had ended. What was deleted leaves no time to go by.
    fn git_moved_after_the_jobs(&self, git: &GitDiff, announced: &[AnnouncedJob]) -> bool {
        let is_later =
            |item: &ItemDiff| item.after.as_ref().is_some_and(|file| self.is_after_the_jobs(file.mtime, announced));
        git.repositories.iter().all(|diff| !diff.items.is_empty() && diff.items.iter().all(is_later))
    }

    /// The paths of `set` whose change time is later than the end of the last job.
    fn changed_after_the_jobs(&self, set: &ChangeSet, announced: &[AnnouncedJob]) -> HashSet<RelPath> {
        let added = set.diffs.iter().filter(|diff| diff.before.is_none());
        let with_new_names: HashSet<&[u8]> = added.map(|diff| diff.path.split().0).collect();
        // A deletion leaves only its folder's time, unless a new name has moved that too.
        let time_of = |diff: &Diff| match (&diff.after, diff.path.parent()) {
            (None, Some(parent)) if !with_new_names.contains(parent.bytes()) => Some(self.stat_of(&parent)?.mtime),
            (None, _) => None,
            (Some(_), _) => Some(self.stat_of(&diff.path)?.ctime),
        };
        let mut timed: Vec<_> = set.diffs.iter().filter_map(|diff| Some((time_of(diff)?, &diff.path))).collect();
        timed.sort_unstable();
        let during = timed.partition_point(|(time, _)| !self.is_after_the_jobs(*time, announced));
        let mut later: HashSet<RelPath> = timed[during..].iter().map(|(_, path)| (*path).clone()).collect();
        // A folder is no younger than what a job put into it.
        for folder in timed[..during].iter().flat_map(|(_, path)| path.ancestors()) {
            later.remove(&folder);
        }
        later
    }
}

/// `None` for a time too long ago to have one.
fn instant_of((seconds, nanos): FileTime) -> Option<Instant> {
    let age = UNIX_EPOCH.checked_add(Duration::new(seconds.try_into().ok()?, nanos))?.elapsed().unwrap_or_default();
    Instant::now().checked_sub(age)
}

/// Takes out the diffs that are exactly what `call` was about to write.
fn take_planned(diffs: &mut Vec<Diff>, call: &Announcement) -> Vec<Diff> {
    let planned: HashMap<_, _> = call.writes.iter().map(|(path, content)| (path, *content)).collect();
    let is_planned = |diff: &mut Diff| {
        let content = diff.after.as_ref().and_then(Entry::content);
        content.is_some() && planned.get(&diff.path).copied() == content
    };
    diffs.extract_if(.., is_planned).collect()
}

/// Deals `set` out in `count` shares. A move goes whole to the owner of its target, and a deleted folder to its own.
fn split(set: ChangeSet, count: usize, owner_of_git: usize, owner_of: impl Fn(&RelPath) -> usize) -> Vec<ChangeSet> {
    let mut shares: Vec<ChangeSet> = std::iter::repeat_with(ChangeSet::default).take(count).collect();
    let mut owners_of_ends = HashMap::new();
    for each in set.moves {
        let owner = owner_of(&each.to);
        owners_of_ends.extend([(each.from.clone(), owner), (each.to.clone(), owner)]);
        shares[owner].moves.push(each);
    }
    // The folders above the present diff that go whole, outermost first.
    let mut wholes: Vec<(RelPath, usize)> = Vec::new();
    let is_folder = |state: &Option<Entry>| state.as_ref().is_some_and(Entry::is_folder);
    for diff in set.diffs {
        wholes.retain(|(top, _)| diff.path.is_within(top));
        let of_move = owners_of_ends.get(&diff.path).copied();
        let owner = of_move.or(wholes.last().map(|(_, owner)| *owner)).unwrap_or_else(|| owner_of(&diff.path));
        let ends_folder = is_folder(&diff.before) && !is_folder(&diff.after);
        if of_move.is_some() || (ends_folder && wholes.is_empty()) {
            wholes.push((diff.path.clone(), owner));
        }
        shares[owner].diffs.push(diff);
    }
    shares[owner_of_git].git = set.git;
    shares
}
