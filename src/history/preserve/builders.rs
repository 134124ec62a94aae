//! The writes to a rebuildable folder that need no copy: its deletion as a whole, and its own package manager's or
//! build's. A program that is not known here costs copies, and loses nothing.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{fs::host, history::coverage::is_cache, tree::RelPath};

const BUILDERS: &str = "bazel bun bunx cargo ccache cmake conda corepack gmake gradle hatch make mamba maturin meson \
    micromamba mvn ninja node-gyp nox npm npx pdm pip pip3 pipenv pixi pnpm pnpx poetry rustc rye tox uv uvx venv \
    virtualenv ensurepip wasm-pack yarn";

/// Deeper than any build's tree of processes.
const MAX_ANCESTORS: usize = 32;

/// The cache at or beneath the rebuildable folder `holder` that `path` lies in.
pub fn cache_around(path: &RelPath, holder: &RelPath) -> Option<RelPath> {
    let folders = std::iter::once(path.clone()).chain(path.ancestors());
    folders.take_while(|folder| folder.is_within(holder)).filter(is_cache).last()
}

/// Whether the process `pid` is deleting `folder`, or is a package manager or a build, or was started by one.
pub fn rewrites_whole_folder(pid: u32, folder: &Path) -> bool {
    let words = command_line(pid);
    if deletes(pid, &words, folder) || is_builder(&words) {
        return true;
    }
    let ancestors = std::iter::successors(parent_of(pid), |pid| parent_of(*pid));
    let within_command = ancestors.take(MAX_ANCESTORS).take_while(|pid| *pid != std::process::id());
    within_command.map(command_line).any(|words| is_builder(&words))
}

pub fn is_git(pid: u32) -> bool {
    command_line(pid).first().is_some_and(|program| program_name(program) == "git")
}

fn command_line(pid: u32) -> Vec<PathBuf> {
    let bytes = host::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    bytes.split(|byte| *byte == 0).map(|word| OsStr::from_bytes(word).into()).collect()
}

fn parent_of(pid: u32) -> Option<u32> {
    let status = host::read_text(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok().filter(|parent| *parent > 1)
}

/// npm gives itself a title such as `npm install`, and others are scripts such as `pnpm.cjs` or `pip3.14`.
fn program_name(word: &Path) -> &str {
    let first = word.to_str().and_then(|word| word.split(' ').next()).unwrap_or_default();
    let name = first.rsplit('/').next().unwrap_or_default();
    name.split('.').next().unwrap_or_default().trim_end_matches("-cli")
}

fn is_builder(words: &[PathBuf]) -> bool {
    let Some((program, arguments)) = words.split_first() else { return false };
    let mut name = program_name(program);
    if name.starts_with("python") || name == "node" {
        // The script, or the module after `-m`.
        let script = arguments.iter().find(|word| !word.as_os_str().as_bytes().starts_with(b"-"));
        name = script.map_or("", |script| program_name(script));
    }
    BUILDERS.split_whitespace().any(|builder| builder == name)
}

fn deletes(pid: u32, words: &[PathBuf], folder: &Path) -> bool {
    let Some((program, arguments)) = words.split_first() else { return false };
    match program_name(program) {
        "git" => arguments.iter().any(|word| word.as_os_str() == "clean"),
        "rm" => {
            let here = host::real_path(Path::new(&format!("/proc/{pid}/cwd")));
            let is_path = |word: &&PathBuf| word.as_os_str().as_bytes().first().is_some_and(|first| *first != b'-');
            arguments.iter().filter(is_path).any(|word| folder.starts_with(host::real_path(&here.join(word))))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_manager_is_known_however_it_was_started() {
        for (line, wanted) in [
            ("npm install|", true),
            ("node|/usr/lib/node_modules/npm/bin/npm-cli.js|ci", true),
            (".venv/bin/python3.14|-I|-m|pip|install|flask", true),
            ("/usr/bin/python3|.venv/bin/pip3.14|uninstall", true),
            ("/opt/rust/bin/cargo|build", true),
            ("python3|patch.py|pip", false),
            ("sed|-i|s/npm/yarn/|node_modules/a.js", false),
            ("bash|-c|npm install", false),
        ] {
            assert_eq!(is_builder(&line.split('|').map(PathBuf::from).collect::<Vec<_>>()), wanted, "{line}");
        }
    }
}
