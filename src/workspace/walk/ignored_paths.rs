//! Asking whether git ignores single paths, which need not exist any more.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::ignore::IgnoreRules;
use crate::workspace::Workspace;

/// It reads each folder's rules once, so it is for one request.
pub struct IgnoredPaths<'a> {
    workspace: &'a Workspace,
    folders: HashMap<PathBuf, KnownFolder>,
}

#[derive(Clone)]
struct KnownFolder {
    rules: IgnoreRules,
    /// The outermost ignored folder that it is, or lies in.
    ignored_top: Option<PathBuf>,
}

impl<'a> IgnoredPaths<'a> {
    pub fn new(workspace: &'a Workspace) -> Self {
        Self { workspace, folders: HashMap::new() }
    }

    /// If git ignores `path`: the outermost ignored folder above it, or else the path itself.
    pub fn top_of(&mut self, path: &Path, is_dir: bool) -> Option<PathBuf> {
        let folder = self.folder(path.parent()?);
        match &folder.ignored_top {
            Some(top) => Some(top.clone()),
            None => folder.rules.ignores(path, is_dir).then(|| path.to_owned()),
        }
    }

    fn folder(&mut self, path: &Path) -> &KnownFolder {
        let unknown: Vec<_> = path.ancestors().take_while(|folder| !self.folders.contains_key(*folder)).collect();
        for folder in unknown.into_iter().rev() {
            let known = self.read(folder);
            self.folders.insert(folder.to_owned(), known);
        }
        &self.folders[path]
    }

    /// The folder above `path` is known already.
    fn read(&self, path: &Path) -> KnownFolder {
        let mut known = match path.parent() {
            Some(parent) => self.folders[parent].clone(),
            None => KnownFolder { rules: IgnoreRules::above_root(self.workspace), ignored_top: None },
        };
        if known.ignored_top.is_none() && path.parent().is_some() && known.rules.ignores(path, true) {
            known.ignored_top = Some(path.to_owned());
        }
        if let Ok(dir) = self.workspace.root().open_dir_beneath(path)
            && let Ok(listing) = self.workspace.watcher().listing(path, &dir)
        {
            known.rules = known.rules.inside(self.workspace, &dir, path, &listing);
            // A repository in an ignored folder has sources of its own.
            if listing.has_dot_git {
                known.ignored_top = None;
            }
        }
        known
    }
}
