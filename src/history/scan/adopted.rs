//! Single entries of rebuildable folders. History does not list such a folder, but it adopts what is about to be
//! overwritten or deleted there by hand, and follows that from then on.

use std::io;

use crate::{
    fs::{Dir, FileKind, Stat},
    history::{
        error::Result,
        model::{
            entry::{IndexEntry, Observation},
            index::Index,
            moves::Move,
        },
        store::{JournalRecord, Store},
        working_copy::WorkingCopy,
    },
    tree::{Entry, FileId, RelPath, StatDigest, UntrackedReason, observe, stat_at},
};

/// Puts `top`, which lies in the rebuildable folder `holder`, and all beneath it into the index. It copies nothing.
pub fn adopt(store: &mut Store, copy: WorkingCopy, holder: &RelPath, top: &RelPath) -> Result<()> {
    // The last is taken first, so each folder comes before what it holds.
    let mut ahead = vec![top.clone()];
    ahead.extend(top.ancestors().take_while(|folder| folder != holder));
    while let Some(path) = ahead.pop() {
        let Ok(dir) = path.open_parent(copy.root()) else { continue };
        let Ok(Some(stat)) = dir.stat(path.name()) else { continue };
        if store.index.get(&path).is_none()
            && let Ok(entry) = see(copy, &dir, &path, &stat)
        {
            store.record(JournalRecord::Seen(path.clone(), Some(entry)))?;
        }
        if stat.kind == FileKind::Dir && path.is_within(top) {
            let entries = dir.open_dir(path.name()).and_then(|dir| dir.entries()).unwrap_or_default();
            ahead.extend(entries.iter().map(|(name, _)| path.join(name.as_encoded_bytes())));
        }
    }
    Ok(())
}

/// The adopted entries at or beneath `top` that are `wanted`, and that are not as the index has them.
pub fn examine(
    index: &Index,
    copy: WorkingCopy,
    top: &RelPath,
    is_wanted: impl Fn(&RelPath) -> bool,
) -> Vec<Observation> {
    let mut findings = Vec::new();
    for path in adopted_within(index, top).filter(|path| is_wanted(path)) {
        let Some(known) = index.get(path) else { continue };
        match stat_at(copy.root(), path) {
            Ok(None) => findings.push(Observation::new(path, None)),
            Ok(Some(stat)) if !known.stamp.matches(&stat) => findings.extend(look_at(copy, path)),
            _ => {}
        }
    }
    findings
}

/// Adds to `findings`, which stay in path order, the adopted entries that `moves` took along.
pub fn follow_moves(index: &Index, copy: WorkingCopy, moves: &[Move], findings: &mut Vec<Observation>) {
    let known = findings.len();
    for Move { from, to } in moves {
        let moved = adopted_within(index, from).filter_map(|path| path.rebase(from, to));
        findings.extend(moved.filter(|path| path != to).filter_map(|path| look_at(copy, &path)));
    }
    if findings.len() > known {
        findings.sort_by(|one, other| one.path.cmp(&other.path));
    }
}

fn adopted_within<'a>(index: &'a Index, top: &'a RelPath) -> impl Iterator<Item = &'a RelPath> {
    index.adopted().range::<RelPath, _>(top..).take_while(move |path| path.is_within(top))
}

fn look_at(copy: WorkingCopy, path: &RelPath) -> Option<Observation> {
    let dir = path.open_parent(copy.root()).ok()?;
    let entry = see(copy, &dir, path, &dir.stat(path.name()).ok()??).ok()?;
    Some(Observation { path: path.clone(), entry: Some(entry) })
}

fn see(copy: WorkingCopy, dir: &Dir, path: &RelPath, stat: &Stat) -> io::Result<IndexEntry> {
    let (stamp, id) = (StatDigest::unless_racy(stat, copy.clock.now()), FileId::of(stat));
    Ok(match observe(dir, path.name(), stat)? {
        // Its time and its stamp would pass for those of a folder that has been listed.
        Entry::Folder { mode, .. } => {
            Entry::Folder { mode, mtime: (0, 0), unlisted: Some(UntrackedReason::Rebuildable) }.into()
        }
        state => IndexEntry { state, stamp, id },
    })
}
