//! One side of a compared file.

use std::{borrow::Cow, ops::Range};

use super::{notices::untracked_reason, units::size};
use crate::{
    guard::secrets::Masker,
    history::{FileContent, FileDiff},
    text::{
        encoding::{self, Charset},
        escape::OneLine,
        lines,
    },
    tree::Entry,
};

pub enum Version {
    Absent,
    Folder,
    /// With its target.
    Link(Vec<u8>),
    Text(TextVersion),
    /// A file that is binary, or was not decoded.
    Bytes(Vec<u8>),
    /// A file that cannot be compared.
    Unread {
        size: u64,
        why: String,
    },
}

/// A text file as it is stored, cut after each line feed.
pub struct TextVersion {
    bytes: Vec<u8>,
    charset: Charset,
    /// Where each line ends.
    ends: Vec<usize>,
}

impl Version {
    /// The old and the new one, undecoded.
    pub(super) fn of_change(file: &FileDiff, [old, new]: [FileContent; 2]) -> [Self; 2] {
        [(&file.before, old), (&file.after, new)].map(|(entry, content)| {
            let Some(entry) = entry else { return Self::Absent };
            let unread = |why: &str| Self::Unread { size: entry.size(), why: why.to_owned() };
            match (entry, content) {
                (Entry::Link { target, .. }, _) => Self::Link(target.to_vec()),
                (Entry::Folder { .. } | Entry::Skipped(_), _) => Self::Folder,
                (_, FileContent::Bytes(bytes)) => Self::Bytes(bytes),
                (_, FileContent::TooLarge) => unread("too large to compare"),
                _ => match entry.untracked_reason() {
                    Some(reason) => unread(&format!("not covered: {}", untracked_reason(reason))),
                    None => unread("its copy in the store is missing or damaged"),
                },
            }
        })
    }

    pub(super) fn decoded(self) -> Self {
        let Self::Bytes(bytes) = self else { return self };
        match encoding::detect(&bytes, true) {
            None => Self::Bytes(bytes),
            Some(_) if lines::are_too_many_to_compare(&bytes) => {
                Self::Unread { size: bytes.len() as u64, why: "too many lines to compare".to_owned() }
            }
            Some(charset) => Self::Text(TextVersion::new(bytes, charset)),
        }
    }

    /// Its lines. What is no file counts as empty.
    pub fn text(&self) -> Option<&TextVersion> {
        match self {
            Self::Text(text) => Some(text),
            Self::Absent | Self::Folder | Self::Link(_) => Some(TextVersion::EMPTY),
            Self::Bytes(_) | Self::Unread { .. } => None,
        }
    }

    /// A file's content.
    pub fn stored(&self) -> Option<&[u8]> {
        match self {
            Self::Text(TextVersion { bytes, .. }) | Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Whether a diff's lines tell all about it.
    pub fn is_text_or_absent(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Absent)
    }

    /// A few words, for where its lines are not shown.
    pub fn describe(&self) -> Option<String> {
        Some(match self {
            Self::Absent => return None,
            Self::Folder => "folder".to_owned(),
            Self::Link(target) => format!("link to {}", OneLine(target)),
            Self::Text(TextVersion { bytes, .. }) | Self::Bytes(bytes) => size(bytes.len() as u64),
            Self::Unread { size: bytes, why } => format!("{}, {why}", size(*bytes)),
        })
    }

    /// `None` if it holds no secret.
    pub(super) fn masked(&self, masker: &Masker) -> Option<Self> {
        let mask = |bytes: &[u8]| match masker.mask_all(Cow::from(bytes)).into_inner() {
            Cow::Owned(masked) => Some(masked),
            Cow::Borrowed(_) => None,
        };
        Some(match self {
            Self::Link(target) => Self::Link(mask(target)?),
            Self::Bytes(bytes) => Self::Bytes(mask(bytes)?),
            Self::Text(text) => Self::Text(TextVersion::new(mask(&text.lines(0..text.line_count()))?, Charset::UTF_8)),
            Self::Absent | Self::Folder | Self::Unread { .. } => return None,
        })
    }
}

impl TextVersion {
    pub(super) const EMPTY: &Self = &Self { bytes: Vec::new(), charset: Charset::UTF_8, ends: Vec::new() };

    pub(super) fn new(bytes: Vec<u8>, charset: Charset) -> Self {
        let mut ends: Vec<_> = if charset.is_utf16() {
            let line_feed = if charset.encoding == encoding_rs::UTF_16LE { b"\n\0" } else { b"\0\n" };
            memchr::memmem::find_iter(&bytes, line_feed).filter(|at| at % 2 == 0).map(|at| at + 2).collect()
        } else {
            memchr::memchr_iter(b'\n', &bytes).map(|at| at + 1).collect()
        };
        if ends.last().copied().unwrap_or(0) < bytes.len() {
            ends.push(bytes.len());
        }
        Self { bytes, charset, ends }
    }

    pub fn line_count(&self) -> usize {
        self.ends.len()
    }

    /// These lines, with their ends, in UTF-8. A stray byte of a file in UTF-8 stays as it is.
    pub fn lines(&self, lines: Range<usize>) -> Cow<'_, [u8]> {
        let bom = if lines.start == 0 { self.charset.bom } else { &[] };
        let stored = self.stored(lines);
        let body = stored.strip_prefix(bom).unwrap_or(stored);
        if self.charset.is_utf8() { body.into() } else { self.decode(body).into() }
    }

    pub(super) fn stored(&self, lines: Range<usize>) -> &[u8] {
        let start_of = |line: usize| self.ends[..line.min(self.ends.len())].last().copied().unwrap_or(0);
        &self.bytes[start_of(lines.start)..start_of(lines.end)]
    }

    /// The whole, such that a line ends with the byte of a line feed.
    pub(super) fn comparable(&self) -> Cow<'_, [u8]> {
        if self.charset.is_utf16() { self.decode(&self.bytes).into() } else { Cow::from(&self.bytes) }
    }

    fn decode(&self, stored: &[u8]) -> Vec<u8> {
        self.charset.encoding.decode_without_bom_handling(stored).0.into_owned().into_bytes()
    }

    pub(super) fn recoding_to(&self, new: &Self) -> Option<[Charset; 2]> {
        let is_same = self.charset == new.charset || self.bytes.is_empty() || new.bytes.is_empty();
        let extends_ascii = |version: &Self| version.charset.bom.is_empty() && !version.charset.is_utf16();
        let adds_only_letters =
            extends_ascii(self) && extends_ascii(new) && (self.bytes.is_ascii() || new.bytes.is_ascii());
        if is_same || adds_only_letters { None } else { Some([self.charset, new.charset]) }
    }
}
