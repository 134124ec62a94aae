//! The encoding in which the file tools read and write a file. A doubtful guess never decides what is written.

use std::collections::HashSet;

use encoding_rs::Encoding;

use super::objection::Objection;
use crate::text::encoding::{self, Charset, Declaration, SAMPLE_BYTES};

/// A guess is doubtful until it rests on this many bytes beyond ASCII, of this many values: a few sentences' worth.
const MIN_EVIDENCE_BYTES: usize = 64;
const MIN_EVIDENCE_VALUES: usize = 12;

#[derive(Debug, Clone, Copy)]
pub struct FileCharset {
    pub charset: Charset,
    /// Whether neither the file nor the agent has named it.
    is_unnamed: bool,
}

impl FileCharset {
    /// `None` if `bytes` are binary. `named` is what the agent has read them as, which only a BOM overrules.
    pub fn of(bytes: &[u8], is_whole: bool, named: Option<&'static Encoding>) -> Option<Self> {
        let known = |charset| Some(Self { charset, is_unnamed: false });
        let detected = encoding::detect(bytes, is_whole);
        let charset = match (detected, named) {
            (Some(marked), _) if !marked.bom.is_empty() => return known(marked),
            (_, Some(named)) => return known(Charset::unmarked(named)),
            (detected, None) => detected?,
        };
        match Declaration::of(bytes).filter(|declared| encoding::is_legacy(declared.encoding)) {
            // A file that was converted to UTF-8 often keeps its old declaration.
            Some(declared) if !charset.is_utf8() || bytes.is_ascii() => known(Charset::unmarked(declared.encoding)),
            _ => Some(Self { charset, is_unnamed: true }),
        }
    }

    /// Objects to a character in `texts` whose bytes would rest on a doubtful guess about the file of these `bytes`.
    /// One that the file holds already is written as it is there, whatever the encoding is called.
    pub fn doubt<'a>(self, bytes: &[u8], texts: impl IntoIterator<Item = &'a str>) -> Option<Objection> {
        let mut added = texts.into_iter().flat_map(str::chars).filter(|each| !each.is_ascii()).peekable();
        if added.peek().is_none() || !self.is_doubtful(bytes) {
            return None;
        }
        let held: HashSet<char> = self.charset.decode(bytes).text.chars().filter(|each| !each.is_ascii()).collect();
        let character = added.find(|each| !held.contains(each))?;
        Some(Objection::new(
            format!(
                "its encoding is a guess from little text, {}, and U+{:04X} is new to it",
                self.charset,
                u32::from(character)
            ),
            format!(
                "Call read_file with encoding=\"{}\", or with the one in which it reads right, and try again. To \
                 convert it, give write_file its whole text and encoding=\"utf-8\"",
                self.charset.encoding.name().to_ascii_lowercase()
            ),
        ))
    }

    fn is_doubtful(self, bytes: &[u8]) -> bool {
        if !self.is_unnamed || Encoding::utf8_valid_up_to(bytes) == bytes.len() {
            return false;
        }
        let evidence: Vec<u8> = bytes.iter().copied().filter(|byte| !byte.is_ascii()).take(SAMPLE_BYTES).collect();
        evidence.len() < MIN_EVIDENCE_BYTES || evidence.iter().collect::<HashSet<_>>().len() < MIN_EVIDENCE_VALUES
    }
}

/// Objects if programs that go by what the text `after` declares would misread it in `charset`, and could read `before`.
pub fn against_declaration(charset: Charset, before: &str, after: &str) -> Option<Objection> {
    let is_misread = |text: &str| {
        Declaration::of(text.as_bytes()).is_some_and(|declared| {
            let is_same = declared.encoding == charset.encoding
                || (charset.is_utf16() && Charset::unmarked(declared.encoding).is_utf16());
            !text.is_ascii() && (!is_same || declared.first_beyond(text).is_some())
        })
    };
    (is_misread(after) && !is_misread(before)).then(|| {
        Objection::new(
            "it would hold characters that are not in the encoding which it declares",
            "Write them as escapes, or give write_file the whole text with a declaration of utf-8",
        )
    })
}
