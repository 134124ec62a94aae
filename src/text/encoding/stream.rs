//! A file of any size as a stream of UTF-8.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    charset::Charset,
    detect::{SAMPLE_BYTES, of_unmarked_text},
};

/// Stray bytes in UTF-8 are passed on as they are.
pub struct Utf8Stream<'a> {
    input: Box<dyn Read + 'a>,
    charset: Charset,
    /// ASCII is the same in every encoding without a mark, so the choice waits for the first other byte.
    is_undecided: bool,
}

impl<'a> Utf8Stream<'a> {
    /// `input` starts after any byte-order mark, and `charset` is what the start of the file showed.
    pub fn new(input: impl Read + 'a, charset: Charset) -> Self {
        Self { input: transcoded(input, charset), charset, is_undecided: charset == Charset::UTF_8 }
    }

    /// That of what has been read so far.
    pub fn charset(&self) -> Charset {
        self.charset
    }
}

impl Read for Utf8Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        if !self.is_undecided || buffer[..count].is_ascii() {
            return Ok(count);
        }
        let mut sample = buffer[..count].to_vec();
        let added = self.input.by_ref().take(SAMPLE_BYTES as u64).read_to_end(&mut sample)?;
        self.charset = of_unmarked_text(&sample, added < SAMPLE_BYTES);
        self.is_undecided = false;
        let rest = std::mem::replace(&mut self.input, Box::new(io::empty()));
        self.input = transcoded(Cursor::new(sample).chain(rest), self.charset);
        self.input.read(buffer)
    }
}

fn transcoded<'a>(input: impl Read + 'a, charset: Charset) -> Box<dyn Read + 'a> {
    if charset.is_utf8() {
        return Box::new(input);
    }
    Box::new(DecodeReaderBytesBuilder::new().encoding(Some(charset.encoding)).build(input))
}
