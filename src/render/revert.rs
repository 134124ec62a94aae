//! The reports of undo and restore.

use std::ops::RangeInclusive;

use super::{
    git::{describe_left, describe_report},
    notices::{notes, origin, untracked_reason},
    run, snapshots,
    styled::{Rendered, Style, StyledText},
    units::count,
};
use crate::{
    history::{RestoreReport, RevertOutcome, SkipReason, UndoReport, UndoSubject, visible_diffs},
    tree::{Diff, DiffKind, Entry, RelPath, UntrackedReason},
};

/// For each list in a report.
const MAX_LIST_BYTES: usize = 8000;

const CHANGED_SINCE: &str = "it has changed since";

pub fn undo(UndoReport { subject, outcome }: &UndoReport) -> Rendered {
    let what = match subject {
        UndoSubject::Change { change, .. } => format!("{} ({})", change.id, origin(&change.origin, 200)),
        UndoSubject::Run { info, .. } => format!("what calls did {}", run::extent(info)),
    };
    if outcome.is_refused {
        return Rendered { text: refusal(outcome, &what), notes: notes(&outcome.notices) };
    }
    let title = match (outcome.dry_run, outcome.is_empty(), outcome.is_partial(), subject) {
        (true, ..) => format!("DRY RUN - undoing {what}"),
        (_, true, false, UndoSubject::Run { .. }) => format!("Nothing to undo: nothing is left of {what}"),
        (_, true, false, _) => format!("Nothing to undo: all is as it was before {what}"),
        (_, true, true, _) => format!("Could undo nothing of {what}"),
        (_, false, false, UndoSubject::Run { info, .. }) if info.is_incomplete || !info.unrecorded.is_empty() => {
            format!("Partly undid {what}")
        }
        (_, false, false, _) => format!("Undid {what}"),
        (_, false, true, _) => format!("Partly undid {what}"),
    };
    let mut text = describe(outcome, &title);
    match subject {
        UndoSubject::Change { older, passed_over, uncovered_write, .. } => {
            if let Some(older) = older
                && outcome.is_empty()
                && !outcome.dry_run
            {
                text.push_line(Style::Strong, &format!("The next undo without an id goes on to {older}."));
            }
            if let Some(newer) = passed_over {
                let line = format!("{newer} is newer, but was made while a job ran, so it is undone only by its id.");
                text.push_line(Style::Strong, &line);
            }
            if let Some(path) = uncovered_write {
                let redo = outcome.change_id.as_ref().map(|id| format!(" If you meant only that, undo {id}."));
                let line = format!("A newer call changed {path}, of which history keeps no copy, so that stays.");
                text.push_line(Style::Strong, &(line + &redo.unwrap_or_default()));
            }
        }
        UndoSubject::Run { info, apart } => {
            if !apart.is_empty() {
                text.push_line(
                    Style::Strong,
                    &format!("{}, so left alone without include_jobs:", run::DOUBTFUL_HEADING),
                );
                push_paths(&mut text, apart);
            }
            for line in run::shortfalls(info) {
                text.push_line(Style::Strong, &line);
            }
        }
    }
    Rendered { text, notes: notes(&outcome.notices) }
}

fn refusal(outcome: &RevertOutcome, what: &str) -> StyledText {
    let start = if outcome.dry_run { "DRY RUN - nothing would be" } else { "Nothing was" };
    let mut text = StyledText::new(Style::Strong, &format!("{start} undone of {what}, because of later edits:"));
    let conflicts =
        outcome.left.iter().filter(|(path, reason)| reason.is_conflict() && !outcome.ignored.contains(*path));
    text.push_list(2 * MAX_LIST_BYTES, conflicts.map(left_line));
    let rest = count((visible_diffs(&outcome.done).count() + outcome.moved.len()) as u64, "path");
    let git = if outcome.git.done.is_empty() { "" } else { " and git's part" };
    text.push_line(Style::Strong, &format!("Pass partial (--partial) to leave these and undo the rest, {rest}{git}."));
    text
}

pub fn restore(report: &RestoreReport) -> Rendered {
    let RestoreReport { snapshot, changed_from_outside, outcome } = report;
    let what = snapshots::label(snapshot);
    let title = match (outcome.dry_run, outcome.is_partial()) {
        (true, _) => format!("DRY RUN - restoring {what}"),
        (_, false) => format!("Restored {what}"),
        (_, true) => format!("Partly restored {what}"),
    };
    let mut text = describe(outcome, &title);
    if !changed_from_outside.is_empty() {
        let verb = if outcome.dry_run { "would revert" } else { "reverted" };
        text.push_line(Style::Strong, &format!("This {verb} changes made from outside to:"));
        push_paths(&mut text, changed_from_outside);
    }
    Rendered { text, notes: notes(&outcome.notices) }
}

fn push_paths(text: &mut StyledText, paths: &[RelPath]) {
    text.push_list(MAX_LIST_BYTES, paths.iter().map(|path| (Style::Plain, format!("  {path}"))));
}

fn describe(outcome: &RevertOutcome, title: &str) -> StyledText {
    let RevertOutcome { dry_run, done, moved, merged, left, open, ignored, .. } = outcome;
    let line = |(kind, step): (DiffKind, &Diff)| {
        let (style, would, did) = match kind {
            DiffKind::Added => (Style::Added, "bring back", "brought back"),
            DiffKind::Modified => (Style::Plain, "revert", "reverted"),
            DiffKind::Deleted => (Style::Removed, "remove", "removed"),
        };
        let slash = if step.states().all(Entry::is_folder) && !step.path.is_root() { "/" } else { "" };
        let kept = if merged.contains(&step.path) { " (merged: later edits stay)" } else { "" };
        (style, format!("  {} {}{slash}{kept}", if *dry_run { would } else { did }, step.path))
    };
    let is_retimed = |step: &&Diff| !step.is_change() && !step.states().any(Entry::is_folder);
    let retimed = done.iter().filter(is_retimed).count() as u64;
    let lists_nothing = retimed == 0 && outcome.has_nothing_to_list();
    let ending = match (dry_run, lists_nothing) {
        (true, true) => " would change nothing.",
        (true, false) => " would:",
        (false, true) => ".",
        (false, false) => ":",
    };
    let mut text = StyledText::new(Style::Strong, &format!("{title}{ending}"));
    let verb = if *dry_run { "move" } else { "moved" };
    let moves = moved.iter().map(|each| (Style::Plain, format!("  {verb} {} back to {}", each.from, each.to)));
    let mut steps: Vec<_> = visible_diffs(done).collect();
    steps.sort_by_key(|(_, step)| ignored.contains(&step.path));
    text.push_list(MAX_LIST_BYTES, moves.chain(steps.into_iter().map(line)));
    if retimed > 0 {
        text.push_line(Style::Plain, &format!("  put back the modification time of {}", count(retimed, "file")));
    }
    let git = describe_report(&outcome.git, *dry_run);
    if !git.is_empty() {
        text.push(Style::Plain, "\n");
        text.append(&git);
    }
    if !left.is_empty() {
        text.push_line(Style::Strong, if *dry_run { "Would be left as it is:" } else { "Left as it is:" });
        text.push_list(2 * MAX_LIST_BYTES, left_in_order(outcome).map(left_line));
    }
    if open.count > 0 {
        text.push_line(
            Style::Strong,
            &format!("A program had {open} open, and writes to the old file until it restarts."),
        );
    }
    text
}

/// What git ignores comes last, so that a build's files cannot push a source out of a list.
fn left_in_order(outcome: &RevertOutcome) -> impl Iterator<Item = (&RelPath, &SkipReason)> {
    let (ignored, sources): (Vec<_>, Vec<_>) =
        outcome.left.iter().partition(|(path, _)| outcome.ignored.contains(*path));
    sources.into_iter().chain(ignored)
}

fn left_line((path, reason): (&RelPath, &SkipReason)) -> (Style, String) {
    let (cause, detail) = explain(reason);
    (Style::Plain, format!("  {path} ({cause}){detail}"))
}

/// One line for each thing that an undo had to leave as it is, in the files or in git.
pub fn left_behind(outcome: &RevertOutcome) -> Vec<String> {
    let files = left_in_order(outcome).map(|(path, reason)| {
        let (cause, detail) = explain(reason);
        format!("{path} ({cause}{detail})")
    });
    files.chain(outcome.git.left.iter().map(|left| format!("In git: {}", describe_left(left)))).collect()
}

/// One line for each part of a run that its undo did not even try.
pub fn left_out(subject: &UndoSubject) -> Vec<String> {
    let UndoSubject::Run { info, apart } = subject else { return Vec::new() };
    let apart = apart.iter().map(|path| format!("{path} (it changed beside a job, so it may be yours)"));
    run::shortfalls(info).into_iter().chain(apart).collect()
}

/// The cause, and for a file that has changed since, why it cannot be merged.
fn explain(reason: &SkipReason) -> (String, String) {
    let changed = |detail: String| (CHANGED_SINCE.to_owned(), format!(", {detail}"));
    let cause = match reason {
        SkipReason::SameLines(lines) => return changed(format!("in {}", line_ranges(lines))),
        SkipReason::Binary => return changed("and is binary".into()),
        SkipReason::TooLargeToMerge => return changed("and is too large to merge".into()),
        SkipReason::BreaksSyntax(line) => return changed(format!("and a merge would break its syntax at line {line}")),
        SkipReason::ChangedSince => CHANGED_SINCE.into(),
        SkipReason::PlaceTaken(path) => format!("it cannot move back to {path}, which is taken"),
        SkipReason::GoesWith(path) => format!("it is one database with {path}, which cannot go back"),
        SkipReason::WholeStore => {
            "a version control's store goes back only whole, and part of this one must stay".into()
        }
        SkipReason::DatabaseOpen => "a program has this database open; stop it, then try again".into(),
        SkipReason::NoCopyOfPresent(reason) => {
            format!("not covered, so never overwritten or deleted: {}", untracked_reason(*reason))
        }
        SkipReason::NoCopyOfPast(reason @ UntrackedReason::Git) => {
            format!("not recoverable: {}", untracked_reason(*reason))
        }
        SkipReason::NoCopyOfPast(reason) => format!("it was not covered: {}", untracked_reason(*reason)),
        SkipReason::Damaged => "its copy in the store is missing or damaged".into(),
        SkipReason::Holds(path) | SkipReason::InTheWay(path) => format!("it still holds {path}"),
        SkipReason::FolderLocked => "another call holds its folder's lock".into(),
        SkipReason::NoFolder => "its folder is now a file or a link, or is not covered".into(),
        SkipReason::Failed(message) => message.clone(),
    };
    (cause, String::new())
}

/// As `line 3` or `lines 3-5, 9`.
fn line_ranges(ranges: &[RangeInclusive<usize>]) -> String {
    const MAX_RANGES: usize = 10;
    let name = |range: &RangeInclusive<usize>| match range.clone().into_inner() {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    };
    let names: Vec<_> = ranges.iter().take(MAX_RANGES).map(name).collect();
    let is_one = matches!(ranges, [only] if only.start() == only.end());
    format!(
        "{} {}{}",
        if is_one { "line" } else { "lines" },
        names.join(", "),
        if ranges.len() > MAX_RANGES { ", …" } else { "" }
    )
}
