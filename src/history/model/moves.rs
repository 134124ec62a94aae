//! Renames. They add to a change's diffs, which list both ends in full and are right without them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::tree::{Diff, RelPath};

/// An entry that went, with all beneath it, to a path where there was nothing. The moves of one change never nest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub from: RelPath,
    pub to: RelPath,
}

/// Finds the move that took a path along.
pub struct MoveMap<'a>(BTreeMap<&'a RelPath, &'a RelPath>);

impl<'a> MoveMap<'a> {
    /// From the paths before the moves to those after.
    pub fn forward(moves: &'a [Move]) -> Self {
        Self(moves.iter().map(|each| (&each.from, &each.to)).collect())
    }

    /// From the paths after the moves to those before.
    pub fn backward(moves: &'a [Move]) -> Self {
        Self(moves.iter().map(|each| (&each.to, &each.from)).collect())
    }

    /// `None` if no move concerns `path`.
    pub fn follow(&self, path: &RelPath) -> Option<RelPath> {
        let (old, new) = self.0.range::<&RelPath, _>(..=path).next_back()?;
        path.rebase(old, new)
    }
}

/// What `diffs` did besides `moves`, in path order, under the paths that hold after the moves.
pub fn besides_moves(diffs: &[Diff], moves: &[Move]) -> Vec<Diff> {
    let (forward, mut rest) = (MoveMap::forward(moves), BTreeMap::new());
    for diff in diffs {
        let moved = forward.follow(&diff.path);
        for (path, before, after) in
            [(moved.as_ref().unwrap_or(&diff.path), &diff.before, &None), (&diff.path, &None, &diff.after)]
        {
            let merged =
                rest.entry(path.clone()).or_insert_with(|| Diff { path: path.clone(), before: None, after: None });
            merged.before = merged.before.take().or_else(|| before.clone());
            merged.after = merged.after.take().or_else(|| after.clone());
        }
    }
    rest.into_values().filter(Diff::is_change).collect()
}

/// The moves that amount to `first` and then `second`.
pub fn chain_moves(first: Vec<Move>, second: Vec<Move>) -> Vec<Move> {
    let mut sources: BTreeMap<RelPath, RelPath> = first.into_iter().map(|each| (each.to, each.from)).collect();
    let mut all: Vec<Move> = (second.into_iter())
        .map(|Move { from, to }| Move { from: sources.remove(&from).unwrap_or(from), to })
        .filter(|each| each.from != each.to)
        .collect();
    all.extend(sources.into_iter().map(|(to, from)| Move { from, to }));
    without_nesting(all)
}

/// Of two moves that nest, leaves the inner one to the diffs: the outer one may carry what has no copy.
/// The result is in the order of the targets.
pub fn without_nesting(mut moves: Vec<Move>) -> Vec<Move> {
    let all_ends: HashSet<RelPath> = moves.iter().flat_map(|each| [each.from.clone(), each.to.clone()]).collect();
    moves.sort_by_cached_key(|each| each.from.ancestors().chain(each.to.ancestors()).any(|it| all_ends.contains(&it)));
    let mut ends = DisjointPaths::default();
    moves.retain(|each| ends.insert_pair(&each.from, &each.to));
    moves.sort_by(|one, other| one.to.cmp(&other.to));
    moves
}

/// Paths of which none lies within another.
#[derive(Default)]
pub struct DisjointPaths(BTreeSet<RelPath>);

impl DisjointPaths {
    /// Whether `path` is one of them, lies beneath one, or holds one.
    fn overlaps(&self, path: &RelPath) -> bool {
        self.0.range::<RelPath, _>(..=path).next_back().is_some_and(|above| path.is_within(above))
            || self.0.range::<RelPath, _>(path..).next().is_some_and(|beneath| beneath.is_within(path))
    }

    /// Adds both, or neither if any would overlap.
    pub fn insert_pair(&mut self, one: &RelPath, other: &RelPath) -> bool {
        let fits = !(self.overlaps(one) || self.overlaps(other) || one.is_within(other) || other.is_within(one));
        if fits {
            self.0.extend([one.clone(), other.clone()]);
        }
        fits
    }
}
