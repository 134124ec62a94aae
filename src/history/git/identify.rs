//! Which repository each git folder is: the one that was there, one that has moved, or a new one.

use std::collections::{BTreeMap, BTreeSet};

use super::{items::git_path, scanner::GitScanner};
use crate::{
    fs::Stat,
    history::{
        error::Result,
        model::git::{GitFolder, GitRecord, Lifecycle, Repository, RepositoryId},
    },
    tree::{Entry, RelPath, UntrackedReason},
    workspace::git::{OuterRepository, submodule_folders},
};

/// A repository to look at, and what has happened to it as a whole. `None` if history sees it for the first time.
pub type Visit = (RepositoryId, Option<Lifecycle>);

impl GitScanner<'_> {
    /// The git folders that may have changed, each with its inode, or `None` if it is gone.
    fn find_folders(&self, changed: &[RelPath], outer: Option<&OuterRepository>) -> BTreeMap<GitFolder, Option<u64>> {
        let is_touched = |path: &&RelPath| {
            let next = changed.partition_point(|each| each < path);
            changed.get(next).is_some_and(|each| each.is_within(path))
                || next.checked_sub(1).is_some_and(|previous| path.is_within(&changed[previous]))
        };
        let existing = self.store.git.repositories().filter(|(_, repository)| repository.exists());
        let known: BTreeSet<&RelPath> = existing.filter_map(|(_, repository)| repository.folder.inside()).collect();
        let index = &self.store.index;
        let listed = index.git_paths().filter(|path| index.state(path) == Some(&Entry::Skipped(UntrackedReason::Git)));
        let unknown = listed.filter(|path| !known.contains(path));
        let inside = known.iter().copied().filter(is_touched).chain(unknown).cloned().map(GitFolder::Inside);
        let mut ahead: Vec<_> = inside.chain(outer.map(|outer| GitFolder::Outer(outer.common_dir.clone()))).collect();
        let mut found = BTreeMap::new();
        while let Some(folder) = ahead.pop() {
            let Ok(dir) = self.copy.open_git_folder(&folder) else { continue };
            if let Some((dir, path)) = dir.as_ref().zip(folder.inside())
                && !found.contains_key(&folder)
            {
                ahead.extend(
                    submodule_folders(dir).iter().map(|it| GitFolder::Inside(path.as_path().join(it).as_path().into())),
                );
            }
            found.insert(folder, dir.and_then(|dir| Stat::of(&dir).ok()).map(|stat| stat.inode));
        }
        found
    }

    /// The repositories in or around the sorted `changed` paths. Records the places of those that are new or have moved.
    pub(super) fn match_folders(
        &mut self,
        changed: &[RelPath],
        outer: Option<&OuterRepository>,
        if_unknown: Option<Lifecycle>,
    ) -> Result<Vec<Visit>> {
        let mut found = self.find_folders(changed, outer);
        let (mut visits, mut displaced) = (Vec::new(), Vec::new());
        for (id, repository) in self.store.git.repositories().filter(|(_, repository)| repository.exists()) {
            match found.get(&repository.folder) {
                Some(inode) if *inode == repository.inode() => {
                    found.remove(&repository.folder);
                    visits.push((id, Some(Lifecycle::Stayed)));
                }
                Some(_) => displaced.push((id, repository)),
                None => {}
            }
        }
        let (mut located, mut unmatched) = (Vec::new(), Vec::new());
        for (folder, inode) in found.into_iter().filter(|(_, inode)| inode.is_some()) {
            let origin = displaced.iter().position(|(_, it)| it.inode() == inode && self.has_files_of(&folder, it));
            match origin.map(|at| displaced.remove(at)).and_then(|(id, it)| Some((id, it.folder.inside()?.clone()))) {
                Some((id, from)) => located.push((id, folder, Some(Lifecycle::Moved { from }))),
                None => unmatched.push(folder),
            }
        }
        for folder in unmatched {
            // Another repository in the same place is the old one with other refs and objects, which an undo replaces.
            if let Some(at) = displaced.iter().position(|(_, repository)| repository.folder == folder) {
                visits.push((displaced.remove(at).0, Some(Lifecycle::Stayed)));
                continue;
            }
            let deleted = self.store.git.repositories().find(|(_, it)| !it.exists() && it.folder == folder);
            let lifecycle = if folder.inside().is_some() { if_unknown.clone() } else { None };
            located.push((deleted.map_or_else(|| fastrand::u64(..), |(id, _)| id), folder, lifecycle));
        }
        for (id, repository) in displaced {
            visits.push((id, Some(Lifecycle::Deleted { uncopied_files: repository.uncopied.len() as u64 })));
        }
        for (id, folder, lifecycle) in located {
            self.store.record_git(GitRecord::Located(id, folder))?;
            visits.push((id, lifecycle));
        }
        Ok(visits)
    }

    /// An inode's number is used again at once, so a move also shows in some file that has kept its time.
    fn has_files_of(&self, folder: &GitFolder, repository: &Repository) -> bool {
        let Ok(Some(dir)) = self.copy.open_git_folder(folder) else { return false };
        ["description", "config", "HEAD"].into_iter().any(|name| {
            let both = dir.stat(name).ok().flatten().zip(repository.files.get(&git_path(name)));
            both.is_some_and(|(now, known)| (now.inode, now.mtime) == (known.inode, known.mtime))
        })
    }
}
