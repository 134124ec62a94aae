//! One entry through some changes. Other people's edits need no record: they are whatever lies between one of the
//! changes and the next, or the present.

use super::{
    skip::SkipReason,
    version::{MergedVersion, PathVersion, merge_versions},
};
use crate::{
    history::{error::Result, model::entry::share_copies, store::Objects},
    text::{lines::are_too_many_to_compare, merge::follow_lines},
    tree::{Entry, RelPath, differ},
};

/// What an entry would be without the changes, as far as that is known without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate<'a> {
    Exactly(Option<&'a Entry>),
    /// Somebody else has changed it too.
    Merged,
}

/// What the changes did to one entry.
#[derive(Debug, Clone, Default)]
pub struct PathTrack {
    /// Where it is now.
    pub present_path: RelPath,
    pub present: Option<Entry>,
    /// Whether it is one end of a move that goes back as a copy. The two ends are undone together.
    pub is_copied: bool,
    /// Each state before and after, oldest first. Between two of these, somebody else changed the path.
    steps: Vec<(Option<Entry>, Option<Entry>)>,
}

impl PathTrack {
    /// What the path held before the first of the changes.
    pub fn start(&self) -> Option<&Entry> {
        self.steps.first()?.0.as_ref()
    }

    pub(super) fn is_changed(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Whether the changes made it.
    pub(super) fn is_new(&self) -> bool {
        self.is_changed() && self.start().is_none()
    }

    pub(super) fn fate(&self) -> Fate<'_> {
        if !self.is_changed() {
            return Fate::Exactly(self.present.as_ref());
        }
        let mut by_others = self.gaps().filter(|(after, next)| differ(*after, *next));
        if by_others.any(|(_, next)| next.is_some() || self.start().is_some()) {
            Fate::Merged
        } else {
            Fate::Exactly(self.start())
        }
    }

    /// With a step that changes nothing, if it has none.
    pub(super) fn or_unchanged(mut self) -> Self {
        if !self.is_changed() {
            self.steps.push((self.present.clone(), self.present.clone()));
        }
        self
    }

    /// A track that removes what this one has now.
    pub(super) fn removal(&self) -> Self {
        Self { steps: vec![(None, self.present.clone())], ..self.clone() }
    }

    /// What each change left, with what the next one found or what is there now.
    fn gaps(&self) -> impl Iterator<Item = (Option<&Entry>, Option<&Entry>)> {
        let next_states = self.steps.iter().skip(1).map(|(before, _)| before).chain([&self.present]);
        self.steps.iter().zip(next_states).map(|((_, after), next)| (after.as_ref(), next.as_ref()))
    }

    pub(super) fn ends_deleted(&self) -> bool {
        self.steps.last().is_some_and(|(_, after)| after.is_none())
    }

    pub(super) fn push(&mut self, mut before: Option<Entry>, after: Option<Entry>) {
        if let Some((earlier, _)) = self.steps.last_mut() {
            share_copies(earlier.iter_mut().chain(&mut before));
        }
        // Beneath a folder that gained a marker, nobody knows what the change left.
        let after = after.filter(|state| !matches!(state, Entry::Skipped(_)));
        match self.steps.last_mut() {
            Some((_, last)) if !differ(last.as_ref(), before.as_ref()) => *last = after,
            _ => self.steps.push((before, after)),
        }
    }

    /// What the path would hold now without the changes, or why that cannot be told.
    pub fn without_changes(&self, objects: &mut Objects) -> Result<Result<PathVersion, SkipReason>> {
        let (present, mut wanted) = (PathVersion::stored(self.present.as_ref()), PathVersion::stored(self.start()));
        for (after, next) in self.gaps() {
            let (after, next) = (PathVersion::stored(after), PathVersion::stored(next));
            let MergedVersion { version, conflict } = merge_versions(objects, [&after, &next, &wanted])?;
            match conflict {
                None => wanted = version,
                Some(_) if self.is_back_at_start() => return Ok(Ok(present)),
                // The changes made it and deleted it, but what they deleted held somebody else's work.
                Some(_) if self.start().is_none() && self.present.is_none() => {
                    return Ok(Ok(PathVersion::stored(self.steps.last().and_then(|(before, _)| before.as_ref()))));
                }
                Some(SkipReason::SameLines(lines)) if next.differs_from(&present) => {
                    return Ok(Err(match (next.read(objects)?, present.read(objects)?) {
                        (Ok(then), Ok(now)) if !are_too_many_to_compare(&now) => {
                            SkipReason::SameLines(follow_lines(&then, &now, &lines))
                        }
                        _ => SkipReason::ChangedSince,
                    }));
                }
                Some(reason) => return Ok(Err(reason)),
            }
        }
        Ok(Ok(wanted))
    }

    /// Whether nothing is left of what happened in between. That does not hold where a change has wiped out somebody
    /// else's edit, as `git checkout FILE` does.
    fn is_back_at_start(&self) -> bool {
        let is_left_by_others = self.steps.last().is_some_and(|(_, last)| differ(last.as_ref(), self.present.as_ref()));
        !differ(self.present.as_ref(), self.start()) && is_left_by_others
    }

    /// What the path would hold had the changes been the only ones.
    pub fn with_changes_alone(&self, objects: &mut Objects) -> Result<PathVersion> {
        self.steps.iter().try_fold(PathVersion::stored(self.start()), |so_far, (before, after)| {
            let (before, after) = (PathVersion::stored(before.as_ref()), PathVersion::stored(after.as_ref()));
            Ok(merge_versions(objects, [&before, &so_far, &after])?.version)
        })
    }
}
