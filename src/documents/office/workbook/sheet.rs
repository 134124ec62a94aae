//! One sheet's rows as lines of CSV.

use std::{
    collections::{BTreeSet, HashMap},
    ops::RangeInclusive,
};

use super::{
    LOOKAHEAD_LINES,
    cell::CellTables,
    overlay::Overlay,
    reference::{Area, MAX_COLUMNS, Position, copied_formula},
};
use crate::documents::{
    error::DocumentError,
    excerpt::ExcerptWriter,
    office::{
        hidden, linked,
        xml::{Element, XmlStream},
    },
};

/// A longer run of empty rows is one mark.
const MAX_EMPTY_ROWS: u32 = 3;
/// A longer value is not repeated in the rows that its cell is merged with.
const MAX_REPEATED_BYTES: usize = 60;
/// A title may be merged across the whole sheet, which should not make every row so wide.
const MAX_COLUMNS_ADDED_BY_MERGE: usize = 12;

pub struct SheetWriter<'a> {
    tables: &'a CellTables,
    overlay: Overlay,
    notes: &'a mut BTreeSet<&'static str>,
    out: &'a mut ExcerptWriter,
    hidden_columns: Vec<RangeInclusive<u32>>,
    /// The formulas that other cells copy, by their number.
    shared_formulas: HashMap<u32, (Position, String)>,
    /// The formulas without a result that fill several cells.
    array_formulas: Vec<(Area, String)>,
    /// That of the widest row so far.
    width: usize,
    first_unwritten_row: u32,
}

impl<'a> SheetWriter<'a> {
    pub fn new(
        tables: &'a CellTables,
        overlay: Overlay,
        notes: &'a mut BTreeSet<&'static str>,
        out: &'a mut ExcerptWriter,
    ) -> Self {
        let (hidden_columns, shared_formulas, array_formulas) = Default::default();
        Self {
            tables,
            overlay,
            notes,
            out,
            hidden_columns,
            shared_formulas,
            array_formulas,
            width: 0,
            first_unwritten_row: 0,
        }
    }

    pub fn write(mut self, mut stream: XmlStream) -> Result<(), DocumentError> {
        let mut next_row = 0;
        while !self.out.stop_after(LOOKAHEAD_LINES)
            && let Some(element) = stream.next_of(&["col", "row"])?
        {
            let is_hidden =
                element.flag("hidden") || ["ht", "width"].iter().any(|size| element.number(size) == Some(0.0));
            if element.name() == "col" {
                if is_hidden && let (Some(first), Some(last)) = (element.number("min"), element.number("max")) {
                    self.hidden_columns.push(first..=last);
                }
                continue;
            }
            // A row or a cell need not say where it is.
            let first_cell = element.child("c").and_then(|cell| Position::parse(&cell.attribute("r")?));
            let stated = element.number("r").map(|number: u32| number.saturating_sub(1));
            let row = stated.or(first_cell.map(|cell| cell.row)).unwrap_or(next_row);
            next_row = row.saturating_add(1);
            let fields = self.fields_of(&element, row, is_hidden)?;
            if !fields.is_empty() {
                self.write_row(row, fields);
            }
        }
        Ok(())
    }

    /// Up to the last that is not empty.
    fn fields_of(&mut self, element: &Element, row: u32, is_hidden: bool) -> Result<Vec<String>, DocumentError> {
        self.overlay.merges.move_to(row);
        self.overlay.links.move_to(row);
        self.array_formulas.retain(|(area, _)| area.last.row >= row);
        let (mut fields, mut next_column) = (Vec::new(), 0);
        for cell in element.all("c") {
            let column = match cell.attribute("r") {
                Some(name) => Position::parse(&name).map_or(MAX_COLUMNS, |position| position.column),
                None => next_column,
            };
            if column >= MAX_COLUMNS {
                return Err(DocumentError::damaged("a cell lies outside its sheet"));
            }
            next_column = column + 1;
            let position = Position { row, column };
            let mut text = match self.uncalculated_formula(cell, position) {
                Some(formula) => {
                    self.notes.insert("some formulas have no saved result, and are shown as they are written");
                    format!("={formula}")
                }
                None => self.tables.value_of(cell, self.notes)?,
            };
            if text.is_empty() {
                continue;
            }
            let style = self.tables.style_of(cell);
            if style.is_struck && !text.contains("~~") {
                text = format!("~~{text}~~");
            }
            if let Some((_, address)) = self.overlay.links.present.iter().find(|(area, _)| area.contains(position)) {
                text = linked(&text, address);
            }
            let merge = self.overlay.merges.present.iter_mut().find(|(area, _)| area.contains(position));
            let is_covered = merge.as_ref().is_some_and(|(area, _)| area.first != position);
            // A merged cell shows while any of its rows and columns does, so the others get its value unmarked.
            if !is_covered && let Some((_, value)) = merge {
                value.clone_from(&text);
            }
            let is_in_hidden_column = self.hidden_columns.iter().any(|columns| columns.contains(&(column + 1)));
            if is_hidden || is_in_hidden_column || is_covered || style.is_invisible() {
                text = hidden(&text);
            }
            fields.resize(fields.len().max(next_column as usize), String::new());
            fields[column as usize] = text;
        }
        Ok(fields)
    }

    fn uncalculated_formula(&mut self, cell: &Element, position: Position) -> Option<String> {
        let Some(formula) = cell.child("f") else {
            return self.array_formulas.iter().find(|(area, _)| area.contains(position)).map(|(_, text)| text.clone());
        };
        let shared = formula.number("si");
        if let Some(number) = shared
            && !formula.text.is_empty()
        {
            self.shared_formulas.insert(number, (position, formula.text.clone()));
        }
        if self.tables.has_result(cell) {
            return None;
        }
        if formula.text.is_empty() {
            let (from, text) = self.shared_formulas.get(&shared?)?;
            return Some(copied_formula(text, *from, position));
        }
        if formula.attribute("t").as_deref() == Some("array") {
            let area = formula.attribute("ref").and_then(|area| Area::parse(&area));
            self.array_formulas.extend(area.map(|area| (area, formula.text.clone())));
        }
        Some(formula.text.clone())
    }

    fn write_row(&mut self, row: u32, mut fields: Vec<String>) {
        if row.saturating_sub(self.first_unwritten_row) > MAX_EMPTY_ROWS {
            self.out.mark(format_args!("rows {}-{row} are empty", self.first_unwritten_row + 1));
        } else {
            for _ in self.first_unwritten_row..row {
                self.out.line("");
            }
        }
        self.first_unwritten_row = row.saturating_add(1);
        fields.resize(self.width.max(fields.len()), String::new());
        self.mark_merged(&mut fields);
        self.width = fields.len();
        for field in fields.iter_mut().filter(|field| field.contains([',', '"', '\n', '\r'])) {
            *field = format!("\"{}\"", field.replace('"', "\"\""));
        }
        self.out.line(&fields.join(","));
    }

    /// Fills the cells that a merged one covers. A number is not repeated bare, since it would count twice in a sum.
    fn mark_merged(&self, fields: &mut Vec<String>) {
        for (area, value) in self.overlay.merges.present.iter().filter(|(_, value)| !value.trim().is_empty()) {
            let (first, last) = (area.first.column as usize, area.last.column as usize);
            fields.resize(fields.len().max(last.min(first + MAX_COLUMNS_ADDED_BY_MERGE) + 1), String::new());
            let covered = fields.iter_mut().enumerate().take(last + 1).skip(first);
            for (column, field) in covered.filter(|(_, field)| field.is_empty()) {
                *field = if column > first {
                    "[merged]".to_owned()
                } else if value.len() > MAX_REPEATED_BYTES {
                    "[merged above]".to_owned()
                } else {
                    format!("[merged: {value}]")
                };
            }
        }
    }
}
