//! One secret, and the marker that stands for it.

pub const MARKER_START: &str = "[secret:";
const MAX_NAME_BYTES: usize = 64;

/// A text to mask. It has no line break, so that no page, hunk or search line ever splits one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SecretValue {
    /// Only of letters, digits, `_`, `.` and `-`.
    pub name: String,
    pub value: String,
    /// How many of the first bytes are only a label, such as `DB_PASS=`. A password that could be a word of the source
    /// is masked only behind its label.
    pub label_bytes: usize,
    /// Whether commands may be unable to read it. No part of such a value is masked, or an agent could find the rest
    /// out letter by letter, from which guesses come back as markers.
    pub is_withheld: bool,
}

impl SecretValue {
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: marker_name(name), value: value.to_owned(), label_bytes: 0, is_withheld: false }
    }

    /// A marker that was copied to a secret file is none: masking it would rename the value that it stands for.
    pub fn is_maskable(&self) -> bool {
        let has_secret_part = self.value.get(self.label_bytes..).is_some_and(|part| !part.is_empty());
        is_name(&self.name)
            && has_secret_part
            && !self.value.contains(['\n', '\r'])
            && !self.value.contains(MARKER_START)
    }
}

pub fn marker_name(name: &str) -> String {
    name.chars().take(MAX_NAME_BYTES).map(|each| if is_name_char(each) { each } else { '_' }).collect()
}

/// Whether `text` can be the name in a marker.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.len() <= 2 * MAX_NAME_BYTES && text.chars().all(is_name_char)
}

pub fn is_name_char(each: char) -> bool {
    each.is_ascii_alphanumeric() || matches!(each, '_' | '.' | '-')
}
