//! What commands have been let do to object files, and a scan could not tell by looking. It is not stored.

use std::collections::{BTreeMap, BTreeSet};

use super::index::RepositoryId;
use crate::tree::RelPath;

#[derive(Debug, Default)]
pub struct ObjectWrites {
    /// Deleted by git itself, which prunes only what nothing refers to.
    pub pruned_by_git: BTreeSet<(RepositoryId, RelPath)>,
    /// Opened for writing by another program. That shows neither in their folder nor, always, in their size.
    pub overwritten: BTreeMap<RepositoryId, BTreeSet<RelPath>>,
}
