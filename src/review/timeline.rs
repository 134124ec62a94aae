//! Changes and commands as one list, newest first.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
};

use jiff::Timestamp;

use super::{
    html::MAX_COMMAND_CHARS,
    model::{CommandCard, TimelineEntry, TimelinePiece},
    reviewer::Reviewer,
};
use crate::{
    error::Result,
    history::{Change, CommandEnding, CommandList, CommandRecord, PathSelection, UndoState},
    render::{commands, notices, timeline::PromptGroups},
    writers::Agent,
};

const MAX_PIECE_ENTRIES: usize = 150;

/// What one piece of the timeline was made from.
pub struct Recent {
    pub piece: TimelinePiece,
    /// Each id with its label.
    pub agents: Vec<(String, String)>,
    /// Those of the agent that is shown, newest first.
    pub commands: Vec<CommandRecord>,
}

impl Reviewer<'_> {
    /// The entries from the index `from` on.
    pub fn timeline(&self, from: usize) -> Result<Recent> {
        let (end, authors) = (from.saturating_add(MAX_PIECE_ENTRIES), self.authors());
        let listed = self.history.list(&PathSelection::default(), end)?;
        let is_shown = |command: &CommandRecord| {
            self.agent.is_none_or(|id| command.call.agent.as_ref().is_some_and(|agent| agent.id == id))
        };
        let CommandList { commands, has_more } = self.history.commands(end, is_shown);
        let by_token: HashMap<_, _> = commands.iter().map(|command| (command.call.token, command)).collect();

        // Each with its place: a command that changed nothing follows the change that was newest at its start.
        let (mut entries, mut with_change) = (Vec::new(), HashSet::new());
        for (change, state) in listed.changes.iter().filter(|(change, _)| authors.include(change)) {
            let command = change.origin.cause.as_ref().and_then(|cause| by_token.get(&cause.token).copied());
            with_change.extend(command.map(|command| command.call.token));
            let entry = of_change(change, *state, command, listed.reviewed);
            entries.push(((change.serial, 0), change.origin.cause.as_ref(), entry));
        }
        let oldest_serial = match listed.changes.last() {
            Some((oldest, _)) if listed.has_more => oldest.serial,
            _ => 0,
        };
        for command in &commands {
            if !with_change.contains(&command.call.token) && command.after_serial >= oldest_serial {
                let entry = of_command(command, listed.reviewed);
                entries.push(((command.after_serial, command.started_ms), Some(&command.call), entry));
            }
        }
        entries.sort_by_key(|(place, ..)| Reverse(*place));
        let mut groups = PromptGroups::default();
        for (_, call, entry) in &mut entries {
            entry.heading = groups.heading(*call, usize::MAX);
        }

        let has_older = listed.has_more || has_more || entries.len() > end;
        let piece = TimelinePiece {
            entries: entries.into_iter().take(end).skip(from).map(|(.., entry)| entry).collect(),
            next: if has_older { Some(end) } else { None },
            is_read_only: self.settings.read_only,
        };
        let agents = listed.changes.iter().filter_map(|(change, _)| change.origin.agent());
        let agents = agents.chain(commands.iter().filter_map(|command| command.call.agent.as_ref()));
        let agents: BTreeMap<_, _> = agents.map(|agent| (agent.id.clone(), notices::agent(agent))).collect();
        Ok(Recent { piece, agents: agents.into_iter().collect(), commands })
    }
}

pub fn command_card(command: &CommandRecord) -> CommandCard {
    CommandCard {
        token: format!("{:016x}", command.call.token),
        text: command.call.subject.clone(),
        time: command.started(),
        ending: commands::ending(command),
        is_running: command.is_running(),
        has_passed: command.ending == CommandEnding::Exited && command.exit_code == Some(0),
        job: command.job.clone(),
        duration: commands::duration(command.duration_ms),
        last_line: commands::last_line(command).to_owned(),
    }
}

fn of_change(change: &Change, state: UndoState, command: Option<&CommandRecord>, reviewed: u64) -> TimelineEntry {
    let call = change.origin.cause.as_ref();
    TimelineEntry {
        heading: None,
        id: Some(change.id.clone()),
        time: Timestamp::from_second(change.time.seconds()).unwrap_or_default(),
        tool: call.map(|call| call.tool.clone()),
        subject: match (command, call) {
            (Some(command), _) => command.call.subject.clone(),
            (_, Some(call)) => call.subject.clone(),
            _ => notices::origin(&change.origin, MAX_COMMAND_CHARS),
        },
        author: if change.origin.is_by_person() { "you".to_owned() } else { author(change.origin.agent()) },
        command: command.map(command_card),
        exit_code: change.exit_code,
        summary: notices::change_summary(change),
        state: match state {
            UndoState::Standing => None,
            UndoState::PartlyUndone => Some("partly undone"),
            UndoState::Undone => Some("undone"),
        },
        is_reviewed: change.serial <= reviewed,
    }
}

fn of_command(command: &CommandRecord, reviewed: u64) -> TimelineEntry {
    TimelineEntry {
        heading: None,
        id: None,
        time: command.started(),
        tool: Some(command.call.tool.clone()),
        subject: command.call.subject.clone(),
        author: author(command.call.agent.as_ref()),
        command: Some(command_card(command)),
        exit_code: command.exit_code,
        summary: String::new(),
        state: None,
        is_reviewed: command.after_serial < reviewed,
    }
}

fn author(agent: Option<&Agent>) -> String {
    agent.map_or_else(|| "an agent".to_owned(), notices::agent)
}
