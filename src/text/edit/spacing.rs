//! Keeps the file's white space inside a line that matched loosely and is being changed.
//!
//! A model that quotes `1⇥bolt⇥4` as `1 bolt 4` and asks for `1 bolt 6` means to change one digit, and no tab.

use std::{borrow::Cow, collections::HashSet};

use similar::DiffTag;

use super::style::{MatchedLine, body_of};
use crate::text::diff;

/// How far from its own position a changed line is looked for.
const MAX_LINE_DISTANCE: usize = 16;

/// A line without its indentation. There is a gap, perhaps empty, before each word and after the last.
struct Words<'a> {
    words: Vec<&'a str>,
    gaps: Vec<&'a str>,
}

impl<'a> Words<'a> {
    fn of(line: &'a str) -> Self {
        let (mut words, mut gaps, mut rest) = (Vec::new(), Vec::new(), body_of(line));
        loop {
            let (gap, after) = rest.split_at(rest.len() - rest.trim_start().len());
            gaps.push(gap);
            if after.is_empty() {
                return Self { words, gaps };
            }
            let (word, after) = after.split_at(after.find(char::is_whitespace).unwrap_or(after.len()));
            words.push(word);
            rest = after;
        }
    }
}

/// Whether the file has a tab or a special space between two words where the quote has something else.
pub fn hides_separator(line: &MatchedLine<'_>) -> bool {
    is_misquoted(line) && {
        let (quoted, actual) = (Words::of(line.quoted), Words::of(line.actual));
        (1..quoted.words.len()).any(|gap| is_separator(&quoted, &actual, gap))
    }
}

fn is_misquoted(line: &MatchedLine<'_>) -> bool {
    body_of(line.quoted) != body_of(line.actual)
}

/// More or fewer spaces are only layout. Any other difference between words may separate columns.
fn is_separator(quoted: &Words<'_>, actual: &Words<'_>, gap: usize) -> bool {
    (1..quoted.words.len()).contains(&gap)
        && quoted.gaps[gap] != actual.gaps[gap]
        && actual.gaps[gap].contains(|each| each != ' ')
}

/// The text after the indentation for `added[index]`, where `added` takes the place of `replaced`.
/// `None` if a word is added or removed at a separator, so that its column is unclear.
pub fn body_for<'a>(added: &[&'a str], index: usize, replaced: &[MatchedLine<'_>]) -> Option<Cow<'a, str>> {
    let line = added[index];
    let mut nearby = index.saturating_sub(MAX_LINE_DISTANCE)..replaced.len().min(index + MAX_LINE_DISTANCE);
    if !nearby.clone().any(|at| is_misquoted(&replaced[at])) {
        return Some(body_of(line).into());
    }
    let words: HashSet<&str> = line.split_whitespace().collect();
    let shared = |at: usize| replaced[at].quoted.split_whitespace().filter(|word| words.contains(word)).count();
    let origin = if added.len() == replaced.len() {
        Some(index)
    } else {
        let best = nearby.clone().map(shared).max().filter(|count| *count > 0);
        nearby.find(|at| Some(shared(*at)) == best)
    };
    match origin.map(|at| &replaced[at]).filter(|origin| is_misquoted(origin)) {
        Some(origin) => merge(&Words::of(origin.quoted), &Words::of(origin.actual), &Words::of(line)).map(Cow::Owned),
        None => Some(body_of(line).into()),
    }
}

/// `new`, with the gap of `actual` wherever it keeps a gap of `quoted`. Those two have the same words.
fn merge(quoted: &Words<'_>, actual: &Words<'_>, new: &Words<'_>) -> Option<String> {
    let is_separator = |gap: &usize| is_separator(quoted, actual, *gap);
    // For each gap of `new`, the gap of `quoted` that it continues.
    let mut origins = vec![None; new.gaps.len()];
    let ops = diff::align(&quoted.words, &new.words);
    for (_, from, to) in ops.iter().map(|op| op.as_tag_tuple()).filter(|(tag, ..)| *tag == DiffTag::Equal) {
        (from.start..=from.end).zip(to.start..=to.end).for_each(|(old, new)| origins[new] = Some(old));
    }
    for (tag, from, to) in ops.iter().map(|op| op.as_tag_tuple()) {
        let mut inner_gaps = from.start + 1..from.end;
        match tag {
            DiffTag::Equal => {}
            DiffTag::Replace if from.len() == to.len() => {
                inner_gaps.zip(to.start + 1..).for_each(|(old, new)| origins[new] = Some(old));
            }
            DiffTag::Replace if inner_gaps.any(|gap| is_separator(&gap)) => return None,
            DiffTag::Replace => {}
            DiffTag::Insert if is_separator(&from.start) => return None,
            DiffTag::Insert => {
                origins[to.start] = None;
                origins[to.end] = Some(from.start).filter(|gap| *gap > 0);
            }
            DiffTag::Delete => origins[to.start] = (from.start..=from.end).rfind(is_separator).or(Some(from.end)),
        }
    }
    origins[0] = Some(0);
    // Spaces at the end go with a line of which no word is left. A tab there is an empty column.
    let has_shared_word = ops.iter().any(|op| op.tag() == DiffTag::Equal);
    let last = quoted.words.len();
    let keeps_end = has_shared_word || actual.gaps[last].contains(|each| each != ' ');
    origins[new.words.len()] = keeps_end.then_some(last);

    let mut out = String::new();
    for (index, (gap, origin)) in new.gaps.iter().zip(origins).enumerate() {
        out.push_str(origin.filter(|old| quoted.gaps[*old] == *gap).map_or(gap, |old| actual.gaps[old]));
        out.push_str(new.words.get(index).unwrap_or(&""));
    }
    Some(out)
}
