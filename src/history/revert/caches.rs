//! The caches that tools leave in a folder. They go with it, or a new package that was once imported would stay.

use std::io;

use crate::{
    fs::Dir,
    history::{coverage, model::index::Index},
    tree::{Entry, RelPath, UntrackedReason},
};

/// No tool's cache is nested more deeply.
const MAX_DEPTH: usize = 16;

pub fn is_cache(path: &RelPath, state: Option<&Entry>) -> bool {
    state == Some(&Entry::Skipped(UntrackedReason::Rebuildable)) && coverage::is_cache(path)
}

/// Removes the caches directly in `folder`.
pub fn remove_all_in(root: &Dir, index: &Index, folder: &RelPath) -> io::Result<()> {
    for (name, entry) in index.listing(folder).iter() {
        let path = folder.join(name);
        if is_cache(&path, Some(&entry.state)) {
            let parent = path.open_parent(root)?;
            parent.open_dir(path.name())?.empty(MAX_DEPTH)?;
            parent.remove_dir(path.name())?;
        }
    }
    Ok(())
}
