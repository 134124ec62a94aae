//! Object files that have gone from a repository: which were only packed anew, and which are a loss.

use std::collections::BTreeMap;

use super::{
    copies::read_copy,
    items::{hash_kind_of, items_of},
    object_set::{ObjectSet, is_in_pack_folder, pack_part},
    scanner::GitScanner,
};
use crate::{
    fs::Dir,
    history::{
        error::Result,
        model::git::{GitRecord, GitRole, RepositoryId},
        store::Store,
    },
    tree::RelPath,
};

impl GitScanner<'_> {
    /// Whether the object files that a scan has just found `gone`, at `serial`, take something from the repository.
    /// What git itself prunes does not, as long as every ref has its object.
    pub(super) fn judge_pruned(&mut self, id: RepositoryId, serial: u64, mut gone: Vec<RelPath>) -> Result<bool> {
        let mut writes = self.copy.activity.object_writes.lock();
        gone.retain(|path| !writes.pruned_by_git.remove(&(id, path.clone())));
        drop(writes);
        let Some((dir, missing)) = self.forget_repacked(id, serial)? else { return Ok(false) };
        if gone.iter().any(|path| missing.binary_search(path).is_ok()) {
            return Ok(true);
        }
        Ok(!missing.is_empty() && has_broken_refs(self.store, id, &dir)?)
    }

    /// Forgets the files, pruned from `serial` on, whose objects are all still there. Gives the git folder and the others.
    pub(super) fn forget_repacked(&mut self, id: RepositoryId, serial: u64) -> Result<Option<(Dir, Vec<RelPath>)>> {
        let Some(Ok(Some(dir))) = self.store.git.get(id).map(|it| self.copy.open_git_folder(&it.folder)) else {
            return Ok(None);
        };
        let missing = missing_pruned(self.store, id, &dir, serial)?;
        // Until the new pack has its copy, the old files are the only ones.
        if let Some(repository) = self.store.git.get(id)
            && repository.uncopied.iter().all(|path| GitRole::of(path) != GitRole::Object)
        {
            let pruned = repository.pruned.iter();
            let repacked = pruned.filter(|(path, it)| it.serial >= serial && missing.binary_search(path).is_err());
            let repacked: Vec<_> = repacked.map(|(path, _)| path.clone()).collect();
            repacked.into_iter().try_for_each(|path| self.store.record_git(GitRecord::Pruned(id, path, None)))?;
        }
        Ok(Some((dir, missing)))
    }
}

/// The repository's pruned files, from `serial` on, that hold an object which it no longer has in any form.
pub fn missing_pruned(store: &mut Store, id: RepositoryId, dir: &Dir, serial: u64) -> Result<Vec<RelPath>> {
    let Some(repository) = store.git.get(id) else { return Ok(Vec::new()) };
    let mut pruned = repository.pruned.iter().filter(|(_, pruned)| pruned.serial >= serial).peekable();
    if pruned.peek().is_none() {
        return Ok(Vec::new());
    }
    let present = ObjectSet::read(dir, &repository.files, hash_kind_of(&mut store.objects, &repository.files)?);
    let (mut missing, mut packs) = (Vec::new(), BTreeMap::new());
    for (path, _) in pruned {
        let is_there = if is_in_pack_folder(path) {
            let index_path = pack_part(path, "idx");
            if !packs.contains_key(&index_path) {
                let gone = repository.pruned.get(&index_path).map(|pruned| &pruned.file);
                let index = read_copy(&mut store.objects, gone.or(repository.files.get(&index_path)))?;
                packs.insert(index_path.clone(), index.is_some_and(|index| present.has_all_in(&index)));
            }
            packs[&index_path]
        } else {
            present.has_loose(path)
        };
        if !is_there {
            missing.push(path.clone());
        }
    }
    Ok(missing)
}

/// Whether some ref names an object that is not there.
pub fn has_broken_refs(store: &mut Store, id: RepositoryId, dir: &Dir) -> Result<bool> {
    let Some(repository) = store.git.get(id) else { return Ok(false) };
    let present = ObjectSet::read(dir, &repository.files, hash_kind_of(&mut store.objects, &repository.files)?);
    let items = items_of(&mut store.objects, &repository.files)?.unwrap_or_default();
    let mut refs = items.iter().filter(|(path, _)| matches!(GitRole::of(path), GitRole::Ref | GitRole::Head));
    Ok(refs.any(|(_, value)| present.lacks_target_of(value)))
}
