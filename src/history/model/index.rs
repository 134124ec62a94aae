//! The workspace as history last saw it. Every change is a difference from this.

use std::collections::{BTreeSet, HashMap};

use super::{
    entry::{IndexEntry, Observation},
    listing::FolderEntries,
};
use crate::tree::{Diff, Entry, RelPath, UntrackedReason};

/// Flat, with one listing for each folder, so that no depth of tree can overflow the stack.
#[derive(Debug, Default)]
pub struct Index {
    root: Option<IndexEntry>,
    listings: HashMap<RelPath, FolderEntries>,
    git_paths: BTreeSet<RelPath>,
    /// The entries inside rebuildable folders. Those folders are not listed, and [`Self::tree`] does not enter them.
    adopted: BTreeSet<RelPath>,
    waiting: WaitingFiles,
}

/// How many files wait for their copy.
#[derive(Debug, Clone, Copy, Default)]
pub struct WaitingFiles {
    pub for_time: u64,
    pub for_room: u64,
}

impl WaitingFiles {
    fn count(&mut self, state: &Entry, step: i64) {
        let counter = match state {
            Entry::File { content: Err(UntrackedReason::Pending), .. } => &mut self.for_time,
            Entry::File { content: Err(UntrackedReason::NoRoom), .. } => &mut self.for_room,
            _ => return,
        };
        *counter = counter.saturating_add_signed(step);
    }
}

impl Index {
    /// Every entry named `.git`, of any kind.
    pub fn git_paths(&self) -> impl Iterator<Item = &RelPath> {
        self.git_paths.iter()
    }

    pub fn adopted(&self) -> &BTreeSet<RelPath> {
        &self.adopted
    }

    pub fn is_adopted(&self, path: &RelPath) -> bool {
        self.adopted.contains(path)
    }

    /// The nearest entry at or above `path` that history leaves alone, and why.
    pub fn skipped_at_or_above(&self, path: &RelPath) -> Option<(RelPath, UntrackedReason)> {
        for each in std::iter::once(path.clone()).chain(path.ancestors()) {
            match self.state(&each) {
                Some(Entry::Skipped(reason)) => return Some((each, *reason)),
                Some(_) if !self.is_adopted(&each) => return None,
                _ => {}
            }
        }
        None
    }

    pub fn waiting(&self) -> WaitingFiles {
        self.waiting
    }

    /// Every folder that holds something, in no order.
    pub fn folders(&self) -> impl Iterator<Item = (&RelPath, &FolderEntries)> {
        self.listings.iter()
    }

    pub fn get(&self, path: &RelPath) -> Option<&IndexEntry> {
        let (parent, name) = path.split();
        if path.is_root() { self.root.as_ref() } else { self.listings.get(parent)?.get(name) }
    }

    pub fn state(&self, path: &RelPath) -> Option<&Entry> {
        self.get(path).map(|entry| &entry.state)
    }

    pub fn listing(&self, folder: &RelPath) -> &FolderEntries {
        static EMPTY: FolderEntries = FolderEntries::new();
        self.listings.get(folder).unwrap_or(&EMPTY)
    }

    /// Every entry, in no order.
    pub fn entries(&self) -> impl Iterator<Item = &IndexEntry> {
        self.root.iter().chain(self.listings.values().flat_map(FolderEntries::values))
    }

    /// `top` and all beneath it, in path order.
    pub fn tree(&self, top: &RelPath) -> impl Iterator<Item = (RelPath, &IndexEntry)> + use<'_> {
        let mut first = self.get(top).map(|entry| (top.clone(), entry));
        let mut open = Vec::new();
        if self.state(top).is_some_and(Entry::is_folder) {
            open.push((top.clone(), self.listing(top).iter()));
        }
        std::iter::from_fn(move || {
            while first.is_none() {
                let (folder, rest) = open.last_mut()?;
                let Some((name, entry)) = rest.next() else {
                    open.pop();
                    continue;
                };
                let path = folder.join(name);
                if entry.state.is_folder() && path != *folder {
                    open.push((path.clone(), self.listing(&path).iter()));
                }
                return Some((path, entry));
            }
            first.take()
        })
    }

    /// What stops being a folder, or a rebuildable one, loses what was beneath it. An entry whose parent is neither
    /// is ignored.
    pub fn set(&mut self, path: &RelPath, entry: Option<IndexEntry>) {
        let keeps_contents = match (self.state(path), entry.as_ref().map(|entry| &entry.state)) {
            (Some(old), Some(new)) => {
                old.may_hold_entries() && new.may_hold_entries() && old.is_folder() == new.is_folder()
            }
            _ => false,
        };
        if !keeps_contents {
            self.forget_beneath(path);
        }
        let Some(parent) = path.parent() else {
            self.root = entry;
            return;
        };
        let Some(holder) = self.state(&parent).filter(|state| state.may_hold_entries()) else { return };
        if entry.is_none() {
            self.adopted.remove(path);
        } else if !holder.is_folder() || self.is_adopted(&parent) {
            self.adopted.insert(path.clone());
        }
        let (name, listing) = (path.split().1, self.listings.entry(parent).or_default());
        let old = match entry {
            Some(entry) => {
                self.waiting.count(&entry.state, 1);
                if name == b".git" {
                    self.git_paths.insert(path.clone());
                }
                listing.insert(name, entry)
            }
            None => {
                self.git_paths.remove(path);
                listing.remove(name)
            }
        };
        if let Some(old) = old {
            self.waiting.count(&old.state, -1);
        }
    }

    fn forget_beneath(&mut self, top: &RelPath) {
        let mut gone: Vec<_> = self.listings.remove_entry(top).into_iter().collect();
        while let Some((folder, listing)) = gone.pop() {
            self.git_paths.remove(&folder.join(b".git"));
            listing.values().for_each(|entry| self.waiting.count(&entry.state, -1));
            if !self.adopted.is_empty() {
                listing.keys().for_each(|name| _ = self.adopted.remove(&folder.join(name)));
            }
            let folders = listing.iter().filter(|(_, entry)| entry.state.may_hold_entries());
            gone.extend(folders.filter_map(|(name, _)| self.listings.remove_entry(&folder.join(name))));
        }
    }

    /// Whether `path`, which has no entry, was really not there, rather than never looked for.
    pub fn knows_absent(&self, path: &RelPath) -> bool {
        let nearest = || path.ancestors().find_map(|folder| self.state(&folder));
        self.root.is_some()
            && !matches!(nearest(), None | Some(Entry::Skipped(_) | Entry::Folder { unlisted: Some(_), .. }))
    }

    /// The changes that `findings` amount to, in path order. `was_absent` judges the paths that have no entry:
    /// seeing something for the first time is not a change.
    pub fn changes(&self, findings: &[Observation], was_absent: impl Fn(&RelPath) -> bool) -> Vec<Diff> {
        let mut diffs = Vec::new();
        // One answer holds for a new folder and all in it, which saves a climb from each entry of a deep tree.
        let mut new_tree: Option<(RelPath, bool)> = None;
        let mut was_absent = |path: &RelPath| match &new_tree {
            Some((top, answer)) if path.is_within(top) => *answer,
            _ => new_tree.insert((path.clone(), was_absent(path))).1,
        };
        for finding in findings {
            let (path, found) = (&finding.path, finding.state());
            match (self.state(path), found) {
                (_, Some(Entry::Skipped(UntrackedReason::Excluded))) | (None, None | Some(Entry::Skipped(_))) => {}
                (None, _) if !was_absent(path) => {}
                (Some(Entry::Skipped(reason)), Some(state)) => {
                    let replaced = matches!(reason, UntrackedReason::Special | UntrackedReason::Rebuildable)
                        && state.mtime().is_some();
                    if replaced && (*reason == UntrackedReason::Special || !state.is_folder()) {
                        diffs.push(Diff { path: path.clone(), before: None, after: Some(state.clone()) });
                    }
                }
                (Some(before), found) if !found.is_some_and(Entry::is_folder) && before.is_folder() => {
                    self.push_loss_of_folder(path, found, &mut diffs);
                }
                (Some(Entry::Skipped(reason)), None) if *reason != UntrackedReason::Rebuildable => {}
                (before, found) => {
                    let after = found.filter(|state| !matches!(state, Entry::Skipped(_)));
                    diffs.push(Diff { path: path.clone(), before: before.cloned(), after: after.cloned() });
                }
            }
        }
        diffs.retain(Diff::is_change);
        diffs.sort_by(|one, other| one.path.cmp(&other.path));
        diffs.dedup_by(|one, other| one.path == other.path);
        diffs
    }

    fn push_loss_of_folder(&self, folder: &RelPath, found: Option<&Entry>, diffs: &mut Vec<Diff>) {
        // A folder that gained a marker may still hold its files, or not. Their copies are kept either way.
        let hidden = found.filter(|state| **state == Entry::Skipped(UntrackedReason::Rebuildable));
        for (path, IndexEntry { state, .. }) in self.tree(folder) {
            let after = match state {
                // Python's cache comes back unasked, and would make most undos of a deletion partial.
                Entry::Skipped(UntrackedReason::Rebuildable) if hidden.is_none() && !path.is_python_cache() => None,
                Entry::Skipped(_) => continue,
                _ if path == *folder => hidden.or(found.filter(|state| !matches!(state, Entry::Skipped(_)))),
                _ => hidden,
            };
            diffs.push(Diff { path, before: Some(state.clone()), after: after.cloned() });
        }
    }
}
