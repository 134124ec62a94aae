//! Finds the project and the state folder that a person at a terminal means.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use crate::{
    error::{Failure, Result},
    fs::host,
    history::{History, WorkspaceInode},
    settings::Settings,
    workspace::{IN_WORKSPACE_STATE, Workspace},
};

/// The folder that the person named, or else is in.
pub fn start_folder(settings: &Settings) -> PathBuf {
    host::real_path(settings.workspace_root.as_deref().unwrap_or(Path::new(".")))
}

pub fn no_history(folder: &Path) -> Failure {
    Failure::new(format!("No history is recorded for {}.", folder.display()))
        .hint("Run this in the project's folder, with the server's --state-dir if it was given one.")
}

/// As [`find_store`], but a folder that has no history yet is its own project.
pub fn open(settings: &mut Settings) -> Result<Workspace> {
    let mut found = settings.clone();
    let Some(workspace) = find_store(&mut found, &start_folder(settings))? else {
        return Ok(Workspace::open(settings)?);
    };
    *settings = found;
    Ok(workspace)
}

/// Opens the project that `start` is in, with the state folder that holds its history: its default one, which is
/// also what `config` mounts in a container, or else the one that a container made inside it.
pub fn find_store(settings: &mut Settings, start: &Path) -> Result<Option<Workspace>> {
    let first = Workspace::open(settings)?;
    if settings.state_dir.is_some() {
        let has_store = History::last_written(first.state().path()).is_some();
        return has_store.then(|| project_of(first, settings, start)).transpose();
    }
    let levels = if settings.workspace_root.is_some() { 1 } else { usize::MAX };
    for root in start.ancestors().take(levels) {
        settings.workspace_root = Some(root.to_owned());
        let Ok(default) = Workspace::open(settings) else { break };
        let mut folders = vec![default.state().path().to_owned(), root.join(IN_WORKSPACE_STATE)];
        folders.dedup();
        let mut stores: Vec<(_, PathBuf)> =
            folders.into_iter().filter_map(|it| Some((History::last_written(&it)?, it))).collect();
        stores.sort();
        let Some((_, newest)) = stores.pop() else { continue };
        if let Some((_, older)) = stores.pop() {
            let _ = writeln!(std::io::stderr(), "An older history is in {}; --state-dir chooses it.", older.display());
        }
        settings.state_dir = Some(newest);
        return Ok(Some(Workspace::open(settings)?));
    }
    Ok(None)
}

/// The project that the state folder given to `here` belongs to, unless the person named one.
fn project_of(here: Workspace, settings: &mut Settings, start: &Path) -> Result<Workspace> {
    let state_folder = here.state().path();
    let Some(owner) = WorkspaceInode::of(state_folder).filter(|_| settings.workspace_root.is_none()) else {
        return Ok(here);
    };
    let root = start.ancestors().find(|folder| owner.is(folder)).ok_or_else(|| {
        Failure::new(format!("The history in {} seems to be of another folder.", state_folder.display()))
            .hint("Run this in the project's folder, or name that with --workspace.")
    })?;
    (settings.workspace_root, settings.state_dir) = (Some(root.to_owned()), Some(state_folder.to_owned()));
    Ok(Workspace::open(settings)?)
}
