//! What lies over a page: the fields of a form, stamps, comments and links.

use std::collections::{BTreeMap, BTreeSet};

use hayro::{
    hayro_interpret::{RectExt, RenderContent, TransformExt},
    hayro_syntax::{
        object::{self, Array, Dict, Name, Object},
        page::Page,
    },
    kurbo::{Affine, Point, Rect, Vec2},
};

use super::{
    drawing::{Glyph, PageReader, decode_text},
    layout,
};

const HIDDEN_FLAGS: u32 = 1 << 1 | 1 << 5;
const PASSWORD_FLAG: u32 = 1 << 13;
const PUSH_BUTTON_FLAG: u32 = 1 << 16;

/// Fields can be each other's parents in a circle.
const MAX_ANCESTORS: usize = 32;

/// Adds to `glyphs` what has its place among them, and gives a line for each of the others.
pub fn add<'a>(page: &Page<'a>, reader: &PageReader<'a>, glyphs: &mut Vec<Glyph>) -> Vec<String> {
    let Some(annotations) = page.raw().get::<Array>("Annots") else { return Vec::new() };
    let to_page = page.initial_transform(true).to_kurbo();
    let drawn = reader.read(page, RenderContent::ANNOTATIONS).glyphs;
    let (on_page, on_annotations) = (GlyphFinder::new(glyphs), GlyphFinder::new(&drawn));
    let (mut values, mut remarks, mut replaced) = (Vec::new(), Vec::new(), BTreeSet::new());
    for annotation in annotations.filter_iter::<Dict>() {
        if annotation.get::<u32>("F").unwrap_or(0) & HIDDEN_FLAGS != 0 {
            continue;
        }
        let area = annotation.get::<object::Rect>("Rect").map(|area| to_page.transform_rect_bbox(area.to_kurbo()));
        let area = area.unwrap_or_default();
        let kind = annotation.get::<Name>("Subtype");
        let value = match kind.as_ref().map_or("", Name::as_str) {
            "Widget" => value_of(&annotation, || on_annotations.text_in(&[area])).map(|value| format!("[{value}]")),
            "FreeText" => text_at(&annotation, "Contents").map(|text| format!("[{text}]")),
            kind => {
                let marked = || on_page.text_in(&marked_areas(&annotation, to_page).unwrap_or(vec![area]));
                remarks.extend(remark(&annotation, kind, marked));
                None
            }
        };
        if let Some(value) = value {
            replaced.extend(on_annotations.inside(area));
            values.push(placed(&value, area));
        }
    }
    remarks.dedup();
    glyphs.extend(drawn.into_iter().enumerate().filter(|(at, _)| !replaced.contains(at)).map(|(_, glyph)| glyph));
    glyphs.extend(values);
    remarks
}

/// As one glyph, on the line of the label beside it.
fn placed(value: &str, area: Rect) -> Glyph {
    let size = area.height().clamp(4.0, 10.0);
    let origin = Point::new(area.x0, area.y0 + area.height().min(24.0) / 2.0 + size / 3.0);
    let width = area.width().min(value.chars().count() as f64 * size / 2.0);
    Glyph { text: value.to_owned(), origin, direction: Vec2::new(1.0, 0.0), width, size }
}

/// A field's value is what counts, since many programs fill one in without drawing it.
fn value_of(widget: &Dict, drawn: impl FnOnce() -> String) -> Option<String> {
    let lineage = || std::iter::successors(Some(widget.clone()), |field| field.get("Parent")).take(MAX_ANCESTORS);
    let inherited = |key: &str| lineage().find_map(|field| field.get::<Object>(key));
    let flags = inherited("Ff").and_then(Object::into_i32).unwrap_or(0) as u32;
    let value = inherited("V").filter(|value| !matches!(value, Object::Null(_)));
    match inherited("FT").and_then(Object::into_name)?.as_str() {
        "Btn" if flags & PUSH_BUTTON_FLAG != 0 => None,
        "Btn" => Some(if is_ticked(widget, value.as_ref().and_then(text_of)) { "x" } else { " " }.to_owned()),
        "Sig" => {
            let Some(signature) = value.and_then(Object::into_dict) else { return Some("not signed".to_owned()) };
            let signer = text_at(&signature, "Name").unwrap_or_else(drawn);
            Some(format!("signature, not verified: {signer}").trim_end_matches([':', ' ']).to_owned())
        }
        _ if flags & PASSWORD_FLAG != 0 => Some("password".to_owned()),
        _ => {
            let chosen: Vec<_> = match value {
                Some(Object::Array(values)) => values.iter::<Object>().filter_map(|each| text_of(&each)).collect(),
                value => value.as_ref().and_then(text_of).into_iter().collect(),
            };
            if chosen.is_empty() {
                // A list draws all its choices.
                return Some(if inherited("Opt").is_some() { String::new() } else { drawn() });
            }
            let options = inherited("Opt").and_then(Object::into_array);
            Some(chosen.into_iter().map(|code| label_of(code, options.as_ref())).collect::<Vec<_>>().join(", "))
        }
    }
}

/// The buttons of a group share one value, which names the look of the one that is on.
fn is_ticked(widget: &Dict, value: Option<String>) -> bool {
    if text_at(widget, "AS").is_some_and(|state| state != "Off") {
        return true;
    }
    let looks = widget.get::<Dict>("AP").and_then(|looks| looks.get::<Object>("N")).and_then(Object::into_dict);
    let Some(value) = value.filter(|value| value != "Off") else { return false };
    looks.map_or(widget.contains_key("T"), |looks| looks.contains_key(value))
}

/// A choice can have a code for programs and a label for people.
fn label_of(code: String, options: Option<&Array>) -> String {
    let pairs = options.into_iter().flat_map(|options| options.filter_iter::<Array>());
    let mut pairs = pairs.map(|pair| pair.iter::<Object>().filter_map(|each| text_of(&each)).collect::<Vec<_>>());
    pairs.find(|pair| pair.first() == Some(&code)).and_then(|mut pair| pair.pop()).unwrap_or(code)
}

fn remark(annotation: &Dict, kind: &str, marked: impl FnOnce() -> String) -> Option<String> {
    let comment = text_at(annotation, "Contents");
    let what = match kind {
        "Link" => {
            let (address, text) = (text_at(&annotation.get("A")?, "URI")?, marked());
            let is_spelled_out = text.contains(address.trim_start_matches("mailto:").trim_end_matches('/'));
            return if is_spelled_out { None } else { Some(format!("[{text}]({address})")) };
        }
        "Popup" => return None,
        "StrikeOut" => format!("struck out \"{}\"", marked()),
        "Highlight" | "Underline" | "Squiggly" => format!("marked \"{}\"", marked()),
        "FileAttachment" => "attached file, not shown".to_owned(),
        "Ink" => "drawn by hand, not shown".to_owned(),
        _ if comment.is_some() => "comment".to_owned(),
        _ => return None,
    };
    let author = text_at(annotation, "T").map(|author| format!(" ({author})")).unwrap_or_default();
    Some(format!("[{what}{author}{}]", comment.map(|comment| format!(": {comment}")).unwrap_or_default()))
}

/// One for each line of marked text.
fn marked_areas(annotation: &Dict, to_page: Affine) -> Option<Vec<Rect>> {
    let numbers: Vec<f64> = annotation.get::<Array>("QuadPoints")?.iter().collect();
    let area = |corners: &[f64; 8]| {
        let [a, b, c, d] = [0, 2, 4, 6].map(|at| to_page * Point::new(corners[at], corners[at + 1]));
        Rect::from_points(a, b).union_pt(c).union_pt(d)
    };
    Some(numbers.as_chunks().0.iter().map(area).collect())
}

/// A page can have thousands of links, so none of them looks at all glyphs.
struct GlyphFinder<'a> {
    glyphs: &'a [Glyph],
    /// The index of each glyph, by the whole points of its middle from the top, and then from the left.
    rows: BTreeMap<i64, BTreeSet<(i64, usize)>>,
}

impl<'a> GlyphFinder<'a> {
    fn new(glyphs: &'a [Glyph]) -> Self {
        let mut rows = BTreeMap::<_, BTreeSet<_>>::new();
        for (at, middle) in glyphs.iter().map(Glyph::middle).enumerate() {
            rows.entry(middle.y as i64).or_default().insert((middle.x as i64, at));
        }
        Self { glyphs, rows }
    }

    fn inside(&self, area: Rect) -> impl Iterator<Item = usize> {
        let rows = self.rows.range(area.min_y() as i64..=area.max_y() as i64);
        let columns = (area.min_x() as i64, 0)..=(area.max_x() as i64, usize::MAX);
        let near = rows.flat_map(move |(_, row)| row.range(columns.clone())).map(|(_, at)| *at);
        near.filter(move |at| area.contains(self.glyphs[*at].middle()))
    }

    fn text_in(&self, areas: &[Rect]) -> String {
        let found: BTreeSet<_> = areas.iter().flat_map(|area| self.inside(*area)).collect();
        let glyphs: Vec<_> = found.into_iter().map(|at| self.glyphs[at].clone()).collect();
        let around = areas.iter().copied().reduce(|all, area| all.union(area)).unwrap_or_default();
        on_one_line(&layout::lines(&glyphs, around).join(" "))
    }
}

fn text_at(dictionary: &Dict, key: &str) -> Option<String> {
    text_of(&dictionary.get(key)?)
}

/// `None` if it is empty.
fn text_of(object: &Object) -> Option<String> {
    let text = match object {
        Object::String(text) => decode_text(text.as_bytes()),
        Object::Stream(text) => decode_text(&text.decoded_data().ok()?),
        Object::Name(name) => name.as_str().to_owned(),
        Object::Number(number) => number.as_f64().to_string(),
        _ => return None,
    };
    Some(on_one_line(&text)).filter(|text| !text.is_empty())
}

fn on_one_line(text: &str) -> String {
    let words = text.split(|each: char| each.is_whitespace() || each.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
