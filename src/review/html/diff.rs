//! A text file's diff as a table, a page at a time.

use std::ops::Range;

use maud::{Markup, html};

use super::widgets::{action_button, request_json};
use crate::{
    guard::secrets::Masked,
    render::{compared::ComparedFile, units::count},
    review::{
        colours::{Colourer, changed_words},
        request::{Action, FileAddress, Gap, Unfold, ViewRequest},
    },
    text::{
        diff::{Hunk, Line, LineKind, NEW, OLD},
        escape::{Scrutiny, spell_out},
        lines,
    },
};

const MAX_PAGE_ROWS: usize = 1000;

/// With its escapes, an answer stays well under the 1 MB at which some clients drop it.
const MAX_PAGE_BYTES: usize = 400 << 10;
const MAX_SHOWN_LINE_BYTES: usize = 1000;
const UNFOLDED_LINES: usize = 40;

const UNENDED: &str = "no line end";

pub struct DiffTable<'a> {
    file: &'a Masked<ComparedFile>,
    is_split: bool,
    /// The file's key, if its hunks can be dropped.
    droppable: Option<&'a str>,
    colourers: [Colourer; 2],
}

/// A line as it is shown: spelt out, and without its end.
#[derive(Default)]
struct ShownLine {
    text: String,
    ending: &'static str,
}

impl<'a> DiffTable<'a> {
    pub fn new(file: &'a Masked<ComparedFile>, is_split: bool, droppable: Option<&'a str>) -> Self {
        // A file that is all new or all gone has nothing to stand beside.
        let is_split = is_split && file.text(OLD).line_count() > 0 && file.text(NEW).line_count() > 0;
        let path = file.header.path.as_path();
        Self { file, is_split, droppable, colourers: [Colourer::new(path), Colourer::new(path)] }
    }

    /// The hunks from row `from` on, with the gaps between them, and a button for the rest.
    pub fn page(mut self, from: usize) -> Markup {
        let (mut bodies, mut position, mut bytes) = (Vec::new(), 0, 0);
        if from == 0
            && let Some(recoding) = self.file.describe_recoding()
        {
            bodies.push(self.button_row(html! { "The encoding changed from " (recoding) "." }));
        }
        let mut ends = (0, 0);
        for (index, hunk) in self.file.hunks().iter().enumerate() {
            // Side by side, an added line shares the row of the removed one that it is paired with.
            let has_own_row = |line: &Line<_>| !self.is_split || line.kind != LineKind::Added || line.other.is_none();
            let ([old, new], rows) = (&hunk.lines, hunk.indices().filter(has_own_row).collect::<Vec<_>>());
            let gap = Gap { old: ends.0, new: ends.1, lines: new.start - ends.1 };
            let skipped = from.saturating_sub(position).min(rows.len());
            position += skipped;
            ends = (old.end, new.end);
            let mut shown = Vec::new();
            for row in &rows[skipped..] {
                if position - from == MAX_PAGE_ROWS || bytes > MAX_PAGE_BYTES {
                    break;
                }
                let row = self.row(*row);
                bytes += row.0.len();
                position += 1;
                shown.push(row);
            }
            if !shown.is_empty() {
                let (mut head, mut tab_index) = (html! {}, None);
                if skipped == 0 {
                    bodies.push(self.gap(gap));
                    (head, tab_index) = (self.hunk_head(index, hunk), Some(-1));
                }
                bytes += 2 * head.0.len();
                bodies.push(html! {
                    tbody.hunk data-hunk=(self.digest(hunk)) data-line=(hunk.changed_lines()[NEW].start + 1) tabindex=[tab_index] { (head) @for row in &shown { (row) } }
                });
            }
            if skipped + shown.len() < rows.len() {
                let more = ViewRequest::File { file: FileAddress::default(), from: position };
                bodies.push(self.button_row(html! { button.plain data-do="more" data-request=(request_json(&more)) { "Show more of this diff" } }));
                return self.table(&bodies);
            }
        }
        bodies.push(self.gap(Gap {
            old: ends.0,
            new: ends.1,
            lines: self.file.text(NEW).line_count().saturating_sub(ends.1),
        }));
        self.table(&bodies)
    }

    /// Some lines from one end of `gap`, and what is left of it.
    pub fn unfold(mut self, gap: Gap, end: Unfold) -> Markup {
        let room = |side: usize, start: usize| self.file.text(side).line_count().saturating_sub(start);
        let lines = gap.lines.min(room(OLD, gap.old)).min(room(NEW, gap.new));
        let count = lines.min(UNFOLDED_LINES);
        let (first, first_left) = if end == Unfold::Top { (0, count) } else { (lines - count, 0) };
        let rows =
            html! { tbody { @for at in first..first + count { (self.unchanged_row(gap.old + at, gap.new + at)) } } };
        let left = self.gap(Gap { old: gap.old + first_left, new: gap.new + first_left, lines: lines - count });
        self.table(&if end == Unfold::Top { [rows, left] } else { [left, rows] })
    }

    fn table(&self, bodies: &[Markup]) -> Markup {
        html! {
            table aria-label="Changed lines" {
                colgroup { col.number; @if self.is_split { col; } col.number; col; }
                @for body in bodies { (body) }
            }
        }
    }

    fn columns(&self) -> usize {
        if self.is_split { 4 } else { 3 }
    }

    fn button_row(&self, buttons: Markup) -> Markup {
        html! { tbody.gap { tr { td colspan=(self.columns()) { div { (buttons) } } } } }
    }

    fn gap(&self, gap: Gap) -> Markup {
        let button = |unfold, label: &str| {
            let request = request_json(&ViewRequest::Context { file: FileAddress::default(), gap, unfold });
            html! { button.plain data-do="more" data-request=(request) { (label) } }
        };
        match gap.lines {
            0 => html! {},
            1..=UNFOLDED_LINES => self.button_row(button(Unfold::Top, &format!("↕ Show {}", count(gap.lines as u64, "unchanged line")))),
            lines => self.button_row(html! {
                @if gap.new > 0 { (button(Unfold::Top, "↓ Show the next lines")) }
                @if gap.new + lines < self.file.text(NEW).line_count() { (button(Unfold::Bottom, "↑ Show the lines before")) }
                span { (lines) " unchanged" }
            }),
        }
    }

    /// Stays the same for a hunk while others are dropped.
    fn digest(&self, hunk: &Hunk) -> String {
        let mut hasher = blake3::Hasher::new();
        for side in [OLD, NEW] {
            hasher.update(&self.file.text(side).lines(hunk.lines[side].clone()));
        }
        format!("{}-{}", hunk.lines[OLD].start, &hasher.finalize().to_hex()[..12])
    }

    fn hunk_head(&self, index: usize, hunk: &Hunk) -> Markup {
        let total = self.file.hunks().len();
        let name = format!("hunk {} of {total}", index + 1);
        html! {
            @if total > 1 {
                tr.head { td colspan=(self.columns()) { div {
                    span.grow { "Lines " (hunk.lines[NEW].start + 1) "–" (hunk.lines[NEW].end) }
                    @if let Some(key) = self.droppable {
                        button.plain data-do="comment" aria-label={ "Comment on " (name) } { "Comment" }
                        button data-do="keep" aria-pressed="false" aria-label={ "Keep " (name) } { "Keep" }
                        (action_button("drop", &Action::DropHunk { file: key.to_owned(), hunk: hunk.header(), is_confirmed: false }, "Drop", &name))
                    }
                } } }
            }
        }
    }

    fn row(&mut self, Line { kind, own, other }: Line<usize>) -> Markup {
        match kind {
            LineKind::Same => self.unchanged_row(other.unwrap_or(own), own),
            LineKind::Removed => self.changed_row([Some(own), other], OLD),
            LineKind::Added => self.changed_row([other, Some(own)], NEW),
        }
    }

    fn unchanged_row(&mut self, old: usize, new: usize) -> Markup {
        let code = self.code(NEW, new, &self.shortened(&shown_line(self.file, NEW, new).text, ""), &[]);
        html! { tr data-line=(new + 1) { td.n { (old + 1) } @if self.is_split { td.code { (code) } } td.n { (new + 1) } td.code { (code) } } }
    }

    /// The unified layout shows only `own_side`, and has the other line only to compare with.
    fn changed_row(&mut self, indices: [Option<usize>; 2], own_side: usize) -> Markup {
        let lines = [OLD, NEW].map(|side| indices[side].map(|at| shown_line(self.file, side, at)).unwrap_or_default());
        let texts = [OLD, NEW].map(|side| self.shortened(&lines[side].text, &lines[1 - side].text));
        let (is_pair, is_split) = (indices.iter().all(Option::is_some), self.is_split);
        let marks = if is_pair { changed_words(&texts[OLD], &texts[NEW]) } else { Default::default() };
        let mut cells = |side: usize| {
            let Some(index) = indices[side] else { return html! { td.void colspan="2" {} } };
            let (class, ending, other_ending) = (["del", "add"][side], lines[side].ending, lines[1 - side].ending);
            let is_telling = ending == UNENDED || (is_pair && ending != other_ending && other_ending != UNENDED);
            html! {
                @if !is_split && side == NEW { td.n.(class) {} }
                td.n.(class) { (index + 1) }
                @if !is_split && side == OLD { td.n.(class) {} }
                td.code.(class) {
                    (self.code(side, index, &texts[side], &marks[side]))
                    @if is_telling { span.ending { (ending) } }
                }
            }
        };
        let line = if is_split || own_side == NEW { indices[NEW].map(|index| index + 1) } else { None };
        html! { tr data-line=[line] { @if is_split { (cells(OLD)) (cells(NEW)) } @else { (cells(own_side)) } } }
    }

    /// A long line is shown around where it differs from `other`.
    fn shortened(&self, text: &str, other: &str) -> String {
        // In what the person is asked to approve, the end of a long line may be all that matters.
        let most = if self.file.scrutiny == Scrutiny::Approving { MAX_PAGE_BYTES / 8 } else { MAX_SHOWN_LINE_BYTES };
        lines::excerpt(text, lines::common_ends(text, other).0, most).into_owned()
    }

    /// `text` in its colours, with `marks` marked.
    fn code(&mut self, side: usize, index: usize, text: &str, marks: &[Range<usize>]) -> Markup {
        let colours = self.colourers[side].colour(index, text, |earlier| shown_line(self.file, side, earlier).text);
        let style_at = |at: usize| {
            let class = colours.iter().rfind(|(start, _)| *start <= at).map_or("", |(_, class)| class);
            (class, marks.iter().any(|mark| mark.contains(&at)))
        };
        let mut cuts: Vec<usize> = marks.iter().flat_map(|mark| [mark.start, mark.end]).chain([0]).collect();
        cuts.extend(colours.iter().map(|(start, _)| *start));
        cuts.retain(|at| *at < text.len());
        cuts.sort_unstable();
        cuts.dedup_by_key(|at| style_at(*at));
        cuts.push(text.len());
        html! {
            @for ends in cuts.windows(2) {
                @let piece = &text[ends[0]..ends[1]];
                @match style_at(ends[0]) {
                    ("", false) => (piece),
                    (class, false) => span class=(class) { (piece) },
                    (class, true) => mark { span class=(class) { (piece) } },
                }
            }
        }
    }
}

fn shown_line(file: &ComparedFile, side: usize, index: usize) -> ShownLine {
    let line = file.text(side).lines(index..index + 1);
    let (text, ending) = match &*line {
        // A shell takes the CR for a part of the line.
        [text @ .., b'\r', b'\n'] if file.scrutiny == Scrutiny::Reading => (text, "CRLF"),
        [text @ .., b'\n'] => (text, "LF"),
        text => (text, UNENDED),
    };
    ShownLine { text: spell_out(text, file.scrutiny), ending }
}
