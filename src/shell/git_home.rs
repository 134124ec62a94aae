//! Gives git, in the commands' home, the person's identity, ignore and attribute files, filters and line-end
//! settings. It ignores secret files, and fails where it cannot filter or sign as the person would.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use bstr::ByteSlice;

use super::{confine, home::PrivateHome};
use crate::{
    fs::{Dir, host},
    settings::{self, Settings},
    workspace::{
        Workspace,
        git::{RepositoryLayout, UserGitSettings, config_section, read_small_file, required_filters},
        policy::SecretFile,
    },
};

/// It begins with our copy, between these two lines. The rest is what commands have set with `git config --global`.
const GLOBAL_CONFIG: &str = ".gitconfig";
const COPY_BEGINS: &str = "# Copied from the user's git settings";
const COPY_ENDS: &str = "\n# End of the copy\n";

const COPIED_IGNORE: &str = ".gitignore-copied";
const COPIED_ATTRIBUTES: &str = ".gitattributes-copied";
const SIGNING_CONFIG: &str = ".gitconfig-signing";
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// A container's user rarely owns what is mounted.
const NO_OWNER_CHECK: &str = "[safe]\n\tdirectory = *\n";

/// In a container, a worktree that is out of sight looks deleted.
const NO_WORKTREE_EXPIRY: &str = "[gc]\n\tworktreePruneExpire = never\n";

/// What is ignored even if the very command that makes it also commits it.
const ALWAYS_SECRET: &str = ".env\n.env.local\n.env.*.local\n";

/// Lines for an ignore file that keep `files` out of `git add -A`. Git ignores no file that it already tracks.
pub fn secret_patterns(root: &Path, files: &[SecretFile]) -> Vec<u8> {
    let mut patterns = Vec::from(ALWAYS_SECRET);
    for SecretFile { path, .. } in files {
        // A pattern starts at the top of whichever repository git is in, and a command may be about to make one.
        let top = path.ancestors().skip(1).find(|folder| folder.join(".git").exists()).unwrap_or(root);
        let Ok(below) = path.strip_prefix(top) else { continue };
        patterns.extend([b"/", &pattern_for(below)[..], b"\n"].concat());
    }
    patterns
}

/// A pattern of git's, on one line, that matches `path`.
fn pattern_for(path: &Path) -> Vec<u8> {
    let mut pattern = Vec::new();
    for &byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            b'\n' | b'\r' => pattern.push(b'?'),
            b'\\' | b'*' | b'?' | b'[' | b' ' => pattern.extend([b'\\', byte]),
            _ => pattern.push(byte),
        }
    }
    pattern
}

/// Whether the person's own git settings are unknown, as in a container that `config` did not set up.
pub fn are_git_settings_unknown(settings: &Settings) -> bool {
    settings::in_persons_container() && settings.git_config.is_none()
}

/// Writes only what differs. `also_ignored` is added to the person's ignore file.
pub fn copy_git_settings(
    home: &PrivateHome,
    server: &Settings,
    workspace: &Workspace,
    also_ignored: &[u8],
) -> io::Result<()> {
    let repository = RepositoryLayout::around(workspace.root_path());
    let mut settings = workspace.user_git_settings_for(repository.as_ref());
    let writable = &confine::writable_folders(server, workspace);
    let ignore = (&mut settings.ignore_file, COPIED_IGNORE, also_ignored);
    for (file, name, added) in [ignore, (&mut settings.attributes_file, COPIED_ATTRIBUTES, &[])] {
        // A file that commands can write may have become a link to a secret. They can read it where it is.
        let own = match file.as_deref().map(|file| confine::real_path_avoiding(file, writable)) {
            Some(Some(real)) => host::read(real)?,
            Some(None)
                if !added.is_empty()
                    && let Some(own) = file.as_deref().and_then(read_without_links) =>
            {
                own
            }
            None if !added.is_empty() => Vec::new(),
            _ => continue,
        };
        let line_end: &[u8] = if own.is_empty() || own.ends_with(b"\n") || added.is_empty() { b"" } else { b"\n" };
        write_if_different(home, name, &[&own, line_end, added].concat())?;
        *file = Some(home.path.join(name));
    }
    settings.name.get_or_insert_with(|| "Agent".into());
    settings.email.get_or_insert_with(|| "agent@localhost".into());
    let required = required_filters(&settings.drivers, repository.as_ref(), !are_git_settings_unknown(server));
    settings.drivers.extend(required);
    let signing = require_signing(home, std::mem::take(&mut settings.signed), workspace.root_path(), repository)?;
    let expiry = if settings::in_persons_container() { NO_WORKTREE_EXPIRY } else { "" };
    let copy = [NO_OWNER_CHECK.as_bytes(), expiry.as_bytes(), &settings.to_config(), &signing].concat();
    // Git edits a key where it stands, so the copy is renewed only when its source has changed.
    let heading = format!("{COPY_BEGINS} ({})\n", &blake3::hash(&copy).to_hex()[..16]);
    let global = read_small_file(&home.path, GLOBAL_CONFIG).unwrap_or_default();
    if global.starts_with(heading.as_bytes()) {
        return Ok(());
    }
    let own = global.split_once_str(COPY_ENDS).map_or(&global[..], |(_, own)| own);
    write_if_different(home, GLOBAL_CONFIG, &[heading.as_bytes(), &copy, COPY_ENDS.as_bytes(), own].concat())
}

/// The configuration under which what the person signs fails, since commands have no key. It holds for the project's
/// repositories alone, so that a test can still commit in one of its own.
fn require_signing(
    home: &PrivateHome,
    signed: Vec<&'static str>,
    root: &Path,
    repository: Option<RepositoryLayout>,
) -> io::Result<Vec<u8>> {
    if signed.is_empty() {
        return Ok(Vec::new());
    }
    // The real gpg would fail too, and leave its agent running.
    let no_program = config_section("gpg", None, [("program", "false".as_bytes())]);
    let signing = UserGitSettings { signed, ..UserGitSettings::default() };
    write_if_different(home, SIGNING_CONFIG, &[signing.to_config(), no_program].concat())?;
    let in_workspace = [&pattern_for(root)[..], b"/"].concat();
    let patterns = [in_workspace].into_iter().chain(repository.map(|repository| pattern_for(&repository.git_dir)));
    let include = |pattern: Vec<u8>| {
        config_section("includeIf", Some(&[b"gitdir:", &pattern[..]].concat()), [("path", SIGNING_CONFIG.as_bytes())])
    };
    Ok(patterns.flat_map(include).collect())
}

fn read_without_links(path: &Path) -> Option<Vec<u8>> {
    let file = Dir::open_ambient("/".as_ref()).ok()?.open_file_beneath(path.strip_prefix("/").ok()?).ok()?;
    let mut content = Vec::new();
    file.take(MAX_IGNORE_FILE_BYTES).read_to_end(&mut content).ok()?;
    Some(content)
}

fn write_if_different(home: &PrivateHome, name: &str, content: &[u8]) -> io::Result<()> {
    if read_small_file(&home.path, name).as_deref() == Some(content) {
        return Ok(());
    }
    let mut staged = home.dir.stage(0o644)?;
    staged.file.write_all(content)?;
    staged.replace(name)
}
