//! The one comparison of lines, or of words, bounded in time.

use std::{
    hash::Hash,
    ops::Range,
    time::{Duration, Instant},
};

use bstr::ByteSlice;
use memchr::memchr_iter;
use similar::{Algorithm, DiffOp, DiffTag};

use super::lines;

/// Indices into the pairs of this module, and of those who use it.
pub const OLD: usize = 0;
pub const NEW: usize = 1;

/// What the unified format puts after a line that has no line feed.
pub const NO_LINE_END: &str = "\\ No newline at end of file";

const CONTEXT_LINES: usize = 3;

/// After this long a comparison is still right, but no longer the shortest. A merge may then see a false conflict.
const TIMEOUT: Duration = Duration::from_millis(500);

/// A changed stretch of more lines than this is compared in pieces, which bounds memory.
const MAX_PIECE_LINES: usize = 100_000;

/// Changes that lie close together, with the unchanged lines around them.
#[derive(Debug)]
pub struct Hunk {
    /// What it covers of the old and the new text, from 0.
    pub lines: [Range<usize>; 2],
    pub bytes: [Range<usize>; 2],
    ops: Vec<DiffOp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    Same,
    Removed,
    Added,
}

/// One line of a hunk, as a pair of indices or of texts. A changed line is paired with the one that stands at the
/// same position on the other side of its change, if any does.
#[derive(Debug, Clone, Copy)]
pub struct Line<T> {
    pub kind: LineKind,
    /// In the old text if it was removed, else in the new one.
    pub own: T,
    pub other: Option<T>,
}

impl LineKind {
    /// The text that has such a line.
    pub fn side(self) -> usize {
        if self == Self::Removed { OLD } else { NEW }
    }

    pub fn sign(self) -> char {
        match self {
            Self::Same => ' ',
            Self::Removed => '-',
            Self::Added => '+',
        }
    }
}

impl Hunk {
    /// As `@@ -7,7 +7,6 @@`.
    pub fn header(&self) -> String {
        header_of(&self.lines)
    }

    /// What it covers from its first change to its last.
    pub fn changed_lines(&self) -> [Range<usize>; 2] {
        let is_change = |op: &DiffOp| op.tag() != DiffTag::Equal;
        match (self.ops.iter().position(is_change), self.ops.iter().rposition(is_change)) {
            (Some(first), Some(last)) => extent(&self.ops[first..=last]),
            _ => self.lines.clone(),
        }
    }

    pub fn header_without_context(&self) -> String {
        header_of(&self.changed_lines())
    }

    /// Its lines in the order of a unified diff, by their indices in the whole texts.
    pub fn indices(&self) -> impl Iterator<Item = Line<usize>> {
        let run = |kind, own: Range<usize>, mut other: Range<usize>| {
            own.map(move |own| Line { kind, own, other: other.next() })
        };
        self.ops.iter().flat_map(move |op| {
            let (old, new) = (op.old_range(), op.new_range());
            let (removed, kind) =
                if op.tag() == DiffTag::Equal { (0..0, LineKind::Same) } else { (old.clone(), LineKind::Added) };
            run(LineKind::Removed, removed, new.clone()).chain(run(kind, new, old))
        })
    }

    /// The same, with their ends, from `parts`: what it covers of each text. Those may have been decoded or masked.
    pub fn texts<'a>(&self, parts: [&'a [u8]; 2]) -> impl Iterator<Item = Line<&'a [u8]>> {
        let parts = parts.map(|part| part.lines_with_terminator().collect::<Vec<_>>());
        self.indices().map(move |Line { kind, own, other }| {
            let text = |side: usize, index: usize| {
                parts[side].get(index - self.lines[side].start).copied().unwrap_or_default()
            };
            Line { kind, own: text(kind.side(), own), other: other.map(|other| text(1 - kind.side(), other)) }
        })
    }
}

fn header_of(lines: &[Range<usize>; 2]) -> String {
    let [old, new] = lines.each_ref().map(|lines| match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        count => format!("{},{count}", lines.start + 1),
    });
    format!("@@ -{old} +{new} @@")
}

/// How the items of `new` come from those of `old`.
pub fn align<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    align_until(old, new, [0, 0], Instant::now() + TIMEOUT)
}

/// The first items have the indices `next`.
fn align_until<T: Eq + Hash>(old: &[T], new: &[T], mut next: [usize; 2], deadline: Instant) -> Vec<DiffOp> {
    let mut ops = similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline));
    // Also mends the stale index that `similar` may leave on the side that an insertion or a deletion does not touch.
    for op in &mut ops {
        let (DiffOp::Equal { old_index, new_index, .. }
        | DiffOp::Delete { old_index, new_index, .. }
        | DiffOp::Insert { old_index, new_index, .. }
        | DiffOp::Replace { old_index, new_index, .. }) = op;
        [*old_index, *new_index] = next;
        next = [op.old_range().end, op.new_range().end];
    }
    ops
}

/// Where two texts differ, in order. A line ends after a line feed. Only the stretch from the first change to the last
/// is split into lines, a piece at a time.
pub fn hunks<'a>(old: &'a [u8], new: &'a [u8]) -> impl Iterator<Item = Hunk> + 'a {
    let deadline = Instant::now() + TIMEOUT;
    let mut cursors = [old, new].map(|rest| Cursor { rest, line: 0, byte: 0 });
    std::iter::from_fn(move || next_piece(&mut cursors, deadline)).flatten()
}

/// What is left of one text, and how much came before it.
struct Cursor<'a> {
    rest: &'a [u8],
    line: usize,
    byte: usize,
}

impl Cursor<'_> {
    fn advance(&mut self, lines: usize, bytes: usize) {
        self.rest = &self.rest[bytes..];
        self.line += lines;
        self.byte += bytes;
    }

    /// Moves on to the line `wanted`, and gives its offset. `piece` holds the lines from `first` on.
    fn seek(&mut self, wanted: usize, piece: &[&[u8]], first: usize) -> usize {
        let passed = &piece[self.line - first..wanted - first];
        self.advance(passed.len(), passed.iter().map(|line| line.len()).sum());
        self.byte
    }
}

/// The hunks of the next changed stretch. `None` once the rests are equal.
fn next_piece(cursors: &mut [Cursor; 2], deadline: Instant) -> Option<Vec<Hunk>> {
    let (old, new) = (cursors[OLD].rest, cursors[NEW].rest);
    let head = lines::common_prefix(old, new);
    if head == old.len() && head == new.len() {
        return None;
    }
    let tail = &old[old.len() - lines::common_suffix(&old[head..], &new[head..])..];
    let start = memchr_iter(b'\n', &old[..head]).nth_back(CONTEXT_LINES).map_or(0, |at| at + 1);
    let unchanged = memchr_iter(b'\n', tail).nth(CONTEXT_LINES).map_or(0, |at| tail.len() - at - 1);
    let skipped = lines::count_breaks(&old[..start]);
    let pieces = cursors.each_mut().map(|cursor| {
        cursor.advance(skipped, start);
        let rest = cursor.rest;
        rest[..rest.len() - unchanged].lines_with_terminator().take(MAX_PIECE_LINES).collect::<Vec<_>>()
    });
    let firsts = [cursors[OLD].line, cursors[NEW].line];
    let mut ops = align_until(&pieces[OLD], &pieces[NEW], firsts, deadline);
    if pieces.iter().any(|piece| piece.len() == MAX_PIECE_LINES) {
        // What follows the last common run may differ only by where the pieces were cut.
        let is_anchor = |op: &DiffOp| op.tag() == DiffTag::Equal && op.old_range().end > firsts[OLD] + CONTEXT_LINES;
        if let Some(last) = ops.iter().rposition(is_anchor) {
            ops.truncate(last + 1);
        }
    }
    let compared = extent(&ops);
    let mut seek = |side: usize, line| cursors[side].seek(line, &pieces[side], firsts[side]);
    let mut hunks = Vec::new();
    for ops in similar::group_diff_ops(ops, CONTEXT_LINES) {
        let lines = extent(&ops);
        let bytes = [OLD, NEW].map(|side| seek(side, lines[side].start)..seek(side, lines[side].end));
        hunks.push(Hunk { lines, bytes, ops });
    }
    for side in [OLD, NEW] {
        seek(side, compared[side].end);
    }
    Some(hunks)
}

/// The old and the new lines that `ops` cover.
fn extent(ops: &[DiffOp]) -> [Range<usize>; 2] {
    let (Some(first), Some(last)) = (ops.first(), ops.last()) else { return [0..0, 0..0] };
    [first.old_range().start..last.old_range().end, first.new_range().start..last.new_range().end]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::abridge;

    fn unified(old: &str, new: &str, old_label: &str, new_label: &str) -> String {
        abridge::unified([old, new], [old_label, new_label], usize::MAX, |text, part| text[part].into()).text
    }

    fn numbers(range: Range<usize>) -> String {
        range.map(|number| format!("{number}\n")).collect()
    }

    #[test]
    fn hunks_carry_the_whole_files_line_numbers() {
        let old = numbers(1..40);
        let new = old.replace("\n10\n", "\nten\n").replace("\n30\n", "\n");
        let wanted = "--- a\n+++ b\n@@ -7,7 +7,7 @@\n 7\n 8\n 9\n-10\n+ten\n 11\n 12\n 13\n\
                      @@ -27,7 +27,6 @@\n 27\n 28\n 29\n-30\n 31\n 32\n 33\n";
        assert_eq!(unified(&old, &new, "a", "b"), wanted);
    }

    #[test]
    fn empty_files_and_missing_newlines() {
        assert_eq!(unified("x\n", "x\n", "a", "b"), "");
        assert_eq!(unified("", "x\n", "a", "b"), "--- a\n+++ b\n@@ -0,0 +1 @@\n+x\n");
        assert_eq!(unified("x\n", "x", "a", "b"), "--- a\n+++ b\n@@ -1 +1 @@\n-x\n+x\n\\ No newline at end of file\n");
    }

    #[test]
    fn changes_far_apart_show_only_themselves() {
        let old = numbers(0..MAX_PIECE_LINES + 50);
        let diff = unified(&old, &format!("first\n{old}last\n"), "a", "b");
        let changed: Vec<_> = diff.lines().skip(2).filter(|line| !line.starts_with(' ')).collect();
        assert_eq!(changed, ["@@ -1,3 +1,4 @@", "+first", "@@ -100048,3 +100049,4 @@", "+last"]);
    }
}
