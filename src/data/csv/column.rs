//! Checks the cells of one column against its type, and remembers what deserves a note.

use super::{
    date::{self, DateSpelling},
    number::{self, DecimalMark, NumberShape},
};
use crate::{
    data::report::clip,
    error::{Failure, Result},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnType {
    Int,
    Float,
    Bool,
    Date,
    Str,
}

impl ColumnType {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name.trim().to_ascii_lowercase().as_str() {
            "int" | "integer" | "long" | "bigint" | "smallint" | "int32" | "int64" | "i32" | "i64" => Self::Int,
            "float" | "number" | "numeric" | "double" | "decimal" | "real" | "float32" | "float64" | "f32" | "f64" => {
                Self::Float
            }
            "bool" | "boolean" | "logical" => Self::Bool,
            "date" | "datetime" | "date-time" | "datetime64" | "timestamp" => Self::Date,
            "str" | "string" | "text" | "varchar" | "char" | "object" | "any" => Self::Str,
            _ => {
                return Err(Failure::new(format!("Unknown type '{}' in type_constraints.", clip(name, 60)))
                    .hint("Use int, float, bool, date or str."));
            }
        })
    }

    fn described(self) -> &'static str {
        match self {
            Self::Int => "an int",
            Self::Float => "a float",
            Self::Bool => "a bool",
            Self::Date => "a date",
            Self::Str => "a str",
        }
    }
}

/// Something about a value that passed, which its reader should know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ValueRemark {
    DecimalComma,
    Grouped,
    HasSymbols,
    WholeWithFraction,
    EitherMark,
    DayFirst,
    MonthFirst,
    EitherOrder,
}

/// Why a value failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueError {
    WrongType,
    NotPlain,
    OtherMark(DecimalMark),
    OtherOrder,
}

#[derive(Debug)]
pub struct ColumnChecker {
    /// As the caller spelt it.
    pub name: String,
    pub index: usize,
    kind: ColumnType,
    strict: bool,
    /// The decimal mark that the column's values have shown.
    mark: Option<DecimalMark>,
    /// The mark assumed until they do.
    pub likely_mark: DecimalMark,
    /// Each remark, with the first line and value that earned it.
    remarks: Vec<(ValueRemark, u64, String)>,
    /// How many cells are empty, and the line of the first.
    empty: Option<(u64, u64)>,
}

impl ColumnChecker {
    pub fn new(name: &str, index: usize, kind: ColumnType, strict: bool) -> Self {
        let name = clip(name, 100);
        Self {
            name,
            index,
            kind,
            strict,
            mark: None,
            likely_mark: DecimalMark::Point,
            remarks: Vec::new(),
            empty: None,
        }
    }

    /// Lets most of the first values choose the decimal mark, so that one odd value does not make the rest errors.
    pub fn learn_mark(&mut self, cells: impl Iterator<Item = impl AsRef<str>>) -> Option<DecimalMark> {
        let shown = cells.filter_map(|cell| self.mark_shown_by(cell.as_ref().trim()));
        let (points, commas): (Vec<_>, Vec<_>) = shown.partition(|mark| *mark == DecimalMark::Point);
        self.mark = if commas.len() > points.len() { commas.first() } else { points.first() }.copied();
        self.mark
    }

    fn mark_shown_by(&self, value: &str) -> Option<DecimalMark> {
        match (number::parse(value, DecimalMark::Point), number::parse(value, DecimalMark::Comma)) {
            (Some(number), None) if self.admits(number) => Some(DecimalMark::Point),
            (None, Some(number)) if self.admits(number) => Some(DecimalMark::Comma),
            _ => None,
        }
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self.kind, ColumnType::Int | ColumnType::Float)
    }

    fn admits(&self, number: NumberShape) -> bool {
        self.kind == ColumnType::Float || (self.kind == ColumnType::Int && number.is_whole)
    }

    pub fn check(&mut self, cell: &str, line: u64) -> Result<(), ValueError> {
        let value = cell.trim();
        if value.is_empty() && self.kind != ColumnType::Str {
            self.empty.get_or_insert((0, line)).0 += 1;
            return Ok(());
        }
        let is_plain = match self.kind {
            ColumnType::Str => return Ok(()),
            ColumnType::Int | ColumnType::Float => number::is_plain_integer(value) || self.check_number(value, line)?,
            ColumnType::Bool if is_bool(value) => true,
            ColumnType::Bool => return Err(ValueError::WrongType),
            ColumnType::Date => self.check_date(value, line)?,
        };
        if self.strict && !(is_plain && value.len() == cell.len()) { Err(ValueError::NotPlain) } else { Ok(()) }
    }

    /// Says whether it is spelt as programs write it.
    fn check_number(&mut self, value: &str, line: u64) -> Result<bool, ValueError> {
        if self.mark.is_none() && !self.strict {
            self.mark = self.mark_shown_by(value);
        }
        let mark = self.mark.unwrap_or(self.likely_mark);
        let Some(number) = number::parse(value, mark).filter(|number| self.admits(*number)) else {
            let fits_other = number::parse(value, mark.other()).is_some_and(|number| self.admits(number));
            return Err(if fits_other { ValueError::OtherMark(mark) } else { ValueError::WrongType });
        };
        let has_fraction = self.kind == ColumnType::Int && number.has_fraction_or_exponent;
        if !self.strict {
            let is_ambiguous = self.mark.is_none() && value.contains(['.', ',']);
            for (remark, applies) in [
                (ValueRemark::EitherMark, is_ambiguous),
                (ValueRemark::DecimalComma, mark == DecimalMark::Comma && value.contains(',')),
                (ValueRemark::Grouped, number.is_grouped),
                (ValueRemark::HasSymbols, number.has_symbols),
                (ValueRemark::WholeWithFraction, has_fraction),
            ] {
                if applies {
                    self.remark(remark, line, value);
                }
            }
        }
        Ok(!(number.is_grouped || number.has_symbols || has_fraction))
    }

    /// Says whether it is spelt as ISO 8601 has it.
    fn check_date(&mut self, value: &str, line: u64) -> Result<bool, ValueError> {
        let spelling = date::parse(value).ok_or(ValueError::WrongType)?;
        match spelling {
            _ if self.strict => {}
            DateSpelling::Iso | DateSpelling::Clear => {}
            DateSpelling::DayFirst if self.has(ValueRemark::MonthFirst) => return Err(ValueError::OtherOrder),
            DateSpelling::MonthFirst if self.has(ValueRemark::DayFirst) => return Err(ValueError::OtherOrder),
            DateSpelling::DayFirst => self.remark(ValueRemark::DayFirst, line, value),
            DateSpelling::MonthFirst => self.remark(ValueRemark::MonthFirst, line, value),
            DateSpelling::Either => self.remark(ValueRemark::EitherOrder, line, value),
        }
        Ok(spelling == DateSpelling::Iso)
    }

    fn has(&self, remark: ValueRemark) -> bool {
        self.remarks.iter().any(|(each, ..)| *each == remark)
    }

    fn remark(&mut self, remark: ValueRemark, line: u64, value: &str) {
        if !self.has(remark) {
            self.remarks.push((remark, line, clip(value, 60)));
        }
    }

    pub fn explain(&self, error: ValueError, cell: &str) -> String {
        let why = match error {
            ValueError::WrongType if self.kind == ColumnType::Date && cell.len() == 5 && number::is_digits(cell) => {
                "; if it is a spreadsheet's serial number, format the column as dates and save again".to_owned()
            }
            ValueError::WrongType => String::new(),
            ValueError::NotPlain => " as strict wants it: unpadded, and spelt like 12, 1234.5 or 2026-03-04".to_owned(),
            ValueError::OtherMark(mark) => format!(" in a column that is read with a decimal {}", mark.name()),
            ValueError::OtherOrder => {
                " in this column, whose earlier dates have day and month the other way".to_owned()
            }
        };
        format!("{:?} is not {}{why}", clip(cell, 80), self.kind.described())
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let is_order_known = self.has(ValueRemark::DayFirst) || self.has(ValueRemark::MonthFirst);
        let remarks = self.remarks.iter().filter_map(move |(remark, line, value)| {
            let what = match remark {
                ValueRemark::DecimalComma => "has a decimal comma",
                ValueRemark::Grouped => "has thousands separators",
                ValueRemark::HasSymbols => "was taken as a number, though programs may not take its signs",
                ValueRemark::WholeWithFraction => "was taken as an int, since its value is whole",
                ValueRemark::EitherMark => match (self.mark, self.likely_mark) {
                    (Some(shown), assumed) if shown == assumed => return None,
                    (_, DecimalMark::Point) => "is ambiguous; the point was taken as the decimal mark",
                    (_, DecimalMark::Comma) => "is ambiguous; the comma was taken as the decimal mark",
                },
                ValueRemark::DayFirst => "shows that the day comes first",
                ValueRemark::MonthFirst => "shows that the month comes first",
                ValueRemark::EitherOrder if is_order_known => "is ambiguous alone, and was read as the other dates are",
                ValueRemark::EitherOrder => "is ambiguous: no date shows whether the day or the month comes first",
            };
            Some(format!("{value} (line {line}) {what}"))
        });
        let empty = self.empty.map(|(count, line)| format!("empty cells pass; it has {count}, from line {line} on"));
        remarks.chain(empty).map(|note| format!("column '{}': {note}", self.name))
    }
}

/// Spreadsheets write these in the language that they run in.
fn is_bool(value: &str) -> bool {
    const WORDS: &str = "true false 1 0 yes no y n t f on off wahr falsch vrai faux verdadero verdadeiro vero falso \
                         waar onwaar";
    WORDS.split(' ').any(|word| word.eq_ignore_ascii_case(value))
}
