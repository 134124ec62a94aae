//! YAML 1.2, as a stream of events, so that aliases are never expanded and tags mean nothing.

use std::{borrow::Cow, collections::HashSet};

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError};

use super::{Finding, SyntaxError, TOO_DEEP};
use crate::text::lines;

/// How Helm, Jinja and ERB open a tag.
const TEMPLATE_TAGS: [&str; 4] = ["{{", "{%", "{#", "<%"];

pub fn check(text: &str) -> Result<(), Finding> {
    let template = || Finding::unchecked("it looks like a template");
    if text.lines().any(has_tag_for_a_node) {
        return Err(template());
    }
    match repeated_keys(text) {
        Ok(lines) => Finding::repeated_keys(lines.into_iter()),
        Err(error) if *error.kind() == ErrorKind::RecursionLimitExceeded => Err(Finding::unchecked(TOO_DEEP)),
        Err(error) => {
            let offset = error.marker().byte_offset();
            let offset = offset.unwrap_or_else(|| lines::forward(text, 0, error.marker().line().saturating_sub(1)));
            let error = SyntaxError::at(text, offset, error.info());
            // `${{ }}` belongs to GitHub Actions, whose files are plain YAML.
            let line = error.excerpt.replace("${{", "");
            Err(if TEMPLATE_TAGS.iter().any(|tag| line.contains(tag)) { template() } else { Finding::Invalid(error) })
        }
    }
}

/// A tag inside a string, as Ansible writes them, leaves a file plain YAML. One in place of a key or a value does not.
fn has_tag_for_a_node(line: &str) -> bool {
    let line = line.trim_start_matches([' ', '-']);
    let value = line.split_once(": ").filter(|(key, _)| !key.contains(['#', '"', '\''])).map_or("", |(_, value)| value);
    TEMPLATE_TAGS.iter().any(|tag| line.starts_with(tag) || value.trim_start().starts_with(tag))
}

/// An open mapping: its keys so far, each with whether it may be something other than a string.
#[derive(Default)]
struct Mapping<'a> {
    keys: HashSet<(Cow<'a, str>, bool)>,
    is_at_value: bool,
}

/// Parses all of `text`, and gives the line of each key that its mapping already has.
fn repeated_keys(text: &str) -> Result<Vec<usize>, ScanError> {
    let mut open: Vec<Option<Mapping<'_>>> = Vec::new();
    let mut repeated = Vec::new();
    for event in Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }) {
        let (event, span) = event?;
        if event.is_node()
            && let Some(Some(mapping)) = open.last_mut()
        {
            if let Event::Scalar { value, style, .. } = &event
                && !mapping.is_at_value
                && value != "<<"
            {
                let is_typed = matches!(style, ScalarStyle::Plain { .. }) && !value.starts_with(char::is_alphabetic);
                if !mapping.keys.insert((value.clone(), is_typed)) {
                    repeated.push(span.start.line());
                }
            }
            mapping.is_at_value = !mapping.is_at_value;
        }
        match event {
            Event::MappingStart { .. } => open.push(Some(Mapping::default())),
            Event::SequenceStart { .. } => open.push(None),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
            }
            _ => {}
        }
    }
    Ok(repeated)
}
