//! Holding one change: keep it in the state folder, then put back what is on the disk of it.

use std::{collections::BTreeMap, fs::File, io, path::Path};

use super::{
    entry::{AutorunNotice, Baseline, WatchedDiff, WatchedPath},
    ledger::{HELD_PREFIX, HeldChange, Ledger},
    put_back::HeldFileWriter,
    roots::WatchedRoots,
};
use crate::{error::os_message, fs::host};

const UNKNOWN_CAUSE: &str = "a job, or another command that was running";

/// A change that never reached the disk.
pub struct Withheld {
    pub diff: WatchedDiff,
    /// The new content, if it is too large for `diff`.
    pub file: Option<File>,
}

impl From<WatchedDiff> for Withheld {
    fn from(diff: WatchedDiff) -> Self {
        Self { diff, file: None }
    }
}

pub struct Hold<'a> {
    roots: &'a WatchedRoots<'a>,
    ledger: Option<&'a Ledger>,
    cause: Option<&'a str>,
    git_dir: Option<&'a Path>,
    withheld: Vec<Withheld>,
    change: Option<HeldChange>,
    is_kept: bool,
    /// What could not be put back, and why.
    failed: BTreeMap<WatchedPath, String>,
}

impl<'a> Hold<'a> {
    pub fn new(
        roots: &'a WatchedRoots,
        ledger: Option<&'a Ledger>,
        cause: Option<&'a str>,
        git_dir: Option<&'a Path>,
        withheld: Vec<Withheld>,
    ) -> Self {
        Self { roots, ledger, cause, git_dir, withheld, change: None, is_kept: true, failed: BTreeMap::new() }
    }

    /// Puts back those of `diffs` that redirect, or else all. False if none is left to try.
    /// The caller then looks again, since other files may be watched by now.
    pub fn put_back_some<'d>(&mut self, diffs: impl Iterator<Item = &'d WatchedDiff>, baseline: &mut Baseline) -> bool {
        let mut batch: Vec<_> = diffs.filter(|diff| !self.failed.contains_key(&diff.path)).collect();
        if batch.is_empty() {
            return false;
        }
        let mut change = self.change.take().unwrap_or_else(|| self.new_change(&batch));
        if batch.iter().any(|diff| diff.redirects()) {
            batch.retain(|diff| diff.redirects());
        }
        let id = change.id.clone();
        let writer = HeldFileWriter { roots: self.roots, id: &id };
        batch.retain(|diff| !writer.reopen(diff));
        batch.iter().for_each(|diff| change.add(diff));
        self.is_kept &= batch.is_empty() || self.ledger.is_some_and(|ledger| ledger.keep(&change).is_ok());
        self.change = Some(change);
        // What is new goes first, since it may be in the way of what comes back.
        batch.sort_by_key(|diff| diff.before.is_some());
        for diff in batch {
            match writer.put_back(diff, self.is_kept) {
                Ok(()) if !diff.can_be_put_back() => baseline.accept(diff.path.clone(), None),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    self.failed.insert(diff.path.clone(), os_message(&error));
                }
                _ => {}
            }
        }
        true
    }

    /// Its id comes from all that it does, so that a job which writes the same again adds no second one, and no other
    /// change replaces it.
    fn new_change(&self, diffs: &[&WatchedDiff]) -> HeldChange {
        let mut hasher = blake3::Hasher::new();
        // Writing to a hasher cannot fail.
        let all = diffs.iter().copied().chain(self.withheld.iter().map(|each| &each.diff));
        let _ = ciborium::into_writer(&Vec::from_iter(all), &mut hasher);
        HeldChange {
            id: format!("{HELD_PREFIX}{}", &hasher.finalize().to_hex()[..12]),
            time: jiff::Timestamp::now().as_second(),
            cause: self.cause.unwrap_or(UNKNOWN_CAUSE).to_owned(),
            files: Vec::new(),
            git_dir: self.git_dir.map(|path| host::real_path(path).into()),
        }
    }

    fn keep_withheld(&mut self) {
        let mut change = self.change.take().unwrap_or_else(|| self.new_change(&[]));
        self.withheld.iter().for_each(|each| change.add(&each.diff));
        self.is_kept &= self.ledger.is_some_and(|ledger| ledger.keep(&change).is_ok());
        let writer = HeldFileWriter { roots: self.roots, id: &change.id };
        for Withheld { diff, file } in &self.withheld {
            if let Err(error) = writer.write_aside(diff, file.as_ref(), self.is_kept) {
                tracing::warn!("{} has lost a file's new content: {error}", change.id);
            }
        }
        self.change = Some(change);
    }

    pub fn finish(mut self) -> impl Iterator<Item = AutorunNotice> {
        if !self.withheld.is_empty() {
            self.keep_withheld();
        }
        let held = self.change.filter(|change| !change.files.is_empty()).map(|HeldChange { id, files, .. }| {
            tracing::warn!("{id} waits for approval: a change to files that run by themselves is held");
            AutorunNotice::Held { id, files, is_kept: self.is_kept }
        });
        let failed =
            self.failed.into_iter().map(|(path, reason)| AutorunNotice::NotHeld { path: path.label(), reason });
        held.into_iter().chain(failed)
    }
}
