//! Which folders a command may read and write. Landlock denies the rest.

use std::path::{Path, PathBuf};

use super::{
    allowed::{AccessLevel, AllowedPaths},
    toolchains,
};
use crate::{
    fs::{Dir, host},
    hardening,
    settings::{self, Confine, Settings},
    workspace::{Workspace, git::OuterRepository},
};

#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/opt", "/etc", "/proc", "/sys",
    "/nix", "/gnu", "/snap", "/run/current-system", "/run/systemd/resolve", "/run/resolvconf", "/etc/resolv.conf",
    "/var/lib/dpkg", "/var/lib/apt", "/var/lib/rpm", "/var/lib/ca-certificates", "/var/cache/fontconfig",
];

const DEVICES: &[&str] =
    &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx", "/dev/pts"];

pub const TEMPORARY_FOLDERS: &[&str] = &["/tmp", "/dev/shm"];

#[derive(Debug, Default)]
pub struct Grants<'a> {
    pub opened: Vec<(&'a Dir, AccessLevel)>,
    /// Real paths.
    pub by_path: Vec<(PathBuf, AccessLevel)>,
    /// Those of `by_path` that the settings name, and that no command can have replaced with a link.
    pub named: Vec<(PathBuf, AccessLevel)>,
}

impl<'a> Grants<'a> {
    /// All but the commands' home.
    pub fn new(settings: &Settings, workspace: &'a Workspace, allowed: &AllowedPaths) -> Self {
        let (root, state) = (workspace.root_path(), workspace.state());
        let in_container = settings::in_container();
        let real_home = if in_container { None } else { toolchains::real_home() };
        let outer_state = state.inside_workspace().is_none().then(|| state.path());
        let private: Vec<&Path> = real_home.as_deref().into_iter().chain(outer_state).collect();

        // All of a container is system folders.
        let system = if in_container { &["/"] } else { SYSTEM };
        let writable = writable_folders(settings, workspace);
        let mut by_path = Vec::new();
        for folder in system.iter().map(|path| host::real_path(path.as_ref())).chain(toolchains::folders(&writable)) {
            grant_around(&folder, &private, &mut by_path);
        }

        let temporary = if in_container { AccessLevel::All } else { AccessLevel::Shared };
        let fixed = (DEVICES.iter().map(|device| (*device, AccessLevel::Shared)))
            .chain(TEMPORARY_FOLDERS.iter().map(|folder| (*folder, temporary)))
            .chain(in_container.then_some((hardening::CACHE, AccessLevel::All)))
            .map(|(path, level)| (host::real_path(path.as_ref()), level));
        let mut named = allowed.grants(root, &writable, settings.read_only);
        for (path, level) in fixed.chain(named.iter().cloned()) {
            // Landlock cannot take a right back inside a folder that has it.
            let exposes_workspace = settings.read_only && (root.starts_with(&path) || path.starts_with(root));
            by_path.push((path, if exposes_workspace { level.min(AccessLevel::Read) } else { level }));
        }
        named.retain(|(path, _)| !writable.iter().any(|folder| path.parent().is_some_and(|it| it.starts_with(folder))));
        let on_workspace = if settings.read_only { AccessLevel::Read } else { AccessLevel::All };
        Self { opened: vec![(workspace.root(), on_workspace)], by_path, named }
    }
}

/// The granted folder that `path` lies in, if commands can write there. The workspace and the home do not count.
pub fn writable_around(settings: &Settings, root: &Path, path: &Path) -> Option<PathBuf> {
    shared_folders(settings, root).find(|folder| path.starts_with(folder))
}

/// The folders in which a command may have planted a link.
pub fn writable_folders(settings: &Settings, workspace: &Workspace) -> Vec<PathBuf> {
    shared_folders(settings, workspace.root_path())
        .chain([workspace.root_path(), workspace.state().path()].map(Path::to_owned))
        .collect()
}

/// Whether the real `path` lies in such a folder, or nothing confines commands.
pub fn can_commands_write(settings: &Settings, workspace: &Workspace, path: &Path) -> bool {
    settings.confine == Confine::Off || writable_folders(settings, workspace).iter().any(|it| path.starts_with(it))
}

/// What commands can write besides the workspace and their home.
fn shared_folders(settings: &Settings, root: &Path) -> impl Iterator<Item = PathBuf> {
    let git = settings.git_dir.iter().filter_map(|git_dir| Some(OuterRepository::named(git_dir, root)?.common_dir));
    TEMPORARY_FOLDERS
        .iter()
        .map(Path::new)
        .chain(settings.allow_write.iter().map(PathBuf::as_path))
        .map(host::real_path)
        .chain(git)
}

/// Lets commands read `folder`, apart from the `private` folders that lie in it.
fn grant_around(folder: &Path, private: &[&Path], grants: &mut Vec<(PathBuf, AccessLevel)>) {
    if !private.iter().any(|each| each.starts_with(folder)) {
        grants.push((folder.to_owned(), AccessLevel::Read));
    } else if !private.contains(&folder) {
        let entries = Dir::open_ambient(folder).and_then(|dir| dir.entries()).unwrap_or_default();
        for (name, _) in entries.into_iter().filter(|(_, kind)| *kind != crate::fs::FileKind::Link) {
            grant_around(&folder.join(name), private, grants);
        }
    }
}
