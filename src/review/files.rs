//! Reads changed files from history: their cards, and their two versions.

use std::{path::Path, slice, sync::Arc};

use super::{
    comparison::{Comparison, LineCounts, TextVersion},
    model::{FileCard, FileStatus, FoldReason, Preview},
    reviewer::{NetChange, Reviewer, out_of_date},
};
use crate::{
    error::{Failure, Result},
    guard::autorun::{AutorunPaths, HeldChange, WatchedDiff},
    history::{DiffSubject, FileContent, FileDiff, PathSelection},
    render::units,
    text::{
        encoding::Charset,
        escape::{OneLine, escape_name},
        lines,
    },
    tree::Entry,
};

/// A larger file is not compared, nor shown.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A diff of more lines than this starts folded.
const MAX_UNFOLDED_LINES: usize = 600;

const GENERATED_ENDINGS: [&str; 13] = [
    ".lock",
    "-lock.json",
    "-lock.yaml",
    "go.sum",
    ".min.js",
    ".min.css",
    ".map",
    ".snap",
    ".pb.go",
    "_pb2.py",
    ".pyc",
    ".class",
    ".log",
];
const GENERATED_FOLDERS: [&str; 6] = ["dist", "build", "vendor", "coverage", ".next", "generated"];

/// What a browser shows without running anything. An SVG is text, and is shown as text.
const IMAGE_TYPES: [&str; 6] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/bmp"];

pub enum FileVersions {
    Text(Comparison),
    /// Before and after. `None` where there was nothing.
    Other([Option<Preview>; 2]),
}

impl Reviewer<'_> {
    /// The net change as it is now.
    pub fn net_change(&self) -> Result<Arc<NetChange>> {
        // Held throughout, so that requests which come together do the work once.
        let mut cached = self.cache.net_change.lock();
        let revision = self.history.revision()?;
        if let Some(known) = cached.as_ref().filter(|known| known.revision == revision && known.since == self.since) {
            return Ok(Arc::clone(known));
        }
        let report = self.history.net_diff(self.since, &PathSelection::default(), false)?;
        let DiffSubject::Run(run) = &report.subject else { return Err(Failure::new("That is no run.")) };
        let cards = [self.cards(&report.files, "")?, self.cards(&report.apart, "apart")?].concat();
        let counts = cards.iter().map(|card| (card.key.clone(), card.counts)).collect();
        *self.cache.counts.lock() = counts;
        let net_change = NetChange { since: self.since.to_owned(), revision, run: run.clone(), report, cards };
        Ok(Arc::clone(cached.insert(Arc::new(net_change))))
    }

    /// `list` tells the cards of one list from those of another, which may show the same file.
    pub fn cards(&self, files: &[FileDiff], list: &str) -> Result<Vec<FileCard>> {
        let is_new =
            |file: &&FileDiff| !file.is_only_moved() && !self.cache.counts.lock().contains_key(&key_of(file, list));
        let uncounted: Vec<_> = files.iter().filter(is_new).cloned().collect();
        for read in self.history.read_files(&uncounted, MAX_FILE_BYTES) {
            let (file, contents) = read?;
            self.cache.counts.lock().insert(key_of(file, list), versions(file, contents).counts());
        }
        let autorun = AutorunPaths::read(self.workspace);
        Ok(files.iter().map(|file| self.card(file, key_of(file, list), &autorun)).collect())
    }

    fn card(&self, file: &FileDiff, key: String, autorun: &AutorunPaths) -> FileCard {
        let counts = self.cache.counts.lock().get(&key).copied().flatten();
        let (before, after) = (file.before.as_ref(), file.after.as_ref());
        let is_large = counts.is_some_and(|counts| counts.added + counts.removed > MAX_UNFOLDED_LINES);
        let slash = if before.into_iter().chain(after).all(Entry::is_folder) { "/" } else { "" };
        FileCard {
            key,
            path: self.masked(&format!("{}{slash}", file.path)),
            moved_from: file.moved_from.as_ref().map(|from| self.masked(&format!("{from}{slash}"))),
            status: match (before, after) {
                _ if file.moved_from.is_some() => FileStatus::Moved,
                (None, _) => FileStatus::Added,
                (_, None) => FileStatus::Deleted,
                _ => FileStatus::Modified,
            },
            counts,
            fold: is_generated(file.path.as_path())
                .then_some(FoldReason::Generated)
                .or(is_large.then_some(FoldReason::Large)),
            modes: before.and_then(Entry::mode).zip(after.and_then(Entry::mode)).filter(|(old, new)| old != new),
            has_same_content: !slash.is_empty()
                || before.zip(after).is_some_and(|(old, new)| old.has_same_content(new)),
            runs_by_itself: autorun.contains(file.path.as_path()),
            overlaps: file.overlaps,
        }
    }

    /// Also teaches the masker what a secret file held in either version.
    pub fn read_versions(&self, file: &FileDiff) -> Result<FileVersions> {
        let (_, contents) =
            self.history.read_files(slice::from_ref(file), MAX_FILE_BYTES).next().ok_or_else(out_of_date)??;
        for content in &contents {
            if let FileContent::Bytes(bytes) = content {
                for path in file.moved_from.iter().chain([&file.path]) {
                    self.secrets.learn(path.as_path(), bytes);
                }
            }
        }
        Ok(versions(file, contents))
    }

    /// A held file's key is its index in its change.
    pub fn held_cards(&self, change: &HeldChange) -> Vec<FileCard> {
        let cards = change.files.iter().enumerate().map(|(index, file)| {
            let status = match (&file.before, &file.after) {
                (None, _) => FileStatus::Added,
                (_, None) => FileStatus::Deleted,
                _ => FileStatus::Modified,
            };
            FileCard {
                key: index.to_string(),
                path: self.masked(&escape_name(file.path.label())),
                moved_from: None,
                status,
                counts: versions_of_held(file).counts(),
                fold: None,
                modes: file.changed_modes(),
                has_same_content: false,
                runs_by_itself: false,
                overlaps: false,
            }
        });
        cards.collect()
    }
}

/// Changes with the path and with either version, but not with a file's time.
pub fn key_of(file: &FileDiff, list: &str) -> String {
    let version = |state: &Entry| match state {
        Entry::File { mode, content: Ok(hash), .. } => format!("{mode} {hash:?}"),
        Entry::Link { target, .. } => format!("{target:?}"),
        other => format!("{other:?}"),
    };
    let versions = [&file.before, &file.after].map(|state| state.as_ref().map(version));
    let whole = format!("{list} {:?} {:?} {versions:?} {}", file.path, file.moved_from, file.overlaps);
    blake3::hash(whole.as_bytes()).to_hex()[..20].to_owned()
}

fn is_generated(path: &Path) -> bool {
    let in_folder = path
        .parent()
        .is_some_and(|folders| folders.iter().any(|name| GENERATED_FOLDERS.iter().any(|each| name == *each)));
    in_folder || GENERATED_ENDINGS.iter().any(|ending| path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()))
}

fn versions(file: &FileDiff, [before, after]: [FileContent; 2]) -> FileVersions {
    let side = |state: Option<&Entry>, content| {
        let size = || units::size(state.map_or(0, Entry::size));
        match (state, content) {
            (_, FileContent::Bytes(bytes)) if lines::are_too_many_to_compare(&bytes) => {
                Err(format!("{}, with too many lines to show", size()))
            }
            (_, FileContent::Bytes(bytes)) => Ok(Some(bytes)),
            (None, _) => Ok(None),
            (Some(Entry::Link { target, .. }), _) => Err(format!("A link to {}", OneLine(target))),
            (_, FileContent::None) => Err("A folder".to_owned()),
            (_, FileContent::TooLarge) => Err(format!("{}, too large to show", size())),
            (_, FileContent::NoCopy) => Err(format!("{}, of which history has no copy", size())),
            (_, FileContent::Damaged) => Err(format!("{}, whose copy is damaged", size())),
        }
    };
    match [side(file.before.as_ref(), before), side(file.after.as_ref(), after)] {
        [Ok(before), Ok(after)] => versions_of_bytes([before, after]),
        sides => FileVersions::Other(
            sides.map(|side| side.map_or_else(|text| Some(Preview::Description(text)), |bytes| bytes.map(preview))),
        ),
    }
}

/// Always as UTF-8, whatever it looks like: a shell runs the lines of a file that passes for binary or UTF-16.
pub fn versions_of_held(file: &WatchedDiff) -> FileVersions {
    let [old, new] = file.contents().map(|bytes| TextVersion::new(bytes.unwrap_or_default(), Charset::UTF_8));
    FileVersions::Text(Comparison::new(old, new))
}

fn versions_of_bytes(sides: [Option<Vec<u8>>; 2]) -> FileVersions {
    match sides.each_ref().map(|bytes| TextVersion::charset_of(bytes.as_deref().unwrap_or_default())) {
        [Some(old_charset), Some(new_charset)] => {
            let [old, new] = sides.map(Option::unwrap_or_default);
            FileVersions::Text(Comparison::new(TextVersion::new(old, old_charset), TextVersion::new(new, new_charset)))
        }
        _ => FileVersions::Other(sides.map(|bytes| bytes.map(preview))),
    }
}

fn preview(bytes: Vec<u8>) -> Preview {
    match infer::get(&bytes).map(|kind| kind.mime_type()) {
        Some(mime_type) if IMAGE_TYPES.contains(&mime_type) => Preview::Image { mime_type, bytes },
        kind => Preview::Description(format!("{}, {}", kind.unwrap_or("Data"), units::size(bytes.len() as u64))),
    }
}

impl FileVersions {
    fn counts(&self) -> Option<LineCounts> {
        if let Self::Text(comparison) = self { Some(comparison.counts()) } else { None }
    }
}
