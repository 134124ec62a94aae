//! Tells whether a path runs by itself, for those that list or write files.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    entry::{Baseline, Risk},
    repositories::Repositories,
    roots::WatchedRoots,
    survey::Survey,
};
use crate::workspace::{Workspace, policy::AUTORUN_IN_WORK_TREE};

/// The paths in the workspace that run by themselves, or would if they existed.
#[derive(Debug, Clone, Default)]
pub struct AutorunPaths(BTreeSet<PathBuf>);

impl AutorunPaths {
    /// Those at the root and of the root's repository, as the disk has them now.
    pub fn read(workspace: &Workspace) -> Self {
        Self::of(&Survey::take(&WatchedRoots::open(workspace, None), &Repositories::default(), &Baseline::default()))
    }

    pub(super) fn of(survey: &Survey) -> Self {
        let found = survey.files.iter().filter(|(_, file)| file.risk != Risk::Harmless).map(|(path, _)| path);
        Self(survey.sought.iter().chain(found).map(|path| path.as_path().to_owned()).collect())
    }

    /// `path` is from the workspace's root.
    pub fn contains(&self, path: &Path) -> bool {
        let is_nested_hook = path.iter().any(|name| AUTORUN_IN_WORK_TREE.iter().any(|rule| name == *rule));
        is_nested_hook || path.ancestors().any(|each| self.0.contains(each))
    }
}
