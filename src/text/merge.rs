//! Three-way merges of text files, by lines. No conflict marker is ever written.

use std::{
    borrow::Cow,
    ops::{Range, RangeInclusive},
};

use bstr::ByteSlice;
use similar::DiffTag;

use super::{
    diff,
    encoding::{self, Charset},
};

#[derive(Debug, PartialEq, Eq)]
pub struct MergedText {
    /// Where both sides changed the same lines, it has those of `wanted`.
    pub bytes: Vec<u8>,
    /// Those lines of `current`, counted from 1.
    pub conflicts: Vec<RangeInclusive<usize>>,
}

/// Applies to `current` what turns `base` into `wanted`. Changes to neighbouring lines do not conflict.
///
/// The encoding, the line ends and the last line's break each follow the side that changed them. `None` if a version
/// is binary, or the result does not fit its encoding.
pub fn merge(base: &[u8], current: &[u8], wanted: &[u8]) -> Option<MergedText> {
    let files = [base, current, wanted];
    let charsets = [encoding::detect(base, true)?, encoding::detect(current, true)?, encoding::detect(wanted, true)?];
    let charset = pick(charsets);
    let mut bytes = charset.bom.to_vec();
    // Lines of one encoding are merged undecoded, which keeps stray bytes and needs no right guess of a code page.
    let mut beyond_ascii = (0..3).filter(|at| !files[*at].is_ascii()).map(|at| charsets[at].is_utf8());
    let is_one_encoding = beyond_ascii.next().is_none_or(|first| beyond_ascii.all(|other| other == first));
    if is_one_encoding && !charsets.iter().any(|charset| charset.is_utf16()) {
        let merged = merge_bodies([0, 1, 2].map(|at| &files[at][charsets[at].bom.len()..]));
        bytes.extend(merged.bytes);
        return Some(MergedText { bytes, ..merged });
    }
    let texts = [0, 1, 2].map(|at| Charset::decode(charsets[at], files[at]));
    if texts.iter().any(|text| text.lossy) {
        return None;
    }
    let merged = merge_bodies(texts.each_ref().map(|decoded| decoded.text.as_bytes()));
    charset.encode(str::from_utf8(&merged.bytes).ok()?, &mut bytes).ok()?;
    Some(MergedText { bytes, ..merged })
}

/// Where the `lines` of `old`, counted from 1, are in `new`.
pub fn follow_lines(old: &[u8], new: &[u8], lines: &[RangeInclusive<usize>]) -> Vec<RangeInclusive<usize>> {
    let new = split_lines(new);
    let replacements = replacements(&split_lines(old), &new, Side::Current);
    let follow = |line: usize, within: fn(&Replacement) -> usize| {
        let moved = match replacements[..replacements.partition_point(|each| each.base.start < line)].last() {
            Some(each) if line <= each.base.end => within(each),
            Some(each) => line - each.base.end + each.new.end,
            None => line,
        };
        moved.clamp(1, new.len().max(1))
    };
    let follow_range = |range: &RangeInclusive<usize>| {
        let first = follow(*range.start(), |each| each.new.start + 1);
        first..=follow(*range.end(), |each| each.new.end).max(first)
    };
    lines.iter().map(follow_range).collect()
}

/// Of a base, a current and a wanted value: the current one if it has changed, else the wanted one.
pub fn pick<T: PartialEq>([base, current, wanted]: [T; 3]) -> T {
    if current == base { wanted } else { current }
}

/// Takes the base, the current and the wanted text, without their BOMs.
fn merge_bodies(bodies: [&[u8]; 3]) -> MergedText {
    let ends = bodies.map(line_end);
    let usual = ends.iter().flatten().next().copied().unwrap_or(b"\n");
    let is_mixed = (0..3).any(|at| ends[at].is_none() && bodies[at].contains(&b'\n'));
    // Mixed line ends stay part of their lines.
    let ends = ends.map(|end| if is_mixed { &b"\n"[..] } else { end.unwrap_or(usual) });
    let is_unended = [0, 1, 2].map(|at| !bodies[at].is_empty() && !bodies[at].ends_with(ends[at]));
    let texts = [0, 1, 2].map(|at| {
        let mut text =
            if ends[at] == b"\n" { Cow::from(bodies[at]) } else { bodies[at].replace(ends[at], "\n").into() };
        if is_unended[at] {
            text.to_mut().push(b'\n');
        }
        text
    });
    let [base, current, wanted] = texts.each_ref().map(|text| split_lines(text));
    let mut merged = merge_lines(&base, &current, &wanted);
    if pick(is_unended) {
        merged.bytes.pop();
    }
    if pick(ends) != b"\n" {
        merged.bytes = merged.bytes.replace("\n", pick(ends));
    }
    merged
}

/// The line end of `text`, if it has exactly one kind.
fn line_end(text: &[u8]) -> Option<&'static [u8]> {
    match (memchr::memchr_iter(b'\n', text).count(), text.find_iter("\r\n").count()) {
        (0, _) => text.contains(&b'\r').then_some(b"\r"),
        (_, 0) => Some(b"\n"),
        (all, with_cr) => (all == with_cr).then_some(b"\r\n"),
    }
}

fn split_lines(text: &[u8]) -> Vec<&[u8]> {
    text.lines_with_terminator().collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Current,
    Wanted,
}

/// Lines of the base, and the lines that one side has in their place.
struct Replacement {
    side: Side,
    base: Range<usize>,
    new: Range<usize>,
}

fn replacements(base: &[&[u8]], new: &[&[u8]], side: Side) -> Vec<Replacement> {
    let mut replacements = Vec::<Replacement>::new();
    for op in diff::align(base, new).into_iter().filter(|op| op.tag() != DiffTag::Equal) {
        let (base, new) = (op.old_range(), op.new_range());
        match replacements.last_mut() {
            Some(last) if last.base.end == base.start => (last.base.end, last.new.end) = (base.end, new.end),
            _ => replacements.push(Replacement { side, base, new }),
        }
    }
    replacements
}

fn merge_lines(base: &[&[u8]], current: &[&[u8]], wanted: &[&[u8]]) -> MergedText {
    let lines_of = |each: &Replacement| &(if each.side == Side::Current { current } else { wanted })[each.new.clone()];
    // Lines added at one place have no right order, and lines that the neighbour adds too would be doubled.
    let clash = |first: &Replacement, second: &Replacement| match (first.base.is_empty(), second.base.is_empty()) {
        (true, true) => true,
        (true, false) => lines_of(second).starts_with(lines_of(first)),
        (false, true) => lines_of(first).ends_with(lines_of(second)),
        (false, false) => false,
    };
    let mut all = replacements(base, current, Side::Current);
    all.extend(replacements(base, wanted, Side::Wanted));
    all.sort_by_key(|each| (each.base.start, each.base.end));

    let (mut lines, mut conflicts, mut done, mut rest) = (Vec::<&[u8]>::new(), Vec::new(), 0, &all[..]);
    while let Some(first) = rest.first() {
        let (mut furthest, mut count) = (first, 1);
        while let Some(next) = rest.get(count)
            && (next.base.start < furthest.base.end || next.base.start == furthest.base.end && clash(furthest, next))
        {
            furthest = if next.base.end >= furthest.base.end { next } else { furthest };
            count += 1;
        }
        let (group, span) = (&rest[..count], first.base.start..furthest.base.end);
        // What one side has in place of `span`, if it changed any of it.
        let changed = |side: Side| {
            let first = group.iter().find(|each| each.side == side)?;
            let last = group.iter().rfind(|each| each.side == side)?;
            Some(first.new.start - (first.base.start - span.start)..last.new.end + (span.end - last.base.end))
        };
        lines.extend(&base[done..span.start]);
        match (changed(Side::Current), changed(Side::Wanted)) {
            (Some(ours), Some(theirs)) => {
                if current[ours.clone()] != wanted[theirs.clone()] {
                    conflicts.push(ours.start + 1..=ours.end.max(ours.start + 1));
                }
                lines.extend(&wanted[theirs]);
            }
            _ => lines.extend(lines_of(first)),
        }
        done = span.end;
        rest = &rest[count..];
    }
    lines.extend(&base[done..]);
    MergedText { bytes: lines.concat(), conflicts }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean(base: impl AsRef<[u8]>, current: impl AsRef<[u8]>, wanted: impl AsRef<[u8]>) -> String {
        let merged = merge(base.as_ref(), current.as_ref(), wanted.as_ref()).unwrap();
        assert_eq!(merged.conflicts, []);
        merged.bytes.escape_ascii().to_string()
    }

    fn conflicts(base: &str, current: &str, wanted: &str) -> Vec<RangeInclusive<usize>> {
        merge(base.as_bytes(), current.as_bytes(), wanted.as_bytes()).unwrap().conflicts
    }

    #[test]
    fn neighbouring_lines_merge() {
        assert_eq!(clean("a\nb\n", "A\nb\n", "a\nB\n"), r"A\nB\n");
        assert_eq!(clean("B\n", "top\nB\nend\n", "b\n"), r"top\nb\nend\n");
        assert_eq!(clean("a\nadded\n", "a\nadded\nmine\n", "a\n"), r"a\nmine\n");
        assert_eq!(clean("a\nB", "a\nB\nmine\n", "a\nb"), r"a\nb\nmine\n");
        assert_eq!(clean("a\nb\nc\n", "A\nb\nC\n", "A\nb\nc\n"), r"A\nb\nC\n");
    }

    #[test]
    fn the_same_lines_conflict_and_are_named_as_the_current_text_has_them() {
        assert_eq!(conflicts("a\nb\nc\n", "top\na\nmine\nc\n", "a\nB\nc\n"), [3..=3]);
        assert_eq!(conflicts("a\nb\nc\n", "a\nmine\nb\nc\n", "c\n"), [1..=3]);
        assert_eq!(conflicts("a\nc\n", "a\nmine\nc\n", "a\nb\nc\n"), [2..=2]);
        assert_eq!(conflicts("a\nc\n", "a\nb\nC\n", "a\nb\nc\n"), [2..=3], "b is not doubled");
        assert_eq!(follow_lines(b"a\nb\nc\n", b"0\n1\na\nb\nc\n", &[2..=3]), [4..=5]);
    }

    #[test]
    fn line_ends_follow_the_side_that_changed_them() {
        assert_eq!(clean("a\r\nB\r\n", "A\r\nB\r\n", "a\r\nb\r\n"), r"A\r\nb\r\n");
        assert_eq!(clean("a\nB\n", "a\r\nB\r\n", "a\nb\n"), r"a\r\nb\r\n");
        assert_eq!(clean("a\nb\n", "A\nb\n", "a\r\nb\r\n"), r"A\r\nb\r\n");
        assert_eq!(clean("a\rB\r", "A\rB\r", "a\rb\r"), r"A\rb\r");
        assert_eq!(clean("a\r\nB\nc\n", "a\r\nB\nC\r\n", "a\r\nb\nc\n"), r"a\r\nb\nC\r\n");
    }

    #[test]
    fn encodings_are_kept() {
        assert_eq!(clean(b"caf\xe9\nB\n", b"caf\xe9s\nB\n", b"caf\xe9\nb\n"), r"caf\xe9s\nb\n");
        assert_eq!(clean(b"caf\xe9\nB\n", "café\nB\n", b"caf\xe9\n\xe8\n"), r"caf\xc3\xa9\n\xc3\xa8\n");
        assert_eq!(clean("\u{feff}a\n", "\u{feff}top\na\n", "\u{feff}A\n"), r"\xef\xbb\xbftop\nA\n");
        let utf16 =
            |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let merged = clean(utf16("上\r\nB\r\n"), utf16("上下\r\nB\r\n"), utf16("上\r\nb\r\n"));
        assert_eq!(merged, utf16("上下\r\nb\r\n").escape_ascii().to_string());
        assert_eq!(merge(b"\0\x01\n", b"\0\x01\na\n", b"b\n\0\x01\n"), None);
    }

    #[test]
    fn a_side_without_changes_gives_the_other_byte_for_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text =
            || -> String { (0..random.usize(..8)).map(|_| ["a", "b", "\n", "\r\n"][random.usize(..4)]).collect() };
        for _ in 0..2000 {
            let (base, other) = (text(), text());
            let wanted = other.as_bytes().escape_ascii().to_string();
            assert_eq!(clean(&base, &base, &other), wanted, "{base:?}");
            assert_eq!(clean(&base, &other, &base), wanted, "{base:?}");
        }
    }
}
