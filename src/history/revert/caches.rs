//! The caches that tools leave in a folder. They go with it, or a new package that was once imported would stay.

use std::{ffi::OsStr, io};

use crate::{
    fs::{Dir, FileKind},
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
            remove_tree(&path.open_parent(root)?, path.name(), MAX_DEPTH)?;
        }
    }
    Ok(())
}

fn remove_tree(parent: &Dir, name: &OsStr, depth: usize) -> io::Result<()> {
    let dir = parent.open_dir(name)?;
    for (inner, kind) in dir.entries()? {
        if kind == FileKind::Dir {
            remove_tree(&dir, &inner, depth.checked_sub(1).ok_or(io::ErrorKind::DirectoryNotEmpty)?)?;
        } else {
            dir.remove_file(&inner)?;
        }
    }
    parent.remove_dir(name)
}
