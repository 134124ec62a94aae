//! The numbers of lists and clauses, which a document does not store but counts.

use std::collections::{HashMap, HashSet};

use super::symbols::symbol;
use crate::documents::{
    error::DocumentError,
    office::{package::Package, xml::Element},
};

const LEVELS: usize = 9;

#[derive(Default)]
pub struct Numbering {
    /// Each names a definition, and may override some of its levels.
    lists: HashMap<String, Element>,
    definitions: HashMap<String, Element>,
    /// The ids of the definitions that list styles stand for.
    by_style: HashMap<String, String>,
    /// The lists of one definition count on from each other.
    counters: HashMap<String, [Option<u32>; LEVELS]>,
    /// The lists and levels that have had a paragraph.
    begun: HashSet<(String, usize)>,
}

struct Level {
    start: u32,
    /// It starts anew at its first paragraph.
    has_own_start: bool,
    format: String,
    /// Such as `%1.%2`.
    pattern: String,
    /// The levels before this one make it start again.
    restarts_after: usize,
    /// It shows all levels in digits.
    is_legal: bool,
    style: Option<String>,
    font: String,
}

impl Numbering {
    pub fn read(package: &mut Package, part: Option<&str>) -> Result<Self, DocumentError> {
        let mut numbering = Self::default();
        package.for_each(part, &["num", "abstractNum"], |element| {
            if let Some(id) = element.attribute("abstractNumId") {
                numbering.by_style.extend(element.property("styleLink").map(|style| (style, id.clone())));
                numbering.definitions.insert(id, element);
            } else if let Some(id) = element.attribute("numId") {
                numbering.lists.insert(id, element);
            }
        })?;
        Ok(numbering)
    }

    /// Counts a paragraph of `list`, and gives what stands before its text. Without a `depth`, its `styles` decide.
    pub fn next_label(&mut self, list: &str, depth: Option<usize>, styles: &[String]) -> Option<String> {
        let (definition, levels) = self.levels_of(list)?;
        let of_style = |style| levels.iter().position(|level| level.style.as_ref() == Some(style));
        let depth = depth.or_else(|| styles.iter().find_map(of_style)).unwrap_or(0).min(LEVELS - 1);
        let (counters, level) = (self.counters.entry(definition).or_default(), &levels[depth]);
        for (at, (counter, each)) in counters.iter_mut().zip(&levels).enumerate() {
            let starts_anew = at <= depth && self.begun.insert((list.to_owned(), at)) && each.has_own_start;
            *counter = match *counter {
                _ if starts_anew => Some(each.start),
                None if at <= depth => Some(each.start),
                Some(number) if at == depth => Some(number.saturating_add(1)),
                _ if at > depth && depth < each.restarts_after => None,
                unchanged => unchanged,
            };
        }
        let mut label = if level.format == "bullet" { bullet(level) } else { level.pattern.clone() };
        for (at, (counter, each)) in counters.iter().zip(&levels).enumerate() {
            let format = if level.is_legal && each.format != "decimalZero" { "decimal" } else { &each.format };
            label = label.replace(&format!("%{}", at + 1), &spelled(counter.unwrap_or(each.start), format));
        }
        if label.trim().is_empty() { None } else { Some(format!("{}{} ", "  ".repeat(depth), label.trim())) }
    }

    /// With the id of the definition that they are from.
    fn levels_of(&self, list: &str) -> Option<(String, [Level; LEVELS])> {
        let list = self.lists.get(list)?;
        let mut id = list.property("abstractNumId")?;
        if let Some(linked) = self.definitions.get(&id)?.property("numStyleLink") {
            id = self.by_style.get(&linked)?.clone();
        }
        let definition = self.definitions.get(&id)?;
        let levels = std::array::from_fn(|depth| {
            let is_here = |element: &&Element| element.number("ilvl") == Some(depth);
            let changes = list.all("lvlOverride").find(is_here);
            let level =
                changes.and_then(|changes| changes.child("lvl")).or_else(|| definition.all("lvl").find(is_here));
            let own_start = changes.and_then(|changes| changes.number_property("startOverride"));
            // A newer format is inside a choice, with its pattern beside its name.
            let format = level.and_then(|level| level.find("numFmt")?.attribute("val"));
            Level {
                start: own_start.or_else(|| level?.number_property("start")).unwrap_or(0),
                has_own_start: own_start.is_some(),
                format: format.unwrap_or_default(),
                pattern: level.and_then(|level| level.property("lvlText")).unwrap_or_default(),
                restarts_after: level.and_then(|level| level.number_property("lvlRestart")).unwrap_or(depth),
                is_legal: level.and_then(|level| level.switch("isLgl")) == Some(true),
                style: level.and_then(|level| level.property("pStyle")),
                font: level.and_then(|level| level.find("rFonts")?.attribute("ascii")).unwrap_or_default(),
            }
        });
        Some((id, levels))
    }
}

/// A list of tasks has boxes or ticks for bullets.
fn bullet(level: &Level) -> String {
    let sign = level.pattern.chars().next().map(|sign| symbol(&level.font, sign.into())).unwrap_or_default();
    if sign.contains(['☐', '☑', '☒', '✓', '✔', '✗', '✘']) { format!("- {sign}") } else { "-".to_owned() }
}

/// In digits, if the format is a language's own way to write a number.
fn spelled(number: u32, format: &str) -> String {
    match (format, number) {
        ("none" | "bullet", _) => String::new(),
        ("decimalZero", _) => format!("{number:02}"),
        ("upperLetter", 1..=780) => letters(number),
        ("lowerLetter", 1..=780) => letters(number).to_lowercase(),
        ("upperRoman", 1..4000) => roman(number),
        ("lowerRoman", 1..4000) => roman(number).to_lowercase(),
        _ => number.to_string(),
    }
}

/// After Z come AA and BB.
fn letters(number: u32) -> String {
    char::from(b'A' + ((number - 1) % 26) as u8).to_string().repeat(number.div_ceil(26) as usize)
}

fn roman(mut number: u32) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut text = String::new();
    for (value, sign) in values.into_iter().zip("M CM D CD C XC L XL X IX V IV I".split(' ')) {
        text += &sign.repeat((number / value) as usize);
        number %= value;
    }
    text
}
