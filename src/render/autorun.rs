//! The words for changes to files that run by themselves.

use super::{
    compared::ComparedFile,
    diff::section,
    notices::diff_kind,
    styled::{Style, StyledText},
    units::first_of,
};
use crate::{
    guard::{
        autorun::{AutorunChange, AutorunNotice, HeldChange, WatchedDiff},
        secrets::Secrets,
    },
    text::escape::{OneLine, escape_name, truncate_chars},
};

const MAX_NAMED_FILES: usize = 10;
const MAX_FILE_CHARS: usize = 300;
const MAX_CAUSE_CHARS: usize = 200;

/// The text of a note, without its square brackets.
pub fn notice(notice: &AutorunNotice) -> String {
    match notice {
        AutorunNotice::Changed { changes, is_own } => {
            let when = if *is_own { "" } else { " while a job or another command ran" };
            format!(
                "runs by itself: {}{when}; git, an editor, a shell or an agent runs that unasked, outside the sandbox, \
                 so tell the user",
                list(changes)
            )
        }
        AutorunNotice::Held { id, files, is_kept: true } => format!(
            "{id}: not made, because it would run by itself: {}. It is kept, and only the user can release it, with \
             `agent-workspace-mcp approve {id}`. The rest stands; do not work around this",
            list_files(files)
        ),
        AutorunNotice::Held { id, files, is_kept: false } => format!(
            "{id}: not made, because it would run by itself: {}. The state folder could not keep it, so each file \
             lies beside its place as NAME.{id}; tell the user",
            list_files(files)
        ),
        AutorunNotice::NotHeld { path, reason } => {
            format!("runs by itself: {} changed and could not be put back ({reason}); tell the user", escape_name(path))
        }
    }
}

fn list_files(files: &[WatchedDiff]) -> String {
    list(&Vec::from_iter(files.iter().map(WatchedDiff::describe)))
}

/// As `.git/hooks/pre-commit added, .git/config modified (core.pager)`.
fn list(changes: &[AutorunChange]) -> String {
    let describe = |AutorunChange { path, kind, keys }: &AutorunChange| {
        let keys = if keys.is_empty() { String::new() } else { format!(" ({})", OneLine(keys.join(", ").as_bytes())) };
        truncate_chars(&format!("{} {}{keys}", escape_name(path), diff_kind(*kind)), MAX_FILE_CHARS)
    };
    first_of(changes.iter().map(describe).collect(), MAX_NAMED_FILES).join(", ")
}

/// Asks the person to approve `files`. `None` if a dialog could not show them whole.
pub fn question(id: &str, files: &[WatchedDiff], secrets: &Secrets) -> Option<String> {
    const MAX_COMPARED_BYTES: usize = 256 << 10;
    const MAX_QUESTION_BYTES: usize = 8 << 10;
    let sizes = files.iter().flat_map(WatchedDiff::contents).flatten().map(|bytes| bytes.len());
    if sizes.sum::<usize>() > MAX_COMPARED_BYTES {
        return None;
    }
    let mut text = format!("The agent's change {id} would run by itself, as you and outside the sandbox. Make it?\n");
    for file in files {
        text = format!("{text}\n{}", section(&ComparedFile::of_held(file).masked(secrets), usize::MAX).plain());
    }
    if text.len() <= MAX_QUESTION_BYTES { Some(text) } else { None }
}

/// A held change: its id, its time and who made it, and then each file's diff.
pub fn held_change(change: &HeldChange, secrets: &Secrets) -> StyledText {
    let mut text = StyledText::new(Style::Id, &change.id);
    text.push(Style::Faint, &format!("  {}  ", jiff::Timestamp::from_second(change.time).unwrap_or_default()));
    text.push(Style::Plain, &OneLine(truncate_chars(&change.cause, MAX_CAUSE_CHARS).as_bytes()).to_string());
    for file in &change.files {
        text.push(Style::Plain, "\n");
        text.append(&section(&ComparedFile::of_held(file).masked(secrets), usize::MAX));
    }
    text
}
