//! The words for notices, and for the parts of a change that they share with listings.

use super::{git, units::count};
use crate::{
    history::{Change, Evicted, HistoryError, Move, Notice, Origin, PathSample, Summary, Uncertainty, UntrackedPaths},
    text::escape::{OneLine, truncate_chars},
    tree::{DiffKind, UntrackedReason},
    writers::{Agent, CallInfo},
};

/// The text of a note, without its square brackets.
pub fn notice(notice: &Notice) -> String {
    match notice {
        Notice::Changed(change) => format!("{}: {}", change.id, change_summary(change)),
        Notice::SharedWithOtherCalls(ids) => {
            format!("other calls ran at the same time; any change by this one is in {}", ids.join(", "))
        }
        Notice::Untracked(reason, paths) => untracked_phrase(*reason, paths),
        Notice::RanUncovered => {
            "history's scan did not finish in time, so this command ran uncovered: it may not be possible to undo it"
                .into()
        }
        Notice::RanPartlyUncovered { files } => {
            format!("this command ran partly uncovered: history has yet to copy {}", count(*files, "file"))
        }
        Notice::ScanIncomplete => "history's scan did not finish in time, so some changes may be missing".into(),
        Notice::StillScanning => "history is still looking for what this command changed".into(),
        Notice::RecordedLater => {
            format!(
                "{}, so this command's changes will be recorded later, with any others made by then",
                HistoryError::Busy
            )
        }
        Notice::Spared { paths, setting } => format!(
            "history has no room for a copy of {paths}, so the command was kept from destroying that; \
             the user can raise {setting}, or set MCP_HISTORY_EXCLUDE"
        ),
        Notice::DiskFull => "history's disk is full, so what those files hold is not recorded; free some space".into(),
        Notice::SparedUnreadable(paths) => format!(
            "history cannot read {paths} to make a copy, so the command was kept from destroying that; \
             make it readable first, or ask the user"
        ),
        Notice::HeldUp(paths) => {
            format!("{}, so the command was kept from changing {paths}; try again in a moment", HistoryError::Busy)
        }
        Notice::NotRecorded(error) => format!("not recorded, so this call cannot be undone: {error}"),
        Notice::Git(notice) => git::notice(notice),
        Notice::ForeignLines { commit, paths } => format!(
            "commit {commit} takes in lines that no call wrote, so they are the user's own work: {paths}; \
             unless they asked for that, take those lines out of the commit, and leave them in the files"
        ),
        Notice::StillCommitted { commit, paths, can_be_mended } => {
            let advice = if *can_be_mended { "; `agent-workspace-mcp commit` commits only what you kept" } else { "" };
            format!("commit {commit} still holds what was taken back in {paths}{advice}")
        }
        Notice::StoreInsideWorkspace => "history is kept inside the workspace, where a command can destroy it; \
                                         mount a state folder at /state or set MCP_STATE_DIR"
            .into(),
        Notice::StoreLost => {
            "history was lost: its folder was destroyed, so nothing up to now can be undone; a new one has begun".into()
        }
        Notice::StorePartlyLost => "history was lost in part: copies vanished from its store, so some changes and \
                                    snapshots cannot be brought back"
            .into(),
        Notice::StoreRescued => "history's files were deleted, and have been written again; nothing is lost".into(),
        Notice::Evicted(evicted) => eviction(evicted),
    }
}

fn eviction(Evicted { of_calls, others, trimmed }: &Evicted) -> String {
    let ids = |ids: &[String]| match ids.split_at_checked(3) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => ids.join(", "),
    };
    let mut parts = Vec::new();
    if !of_calls.is_empty() {
        parts.push(ids(of_calls));
    }
    if !trimmed.is_empty() {
        parts.push(format!("some files of {}", ids(trimmed)));
    }
    if *others > 0 {
        parts.push(format!("{} made between calls", count(*others, "change")));
    }
    let evicted = parts.join("; ");
    format!("history is full (MCP_HISTORY_MAX_BYTES), so it evicted these, which can no longer be undone: {evicted}")
}

pub fn notes(notices: &[Notice]) -> Vec<String> {
    notices.iter().map(notice).collect()
}

pub fn untracked_reason(reason: UntrackedReason) -> &'static str {
    match reason {
        UntrackedReason::Git => "history never copies a .git",
        UntrackedReason::TooLarge => "larger than MCP_HISTORY_MAX_FILE_BYTES",
        UntrackedReason::Unreadable => "unreadable",
        UntrackedReason::NoRoom => "the history store is full",
        UntrackedReason::Pending => "not copied yet",
        UntrackedReason::TooDeep => "nested too deeply",
        UntrackedReason::Rebuildable => "rebuildable folder",
        UntrackedReason::Excluded => "excluded",
        UntrackedReason::Overtaken => "somebody else wrote it too while the command ran",
        UntrackedReason::Special => "not a file, folder or link",
    }
}

fn untracked_phrase(reason: UntrackedReason, paths: &PathSample) -> String {
    match reason {
        UntrackedReason::Git => format!("not recoverable: {paths} vanished, and {}", untracked_reason(reason)),
        _ => format!("not covered: {paths} ({})", untracked_reason(reason)),
    }
}

/// One phrase for each reason, as `not covered: a.bin (unreadable)`.
pub fn untracked(paths: &UntrackedPaths) -> impl Iterator<Item = String> {
    paths.iter().map(|(reason, paths)| untracked_phrase(reason, paths))
}

pub fn diff_kind(kind: DiffKind) -> &'static str {
    match kind {
        DiffKind::Added => "added",
        DiffKind::Modified => "modified",
        DiffKind::Deleted => "deleted",
    }
}

/// As `1 moved, 2 added, 1 modified`.
pub fn counts(summary: &Summary) -> String {
    let mut parts = Vec::new();
    if summary.moved > 0 {
        parts.push(format!("{} moved", summary.moved));
    }
    if summary.names.count > 0 {
        parts.push(file_counts(summary));
    }
    parts.join(", ")
}

fn file_counts(summary: &Summary) -> String {
    let kinds = [DiffKind::Added, DiffKind::Modified, DiffKind::Deleted].into_iter();
    let present = kinds.filter(|kind| summary.count(*kind) > 0);
    present.map(|kind| format!("{} {}", summary.count(kind), diff_kind(kind))).collect::<Vec<_>>().join(", ")
}

/// What it did to files, and then in git.
pub fn change_summary(change: &Change) -> String {
    let parts = [summary(&change.summary), git::summary(&change.git_summary)];
    if change.git.is_some() && parts.iter().all(String::is_empty) {
        return "git: objects".to_owned();
    }
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}

/// As `2 added, 1 modified: a.py, b.py, …; not covered: …`.
pub fn summary(summary: &Summary) -> String {
    let mut parts = Vec::new();
    if summary.moved > 0 {
        parts.push(moves(summary));
    }
    if summary.names.count > 0 {
        let more = if summary.names.omitted() == 0 { "" } else { ", …" };
        parts.push(format!("{}: {}{more}", file_counts(summary), summary.names.joined()));
    }
    parts.extend(untracked(&summary.untracked));
    parts.join("; ")
}

/// As `1 moved: app -> backend`.
fn moves(summary: &Summary) -> String {
    let describe = |Move { from, to }: &Move| truncate_chars(&format!("{from} -> {to}"), 320);
    let more = if summary.moved > summary.moves.len() as u64 { ", …" } else { "" };
    let first = summary.moves.iter().map(describe).collect::<Vec<_>>().join(", ");
    format!("{} moved: {first}{more}", summary.moved)
}

/// As `run_bash: make`, with at most `max_chars` of the command or path.
pub fn call(call: &CallInfo, max_chars: usize) -> String {
    let subject = truncate_chars(call.subject.trim(), max_chars);
    let colon = if subject.is_empty() { "" } else { ": " };
    format!("{}{colon}{}", OneLine(call.tool.as_bytes()), OneLine(subject.as_bytes()))
}

/// As `claude-code agent-4f0k2m9`.
pub fn agent(Agent { id, client }: &Agent) -> String {
    format!("{} {}", OneLine(client.as_bytes()), OneLine(id.as_bytes()))
}

/// Who made a change, and who else may have had a part in it. `max_chars` is as in [`call`].
pub fn origin(origin: &Origin, max_chars: usize) -> String {
    let jobs = OneLine(origin.jobs.join(", ").as_bytes()).to_string();
    let mut text = match &origin.cause {
        None if jobs.is_empty() => return "made from outside".into(),
        None => return format!("made between calls, while {jobs} ran"),
        Some(cause) => call(cause, max_chars),
    };
    text.push_str(match origin.uncertainty {
        Some(Uncertainty::Interrupted) => " (interrupted; may hold later changes from outside)",
        Some(Uncertainty::Unscanned) => " (ran uncovered; may hold earlier changes from outside)",
        Some(Uncertainty::Unrecorded) => " (not recorded; may be incomplete, or hold later changes from outside)",
        None => "",
    });
    if let Some(job) = &origin.as_job {
        text.push_str(&format!(" (as {})", OneLine(job.as_bytes())));
    }
    if let [first, rest @ ..] = &origin.alongside[..] {
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        text.push_str(&format!(" (at the same time as {}{more})", call(first, 40)));
    }
    if !jobs.is_empty() {
        text.push_str(&format!(" (while {jobs} ran)"));
    }
    text
}
