//! One search-and-replace edit: it lands on the right bytes or fails with what the next try needs.

mod find;
mod indent;
mod nearest;
mod reading;
mod rewrite;
mod spacing;
mod style;
mod width;

use std::{cell::LazyCell, ops::Range};

pub use nearest::{NearestPassage, nearest_passage};
use reading::{MarginMatch, Reading};
use rewrite::{Replacement, RestyleError};
use style::{IndentStyle, is_blank};

use super::{
    document::{Document, EncodeError, Splice},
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
    /// Where `new` could be meant in two ways, write it as it is instead of failing.
    pub is_forced: bool,
}

#[derive(Debug)]
pub struct AppliedEdit {
    pub bytes: Vec<u8>,
    pub places: usize,
    pub is_fuzzy: bool,
    /// The first line at which `new` was unclear, in an edit that was forced.
    pub doubtful_line: Option<usize>,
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
    #[error(
        "`old` starts after the indentation of line {0}, so it is unclear whether the lines of `new` have their full \
         indentation or are relative to it"
    )]
    TwoReadings(usize),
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
        let change = Replacement::new(&old, new);
        let style = LazyCell::new(|| IndentStyle::around(text, first.start));
        let (mut splices, mut size) = (Vec::<Splice<'_>>::new(), text.len());
        let (mut is_fuzzy, mut doubtful_line, mut taken) = (false, None, 0);
        let mut matches = ExactMatches { text, old: &old, new, change: &change, line: (0, 0) };
        for place in &found {
            let (before, room_left) = (splices.len(), text.len().saturating_add(room) - size);
            let line = || lines::number_at(text, place.start);
            let (reading, lines) = if is_exact {
                matches.reading(place.clone(), taken, || &style, room_left)
            } else {
                (Reading::Reindented, place.clone())
            };
            let is_unclear = reading == Reading::Unclear
                || (!is_exact && change.misses_separators(&text[place.clone()], &style, room_left));
            if is_unclear && !self.is_forced {
                return Err(if is_exact { EditError::TwoReadings(line()) } else { EditError::UnclearSpacing(line()) });
            } else if is_unclear && doubtful_line.is_none() {
                doubtful_line = Some(line());
            }
            if reading == Reading::Reindented {
                is_fuzzy = true;
                change.reindented(text, lines, &style, room_left, &mut splices).map_err(|error| match error {
                    RestyleError::UnclearIndent => EditError::UnclearIndent(line()),
                    RestyleError::UnclearSpacing => EditError::UnclearSpacing(line()),
                    RestyleError::TooLarge => EditError::TooLarge,
                })?;
            } else {
                change.literal(place.start, &mut splices);
            }
            taken = place.end;
            size = splices[before..].iter().fold(size, |size, splice| size + splice.text.len() - splice.range.len());
            if size > text.len().saturating_add(room) || splices.len().max(found.len()) > MAX_SPLICES {
                return Err(EditError::TooLarge);
            }
        }
        Ok(AppliedEdit { bytes: document.splice(&splices)?, places: found.len(), is_fuzzy, doubtful_line })
    }
}

/// The exact matches of one edit, which are asked about in order.
struct ExactMatches<'a> {
    text: &'a str,
    old: &'a str,
    new: &'a str,
    change: &'a Replacement<'a>,
    /// The last match and the start of its line, so that many matches in one long line search it once.
    line: (usize, usize),
}

impl ExactMatches<'_> {
    /// How `new` is meant at `place`, and the lines to re-indent, if any. Earlier matches have `taken` so many bytes.
    fn reading<'s>(
        &mut self,
        place: Range<usize>,
        taken: usize,
        style: impl FnOnce() -> &'s IndentStyle,
        room: usize,
    ) -> (Reading, Range<usize>) {
        let Self { text, old, new, change, .. } = *self;
        if !old.contains('\n') && !new.contains('\n') && !new.starts_with([' ', '\t']) {
            return (Reading::Literal, place);
        }
        let end = place.end - usize::from(old.ends_with('\n'));
        let is_whole = !is_blank(old.split('\n').next().unwrap_or_default())
            && (end == text.len() || text[end..].starts_with('\n'));
        let margin = margin_before(text, place.start).filter(|margin| is_whole && place.start - margin.len() >= taken);
        let Some(margin) = margin else {
            let (last, last_start) = self.line;
            let start = text[last..place.start].rfind('\n').map_or(last_start, |at| last + at + 1);
            self.line = (place.start, start);
            let stays = start == place.start || reading::stays_in_line(&text[start..], old, new);
            return (if stays { Reading::Literal } else { Reading::Unclear }, place);
        };
        let lines = place.start - margin.len()..end;
        // Taken literally, it would leave the margin on the next line.
        if change.deletes_lines() {
            return (Reading::Reindented, lines);
        }
        let (style, around) = (style(), (&text[..lines.start], &text[end..]));
        let reindented = change.restyled(&text[lines.clone()], style, room).ok();
        (MarginMatch { margin, old, new, around, style }.reading(reindented.as_deref()), lines)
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
