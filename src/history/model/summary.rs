//! Short summaries of a change, and of the paths that have no copy. They are stored: fields keep their names.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use super::{
    defaults::is_default,
    moves::{Move, besides_moves},
};
use crate::{
    text::escape::truncate_chars,
    tree::{Diff, DiffKind, Entry, RelPath, UntrackedReason},
};

/// The first few of some paths, and how many there are.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathSample {
    pub count: u64,
    first: Vec<RelPath>,
}

impl PathSample {
    const MAX_PATHS: usize = 5;

    pub fn of(paths: &[RelPath]) -> Self {
        Self { count: paths.len() as u64, first: paths.iter().take(Self::MAX_PATHS).cloned().collect() }
    }

    pub fn add(&mut self, path: &RelPath) {
        self.count += 1;
        if self.first.len() < Self::MAX_PATHS {
            self.first.push(path.clone());
        }
    }

    /// The paths that are kept, as `a.py, b.py`.
    pub fn joined(&self) -> String {
        let names: Vec<_> = self.first.iter().map(|path| truncate_chars(&path.to_string(), 160)).collect();
        names.join(", ")
    }

    /// How many paths are only counted.
    pub fn omitted(&self) -> u64 {
        self.count.saturating_sub(self.first.len() as u64)
    }
}

impl fmt::Display for PathSample {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.joined())?;
        if self.omitted() == 0 { Ok(()) } else { write!(out, " and {} more", self.omitted()) }
    }
}

/// The paths that have no copy, by reason.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UntrackedPaths(BTreeMap<UntrackedReason, PathSample>);

impl UntrackedPaths {
    pub fn add(&mut self, reason: UntrackedReason, path: &RelPath) {
        self.0.entry(reason).or_default().add(path);
    }

    pub fn get(&self, reason: UntrackedReason) -> Option<&PathSample> {
        self.0.get(&reason)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (UntrackedReason, &PathSample)> {
        self.0.iter().map(|(reason, paths)| (*reason, paths))
    }
}

/// The diffs that a reader counts. A folder that came or went with its contents is implied by them.
pub fn visible_diffs(diffs: &[Diff]) -> impl Iterator<Item = (DiffKind, &Diff)> {
    diffs.iter().enumerate().filter_map(|(at, diff)| {
        let is_implied = diff.states().all(Entry::is_folder)
            && diffs.get(at + 1).is_some_and(|next| next.path.is_within(&diff.path) && next.states().all(is_tracked));
        match (&diff.before, &diff.after) {
            _ if !diff.is_change() || !diff.states().all(is_tracked) => None,
            (Some(_), Some(_)) => Some((DiffKind::Modified, diff)),
            _ if is_implied => None,
            (None, _) => Some((DiffKind::Added, diff)),
            (_, None) => Some((DiffKind::Deleted, diff)),
        }
    })
}

fn is_tracked(state: &Entry) -> bool {
    !matches!(state, Entry::Skipped(_))
}

/// What a listing says of a change without reading its diffs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Added, modified and deleted.
    counts: [u64; 3],
    pub names: PathSample,
    #[serde(default, skip_serializing_if = "is_default")]
    pub untracked: UntrackedPaths,
    /// How many entries were moved. What went along with them unchanged is in no other count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved: u64,
    /// The first few.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moves: Vec<Move>,
}

impl Summary {
    pub fn with_moves(diffs: &[Diff], moves: &[Move]) -> Self {
        if moves.is_empty() {
            return Self::of(diffs);
        }
        // A folder that was made for something that moved into it, or was removed after it left, is implied.
        let ends = || moves.iter().flat_map(|each| [&each.from, &each.to]);
        let implied: HashSet<RelPath> = ends().flat_map(RelPath::ancestors).collect();
        let mut rest = besides_moves(diffs, moves);
        rest.retain(|diff| diff.states().count() == 2 || !implied.contains(&diff.path));
        let first = moves.iter().take(PathSample::MAX_PATHS).cloned().collect();
        Self { moved: moves.len() as u64, moves: first, ..Self::of(&rest) }
    }

    pub fn of(diffs: &[Diff]) -> Self {
        let mut summary = Self::default();
        for (kind, diff) in visible_diffs(diffs) {
            summary.counts[kind as usize] += 1;
            summary.names.add(&diff.path);
        }
        let mut hidden: Option<&RelPath> = None;
        for diff in diffs {
            // A folder that was not listed before has lost nothing that history could name.
            let before = if diff.states().any(Entry::is_folder) {
                None
            } else {
                diff.before.as_ref().and_then(Entry::untracked_reason)
            };
            // An undo copies a large file before it replaces it.
            let after = diff.after.as_ref().and_then(Entry::untracked_reason);
            let reason = before.or(after.filter(|reason| *reason != UntrackedReason::TooLarge));
            if let Some(reason) = reason
                && !hidden.is_some_and(|folder| diff.path.is_within(folder))
            {
                summary.untracked.add(reason, &diff.path);
                hidden = (reason == UntrackedReason::Rebuildable).then_some(&diff.path);
            } else if let (Some(Entry::Folder { unlisted: Some(reason), .. }), None) = (&diff.before, &diff.after) {
                summary.untracked.add(*reason, &diff.path);
            }
        }
        summary
    }

    pub fn count(&self, kind: DiffKind) -> u64 {
        self.counts[kind as usize]
    }
}
