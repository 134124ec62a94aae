//! Copies of git's objects: making them within a budget and a deadline, and keeping those that get pruned.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::FileExt,
    time::Instant,
};

use super::{object_set::is_in_pack_folder, scanner::GitScanner};
use crate::{
    fs::Dir,
    history::{
        error::{HistoryError, Result},
        model::git::{GitContent, GitFile, GitNotice, GitRecord, PIECE_BYTES},
        notice::Notice,
    },
    tree::RelPath,
};

/// What is left without a copy.
#[derive(Debug, Default)]
pub struct UncopiedObjects {
    /// Files that there was no time for.
    pub pending: u64,
    /// The size of the files that there is no room for.
    pub unfit_bytes: u64,
}

impl GitScanner<'_> {
    /// Goes on with the copies of objects until `deadline`. True if some are left that there is room for.
    pub fn copy_objects(&mut self, deadline: Instant) -> Result<bool> {
        Ok(self.copy_bulk(deadline)?.pending > 0)
    }

    /// Whether all that has no copy yet is no more than a commit or two.
    pub(super) fn has_little_to_copy(&self) -> bool {
        const MAX_FILES: usize = 256;
        let uncopied =
            self.store.git.repositories().flat_map(|(_, it)| it.uncopied.iter().filter_map(|path| it.files.get(path)));
        let sizes: Vec<u64> = uncopied.take(MAX_FILES).map(|file| file.size).collect();
        sizes.len() < MAX_FILES && sizes.iter().sum::<u64>() <= PIECE_BYTES
    }

    /// Copies what has no copy yet, small files first: those are the newest commits, which may exist nowhere else.
    pub(super) fn copy_bulk(&mut self, deadline: Instant) -> Result<UncopiedObjects> {
        let mut waiting = Vec::new();
        for (id, repository) in self.store.git.repositories() {
            let files = repository.uncopied.iter().filter_map(|path| repository.files.get_key_value(path));
            let bulk = files.filter(|(path, file)| file.role(path).is_bulk());
            waiting.extend(bulk.map(|(path, file)| (file.size - file.copied_bytes(), id, path.clone())));
        }
        let mut backlog = UncopiedObjects::default();
        if waiting.is_empty() {
            return Ok(backlog);
        }
        waiting.sort_unstable();
        let mut room = self.make_room(waiting.iter().map(|(bytes, ..)| *bytes))?;
        let (mut open, mut with_new_pack) = (None, BTreeSet::new());
        for (bytes, id, path) in waiting {
            if bytes > room {
                backlog.unfit_bytes += bytes;
                continue;
            }
            room -= bytes;
            if Instant::now() >= deadline {
                backlog.pending += 1;
                continue;
            }
            let Some(repository) = self.store.git.get(id) else { continue };
            if open.as_ref().is_none_or(|(known, _)| *known != id) {
                open = Some((id, self.copy.open_git_folder(&repository.folder).ok().flatten()));
            }
            let (Some((_, Some(dir))), Some(mut file)) = (&open, repository.files.get(&path).cloned()) else {
                continue;
            };
            let copied_before = file.copied_bytes();
            self.copy_pieces(dir, &path, &mut file, Some(deadline))?;
            backlog.pending += u64::from(!file.is_copied() && Instant::now() >= deadline);
            if file.is_copied() && is_in_pack_folder(&path) {
                with_new_pack.insert(id);
            }
            if file.copied_bytes() > copied_before {
                self.store.record_git(GitRecord::Seen(id, path, Some(file)))?;
            }
        }
        for id in with_new_pack {
            self.forget_repacked(id, 0)?;
        }
        Ok(backlog)
    }

    /// Goes on with the copy of `file`. One that has gone or changed is left to the next scan.
    pub(super) fn copy_pieces(
        &mut self,
        dir: &Dir,
        path: &RelPath,
        file: &mut GitFile,
        deadline: Option<Instant>,
    ) -> Result<()> {
        let opened = path.open_parent(dir).and_then(|parent| parent.open_file(path.name()));
        let Some((source, _)) = opened.ok().filter(|(_, stat)| stat.inode == file.inode) else { return Ok(()) };
        let mut buffer = Vec::new();
        while !file.is_copied() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let offset = file.copied_bytes();
            buffer.resize((file.size - offset).min(PIECE_BYTES) as usize, 0);
            if source.read_exact_at(&mut buffer, offset).is_err() {
                break;
            }
            match (self.store.objects.put(&buffer, u64::MAX), &mut file.content) {
                (Ok(piece), GitContent::Pieces(pieces)) => pieces.push(piece),
                (Ok(_) | Err(HistoryError::Full), _) => break,
                (Err(error), _) => return Err(error),
            }
            self.copy.count_progress();
        }
        Ok(())
    }

    /// The bytes that may be copied, after dropping the oldest pruned objects for as many of `sizes` as that helps.
    fn make_room(&mut self, sizes: impl Iterator<Item = u64>) -> Result<u64> {
        let used = self.store.git.bulk_bytes();
        // The copies never take more of the disk than they leave free, so that the workspace's files keep theirs.
        let on_disk = self.store.free_disk_bytes().map_or(u64::MAX, |free| free.saturating_add(used) / 2);
        let budget = self.copy.coverage.policy.max_git_bytes.min(on_disk);
        let mut droppable = BTreeMap::<u64, Vec<_>>::new();
        let pruned =
            || self.store.git.repositories().flat_map(|(id, it)| it.pruned.iter().map(move |each| (id, it, each)));
        let newest = pruned().map(|(.., (_, pruned))| pruned.serial).max();
        // The last repository to be deleted exists nowhere else.
        for (id, _, (path, pruned)) in pruned().filter(|(_, it, (_, each))| it.exists() || Some(each.serial) < newest) {
            droppable.entry(pruned.serial).or_default().push((id, path.clone(), pruned.file.copied_bytes()));
        }
        let fixed = used.saturating_sub(droppable.values().flatten().map(|(.., bytes)| bytes).sum());
        let totals = sizes.scan(0, |total: &mut u64, size| {
            *total = total.saturating_add(size);
            Some(*total)
        });
        let needed = totals.take_while(|total| *total <= budget.saturating_sub(fixed)).last().unwrap_or(0);
        let mut has_dropped = false;
        for batch in droppable.into_values() {
            if budget.saturating_sub(self.store.git.bulk_bytes()) >= needed {
                break;
            }
            has_dropped = true;
            batch.into_iter().try_for_each(|(id, path, _)| self.store.record_git(GitRecord::Pruned(id, path, None)))?;
        }
        if has_dropped {
            self.notices.push(Notice::Git(GitNotice::PrunedObjectsDropped));
        }
        Ok(budget.saturating_sub(self.store.git.bulk_bytes()))
    }
}
