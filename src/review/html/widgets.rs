//! Small parts that the lists share.

use maud::{Markup, html};
use serde::Serialize;

use crate::{
    render::compared::LineCounts,
    review::{
        model::CommandCard,
        request::{Action, ViewRequest},
    },
    text::escape::{Scrutiny, spell_out, truncate_chars},
};

pub const MAX_COMMAND_CHARS: usize = 600;

/// What the script sends when the button that carries this is pressed.
pub fn request_json(request: &impl Serialize) -> String {
    serde_json::to_string(request).unwrap_or_default()
}

/// `object` completes the label for a screen reader, which meets many buttons called "Drop".
pub fn action_button(class: &str, action: &Action, label: &str, object: &str) -> Markup {
    html! {
        button class=(class) data-do="act" data-request=(request_json(action)) aria-label={ (label) " " (object) } { (label) }
    }
}

pub fn line_counts(LineCounts { added, removed }: LineCounts) -> Markup {
    html! {
        span.counts role="img" aria-label={ (added) " lines added, " (removed) " removed" } {
            @if added > 0 { span.plus { "+" (added) } }
            @if added > 0 && removed > 0 { " " }
            @if removed > 0 { span.minus { "−" (removed) } }
        }
    }
}

/// An id for an element that the script leaves in place for as long as `content` stays the same.
pub fn id_for(content: &impl std::fmt::Debug) -> String {
    format!("e{}", &blake3::hash(format!("{content:?}").as_bytes()).to_hex()[..16])
}

/// The start of a command, with nothing invisible in it.
pub fn command(text: &str) -> Markup {
    html! { code { (spelt_out(&truncate_chars(text.trim(), MAX_COMMAND_CHARS))) } }
}

pub fn spelt_out(text: &str) -> String {
    text.lines().map(|line| spell_out(line.as_bytes(), Scrutiny::Reading)).collect::<Vec<_>>().join("\n")
}

pub fn ending_badge(card: &CommandCard) -> Markup {
    html! { span.badge.good[card.has_passed].live[card.is_running].bad[!card.has_passed && !card.is_running] { (card.ending) } }
}

/// Unfolds the diff of the change `id`, and the output of a command.
pub fn details_button(id: Option<&String>, command: Option<&CommandCard>) -> Markup {
    let request = ViewRequest::Call { id: id.cloned(), command: command.map(|card| card.token.clone()) };
    let label = match id {
        Some(id) => format!("Diff of {id}"),
        None => format!("Output of {}", truncate_chars(command.map_or("", |card| &card.text), 60)),
    };
    html! { button.plain.chevron data-do="call" data-request=(request_json(&request)) aria-expanded="false" aria-label=(label) {} }
}
