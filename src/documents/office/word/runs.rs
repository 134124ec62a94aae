//! What is inside a paragraph: text, links, fields of forms, and references to notes.

use std::collections::{BTreeSet, HashMap};

use super::{
    equation,
    line::{Line, Look},
    styles::Styles,
    symbols::{UNKNOWN_SYMBOL, is_symbol_font, symbol},
};
use crate::documents::office::{package::Relationships, xml::Element};

/// Stands for a page break in a paragraph's text. XML cannot hold it.
pub const PAGE_BREAK: &str = "\u{c}";
pub const REVISIONS_NOTE: &str = "it has tracked changes, and is shown as if they were accepted";

/// A field that has begun and not ended. It can span paragraphs, and hold others.
#[derive(Default)]
struct Field {
    code: String,
    /// Its code is over, and what follows is what it shows.
    is_in_result: bool,
}

pub struct RunReader {
    pub styles: Styles,
    /// Those of the part that is being read.
    pub links: Relationships,
    pub notes: BTreeSet<&'static str>,
    fields: Vec<Field>,
    /// Footnotes, endnotes and comments are each numbered in the order of their references.
    note_numbers: HashMap<String, HashMap<String, usize>>,
}

/// What is gathered from one paragraph.
#[derive(Default)]
pub struct Content<'a> {
    pub style: Option<String>,
    pub line: Line,
    pub text_boxes: Vec<&'a Element>,
}

impl RunReader {
    pub fn new(styles: Styles) -> Self {
        let (links, notes, fields, note_numbers) = Default::default();
        Self { styles, links, notes, fields, note_numbers }
    }

    /// The label of a footnote, an endnote or a comment, from the note itself or a reference to it.
    pub fn label_of(&mut self, note: &Element) -> String {
        let kind = note.name().trim_end_matches("Reference");
        let numbers = self.note_numbers.entry(kind.to_owned()).or_default();
        let next = numbers.len() + 1;
        let number = numbers.entry(note.attribute("id").unwrap_or_default()).or_insert(next);
        if kind == "footnote" { format!("[^{number}]") } else { format!("[^{kind} {number}]") }
    }

    /// A field whose end is missing must not hide those of later paragraphs.
    pub fn end_paragraph(&mut self) {
        self.fields.iter_mut().for_each(|field| field.is_in_result = true);
    }

    /// Adds what `parent` holds to `content`.
    pub fn read<'a>(&mut self, parent: &'a Element, look: &Look, content: &mut Content<'a>) {
        for element in &parent.children {
            let mut inner = look.clone();
            match element.name() {
                // Formats, and second copies for older programs.
                "pPr" | "rPr" | "sdtPr" | "Fallback" => continue,
                "del" | "moveFrom" => {
                    self.notes.insert(REVISIONS_NOTE);
                    continue;
                }
                "ins" | "moveTo" => drop(self.notes.insert(REVISIONS_NOTE)),
                "txbxContent" => {
                    content.text_boxes.push(element);
                    continue;
                }
                "r" => inner = self.look_of(element, content.style.as_deref(), inner),
                "hyperlink" => {
                    let place = element.attribute("anchor").map(|place| format!("#{place}")).unwrap_or_default();
                    inner.address = self.links.follow(element).map(|(_, address)| format!("{address}{place}"));
                }
                "fldSimple" => inner.address = address_in(&element.attribute("instr").unwrap_or_default()),
                "sdt" => {
                    let settings = element.child("sdtPr");
                    if let Some(tick) = settings.and_then(|settings| settings.child("checkbox")) {
                        content.line.push(look, check_box(tick.switch("checked")));
                        continue;
                    }
                    inner.is_placeholder = settings.and_then(|each| each.switch("showingPlcHdr")) == Some(true);
                }
                // The reading of a word, which is printed above it.
                "ruby" => {
                    element.all("rubyBase").for_each(|word| self.read(word, look, content));
                    content.line.push(look, "(");
                    element.all("rt").for_each(|reading| self.read(reading, look, content));
                    content.line.push(look, ")");
                    continue;
                }
                _ => {
                    if let Some(text) = self.text_of(element, parent) {
                        self.push(&text, look, content);
                        continue;
                    }
                }
            }
            self.read(element, &inner, content);
        }
    }

    fn push(&self, text: &str, look: &Look, content: &mut Content) {
        // The result of a field inside another's code is not shown.
        if self.fields.iter().rev().skip(1).all(|field| field.is_in_result) {
            let address = look.address.clone().or_else(|| self.fields.iter().find_map(|field| address_in(&field.code)));
            content.line.push(&Look { address, ..look.clone() }, text);
        }
    }

    /// `None` if `element` only holds others.
    fn text_of(&mut self, element: &Element, run: &Element) -> Option<String> {
        let code = || u32::from_str_radix(&element.attribute("char")?, 16).ok();
        Some(match element.name() {
            "t" => match run.child("rPr").and_then(|format| format.child("rFonts")?.attribute("ascii")) {
                Some(font) if is_symbol_font(&font) => {
                    element.text.chars().map(|each| symbol(&font, each.into())).collect()
                }
                _ => element.text.clone(),
            },
            "sym" | "symEx" => match code() {
                Some(code) => symbol(&element.attribute("font").unwrap_or_default(), code),
                None => UNKNOWN_SYMBOL.to_owned(),
            },
            "tab" | "ptab" => "\t".to_owned(),
            "noBreakHyphen" => "-".to_owned(),
            "br" if element.attribute("type").as_deref() == Some("page") => PAGE_BREAK.to_owned(),
            "br" | "cr" => "\n".to_owned(),
            "oMath" | "oMathPara" => equation::linear(element),
            "footnoteReference" | "endnoteReference" | "commentReference" => self.label_of(element),
            "instrText" => {
                self.fields.last_mut()?.code.push_str(&element.text);
                String::new()
            }
            "fldChar" => self.pass_field_mark(element),
            "inline" | "anchor" | "pict" | "object" if element.find("txbxContent").is_none() => {
                self.drawing(element)?
            }
            _ => return None,
        })
    }

    /// Gives the answer in a form's field, if that is stored only in its settings.
    fn pass_field_mark(&mut self, mark: &Element) -> String {
        match mark.attribute("fldCharType").as_deref() {
            Some("begin") => {
                self.fields.push(Field::default());
                return answer_in(mark).unwrap_or_default();
            }
            Some("separate") => self.fields.last_mut().into_iter().for_each(|field| field.is_in_result = true),
            _ => drop(self.fields.pop()),
        }
        String::new()
    }

    /// `None` for a line or a shape.
    fn drawing(&mut self, element: &Element) -> Option<String> {
        let kinds = [
            ("OLEObject", "embedded object"),
            ("chart", "chart"),
            ("relIds", "diagram"),
            ("blip", "picture"),
            ("imagedata", "picture"),
        ];
        let Some((_, kind)) = kinds.iter().find(|(name, _)| element.find(name).is_some()) else {
            // Such as a watermark.
            return element.find("textpath")?.attribute("string");
        };
        self.notes.insert("its pictures, charts and embedded objects are not shown; unzip gets them out");
        let description = element.find("docPr").and_then(|about| about.attribute("descr")).unwrap_or_default();
        let description = description.split_whitespace().collect::<Vec<_>>().join(" ");
        Some(if description.is_empty() { format!("[{kind}]") } else { format!("[{kind}: {description}]") })
    }

    /// The run's own format counts first, then its style's, then its paragraph's.
    fn look_of(&self, run: &Element, paragraph_style: Option<&str>, outer: Look) -> Look {
        let style = run.child("rPr").and_then(|format| format.property("rStyle"));
        let owners = [run].into_iter().chain(self.styles.lineage(style.as_deref()));
        let formats: Vec<_> =
            owners.chain(self.styles.lineage(paragraph_style)).filter_map(|owner| owner.child("rPr")).collect();
        let is_on = |name| formats.iter().find_map(|format| format.switch(name)) == Some(true);
        let script = match formats.iter().find_map(|format| format.property("vertAlign")).as_deref() {
            // A label is marked as such already.
            _ if run.children.iter().any(|child| child.name().ends_with("Reference")) => None,
            Some("superscript") => Some('^'),
            Some("subscript") => Some('_'),
            _ => None,
        };
        Look { script, is_struck: is_on("strike") || is_on("dstrike"), is_hidden: is_on("vanish"), ..outer }
    }
}

fn check_box(is_ticked: Option<bool>) -> &'static str {
    if is_ticked == Some(true) { "☒" } else { "☐" }
}

fn answer_in(field: &Element) -> Option<String> {
    if let Some(tick) = field.find("checkBox") {
        return Some(check_box(tick.switch("checked").or(tick.switch("default"))).to_owned());
    }
    let list = field.find("ddList")?;
    let chosen = list.number_property("result").or(list.number_property("default")).unwrap_or(0);
    list.all("listEntry").nth(chosen)?.attribute("val")
}

/// Where a field such as `HYPERLINK "https://example.com" \l "top"` leads, unless that is within the document.
fn address_in(code: &str) -> Option<String> {
    let rest = code.trim_start().strip_prefix("HYPERLINK")?.trim_start();
    let address = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next()?,
        None => rest.split(' ').next().filter(|word| !word.starts_with('\\'))?,
    };
    let place = rest.split_once(" \\l \"").and_then(|(_, place)| place.split('"').next());
    Some(place.map_or_else(|| address.to_owned(), |place| format!("{address}#{place}")))
}
