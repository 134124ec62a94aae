//! The list of changes as JSON. `docs/review.md` names the fields.

use serde_json::{Value, json};

use super::{
    git::describe_move,
    notices::{diff_kind, notes, untracked},
};
use crate::history::{
    Change, DiffReport, History, HistoryError, PathSelection, Snapshot, Timeline, Uncertainty, UndoState,
};

/// Each change comes with those of its files that `selection` holds.
pub fn timeline(history: &History, timeline: &Timeline, selection: &PathSelection) -> Result<Value, HistoryError> {
    let mut changes = Vec::new();
    for (each, state) in &timeline.changes {
        let report = match history.diff(&each.id, selection) {
            Err(HistoryError::Damaged | HistoryError::NoSuchChange(_)) => None,
            report => Some(report?),
        };
        changes.push(change(each, *state, each.serial <= timeline.reviewed, report.as_ref()));
    }
    Ok(json!({
        "changes": changes,
        "has_more": timeline.has_more,
        "snapshots": timeline.snapshots.iter().rev().map(snapshot).collect::<Value>(),
        "notes": notes(&timeline.notices),
    }))
}

/// The same shape, for a folder without a store.
pub fn no_history(note: &str) -> Value {
    json!({"changes": [], "has_more": false, "snapshots": [], "notes": [note]})
}

fn change(change: &Change, state: UndoState, is_accepted: bool, report: Option<&DiffReport>) -> Value {
    let (origin, cause) = (&change.origin, change.origin.cause.as_ref());
    let files = report.map(|report| {
        let files = report.files.iter().map(|file| {
            json!({
                "path": file.path.as_path().to_string_lossy(),
                "kind": if file.is_only_moved() { "moved" } else { diff_kind(file.kind()) },
                "moved_from": file.moved_from.as_ref().map(|old| old.as_path().to_string_lossy()),
            })
        });
        files.collect::<Value>()
    });
    json!({
        "id": change.id,
        "time": change.time.to_string(),
        "tool": cause.map(|cause| &cause.tool),
        "subject": cause.map(|cause| &cause.subject),
        "exit_code": change.exit_code,
        "agent": origin.agent().map(|agent| &agent.id),
        "client": origin.agent().map(|agent| &agent.client),
        "jobs": origin.as_job.iter().chain(&origin.jobs).collect::<Vec<_>>(),
        "uncertain": origin.uncertainty.map(|uncertainty| match uncertainty {
            Uncertainty::Interrupted => "interrupted",
            Uncertainty::Unscanned => "ran_uncovered",
            Uncertainty::Unrecorded => "not_recorded",
        }),
        "state": match state {
            UndoState::Standing => "standing",
            UndoState::PartlyUndone => "partly_undone",
            UndoState::Undone => "undone",
        },
        "accepted": is_accepted,
        "files": files,
        "git": report.map(|report| report.git.iter().map(describe_move).collect::<Value>()),
        "not_covered": untracked(&change.summary.untracked).collect::<Value>(),
    })
}

fn snapshot(snapshot: &Snapshot) -> Value {
    json!({
        "id": snapshot.id,
        "time": snapshot.time.to_string(),
        "description": snapshot.description,
        "files": snapshot.files,
        "bytes": snapshot.bytes,
        "not_covered": untracked(&snapshot.untracked).collect::<Value>(),
    })
}
