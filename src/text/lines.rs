//! Positions in text whose lines end in LF. Form feeds and Unicode separators end no line.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use memchr::{memchr, memchr_iter, memrchr};

use crate::limits::MAX_COMPARED_LINES;

/// Whether stored text has more than [`MAX_COMPARED_LINES`] line ends of either kind.
pub fn are_too_many_to_compare(bytes: &[u8]) -> bool {
    [b'\n', b'\r'].into_iter().any(|end| memchr_iter(end, bytes).count() > MAX_COMPARED_LINES)
}

/// A stream whose lines end in LF, even if they were stored with a lone CR.
pub struct LfStream<R> {
    input: R,
    is_cr: bool,
}

impl<R> LfStream<R> {
    /// `sample` is the start of the file that `input` reads.
    pub fn new(input: R, sample: &[u8]) -> Self {
        Self { input, is_cr: ends_in_cr(sample) }
    }

    pub fn get_ref(&self) -> &R {
        &self.input
    }
}

impl<R: Read> Read for LfStream<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        if self.is_cr {
            buffer[..count].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(count)
    }
}

/// Whether the lines of a file that starts with `sample` end in a lone CR.
pub fn ends_in_cr(sample: &[u8]) -> bool {
    // The sample may be cut inside a CRLF, which takes four bytes in UTF-16.
    has_only_cr_ends(sample, 3)
}

/// A lone CR ends lines only where there is no LF at all. A CR in the last `unsure_bytes` does not count.
pub(super) fn has_only_cr_ends(bytes: &[u8], unsure_bytes: usize) -> bool {
    memchr(b'\n', bytes).is_none() && memchr(b'\r', &bytes[..bytes.len().saturating_sub(unsure_bytes)]).is_some()
}

pub fn count_breaks(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count()
}

/// A last line needs no line break.
pub fn count(text: &str) -> usize {
    count_breaks(text.as_bytes()) + usize::from(!text.is_empty() && !text.ends_with('\n'))
}

/// The number, from 1, of the line that holds byte `at`.
pub fn number_at(text: &str, at: usize) -> usize {
    count_breaks(&text.as_bytes()[..at]) + 1
}

/// Where the line that holds byte `at` starts.
pub fn start_of(text: &str, at: usize) -> usize {
    memrchr(b'\n', &text.as_bytes()[..at]).map_or(0, |found| found + 1)
}

/// Where the line that holds byte `at` ends, before its line break.
pub fn end_of(text: &str, at: usize) -> usize {
    memchr(b'\n', &text.as_bytes()[at..]).map_or(text.len(), |found| at + found)
}

/// The start of the line that lies `count` lines above the one that holds byte `at`, or 0.
pub fn back(text: &str, at: usize, count: usize) -> usize {
    memchr_iter(b'\n', &text.as_bytes()[..at]).nth_back(count).map_or(0, |found| found + 1)
}

/// The position just past the `count`th line break from byte `at` on, or the end.
pub fn forward(text: &str, at: usize, count: usize) -> usize {
    let Some(skipped) = count.checked_sub(1) else { return at };
    memchr_iter(b'\n', &text.as_bytes()[at..]).nth(skipped).map_or(text.len(), |found| at + found + 1)
}

/// `text` with each CRLF made LF.
pub fn to_lf(text: &str) -> Cow<'_, str> {
    let mut returns = memchr_iter(b'\r', text.as_bytes()).filter(|at| text[at + 1..].starts_with('\n')).peekable();
    if returns.peek().is_none() {
        return Cow::Borrowed(text);
    }
    let (mut plain, mut from) = (String::with_capacity(text.len()), 0);
    for at in returns {
        plain.push_str(&text[from..at]);
        from = at + 1;
    }
    Cow::Owned(plain + &text[from..])
}

/// `text` with each LF and CRLF made `ending`.
pub fn with_ending<'a>(text: &'a str, ending: &str) -> Cow<'a, str> {
    if ending == "\n" { to_lf(text) } else { to_lf(text).replace('\n', ending).into() }
}

/// At most about `most` bytes of `line`, taken around byte `focus`, with `…` where it was cut.
pub fn excerpt(line: &str, focus: usize, most: usize) -> Cow<'_, str> {
    if line.len() <= most {
        return Cow::Borrowed(line);
    }
    let start = line.floor_char_boundary(focus.saturating_sub(most / 2).min(line.len() - most));
    let end = line.ceil_char_boundary(start + most);
    let mark = |cut: bool| if cut { "…" } else { "" };
    Cow::Owned(format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len())))
}

/// How many bytes `a` and `b` share at their start, and then at their end, in whole characters.
pub fn common_ends(a: &str, b: &str) -> (usize, usize) {
    let head = a.floor_char_boundary(common_prefix(a.as_bytes(), b.as_bytes()));
    let tail = common_suffix(&a.as_bytes()[head..], &b.as_bytes()[head..]);
    (head, a.len() - a.ceil_char_boundary(a.len() - tail))
}

/// Comparing blocks first lets `memcmp` cross a large file.
const BLOCK: usize = 512;

pub(super) fn common_prefix(x: &[u8], y: &[u8]) -> usize {
    let blocks = x.chunks_exact(BLOCK).zip(y.chunks_exact(BLOCK)).take_while(|(x, y)| x == y).count() * BLOCK;
    blocks + x[blocks..].iter().zip(&y[blocks..]).take_while(|(x, y)| x == y).count()
}

pub(super) fn common_suffix(x: &[u8], y: &[u8]) -> usize {
    let blocks = x.rchunks_exact(BLOCK).zip(y.rchunks_exact(BLOCK)).take_while(|(x, y)| x == y).count() * BLOCK;
    let (x, y) = (&x[..x.len() - blocks], &y[..y.len() - blocks]);
    blocks + x.iter().rev().zip(y.iter().rev()).take_while(|(x, y)| x == y).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_ends_split_no_character_and_do_not_overlap() {
        assert_eq!(common_ends("aéz", "aèz"), (1, 1));
        assert_eq!(common_ends("aa", "aaa"), (2, 0));
        assert_eq!(common_ends("é", "©"), (0, 0));
        let long = "x".repeat(2000);
        assert_eq!(common_ends(&format!("{long}a{long}"), &format!("{long}bb{long}")), (2000, 2000));
    }

    #[test]
    fn only_a_return_before_a_line_feed_is_dropped() {
        assert_eq!(to_lf("a\r\nb\rc\r\r\n\r"), "a\nb\rc\r\n\r");
    }

    #[test]
    fn an_excerpt_shows_its_focus() {
        assert_eq!(excerpt("0123456789", 5, 4), "…3456…");
        assert_eq!(excerpt("0123456789", 10, 4), "…6789");
        assert_eq!(excerpt("ééé", 0, 3), "éé…");
    }
}
