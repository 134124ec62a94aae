//! The changes one by one, newest first.

use maud::{Markup, html};

use super::{
    files::{self, CardList},
    widgets::{action_button, command, id_for, request_json},
};
use crate::{
    guard::secrets::Masked,
    review::{
        model::{ChangeDetails, Overview, TimelineEntry},
        request::{Action, ViewRequest},
    },
};

pub(super) fn entries(overview: &Overview) -> Markup {
    html! {
        @for each in &overview.timeline { (entry(each, overview.is_read_only)) }
        @if overview.timeline.is_empty() { li.nothing { "No call has changed anything yet." } }
        @if overview.has_older_changes { li.nothing { code { "agent-workspace-mcp history -n 1000" } " lists older ones." } }
    }
}

fn entry(entry: &TimelineEntry, is_read_only: bool) -> Markup {
    let id = &entry.id;
    html! {
        li.call.muted[entry.tool.is_none() || entry.state.is_some() || entry.is_reviewed] id=(id_for(entry)) {
            div {
                button.plain.chevron data-do="call" data-request=(request_json(&ViewRequest::Call { id: id.clone() }))
                    aria-expanded="false" aria-label={ "Diff of " (id) } {}
                div.grow {
                    p { @if let Some(tool) = &entry.tool { strong { (tool) } " " (command(&entry.subject)) } @else { (entry.subject) } }
                    p.faint { time datetime=(entry.time) {} " · " (entry.author) " · " code { (id) } " · " (entry.summary) }
                }
                @if let Some(code) = entry.exit_code { span.badge.bad[code != 0] { "exit " (code) } }
                @if let Some(state) = entry.state { span.badge { (state) } }
                @if entry.is_reviewed { span.badge { "reviewed" } }
                @if !is_read_only && entry.tool.is_some() && entry.state.is_none() {
                    (action_button("", &Action::Undo { id: id.clone() }, "Undo", id))
                    (action_button("", &Action::UndoBackTo { id: id.clone() }, "Undo back to here", &format!("({id} included)")))
                }
            }
            div.call-body {}
        }
    }
}

pub fn call_body(details: &Masked<ChangeDetails>, list: CardList) -> Markup {
    let omitted = details.omitted_files;
    html! {
        @for moved in &details.git_moves { p { "Git: " (moved) } }
        @for card in &details.files { (files::card(card, list)) }
        @if omitted > 0 { p.faint { "And " (omitted) " more files, which " code { "agent-workspace-mcp diff ID" } " shows." } }
    }
}
