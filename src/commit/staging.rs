//! The person's index after the commit: the new commit, with what they had staged on top.

use std::{thread, time::Duration, time::SystemTime};

use gix_hash::ObjectId;

use super::{
    error::Result,
    objects::{Entries, Objects},
};
use crate::{
    history::{CommitBasis, History},
    tree::Hash,
    workspace::git::TreeEntry,
};

/// An editor that has noticed the commit may hold the index for a moment.
const ATTEMPTS: usize = 20;
const PAUSE: Duration = Duration::from_millis(100);

/// `HEAD` has gone from `old` to `new`.
pub fn update_index(
    history: &History,
    basis: &CommitBasis,
    objects: &mut Objects,
    old: Option<ObjectId>,
    new: Option<ObjectId>,
) -> Result<()> {
    let mut entries = Entries::new();
    for (path, present) in objects.staged_against(new)? {
        let before = basis.staged.get(&path);
        let head = before.map_or(old, |before| before.head);
        let staged = before.and_then(|before| before.replaced).map_or(present, |replaced| replaced.entry);
        let (base, committed) = (objects.entry(head, &path)?, objects.entry(new, &path)?);
        let mut merged = objects.merge([base, committed, staged])?;
        if !merged.is_clean && is_left_by_a_call(history, objects, &path, staged)? {
            merged.entry = committed;
        }
        if merged.entry != present {
            entries.insert(path, merged.entry);
        }
    }
    if entries.is_empty() {
        return Ok(());
    }
    for _ in 1..ATTEMPTS {
        if objects.git.layout.git_dir.join("index.lock").exists() {
            thread::sleep(PAUSE);
        }
    }
    objects.set_entries(None, &entries)?;
    objects.git.ask(&["update-index", "-q", "--refresh"]).map(drop)
}

/// Whether the person staged a version of the agent's, which the commit has outdated.
fn is_left_by_a_call(history: &History, objects: &Objects, path: &[u8], staged: Option<TreeEntry>) -> Result<bool> {
    let Some((path, staged)) = objects.git.in_workspace(path).zip(staged.filter(|it| it.is_file())) else {
        return Ok(false);
    };
    let content = Some(Hash::of(&objects.read(staged.id)?));
    let mut versions = history.versions_left_by_calls(path, SystemTime::UNIX_EPOCH);
    // The last is what the calls found.
    versions.pop();
    Ok(versions.iter().any(|version| version.content() == content))
}
