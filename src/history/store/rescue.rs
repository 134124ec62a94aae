//! Putting a store back whose files were deleted, as `git clean -fdx` does to one in the workspace.
//!
//! An open file outlives its name, and a store holds its journal and packs open.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Seek},
    sync::Arc,
};

use super::{Store, journal, packs::pack_name};
use crate::{fs::Dir, history::error::Result};

/// The open files of a store that is no longer loaded.
#[derive(Debug)]
pub struct StoreFiles {
    identity: u64,
    has_history: bool,
    journal: File,
    packs: BTreeMap<u32, File>,
}

impl Store {
    /// Lets go of all that is in memory.
    pub fn into_files(mut self) -> Option<StoreFiles> {
        let packs = self.objects.packs.take_files();
        let (identity, has_history) = (self.identity, self.has_history());
        Some(StoreFiles { identity, has_history, journal: self.journal?.into_file(), packs })
    }

    pub(super) fn has_history(&self) -> bool {
        !self.changes.is_empty() || !self.snapshots.is_empty()
    }
}

impl StoreFiles {
    /// Writes back what `found`, which was just read from the store's folder, has lost. False if that was nothing,
    /// or if another process has begun a history there that must not be overwritten.
    pub(super) fn put_back(&mut self, found: &mut Store) -> Result<bool> {
        let (dir, is_same_store) = (Arc::clone(&found.dir), found.identity == self.identity);
        if !is_same_store {
            // Two servers must not take turns at replacing each other's store.
            if found.has_history() || (!self.has_history && found.index.entries().next().is_some()) {
                return Ok(false);
            }
            // It goes first and comes last, so that no journal ever describes another store's packs.
            dir.remove_file(journal::NAME)?;
        }
        let needed = found.packs_in_use();
        let mut has_written = !is_same_store;
        for (number, file) in &mut self.packs {
            if !is_same_store || (needed.contains(number) && !found.objects.packs.sizes().contains_key(number)) {
                copy_into(&dir, &pack_name(*number), file)?;
                has_written = true;
            }
        }
        if !is_same_store {
            copy_into(&dir, journal::NAME, &mut self.journal)?;
        }
        if has_written {
            dir.sync()?;
        }
        Ok(has_written)
    }
}

/// Leaves `file` open on the copy, which frees the deleted one's room for the next.
fn copy_into(dir: &Dir, name: &str, file: &mut File) -> io::Result<()> {
    let mut staged = dir.stage(0o600)?;
    file.rewind()?;
    io::copy(file, &mut staged.file)?;
    staged.file.sync_data()?;
    let copy = staged.file.try_clone()?;
    staged.replace(name)?;
    dir.chown_to_parent_owner(name);
    *file = copy;
    Ok(())
}
