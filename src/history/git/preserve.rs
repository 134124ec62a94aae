//! Copies of git's files at the moment of need.

use std::time::{Duration, Instant};

use super::scanner::GitScanner;
use crate::{
    history::{
        error::{HistoryError, Result},
        model::{
            git::{GitRecord, GitRole, Repository, RepositoryId},
            summary::PathSample,
        },
        store::Store,
        working_copy::WorkingCopy,
    },
    tree::{RelPath, stat_at},
    writers::log::{Action, Place},
};

/// The innermost repository that holds `place`, and the path in its git folder.
fn locate<'a>(store: &'a Store, place: &Place) -> Option<(RepositoryId, &'a Repository, RelPath)> {
    let existing = store.git.repositories().filter(|(_, repository)| repository.exists());
    let holders = existing.filter_map(|(id, repository)| Some((id, repository, repository.folder.path_of(place)?)));
    holders.min_by_key(|(.., path)| path.bytes().len())
}

pub fn is_in_repository(store: &Store, place: &Place) -> bool {
    locate(store, place).is_some()
}

/// Whether history has seen `place` as it is now and, if it `needs_bytes`, has all of them.
pub fn has_current_copy(store: &Store, copy: WorkingCopy, place: &Place, needs_bytes: bool) -> bool {
    let Some((_, repository, path)) = locate(store, place) else { return false };
    let (role, Some(known)) = (GitRole::of(&path), repository.files.get(&path)) else { return false };
    // A ref that the person has moved since must be recorded before it is packed.
    if known.is_folder() || role == GitRole::PackedRefs || (needs_bytes && !known.is_copied()) {
        return false;
    }
    let Ok(Some(top)) = copy.open_git_folder(&repository.folder) else { return false };
    let Ok(Some(stat)) = stat_at(&top, &path) else { return false };
    // Git touches an object whenever it would have written it again.
    let has_same_time = known.mtime == stat.mtime || role == GitRole::Object;
    known.stamp.matches(&stat) || ((known.inode, known.size) == (stat.inode, stat.size) && has_same_time)
}

/// Tells the scans to come what a command is about to do to `place`, if that is an object file.
pub fn note_object_write(store: &Store, copy: WorkingCopy, place: &Place, action: Action, is_git: impl Fn() -> bool) {
    let Some((id, repository, path)) = locate(store, place) else { return };
    if repository.files.get(&path).is_none_or(|file| file.role(&path) != GitRole::Object) {
        return;
    }
    let writes = &copy.activity.object_writes;
    if action == Action::Remove && is_git() {
        writes.lock().pruned_by_git.insert((id, path));
    } else if action == Action::Overwrite && !is_git() {
        writes.lock().overwritten.entry(id).or_default().insert(path);
    }
}

impl GitScanner<'_> {
    /// Copies all at and beneath `place`, which lies in a git folder. Fails if an object does not fit.
    pub fn preserve(&mut self, place: &Place) -> Result<()> {
        let Some((id, repository, top)) = locate(self.store, place) else { return Ok(()) };
        // A reflog that is about to get a line must not wait for all the objects.
        if let Some(mut file) = repository.files.get(&top).filter(|it| it.role(&top) == GitRole::Other).cloned()
            && !file.is_folder()
        {
            if let Ok(Some(dir)) = self.copy.open_git_folder(&repository.folder) {
                self.copy_pieces(&dir, &top, &mut file, None)?;
            }
            return self.store.record_git(GitRecord::Seen(id, top, Some(file)));
        }
        self.preserve_objects(id, &top)
    }

    /// As [`Self::preserve`], for the repositories at or beneath `top`.
    pub fn preserve_repositories(&mut self, top: &RelPath) -> Result<()> {
        let is_beneath = |repository: &Repository| repository.folder.inside().is_some_and(|path| path.is_within(top));
        let ids: Vec<_> = self.store.git.repositories().filter(|(_, it)| is_beneath(it)).map(|(id, _)| id).collect();
        ids.into_iter().try_for_each(|id| self.preserve_objects(id, &RelPath::default()))
    }

    fn preserve_objects(&mut self, id: RepositoryId, top: &RelPath) -> Result<()> {
        const FOR_EVER: Duration = Duration::from_secs(24 * 3600);
        let uncopied = |store: &Store| -> Vec<RelPath> {
            let Some(repository) = store.git.get(id) else { return Vec::new() };
            let beneath = repository.uncopied.range::<RelPath, _>(top..).take_while(|path| path.is_within(top));
            let objects = beneath.filter(|path| GitRole::of(path) == GitRole::Object);
            objects.map(|path| repository.folder.shown_path(path)).collect()
        };
        if uncopied(self.store).is_empty() {
            return Ok(());
        }
        let unfit_bytes = self.copy_bulk(Instant::now() + FOR_EVER)?.unfit_bytes;
        let paths = uncopied(self.store);
        if paths.is_empty() || unfit_bytes == 0 {
            return Ok(());
        }
        Err(HistoryError::WouldLose { paths: PathSample::of(&paths), setting: "MCP_HISTORY_MAX_GIT_BYTES" })
    }
}
