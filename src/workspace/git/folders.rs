//! Opening git folders and what lies in them, and the one outside the workspace.

use std::{
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::layout::RepositoryLayout;
use crate::fs::{Dir, FileKind, host};

/// In folders, of a git folder's own tree or of a submodule's name. What lies deeper is not looked at.
pub const MAX_GIT_FOLDER_DEPTH: usize = 64;

/// The repository outside the workspace that `MCP_GIT_DIR` names.
#[derive(Debug, Clone)]
pub struct OuterRepository {
    /// The real path of the folder with its objects, refs and hooks.
    pub common_dir: PathBuf,
    /// The workspace's own part of it: `worktrees/NAME`, or empty.
    pub worktree: Vec<u8>,
}

impl OuterRepository {
    /// `None` if `named` lies in the workspace at `root`. Nothing that a command can write decides which folder it is.
    pub fn named(named: &Path, root: &Path) -> Option<Self> {
        let named = std::path::absolute(named).ok()?;
        let worktrees = named.parent().filter(|parent| parent.ends_with("worktrees") && !named.ends_with(".git"));
        let (common_dir, worktree) = match worktrees.and_then(Path::parent) {
            Some(common_dir) => (host::real_path(common_dir), named.strip_prefix(common_dir).ok().map(Path::to_owned)),
            None => {
                let (common_dir, layout) = (host::real_path(&named), RepositoryLayout::around(root));
                let worktree = layout.and_then(|it| Some(it.git_dir.strip_prefix(&common_dir).ok()?.to_owned()));
                (common_dir, worktree)
            }
        };
        let worktree = worktree.unwrap_or_default().as_os_str().as_bytes().to_vec();
        (!common_dir.starts_with(root)).then_some(Self { common_dir, worktree })
    }
}

/// Opens the folder at `path` beneath `top`, through no link. `None` if no folder is there.
pub fn open_folder(top: &Dir, path: &Path) -> io::Result<Option<Dir>> {
    match top.open_dir_beneath(path) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)) => Ok(None),
        opened => opened.map(Some),
    }
}

/// The paths in the git folder `top` of its linked worktrees' own folders.
pub fn worktree_folders(top: &Dir) -> Vec<PathBuf> {
    let entries = top.open_dir("worktrees").and_then(|dir| dir.entries()).unwrap_or_default();
    let folders = entries.into_iter().filter(|(_, kind)| *kind == FileKind::Dir);
    folders.map(|(name, _)| Path::new("worktrees").join(name)).collect()
}

/// The paths in the git folder `top` of its submodules' git folders, without those nested in them.
pub fn submodule_folders(top: &Dir) -> Vec<PathBuf> {
    let mut ahead: Vec<_> = worktree_folders(top).iter().map(|folder| folder.join("modules")).collect();
    if let Ok(Some(_)) = top.stat("modules") {
        ahead.push("modules".into());
    }
    let mut found = Vec::new();
    while let Some(folder) = ahead.pop() {
        let entries = open_folder(top, &folder).ok().flatten().and_then(|dir| dir.entries().ok()).unwrap_or_default();
        // A submodule's name may hold slashes. It ends where a `HEAD` is, even in a git folder that has lost the rest.
        if entries.iter().any(|(name, kind)| name == "HEAD" && *kind != FileKind::Dir) {
            found.push(folder);
        } else if folder.iter().count() < MAX_GIT_FOLDER_DEPTH {
            ahead.extend(entries.iter().filter(|(_, kind)| *kind == FileKind::Dir).map(|(name, _)| folder.join(name)));
        }
    }
    found
}
