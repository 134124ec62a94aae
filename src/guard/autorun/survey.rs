//! Reads every file that runs by itself, by the ways that git or an editor would take to it.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    entry::{Baseline, Content, Risk, WatchedFile, WatchedFiles, WatchedPath},
    repositories::Repositories,
    roots::{MAX_WATCHED_FILE_BYTES, WatchedRoots, opaque},
};
use crate::{
    fs::{FileKind, Stat, host, is_staged_name},
    workspace::{
        git::{config, submodule_folders, worktree_folders},
        policy::{AUTORUN_AT_ROOT, AUTORUN_IN_WORK_TREE, GIT_HOOK_NAMES, folder_rule},
    },
};

/// As in Linux.
const MAX_LINKS_FOLLOWED: usize = 40;

/// A watched folder that holds more is watched only as a whole.
const MAX_FOLDER_ENTRIES: usize = 2000;
const MAX_FOLDER_BYTES: u64 = 16 << 20;

/// Marks what was set aside in place, in a name such as `pre-commit.held-ID`.
const SET_ASIDE_MARK: &str = ".held-";

/// Where a path leads.
enum Resolved {
    Found(PathBuf, Stat),
    Missing,
    /// To a place that is not watched.
    Elsewhere,
}

#[derive(Debug)]
pub struct Survey {
    pub files: WatchedFiles,
    /// The git folders.
    pub repositories: BTreeSet<WatchedPath>,
    /// The files and folders that were looked for, whether they exist or not.
    pub sought: BTreeSet<WatchedPath>,
}

struct Surveyor<'a> {
    roots: &'a WatchedRoots<'a>,
    files: WatchedFiles,
    repositories: BTreeSet<WatchedPath>,
    sought: BTreeSet<WatchedPath>,
    /// What the files being read belong to.
    repository: Option<WatchedPath>,
    is_dormant: bool,
}

impl Survey {
    /// Also reads the files of `baseline` that nothing leads to any more, so that they do not pass for deleted.
    pub fn take(roots: &WatchedRoots, repositories: &Repositories, baseline: &Baseline) -> Self {
        let (files, sought) = (WatchedFiles::new(), BTreeSet::new());
        let mut survey =
            Surveyor { roots, files, repositories: BTreeSet::new(), sought, repository: None, is_dormant: false };
        let root = roots.workspace.root_path();
        survey.read_root_rules();
        survey.read_work_tree(root);
        if let Some((outer, _)) = &roots.outer {
            // Its hooks' folder is named from its own work tree, which may lie above the workspace.
            let above = outer.common_dir.parent().filter(|above| root.starts_with(above) && outer.worktree.is_empty());
            survey.read_git_folder(&outer.common_dir, above.unwrap_or(root));
        }
        for work_tree in repositories.work_trees.iter().filter(|path| !path.as_os_str().is_empty()) {
            survey.read_work_tree(&root.join(work_tree));
        }
        for folder in repositories.bare.iter().map(|path| root.join(path)) {
            survey.read_git_folder(&folder, &folder);
        }
        for (path, known) in &baseline.files {
            if !survey.files.contains_key(path)
                && let Some(stat) = roots.stat(path).ok().flatten().filter(|stat| stat.kind != FileKind::Dir)
                && let Some(content) = roots.read(path, &stat)
            {
                let risk = if known.keys().is_some() { config_risk(&content) } else { known.risk.clone() };
                survey.files.insert(path.clone(), WatchedFile { content, risk, ..known.clone() });
            }
        }
        Self { files: survey.files, repositories: survey.repositories, sought: survey.sought }
    }
}

impl Surveyor<'_> {
    /// Most projects have none of the editors' folders, so one look at each stands for all the rules below it.
    fn read_root_rules(&mut self) {
        let workspace = self.roots.workspace;
        let folder_of = |rule: &'static str| rule.split_once('/').map(|(folder, _)| folder);
        let groups = AUTORUN_AT_ROOT.chunk_by(|one, other| folder_of(one) == folder_of(other));
        for rules in groups.chain([AUTORUN_IN_WORK_TREE]) {
            if folder_of(rules[0]).is_some_and(|folder| matches!(workspace.root().stat(folder), Ok(None))) {
                self.sought.extend(rules.iter().map(|rule| WatchedPath(rule.into())));
            } else {
                rules.iter().for_each(|rule| self.read_tree(workspace.root_path(), Path::new(rule)));
            }
        }
    }

    /// The first way that reaches a file decides whose it is, and the most cautious one how it is compared.
    fn add(&mut self, path: WatchedPath, content: Content, risk: Risk) {
        let (repository, is_dormant) = (self.repository.clone(), self.is_dormant);
        let file =
            self.files.entry(path).or_insert(WatchedFile { content, risk: Risk::Harmless, repository, is_dormant });
        file.is_dormant &= is_dormant;
        if risk == Risk::Whole || file.risk == Risk::Harmless {
            file.risk = risk;
        }
    }

    /// Follows `path` from the real folder `start`. Each link on the way is watched if `watches_links`.
    fn resolve(&mut self, start: &Path, path: &Path, watches_links: bool) -> Resolved {
        let (mut at, mut links) = (start.to_owned(), 0);
        let mut ahead: Vec<OsString> = path.iter().rev().map(OsStr::to_owned).collect();
        let mut last = None;
        while let Some(name) = ahead.pop() {
            last = None;
            if name == ".." {
                at.pop();
                continue;
            }
            if name != "." {
                at.push(name);
            }
            let Some(watched) = self.roots.watched(&at) else {
                at = host::real_path(&at);
                continue;
            };
            match self.roots.stat(&watched) {
                Ok(Some(stat)) if stat.kind == FileKind::Link && links < MAX_LINKS_FOLLOWED => {
                    let Some(Content::Link { target }) = self.roots.read(&watched, &stat) else {
                        return Resolved::Missing;
                    };
                    links += 1;
                    at.pop();
                    ahead.extend(Path::new(&target).iter().rev().map(OsStr::to_owned));
                    if watches_links {
                        self.add(watched, Content::Link { target }, Risk::Whole);
                    }
                }
                Ok(Some(stat)) => last = Some(stat),
                Ok(None) => {
                    at.extend(ahead.iter().rev());
                    self.sought.extend(self.roots.watched(&at));
                    return Resolved::Missing;
                }
                Err(_) => {
                    self.add_closed_folder(&at);
                    return Resolved::Missing;
                }
            }
        }
        let Some(watched) = self.roots.watched(&at) else { return Resolved::Elsewhere };
        last.or_else(|| self.roots.stat(&watched).ok()?).map_or(Resolved::Missing, |stat| Resolved::Found(at, stat))
    }

    /// Git needs no right to list a folder in order to run a hook in it.
    fn add_closed_folder(&mut self, beneath: &Path) {
        let folders = beneath.ancestors().map_while(|folder| self.roots.watched(folder));
        if let Some((path, stat)) =
            folders.filter_map(|path| self.roots.stat(&path).ok()?.map(|stat| (path, stat))).next()
        {
            self.add(path, opaque(&stat), Risk::Whole);
        }
    }

    /// Reads the file that `path` leads to, or all in the folder.
    fn read_tree(&mut self, start: &Path, path: &Path) {
        let Resolved::Found(top, top_stat) = self.resolve(start, path, true) else { return };
        let Some(top_path) = self.roots.watched(&top).filter(|path| self.is_first_visit(path)) else { return };
        let (mut ahead, mut entered, mut files) = (vec![(top, top_stat)], BTreeSet::new(), Vec::new());
        let (mut entries, mut bytes) = (0, 0_u64);
        while let Some((at, stat)) = ahead.pop() {
            let Some(path) = self.roots.watched(&at).filter(|path| entered.insert(path.clone())) else { continue };
            let listed = (stat.kind == FileKind::Dir).then(|| self.roots.open_dir(&path)?.entries());
            let Some(Ok(mut names)) = listed else {
                bytes += stat.size.min(MAX_WATCHED_FILE_BYTES);
                files.push((path, stat));
                continue;
            };
            names.retain(|(name, kind)| {
                let is_cache = *kind == FileKind::Dir && folder_rule(name).is_rebuildable;
                !is_cache && !is_staged_name(name) && !name.as_bytes().ends_with(b".sample")
            });
            entries += names.len();
            if entries > MAX_FOLDER_ENTRIES {
                break;
            }
            for (name, _) in names {
                if let Resolved::Found(at, stat) = self.resolve(&at, Path::new(&name), true) {
                    ahead.push((at, stat));
                }
            }
        }
        if entries > MAX_FOLDER_ENTRIES || bytes > MAX_FOLDER_BYTES {
            return self.add(top_path, opaque(&top_stat), Risk::Whole);
        }
        let is_set_aside = |path: &WatchedPath| {
            let below_top = path.as_path().strip_prefix(top_path.as_path());
            below_top.is_ok_and(|rest| rest.to_string_lossy().contains(SET_ASIDE_MARK))
        };
        for (path, stat) in files {
            match self.roots.read(&path, &stat) {
                Some(Content::Opaque { .. }) if is_set_aside(&path) => {}
                Some(content) => self.add(path, content, Risk::Whole),
                None => {}
            }
        }
    }

    /// A dormant visit does not count, since a later one may find the same files awake.
    fn is_first_visit(&mut self, path: &WatchedPath) -> bool {
        self.is_dormant || self.sought.insert(path.clone())
    }

    fn read_work_tree(&mut self, work_tree: &Path) {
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

    fn read_git_folder(&mut self, folder: &Path, work_tree: &Path) {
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
        let Ok(dir) = self.roots.open_dir(&own) else { return };
        for nested in [worktree_folders(&dir), submodule_folders(&dir)].iter().flatten().map(|path| folder.join(path)) {
            self.read_git_folder(&nested, &nested);
        }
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
        let risk = config_risk(&content);
        let keys = if let Risk::Keys(keys) = &risk { keys.clone() } else { Default::default() };
        self.sought.insert(watched.clone());
        self.add(watched, content, risk);
        for (key, values) in &keys {
            for value in
                values.iter().filter(|value| !value.starts_with(b"~")).map(|it| Path::new(OsStr::from_bytes(it)))
            {
                if key.matches("include.path") || key.matches("includeif.*.path") {
                    self.read_config(start, &path.with_file_name("").join(value), work_tree, included);
                } else if key.matches("core.hookspath") {
                    self.read_hooks_path(work_tree, value);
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
            _ => self.read_tree(work_tree, path),
        }
    }
}

/// A file that does not parse here may still parse in git, so all of it counts.
fn config_risk(content: &Content) -> Risk {
    let Content::File { bytes, .. } = content else { return Risk::Whole };
    config::program_values(bytes).map_or(Risk::Whole, Risk::Keys)
}
