//! What an undo or a restore will do in git, and the locks that it needs.

use super::report::{GitReport, GitSkipReason, SkippedGitMove};
use crate::{
    history::{
        model::{
            git::{GitChange, GitFiles, GitFolder, GitMoveKind, GitRole, ItemDiff, RepositoryId, split_worktree},
            moves::Move,
        },
        selection::PathSelection,
        store::Store,
        working_copy::WorkingCopy,
    },
    tree::RelPath,
    workspace::git::{LockOwner, wait_for_locks},
};

#[derive(Debug, Default)]
pub struct GitPlan {
    /// A repository comes before its submodules.
    pub(super) repositories: Vec<RepositoryPlan>,
    pub report: GitReport,
    /// A lock file of git's that is in the way, and that stayed for a second.
    pub locked: Option<String>,
}

#[derive(Debug)]
pub(super) struct RepositoryPlan {
    pub id: RepositoryId,
    /// Where it should be.
    pub folder: GitFolder,
    /// The objects that were pruned from this serial on are needed.
    pub serial: u64,
    /// The files of a deleted repository, which come first.
    pub whole: Option<GitFiles>,
    /// Where it is now, if that is elsewhere.
    pub moved_to: Option<RelPath>,
    /// From the present, or from `whole`, to what is wanted.
    pub steps: Vec<ItemDiff>,
    /// Put back where they are missing.
    pub vanished: GitFiles,
    pub has_lost_objects: bool,
}

impl GitPlan {
    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.repositories.is_empty()
    }

    /// Each `.git` that is to move, from where it is now.
    pub fn moves_of_git_folders(&self) -> impl Iterator<Item = Move> {
        let ends = self.repositories.iter().filter_map(|own| own.moved_to.as_ref().zip(own.folder.inside()));
        ends.filter(|(from, _)| from.name() == ".git").map(|(from, to)| Move { from: from.clone(), to: to.clone() })
    }

    pub(super) fn add(&mut self, plan: RepositoryPlan) {
        let moves = plan.moves();
        if !moves.is_empty() {
            self.report.done.extend(moves);
            self.repositories.push(plan);
        }
    }

    pub(super) fn leave(&mut self, folder: &GitFolder, wanted: GitMoveKind, reason: GitSkipReason) {
        self.report.left.push(SkippedGitMove { wanted: GitChange::new(folder, wanted), reason });
    }
}

impl RepositoryPlan {
    pub fn new(id: RepositoryId, folder: GitFolder, serial: u64) -> Self {
        let (steps, vanished) = (Vec::new(), GitFiles::new());
        Self { id, folder, serial, whole: None, moved_to: None, steps, vanished, has_lost_objects: false }
    }

    /// Whether it takes back something like `sed -i` over the whole git folder, which leaves no file to be trusted.
    pub fn mends_objects(&self) -> bool {
        self.steps.iter().any(|step| GitRole::of(&step.path) == GitRole::Object)
    }

    fn moves(&self) -> Vec<GitChange> {
        let wholes = [
            self.whole.is_some().then_some(GitMoveKind::RepositoryRestored),
            self.moved_to.as_ref().map(GitMoveKind::moved_from),
            self.has_lost_objects.then_some(GitMoveKind::Objects),
        ];
        let wholes = wholes.into_iter().flatten().map(|kind| GitChange::new(&self.folder, kind));
        wholes.chain(self.steps.iter().map(|step| GitChange::of_item(&self.folder, step))).collect()
    }
}

pub(super) fn finish_plan(store: &Store, copy: WorkingCopy, mut plan: GitPlan) -> GitPlan {
    plan.repositories.sort_by(|one, other| one.folder.cmp(&other.folder));
    plan.report.tidy();
    plan.locked = plan.repositories.iter().find_map(|own| {
        let dir = copy.open_git_folder(&store.git.get(own.id)?.folder).ok()??;
        let paths = lock_paths(&own.steps);
        let paths: Vec<_> = paths.iter().map(RelPath::as_path).collect();
        Some(lock_name(&own.folder, &wait_for_locks(&dir, &paths, LockOwner::Undo)?.into()))
    });
    plan
}

/// The outer repository lies beneath no path, so only a request for everything takes it in.
pub(super) fn is_selected(folder: &GitFolder, selection: &PathSelection) -> bool {
    selection.holds(folder.inside().unwrap_or(&RelPath::default()))
}

/// The files whose locks `steps` need. Git holds the index's for all of a commit, a checkout or a merge.
pub(super) fn lock_paths(steps: &[ItemDiff]) -> Vec<RelPath> {
    let mut paths = Vec::new();
    for step in steps {
        let (role, worktree) = (GitRole::of(&step.path), RelPath::default().join(split_worktree(&step.path).0));
        if matches!(role, GitRole::Head | GitRole::Index | GitRole::Ref | GitRole::Config) {
            paths.push(step.path.clone());
        }
        if role.is_part_of_checkout() {
            paths.push(worktree.join(b"index"));
        }
        if role == GitRole::Object || (role == GitRole::Ref && step.after.is_none()) {
            paths.push(RelPath::default().join(b"packed-refs"));
        }
    }
    paths.sort();
    paths.dedup();
    paths
}

/// The lock file of `path` in `folder`, as the reader would look for it.
pub(super) fn lock_name(folder: &GitFolder, path: &RelPath) -> String {
    match folder.inside() {
        Some(inside) => format!("{}.lock", inside.join(path.bytes())),
        None => format!("{path}.lock in the outer git folder"),
    }
}
