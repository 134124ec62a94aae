//! Why an undo or a restore leaves a path as it is.

use std::ops::RangeInclusive;

use crate::tree::{RelPath, UntrackedReason};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SkipReason {
    /// It was made, removed or replaced since, or written during the undo.
    ChangedSince,
    /// These lines of the present file, counted from 1, were changed again.
    SameLines(Vec<RangeInclusive<usize>>),
    /// It has changed since, and is not text.
    Binary,
    /// It has changed since, and is too large to merge.
    TooLargeToMerge,
    /// The merge would have a syntax error in this line.
    BreaksSyntax(usize),
    /// It was moved from this path, which is taken now.
    PlaceTaken(RelPath),
    /// It belongs to one database with this file, which cannot go back.
    GoesWith(RelPath),
    /// It belongs to a database that a program has open.
    DatabaseOpen,
    /// It is another version control's store, which goes back only whole, and some of it must stay.
    WholeStore,
    /// What is there now has no copy, so it must not be lost.
    NoCopyOfPresent(UntrackedReason),
    /// What should be there has none.
    NoCopyOfPast(UntrackedReason),
    Damaged,
    /// It is a folder that should go, and holds this path, which stays.
    Holds(RelPath),
    /// It is a folder in the place of a file or link, and holds this path, which stays.
    InTheWay(RelPath),
    NoFolder,
    /// A file tool held its folder for too long.
    FolderLocked,
    Failed(String),
}

impl SkipReason {
    /// Whether later work stands in the way, rather than a limit of history. A conflict stops the undo of a run.
    pub fn is_conflict(&self) -> bool {
        !matches!(
            self,
            Self::NoCopyOfPresent(_)
                | Self::NoCopyOfPast(_)
                | Self::WholeStore
                | Self::Damaged
                | Self::Holds(_)
                | Self::FolderLocked
                | Self::Failed(_)
        )
    }
}
