//! The path guard: turns a client's path into a [`ResolvedPath`], one name at a time, starting from the root's handle.
//!
//! The kernel never sees more than one name and never follows a link for us. Links are read and resolved here,
//! which is how absolute links that stay inside can work, and why a link swapped in later leads nowhere.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use super::{PathError, Workspace, spelling};
use crate::fs::{Dir, FileKind, Stat};

/// What models call the root, wherever it really is.
pub const CONTAINER_ROOT: &str = "/workspace";

/// As in Linux.
const MAX_SYMLINKS: usize = 40;

/// Whether a link in the last position stands for its target or for itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LastLink {
    Follow,
    Keep,
}

/// A position inside the workspace, which need not exist. Only the guard makes one.
#[derive(Debug)]
pub struct ResolvedPath {
    /// The deepest folder on the way that exists.
    pub(super) dir: Arc<Dir>,
    /// The folders between `dir` and `name` that do not exist.
    pub(super) missing: Vec<OsString>,
    /// `.` for the root.
    pub(super) name: OsString,
    path: PathBuf,
    shown: String,
}

impl ResolvedPath {
    /// The path from the root, with links resolved. Empty for the root.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_root(&self) -> bool {
        self.path.as_os_str().is_empty()
    }

    /// The folder that holds it, and its name there.
    pub fn entry(&self) -> io::Result<(&Dir, &OsStr)> {
        if self.missing.is_empty() { Ok((&self.dir, &self.name)) } else { Err(rustix::io::Errno::NOENT.into()) }
    }

    /// What is there now, if anything.
    pub fn stat(&self) -> io::Result<Option<Stat>> {
        self.entry().map_or(Ok(None), |(dir, name)| dir.stat(name))
    }

    pub fn open_dir(&self) -> io::Result<Dir> {
        self.entry().and_then(|(dir, name)| dir.open_dir(name))
    }
}

/// The path as the client spelt it, made relative, so that it never shows where the workspace is on the host.
impl std::fmt::Display for ResolvedPath {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.shown)
    }
}

impl Workspace {
    /// Finds where `path` leads, following links that stay inside. It may be relative to the root, absolute, a `file:`
    /// address, or have backslashes for slashes.
    pub fn resolve(&self, path: &str, last: LastLink) -> Result<ResolvedPath, PathError> {
        self.resolve_any_spelling(path, last).map(Resolver::into_path)
    }

    /// As [`Self::resolve`], and refuses the places that file tools must not write.
    pub fn resolve_for_writing(&self, path: &str, last: LastLink) -> Result<ResolvedPath, PathError> {
        let resolver = self.resolve_any_spelling(path, last)?;
        let is_in_git = resolver.is_in_git();
        let place = resolver.into_path();
        let lower = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
        let has_backslash = |name: &OsString| name.as_encoded_bytes().contains(&b'\\');
        if is_in_git {
            Err(PathError::Git(place.shown))
        } else if self.state.inside_workspace().is_some_and(|state| lower(&place.path).starts_with(lower(state))) {
            Err(PathError::State(place.shown))
        } else if place.missing.iter().chain([&place.name]).any(has_backslash) && matches!(place.stat(), Ok(None)) {
            Err(PathError::Backslash(place.shown))
        } else {
            Ok(place)
        }
    }

    /// A name that exists always stands for itself, however odd it looks.
    fn resolve_any_spelling(&self, path: &str, last: LastLink) -> Result<Resolver<'_>, PathError> {
        self.refresh_root()?;
        let path = spelling::plain_path(path)?;
        if spelling::leading_variable(&path).is_some_and(|name| matches!(self.root().stat(name), Ok(None))) {
            return Err(PathError::Variable(path.into_owned()));
        }
        let literal = self.resolve_literally(&path, last)?;
        if path.contains('\\') && !literal.exists {
            let meant = self.resolve_literally(&path.replace('\\', "/"), last).ok();
            // With no such folder, it may as well be an escape, as in `my\ file`.
            if let Some(meant) = meant.filter(|meant| meant.exists || meant.has_parent() && !path.ends_with('\\')) {
                return Ok(meant);
            }
        }
        Ok(literal)
    }

    fn resolve_literally(&self, path: &str, last: LastLink) -> Result<Resolver<'_>, PathError> {
        let spellings = [self.root_path(), &self.root_as_given, Path::new(CONTAINER_ROOT)];
        let relative = spellings.iter().find_map(|root| Path::new(path).strip_prefix(root).ok());
        let relative = relative.unwrap_or(Path::new(path));
        let shown: PathBuf = relative.components().filter(|each| *each != Component::CurDir).collect();
        let mut resolver = Resolver {
            workspace: self,
            shown: if shown.as_os_str().is_empty() { ".".to_owned() } else { shown.display().to_string() },
            components: Vec::new(),
            resolved: Vec::new(),
            levels_above_root: 0,
            symlink_count: 0,
            has_followed_git_link: false,
            exists: true,
        };
        resolver.push_components(relative);
        resolver.finish(last)
    }
}

/// One resolution in progress.
struct Resolver<'a> {
    workspace: &'a Workspace,
    shown: String,
    /// The components still to resolve, as a stack.
    components: Vec<OsString>,
    /// The components resolved below the root, each with its handle if it is a folder that was entered.
    resolved: Vec<(OsString, Option<Arc<Dir>>)>,
    /// Nothing is opened above the root: the only way on from there is back down to it.
    levels_above_root: usize,
    symlink_count: usize,
    /// Whether a link on the way was called `.git`, or lay in one.
    has_followed_git_link: bool,
    /// Whether the last name that was looked up is there.
    exists: bool,
}

impl Resolver<'_> {
    fn root_depth(&self) -> usize {
        self.workspace.root_path().iter().count() - 1
    }

    /// Makes the components of `path` the next to be resolved.
    fn push_components(&mut self, mut path: &Path) {
        if path.is_absolute() {
            self.resolved.clear();
            match path.strip_prefix(&self.workspace.root_as_given) {
                Ok(below) => path = below,
                Err(_) => self.levels_above_root = self.root_depth(),
            }
        }
        let names = path.components().filter(|each| matches!(each, Component::Normal(_) | Component::ParentDir));
        self.components.extend(names.rev().map(|name| name.as_os_str().to_owned()));
    }

    fn finish(mut self, last: LastLink) -> Result<Self, PathError> {
        while let Some(name) = self.components.pop() {
            if name == ".." {
                if self.resolved.pop().is_none() {
                    self.levels_above_root = (self.levels_above_root + 1).min(self.root_depth());
                }
            } else if self.levels_above_root == 0 {
                self.descend(name, last)?;
            } else if self.workspace.root_path().iter().nth_back(self.levels_above_root - 1) == Some(&name) {
                self.levels_above_root -= 1;
            } else {
                break;
            }
        }
        if self.levels_above_root > 0 { Err(PathError::Outside(self.shown)) } else { Ok(self) }
    }

    fn has_parent(&self) -> bool {
        self.resolved.iter().rev().skip(1).all(|(_, dir)| dir.is_some())
    }

    /// Whether the path so far lies in a git folder, by any name: `.git` may be a link or a file that leads to it.
    fn is_in_git(&self) -> bool {
        let is_git_dir = |dir: &Arc<Dir>| super::git::is_git_dir(|name| matches!(dir.stat(name), Ok(Some(_))));
        self.has_followed_git_link
            || self.resolved.iter().any(|(name, dir)| is_dot_git(name) || dir.as_ref().is_some_and(is_git_dir))
    }

    fn into_path(mut self) -> ResolvedPath {
        let path = self.resolved.iter().map(|(name, _)| name).collect();
        let name = self.resolved.pop().map_or_else(|| ".".into(), |(name, _)| name);
        let mut place = ResolvedPath {
            dir: Arc::clone(self.workspace.root.dir()),
            missing: Vec::new(),
            name,
            path,
            shown: self.shown,
        };
        for (name, dir) in self.resolved {
            match dir {
                Some(dir) => place.dir = dir,
                None => place.missing.push(name),
            }
        }
        place
    }

    fn descend(&mut self, name: OsString, last: LastLink) -> Result<(), PathError> {
        let here = self.resolved.last().map_or(Some(self.workspace.root.dir()), |(_, dir)| dir.as_ref());
        let Some(here) = here else {
            self.resolved.push((name, None));
            return Ok(());
        };
        let failed = |error| PathError::Io(self.shown.clone(), error);
        let is_last = self.components.is_empty();
        let kind = here.stat(&name).map_err(failed)?.map(|stat| stat.kind);
        self.exists = kind.is_some();
        let entered = match kind {
            Some(FileKind::Link) if !is_last || last == LastLink::Follow => {
                let target = here.read_link(&name).map_err(failed)?;
                self.has_followed_git_link |=
                    is_dot_git(&name) || self.resolved.iter().any(|(name, _)| is_dot_git(name));
                self.symlink_count += 1;
                if self.symlink_count > MAX_SYMLINKS {
                    return Err(PathError::Loop(self.shown.clone()));
                }
                self.push_components(&target);
                return Ok(());
            }
            Some(FileKind::Dir) if !is_last => Some(Arc::new(here.open_dir(&name).map_err(failed)?)),
            Some(_) if !is_last => {
                let way: PathBuf = self.resolved.iter().map(|(name, _)| name).chain([&name]).collect();
                return Err(PathError::NotADirectory(way.display().to_string()));
            }
            _ => None,
        };
        self.resolved.push((name, entered));
        Ok(())
    }
}

/// In any letter case, because the folder may be shared from a file system that ignores it.
fn is_dot_git(name: &OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}
