//! Which rule holds for a write, by where it lands, and what a command is told when one stops it.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use serde::{Deserialize, Serialize};

use super::real_path::RealPath;
use crate::{
    fs::{Stat, host},
    hardening,
    settings::{self, Confine, Settings},
    shell::{
        confine::{AccessLevel, AllowedPaths, TEMPORARY_FOLDERS, writable_folders},
        home::PrivateHome,
    },
    workspace::{
        CONTAINER_ROOT, Workspace,
        git::{OuterRepository, RepositoryLayout},
    },
    writers::log::{Place, Root},
};

/// Beside the commands' home, where they cannot write.
const MADE_LIST: &str = "made-by-commands";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WritePolicy {
    roots: Vec<(Root, RealPath)>,
    is_read_only: bool,
    /// The state folder, if it lies in the workspace.
    state: Option<RealPath>,
    home: RealPath,
    writable: Vec<RealPath>,
    temporary: Vec<RealPath>,
    /// The work tree of which the workspace is only a part.
    outer_work_tree: Option<RealPath>,
    /// Whether the person has folders that are out of sight here, as they are from a container.
    pub hides_folders: bool,
    /// Whether the person knows the workspace under another path.
    pub renames_workspace: bool,
    /// The file that lists what commands have made outside.
    pub made_list: RealPath,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Zone {
    /// Writes are logged, and the gate is asked.
    Logged(Place),
    /// Nothing may change.
    State,
    /// Anything may change, and nothing is logged.
    Free,
    /// Only what commands made may change.
    Temporary,
    /// Landlock keeps the content, but not the mode, the owner and the times.
    Outside,
}

/// A write that the supervisor stopped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum RefusedWrite {
    StateFolder,
    AttributesOutside(RealPath),
    ForeignTemporary(RealPath),
    /// Git tried to change this part of a monorepo.
    RestOfWorkTree(RealPath),
    /// Git tried to forget or redirect the worktree that is there.
    UnseenWorktree(RealPath),
    NewWorktree,
    /// The gate said no, and gives its own reason.
    ByGate,
}

impl WritePolicy {
    pub fn new(settings: &Settings, workspace: &Workspace, home: &PrivateHome, allowed: &AllowedPaths) -> Self {
        let (root, state) = (workspace.root_path(), workspace.state());
        let outer = settings.git_dir.as_deref().and_then(|named| OuterRepository::named(named, root));
        let outer = outer.map(|outer| (Root::OuterGit, outer.common_dir.as_path().into()));
        let around = if outer.is_some() && !settings.read_only { RepositoryLayout::around(root) } else { None };
        let outer_work_tree = around.map(|repository| repository.work_tree).filter(|work_tree| work_tree != root);
        let granted = allowed.grants(root, &writable_folders(settings, workspace), settings.read_only);
        let writable =
            granted.iter().filter(|(_, level)| *level > AccessLevel::Read).map(|(path, _)| path.as_path().into());
        Self {
            roots: [(Root::Workspace, root.into())].into_iter().chain(outer).collect(),
            is_read_only: settings.read_only,
            state: state.inside_workspace().map(|_| state.path().into()),
            home: home.path.as_path().into(),
            writable: if settings.confine == Confine::Off { vec![RealPath::default()] } else { writable.collect() },
            temporary: TEMPORARY_FOLDERS.iter().map(|path| host::real_path(path.as_ref()).as_path().into()).collect(),
            outer_work_tree: outer_work_tree.map(|work_tree| work_tree.as_path().into()),
            hides_folders: settings::in_persons_container(),
            renames_workspace: settings::in_persons_container() && root.starts_with(CONTAINER_ROOT),
            made_list: home.path.with_file_name(MADE_LIST).as_path().into(),
        }
    }

    pub fn zone(&self, path: &RealPath) -> Zone {
        let is_within_any = |folders: &[RealPath]| folders.iter().any(|folder| path.is_within(folder));
        if path.is_within(&self.home) {
            return Zone::Free;
        }
        if self.is_in_state(path) {
            return Zone::State;
        }
        match self.roots.iter().find_map(|(root, folder)| Some((*root, path.way_from(folder)?))) {
            Some(_) if self.is_read_only => Zone::Outside,
            Some((root, way)) => Zone::Logged(Place { root, path: Path::new(OsStr::from_bytes(way)).into() }),
            None if is_within_any(&self.writable) => Zone::Free,
            None if is_within_any(&self.temporary) => Zone::Temporary,
            None => Zone::Outside,
        }
    }

    /// Whether `path` is in a part of the work tree that commands may not write.
    pub fn is_in_rest_of_work_tree(&self, path: &RealPath) -> bool {
        self.outer_work_tree.as_ref().is_some_and(|work_tree| path.is_within(work_tree))
            && matches!(self.zone(path), Zone::Outside | Zone::Temporary)
    }

    /// Whether `path` is in a folder that only commands use.
    pub fn is_commands_own(&self, path: &RealPath) -> bool {
        path.is_within(&self.home) || path.is_within(&Path::new(hardening::CACHE).into())
    }

    pub fn has_root_on(&self, device: u64) -> bool {
        self.roots
            .iter()
            .any(|(_, root)| rustix::fs::stat(root.bytes()).is_ok_and(|it| Stat::from(it).device == device))
    }

    /// Whether the state folder is in the project, and `path` in that. The commands' home counts.
    pub fn is_in_state(&self, path: &RealPath) -> bool {
        self.state.as_ref().is_some_and(|state| path.is_within(state))
    }

    /// Whether `folder` must keep its name: one above the project's state folder, or the commands' home in there.
    pub fn is_pinned(&self, folder: &RealPath) -> bool {
        self.state.as_ref().is_some_and(|state| state.is_within(folder))
            || (*folder == self.home && self.is_in_state(folder))
    }
}
