//! What git's index held before calls changed it.

use std::{collections::BTreeMap, io};

use gix_hash::ObjectId;

use super::trail::Trail;
use crate::{
    history::{
        error::Result,
        git::{hash_kind_of, read_copy},
        run::range::{Attribution, ChangeRange},
        store::Store,
    },
    workspace::git::{IndexReader, TreeEntry},
};

const MAX_PATH_BYTES: usize = 4096;

/// One path as the person had it staged.
#[derive(Debug, Clone, Copy)]
pub struct StagedBefore {
    /// What was checked out at the time.
    pub head: Option<ObjectId>,
    /// `None` if calls have left the entry as it was, and only committed it.
    pub replaced: Option<ReplacedEntry>,
}

#[derive(Debug, Clone, Copy)]
pub struct ReplacedEntry {
    pub entry: Option<TreeEntry>,
    /// Whether calls have taken it out of the index.
    pub is_removed: bool,
}

/// By its path in the work tree, each entry that calls were the last to change or commit. None if an index cannot be
/// read.
pub fn staged_before(
    store: &mut Store,
    trail: &mut Trail,
    range: &ChangeRange,
) -> Result<BTreeMap<Vec<u8>, StagedBefore>> {
    let mut staged = BTreeMap::new();
    let Some(repository) = store.git.get(trail.id) else { return Ok(staged) };
    let id_bytes = hash_kind_of(&mut store.objects, &repository.files)?.len_in_bytes();
    for step in &trail.steps {
        let whose = range.0[step.at].1;
        let first = StagedBefore { head: step.before.commit, replaced: None };
        if let (Attribution::Call, Some(tip)) = (whose, step.after.commit.filter(|it| Some(*it) != first.head)) {
            for change in trail.graph.changes(first.head, tip) {
                staged.entry(change.path).or_insert(first);
            }
        }
        let Some(index) = &step.index else { continue };
        if whose == Attribution::Cancelled || (whose != Attribution::Call && staged.is_empty()) {
            continue;
        }
        let mut read =
            |file| -> Result<_> { Ok(read_copy(&mut store.objects, file)?.and_then(|it| entries(&it, id_bytes))) };
        let Some((before, after)) = read(index.before.as_ref())?.zip(read(index.after.as_ref())?) else {
            return Ok(BTreeMap::new());
        };
        for path in before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path)) {
            if whose == Attribution::Call {
                let replaced = &mut staged.entry(path.clone()).or_insert(first).replaced;
                let entry = replaced.map_or(before.get(path).copied(), |earlier| earlier.entry);
                *replaced = Some(ReplacedEntry { entry, is_removed: !after.contains_key(path) });
            } else {
                staged.remove(path);
            }
        }
    }
    Ok(staged)
}

/// `None` also for a split or a sparse index, which does not list every file.
fn entries(index: &[u8], id_bytes: usize) -> Option<BTreeMap<Vec<u8>, TreeEntry>> {
    let mut entries = BTreeMap::new();
    let Some(without_checksum) = index.len().checked_sub(id_bytes) else { return Some(entries) };
    let mut reader = IndexReader::new(&index[..without_checksum], id_bytes, MAX_PATH_BYTES).ok()?;
    while let Some(entry) = reader.next_entry().ok()? {
        entries.insert(entry.path.clone(), TreeEntry { mode: entry.mode, id: entry.id[..].try_into().ok()? });
    }
    while let Some((name, mut data)) = reader.next_extension().ok()? {
        if matches!(&name, b"link" | b"sdir") {
            return None;
        }
        io::copy(&mut data, &mut io::sink()).ok()?;
    }
    Some(entries)
}
