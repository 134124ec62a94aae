//! Deciding what an undo or a restore will do, and what it must leave. Nothing here touches the disk.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{caches::is_cache, syntax::syntax_broken_by_merge};
use crate::{
    history::{
        error::Result,
        git::GitPlan,
        model::{index::Index, moves::Move},
        run::{
            SkipReason,
            merged::{MergeBudget, MergedText},
            moves::{MovePlan, PLAIN_FOLDER},
            rewind::RunRewind,
            version::PathVersion,
        },
        selection::PathSelection,
        store::{Objects, Store},
    },
    tree::{Diff, Entry, RelPath, UntrackedReason, differ},
    workspace::{IgnoredPaths, Workspace},
};

#[derive(Debug, Default)]
pub struct RevertPlan {
    /// Done first. All else goes by the paths that hold after them.
    pub moves: MovePlan,
    /// From the present to what is wanted, in path order. A restore's steps may differ in time alone.
    pub steps: Vec<Diff>,
    /// The content of the steps that come from a merge.
    pub merged: BTreeMap<RelPath, MergedText>,
    pub left: BTreeMap<RelPath, SkipReason>,
    /// The paths of `steps` and of `left` that git ignores.
    pub ignored: BTreeSet<RelPath>,
    /// Done last, since a repository needs its folder.
    pub git: GitPlan,
}

impl RevertPlan {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.moves.steps.is_empty() && self.git.is_empty()
    }

    /// One in an ignored file does not count: the person has most likely built it again, to try the work.
    pub fn has_conflict(&self) -> bool {
        self.left.iter().any(|(path, reason)| reason.is_conflict() && !self.ignored.contains(path))
    }

    /// Asks git's rules before any step is done, since one may change them.
    pub fn note_ignored(&mut self, workspace: &Workspace, index: &Index) {
        let mut rules = IgnoredPaths::new(workspace);
        let steps = self.steps.iter().map(|step| (&step.path, step.states().all(Entry::is_folder)));
        let left = self.left.keys().map(|path| (path, index.state(path).is_some_and(Entry::is_folder)));
        let ignored = steps.chain(left).filter(|(path, is_dir)| rules.top_of(path.as_path(), *is_dir).is_some());
        self.ignored = ignored.map(|(path, _)| path.clone()).collect();
    }

    /// The present paths of the files that it would replace or remove if they had a copy.
    pub fn large_files_in_the_way(&self) -> Vec<RelPath> {
        let lacks_copy = |reason: &SkipReason| {
            matches!(reason, SkipReason::NoCopyOfPresent(UntrackedReason::TooLarge | UntrackedReason::NoRoom))
        };
        let left = self.left.iter().filter(|(_, reason)| lacks_copy(reason));
        left.filter_map(|(path, _)| self.moves.present_path(path)).collect()
    }

    pub fn step(&self, path: &RelPath) -> Option<&Diff> {
        self.steps.binary_search_by(|step| step.path.cmp(path)).ok().map(|at| &self.steps[at])
    }

    /// Drops the step of a file.
    pub fn leave_planned(&mut self, path: &RelPath, reason: SkipReason) {
        self.steps.retain(|step| step.path != *path);
        self.left.insert(path.clone(), reason);
    }

    /// Takes back what `rewind` holds, merging where others have changed a path since.
    pub fn undo(store: &mut Store, rewind: RunRewind) -> Result<Self> {
        // By where they are, the files whose copies cannot be written, with the paths that those were to have.
        let mut staying = HashMap::new();
        loop {
            let plan = Self::undo_except(store, &rewind, &staying)?;
            let count = staying.len();
            let unwritten = rewind.copied.iter().filter(|it| plan.left.contains_key(&it.to));
            staying.extend(unwritten.map(|it| (&it.from, &it.to)));
            if staying.len() == count {
                return Ok(plan);
            }
        }
    }

    fn undo_except(store: &mut Store, rewind: &RunRewind, staying: &HashMap<&RelPath, &RelPath>) -> Result<Self> {
        let (mut planner, tracks) = (Planner::new(&store.index, rewind.moves.clone()), &rewind.tracks);
        for Move { from, to } in &rewind.stuck {
            planner.leave(to, SkipReason::PlaceTaken(from.clone()));
        }
        rewind.taken.iter().for_each(|path| planner.leave(path, SkipReason::ChangedSince));
        let mut budget = MergeBudget::default();
        for (path, track) in tracks {
            if let Some(home) = staying.get(path) {
                planner.leave(path, SkipReason::PlaceTaken((*home).clone()));
                continue;
            }
            match (track.start(), &track.present) {
                // Only changes from the first format have this.
                (Some(Entry::Skipped(reason @ UntrackedReason::Git)), _) => {
                    planner.leave(path, SkipReason::NoCopyOfPast(*reason));
                }
                (start, Some(present @ Entry::Skipped(reason))) if differ(start, Some(present)) => {
                    planner.leave(path, SkipReason::NoCopyOfPresent(*reason));
                }
                (start, _) => {
                    let target = track.without_changes(&mut store.objects)?;
                    planner.aim_at(&mut store.objects, path, target, start, track.present.as_ref())?;
                    if let Some(merged) = planner.plan.merged.get_mut(path) {
                        let again = || MergedText::WithoutChanges(Box::new(track.clone()));
                        *merged = budget.keep(merged.read(&mut store.objects)?, again);
                    }
                }
            }
        }
        Ok(planner.finish(|folder| tracks.get(folder)?.start()))
    }

    /// Writes one file, unless `target` is why it cannot be.
    pub fn of_one_file(
        store: &mut Store,
        path: &RelPath,
        target: Result<PathVersion, SkipReason>,
        checks_syntax: bool,
    ) -> Result<Self> {
        let mut planner = Planner { checks_syntax, ..Planner::new(&store.index, MovePlan::default()) };
        planner.aim_at(&mut store.objects, path, target, None, store.index.state(path))?;
        Ok(planner.finish(|_| None))
    }

    /// Makes `selection` as it is in `contents`.
    pub fn restore(index: &Index, contents: &[(RelPath, Entry)], selection: &PathSelection) -> Self {
        let mut planner = Planner::new(index, MovePlan::default());
        let then = |path: &RelPath| contents.binary_search_by(|it| it.0.cmp(path)).ok().map(|at| &contents[at].1);
        let mut unknown: Option<RelPath> = None;
        for Diff { path, before: wanted, after: now } in compare(contents, index) {
            if unknown.as_ref().is_some_and(|folder| path.is_within(folder)) {
                continue;
            }
            // One side does not know what is beneath it, so nothing there can be called new or missing.
            let reason_of = |state: &Option<Entry>| {
                state.as_ref().filter(|it| !matches!(it, Entry::File { .. }))?.untracked_reason()
            };
            let blind =
                reason_of(&wanted).map(SkipReason::NoCopyOfPast).or(reason_of(&now).map(SkipReason::NoCopyOfPresent));
            match (&wanted, &now, &blind) {
                _ if !selection.holds(&path) => {}
                (Some(Entry::Skipped(_)), Some(Entry::Skipped(_)), _) => {}
                (Some(Entry::Skipped(reason)), None, _) | (None, Some(Entry::Skipped(reason)), _)
                    if matches!(reason, UntrackedReason::Rebuildable | UntrackedReason::Excluded) => {}
                (Some(Entry::Folder { .. }), None | Some(Entry::Folder { .. }), Some(why)) => {
                    planner.want(&path, wanted.as_ref());
                    planner.leave(&path, why.clone());
                }
                (_, _, Some(why)) => planner.leave(&path, why.clone()),
                _ if wanted == now => {}
                _ => planner.want(&path, wanted.as_ref()),
            }
            if blind.is_some() {
                unknown = Some(path);
            }
        }
        let mut plan = planner.finish(then);
        // Writing in a folder moves its time, which must then be put back too.
        let mut folders: Vec<_> = plan.steps.iter().filter_map(|step| step.path.parent()).collect();
        folders.sort_unstable();
        folders.dedup();
        folders
            .retain(|folder| selection.holds(folder) && plan.steps.binary_search_by(|it| it.path.cmp(folder)).is_err());
        let retimed = folders.into_iter().filter_map(|path| {
            let after = then(&path).filter(|state| state.is_folder())?.clone();
            Some(Diff { before: index.state(&path).cloned(), after: Some(after), path })
        });
        plan.steps.extend(retimed);
        plan.steps.sort_by(|one, other| one.path.cmp(&other.path));
        plan
    }
}

/// Every path of `contents` or of `index`, in path order, with the first as `before` and the second as `after`.
pub fn compare<'a>(contents: &'a [(RelPath, Entry)], index: &'a Index) -> impl Iterator<Item = Diff> + 'a {
    let (mut past, mut present) = (contents.iter().peekable(), index.tree(&RelPath::default()).peekable());
    std::iter::from_fn(move || {
        let path = past.peek().map(|it| &it.0).into_iter().chain(present.peek().map(|it| &it.0)).min()?.clone();
        let before = past.next_if(|it| it.0 == path).map(|it| it.1.clone());
        let after = present.next_if(|it| it.0 == path).map(|it| it.1.state.clone());
        Some(Diff { path, before, after })
    })
}

struct Planner<'a> {
    index: &'a Index,
    steps: BTreeMap<RelPath, Option<Entry>>,
    checks_syntax: bool,
    /// All but its steps.
    plan: RevertPlan,
}

impl<'a> Planner<'a> {
    fn new(index: &'a Index, moves: MovePlan) -> Self {
        Self { index, steps: BTreeMap::new(), checks_syntax: true, plan: RevertPlan { moves, ..RevertPlan::default() } }
    }

    /// What is at `path` once the moves are done.
    fn state(&self, path: &RelPath) -> Option<&'a Entry> {
        self.plan.moves.state(self.index, path)
    }

    /// `start` is what the entry was before the changes that are taken back.
    fn aim_at(
        &mut self,
        objects: &mut Objects,
        path: &RelPath,
        target: Result<PathVersion, SkipReason>,
        start: Option<&Entry>,
        present: Option<&Entry>,
    ) -> Result<()> {
        match target {
            Err(reason) => self.leave(path, reason),
            Ok(wanted) if !differ(self.state(path), wanted.state.as_ref()) => {}
            Ok(PathVersion { state, unstored: None }) => self.want(path, state.as_ref()),
            Ok(PathVersion { state, unstored: Some(merged) }) => {
                let sides = [present, start].map(PathVersion::stored);
                let broken =
                    if self.checks_syntax { syntax_broken_by_merge(objects, path, &merged, &sides)? } else { None };
                match broken {
                    Some(line) => self.leave(path, SkipReason::BreaksSyntax(line)),
                    None => {
                        self.want(path, state.as_ref());
                        self.plan.merged.insert(path.clone(), MergedText::Kept(merged));
                    }
                }
            }
        }
        Ok(())
    }

    fn leave(&mut self, path: &RelPath, why: SkipReason) {
        self.plan.left.insert(path.clone(), why);
    }

    fn want(&mut self, path: &RelPath, wanted: Option<&Entry>) {
        let now = self.state(path);
        // A mode or a time can be set without a copy of either side.
        let keeps_content = now.zip(wanted).is_some_and(|(now, wanted)| now.has_same_content(wanted));
        let past_reason = wanted.filter(|state| !state.is_folder()).and_then(Entry::untracked_reason);
        match (now.and_then(Entry::untracked_reason), past_reason) {
            (Some(reason), _) if !keeps_content => self.leave(path, SkipReason::NoCopyOfPresent(reason)),
            (_, Some(reason)) if !keeps_content => self.leave(path, SkipReason::NoCopyOfPast(reason)),
            _ => {
                self.steps.insert(path.clone(), wanted.cloned());
            }
        }
    }

    /// Drops the steps that cannot work, and adds the folders that the others need, as `past` had them.
    fn finish<'s>(mut self, past: impl Fn(&RelPath) -> Option<&'s Entry>) -> RevertPlan {
        let is_cleared = |(path, wanted): (&RelPath, &Option<Entry>)| {
            let ends_folder =
                self.state(path).is_some_and(Entry::is_folder) && !wanted.as_ref().is_some_and(Entry::is_folder);
            ends_folder.then(|| path.clone())
        };
        for folder in self.steps.iter().rev().filter_map(is_cleared).collect::<Vec<_>>() {
            let mut held = self.plan.moves.children(self.index, &folder).into_iter();
            if let Some(staying) =
                held.find(|path| self.steps.get(path) != Some(&None) && !is_cache(path, self.state(path)))
            {
                let is_replaced = self.steps.remove(&folder).flatten().is_some();
                self.leave(
                    &folder,
                    if is_replaced { SkipReason::InTheWay(staying) } else { SkipReason::Holds(staying) },
                );
            }
        }
        let mut steps = BTreeMap::<RelPath, Option<Entry>>::new();
        for (path, wanted) in std::mem::take(&mut self.steps) {
            if wanted.is_some() {
                let will_be = |folder: &RelPath| steps.get(folder).map_or_else(|| self.state(folder), Option::as_ref);
                let missing: Vec<_> = path.ancestors().take_while(|folder| will_be(folder).is_none()).collect();
                if !path
                    .ancestors()
                    .nth(missing.len())
                    .is_none_or(|it| will_be(&it).is_some_and(Entry::may_hold_entries))
                {
                    self.leave(&path, SkipReason::NoFolder);
                    continue;
                }
                for folder in missing {
                    let state = past(&folder).filter(|state| state.is_folder()).unwrap_or(&PLAIN_FOLDER).clone();
                    steps.insert(folder, Some(state));
                }
            }
            steps.insert(path, wanted);
        }
        let steps = steps.into_iter().map(|(path, after)| Diff { before: self.state(&path).cloned(), after, path });
        RevertPlan { steps: steps.collect(), ..self.plan }
    }
}
