//! Follows each entry through renames. An entry's place is a folder and a name, so it goes along with its folder.

use std::{collections::BTreeMap, os::unix::ffi::OsStrExt};

use super::track::{Fate, PathTrack};
use crate::{
    history::model::index::Index,
    tree::{Entry, RelPath},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LineageId(usize);

pub const ROOT: LineageId = LineageId(0);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub folder: LineageId,
    pub name: Vec<u8>,
}

/// One entry over time. What is deleted and made again under the same name continues it.
#[derive(Debug, Clone)]
pub struct Lineage {
    /// Where it is, or where it was when it was deleted.
    pub place: Place,
    /// Where it would be without the changes that are taken back.
    pub home: Place,
    pub track: PathTrack,
    /// False if another entry has been moved to its name, or to that of a folder above it.
    is_reachable: bool,
    /// By name. Of several that were moved to one name, the last has it, until it leaves again.
    children: BTreeMap<Vec<u8>, Vec<LineageId>>,
}

impl Lineage {
    pub fn is_away(&self) -> bool {
        self.place != self.home
    }

    pub fn is_listed_folder(&self) -> bool {
        self.track.present.as_ref().is_some_and(|it| it.is_folder() && it.untracked_reason().is_none())
    }

    pub fn is_gone(&self) -> bool {
        self.track.fate() == Fate::Exactly(None)
    }
}

/// Holds only the entries that were asked for, and the folders above them.
#[derive(Debug, Clone)]
pub struct Lineages(Vec<Lineage>);

impl Lineages {
    pub fn new() -> Self {
        let mut all = Self(Vec::new());
        all.add(Place { folder: ROOT, name: Vec::new() });
        all
    }

    pub fn ids(&self) -> impl Iterator<Item = LineageId> + use<> {
        (0..self.0.len()).map(LineageId)
    }

    /// The entry that has `path` at this point.
    pub fn at(&mut self, path: &RelPath) -> LineageId {
        names_of(path).fold(ROOT, |folder, name| {
            self.child(folder, name).unwrap_or_else(|| self.add(Place { folder, name: name.to_vec() }))
        })
    }

    /// As [`Self::at`], if it has been asked for before.
    pub fn find(&self, path: &RelPath) -> Option<LineageId> {
        names_of(path).try_fold(ROOT, |folder, name| self.child(folder, name))
    }

    pub fn path(&self, id: LineageId) -> RelPath {
        let upwards = std::iter::successors(Some(id), |id| Some(self[*id].place.folder)).take_while(|id| *id != ROOT);
        let upwards: Vec<_> = upwards.collect();
        upwards.iter().rev().fold(RelPath::default(), |path, id| path.join(&self[*id].place.name))
    }

    /// `top` and all that is known beneath it, each folder before what it holds.
    pub fn tree(&self, top: LineageId) -> Vec<LineageId> {
        let (mut found, mut next) = (vec![top], 0);
        while let Some(id) = found.get(next).copied() {
            found.extend(self[id].children.values().flatten());
            next += 1;
        }
        found
    }

    /// Puts `id` at `to`, which must not lie within it. Its home stays.
    pub fn relocate(&mut self, id: LineageId, to: &RelPath) {
        let place = Place { folder: self.at(&to.parent().unwrap_or_default()), name: to.split().1.to_vec() };
        self[place.folder].children.entry(place.name.clone()).or_default().push(id);
        let left = std::mem::replace(&mut self[id].place, place);
        if let Some(holders) = self[left.folder].children.get_mut(&left.name) {
            holders.retain(|holder| *holder != id);
        }
    }

    /// Whatever is made in its place from now on is another entry, and does not follow it home.
    pub fn give_up_name(&mut self, id: LineageId) {
        self.add(self[id].place.clone());
    }

    /// Gives each track its present. Call it once all changes have been followed.
    pub fn look_up(&mut self, index: &Index) {
        for id in self.tree(ROOT) {
            self[id].children.retain(|_, holders| !holders.is_empty());
            self.look_up_one(id, index);
        }
    }

    /// Adds the entry that `folder` holds under `name` now, unless it is known already or there is none.
    pub fn add_untouched(&mut self, folder: LineageId, name: &[u8], index: &Index) -> Option<LineageId> {
        if !self[folder].is_listed_folder() || self[folder].children.contains_key(name) {
            return None;
        }
        index.state(&self[folder].track.present_path.join(name))?;
        let id = self.add(Place { folder, name: name.to_vec() });
        self.look_up_one(id, index);
        Some(id)
    }

    /// Adds all that `folder` holds now and that is not known yet.
    pub fn add_all_untouched(&mut self, folder: LineageId, index: &Index) -> Vec<LineageId> {
        let names = index.listing(&self[folder].track.present_path).keys();
        names.filter_map(|name| self.add_untouched(folder, name, index)).collect()
    }

    /// The entries in `folder` that exist now.
    pub fn present_children(&self, folder: LineageId) -> Vec<LineageId> {
        let holders = self[folder].children.values().flatten().copied();
        holders.filter(|id| self[*id].track.present.is_some()).collect()
    }

    fn look_up_one(&mut self, id: LineageId, index: &Index) {
        let Place { folder, name } = &self[id].place;
        let (path, is_reachable) = if id == ROOT {
            (RelPath::default(), true)
        } else {
            let has_its_name = self.child(*folder, name) == Some(id);
            (self[*folder].track.present_path.join(name), self[*folder].is_reachable && has_its_name)
        };
        let present: Option<&Entry> = if is_reachable { index.state(&path) } else { None };
        let lineage = &mut self[id];
        (lineage.track.present, lineage.track.present_path) = (present.cloned(), path);
        lineage.is_reachable = is_reachable;
    }

    fn child(&self, folder: LineageId, name: &[u8]) -> Option<LineageId> {
        self[folder].children.get(name)?.last().copied()
    }

    fn add(&mut self, place: Place) -> LineageId {
        let id = LineageId(self.0.len());
        if id != ROOT {
            self[place.folder].children.entry(place.name.clone()).or_default().push(id);
        }
        let (home, track, children) = (place.clone(), PathTrack::default(), BTreeMap::new());
        self.0.push(Lineage { place, home, track, is_reachable: false, children });
        id
    }
}

/// A forged path from `/` keeps that as its first name, so that it is refused like any other that leads outside.
fn names_of(path: &RelPath) -> impl Iterator<Item = &[u8]> {
    path.as_path().iter().map(OsStrExt::as_bytes)
}

impl std::ops::Index<LineageId> for Lineages {
    type Output = Lineage;

    fn index(&self, id: LineageId) -> &Lineage {
        &self.0[id.0]
    }
}

impl std::ops::IndexMut<LineageId> for Lineages {
    fn index_mut(&mut self, id: LineageId) -> &mut Lineage {
        &mut self.0[id.0]
    }
}
