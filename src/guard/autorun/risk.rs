//! Which part of a file decides what runs.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use bstr::ByteSlice;

use super::{
    entry::{Content, Risk, WatchedPath},
    roots::WatchedRoots,
};
use crate::{
    fs::host,
    workspace::{
        autorun_rules::has_git_config_name,
        git::config::{self, ConfigValues},
    },
};

/// In a git folder. `git rebase --continue` runs its `exec` lines.
pub const REBASE_TODO: &str = "rebase-merge/git-rebase-todo";

pub fn is_rebase_todo(path: &Path) -> bool {
    path.ends_with(REBASE_TODO)
}

/// Of a file that is no git configuration.
pub fn file_risk(path: &WatchedPath, content: &Content) -> Risk {
    let Content::File { bytes, .. } = content else { return Risk::Whole };
    let is_harmless = match is_rebase_todo(path.as_path()) {
        true => !bytes.lines().any(is_exec_step),
        false => is_hook_of_lfs(path.as_path(), bytes),
    };
    if is_harmless { Risk::Harmless } else { Risk::Whole }
}

/// A file that does not parse here may still parse in git, so all of it counts.
pub fn config_risk(roots: &WatchedRoots, path: &WatchedPath, content: &Content) -> Risk {
    let Content::File { bytes, .. } = content else { return Risk::Whole };
    program_keys(roots, path, bytes).map_or(Risk::Whole, Risk::Keys)
}

/// The keys that count in `text`, as the configuration at `path`.
pub fn program_keys(roots: &WatchedRoots, path: &WatchedPath, text: &[u8]) -> Option<ConfigValues> {
    // Every submodule has a `core.worktree`. One that leads outside has the person's next checkout write there.
    let stays_inside = |value: &Vec<u8>| {
        let from_folder = roots.absolute(path).map(|file| file.with_file_name("").join(OsStr::from_bytes(value)));
        from_folder
            .map(|folder| host::real_path(&folder))
            .is_some_and(|real| real.starts_with(roots.workspace.root_path()) && real.iter().all(|name| name != ".."))
    };
    let mut keys = config::program_values(text)?;
    if has_git_config_name(path.as_path()) {
        keys.retain(|key, values| !(key.matches("core.worktree") && values.iter().all(stays_inside)));
    }
    Some(keys)
}

/// A rebase's `todo` without the `exec` lines that `known` does not have.
pub fn without_new_steps(todo: &[u8], known: &[u8]) -> Vec<u8> {
    let is_known = |line: &[u8]| known.lines().any(|other| other.trim_ascii() == line.trim_ascii());
    todo.lines_with_terminator().filter(|line| !is_exec_step(line) || is_known(line)).flatten().copied().collect()
}

fn is_exec_step(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start().split(u8::is_ascii_whitespace).next(), Some(b"exec" | b"x"))
}

/// git-lfs writes its hooks whenever they are missing. Its releases differ only in a message.
fn is_hook_of_lfs(path: &Path, bytes: &[u8]) -> bool {
    const NAMES: [&str; 4] = ["pre-push", "post-checkout", "post-commit", "post-merge"];
    let message = || {
        let name = NAMES.into_iter().find(|name| path.ends_with(name))?;
        let rest = bytes.to_str().ok()?.strip_prefix("#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { ")?;
        let rest = rest.strip_prefix("echo >&2 \"").or_else(|| rest.strip_prefix(r#"printf >&2 "\n%s\n\n" ""#))?;
        rest.strip_suffix(&format!("\"; exit 2; }}\ngit lfs {name} \"$@\"\n"))
    };
    message().is_some_and(|message| !message.replace("\\n", "").contains(['"', '$', '`', '\\', '\n']))
}
