//! The list of changes: short for a tool, and in columns for a terminal.

use std::collections::HashSet;

use super::{
    git,
    notices::{agent, change_summary, counts, notes, origin, untracked},
    snapshots,
    styled::{Rendered, Style, StyledText},
};
use crate::{
    history::{Change, Timeline, UndoState, UntrackedPaths},
    text::escape::{OneLine, truncate_chars},
    writers::{CallInfo, Prompt},
};

fn undo_label(state: UndoState) -> &'static str {
    match state {
        UndoState::Standing => "",
        UndoState::PartlyUndone => " (partly undone)",
        UndoState::Undone => " (undone)",
    }
}

/// Gives the words that name a change's agent, if `changes` are by more than one.
fn agent_labels(changes: &[(Change, UndoState)]) -> impl Fn(&Change) -> String + use<> {
    let agents: HashSet<_> = changes.iter().filter_map(|(change, _)| Some(&change.origin.agent()?.id)).collect();
    let has_several = agents.len() > 1;
    move |change| match change.origin.agent() {
        Some(own) if has_several => format!(" (by {})", agent(own)),
        _ => String::new(),
    }
}

/// Finds where a list of calls goes on to those of another prompt.
#[derive(Default)]
pub struct PromptGroups<'a>(Option<&'a Prompt>);

impl<'a> PromptGroups<'a> {
    /// The heading that belongs above `call`, with `max_chars` of its prompt. What the person did starts no group.
    pub fn heading(&mut self, call: Option<&'a CallInfo>, max_chars: usize) -> Option<String> {
        let prompt = call.filter(|call| call.agent.is_some())?.prompt.as_ref();
        if std::mem::replace(&mut self.0, prompt) == prompt {
            return None;
        }
        let Some(prompt) = prompt else { return Some("No prompt:".to_owned()) };
        let words = prompt.text.split_whitespace().collect::<Vec<_>>().join(" ");
        Some(format!("Prompt: {}", OneLine(truncate_chars(&words, max_chars).as_bytes())))
    }
}

pub fn list(timeline: &Timeline) -> Rendered {
    let (mut text, mut groups) = (StyledText::default(), PromptGroups::default());
    let agent_label = agent_labels(&timeline.changes);
    for (change, state) in &timeline.changes {
        if let Some(heading) = groups.heading(change.origin.cause.as_ref(), 160) {
            text.push_line(Style::Plain, &heading);
        }
        let (agent, undone) = (agent_label(change), undo_label(*state));
        text.push_line(
            Style::Plain,
            &format!("{}  {}  {}{agent}{undone}", change.id, change.time, origin(&change.origin, 160)),
        );
        let summary = change_summary(change);
        text.push_line(Style::Plain, &format!("  {}", if summary.is_empty() { "no file changed" } else { &summary }));
    }
    if text.is_empty() {
        text.push(Style::Plain, "No changes.");
    }
    let mut notes = notes(&timeline.notices);
    if timeline.has_more {
        notes.push(format!("the newest {}; pass paths to find older changes to those", timeline.changes.len()));
    }
    Rendered { text, notes }
}

pub fn table(Timeline { changes, has_more, reviewed, snapshots, notices }: &Timeline) -> Rendered {
    let counts: Vec<_> = changes.iter().map(|(change, _)| counts(&change.summary)).collect();
    let extents: Vec<_> = snapshots.iter().map(snapshots::extent).collect();
    let width = counts.iter().chain(&extents).map(String::len).max().unwrap_or(0);
    let start_row = |text: &mut StyledText, id: &str, time: String, amount: &str, what: String| {
        text.push_line(Style::Id, &format!("{id:14}"));
        text.push(Style::Faint, &format!("  {time}"));
        text.push(Style::Plain, &format!("  {amount:width$}  {what}"));
    };
    let end_row = |text: &mut StyledText, paths: &UntrackedPaths| {
        for phrase in untracked(paths) {
            text.push_line(Style::Removed, &format!("{:16}{phrase}", ""));
        }
    };
    let (mut text, mut groups) = (StyledText::default(), PromptGroups::default());
    let agent_label = agent_labels(changes);
    let first_accepted = changes.iter().position(|(change, _)| change.serial <= *reviewed);
    for (at, ((change, state), counts)) in changes.iter().zip(&counts).enumerate() {
        if first_accepted == Some(at) {
            text.push_line(Style::Faint, "Accepted:");
        }
        if let Some(heading) = groups.heading(change.origin.cause.as_ref(), 200) {
            text.push_line(Style::Strong, &heading);
        }
        start_row(&mut text, &change.id, change.time.to_string(), counts, origin(&change.origin, 200));
        text.push(Style::Faint, &(agent_label(change) + undo_label(*state)));
        if !change.git_summary.is_empty() {
            text.push_line(Style::Plain, &format!("{:16}{}", "", git::summary(&change.git_summary)));
        }
        end_row(&mut text, &change.summary.untracked);
    }
    if changes.is_empty() {
        text.push(Style::Plain, "No changes.");
    }
    if !snapshots.is_empty() {
        text.push_line(Style::Plain, "");
    }
    for (snapshot, extent) in snapshots.iter().zip(&extents).rev() {
        start_row(&mut text, &snapshot.id, snapshot.time.to_string(), extent, snapshots::title(snapshot));
        end_row(&mut text, &snapshot.untracked);
    }
    let mut notes = notes(notices);
    if *has_more {
        notes.push("there are older changes; --limit lists more".to_owned());
    }
    Rendered { text, notes }
}
