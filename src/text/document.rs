//! A file's bytes seen as plain text with LF line ends, and the way back.
//!
//! Changes are spliced into the original bytes: what they do not touch is copied, never re-encoded.

use std::{borrow::Cow, ops::Range};

use encoding_rs::Decoder;
use memchr::{memchr, memchr_iter};

use super::{
    encoding::{Charset, Decoded},
    lines,
};

/// Puts `text` in place of `range` of [`Document::text`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Splice<'a> {
    pub range: Range<usize>,
    pub text: Cow<'a, str>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    #[error("the file's encoding, {charset}, cannot hold {character:?} (U+{:04X})", u32::from(*character))]
    CannotHold { character: char, charset: Charset },
    #[error("it would damage bytes nearby that are not valid {0}")]
    Undecodable(Charset),
}

#[derive(Debug)]
pub struct Document<'a> {
    bytes: &'a [u8],
    stored: Decoded<'a>,
    /// The text with LF line ends, if it has others.
    plain: Option<String>,
    /// A lone CR ends lines only in a file that has no LF at all.
    ends_in_cr: bool,
}

impl<'a> Document<'a> {
    pub fn with_charset(bytes: &'a [u8], charset: Charset) -> Self {
        let stored = charset.decode(bytes);
        let ends_in_cr = lines::has_only_cr_ends(stored.text.as_bytes(), 0);
        let plain = match lines::to_lf(&stored.text) {
            Cow::Owned(plain) => Some(plain),
            Cow::Borrowed(text) => ends_in_cr.then(|| text.replace('\r', "\n")),
        };
        Self { bytes, stored, plain, ends_in_cr }
    }

    /// No BOM, and LF line ends.
    pub fn text(&self) -> &str {
        self.plain.as_deref().unwrap_or(&self.stored.text)
    }

    pub fn charset(&self) -> Charset {
        self.stored.charset
    }

    /// What [`Self::text`] would give for these bytes, with at most one copy of the text in memory.
    pub fn text_of(bytes: &[u8], charset: Charset) -> Cow<'_, str> {
        let text = charset.decode(bytes).text;
        if memchr(b'\r', text.as_bytes()).is_none() {
            return text;
        }
        let ends_in_cr = lines::has_only_cr_ends(text.as_bytes(), 0);
        let (mut plain, mut kept) = (text.into_owned().into_bytes(), 0);
        for at in 0..plain.len() {
            if plain[at] != b'\r' || plain.get(at + 1) != Some(&b'\n') {
                plain[kept] = if ends_in_cr && plain[at] == b'\r' { b'\n' } else { plain[at] };
                kept += 1;
            }
        }
        plain.truncate(kept);
        Cow::Owned(String::from_utf8(plain).unwrap_or_default())
    }

    /// Whether some bytes did not decode and stand as U+FFFD.
    pub fn is_lossy(&self) -> bool {
        self.stored.lossy
    }

    /// `text` with its line ends as [`Self::text`] would show them.
    pub fn normalise<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let text = lines::to_lf(text);
        if self.ends_in_cr { text.replace('\r', "\n").into() } else { text }
    }

    /// The line end of every line, if there is one and they all agree.
    pub fn uniform_ending(&self) -> Option<&'static str> {
        let returns = self.stored.text.len() - self.text().len();
        match returns {
            _ if self.ends_in_cr => Some("\r"),
            0 => self.text().contains('\n').then_some("\n"),
            _ => (returns == lines::count_breaks(self.text().as_bytes())).then_some("\r\n"),
        }
    }

    /// The file's bytes after `splices`, which are in order and do not overlap.
    pub fn splice(&self, splices: &[Splice<'_>]) -> Result<Vec<u8>, EncodeError> {
        let (charset, stored) = (self.charset(), &*self.stored.text);
        let body = &self.bytes[charset.bom.len()..];
        let added: usize = splices.iter().map(|splice| splice.text.len()).sum();
        let mut out = Vec::with_capacity(self.bytes.len() + added * 2);
        out.extend_from_slice(charset.bom);

        let is_verbatim = charset.is_utf8() && !self.is_lossy();
        let mut in_stored = StoredOffsets::new(stored, stored.len() - self.text().len());
        let mut in_bytes = ByteOffsets::new(body, charset);
        let mut endings = LineEndings { stored, is_cr: self.ends_in_cr, line: None };
        let (mut expected, mut stored_from, mut bytes_from) = (Vec::new(), 0, 0);
        for splice in splices {
            let range = in_stored.of(splice.range.start)..in_stored.of(splice.range.end);
            let text = endings.apply(&splice.text, range.clone());
            let mut bytes = range.clone();
            if !is_verbatim {
                bytes = in_bytes.of(range.start)..in_bytes.of(range.end);
                // The reader saw U+FFFD for a stray byte, and writing that back would destroy the byte.
                if text.contains('\u{fffd}') && charset.decode(&body[bytes.clone()]).lossy {
                    return Err(EncodeError::Undecodable(charset));
                }
                expected.extend([Cow::Borrowed(&stored[stored_from..range.start]), text.clone()]);
            }
            out.extend_from_slice(&body[bytes_from..bytes.start]);
            charset.encode(&text, &mut out).map_err(|character| EncodeError::CannotHold { character, charset })?;
            stored_from = range.end;
            bytes_from = bytes.end;
        }
        out.extend_from_slice(&body[bytes_from..]);
        // A stray lead byte could swallow what now follows it.
        expected.push(Cow::Borrowed(&stored[stored_from..]));
        if !is_verbatim && !charset.encoding.is_single_byte() && !decodes_to(&out, charset, &expected) {
            return Err(EncodeError::Undecodable(charset));
        }
        Ok(out)
    }
}

/// A whole file that holds `content`. An `ending` of `None` keeps the line ends of `content`.
pub fn file_bytes(content: &str, charset: Charset, ending: Option<&str>) -> Result<Vec<u8>, EncodeError> {
    let content = if charset.bom.is_empty() { content } else { content.strip_prefix('\u{feff}').unwrap_or(content) };
    let content = ending.map_or(Cow::Borrowed(content), |ending| lines::with_ending(content, ending));
    let mut bytes = charset.bom.to_vec();
    charset.encode(&content, &mut bytes).map_err(|character| EncodeError::CannotHold { character, charset })?;
    Ok(bytes)
}

/// Whether `bytes` are the text of all `pieces`. It compares as it decodes, since the file may be large.
fn decodes_to(bytes: &[u8], charset: Charset, pieces: &[Cow<'_, str>]) -> bool {
    let mut expected = pieces.iter().flat_map(|piece| piece.bytes());
    let mut is_equal = true;
    charset.decode_in_pieces(&bytes[charset.bom.len()..], |piece| {
        is_equal &= expected.by_ref().take(piece.len()).eq(piece.bytes());
    });
    is_equal && expected.next().is_none()
}

/// Gives new lines the ends of the lines that they replace, and any further ones the end of the line they join.
struct LineEndings<'a> {
    stored: &'a str,
    is_cr: bool,
    /// Where the line last looked at ends, and how, so that many splices in one long line search it once.
    line: Option<(usize, &'static str)>,
}

impl LineEndings<'_> {
    fn apply<'t>(&mut self, text: &'t str, range: Range<usize>) -> Cow<'t, str> {
        if !text.contains('\n') {
            return Cow::Borrowed(text);
        }
        let mut at = range.start;
        let mut styled = String::with_capacity(text.len());
        for line in text.split_inclusive('\n') {
            let Some(content) = line.strip_suffix('\n') else { return Cow::Owned(styled + line) };
            let (end, ending) = self.line_at(at);
            styled.extend([content, ending]);
            at = if end < range.end { end + 1 } else { at };
        }
        Cow::Owned(styled)
    }

    fn line_at(&mut self, at: usize) -> (usize, &'static str) {
        if let Some(line) = self.line.filter(|(end, _)| at <= *end) {
            return line;
        }
        let end = lines::end_of(self.stored, at);
        let through_break = if end < self.stored.len() { end + 1 } else { lines::start_of(self.stored, end) };
        let ending = match self.stored[..through_break].ends_with("\r\n") {
            _ if self.is_cr => "\r",
            true => "\r\n",
            false => "\n",
        };
        *self.line.insert((end, ending))
    }
}

/// Maps rising offsets in the LF text to offsets in the text as stored. None falls inside a CRLF.
struct StoredOffsets<'a> {
    stored: &'a [u8],
    returns: std::iter::Peekable<memchr::Memchr<'a>>,
    passed: usize,
}

impl<'a> StoredOffsets<'a> {
    fn new(stored: &'a str, dropped: usize) -> Self {
        let stored = if dropped == 0 { &[] } else { stored.as_bytes() };
        Self { stored, returns: memchr_iter(b'\r', stored).peekable(), passed: 0 }
    }

    fn of(&mut self, offset: usize) -> usize {
        while let Some(at) = self.returns.next_if(|at| *at < offset + self.passed) {
            self.passed += usize::from(self.stored.get(at + 1) == Some(&b'\n'));
        }
        offset + self.passed
    }
}

/// Maps rising offsets in decoded text to offsets in the bytes, by decoding them again.
struct ByteOffsets<'a> {
    bytes: &'a [u8],
    decoder: Decoder,
    read: usize,
    written: usize,
    scratch: Vec<u8>,
}

impl<'a> ByteOffsets<'a> {
    const STEP: usize = 1024;

    fn new(bytes: &'a [u8], charset: Charset) -> Self {
        let decoder = charset.encoding.new_decoder_without_bom_handling();
        Self { bytes, decoder, read: 0, written: 0, scratch: vec![0; Self::STEP * 4] }
    }

    fn of(&mut self, offset: usize) -> usize {
        while self.written < offset && self.read < self.bytes.len() {
            // A byte decodes to three at most, so a step this long cannot pass the offset.
            let step = ((offset - self.written) / 4).saturating_sub(4).clamp(1, Self::STEP);
            let input = &self.bytes[self.read..self.bytes.len().min(self.read + step)];
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(input, &mut self.scratch, false);
            self.read += read;
            self.written += written;
            if let encoding_rs::DecoderResult::Malformed(_, read_beyond) = result {
                self.written += '\u{fffd}'.len_utf8();
                self.read -= usize::from(read_beyond);
                self.decoder = self.decoder.encoding().new_decoder_without_bom_handling();
            }
        }
        self.read
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::encoding::detect;

    fn replace(bytes: &[u8], old: &str, new: &str) -> Result<Vec<u8>, EncodeError> {
        replace_in(&Document::with_charset(bytes, detect(bytes, true).unwrap()), old, new)
    }

    fn replace_in(document: &Document<'_>, old: &str, new: &str) -> Result<Vec<u8>, EncodeError> {
        let start = document.text().find(old).unwrap();
        document.splice(&[Splice { range: start..start + old.len(), text: new.into() }])
    }

    #[test]
    fn new_lines_end_as_their_neighbours_do() {
        assert_eq!(replace(b"a\r\nb\nc\r\n", "b", "x\ny").unwrap(), b"a\r\nx\ny\nc\r\n");
        assert_eq!(replace(b"a\r\nb\nc\r\n", "a\nb\nc", "1\n2\n3\n4").unwrap(), b"1\r\n2\n3\r\n4\r\n");
        assert_eq!(replace(b"a\r\nb", "b", "b\nc").unwrap(), b"a\r\nb\r\nc");
        assert_eq!(replace(b"a\rb\r", "a\nb", "a\nx\nb").unwrap(), b"a\rx\rb\r");
    }

    #[test]
    fn undecodable_bytes_stay() {
        assert_eq!(replace(b"\xc3\xa9\xe2\xc3\xa0 b\xf0\x9f", "à", "a").unwrap(), b"\xc3\xa9\xe2a b\xf0\x9f");
        assert_eq!(replace(b"\xff\xfe\x00\xd8a\0b\0!", "a", "é").unwrap(), b"\xff\xfe\x00\xd8\xe9\0b\0!");
        let refused = replace(b"\xc3\xa9 a\xffb", "a\u{fffd}b", "x\u{fffd}y");
        assert_eq!(refused, Err(EncodeError::Undecodable(Charset::UTF_8)));
    }

    #[test]
    fn a_character_with_two_spellings_keeps_its_own() {
        // Shift JIS has U+2252 at both 81E0 and 8790.
        let before = Document::with_charset(b"\x87\x90 \x95\x5c = 1\n", Charset::unmarked(encoding_rs::SHIFT_JIS));
        assert_eq!(replace_in(&before, "1", "二").unwrap(), b"\x87\x90 \x95\x5c = \x93\xf1\n");
    }

    #[test]
    fn other_content_takes_only_uniform_conventions() {
        let restyle = |bytes: &[u8], content| {
            let document = Document::with_charset(bytes, detect(bytes, true).unwrap());
            file_bytes(content, document.charset(), document.uniform_ending()).unwrap()
        };
        assert_eq!(restyle(b"\xef\xbb\xbfa\r\n", "\u{feff}b\nc\r\n"), b"\xef\xbb\xbfb\r\nc\r\n");
        assert_eq!(restyle(b"caf\xe9\n", "thé\r\n"), b"th\xe9\n");
        assert_eq!(restyle(b"a\r\nb\n", "c\nd\r\n"), b"c\nd\r\n");
        assert_eq!(restyle(b"", "c\r\n"), b"c\r\n");
    }

    #[test]
    fn the_text_alone_is_that_of_the_document() {
        for bytes in [&b"a\r\n\xe9\rb\r\r\n\r"[..], b"a\rb\r", b"a\n"] {
            assert_eq!(
                Document::text_of(bytes, Charset::unmarked(encoding_rs::WINDOWS_1252)),
                Document::with_charset(bytes, Charset::unmarked(encoding_rs::WINDOWS_1252)).text()
            );
        }
    }
}
