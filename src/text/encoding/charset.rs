//! Turns the bytes of a known encoding into text, and back.

use std::{borrow::Cow, fmt};

use encoding_rs::{CoderResult, EncoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// How a file's text is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Charset {
    pub encoding: &'static Encoding,
    /// The byte-order mark that the file starts with; empty if none.
    pub bom: &'static [u8],
}

/// A file's text, without its BOM and with its own line ends.
#[derive(Debug)]
pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    pub charset: Charset,
    /// Whether some bytes did not decode and stand as U+FFFD.
    pub lossy: bool,
}

/// Whether it is an older superset of ASCII, such as Latin-1 or Shift JIS.
pub fn is_legacy(encoding: &'static Encoding) -> bool {
    encoding != UTF_8 && encoding.is_ascii_compatible()
}

/// The encoding of this name, spelt as on the web or as in Python.
pub fn named(label: &[u8]) -> Option<&'static Encoding> {
    let hyphenated: Vec<u8> = label.iter().map(|byte| if *byte == b'_' { b'-' } else { *byte }).collect();
    let joined: Vec<u8> = label.iter().copied().filter(u8::is_ascii_alphanumeric).collect();
    Encoding::for_label_no_replacement(&hyphenated).or_else(|| Encoding::for_label_no_replacement(&joined))
}

impl Charset {
    pub const UTF_8: Self = Self { encoding: UTF_8, bom: b"" };

    pub fn unmarked(encoding: &'static Encoding) -> Self {
        Self { encoding, bom: b"" }
    }

    /// With a byte-order mark, if `encoding` has one.
    pub fn marked(encoding: &'static Encoding) -> Self {
        let marks: [(_, &[u8]); 3] = [(UTF_8, b"\xef\xbb\xbf"), (UTF_16LE, b"\xff\xfe"), (UTF_16BE, b"\xfe\xff")];
        Self { encoding, bom: marks.into_iter().find(|(each, _)| *each == encoding).map_or(b"", |(_, bom)| bom) }
    }

    pub fn is_utf8(self) -> bool {
        self.encoding == UTF_8
    }

    pub fn is_utf16(self) -> bool {
        self.encoding == UTF_16LE || self.encoding == UTF_16BE
    }

    pub fn decode(self, bytes: &[u8]) -> Decoded<'_> {
        let body = bytes.strip_prefix(self.bom).unwrap_or(bytes);
        if self.is_utf8()
            && let Some(text) = UTF_8.decode_without_bom_handling_and_without_replacement(body)
        {
            return Decoded { text, charset: self, lossy: false };
        }
        let mut text = String::with_capacity(body.len() + body.len() / 4);
        let lossy = self.decode_in_pieces(body, |piece| text.push_str(piece));
        Decoded { text: Cow::Owned(text), charset: self, lossy }
    }

    /// Hands the text of `body`, which has no BOM, to `take`, and says whether some bytes did not decode.
    /// Decoding in one call would touch memory for the worst case, which is three times the size of `body`.
    pub fn decode_in_pieces(self, mut body: &[u8], mut take: impl FnMut(&str)) -> bool {
        let (mut decoder, mut piece) =
            (self.encoding.new_decoder_without_bom_handling(), String::with_capacity(16 << 10));
        let mut is_lossy = false;
        loop {
            let (result, read, has_replaced) = decoder.decode_to_string(body, &mut piece, true);
            take(&piece);
            is_lossy |= has_replaced;
            if result == CoderResult::InputEmpty {
                return is_lossy;
            }
            body = &body[read..];
            piece.clear();
        }
    }

    /// Appends `text` to `out`, or gives the first character that this encoding cannot hold.
    pub fn encode(self, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
        if self.is_utf16() {
            let to_bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            out.extend(text.encode_utf16().flat_map(to_bytes));
            return Ok(());
        }
        if self.is_utf8() || text.is_ascii() {
            out.extend_from_slice(text.as_bytes());
            return Ok(());
        }
        // No encoding takes more than twice the bytes of UTF-8.
        let mut bytes = Vec::with_capacity(text.len() * 2 + 8);
        let (result, _) =
            self.encoding.new_encoder().encode_from_utf8_to_vec_without_replacement(text, &mut bytes, true);
        if let EncoderResult::Unmappable(character) = result {
            return Err(character);
        }
        // Some encoders substitute look-alikes, such as a backslash for the yen sign.
        let (back, _) = self.encoding.decode_without_bom_handling(&bytes);
        if let Some((wanted, _)) = text.chars().zip(back.chars()).find(|(wanted, got)| wanted != got) {
            return Err(wanted);
        }
        out.extend_from_slice(&bytes);
        Ok(())
    }
}

impl fmt::Display for Charset {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if self.encoding == WINDOWS_1252 { "windows-1252 (Latin-1)" } else { self.encoding.name() })
    }
}

#[cfg(test)]
mod tests {
    use encoding_rs::SHIFT_JIS;

    use super::*;

    #[test]
    fn a_look_alike_is_never_substituted() {
        assert_eq!(Charset { encoding: SHIFT_JIS, bom: b"" }.encode("¥1", &mut Vec::new()), Err('¥'));
        assert_eq!(Charset::unmarked(WINDOWS_1252).encode("é猫", &mut Vec::new()), Err('猫'));
    }
}
