//! The part of the workspace that a request is about.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Component, Path},
};

use super::model::moves::Move;
use crate::{
    tree::RelPath,
    workspace::{CONTAINER_ROOT, LastLink, PathError, Workspace},
};

/// No paths means everything. Each path is held as it was spelt, and as it resolves now:
/// what is a link today may have been a folder then.
#[derive(Debug, Clone, Default)]
pub struct PathSelection(Vec<[RelPath; 2]>);

impl PathSelection {
    /// Takes paths as the file tools do.
    pub fn parse(workspace: &Workspace, paths: &[String]) -> Result<Self, PathError> {
        let readings = |path: &String| match (workspace.resolve(path, LastLink::Keep), as_spelt(workspace, path)) {
            (Ok(place), spelt) => Ok([spelt.unwrap_or_else(|| place.path().into()), place.path().into()]),
            (Err(PathError::NotADirectory(_) | PathError::Io(..)), Some(spelt)) => Ok([spelt.clone(), spelt]),
            (Err(error), _) => Err(error),
        };
        paths.iter().map(readings).collect::<Result<_, _>>().map(Self)
    }

    /// Takes paths as history lists them.
    pub fn exactly(paths: impl IntoIterator<Item = RelPath>) -> Self {
        Self(paths.into_iter().map(|path| [path.clone(), path]).collect())
    }

    pub(super) fn add(&mut self, path: &RelPath) {
        if !self.holds(path) {
            self.0.push([path.clone(), path.clone()]);
        }
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.0.as_flattened().iter()
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn holds(&self, path: &RelPath) -> bool {
        self.is_everything() || self.0.as_flattened().iter().any(|chosen| path.is_within(chosen))
    }

    /// Whether something that is chosen lies beneath `folder`.
    pub fn passes_through(&self, folder: &RelPath) -> bool {
        self.0.as_flattened().iter().any(|chosen| chosen.is_within(folder))
    }

    /// Whether something that is chosen lies at, above or beneath either end of a move.
    pub(super) fn meets(&self, Move { from, to }: &Move) -> bool {
        [from, to].into_iter().any(|end| self.holds(end) || self.passes_through(end))
    }

    /// Takes for each path its first reading that `exists`. Fails with one that has none, as it may be misspelt.
    pub(super) fn choose_readings(&self, exists: impl Fn(&RelPath) -> bool) -> Result<Self, RelPath> {
        let choose = |readings: &[RelPath; 2]| match readings.iter().find(|path| exists(path)) {
            Some(path) => Ok([path.clone(), path.clone()]),
            None => Err(readings[0].clone()),
        };
        self.0.iter().map(choose).collect::<Result<_, _>>().map(Self)
    }
}

fn as_spelt(workspace: &Workspace, path: &str) -> Option<RelPath> {
    let (path, roots) = (Path::new(path), [workspace.root_path(), Path::new(CONTAINER_ROOT)]);
    let relative = roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path);
    relative.components().try_fold(RelPath::default(), |so_far, each| match each {
        Component::Normal(name) => Some(so_far.join(name.as_bytes())),
        Component::CurDir => Some(so_far),
        _ => None,
    })
}
