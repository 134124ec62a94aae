//! The two ways in which `old` can match. Both take time linear in the text.

use std::{cmp::Reverse, ops::Range};

use memchr::memmem;

use super::style::is_blank;
use crate::text::lines;

/// The first `most` places that hold `old`.
pub fn exact(text: &str, old: &str, overlapping: bool, most: usize) -> Vec<Range<usize>> {
    let step = if overlapping { 1 } else { old.len() };
    starts(text, old, step).take(most).map(|start| start..start + old.len()).collect()
}

/// The first `most` runs of whole lines that differ from `old` in white space alone, without their last line break.
pub fn loose(text: &str, old: &str, overlapping: bool, most: usize) -> Vec<Range<usize>> {
    let old = old.strip_suffix('\n').unwrap_or(old);
    let count = lines::count_breaks(old.as_bytes()) + 1;
    if is_blank(old) {
        return Vec::new();
    }
    let Some(window) = window(text, old, count) else { return Vec::new() };
    let searched = &text[window.clone()];
    let (haystack, needle) = (squeeze_lines(searched.strip_suffix('\n').unwrap_or(searched)), squeeze_lines(old));

    let (mut squeezed_at, mut start) = (0, window.start);
    let step = if overlapping { 1 } else { needle.len() - 1 };
    let places = starts(&haystack, &needle, step).take(most).map(|found| {
        start = lines::forward(text, start, lines::count_breaks(&haystack.as_bytes()[squeezed_at..found]));
        squeezed_at = found;
        start..lines::end_of(text, lines::forward(text, start, count - 1))
    });
    places.collect()
}

fn starts<'a>(haystack: &'a str, needle: &'a str, step: usize) -> impl Iterator<Item = usize> + 'a {
    let (finder, mut from) = (memmem::Finder::new(needle), 0);
    std::iter::from_fn(move || {
        let start = from + finder.find(&haystack.as_bytes()[from..])?;
        from = start + step;
        Some(start)
    })
}

/// The lines that can hold a match of `count` lines. Each must have `old`'s longest words, which are quick to find.
fn window(text: &str, old: &str, count: usize) -> Option<Range<usize>> {
    let mut words: Vec<&str> = old.split_whitespace().take(1000).collect();
    words.sort_by_key(|word| Reverse(word.len()));
    words.iter().take(4).try_fold(0..text.len(), |window, word| {
        let part = &text[window.clone()];
        let mut hits = memmem::find_iter(part.as_bytes(), word);
        let first = hits.next()?;
        let end = lines::forward(part, hits.last().unwrap_or(first), count);
        Some(window.start + lines::back(part, first, count - 1)..window.start + end)
    })
}

/// Every line squeezed and between line breaks, so that a substring search matches whole lines only.
fn squeeze_lines(text: &str) -> String {
    let mut squeezed = String::with_capacity(text.len() + 2);
    squeezed.push('\n');
    for line in text.split('\n') {
        squeeze(line, &mut squeezed);
        squeezed.push('\n');
    }
    squeezed
}

/// Appends the words of `line`, one space apart.
pub fn squeeze(line: &str, out: &mut String) {
    for (index, word) in line.split_whitespace().enumerate() {
        if index > 0 {
            out.push(' ');
        }
        out.push_str(word);
    }
}
