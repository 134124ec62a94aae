//! Git runs its hooks as the person, outside every sandbox, so none may be of the agent's making.
//!
//! The guard holds back a change to a hook itself. This finds what it only reported, and what a hook goes on to run.

use std::path::Path;

use bstr::ByteSlice;

use super::{
    error::{CommitError, Result},
    git::Git,
};
use crate::{
    fs::host,
    guard::autorun::AutorunPaths,
    history::{Authors, DiffSubject, FileDiff, History, PathSelection, git::GitMoveKind},
    text::escape::OneLine,
    workspace::{autorun_rules::rule_match, git::read_small_file},
};

/// Those that making a commit runs.
const HOOKS: [&str; 6] =
    ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-index-change", "reference-transaction"];

/// The starts of the names of the files that tell a manager of hooks what to run.
const MANAGERS_FILES: [&str; 11] = [
    ".pre-commit-config.",
    "prek.toml",
    "lefthook",
    ".lefthook",
    ".lintstagedrc",
    "lint-staged.config.",
    ".huskyrc",
    "commitlint.config.",
    ".commitlintrc",
    ".overcommit.yml",
    "simple-git-hooks.",
];

/// In those, what stands before a command.
const COMMAND_KEYS: [&str; 3] = ["entry", "run:", "runner:"];

const SCRIPT_ENDINGS: [&str; 10] = ["sh", "bash", "zsh", "py", "js", "cjs", "mjs", "ts", "rb", "pl"];
const MAX_NAMES: usize = 10;

/// The text of each hook that a commit runs, and of the commands that it takes from the project's files.
pub fn installed(git: &Git) -> Result<Vec<Vec<u8>>> {
    let (folder, top) = (git.path(&["rev-parse", "--git-path", "hooks"])?, &git.layout.work_tree);
    let mut texts: Vec<_> = HOOKS.iter().filter_map(|name| read(&folder.join(name))).collect();
    if !texts.is_empty() {
        texts.extend(HOOKS.iter().filter_map(|name| read(&top.join(".husky").join(name))));
        for text in [".pre-commit-config.yaml", "lefthook.yml"].iter().filter_map(|name| read(&top.join(name))) {
            let commands = text.lines().filter(|line| COMMAND_KEYS.iter().any(|key| line.contains_str(key)));
            texts.extend(commands.map(Vec::from));
        }
    }
    Ok(texts)
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let real = host::real_path(path);
    read_small_file(real.parent()?, real.file_name()?)
}

/// Fails if the unreviewed calls of any agent have changed what git or its `hooks` would run.
pub fn check_untouched(history: &History, hooks: &[Vec<u8>]) -> Result<()> {
    let everyone = Authors { includes_doubtful: true, ..Authors::default() };
    let report = history.net_diff("review", &PathSelection::default(), &everyone)?;
    let mut names = Vec::new();
    for each in &report.git {
        match &each.kind {
            GitMoveKind::Hook { name } if HOOKS.contains(&name.as_str()) || name == "hooks" || !hooks.is_empty() => {
                names.push(format!("the hook {}", OneLine(name.as_bytes())));
            }
            GitMoveKind::Config { program_keys } => {
                names.extend(program_keys.iter().map(|key| format!("the setting {}", OneLine(key.as_bytes()))));
            }
            _ => {}
        }
    }
    let autorun = AutorunPaths::read(history.workspace());
    let is_gits = |path: &Path| autorun.contains(path) && rule_match(path).is_none();
    let is_run = |file: &&FileDiff| {
        let is_managers = MANAGERS_FILES.iter().any(|start| file.path.split().1.starts_with(start.as_bytes()));
        is_gits(file.path.as_path())
            || (is_managers && !hooks.is_empty())
            || (is_script(file) && names_path(hooks, file.path.bytes()))
    };
    names.extend(report.files.iter().filter(is_run).map(|file| file.path.to_string()));
    if let DiffSubject::Run(info) = &report.subject {
        names.extend(info.rewritten.iter().filter(|it| names_path(hooks, it.bytes())).map(ToString::to_string));
    }
    names.truncate(MAX_NAMES);
    if names.is_empty() { Ok(()) } else { Err(CommitError::ChangedHooks(names)) }
}

fn is_script(file: &FileDiff) -> bool {
    let Some(after) = file.after.as_ref().filter(|after| !after.is_folder()) else { return false };
    let has_ending = file.path.as_path().extension().is_none_or(|own| SCRIPT_ENDINGS.iter().any(|it| own == *it));
    has_ending || after.mode().is_none_or(|mode| mode & 0o111 != 0)
}

/// Whether a line that is no comment has `path` as a word, or as a part of a longer path.
fn names_path(hooks: &[Vec<u8>], path: &[u8]) -> bool {
    let is_of_a_name = |byte: Option<&u8>| byte.is_some_and(|it| it.is_ascii_alphanumeric() || b"._-".contains(it));
    let mut lines = hooks.iter().flat_map(|text| text.lines()).filter(|line| !line.trim_ascii().starts_with(b"#"));
    lines.any(|line| {
        line.find_iter(path).any(|at| !is_of_a_name(line[..at].last()) && !is_of_a_name(line.get(at + path.len())))
    })
}
