//! The folders that the programs on `PATH` need, and no more of the home folder than that.

use std::{
    env,
    path::{Component, Path, PathBuf},
};

use crate::fs::{Dir, FileKind, host};

/// Version managers: the variable that names each one's folder, and its default under the home folder.
const VERSION_MANAGERS: [(&str, &str); 9] = [
    ("PYENV_ROOT", ".pyenv"),
    ("RUSTUP_HOME", ".rustup"),
    ("NVM_DIR", ".nvm"),
    ("RBENV_ROOT", ".rbenv"),
    ("NODENV_ROOT", ".nodenv"),
    ("GOENV_ROOT", ".goenv"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("VOLTA_HOME", ".volta"),
    ("MISE_DATA_DIR", ".local/share/mise"),
];

const UV_PYTHONS: &str = ".local/share/uv/python";
const MAX_TOOLCHAIN_LINKS: u8 = 8;

/// More of the home folder. Cargo looks for its configuration in every folder above a project, and fails on one
/// that it cannot read; its credentials are in another file.
const IN_HOME: [&str; 6] = [
    UV_PYTHONS,
    ".local/share/uv/tools",
    ".local/share/pipx/venvs",
    ".local/pipx/venvs",
    ".cargo/config.toml",
    ".cargo/config",
];

/// What an installation keeps beside its `bin`. Its other files stay closed: `~/.docker/bin` sits by a password.
#[rustfmt::skip]
const BESIDE_BIN: [&str; 16] = [
    "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg",
    "conda-meta", "Cellar", "opt", "conf", "release", "jmods", "pkg", "go.env", "VERSION",
];

pub fn real_home() -> Option<PathBuf> {
    env::home_dir().map(|home| host::real_path(&home)).filter(|home| home.parent().is_some())
}

/// The managers that are installed. Commands have another `HOME`, so they need each variable set.
pub fn version_managers() -> impl Iterator<Item = (&'static str, PathBuf)> {
    let home = real_home();
    VERSION_MANAGERS.into_iter().filter_map(move |(variable, default)| {
        let folder = env::var_os(variable).map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(default)))?;
        (folder.is_absolute() && folder.is_dir()).then_some((variable, folder))
    })
}

/// Commands can plant links in the `writable` folders, so no path that passes through one of those is followed.
pub fn folders(writable: &[PathBuf]) -> Vec<PathBuf> {
    let home = real_home();
    let resolve = |path: PathBuf| real_path_avoiding(&path, writable);
    let mut folders: Vec<_> = version_managers().map(|(_, folder)| folder).collect();
    folders.extend(home.iter().flat_map(|home| IN_HOME.map(|path| home.join(path))));
    let on_path = env::var_os("PATH").unwrap_or_default();
    for bin in env::split_paths(&on_path).filter(|bin| bin.is_absolute()).filter_map(resolve) {
        if ["/usr", "/opt", "/nix"].iter().any(|system| bin.starts_with(system)) {
            continue;
        }
        // Installers put a link here and the program elsewhere.
        let entries = Dir::open_ambient(&bin).and_then(|dir| dir.entries()).unwrap_or_default();
        let links = entries.into_iter().filter(|(_, kind)| *kind == FileKind::Link);
        for program in links.filter_map(|(name, _)| resolve(bin.join(name))).filter(|path| path.is_file()) {
            folders.extend(program.parent().into_iter().flat_map(|bin| beside(bin, home.as_deref())));
            folders.push(program);
        }
        folders.extend(beside(&bin, home.as_deref()));
        folders.push(bin);
    }
    folders.sort();
    folders.dedup();
    folders.into_iter().filter_map(resolve).collect()
}

/// The real form of the absolute `path`, unless the way there enters one of `avoided`.
pub fn real_path_avoiding(path: &Path, avoided: &[PathBuf]) -> Option<PathBuf> {
    resolve_avoiding(path, avoided, MAX_TOOLCHAIN_LINKS)
}

fn resolve_avoiding(path: &Path, avoided: &[PathBuf], links_left: u8) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            real.pop();
            continue;
        }
        let next = real.join(component);
        if avoided.iter().any(|folder| next.starts_with(folder)) {
            return None;
        }
        real = match next.read_link() {
            Ok(target) => resolve_avoiding(&real.join(target), avoided, links_left.checked_sub(1)?)?,
            Err(_) => next,
        };
    }
    Some(real)
}

/// The `bin` of each Python that uv has installed. With another `HOME`, uv finds them only on `PATH`.
pub fn uv_pythons() -> Vec<PathBuf> {
    let Some(folder) = real_home().map(|home| home.join(UV_PYTHONS)) else { return Vec::new() };
    let entries = Dir::open_ambient(&folder).and_then(|dir| dir.entries()).unwrap_or_default();
    let mut bins: Vec<_> = entries.into_iter().map(|(name, _)| folder.join(name).join("bin")).collect();
    bins.retain(|bin| bin.is_dir());
    bins.sort_by(|a, b| b.cmp(a));
    bins
}

/// Where `pip install --user` has put packages, if it has.
pub fn python_user_base() -> Option<PathBuf> {
    let base = real_home()?.join(".local");
    let entries = Dir::open_ambient(&base.join("lib")).and_then(|dir| dir.entries()).ok()?;
    entries.iter().any(|(name, _)| name.as_encoded_bytes().starts_with(b"python3")).then_some(base)
}

fn beside(bin: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    if !bin.ends_with("bin") {
        return Vec::new();
    }
    let Some(prefix) = bin.parent() else { return Vec::new() };
    match home {
        Some(home) if home.starts_with(prefix) => Vec::new(),
        // Its `share` holds keyrings and every program's data.
        Some(home) if prefix == home.join(".local") => vec![prefix.join("lib")],
        // Go compiles its standard library from source.
        _ => {
            let sources = prefix.join("go.env").exists().then_some("src");
            BESIDE_BIN.into_iter().chain(sources).map(|name| prefix.join(name)).collect()
        }
    }
}
