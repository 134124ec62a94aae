//! Explains a miss between two texts that look the same, by naming the character in which they differ.

use std::fmt;

use unicode_normalization::char::{decompose_canonical, is_combining_mark};

use super::lines;

/// How many lines of a quote are looked up, each in the whole text.
const MAX_QUOTED_LINES: usize = 50;

/// Characters that are hard to see or to tell apart: each with what it passes for, if anything, and its name.
const LOOKALIKES: [(char, Option<char>, &str); 23] = [
    ('\t', Some(' '), "tab"),
    ('\r', None, "carriage return"),
    (' ', Some(' '), "space"),
    ('\u{a0}', Some(' '), "no-break space"),
    ('\u{ad}', None, "soft hyphen"),
    ('\u{200b}', None, "zero-width space"),
    ('\u{200c}', None, "zero-width non-joiner"),
    ('\u{200d}', None, "zero-width joiner"),
    ('\u{200e}', None, "left-to-right mark"),
    ('\u{200f}', None, "right-to-left mark"),
    ('\u{2010}', Some('-'), "hyphen"),
    ('\u{2011}', Some('-'), "non-breaking hyphen"),
    ('\u{2013}', Some('-'), "en dash"),
    ('\u{2014}', Some('-'), "em dash"),
    ('\u{2018}', Some('\''), "left curly quote"),
    ('\u{2019}', Some('\''), "right curly quote"),
    ('\u{201c}', Some('"'), "left curly double quote"),
    ('\u{201d}', Some('"'), "right curly double quote"),
    ('\u{202f}', Some(' '), "narrow no-break space"),
    ('\u{2060}', None, "word joiner"),
    ('\u{2212}', Some('-'), "minus sign"),
    ('\u{fe0f}', None, "emoji variation selector"),
    ('\u{feff}', None, "byte-order mark"),
];

/// Cyrillic and Greek letters, and below them the Latin ones of the same shape.
const HOMOGLYPHS: [&str; 2] = ["аеорсухіАВЕКМНОРСТХοΑΒΕΗΙΚΜΝΟΡΤΧ", "aeopcyxiABEKMHOPCTXoABEHIKMNOPTX"];

/// The first character in which a quote differs from a passage that looks like it.
#[derive(Debug, PartialEq, Eq)]
pub struct LookalikeMismatch {
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    /// `None` where only the other side has a character.
    pub in_text: Option<char>,
    pub in_quote: Option<char>,
}

/// Finds a line of `quote` that is not in `text`, but would be if characters that look alike were the same.
pub fn find_mismatch(text: &str, quote: &str) -> Option<LookalikeMismatch> {
    let plain_text: String = text.chars().filter_map(appearance).collect();
    let quoted = quote.split('\n').take(MAX_QUOTED_LINES).map(str::trim_ascii);
    quoted.filter(|line| !text.contains(line)).find_map(|line| {
        let plain_line: String = line.chars().filter_map(appearance).collect();
        let skipped = plain_text[..plain_text.find(&plain_line)?].chars().count();
        let (start, _) = text.char_indices().filter(|(_, each)| appearance(*each).is_some()).nth(skipped)?;
        let (same, _) = lines::common_ends(&text[start..], line);
        let at = start + same;
        let (in_text, in_quote) = (text[at..].chars().next(), line[same..].chars().next());
        // Of a letter and its separate accent, the accent is what cannot be seen.
        let accent = |rest: &str| rest.chars().nth(1).filter(|each| is_combining_mark(*each));
        let is_invisible = |each: Option<char>| each.is_some_and(|each| appearance(each).is_none());
        // Where one side has an invisible character, the other has nothing to set against it.
        let (in_text, in_quote) = match (is_invisible(in_text), is_invisible(in_quote)) {
            (true, false) => (accent(&text[at..]).or(in_text), None),
            (false, true) => (None, accent(&line[same..]).or(in_quote)),
            _ => (accent(&text[at..]).or(in_text), accent(&line[same..]).or(in_quote)),
        };
        let column = text[lines::start_of(text, at)..at].chars().count() + 1;
        Some(LookalikeMismatch { line: lines::number_at(text, at), column, in_text, in_quote })
    })
}

/// What a reader takes `character` for; `None` if it cannot be seen.
fn appearance(character: char) -> Option<char> {
    if character.is_ascii_graphic() || matches!(character, ' ' | '\n') {
        Some(character)
    } else if let Some((_, plain, _)) = LOOKALIKES.iter().find(|(each, ..)| *each == character) {
        *plain
    } else if character.is_whitespace() {
        Some(' ')
    } else if character.is_control()
        || is_combining_mark(character)
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2061}'..='\u{2069}')
    {
        None
    } else {
        let mut base = None;
        decompose_canonical(character, |part| base = base.or(Some(part)));
        let latin = HOMOGLYPHS[0].chars().zip(HOMOGLYPHS[1].chars()).find(|(each, _)| *each == character);
        latin.map(|(_, latin)| latin).or(base)
    }
}

/// Without the line, which the caller may count in another way.
impl fmt::Display for LookalikeMismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (in_text, in_quote) = (describe(self.in_text), describe(self.in_quote));
        write!(out, "column {}, the file has {in_text} where `old` has {in_quote}", self.column)
    }
}

fn describe(character: Option<char>) -> String {
    let Some(character) = character else { return "nothing".to_owned() };
    let name = match LOOKALIKES.iter().find(|(each, ..)| *each == character) {
        Some((.., name)) => (*name).to_owned(),
        None if is_combining_mark(character) => "combining accent".to_owned(),
        None if appearance(character).is_none() => "invisible".to_owned(),
        None if character.is_whitespace() => "a special space".to_owned(),
        None => character.to_string(),
    };
    format!("U+{:04X} ({name})", u32::from(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_differing_character_is_named() {
        for (text, quote, wanted) in [
            ("x\nPay the\u{a0}fee.", "the fee", "column 8, the file has U+00A0 (no-break space) where"),
            ("a\n\tto\u{200b}ken", "a\n  token", "has U+200B (zero-width space) where `old` has nothing"),
            ("token", "to\u{ad}ken", "has nothing where `old` has U+00AD (soft hyphen)"),
            ("it’s", "it's", "U+2019 (right curly quote) where `old` has U+0027 (')"),
            ("cafe\u{301} noir", "café noir", "U+0301 (combining accent) where `old` has U+00E9 (é)"),
            ("pаss", "pass", "U+0430"),
            ("0\t1\t2", "1 2", "U+0009 (tab)"),
        ] {
            let said = find_mismatch(text, quote).unwrap().to_string();
            assert!(said.contains(wanted), "{said}");
        }
        assert_eq!(find_mismatch("rate = 10", "rate = 12"), None);
    }
}
