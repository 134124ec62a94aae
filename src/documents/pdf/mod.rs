//! A PDF's pages as text, and one of them as a picture.

mod annotations;
mod bidi;
mod drawing;
mod layout;
mod words;

use std::panic::{AssertUnwindSafe, catch_unwind};

use drawing::{Drawing, PageReader};
use hayro::{
    PixmapSettings, RenderCache, RenderSettings,
    hayro_interpret::{InterpreterSettings, RenderContent},
    hayro_syntax::{
        DecryptionError, LoadPdfError, Pdf,
        object::{Array, Dict},
        page::Page,
    },
    vello_cpu::color::palette::css::WHITE,
};
use image::RgbaImage;

use super::{error::DocumentError, excerpt::ExcerptWriter};

/// Pages are slow to read, so a long document is not counted to its end.
const LOOKAHEAD_LINES: usize = 300;

/// Models scale a larger picture down.
const PICTURE_SIDE_PIXELS: f32 = 1568.0;
const MAX_PIXELS_PER_POINT: f32 = 3.0;

pub fn write(bytes: Vec<u8>, out: &mut ExcerptWriter) -> Result<(), DocumentError> {
    let pdf = open(bytes, out)?;
    let (reader, count) = (PageReader::new(), pdf.pages().len());
    let (mut has_text, mut has_flaws, mut has_graphics, mut first_to_view) = (false, false, false, None);
    for (number, page) in (1..).zip(pdf.pages().iter()) {
        if has_text && out.stop_after(LOOKAHEAD_LINES) {
            break;
        }
        let text = PageText::of(page, &reader);
        has_text |= text.lines.iter().any(|line| line.contains(|each| !matches!(each, ' ' | drawing::UNKNOWN)));
        has_flaws |= text.is_flawed;
        has_graphics |= text.has_graphics;
        let is_shown = text.write(number, count, out);
        if is_shown && (text.is_flawed || text.has_graphics) {
            first_to_view.get_or_insert(number);
        }
    }
    match (has_text, has_flaws, has_graphics) {
        (false, true, _) => return Err(DocumentError::UnreadablePages),
        (false, false, true) => return Err(DocumentError::Scanned),
        _ => {}
    }
    if let Some(number) = first_to_view {
        out.note(format!("page={number} shows that page as a picture"));
    }
    Ok(())
}

/// The text and the picture of page `number`, which counts from 1.
pub fn write_page(bytes: Vec<u8>, number: usize, out: &mut ExcerptWriter) -> Result<(), DocumentError> {
    let pdf = open(bytes, out)?;
    let count = pdf.pages().len();
    let page = pdf.pages().get(number.wrapping_sub(1)).ok_or(DocumentError::NoSuchPage { count })?;
    let text = PageText::of(page, &PageReader::new());
    if text.lines.is_empty() && text.is_flawed && !text.has_graphics {
        return Err(DocumentError::damaged(format!("page {number} cannot be read")));
    }
    text.write(number, count, out);
    let (width, height) = page.render_dimensions();
    let scale = (PICTURE_SIDE_PIXELS / width.max(height)).min(MAX_PIXELS_PER_POINT);
    // No side may come to less than a pixel.
    let size = PixmapSettings { x_scale: scale.max(1.5 / width), y_scale: scale.max(1.5 / height), bg_color: WHITE };
    let drawn =
        hayro::render(page, &RenderCache::new(), &InterpreterSettings::default(), &RenderSettings::default(), &size);
    let picture = RgbaImage::from_raw(drawn.width().into(), drawn.height().into(), drawn.data_as_u8_slice().to_vec());
    out.image(super::image::of_pixels(picture.ok_or(DocumentError::TooLarge)?.into())?);
    out.text_in_image(text.lines.join("\n"));
    Ok(())
}

fn open(bytes: Vec<u8>, out: &mut ExcerptWriter) -> Result<Pdf, DocumentError> {
    // The library reads what is left of a file that was cut short, and says nothing.
    let last = |word: &[u8]| memchr::memmem::rfind(&bytes, word);
    let has_end = last(b"%%EOF").max(last(b"startxref")) > last(b"endobj");
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::InvalidEncryption) | LoadPdfError::Invalid => {
            DocumentError::damaged(error)
        }
        LoadPdfError::Decryption(_) => DocumentError::Encrypted,
    })?;
    let catalog = pdf.xref().get::<Dict>(pdf.xref().root_id()).unwrap_or_default();
    let (found, stated) = (pdf.pages().len(), catalog.get::<Dict>("Pages").and_then(|tree| tree.get::<usize>("Count")));
    if found == 0 {
        return Err(DocumentError::damaged("no page can be read"));
    } else if let Some(stated) = stated.filter(|stated| *stated > found) {
        out.note(format!("the file is damaged: only {found} of its {stated} pages are there"));
    } else if !has_end {
        out.note("the file is cut short, so pages or later changes may be missing");
    }
    let form = catalog.get::<Dict>("AcroForm").unwrap_or_default();
    let has_fields = form.get::<Array>("Fields").is_some_and(|fields| fields.raw_iter().next().is_some());
    if form.contains_key("XFA") && (!has_fields || catalog.get("NeedsRendering") == Some(true)) {
        out.note("it is an XFA form, whose fields and answers are not shown");
    }
    if catalog.get::<Dict>("Names").is_some_and(|names| names.contains_key("EmbeddedFiles")) {
        out.note("files attached to it are not shown; pdfdetach gets them out");
    }
    Ok(pdf)
}

struct PageText {
    lines: Vec<String>,
    /// Some of its text is missing from `lines`.
    is_flawed: bool,
    /// It has a large picture, or only drawings.
    has_graphics: bool,
}

impl PageText {
    /// A page on which the library panics costs only itself.
    fn of<'a>(page: &Page<'a>, reader: &PageReader<'a>) -> Self {
        let unreadable = |_| Self { lines: Vec::new(), is_flawed: true, has_graphics: false };
        catch_unwind(AssertUnwindSafe(|| Self::read(page, reader))).unwrap_or_else(unreadable)
    }

    fn read<'a>(page: &Page<'a>, reader: &PageReader<'a>) -> Self {
        let Drawing { mut glyphs, is_flawed, picture_area, has_shapes } = reader.read(page, RenderContent::PAGE);
        let remarks = annotations::add(page, reader, &mut glyphs);
        let (width, height) = page.render_dimensions();
        let area = hayro::kurbo::Rect::new(0.0, 0.0, width.into(), height.into());
        let mut lines = layout::lines(&glyphs, area);
        let has_graphics =
            picture_area > area.area() / 20.0 || (lines.is_empty() && (has_shapes || picture_area > 0.0));
        lines.extend(remarks);
        Self { lines, is_flawed, has_graphics }
    }

    /// Says whether any of it is among the lines that were asked for.
    fn write(&self, number: usize, count: usize, out: &mut ExcerptWriter) -> bool {
        let remark = match (self.lines.is_empty(), self.is_flawed, self.has_graphics) {
            (true, true, _) => ": it cannot be read",
            (false, true, _) => ": some of its text cannot be read",
            (true, false, true) => ": a picture, with no text",
            (true, false, false) => ": blank",
            (false, false, true) => ", with pictures",
            (false, false, false) => "",
        };
        let is_shown = out.mark(format_args!("page {number} of {count}{remark}"));
        self.lines.iter().fold(is_shown, |is_shown, line| out.line(line) || is_shown)
    }
}
