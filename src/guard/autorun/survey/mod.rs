//! Reads every file that runs by itself, by the ways that git or an editor would take to it.

mod git;

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    entry::{Baseline, Content, Risk, WatchedFile, WatchedFiles, WatchedPath},
    risk::{config_risk, file_risk},
    roots::{MAX_WATCHED_FILE_BYTES, WatchedRoots, opaque},
    sites::Sites,
};
use crate::{
    fs::{FileKind, Stat, host, is_staged_name},
    workspace::{
        autorun_rules::{self, SET_ASIDE_MARK},
        policy::{AUTORUN_IN_WORK_TREE, folder_rule},
    },
};

/// As in Linux.
const MAX_LINKS_FOLLOWED: usize = 40;

/// A watched folder that holds more is watched only as a whole.
const MAX_FOLDER_ENTRIES: usize = 2000;
const MAX_FOLDER_BYTES: u64 = 16 << 20;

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
    /// The other entries that decide what is found, whether they exist or not.
    pub consulted: BTreeSet<WatchedPath>,
    /// Whether the watcher would tell of a change to any of the files.
    pub is_all_watched: bool,
}

struct Surveyor<'a> {
    roots: &'a WatchedRoots<'a>,
    files: WatchedFiles,
    repositories: BTreeSet<WatchedPath>,
    sought: BTreeSet<WatchedPath>,
    consulted: BTreeSet<WatchedPath>,
    has_hard_link: bool,
    /// What the files being read belong to.
    repository: Option<WatchedPath>,
    is_dormant: bool,
}

impl Survey {
    /// Also reads the files of `baseline` that nothing leads to any more, so that they do not pass for deleted.
    pub fn take(roots: &WatchedRoots, sites: &Sites, baseline: &Baseline) -> Self {
        let mut survey = Surveyor {
            roots,
            files: WatchedFiles::new(),
            repositories: BTreeSet::new(),
            sought: BTreeSet::new(),
            consulted: BTreeSet::new(),
            has_hard_link: false,
            repository: None,
            is_dormant: false,
        };
        let root = roots.workspace.root_path();
        for (folder, _) in sites.iter().filter(|(_, site)| site.has_tool_files) {
            survey.read_tool_files(&root.join(folder));
        }
        AUTORUN_IN_WORK_TREE.iter().for_each(|rule| survey.read_tree(root, Path::new(rule)));
        survey.read_work_tree(root);
        if let Some((outer, _)) = &roots.outer {
            // Its hooks' folder is named from its own work tree, which may lie above the workspace.
            let above = outer.common_dir.parent().filter(|above| root.starts_with(above) && outer.worktree.is_empty());
            survey.read_git_folder(&outer.common_dir, above.unwrap_or(root));
        }
        for (folder, _) in sites.iter().filter(|(folder, site)| site.is_work_tree && folder.parent().is_some()) {
            survey.read_work_tree(&root.join(folder));
        }
        for folder in sites.iter().filter(|(_, site)| site.is_bare).map(|(folder, _)| root.join(folder)) {
            survey.read_git_folder(&folder, &folder);
        }
        for (path, known) in &baseline.files {
            if !survey.files.contains_key(path)
                && let Some(stat) = roots.stat(path).ok().flatten().filter(|stat| stat.kind != FileKind::Dir)
                && let Some(content) = roots.read(path, &stat)
            {
                let risk = match &known.risk {
                    Risk::Keys(_) => config_risk(roots, path, &content),
                    Risk::Harmless if content != known.content => file_risk(path, &content),
                    same => same.clone(),
                };
                survey.files.insert(path.clone(), WatchedFile { content, risk, ..known.clone() });
            }
        }
        let Surveyor { files, repositories, sought, consulted, has_hard_link, .. } = survey;
        let is_watched =
            |path: &WatchedPath| path.as_path().parent().is_some_and(|it| roots.workspace.watcher().is_watched(it));
        let is_all_watched = roots.outer.is_none() && !has_hard_link && files.keys().all(is_watched);
        Self { files, repositories, sought, consulted, is_all_watched }
    }
}

impl Surveyor<'_> {
    /// Reads what the table's rules name in the real folder `folder`.
    fn read_tool_files(&mut self, folder: &Path) {
        for name in self.names_in(folder, Path::new("")) {
            for rule in autorun_rules::rules_that_begin_with(&name) {
                self.read_matches(folder, Path::new(&name), &rule[1..]);
            }
        }
    }

    /// Reads what `patterns` match beneath `path`, one for each further name.
    fn read_matches(&mut self, start: &Path, path: &Path, patterns: &[&str]) {
        match patterns {
            [] => self.read_tree(start, path),
            [name, rest @ ..] if !name.contains('*') => self.read_matches(start, &path.join(name), rest),
            [pattern, rest @ ..] => {
                for name in self.names_in(start, path).iter().filter(|name| autorun_rules::matches(pattern, name)) {
                    self.read_matches(start, &path.join(name), rest);
                }
            }
        }
    }

    fn names_in(&mut self, start: &Path, path: &Path) -> Vec<OsString> {
        let Resolved::Found(at, Stat { kind: FileKind::Dir, .. }) = self.resolve(start, path, true) else {
            return Vec::new();
        };
        let entries = self.roots.watched(&at).and_then(|folder| self.roots.open_dir(&folder).ok()?.entries().ok());
        if entries.is_none() {
            self.add_closed_folder(&at);
        }
        entries.unwrap_or_default().into_iter().map(|(name, _)| name).filter(|name| !is_staged_name(name)).collect()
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
                    } else {
                        self.consulted.insert(watched);
                    }
                }
                Ok(Some(stat)) => last = Some(stat),
                Ok(None) => {
                    at.extend(ahead.iter().rev());
                    let missing = if watches_links { &mut self.sought } else { &mut self.consulted };
                    missing.extend(self.roots.watched(&at));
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
            self.has_hard_link |= stat.links > 1;
            match self.roots.read(&path, &stat) {
                Some(Content::Opaque { .. }) if is_set_aside(&path) => {}
                Some(content) => {
                    let risk = file_risk(&path, &content);
                    self.add(path, content, risk);
                }
                None => {}
            }
        }
    }

    /// A dormant visit does not count, since a later one may find the same files awake.
    fn is_first_visit(&mut self, path: &WatchedPath) -> bool {
        if self.is_dormant {
            self.consulted.insert(path.clone());
        }
        self.is_dormant || self.sought.insert(path.clone())
    }
}
