//! Follows each entry through a range of changes, and says what each path would hold without those that are taken back.

use std::collections::{BTreeMap, HashSet};

use super::{
    homes::{self, Homes},
    journeys::Journeys,
    lineage::{LineageId, Lineages},
    moves::MovePlan,
    range::{Attribution, ChangeRange, is_killed_undo},
    track::PathTrack,
};
use crate::{
    history::{
        error::Result,
        model::{
            index::Index,
            moves::{Move, besides_moves},
        },
        selection::PathSelection,
        store::{Store, unless_damaged},
    },
    tree::{Diff, Entry, RelPath},
};

/// The changes of a range, read from the store.
pub struct LoadedRange {
    pub changes: Vec<LoadedChange>,
    /// Whether the record of a change was damaged.
    pub is_incomplete: bool,
}

pub struct LoadedChange {
    /// Its position in the range.
    pub at: usize,
    pub is_taken_back: bool,
    /// Empty unless it is taken back, or is an undo that was killed.
    pub diffs: Vec<Diff>,
    pub moves: Vec<Move>,
}

#[derive(Debug, Default)]
pub struct RunRewind {
    /// By the path that each is to have.
    pub tracks: BTreeMap<RelPath, PathTrack>,
    /// The renames, which are done first.
    pub moves: MovePlan,
    /// The files that these remove to make way, by their present paths.
    pub cleared: Vec<(RelPath, Entry)>,
    /// What goes back as a copy, from where the renames leave it. It stays there unless the copy is written.
    pub copied: Vec<Move>,
    /// Moves that stay, because their old place is taken.
    pub stuck: Vec<Move>,
    /// Where something deleted would come back, if somebody else had not put another entry there.
    pub taken: Vec<RelPath>,
    /// Whether the selection left a move out.
    pub omits_moves: bool,
}

impl LoadedRange {
    /// The changes of `whose` are those to take back.
    pub fn read(store: &mut Store, range: &ChangeRange, whose: Attribution) -> Result<Self> {
        let mut loaded = Self { changes: Vec::new(), is_incomplete: false };
        let counted = range.0.iter().enumerate().filter(|(_, (_, attribution))| *attribution != Attribution::Cancelled);
        for (at, (change, attribution)) in counted.skip_while(|(_, (_, attribution))| *attribution != whose) {
            let is_taken_back = *attribution == whose;
            let diffs = if is_taken_back || is_killed_undo(change) {
                unless_damaged(store.diffs(change))?
            } else {
                Some(Vec::new())
            };
            loaded.is_incomplete |= diffs.is_none();
            let Some(diffs) = diffs else { continue };
            let moves = unless_damaged(store.moves(change))?.unwrap_or_default();
            loaded.changes.push(LoadedChange { at, is_taken_back, diffs, moves });
        }
        Ok(loaded)
    }

    /// Whether a change to take back touched `top`, or something beneath it.
    pub fn touches(&self, top: &RelPath) -> bool {
        self.changes.iter().any(|change| {
            let next = change.diffs.get(change.diffs.partition_point(|diff| diff.path < *top));
            let moves = if change.is_taken_back { &change.moves[..] } else { &[] };
            let ends = moves.iter().flat_map(|it| [&it.from, &it.to]);
            next.map(|diff| &diff.path).into_iter().chain(ends).any(|path| path.is_within(top))
        })
    }

    /// Only the moves that `selection` holds go back. The tracks are those of all paths.
    pub fn rewind(self, index: &Index, selection: &PathSelection) -> RunRewind {
        let mut rewind = RunRewind::default();
        let mut lineages = Lineages::new();
        for mut change in self.changes {
            if change.is_taken_back {
                // A part that is chosen from a folder's old place comes back as a copy, and the folder stays.
                let count = change.moves.len();
                change.moves.retain(|it| {
                    selection.holds(&it.from) || selection.holds(&it.to) || !selection.passes_through(&it.from)
                });
                rewind.omits_moves |= change.moves.len() < count;
            }
            change.replay(&mut lineages);
        }
        lineages.look_up(index);
        rewind.omits_moves |= keep_in_place(&mut lineages, index, selection);
        loop {
            let homes = Homes::assign(&mut lineages, index, &mut rewind.stuck);
            let journeys = Journeys::plan(lineages.clone(), &homes, index);
            let stranded = journeys.stranded.first().map(|id| &journeys.lineages[*id].track.present_path);
            let Some(id) = stranded.and_then(|path| moved_at_or_above(&lineages, path)) else {
                rewind.take_in(homes, journeys);
                drop_hidden(&mut rewind.tracks, index);
                return rewind;
            };
            let to = lineages[id].track.present_path.clone();
            rewind.stuck.push(Move { from: journeys.home_paths[&id].clone(), to });
            lineages[id].home = lineages[id].place.clone();
        }
    }
}

impl LoadedChange {
    fn replay(self, lineages: &mut Lineages) {
        let mut followed = Vec::new();
        for each in self.moves {
            if self.is_taken_back {
                let id = lineages.at(&each.from);
                lineages.relocate(id, &each.to);
                followed.push(each);
            } else if follow_anothers_move(lineages, &each) {
                followed.push(each);
            }
        }
        let mut ended = Vec::new();
        for diff in if followed.is_empty() { self.diffs } else { besides_moves(&self.diffs, &followed) } {
            if self.is_taken_back {
                let id = lineages.at(&diff.path);
                if diff.after.is_none() && lineages[id].is_away() {
                    ended.push(id);
                }
                lineages[id].track.push(diff.before, diff.after);
            } else if let Some(id) = lineages.find(&diff.path).filter(|id| lineages[*id].track.is_changed()) {
                // Taken together with the person's edits, what the undo wrote would look like a conflict.
                lineages[id].track.push(diff.before.clone(), diff.before);
                lineages[id].track.push(diff.after.clone(), diff.after);
            }
        }
        ended.into_iter().for_each(|id| lineages.give_up_name(id));
    }
}

/// A move that stays gives its entry a new home. False if it moved nothing that is followed.
fn follow_anothers_move(lineages: &mut Lineages, each: &Move) -> bool {
    let Some(id) = lineages.find(&each.from).filter(|id| !lineages[*id].track.ends_deleted()) else { return false };
    lineages.relocate(id, &each.to);
    lineages[id].home = lineages[id].place.clone();
    // By renaming what a call made, the person has made it their own.
    if lineages[id].track.is_new() {
        for id in lineages.tree(id) {
            if lineages[id].track.is_new() {
                lineages[id].track = PathTrack::default();
            }
        }
    }
    true
}

/// Spares the moves that are needless or not selected. True if there was one of the latter.
fn keep_in_place(lineages: &mut Lineages, index: &Index, selection: &PathSelection) -> bool {
    for id in lineages.ids() {
        let lineage = &lineages[id];
        // What was made and then moved is removed where it is. Only a rename keeps what has no copy with its old name.
        let lacks_copies = || MovePlan::default().lacks_copies(index, &lineage.track.present_path);
        if lineage.is_away() && lineage.track.is_new() && !lacks_copies() {
            lineages[id].home = lineage.place.clone();
        }
    }
    if selection.is_everything() {
        return false;
    }
    let mut omits_moves = false;
    for (home, owners) in Homes::of(lineages, index).0 {
        for id in owners {
            let lineage = &mut lineages[id];
            if lineage.is_away() && !selection.holds(&home) && !selection.holds(&lineage.track.present_path) {
                lineage.home = lineage.place.clone();
                omits_moves = true;
            }
        }
    }
    omits_moves
}

fn moved_at_or_above(lineages: &Lineages, path: &RelPath) -> Option<LineageId> {
    let nearest = std::iter::once(path.clone()).chain(path.ancestors()).find_map(|each| lineages.find(&each))?;
    homes::mover(lineages, nearest)
}

impl RunRewind {
    /// Gives each path the track of the entry that it is to hold.
    fn take_in(&mut self, homes: Homes, journeys: Journeys) {
        let Journeys { plan, mut lineages, cleared, copied, home_paths, .. } = journeys;
        let present = |id: &LineageId| {
            let track = &lineages[*id].track;
            Some((track.present_path.clone(), track.present.clone()?))
        };
        self.cleared = cleared.iter().filter_map(present).collect();
        let mut owners = homes.0;
        let mut removals = Vec::new();
        let cleared: HashSet<_> = cleared.into_iter().collect();
        for id in copied.into_iter().filter(|id| !cleared.contains(id)) {
            let (from, to) = (lineages.path(id), home_paths[&id].clone());
            let rivals = owners.entry(to.clone()).or_default();
            if !rivals.contains(&id) {
                rivals.push(id);
            }
            lineages[id].track.is_copied = true;
            removals.push((from.clone(), lineages[id].track.removal()));
            if !lineages[id].is_listed_folder() {
                self.copied.push(Move { from, to });
            }
        }
        for (path, rivals) in owners {
            let kept = homes::kept(&lineages, &rivals);
            if kept.iter().skip(1).any(|other| !homes::can_share(&lineages, kept[0], *other)) {
                self.taken.push(path);
                continue;
            }
            let is_copied = rivals.iter().any(|id| lineages[*id].track.is_copied);
            let candidates = if kept.is_empty() { &rivals } else { &kept };
            let rank = |id: &&LineageId| (lineages[**id].track.is_changed(), lineages[**id].track.present.is_some());
            let Some(chosen) = candidates.iter().max_by_key(rank).copied() else { continue };
            let mut track = std::mem::take(&mut lineages[chosen].track);
            track.is_copied = is_copied;
            if track.is_changed() || is_copied || rivals.len() > 1 {
                self.tracks.insert(path, track.or_unchanged());
            }
        }
        for (path, removal) in removals {
            self.tracks.entry(path).or_insert(removal).is_copied = true;
        }
        if !plan.net_moves().is_empty() || !self.cleared.is_empty() {
            self.moves = plan;
        }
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
