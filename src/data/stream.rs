//! Data as text, with a look at its start before it is read.

use std::io::{self, BufReader, Cursor, Read};

use crate::text::encoding::{self, Charset, SAMPLE_BYTES, Utf8Stream};

pub struct SampledText<'a> {
    /// The start of the text. It may end in the middle of a line.
    pub sample: String,
    /// All of the text, without its BOM.
    pub reader: BufReader<Utf8Stream<'a>>,
}

impl<'a> SampledText<'a> {
    /// `None` if the data is binary.
    pub fn open(mut input: impl Read + 'a) -> io::Result<Option<Self>> {
        let mut start = Vec::new();
        input.by_ref().take(SAMPLE_BYTES as u64).read_to_end(&mut start)?;
        let Some(charset) = encoding::detect(&start, start.len() < SAMPLE_BYTES) else { return Ok(None) };
        let sample = charset.decode(&start).text.into_owned();
        let text = Utf8Stream::new(Cursor::new(start.split_off(charset.bom.len())).chain(input), charset);
        Ok(Some(Self { sample, reader: BufReader::with_capacity(SAMPLE_BYTES, text) }))
    }

    /// What to say of the encoding once the text has been read, unless it is plain UTF-8.
    pub fn encoding_note(&self) -> Option<String> {
        let charset = self.reader.get_ref().charset();
        let mark = if charset.bom.is_empty() { "" } else { ", with a byte-order mark" };
        (charset != Charset::UTF_8).then(|| format!("the encoding is {charset}{mark}"))
    }
}
