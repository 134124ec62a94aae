//! Checks a table's headers, the width of its rows and the types of its columns, in one pass and constant memory.

mod column;
mod date;
mod layout;
mod number;
mod rows;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

pub use column::ColumnType;
use layout::TableLayout;
use rows::{MAX_COLUMNS, Row, RowReader};
use serde::Serialize;
use table::TableChecker;

use super::{report::ValidationReport, stream::SampledText};
use crate::error::{Failure, os_message};

/// What a table must be like.
#[derive(Debug, Default)]
pub struct TableRules {
    pub required: Vec<String>,
    pub types: Vec<(String, ColumnType)>,
    /// RFC 4180, headers spelt exactly, and values as programs write them.
    pub strict: bool,
}

impl TableRules {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.required.iter().chain(self.types.iter().map(|(name, _)| name)).map(String::as_str)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct RowProblem {
    /// The line on which the row starts.
    pub line: u64,
    /// `None` if it concerns the whole row.
    pub column: Option<String>,
    pub message: String,
}

#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error("This is no table: it is empty.")]
    Empty,
    #[error("This is no table: it holds binary data, such as NUL bytes.")]
    Binary,
    #[error("This is no table: it looks like {0}.")]
    OtherFormat(&'static str),
    #[error("The header has {0} columns, and at most {MAX_COLUMNS} can be checked.")]
    TooWide(usize),
    #[error("Cannot read the table: {}.", os_message(.0))]
    Io(#[from] io::Error),
}

impl From<TableError> for Failure {
    fn from(error: TableError) -> Self {
        let hint = match error {
            TableError::Empty => "A table needs at least a header row. Check what wrote it.",
            TableError::Binary => {
                "Save it as CSV in UTF-8. UTF-16 needs a byte-order mark, and an archive must be unpacked."
            }
            TableError::OtherFormat("JSON") => "Use validate_json_data.",
            TableError::OtherFormat(_) => "Convert it to CSV first.",
            TableError::TooWide(_) => "Check that its rows end in line breaks, or split it.",
            TableError::Io(_) => "Call again.",
        };
        Self::new(error).hint(hint)
    }
}

/// Faults in the data are in the report. An error means that `input` is no table, or cannot be read.
pub fn check(input: impl Read, rules: &TableRules) -> Result<ValidationReport<RowProblem>, TableError> {
    let mut stream = SampledText::open(input)?.ok_or(TableError::Binary)?;
    if let Some(format) = other_format(&stream.sample) {
        return Err(TableError::OtherFormat(format));
    }
    let layout = TableLayout::detect(&stream.sample, &rules.names().map(layout::fold_header).collect());
    let mut report = ValidationReport::new();

    let separator = if rules.strict { b',' } else { layout.separator };
    let (mut rows, mut row) = (RowReader::new(&mut stream.reader, separator, rules.strict), Row::default());
    let mut title_rows = 0;
    loop {
        if !rows.read(&mut row)? {
            return Err(TableError::Empty);
        }
        let is_title = row.line < layout.header_line || (layout.is_declared && row.line == 1);
        if row.filled_width > 0 && (rules.strict || !is_title) {
            break;
        }
        title_rows += usize::from(row.filled_width > 0);
    }
    if row.width > MAX_COLUMNS {
        return Err(TableError::TooWide(row.width));
    }
    if layout.separator != b',' && (row.width > 1 || rules.strict) {
        let found = format!("the separator is {:?}", char::from(layout.separator));
        if !rules.strict {
            report.note(found);
        } else if row.width == 1 && row.cells().any(|cell| cell.contains(char::from(layout.separator))) {
            report.error(|| RowProblem { line: 1, column: None, message: format!("{found}; RFC 4180 wants a comma") });
        }
    }
    if title_rows > 0 {
        report.note(format!("the header is on line {}; what stands above it was skipped", row.line));
    }
    let mut table = TableChecker::new(row.clone(), rules, &layout, report);
    while rows.read(&mut row)? {
        table.add(&row);
    }
    let mut report = table.finish(&row);
    report.notes.splice(..0, stream.encoding_note());
    Ok(report)
}

fn other_format(sample: &str) -> Option<&'static str> {
    let start: String = sample.chars().filter(|each| !each.is_whitespace()).take(16).collect();
    let starts_with = |marks: &[&str]| marks.iter().any(|mark| start.to_ascii_lowercase().starts_with(mark));
    let is_json_list = || start.starts_with('[') && serde_json::from_str::<serde::de::IgnoredAny>(sample).is_ok();
    if starts_with(&["{\"", "{}", "[{", "[["]) || is_json_list() {
        Some("JSON")
    } else if starts_with(&["<?xml", "<!doctype", "<html", "<table"]) {
        Some("HTML or XML")
    } else {
        starts_with(&["%pdf-"]).then_some("a PDF")
    }
}
