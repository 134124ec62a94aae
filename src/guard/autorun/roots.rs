//! The two places that are watched, the workspace and the outer git folder, opened by handle.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use super::entry::{Content, WatchedPath};
use crate::{
    fs::{Dir, FileKind, Stat, access_list},
    tree::{Entry, RelPath, observe, read_file, stat_at},
    workspace::{Workspace, git::OuterRepository},
    writers::log::{Place, Root},
};

/// A larger file is watched by its size and time, and set aside in place rather than copied.
pub const MAX_WATCHED_FILE_BYTES: u64 = 4 << 20;

pub struct WatchedRoots<'a> {
    pub workspace: &'a Workspace,
    pub outer: Option<(OuterRepository, Dir)>,
}

impl<'a> WatchedRoots<'a> {
    /// `git_dir` is as in `MCP_GIT_DIR`.
    pub fn open(workspace: &'a Workspace, git_dir: Option<&Path>) -> Self {
        let outer = git_dir.and_then(|named| OuterRepository::named(named, workspace.root_path()));
        Self {
            workspace,
            outer: outer.and_then(|outer| Dir::open_ambient(&outer.common_dir).ok().map(|dir| (outer, dir))),
        }
    }

    /// `None` if the real path `absolute` lies in neither place.
    pub fn watched(&self, absolute: &Path) -> Option<WatchedPath> {
        let in_outer = || Some(Path::new("/").join(absolute.strip_prefix(&self.outer.as_ref()?.0.common_dir).ok()?));
        let path = absolute.strip_prefix(self.workspace.root_path()).map(Path::to_owned).ok().or_else(in_outer)?;
        Some(WatchedPath(path.into()))
    }

    pub fn absolute(&self, path: &WatchedPath) -> Option<PathBuf> {
        match path.as_path().strip_prefix("/") {
            Ok(rest) => Some(self.outer.as_ref()?.0.common_dir.join(rest)),
            Err(_) => Some(self.workspace.root_path().join(path.as_path())),
        }
    }

    /// The root that `path` starts from, and the way from there.
    pub fn locate(&self, path: &WatchedPath) -> io::Result<(&Dir, RelPath)> {
        let Place { root, path } = path.place();
        match root {
            Root::Workspace => Ok((self.workspace.root(), path)),
            Root::OuterGit => Ok((&self.outer.as_ref().ok_or_else(no_outer_repository)?.1, path)),
        }
    }

    pub fn open_dir(&self, path: &WatchedPath) -> io::Result<Dir> {
        self.locate(path).and_then(|(top, path)| top.open_dir_beneath(path.as_path()))
    }

    /// `None` if nothing is there.
    pub fn stat(&self, path: &WatchedPath) -> io::Result<Option<Stat>> {
        self.locate(path).and_then(|(top, path)| stat_at(top, &path))
    }

    /// What is at `path`, of which `stat` is given. `None` if it has just gone.
    pub fn read(&self, path: &WatchedPath, stat: &Stat) -> Option<Content> {
        match self.locate(path).and_then(|(top, path)| read_content(&path.open_parent(top)?, path.name(), stat)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.unwrap_or_else(|_| opaque(stat))),
        }
    }
}

fn read_content(dir: &Dir, name: &OsStr, stat: &Stat) -> io::Result<Content> {
    Ok(match observe(dir, name, stat)? {
        Entry::Link { target, .. } => Content::Link { target: OsString::from_vec(target.into()) },
        Entry::File { mode, .. } => {
            let (bytes, _) = read_file(dir, name, MAX_WATCHED_FILE_BYTES)?;
            Content::File { mode, bytes, access_list: access_list(dir.open_file(name)?.0, stat) }
        }
        Entry::Folder { .. } | Entry::Skipped(_) => opaque(stat),
    })
}

pub fn opaque(stat: &Stat) -> Content {
    let (size, mtime) = if stat.kind == FileKind::File { (stat.size, stat.mtime) } else { Default::default() };
    Content::Opaque { inode: stat.inode, mode: stat.mode, size, mtime }
}

fn no_outer_repository() -> io::Error {
    io::Error::other("it lies in the outer git folder, which --git-dir must name")
}
