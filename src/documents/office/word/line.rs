//! A paragraph's text in pieces. Word splits a run anywhere, so neighbours that look alike are marked as one.

use crate::documents::office::{hidden, linked};

/// What of a run's format changes its meaning.
#[derive(Clone, Default, PartialEq)]
pub struct Look {
    /// `^` or `_`.
    pub script: Option<char>,
    pub is_struck: bool,
    pub is_hidden: bool,
    /// It is what an empty field of a form shows.
    pub is_placeholder: bool,
    pub address: Option<String>,
}

#[derive(Default)]
pub struct Line(Vec<(Look, String)>);

impl Line {
    pub fn push(&mut self, look: &Look, text: &str) {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some((last, joined)) if last == look => joined.push_str(text),
            _ => self.0.push((look.clone(), text.to_owned())),
        }
    }

    pub fn finish(self) -> String {
        let mut line = String::new();
        for link in self.0.chunk_by(|one, next| one.0.address == next.0.address) {
            let next_texts = link.iter().skip(1).map(|(_, text)| text.as_str()).chain([""]);
            let text: String =
                link.iter().zip(next_texts).map(|((look, text), next)| marked(look, text, next)).collect();
            line += &link[0].0.address.as_ref().map_or_else(|| text.clone(), |address| linked(&text, address));
        }
        line
    }
}

fn marked(look: &Look, text: &str, next: &str) -> String {
    if text.trim().is_empty() {
        return text.to_owned();
    }
    let has_plain_end = !next.starts_with(char::is_alphanumeric) && !text.trim_end().contains(' ');
    let mut text = match look.script {
        Some(sign) if has_plain_end => format!("{sign}{text}"),
        Some(sign) => format!("{sign}({text})"),
        None => text.to_owned(),
    };
    if look.is_struck {
        text = format!("~~{text}~~");
    }
    if look.is_placeholder {
        text = format!("[not filled in: {text}]");
    }
    if look.is_hidden { hidden(&text) } else { text }
}
