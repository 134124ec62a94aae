//! Writing the index down as a snapshot's trees, and reading them back.

use std::collections::HashMap;

use super::Store;
use crate::{
    fs::file_time,
    history::{
        error::{HistoryError, Result},
        model::{
            change::{is_id, new_id},
            snapshot::{Snapshot, Tree, TreeItem},
            summary::UntrackedPaths,
        },
        selection::PathSelection,
    },
    text::escape::truncate_chars,
    tree::{Entry, RelPath, UntrackedReason},
};

impl Store {
    pub fn snapshot(&self, id: &str) -> Result<&Snapshot> {
        let found = self.snapshots.iter().find(|snapshot| is_id(&snapshot.id, id));
        found.ok_or_else(|| HistoryError::NoSuchSnapshot(truncate_chars(id, 40)))
    }

    /// Stores the index's trees. The caller records the result.
    pub fn take_snapshot(&mut self, description: String) -> Result<Snapshot> {
        let (mut files, mut bytes, mut untracked, mut folders) = (0, 0, UntrackedPaths::default(), Vec::new());
        // The index remembers what an unreadable folder held, but cannot vouch for it.
        let mut unlisted: Option<RelPath> = None;
        for (path, entry) in self.index.tree(&RelPath::default()) {
            match entry.state.untracked_reason() {
                _ if unlisted.as_ref().is_some_and(|folder| path.is_within(folder)) => {}
                Some(reason) if reason.is_shortfall() => {
                    untracked.add(reason, &path);
                    unlisted = Some(path);
                }
                Some(_) => {}
                None if entry.state.is_folder() => folders.push(path),
                None => (files, bytes) = (files + 1, bytes + entry.state.size()),
            }
        }
        if let Some(names) = untracked.get(UntrackedReason::NoRoom) {
            return Err(HistoryError::NoRoomFor(names.clone()));
        }
        let mut trees = HashMap::new();
        for folder in folders.into_iter().rev() {
            let items = self.index.listing(&folder).iter().map(|(name, entry)| {
                let beneath = entry.state.is_folder().then(|| trees.remove(&folder.join(name))).flatten();
                TreeItem { name: name.into(), state: entry.state.clone(), beneath }
            });
            let tree = self.objects.put_value(&items.collect::<Tree>())?;
            trees.insert(folder, tree);
        }
        let root = RelPath::default();
        let state = self.index.state(&root).ok_or(HistoryError::Damaged)?.clone();
        let tree =
            self.objects.put_value(&vec![TreeItem { name: Box::default(), state, beneath: trees.remove(&root) }])?;
        let (id, serial, now) = (new_id("snap"), self.next_serial(), self.clock.now());
        let (time, nanoseconds) = (now.into(), file_time(now).1);
        Ok(Snapshot { id, serial, time, nanoseconds, description, files, bytes, untracked, tree, git: None })
    }

    /// What `snapshot` holds of `selection`, and the folders above that, in path order.
    pub fn contents(&mut self, snapshot: &Snapshot, selection: &PathSelection) -> Result<Vec<(RelPath, Entry)>> {
        let (mut contents, mut pending) = (Vec::new(), vec![(None, snapshot.tree)]);
        while let Some((folder, tree)) = pending.pop() {
            for TreeItem { name, state, beneath } in self.objects.read_value::<Tree>(tree)? {
                let path = folder.as_ref().map_or_else(RelPath::default, |folder: &RelPath| folder.join(&name));
                if selection.holds(&path) || selection.passes_through(&path) {
                    pending.extend(beneath.map(|tree| (Some(path.clone()), tree)));
                    contents.push((path, state));
                }
            }
        }
        contents.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        Ok(contents)
    }
}
