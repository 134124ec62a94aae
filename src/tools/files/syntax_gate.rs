//! Syntax checks. Python and data formats may not become invalid; other source code gets a note when it does.

use super::{
    document_jobs::{self, SourceChange},
    objection::Objection,
    rewrite::Rewritten,
};
use crate::{
    documents::{
        Grammar,
        syntax::{AddedSyntaxError, MAX_CHECKED_SOURCE_BYTES},
    },
    error::{Failure, Result},
    guard::secrets::Masker,
    text::{
        lines,
        notebook::is_notebook_name,
        syntax::{Finding, Format},
    },
    tools::Call,
    workspace::ResolvedPath,
};

/// What a text that may be written leaves to say or to do.
#[derive(Default)]
pub struct GateResult {
    pub note: Option<String>,
    pub source: Option<SourceChange>,
}

/// Refuses `after`, or lets it pass. The old text is checked only if the new one is invalid.
pub fn check(place: &ResolvedPath, masker: &Masker, before: Option<&str>, after: &str) -> Result<GateResult> {
    let noted = |note| Ok(GateResult { note: Some(note), source: None });
    // A link's own name counts where its target's says nothing.
    let Some(format) = Format::of(place.path()).or_else(|| Format::of(place.to_string().as_ref())) else {
        let Some(grammar) = Grammar::of(place.path()) else { return Ok(GateResult::default()) };
        if before == Some(after) {
            return Ok(GateResult::default());
        } else if after.len().max(before.map_or(0, str::len)) > MAX_CHECKED_SOURCE_BYTES {
            return noted("syntax not checked: it is too large".to_owned());
        }
        let source = SourceChange { grammar, before: before.map(str::to_owned), after: after.to_owned() };
        return Ok(GateResult { note: None, source: Some(source) });
    };
    let error = match format.check(after) {
        Ok(()) => return Ok(GateResult::default()),
        Err(Finding::Remark(remark)) => return noted(remark),
        Err(Finding::RepeatedKeys { count, lines }) => {
            let lines: Vec<_> = lines.iter().map(|line| format!("line {line}")).collect();
            let finding = format!("duplicate key on {}; most readers keep only the last", lines.join(", "));
            return match before.map(|text| format.check(text)) {
                Some(Err(Finding::RepeatedKeys { count: earlier, .. })) if count <= earlier => noted(finding),
                // A new file has no value to lose, and the formats' own test suites call it valid. The keys of a broken
                // file could not be counted.
                None | Some(Err(Finding::Invalid(_))) => noted(finding),
                _ => Err(Objection::new(finding, "Add to the key that is there").refusal(place)),
            };
        }
        Err(Finding::Invalid(error)) => error,
    };
    // An empty file is a placeholder, not a broken document.
    if before.is_some_and(|text| !text.is_empty() && matches!(format.check(text), Err(Finding::Invalid(_)))) {
        return noted(format!("it was already invalid {format}, and still is: {error}"));
    }
    let (line, column) = (error.line, error.column);
    // The excerpt may be cut inside a secret, so it is taken again from the masked line.
    let whole_line = after.split('\n').nth(line - 1).unwrap_or_default();
    let excerpt = match masker.mask(whole_line) {
        masked if masked != whole_line => lines::excerpt(&masked, column, 200).into_owned(),
        _ => error.excerpt,
    };
    let hint = match is_notebook_name(place.path()) {
        true => "To change a cell, give search_and_replace its source as read_file(view=\"cells\") shows it.",
        false => "Correct the text, or pass validate=false to write it as it is.",
    };
    // A parser's message can quote the text, so it stays off the first line, which is logged.
    Err(Failure::new(format!(
        "'{place}' would not be valid {format}: syntax error at line {line}, column {column}.\n{}\n{line}\t{excerpt}",
        error.message
    ))
    .hint(format!("Nothing was written. {hint}")))
}

/// Notes the syntax error that the change adds to the source code of `file`, if it does.
pub async fn note_added_error<T>(call: &Call, file: &mut Rewritten<T>) {
    let Some(change) = file.source.take() else { return };
    let (place, grammar) = (&file.place, change.grammar);
    match Box::pin(document_jobs::added_syntax_error(call, change)).await {
        Ok(None) => {}
        Ok(Some(AddedSyntaxError { line, missing, changed_line })) => {
            let missing = missing.map(|token| format!(", where `{token}` seems to be missing")).unwrap_or_default();
            let changed = changed_line.filter(|changed| *changed != line);
            let changed = changed.map(|changed| format!("; the change starts at line {changed}")).unwrap_or_default();
            call.note(format!("syntax: '{place}' does not parse as {grammar} at line {line}{missing}{changed}"));
        }
        Err(failure) => {
            let cause = failure.to_string();
            call.note(format!("syntax not checked in '{place}': {}", cause.lines().next().unwrap_or_default()));
        }
    }
}
