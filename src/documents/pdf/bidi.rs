//! Hebrew and Arabic. A page has their letters as they lie from the left, and text has them as they are read.

use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};

const BRACKETS: [(&str, &str); 4] = [("(", ")"), ("[", "]"), ("{", "}"), ("«", "»")];

fn is_right_to_left(character: char) -> bool {
    !character.is_ascii() && matches!(bidi_class(character), BidiClass::R | BidiClass::AL)
}

pub fn is_mark_of_right_to_left(text: &str) -> bool {
    text.starts_with(|each| ('\u{590}'..'\u{900}').contains(&each))
}

/// Whether most letters of `texts` are read from the right.
pub fn is_from_right<'a>(texts: impl Iterator<Item = &'a str>) -> bool {
    let letters = texts.flat_map(str::chars).filter(|each| each.is_alphabetic());
    letters.map(|each| if is_right_to_left(each) { 1 } else { -1 }).sum::<i64>() > 0
}

/// Joins `glyphs`, which lie from the left. The letters within one, as in a ligature, are in order already.
pub fn in_reading_order(glyphs: Vec<&str>, is_page_from_right: bool) -> String {
    if !glyphs.iter().any(|glyph| glyph.contains(is_right_to_left)) {
        return glyphs.concat();
    }
    // Reordering for display, done to what is displayed, undoes it.
    let starts_right = is_page_from_right || is_from_right(glyphs.iter().copied());
    let sample: String = glyphs.iter().map(|glyph| stand_in(glyph)).collect();
    let analysis = ParagraphBidiInfo::new(&sample, Some(if starts_right { Level::rtl() } else { Level::ltr() }));
    let levels = analysis.reordered_levels_per_char(0..sample.len());
    let mut ordered: Vec<_> =
        ParagraphBidiInfo::reorder_visual(&levels).into_iter().map(|at| (glyphs[at], levels[at].is_rtl())).collect();
    // Some writers name a bracket by its meaning, and others by its mirrored shape.
    for (open, close) in BRACKETS {
        let is_bracket = |(glyph, is_reversed): &(&str, bool)| *is_reversed && [open, close].contains(glyph);
        let mut brackets: Vec<_> = ordered.iter_mut().filter(|each| is_bracket(each)).map(|each| &mut each.0).collect();
        if matches!(brackets.as_slice(), [first, .., last] if **first == close && **last == open) {
            brackets.iter_mut().for_each(|glyph| **glyph = if **glyph == open { close } else { open });
        }
    }
    ordered.into_iter().map(|(glyph, _)| glyph).collect()
}

/// One character that has a glyph's direction.
fn stand_in(glyph: &str) -> char {
    match glyph.chars().next() {
        // After an Arabic letter, a number would part from its % or its currency.
        _ if glyph.contains(is_right_to_left) => 'א',
        Some('(' | ')' | '[' | ']' | '{' | '}') | None => '!',
        Some(first) => first,
    }
}
