//! One JSON document, as text.

use std::{borrow::Cow, fmt::Display, io::Read};

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{
    error::{Failure, Result},
    text::syntax::{Finding, Format, SyntaxError},
};

pub const MAX_DOCUMENT_BYTES: u64 = 64 << 20;

/// `text` as plain JSON, without the comments that its `format` may allow. The inner error is the text's fault, and
/// the outer one a limit of ours.
pub fn plain(text: &str, format: Format) -> Result<Result<Cow<'_, str>, SyntaxError>> {
    if serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return Ok(Ok(text.into()));
    }
    if let Err(Finding::Invalid(error)) = format.check(text) {
        return Ok(Err(error));
    }
    let value: Value = jsonc_parser::parse_to_serde_value(text, &Default::default()).map_err(beyond_limits)?;
    Ok(Ok(value.to_string().into()))
}

pub fn beyond_limits(error: impl Display) -> Failure {
    Failure::new(format!("The JSON is well formed, but beyond what can be checked: {error}."))
        .hint("It may nest 127 levels deep, its numbers must fit a 64-bit float, and its strings must be Unicode.")
}

/// The error with its line, and the likely cause where the parser's words do not give it.
pub fn describe(error: &SyntaxError) -> String {
    let SyntaxError { column, message, excerpt, .. } = error;
    let start = excerpt.trim_start();
    let is_at_closer = excerpt.chars().nth(column - 1).is_some_and(|found| matches!(found, ']' | '}'));
    let cause = if start.is_empty() {
        return "not JSON: it is empty".to_owned();
    } else if start.starts_with("```") {
        " (a Markdown code fence)"
    } else if start.starts_with("//") || start.starts_with("/*") {
        " (JSON has no comments)"
    } else if is_at_closer && message == "key must be a string" {
        " (JSON allows no comma after the last member)"
    } else if excerpt.contains("NaN") || excerpt.contains("Infinity") {
        " (JSON has no NaN or Infinity)"
    } else {
        ""
    };
    format!("not JSON: {message} at line {}, column {column}{cause}: {excerpt}", error.line)
}

pub fn read_all(input: impl Read, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    input.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut bytes).map_err(|error| Failure::io("read", name, &error))?;
    check_size(&bytes)?;
    bytes.shrink_to_fit();
    Ok(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

pub fn check_size(bytes: &[u8]) -> Result<()> {
    if bytes.len() as u64 <= MAX_DOCUMENT_BYTES {
        return Ok(());
    }
    Err(Failure::new(format!("A JSON document may have at most {} MiB.", MAX_DOCUMENT_BYTES >> 20))
        .hint("Write one record per line to a .jsonl file, which may have any size."))
}
