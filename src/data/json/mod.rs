//! Checks JSON and JSON Lines against a JSON Schema.
//!
//! A schema is a program: it can ask for any time, stack and memory, and the validator cannot be interrupted.
//! So [`check`] belongs in a process that can be ended, never in the server's own.

mod document;
mod schema;

use std::{
    fs::File,
    io::{BufRead, Read},
    path::Path,
    sync::Arc,
};

use jsonschema::{ValidationError, Validator, error::ValidationErrorKind, json::JsonText};
pub use schema::BUILT_IN;
use schema::Schema;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::{
    report::{ValidationReport, clip},
    stream::SampledText,
};
use crate::{
    error::{Failure, Result},
    text::syntax::{Format, SyntaxError},
};

/// Quoting a wrong value builds all of it, in twenty times the size of its text, and it may be the whole document.
const MAX_QUOTED_DOCUMENT_BYTES: usize = 4 << 20;

/// Opens the workspace file at a path.
pub type FileOpener = dyn Fn(&str) -> Result<File> + Send + Sync;

#[derive(Debug, Serialize, Deserialize)]
pub enum JsonSource {
    Text(String),
    File(String),
}

#[derive(Debug, Clone, Serialize)]
pub struct JsonProblem {
    /// A JSON Pointer; empty for the whole value.
    pub path: String,
    pub message: String,
    /// Given for a syntax error, and in JSON Lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

/// `early` gets the verdict as soon as there is one error, in case finding all of them proves too much.
pub fn check(
    data: &JsonSource,
    schema: &str,
    open: Arc<FileOpener>,
    early: &dyn Fn(ValidationReport<JsonProblem>),
) -> Result<ValidationReport<JsonProblem>> {
    let schema = Schema::find(schema, Arc::clone(&open))?;
    let validator = schema.compile()?;
    let with_formats = schema.compile_with_formats(&validator);
    let mut checker = JsonChecker { validator, with_formats, report: ValidationReport::new(), early };
    match data {
        JsonSource::Text(text) => checker.inline(text.trim_start_matches('\u{feff}'))?,
        JsonSource::File(path) => {
            let mut stream = text_of(open(path)?, path)?;
            match format_of(path) {
                Format::JsonLines => checker.lines(&mut stream.reader, path)?,
                _ if Format::of(Path::new(path)).is_none() && is_lines(&stream.sample) => {
                    checker.lines(&mut stream.reader, path)?;
                }
                format => checker.document(&document::read_all(&mut stream.reader, path)?, format)?,
            }
            checker.report.notes.splice(..0, stream.encoding_note());
        }
    }
    Ok(checker.report.finish())
}

fn text_of(file: File, path: &str) -> Result<SampledText<'static>> {
    let stream = SampledText::open(file).map_err(|error| Failure::io("read", path, &error))?;
    stream.ok_or_else(|| Failure::new("The file holds binary data, not JSON.").hint("Unpack or convert it first."))
}

fn format_of(path: &str) -> Format {
    let format = Format::of(Path::new(path));
    format.filter(|format| matches!(format, Format::JsonWithComments | Format::JsonLines)).unwrap_or(Format::Json)
}

/// Whether the first line is a whole object or array, and more follows.
fn is_lines(text: &str) -> bool {
    let first = text.trim().split_once('\n').map(|(first, _)| first);
    first.is_some_and(|line| line.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(line).is_ok())
}

struct JsonChecker<'a> {
    validator: Validator<JsonText>,
    /// Taken away once it has found something to note.
    with_formats: Option<Validator<JsonText>>,
    report: ValidationReport<JsonProblem>,
    early: &'a dyn Fn(ValidationReport<JsonProblem>),
}

impl JsonChecker<'_> {
    fn inline(&mut self, text: &str) -> Result<()> {
        // A string that was sent as a JSON value arrives without its quotes.
        let is_meant_as_json = text.trim_start().starts_with(['{', '[', '"', '`']) || text.trim().is_empty();
        if is_lines(text) {
            self.lines(text.as_bytes(), "data")
        } else if is_meant_as_json || Format::Json.check(text).is_ok() {
            self.document(text, Format::Json)
        } else {
            self.report.note("data is not JSON text, so it was checked as a string");
            self.value(&serde_json::Value::from(text).to_string(), None)
        }
    }

    fn document(&mut self, text: &str, format: Format) -> Result<()> {
        match document::plain(text, format)? {
            Ok(plain) => self.value(&plain, None)?,
            Err(error) => {
                self.syntax_error(&error);
                if is_lines(text) {
                    self.report.note("it looks like JSON Lines; named .jsonl, it would be checked record by record");
                }
            }
        }
        Ok(())
    }

    fn lines(&mut self, mut input: impl BufRead, name: &str) -> Result<()> {
        self.report.note("checked as JSON Lines: each record against the schema");
        let (mut bytes, mut line, mut records) = (Vec::new(), 0, 0);
        loop {
            bytes.clear();
            let read = input.by_ref().take(document::MAX_DOCUMENT_BYTES + 1).read_until(b'\n', &mut bytes);
            if read.map_err(|error| Failure::io("read", name, &error))? == 0 {
                break;
            }
            document::check_size(&bytes)?;
            let text = String::from_utf8_lossy(&bytes);
            // A carriage return alone ends a line too; JSON allows none inside a string.
            for record in text.trim_end_matches(['\r', '\n']).split('\r') {
                line += 1;
                if record.trim().is_empty() {
                    continue;
                }
                records += 1;
                let beyond = |failure| Failure::new(format!("Line {line}: {failure}"));
                match document::plain(record, Format::Json).map_err(beyond)? {
                    Ok(plain) => self.value(&plain, Some(line)).map_err(beyond)?,
                    Err(error) => {
                        if records == 1 && record.trim() == "[" {
                            self.report.note("it looks like one JSON array; named .json, it would be checked whole");
                        }
                        self.syntax_error(&SyntaxError { line, ..error });
                    }
                }
            }
        }
        self.report.rows = Some(records);
        if records == 0 {
            self.report.note("there are no records");
        }
        Ok(())
    }

    fn syntax_error(&mut self, error: &SyntaxError) {
        let line = Some(error.line);
        self.report.error(|| JsonProblem { path: String::new(), message: document::describe(error), line });
    }

    fn value(&mut self, text: &str, line: Option<usize>) -> Result<()> {
        let document = JsonText::parse(text.as_bytes()).map_err(document::beyond_limits)?;
        let (value, quotes_value) = (document.root(), text.len() <= MAX_QUOTED_DOCUMENT_BYTES);
        let problem = |error: &ValidationError| JsonProblem {
            path: clip(error.instance_path(), 300),
            message: describe(error, quotes_value),
            line,
        };
        if self.validator.is_valid(value) {
            if let Some(Err(error)) = self.with_formats.as_ref().map(|validator| validator.validate(value)) {
                let JsonProblem { path, message, .. } = problem(&error);
                self.report.note(format!(
                    "at '{path}', {message}; that is no error, since from draft 2019-09 on \"format\" only annotates \
                     (a \"$schema\" of draft-07 enforces it)"
                ));
                self.with_formats = None;
            }
            return Ok(());
        }
        if self.report.valid
            && let Err(first) = self.validator.validate(value)
        {
            let mut so_far = self.report.clone();
            so_far.error(|| problem(&first));
            (self.early)(so_far);
        }
        for error in self.validator.iter_errors(value) {
            self.report.error(|| problem(&error));
        }
        Ok(())
    }
}

/// The validator's message, with the value cut short and, where every choice failed, the reason for each.
fn describe(error: &ValidationError, quotes_value: bool) -> String {
    let brief = |error: &ValidationError, most| match error.kind() {
        ValidationErrorKind::PropertyNames { .. } => clip(error, most),
        ValidationErrorKind::BacktrackLimitExceeded { .. } => {
            "undecided: the schema's pattern backtracks too much on this value; simplify the pattern".to_owned()
        }
        _ if quotes_value => clip(error.masked_with(clip(error.instance(), 80)), most),
        _ => clip(error.masked_with("the value"), most),
    };
    let (ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context }) = error.kind() else {
        return brief(error, 400);
    };
    let reasons: Vec<_> = context.iter().filter_map(|errors| Some(brief(errors.first()?, 120))).take(4).collect();
    format!("{} ({})", brief(error, 200), reasons.join("; "))
}
