//! Renames that go back as renames, and the workspace as it will be after them. Nothing here touches the disk.

use std::collections::BTreeMap;

use crate::{
    history::model::{index::Index, moves::Move},
    tree::{Entry, RelPath},
};

/// A folder that a rename needs, until the undo gives it the mode that it had.
pub static PLAIN_FOLDER: Entry = Entry::Folder { mode: 0o755, mtime: (0, 0), unlisted: None };

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MoveStep {
    /// Removes a file or link that stands where a folder is needed.
    Remove(RelPath, Entry),
    MakeFolder(RelPath),
    Rename(Move),
}

/// What will be at a path, and beneath it unless another slot says otherwise.
#[derive(Debug, Clone, PartialEq, Eq)]
enum Slot {
    /// What is at this path now.
    Now(RelPath),
    Absent,
    NewFolder,
}

/// Without steps, it shows the index as it is.
#[derive(Debug, Clone, Default)]
pub struct MovePlan {
    /// In the order in which they are to be done.
    pub steps: Vec<MoveStep>,
    slots: BTreeMap<RelPath, Slot>,
}

impl MovePlan {
    pub fn of_steps(steps: &[MoveStep]) -> Self {
        let mut plan = Self::default();
        steps.iter().for_each(|step| plan.push(step.clone()));
        plan
    }

    /// What will be at `path` after the steps.
    pub fn state<'a>(&self, index: &'a Index, path: &RelPath) -> Option<&'a Entry> {
        if self.slots.is_empty() {
            return index.state(path);
        }
        match self.slot(path) {
            Slot::Now(present) => index.state(&present),
            Slot::Absent => None,
            Slot::NewFolder => Some(&PLAIN_FOLDER),
        }
    }

    /// Where what will be at `path` is now.
    pub fn present_path(&self, path: &RelPath) -> Option<RelPath> {
        if let Slot::Now(present) = self.slot(path) { Some(present) } else { None }
    }

    /// What `folder` will hold after the steps.
    pub fn children(&self, index: &Index, folder: &RelPath) -> Vec<RelPath> {
        let mut paths: Vec<_> = (self.present_path(folder).iter())
            .flat_map(|present| index.listing(present).keys().map(|name| folder.join(name)))
            .collect();
        let beneath =
            self.slots.range::<RelPath, _>(folder..).map(|(path, _)| path).take_while(|path| path.is_within(folder));
        paths.extend(beneath.filter(|path| *path != folder && path.split().0 == folder.bytes()).cloned());
        paths.retain(|path| self.state(index, path).is_some());
        paths.sort_unstable();
        paths.dedup();
        paths
    }

    /// Adds the step that takes `done` back, with the folders that it needs. False if its old place is taken.
    pub fn reverse(&mut self, index: &Index, done: &Move) -> bool {
        let missing: Vec<_> = done.from.ancestors().take_while(|folder| self.state(index, folder).is_none()).collect();
        let footing = done.from.ancestors().nth(missing.len()).and_then(|folder| self.state(index, &folder));
        if self.state(index, &done.from).is_some() || !footing.is_some_and(Entry::is_folder) {
            return false;
        }
        missing.into_iter().rev().for_each(|folder| self.push(MoveStep::MakeFolder(folder)));
        self.push(MoveStep::Rename(Move { from: done.to.clone(), to: done.from.clone() }));
        true
    }

    /// Adds the step that removes the file or link at `path`. False if it is a folder, or has no copy.
    pub fn remove_file(&mut self, index: &Index, path: &RelPath) -> bool {
        let file = self.state(index, path).filter(|state| !state.is_folder() && state.untracked_reason().is_none());
        file.map(|file| self.push(MoveStep::Remove(path.clone(), file.clone()))).is_some()
    }

    /// Whether something that will be at or beneath `top` has no copy, such as a `.git` or a large file.
    pub fn lacks_copies(&self, index: &Index, top: &RelPath) -> bool {
        let mut pending = vec![top.clone()];
        while let Some(path) = pending.pop() {
            match self.state(index, &path) {
                Some(state) if state.untracked_reason().is_some() && !path.is_python_cache() => return true,
                Some(state) if state.is_folder() => pending.extend(self.children(index, &path)),
                _ => {}
            }
        }
        false
    }

    /// Where what is at `present` now will be after the steps.
    pub fn future_path(&self, present: &RelPath) -> RelPath {
        self.steps.iter().fold(present.clone(), |path, step| match step {
            MoveStep::Rename(Move { from, to }) => path.rebase(from, to).unwrap_or(path),
            _ => path,
        })
    }

    fn push(&mut self, step: MoveStep) {
        match &step {
            MoveStep::Remove(path, _) => {
                self.slots.insert(path.clone(), Slot::Absent);
            }
            MoveStep::MakeFolder(folder) => {
                self.slots.insert(folder.clone(), Slot::NewFolder);
            }
            MoveStep::Rename(each) => {
                let moved = self.slot(&each.from);
                swap_subtrees(&mut self.slots, each);
                self.slots.insert(each.to.clone(), moved);
                self.slots.insert(each.from.clone(), Slot::Absent);
            }
        }
        self.steps.push(step);
    }

    /// What the steps amount to: from the present paths to the new ones.
    pub fn net_moves(&self) -> Vec<Move> {
        let moves = self.slots.iter().filter_map(|(path, slot)| {
            let Slot::Now(present) = slot else { return None };
            let with_its_folder = self.present_path(&path.parent()?).map(|folder| folder.join(path.split().1));
            (with_its_folder.as_ref() != Some(present)).then(|| Move { from: present.clone(), to: path.clone() })
        });
        moves.collect()
    }

    fn slot(&self, path: &RelPath) -> Slot {
        if let Some(slot) = self.slots.get(path) {
            return slot.clone();
        }
        let above = path.ancestors().take_while(|_| !self.slots.is_empty());
        match above.filter_map(|folder| self.slots.get_key_value(&folder)).next() {
            Some((folder, Slot::Now(present))) => path.rebase(folder, present).map_or(Slot::Absent, Slot::Now),
            Some(_) => Slot::Absent,
            None => Slot::Now(path.clone()),
        }
    }
}

/// Has the entries at or beneath the two ends of a move change places.
fn swap_subtrees<T>(map: &mut BTreeMap<RelPath, T>, Move { from, to }: &Move) {
    let mut moved = Vec::new();
    for (old, new) in [(from, to), (to, from)] {
        let paths: Vec<_> = map
            .range::<RelPath, _>(old..)
            .map(|(path, _)| path)
            .take_while(|path| path.is_within(old))
            .cloned()
            .collect();
        moved.extend(paths.iter().filter_map(|path| path.rebase(old, new).zip(map.remove(path))));
    }
    map.extend(moved);
}
