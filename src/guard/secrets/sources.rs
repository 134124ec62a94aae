//! Where secret files lie, and reading them: in the workspace, and in what else commands can read.
//!
//! A path is from the workspace's root, or else absolute.

use std::{
    env,
    ffi::OsStr,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::files::SecretFileRules;
use crate::{
    fs::{Dir, FileKind, Stat, host},
    settings::Settings,
    workspace::{LastLink, WalkScope, Workspace, git::RepositoryLayout, policy::folder_rule},
};

pub const MAX_SECRET_FILE_BYTES: u64 = 4 << 20;
/// How long a pipe's writer, such as a password manager, has to give its content.
const PIPE_TIMEOUT: Duration = Duration::from_millis(500);

/// Commands are let read these in the home folder, for cargo's sake.
const IN_HOME: [&str; 2] = [".cargo/config.toml", ".cargo/config"];

pub struct SecretSources {
    pub workspace: Arc<Workspace>,
    pub rules: SecretFileRules,
    /// `MCP_ALLOW_READ` and `MCP_ALLOW_WRITE`.
    allowed: Vec<PathBuf>,
}

impl SecretSources {
    pub fn new(workspace: Arc<Workspace>, rules: SecretFileRules, settings: &Settings) -> Self {
        Self { workspace, rules, allowed: [&settings.allow_read[..], &settings.allow_write].concat() }
    }

    /// The secret files at or below `path` in the workspace.
    pub fn find_at(&self, path: &Path) -> Vec<PathBuf> {
        if path.iter().any(|name| folder_rule(name).is_unsearched) {
            return Vec::new();
        }
        let found = Mutex::new(Vec::from_iter(self.wants(path).then(|| path.to_owned())));
        // What is no folder has nothing below it.
        let _ = self.workspace.walk(
            path,
            self,
            &|| false,
            || (),
            |(), file| {
                found.lock().push(file.path.to_owned());
                Ok(())
            },
        );
        found.into_inner()
    }

    /// The repository's configuration, and the secret files directly in the folders above a monorepo's package and in
    /// the allowed ones.
    pub fn find_outside(&self) -> Vec<PathBuf> {
        let (root, repository) = (self.workspace.root_path(), self.repository());
        let is_in_repository = |folder: &&Path| repository.as_ref().is_some_and(|it| folder.starts_with(&it.work_tree));
        let above = root.ancestors().skip(1).take_while(is_in_repository).map(Path::to_owned);
        let mut found = Vec::new();
        for place in above.chain(self.allowed.iter().map(|place| host::real_path(place))) {
            let entries = Dir::open_ambient(&place).and_then(|dir| dir.entries()).unwrap_or_default();
            found.extend(entries.into_iter().map(|(name, _)| place.join(name)));
            found.push(place);
        }
        found.extend(repository.map(|repository| repository.common_dir.join("config")));
        found.extend(env::home_dir().iter().flat_map(|home| IN_HOME.map(|path| home.join(path))));
        found.retain(|path| self.wants(path));
        found
    }

    fn repository(&self) -> Option<RepositoryLayout> {
        RepositoryLayout::around(self.workspace.root_path()).filter(|repository| repository.points_back)
    }

    /// Runs `work` on the folder and the name that `path` leads to, and on whether that is outside the workspace.
    /// Commands can plant links, so one is followed only to where they may be able to read.
    fn at<T>(&self, path: &Path, work: impl Fn(&Dir, &OsStr, bool) -> io::Result<T>) -> io::Result<T> {
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        let dir = if path.is_absolute() {
            Dir::open_ambient(folder)
        } else {
            self.workspace.root().open_dir_beneath(folder)
        }?;
        if dir.read_link(name).is_err() {
            return work(&dir, name, path.is_absolute());
        }
        // The `./` keeps a folder named `~` from being taken for the home folder.
        if path.is_relative()
            && let Ok(target) = self.workspace.resolve(&format!("./{}", path.display()), LastLink::Follow)
        {
            return target.entry().and_then(|(dir, name)| work(dir, name, false));
        }
        let target = host::real_path(&self.workspace.root_path().join(path));
        let mut readable =
            self.allowed.iter().map(|it| host::real_path(it)).chain(self.repository().map(|it| it.work_tree));
        let is_in_home = path.is_absolute() && IN_HOME.iter().any(|in_home| path.ends_with(in_home));
        match target.parent().zip(target.file_name()) {
            Some((folder, name)) if is_in_home || readable.any(|place| target.starts_with(place)) => {
                work(&Dir::open_ambient(folder)?, name, true)
            }
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// `None` unless `path` leads to a file or a pipe.
    pub fn stat(&self, path: &Path) -> Option<Stat> {
        let stat = self.at(path, |dir, name, _| dir.stat(name)).ok()??;
        Some(stat).filter(|stat| matches!(stat.kind, FileKind::File | FileKind::Fifo))
    }

    /// At most `limit` bytes of a file, and whether it lies outside the workspace.
    pub fn read_file(&self, path: &Path, limit: u64) -> io::Result<(Vec<u8>, bool)> {
        self.at(path, |dir, name, is_outside| {
            let (file, stat) = dir.open_file(name)?;
            let mut content = Vec::with_capacity(stat.size.min(limit) as usize);
            file.take(limit).read_to_end(&mut content)?;
            Ok((content, is_outside))
        })
    }

    /// What a pipe's writer gives in time.
    pub fn read_pipe(&self, path: &Path) -> io::Result<Vec<u8>> {
        let pipe: File = self.at(path, |dir, name, _| dir.open_listed_file(name))?;
        let (deadline, mut content) = (Instant::now() + PIPE_TIMEOUT, Vec::new());
        loop {
            let left =
                Timespec::try_from(deadline.saturating_duration_since(Instant::now())).map_err(io::Error::other)?;
            if poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Some(&left))? == 0 {
                return if content.is_empty() { Err(io::Error::other("its writer gave nothing")) } else { Ok(content) };
            }
            match (&pipe).take(MAX_SECRET_FILE_BYTES - content.len() as u64).read_to_end(&mut content) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && Instant::now() < deadline => {}
                _ => return Ok(content),
            }
        }
    }
}

/// Ignored files too, as secret ones nearly always are.
impl WalkScope for SecretSources {
    fn enters(&self, _: &Path) -> bool {
        true
    }
    fn wants(&self, file: &Path) -> bool {
        self.rules.format_of(file).is_some()
    }
    fn spells_out(&self, _: &OsStr) -> bool {
        false
    }
    fn obeys_gitignore(&self) -> bool {
        false
    }
}
