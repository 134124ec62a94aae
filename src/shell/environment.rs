//! The variables that a command sees: the server's, less the secrets, plus what keeps programs from waiting.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use super::{confine, home::PrivateHome};
use crate::{
    fs::host,
    settings::{BadSetting, Network, Settings, in_container, is_secret_variable},
    workspace::packages,
};

pub type Environment = BTreeMap<OsString, OsString>;

/// Keep programs from waiting for a pager, an editor or a prompt.
const NON_INTERACTIVE_VARIABLES: [(&str, &str); 14] = [
    ("TERM", "dumb"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("MANPAGER", "cat"),
    // Leave at the end of the text, and say nothing of the terminal.
    ("LESS", "-dEFX"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    // Takes git's proposed message for a merge or a rebase, and stops a commit that has none.
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PIP_NO_INPUT", "1"),
    // Keeps stdout in order with stderr, and visible at a time-out.
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHON_BASIC_REPL", "1"),
];

const DROPPED_VARIABLES: [&str; 5] = ["PWD", "OLDPWD", "GIT_ASKPASS", "SSH_ASKPASS", "GPG_TTY"];

/// They would lead git past the copy in the private home, to the person's own files with their helpers.
const GIT_CONFIG_FILES: [&str; 2] = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"];

/// Folders that programs write. Unset, they fall back to the private home or `/tmp`.
#[rustfmt::skip]
const WRITTEN_FOLDERS: [&str; 16] = [
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "TMPDIR",
    "CARGO_HOME", "CARGO_TARGET_DIR", "UV_CACHE_DIR", "PIP_CACHE_DIR", "GOPATH", "GOCACHE", "GOMODCACHE",
    "npm_config_cache", "GRADLE_USER_HOME", "MAVEN_CONFIG",
];

/// `home` is the private one, or `None` to leave the real one in place.
pub fn for_commands(settings: &Settings, root: &Path, home: Option<&PrivateHome>) -> Environment {
    let is_passed = |name: &OsStr| settings.pass_env.iter().any(|passed| name == passed.as_str());
    let mut variables: Environment = env::vars_os()
        .filter(|(name, value)| {
            is_passed(name) || !(is_secret_variable(name, value) || DROPPED_VARIABLES.iter().any(|stale| name == stale))
        })
        .collect();
    // git fails when it is told of settings whose GIT_CONFIG_KEY_n were just removed.
    if !variables.contains_key(OsStr::new("GIT_CONFIG_KEY_0")) {
        variables
            .retain(|name, _| name != "GIT_CONFIG_COUNT" && !name.as_encoded_bytes().starts_with(b"GIT_CONFIG_VALUE_"));
    }
    variables.extend(NON_INTERACTIVE_VARIABLES.map(|(name, value)| (name.into(), value.into())));
    variables.entry("PATH".into()).or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".into());
    if settings.command_network == Network::Listed {
        // The server's own proxy is out of reach, and its address may hold a password.
        variables.retain(|name, _| !name.to_ascii_lowercase().as_encoded_bytes().ends_with(b"_proxy"));
    }
    let Some(PrivateHome { path: home, .. }) = home else { return variables };

    let is_writable = |folder: &Path| {
        let folder = host::real_path(&root.join(folder));
        folder.starts_with(root) || confine::writable_around(settings, root, &folder).is_some()
    };
    variables.retain(|name, value| !WRITTEN_FOLDERS.iter().any(|each| name == each) || is_writable(Path::new(value)));
    variables.retain(|name, _| !GIT_CONFIG_FILES.iter().any(|each| name == each));
    // Likewise past the copies of the package managers' files, to ones that cannot be read.
    let real_home = env::home_dir().filter(|_| !in_container());
    let is_closed = |file: &Path| real_home.as_ref().is_some_and(|home| file.starts_with(home)) && !is_writable(file);
    variables.retain(|name, value| !(packages::file_variables().any(|each| name == each) && is_closed(value.as_ref())));
    variables.extend(confine::version_managers().map(|(name, folder)| (name.into(), folder.into())));
    variables.insert("HOME".into(), home.into());
    if let Some(base) = confine::python_user_base() {
        variables.entry("PYTHONUSERBASE".into()).or_insert(base.into());
    }
    // The first is where `uv tool install` puts programs.
    for bin in [home.join(".local/bin")].into_iter().chain(confine::uv_pythons()) {
        variables.entry("PATH".into()).or_default().extend([":".as_ref(), bin.as_os_str()]);
    }
    // Java takes its home from the user database, not from `HOME`.
    variables.entry("GRADLE_USER_HOME".into()).or_insert_with(|| home.join(".gradle").into());
    // Maven splits this variable at spaces.
    if let Some(home) = home.to_str().filter(|home| !home.contains(char::is_whitespace)) {
        let own = variables.remove(OsStr::new("MAVEN_OPTS"));
        let options: Vec<OsString> = [format!("-Duser.home={home}").into()].into_iter().chain(own).collect();
        variables.insert("MAVEN_OPTS".into(), options.join(OsStr::new(" ")));
    }
    variables
}

/// The shell that runs commands. Models write bash, and `/bin/sh` is often dash, which misreads some of it in silence.
pub fn command_shell(settings: &Settings) -> Result<PathBuf, BadSetting> {
    let found = match &settings.command_shell {
        Some(chosen) => find_program(chosen),
        None => ["bash", "/bin/bash", "/bin/sh"].into_iter().find_map(find_program),
    };
    let wanted = settings.command_shell.as_deref().unwrap_or("/bin/sh".as_ref());
    found.ok_or_else(|| BadSetting::new("MCP_COMMAND_SHELL", format!("{} is not a program", wanted.display())))
}

/// Where `program` is: itself if it has a slash, else the first match on `PATH`.
pub fn find_program(program: impl AsRef<Path>) -> Option<PathBuf> {
    let program = program.as_ref();
    let runs = |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    if program.components().count() > 1 {
        return std::path::absolute(program).ok().filter(runs);
    }
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).filter(|folder| folder.is_absolute()).map(|folder| folder.join(program)).find(runs)
}
