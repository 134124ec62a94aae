//! Runs a page's instructions, and keeps each glyph with its place instead of drawing it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use hayro::{
    hayro_interpret::{
        BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
        InterpreterSettings, InterpreterWarning, RenderContent, SoftMask, TransformExt,
        font::{self, FontData, GlyphRun},
        hayro_cmap::{BfString, WritingMode},
        interpret_page,
    },
    hayro_syntax::{
        object::{self, Dict, Object, Stream},
        page::Page,
    },
    kurbo::{BezPath, Point, Rect, Shape, Vec2},
};

/// Stands for a glyph whose font does not say what it means.
pub const UNKNOWN: char = char::REPLACEMENT_CHARACTER;

const UNITS_PER_EM: f64 = 1000.0;
/// For a letter whose font states no width.
const USUAL_ADVANCE: f64 = 480.0;

/// In points, from the top left of the page as it is shown.
#[derive(Clone)]
pub struct Glyph {
    pub text: String,
    /// Where it starts, on its baseline.
    pub origin: Point,
    /// Of length 1.
    pub direction: Vec2,
    pub width: f64,
    pub size: f64,
}

impl Glyph {
    pub fn middle(&self) -> Point {
        self.origin + self.direction * (self.width / 2.0) - self.direction.turn_90() * (self.size / 3.0)
    }
}

#[derive(Default)]
pub struct Drawing {
    /// In the order in which they are drawn.
    pub glyphs: Vec<Glyph>,
    pub is_flawed: bool,
    pub picture_area: f64,
    pub has_shapes: bool,
}

pub struct PageReader<'a> {
    cache: InterpreterCache<'a>,
    font: FontData,
}

impl<'a> PageReader<'a> {
    pub fn new() -> Self {
        Self { cache: InterpreterCache::new(), font: Arc::new(font_without_widths()) }
    }

    pub fn read(&self, page: &Page<'a>, render_content: RenderContent) -> Drawing {
        let lacks_font = Arc::new(AtomicBool::new(false));
        let (font, warned) = (self.font.clone(), lacks_font.clone());
        let settings = InterpreterSettings {
            font_resolver: Arc::new(move |_| Some((font.clone(), 0))),
            warning_sink: Arc::new(move |warning| {
                warned.fetch_or(matches!(warning, InterpreterWarning::UnsupportedFont), Ordering::Relaxed);
            }),
            render_content,
            ..InterpreterSettings::default()
        };
        let (width, height) = page.render_dimensions();
        let area = Rect::new(0.0, 0.0, width.into(), height.into());
        let mut context =
            Context::new(page.initial_transform(true).to_kurbo(), area, &self.cache, page.xref(), settings);
        let (drawing, clips, spans) = Default::default();
        let heeds_clip = render_content == RenderContent::ANNOTATIONS;
        let mut recorder = Recorder { drawing, stand_in: self.font.clone(), heeds_clip, clips, spans };
        interpret_page(page, &mut context, &mut recorder);
        let mut drawing = recorder.drawing;
        drawing.is_flawed = lacks_font.load(Ordering::Relaxed)
            || lacks_content(page)
            || drawing.glyphs.iter().any(|glyph| glyph.text.contains(UNKNOWN));
        drawing
    }
}

fn lacks_content(page: &Page) -> bool {
    match page.raw().get::<Object>("Contents") {
        Some(Object::Array(parts)) => {
            let readable = parts.filter_iter::<Stream>().filter(|part| part.decoded_data().is_ok());
            readable.count() < parts.raw_iter().count()
        }
        _ => page.raw().get_ref("Contents").is_some() && page.page_stream().is_none(),
    }
}

/// Takes the place of each font that a file does not hold. The library stretches a real one to fit, and a stretched
/// glyph does not tell where it ends.
fn font_without_widths() -> Vec<u8> {
    // Each table with its length, and those of its 16-bit words that are not 0: the version, the units per em, and
    // that there is one glyph.
    type Table = (&'static [u8; 4], usize, &'static [(usize, u16)]);
    let tables: [Table; 4] = [
        (b"head", 56, &[(0, 1), (18, UNITS_PER_EM as u16)]),
        (b"hhea", 36, &[(0, 1), (34, 1)]),
        (b"hmtx", 4, &[]),
        (b"maxp", 8, &[(2, 0x5000), (4, 1)]),
    ];
    let (mut font, mut contents) = (vec![0, 1, 0, 0, 0, tables.len() as u8, 0, 0, 0, 0, 0, 0], Vec::new());
    for (name, length, words) in tables {
        let start = contents.len();
        font.extend(name);
        font.extend([0, 12 + 16 * tables.len() + start, length].map(|number| (number as u32).to_be_bytes()).concat());
        contents.resize(start + length, 0);
        for (at, word) in words {
            contents[start + at..][..2].copy_from_slice(&word.to_be_bytes());
        }
    }
    [font, contents].concat()
}

/// A string that is not drawn with a font, such as a field's value.
pub fn decode_text(bytes: &[u8]) -> String {
    const FROM_0X80: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";
    if let Some((encoding, start)) = encoding_rs::Encoding::for_bom(bytes) {
        return encoding.decode_without_bom_handling(&bytes[start..]).0.into_owned();
    }
    let special = |byte: u8| FROM_0X80.chars().nth(byte.checked_sub(0x80)?.into());
    bytes.iter().map(|byte| special(*byte).unwrap_or(char::from(*byte))).collect()
}

struct Recorder {
    drawing: Drawing,
    stand_in: FontData,
    /// Annotations are read, which show nothing outside their outermost clip.
    heeds_clip: bool,
    clips: Vec<Rect>,
    /// For each marked span that is open: its first glyph, and the text that it says its glyphs stand for.
    spans: Vec<(usize, Option<String>)>,
}

impl<'a> Device<'a> for Recorder {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        let first = self.drawing.glyphs.len();
        for glyph in run.glyphs() {
            let [a, b, c, d, x, y] = (props.transform * glyph.transform()).as_coeffs();
            let (along, up) = (Vec2::new(a, b), Vec2::new(c, d));
            let size = along.cross(up).abs() / along.length() * UNITS_PER_EM;
            let text = match glyph.as_unicode() {
                Some(BfString::Char(character)) => character.to_string(),
                Some(BfString::String(text)) => text,
                None if is_blank(glyph, &self.stand_in) => " ".to_owned(),
                None => UNKNOWN.to_string(),
            };
            let is_meaningless = |each: char| each == '\u{ffff}' || (each.is_control() && !each.is_whitespace());
            let text = text.replace(is_meaningless, "\u{fffd}");
            let mut advance = f64::from(match &**glyph {
                font::Glyph::Outline(glyph) => glyph.advance_width().unwrap_or(0.0),
                font::Glyph::Type3(glyph) => glyph.advance_width().unwrap_or(0.0),
            });
            if advance == 0.0 && text.starts_with(|each: char| each.is_ascii_alphanumeric()) {
                advance = USUAL_ADVANCE;
            }
            let (direction, width) = match run.writing_mode() {
                WritingMode::Horizontal => (along.normalize(), along.length() * advance),
                WritingMode::Vertical => (-up.normalize(), size),
            };
            let glyph = Glyph { text, origin: Point::new(x, y), direction, width, size };
            let is_cut_off = self.heeds_clip && self.clips.first().is_some_and(|clip| !clip.contains(glyph.middle()));
            if size > 0.0 && (size + width + x + y).is_finite() && !is_cut_off {
                self.drawing.glyphs.push(glyph);
            }
        }
        // A font of drawn glyphs has units of its own, so its stated size can be anything.
        if let Some(font::Glyph::Type3(_)) = run.glyphs().first().map(|glyph| &**glyph) {
            let added = &mut self.drawing.glyphs[first..];
            let usual_width = added.iter().map(|glyph| glyph.width).sum::<f64>() / added.len() as f64;
            for glyph in added.iter_mut().filter(|glyph| !(0.1..1.5).contains(&(usual_width / glyph.size))) {
                glyph.size = if usual_width > 0.0 { usual_width * 2.0 } else { glyph.size };
            }
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let text = properties.and_then(|properties| properties.get::<object::String>("ActualText"));
        self.spans.push((self.drawing.glyphs.len(), text.map(|text| decode_text(text.as_bytes()))));
    }

    fn end_marked_content(&mut self) {
        let Some((start, Some(text))) = self.spans.pop() else { return };
        let replaced = self.drawing.glyphs.split_off(start);
        let Some(first) = replaced.first() else { return };
        let along = |glyph: &Glyph| (glyph.origin - first.origin).dot(first.direction);
        let from = replaced.iter().map(along).fold(0.0, f64::min);
        let to = replaced.iter().map(|glyph| along(glyph) + glyph.width).fold(0.0, f64::max);
        let text = text.replace(char::is_control, " ");
        // A mark above or below a letter may be drawn before it.
        let letter = replaced.iter().find(|glyph| glyph.width > 0.0).unwrap_or(first);
        let origin = letter.origin + first.direction * (from - along(letter));
        self.drawing.glyphs.push(Glyph { text, origin, width: to - from, ..*letter });
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let pixels = f64::from(image.width()) * f64::from(image.height());
        self.drawing.picture_area += props.transform.determinant().abs() * pixels;
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {
        self.drawing.has_shapes = true;
    }

    fn push_clip_path(&mut self, clip: &ClipPath) {
        self.clips.push(clip.path.bounding_box());
    }

    fn pop_clip(&mut self) {
        self.clips.pop();
    }

    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {}
    fn pop_transparency_group(&mut self) {}
}

/// Fonts often leave their space out of their list of meanings. The stand-in has no outlines, so it tells nothing.
fn is_blank(glyph: &font::Glyph, stand_in: &FontData) -> bool {
    let font::Glyph::Outline(glyph) = glyph else { return false };
    glyph.glyph_id() != font::GlyphId::NOTDEF
        && glyph.font_data().is_none_or(|font| (*font.data).as_ref() != (**stand_in).as_ref())
        && glyph.outline().is_empty()
}
