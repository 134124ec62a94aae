//! The commands' `TMPDIR`. It is always set, or SQLite would choose `/var/tmp`, which they cannot write.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, FlockOperation, flock};

use super::home::PrivateHome;
use crate::{
    fs::Dir,
    hardening,
    settings::{self, Settings},
};

const SYSTEM_FOLDER: &str = "/tmp";
const IN_HOME: &str = "tmp";

/// pip unpacks whole packages there, and a container's `/tmp` has 64 MiB.
const ENOUGH_BYTES: u64 = 1 << 30;
const MAX_REMOVED_DEPTH: usize = 64;

#[derive(Debug)]
pub struct TemporaryFolder {
    pub path: PathBuf,
    /// If it is in the home, which outlasts the server. Each server that uses it holds a shared lock.
    in_home: Option<Dir>,
}

impl TemporaryFolder {
    pub fn choose(settings: &Settings, root: &Path, home: &PrivateHome) -> Self {
        let (system, cache) = (Path::new(SYSTEM_FOLDER), Path::new(hardening::CACHE));
        let is_roomier = |folder: &Path| disk_bytes(system) < disk_bytes(folder).min(ENOUGH_BYTES);
        let is_closed = settings.read_only && root.starts_with(system);
        // Below the project, `git` or `uv init` in a temporary folder would find the project's files, and change them.
        let prefers_home = is_roomier(&home.path) && !home.path.starts_with(root);
        if (is_closed || prefers_home || needs_executable_folder())
            && let Ok(dir) = home.dir.ensure_dir(IN_HOME, 0o700)
        {
            empty_if_unused(&dir);
            let _ = flock(&dir, FlockOperation::NonBlockingLockShared);
            return Self { path: home.path.join(IN_HOME), in_home: Some(dir) };
        }
        let uses_cache =
            settings::in_container() && is_roomier(cache) && rustix::fs::access(cache, Access::WRITE_OK).is_ok();
        Self { path: if uses_cache { cache } else { system }.to_owned(), in_home: None }
    }

    /// False once a command has removed it.
    pub fn is_intact(&self) -> bool {
        self.in_home.is_none() || self.path.is_dir()
    }

    /// For when this server's last command has ended.
    pub fn clear(&self) {
        self.in_home.iter().for_each(empty_if_unused);
    }
}

fn empty_if_unused(dir: &Dir) {
    if flock(dir, FlockOperation::NonBlockingLockExclusive).is_ok() {
        let _ = dir.empty(MAX_REMOVED_DEPTH);
    }
}

fn disk_bytes(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(0, |disk| disk.f_blocks.saturating_mul(disk.f_frsize))
}

/// Doctests, `go test` and Java's native libraries run from the temporary folder, and a container's `/tmp` is `noexec`.
fn needs_executable_folder() -> bool {
    #[cfg(target_os = "linux")]
    if rustix::fs::statvfs(SYSTEM_FOLDER).is_ok_and(|disk| disk.f_flag.contains(rustix::fs::StatVfsMountFlags::NOEXEC))
    {
        return ["cargo", "go", "mvn", "gradle"]
            .into_iter()
            .any(|program| super::environment::find_program(program).is_some());
    }
    false
}
