//! Carrying out a plan in git: objects first, then the items, under git's locks. No object is ever deleted.

use std::{collections::BTreeSet, io, time::Instant};

use super::{
    items::{git_path, hash_kind_of, items_of},
    object_set::ObjectSet,
    plan::{GitPlan, RepositoryPlan, lock_name, lock_paths},
    pruned::{has_broken_refs, missing_pruned},
    reflog,
    report::{GitReport, GitSkipReason, SkippedGitMove},
    scanner::GitScanner,
    write,
};
use crate::{
    fs::Dir,
    history::{
        error::Result,
        model::{
            change::Origin,
            git::{
                GitChange, GitDiff, GitFile, GitFiles, GitFolder, GitMoveKind, GitRecord, GitRole, ItemDiff, Lifecycle,
                split_worktree,
            },
        },
        session::Session,
    },
    tree::{RelPath, Tree},
    workspace::git::{GitLock, LockOwner},
    writers::CallInfo,
};

type Outcome<T = ()> = std::result::Result<T, GitSkipReason>;

/// One repository's part of an undo or a restore.
struct RepositoryApplier<'a> {
    git: GitScanner<'a>,
    plan: &'a RepositoryPlan,
    report: &'a mut GitReport,
    /// What the scans in between have seen it do.
    seen: &'a mut GitDiff,
}

/// Call it after the files are back, since a repository needs its folder. It records what it does as `cause`'s.
pub(in crate::history) fn apply(session: &mut Session, plan: GitPlan, cause: &CallInfo) -> Result<GitReport> {
    let (mut report, mut seen) = (GitReport { done: Vec::new(), ..plan.report }, GitDiff::default());
    for plan in &plan.repositories {
        let git = GitScanner::new(session.store, session.copy, session.notices);
        RepositoryApplier { git, plan, report: &mut report, seen: &mut seen }.run()?;
    }
    if !seen.is_empty() {
        session.store.add_git_change(Origin::of(cause), seen)?;
    }
    report.tidy();
    Ok(report)
}

impl RepositoryApplier<'_> {
    fn run(&mut self) -> Result<()> {
        let plan = self.plan;
        let dir = match self.open() {
            Ok(dir) => dir,
            Err(reason) => {
                let wanted = plan.moved_to.as_ref().map_or(GitMoveKind::RepositoryRestored, GitMoveKind::moved_from);
                self.note(GitChange::new(&plan.folder, wanted), Err(reason));
                return Ok(());
            }
        };
        if let Some(from) = &plan.moved_to {
            self.note(GitChange::new(&plan.folder, GitMoveKind::moved_from(from)), Ok(()));
        }
        if let Some(files) = &plan.whole {
            self.bring_back(&dir, files)?;
        } else if plan.has_lost_objects || !plan.steps.is_empty() {
            self.rescan()?;
            let missing = missing_pruned(self.git.store, plan.id, &dir, plan.serial)?;
            let outcome = self.put_pruned(&dir, &missing);
            if plan.has_lost_objects || outcome.is_err() {
                self.note(GitChange::new(&plan.folder, GitMoveKind::Objects), outcome);
            }
        }
        if !plan.steps.is_empty() {
            self.move_items(&dir)?;
        }
        self.rescan()?;
        if plan.whole.is_some() && has_broken_refs(self.git.store, plan.id, &dir)? {
            self.note(GitChange::new(&plan.folder, GitMoveKind::Objects), Err(GitSkipReason::NoCopy));
        }
        Ok(())
    }

    fn note(&mut self, wanted: GitChange, outcome: Outcome) {
        match outcome {
            Ok(()) => self.report.done.push(wanted),
            Err(reason) => self.report.left.push(SkippedGitMove { wanted, reason }),
        }
    }

    /// Opens the git folder, after making it or moving it back if the plan says so.
    fn open(&mut self) -> Outcome<Dir> {
        let (copy, plan) = (self.git.copy, self.plan);
        if let (None, GitFolder::Inside(path)) = (copy.open_git_folder(&plan.folder)?, &plan.folder) {
            match (&plan.moved_to, &plan.whole) {
                (Some(now), _) if copy.may_be_git_folder(now) => {
                    Tree::new(copy.root()).rename(now, path)?;
                }
                (None, Some(files)) => {
                    // A submodule's may lie in folders that went with it. A work tree's folder is not made up.
                    if path.name() == ".git" {
                        path.open_parent(copy.root())?;
                    }
                    let top = files.get(&RelPath::default()).ok_or(GitSkipReason::NoCopy)?;
                    write::put(&mut self.git.store.objects, copy.root(), path, top)?;
                }
                _ => {}
            }
        }
        copy.open_git_folder(&plan.folder)?.ok_or(GitSkipReason::RepositoryGone)
    }

    /// Brings the mirror up to date for this repository.
    fn rescan(&mut self) -> Result<()> {
        let plan = self.plan;
        let known = self.git.store.git.get(plan.id).filter(|repository| repository.exists());
        let lifecycle = match known.map(|repository| &repository.folder) {
            None => Lifecycle::Restored,
            Some(GitFolder::Inside(from)) if Some(from) != plan.folder.inside() => {
                Lifecycle::Moved { from: from.clone() }
            }
            Some(_) => Lifecycle::Stayed,
        };
        if lifecycle != Lifecycle::Stayed {
            self.git.store.record_git(GitRecord::Located(plan.id, plan.folder.clone()))?;
        }
        self.seen.extend(self.git.visit_repositories(vec![(plan.id, Some(lifecycle))], Some(Instant::now()))?.diff);
        Ok(())
    }

    /// `HEAD` comes last: until then, git does not take the folder for a repository.
    fn bring_back(&mut self, dir: &Dir, files: &GitFiles) -> Result<()> {
        let plan = self.plan;
        let pruned = self.git.store.git.get(plan.id).into_iter().flat_map(|repository| &repository.pruned);
        let paths: Vec<_> = pruned.filter(|(_, it)| it.serial >= plan.serial).map(|(path, _)| path.clone()).collect();
        let (folders, mut rest): (Vec<_>, Vec<_>) = files.iter().partition(|(_, file)| file.is_folder());
        rest.sort_by_key(|(path, _)| path.bytes() == b"HEAD");
        let mut outcome = self.put_all(dir, folders);
        if let Err(reason) = self.put_pruned(dir, &paths) {
            self.note(GitChange::new(&plan.folder, GitMoveKind::Objects), Err(reason));
        }
        outcome = outcome.and(self.put_all(dir, rest));
        self.note(GitChange::new(&plan.folder, GitMoveKind::RepositoryRestored), outcome);
        Ok(())
    }

    /// Puts back those that are missing. A reflog or a cache without a copy is no failure.
    fn put_all<'f>(&mut self, dir: &Dir, files: impl IntoIterator<Item = (&'f RelPath, &'f GitFile)>) -> Outcome {
        let mut outcome = Ok(());
        for (path, file) in
            files.into_iter().filter(|(path, file)| file.is_copied() || file.role(path) != GitRole::Other)
        {
            outcome = outcome.and(write::put_if_missing(&mut self.git.store.objects, dir, path, file));
            self.git.copy.count_progress();
        }
        outcome
    }

    /// Git finds a pack by its index, so those come last.
    fn put_pruned(&mut self, dir: &Dir, paths: &[RelPath]) -> Outcome {
        let Some(repository) = self.git.store.git.get(self.plan.id) else { return Ok(()) };
        let mut files: Vec<_> =
            paths.iter().filter_map(|it| Some((it, repository.pruned.get(it)?.file.clone()))).collect();
        files.sort_by_key(|(path, _)| path.bytes().ends_with(b".idx"));
        self.put_all(dir, files.iter().map(|(path, file)| (*path, file)))
    }

    fn move_items(&mut self, dir: &Dir) -> Result<()> {
        let plan = self.plan;
        let mut locks = Vec::new();
        let postponed = match self.take_locks(dir, lock_paths(&plan.steps), &mut locks) {
            Ok(postponed) => postponed,
            Err(reason) => {
                self.note_all(&plan.steps, &Err(reason));
                return Ok(());
            }
        };
        // From here on git cannot move them, so what this scan sees is what is replaced.
        self.rescan()?;
        let (before, steps) = self.check_steps(dir)?;
        if let Err(reason) = self.unpack_refs(dir, &steps) {
            self.note_all(steps, &Err(reason));
            return Ok(());
        }
        let (removals, writes): (Vec<_>, Vec<_>) = steps.into_iter().partition(|step| step.after.is_none());
        self.remove_items(dir, &removals, &mut locks);
        // A ref may take the name of a folder of refs, or the other way round, now that those are gone.
        match self.take_locks(dir, postponed, &mut locks) {
            Ok(_) => self.write_items(dir, writes, &before),
            Err(reason) => self.note_all(writes, &Err(reason)),
        }
        // Reflogs and the like are a courtesy, but git knows no repository without these two folders.
        for (path, file) in plan.vanished.iter().filter(|(_, file)| file.is_copied()) {
            let put = if plan.mends_objects() { write::put } else { write::put_if_missing };
            let _ = put(&mut self.git.store.objects, dir, path, file);
        }
        for needed in ["refs/heads", "objects/pack"] {
            let _ = Tree::new(dir).make_parents(&git_path(needed));
        }
        drop(locks);
        for step in removals.iter().filter(|step| GitRole::of(&step.path) == GitRole::Head) {
            if let (worktree @ [_, ..], _) = split_worktree(&step.path) {
                write::remove_worktree_folder(dir, &git_path(worktree));
            }
        }
        Ok(())
    }

    fn note_all<'p>(&mut self, steps: impl IntoIterator<Item = &'p ItemDiff>, outcome: &Outcome) {
        steps.into_iter().for_each(|step| self.note(GitChange::of_item(&self.plan.folder, step), outcome.clone()));
    }

    /// Takes the refs that are to go out of `packed-refs`, and, where that is damaged, all that are to be written.
    fn unpack_refs(&mut self, dir: &Dir, steps: &[&ItemDiff]) -> Outcome {
        let is_damaged = self.plan.mends_objects();
        let refs =
            steps.iter().filter(|it| GitRole::of(&it.path) == GitRole::Ref && (is_damaged || it.after.is_none()));
        let names: BTreeSet<_> = refs.map(|step| &step.path).collect();
        if names.is_empty() && !is_damaged {
            return Ok(());
        }
        write::unpack_refs(&mut self.git.store.objects, dir, &names, is_damaged)
    }

    /// Lets go of each one's lock too, which would keep its folder from going.
    fn remove_items(&mut self, dir: &Dir, removals: &[&ItemDiff], locks: &mut Vec<(RelPath, GitLock)>) {
        for step in removals {
            let outcome = write::remove(dir, &step.path);
            if outcome.is_ok() && GitRole::of(&step.path) == GitRole::Ref {
                let _ = write::remove(dir, &reflog::path_of(&step.path));
            }
            self.note_all([*step], &outcome);
        }
        let removed: BTreeSet<_> = removals.iter().map(|step| &step.path).collect();
        locks.retain(|(path, _)| !removed.contains(path));
        for path in removed {
            write::remove_empty_folders(dir, path);
            write::remove_empty_folders(dir, &reflog::path_of(path));
        }
    }

    /// `HEAD` comes last, once the branch that it names is there.
    fn write_items(&mut self, dir: &Dir, mut writes: Vec<&ItemDiff>, before: &GitFiles) {
        let mut written = GitFiles::new();
        writes.sort_by_key(|step| GitRole::of(&step.path) == GitRole::Head);
        for (step, wanted) in writes.into_iter().filter_map(|step| Some((step, step.after.as_ref()?))) {
            let outcome = write::put(&mut self.git.store.objects, dir, &step.path, wanted);
            if outcome.is_ok() {
                written.insert(step.path.clone(), wanted.clone());
            }
            self.note_all([step], &outcome);
        }
        reflog::record_moves(dir, before, written);
    }

    /// Adds to `locks`. Gives the paths that cannot be locked yet, because a ref has the name of their folder.
    fn take_locks<'d>(
        &self,
        dir: &'d Dir,
        paths: Vec<RelPath>,
        locks: &mut Vec<(RelPath, GitLock<'d>)>,
    ) -> Outcome<Vec<RelPath>> {
        let mut postponed = Vec::new();
        for path in paths {
            match Tree::new(dir).make_parents(&path).and_then(|()| GitLock::take(dir, path.as_path(), LockOwner::Undo))
            {
                Ok(lock) => locks.push((path, lock)),
                Err(error) if error.kind() == io::ErrorKind::NotADirectory => postponed.push(path),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    return Err(GitSkipReason::Locked(lock_name(&self.plan.folder, &path)));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(postponed)
    }

    /// The present items, and the steps that still start from them and that name no missing object.
    fn check_steps<'p>(&mut self, dir: &Dir) -> Result<(GitFiles, Vec<&'p ItemDiff>)>
    where
        Self: 'p,
    {
        let (plan, store) = (self.plan, &mut *self.git.store);
        let Some(repository) = store.git.get(plan.id) else { return Ok(Default::default()) };
        let items = items_of(&mut store.objects, &repository.files)?.unwrap_or_default();
        let is_ref = |step: &ItemDiff| matches!(GitRole::of(&step.path), GitRole::Ref | GitRole::Head);
        let hash_kind = hash_kind_of(&mut store.objects, &repository.files)?;
        let objects = (plan.steps.iter().any(is_ref) && !plan.mends_objects())
            .then(|| ObjectSet::read(dir, &repository.files, hash_kind));
        let lacks_target = |step: &ItemDiff| {
            is_ref(step) && objects.as_ref().zip(step.after.as_ref()).is_some_and(|(set, it)| set.lacks_target_of(it))
        };
        let is_incomplete = plan.steps.iter().any(lacks_target);
        let mut steps = Vec::new();
        for step in &plan.steps {
            let now = items.get(&step.path).or_else(|| repository.files.get(&step.path).filter(|it| !it.is_folder()));
            let reason = if !GitFile::are_same(&step.path, now, step.before.as_ref()) {
                GitSkipReason::ChangedSince
            } else if lacks_target(step) || (is_incomplete && GitRole::of(&step.path).is_part_of_checkout()) {
                GitSkipReason::NoCopy
            } else {
                steps.push(step);
                continue;
            };
            self.report.left.push(SkippedGitMove { wanted: GitChange::of_item(&plan.folder, step), reason });
        }
        Ok((items, steps))
    }
}
