//! Gives git, in the commands' home, the person's identity, ignore and attribute files and line-end settings, and
//! has it ignore secret files.

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::{confine, home::PrivateHome};
use crate::{
    fs::{Dir, host},
    workspace::{
        git::{UserGitSettings, read_small_file},
        policy::SecretFile,
    },
};

/// It begins with our copy, between these two lines. The rest is what commands have set with `git config --global`.
const GLOBAL_CONFIG: &str = ".gitconfig";
const COPY_BEGINS: &str = "# Copied from the user's git settings";
const COPY_ENDS: &str = "\n# End of the copy\n";

const COPIED_IGNORE: &str = ".gitignore-copied";
const COPIED_ATTRIBUTES: &str = ".gitattributes-copied";
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// A container's user rarely owns what is mounted.
const NO_OWNER_CHECK: &str = "[safe]\n\tdirectory = *\n";

/// What is ignored even if the very command that makes it also commits it.
const ALWAYS_SECRET: &str = ".env\n.env.local\n.env.*.local\n";

/// Lines for an ignore file that keep `files` out of `git add -A`. Git ignores no file that it already tracks.
pub fn secret_patterns(root: &Path, files: &[SecretFile]) -> Vec<u8> {
    let mut patterns = Vec::from(ALWAYS_SECRET);
    for SecretFile { path, .. } in files {
        // A pattern starts at the top of whichever repository git is in, and a command may be about to make one.
        let top = path.ancestors().skip(1).find(|folder| folder.join(".git").exists()).unwrap_or(root);
        let Ok(below) = path.strip_prefix(top) else { continue };
        patterns.push(b'/');
        for &byte in below.as_os_str().as_encoded_bytes() {
            match byte {
                b'\n' | b'\r' => patterns.push(b'?'),
                b'\\' | b'*' | b'?' | b'[' | b' ' => patterns.extend([b'\\', byte]),
                _ => patterns.push(byte),
            }
        }
        patterns.push(b'\n');
    }
    patterns
}

/// Writes only what differs. `writable` lists the folders in which commands can plant links, and `also_ignored` is
/// added to the person's ignore file.
pub fn copy_git_settings(
    home: &PrivateHome,
    mut settings: UserGitSettings,
    writable: &[PathBuf],
    also_ignored: &[u8],
) -> io::Result<()> {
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
    let copy = [NO_OWNER_CHECK.as_bytes(), &settings.to_config()].concat();
    // Git edits a key where it stands, so the copy is renewed only when its source has changed.
    let heading = format!("{COPY_BEGINS} ({})\n", &blake3::hash(&copy).to_hex()[..16]);
    let global = read_small_file(&home.path, GLOBAL_CONFIG).unwrap_or_default();
    if global.starts_with(heading.as_bytes()) {
        return Ok(());
    }
    let own = global.split_once_str(COPY_ENDS).map_or(&global[..], |(_, own)| own);
    write_if_different(home, GLOBAL_CONFIG, &[heading.as_bytes(), &copy, COPY_ENDS.as_bytes(), own].concat())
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
