//! Paragraphs and the rows of tables.

use super::{
    line::Look,
    numbering::Numbering,
    runs::{Content, PAGE_BREAK, REVISIONS_NOTE, RunReader},
    styles::Styles,
};
use crate::documents::office::xml::Element;

/// The elements that are read whole. What holds them is not, so a long document or table takes little memory.
pub const STREAMED: [&str; 8] = ["p", "tr", "oMathPara", "footnote", "endnote", "comment", "altChunk", "Fallback"];

/// Word's own limit.
const MAX_COLUMNS: usize = 63;

pub enum Block {
    Paragraph(String),
    /// Each cell is on one line.
    Row(Vec<String>),
    PageBreak,
}

pub struct BlockReader {
    pub runs: RunReader,
    numbering: Numbering,
    /// A large first letter is a paragraph of its own, before the rest of its word.
    initial: String,
}

impl BlockReader {
    pub fn new(styles: Styles, numbering: Numbering) -> Self {
        Self { runs: RunReader::new(styles), numbering, initial: String::new() }
    }

    pub fn blocks_of(&mut self, element: &Element) -> Vec<Block> {
        match element.name() {
            "p" => self.paragraph(element),
            "tr" => self.row(element).into_iter().collect(),
            "oMathPara" => vec![Block::Paragraph(super::equation::linear(element))],
            "footnote" | "endnote" | "comment" => self.note(element),
            "altChunk" => vec![Block::Paragraph("[an embedded file, not shown; unzip gets it out]".to_owned())],
            "Fallback" => Vec::new(),
            _ => self.blocks_in(element),
        }
    }

    fn blocks_in(&mut self, parent: &Element) -> Vec<Block> {
        parent.children.iter().flat_map(|child| self.blocks_of(child)).collect()
    }

    fn paragraph(&mut self, element: &Element) -> Vec<Block> {
        let format = element.child("pPr");
        let mut content = Content { style: format.and_then(|format| format.property("pStyle")), ..Content::default() };
        self.runs.read(element, &Look::default(), &mut content);
        self.runs.end_paragraph();
        let text = std::mem::take(&mut self.initial) + &content.line.finish();
        if format.and_then(|format| format.child("framePr")?.attribute("dropCap")).is_some_and(|kind| kind != "none") {
            self.initial = text;
            return Vec::new();
        }
        // One that is deleted or hidden has no number, but one that is only empty has.
        let end_mark = format.and_then(|format| format.child("rPr"));
        let is_gone = end_mark.is_some_and(|mark| {
            let is_hidden = mark.switch("vanish") == Some(true) && (text.is_empty() || text.starts_with("[hidden: "));
            is_hidden || (text.is_empty() && mark.child("del").or(mark.child("moveFrom")).is_some())
        });
        let mut prefix = if is_gone { String::new() } else { self.prefix_of(format, content.style.as_deref()) };
        let mut blocks = Vec::new();
        for (index, part) in text.split(PAGE_BREAK).enumerate() {
            if index > 0 {
                blocks.push(Block::PageBreak);
            }
            if !part.trim().is_empty() {
                blocks.push(Block::Paragraph(std::mem::take(&mut prefix) + part.trim_end()));
            }
        }
        // A table's first column is often only such numbers.
        if prefix.contains(char::is_alphanumeric) {
            blocks.push(Block::Paragraph(prefix.trim_end().to_owned()));
        }
        blocks.extend(content.text_boxes.into_iter().flat_map(|text_box| self.blocks_in(text_box)));
        blocks
    }

    /// The marks of a heading, and the paragraph's number or bullet.
    fn prefix_of(&mut self, format: Option<&Element>, style: Option<&str>) -> String {
        let styles = &self.runs.styles;
        let formats = format.into_iter().chain(styles.lineage(style).filter_map(|style| style.child("pPr")));
        let settings: Vec<_> = formats.filter_map(|format| format.child("numPr")).collect();
        let label = settings.iter().find_map(|each| each.property("numId")).and_then(|list| {
            let depth = settings.iter().find_map(|each| each.number_property("ilvl"));
            let ids: Vec<_> = styles.lineage(style).filter_map(|style| style.attribute("styleId")).collect();
            self.numbering.next_label(&list, depth, &ids)
        });
        let label = label.unwrap_or_default();
        match styles.heading_level(style) {
            Some(level) => format!("{} {}", "#".repeat(level), label.trim_start()),
            None => label,
        }
    }

    /// `None` if it is deleted.
    fn row(&mut self, element: &Element) -> Option<Block> {
        let format = element.child("trPr");
        if format.is_some_and(|format| format.child("del").is_some()) {
            self.runs.notes.insert(REVISIONS_NOTE);
            return None;
        }
        let skipped = format.and_then(|format| format.number_property("gridBefore")).unwrap_or(0);
        let mut cells = vec![String::new(); MAX_COLUMNS.min(skipped)];
        self.add_cells(element, &mut cells);
        Some(Block::Row(cells))
    }

    fn add_cells(&mut self, parent: &Element, cells: &mut Vec<String>) {
        for element in &parent.children {
            if element.name() != "tc" {
                // A cell can be inside a form's field.
                self.add_cells(element, cells);
                continue;
            }
            let (text, format) = (on_one_line(&self.blocks_in(element)), element.child("tcPr"));
            let continues = |name| {
                let merge = format.and_then(|format| format.child(name));
                text.is_empty() && merge.is_some_and(|merge| merge.attribute("val").as_deref() != Some("restart"))
            };
            let span = format.and_then(|format| format.number_property("gridSpan")).unwrap_or(1);
            let covered = if text.is_empty() { "" } else { "[merged]" };
            cells.push(match (continues("vMerge"), continues("hMerge")) {
                (true, _) => "[merged above]".to_owned(),
                (_, true) => "[merged]".to_owned(),
                _ => text,
            });
            cells.extend((1..MAX_COLUMNS.min(span)).map(|_| covered.to_owned()));
        }
    }

    fn note(&mut self, element: &Element) -> Vec<Block> {
        // Such as the line above a page's footnotes.
        if element.attribute("type").is_some_and(|kind| kind != "normal") {
            return Vec::new();
        }
        let author = element.attribute("author").map(|author| format!(" ({author})")).unwrap_or_default();
        let label = format!("{}{author}:", self.runs.label_of(element));
        let mut blocks = self.blocks_in(element);
        match blocks.first_mut() {
            Some(Block::Paragraph(text)) => *text = format!("{label} {}", text.trim_start()),
            Some(_) => blocks.insert(0, Block::Paragraph(label)),
            None => {}
        }
        blocks
    }
}

pub fn markdown_row(cells: &[String]) -> String {
    let cell =
        |text: &String| if text.is_empty() { "| ".to_owned() } else { format!("| {} ", text.replace('|', "\\|")) };
    cells.iter().map(cell).collect::<String>() + "|"
}

/// What a cell holds. As in Markdown, line breaks and inner tables are HTML.
fn on_one_line(blocks: &[Block]) -> String {
    let mut parts = Vec::new();
    for group in blocks.chunk_by(|one, next| matches!((one, next), (Block::Row(_), Block::Row(_)))) {
        let html_row = |block: &Block| match block {
            Block::Row(cells) => format!("<tr><td>{}</td></tr>", cells.join("</td><td>")),
            _ => String::new(),
        };
        match &group[0] {
            Block::Paragraph(text) => parts.push(text.trim().replace('\n', "<br>")),
            Block::Row(_) => parts.push(format!("<table>{}</table>", group.iter().map(html_row).collect::<String>())),
            Block::PageBreak => {}
        }
    }
    parts.join("<br>")
}
