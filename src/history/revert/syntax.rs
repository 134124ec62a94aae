//! Checks the syntax of a merged file: edits to different lines can still break it together.

use crate::{
    documents::{Grammar, syntax::added_error},
    history::{error::Result, run::version::PathVersion, store::Objects},
    text::{
        encoding,
        syntax::{Finding, Format},
    },
    tree::RelPath,
};

/// A grammar's parser has no bounds of its own, and here it runs in the server, under the store's lock.
const MAX_PARSED_SOURCE_BYTES: usize = 128 << 10;

/// The line of a syntax error that `merged` has, and that neither of the `sides` it was merged from had.
pub fn syntax_broken_by_merge(
    objects: &mut Objects,
    path: &RelPath,
    merged: &[u8],
    sides: &[PathVersion; 2],
) -> Result<Option<usize>> {
    let Some(line) = added_error_line(path, None, merged) else { return Ok(None) };
    for side in sides {
        if side.read(objects)?.is_ok_and(|side| added_error_line(path, Some(&side), merged).is_none()) {
            return Ok(None);
        }
    }
    Ok(Some(line))
}

fn added_error_line(path: &RelPath, before: Option<&[u8]>, after: &[u8]) -> Option<usize> {
    let before = before.and_then(encoding::decode).map(|decoded| decoded.text);
    let after = encoding::decode(after)?.text;
    if let Some(format) = Format::of(path.as_path()) {
        let error_line = |text: &str| match format.check(text) {
            Err(Finding::Invalid(error)) => Some(error.line),
            _ => None,
        };
        let line = error_line(&after)?;
        let was_broken = before.and_then(|before| error_line(&before)).is_some();
        return if was_broken { None } else { Some(line) };
    }
    if after.len() > MAX_PARSED_SOURCE_BYTES {
        return None;
    }
    let grammar = Grammar::of(path.as_path())?;
    let before = before.filter(|before| before.len() <= 2 * MAX_PARSED_SOURCE_BYTES);
    added_error(grammar, before.as_deref(), &after).map(|error| error.line)
}
