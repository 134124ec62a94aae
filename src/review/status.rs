//! The state of the work in a few facts, for a terminal or a script.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    model::Decision,
    reviewer::{ReviewCache, Reviewer, SINCE_LAST_REVIEW},
};
use crate::{
    error::Result,
    guard::secrets::Secrets,
    history::{CommandRecord, History},
    messages::{self, Messages},
    render::{self, Style, StyledText, commands, compared::LineCounts, notices, units::count},
    settings::Settings,
    text::escape::{OneLine, truncate_chars},
    writers::Agent,
};

/// Among so many, the last one that has ended is looked for.
const MAX_COMMANDS: usize = 100;
const MAX_TEXT_CHARS: usize = 100;

#[derive(Default)]
pub struct Status {
    agents: Vec<Agent>,
    /// Jobs, and commands that have run for a while. Each with its change.
    running: Vec<(CommandRecord, Option<String>)>,
    last_command: Option<(CommandRecord, Option<String>)>,
    /// How many files have changed since the last command.
    changed_since: usize,
    changes: usize,
    files: usize,
    lines: LineCounts,
    awaited: Vec<Decision>,
    waiting_comments: usize,
}

impl Status {
    /// Makes no state folder, and no store.
    pub fn read(settings: &Settings, history: &History, secrets: &Secrets) -> Result<Self> {
        let workspace: &Arc<_> = history.workspace();
        let (state, cache) = (workspace.state(), &ReviewCache::default());
        if !state.path().exists() {
            return Ok(Self::default());
        }
        let reviewer = Reviewer { settings, workspace, history, secrets, cache, since: SINCE_LAST_REVIEW, agent: None };
        let comments = messages::comments(&Messages(state).after(0));
        let mut status = Self {
            agents: history.writers().named_agents(),
            waiting_comments: comments.iter().filter(|comment| comment.is_waiting()).count(),
            ..Self::default()
        };
        if History::last_written(state.path()).is_none() {
            return Ok(Self { awaited: reviewer.awaited(Timestamp::UNIX_EPOCH)?, ..status });
        }
        let (net, change_ids) = (reviewer.net_change()?, history.changes_of_calls()?);
        (status.changes, status.files, status.lines) = (net.run.changes, net.report.files.len(), net.own_counts());
        status.awaited = reviewer.awaited(net.run.start)?;
        for command in history.commands(MAX_COMMANDS, |_| true).commands {
            let change = change_ids.get(&command.call.token).cloned();
            if command.is_running() {
                status.running.push((command, change));
            } else if status.last_command.is_none() {
                status.changed_since = reviewer.sources_changed_since(&command)?.len();
                status.last_command = Some((command, change));
            }
        }
        Ok(status)
    }

    pub fn json(&self) -> Value {
        let command =
            |(record, change): &(CommandRecord, Option<String>)| render::json::command(record, change.as_ref());
        let (mut held, mut hosts) = (Vec::new(), Vec::new());
        for decision in &self.awaited {
            match decision {
                Decision::Held { id, files, .. } => {
                    let paths: Vec<_> = files.iter().map(|file| file.header.path.to_string()).collect();
                    held.push(json!({"id": id, "paths": paths}));
                }
                Decision::RefusedHost(host) => hosts.push(host),
                _ => {}
            }
        }
        json!({
            "agents": self.agents.iter().map(|agent| json!({"id": agent.id, "client": agent.client})).collect::<Value>(),
            "jobs": self.running.iter().map(command).collect::<Value>(),
            "last_command": self.last_command.as_ref().map(command),
            "files_changed_since": self.changed_since,
            "run": {"changes": self.changes, "files": self.files, "added": self.lines.added, "removed": self.lines.removed},
            "waiting": {"held": held, "refused_hosts": hosts},
            "unsent_comments": self.waiting_comments,
        })
    }

    pub fn text(&self) -> StyledText {
        let mut text = StyledText::default();
        let mut row = |label: &str, style, content: &str| {
            text.push_line(Style::Faint, &format!("{label:14}"));
            text.push(style, content);
        };
        let agents: Vec<_> = self.agents.iter().map(notices::agent).collect();
        row("Agents", Style::Plain, &if agents.is_empty() { "none connected".to_owned() } else { agents.join(", ") });
        for (command, _) in &self.running {
            let job = command.job.as_ref().map(|job| format!(" ({})", OneLine(job.as_bytes()))).unwrap_or_default();
            row("Running", Style::Plain, &format!("{}{job}", commands::text(command, MAX_TEXT_CHARS)));
        }
        if let Some((command, _)) = &self.last_command {
            let style = if command.exit_code == Some(0) { Style::Added } else { Style::Removed };
            let (start, ending) = (commands::text(command, MAX_TEXT_CHARS), commands::ending(command));
            row("Last command", style, &format!("{start}  ({ending})"));
            let last_line = truncate_chars(commands::last_line(command), MAX_TEXT_CHARS);
            if !last_line.is_empty() {
                row("", Style::Plain, &last_line);
            }
            if self.changed_since > 0 {
                row("", Style::Strong, &format!("{} changed since", count(self.changed_since as u64, "file")));
            }
        }
        let (files, changes) = (count(self.files as u64, "file"), count(self.changes as u64, "call"));
        let run = format!("{files} changed by {changes}, +{} -{}", self.lines.added, self.lines.removed);
        row("To review", Style::Plain, if self.changes == 0 { "nothing" } else { &run });
        for decision in &self.awaited {
            let way_on = match decision {
                Decision::Held { id, .. } => format!("; see `approve`, then `approve {id}`"),
                _ if decision.needs_answer() => "; see `allow`".to_owned(),
                _ => String::new(),
            };
            row("Waits for you", Style::Strong, &format!("{}{way_on}", decision.headline().unwrap_or_default()));
        }
        if self.waiting_comments > 0 {
            let comments = count(self.waiting_comments as u64, "comment");
            row("Not sent yet", Style::Plain, &format!("{comments}, for the agent's next result"));
        }
        text
    }
}
