//! Follows each path through a range of changes and their moves, and decides which of the moves go back.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    moves::{MovePlan, swap_subtrees},
    range::{Attribution, ChangeRange, is_killed_undo},
    track::PathTrack,
};
use crate::{
    history::{
        error::Result,
        model::{
            index::Index,
            moves::{Move, MoveMap, besides_moves},
        },
        selection::PathSelection,
        store::{Store, unless_damaged},
    },
    tree::{Diff, Entry, RelPath, differ},
};

/// The changes of a range, read from the store.
pub struct LoadedRange {
    changes: Vec<LoadedChange>,
    /// Whether the record of a change was damaged.
    pub is_incomplete: bool,
}

struct LoadedChange {
    is_taken_back: bool,
    /// Empty unless it is taken back, or is an undo that was killed.
    diffs: Vec<Diff>,
    moves: Vec<(Move, MoveTreatment)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum MoveTreatment {
    /// It goes back as a move.
    Reverse,
    /// It stays, and earlier changes are taken back at the new path.
    Follow,
    /// It counts as a deletion and an addition.
    Ignore,
}

#[derive(Debug, Default)]
pub struct RunRewind {
    /// By the path that each has once the moves have gone back.
    pub tracks: BTreeMap<RelPath, PathTrack>,
    pub moves: MovePlan,
    /// Moves whose old place is taken, and that hold something without a copy: neither end may be touched.
    pub stuck: Vec<Move>,
    /// Whether the selection left a move out.
    pub omits_moves: bool,
}

impl LoadedRange {
    /// The changes of `whose` are those to take back.
    pub fn read(store: &mut Store, range: &ChangeRange, whose: Attribution) -> Result<Self> {
        let mut loaded = Self { changes: Vec::new(), is_incomplete: false };
        let counted = range.0.iter().filter(|(_, attribution)| *attribution != Attribution::Cancelled);
        for (change, attribution) in counted.skip_while(|(_, attribution)| *attribution != whose) {
            let is_taken_back = *attribution == whose;
            let diffs = if is_taken_back || is_killed_undo(change) {
                unless_damaged(store.diffs(change))?
            } else {
                Some(Vec::new())
            };
            loaded.is_incomplete |= diffs.is_none();
            let Some(diffs) = diffs else { continue };
            let moves = unless_damaged(store.moves(change))?.unwrap_or_default();
            let moves = moves.into_iter().map(|each| (each, MoveTreatment::Follow)).collect();
            loaded.changes.push(LoadedChange { is_taken_back, diffs, moves });
        }
        Ok(loaded)
    }

    /// Whether a change to take back touched `top`, or something beneath it.
    pub fn touches(&self, top: &RelPath) -> bool {
        self.changes.iter().any(|change| {
            let next = change.diffs.get(change.diffs.partition_point(|diff| diff.path < *top));
            let ends = change.moves.iter().filter(|_| change.is_taken_back).flat_map(|(it, _)| [&it.from, &it.to]);
            next.map(|diff| &diff.path).into_iter().chain(ends).any(|path| path.is_within(top))
        })
    }

    /// Only the moves that `selection` holds go back. The tracks are those of all paths.
    pub fn rewind(mut self, index: &Index, selection: &PathSelection) -> RunRewind {
        let mut rewind = RunRewind::default();
        if self.changes.iter().any(|change| change.is_taken_back && !change.moves.is_empty()) {
            self.mark_moves_of_new_paths();
            self.plan_moves(index, selection.clone(), &mut rewind);
        }
        let (tracks, mut reversed) = (&mut rewind.tracks, Vec::new());
        // Where somebody else's move has put another file than the tracked one.
        let mut taken_places = HashSet::new();
        for LoadedChange { is_taken_back, diffs, moves } in self.changes {
            let mut followed = Vec::new();
            for (each, treatment) in moves {
                let is_free =
                    || tracks.range::<RelPath, _>(&each.to..).next().is_none_or(|(path, _)| !path.is_within(&each.to));
                // By renaming what a call made, the person has made it their own.
                let is_adopted = || !is_taken_back && tracks.get(&each.from).is_some_and(|it| it.start().is_none());
                let is_another_file = !is_taken_back
                    && (taken_places.remove(&each.from) || tracks.get(&each.from).is_some_and(PathTrack::ends_deleted));
                if treatment == MoveTreatment::Reverse
                    || treatment == MoveTreatment::Follow && is_free() && !is_adopted() && !is_another_file
                {
                    swap_subtrees(tracks, &each);
                    if treatment == MoveTreatment::Reverse {
                        reversed.push(each.clone());
                    }
                    followed.push(each);
                } else if !is_taken_back && tracks.contains_key(&each.to) && !tracks.contains_key(&each.from) {
                    taken_places.insert(each.to);
                }
            }
            for diff in if followed.is_empty() { diffs } else { besides_moves(&diffs, &followed) } {
                if is_taken_back {
                    tracks.entry(diff.path).or_default().push(diff.before, diff.after);
                } else if let Some(track) = tracks.get_mut(&diff.path) {
                    // Taken together with the person's edits, what the undo wrote would look like a conflict.
                    track.push(diff.before.clone(), diff.before);
                    track.push(diff.after.clone(), diff.after);
                }
            }
        }
        for (path, track) in tracks.iter_mut() {
            track.present_path = path.clone();
            track.present = index.state(path).cloned();
        }
        drop_hidden(tracks, index);
        reversed.iter().rev().for_each(|each| swap_subtrees(tracks, each));
        if rewind.moves.net_moves().is_empty() {
            rewind.moves = MovePlan::default();
        }
        rewind
    }

    /// What was made and then moved is simply removed where it is.
    fn mark_moves_of_new_paths(&mut self) {
        let mut made = HashSet::new();
        for change in self.changes.iter_mut().filter(|change| change.is_taken_back) {
            let mut old = Vec::new();
            for (each, treatment) in &mut change.moves {
                if made.contains(&each.from) {
                    *treatment = MoveTreatment::Ignore;
                } else {
                    old.push(each.clone());
                }
            }
            let arrived = MoveMap::backward(&old);
            for diff in &change.diffs {
                if diff.after.is_none() {
                    made.remove(&diff.path);
                } else if diff.before.is_none() && arrived.follow(&diff.path).is_none() {
                    made.insert(diff.path.clone());
                }
            }
            // A new folder that has taken in something old must move back with it.
            for folder in old.iter().flat_map(|each| each.to.ancestors()) {
                made.remove(&folder);
            }
        }
    }

    /// Goes from the newest move to the oldest.
    fn plan_moves(&mut self, index: &Index, mut selection: PathSelection, rewind: &mut RunRewind) {
        // Where others have moved things since, by the path that they left.
        let mut by_others = HashMap::new();
        let moves = self.changes.iter().flat_map(|change| &change.moves);
        let old_places: HashSet<_> = moves.map(|(each, _)| each.from.clone()).collect();
        // The old places that only the changes to take back have filled, with what each held before the later ones.
        let mut refilled: HashMap<RelPath, Option<Option<Entry>>> = HashMap::new();
        for change in self.changes.iter_mut().rev() {
            for diff in change.diffs.iter().filter(|diff| change.is_taken_back && old_places.contains(&diff.path)) {
                let present = || Some(rewind.moves.state(index, &diff.path).cloned());
                let later = refilled.entry(diff.path.clone()).or_insert_with(present);
                *later =
                    later.take().filter(|it| !differ(it.as_ref(), diff.after.as_ref())).map(|_| diff.before.clone());
            }
            for (each, treatment) in std::mem::take(&mut change.moves) {
                let is_refilled = refilled.remove(&each.from).flatten().is_some();
                if !change.is_taken_back {
                    by_others.insert(each.from.clone(), each.to.clone());
                    change.moves.push((each, treatment));
                } else if selection.holds(&each.to) || selection.holds(&each.from) {
                    let is_new = treatment == MoveTreatment::Ignore;
                    let mut parts = rewind.plan_move(index, &each, is_new, is_refilled, &by_others);
                    if is_refilled && !is_new && parts.iter().all(|(part, _)| *part != each) {
                        let deleted = rewind.deleted_entries(index, &each, &change.diffs);
                        parts.extend(deleted.into_iter().map(|part| (part, MoveTreatment::Reverse)));
                    }
                    if parts.iter().any(|(_, treatment)| *treatment == MoveTreatment::Reverse) {
                        selection.add(&each.from);
                    }
                    change.moves.extend(parts);
                } else {
                    rewind.omits_moves = true;
                    change.moves.extend((!selection.passes_through(&each.from)).then_some((each, treatment)));
                }
            }
        }
    }
}

impl RunRewind {
    /// Decides how one rename is undone: whole, by child if its old path is taken, or not at all. `is_new` if the same changes made what was moved, and
    /// `is_refilled` if they alone made whatever is in its old place.
    fn plan_move(
        &mut self,
        index: &Index,
        each: &Move,
        is_new: bool,
        is_refilled: bool,
        by_others: &HashMap<RelPath, RelPath>,
    ) -> Vec<(Move, MoveTreatment)> {
        let whole = |treatment| vec![(each.clone(), treatment)];
        if self.moves.state(index, &each.to).is_none() {
            // There is nothing to rename. What a call has deleted since comes back at the old place.
            let has_left_with_its_folder = each.to.ancestors().any(|folder| by_others.contains_key(&folder));
            return match self.moves.state(index, &each.from) {
                _ if is_new || has_left_with_its_folder => Vec::new(),
                None => whole(MoveTreatment::Reverse),
                Some(_) if by_others.get(&each.to) == Some(&each.from) => whole(MoveTreatment::Follow),
                Some(_) if is_refilled && self.moves.remove_file(index, &each.from) => whole(MoveTreatment::Reverse),
                Some(_) => Vec::new(),
            };
        }
        // Only a rename keeps a repository, a large file or `node_modules` with the files beside it.
        if is_new && !self.moves.lacks_copies(index, &each.to) {
            return Vec::new();
        }
        if self.moves.reverse(index, each) {
            return whole(MoveTreatment::Reverse);
        }
        if let Some(parts) = is_refilled.then(|| self.moves.reverse_over(index, each)).flatten() {
            return parts.into_iter().map(|part| (part, MoveTreatment::Reverse)).collect();
        }
        self.stuck.extend(self.moves.lacks_copies(index, &each.to).then(|| each.clone()));
        Vec::new()
    }

    /// The entries of a moved folder that were deleted since, where a new folder stands in its old place. As moves of
    /// their own, they come back there with the edits that the person made in between.
    fn deleted_entries(&self, index: &Index, folder: &Move, diffs: &[Diff]) -> Vec<Move> {
        if !self.moves.state(index, &folder.from).is_some_and(Entry::is_folder) {
            return Vec::new();
        }
        let beneath = diffs[diffs.partition_point(|diff| diff.path <= folder.from)..]
            .iter()
            .take_while(|diff| diff.path.is_within(&folder.from));
        beneath
            .filter(|diff| diff.before.is_some() && diff.path.split().0 == folder.from.bytes())
            .map(|diff| Move { from: diff.path.clone(), to: folder.to.join(diff.path.split().1) })
            .filter(|part| [&part.from, &part.to].iter().all(|end| self.moves.state(index, end).is_none()))
            .collect()
    }
}

/// Drops the tracks beneath a folder that history no longer looks into. Whether they still exist is not known.
fn drop_hidden(tracks: &mut BTreeMap<RelPath, PathTrack>, index: &Index) {
    let mut hidden: Option<RelPath> = None;
    tracks.retain(|path, track| {
        let is_beneath = hidden.as_ref().is_some_and(|folder| path.is_within(folder));
        if matches!(track.present, Some(Entry::Skipped(_))) {
            hidden = Some(path.clone());
        }
        !is_beneath || index.is_adopted(path)
    });
}
