//! A container's state folder is out of the host's sight, so its server notes on the project's folder where it is.
//!
//! The note is an extended attribute, which git and builds do not see. Commands can forge it, so it is only ever shown.

use std::path::{Path, PathBuf};

use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};

use super::state::CONTAINER_STATE;
use crate::{
    fs::{Dir, host},
    settings,
};

const ATTRIBUTE: &str = concat!("user.", env!("CARGO_PKG_NAME"), ".state");

/// What was mounted at `/state`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StateMount {
    Volume(String),
    /// Its path within its file system, which is not always the host's path.
    Folder(PathBuf),
}

impl StateMount {
    /// Notes what `state` is mounted from. Any other state folder is found without a note, so that one goes.
    pub fn note(root: &Dir, state: &Path) {
        let is_mounted = settings::in_container() && state == Path::new(CONTAINER_STATE);
        let source = if is_mounted { host::mount_source(CONTAINER_STATE) } else { None };
        let source = source.map(|it| it.display().to_string());
        // Not every file system has attributes, and only the owner may set them.
        let _ = match source {
            source if source == read(root) => Ok(()),
            Some(source) => fsetxattr(root, ATTRIBUTE, source.as_bytes(), XattrFlags::empty()),
            None => fremovexattr(root, ATTRIBUTE),
        };
    }

    pub fn noted_on(root: &Dir) -> Option<Self> {
        let source = read(root)?;
        Some(match source.strip_suffix("/_data").and_then(|volume| volume.rsplit_once("/volumes/")) {
            Some((_, name)) if !name.contains(['/', ':']) => Self::Volume(name.to_owned()),
            _ => Self::Folder(source.into()),
        })
    }
}

fn read(root: &Dir) -> Option<String> {
    let mut bytes = [0; 4096];
    let length = fgetxattr(root, ATTRIBUTE, &mut bytes[..]).ok()?;
    String::from_utf8(bytes[..length].to_vec()).ok()
}
