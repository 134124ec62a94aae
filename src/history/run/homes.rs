//! Which entries each path would hold without the changes. Two that want one path are a conflict.

use std::collections::{BTreeMap, HashMap};

use super::{
    lineage::{LineageId, Lineages, ROOT},
    track::Fate,
};
use crate::{
    history::model::{index::Index, moves::Move},
    tree::{Entry, RelPath, differ},
};

/// By path, the entries whose home it is.
pub struct Homes(pub BTreeMap<RelPath, Vec<LineageId>>);

impl Homes {
    /// Leaves each entry where it is whose home somebody else has taken, and adds its move to `stuck`.
    pub fn assign(lineages: &mut Lineages, index: &Index, stuck: &mut Vec<Move>) -> Self {
        loop {
            let homes = Self::of(lineages, index);
            let paths = homes.paths();
            let mut staying: Vec<_> = homes.0.values().flat_map(|rivals| turned_away(lineages, rivals)).collect();
            // These are each other's folders, as when the person has moved a folder into what a call took out of it.
            staying.extend(lineages.ids().filter(|id| lineages[*id].is_away() && !paths.contains_key(id)));
            if staying.is_empty() {
                return homes;
            }
            staying.sort_unstable();
            staying.dedup();
            for id in staying {
                let lineage = &lineages[id];
                let old_place = || lineages[lineage.home.folder].track.present_path.join(&lineage.home.name);
                let from = paths.get(&id).map_or_else(old_place, |path| (*path).clone());
                stuck.push(Move { from, to: lineage.track.present_path.clone() });
                lineages[id].home = lineages[id].place.clone();
            }
        }
    }

    pub fn of(lineages: &mut Lineages, index: &Index) -> Self {
        let mut by_folder: HashMap<LineageId, Vec<LineageId>> = HashMap::new();
        for id in lineages.ids().filter(|id| *id != ROOT) {
            by_folder.entry(lineages[id].home.folder).or_default().push(id);
        }
        let (mut homes, mut pending) = (BTreeMap::new(), vec![(RelPath::default(), vec![ROOT])]);
        while let Some((path, owners)) = pending.pop() {
            let mut children: Vec<_> = owners.iter().filter_map(|id| by_folder.remove(id)).flatten().collect();
            let folders: Vec<_> = owners.iter().copied().filter(|id| lineages[*id].is_listed_folder()).collect();
            // What no change has touched can still be in the way.
            if let [folder] = folders[..] {
                let names: Vec<_> = children.iter().map(|id| lineages[*id].home.name.clone()).collect();
                children.extend(names.iter().filter_map(|name| lineages.add_untouched(folder, name, index)));
            } else {
                children.extend(folders.iter().flat_map(|folder| lineages.add_all_untouched(*folder, index)));
            }
            let mut by_name: BTreeMap<&[u8], Vec<LineageId>> = BTreeMap::new();
            for id in children {
                by_name.entry(&lineages[id].home.name).or_default().push(id);
            }
            pending.extend(by_name.into_iter().map(|(name, owners)| (path.join(name), owners)));
            homes.insert(path, owners);
        }
        Self(homes)
    }

    pub fn paths(&self) -> HashMap<LineageId, &RelPath> {
        self.0.iter().flat_map(|(path, owners)| owners.iter().map(move |id| (*id, path))).collect()
    }
}

/// Those of `rivals` that an undo keeps. One that never left comes first, then the others that exist now.
pub fn kept(lineages: &Lineages, rivals: &[LineageId]) -> Vec<LineageId> {
    let mut kept: Vec<_> = rivals.iter().copied().filter(|id| !lineages[*id].is_gone()).collect();
    if kept.len() > 1 {
        kept.sort_by_key(|id| (lineages[*id].track.present.is_none(), mover(lineages, *id).is_some()));
    }
    kept
}

/// Whether two entries can become one: folders can, and files that are alike.
pub fn can_share(lineages: &Lineages, one: LineageId, other: LineageId) -> bool {
    let is_folder = |id: LineageId| match lineages[id].track.fate() {
        Fate::Exactly(entry) => entry.is_some_and(|it| it.is_folder() && it.untracked_reason().is_none()),
        Fate::Merged => lineages[id].is_listed_folder(),
    };
    match (lineages[one].track.fate(), lineages[other].track.fate()) {
        _ if is_folder(one) && is_folder(other) => true,
        (Fate::Exactly(one), Fate::Exactly(other)) => {
            !differ(one, other) && one.and_then(Entry::untracked_reason).is_none()
        }
        _ => false,
    }
}

/// The moved entries that cannot go home, because they or what they hold would replace another of `rivals`.
fn turned_away(lineages: &Lineages, rivals: &[LineageId]) -> Vec<LineageId> {
    let kept = kept(lineages, rivals);
    let Some((first, others)) = kept.split_first() else { return Vec::new() };
    let losers =
        others.iter().filter(|id| lineages[**id].track.present.is_some() && !can_share(lineages, *first, **id));
    losers.filter_map(|id| mover(lineages, *id)).collect()
}

/// The entry itself or the nearest folder above it, if that has to move.
pub fn mover(lineages: &Lineages, id: LineageId) -> Option<LineageId> {
    let upwards = std::iter::successors(Some(id), |id| Some(lineages[*id].place.folder));
    upwards.take_while(|id| *id != ROOT).find(|id| lineages[*id].is_away())
}
