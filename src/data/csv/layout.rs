//! Finds a table's separator and its header row, from the start of the text.

use std::{cmp::Reverse, collections::HashSet};

use unicode_normalization::UnicodeNormalization;

use super::{
    number,
    rows::{Row, RowReader},
};

const USUAL_SEPARATORS: &[u8] = b",;\t|\x01\x1f";
/// These are common inside text, so one counts only if it brings a wanted header to light.
const RARE_SEPARATORS: &[u8] = b":^~# ";
const SAMPLE_ROWS: usize = 200;
const MAX_TITLE_ROWS: usize = 50;

#[derive(Debug)]
pub struct TableLayout {
    pub separator: u8,
    /// Whether the first line is Excel's `sep=;`.
    pub is_declared: bool,
    /// The line on which the header starts; 0 if the sample holds nothing.
    pub header_line: u64,
    /// The first rows below the header.
    pub body: Vec<Row>,
    /// How well the text reads this way: wanted headers found, rows that fit the header, and columns.
    score: (usize, usize, usize),
}

/// A header as it is compared: letter case, padding and Unicode form aside.
pub fn fold_header(name: &str) -> String {
    let plain: String = name.nfkc().filter(|each| !matches!(each, '\u{feff}' | '\u{200b}')).collect();
    plain.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

impl TableLayout {
    /// `wanted` holds folded header names.
    pub fn detect(sample: &str, wanted: &HashSet<String>) -> Self {
        if let Some(separator) = declared_separator(sample) {
            return Self::with(separator, true, sample, wanted);
        }
        let mut best = Self::with(b',', false, sample, wanted);
        for &separator in USUAL_SEPARATORS[1..].iter().chain(RARE_SEPARATORS) {
            if sample.as_bytes().contains(&separator) {
                let other = Self::with(separator, false, sample, wanted);
                let is_usual = USUAL_SEPARATORS.contains(&separator);
                if other.score.0 > best.score.0 || (is_usual && other.score > best.score) {
                    best = other;
                }
            }
        }
        // One column of numbers with decimal commas has no separator to show that the comma is none.
        if best.separator == b',' && best.score.2 == 1 && best.body.iter().any(|row| row.width > 1) {
            let whole_lines = Self::with(b';', false, sample, wanted);
            if whole_lines.body.iter().all(|row| row.width == 1 && row.cells().all(|cell| number::is_number(&cell))) {
                return whole_lines;
            }
        }
        best
    }

    fn with(separator: u8, is_declared: bool, sample: &str, wanted: &HashSet<String>) -> Self {
        let (mut reader, mut row) = (RowReader::new(sample.as_bytes(), separator, false), Row::default());
        let (mut rows, mut blank_rows) = (Vec::new(), 0);
        while rows.len() < SAMPLE_ROWS && reader.read(&mut row).unwrap_or(false) {
            if row.filled_width == 0 || is_fence(&row) || (is_declared && row.line == 1) {
                blank_rows += 1;
            } else {
                row.empty_lines_before += std::mem::take(&mut blank_rows);
                rows.push(row.clone());
            }
        }
        let (index, found) = header_index(&rows, wanted);
        let body = rows.split_off(rows.len().min(index + 1));
        let Some(header) = rows.pop() else {
            return Self { separator, is_declared, header_line: 0, body, score: (0, 0, 0) };
        };
        let fits = |row: &&Row| row.width >= header.filled_width && row.filled_width <= header.width;
        let fitting = if header.width > 1 { 1 + body.iter().filter(fits).count() } else { 0 };
        Self { separator, is_declared, header_line: header.line, body, score: (found, fitting, header.width) }
    }
}

/// The line of backquotes around a table that was copied from a chat or a README, or the Ctrl-Z that ends a DOS file.
pub fn is_fence(row: &Row) -> bool {
    row.width == 1 && row.cells().all(|cell| cell.starts_with("```") || cell == "\x1a")
}

fn declared_separator(sample: &str) -> Option<u8> {
    let line = sample.split(['\r', '\n']).next()?.trim_start_matches('"').to_ascii_lowercase();
    match line.strip_prefix("sep=")?.as_bytes() {
        b"\\t" => Some(b'\t'),
        [separator, rest @ ..] if rest.iter().all(|byte| byte == separator || b"\" ".contains(byte)) => {
            Some(*separator).filter(|byte| !byte.is_ascii_alphanumeric() && *byte != b'"')
        }
        _ => None,
    }
}

/// Which row is the header, and how many of the wanted names it holds.
fn header_index(rows: &[Row], wanted: &HashSet<String>) -> (usize, usize) {
    let top = &rows[..rows.len().min(MAX_TITLE_ROWS + 1)];
    let filled: Vec<_> = top.iter().map(|row| row.filled().count()).collect();
    // What stands above a header is set off from it, or much narrower. A first row of the table's width is no title.
    let may_be_header = |index: usize| {
        let is_set_off = top[index].empty_lines_before > 0;
        let is_title = |above: &usize| *above * 2 <= filled[index] || (is_set_off && *above < filled[index]);
        filled[..index].iter().all(is_title)
    };
    let named = top.iter().enumerate().filter_map(|(index, row)| {
        let found = row.cells().filter(|cell| wanted.contains(&fold_header(cell))).count();
        // One wanted name can be a value that happens to be spelt so.
        let is_credible = found > 1 || may_be_header(index) || (index == 1 && row.empty_lines_before > 0);
        (found > 0 && is_credible).then_some((index, found))
    });
    named.min_by_key(|(index, found)| (Reverse(*found), *index)).unwrap_or_else(|| {
        let rows_as_wide = |width: &usize| (rows.iter().filter(|row| row.width == *width).count(), *width);
        let usual_width = rows.iter().map(|row| row.width).max_by_key(rows_as_wide).unwrap_or(0);
        let spans_table = |index: &usize| top[*index].width >= usual_width && filled[*index] * 2 > usual_width;
        let is_names = |index: &usize| top[*index].cells().next().is_some_and(|cell| !number::is_number(&cell));
        let has_few_numbers = |index: &usize| {
            top[*index].empty_lines_before > 0 || !top[*index].cells().any(|cell| number::is_number(&cell))
        };
        let first = (0..top.len()).find(spans_table).filter(is_names).filter(has_few_numbers);
        (first.filter(|index| may_be_header(*index)).unwrap_or(0), 0)
    })
}
