//! The ways that git takes: to a git folder, through its configuration, and to its hooks.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{Resolved, Surveyor};
use crate::{
    fs::FileKind,
    guard::autorun::{
        entry::{Content, Risk, WatchedPath},
        risk::{REBASE_TODO, config_risk},
    },
    workspace::{
        git::{submodule_folders, worktree_folders},
        policy::{AUTORUN_IN_WORK_TREE, GIT_HOOK_NAMES},
    },
};

impl Surveyor<'_> {
    pub(super) fn read_work_tree(&mut self, work_tree: &Path) {
        self.repository = self.roots.watched(&work_tree.join(".git"));
        let Some(folder) = self.follow_pointer(work_tree, ".git", b"gitdir: ") else { return };
        self.read_git_folder(&folder, work_tree);
        if work_tree != self.roots.workspace.root_path() {
            self.repository = self.roots.watched(&folder);
            self.is_dormant = true;
            AUTORUN_IN_WORK_TREE.iter().for_each(|rule| self.read_tree(work_tree, Path::new(rule)));
            self.is_dormant = false;
        }
    }

    /// The git folder that the entry `name` of `folder` is, or names after `prefix`.
    fn follow_pointer(&mut self, folder: &Path, name: &str, prefix: &[u8]) -> Option<PathBuf> {
        let path = self.roots.watched(&folder.join(name))?;
        self.consulted.insert(path.clone());
        let Ok(stat) = self.roots.stat(&path) else {
            self.add_closed_folder(folder);
            return None;
        };
        let stat = stat?;
        if stat.kind == FileKind::Dir {
            return Some(folder.join(name));
        }
        let content = self.roots.read(&path, &stat)?;
        let target = match &content {
            Content::File { bytes, .. } => {
                bytes.strip_prefix(prefix).map(|rest| OsStr::from_bytes(rest.trim_ascii_end()))
            }
            Content::Link { target } => Some(target.as_os_str()),
            Content::Opaque { .. } => None,
        };
        let resolved = target.map(|target| self.resolve(folder, Path::new(target), false));
        let (found, is_harmless) = match resolved {
            Some(Resolved::Found(at, stat)) if stat.kind == FileKind::Dir => {
                // The outer repository must not be given the workspace's hooks, which may be only reported.
                let stays = !path.is_outer() || self.roots.watched(&at).is_some_and(|target| target.is_outer());
                (Some(at), stays)
            }
            Some(Resolved::Missing) => (None, !path.is_outer()),
            _ => (None, false),
        };
        self.add(path, content, if is_harmless { Risk::Harmless } else { Risk::Whole });
        found
    }

    pub(super) fn read_git_folder(&mut self, folder: &Path, work_tree: &Path) {
        let Some(own) = self.roots.watched(folder) else { return };
        self.repository = Some(own.clone());
        let common = self.follow_pointer(folder, "commondir", b"");
        // Its configuration is read again for each work tree, from which a relative `core.hooksPath` starts.
        let (mut included, shared) = (BTreeSet::new(), common.as_deref().unwrap_or(folder));
        self.read_config(folder, Path::new("config.worktree"), work_tree, &mut included);
        self.repository = self.roots.watched(shared);
        self.read_config(shared, Path::new("config"), work_tree, &mut included);
        self.read_tree(shared, Path::new("hooks"));
        let is_new = self.repositories.insert(own.clone());
        self.repositories.extend(self.roots.watched(shared));
        if !is_new {
            return;
        }
        self.read_rebase_todo(&own);
        let Ok(dir) = self.roots.open_dir(&own) else { return };
        for nested in [worktree_folders(&dir), submodule_folders(&dir)].iter().flatten().map(|path| folder.join(path)) {
            self.read_git_folder(&nested, &nested);
        }
    }

    fn read_rebase_todo(&mut self, git_folder: &WatchedPath) {
        self.consulted.insert(git_folder.join(REBASE_TODO));
        let Some(folder) = self.roots.absolute(git_folder) else { return };
        let sought = std::mem::take(&mut self.sought);
        self.read_tree(&folder, Path::new(REBASE_TODO));
        // Git must be free to write it while it rebases.
        self.sought = sought;
    }

    /// Reads a configuration file, the files that it includes on whatever condition, and the hooks that they name.
    fn read_config(&mut self, start: &Path, path: &Path, work_tree: &Path, included: &mut BTreeSet<PathBuf>) {
        const MAX_INCLUDED_FILES: usize = 100;
        let Resolved::Found(at, stat) = self.resolve(start, path, true) else { return };
        if included.len() >= MAX_INCLUDED_FILES || !included.insert(at.clone()) {
            return;
        }
        let Some(watched) = self.roots.watched(&at) else { return };
        let Some(content) = self.roots.read(&watched, &stat) else { return };
        self.has_hard_link |= stat.links > 1;
        let risk = config_risk(self.roots, &watched, &content);
        let keys = if let Risk::Keys(keys) = &risk { keys.clone() } else { Default::default() };
        self.sought.insert(watched.clone());
        self.add(watched, content, risk);
        for (key, values) in &keys {
            for value in values.iter().map(|value| with_home(Path::new(OsStr::from_bytes(value)))) {
                if key.matches("include.path") || key.matches("includeif.*.path") {
                    self.read_config(start, &path.with_file_name("").join(value), work_tree, included);
                } else if key.matches("core.hookspath") {
                    self.read_hooks_path(work_tree, &value);
                }
            }
        }
    }

    fn read_hooks_path(&mut self, work_tree: &Path, path: &Path) {
        // Husky names a folder of stubs, which run the scripts in the folder above.
        let is_husky = |above: &&Path| AUTORUN_IN_WORK_TREE.iter().any(|name| above.ends_with(name));
        path.parent().filter(is_husky).into_iter().for_each(|above| self.read_tree(work_tree, above));
        match self.resolve(work_tree, path, true) {
            // All of the project would be watched otherwise.
            Resolved::Found(folder, _) if work_tree.starts_with(&folder) => {
                GIT_HOOK_NAMES.iter().for_each(|name| self.read_tree(&folder, Path::new(name)));
            }
            Resolved::Elsewhere if path.is_absolute() && !path.exists() => self.guess_hooks_path(work_tree, path),
            _ => self.read_tree(work_tree, path),
        }
    }

    /// In a container, `path` is the host's. Any end of it may be a folder of the project.
    fn guess_hooks_path(&mut self, work_tree: &Path, path: &Path) {
        for ending in path.ancestors().skip(1).filter_map(|above| path.strip_prefix(above).ok()) {
            self.consulted.extend(self.roots.watched(&work_tree.join(ending)));
            if let Resolved::Found(..) = self.resolve(work_tree, ending, false) {
                GIT_HOOK_NAMES.iter().for_each(|name| self.read_tree(work_tree, &ending.join(name)));
            }
        }
    }
}

/// As git reads `~/` at the start of a path.
fn with_home(path: &Path) -> PathBuf {
    match path.strip_prefix("~") {
        Ok(rest) => std::env::home_dir().unwrap_or_else(|| "/nonexistent".into()).join(rest),
        Err(_) => path.to_owned(),
    }
}
