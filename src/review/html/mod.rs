//! The page's HTML, from what is masked. `maud` escapes every value; only our own style sheet and script go in unescaped.

pub mod commits;
mod decisions;
pub mod diff;
pub mod files;
pub mod shell;
pub mod timeline;
mod widgets;
mod work;

use files::CardList;
use maud::{Markup, html};
pub use widgets::MAX_COMMAND_CHARS;
use widgets::{action_button, line_counts};

use super::{
    model::{Offer, Overview, Toast},
    request::Action,
    reviewer::SINCE_LAST_REVIEW,
};
use crate::{guard::secrets::Masked, render::units::count};

/// The files of one piece, and with the first piece all the rest. The script moves each part's children into the
/// element that the part names.
pub fn overview(overview: &Masked<Overview>) -> Markup {
    let list = if overview.is_read_only { CardList::ReadOnly } else { CardList::Droppable };
    html! {
        @if overview.first_index == 0 {
            div data-into="summary" { (summary(overview)) }
            div data-into="verdict" { (verdict(overview)) }
            div data-into="work" { (work::commands(&overview.work)) }
            div data-into="comments" { (work::comments(&overview.comments)) }
            div data-into="decisions" { (decisions::list(&overview.decisions)) }
            div data-into="commits" { (commits::list(&overview.commits, overview.can_commit)) }
            ol data-into="timeline" { (timeline::entries(&overview.timeline)) }
        }
        ul data-into="tree" { (files::tree(overview)) }
        div data-into="files" {
            @if overview.first_index == 0 && overview.files.is_empty() && overview.counted.is_empty() { (nothing_to_review(overview)) }
            @for (index, file) in (overview.first_index..).zip(&overview.files) {
                @if index == overview.own_files {
                    div #apart.apart {
                        h2 { "Changed beside a job" }
                        p.faint { "These changed between calls while a job ran, so they may be yours. Drop all leaves them alone." }
                    }
                }
                (files::card(file, list))
            }
            @if !overview.counted.is_empty() {
                div.apart {
                    h2 { "Ignored by git" }
                    p.faint { "Drop all takes these back too. The timeline has their diffs." }
                    @for line in &overview.counted { p { code { (line) } } }
                }
            }
        }
    }
}

fn summary(overview: &Overview) -> Markup {
    html! {
        h1 { (overview.project) }
        span.faint {
            (count(overview.own_files as u64, "file")) " changed by " (count(overview.changes as u64, "call"))
            @if overview.since == SINCE_LAST_REVIEW { " since the last review" } @else { " since " (overview.since) }
        }
        (line_counts(overview.own_counts))
        @if overview.agents.len() > 1 || overview.agent.is_some() {
            select.agents aria-label="Whose changes to show" {
                option value="" { "All agents" }
                @for (id, label) in &overview.agents {
                    option value=(id) selected[overview.agent.as_ref() == Some(id)] { (label) }
                }
            }
        }
    }
}

fn verdict(overview: &Overview) -> Markup {
    html! {
        @if !overview.is_read_only { button #comment data-do="comment" aria-label="Comment on the whole" { "Comment" } }
        @if !overview.is_read_only && (overview.changes > 0 || !overview.files.is_empty()) {
            span #drop-all { (action_button("drop", &Action::DropAll, "Drop all", "changes of this run")) }
            @if overview.agent.is_none() {
                span #accept { (action_button("primary", &Action::Accept, "Accept", "all that is left, and end the review")) }
            }
            @if overview.can_commit { span #open-commit { (commits::open_button("primary")) } }
        }
    }
}

fn nothing_to_review(overview: &Overview) -> Markup {
    html! {
        div.nothing {
            @if !overview.commits.is_empty() {
                h2 { "The work is in the commits above" }
                p { "The files that are checked out have none of it." }
            } @else if overview.changes > 0 {
                h2 { "The files are as they were" }
                p { "The timeline has the calls of this run. Accept to start the next review from here." }
            } @else if !overview.decisions.is_empty() {
                h2 { "No file has changed" }
            } @else {
                h2 { "Nothing to review" }
                p { "Give the agent a task in this folder. What it changes appears here as it works." }
                @if overview.timeline.entries.is_empty() {
                    p { "No client yet? " code { "agent-workspace-mcp install" } " connects one." }
                }
            }
        }
    }
}

pub fn toast(toast: &Masked<Toast>) -> Markup {
    html! {
        div.failed[toast.is_failure] {
            p { (toast.text) }
            @match &toast.offer {
                Some(Offer::Undo(id)) => (action_button("undo", &Action::Undo { id: id.clone() }, "Undo", "that")),
                Some(Offer::UndoOrCommit(id)) => {
                    (action_button("undo", &Action::Undo { id: id.clone() }, "Undo", "that")) (commits::open_button("primary"))
                }
                Some(Offer::Labelled(label, action)) => (action_button("", action, label, "as described")),
                Some(Offer::Redo(id)) => (action_button("", &Action::Undo { id: id.clone() }, "Redo", "that")),
                Some(Offer::Confirm(action)) => (action_button("drop", action, "Drop anyway", "as described")),
                Some(Offer::Rest(action)) => (action_button("drop", action, "Drop the rest", "and leave these")),
                None => {}
            }
            button.plain data-do="dismiss" aria-label="Dismiss" { "✕" }
        }
    }
}
