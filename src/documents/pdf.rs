//! The text of a PDF, page by page.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::{Document, MediaBox, OutputDev, OutputError, Transform};

use super::{error::DocumentError, excerpt::ExcerptWriter};

/// Pages are slow to read, so a long document is not counted to its end.
const LOOKAHEAD_LINES: usize = 300;

pub fn write(bytes: &[u8], out: &mut ExcerptWriter) -> Result<(), DocumentError> {
    let document = Document::load_mem(bytes).map_err(|error| match error {
        pdf_extract::Error::Decryption(_) | pdf_extract::Error::InvalidPassword => DocumentError::Encrypted,
        error => DocumentError::damaged(error),
    })?;
    // One whose password is empty has been decrypted by now.
    if document.is_encrypted() {
        return Err(DocumentError::Encrypted);
    }
    let count = document.get_pages().len() as u32;
    let (mut has_text, mut unreadable) = (false, 0);
    for page in 1..=count {
        if has_text && out.stop_after(LOOKAHEAD_LINES) {
            break;
        }
        let (text, is_whole) = text_of(&document, page);
        has_text |= !text.trim().is_empty();
        unreadable += u32::from(!is_whole);
        let flaw = match (is_whole, text.trim().is_empty()) {
            (true, false) => "",
            (true, true) => ": no text; it is blank or a picture",
            (false, true) => ": it cannot be read",
            (false, false) => ": only its start can be read",
        };
        out.mark(format_args!("page {page} of {count}{flaw}"));
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            out.line(line);
        }
    }
    match has_text {
        true => Ok(()),
        false if count == 0 => Err(DocumentError::damaged("no page can be read")),
        false if unreadable > 0 => Err(DocumentError::UnreadablePages),
        false => Err(DocumentError::Scanned),
    }
}

/// The text of one page, and whether that is all of it. The library panics on fonts and operators that it does not know.
fn text_of(document: &Document, page: u32) -> (String, bool) {
    let mut output = PageText::default();
    let extract = || pdf_extract::output_doc_page(document, &mut output, page);
    let is_whole = matches!(catch_unwind(AssertUnwindSafe(extract)), Ok(Ok(())));
    output.text.retain(|each| !each.is_control() || matches!(each, '\n' | '\t'));
    (output.text, is_whole)
}

/// Joins a page's glyphs in the order in which they are drawn. The library's own joiner runs two numbers together if
/// the page is turned, or if the right one is drawn first.
#[derive(Default)]
struct PageText {
    text: String,
    /// Where the last glyph ended, and its size.
    last: Option<(f64, f64, f64)>,
    starts_word: bool,
}

impl OutputDev for PageText {
    fn output_character(
        &mut self,
        place: &Transform,
        width: f64,
        _spacing: f64,
        font_size: f64,
        glyph: &str,
    ) -> Result<(), OutputError> {
        let (x, y, scale) = (place.m31, place.m32, place.m11.hypot(place.m12));
        let size = font_size.abs() * scale;
        if self.starts_word
            && let Some((last_x, last_y, last_size)) = self.last
        {
            // The step from the last glyph, along the line and above it, in units of the font's size.
            let (dx, dy, unit) = (x - last_x, y - last_y, scale * size.max(last_size));
            let ahead = (dx * place.m11 + dy * place.m12) / unit;
            let above = (dy * place.m11 - dx * place.m12) / unit;
            if above.abs() > 1.5 || (above.abs() > 0.5 && ahead < -0.1) {
                self.text.push('\n');
            } else if !(-1.3..=0.1).contains(&ahead) {
                self.text.push(' ');
            } else if above > 0.2 && size < last_size {
                self.text.push('^');
            }
        }
        self.text.push_str(glyph);
        let advance = width * font_size;
        self.last = Some((x + advance * place.m11, y + advance * place.m12, size));
        self.starts_word = false;
        Ok(())
    }

    fn begin_word(&mut self) -> Result<(), OutputError> {
        self.starts_word = true;
        Ok(())
    }

    fn begin_page(&mut self, _: u32, _: &MediaBox, _: Option<(f64, f64, f64, f64)>) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_page(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), OutputError> {
        Ok(())
    }
}
