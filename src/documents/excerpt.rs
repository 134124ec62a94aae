//! Keeps one page of the lines that a reader produces, and counts the others.

use serde::{Deserialize, Serialize};

use super::image::ScaledImage;

/// Which lines of a view are wanted.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct LineWindow {
    /// Lines to skip; negative counts from the end.
    pub offset: i64,
    pub max_lines: usize,
    pub max_bytes: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Excerpt {
    /// Whole lines within the window, or the start of a first line that is too long, with more than the window takes.
    pub text: String,
    pub skipped: usize,
    pub has_more: bool,
    /// `None` if the reader stopped before the end.
    pub total: Option<usize>,
    pub notes: Vec<String>,
    pub images: Vec<ScaledImage>,
    /// What the images are known to show, which can be more than `text`.
    pub text_in_images: String,
}

pub(super) struct ExcerptWriter {
    excerpt: Excerpt,
    window: LineWindow,
    skip: usize,
    kept: usize,
    position: usize,
    has_stopped: bool,
}

impl ExcerptWriter {
    pub fn new(skip: usize, window: LineWindow) -> Self {
        Self { excerpt: Excerpt::default(), window, skip, kept: 0, position: 0, has_stopped: false }
    }

    /// Adds `text` and a line break, and says whether its last line is on the page.
    pub fn line(&mut self, text: &str) -> bool {
        text.split('\n').fold(false, |_, line| self.keep(line.strip_suffix('\r').unwrap_or(line)))
    }

    /// Adds a line that says which page, sheet or cell follows.
    pub fn mark(&mut self, text: impl std::fmt::Display) -> bool {
        self.line(&format!("--- {text} ---"))
    }

    fn keep(&mut self, line: &str) -> bool {
        self.position += 1;
        if self.position <= self.skip {
            return false;
        }
        let LineWindow { max_lines, max_bytes, .. } = self.window;
        let text = &mut self.excerpt.text;
        self.excerpt.has_more |= self.kept == max_lines || (self.kept > 0 && text.len() + line.len() >= max_bytes);
        if !self.excerpt.has_more {
            text.extend([&line[..line.floor_char_boundary(max_bytes.saturating_mul(2))], "\n"]);
            self.kept += 1;
        }
        !self.excerpt.has_more
    }

    /// How many lines there have been.
    pub fn position(&self) -> usize {
        self.position
    }

    /// Whether `lookahead` lines have followed the page. A reader that is told so must stop.
    pub fn stop_after(&mut self, lookahead: usize) -> bool {
        self.has_stopped |= self.excerpt.has_more && self.position > self.skip + self.kept + lookahead;
        self.has_stopped
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.excerpt.notes.push(note.into());
    }

    pub fn image(&mut self, image: ScaledImage) {
        self.excerpt.images.push(image);
    }

    pub fn text_in_image(&mut self, text: String) {
        self.excerpt.text_in_images = text;
    }

    pub fn finish(self) -> Excerpt {
        let total = (!self.has_stopped).then_some(self.position);
        Excerpt { skipped: self.skip.min(self.position), total, ..self.excerpt }
    }
}
