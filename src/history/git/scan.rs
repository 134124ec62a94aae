//! Bringing the mirror of the repositories up to date, and telling what that amounts to.

use std::time::{Duration, Instant};

use super::{
    bulk::UncopiedObjects,
    copies::has_copy,
    identify::Visit,
    items::{checkouts, diff_items, items_of},
    scanner::GitScanner,
    walk::{GitObservation, walk},
};
use crate::{
    fs::Dir,
    history::{
        error::Result,
        model::git::{
            GitContent, GitDiff, GitFile, GitNotice, GitRecord, GitRole, ItemDiff, Lifecycle, PrunedFile,
            RepositoryDiff, RepositoryId, split_worktree,
        },
        notice::Notice,
        store::Store,
        working_copy::WorkingCopy,
    },
    tree::{RelPath, StatDigest},
    workspace::{
        self,
        git::{LockOwner, OuterRepository, open_folder},
        watch::Changes,
    },
};

/// The time for copying that a hurried scan still gets. It is enough for a new commit.
const MIN_COPY_TIME: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
pub struct GitScan {
    pub diff: GitDiff,
    /// How many files there was no time to copy.
    pub pending: u64,
}

impl GitScanner<'_> {
    /// Looks at the repositories at or beneath `top`. Objects are copied until `copy_until`, and without that only if
    /// they are few.
    pub fn scan(&mut self, top: &RelPath, copy_until: Option<Instant>) -> Result<GitScan> {
        let (mut changed, mut outer) = (vec![top.clone()], None);
        if top.is_root() {
            outer = self.copy.outer_repository();
            if let Changes::Known(known) = self.copy.watch.git_feed.take()
                && self.store.is_compared()
            {
                changed = known.paths.iter().map(|path| RelPath::from(path.as_path())).collect();
                // The watcher need not have seen a write to an object.
                let writes = self.copy.activity.object_writes.lock();
                let written = writes.overwritten.keys().filter_map(|id| self.store.git.get(*id)?.folder.inside());
                for folder in written {
                    if let Err(at) = changed.binary_search(folder) {
                        changed.insert(at, folder.clone());
                    }
                }
            }
        }
        // Until a whole scan has ended, a repository that history does not know may have been there all along.
        let if_unknown = if self.store.is_compared() { Some(Lifecycle::Created) } else { None };
        let visits = self.match_folders(&changed, outer.as_ref(), if_unknown);
        let scanned = visits.and_then(|visits| self.visit_repositories(visits, copy_until));
        if scanned.is_err() {
            self.copy.watch.git_feed.invalidate();
        }
        scanned
    }

    pub(super) fn visit_repositories(&mut self, visits: Vec<Visit>, copy_until: Option<Instant>) -> Result<GitScan> {
        let was_covered = self.store.git.repositories().all(|(_, repository)| repository.uncopied.is_empty());
        let is_first = !self.store.is_compared();
        if is_first {
            self.forget_lost_copies()?;
        }
        let (serial, mut diffs) = (self.store.next_serial(), Vec::new());
        for (id, lifecycle) in visits {
            diffs.extend(self.scan_repository(id, lifecycle, serial)?);
        }
        let backlog = if copy_until.is_some() || self.has_little_to_copy() {
            let soonest = Instant::now() + MIN_COPY_TIME;
            self.copy_bulk(copy_until.map_or(soonest, |until| until.max(soonest)))?
        } else {
            UncopiedObjects::default()
        };
        if backlog.unfit_bytes > 0 && (is_first || was_covered) {
            self.notices.push(Notice::Git(GitNotice::ObjectsNotCovered { bytes: backlog.unfit_bytes }));
        }
        let mut repositories = Vec::new();
        for (mut diff, gone) in diffs {
            diff.has_lost_objects = !gone.is_empty() && self.judge_pruned(diff.id, serial, gone)?;
            if diff.lifecycle != Lifecycle::Stayed || !diff.items.is_empty() || diff.has_lost_objects {
                repositories.push(diff);
            }
        }
        Ok(GitScan { diff: GitDiff { repositories }, pending: backlog.pending })
    }

    /// Has the files whose copies the store has lost read again.
    fn forget_lost_copies(&mut self) -> Result<()> {
        let mut records = Vec::new();
        for (id, repository) in self.store.git.repositories() {
            for (path, file) in &repository.files {
                if !file.pieces().iter().all(|piece| self.store.objects.has(*piece)) {
                    // An item keeps its hashes, which still tell whether it has changed.
                    let content =
                        if file.role(path).is_bulk() { GitContent::Pieces(Vec::new()) } else { file.content.clone() };
                    let unread = GitFile { content, stamp: StatDigest::NONE, staged: None, ..file.clone() };
                    records.push(GitRecord::Seen(id, path.clone(), Some(unread)));
                }
            }
        }
        records.into_iter().try_for_each(|record| self.store.record_git(record))
    }

    /// Also gives the object files that have gone from a repository that is still there.
    fn scan_repository(
        &mut self,
        id: RepositoryId,
        lifecycle: Option<Lifecycle>,
        serial: u64,
    ) -> Result<Option<(RepositoryDiff, Vec<RelPath>)>> {
        let Some(known) = self.store.git.get(id) else { return Ok(None) };
        let (folder, is_deleted) = (known.folder.clone(), matches!(lifecycle, Some(Lifecycle::Deleted { .. })));
        let outer = if folder.inside().is_none() { self.copy.outer_repository() } else { None };
        let dir = if is_deleted { None } else { self.copy.open_git_folder(&folder).ok().flatten() };
        let overwritten = self.copy.activity.object_writes.lock().overwritten.get(&id).cloned().unwrap_or_default();
        let found = match &dir {
            Some(dir) => walk(dir, known, outer.as_ref(), &overwritten, &mut self.store.objects)?,
            None if is_deleted => known.files.keys().map(|path| (path.clone(), None)).collect(),
            None => return Ok(None),
        };
        let moves_item = |(path, file): &GitObservation| {
            !GitRole::of(path).is_bulk() && !GitFile::are_same(path, known.files.get(path), file.as_ref())
        };
        let is_compared = lifecycle.is_some() && !is_deleted && found.iter().any(moves_item);
        let before = if is_compared { items_of(&mut self.store.objects, &known.files)? } else { None };
        if lifecycle.is_none() && found.iter().any(|(path, _)| GitRole::of(path) == GitRole::Reftable) {
            self.notices.push(Notice::Git(GitNotice::Reftable));
        }
        let mut diff = RepositoryDiff::new(id, folder, serial, lifecycle.clone().unwrap_or(Lifecycle::Stayed));
        let mut gone = Vec::new();
        for observation in found {
            let path = observation.0.clone();
            if self.record_observation(dir.as_ref(), observation, &mut diff)? && !is_deleted {
                gone.push(path);
            }
        }
        let Some(known) = self.store.git.get(id) else { return Ok(None) };
        if let Some(before) = before
            && let Some(after) = items_of(&mut self.store.objects, &known.files)?
        {
            diff.items.extend(diff_items(&mut self.store.objects, &before, &after)?);
            diff.checkouts = [checkouts(&before), checkouts(&after)].concat();
        }
        if let Some(outer) = &outer {
            leave_out_other_worktrees(&mut diff, outer);
        }
        Ok(lifecycle.map(|_| (diff, gone)))
    }

    /// Puts what was found into the mirror, and what it takes away into `diff`. True if that is an object file.
    fn record_observation(
        &mut self,
        dir: Option<&Dir>,
        (path, mut file): GitObservation,
        diff: &mut RepositoryDiff,
    ) -> Result<bool> {
        let Some(repository) = self.store.git.get(diff.id) else { return Ok(false) };
        let (known, mut is_pruned) = (repository.files.get(&path).cloned(), false);
        let is_object = |file: &GitFile| file.role(&path) == GitRole::Object;
        match (known, &mut file) {
            (Some(known), None) if is_object(&known) => {
                is_pruned = true;
                let pruned =
                    has_copy(&self.store.objects, &known).then_some(PrunedFile { file: known, serial: diff.serial });
                self.store.record_git(GitRecord::Pruned(diff.id, path.clone(), pruned))?;
            }
            (Some(known), None) if dir.is_none() || comes_back_with_items(&path, &known) => {
                diff.vanished.insert(path.clone(), known);
            }
            (Some(known), Some(file)) if known.inode != file.inode && known.role(&path) == GitRole::Other => {
                diff.vanished.insert(path.clone(), known);
            }
            (None, Some(file)) if is_object(file) => {
                if let Some(pruned) = repository.pruned.get(&path) {
                    if pruned.file.size == file.size {
                        file.content = pruned.file.content.clone();
                    }
                    self.store.record_git(GitRecord::Pruned(diff.id, path.clone(), None))?;
                }
            }
            // Git never rewrites an object, but `sed -i` over the whole project does.
            (Some(known), Some(file)) if is_object(&known) && is_object(file) && known.is_copied() => {
                dir.map(|dir| self.copy_pieces(dir, &path, file, None)).transpose()?;
                if file.is_copied() && file.content != known.content {
                    let (before, after) = (Some(known), Some(file.clone()));
                    diff.items.push(ItemDiff { path: path.clone(), before, after, program_keys: Vec::new() });
                }
            }
            _ => {}
        }
        self.store.record_git(GitRecord::Seen(diff.id, path, file)).map(|()| is_pruned)
    }
}

/// An undo holds git's locks only while it has the store, so any that are there now were left by a killed one.
pub fn remove_stale_locks(store: &Store, copy: WorkingCopy) {
    for (_, repository) in store.git.repositories() {
        let Ok(Some(top)) = copy.open_git_folder(&repository.folder) else { continue };
        let folders = repository.files.iter().filter(|(_, file)| file.is_folder()).map(|(path, _)| path.as_path());
        let folders = folders.filter(|path| !path.starts_with("objects"));
        for dir in folders.filter_map(|path| open_folder(&top, path).ok()?) {
            workspace::git::remove_stale_locks(&dir, LockOwner::Undo);
        }
    }
}

/// Whether a vanished file is put back with the items of its change. Caches of objects would be stale by then.
pub fn comes_back_with_items(path: &RelPath, file: &GitFile) -> bool {
    file.role(path) == GitRole::Other && !path.bytes().starts_with(b"objects/") && !path.bytes().starts_with(b"refs/")
}

/// The person may be at work in another work tree of the outer repository. Its branch is not the agent's to move.
fn leave_out_other_worktrees(diff: &mut RepositoryDiff, outer: &OuterRepository) {
    let others = diff.checkouts.iter().filter(|checkout| checkout.worktree != outer.worktree);
    let their_branches: Vec<_> = others.filter_map(|checkout| checkout.branch.as_ref()).collect();
    let is_ours = |path: &RelPath| match split_worktree(path).0 {
        [] if !GitRole::of(path).is_part_of_checkout() => !their_branches.contains(&path),
        worktree => worktree == outer.worktree,
    };
    diff.items.retain(|item| is_ours(&item.path));
    diff.vanished.retain(|path, _| is_ours(path));
}
