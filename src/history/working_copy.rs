//! The folder that history is about. The store says what was in it, and this says what is in it now.

use std::{
    io,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering},
    time::Instant,
};

use parking_lot::Mutex;

use super::{
    coverage::Coverage,
    model::{
        clock::Clock,
        git::{GitFolder, ObjectWrites},
    },
    store::{BuildOutput, Store},
    walk::{TreeWalk, watched::FileWatch},
};
use crate::{
    fs::{Dir, Stat},
    settings::Settings,
    tree::{RelPath, stat_at},
    workspace::{
        IgnoredPaths, Workspace,
        git::{OuterRepository, open_folder},
    },
};

/// What long work shares with the threads that wait for it.
#[derive(Debug, Default)]
pub struct Activity {
    /// How many entries have been copied or restored.
    pub progress: AtomicU64,
    /// How many threads wait for the store.
    pub waiting: AtomicUsize,
    pub object_writes: Mutex<ObjectWrites>,
}

#[derive(Clone, Copy)]
pub struct WorkingCopy<'a> {
    pub workspace: &'a Workspace,
    pub settings: &'a Settings,
    pub coverage: &'a Coverage,
    pub clock: &'a Clock,
    pub watch: &'a FileWatch,
    pub activity: &'a Activity,
}

impl<'a> WorkingCopy<'a> {
    pub fn root(&self) -> &'a Dir {
        self.workspace.root()
    }

    /// `None` also if it cannot be reached.
    pub fn stat(&self, path: &RelPath) -> Option<Stat> {
        stat_at(self.root(), path).ok().flatten()
    }

    pub fn build_output(&self) -> BuildOutput<'a> {
        BuildOutput(Some(IgnoredPaths::new(self.workspace)))
    }

    pub fn count_progress(&self) {
        self.activity.progress.fetch_add(1, Ordering::Relaxed);
    }

    /// A walk that compares the folder with what `store` last saw of it.
    pub fn walk(&self, store: &'a Store, deadline: Option<Instant>) -> TreeWalk<'a> {
        TreeWalk {
            root: self.root(),
            index: &store.index,
            coverage: self.coverage,
            since: self.clock.now(),
            deadline,
            relists: !store.is_compared(),
            retries: true,
            feed: None,
            watches_all: false,
        }
    }

    /// The terminal follows the server's setting, unless commands could have forged it in the store.
    pub fn outer_repository(&self) -> Option<OuterRepository> {
        let named = match &self.settings.git_dir {
            Some(own) => own,
            None if self.workspace.state().inside_workspace().is_some() => return None,
            None => self.coverage.policy.git_dir.as_ref()?,
        };
        OuterRepository::named(named, self.workspace.root_path())
    }

    /// `None` if no folder is there.
    pub fn open_git_folder(&self, folder: &GitFolder) -> io::Result<Option<Dir>> {
        match folder {
            GitFolder::Inside(path) if self.may_be_git_folder(path) => open_folder(self.root(), path.as_path()),
            GitFolder::Outer(path) => match self.outer_repository().filter(|outer| outer.common_dir == *path) {
                Some(outer) => Dir::open_ambient(&outer.common_dir).map(Some),
                None => Err(io::Error::other("it lies outside the workspace, and --git-dir does not name it")),
            },
            GitFolder::Inside(_) => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// Commands can forge a store that lies in the workspace.
    pub fn may_be_git_folder(&self, path: &RelPath) -> bool {
        let state = self.workspace.state().inside_workspace();
        path.as_path().iter().any(|name| name.eq_ignore_ascii_case(".git"))
            && !state.is_some_and(|state| path.as_path().starts_with(state))
    }
}
