//! The programs that a repository's git hooks start, as far as reading them shows.

use std::path::Path;

use super::{git::git, process};
use crate::{
    fs::Dir,
    shell::find_program,
    text::escape::escape_name,
    workspace::{git::read_small_file, policy::GIT_HOOK_NAMES},
};

/// These count even if this shell lacks them, as it does outside a virtual environment.
const HOOK_RUNNERS: [&str; 9] = ["pre-commit", "prek", "lefthook", "node", "npm", "npx", "pnpm", "yarn", "bundle"];

/// Each program, with the hook that starts it.
pub fn programs(root: &Path) -> Vec<(String, String)> {
    let named = process::output(git(root).args(["rev-parse", "--git-path", "hooks"]), "");
    if named.code != Some(0) {
        return Vec::new();
    }
    let mut folder = root.join(named.stdout.trim_end_matches('\n'));
    // husky's own scripts only start those in the folder above, which need not be executable.
    let is_husky = folder.ends_with("_") && folder.pop();
    let Ok(dir) = Dir::open_ambient(&folder) else { return Vec::new() };
    let mut found = Vec::new();
    for name in GIT_HOOK_NAMES.iter().filter(|name| matches!(dir.stat(name), Ok(Some(_)))) {
        // A hook is often a link to a script in the project.
        let Ok(hook) = folder.join(name).canonicalize() else { continue };
        let script = hook.parent().zip(hook.file_name()).and_then(|(folder, name)| read_small_file(folder, name));
        if let Some(script) = script.filter(|script| !script.contains(&0))
            && (is_husky || find_program(&hook).is_some())
        {
            let programs = started_by(&String::from_utf8_lossy(&script));
            found.extend(programs.into_iter().map(|program| (program, format!("the {} hook", escape_name(name)))));
        }
    }
    found
}

fn started_by(script: &str) -> Vec<String> {
    let first_line = script.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or("sh");
    let is_env = |word: &str| word.ends_with("/env") || word.starts_with('-');
    let interpreter = first_line.split_whitespace().find(|word| !is_env(word)).unwrap_or("sh");
    let mut programs = vec![interpreter.to_owned()];
    if interpreter.ends_with("sh") {
        let commands = script.lines().filter(|line| !line.trim_start().starts_with('#'));
        let words = commands.flat_map(|line| line.split([';', '|', '&', '('])).filter_map(command_word);
        programs.extend(words.filter(|word| is_program(word)).map(str::to_owned));
    }
    programs
}

fn command_word(command: &str) -> Option<&str> {
    let leads_in =
        |word: &str| matches!(word, "exec" | "if" | "elif" | "then" | "else" | "do" | "!") || word.contains('=');
    command.split_whitespace().find(|word| !leads_in(word)).map(|word| word.trim_matches(['"', '\'']))
}

fn is_program(word: &str) -> bool {
    // A relative path leads into the project, which the container has too.
    let is_in_project = word.contains('/') && !word.starts_with('/');
    HOOK_RUNNERS.contains(&word) || (!is_in_project && find_program(word).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hooks_interpreter_and_commands_are_found() {
        assert_eq!(started_by("#!/usr/bin/env -S ruby -w\nnpx a\n"), ["ruby"]);
        let script = "#!/bin/sh\n# yarn\nif A=1 npx lint; then exec pre-commit \"$@\"; fi\n./own && no-such-program\n";
        assert_eq!(started_by(script), ["/bin/sh", "npx", "pre-commit"]);
    }
}
