//! Reads changed files from history: their cards, and their two versions.

use std::{path::Path, slice, sync::Arc};

use super::{
    model::{FileCard, FoldReason},
    reviewer::{NetChange, Reviewer, out_of_date},
};
use crate::{
    error::{Failure, Result},
    guard::autorun::{AutorunPaths, HeldChange},
    history::{DiffSubject, FileDiff, PathSelection},
    render::{
        compared::{ComparedFile, FileHeader},
        ignored::{ArrangedFiles, arrange},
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

impl Reviewer<'_> {
    /// The net change as it is now.
    pub fn net_change(&self) -> Result<Arc<NetChange>> {
        // Held throughout, so that requests which come together do the work once.
        let mut cached = self.cache.net_change.lock();
        let revision = self.history.revision()?;
        if let Some(known) = cached.as_ref().filter(|known| {
            known.revision == revision && known.since == self.since && known.agent.as_deref() == self.agent
        }) {
            return Ok(Arc::clone(known));
        }
        let mut report = self.history.net_diff(self.since, &PathSelection::default(), &self.authors())?;
        let ArrangedFiles { sources, ignored, counted } = arrange(self.workspace, &report);
        let first_ignored = sources.len();
        report.files = sources.into_iter().chain(ignored).cloned().collect();
        let DiffSubject::Run(run) = &report.subject else { return Err(Failure::new("That is no run.")) };
        let cards = [self.cards(&report.files, "")?, self.cards(&report.apart, "apart")?].concat();
        let counts = cards.iter().map(|card| (card.key.clone(), card.counts)).collect();
        *self.cache.counts.lock() = counts;
        let net_change = NetChange {
            since: self.since.to_owned(),
            agent: self.authors().only,
            revision,
            run: run.clone(),
            report,
            cards,
            first_ignored,
            counted,
        };
        Ok(Arc::clone(cached.insert(Arc::new(net_change))))
    }

    /// `list` tells the cards of one list from those of another, which may show the same file.
    pub fn cards(&self, files: &[FileDiff], list: &str) -> Result<Vec<FileCard>> {
        let is_new =
            |file: &&FileDiff| !file.is_only_moved() && !self.cache.counts.lock().contains_key(&key_of(file, list));
        let uncounted: Vec<_> = files.iter().filter(is_new).cloned().collect();
        for read in self.history.read_files(&uncounted, MAX_FILE_BYTES) {
            let (file, contents) = read?;
            self.cache.counts.lock().insert(key_of(file, list), ComparedFile::of_change(file, contents).counts());
        }
        let autorun = AutorunPaths::read(self.workspace);
        Ok(files.iter().map(|file| self.card(file, key_of(file, list), &autorun)).collect())
    }

    fn card(&self, file: &FileDiff, key: String, autorun: &AutorunPaths) -> FileCard {
        let counts = self.cache.counts.lock().get(&key).copied().flatten();
        let fold = match counts {
            _ if is_generated(file.path.as_path()) => Some(FoldReason::Generated),
            Some(counts) if counts.added + counts.removed > MAX_UNFOLDED_LINES => Some(FoldReason::Large),
            _ => None,
        };
        FileCard {
            key,
            header: FileHeader::of(file),
            counts,
            fold,
            runs_by_itself: autorun.contains(file.path.as_path()),
        }
    }

    pub fn compare(&self, file: &FileDiff) -> Result<ComparedFile> {
        let (_, contents) =
            self.history.read_files(slice::from_ref(file), MAX_FILE_BYTES).next().ok_or_else(out_of_date)??;
        Ok(ComparedFile::of_change(file, contents))
    }
}

/// A held file's key is its index in its change.
pub fn held_cards(change: &HeldChange) -> Vec<FileCard> {
    let card = |(index, file): (usize, ComparedFile)| FileCard {
        key: index.to_string(),
        counts: file.counts(),
        header: file.header,
        fold: None,
        runs_by_itself: false,
    };
    change.files.iter().map(ComparedFile::of_held).enumerate().map(card).collect()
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
