//! The machine's own files, such as `/proc` and `/sys`, read by path. Never for a path that a client chose.
#![allow(clippy::disallowed_methods, reason = "the one place that opens files by path")]

use std::{
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use super::own_opens::signalled;

pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let path = path.as_ref();
    signalled(path.file_name().unwrap_or_default(), || std::fs::read(path))
}

/// Bytes that are not UTF-8 become U+FFFD.
pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read(path)?).into_owned())
}

/// What is mounted at `folder`, as a path within its own file system. That is not always the host's path.
pub fn mount_source(folder: &str) -> Option<PathBuf> {
    let mounts = read_text("/proc/self/mountinfo").ok()?;
    let source = mounts.lines().rev().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, _, _, source, target, ..] if target == folder && source != "/" => Some(source),
        _ => None,
    })?;
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
    Some(escapes.iter().fold(source.to_owned(), |path, (escape, plain)| path.replace(escape, plain)).into())
}

/// Makes a folder and its parents, for this user alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a folder and its parents, with the usual mode.
pub fn create_dir(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

/// The absolute form of `path`, with links resolved in as much of it as exists.
pub fn real_path(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|existing| {
        let mut real = existing.canonicalize().ok()?;
        real.extend(path.strip_prefix(existing).ok()?);
        Some(real)
    });
    resolved.unwrap_or(path)
}
