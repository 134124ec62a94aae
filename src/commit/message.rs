//! The message of a commit that is given none.

use crate::{history::RunCommit, tree::RelPath};

const MAX_NAMED_FILES: usize = 3;

/// The messages of the commits that it replaces, or else the names of its files.
pub fn suggested_message(commits: &[RunCommit], paths: &[RelPath]) -> String {
    let replaced = commits.iter().filter(|commit| commit.is_replaceable && !commit.message.is_empty());
    let mut messages: Vec<_> = replaced.map(|commit| commit.message.as_str()).collect();
    messages.dedup();
    let names: Vec<_> = paths.iter().take(MAX_NAMED_FILES).map(ToString::to_string).collect();
    match paths.len().saturating_sub(MAX_NAMED_FILES) {
        _ if !messages.is_empty() => messages.join("\n\n"),
        0 => format!("Update {}", names.join(", ")),
        more => format!("Update {} and {more} more", names.join(", ")),
    }
}
