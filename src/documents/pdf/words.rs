//! Joins glyphs into words. A PDF has only their places: no words, and often no spaces.
//!
//! Distances are in ems, which are multiples of the font's size.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::{bidi, drawing::Glyph};

/// A wider gap is a space.
const WORD_GAP: f64 = 0.13;
/// A wider gap is one between columns.
const COLUMN_GAP: f64 = 0.8;

/// A glyph with its accents, on a page that is turned so that it reads along `x`.
pub struct Letter {
    pub text: String,
    pub x: f64,
    pub end: f64,
    pub y: f64,
    pub size: f64,
    follows_space: bool,
}

impl Letter {
    fn holds_middle_of(&self, other: &Self) -> bool {
        (self.x..self.end).contains(&other.x.midpoint(other.end)) && (self.y - other.y).abs() < self.size / 2.0
    }
}

/// Letters that were drawn one after the other along a line, with no wide gap.
pub struct Phrase {
    pub letters: Vec<Letter>,
    pub x: f64,
    pub end: f64,
    /// The baseline and the size of its largest letter.
    pub y: f64,
    pub size: f64,
}

impl Phrase {
    fn continues_with(&self, letter: &Letter) -> bool {
        let (small, large) = (self.size.min(letter.size), self.size.max(letter.size));
        (letter.y - self.y).abs() < (0.6 * large).min(0.9 * small)
            && (-0.5 * small..COLUMN_GAP * small).contains(&(letter.x - self.end))
    }

    /// Bold type and shadows are often the same text drawn again.
    fn is_copy_of(&self, other: &Self) -> bool {
        let reach = (0.15 * self.size).min((self.end - self.x) / 3.0);
        (self.x - other.x).abs() < reach
            && (self.y - other.y).abs() < 0.15 * self.size
            && self.letters.iter().map(|letter| &letter.text).eq(other.letters.iter().map(|letter| &letter.text))
    }
}

/// `glyphs` all have about the same direction.
pub fn phrases(glyphs: &[&Glyph]) -> Vec<Phrase> {
    let mut phrases: Vec<Phrase> = Vec::new();
    for letter in letters(glyphs) {
        let Letter { x, end, y, size, .. } = letter;
        match phrases.last_mut() {
            Some(phrase) if phrase.continues_with(&letter) => {
                phrase.end = phrase.end.max(end);
                if size > phrase.size {
                    (phrase.y, phrase.size) = (y, size);
                }
                phrase.letters.push(letter);
            }
            // A space counts only between the two letters that it was drawn between.
            _ => phrases.push(Phrase { letters: vec![Letter { follows_space: false, ..letter }], x, end, y, size }),
        }
    }
    phrases
}

fn letters(glyphs: &[&Glyph]) -> Vec<Letter> {
    let (mut letters, mut follows_space, mut early_marks) = (Vec::<Letter>::new(), false, String::new());
    for (glyph, tracking) in glyphs.iter().zip(tracking(glyphs)) {
        if glyph.text.trim().is_empty() {
            follows_space |= !glyph.text.is_empty();
            continue;
        }
        let (origin, direction) = (glyph.origin.to_vec2(), glyphs[0].direction);
        let (x, y) = (origin.dot(direction), direction.cross(origin));
        let text = spelled_out(&glyph.text);
        let mut letter = Letter { text, x, end: x + glyph.width + tracking, y, size: glyph.size, follows_space };
        let is_mark = letter.text.chars().all(is_combining_mark);
        if let Some(last) = letters.last_mut() {
            // From the right, a letter's marks are drawn before it.
            if is_mark
                && bidi::is_mark_of_right_to_left(&letter.text)
                && !(last.x..last.end - 0.1 * last.size).contains(&x)
            {
                early_marks += &letter.text;
                continue;
            } else if is_mark && glyph.width < 0.1 * glyph.size {
                last.text += &letter.text;
                continue;
            } else if let Some(mark) = as_mark(&letter.text)
                && last.holds_middle_of(&letter)
            {
                last.text.push(mark);
                continue;
            } else if let Some(mark) = as_mark(&last.text)
                && letter.holds_middle_of(last)
            {
                letter.text = format!("{}{mark}", letter.text.replace('ı', "i"));
                letter.follows_space = last.follows_space;
                letters.pop();
            } else if last.text == letter.text && (last.x - x).hypot(last.y - y) < glyph.width / 4.0 {
                continue;
            }
        }
        letter.text += &std::mem::take(&mut early_marks);
        letters.push(letter);
        follows_space = false;
    }
    letters
}

/// For each glyph, the room in points that its line has between all letters, as headings often do.
fn tracking(glyphs: &[&Glyph]) -> impl Iterator<Item = f64> {
    const MIN_PAIRS: usize = 4;
    let gap = |left: &Glyph, right: &Glyph| (right.origin - left.origin).dot(left.direction) - left.width;
    let is_alphabetic = |glyph: &Glyph| glyph.text.starts_with(char::is_alphabetic);
    let lines =
        glyphs.chunk_by(move |left, right| left.size == right.size && gap(left, right).abs() < 0.45 * left.size);
    lines.flat_map(move |line| {
        let pairs = line.array_windows().filter(|[left, right]| is_alphabetic(left) && is_alphabetic(right));
        let mut gaps: Vec<_> = pairs.map(|[left, right]| gap(left, right)).collect();
        gaps.sort_by(f64::total_cmp);
        let room = if gaps.len() >= MIN_PAIRS { gaps[gaps.len() / 4].max(0.0) } else { 0.0 };
        std::iter::repeat_n(room, line.len())
    })
}

/// Ligatures, and the shapes that Arabic letters take within a word, as the letters that they are.
fn spelled_out(text: &str) -> String {
    let is_shape = |each| matches!(each, '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' | '\u{2f00}'..='\u{2fdf}');
    let text: String = if text.contains(is_shape) { text.nfkc().collect() } else { text.to_owned() };
    text.replace('\u{ad}', "-").replace(char::is_whitespace, " ")
}

/// TeX draws an accent as a glyph of its own, over its letter.
fn as_mark(accent: &str) -> Option<char> {
    const ACCENTS: [&str; 13] = ["`", "´", "ˆ", "˜", "¯", "˘", "˙", "¨", "˚", "˝", "ˇ", "¸", "˛"];
    const MARKS: &str = "\u{300}\u{301}\u{302}\u{303}\u{304}\u{306}\u{307}\u{308}\u{30a}\u{30b}\u{30c}\u{327}\u{328}";
    MARKS.chars().nth(ACCENTS.iter().position(|each| *each == accent)?)
}

/// Text with a wide gap on both sides.
pub struct Cell {
    pub text: String,
    pub x: f64,
    pub end: f64,
}

/// The cells of one row, from the left.
pub fn cells(mut row: Vec<Phrase>, is_from_right: bool) -> Vec<Cell> {
    row.sort_by(|one, other| one.x.total_cmp(&other.x));
    row.dedup_by(|phrase, earlier| phrase.is_copy_of(earlier));
    let mut letters: Vec<_> =
        row.iter().enumerate().flat_map(|(at, phrase)| phrase.letters.iter().map(move |letter| (at, letter))).collect();
    // A phrase can fill a gap in another. If it is drawn over the other instead, each stays whole.
    let mut by_place = letters.clone();
    by_place.sort_by(|one, other| one.1.x.total_cmp(&other.1.x));
    let collide = |[(one, left), (other, right)]: &[(usize, &Letter); 2]| {
        one != other && left.end - right.x > (left.end - left.x).min(right.end - right.x) / 2.0
    };
    if row.len() > 1 && !by_place.array_windows().any(collide) {
        letters = by_place;
    }
    let letters: Vec<_> = letters.into_iter().map(|(_, letter)| letter).collect();
    let cell = |letters: &[&Letter]| Cell {
        text: bidi::in_reading_order(spaced(letters), is_from_right).nfc().collect(),
        x: letters[0].x,
        end: letters.iter().map(|letter| letter.end).fold(f64::MIN, f64::max),
    };
    letters.chunk_by(|left, right| gap(left, right) < COLUMN_GAP).map(cell).collect()
}

fn gap(left: &Letter, right: &Letter) -> f64 {
    (right.x - left.end) / left.size.max(right.size)
}

/// The letters' texts, with the spaces and the signs of exponents between them.
fn spaced<'a>(letters: &[&'a Letter]) -> Vec<&'a str> {
    let (mut parts, mut base, mut script) = (vec![letters[0].text.as_str()], letters[0], "");
    for [left, right] in letters.array_windows() {
        let is_apart = right.follows_space || !(-0.5..WORD_GAP).contains(&gap(left, right));
        let rise = (base.y - right.y) / base.size;
        let earlier_script = script;
        script = match right.size < 0.9 * base.size && !is_apart {
            true if rise > 0.2 => "^",
            true if rise < -0.1 => "_",
            _ => "",
        };
        // A raised number before a word, as in a footnote, and text that goes on after an exponent.
        let has_dropped = left.size < 0.9 * right.size && right.y - left.y > 0.2 * right.size;
        let ends_script = (has_dropped || !earlier_script.is_empty()) && right.text.starts_with(char::is_alphanumeric);
        if script.is_empty() {
            base = right;
            if is_apart || ends_script {
                parts.push(" ");
            }
        } else if script != earlier_script {
            parts.push(script);
        }
        parts.push(&right.text);
    }
    parts
}
