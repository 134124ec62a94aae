//! Telling a rename from a deletion and a new entry. A move over an existing path is a deletion and a modification.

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

/// The files without a copy that were renamed over others: each old path, with the position of the new one's finding.
pub fn uncopied_moves_over(index: &Index, findings: &[Observation]) -> Vec<(RelPath, usize)> {
    let gone = findings.iter().filter(|it| it.entry.is_none()).filter_map(|it| Some((&it.path, index.get(&it.path)?)));
    let gone: HashMap<_, _> = gone.filter(|(_, then)| then.state.is_uncopied_file()).map(|it| (it.1.id, it)).collect();
    let source_of = |finding: &Observation| {
        let now = finding.entry.as_ref()?;
        let (from, then) = gone.get(&now.id)?;
        if is_untouched(then, now) && index.get(&finding.path).is_some() { Some((*from).clone()) } else { None }
    };
    findings.iter().enumerate().filter_map(|(at, finding)| Some((source_of(finding)?, at))).collect()
}

fn is_untouched(then: &IndexEntry, now: &IndexEntry) -> bool {
    let facts = |it: &IndexEntry| (it.id, std::mem::discriminant(&it.state), it.state.size(), it.state.mtime());
    facts(then) == facts(now)
}

/// Spares the reading of the files that went along with a folder: their stamps are as they were.
pub fn reuse_copies(index: &Index, moves: &[Move], findings: &mut [Observation]) {
    let backward = MoveMap::backward(moves);
    let known_before = |path: &RelPath| index.get(&backward.follow(path)?);
    if moves.is_empty() {
        return;
    }
    for Observation { path, entry } in findings {
        if let Some((now, then)) = entry.as_mut().zip(known_before(path))
            && then.stamp != StatDigest::NONE
            && then.stamp == now.stamp
            && then.state.content().is_some()
        {
            now.state = then.state.clone();
        }
    }
}
