//! What needs a decision, shown above the list of files.

use maud::{Markup, html};

use super::{
    files::{self, CardList},
    widgets::{action_button, command, id_for},
};
use crate::review::{model::Decision, request::Action};

const MAX_NAMES: usize = 30;

pub(super) fn list(decisions: &[Decision]) -> Markup {
    let waits = decisions.iter().any(Decision::needs_answer);
    html! {
        @if !decisions.is_empty() { h2 { (if waits { "Needs your decision" } else { "Before you accept" }) } }
        @for decision in decisions { div.decision id=(id_for(decision)) { (row(decision)) } }
    }
}

fn row(decision: &Decision) -> Markup {
    let line = |kind: &str, text: Markup, buttons: Markup| html! { div { span.kind { (kind) } span.grow { (text) } (buttons) } };
    match decision {
        Decision::Held { id, time, cause, files } => {
            let buttons = html! {
                (action_button("drop", &Action::Discard { id: id.clone() }, "Discard", id))
                (action_button("primary", &Action::Approve { id: id.clone() }, "Approve", id))
            };
            html! {
                (line("Held", html! { "This would run by itself. It came from " (command(cause)) span.faint { " · " time datetime=(time) {} } }, buttons))
                @for file in files { (files::card(file, CardList::Held(id))) }
            }
        }
        Decision::RefusedHost(host) if !decision.needs_answer() => {
            let text = html! { "A command tried to reach " code { (host) } ", whose name holds a secret" };
            line("Refused", text, html! {})
        }
        Decision::RefusedHost(host) => {
            let button = action_button("", &Action::Allow { host: host.clone() }, "Allow", host);
            line("Refused", html! { "A command tried to reach " code { (host) } }, button)
        }
        Decision::ContactedHosts(hosts) => line("Contacted", names(hosts), html! {}),
        Decision::RunsByItself(paths) => line("Runs by itself", names(paths), html! {}),
        Decision::GitMoves(moves) => line("Git", names(moves), html! {}),
        Decision::NotCovered(text) => line("No undo", html! { (text) }, html! {}),
    }
}

fn names(names: &[String]) -> Markup {
    html! {
        @for (index, name) in names.iter().take(MAX_NAMES).enumerate() { @if index > 0 { " " } code.chip { (name) } }
        @if names.len() > MAX_NAMES { " and " (names.len() - MAX_NAMES) " more" }
    }
}
