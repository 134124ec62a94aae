//! The verdict on some data. It fits in one result, however much is wrong.

use std::fmt::{self, Display, Write};

use serde::Serialize;

use crate::limits::MAX_RESULT_BYTES;

const MAX_ERRORS: usize = 100;
const MAX_NOTE_BYTES: usize = 8_000;
/// What is left is for the field names and the notes on what was cut.
const MAX_ERROR_BYTES: usize = MAX_RESULT_BYTES - MAX_NOTE_BYTES - 1_000;

#[derive(Debug, Clone, Serialize)]
pub struct ValidationReport<E> {
    pub valid: bool,
    /// Data rows of a table, or records of JSON Lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    pub error_count: u64,
    pub errors: Vec<E>,
    pub notes: Vec<String>,
    #[serde(skip)]
    error_bytes: usize,
}

impl<E: Serialize> ValidationReport<E> {
    pub(super) fn new() -> Self {
        Self { valid: true, rows: None, error_count: 0, errors: Vec::new(), notes: Vec::new(), error_bytes: 0 }
    }

    /// Counts an error. `describe` runs only while there is room to list it.
    pub(super) fn error(&mut self, describe: impl FnOnce() -> E) {
        self.valid = false;
        self.error_count += 1;
        if self.errors.len() < MAX_ERRORS && self.error_bytes <= MAX_ERROR_BYTES {
            let error = describe();
            self.error_bytes += json_length(&error);
            if self.error_bytes <= MAX_ERROR_BYTES {
                self.errors.push(error);
            }
        }
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Cuts the notes to their share, and says what was left out.
    pub(super) fn finish(mut self) -> Self {
        let (all, mut bytes) = (self.notes.len(), 0);
        self.notes.retain(|note| {
            bytes += json_length(note);
            bytes <= MAX_NOTE_BYTES
        });
        if self.notes.len() < all {
            self.note(format!("{} more notes are left out", all - self.notes.len()));
        }
        let (listed, all) = (self.errors.len(), self.error_count);
        if (listed as u64) < all {
            self.note(format!("the first {listed} of {all} errors are listed; mend them and call again for the rest"));
        }
        self
    }
}

/// Its bytes as an item of a JSON array.
fn json_length(item: &impl Serialize) -> usize {
    serde_json::to_vec(item).map_or(0, |json| json.len() + 1)
}

/// The first `most` bytes of `value`, with a mark if that is not all. The rest is never formatted.
pub fn clip(value: impl Display, most: usize) -> String {
    struct Bounded(String, usize);
    impl Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let fits = text.floor_char_boundary(self.1 - self.0.len());
            self.0.push_str(&text[..fits]);
            if fits == text.len() { Ok(()) } else { Err(fmt::Error) }
        }
    }
    let mut out = Bounded(String::new(), most);
    if write!(out, "{value}").is_err() {
        out.0.push('…');
    }
    out.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_fits_one_result_with_its_escapes() {
        let mut report = ValidationReport::new();
        for _ in 0..1000 {
            report.error(|| "\u{1}".repeat(300));
            report.note("\"".repeat(300));
        }
        let report = report.finish();
        assert!(json_length(&report) <= MAX_RESULT_BYTES);
        assert_eq!((report.valid, report.error_count, report.errors.len()), (false, 1000, 18));
        assert!(report.notes.last().unwrap().starts_with("the first 18 of 1000 errors"));
    }
}
