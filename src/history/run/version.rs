//! Three-way merges of what a path holds: its kind, its mode and its text.

use std::sync::Arc;

use super::skip::SkipReason;
use crate::{
    history::{
        error::Result,
        store::{Objects, unless_damaged},
    },
    text::{lines, merge},
    tree::{Entry, Hash, differ},
};

/// A merge holds three versions and its result in memory.
pub const MAX_MERGED_BYTES: u64 = 16 << 20;

/// What a path holds, which may be nothing.
#[derive(Debug, Clone, Default)]
pub struct PathVersion {
    pub state: Option<Entry>,
    /// The content of a file that is not in the store, such as the result of a merge.
    pub unstored: Option<Arc<[u8]>>,
}

pub struct MergedVersion {
    /// Where the two sides conflict, it follows the wanted one.
    pub version: PathVersion,
    pub conflict: Option<SkipReason>,
}

impl PathVersion {
    pub fn stored(state: Option<&Entry>) -> Self {
        Self { state: state.cloned(), unstored: None }
    }

    pub fn of_bytes(bytes: Vec<u8>, mode: u32) -> Self {
        let state = Entry::File { mode, mtime: (0, 0), size: bytes.len() as u64, content: Ok(Hash::of(&bytes)) };
        Self { state: Some(state), unstored: Some(bytes.into()) }
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        differ(self.state.as_ref(), other.state.as_ref())
    }

    /// The content of a file that is small enough to merge, or why there is none.
    pub fn read(&self, objects: &mut Objects) -> Result<Result<Arc<[u8]>, SkipReason>> {
        Ok(match (&self.unstored, &self.state) {
            (Some(bytes), _) => Ok(Arc::clone(bytes)),
            (_, Some(Entry::File { size, .. })) if *size > MAX_MERGED_BYTES => Err(SkipReason::TooLargeToMerge),
            (_, Some(Entry::File { content: Ok(hash), .. })) => {
                unless_damaged(objects.read(*hash))?.map(Arc::from).ok_or(SkipReason::Damaged)
            }
            _ => Err(SkipReason::ChangedSince),
        })
    }

    fn with_mode(&self, new_mode: Option<u32>) -> Self {
        match (&self.state, new_mode) {
            (Some(state), Some(mode)) => Self { state: Some(state.clone().with_mode(mode)), ..self.clone() },
            _ => self.clone(),
        }
    }
}

/// Does to `current` what turns `base` into `wanted`.
pub fn merge_versions(objects: &mut Objects, versions: [&PathVersion; 3]) -> Result<MergedVersion> {
    let [base, current, wanted] = versions;
    let clean = |version| Ok(MergedVersion { version, conflict: None });
    let conflict = |reason| Ok(MergedVersion { version: wanted.clone(), conflict: Some(reason) });
    if !base.differs_from(current) {
        return clean(wanted.clone());
    }
    if !base.differs_from(wanted) {
        return clean(current.clone());
    }
    let is_same = |one: &PathVersion, other: &PathVersion| match (&one.state, &other.state) {
        (Some(one), Some(other)) => one.has_same_content(other),
        (one, other) => one.is_none() && other.is_none(),
    };
    let mode = merge::pick(versions.map(|version| version.state.as_ref().and_then(Entry::mode)));
    let all_are = |test: fn(&Entry) -> bool| versions.iter().all(|it| it.state.as_ref().is_some_and(test));
    if is_same(current, wanted) {
        return clean(current.with_mode(mode));
    }
    if is_same(base, current) && base.state.as_ref().is_some_and(Entry::is_folder) {
        return clean(wanted.clone());
    }
    if !all_are(|state| matches!(state, Entry::File { .. })) {
        return conflict(SkipReason::ChangedSince);
    }
    if is_same(base, current) {
        return clean(wanted.with_mode(mode));
    }
    if is_same(base, wanted) {
        return clean(current.with_mode(mode));
    }
    let (base, current, wanted) = match (base.read(objects)?, current.read(objects)?, wanted.read(objects)?) {
        (Ok(base), Ok(current), Ok(wanted)) => (base, current, wanted),
        (Err(reason), _, _) | (_, Err(reason), _) | (_, _, Err(reason)) => return conflict(reason),
    };
    if [&base, &current, &wanted].iter().any(|bytes| lines::are_too_many_to_compare(bytes)) {
        return conflict(SkipReason::TooLargeToMerge);
    }
    let Some(merged) = merge::merge(&base, &current, &wanted) else { return conflict(SkipReason::Binary) };
    Ok(MergedVersion {
        version: PathVersion::of_bytes(merged.bytes, mode.unwrap_or_default()),
        conflict: (!merged.conflicts.is_empty()).then_some(SkipReason::SameLines(merged.conflicts)),
    })
}
