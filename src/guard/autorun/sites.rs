//! Finds the folders that hold a repository, or the files of a tool that runs things by itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    ops::Bound,
    path::{Path, PathBuf},
};

use super::entry::Baseline;
use crate::{
    fs::{Dir, FileKind},
    workspace::{
        Workspace,
        autorun_rules::{is_in_packages, rules_that_begin_with},
        git::is_git_dir,
        policy::{REBUILDABLE_MARKERS, VENV_MARKER},
    },
};

const MAX_SEARCH_DEPTH: usize = 128;

/// The entries by which git knows a git folder.
const GIT_FOLDER_SIGNS: [&str; 4] = ["HEAD", "commondir", "objects", "refs"];

/// The parts of a git folder that a walk passes over. They are large, and nobody keeps a repository there.
const GIT_BULK: [&str; 5] = ["hooks", "lfs", "logs", "objects", "refs"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Site {
    /// It has a `.git`.
    pub is_work_tree: bool,
    /// It is a git folder under another name.
    pub is_bare: bool,
    /// It has an entry with which a rule of the table begins.
    pub has_tool_files: bool,
}

/// By path from the workspace's root. A walk passes over packages and caches: a repository in those is found when a
/// writer's path leads there.
#[derive(Debug, Default)]
pub struct Sites {
    sites: BTreeMap<PathBuf, Site>,
    has_changed: bool,
}

impl Sites {
    pub fn of_root(workspace: &Workspace) -> Self {
        let mut sites = Self::default();
        sites.list(workspace.root(), Path::new(""));
        sites
    }

    pub fn of_all(workspace: &Workspace, baseline: &Baseline) -> Self {
        let mut sites = Self::default();
        sites.walk(workspace, Path::new(""));
        sites.recall(workspace, baseline);
        sites
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, Site)> {
        self.sites.iter().map(|(path, site)| (path.as_path(), *site))
    }

    /// Whether a site has come, gone or changed since this was last asked.
    pub fn take_has_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// Adds the repositories of `baseline` that a walk passes over.
    pub fn recall(&mut self, workspace: &Workspace, baseline: &Baseline) {
        let folders = baseline.repositories.iter().filter(|folder| !folder.is_outer());
        let heads: Vec<_> = folders.map(|folder| folder.as_path().join("HEAD")).collect();
        self.check(workspace, heads.iter().map(PathBuf::as_path));
    }

    /// Looks again at the folders that a change at one of `paths` may have made a site, or ended as one.
    pub fn check<'a>(&mut self, workspace: &Workspace, paths: impl Iterator<Item = &'a Path>) {
        let mut folders = BTreeSet::new();
        for path in paths {
            let beneath = self.sites.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
            folders.extend(beneath.map(|(site, _)| site).take_while(|site| site.starts_with(path)).cloned());
            for entry in path.ancestors() {
                let (Some(folder), Some(name)) = (entry.parent(), entry.file_name()) else { continue };
                let known = if entry == path { None } else { self.sites.get(folder) };
                let known = known.copied().unwrap_or_default();
                let is_git_sign = GIT_FOLDER_SIGNS.iter().any(|sign| name.eq_ignore_ascii_case(sign));
                if (name.eq_ignore_ascii_case(".git") && !known.is_work_tree)
                    || (is_git_sign && !known.is_bare && !folder.ends_with(".git"))
                    || (!known.has_tool_files && begins_rule(name) && !is_in_packages(folder))
                {
                    folders.insert(folder.to_owned());
                }
            }
        }
        for folder in folders {
            match workspace.root().open_dir_beneath(&folder) {
                Ok(dir) => drop(self.list(&dir, &folder)),
                // One that a command has closed stays a site.
                Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {}
                Err(_) => self.set(&folder, Site::default()),
            }
        }
    }

    /// Looks at `top` and the folders beneath it.
    pub fn walk(&mut self, workspace: &Workspace, top: &Path) {
        if let Ok(dir) = workspace.root().open_dir_beneath(top) {
            self.visit(workspace, &dir, top, 0);
        }
    }

    fn visit(&mut self, workspace: &Workspace, dir: &Dir, path: &Path, depth: usize) {
        if depth >= MAX_SEARCH_DEPTH || workspace.state().inside_workspace() == Some(path) {
            return;
        }
        for subfolder in self.list(dir, path) {
            if let Ok(dir) = dir.open_dir(&subfolder) {
                self.visit(workspace, &dir, &path.join(subfolder), depth + 1);
            }
        }
    }

    /// Notes what kind of site `dir` is. Gives the subfolders that a walk goes on to.
    fn list(&mut self, dir: &Dir, path: &Path) -> Vec<PathBuf> {
        let (mut site, mut signs, mut subfolders) = (Site::default(), Vec::new(), Vec::<PathBuf>::new());
        let listed = dir.for_each_entry(|name, kind| {
            site.is_work_tree |= name.eq_ignore_ascii_case(".git");
            site.has_tool_files = site.has_tool_files || begins_rule(name);
            let known = GIT_FOLDER_SIGNS.iter().chain(&REBUILDABLE_MARKERS);
            signs.extend(known.copied().filter(|sign| name.eq_ignore_ascii_case(sign)));
            if kind == FileKind::Dir && !is_in_packages(name.as_ref()) {
                subfolders.push(name.into());
            }
        });
        if listed.is_err() {
            return Vec::new();
        }
        let has = |name: &str| signs.contains(&name);
        if is_git_dir(has) {
            site.is_bare = !path.ends_with(".git");
            subfolders.retain(|name| !GIT_BULK.iter().any(|bulk| name.ends_with(bulk)));
        } else if path.parent().is_some() && REBUILDABLE_MARKERS.into_iter().any(has) && !has(VENV_MARKER) {
            subfolders.clear();
        }
        site.has_tool_files &= !is_in_packages(path);
        self.set(path, site);
        subfolders
    }

    fn set(&mut self, path: &Path, site: Site) {
        let earlier =
            if site == Site::default() { self.sites.remove(path) } else { self.sites.insert(path.to_owned(), site) };
        self.has_changed |= earlier.unwrap_or_default() != site;
    }
}

fn begins_rule(name: &OsStr) -> bool {
    rules_that_begin_with(name).next().is_some()
}
