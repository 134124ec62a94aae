//! The results of merges, from a plan until they are written or shown. Only so many stay in memory.

use std::sync::Arc;

use super::track::PathTrack;
use crate::history::{
    error::{HistoryError, Result},
    store::Objects,
};

const MAX_KEPT_BYTES: usize = 32 << 20;

#[derive(Debug, Clone)]
pub enum MergedText {
    Kept(Arc<[u8]>),
    /// To be merged again, by [`PathTrack::without_changes`].
    WithoutChanges(Box<PathTrack>),
    /// The same, by [`PathTrack::with_changes_alone`].
    WithChangesAlone(Box<PathTrack>),
}

impl MergedText {
    pub fn read(&self, objects: &mut Objects) -> Result<Arc<[u8]>> {
        let bytes = match self {
            Self::Kept(bytes) => Some(Arc::clone(bytes)),
            Self::WithoutChanges(track) => track.without_changes(objects)?.ok().and_then(|version| version.unstored),
            Self::WithChangesAlone(track) => track.with_changes_alone(objects)?.unstored,
        };
        bytes.ok_or(HistoryError::Damaged)
    }
}

/// Counts the bytes that one plan or diff keeps.
#[derive(Default)]
pub struct MergeBudget(usize);

impl MergeBudget {
    /// Keeps `bytes` if there is room, and else the way to get them `again`.
    pub fn keep(&mut self, bytes: Arc<[u8]>, again: impl FnOnce() -> MergedText) -> MergedText {
        if self.0 + bytes.len() > MAX_KEPT_BYTES {
            return again();
        }
        self.0 += bytes.len();
        MergedText::Kept(bytes)
    }
}
