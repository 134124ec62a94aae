//! The second pass of a search: the lines of the files that are on the page, as grep prints them.

use std::{collections::VecDeque, io, path::Path};

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, Sink, SinkContext, SinkMatch};

use crate::{guard::secrets::Masker, limits::MAX_RESULT_BYTES, text::escape::escape_name};

pub const MAX_SHOWN_LINE_BYTES: usize = 500;

/// The text so far: `path:line:text` for a match, `path-line-text` for context, and `--` between runs.
#[derive(Default)]
pub struct MatchPage {
    pub text: String,
    pub matches: usize,
    /// Whether a line did not fit.
    pub is_full: bool,
}

/// Adds the lines of one file to a page.
pub struct PageWriter<'a> {
    page: &'a mut MatchPage,
    path: String,
    selection: LineSelection,
    matcher: &'a RegexMatcher,
    masker: &'a Masker,
    /// The page's length and matches before this file.
    start: (usize, usize),
    matches_seen: usize,
    /// Context that is shown only if a match follows.
    leading: VecDeque<(u64, String)>,
    last_match: Option<u64>,
    last_line: Option<u64>,
}

/// Which of a file's matches to show.
#[derive(Clone, Copy)]
pub struct LineSelection {
    pub skip: usize,
    pub take: usize,
    pub context: usize,
}

impl<'a> PageWriter<'a> {
    pub fn new(
        page: &'a mut MatchPage,
        path: &Path,
        selection: LineSelection,
        matcher: &'a RegexMatcher,
        masker: &'a Masker,
    ) -> Self {
        Self {
            start: (page.text.len(), page.matches),
            page,
            path: escape_name(path).to_string(),
            selection,
            matcher,
            masker,
            matches_seen: 0,
            leading: VecDeque::new(),
            last_match: None,
            last_line: None,
        }
    }

    /// Says whether to go on.
    fn add_match(&mut self, number: u64, line: &[u8]) -> bool {
        let LineSelection { skip, take, context } = self.selection;
        self.matches_seen += 1;
        if self.matches_seen <= skip {
            self.leading.clear();
            return true;
        } else if self.matches_seen > skip + take {
            return false;
        }
        let mut focus = 0;
        if line.len() > MAX_SHOWN_LINE_BYTES
            && let Ok(Some(found)) = self.matcher.find(line)
        {
            focus = found.start();
        }
        let mut lines = std::mem::take(&mut self.leading);
        lines.retain(|(leading, _)| number - leading <= context as u64);
        lines.push_back((number, self.format(number, ':', line, focus)));
        // Every page shows a match, if need be with less context.
        while self.page.matches == 0 && lines.len() > 1 && !self.fits(&lines) {
            lines.pop_front();
        }
        self.last_match = Some(number);
        let is_added = self.append(lines);
        self.page.matches += usize::from(is_added);
        is_added
    }

    fn add_context(&mut self, number: u64, line: &[u8]) -> bool {
        let line = (number, self.format(number, '-', line, 0));
        if self.last_match.is_some_and(|last| number - last <= self.selection.context as u64) {
            return self.append([line].into());
        }
        self.leading.push_back(line);
        true
    }

    fn fits(&self, lines: &VecDeque<(u64, String)>) -> bool {
        let bytes: usize = lines.iter().map(|(_, line)| line.len()).sum();
        self.page.text.len() + "--\n".len() + bytes <= MAX_RESULT_BYTES
    }

    /// Adds all of `lines`, which follow each other, or none.
    fn append(&mut self, lines: VecDeque<(u64, String)>) -> bool {
        self.page.is_full = !self.fits(&lines);
        if self.page.is_full {
            return false;
        }
        for (number, line) in lines {
            let follows_gap = self.last_line.replace(number) != Some(number - 1);
            if follows_gap && self.selection.context > 0 && !self.page.text.is_empty() {
                self.page.text.push_str("--\n");
            }
            self.page.text.push_str(&line);
        }
        true
    }

    fn format(&self, number: u64, mark: char, line: &[u8], focus: usize) -> String {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        format!("{}{mark}{number}{mark}{}\n", self.path, excerpt(line, focus.min(line.len()), self.masker))
    }
}

/// The part of `line` around byte `focus`, with `…` where it was cut. A secret that a cut would split is masked.
fn excerpt(line: &[u8], focus: usize, masker: &Masker) -> String {
    if line.len() <= MAX_SHOWN_LINE_BYTES {
        return String::from_utf8_lossy(line).into_owned();
    }
    // The line may have many megabytes, so only what the cuts can depend on is decoded.
    let margin = MAX_SHOWN_LINE_BYTES + masker.longest_value_bytes() + 8;
    let near = focus.saturating_sub(margin)..line.len().min(focus + margin);
    let focus = String::from_utf8_lossy(&line[near.start..focus]).len();
    let text = String::from_utf8_lossy(&line[near]);
    let start = focus.saturating_sub(MAX_SHOWN_LINE_BYTES / 2).min(text.len().saturating_sub(MAX_SHOWN_LINE_BYTES));
    let start = text.floor_char_boundary(start);
    let end = text.ceil_char_boundary(start + MAX_SHOWN_LINE_BYTES);
    let mark = |is_cut: bool| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), masker.mask_part(&text, start..end), mark(end < text.len()))
}

impl Sink for PageWriter<'_> {
    type Error = io::Error;

    fn begin(&mut self, _: &Searcher) -> io::Result<bool> {
        self.page.text.truncate(self.start.0);
        self.page.matches = self.start.1;
        self.matches_seen = 0;
        self.leading.clear();
        self.last_match = None;
        self.last_line = None;
        Ok(true)
    }

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let mut lines = (found.line_number().unwrap_or(1)..).zip(found.lines());
        Ok(lines.all(|(number, line)| self.add_match(number, line)))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.add_context(line.line_number().unwrap_or(1), line.bytes()))
    }
}
