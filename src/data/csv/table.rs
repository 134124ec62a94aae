//! Holds the header against the rules, and then each row against the header.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
};

use super::{
    RowProblem, TableRules,
    column::ColumnChecker,
    date,
    layout::{self, TableLayout, fold_header},
    number::{self, DecimalMark},
    rows::Row,
};
use crate::data::report::{ValidationReport, clip};

const MAX_CLOSING_ROWS: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ClosingRow {
    Totals,
    Footer,
}

pub struct TableChecker {
    header: Row,
    strict: bool,
    /// The columns that have a type, from left to right.
    columns: Vec<ColumnChecker>,
    report: ValidationReport<RowProblem>,
    rows: u64,
    blank_rows: u64,
    /// Rows that are left out if no row of data follows them.
    closing: Vec<(Row, ClosingRow)>,
    is_after_blank: bool,
    /// The first column holds numbers or dates, so a line of words cannot be a row that was cut short.
    starts_with_values: bool,
}

impl TableChecker {
    pub fn new(header: Row, rules: &TableRules, layout: &TableLayout, report: ValidationReport<RowProblem>) -> Self {
        let (strict, columns) = (rules.strict, Vec::new());
        let starts_with_values = layout.body.first().and_then(|row| row.cell(0)).is_some_and(|cell| is_value(&cell));
        let mut table = Self {
            header,
            strict,
            columns,
            report,
            rows: 0,
            blank_rows: 0,
            closing: Vec::new(),
            is_after_blank: false,
            starts_with_values,
        };
        if strict && table.header.line > 1 {
            table.problem(1, None, || "RFC 4180 wants the header on the first line".to_owned());
        }
        if let Some((_, fault)) = table.header.fault {
            table.problem(table.header.line, None, || fault.to_string());
        }
        table.match_headers(rules);
        table.doubt_header(layout);
        if !strict {
            table.choose_marks(layout);
        }
        table
    }

    fn match_headers(&mut self, rules: &TableRules) {
        let line = self.header.line;
        let names: Vec<String> = self.header.cells().map(Into::into).collect();
        let listed = clip(format_args!("{names:?}"), 200);
        let mut by_folded_name = BTreeMap::<_, Vec<usize>>::new();
        let mut seen = HashSet::new();
        for (index, name) in names.iter().enumerate() {
            by_folded_name.entry(fold_header(name)).or_default().push(index);
            if !name.is_empty() && !seen.insert(name) {
                if self.strict {
                    self.problem(line, Some(name), || "the header names this column twice".to_owned());
                } else {
                    self.report.note(format!("the header names column '{}' twice", clip(name, 100)));
                }
            }
        }
        let mut places = BTreeMap::new();
        for wanted in rules.names() {
            places.entry(wanted).or_insert_with(|| {
                let alike = by_folded_name.get(&fold_header(wanted)).cloned().unwrap_or_default();
                let exact: Vec<_> = alike.iter().copied().filter(|index| names[*index] == wanted).collect();
                if !exact.is_empty() {
                    return exact;
                }
                match alike.first().map(|index| clip(&names[*index], 100)) {
                    None => {
                        self.problem(line, Some(wanted), || format!("the column is missing; the header has {listed}"));
                    }
                    Some(spelt) if self.strict => {
                        self.problem(line, Some(wanted), || format!("the header spells this column {spelt:?}"));
                    }
                    Some(spelt) => self.report.note(format!("header {spelt:?} was taken as '{}'", clip(wanted, 100))),
                }
                alike
            });
        }
        for (name, kind) in &rules.types {
            let indices = places.get(name.as_str()).into_iter().flatten();
            self.columns.extend(indices.map(|index| ColumnChecker::new(name, *index, *kind, self.strict)));
        }
        self.columns.sort_by_key(|column| column.index);
        if names.len() == 1 && !self.header.filled().all(|name| number::is_number(&name)) {
            self.report.note("no separator was found in the header, so the table has one column");
        }
    }

    /// Many banks export no header, and then the first row of data stands in its place.
    fn doubt_header(&mut self, layout: &TableLayout) {
        let line = self.header.line;
        let is_like_next = |(index, name): (usize, Cow<str>)| {
            is_value(&name) && layout.body.first().is_none_or(|row| row.cell(index).is_some_and(|cell| is_value(&cell)))
        };
        if self.header.filled().all(|name| number::is_number(&name)) {
            self.report.note(format!("line {line} was taken as the header, though it holds only numbers"));
        } else if self.header.cells().enumerate().any(is_like_next) {
            self.report.note(format!(
                "line {line} was taken as the header, though it holds numbers or dates as a row does; if the table \
                 has no header, it has one more row, which was not checked"
            ));
        }
    }

    /// A column that does not show its decimal mark gets that of the others, or else the separator's usual one.
    fn choose_marks(&mut self, layout: &TableLayout) {
        let mut shown = None;
        for column in &mut self.columns {
            let index = column.index;
            shown = shown.or(column.learn_mark(layout.body.iter().filter_map(|row| row.cell(index))));
        }
        let likely = shown.unwrap_or(if layout.separator == b';' { DecimalMark::Comma } else { DecimalMark::Point });
        self.columns.iter_mut().for_each(|column| column.likely_mark = likely);
    }

    pub fn add(&mut self, row: &Row) {
        self.pass_empty_lines(row);
        if self.strict {
            return self.check(row);
        }
        if (row.filled_width == 0 && row.fault.is_none()) || layout::is_fence(row) {
            self.blank_rows += 1;
            self.is_after_blank = true;
            return;
        }
        let is_set_off = std::mem::take(&mut self.is_after_blank) || row.empty_lines_before > 0;
        if let Some(kind) = self.as_closing(row, is_set_off) {
            return self.closing.push((row.clone(), kind));
        }
        for (earlier, _) in std::mem::take(&mut self.closing) {
            self.check(&earlier);
        }
        if row.line == self.header.line + 1 && is_rule(row) {
            self.report.note(format!("line {} was taken as a rule under the header, and skipped", row.line));
        } else if row.line == self.header.line + 1 && self.is_units(row) {
            self.report.note(format!("line {} was taken as a row of units, and skipped", row.line));
        } else {
            self.check(row);
        }
    }

    /// What `row` is if it stands at the table's end. A row of data that is cut short must not pass for a footer.
    fn as_closing(&self, row: &Row, is_set_off: bool) -> Option<ClosingRow> {
        if self.rows == 0 || row.fault.is_some() || self.closing.len() == MAX_CLOSING_ROWS {
            return None;
        } else if is_totals(row) {
            return Some(ClosingRow::Totals);
        }
        let is_one_cell = row.filled_width == 1 && self.header.filled_width > 1;
        if self.fits(row) && !is_one_cell {
            return None;
        }
        let first = row.filled().next().filter(|cell| !is_value(cell))?;
        let is_set_off = is_set_off || self.closing.iter().any(|(_, kind)| *kind == ClosingRow::Footer);
        let words = first.split_whitespace().count();
        let is_prose = is_one_cell && words > 1 && (self.starts_with_values || (words > 4 && !self.fits(row)));
        (is_prose || (is_set_off && (words > 1 || self.starts_with_values))).then_some(ClosingRow::Footer)
    }

    /// Spreadsheets add and drop empty cells at the end of the header and of rows.
    fn fits(&self, row: &Row) -> bool {
        row.width >= self.header.filled_width && row.filled_width <= self.header.width
    }

    /// Only cells such as `(kg)` and `[m/s]`, or bare units where numbers belong.
    fn is_units(&self, row: &Row) -> bool {
        const UNITS: &str = "- % $ € £ ¥ usd eur gbp pcs kg g mg t lb km m cm mm l ml h min s ms °c °f kwh kw w";
        let is_unit = |(index, cell): (usize, Cow<str>)| {
            let cell = cell.trim();
            let is_bracketed = cell.starts_with(['(', '[']) && cell.ends_with([')', ']']) && !number::is_number(cell);
            let wants_numbers = || self.columns.iter().any(|column| column.index == index && column.is_numeric());
            let is_known = || UNITS.split(' ').any(|unit| unit.eq_ignore_ascii_case(cell));
            cell.is_empty() || is_bracketed || (is_known() && wants_numbers())
        };
        row.width > 1 && row.fault.is_none() && row.cells().enumerate().all(is_unit)
    }

    fn pass_empty_lines(&mut self, next: &Row) {
        if !self.strict {
            self.blank_rows += next.empty_lines_before;
        } else if self.header.width == 1 {
            self.rows += next.empty_lines_before;
        } else {
            for line in next.line - next.empty_lines_before..next.line {
                self.problem(line, None, || "the line is empty, which RFC 4180 does not allow".to_owned());
            }
        }
    }

    fn check(&mut self, row: &Row) {
        self.rows += 1;
        let (line, width) = (row.line, self.header.width);
        if let Some((index, fault)) = row.fault {
            let name = self.header.cell(index).map(String::from);
            return self.problem(line, name.as_deref(), || fault.to_string());
        }
        if row.width != width && (self.strict || !self.fits(row)) {
            // Its cells may have slipped into other columns, so their types would say nothing.
            let fields = if row.width == 1 { "field" } else { "fields" };
            return self.problem(line, None, || format!("the row has {} {fields}, and the header {width}", row.width));
        }
        for column in &mut self.columns {
            let cell = row.cell(column.index).unwrap_or_default();
            if let Err(error) = column.check(&cell, line) {
                let message = || column.explain(error, &cell);
                self.report.error(|| RowProblem { line, column: Some(column.name.clone()), message: message() });
            }
        }
    }

    fn problem(&mut self, line: u64, column: Option<&str>, message: impl FnOnce() -> String) {
        self.report.error(|| RowProblem { line, column: column.map(|name| clip(name, 100)), message: message() });
    }

    /// `end` is what the reader left in the row when the input ended.
    pub fn finish(mut self, end: &Row) -> ValidationReport<RowProblem> {
        self.pass_empty_lines(end);
        let mut report = self.report;
        report.rows = Some(self.rows);
        for (row, kind) in self.closing {
            let kind = if kind == ClosingRow::Totals { "a row of totals" } else { "a footer" };
            report.note(format!("line {} was taken as {kind}, and skipped", row.line));
        }
        if self.blank_rows > 0 {
            report.note(format!("blank rows skipped: {}", self.blank_rows));
        }
        if self.rows == 0 {
            report.note("there are no rows below the header");
        }
        // What is said of the values matters most, and the last notes are the first to be cut.
        report.notes.splice(..0, self.columns.iter().flat_map(ColumnChecker::notes));
        report.finish()
    }
}

fn is_value(cell: &str) -> bool {
    number::is_number(cell) || date::parse(cell.trim()).is_some()
}

/// Only dashes, as Markdown and database shells put them under a header.
fn is_rule(row: &Row) -> bool {
    let is_dashes = |cell: Cow<str>| cell.contains("--") && cell.trim().chars().all(|each| "-:+".contains(each));
    row.fault.is_none() && row.filled().all(is_dashes)
}

/// A label such as `Total`, and then only numbers.
fn is_totals(row: &Row) -> bool {
    const LABELS: &str = "total|totals|grand total|sum|summe|gesamt|totale|totaal|somme|balance|closing balance|\
                          ending balance|saldo|endsaldo|kontostand";
    let is_label =
        |cell: &str| LABELS.split('|').any(|label| label.eq_ignore_ascii_case(cell.trim().trim_end_matches(':')));
    let mut cells = row.filled();
    row.fault.is_none()
        && cells.next().is_some_and(|cell| is_label(&cell))
        && cells.all(|cell| number::is_number(&cell))
}
