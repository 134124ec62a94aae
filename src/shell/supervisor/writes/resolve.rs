//! Finds the entry that a path means to one of a command's threads, as the kernel is about to.

use rustix::io::Errno;

use super::threads::{MAX_PATH_BYTES, Unfollowable};
use crate::{
    fs::{FileKind, Stat},
    shell::supervisor::real_path::RealPath,
};

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

#[derive(Debug, Clone)]
pub struct Entry {
    pub path: RealPath,
    pub found: Option<Stat>,
}

impl Entry {
    pub fn at(path: RealPath) -> Self {
        Self { found: rustix::fs::lstat(path.bytes()).ok().map(Stat::from), path }
    }

    pub fn kind(&self) -> Option<FileKind> {
        self.found.map(|stat| stat.kind)
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == Some(FileKind::Dir)
    }
}

pub struct Lookup {
    pub thread: u32,
    /// Where a relative path starts: a descriptor, or `AT_FDCWD`.
    pub folder: i32,
    /// `openat2`'s `RESOLVE_IN_ROOT`.
    pub folder_is_root: bool,
    pub follows_link: bool,
}

impl Lookup {
    /// `None` if the path leads nowhere, or to something without a name, such as a pipe. A folder that is missing on
    /// the way is no obstacle, since another thread may be about to make it.
    pub fn resolve(&self, given: &[u8]) -> Result<Option<Entry>, Unfollowable> {
        let Some(mut path) = if given.starts_with(b"/") { self.root() } else { self.start() }? else { return Ok(None) };
        let mut ahead: Vec<Vec<u8>> = names(given).collect();
        let mut links = 0;
        while let Some(name) = ahead.pop() {
            if name == b".." {
                if self.root()?.as_ref() != Some(&path) {
                    path.pop();
                }
                continue;
            }
            if path.bytes() == b"/proc" && matches!(&*name, b"self" | b"thread-self") {
                path.push(self.thread.to_string().as_bytes());
                continue;
            }
            path.push(&name);
            let found = match rustix::fs::lstat(path.bytes()) {
                Ok(stat) => Some(Stat::from(stat)),
                Err(Errno::NOENT) => None,
                // The thread may stand in a folder that is too deep, or too closed, to be reached from the root.
                Err(Errno::NAMETOOLONG) if path.bytes().len() >= MAX_PATH_BYTES => return Err(Unfollowable),
                Err(Errno::ACCESS) if !given.starts_with(b"/") && self.start_is_closed()? => return Err(Unfollowable),
                Err(_) => return Ok(None),
            };
            let is_link = found.is_some_and(|stat| stat.kind == FileKind::Link);
            if ahead.is_empty() && !(is_link && self.follows_link) {
                return Ok(Some(Entry { path, found }));
            }
            if is_link {
                links += 1;
                match self.follow(path, &mut ahead)? {
                    Some(next) if links <= MAX_LINKS => path = next,
                    _ => return Ok(None),
                }
            }
        }
        Ok(Some(Entry::at(path)))
    }

    /// Adds the link's target to the names `ahead`, and returns the folder from which they go on.
    fn follow(&self, mut link: RealPath, ahead: &mut Vec<Vec<u8>>) -> Result<Option<RealPath>, Unfollowable> {
        if link.bytes().starts_with(b"/proc/") {
            // Another process's descriptors may be closed to us, and then they are to the command too.
            return Ok(path_behind(link.bytes()).unwrap_or(None));
        }
        let Ok(target) = rustix::fs::readlink(link.bytes(), Vec::new()) else { return Ok(None) };
        ahead.extend(names(target.as_bytes()));
        if target.as_bytes().starts_with(b"/") {
            return self.root();
        }
        link.pop();
        Ok(Some(link))
    }

    fn start(&self) -> Result<Option<RealPath>, Unfollowable> {
        match self.folder {
            libc::AT_FDCWD => path_behind(format!("/proc/{}/cwd", self.thread).as_bytes()),
            descriptor => path_behind(format!("/proc/{}/fd/{descriptor}", self.thread).as_bytes()),
        }
    }

    fn start_is_closed(&self) -> Result<bool, Unfollowable> {
        Ok(self.start()?.is_some_and(|start| rustix::fs::lstat(start.bytes()).is_err()))
    }

    fn root(&self) -> Result<Option<RealPath>, Unfollowable> {
        if self.folder_is_root { self.start() } else { path_behind(format!("/proc/{}/root", self.thread).as_bytes()) }
    }
}

/// The names in `path`, last first.
fn names(path: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    path.rsplit(|byte| *byte == b'/').filter(|name| !matches!(*name, b"" | b".")).map(<[u8]>::to_vec)
}

/// Where one of a process's links in `/proc` leads.
fn path_behind(link: &[u8]) -> Result<Option<RealPath>, Unfollowable> {
    let target = match rustix::fs::readlink(link, Vec::new()) {
        Ok(target) => target.into_bytes(),
        Err(Errno::NOENT) => return Ok(None),
        Err(_) => return Err(Unfollowable),
    };
    let is_deleted = target.ends_with(b" (deleted)") && rustix::fs::lstat(&*target).is_err();
    Ok((target.starts_with(b"/") && !is_deleted).then(|| RealPath::from_bytes(&target)))
}
