//! An open folder on a walk, with its names and the rules that hold in it.

use std::{
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::ignore::IgnoreRules;
use crate::{
    fs::Dir,
    workspace::{MAX_PATH_BYTES, Workspace, listing::FolderListing, policy::folder_rule},
};

pub(super) struct OpenFolder {
    pub dir: Dir,
    pub path: PathBuf,
    pub listing: Arc<FolderListing>,
    /// `None` where nothing is ignored.
    rules: Option<IgnoreRules>,
}

impl OpenFolder {
    /// The folder that a walk starts at. Those above it are listed only for the sake of their rules.
    pub fn at(workspace: &Workspace, path: &Path, obeys_gitignore: bool) -> io::Result<Self> {
        if !obeys_gitignore {
            return Self::new(workspace, workspace.root().open_dir_beneath(path)?, path.to_owned(), None);
        }
        let rules = IgnoreRules::above_root(workspace);
        let root = Self::new(workspace, workspace.root().reopen()?, PathBuf::new(), Some(&rules))?;
        path.iter().try_fold(root, |folder, name| folder.enter(workspace, name, true))
    }

    /// `is_spelt_out` says that the caller asked for this folder by name.
    pub fn enter(&self, workspace: &Workspace, name: &OsStr, is_spelt_out: bool) -> io::Result<Self> {
        let path = self.path.join(name);
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(rustix::io::Errno::NAMETOOLONG.into());
        }
        let mut folder = Self::new(workspace, self.dir.open_dir(name)?, path, self.rules.as_ref())?;
        // Whoever names an ignored folder wants what is in it.
        if is_spelt_out
            && let Some(rules) = &folder.rules
            && (folder_rule(name).is_unsearched || rules.ignores_all_in(&folder.path))
        {
            folder.rules = None;
        }
        Ok(folder)
    }

    fn new(workspace: &Workspace, dir: Dir, path: PathBuf, outer_rules: Option<&IgnoreRules>) -> io::Result<Self> {
        let listing = workspace.watcher().listing(&path, &dir)?;
        let rules = outer_rules.map(|rules| rules.inside(workspace, &dir, &path, &listing));
        Ok(Self { dir, path, listing, rules })
    }

    pub fn skips_folder(&self, name: &OsStr, path: &Path) -> bool {
        folder_rule(name).is_unsearched || self.rules.as_ref().is_some_and(|rules| rules.ignores(path, true))
    }

    pub fn skips_file(&self, name: &OsStr, path: &Path) -> bool {
        self.rules.as_ref().is_some_and(|rules| name == ".git" || rules.ignores(path, false))
    }

    /// Whether `subfolder` is one more checkout of this folder's repository, and so would double every hit.
    pub fn has_as_worktree(&self, workspace: &Workspace, subfolder: &Self) -> bool {
        let is_worktree = |rules: &IgnoreRules| rules.is_other_worktree(&workspace.root_path().join(&subfolder.path));
        subfolder.listing.has_dot_git && self.rules.as_ref().is_some_and(is_worktree)
    }

    /// Whether a walk from here that names no folder would get to `target`.
    pub fn leads_to(self: &Arc<Self>, workspace: &Workspace, target: &Path) -> bool {
        let step = |folder: Arc<Self>, name| {
            let inner = folder.enter(workspace, name, false).ok()?;
            (!folder.skips_folder(name, &inner.path) && !folder.has_as_worktree(workspace, &inner))
                .then(|| Arc::new(inner))
        };
        target.strip_prefix(&self.path).is_ok_and(|way| way.iter().try_fold(Arc::clone(self), step).is_some())
    }
}
