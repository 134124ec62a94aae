//! Gives the package managers, in the commands' home, the person's indexes.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::home::PrivateHome;
use crate::workspace::{Workspace, git::read_small_file, packages::PackageConfig};

/// A hash of each copy as it was made. A command may edit one, so it is renewed only when its source has changed.
const COPIED_LIST: &str = ".package-config-copied";

/// A state folder in the project may be shipped with it, so that gets no credential.
fn may_keep_credentials(workspace: &Workspace) -> bool {
    workspace.state().inside_workspace().is_none()
}

/// The copies that hold a credential. They are made before the next command.
pub fn credential_copies(workspace: &Workspace, config: &PackageConfig) -> Vec<PathBuf> {
    if !may_keep_credentials(workspace) {
        return Vec::new();
    }
    let home = PrivateHome::path_in(workspace.state());
    config.files.iter().filter(|file| file.has_credentials()).map(|file| home.join(file.path)).collect()
}

pub fn copy_package_config(home: &PrivateHome, workspace: &Workspace) -> io::Result<()> {
    let listed = read_small_file(&home.path, COPIED_LIST).and_then(|json| serde_json::from_slice(&json).ok());
    let earlier: BTreeMap<String, String> = listed.unwrap_or_default();
    let mut copied = BTreeMap::new();
    for file in &workspace.package_config().files {
        let text = if may_keep_credentials(workspace) { &file.text } else { &file.without_credentials };
        let hash = blake3::hash(text.as_bytes()).to_hex().to_string();
        if earlier.get(file.path) != Some(&hash) || !home.path.join(file.path).exists() {
            write(home, file.path.as_ref(), text)?;
        }
        copied.insert(file.path.to_owned(), hash);
    }
    for stale in earlier.keys().filter(|path| !copied.contains_key(*path)).map(Path::new) {
        let folder = home.dir.open_dir_beneath(stale.parent().unwrap_or(stale));
        let _ = folder.and_then(|folder| folder.remove_file(stale.file_name().unwrap_or_default()));
    }
    if copied != earlier {
        write(home, COPIED_LIST.as_ref(), &serde_json::json!(copied).to_string())?;
    }
    Ok(())
}

fn write(home: &PrivateHome, path: &Path, text: &str) -> io::Result<()> {
    let mut folders = path.parent().into_iter().flatten();
    let folder = folders.try_fold(home.dir.reopen()?, |folder, name| folder.ensure_dir(name, 0o700))?;
    let mut staged = folder.stage(0o600)?;
    staged.file.write_all(text.as_bytes())?;
    staged.replace(path.file_name().unwrap_or_default())
}
