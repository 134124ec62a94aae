//! One search-and-replace edit: it lands on the right bytes or fails with what the next try needs.

mod find;
mod indent;
mod nearest;
mod rewrite;
mod spacing;
mod style;
mod width;

use std::cell::LazyCell;

pub use nearest::{NearestPassage, nearest_passage};
use rewrite::RestyleError;
use style::IndentStyle;

use super::{
    document::{Document, EncodeError, Splice},
    encoding::Charset,
    lines,
};

/// The most pieces that one edit may splice, which bounds its memory.
const MAX_SPLICES: usize = 1_000_000;

/// How many of an ambiguous edit's matches are named.
const MAX_NAMED_MATCHES: usize = 10;

#[derive(Debug, Clone, Copy)]
pub struct Edit<'a> {
    pub old: &'a str,
    pub new: &'a str,
    pub replace_all: bool,
}

#[derive(Debug)]
pub struct AppliedEdit {
    pub bytes: Vec<u8>,
    /// The charset that the file was edited in.
    pub charset: Charset,
    pub places: usize,
    pub is_fuzzy: bool,
    /// A line where an exact match began after some indentation, which `new` seems not to allow for.
    pub doubtful_line: Option<usize>,
    /// Lines were added beside ones whose tabs or special spaces `old` gave as plain spaces.
    pub may_miss_separators: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    #[error("`old` is empty")]
    EmptyOld,
    #[error("`old` was not found")]
    Miss(Option<NearestPassage>),
    #[error("`old` matches in more than one place: {}", list_lines(.lines, *.has_more))]
    Ambiguous { lines: Vec<usize>, has_more: bool },
    #[error("`old` matches at line {0} only with other indentation, and it is unclear how to indent `new` there")]
    UnclearIndent(usize),
    #[error(
        "`old` matches at line {0}, where the file has tabs or special spaces between words, and it is unclear \
             where they go in `new`"
    )]
    UnclearSpacing(usize),
    #[error("it would add too much text, or change over {MAX_SPLICES} places")]
    TooLarge,
    #[error(transparent)]
    Encode(#[from] EncodeError),
}

fn list_lines(lines: &[usize], has_more: bool) -> String {
    let numbers: Vec<_> = lines.iter().map(usize::to_string).collect();
    format!("lines {}{}", numbers.join(", "), if has_more { " and more" } else { "" })
}

impl Edit<'_> {
    /// Edits `document`, whose text may grow by `room` bytes at most.
    pub fn apply(self, document: &Document<'_>, room: usize) -> Result<AppliedEdit, EditError> {
        let applied = self.apply_as_decoded(document, room);
        // A legacy encoding is a guess. An `old` that is found only in another one is better evidence.
        let charset = document.charset();
        let is_guess = !charset.is_utf8() && !charset.is_utf16() && charset != Charset::WESTERN;
        if matches!(applied, Err(EditError::Miss(_))) && is_guess && !self.old.is_ascii() {
            return self.apply_as_decoded(&document.read_as(Charset::WESTERN), room).or(applied);
        }
        applied
    }

    fn apply_as_decoded(self, document: &Document<'_>, room: usize) -> Result<AppliedEdit, EditError> {
        let (text, old, new) = (document.text(), document.normalise(self.old), document.normalise(self.new));
        if old.is_empty() {
            return Err(EditError::EmptyOld);
        }
        let most = if self.replace_all { MAX_SPLICES } else { MAX_NAMED_MATCHES } + 1;
        let mut found = find::exact(text, &old, !self.replace_all, most);
        let is_exact = !found.is_empty();
        if !is_exact {
            found = find::loose(text, &old, !self.replace_all, most);
        }
        let Some(first) = found.first() else { return Err(EditError::Miss(nearest_passage(text, &old))) };
        if found.len() > 1 && !self.replace_all {
            let lines = found.iter().take(MAX_NAMED_MATCHES).map(|place| lines::number_at(text, place.start)).collect();
            return Err(EditError::Ambiguous { lines, has_more: found.len() == most });
        }

        // Whole lines keep their own ends, so half a CRLF that was quoted after them must not be added.
        let new = if !is_exact && old.ends_with('\r') { new.strip_suffix('\r').unwrap_or(&new) } else { &new };
        let change = rewrite::Replacement::new(&old, new);
        let style = LazyCell::new(|| IndentStyle::around(text, first.start));
        let (mut splices, mut size) = (Vec::<Splice<'_>>::new(), text.len());
        let (mut is_fuzzy, mut doubtful_line, mut taken) = (false, None, 0);
        let mut may_miss_separators = false;
        for place in &found {
            let before = splices.len();
            let margin = margin_before(text, place.start).filter(|margin| place.start - margin.len() >= taken);
            let whole_lines = match margin {
                _ if !is_exact => Some(place.clone()),
                Some(margin) if change.is_quoted_too_shallow(margin) => {
                    Some(place.start - margin.len()..place.end - usize::from(old.ends_with('\n')))
                }
                _ => None,
            };
            if let Some(whole_lines) = whole_lines {
                is_fuzzy = true;
                may_miss_separators |= change.may_miss_separators(&text[whole_lines.clone()]);
                let room = text.len().saturating_add(room) - size;
                change.reindented(text, whole_lines, &style, room, &mut splices).map_err(|error| match error {
                    RestyleError::UnclearIndent => EditError::UnclearIndent(lines::number_at(text, place.start)),
                    RestyleError::UnclearSpacing => EditError::UnclearSpacing(lines::number_at(text, place.start)),
                    RestyleError::TooLarge => EditError::TooLarge,
                })?;
            } else {
                change.literal(place.start, &mut splices);
                if doubtful_line.is_none() && margin.is_some_and(|margin| change.may_misindent(margin)) {
                    doubtful_line = Some(lines::number_at(text, place.start));
                }
            }
            taken = place.end;
            size = splices[before..].iter().fold(size, |size, splice| size + splice.text.len() - splice.range.len());
            if size > text.len().saturating_add(room) || splices.len().max(found.len()) > MAX_SPLICES {
                return Err(EditError::TooLarge);
            }
        }
        let bytes = document.splice(&splices)?;
        Ok(AppliedEdit {
            bytes,
            charset: document.charset(),
            places: found.len(),
            is_fuzzy,
            doubtful_line,
            may_miss_separators,
        })
    }
}

/// The white space between the start of a line and byte `at`, if there is some and nothing else.
fn margin_before(text: &str, at: usize) -> Option<&str> {
    const MAX_MARGIN_BYTES: usize = 256;
    let width = text[..at].bytes().rev().take(MAX_MARGIN_BYTES).take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    (width > 0 && (width == at || text[..at - width].ends_with('\n'))).then(|| &text[at - width..at])
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
