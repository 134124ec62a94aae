//! Tells whether a path runs by itself, for those that list or write files.

use std::{
    collections::BTreeSet,
    ops::Bound,
    path::{Path, PathBuf},
};

use super::{
    entry::{Baseline, Risk, WatchedPath},
    risk::is_rebase_todo,
    roots::WatchedRoots,
    sites::Sites,
    survey::Survey,
};
use crate::{
    fs::is_staged_name,
    workspace::{
        Workspace,
        autorun_rules::{RuleMatch, has_git_config_name, is_in_packages, rule_match},
        policy::AUTORUN_IN_WORK_TREE,
    },
    writers::log::Place,
};

/// The paths that run by themselves, or would if they existed: those of the table, and those that a survey was led to.
#[derive(Debug, Clone, Default)]
pub struct AutorunPaths {
    watched: BTreeSet<PathBuf>,
    consulted: BTreeSet<PathBuf>,
    pub(super) repositories: BTreeSet<WatchedPath>,
}

impl AutorunPaths {
    /// Those of the table and of the root's repository, as the disk has them now.
    pub fn read(workspace: &Workspace) -> Self {
        let roots = WatchedRoots::open(workspace, None);
        Self::of(&Survey::take(&roots, &Sites::of_root(workspace), &Baseline::default()))
    }

    pub(super) fn of(survey: &Survey) -> Self {
        let found = survey.files.iter().filter(|(_, file)| file.risk != Risk::Harmless).map(|(path, _)| path);
        let plain = |path: &WatchedPath| path.as_path().to_owned();
        Self {
            watched: survey.sought.iter().chain(found).map(plain).filter(|path| !is_rebase_todo(path)).collect(),
            consulted: survey.consulted.iter().map(plain).collect(),
            repositories: survey.repositories.clone(),
        }
    }

    /// `path` is from the workspace's root.
    pub fn contains(&self, path: &Path) -> bool {
        path.iter().any(|name| AUTORUN_IN_WORK_TREE.iter().any(|rule| name == *rule)) || self.covers(path)
    }

    fn covers(&self, path: &Path) -> bool {
        matches!(rule_match(path), Some(RuleMatch::Whole { .. }))
            || path.ancestors().any(|each| self.watched.contains(each))
    }

    /// Whether a write to `path` is judged before it takes effect.
    pub(super) fn is_guarded(&self, path: &Path) -> bool {
        let is_inert =
            path.extension().is_some_and(|it| it == "sample") || path.file_name().is_some_and(is_staged_name);
        self.covers(path) && !is_inert && !is_in_packages(path) && !is_rebase_todo(path)
    }

    /// Whether a link or a folder at `path` could bring a guarded file.
    pub(super) fn leads_to_guarded(&self, path: &Path) -> bool {
        !is_in_packages(path) && (rule_match(path).is_some() || has_any_within(&self.watched, path))
    }

    pub(super) fn is_git_config(&self, path: &Path) -> bool {
        has_git_config_name(path) && path.parent().is_some_and(|folder| self.repositories.contains(&folder.into()))
    }

    /// Whether a change at or beneath `path` could change what a survey finds.
    pub(super) fn depends_on(&self, path: &Path) -> bool {
        rule_match(path).is_some()
            || path.ancestors().any(|each| self.watched.contains(each))
            || has_any_within(&self.watched, path)
            || has_any_within(&self.consulted, path)
    }

    /// The git folder of which `path` is a ref, or holds some.
    pub(super) fn owner_of_ref(&self, path: &Path) -> Option<WatchedPath> {
        let is_ref = |entry: &&Path| ["refs", "packed-refs", "HEAD"].iter().any(|name| entry.ends_with(name));
        let mut folders = path.ancestors().filter(is_ref).filter_map(Path::parent).map(WatchedPath::from);
        let folder = folders.find(|folder| self.repositories.contains(folder))?;
        Some(folder.common_git_folder())
    }

    /// The watched places that a command's supervisor cannot tell by their names.
    pub(super) fn unusual_places(&self) -> Vec<Place> {
        let places = self.watched.iter().map(|path| WatchedPath::from(path.as_path()).place());
        places.filter(|place| !place.may_run_by_itself()).collect()
    }
}

/// Paths are ordered by component, so what is beneath one follows it directly.
fn has_any_within(paths: &BTreeSet<PathBuf>, top: &Path) -> bool {
    paths.range::<Path, _>((Bound::Included(top), Bound::Unbounded)).next().is_some_and(|path| path.starts_with(top))
}
