//! The sheets of an Excel workbook as CSV, read row by row.

mod cell;
mod number;
mod overlay;
mod reference;
mod sheet;

use std::{collections::BTreeSet, fs::File};

use cell::{CellTables, rich_text};
use overlay::Overlay;
use sheet::SheetWriter;

use super::package::{Package, Relationships};
use crate::documents::{error::DocumentError, excerpt::ExcerptWriter};

/// How far past the page rows are counted, to tell the total and where each sheet starts.
const LOOKAHEAD_LINES: usize = 20_000;
const MAX_LISTED_SHEETS: usize = 50;

pub fn write(file: &File, out: &mut ExcerptWriter) -> Result<(), DocumentError> {
    let mut package = Package::open(file)?;
    let main = package.main_part("xl/workbook.xml")?;
    let links = package.relationships(&main)?;
    let book = package.stream(&main)?.next_of(&["workbook"])?;
    let book = book.ok_or_else(|| DocumentError::damaged("it holds no workbook"))?;
    let sheets: Vec<_> = book.all("sheets").flat_map(|list| list.all("sheet")).collect();
    if sheets.is_empty() {
        return Err(DocumentError::damaged("it has no sheets"));
    }
    let tables = CellTables::read(&mut package, &book, &links)?;
    let (mut index, mut notes) = (Vec::new(), BTreeSet::new());
    for (number, sheet) in (1..).zip(&sheets) {
        let name = sheet.attribute("name").unwrap_or_default();
        if out.stop_after(LOOKAHEAD_LINES) {
            index.push(format!("'{name}' further on"));
            continue;
        }
        index.push(format!("'{name}' at offset={}", out.position()));
        let title = format!("sheet {number} of {}: {name}", sheets.len());
        let Some(("worksheet", part)) = links.follow(sheet) else {
            out.mark(format_args!("{title} (a chart or a macro, not shown)"));
            continue;
        };
        let is_hidden = sheet.attribute("state").is_some_and(|state| state != "visible");
        out.mark(title + if is_hidden { " (hidden)" } else { "" });
        let sheet_links = package.relationships(part)?;
        let overlay = Overlay::read(package.bytes(part)?, &sheet_links)?;
        SheetWriter::new(&tables, overlay, &mut notes, out).write(package.stream(part)?)?;
        write_comments(&mut package, &sheet_links, out)?;
        if has_drawings(&mut package, &sheet_links)? {
            notes.insert("charts, pictures and text boxes are not shown");
        }
    }
    if sheets.len() > 1 {
        let more = if sheets.len() > MAX_LISTED_SHEETS { " and more" } else { "" };
        index.truncate(MAX_LISTED_SHEETS);
        out.note(format!("sheets: {}{more}", index.join(", ")));
    }
    for note in notes {
        out.note(note);
    }
    Ok(())
}

fn write_comments(package: &mut Package, links: &Relationships, out: &mut ExcerptWriter) -> Result<(), DocumentError> {
    package.for_each(links.of_kind("comments").next(), &["comment"], |comment| {
        if !out.stop_after(LOOKAHEAD_LINES) {
            out.mark(format_args!("comment on {}", comment.attribute("ref").unwrap_or_default()));
            out.line(comment.child("text").map(rich_text).unwrap_or_default().trim());
        }
    })
}

/// Google Sheets gives every sheet a drawing, with nothing in it.
fn has_drawings(package: &mut Package, links: &Relationships) -> Result<bool, DocumentError> {
    let mut has_any = false;
    package.for_each(links.of_kind("drawing").next(), &["from", "pos"], |_| has_any = true)?;
    Ok(has_any)
}
