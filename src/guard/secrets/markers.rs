//! Markers that come back from the model: each gets its value again, or is kept from being stored in a key's place.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use serde_json::{Map, Value};

use super::{
    masker::Masker,
    value::{MARKER_START, is_name},
};
use crate::error::Failure;

const MAX_NOTED_MARKERS: usize = 5;

/// Text whose markers have their values again.
#[derive(Debug)]
pub struct Unmasked<'a> {
    pub text: Cow<'a, str>,
    /// The markers that stay as they are, because the file holds no such value.
    pub plain_markers: Vec<String>,
}

/// Each holds the marker's name.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MarkerError {
    #[error("{MARKER_START}{0}] stands for more than one value in this file.")]
    Ambiguous(String),
    #[error("{MARKER_START}{0}] only stands for a secret, and would be stored in its place.")]
    InFile(String),
    #[error("{MARKER_START}{0}] only stands for a secret, and a command would get this text in its place.")]
    InCommand(String),
}

impl From<MarkerError> for Failure {
    fn from(error: MarkerError) -> Self {
        let hint = match error {
            MarkerError::Ambiguous(_) => {
                "Nothing was written. Use search_and_replace, and leave the marker out of old and new."
            }
            MarkerError::InFile(_) => {
                "Nothing was written. A marker keeps its value only in a file that holds it, so copy that file or line \
                 with a command, and then edit the copy."
            }
            MarkerError::InCommand(_) => {
                "Nothing was run. Let the command read the value from its file, as in `. ./.env`. To change that file, \
                 use search_and_replace or write_file, where a marker keeps its value."
            }
        };
        Self::new(error).hint(hint)
    }
}

impl Unmasked<'_> {
    /// What the call's result should say, if anything.
    pub fn note(&self) -> Option<String> {
        let markers = self.plain_markers.join(", ");
        (!markers.is_empty()).then(|| format!("{markers} was taken as plain text: this file does not hold that secret"))
    }
}

impl Masker {
    /// Gives each marker in `text` its value, if `file_text` holds that value already. So a secret stays where it is,
    /// and no edit copies it to another file.
    pub fn unmask<'a>(&self, text: &'a str, file_text: &str) -> Result<Unmasked<'a>, MarkerError> {
        if self.is_empty() || !text.contains(MARKER_START) {
            return Ok(Unmasked { text: text.into(), plain_markers: Vec::new() });
        }
        // `None` for a name that has several values there.
        let mut held: HashMap<Cow<str>, Option<&str>> = HashMap::new();
        for (range, name) in self.find(file_text.as_bytes(), 0..file_text.len()) {
            let value = file_text.get(range);
            let entry = held.entry(name).or_insert(value);
            if *entry != value {
                *entry = None;
            }
        }
        let (mut unmasked, mut plain_markers, mut done) = (String::new(), Vec::new(), 0);
        for (at, name) in markers_in(text) {
            let marker = format!("{MARKER_START}{name}]");
            match held.get(name) {
                Some(Some(value)) => {
                    unmasked.extend([&text[done..at], value]);
                    done = at + marker.len();
                }
                Some(None) => return Err(MarkerError::Ambiguous(name.to_owned())),
                None if plain_markers.len() >= MAX_NOTED_MARKERS || plain_markers.contains(&marker) => {}
                None => plain_markers.push(marker),
            }
        }
        Ok(Unmasked { text: (unmasked + &text[done..]).into(), plain_markers })
    }

    /// Fails if any of a command's arguments, such as its input or a variable, holds the marker of a secret.
    pub fn check_arguments(&self, arguments: &Map<String, Value>) -> Result<(), MarkerError> {
        arguments.values().try_for_each(|argument| match argument {
            Value::String(text) => self.check_command(text),
            Value::Object(inner) => self.check_arguments(inner),
            _ => Ok(()),
        })
    }

    fn check_command(&self, text: &str) -> Result<(), MarkerError> {
        let names: HashSet<&str> = markers_in(text).map(|(_, name)| name).collect();
        match names.into_iter().filter(|name| self.gives_name(name)).min() {
            Some(name) => Err(MarkerError::InCommand(name.to_owned())),
            None => Ok(()),
        }
    }

    /// Fails if a file's content gains the marker of a secret where a program would take it for the secret: anywhere
    /// in a secret file or a private key, and elsewhere as a value.
    pub(super) fn check_content(&self, before: &str, after: &str, is_secret_file: bool) -> Result<(), MarkerError> {
        let is_all_values = is_secret_file || after.contains("PRIVATE KEY-----");
        let is_value = |at: usize| {
            let (line, trimmed) = (&after[..at], after[..at].trim_end_matches(' '));
            line.ends_with(['"', '\'', ':', '/']) || trimmed.ends_with(['=', ':']) || trimmed.ends_with("Bearer")
        };
        let mut checked: HashSet<&str> = markers_in(before).map(|(_, name)| name).collect();
        for (at, name) in markers_in(after) {
            if (is_all_values || is_value(at)) && checked.insert(name) && self.gives_name(name) {
                return Err(MarkerError::InFile(name.to_owned()));
            }
        }
        Ok(())
    }
}

/// Where each marker starts, and its name.
fn markers_in(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices(MARKER_START).filter_map(|(at, _)| {
        let rest = &text[at + MARKER_START.len()..];
        let end = rest.find([']', '['])?;
        if rest[end..].starts_with(']') && is_name(&rest[..end]) { Some((at, &rest[..end])) } else { None }
    })
}

#[cfg(test)]
mod tests {
    use super::{super::masker::tests::masker, *};

    #[test]
    fn a_marker_is_its_value_only_where_that_value_is() {
        let masker = masker(&[("A", "dummy-0001"), ("A", "dummy-0002"), ("B", "dummy-0003")]);
        let unmasked = masker.unmask("[secret:A] [secret:B] [secret:", "x=dummy-0002 dummy-0002").unwrap();
        assert_eq!(unmasked.text, "dummy-0002 [secret:B] [secret:");
        assert_eq!(unmasked.plain_markers, ["[secret:B]"]);
        assert!(masker.unmask("[secret:A]", "dummy-0001 dummy-0002").is_err());
    }

    #[test]
    fn what_was_masked_by_its_shape_or_in_part_comes_back() {
        let masker = masker(&[("A", "dummy-4f9a1c77e2b0")]);
        let text = "https://a:dummy-01@db https://a:dummy-02@db dummy-4f9a1c77e2 dummy-4f9a1c77e2b0";
        let masked = masker.mask(text);
        assert!(!masked.contains("dummy"), "{masked}");
        assert_eq!(masker.unmask(&masked, text).unwrap().text, text);
        assert!(masker.check_command(&masked[..40]).is_err());
    }

    #[test]
    fn a_marker_is_refused_where_it_would_pass_for_the_key() {
        let masker = masker(&[("A", "dummy-0001")]);
        for after in ["KEY=[secret:A]", "key = \"[secret:A]\"", "key: [secret:A]", "db://me:[secret:A]@db"] {
            assert_eq!(masker.check_content("", after, false), Err(MarkerError::InFile("A".into())), "{after}");
            assert_eq!(masker.check_content(after, after, true), Ok(()));
        }
        assert!(masker.check_content("", "[secret:A]", true).is_err());
        assert!(masker.check_content("", "It shows as `[secret:A]`, or KEY=[secret:NAME].", false).is_ok());
        assert!(masker.check_command(r"grep '\[secret:A\]' . ; echo [secret:NAME]").is_ok());
    }
}
