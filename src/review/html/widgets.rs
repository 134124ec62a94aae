//! Small parts that the lists share.

use maud::{Markup, html};
use serde::Serialize;

use crate::{
    render::compared::LineCounts,
    review::request::Action,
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
    let start = truncate_chars(text.trim(), MAX_COMMAND_CHARS);
    let lines: Vec<_> = start.lines().map(|line| spell_out(line.as_bytes(), Scrutiny::Reading)).collect();
    html! { code { (lines.join("\n")) } }
}
