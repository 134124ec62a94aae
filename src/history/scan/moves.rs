//! Telling a rename from a deletion and a new entry.

use std::collections::HashMap;

use crate::{
    history::model::{
        entry::{IndexEntry, Observation},
        index::Index,
        moves::{Move, MoveMap, without_nesting},
    },
    tree::{Entry, FileId, RelPath, StatDigest},
};

/// The moves that `findings`, which are in path order, show. They come in the order of their targets.
pub fn find_moves(index: &Index, findings: &[Observation]) -> Vec<Move> {
    let arrivals = || {
        findings
            .iter()
            .filter_map(|it| Some((&it.path, it.entry.as_ref()?)))
            .filter(|(path, _)| index.get(path).is_none())
    };
    if arrivals().next().is_none() {
        return Vec::new();
    }
    // A folder may leave a link in its place, as in `mv app backend; ln -s backend app`.
    let has_left = |finding: &&Observation| match finding.state() {
        Some(Entry::File { .. } | Entry::Link { .. }) => index.state(&finding.path).is_some_and(Entry::is_folder),
        found => found.is_none(),
    };
    let departed = findings.iter().filter(has_left).flat_map(|gone| index.tree(&gone.path));
    let departed: HashMap<_, _> = departed.map(|(path, entry)| (entry.id, (path, entry))).collect();
    let mut moves: Vec<Move> = Vec::new();
    for (to, now) in arrivals().filter(|(_, now)| now.id != FileId::UNKNOWN && !departed.is_empty()) {
        let Some((from, then)) = departed.get(&now.id) else { continue };
        let keeps_a_child = || {
            index.listing(from).iter().any(|(name, then)| {
                let child = to.join(name);
                let found = findings.binary_search_by(|it| it.path.cmp(&child)).ok();
                found.and_then(|at| findings[at].entry.as_ref()).is_some_and(|now| is_untouched(then, now))
            })
        };
        // An inode's number is used again at once, so there must be more to go by.
        let is_same = match (&then.state, &now.state) {
            (Entry::Skipped(reason), _) if reason.moves_whole() => then.state == now.state && !to.is_python_cache(),
            (Entry::Skipped(_), _) => false,
            (Entry::Folder { .. }, Entry::Folder { .. }) => is_untouched(then, now) || keeps_a_child(),
            _ => is_untouched(then, now),
        };
        if is_same && !moves.last().is_some_and(|outer| to.is_within(&outer.to)) {
            moves.push(Move { from: from.clone(), to: to.clone() });
        }
    }
    without_nesting(moves)
}

fn is_untouched(then: &IndexEntry, now: &IndexEntry) -> bool {
    let facts = |it: &IndexEntry| (it.id, std::mem::discriminant(&it.state), it.state.size(), it.state.mtime());
    facts(then) == facts(now)
}

/// Spares the reading of the files that went along with a folder: their stamps are as they were.
pub fn reuse_copies(index: &Index, moves: &[Move], findings: &mut [Observation]) {
    let backward = MoveMap::backward(moves);
    let known_before = |path: &RelPath| index.get(&backward.follow(path)?);
    for Observation { path, entry } in findings.iter_mut().filter(|_| !moves.is_empty()) {
        if let Some((now, then)) = entry.as_mut().zip(known_before(path))
            && then.stamp != StatDigest::NONE
            && then.stamp == now.stamp
            && then.state.content().is_some()
        {
            now.state = then.state.clone();
        }
    }
}
