//! Turns a match into the smallest splices, so that whatever `old` and `new` share keeps the file's bytes.

use std::{
    borrow::Cow,
    cell::OnceCell,
    collections::{HashMap, VecDeque},
    ops::Range,
};

use similar::{DiffOp, DiffTag};

use super::{
    indent::Indenter,
    spacing,
    style::{IndentStyle, MatchedLine, TAB_COLUMNS, body_of, columns, indent_of, is_blank},
};
use crate::text::{diff, document::Splice, lines};

/// Aligning more lines than this would take more memory than an edit is worth.
const MAX_ALIGNED_LINES: usize = 200_000;

/// From `old` to `new`, worked out once however many places match.
pub struct Replacement<'a> {
    old: &'a str,
    new: &'a str,
    /// Relative to the start of a match.
    literal: OnceCell<Vec<Splice<'a>>>,
    lines: OnceCell<Option<AlignedLines<'a>>>,
}

/// Why `new` cannot be given the file's style.
#[derive(Debug, Clone, Copy)]
pub enum RestyleError {
    UnclearIndent,
    UnclearSpacing,
    TooLarge,
}

/// Two texts as lines, and which of them are shared.
struct AlignedLines<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
    ops: Vec<DiffOp>,
}

impl<'a> Replacement<'a> {
    pub fn new(old: &'a str, new: &'a str) -> Self {
        Self { old, new, literal: OnceCell::new(), lines: OnceCell::new() }
    }

    /// Replaces an exact match at `start` with `new` as it is.
    pub fn literal(&self, start: usize, out: &mut Vec<Splice<'a>>) {
        let splices = self.literal.get_or_init(|| splices_between(self.old, self.new));
        out.extend(splices.iter().map(|Splice { range, text }| Splice {
            range: start + range.start..start + range.end,
            text: text.clone(),
        }));
    }

    /// `new` as it should stand in place of the lines `actual`, without their last line break. The text may grow by
    /// `room` bytes.
    pub fn restyled(&self, actual: &str, style: &IndentStyle, room: usize) -> Result<String, RestyleError> {
        let aligned = self.lines.get_or_init(|| match self.old.strip_suffix('\n') {
            Some(old) => AlignedLines::new(old, self.new.strip_suffix('\n').unwrap_or(self.new), split_lines),
            None => AlignedLines::new(self.old, self.new, split_lines),
        });
        aligned.as_ref().ok_or(RestyleError::TooLarge)?.in_the_files_style(actual, style, room)
    }

    /// Whether it deletes lines with their line break.
    pub fn deletes_lines(&self) -> bool {
        self.old.ends_with('\n') && self.new.is_empty()
    }

    /// Replaces the lines at `place`, which leaves out their last line break, with `new` indented as the file is.
    pub fn reindented(
        &self,
        text: &str,
        place: Range<usize>,
        style: &IndentStyle,
        room: usize,
        out: &mut Vec<Splice<'a>>,
    ) -> Result<(), RestyleError> {
        if self.deletes_lines() {
            out.push(Splice { range: place.start..text.len().min(place.end + 1), text: Cow::Borrowed("") });
            return Ok(());
        }
        let actual = &text[place.clone()];
        let replacement = self.restyled(actual, style, room)?;
        out.extend(splices_between(actual, &replacement).into_iter().map(|Splice { range, text }| Splice {
            range: place.start + range.start..place.start + range.end,
            text: Cow::Owned(text.into_owned()),
        }));
        Ok(())
    }

    /// Whether `old` has spaces where the `actual` lines have tabs or special spaces, and `new` adds a line with
    /// spaces alone, some of which may be meant as those.
    pub fn misses_separators(&self, actual: &str, style: &IndentStyle, room: usize) -> bool {
        let mut matched = self.old.split('\n').zip(actual.split('\n'));
        let has_only_spaces = |line: &&str| {
            let mut gaps = line.trim().matches(char::is_whitespace).peekable();
            gaps.peek().is_some() && gaps.all(|gap| gap == " ")
        };
        let count = |text: &str| text.split('\n').filter(has_only_spaces).count();
        matched.any(|(quoted, actual)| spacing::hides_separator(&MatchedLine { quoted, actual }))
            && self.restyled(actual, style, room).is_ok_and(|restyled| count(&restyled) > count(actual))
    }
}

fn split_lines(text: &str) -> Vec<&str> {
    text.split('\n').collect()
}

impl<'a> AlignedLines<'a> {
    fn new(old: &'a str, new: &'a str, split: fn(&str) -> Vec<&str>) -> Option<Self> {
        [old, new].iter().all(|text| lines::count_breaks(text.as_bytes()) < MAX_ALIGNED_LINES).then(|| {
            let (old, new) = (split(old), split(new));
            Self { ops: diff::align(&old, &new), old, new }
        })
    }

    /// `new` as it should stand in place of `actual`, which is `old` as the file has it.
    fn in_the_files_style(&self, actual: &str, style: &IndentStyle, room: usize) -> Result<String, RestyleError> {
        let pairs: Vec<_> =
            self.old.iter().zip(actual.split('\n')).map(|(quoted, actual)| MatchedLine { quoted, actual }).collect();
        let filled: Vec<_> = pairs.iter().copied().filter(|pair| !is_blank(pair.quoted)).collect();
        let mut indenter = Indenter::new(&filled, &self.new, style);

        // A line that only moved, or only changed depth, keeps the file's spacing too.
        let mut displaced: HashMap<&str, VecDeque<MatchedLine<'_>>> = HashMap::new();
        for op in self.ops.iter().filter(|op| op.tag() != DiffTag::Equal) {
            for pair in &pairs[op.old_range()] {
                displaced.entry(body_of(pair.quoted)).or_default().push_back(*pair);
            }
        }

        let mut out = String::new();
        for op in &self.ops {
            let (replaced, added) = (&pairs[op.old_range()], &self.new[op.new_range()]);
            for (index, line) in added.iter().enumerate() {
                let counterpart = if index == 0 || replaced.len() == added.len() { replaced.get(index) } else { None };
                if op.tag() == DiffTag::Equal
                    && let Some(shared) = counterpart
                {
                    out.push_str(shared.actual);
                    if !is_blank(line) {
                        indenter.saw(line, indent_of(shared.actual));
                        indenter.wrote(shared.actual);
                    }
                } else if !is_blank(line) {
                    let origin = displaced.get_mut(body_of(line)).and_then(VecDeque::pop_front);
                    let is_as_deep =
                        |pair: &&MatchedLine<'_>| !is_blank(pair.quoted) && indent_of(pair.quoted) == indent_of(line);
                    if let Some(pair) = counterpart.filter(is_as_deep) {
                        indenter.saw(line, indent_of(pair.actual));
                        out.push_str(indent_of(pair.actual));
                    } else if is_between_depths(line, pairs.split_at(op.old_range().end)) {
                        return Err(RestyleError::UnclearIndent);
                    } else {
                        out.push_str(&indenter.place(line, origin).ok_or(RestyleError::UnclearIndent)?);
                    }
                    let moved = origin.map(|pair| Cow::Borrowed(body_of(pair.actual)));
                    let body = moved.or_else(|| spacing::body_for(added, index, replaced));
                    let body = body.ok_or(RestyleError::UnclearSpacing)?;
                    indenter.wrote(&body);
                    out.push_str(&body);
                }
                // Each line takes the file's indentation, so a short `new` can come to any size.
                if out.len() > actual.len().saturating_add(room) {
                    return Err(RestyleError::TooLarge);
                }
                out.push('\n');
            }
        }
        out.pop();
        Ok(out)
    }
}

/// Whether `line` was quoted as deep as both its neighbours, which in the file are not equally deep.
fn is_between_depths(line: &str, (before, after): (&[MatchedLine<'_>], &[MatchedLine<'_>])) -> bool {
    let is_filled = |pair: &&MatchedLine<'_>| !is_blank(pair.quoted);
    let neighbours = before.iter().rev().take(8).find(is_filled).zip(after.iter().take(8).find(is_filled));
    neighbours.is_some_and(|(above, below)| {
        [above, below].iter().all(|pair| indent_of(pair.quoted) == indent_of(line))
            && columns(above.actual, TAB_COLUMNS) != columns(below.actual, TAB_COLUMNS)
    })
}

/// The splices that make `new` of `old`, leaving shared lines and the shared ends of changed ones alone.
fn splices_between<'a>(old: &str, new: &'a str) -> Vec<Splice<'a>> {
    let mut splices = Vec::new();
    let mut add = |from: Range<usize>, to: Range<usize>| {
        let (head, tail) = lines::common_ends(&old[from.clone()], &new[to.clone()]);
        let (range, text) = (from.start + head..from.end - tail, &new[to.start + head..to.end - tail]);
        if !range.is_empty() || !text.is_empty() {
            splices.push(Splice { range, text: Cow::Borrowed(text) });
        }
    };
    let Some(aligned) = AlignedLines::new(old, new, |text| text.split_inclusive('\n').collect()) else {
        add(0..old.len(), 0..new.len());
        return splices;
    };
    let length = |lines: &[&str]| lines.iter().map(|line| line.len()).sum::<usize>();
    let (mut from, mut to) = (0..0, 0..0);
    for op in &aligned.ops {
        from = from.end..from.end + length(&aligned.old[op.old_range()]);
        to = to.end..to.end + length(&aligned.new[op.new_range()]);
        if op.tag() != DiffTag::Equal {
            add(from.clone(), to.clone());
        }
    }
    splices
}
