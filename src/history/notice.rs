//! What history has to say beside a call's result. `render::notices` has the words.

use std::sync::Arc;

use super::{
    error::HistoryError,
    model::{
        change::Change,
        git::GitNotice,
        summary::{PathSample, UntrackedPaths},
    },
    store::Evicted,
};
use crate::tree::UntrackedReason;

#[derive(Debug, Clone)]
pub enum Notice {
    /// The call made this change.
    Changed(Box<Change>),
    /// The call has no change of its own, but ran beside the calls that made the changes with these ids.
    SharedWithOtherCalls(Vec<String>),
    /// History holds no copy of these paths.
    Untracked(UntrackedReason, PathSample),
    /// The command started before the scan that precedes it had finished.
    RanUncovered,
    /// The command started before this many files were copied.
    RanPartlyUncovered {
        files: u64,
    },
    /// The scan after the command ran out of time.
    ScanIncomplete,
    /// The scan after the command goes on, and will record the change when it ends.
    StillScanning,
    /// The store was busy, so a later scan will record the command's changes.
    RecordedLater,
    /// The command was kept from destroying these, because there was no room for their copies under this setting.
    Spared {
        paths: PathSample,
        setting: &'static str,
    },
    /// Some files have no copy because the store's disk is full, not the store.
    DiskFull,
    /// It was kept from destroying these, because history cannot read them.
    SparedUnreadable(PathSample),
    /// It was kept from changing these, because the store was busy.
    HeldUp(PathSample),
    NotRecorded(Arc<HistoryError>),
    Git(GitNotice),
    /// The call made this commit, which takes in lines of these files that no call wrote.
    ForeignLines {
        commit: String,
        paths: PathSample,
    },
    /// This commit of the run still holds what an undo has taken back in these files.
    StillCommitted {
        commit: String,
        paths: PathSample,
        /// Whether it was the person who asked, and their `commit` would take that off the branch.
        can_be_mended: bool,
    },
    StoreInsideWorkspace,
    /// The store's folder was destroyed, and a new history has begun.
    StoreLost,
    /// Copies vanished from the store.
    StorePartlyLost,
    /// Files of the store were deleted, and have been written again from the handles that the server held.
    StoreRescued,
    /// Changes were given up to make room.
    Evicted(Evicted),
}

impl Notice {
    /// One notice for each reason.
    pub fn of_untracked(untracked: &UntrackedPaths) -> impl Iterator<Item = Self> {
        untracked.iter().map(|(reason, paths)| Self::Untracked(reason, paths.clone()))
    }

    pub fn not_recorded(error: HistoryError) -> Self {
        Self::NotRecorded(Arc::new(error))
    }
}
