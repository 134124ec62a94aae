//! One repository's refs, followed through a range of changes.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use bstr::ByteSlice;
use gix_hash::ObjectId;

use crate::{
    history::{
        error::Result,
        git::{checkouts, items_of},
        model::git::{GitFile, GitFiles, GitFolder, GitRole, ItemDiff, RepositoryId, split_worktree},
        run::range::{Attribution, ChangeRange},
        session::Session,
        store::unless_damaged,
    },
    tree::RelPath,
    workspace::git::{CommitGraph, ObjectReader, RepositoryLayout},
};

pub struct Trail {
    pub id: RepositoryId,
    pub folder: GitFolder,
    pub graph: CommitGraph,
    /// What the refs held before the first step.
    pub first_values: HashSet<ObjectId>,
    /// Oldest first.
    pub steps: Vec<Step>,
    /// The refs and each `HEAD`, as they are now.
    pub refs: GitFiles,
    pub checkout: OwnCheckout,
    /// The work tree's path in the workspace, and the workspace's in the work tree. `None` if they do not meet.
    offsets: Option<[RelPath; 2]>,
}

/// What one change did in the repository.
pub struct Step {
    /// The change's position in the range.
    pub at: usize,
    /// Of the refs and each `HEAD`.
    pub moves: Vec<ItemDiff>,
    pub index: Option<ItemDiff>,
    pub before: OwnCheckout,
    pub after: OwnCheckout,
}

/// What the work tree that the workspace sees has checked out.
#[derive(Debug, Clone, Default)]
pub struct OwnCheckout {
    pub branch: Option<RelPath>,
    pub commit: Option<ObjectId>,
}

/// The checked-out commit, through changes that follow one another and are all the run's, or all somebody else's.
#[derive(Debug, Clone, Copy)]
pub struct HeadMove {
    pub from: Option<ObjectId>,
    pub to: Option<ObjectId>,
    pub is_by_calls: bool,
}

/// The repository that git finds from the workspace's root, and the workspace's own part of it, if history has it.
pub fn own_repository(session: &Session) -> Option<(GitFolder, Vec<u8>)> {
    let is_known =
        |folder: &GitFolder| session.store.git.repositories().any(|(_, it)| it.exists() && it.folder == *folder);
    let inside = (GitFolder::Inside(Path::new(".git").into()), Vec::new());
    let outer = session.copy.outer_repository().map(|outer| (GitFolder::Outer(outer.common_dir), outer.worktree));
    [inside].into_iter().chain(outer).find(|(folder, _)| is_known(folder))
}

impl Trail {
    /// One for each repository that `range` changed, and that is still there.
    pub fn all(session: &mut Session, range: &ChangeRange) -> Result<Vec<Self>> {
        let mut by_repository = BTreeMap::<_, Vec<_>>::new();
        for (at, (change, _)) in range.0.iter().enumerate() {
            for diff in unless_damaged(session.store.git_diff(change))?.unwrap_or_default().repositories {
                by_repository.entry(diff.id).or_default().push((at, diff.items));
            }
        }
        let mut trails = Vec::new();
        for (id, diffs) in by_repository {
            trails.extend(Self::follow(session, id, diffs)?);
        }
        Ok(trails)
    }

    fn follow(session: &mut Session, id: RepositoryId, diffs: Vec<(usize, Vec<ItemDiff>)>) -> Result<Option<Self>> {
        let (store, copy) = (&mut *session.store, session.copy);
        let Some(repository) = store.git.get(id).filter(|repository| repository.exists()) else { return Ok(None) };
        let folder = repository.folder.clone();
        let reader = copy.open_git_folder(&folder).ok().flatten().and_then(|dir| ObjectReader::open(&dir));
        let Some((reader, mut present)) = reader.zip(items_of(&mut store.objects, &repository.files)?) else {
            return Ok(None);
        };
        let (worktree, offsets) = match &folder {
            GitFolder::Inside(path) if path.name() == ".git" => {
                (Vec::new(), path.parent().map(|top| [top, RelPath::default()]))
            }
            GitFolder::Inside(_) => (Vec::new(), None),
            GitFolder::Outer(_) => {
                let root = copy.workspace.root_path();
                let prefix = RepositoryLayout::around(root).and_then(|it| root.strip_prefix(it.work_tree).ok());
                let worktree = copy.outer_repository().map(|outer| outer.worktree).unwrap_or_default();
                (worktree, prefix.map(|prefix| [RelPath::default(), prefix.into()]))
            }
        };
        let is_ref = |path: &RelPath| matches!(GitRole::of(path), GitRole::Head | GitRole::Ref);
        present.retain(|path, _| is_ref(path));
        let (mut refs, mut steps) = (present.clone(), Vec::new());
        let checkout = own_checkout(&refs, &worktree);
        let mut after = checkout.clone();
        for (at, items) in diffs.into_iter().rev() {
            let (moves, rest): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| is_ref(&item.path));
            for ItemDiff { path, before, .. } in &moves {
                refs.remove(path);
                refs.extend(before.clone().map(|before| (path.clone(), before)));
            }
            let index = rest.into_iter().find(|item| split_worktree(&item.path) == (&worktree[..], &b"index"[..]));
            let before = own_checkout(&refs, &worktree);
            steps.push(Step { at, moves, index, before: before.clone(), after });
            after = before;
        }
        steps.reverse();
        let (graph, first_values) = (CommitGraph::new(reader), refs.values().filter_map(id_in).collect());
        Ok(Some(Self { id, folder, graph, first_values, steps, refs: present, checkout, offsets }))
    }

    /// All that any ref has held before the step at this position.
    pub fn known_before(&self, step: usize) -> HashSet<ObjectId> {
        let earlier = self.steps[..step].iter().flat_map(|step| &step.moves).filter_map(|it| it.after.as_ref());
        earlier.filter_map(id_in).chain(self.first_values.iter().copied()).collect()
    }

    /// Where a path of a commit lies in the workspace, if it does.
    pub fn in_workspace(&self, path: &[u8]) -> Option<RelPath> {
        let [top, prefix] = self.offsets.as_ref()?;
        let rest = path.to_path().ok()?.strip_prefix(prefix.as_path()).ok()?;
        Some(top.join(rest.as_os_str().as_encoded_bytes()))
    }

    pub fn head_moves(&self, range: &ChangeRange) -> Vec<HeadMove> {
        let mut moves = Vec::<HeadMove>::new();
        for Step { at, before, after, .. } in self.steps.iter().filter(|it| it.before.commit != it.after.commit) {
            let is_by_calls = range.0[*at].1 == Attribution::Call;
            match moves.last_mut() {
                Some(last) if last.is_by_calls == is_by_calls => last.to = after.commit,
                _ => moves.push(HeadMove { from: before.commit, to: after.commit, is_by_calls }),
            }
        }
        moves
    }
}

/// `None` for a symbolic ref.
pub fn id_in(file: &GitFile) -> Option<ObjectId> {
    ObjectId::from_hex(file.ref_value()?).ok()
}

fn own_checkout(refs: &GitFiles, worktree: &[u8]) -> OwnCheckout {
    let Some(own) = checkouts(refs).into_iter().find(|checkout| checkout.worktree == worktree) else {
        return OwnCheckout::default();
    };
    OwnCheckout { branch: own.branch, commit: own.commit.and_then(|id| ObjectId::from_hex(&id).ok()) }
}
