//! What git would ignore: `.gitignore` files, `info/exclude` and the person's own file, but never a tracked path.

use std::{
    borrow::Cow,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use gix_glob::pattern::Case;

use super::rule_file::RuleFile;
use crate::{
    fs::{Dir, host},
    workspace::{
        Workspace,
        git::{
            IndexCache, IndexFormat, RepositoryKind, RepositoryLayout, TrackedPaths, dangling_git_dir,
            read_repository_config, read_small_file, read_small_file_in,
        },
        listing::FolderListing,
    },
};

/// The rules in force in one folder. Paths start at the workspace's root.
#[derive(Clone, Default)]
pub(super) struct IgnoreRules {
    /// `.gitignore` files count outside a repository too.
    repository: Option<Arc<EnclosingRepository>>,
    innermost: Option<Arc<RuleFile>>,
    /// In an ignored folder no rule can bring a path back.
    is_in_ignored_folder: bool,
}

struct EnclosingRepository {
    layout: RepositoryLayout,
    /// Whether the git folder may be read. A `.git` file that a command wrote must not reveal another repository.
    is_trusted: bool,
    is_bare: bool,
    format: IndexFormat,
    /// The path from the work tree down to the workspace's root, with a slash, if the work tree lies above.
    way_to_root: Vec<u8>,
    /// The length of the path from the root down to the work tree, with a slash, if it lies below.
    nesting_bytes: usize,
    /// Read when a rule first matches.
    tracked: OnceLock<Arc<TrackedPaths>>,
    indexes: Arc<IndexCache>,
}

impl IgnoreRules {
    /// What a repository around the workspace says of it, without the root's own `.gitignore`.
    pub fn above_root(workspace: &Workspace) -> Self {
        let root = workspace.root_path();
        let Some(layout) = RepositoryLayout::around(root).filter(|layout| layout.work_tree != root) else {
            return Self::default();
        };
        let (work_tree, mut way) = (layout.work_tree.clone(), PathBuf::new());
        let mut rules = Self::of_repository(workspace, layout);
        for name in root.strip_prefix(&work_tree).into_iter().flatten() {
            let text = read_small_file(&work_tree.join(&way), ".gitignore");
            rules.innermost = RuleFile::push(rules.innermost, text, with_slash(&way).len());
            way.push(name);
            // Whoever chose an ignored folder as the workspace wants what is in it.
            if rules.has_rule_against(way.as_os_str().as_bytes(), true) {
                return Self::default();
            }
        }
        rules
    }

    /// The rules inside `dir`, a subfolder at `path` that holds `listing`.
    pub fn inside(&self, workspace: &Workspace, dir: &Dir, path: &Path, listing: &FolderListing) -> Self {
        let layout = if listing.has_dot_git { RepositoryLayout::at(&workspace.root_path().join(path)) } else { None };
        let mut rules = match layout {
            Some(layout) => Self::of_repository(workspace, layout),
            None => Self { is_in_ignored_folder: path.parent().is_some() && self.matches(path, true), ..self.clone() },
        };
        if listing.has_gitignore && !rules.is_in_ignored_folder {
            let prefix_bytes = rules.path_from_work_tree(&with_slash(path)).len();
            rules.innermost = RuleFile::push(rules.innermost, read_small_file_in(dir, ".gitignore"), prefix_bytes);
        }
        rules
    }

    fn of_repository(workspace: &Workspace, layout: RepositoryLayout) -> Self {
        let root = workspace.root_path();
        let is_ours = |folder: &Path| {
            folder.starts_with(root)
                || workspace.git_dir.as_ref().is_some_and(|it| folder.starts_with(host::real_path(it)))
        };
        let is_trusted = layout.points_back || (is_ours(&layout.git_dir) && is_ours(&layout.common_dir));
        let (mut config, mut exclude) = (gix_config::File::default(), None);
        if is_trusted {
            config = read_repository_config(&layout.common_dir, "config").unwrap_or_default();
            let info = Dir::open_ambient(&layout.common_dir).and_then(|dir| dir.open_dir("info"));
            exclude = info.ok().and_then(|info| read_small_file_in(&info, "exclude"));
        }
        let is_set = |key| config.boolean(key).ok().flatten() == Some(true);

        // Commands can write this setting, so it may name no file outside the work tree.
        let own_file = config.string("core.excludesFile").map(|path| layout.work_tree.join(OsStr::from_bytes(&path)));
        let own_file =
            own_file.and_then(|file| file.canonicalize().ok()).filter(|it| it.starts_with(&layout.work_tree));
        let global_file = own_file.or_else(|| workspace.user_git_settings_for(Some(&layout)).ignore_file);
        let read = |file: PathBuf| read_small_file(file.parent()?, file.file_name()?);
        let global = global_file.map(|file| host::real_path(&file)).and_then(read);

        let repository = EnclosingRepository {
            is_trusted,
            is_bare: is_set("core.bare") && layout.kind != RepositoryKind::LinkedWorktree,
            format: IndexFormat {
                object_id_bytes: layout.object_hash().len_in_bytes(),
                ignores_case: is_set("core.ignoreCase"),
            },
            way_to_root: root.strip_prefix(&layout.work_tree).map(with_slash).unwrap_or_default(),
            nesting_bytes: layout.work_tree.strip_prefix(root).map_or(0, |way| with_slash(way).len()),
            tracked: OnceLock::new(),
            indexes: Arc::clone(&workspace.indexes),
            layout,
        };
        let innermost = RuleFile::push(RuleFile::push(None, global, 0), exclude, 0);
        Self { repository: Some(Arc::new(repository)), innermost, is_in_ignored_folder: false }
    }

    /// Whether a rule ignores `path`, and git tracks nothing at or beneath it.
    pub fn ignores(&self, path: &Path, is_dir: bool) -> bool {
        let is_tracked = |repository: &Arc<EnclosingRepository>| {
            let read = || repository.indexes.tracked_paths(&repository.layout.git_dir, repository.format);
            let path = self.path_from_work_tree(path.as_os_str().as_bytes());
            repository.is_trusted && repository.tracked.get_or_init(read).contains(&path)
        };
        self.matches(path, is_dir) && !self.repository.as_ref().is_some_and(is_tracked)
    }

    /// Whether a new file of any name in `folder`, whose rules these are, would be ignored, as by `out/` or `out/*`.
    pub fn ignores_all_in(&self, folder: &Path) -> bool {
        self.matches(&folder.join("\u{1}"), false)
    }

    /// Whether `folder`, a real path, is one more checkout of the repository that these rules are of.
    pub fn is_other_worktree(&self, folder: &Path) -> bool {
        let Some(outer) = self.repository.as_ref().filter(|outer| !outer.is_bare) else { return false };
        match RepositoryLayout::at(folder) {
            Some(inner) => inner.kind == RepositoryKind::LinkedWorktree && inner.common_dir == outer.layout.common_dir,
            // In a container, its `.git` file holds a path of the host.
            None => dangling_git_dir(folder).is_some_and(|git_dir| {
                let registered = Path::new("worktrees").join(git_dir.file_name().unwrap_or_default());
                git_dir.ends_with(&registered) && outer.layout.common_dir.join(registered).is_dir()
            }),
        }
    }

    fn matches(&self, path: &Path, is_dir: bool) -> bool {
        self.is_in_ignored_folder
            || self.has_rule_against(&self.path_from_work_tree(path.as_os_str().as_bytes()), is_dir)
    }

    fn has_rule_against(&self, path_from_work_tree: &[u8], is_dir: bool) -> bool {
        let ignores_case = self.repository.as_ref().is_some_and(|repository| repository.format.ignores_case);
        let case = if ignores_case { Case::Fold } else { Case::Sensitive };
        self.innermost.as_ref().is_some_and(|file| file.ignores(path_from_work_tree, is_dir, case))
    }

    fn path_from_work_tree<'a>(&self, path: &'a [u8]) -> Cow<'a, [u8]> {
        match &self.repository {
            Some(repository) if repository.way_to_root.is_empty() => {
                path.get(repository.nesting_bytes..).unwrap_or(path).into()
            }
            Some(repository) => [&repository.way_to_root, path].concat().into(),
            None => path.into(),
        }
    }
}

/// Empty for the empty path.
fn with_slash(path: &Path) -> Vec<u8> {
    path.join("").into_os_string().into_encoded_bytes()
}
