//! The text of a Word document: a line for each paragraph and each row of a table, marked as in Markdown.

mod blocks;
mod equation;
mod line;
mod numbering;
mod runs;
mod styles;
mod symbols;

use std::fs::File;

use blocks::{Block, BlockReader};
use numbering::Numbering;
use styles::Styles;

use super::package::Package;
use crate::documents::{error::DocumentError, excerpt::ExcerptWriter};

const LOOKAHEAD_LINES: usize = 20_000;

/// The kinds of part that follow the body, and the mark of each.
const SIDE_PARTS: [(&str, &str); 6] = [
    ("footnotes", "footnotes"),
    ("endnotes", "endnotes"),
    ("comments", "comments"),
    ("diagramData", "text of a diagram"),
    ("header", "header"),
    ("footer", "footer"),
];

pub fn write(file: &File, out: &mut ExcerptWriter) -> Result<(), DocumentError> {
    let mut package = Package::open(file)?;
    let main = package.main_part("word/document.xml")?;
    let links = package.relationships(&main)?;
    let styles = Styles::read(&mut package, links.of_kind("styles").next())?;
    let numbering = Numbering::read(&mut package, links.of_kind("numbering").next())?;
    let mut reader = BlockReader::new(styles, numbering);
    write_part(&mut package, &main, None, &mut reader, out)?;
    for (kind, mark) in SIDE_PARTS {
        for part in links.of_kind(kind) {
            if package.has(part) {
                write_part(&mut package, part, Some(mark), &mut reader, out)?;
            } else {
                out.mark(format_args!("{mark}: missing from the file"));
            }
        }
    }
    if out.position() == 0 {
        out.note("the document holds no text");
    }
    for note in reader.runs.notes {
        out.note(note);
    }
    Ok(())
}

/// `mark` is written before the first line, so that an empty part leaves no trace.
fn write_part(
    package: &mut Package,
    part: &str,
    mut mark: Option<&str>,
    reader: &mut BlockReader,
    out: &mut ExcerptWriter,
) -> Result<(), DocumentError> {
    reader.runs.links = package.relationships(part)?;
    let mut stream = package.stream(part)?;
    while !out.stop_after(LOOKAHEAD_LINES)
        && let Some(element) = stream.next_of(&blocks::STREAMED)?
    {
        for block in reader.blocks_of(&element) {
            if let Some(mark) = mark.take() {
                out.mark(mark);
            }
            match block {
                Block::Paragraph(text) => out.line(&text),
                Block::Row(cells) => out.line(&blocks::markdown_row(&cells)),
                Block::PageBreak => out.mark("page break"),
            };
        }
    }
    Ok(())
}
