//! What the watcher and the write logs say has changed since the guard last looked. Mostly it is nothing that runs.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{entry::WatchedPath, paths::AutorunPaths, sites::Sites};
use crate::{
    workspace::{
        Workspace,
        autorun_rules::is_in_packages,
        watch::{ChangeFeed, Changes},
    },
    writers::{KnownWriter, RollCall},
};

/// Where a call that keeps no log writes.
#[derive(Debug, Clone, Copy)]
pub enum Scope<'a> {
    Anywhere,
    Paths(&'a [&'a Path]),
}

#[derive(Debug, Default)]
pub struct News {
    /// Whether a file that runs by itself may have changed, come or gone.
    pub needs_survey: bool,
    /// The git folders whose refs may have moved.
    pub moved_refs: BTreeSet<WatchedPath>,
    /// Whether the watcher could not tell.
    pub is_incomplete: bool,
}

#[derive(Debug, Default)]
pub struct NewsReader {
    pub sites: Sites,
    feed: Option<ChangeFeed>,
    /// Whether the watcher has told of all changes since the last walk.
    is_current: bool,
}

impl NewsReader {
    /// True only if nothing at all has changed in the watched folders.
    pub fn is_quiet(&self) -> bool {
        self.is_current && self.feed.as_ref().is_some_and(ChangeFeed::is_quiet)
    }

    /// Call it after the roll was taken. Where the watcher cannot tell, it walks the workspace only if it `may_walk`.
    pub fn read(
        &mut self,
        workspace: &Workspace,
        roll: &RollCall,
        scope: Scope,
        may_walk: bool,
        watched: &AutorunPaths,
    ) -> News {
        let is_first = self.feed.is_none();
        let mut changed: Vec<PathBuf> = match self.feed.get_or_insert_with(|| workspace.watcher().subscribe()).take() {
            Changes::Known(changed) => changed.paths,
            Changes::Unknown => {
                self.is_current = false;
                Vec::new()
            }
        };
        let is_incomplete = !self.is_current;
        for folder in changed.iter().filter(|path| workspace.watcher().is_watched(path)) {
            self.sites.walk(workspace, folder);
        }
        if is_incomplete && (may_walk || is_first) {
            self.sites.walk(workspace, Path::new(""));
            changed.push(PathBuf::new());
            self.is_current = true;
        }
        for claims in roll.writers.iter().filter_map(KnownWriter::claims) {
            changed.extend(claims.places().map(|place| WatchedPath::of(place).0.into()));
            for (from, to) in claims.arrivals() {
                // A package manager renames thousands of folders among its own.
                let to = WatchedPath::of(to);
                if !to.is_outer() && (from.is_none() || !is_in_packages(to.as_path())) {
                    self.sites.walk(workspace, to.as_path());
                }
            }
        }
        if let Scope::Paths(paths) = scope {
            changed.extend(paths.iter().map(PathBuf::from));
        }
        let paths = || changed.iter().map(PathBuf::as_path);
        self.sites.check(workspace, paths().filter(|path| !path.has_root()));
        let is_relevant = self.sites.take_has_changed() || paths().any(|path| watched.depends_on(path));
        let moved_refs = paths().filter_map(|path| watched.owner_of_ref(path)).collect();
        News { needs_survey: is_incomplete || is_relevant, moved_refs, is_incomplete }
    }
}
