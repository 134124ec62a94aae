//! The words for a run's commits, and for what `commit` did.

use super::{
    git::{name, ref_name},
    styled::{Rendered, Style, StyledText},
    units::{count, first_of},
};
use crate::{
    commit::{Committed, LeftOut},
    error::Failure,
    history::{PathSample, RunCommit, short_id},
    tree::RelPath,
};

const MAX_LISTED_COMMITS: usize = 20;
const MAX_NAMED_FILES: usize = 12;
const MAX_LIST_BYTES: usize = 6000;

/// As `branch fix, pushed`.
pub fn place(commit: &RunCommit) -> String {
    let repository = commit.nested_repository().map(|folder| format!(" in {}", name(&folder.to_string())));
    let pushed = if commit.is_pushed { ", pushed" } else { "" };
    format!("{}{}{pushed}", ref_name(&commit.branch.to_string()), repository.unwrap_or_default())
}

pub fn file_names(commit: &RunCommit) -> String {
    let mut names: Vec<_> = commit.files.iter().take(MAX_NAMED_FILES).map(|it| name(&it.path.to_string())).collect();
    match commit.files.len() {
        0 => names.push(if commit.parents.len() > 1 { "a merge" } else { "no files" }.to_owned()),
        all if all > MAX_NAMED_FILES => names.push(format!("and {} more", all - MAX_NAMED_FILES)),
        _ => {}
    }
    names.join(", ")
}

/// The lines above a run's diff.
pub(super) fn list(commits: &[RunCommit]) -> StyledText {
    let mut text = StyledText::new(Style::Strong, &format!("{} by calls:", count(commits.len() as u64, "commit")));
    let (older, newest) = commits.split_at(commits.len().saturating_sub(MAX_LISTED_COMMITS));
    if !older.is_empty() {
        text.push_line(Style::Plain, &format!("  … {} older", older.len()));
    }
    let lines = newest.iter().map(|commit| {
        let (id, subject) = (short_id(commit.id), name(commit.subject()));
        let mut line = format!("  {id} {subject} ({}): {}", place(commit), file_names(commit));
        if !commit.dropped.is_empty() {
            line.push_str(&format!("; still holds what was dropped in {}", PathSample::of(&commit.dropped)));
        }
        (Style::Plain, line)
    });
    text.push_list(MAX_LIST_BYTES, lines);
    text
}

pub fn committed(outcome: Committed) -> Rendered {
    let branch = outcome.branch.as_deref().map_or_else(|| "the detached HEAD".to_owned(), name);
    let replaced = count(outcome.replaced as u64, "commit");
    let mut text = match outcome.id {
        Some(id) => {
            let (id, files) = (short_id(id), count(outcome.files as u64, "file"));
            StyledText::new(
                Style::Strong,
                &format!("Committed {files} to {branch} as {id}: {}", name(&outcome.subject)),
            )
        }
        None => {
            StyledText::new(Style::Strong, &format!("Nothing was kept, so {branch} only lost the run's {replaced}."))
        }
    };
    if outcome.id.is_some() && outcome.replaced > 0 {
        text.push_line(Style::Plain, &format!("It replaces the run's {replaced}."));
    }
    let kept =
        outcome.kept.iter().map(|it| format!("{}{}", short_id(it.id), if it.is_pushed { " (pushed)" } else { "" }));
    if !outcome.kept.is_empty() {
        let kept = first_of(kept.collect(), MAX_NAMED_FILES).join(", ");
        text.push_line(Style::Plain, &format!("These commits of the run stay before it: {kept}."));
    }
    for why in [LeftOut::Secret, LeftOut::Nested] {
        let paths: Vec<RelPath> = outcome.left_out.iter().filter(|it| it.1 == why).map(|it| it.0.clone()).collect();
        if !paths.is_empty() {
            text.push_line(Style::Plain, &format!("Left out: {} ({why}).", PathSample::of(&paths)));
        }
    }
    let mut notes = Vec::new();
    if let Some(problem) = outcome.index_problem {
        notes.push(format!("git's index still has the old state; `git reset` mends that. {}", Failure::from(problem)));
    }
    if outcome.is_by_image {
        notes
            .push("made by the image's git, with the repository's hooks but none from your global settings".to_owned());
    }
    Rendered { text, notes }
}
