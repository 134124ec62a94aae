//! Snapshots as text.

use super::{
    notices::{notes, untracked},
    styled::{Rendered, Style, StyledText},
    units::{count, size},
};
use crate::{
    history::{Notice, Snapshot},
    text::escape::OneLine,
};

/// The description on one line.
pub(super) fn title(snapshot: &Snapshot) -> String {
    match snapshot.description.as_str() {
        "" => "(no description)".into(),
        description => OneLine(description.as_bytes()).to_string(),
    }
}

/// As `snap-2345678 (2026-01-01T10:00:00Z, before the upgrade)`.
pub(super) fn label(snapshot: &Snapshot) -> String {
    format!("{} ({}, {})", snapshot.id, snapshot.time, title(snapshot))
}

/// As `12 files, 3.4 KiB`.
pub(super) fn extent(snapshot: &Snapshot) -> String {
    format!("{}, {}", count(snapshot.files, "file"), size(snapshot.bytes))
}

pub fn created(snapshot: &Snapshot, notices: &[Notice]) -> Rendered {
    let but = if snapshot.untracked.is_empty() { "" } else { ", without what is named below" };
    let text = format!("Created snapshot {}: {}{but}.", snapshot.id, extent(snapshot));
    let notes = untracked(&snapshot.untracked).chain(notes(notices)).collect();
    Rendered { text: StyledText::new(Style::Plain, &text), notes }
}

pub fn deleted(id: &str, notices: &[Notice]) -> Rendered {
    Rendered { text: StyledText::new(Style::Plain, &format!("Deleted snapshot {id}.")), notes: notes(notices) }
}

/// Oldest first, leaving out the oldest that do not fit in `max_bytes`.
pub fn list(snapshots: &[Snapshot], max_bytes: usize) -> Rendered {
    let line = |snapshot: &Snapshot| {
        let facts = format!("{}  {}  {}  {}", snapshot.id, snapshot.time, title(snapshot), extent(snapshot));
        std::iter::once(facts).chain(untracked(&snapshot.untracked)).collect::<Vec<_>>().join("; ")
    };
    let all: Vec<_> = snapshots.iter().map(line).collect();
    let (mut fitting, mut bytes) = (0, 0);
    for line in all.iter().rev() {
        bytes += line.len() + 1;
        if bytes > max_bytes {
            break;
        }
        fitting += 1;
    }
    let (older, shown) = all.split_at(all.len() - fitting);
    let mut notes = Vec::new();
    if !older.is_empty() {
        notes.push(format!("{} older ones are left out; `agent-workspace-mcp history` lists them all", older.len()));
    }
    let text = if all.is_empty() { "No snapshots.".to_owned() } else { shown.join("\n") };
    Rendered { text: StyledText::new(Style::Plain, &text), notes }
}
