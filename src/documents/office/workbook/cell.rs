//! What one cell shows, from its XML and the workbook's strings and styles.

use std::{
    collections::{BTreeSet, HashMap},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use ssfmt::DateSystem;

use super::number::NumberStyle;
use crate::documents::{
    error::DocumentError,
    office::{
        package::{Package, Relationships},
        xml::Element,
    },
};

#[derive(Default)]
pub struct CellStyle {
    number: NumberStyle,
    pub is_struck: bool,
}

impl CellStyle {
    pub fn is_invisible(&self) -> bool {
        matches!(self.number, NumberStyle::Invisible)
    }
}

pub struct CellTables {
    strings: Vec<Box<str>>,
    styles: Vec<CellStyle>,
    plain_style: CellStyle,
    dates: DateSystem,
    /// Its writer calculated nothing, and asks Excel to.
    awaits_calculation: bool,
}

impl CellTables {
    pub fn read(package: &mut Package, book: &Element, links: &Relationships) -> Result<Self, DocumentError> {
        // Excel finds these two by their usual names too.
        let part = |kind, usual| links.of_kind(kind).next().or(Some(usual));
        let (mut strings, mut styles) = (Vec::new(), Vec::new());
        package.for_each(part("sharedStrings", "xl/sharedStrings.xml"), &["si"], |item| {
            strings.push(rich_text(&item).into());
        })?;
        let (mut codes, mut struck_fonts) = (HashMap::new(), Vec::new());
        package.for_each(part("styles", "xl/styles.xml"), &["numFmts", "fonts", "cellXfs"], |list| {
            codes.extend(
                list.all("numFmt").filter_map(|each| each.number::<u32>("numFmtId").zip(each.attribute("formatCode"))),
            );
            struck_fonts.extend(list.all("font").map(|font| font.switch("strike") == Some(true)));
            styles.extend(list.all("xf").map(|style| {
                let id = style.number("numFmtId").unwrap_or(0);
                let is_struck = struck_fonts.get(style.number("fontId").unwrap_or(0)) == Some(&true);
                CellStyle { number: NumberStyle::of(id, codes.get(&id).map(String::as_str)), is_struck }
            }));
        })?;
        let is_from_1904 = book.all("workbookPr").any(|settings| settings.flag("date1904"));
        Ok(Self {
            strings,
            styles,
            plain_style: CellStyle::default(),
            dates: if is_from_1904 { DateSystem::Date1904 } else { DateSystem::Date1900 },
            awaits_calculation: book
                .all("calcPr")
                .any(|each| each.flag("fullCalcOnLoad") || each.flag("forceFullCalc")),
        })
    }

    pub fn style_of(&self, cell: &Element) -> &CellStyle {
        self.styles.get(cell.number("s").unwrap_or(0)).unwrap_or(&self.plain_style)
    }

    /// Whether a formula's cell holds what it came to. A writer that does not calculate saves nothing, or 0.
    pub fn has_result(&self, cell: &Element) -> bool {
        match cell.child("v").map(|value| value.text.trim()) {
            None => cell.child("is").is_some(),
            Some("" | "0" | "0.0") if self.awaits_calculation => false,
            Some("") => cell.attribute("t").as_deref() == Some("str"),
            Some(_) => true,
        }
    }

    pub fn value_of(&self, cell: &Element, notes: &mut BTreeSet<&'static str>) -> Result<String, DocumentError> {
        let stored = cell.child("v").map_or("", |value| &value.text);
        let text = match (cell.child("is"), cell.attribute("t").as_deref()) {
            (Some(inline), _) => rich_text(inline),
            _ if stored.is_empty() => String::new(),
            (_, Some("s")) => {
                let found = stored.trim().parse().ok().and_then(|index: usize| self.strings.get(index));
                found.ok_or_else(|| DocumentError::damaged("a cell's text is missing"))?.to_string()
            }
            // Older programs are told that it is an error.
            (_, Some("e")) if cell.attribute("vm").is_some() => "[a picture, linked data or an error]".to_owned(),
            (_, Some("b")) => if matches!(stored.trim(), "0" | "false") { "FALSE" } else { "TRUE" }.to_owned(),
            (_, None | Some("n")) if let Ok(number) = stored.trim().parse() => {
                let (shown, exact) = self.style_of(cell).number.show(number, self.dates);
                let Some(exact) = exact else { return Ok(shown) };
                notes.insert("where a cell's format rounds or changes its number, the stored one follows in brackets");
                return Ok(format!("{shown} [{exact}]").trim_start().to_owned());
            }
            _ => unescaped(stored),
        };
        // It would pass for a formula.
        Ok(if text.starts_with('=') { format!("[text: {text}]") } else { text })
    }
}

/// The text of a string, which may be in runs of several formats.
pub fn rich_text(item: &Element) -> String {
    let mut text: String = item.all("t").map(|part| part.text.as_str()).collect();
    for run in item.all("r") {
        let (part, format) = (run.child("t").map_or("", |part| &part.text), run.child("rPr"));
        if format.and_then(|format| format.switch("strike")) == Some(true) {
            text.extend(["~~", part, "~~"]);
        } else if format.and_then(|format| format.property("vertAlign")).as_deref() == Some("superscript") {
            text.extend(["^", part]);
        } else {
            text.push_str(part);
        }
    }
    unescaped(&text)
}

/// What XML cannot hold is stored as `_x000D_`.
fn unescaped(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new("_x([0-9A-Fa-f]{4})_").expect("a valid pattern"));
    if !text.contains("_x") {
        return text.to_owned();
    }
    let character = |found: &Captures| {
        let character = u32::from_str_radix(&found[1], 16).ok().and_then(char::from_u32);
        character.map_or_else(|| found[0].to_owned(), String::from)
    };
    ESCAPE.replace_all(text, character).into_owned()
}
