//! The list of changes as JSON. `docs/review.md` names the fields.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    git::describe_move,
    notices::{diff_kind, notes, untracked},
};
use crate::history::{
    Change, CommandList, CommandRecord, DiffReport, History, HistoryError, PathSelection, Snapshot, Timeline,
    Uncertainty, UndoState,
};

/// Each change comes with those of its files that `selection` holds. Up to `limit` commands follow; with a selection,
/// only those of the listed changes.
pub fn timeline(
    history: &History,
    timeline: &Timeline,
    selection: &PathSelection,
    limit: usize,
) -> Result<Value, HistoryError> {
    let mut changes = Vec::new();
    for (each, state) in &timeline.changes {
        let report = match history.diff(&each.id, selection) {
            Err(HistoryError::Damaged | HistoryError::NoSuchChange(_)) => None,
            report => Some(report?),
        };
        changes.push(change(each, *state, each.serial <= timeline.reviewed, report.as_ref()));
    }
    let listed: HashSet<_> =
        timeline.changes.iter().filter_map(|(it, _)| Some(it.origin.cause.as_ref()?.token)).collect();
    let CommandList { commands, has_more } =
        history.commands(limit, |each| selection.is_everything() || listed.contains(&each.call.token));
    let change_ids = history.changes_of_calls()?;
    Ok(json!({
        "changes": changes,
        "has_more": timeline.has_more,
        "commands": commands.iter().map(|each| command(each, change_ids.get(&each.call.token))).collect::<Value>(),
        "has_more_commands": has_more,
        "snapshots": timeline.snapshots.iter().rev().map(snapshot).collect::<Value>(),
        "notes": notes(&timeline.notices),
    }))
}

/// The same shape, for a folder without a store.
pub fn no_history(note: &str) -> Value {
    json!({"changes": [], "has_more": false, "commands": [], "has_more_commands": false, "snapshots": [], "notes": [note]})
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
        "prompt": cause.and_then(|cause| cause.prompt.as_ref()),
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

pub fn command(command: &CommandRecord, change_id: Option<&String>) -> Value {
    let agent = command.call.agent.as_ref();
    json!({
        "command": command.call.subject,
        "exit_code": command.exit_code,
        "state": <&str>::from(command.ending),
        "output_tail": command.output_tail,
        "time": format!("{:.0}", command.started()),
        "duration_ms": command.duration_ms,
        "tool": command.call.tool,
        "job": command.job,
        "agent": agent.map(|agent| &agent.id),
        "client": agent.map(|agent| &agent.client),
        "prompt": command.call.prompt,
        "change": change_id,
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
