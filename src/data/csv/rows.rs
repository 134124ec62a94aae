//! Splits a stream into rows, in bounded memory, and finds the faults in quoting that the parser passes over.

use std::{
    borrow::Cow,
    io::{self, BufRead},
};

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use memchr::memchr_iter;

/// Cells beyond this many are counted and not kept.
pub const MAX_COLUMNS: usize = 65_536;
/// Only the start of a longer cell is kept: it is text, and no check needs the rest.
pub const MAX_CELL_BYTES: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum QuoteFault {
    #[error("a quote opens this field and is never closed, so the rest of the file is part of it")]
    NeverClosed,
    #[error("text follows the closing quote; a closing quote is missing, or a quote inside is not doubled")]
    TextAfter,
    #[error("a field that holds a quote must itself be in quotes, with the inner quote doubled")]
    Bare,
}

#[derive(Debug, Clone, Default)]
pub struct Row {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// The empty lines between it and the row before.
    pub empty_lines_before: u64,
    /// How many cells it has.
    pub width: usize,
    /// How many it has without the blank ones at its end.
    pub filled_width: usize,
    /// The first fault, and the index of its cell.
    pub fault: Option<(usize, QuoteFault)>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Row {
    pub fn cell(&self, index: usize) -> Option<Cow<'_, str>> {
        let end = *self.ends.get(index)?;
        let bytes = &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..end];
        Some(String::from_utf8_lossy(bytes))
    }

    pub fn cells(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..).map_while(|index| self.cell(index))
    }

    /// The cells that hold more than white space.
    pub fn filled(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.cells().filter(|cell| !cell.trim().is_empty())
    }
}

pub struct RowReader<R> {
    input: R,
    parser: Reader,
    strict: bool,
    lines: LineCounter,
    scratch: Vec<u8>,
}

/// Counts CRLF, LF and CR alike, across buffers.
struct LineCounter {
    line: u64,
    last_byte: u8,
}

impl LineCounter {
    fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && self.last_byte != b'\r'));
            self.last_byte = byte;
        }
    }
}

impl<R: BufRead> RowReader<R> {
    pub fn new(input: R, separator: u8, strict: bool) -> Self {
        let parser = ReaderBuilder::new().delimiter(separator).build();
        let lines = LineCounter { line: 1, last_byte: 0 };
        Self { input, parser, strict, lines, scratch: vec![0; 8192] }
    }

    /// Fills `row` with the next one. At the end it gives `false`, and only `line` and `empty_lines_before` are set.
    pub fn read(&mut self, row: &mut Row) -> io::Result<bool> {
        let (line, drops_padding) = (self.lines.line, !self.strict);
        let first = self.skip(|byte| matches!(byte, b'\r' | b'\n') || (drops_padding && byte == b' '))?;
        row.line = self.lines.line;
        row.empty_lines_before = self.lines.line - line;
        row.width = 0;
        row.filled_width = 0;
        row.fault = None;
        row.bytes.clear();
        row.ends.clear();
        while first.is_some() && !self.read_cell(row)? {}
        Ok(first.is_some())
    }

    /// Passes over unwanted bytes, and gives the one after them.
    fn skip(&mut self, is_unwanted: impl Fn(u8) -> bool) -> io::Result<Option<u8>> {
        loop {
            let buffer = self.input.fill_buf()?;
            let count = buffer.iter().take_while(|byte| is_unwanted(**byte)).count();
            if count == 0 {
                return Ok(buffer.first().copied());
            }
            self.lines.pass(&buffer[..count]);
            self.input.consume(count);
        }
    }

    /// Adds a cell to `row`, and says whether it was the last.
    fn read_cell(&mut self, row: &mut Row) -> io::Result<bool> {
        // Spaces before a field are dropped, so that a quote after them still opens it.
        let drops_padding = !self.strict;
        let is_quoted = self.skip(|byte| drops_padding && byte == b' ')? == Some(b'"');
        let (start, first_line) = (row.bytes.len(), self.lines.line);
        let room = start + if row.width < MAX_COLUMNS { MAX_CELL_BYTES } else { 0 };
        let (mut quotes_read, mut quotes_kept, mut last_read, mut is_filled) = (0, 0, 0, false);
        let (ends_row, ends_input, last_line) = loop {
            let buffer = self.input.fill_buf()?;
            let (result, read, written) = self.parser.read_field(buffer, &mut self.scratch);
            let (is_done, ends_input) = (matches!(result, ReadFieldResult::Field { .. }), buffer.is_empty());
            let (field, terminator) = buffer[..read].split_at(read.saturating_sub(is_done.into()));
            let text = &self.scratch[..written];
            if is_quoted || self.strict {
                quotes_read += memchr_iter(b'"', field).count();
                quotes_kept += memchr_iter(b'"', text).count();
                let significant = if self.strict { field } else { field.trim_ascii_end() };
                last_read = significant.last().copied().unwrap_or(last_read);
            }
            is_filled |= !text.trim_ascii_start().is_empty();
            row.bytes.extend_from_slice(&text[..written.min(room - row.bytes.len())]);
            self.lines.pass(field);
            let last_line = self.lines.line;
            self.lines.pass(terminator);
            self.input.consume(read);
            match result {
                ReadFieldResult::Field { record_end } => break (record_end, ends_input, last_line),
                ReadFieldResult::End => break (true, true, last_line),
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
            }
        };
        // A well-formed field has two quotes around it, and two for each one in its text.
        let fault = if !is_quoted {
            (quotes_read > 0).then_some(QuoteFault::Bare)
        } else if ends_input && quotes_read == 2 * quotes_kept + 1 {
            Some(QuoteFault::NeverClosed)
        } else {
            let is_well_formed = quotes_read == 2 * quotes_kept + 2 && last_read == b'"';
            // Within a line it does no harm, as in `"Big" Ben`. Across lines it swallows rows.
            (!is_well_formed && (self.strict || last_line > first_line)).then_some(QuoteFault::TextAfter)
        };
        row.fault = row.fault.or(fault.map(|fault| (row.width, fault)));
        if row.width < MAX_COLUMNS {
            row.ends.push(row.bytes.len());
        }
        row.width += 1;
        if is_filled {
            row.filled_width = row.width;
        }
        Ok(ends_row)
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use proptest::prelude::*;

    use super::*;

    fn rows(text: &str, buffer: usize, strict: bool) -> Vec<Row> {
        let mut rows = RowReader::new(BufReader::with_capacity(buffer, text.as_bytes()), b',', strict);
        let mut row = Row::default();
        std::iter::from_fn(|| rows.read(&mut row).unwrap().then(|| row.clone())).collect()
    }

    #[test]
    fn faults_in_quoting_are_found() {
        use QuoteFault::*;
        for (text, lenient, strict) in [
            ("a,\"b\"\"c\"", None, None),
            ("a,\"b\nc,d\n", Some(NeverClosed), Some(NeverClosed)),
            ("a,\"b\nc,\"d\"\n", Some(TextAfter), Some(TextAfter)),
            ("a,\"b\" c\n", None, Some(TextAfter)),
            ("a,5\" disk\n", None, Some(Bare)),
            ("a, \"b\nc\" \n", None, Some(Bare)),
        ] {
            let fault = |strict| rows(text, 64, strict)[0].fault.map(|(_, fault)| fault);
            assert_eq!((fault(false), fault(true)), (lenient, strict), "{text:?}");
        }
    }

    proptest! {
        #[test]
        fn what_was_written_is_read_wherever_the_buffer_ends(
            table in prop::collection::vec(prop::collection::vec("[aé,\"\n ]{0,5}", 2..4), 1..5),
            end in "\n|\r\n|\r",
            buffer in 1..9_usize,
        ) {
            let quote = |cell: &String| match cell.contains([',', '"', '\n']) {
                true => format!("\"{}\"", cell.replace('"', "\"\"")),
                false => cell.clone(),
            };
            let lines: Vec<_> = table.iter().map(|row| row.iter().map(quote).collect::<Vec<_>>().join(",")).collect();
            let (read, mut line) = (rows(&lines.join(&end), buffer, true), 1);
            prop_assert_eq!(read.len(), table.len());
            for (row, written) in read.iter().zip(&table) {
                prop_assert_eq!(&row.cells().collect::<Vec<_>>(), written);
                prop_assert_eq!((row.line, row.fault), (line, None));
                line += 1 + written.concat().matches('\n').count() as u64;
            }
        }
    }
}
