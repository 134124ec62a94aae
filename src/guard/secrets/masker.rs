//! Replaces values with `[secret:NAME]`, and back.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    ops::Range,
};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::{
    parse::{SecretValue, is_name},
    prefilter::Prefilter,
};
use crate::{error::Failure, text::encoding};

pub const MARKER_START: &str = "[secret:";

const MAX_NOTED_MARKERS: usize = 5;

/// A fixed set of secrets. No value holds a line break, so masking keeps the number of lines.
#[derive(Default)]
pub struct Masker {
    /// Sorted by value, in the order of the automaton's patterns.
    secrets: Vec<SecretValue>,
    automaton: Option<AhoCorasick>,
    prefilter: Option<Prefilter>,
}

/// Text whose markers have their values again.
#[derive(Debug)]
pub struct Unmasked<'a> {
    pub text: Cow<'a, str>,
    /// The markers that stay as they are, because the file holds no such value.
    pub plain_markers: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} stands for more than one value in this file.")]
pub struct AmbiguousMarker(String);

impl From<AmbiguousMarker> for Failure {
    fn from(error: AmbiguousMarker) -> Self {
        Self::new(error).hint("Nothing was written. Use search_and_replace, and leave the marker out of old and new.")
    }
}

impl Unmasked<'_> {
    /// What the call's result should say, if anything.
    pub fn note(&self) -> Option<String> {
        let markers = self.plain_markers.join(", ");
        (!markers.is_empty()).then(|| format!("{markers} was taken as plain text: this file does not hold that secret"))
    }
}

impl Masker {
    pub(super) fn new(mut secrets: Vec<SecretValue>) -> Self {
        secrets.sort_by(|a, b| a.value.cmp(&b.value));
        let values = || secrets.iter().map(|secret| secret.value.as_bytes());
        let mut builder = AhoCorasick::builder();
        // The DFA that it would choose for a few long values takes hundreds of times their size.
        builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::ContiguousNFA));
        let automaton = (!secrets.is_empty()).then(|| builder.build(values()).ok()).flatten();
        Self { prefilter: automaton.as_ref().and_then(|_| Prefilter::new(values())), automaton, secrets }
    }

    pub fn is_empty(&self) -> bool {
        self.automaton.is_none()
    }

    /// How much text on each side of a cut decides whether the cut splits a value.
    pub fn longest_value_bytes(&self) -> usize {
        self.automaton.as_ref().map_or(0, AhoCorasick::max_pattern_len)
    }

    /// The value that a cut of `bytes` at `at` would split.
    pub fn value_around(&self, bytes: &[u8], at: usize) -> Option<Range<usize>> {
        self.overlapping(bytes, at..at).next().map(|(range, _)| range)
    }

    /// How many of the last bytes are the start of a value, whose rest may be still to come.
    pub fn unfinished_tail(&self, bytes: &[u8]) -> usize {
        let start = self.begun_at_end(bytes).map_or(bytes.len(), |(start, _)| start);
        // A whole value can end as another begins, and holding that end back would split it.
        bytes.len() - self.value_around(bytes, start).map_or(start, |whole| whole.end)
    }

    /// The name of some secret in a file's raw bytes, whatever their encoding.
    pub fn first_name_in(&self, bytes: &[u8]) -> Option<&str> {
        let automaton = self.automaton.as_ref()?;
        let found = automaton.find(bytes).or_else(|| automaton.find(encoding::decode(bytes)?.text.as_bytes()))?;
        Some(&self.secrets[found.pattern()].name)
    }

    /// Gives each marker in `text` its value, if `file_text` holds that value already. So a secret stays where it is,
    /// and no edit copies it to another file.
    pub fn unmask<'a>(&self, text: &'a str, file_text: &str) -> Result<Unmasked<'a>, AmbiguousMarker> {
        if self.is_empty() || !text.contains(MARKER_START) {
            return Ok(Unmasked { text: text.into(), plain_markers: Vec::new() });
        }
        // `None` for a name that has several values there.
        let mut held: HashMap<&str, Option<&str>> = HashMap::new();
        for (_, SecretValue { name, value }) in self.overlapping(file_text.as_bytes(), 0..file_text.len()) {
            let entry = held.entry(name).or_insert(Some(value));
            *entry = entry.filter(|earlier| earlier == value);
        }
        let mut pieces = text.split(MARKER_START);
        let mut unmasked = pieces.next().unwrap_or_default().to_owned();
        let mut plain_markers = Vec::new();
        for piece in pieces {
            let (name, rest) = piece.split_once(']').unwrap_or_default();
            let marker = || format!("{MARKER_START}{name}]");
            match held.get(name) {
                Some(Some(value)) => unmasked.extend([value, rest]),
                Some(None) => return Err(AmbiguousMarker(marker())),
                None => {
                    unmasked.extend([MARKER_START, piece]);
                    if is_name(name) && plain_markers.len() < MAX_NOTED_MARKERS && !plain_markers.contains(&marker()) {
                        plain_markers.push(marker());
                    }
                }
            }
        }
        Ok(Unmasked { text: unmasked.into(), plain_markers })
    }

    pub(super) fn values_in(&self, text: &str) -> HashSet<&str> {
        self.overlapping(text.as_bytes(), 0..text.len()).map(|(_, secret)| secret.value.as_str()).collect()
    }

    /// The values that reach into `part`, or across it if it is empty.
    fn overlapping<'a>(
        &'a self,
        bytes: &[u8],
        part: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, &'a SecretValue)> {
        let reach = self.longest_value_bytes();
        let end = part.end.saturating_add(reach).min(bytes.len());
        let start = part.start.saturating_sub(reach).min(end);
        let window = &bytes[start..end];
        let may_match = self.prefilter.as_ref().is_none_or(|prefilter| prefilter.may_match(window));
        let matches =
            self.automaton.iter().filter(move |_| may_match).flat_map(move |automaton| automaton.find_iter(window));
        matches
            .map(move |found| (start + found.start()..start + found.end(), &self.secrets[found.pattern()]))
            .filter(move |(range, _)| range.start < part.end && range.end > part.start)
    }

    /// `None` if there is nothing to mask.
    pub(super) fn replace(&self, bytes: &[u8], part: Range<usize>) -> Option<Vec<u8>> {
        let mut masked = None;
        let mut done = part.start;
        for (range, secret) in self.overlapping(bytes, part.clone()) {
            let masked = masked.get_or_insert_with(|| Vec::with_capacity(part.len()));
            for piece in [&bytes[done..range.start.max(done)], MARKER_START.as_bytes(), secret.name.as_bytes(), b"]"] {
                masked.extend_from_slice(piece);
            }
            done = range.end.min(part.end);
        }
        masked.as_mut()?.extend_from_slice(&bytes[done..part.end]);
        masked
    }

    /// The earliest position from which the rest of `bytes` is the start, and not the whole, of a value.
    pub(super) fn begun_at_end(&self, bytes: &[u8]) -> Option<(usize, &SecretValue)> {
        (bytes.len().saturating_sub(self.longest_value_bytes())..bytes.len()).find_map(|start| {
            let tail = &bytes[start..];
            let next = self.secrets.get(self.secrets.partition_point(|secret| secret.value.as_bytes() <= tail))?;
            next.value.as_bytes().starts_with(tail).then_some((start, next))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masker(secrets: &[(&str, &str)]) -> Masker {
        Masker::new(
            secrets.iter().map(|(name, value)| SecretValue { name: (*name).into(), value: (*value).into() }).collect(),
        )
    }

    #[test]
    fn no_cut_shows_a_part_of_a_value() {
        let masker = masker(&[("A", "0123456789"), ("B", "0123456789ABC")]);
        let text = "é 0123456789 x 0123456789ABC0123456789";
        assert_eq!(masker.mask(text), "é [secret:A] x [secret:B][secret:A]");
        for cut in (0..=text.len()).filter(|cut| text.is_char_boundary(*cut)) {
            let halves = [masker.mask_part(text, 0..cut), masker.mask_part(text, cut..text.len())];
            assert!(!halves.concat().contains(|each: char| each.is_ascii_digit()), "{halves:?}");
            let safe = masker.value_around(text.as_bytes(), cut).map_or(cut, |value| value.start);
            assert_eq!(masker.mask(&text[..safe]) + masker.mask(&text[safe..]), masker.mask(text));
        }
    }

    #[test]
    fn the_start_of_a_value_is_held_back_or_masked() {
        let masker = masker(&[("A", "dummy-0001d")]);
        let held = |text: &str| masker.unfinished_tail(text.as_bytes());
        assert_eq!(
            [held("a dummy-0"), held("a d"), held("a dummy-0001d"), held("a dummy\n"), held("")],
            [7, 1, 0, 0, 0]
        );
        assert_eq!(masker.mask_message("not 'dummy-00…' and…"), "not '[secret:A]…' and…");
    }

    #[test]
    fn a_marker_is_its_value_only_where_that_value_is() {
        let masker = masker(&[("A", "dummy-0001"), ("A", "dummy-0002"), ("B", "dummy-0003")]);
        let unmasked = masker.unmask("[secret:A] [secret:B] [secret:", "x=dummy-0002 dummy-0002").unwrap();
        assert_eq!(unmasked.text, "dummy-0002 [secret:B] [secret:");
        assert_eq!(unmasked.plain_markers, ["[secret:B]"]);
        assert!(masker.unmask("[secret:A]", "dummy-0001 dummy-0002").is_err());
    }

    #[test]
    fn a_value_is_found_in_utf16() {
        let bytes: Vec<u8> = "\u{feff}A_KEY=dummy-0001\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(masker(&[("A", "dummy-0001")]).first_name_in(&bytes), Some("A"));
    }
}
