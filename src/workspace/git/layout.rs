//! Where a repository keeps its parts, as gitrepository-layout(5) describes.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{read_repository_config, read_small_file};
use crate::fs::host;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RepositoryKind {
    /// `.git` is the git folder.
    Plain,
    /// Made by `git worktree add`. It shares objects and refs with another work tree.
    LinkedWorktree,
    /// `.git` is a file or a link that names a whole git folder, as also after `git init --separate-git-dir`.
    Submodule,
}

/// The folders of one repository, as real and absolute paths.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RepositoryLayout {
    pub kind: RepositoryKind,
    pub work_tree: PathBuf,
    /// Holds `HEAD` and the index.
    pub git_dir: PathBuf,
    /// Holds objects, refs, hooks and the configuration. It is `git_dir`, except in a linked worktree.
    pub common_dir: PathBuf,
    /// Whether the git folder itself names this work tree. If not, a command may have written `.git` to lead to
    /// somebody else's repository, and nothing may be granted, mounted or read because of it.
    pub points_back: bool,
}

impl RepositoryLayout {
    /// The nearest repository whose work tree is `folder` or lies above it.
    pub fn around(folder: &Path) -> Option<Self> {
        // Git too stops at a `.git` file that leads nowhere.
        for each in host::real_path(folder).ancestors() {
            let layout = Self::at(each);
            if layout.is_some() || dangling_git_dir(each).is_some() {
                return layout;
            }
        }
        None
    }

    /// The repository whose work tree is `folder` itself.
    pub fn at(folder: &Path) -> Option<Self> {
        let work_tree = host::real_path(folder);
        let dot_git = work_tree.join(".git");
        let git_dir = named_git_dir(&work_tree).filter(|git_dir| is_git_dir_at(git_dir))?;
        let (kind, common_dir, points_back) = match read_path(&git_dir, "commondir", "") {
            Some(common_dir) => {
                // Without this, a made-up git folder could name any repository as its common one.
                let is_registered = git_dir.parent() == Some(&common_dir.join("worktrees"));
                let points_back = is_registered && read_path(&git_dir, "gitdir", "") == Some(dot_git);
                (RepositoryKind::LinkedWorktree, common_dir, points_back)
            }
            None if git_dir == dot_git => (RepositoryKind::Plain, git_dir.clone(), true),
            None => {
                let points_back = configured_work_tree(&git_dir).as_ref() == Some(&work_tree);
                (RepositoryKind::Submodule, git_dir.clone(), points_back)
            }
        };
        Some(Self { kind, work_tree, git_dir, common_dir, points_back })
    }

    /// How the repository names its objects.
    pub fn object_hash(&self) -> gix_hash::Kind {
        match read_repository_config(&self.common_dir, "config").and_then(|it| it.string("extensions.objectFormat")) {
            Some(format) if format == "sha256" => gix_hash::Kind::Sha256,
            _ => gix_hash::Kind::Sha1,
        }
    }
}

/// Where the file or link `.git` in `folder` leads, if no git folder is there, as when it is not mounted.
pub fn dangling_git_dir(folder: &Path) -> Option<PathBuf> {
    let dot_git = folder.join(".git");
    let target = match dot_git.read_link() {
        Ok(target) => host::real_path(&folder.join(target)),
        Err(_) => read_path(folder, ".git", "gitdir: ")?,
    };
    (!is_git_dir_at(&target)).then_some(target)
}

fn named_git_dir(work_tree: &Path) -> Option<PathBuf> {
    read_path(work_tree, ".git", "gitdir: ").or_else(|| work_tree.join(".git").canonicalize().ok())
}

/// Whether git takes a folder for a git folder. `holds` says whether it has an entry of a name.
pub fn is_git_dir(holds: impl Fn(&str) -> bool) -> bool {
    holds("HEAD") && (holds("commondir") || (holds("objects") && holds("refs")))
}

fn is_git_dir_at(folder: &Path) -> bool {
    is_git_dir(|name| folder.join(name).symlink_metadata().is_ok())
}

/// The path that follows `prefix` in the one-line file `name`. A relative one starts at `folder`.
fn read_path(folder: &Path, name: &str, prefix: &str) -> Option<PathBuf> {
    let bytes = read_small_file(folder, name)?;
    let path = bytes.strip_prefix(prefix.as_bytes())?.trim_ascii_end();
    Some(host::real_path(&folder.join(OsStr::from_bytes(path))))
}

/// `core.worktree`, which a sparse checkout moves to `config.worktree`.
fn configured_work_tree(git_dir: &Path) -> Option<PathBuf> {
    let named_in = |name| read_repository_config(git_dir, name)?.string("core.worktree");
    let path = named_in("config.worktree").or_else(|| named_in("config"))?;
    Some(host::real_path(&git_dir.join(OsStr::from_bytes(&path))))
}
