//! Finds the project and the state folder that a person at a terminal means.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use super::{config::default_image, install::Installation};
use crate::{
    error::{Failure, Result},
    fs::{FileTime, host},
    history::{History, WorkspaceInode},
    settings::Settings,
    text::escape::{escape_name, shell_word},
    workspace::{IN_WORKSPACE_STATE, StateMount, Workspace},
};

/// The folder that the person named, or else is in.
pub fn start_folder(settings: &Settings) -> PathBuf {
    host::real_path(settings.workspace_root.as_deref().unwrap_or(Path::new(".")))
}

pub fn no_history(folder: &Path) -> Failure {
    Failure::new(format!("No history is recorded for {}.", folder.display()))
        .hint("Run this in the project's folder, with the server's --state-dir if it was given one.")
}

/// As [`find_store`], but without a history it is the installed project, or else the folder itself.
pub fn open(settings: &mut Settings) -> Result<Workspace> {
    let mut found = settings.clone();
    let Some(workspace) = find_store(&mut found, &start_folder(settings))? else {
        if let Some(installation) = Installation::find(settings)? {
            *settings = installation.complete(settings)?;
        }
        return Ok(Workspace::open(settings)?);
    };
    *settings = found;
    Ok(workspace)
}

/// Opens the project that `start` is in, with the state folder that holds its history: the installed or default one,
/// which is also what `config` mounts in a container, or else the one that a container made inside it. `settings` gain
/// those of the installed server.
pub fn find_store(settings: &mut Settings, start: &Path) -> Result<Option<Workspace>> {
    let first = Workspace::open(settings)?;
    if settings.state_dir.is_some() {
        let has_store = History::last_written(first.state().path()).is_some();
        return has_store.then(|| project_of(first, settings, start)).transpose();
    }
    let levels = if settings.workspace_root.is_some() { 1 } else { usize::MAX };
    for root in start.ancestors().take(levels) {
        let installation = Installation::of(root)?;
        if let Some(installation) = &installation {
            *settings = installation.complete(settings)?;
        }
        settings.workspace_root = Some(root.to_owned());
        let Ok(default) = Workspace::open(settings) else { break };
        let mut folders = vec![default.state().path().to_owned(), root.join(IN_WORKSPACE_STATE)];
        folders.dedup();
        let mut stores: Vec<(_, PathBuf)> =
            folders.into_iter().filter_map(|it| Some((History::last_written(&it)?, it))).collect();
        stores.sort();
        let elsewhere = history_elsewhere(&default, &stores);
        let Some((_, newest)) = stores.pop() else {
            match (installation, elsewhere) {
                (Some(_), _) => break,
                (None, Some(failure)) => return Err(failure),
                (None, None) => continue,
            }
        };
        if let Some(elsewhere) = elsewhere {
            let _ = writeln!(std::io::stderr(), "{elsewhere}\nHere is an older one.\n");
        }
        if let Some((_, older)) = stores.pop() {
            let _ = writeln!(std::io::stderr(), "An older history is in {}; --state-dir chooses it.", older.display());
        }
        settings.state_dir = Some(newest);
        return Ok(Some(Workspace::open(settings)?));
    }
    Ok(None)
}

/// Says where the history is, if the last server ran in a container and kept it in none of the `known` stores.
fn history_elsewhere(workspace: &Workspace, known: &[(FileTime, PathBuf)]) -> Option<Failure> {
    match StateMount::noted_on(workspace.root())? {
        StateMount::Volume(name) => {
            let (volume, project) = (shell_word(&name), shell_word(workspace.root_path()));
            let place = format!("This project's history is in the Docker volume {}.", escape_name(name));
            Some(Failure::new(place).hint(format!(
                "Run `review`, or any other subcommand, from the image:\n  docker run --rm -p 127.0.0.1:8000:8000 \
                 --user \"$(id -u):$(id -g)\" -v {project}:/workspace -v {volume}:/state {} review",
                default_image()
            )))
        }
        StateMount::Folder(folder) if known.iter().any(|(_, store)| store.file_name() == folder.file_name()) => None,
        StateMount::Folder(folder) => {
            History::last_written(&folder)?;
            let place = format!("A container keeps this project's history in {}.", escape_name(&folder));
            Some(Failure::new(place).hint(format!("Add --state-dir {}", shell_word(&folder))))
        }
    }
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
