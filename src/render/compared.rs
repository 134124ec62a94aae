//! One file, before and after, compared. A diff's text, a patch, the review page and `approve` all render this.

use std::{borrow::Cow, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use super::version::{TextVersion, Version};
use crate::{
    guard::{
        autorun::WatchedDiff,
        secrets::{Maskable, Masked, Masker, Secrets},
    },
    history::{FileContent, FileDiff},
    text::{
        diff::{self, Hunk, LineKind, NEW, OLD},
        encoding::Charset,
        escape::Scrutiny,
    },
    tree::{DiffKind, Entry, RelPath},
};

/// What is known of a changed file without reading it.
#[derive(Debug, Clone)]
pub struct FileHeader {
    pub path: RelPath,
    pub moved_from: Option<RelPath>,
    pub kind: DiffKind,
    /// The permissions before and after. A link has none.
    pub modes: [Option<u32>; 2],
    pub is_folder: bool,
    pub has_same_content: bool,
    /// Somebody else has changed the same lines since.
    pub overlaps: bool,
}

pub struct ComparedFile {
    pub header: FileHeader,
    pub versions: [Version; 2],
    /// `None` unless both versions have lines. Those are compared as stored, so that a hunk goes back byte for byte.
    pub hunks: Option<Vec<Hunk>>,
    /// The old and the new encoding, if they differ in a way that shows in the bytes.
    pub recoding: Option<[Charset; 2]>,
    pub scrutiny: Scrutiny,
    /// Whether masking has changed a version.
    pub holds_secrets: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LineCounts {
    pub added: usize,
    pub removed: usize,
}

impl FileHeader {
    pub fn of(file: &FileDiff) -> Self {
        let (before, after) = (file.before.as_ref(), file.after.as_ref());
        Self {
            path: file.path.clone(),
            moved_from: file.moved_from.clone(),
            kind: file.kind(),
            modes: [before, after].map(|entry| entry.and_then(Entry::mode)),
            is_folder: file.states().all(Entry::is_folder),
            has_same_content: before.zip(after).is_some_and(|(old, new)| old.has_same_content(new)),
            overlaps: file.overlaps,
        }
    }

    pub fn old_path(&self) -> &RelPath {
        self.moved_from.as_ref().unwrap_or(&self.path)
    }

    /// As `mode 644 -> 755`, or `executable` for a new program. The lines show neither.
    pub fn mode_change(&self, arrow: &str) -> Option<String> {
        match self.modes {
            [Some(old), Some(new)] if old != new => Some(format!("mode {old:o} {arrow} {new:o}")),
            [None, Some(new)] if new & 0o111 != 0 && !self.is_folder => Some("executable".to_owned()),
            _ => None,
        }
    }
}

impl ComparedFile {
    pub fn of_change(file: &FileDiff, contents: [FileContent; 2]) -> Self {
        let versions = Version::of_change(file, contents).map(Version::decoded);
        Self::new(FileHeader::of(file), versions, Scrutiny::Reading)
    }

    /// With no guess at what is text, for a patch.
    pub fn undecoded(file: &FileDiff, contents: [FileContent; 2]) -> Self {
        Self::new(FileHeader::of(file), Version::of_change(file, contents), Scrutiny::Reading)
    }

    /// Always as UTF-8, whatever it looks like: a shell runs the lines of a file that passes for binary or UTF-16.
    pub fn of_held(file: &WatchedDiff) -> Self {
        let (change, contents) = (file.describe(), file.contents());
        let header = FileHeader {
            path: change.path.as_path().into(),
            moved_from: None,
            kind: change.kind,
            modes: file.modes(),
            is_folder: false,
            has_same_content: false,
            overlaps: false,
        };
        let text = |bytes| Version::Text(TextVersion::new(bytes, Charset::UTF_8));
        Self::new(header, contents.map(|bytes| bytes.map_or(Version::Absent, text)), Scrutiny::Approving)
    }

    fn new(header: FileHeader, versions: [Version; 2], scrutiny: Scrutiny) -> Self {
        let (mut hunks, mut recoding) = (None, None);
        if let [Some(old), Some(new)] = versions.each_ref().map(Version::text) {
            hunks = Some(diff::hunks(&old.comparable(), &new.comparable()).collect());
            recoding = old.recoding_to(new);
        }
        Self { header, versions, hunks, recoding, scrutiny, holds_secrets: false }
    }

    /// A diff can show a secret file that is no longer on the disk, so its values are learnt first. Those of a held
    /// file are not: it could pass a command off as a value, and so hide it from the person who approves.
    pub fn masked(self, secrets: &Secrets) -> Masked<Self> {
        if self.scrutiny == Scrutiny::Reading {
            for bytes in self.versions.iter().filter_map(Version::stored) {
                for path in self.header.moved_from.iter().chain([&self.header.path]) {
                    secrets.learn(path.as_path(), bytes);
                }
            }
        }
        secrets.known().mask_all(self)
    }

    pub fn hunks(&self) -> &[Hunk] {
        self.hunks.as_deref().unwrap_or_default()
    }

    /// The lines of the `OLD` or the `NEW` version, if it has any.
    pub fn text(&self, side: usize) -> &TextVersion {
        self.versions[side].text().unwrap_or(TextVersion::EMPTY)
    }

    pub fn counts(&self) -> Option<LineCounts> {
        let mut counts = LineCounts::default();
        for line in self.hunks.as_ref()?.iter().flat_map(Hunk::indices) {
            counts.added += usize::from(line.kind == LineKind::Added);
            counts.removed += usize::from(line.kind == LineKind::Removed);
        }
        Some(counts)
    }

    /// As `UTF-8 to UTF-8 with a BOM`.
    pub fn describe_recoding(&self) -> Option<String> {
        let name = |charset: Charset| format!("{charset}{}", if charset.bom.is_empty() { "" } else { " with a BOM" });
        Some(self.recoding?.map(name).join(" to "))
    }

    /// The new version with one hunk as it was. `None` if there is no such hunk, or the result would mix encodings.
    pub fn without_hunk(&self, index: usize) -> Option<Vec<u8>> {
        if self.recoding.is_some() {
            return None;
        }
        let [removed, added] = self.hunks().get(index)?.lines.clone();
        let (old, new) = (self.text(OLD), self.text(NEW));
        Some([new.stored(0..added.start), old.stored(removed), new.stored(added.end..new.line_count())].concat())
    }
}

impl Maskable for FileHeader {
    fn mask_with(&mut self, masker: &Masker) {
        for path in self.moved_from.iter_mut().chain([&mut self.path]) {
            if let Cow::Owned(masked) = masker.mask_all(Cow::from(path.bytes())).into_inner() {
                *path = Path::new(OsStr::from_bytes(&masked)).into();
            }
        }
    }
}

/// Each version is masked whole, since a hunk may hold only the middle of a key. That keeps the number of lines.
impl Maskable for ComparedFile {
    fn mask_with(&mut self, masker: &Masker) {
        self.header.mask_with(masker);
        for version in &mut self.versions {
            if let Some(masked) = version.masked(masker) {
                *version = masked;
                self.holds_secrets = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(old: &[u8], new: &[u8]) -> ComparedFile {
        let header = FileHeader {
            path: RelPath::default(),
            moved_from: None,
            kind: DiffKind::Modified,
            modes: [None, None],
            is_folder: false,
            has_same_content: false,
            overlaps: false,
        };
        ComparedFile::new(header, [old, new].map(|bytes| Version::Bytes(bytes.to_vec()).decoded()), Scrutiny::Reading)
    }

    #[test]
    fn dropping_one_hunk_keeps_every_other_byte_in_any_encoding() {
        let text = |first: &str, last: &str| format!("{first}\r\n{}{last}", "déjà vu, Ċ\n".repeat(10));
        let utf16 = |text: String| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin = |text: String| encoding_rs::WINDOWS_1252.encode(&text).0.into_owned();
        let encodings: [fn(String) -> Vec<u8>; 3] = [String::into_bytes, utf16, latin];
        for encode in encodings {
            let comparison = compare(&encode(text("a", "z")), &encode(text("b", "y\n")));
            assert_eq!(comparison.counts(), Some(LineCounts { added: 2, removed: 2 }));
            assert_eq!(*comparison.text(NEW).lines(0..1), *b"b\r\n");
            assert_eq!(comparison.without_hunk(0), Some(encode(text("a", "y\n"))));
            assert_eq!(comparison.without_hunk(1), Some(encode(text("b", "z"))));
            assert_eq!(comparison.without_hunk(2), None);
        }
        assert_eq!(compare(&latin(text("a", "z")), text("a", "z").as_bytes()).without_hunk(0), None);
    }

    #[test]
    fn dropping_every_hunk_gives_the_old_version() {
        let mut random = fastrand::Rng::with_seed(15);
        for _ in 0..300 {
            let old: Vec<_> = (0..random.usize(..60)).map(|_| format!("{}\n", random.u8(..6))).collect();
            let mut new = old.clone();
            for _ in 0..random.usize(..6) {
                let start = random.usize(..=new.len());
                let end = new.len().min(start + random.usize(..3));
                new.splice(start..end, (0..random.usize(..3)).map(|_| format!("{}\n", random.u8(..6))));
            }
            let (old, mut new) = (old.concat().into_bytes(), new.concat().into_bytes());
            for _ in 0..20 {
                let comparison = compare(&old, &new);
                new = comparison.without_hunk(random.usize(..comparison.hunks().len().max(1))).unwrap_or(new);
            }
            assert_eq!(new, old);
        }
    }
}
