//! Keeping this machine's paths out of commits.

use std::{os::unix::ffi::OsStrExt, path::Path, process::Command};

use bstr::ByteSlice;

use super::{files, process, record::Installation};
use crate::{
    error::{Failure, Result},
    fs::host,
    workspace::{git::RepositoryLayout, state_name},
};

/// The person's git, in `root`.
pub fn git(root: &Path) -> Command {
    let mut git = process::command("git");
    git.args(["-c", "core.fsmonitor=false", "-C"]).arg(root);
    git
}

/// Whether `file` would be committed whatever `info/exclude` says: it is tracked, or a `.gitignore` takes it back in.
/// If git cannot say, it may be.
pub fn is_shared(root: &Path, file: &Path) -> bool {
    let real = host::real_path(file);
    let (Ok(file), Some(_)) = (real.strip_prefix(root), RepositoryLayout::around(root)) else { return false };
    let tracked = process::output(git(root).args(["--literal-pathspecs", "ls-files", "--"]).arg(file), "");
    let rule = process::output(git(root).args(["check-ignore", "-vz", "--stdin"]), &format!("{}\0", file.display()));
    let is_taken_back = rule.stdout.split('\0').nth(2).is_some_and(|pattern| pattern.starts_with('!'));
    tracked.code != Some(0) || !tracked.stdout.is_empty() || is_taken_back
}

/// Makes `info/exclude` name the installation's private files. Each project has its own lines there, since work trees
/// and the packages of a monorepo share the file.
pub fn exclude(installation: &Installation) -> Result<()> {
    let Some(repository) = RepositoryLayout::around(&installation.root) else { return Ok(()) };
    let path = repository.common_dir.join("info/exclude");
    // A command may have planted a link here, so it is replaced, and its target is neither read nor written.
    if repository.common_dir.join("info").is_symlink() {
        return Err(Failure::new("The git folder's `info` is a link.").hint("Replace it with a folder."));
    }
    let old = if path.is_symlink() { Vec::new() } else { host::read(&path).unwrap_or_default() };
    let label = format!("# {} install ({})", env!("CARGO_PKG_NAME"), state_name(&installation.root));
    let (begin, end) = (format!("{label}: begin\n"), format!("{label}: end\n"));

    let mut patterns = Vec::new();
    for file in installation.clients.iter().flat_map(|client| &client.files).filter(|file| file.is_excluded) {
        patterns.extend(host::real_path(&file.path).strip_prefix(&repository.work_tree).map(pattern));
    }
    patterns.sort();
    patterns.dedup();
    let mut block = Vec::new();
    if !patterns.is_empty() {
        block = [begin.as_bytes(), &patterns.concat(), end.as_bytes()].concat();
    }
    let ours = old.split_once_str(&begin).and_then(|(head, rest)| Some((head, rest.split_once_str(&end)?.1)));
    let new = match ours {
        Some((head, tail)) => [head, &block, tail].concat(),
        None if block.is_empty() => return Ok(()),
        // In front, where it is no matter how the last line ends, and the person's own rules win.
        None => [block, old].concat(),
    };
    files::write(&path, &new, 0o666)
}

/// The line that matches only `path`.
fn pattern(path: &Path) -> Vec<u8> {
    let mut line = vec![b'/'];
    for byte in path.as_os_str().as_bytes() {
        match byte {
            b'\n' | b'\r' => line.push(b'?'),
            b'\\' | b'*' | b'?' | b'[' | b' ' => line.extend([b'\\', *byte]),
            _ => line.push(*byte),
        }
    }
    line.push(b'\n');
    line
}
