//! How the moved entries get home: by a rename where the way is free, else a folder entry by entry and a file as a copy.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{
    homes::Homes,
    lineage::{LineageId, Lineages, ROOT},
    moves::MovePlan,
};
use crate::{
    history::model::{index::Index, moves::Move},
    tree::RelPath,
};

/// Each round frees the next name of a chain, as in rotated logs. What is left of a longer chain is copied.
const MAX_PATIENT_ROUNDS: usize = 8;

pub struct Journeys {
    pub plan: MovePlan,
    /// As the plan leaves them.
    pub lineages: Lineages,
    /// What the plan removes to make way.
    pub cleared: Vec<LineageId>,
    /// What no rename takes home. It is written there, and removed where the plan leaves it.
    pub copied: Vec<LineageId>,
    /// What can be neither renamed nor copied.
    pub stranded: Vec<LineageId>,
    pub home_paths: HashMap<LineageId, RelPath>,
    /// What is not home yet, by its home.
    pending: BTreeSet<(RelPath, LineageId)>,
    is_pending: HashSet<LineageId>,
}

impl Journeys {
    pub fn plan(lineages: Lineages, homes: &Homes, index: &Index) -> Self {
        let mut journeys = Self {
            plan: MovePlan::default(),
            cleared: Vec::new(),
            copied: Vec::new(),
            stranded: Vec::new(),
            home_paths: homes.paths().into_iter().map(|(id, path)| (id, path.clone())).collect(),
            pending: BTreeSet::new(),
            is_pending: HashSet::new(),
            lineages,
        };
        for id in journeys.lineages.ids() {
            if journeys.lineages[id].is_away() && journeys.lineages[id].track.present.is_some() {
                journeys.add(id, journeys.home_paths[&id].clone());
            }
        }
        let mut patience = MAX_PATIENT_ROUNDS;
        while !journeys.pending.is_empty() {
            let mut has_progressed = false;
            for (home, id) in journeys.pending.clone() {
                has_progressed |= journeys.rename(id, &home, index);
            }
            patience = patience.saturating_sub(1);
            if !has_progressed || patience == 0 {
                journeys.give_way(has_progressed, index);
                patience = MAX_PATIENT_ROUNDS;
            }
        }
        journeys
    }

    fn add(&mut self, id: LineageId, home: RelPath) {
        self.home_paths.insert(id, home.clone());
        self.pending.insert((home, id));
        self.is_pending.insert(id);
    }

    fn finish(&mut self, id: LineageId, home: &RelPath) {
        self.pending.remove(&(home.clone(), id));
        self.is_pending.remove(&id);
    }

    fn waits_for_a_folder(&self, home: &RelPath) -> bool {
        let next = |folder: &RelPath| self.pending.range((folder.clone(), ROOT)..).next();
        home.ancestors().any(|folder| next(&folder).is_some_and(|(expected, _)| *expected == folder))
    }

    /// Renames `id` to `home`, unless something is in the way or has yet to arrive above it.
    fn rename(&mut self, id: LineageId, home: &RelPath, index: &Index) -> bool {
        if self.waits_for_a_folder(home) {
            return false;
        }
        let present = self.lineages.path(id);
        let way: Vec<_> = std::iter::once(home.clone()).chain(home.ancestors()).collect();
        let mut holders = way.iter().filter_map(|path| self.lineages.find(path));
        if holders.any(|holder| self.is_pending.contains(&holder) && (holder != id || present != *home)) {
            return false;
        }
        if present != *home {
            way.iter().for_each(|path| self.clear(path, index));
            if !self.plan.reverse(index, &Move { from: home.clone(), to: present }) {
                return false;
            }
            self.lineages.relocate(id, home);
        }
        self.finish(id, home);
        true
    }

    /// Removes the file or link at `path`, if the undo would remove it anyway.
    fn clear(&mut self, path: &RelPath, index: &Index) {
        let Some(holder) = self.lineages.find(path) else { return };
        let lineage = &self.lineages[holder];
        if lineage.is_gone() && lineage.track.present.is_some() && self.plan.remove_file(index, path) {
            self.cleared.push(holder);
        }
    }

    /// Gives up the renames that copies can replace. If there are none and nothing moves, it gives up the first.
    fn give_way(&mut self, has_progressed: bool, index: &Index) {
        let mut yielding: Vec<_> =
            self.pending.iter().filter(|(home, _)| !self.waits_for_a_folder(home)).cloned().collect();
        let first = yielding.first().cloned();
        yielding.retain(|(_, id)| !self.plan.lacks_copies(index, &self.lineages.path(*id)));
        if yielding.is_empty() && !has_progressed {
            yielding.extend(first);
        }
        for (home, id) in yielding {
            self.finish(id, &home);
            let lineage = &self.lineages[id];
            if lineage.is_listed_folder() {
                self.lineages.add_all_untouched(id, index);
                for child in self.lineages.present_children(id) {
                    if !self.lineages[child].is_away() {
                        self.add(child, home.join(&self.lineages[child].home.name));
                    }
                }
            } else if self.plan.lacks_copies(index, &self.lineages.path(id)) {
                self.stranded.push(id);
                continue;
            }
            self.copied.push(id);
        }
    }
}
