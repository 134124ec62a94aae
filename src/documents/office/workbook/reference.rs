//! References to cells, such as `B2` and `A1:C3`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// As in Excel.
pub const MAX_COLUMNS: u32 = 16_384;

/// Both count from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub row: u32,
    pub column: u32,
}

impl Position {
    pub fn parse(text: &str) -> Option<Self> {
        let (letters, digits) = text.split_at(text.find(|each: char| each.is_ascii_digit())?);
        Some(Self { row: digits.parse::<u32>().ok()?.checked_sub(1)?, column: column_of(letters.trim_matches('$'))? })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Area {
    pub first: Position,
    pub last: Position,
}

impl Area {
    pub fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once(':').unwrap_or((text, text));
        Some(Self { first: Position::parse(first)?, last: Position::parse(last)? })
    }

    pub fn contains(&self, cell: Position) -> bool {
        (self.first.row..=self.last.row).contains(&cell.row)
            && (self.first.column..=self.last.column).contains(&cell.column)
    }
}

fn column_of(letters: &str) -> Option<u32> {
    if !(1..=3).contains(&letters.len()) || !letters.bytes().all(|letter| letter.is_ascii_alphabetic()) {
        return None;
    }
    let number = letters.bytes().fold(0, |sum, letter| sum * 26 + u32::from(letter.to_ascii_uppercase() - b'A') + 1);
    Some(number - 1).filter(|column| *column < MAX_COLUMNS)
}

fn letters_of(column: u32) -> String {
    let letter = char::from(b'A' + (column % 26) as u8);
    if column < 26 { letter.to_string() } else { format!("{}{letter}", letters_of(column / 26 - 1)) }
}

/// `formula` as it reads when it is copied from one cell to another. A file stores it only for the first.
pub fn copied_formula(formula: &str, from: Position, to: Position) -> String {
    // Text, a sheet's name, a table's column, and a word or a range with what makes it a function or a sheet.
    static TOKENS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""[^"]*"|'[^']*'|\[[^\]]*\]|[\w$.:]+[(!\[]?"#).expect("a valid pattern"));
    let copy_token = |found: &Captures| {
        let token = &found[0];
        let ends: Option<Vec<_>> = token.split(':').map(|end| copied_end(end, token.contains(':'), from, to)).collect();
        ends.map_or_else(|| token.to_owned(), |ends| ends.join(":"))
    };
    TOKENS.replace_all(formula, copy_token).into_owned()
}

/// `None` if `text` is no cell, nor the column or the row at one end of a range.
fn copied_end(text: &str, is_in_range: bool, from: Position, to: Position) -> Option<String> {
    let (column, row) = text.split_at(text.rfind(|each: char| each.is_ascii_alphabetic()).map_or(0, |last| last + 1));
    if !is_in_range && (column.is_empty() || row.is_empty()) {
        return None;
    }
    let is_fixed = |part: &str| part.is_empty() || part.starts_with('$');
    let column = match is_fixed(column) {
        true => column.to_owned(),
        false => letters_of((column_of(column)? + to.column).checked_sub(from.column)?),
    };
    let row = match is_fixed(row) {
        true => row.to_owned(),
        false => row.parse::<u32>().ok()?.checked_add(to.row)?.checked_sub(from.row)?.to_string(),
    };
    Some(column + &row)
}
