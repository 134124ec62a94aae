//! The changes and commands one by one, newest first.

use maud::{Markup, html};

use super::{
    files::{self, CardList},
    widgets::{action_button, command, details_button, ending_badge, id_for, spelt_out},
};
use crate::{
    guard::secrets::Masked,
    review::{
        model::{ChangeDetails, TimelineEntry, TimelinePiece},
        request::Action,
    },
    text::escape::truncate_chars,
};

const MAX_LINE_CHARS: usize = 200;

pub(super) fn entries(piece: &TimelinePiece) -> Markup {
    html! {
        @for each in &piece.entries { (entry(each, piece.is_read_only)) }
        @match piece.next {
            Some(from) => li.older data-from=(from) { button data-do="older" { "Show older ones" } },
            None if piece.entries.is_empty() => li.nothing { "No call has run or changed anything yet." },
            None => {}
        }
    }
}

/// A piece after the first.
pub fn older(piece: &Masked<TimelinePiece>) -> Markup {
    html! { @if !piece.entries.is_empty() || piece.next.is_some() { (entries(piece)) } }
}

fn entry(entry: &TimelineEntry, is_read_only: bool) -> Markup {
    let card = entry.command.as_ref();
    html! {
        @if let Some(heading) = &entry.heading { li.prompt id={ (id_for(entry)) "-prompt" } { h3 { (heading) } } }
        li.call.muted[entry.tool.is_none() || entry.state.is_some() || entry.is_reviewed].quiet[entry.id.is_none()] id=(id_for(entry)) {
            div {
                (details_button(entry.id.as_ref(), card))
                div.grow {
                    p { @if let Some(tool) = &entry.tool { strong { (tool) } " " (command(&entry.subject)) } @else { (entry.subject) } }
                    @if let Some(card) = card.filter(|card| !card.last_line.is_empty()) {
                        p.last-line { (spelt_out(&truncate_chars(&card.last_line, MAX_LINE_CHARS))) }
                    }
                    p.faint {
                        time datetime=(entry.time) {} " · " (entry.author)
                        @if let Some(card) = card {
                            @if !card.is_running { " · " (card.duration) }
                            @if let Some(job) = &card.job { " · " code { (job) } }
                        }
                        @if let Some(id) = &entry.id { " · " code { (id) } " · " (entry.summary) }
                    }
                }
                @match (card, entry.exit_code) {
                    (Some(card), _) => (ending_badge(card)),
                    (None, Some(code)) => span.badge.good[code == 0].bad[code != 0] { "exit " (code) },
                    (None, None) => {}
                }
                @if let Some(state) = entry.state { span.badge { (state) } }
                @if entry.is_reviewed { span.badge { "reviewed" } }
                @if let Some(id) = &entry.id {
                    @if !is_read_only && entry.tool.is_some() && entry.state.is_none() {
                        (action_button("", &Action::Undo { id: id.clone() }, "Undo", id))
                        (action_button("", &Action::UndoBackTo { id: id.clone() }, "Undo back to here", &format!("({id} included)")))
                    }
                }
            }
            div.call-body {}
        }
    }
}

pub fn call_body(details: &Masked<ChangeDetails>, list: CardList) -> Markup {
    let omitted = details.omitted_files;
    html! {
        @match details.output.as_deref().map(str::trim_end) {
            Some("") if details.files.is_empty() => p.faint { "It printed nothing." },
            None | Some("") => {}
            Some(output) => pre.output tabindex="0" aria-label="The end of its output" { (spelt_out(output)) },
        }
        @for moved in &details.git_moves { p { "Git: " (moved) } }
        @for card in &details.files { (files::card(card, list)) }
        @if omitted > 0 { p.faint { "And " (omitted) " more files, which " code { "agent-workspace-mcp diff ID" } " shows." } }
    }
}
