//! Finds every repository in the workspace, also in the folders that history leaves out.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use crate::{
    fs::{Dir, FileKind, Stat},
    workspace::{
        Workspace,
        watch::{ChangeFeed, Changes},
    },
};

const MAX_SEARCH_DEPTH: usize = 128;

/// A folder that changed this recently may change again without a new time, so it is listed again.
const RACY_TIME: Duration = Duration::from_secs(2);

/// Paths from the workspace's root.
#[derive(Debug, Clone, Default)]
pub struct Repositories {
    /// Folders that have a `.git`.
    pub work_trees: Vec<PathBuf>,
    /// Git folders under another name.
    pub bare: Vec<PathBuf>,
}

/// Remembers the folders, so that the next search lists only those that changed. Where they are watched, it does not
/// even look at the others.
#[derive(Debug, Default)]
pub struct RepositorySearch {
    feed: Option<ChangeFeed>,
    root: KnownFolder,
}

#[derive(Debug, Default)]
struct KnownFolder {
    /// `None` if it must be listed again.
    stat: Option<Stat>,
    /// It and all folders beneath it are watched, and nothing has happened there since the last search.
    is_quiet: bool,
    is_work_tree: bool,
    is_bare: bool,
    has_repository_beneath: bool,
    subfolders: HashMap<OsString, Self>,
}

impl RepositorySearch {
    pub fn run(&mut self, workspace: &Workspace) -> Repositories {
        match self.feed.get_or_insert_with(|| workspace.watcher().subscribe()).take() {
            Changes::Known(changed) => changed.paths.iter().for_each(|path| self.root.note_change(path)),
            Changes::Unknown => self.root.note_change(Path::new("")),
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let trusted_before =
            workspace.root().has_reliable_folder_times().then(|| now.saturating_sub(RACY_TIME).as_secs());
        let mut found = Repositories::default();
        if !self.root.is_quiet {
            FolderUpdate { workspace, trusted_before }.visit(workspace.root(), Path::new(""), &mut self.root, 0);
        }
        self.root.collect(Path::new(""), &mut found);
        found
    }
}

impl KnownFolder {
    /// Anything may have changed at `path`, which starts here, or beneath it.
    fn note_change(&mut self, path: &Path) {
        self.is_quiet = false;
        let mut names = path.iter();
        match names.next() {
            Some(name) => self.subfolders.get_mut(name).into_iter().for_each(|it| it.note_change(names.as_path())),
            None => self.subfolders.values_mut().for_each(|subfolder| subfolder.note_change(path)),
        }
    }

    fn holds_repository(&self) -> bool {
        self.is_work_tree || self.is_bare || self.has_repository_beneath
    }

    fn collect(&self, path: &Path, found: &mut Repositories) {
        if self.is_work_tree {
            found.work_trees.push(path.to_owned());
        }
        if self.is_bare {
            found.bare.push(path.to_owned());
        }
        for (name, subfolder) in self.subfolders.iter().filter(|(_, subfolder)| subfolder.holds_repository()) {
            subfolder.collect(&path.join(name), found);
        }
    }

    fn set_entries(&mut self, entries: Vec<(OsString, FileKind)>) {
        let has = |wanted: &str| entries.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
        self.is_bare = crate::workspace::git::is_git_dir(has);
        self.is_work_tree = has(".git");
        let mut earlier = std::mem::take(&mut self.subfolders);
        let folders = entries.into_iter().filter(|(name, kind)| *kind == FileKind::Dir && name != ".git");
        self.subfolders =
            folders.map(|(name, _)| earlier.remove_entry(&name).unwrap_or((name, Self::default()))).collect();
    }
}

/// Brings what is known of the folders up to date.
struct FolderUpdate<'a> {
    workspace: &'a Workspace,
    /// The second before which a folder's time can be trusted, if it can at all.
    trusted_before: Option<u64>,
}

impl FolderUpdate<'_> {
    fn visit(&self, parent: &Dir, path: &Path, known: &mut KnownFolder, depth: usize) {
        let name = path.file_name().unwrap_or(".".as_ref());
        let Ok(Some(stat)) = parent.stat(name) else {
            *known = KnownFolder::default();
            return;
        };
        let mut is_listed = known.stat == Some(stat);
        let dir = (!is_listed || !known.subfolders.is_empty()).then(|| parent.open_dir(name).ok()).flatten();
        if !is_listed && let Some(entries) = dir.as_ref().and_then(|dir| dir.entries().ok()) {
            known.set_entries(entries);
            let is_trusted = self.trusted_before.is_some_and(|trusted_before| stat.ctime.0 < trusted_before as i64);
            known.stat = if is_trusted { Some(stat) } else { None };
            is_listed = true;
        }
        let is_entered = depth < MAX_SEARCH_DEPTH && self.workspace.state().inside_workspace() != Some(path);
        if is_entered && let Some(dir) = dir {
            for (name, subfolder) in known.subfolders.iter_mut().filter(|(_, subfolder)| !subfolder.is_quiet) {
                self.visit(&dir, &path.join(name), subfolder, depth + 1);
            }
        }
        known.has_repository_beneath = known.subfolders.values().any(KnownFolder::holds_repository);
        known.is_quiet = is_listed
            && known.subfolders.values().all(|subfolder| subfolder.is_quiet)
            && self.workspace.watcher().is_watched(path);
    }
}

#[cfg(test)]
#[allow(clippy::disallowed_methods, reason = "the test changes folders by path")]
mod tests {
    use std::{collections::BTreeSet, fs};

    use super::*;
    use crate::settings::Settings;

    #[test]
    fn a_search_that_remembers_finds_what_a_first_one_does() {
        const NAMES: [&str; 7] = ["a", "b", "node_modules", ".mcp-tmp-a", ".git", "CACHEDIR.TAG", "conda-meta"];
        let (base, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(14));
        let (root, state) = (base.path().join("root"), base.path().join("state"));
        fs::create_dir(&root).unwrap();
        let open = |max_watches| {
            let places = [("WORKSPACE_ROOT", root.to_str().unwrap()), ("MCP_STATE_DIR", state.to_str().unwrap())];
            let settings = Settings::from_pairs(&[places[0], places[1], ("MCP_MAX_WATCHES", max_watches)]);
            Workspace::open(&settings.unwrap()).unwrap()
        };
        let (watched, scanned, mut search, mut found) = (open("1000"), open("0"), RepositorySearch::default(), 0);
        for round in 0..600 {
            let [one, other] = [(); 2].map(|()| {
                let mut path = root.clone();
                path.extend((0..random.usize(..3)).map(|_| NAMES[random.usize(..4)]));
                path.join(random.choice(NAMES).unwrap())
            });
            // Many of these fail, as when the folder is not there.
            let _ = match random.usize(..6) {
                0..3 => fs::create_dir_all(one),
                3 => fs::rename(one, other),
                _ => fs::remove_dir_all(one),
            };
            let wanted = BTreeSet::from_iter(RepositorySearch::default().run(&scanned).work_trees);
            assert_eq!(BTreeSet::from_iter(search.run(&watched).work_trees), wanted, "round {round}");
            found += wanted.len();
        }
        assert!(found > 300);
    }
}
