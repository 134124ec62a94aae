//! Who wrote each version of a few files.

use super::{
    error::Result,
    git::read_copy,
    model::{change::Change, git::Lifecycle},
    scan,
    session::History,
    store::{Store, unless_damaged},
};
use crate::{
    tree::{Entry, RelPath},
    writers::log::{Place, Root},
};

/// What one change did to a file. A side is `None` if no file was there, or if history has no copy of it.
#[derive(Debug)]
pub struct Revision<T> {
    pub is_by_person: bool,
    pub before: Option<T>,
    pub after: Option<T>,
}

impl History {
    /// Every `.git` in the workspace that the last scan knew of.
    pub fn git_paths(&self) -> Vec<RelPath> {
        let found =
            self.wait_for_session(&mut Vec::new(), |session| Ok(session.store.index.git_paths().cloned().collect()));
        found.unwrap_or_default()
    }

    /// For each of `files`, its changes up to this moment, oldest first, or `None` if they are not recorded. `read`
    /// gets a file's index and one of its versions.
    pub fn revisions<T>(&self, files: &[Place], read: impl Fn(usize, &[u8]) -> T) -> Vec<Option<Vec<Revision<T>>>> {
        let found = self.wait_for_session(&mut Vec::new(), |session| {
            if !session.copy.coverage.policy.automatic {
                return Ok(Vec::new());
            }
            scan::catch_up(session)?;
            let store = &mut *session.store;
            let start = |file| if is_recorded(store, file) { Some(Vec::new()) } else { None };
            let mut all: Vec<_> = files.iter().map(start).collect();
            let changes = store.changes.to_vec();
            for change in changes {
                add_revisions(store, &change, files, &read, &mut all)?;
            }
            Ok(all)
        });
        let mut all = found.unwrap_or_default();
        all.resize_with(files.len(), || None);
        all
    }
}

fn is_recorded(store: &Store, file: &Place) -> bool {
    let is_in_tree = file.root == Root::Workspace && matches!(store.index.state(&file.path), Some(Entry::File { .. }));
    let mut repositories = store.git.repositories().map(|(_, repository)| repository);
    is_in_tree || repositories.any(|it| it.folder.path_of(file).is_some_and(|path| it.files.contains_key(&path)))
}

fn add_revisions<T>(
    store: &mut Store,
    change: &Change,
    files: &[Place],
    read: &impl Fn(usize, &[u8]) -> T,
    all: &mut [Option<Vec<Revision<T>>>],
) -> Result<()> {
    let (diffs, git, is_by_person) = (store.diffs(change)?, store.git_diff(change)?, change.origin.is_by_person());
    for (index, (file, revisions)) in files.iter().zip(all).enumerate() {
        let Some(revisions) = revisions else { continue };
        let mut add = |before: Option<Vec<u8>>, after: Option<Vec<u8>>| {
            let [before, after] = [before, after].map(|bytes| bytes.map(|bytes| read(index, &bytes)));
            revisions.push(Revision { is_by_person, before, after });
        };
        if file.root == Root::Workspace
            && let Ok(at) = diffs.binary_search_by(|diff| diff.path.cmp(&file.path))
        {
            add(content(store, diffs[at].before.as_ref())?, content(store, diffs[at].after.as_ref())?);
        }
        for repository in &git.repositories {
            let Some(path) = repository.folder.path_of(file) else { continue };
            if let Some(item) = repository.items.iter().find(|item| item.path == path) {
                let before = read_copy(&mut store.objects, item.before.as_ref())?;
                add(before, read_copy(&mut store.objects, item.after.as_ref())?);
            } else if repository.lifecycle != Lifecycle::Stayed && !is_by_person {
                add(None, None);
            }
        }
    }
    Ok(())
}

fn content(store: &mut Store, entry: Option<&Entry>) -> Result<Option<Vec<u8>>> {
    match entry.and_then(Entry::content) {
        Some(hash) => unless_damaged(store.objects.read(hash)),
        None => Ok(None),
    }
}
