//! Text whose parts say what they are, so that a terminal can colour them without reading them.

use crate::guard::secrets::{Maskable, Masker};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    Strong,
    Faint,
    Removed,
    Added,
    Id,
}

/// A result: its text, and the notes that follow it in square brackets.
#[derive(Debug, Default)]
pub struct Rendered {
    pub text: StyledText,
    pub notes: Vec<String>,
}

#[derive(Debug, Default)]
pub struct StyledText {
    text: String,
    /// Each span's style, and the offset at which it ends.
    spans: Vec<(Style, usize)>,
}

impl StyledText {
    pub fn new(style: Style, text: &str) -> Self {
        let mut styled = Self::default();
        styled.push(style, text);
        styled
    }

    /// In bytes.
    pub fn len(&self) -> usize {
        self.text.len()
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn push(&mut self, style: Style, text: &str) {
        self.text.push_str(text);
        match self.spans.last_mut() {
            Some((last, end)) if *last == style => *end = self.text.len(),
            _ => self.spans.push((style, self.text.len())),
        }
    }

    /// Starts a new line, unless it is the first.
    pub fn push_line(&mut self, style: Style, text: &str) {
        if !self.is_empty() {
            self.push(style, "\n");
        }
        self.push(style, text);
    }

    /// Adds `lines` while they take at most `max_bytes`, then says how many are left out.
    pub fn push_list(&mut self, max_bytes: usize, mut lines: impl Iterator<Item = (Style, String)>) {
        let end = self.len().saturating_add(max_bytes);
        while let Some((style, line)) = lines.next() {
            if self.len() + line.len() > end {
                return self.push_line(Style::Plain, &format!("  … and {} more", lines.count() + 1));
            }
            self.push_line(style, &line);
        }
    }

    pub fn append(&mut self, other: &Self) {
        for (style, text) in other.spans() {
            self.push(style, text);
        }
    }

    /// Keeps at most `max_bytes`, up to the end of a line unless that loses more than half.
    pub fn truncate(&mut self, max_bytes: usize) {
        let cut = self.text.floor_char_boundary(max_bytes);
        let cut = self.text[..cut].rfind('\n').filter(|line_end| *line_end > cut / 2).unwrap_or(cut);
        self.text.truncate(cut);
        self.spans.truncate(self.spans.partition_point(|(_, end)| *end < cut) + 1);
        if let Some((_, end)) = self.spans.last_mut() {
            *end = cut;
        }
    }

    pub fn spans(&self) -> impl Iterator<Item = (Style, &str)> {
        let mut start = 0;
        self.spans.iter().map(move |(style, end)| (*style, &self.text[std::mem::replace(&mut start, *end)..*end]))
    }

    pub fn plain(self) -> String {
        self.text
    }
}

impl Maskable for StyledText {
    fn mask_with(&mut self, masker: &Masker) {
        for (style, span) in std::mem::take(self).spans() {
            self.push(style, &masker.mask_all(span.to_owned()));
        }
    }
}
