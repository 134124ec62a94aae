//! Which folder a state folder's history is about, so that a terminal command never applies it to another.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use crate::{
    fs::{Dir, Stat},
    workspace::Workspace,
};

const FILE: &str = "workspace-inode";

/// The workspace's inode number. A path would not do: a container and its host know the folder by different ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WorkspaceInode(u64);

impl WorkspaceInode {
    /// The workspace of the server that last used `state_folder`, if it is known.
    pub fn of(state_folder: &Path) -> Option<Self> {
        let (file, _) = Dir::open_ambient(state_folder).and_then(|state| state.open_file(FILE)).ok()?;
        io::read_to_string(file.take(32)).ok()?.trim().parse().ok().map(Self)
    }

    pub fn is(self, folder: &Path) -> bool {
        Dir::open_ambient(folder).and_then(|dir| Stat::of(&dir)).is_ok_and(|stat| stat.inode == self.0)
    }

    pub fn record(workspace: &Workspace) -> io::Result<()> {
        let inode = Stat::of(workspace.root())?.inode;
        if Self::of(workspace.state().path()) == Some(Self(inode)) {
            return Ok(());
        }
        let (mut file, _) = workspace.state().open()?.own_file(FILE)?;
        file.set_len(0)?;
        file.write_all(format!("{inode}\n").as_bytes())
    }
}
