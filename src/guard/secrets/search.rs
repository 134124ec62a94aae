//! Finds known values in a text: whole or a long part, as they are or escaped.
//!
//! An automaton finds only whole values, and takes many times their size. Here they are sorted, and the prefilter says
//! where a binary search is worth it.

use std::ops::Range;

use aho_corasick::AhoCorasick;

use super::{
    escapes,
    prefilter::{ANCHOR_BYTES, Prefilter},
    value::SecretValue,
};
use crate::settings::looks_random;

/// A shorter part of a value is shown.
const MIN_PART_BYTES: usize = 12;
/// A part this long is masked whatever it looks like. Tails are sorted by no more bytes than this.
const CERTAIN_PART_BYTES: usize = 64;

#[derive(Default)]
pub struct ValueSearch {
    secrets: Vec<SecretValue>,
    /// Those of at least [`ANCHOR_BYTES`], sorted by text.
    spellings: Vec<Spelling>,
    /// A spelling and an offset in it, every [`ANCHOR_BYTES`], sorted by the text from there on.
    tails: Vec<(u32, u32)>,
    prefilter: Prefilter,
    /// The rest, with the automaton that finds them.
    short: Option<(Vec<Spelling>, AhoCorasick)>,
    longest: usize,
}

struct Spelling {
    text: Box<[u8]>,
    /// The index in `secrets`.
    secret: usize,
}

pub struct FoundValue<'a> {
    /// Without the label.
    pub range: Range<usize>,
    pub secret: &'a SecretValue,
    pub is_whole: bool,
}

impl ValueSearch {
    /// Where two secrets have the same text, the earlier one counts.
    pub fn new(secrets: Vec<SecretValue>) -> Self {
        let spelt = |secret, text: &str| Spelling { text: text.as_bytes().into(), secret };
        let mut all: Vec<_> = secrets.iter().enumerate().map(|(index, secret)| spelt(index, &secret.value)).collect();
        for (index, secret) in secrets.iter().enumerate().filter(|(_, secret)| secret.label_bytes == 0) {
            all.extend(escapes::spellings(&secret.value).iter().map(|text| spelt(index, text)));
        }
        all.sort_by(|one, other| one.text.cmp(&other.text));
        all.dedup_by(|later, earlier| later.text == earlier.text);
        let longest = all.iter().map(|spelling| spelling.text.len()).max().unwrap_or(0);
        let (spellings, short): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.text.len() >= ANCHOR_BYTES);
        let short = match short.is_empty() {
            true => None,
            false => AhoCorasick::new(short.iter().map(|it| &it.text)).ok().map(|automaton| (short, automaton)),
        };

        let mut search = Self { secrets, spellings, short, longest, ..Self::default() };
        let mut tails = Vec::new();
        for (index, Spelling { text, secret }) in search.spellings.iter().enumerate() {
            let SecretValue { label_bytes, is_withheld, .. } = search.secrets[*secret];
            if label_bytes == 0 && !is_withheld && text.len() > MIN_PART_BYTES {
                let last = text.len() - ANCHOR_BYTES;
                tails.extend((0..last).step_by(ANCHOR_BYTES).chain([last]).map(|at| (index as u32, at as u32)));
            }
        }
        tails.sort_unstable_by_key(|tail| search.tail(*tail));
        let starts = search.spellings.iter().map(|it| &*it.text).chain(tails.iter().map(|tail| search.tail(*tail)));
        search.prefilter = Prefilter::new(&starts.filter_map(<[u8]>::first_chunk).collect::<Vec<_>>());
        Self { tails, ..search }
    }

    pub fn longest_value_bytes(&self) -> usize {
        self.longest
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.secrets.iter().any(|secret| secret.name == name)
    }

    /// In no order. They may overlap.
    pub fn find(&self, bytes: &[u8]) -> Vec<FoundValue<'_>> {
        let mut found = Vec::new();
        let (mut from, mut done) = (0, 0);
        while let Some(at) = self.prefilter.next_candidate(bytes, from) {
            let longer = match (self.whole_at(bytes, at), self.part_around(bytes, at, done)) {
                (Some(whole), Some(part)) if part.range.end > whole.range.end => Some(part),
                (whole, part) => whole.or(part),
            };
            from = at + 1;
            if let Some(value) = longer {
                (from, done) = (from.max(value.range.end), value.range.end);
                found.push(value);
            }
        }
        if let Some((spellings, automaton)) = &self.short {
            let is_word_start = |at: usize| !bytes[..at].last().is_some_and(u8::is_ascii_alphanumeric);
            let words = automaton.find_overlapping_iter(bytes).filter(|word| is_word_start(word.start()));
            found.extend(words.filter_map(|word| self.whole(&spellings[word.pattern()], bytes, word.start())));
        }
        found
    }

    /// The earliest position from which the rest of `bytes` is the start, and not the whole, of a value.
    pub fn begun_at_end(&self, bytes: &[u8]) -> Option<(usize, &SecretValue)> {
        (bytes.len().saturating_sub(self.longest)..bytes.len()).find_map(|start| {
            let end = &bytes[start..];
            let later = &self.spellings[self.spellings.partition_point(|spelling| *spelling.text <= *end)..];
            let continuing = later.iter().take_while(|spelling| spelling.text.starts_with(end));
            let mut secrets = continuing.map(|spelling| &self.secrets[spelling.secret]);
            Some((start, secrets.find(|secret| !secret.is_withheld && secret.label_bytes == 0)?))
        })
    }

    fn tail(&self, (spelling, offset): (u32, u32)) -> &[u8] {
        let text = &self.spellings[spelling as usize].text[offset as usize..];
        &text[..text.len().min(CERTAIN_PART_BYTES)]
    }

    /// The longest value that starts at `at`.
    fn whole_at(&self, bytes: &[u8], at: usize) -> Option<FoundValue<'_>> {
        let mut text = &bytes[at..];
        loop {
            let spelling = self.spellings[..self.spellings.partition_point(|it| *it.text <= *text)].last()?;
            let common = common_length(spelling.text.iter(), text.iter());
            if common == spelling.text.len()
                && let Some(found) = self.whole(spelling, bytes, at)
            {
                return Some(found);
            }
            // A shorter value that starts here also starts this one.
            text = &text[..common.min(spelling.text.len() - 1)];
        }
    }

    /// `spelling` stands at `at`. One that is short, or a mere word, counts only if no letter follows.
    fn whole(&self, spelling: &Spelling, bytes: &[u8], at: usize) -> Option<FoundValue<'_>> {
        let (secret, end) = (&self.secrets[spelling.secret], at + spelling.text.len());
        let goes_on = bytes.get(end).is_some_and(|next| next.is_ascii_alphanumeric() || matches!(next, b'_' | b'-'));
        if goes_on && (secret.label_bytes > 0 || spelling.text.len() < ANCHOR_BYTES) {
            return None;
        }
        Some(FoundValue { range: at + secret.label_bytes..end, secret, is_whole: true })
    }

    /// A long part of a value that has an anchor at `at`, and starts no earlier than `done`.
    fn part_around(&self, bytes: &[u8], at: usize, done: usize) -> Option<FoundValue<'_>> {
        let place = self.tails.partition_point(|tail| self.tail(*tail) < &bytes[at..]);
        let neighbours = self.tails[place.saturating_sub(1)..].iter().take(2);
        let (index, offset) =
            *neighbours.max_by_key(|tail| common_length(self.tail(**tail).iter(), bytes[at..].iter()))?;
        let Spelling { text, secret } = &self.spellings[index as usize];
        let (before, after) = text.split_at(offset as usize);
        let mut start = at - common_length(before.iter().rev(), bytes[done..at].iter().rev());
        let mut end = at + common_length(after.iter(), bytes[at..].iter());
        let is_inside_character = |at: usize| bytes.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
        while start < end && is_inside_character(start) {
            start += 1;
        }
        while start < end && is_inside_character(end) {
            end -= 1;
        }
        // Words that a value merely begins with, such as `django-insecure-`, are in the source too.
        let part = &bytes[start..end];
        let is_telling = part.len() >= CERTAIN_PART_BYTES.min(text.len() * 3 / 4) || looks_random(part);
        let found =
            FoundValue { range: start..end, secret: &self.secrets[*secret], is_whole: part.len() == text.len() };
        if part.len() >= MIN_PART_BYTES && is_telling { Some(found) } else { None }
    }
}

fn common_length<'a>(one: impl Iterator<Item = &'a u8>, other: impl Iterator<Item = &'a u8>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}
