//! Lays a page out as lines. What is side by side stays so, in columns; only columns of prose follow each other.

use std::collections::BTreeMap;

use hayro::kurbo::{Affine, Rect};

use super::{
    bidi,
    drawing::Glyph,
    words::{self, Cell, Phrase},
};

/// So many lines of prose beside as many others are columns to read in turn, not cells of a table.
const MIN_PROSE_LINES: usize = 8;
/// Between two cells.
const MIN_SPACES: usize = 2;
/// Beyond this, a place on the page adds no more spaces.
const MAX_COLUMN: f64 = 240.0;

pub fn lines(glyphs: &[Glyph], page: Rect) -> Vec<String> {
    let mut by_angle = BTreeMap::<i32, Vec<&Glyph>>::new();
    for glyph in glyphs {
        // The text under a scan is as crooked as the scan.
        let angle = (glyph.direction.atan2().to_degrees() / 10.0).round() as i32;
        by_angle.entry(angle.rem_euclid(36)).or_default().push(glyph);
    }
    let mut groups: Vec<_> = by_angle.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    let (mut lines, mut outside) = (Vec::new(), Vec::new());
    for group in groups {
        let direction = group[0].direction;
        let turned = Affine::rotate(-direction.atan2()).transform_rect_bbox(page);
        let is_on_page =
            |phrase: &Phrase| turned.overlaps(Rect::new(phrase.x, phrase.y - phrase.size, phrase.end, phrase.y));
        let (shown, cropped) = words::phrases(&group).into_iter().partition(is_on_page);
        lines.extend(sections(shown).into_iter().flat_map(lines_of));
        outside.extend(lines_of(cropped));
    }
    if !outside.is_empty() {
        lines.push("--- outside the page's edges ---".to_owned());
    }
    [lines, outside].concat()
}

fn is_prose(phrase: &Phrase) -> bool {
    let alphabetic = phrase.letters.iter().filter(|letter| letter.text.starts_with(char::is_alphabetic)).count();
    phrase.end - phrase.x > 10.0 * phrase.size && alphabetic * 2 > phrase.letters.len()
}

/// Splits the page where its drawing goes back up to start another column of prose.
fn sections(phrases: Vec<Phrase>) -> Vec<Vec<Phrase>> {
    let mut descents: Vec<Vec<Phrase>> = Vec::new();
    for phrase in phrases {
        match descents.last_mut() {
            Some(descent) if descent.last().is_some_and(|last| phrase.y > last.y - 3.0 * last.size) => {
                descent.push(phrase)
            }
            _ => descents.push(vec![phrase]),
        }
    }
    let mut sections = vec![Section::default()];
    for descent in descents {
        let mut home = sections.len() - 1;
        let beside = descent.iter().filter(|phrase| is_prose(phrase) && sections[home].has_prose_beside(phrase));
        if beside.count() >= MIN_PROSE_LINES {
            sections.push(Section::default());
            home += 1;
        } else if !descent.iter().any(is_prose) {
            // Labels, and the values of a form, may be drawn after all else.
            home = sections.iter().rposition(|section| section.surrounds(&descent)).unwrap_or(home);
        }
        sections[home].add(descent);
    }
    sections.into_iter().map(|section| section.phrases).collect()
}

#[derive(Default)]
struct Section {
    phrases: Vec<Phrase>,
    /// Where its lines of prose start and end, by their baseline.
    prose: BTreeMap<i64, (f64, f64)>,
}

impl Section {
    fn add(&mut self, phrases: Vec<Phrase>) {
        self.prose.extend(phrases.iter().filter(|each| is_prose(each)).map(|each| (each.y as i64, (each.x, each.end))));
        self.phrases.extend(phrases);
    }

    fn prose_at(&self, y: f64, reach: f64) -> impl Iterator<Item = (f64, f64)> {
        self.prose.range((y - reach) as i64..=(y + reach) as i64).map(|(_, ends)| *ends)
    }

    fn surrounds(&self, phrases: &[Phrase]) -> bool {
        phrases.iter().all(|phrase| {
            let mut near = self.prose_at(phrase.y, 6.0 * phrase.size);
            near.any(|(x, end)| x - phrase.size <= phrase.x && phrase.end <= end + phrase.size)
        })
    }

    fn has_prose_beside(&self, phrase: &Phrase) -> bool {
        self.prose_at(phrase.y, phrase.size).any(|(x, end)| end <= phrase.x || phrase.end <= x)
    }
}

fn lines_of(phrases: Vec<Phrase>) -> Vec<String> {
    let letters = || phrases.iter().flat_map(|phrase| &phrase.letters);
    let is_from_right = bidi::is_from_right(letters().map(|letter| letter.text.as_str()));
    let mut sizes: Vec<_> = letters().map(|letter| letter.size).collect();
    sizes.sort_by(f64::total_cmp);
    let Some(usual_size) = sizes.get(sizes.len() / 2) else { return Vec::new() };

    let mut rows: Vec<_> = rows(phrases).into_iter().map(|row| words::cells(row, is_from_right)).collect();
    if is_from_right {
        for row in &mut rows {
            row.reverse();
            row.iter_mut().for_each(|cell| (cell.x, cell.end) = (-cell.end, -cell.x));
        }
    }
    aligned(&rows, usual_size / 2.0)
}

/// Gathers the phrases that have about the same baseline, from the top.
fn rows(mut phrases: Vec<Phrase>) -> Vec<Vec<Phrase>> {
    phrases.sort_by(|one, other| one.y.total_cmp(&other.y));
    let mut rows: Vec<Vec<Phrase>> = Vec::new();
    // The index of the last row's longest phrase, whose baseline is the row's.
    let mut longest = 0;
    for phrase in phrases {
        let is_level = |main: &Phrase| {
            phrase.y - main.y < (0.5 * main.size.max(phrase.size)).min(0.7 * main.size.min(phrase.size))
        };
        match rows.last_mut() {
            Some(row) if is_level(&row[longest]) => {
                if phrase.letters.len() > row[longest].letters.len() {
                    longest = row.len();
                }
                row.push(phrase);
            }
            _ => {
                rows.push(vec![phrase]);
                longest = 0;
            }
        }
    }
    rows
}

/// Pads each cell to its place. One that lies right of another on the page does so in the text too, whatever their rows.
fn aligned(rows: &[Vec<Cell>], character_width: f64) -> Vec<String> {
    let cells: Vec<_> = rows.iter().flat_map(|row| row.iter().map(|cell| (cell, row.len() > 1))).collect();
    let order_by = |edge: fn(&Cell) -> f64| {
        let mut order: Vec<_> = (0..cells.len()).collect();
        order.sort_by(|one, other| edge(cells[*one].0).total_cmp(&edge(cells[*other].0)));
        order
    };
    let margin = cells.iter().map(|(cell, _)| cell.x).fold(f64::MAX, f64::min);
    let (mut columns, mut first_free) = (vec![0; cells.len()], 0);
    let mut ends = order_by(|cell| cell.end).into_iter().filter(|at| cells[*at].1).peekable();
    for at in order_by(|cell| cell.x) {
        let x = cells[at].0.x;
        while let Some(passed) = ends.next_if(|other| cells[*other].0.end < x) {
            first_free = first_free.max(columns[passed] + cells[passed].0.text.chars().count() + MIN_SPACES);
        }
        columns[at] = ((x - margin) / character_width).round().max(first_free as f64).min(MAX_COLUMN) as usize;
    }
    let mut columns = columns.into_iter();
    let line_of = |row: &Vec<Cell>| {
        let (mut line, mut length) = (String::new(), 0);
        for (cell, column) in row.iter().zip(&mut columns) {
            let spaces = column.saturating_sub(length).max(if length == 0 { 0 } else { MIN_SPACES });
            line.extend([&" ".repeat(spaces), &cell.text].map(String::as_str));
            length += spaces + cell.text.chars().count();
        }
        line
    };
    rows.iter().map(line_of).collect()
}
