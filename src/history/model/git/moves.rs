//! What happened in git, in the terms of a person who uses it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    diff::{GitDiff, ItemDiff, Lifecycle, RepositoryDiff},
    file::GitFile,
    index::GitFolder,
    role::{GitRole, split_worktree},
};
use crate::tree::RelPath;

const MAX_SUMMARY_MOVES: usize = 20;

/// Names and values come from the workspace: escape them for display.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GitChange {
    /// The git folder's path in the workspace. `None` for the repository around it.
    pub repository: Option<String>,
    /// The linked worktree whose `HEAD` or index it is.
    pub worktree: Option<String>,
    pub kind: GitMoveKind,
}

/// In the order in which they are listed. A value is an object id or a ref's full name, and `None` is absence.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GitMoveKind {
    RepositoryDeleted {
        uncopied_files: u64,
    },
    RepositoryCreated,
    RepositoryRestored,
    RepositoryMoved {
        from: String,
    },
    /// Objects were deleted or overwritten, or are put back.
    Objects,
    Hook {
        name: String,
    },
    Config {
        program_keys: Vec<String>,
    },
    WorktreeAdded,
    WorktreeRemoved,
    Head {
        from: Option<String>,
        to: Option<String>,
    },
    Stash {
        from: Option<String>,
        to: Option<String>,
    },
    Ref {
        name: String,
        from: Option<String>,
        to: Option<String>,
    },
    /// Refs changed that are stored in the reftable format.
    Reftable,
    Index,
    /// The state of a merge, rebase, cherry-pick or bisection.
    Operation,
    Setting {
        name: String,
    },
}

/// The first moves of a change, for notes and listings.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitSummary {
    pub moves: Vec<GitChange>,
    pub total: u64,
}

impl GitSummary {
    pub fn is_empty(&self) -> bool {
        self.total == 0
    }
}

impl GitMoveKind {
    pub fn moved_from(path: &RelPath) -> Self {
        Self::RepositoryMoved { from: text(path.bytes()) }
    }
}

impl GitChange {
    /// A move of the repository as a whole.
    pub fn new(folder: &GitFolder, kind: GitMoveKind) -> Self {
        Self { repository: folder.label(), worktree: None, kind }
    }

    pub fn of_item(folder: &GitFolder, item: &ItemDiff) -> Self {
        let (worktree, name) = split_worktree(&item.path);
        let value = |file: &Option<GitFile>| {
            let value = file.as_ref()?.ref_value().unwrap_or(b"?");
            Some(text(value.strip_prefix(b"ref: ").unwrap_or(value)))
        };
        let (from, to) = (value(&item.before), value(&item.after));
        let kind = match GitRole::of(&item.path) {
            GitRole::Head if !worktree.is_empty() && from.is_none() => GitMoveKind::WorktreeAdded,
            GitRole::Head if !worktree.is_empty() && to.is_none() => GitMoveKind::WorktreeRemoved,
            GitRole::Head => GitMoveKind::Head { from, to },
            GitRole::Ref if name == b"refs/stash" => GitMoveKind::Stash { from, to },
            GitRole::Ref => GitMoveKind::Ref { name: text(name), from, to },
            GitRole::StashList => GitMoveKind::Stash { from: None, to: None },
            GitRole::Index => GitMoveKind::Index,
            GitRole::Config => GitMoveKind::Config { program_keys: item.program_keys.clone() },
            GitRole::Hook => GitMoveKind::Hook { name: text(name.strip_prefix(b"hooks/").unwrap_or(name)) },
            GitRole::Operation => GitMoveKind::Operation,
            GitRole::Reftable => GitMoveKind::Reftable,
            GitRole::Object => GitMoveKind::Objects,
            GitRole::Setting | GitRole::PackedRefs | GitRole::Other => GitMoveKind::Setting { name: text(name) },
        };
        Self { worktree: worktree.strip_prefix(b"worktrees/").map(text), ..Self::new(folder, kind) }
    }

    /// Whether it changes what git runs without being asked.
    pub fn runs_by_itself(&self) -> bool {
        match &self.kind {
            GitMoveKind::Hook { .. } => true,
            GitMoveKind::Config { program_keys } => !program_keys.is_empty(),
            _ => false,
        }
    }

    /// Sorts `moves`, and drops those that another one implies.
    pub fn tidy(moves: &mut Vec<Self>) {
        moves.sort();
        moves.dedup_by(|later, earlier| {
            let is_whole = matches!(earlier.kind, GitMoveKind::WorktreeAdded | GitMoveKind::WorktreeRemoved);
            later == earlier || (is_whole && later.is_beside(earlier))
        });
        // The list of stashes changes with `refs/stash`, and sorts just before it.
        moves.reverse();
        moves.dedup_by(|list, stash| {
            list.kind == GitMoveKind::Stash { from: None, to: None }
                && matches!(stash.kind, GitMoveKind::Stash { .. })
                && list.is_beside(stash)
        });
        moves.reverse();
    }

    fn is_beside(&self, other: &Self) -> bool {
        (&self.repository, &self.worktree) == (&other.repository, &other.worktree)
    }
}

impl GitDiff {
    /// Whether it moves nothing, all in all.
    pub fn is_empty(&self) -> bool {
        self.moves().is_empty()
    }

    /// Its net moves.
    pub fn moves(&self) -> Vec<GitChange> {
        let mut by_repository: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for diff in &self.repositories {
            by_repository.entry(diff.id).or_default().push(diff);
        }
        let mut moves = by_repository.values().flat_map(|diffs| net_moves(diffs)).collect();
        GitChange::tidy(&mut moves);
        moves
    }

    pub fn summary(&self) -> GitSummary {
        let mut moves = self.moves();
        let total = moves.len() as u64;
        moves.truncate(MAX_SUMMARY_MOVES);
        GitSummary { moves, total }
    }
}

/// `diffs` are of one repository, oldest first.
fn net_moves(diffs: &[&RepositoryDiff]) -> Vec<GitChange> {
    let Some(RepositoryDiff { folder, .. }) = diffs.last() else { return Vec::new() };
    let mut wholes = Vec::new();
    let mut items: BTreeMap<&RelPath, ItemDiff> = BTreeMap::new();
    for diff in diffs {
        match (&diff.lifecycle, wholes.last()) {
            (Lifecycle::Stayed, _) | (Lifecycle::Moved { .. }, Some(_)) => {}
            (Lifecycle::Deleted { .. }, Some(GitMoveKind::RepositoryCreated | GitMoveKind::RepositoryRestored)) => {
                wholes.pop();
                items.clear();
            }
            (Lifecycle::Restored, Some(GitMoveKind::RepositoryDeleted { .. })) => {
                wholes.pop();
            }
            (&Lifecycle::Deleted { uncopied_files }, _) => {
                wholes.push(GitMoveKind::RepositoryDeleted { uncopied_files })
            }
            (Lifecycle::Created, _) => wholes.push(GitMoveKind::RepositoryCreated),
            (Lifecycle::Restored, _) => wholes.push(GitMoveKind::RepositoryRestored),
            (Lifecycle::Moved { from }, None) if *folder == GitFolder::Inside(from.clone()) => {}
            (Lifecycle::Moved { from }, None) => wholes.push(GitMoveKind::moved_from(from)),
        }
        if diff.lifecycle == Lifecycle::Restored {
            continue;
        }
        for item in &diff.items {
            let net = items.entry(&item.path).or_insert_with(|| item.clone());
            net.after.clone_from(&item.after);
            net.program_keys.extend_from_slice(&item.program_keys);
            net.program_keys.sort();
            net.program_keys.dedup();
        }
    }
    let is_new = wholes.contains(&GitMoveKind::RepositoryCreated);
    if diffs.iter().any(|diff| diff.has_lost_objects) {
        wholes.push(GitMoveKind::Objects);
    }
    let changed =
        items.values().filter(|item| !GitFile::are_same(&item.path, item.before.as_ref(), item.after.as_ref()));
    let of_items = changed.map(|item| GitChange::of_item(folder, item)).filter(|each| !is_new || each.runs_by_itself());
    wholes.into_iter().map(|kind| GitChange::new(folder, kind)).chain(of_items).collect()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
