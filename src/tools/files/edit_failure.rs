//! Tells the model enough about a failed edit to succeed on its next call.

use std::fmt::Write;

use crate::{
    error::Failure,
    guard::secrets::{MARKER_START, Masker},
    text::{
        document::{Document, EncodeError},
        edit::{Edit, EditError, NearestPassage, nearest_passage},
        lookalike,
        notebook::CellSources,
    },
    workspace::ResolvedPath,
};

pub struct FailedEdit<'a> {
    pub place: &'a ResolvedPath,
    pub masker: &'a Masker,
    pub edit: Edit<'a>,
    /// Its number among the `total` edits of the call, from 1.
    pub number: usize,
    pub total: usize,
    /// Whether it is the first edit of its file.
    pub is_first: bool,
    pub document: &'a Document<'a>,
    /// What it was tried on instead of the document's own text, in a notebook.
    pub cells: Option<&'a CellSources<'a>>,
}

impl FailedEdit<'_> {
    pub fn explain(&self, error: &EditError) -> Failure {
        let Self { place, number, total, edit, .. } = self;
        let text = self.cells.map_or(self.document.text(), CellSources::text);
        let mut cause = format!("Edit {number} of {total} to '{place}' failed: {}.", self.describe(error));
        if !self.is_first && matches!(error, EditError::Miss(_) | EditError::Ambiguous { .. }) {
            cause.push_str("\nIt was tried on the text as the earlier edits left it.");
        }
        if let EditError::Miss(nearest) = error {
            // A passage is cut to size, which may split a secret, so it is sought again in the masked text.
            let (text, old) = (self.masker.mask(text), self.masker.mask(edit.old));
            let masked =
                (text.contains(MARKER_START) || old.contains(MARKER_START)).then(|| nearest_passage(&text, &old));
            masked.as_ref().unwrap_or(nearest).iter().for_each(|passage| self.write_passage(passage, &mut cause));
            if let Some(mismatch) = lookalike::find_mismatch(&text, &self.document.normalise(&old)) {
                let _ = write!(cause, "\nAt {}, {mismatch}.", self.position(mismatch.line));
            }
        }
        let is_numbered =
            |line: &str| line.trim_start().split_once('\t').is_some_and(|(n, _)| n.parse::<u32>().is_ok());
        let hint = match error {
            EditError::EmptyOld => "To insert, quote a line nearby in `old` and repeat it in `new`.",
            EditError::Miss(_) if edit.old.lines().all(is_numbered) => "Leave the line numbers out of `old` and `new`.",
            EditError::Miss(_) if edit.new.trim().len() > 8 && text.contains(edit.new.trim()) => {
                "The file already holds `new`, so this edit may have been made before. If not, copy `old` from the file."
            }
            EditError::Miss(_) => "Copy `old` from the file as it is now.",
            EditError::Ambiguous { .. } => {
                "Add neighbouring lines to `old` until it is unique, or set replace_all=true."
            }
            EditError::UnclearIndent(_) => "Give `old` and `new` with the file's own indentation.",
            EditError::TwoReadings(_) => {
                "Start `old` and `new` at the start of that line, and give every line its full indentation. With \
                 validate=false, `new` is written as it is."
            }
            EditError::UnclearSpacing(_) => "Copy those characters from the file into `old` and `new`.",
            EditError::TooLarge => "Make a smaller change; MAX_WRITE_SIZE_BYTES is the limit.",
            EditError::Encode(EncodeError::CannotHold { .. }) => {
                "Write that character as an escape, or convert the file to UTF-8 first. If it is in another encoding, \
                 name that to read_file, and try again."
            }
            EditError::Encode(EncodeError::Undecodable(_)) => "Edit on either side of each \u{fffd}, not across it.",
        };
        Failure::new(cause).hint(format!("No edit was applied. {hint}"))
    }

    /// The error's own words count lines through all cells, which would mean nothing to the reader.
    fn describe(&self, error: &EditError) -> String {
        match error {
            _ if self.cells.is_none() => error.to_string(),
            EditError::Ambiguous { lines, .. } => {
                let places: Vec<_> = lines.iter().map(|line| self.position(*line)).collect();
                format!("`old` matches in more than one place: {}", places.join("; "))
            }
            EditError::UnclearIndent(line) | EditError::UnclearSpacing(line) => {
                format!("`old` matches at {} only with other white space, which is unclear", self.position(*line))
            }
            EditError::TwoReadings(line) => {
                format!(
                    "`old` starts after the indentation of {}, so it is unclear how deep `new` is",
                    self.position(*line)
                )
            }
            _ => error.to_string(),
        }
    }

    fn position(&self, line: usize) -> String {
        match self.cells.map(|cells| cells.locate(line)) {
            Some((cell, line)) => format!("line {line} of cell {cell}"),
            None => format!("line {line}"),
        }
    }

    fn write_passage(&self, NearestPassage { line, lines, differs_at }: &NearestPassage, out: &mut String) {
        let (start, differing) = (self.position(*line), self.position(*differs_at));
        let _ = write!(out, "\nThe nearest passage starts at {start}, and differs at {differing}:");
        for (number, text) in (*line..).zip(lines).filter(|(_, text)| !CellSources::is_break(text)) {
            let _ = write!(out, "\n{}\t{text}", self.cells.map_or(number, |cells| cells.locate(number).1));
        }
    }
}
