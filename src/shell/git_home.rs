//! Gives git, in the commands' home, the person's identity, ignore and attribute files and line-end settings.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use bstr::ByteSlice;

use super::{confine, home::PrivateHome};
use crate::{
    fs::host,
    workspace::git::{UserGitSettings, read_small_file},
};

/// It begins with our copy, between these two lines. The rest is what commands have set with `git config --global`.
const GLOBAL_CONFIG: &str = ".gitconfig";
const COPY_BEGINS: &str = "# Copied from the user's git settings";
const COPY_ENDS: &str = "\n# End of the copy\n";

const COPIED_IGNORE: &str = ".gitignore-copied";
const COPIED_ATTRIBUTES: &str = ".gitattributes-copied";

/// A container's user rarely owns what is mounted.
const NO_OWNER_CHECK: &str = "[safe]\n\tdirectory = *\n";

/// Writes only what differs. `writable` lists the folders in which commands can plant links.
pub fn copy_git_settings(home: &PrivateHome, mut settings: UserGitSettings, writable: &[PathBuf]) -> io::Result<()> {
    for (file, name) in [(&mut settings.ignore_file, COPIED_IGNORE), (&mut settings.attributes_file, COPIED_ATTRIBUTES)]
    {
        // A file that commands can write may have become a link to a secret. They can read it where it is.
        if let Some(real) = file.as_deref().and_then(|file| confine::real_path_avoiding(file, writable)) {
            write_if_different(home, name, &host::read(real)?)?;
            *file = Some(home.path.join(name));
        }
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

fn write_if_different(home: &PrivateHome, name: &str, content: &[u8]) -> io::Result<()> {
    if read_small_file(&home.path, name).as_deref() == Some(content) {
        return Ok(());
    }
    let mut staged = home.dir.stage(0o644)?;
    staged.file.write_all(content)?;
    staged.replace(name)
}
