//! Handing the person's package indexes on to the server.

use std::{env, io::Write, path::Path};

use super::draft::{Draft, path_text};
use crate::{
    error::{Failure, Result},
    fs::{Stat, host},
    settings::{self, Settings, looks_random},
    workspace::{
        CONTAINER_STATE, StateDir, Workspace,
        packages::{INDEX_VARIABLES, PackageConfigReader, file_variables},
    },
};

const SETTING: &str = "MCP_PACKAGE_CONFIG";

/// In the state folder, where commands cannot read it.
const SAVED_CONFIG: &str = "package-config.json";

/// Clients start servers with few variables.
pub fn pass_variables(draft: &mut Draft) {
    for name in INDEX_VARIABLES {
        match env::var(name) {
            Ok(value) if value.contains('@') || looks_random(value.as_bytes()) => draft.forwarded.push(name.to_owned()),
            Ok(value) if !value.is_empty() => draft.set(name, value),
            _ => {}
        }
    }
}

/// Tells a server on this machine where the files are.
pub fn pass_locations(settings: &Settings, draft: &mut Draft) -> Result<()> {
    if let Some(given) = &settings.package_config {
        draft.set(SETTING, path_text(&if given.exists() { host::real_path(given) } else { given.clone() })?);
    }
    for name in file_variables() {
        if let Ok(value) = env::var(name) {
            draft.set(name, value);
        }
    }
    Ok(())
}

/// Gives a container the files as they are now. No credential is printed, so those go by way of the state folder.
pub fn pass_files(settings: &Settings, draft: &mut Draft) -> Result<()> {
    let config = PackageConfigReader::new(settings).read();
    draft.advice.extend(config.problems.iter().map(|problem| format!("{problem}.")));
    if config.files.is_empty() {
        return Ok(());
    }
    let workspace = if settings::in_container() { None } else { Some(Workspace::open(settings)?) };
    if let Some(state) = workspace.as_ref().map(Workspace::state).filter(|state| state.inside_workspace().is_none()) {
        save(state, &config.to_json(true)).map_err(|error| Failure::io("write", state.path().display(), &error))?;
        draft.set(SETTING, path_text(&Path::new(CONTAINER_STATE).join(SAVED_CONFIG))?);
        return Ok(());
    }
    draft.set(SETTING, config.to_json(false));
    if config.files.iter().any(|file| file.has_credentials()) {
        draft.advise(
            "Commands get your package indexes without their credentials. For those, run `config` on the host, with a \
             state folder outside the project.",
        );
    }
    Ok(())
}

fn save(state: &StateDir, json: &str) -> std::io::Result<()> {
    let dir = state.open()?;
    let mut staged = dir.stage(0o600)?;
    staged.file.write_all(json.as_bytes())?;
    // The folder may have been given to the container's user.
    std::os::unix::fs::fchown(&staged.file, Some(Stat::of(&*dir)?.uid), None)?;
    staged.replace(SAVED_CONFIG)
}
