//! The state of the work: the commands that say most about it, and whether they still hold.

use std::collections::{BTreeSet, HashSet};

use super::{model::WorkRow, reviewer::Reviewer, timeline::command_card};
use crate::{error::Result, history::CommandRecord, tree::RelPath, workspace::IgnoredPaths};

const MAX_RUNNING: usize = 4;
const MAX_CHECKS: usize = 3;
/// The last commands fill up to this many rows, and the very last is always there.
const USUAL_ROWS: usize = 3;
const MAX_NAMED_FILES: usize = 8;

/// What a command that tests, lints or builds has among its words.
const CHECK_WORDS: &str = "test tests pytest unittest doctest tox nox jest vitest mocha rspec phpunit ctest nextest \
                           check lint clippy vet ruff mypy pyright flake8 eslint tsc typecheck build verify make";
/// Programs whose arguments are only names or text.
const PLAIN_PROGRAMS: &str = "cat cd cp curl echo find git grep head ls mkdir mv printf rg rm sed tail touch wc wget";

impl Reviewer<'_> {
    /// `commands` come newest first, and so do the rows.
    pub fn work(&self, commands: &[CommandRecord]) -> Result<Vec<WorkRow>> {
        let mut rows = Vec::new();
        for command in telling(commands) {
            let changed = if command.is_running() { BTreeSet::new() } else { self.sources_changed_since(command)? };
            let first_changed = changed.iter().take(MAX_NAMED_FILES).map(ToString::to_string).collect();
            rows.push(WorkRow { command: command_card(command), changed_files: changed.len(), first_changed });
        }
        Ok(rows)
    }

    /// Without what git ignores, which the next command's caches would put there.
    pub fn sources_changed_since(&self, command: &CommandRecord) -> Result<BTreeSet<RelPath>> {
        let (mut changed, mut rules) = (self.history.paths_changed_since(command)?, IgnoredPaths::new(self.workspace));
        changed.retain(|path| rules.top_of(path.as_path(), false).is_none());
        Ok(changed)
    }
}

/// What runs, the last run of each check, and the last commands. An agent ends with `git status` more often than with
/// its tests.
fn telling(commands: &[CommandRecord]) -> Vec<&CommandRecord> {
    let mut texts = HashSet::new();
    let (mut shown, mut ended): (Vec<_>, Vec<_>) = commands.iter().partition(|command| command.is_running());
    shown.truncate(MAX_RUNNING);
    ended.retain(|command| texts.insert(command.call.subject.trim()));
    let checks: Vec<_> = ended.iter().filter(|command| is_check(&command.call.subject)).take(MAX_CHECKS).collect();
    let mut room = USUAL_ROWS.saturating_sub(checks.len());
    for (index, command) in ended.iter().enumerate() {
        if checks.iter().any(|check| check.call.token == command.call.token) {
            shown.push(command);
        } else if index == 0 || room > 0 {
            shown.push(command);
            room = room.saturating_sub(1);
        }
    }
    shown
}

/// A guess, which only chooses what is shown first.
fn is_check(command: &str) -> bool {
    let is_in = |list: &str, word: &str| list.split(' ').any(|each| each == word);
    let before_any_text = command.split("<<").next().unwrap_or_default();
    before_any_text.split([';', '&', '|', '\n']).any(|part| {
        let mut words = part.split(|each: char| !each.is_ascii_alphanumeric());
        !part.split_whitespace().next().is_some_and(|program| is_in(PLAIN_PROGRAMS, program))
            && !part.contains(" install ")
            && words.any(|word| is_in(CHECK_WORDS, word))
    })
}
