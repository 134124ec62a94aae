//! The diff of an edit, with its long lines shortened to the parts that changed.

use std::{borrow::Cow, ops::Range};

use similar::DiffTag;

use super::{
    diff::{self, Line, LineKind, NEW, NO_LINE_END, OLD},
    lines,
};

/// Longer lines are shortened.
const MAX_DIFF_LINE_BYTES: usize = 2000;

/// What is kept of the unchanged text on each side of a change.
const CONTEXT_BYTES: usize = 80;

/// Changes that lie further apart are not compared word by word: only the first and the last are shown.
const MAX_COMPARED_BYTES: usize = 1 << 20;

/// [`landings`] quotes this many hunks, and those with this many changed lines in full.
const MAX_QUOTED_HUNKS: usize = 20;
const MAX_QUOTED_LINES: usize = 4;

#[derive(Default)]
pub struct AbridgedDiff {
    /// In the unified format. Empty if the texts are equal.
    pub text: String,
    /// Whether a line has `…` where it was cut.
    pub has_cut_lines: bool,
}

/// Stops after the line that passes `enough_bytes`. `mask_part` gives a part of a text as it may be shown, before any
/// cut.
pub fn unified<'a>(
    texts: [&'a str; 2],
    [old_label, new_label]: [&str; 2],
    enough_bytes: usize,
    mask_part: impl Fn(&'a str, Range<usize>) -> Cow<'a, str>,
) -> AbridgedDiff {
    let mut out = AbridgedDiff::default();
    for hunk in diff::hunks(texts[OLD].as_bytes(), texts[NEW].as_bytes()) {
        if out.text.is_empty() {
            out.text = format!("--- {old_label}\n+++ {new_label}\n");
        }
        out.text.extend([&hunk.header(), "\n"]);
        let parts = [OLD, NEW].map(|side| mask_part(texts[side], hunk.bytes[side].clone()));
        for line in hunk.texts(parts.each_ref().map(|part| part.as_bytes())) {
            out.push(line);
            if out.text.len() > enough_bytes {
                return out;
            }
        }
    }
    out
}

/// Only where an edit landed, for whoever knows what it was: each hunk without its context, and of a longer one only
/// the first line of each side. `label` names the file, if that is needed.
pub fn landings<'a>(
    texts: [&'a str; 2],
    label: Option<&str>,
    enough_bytes: usize,
    mask_part: impl Fn(&'a str, Range<usize>) -> Cow<'a, str>,
) -> AbridgedDiff {
    let mut out = AbridgedDiff::default();
    for (index, hunk) in diff::hunks(texts[OLD].as_bytes(), texts[NEW].as_bytes()).enumerate() {
        if let (0, Some(label)) = (index, label) {
            out.text = format!("+++ {label}\n");
        }
        out.text.extend([&hunk.header_without_context(), "\n"]);
        if index < MAX_QUOTED_HUNKS {
            let parts = [OLD, NEW].map(|side| mask_part(texts[side], hunk.bytes[side].clone()));
            out.push_changed(hunk.texts(parts.each_ref().map(|part| part.as_bytes())).collect());
        }
        if out.text.len() > enough_bytes {
            break;
        }
    }
    out
}

impl AbridgedDiff {
    fn push_changed(&mut self, mut lines: Vec<Line<&[u8]>>) {
        lines.retain(|line| line.kind != LineKind::Same);
        if lines.len() <= MAX_QUOTED_LINES {
            return lines.into_iter().for_each(|line| self.push(line));
        }
        let mut left = lines.len();
        for kind in [LineKind::Removed, LineKind::Added] {
            if let Some(first) = lines.iter().find(|line| line.kind == kind && !line.own.trim_ascii().is_empty()) {
                self.push(*first);
                left -= 1;
            }
        }
        self.text.push_str(&format!("\\ and {left} more changed lines\n"));
    }

    fn push(&mut self, line: Line<&[u8]>) {
        self.has_cut_lines |= body_of(line.own).len() > MAX_DIFF_LINE_BYTES;
        self.text.push(line.kind.sign());
        self.text.extend([&shortened(&line), "\n"]);
        if !line.own.ends_with(b"\n") {
            self.text.extend([NO_LINE_END, "\n"]);
        }
    }
}

/// The line without its end. Of a long one, only the parts that changed.
pub fn shortened(&Line { kind, own, other }: &Line<&[u8]>) -> String {
    let body = body_of(own);
    match other {
        _ if body.len() <= MAX_DIFF_LINE_BYTES => body.into_owned(),
        Some(other) if kind != LineKind::Same => around(&body, &changed_ranges(&body, &body_of(other))),
        _ => lines::excerpt(&body, 0, MAX_DIFF_LINE_BYTES).into_owned(),
    }
}

fn body_of(line: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line))
}

/// Where `line` differs from `other`, in order.
fn changed_ranges(line: &str, other: &str) -> Vec<Range<usize>> {
    let (head, tail) = lines::common_ends(line, other);
    let (own, other) = (&line[head..line.len() - tail], &other[head..other.len() - tail]);
    if own.len().max(other.len()) > MAX_COMPARED_BYTES {
        return vec![head..head, head + own.len()..head + own.len()];
    }
    let words = |text| str::split_inclusive(text, |each: char| !each.is_alphanumeric()).collect::<Vec<_>>();
    let own = words(own);
    let (mut ranges, mut at) = (Vec::new(), head);
    ranges.push(head..head);
    for op in diff::align(&own, &words(other)) {
        let end = at + own[op.old_range()].iter().map(|word| word.len()).sum::<usize>();
        if op.tag() != DiffTag::Equal {
            ranges.push(at..end);
        }
        at = end;
    }
    ranges
}

/// As many of the `changes` of `line` as fit, each with its context.
fn around(line: &str, changes: &[Range<usize>]) -> String {
    let (mut out, mut shown_to) = (String::new(), 0);
    for change in changes {
        let start = line.floor_char_boundary(change.start.saturating_sub(CONTEXT_BYTES)).max(shown_to);
        let Some(room) = MAX_DIFF_LINE_BYTES.checked_sub(out.len() + 2 * '…'.len_utf8()) else { break };
        let end = line.floor_char_boundary((change.end + CONTEXT_BYTES).min(start + room)).max(start);
        out.extend([if start > shown_to { "…" } else { "" }, &line[start..end]]);
        shown_to = end;
    }
    out + if shown_to < line.len() { "…" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_change_in_a_long_line_is_shown() {
        let old: String = (0..3000).map(|number| format!("var é{number}={number};")).collect();
        let new = old.replace("é500=500", "é500=-1").replace("é2900=2900", "é2900=-2");
        for (old, new) in [(old.clone(), new.clone()), (format!("a\n{old}\n"), format!("b\n{new}\n"))] {
            let shown = unified([&old, &new], ["a", "b"], usize::MAX, |text, part| text[part].into()).text;
            assert!(
                ["é500=500", "é500=-1", "é2900=2900", "é2900=-2"].iter().all(|part| shown.contains(part)),
                "{shown}"
            );
            assert!(shown.len() < 1000, "{shown}");
        }
    }
}
