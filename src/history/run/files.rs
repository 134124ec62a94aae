//! A diff as a reader sees it: one entry for each file, whose bytes are read when they are needed.

use std::collections::{HashSet, VecDeque};

use super::{
    merged::{MergeBudget, MergedText},
    rewind::RunRewind,
    version::PathVersion,
};
use crate::{
    history::{
        error::Result,
        model::{
            moves::{Move, MoveMap, besides_moves},
            summary::visible_diffs,
        },
        selection::PathSelection,
        session::History,
        store::{Objects, Store, unless_damaged},
    },
    tree::{Diff, DiffKind, Entry, RelPath, differ},
};

/// How much [`History::read_files`] reads under one turn of the store's lock.
const MAX_BATCH_BYTES: u64 = 2 << 20;

#[derive(Debug, Clone)]
pub struct FileDiff {
    /// The old path if it was deleted, else the new one.
    pub path: RelPath,
    pub moved_from: Option<RelPath>,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    /// Somebody else changed the same lines. It is shown as the calls left it, and an undo would leave it.
    pub overlaps: bool,
    /// The bytes before and after, where they come from a merge.
    unstored: [Option<MergedText>; 2],
}

/// One side of a [`FileDiff`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FileContent {
    /// Nothing is there, or a folder or a link.
    None,
    Bytes(Vec<u8>),
    TooLarge,
    NoCopy,
    Damaged,
}

impl FileDiff {
    pub fn kind(&self) -> DiffKind {
        match (&self.before, &self.after) {
            (None, _) => DiffKind::Added,
            (_, None) => DiffKind::Deleted,
            _ => DiffKind::Modified,
        }
    }

    pub fn is_only_moved(&self) -> bool {
        !differ(self.before.as_ref(), self.after.as_ref())
    }

    pub fn states(&self) -> impl Iterator<Item = &Entry> {
        self.before.iter().chain(&self.after)
    }

    pub(in crate::history) fn new(Diff { path, before, after }: Diff, old_path: Option<RelPath>) -> Self {
        let mut file = Self { path, moved_from: None, before, after, overlaps: false, unstored: [None, None] };
        match (old_path.filter(|old| *old != file.path), file.kind()) {
            (Some(old), DiffKind::Deleted) => file.path = old,
            (old, DiffKind::Modified) => file.moved_from = old,
            _ => {}
        }
        file
    }

    /// The files of one change, or of the difference from a snapshot, in path order.
    pub(in crate::history) fn of_diffs(diffs: &[Diff], moves: &[Move], selection: &PathSelection) -> Vec<Self> {
        let (old_paths, rest) = (MoveMap::backward(moves), besides_moves(diffs, moves));
        let mut files: Vec<_> =
            visible_diffs(&rest).map(|(_, diff)| Self::new(diff.clone(), old_paths.follow(&diff.path))).collect();
        for Diff { path, after, .. } in diffs {
            if let (Some(old), Some(state)) = (old_paths.follow(path), after)
                && rest.binary_search_by(|diff| diff.path.cmp(path)).is_err()
            {
                files.extend(Self::only_moved(old, path.clone(), state));
            }
        }
        Self::select(files, selection)
    }

    /// The files of a run, in path order, and the plain diffs that they come from.
    pub(in crate::history) fn of_rewind(
        store: &mut Store,
        rewind: &RunRewind,
        selection: &PathSelection,
    ) -> Result<(Vec<Self>, Vec<Diff>)> {
        let (mut diffs, mut files, mut budget) = (Vec::new(), Vec::new(), MergeBudget::default());
        for (old_path, track) in &rewind.tracks {
            let present_path = rewind.moves.present_path(old_path);
            let present = PathVersion::stored(present_path.as_ref().and_then(|path| store.index.state(path)));
            let path = present_path.unwrap_or_else(|| old_path.clone());
            if !selection.holds(old_path) && !selection.holds(&path) {
                continue;
            }
            let start = PathVersion::stored(track.start());
            let (before, after, overlaps) = match track.without_changes(&mut store.objects)? {
                _ if matches!(track.present, Some(Entry::Skipped(_))) => (start, present, false),
                Ok(before) => (before, present, false),
                Err(_) => (start, track.with_changes_alone(&mut store.objects)?, true),
            };
            let diff = Diff { path: old_path.clone(), before: before.state, after: after.state };
            if diff.is_change() {
                let again = || Box::new(track.clone());
                let unstored = [
                    before.unstored.map(|bytes| budget.keep(bytes, || MergedText::WithoutChanges(again()))),
                    after.unstored.map(|bytes| budget.keep(bytes, || MergedText::WithChangesAlone(again()))),
                ];
                files.push(Self {
                    overlaps,
                    unstored,
                    ..Self::new(Diff { path, ..diff.clone() }, Some(old_path.clone()))
                });
                diffs.push(diff);
            }
        }
        let visible: HashSet<_> = visible_diffs(&diffs).map(|(_, diff)| &diff.path).collect();
        let files = files.into_iter().zip(&diffs).filter(|(_, diff)| visible.contains(&diff.path));
        let mut files: Vec<_> = files.map(|(file, _)| file).collect();
        let cleared = rewind.cleared.iter().cloned();
        files.extend(cleared.map(|(path, entry)| Self::new(Diff { path, before: None, after: Some(entry) }, None)));
        for Move { from: present_top, to: old_top } in rewind.moves.net_moves() {
            for (path, entry) in store.index.tree(&present_top) {
                let old = path.rebase(&present_top, &old_top).filter(|old| {
                    rewind.moves.present_path(old).as_ref() == Some(&path)
                        && diffs.binary_search_by(|diff| diff.path.cmp(old)).is_err()
                });
                files.extend(old.and_then(|old| Self::only_moved(old, path, &entry.state)));
            }
        }
        Ok((Self::select(files, selection), diffs))
    }

    fn only_moved(old: RelPath, path: RelPath, state: &Entry) -> Option<Self> {
        let diff = || Diff { path, before: Some(state.clone()), after: Some(state.clone()) };
        matches!(state, Entry::File { .. } | Entry::Link { .. }).then(|| Self::new(diff(), Some(old)))
    }

    fn select(mut files: Vec<Self>, selection: &PathSelection) -> Vec<Self> {
        // A folder that was made for a file that moved into it, or was removed after it left, is implied by the move.
        let ends = files.iter().filter_map(|file| Some([file.moved_from.as_ref()?, &file.path])).flatten();
        let implied: HashSet<RelPath> = ends.flat_map(RelPath::ancestors).collect();
        files.retain(|file| {
            file.kind() == DiffKind::Modified || !file.states().all(Entry::is_folder) || !implied.contains(&file.path)
        });
        files.retain(|file| selection.holds(&file.path) || file.moved_from.iter().any(|old| selection.holds(old)));
        files.sort_by(|one, other| one.path.cmp(&other.path));
        files
    }

    fn read(&self, objects: &mut Objects, max_bytes: u64) -> Result<[FileContent; 2]> {
        let mut read = |state: &Option<Entry>, unstored: &Option<MergedText>| -> Result<_> {
            Ok(match (state, unstored) {
                (Some(Entry::File { content: Err(_), .. }), _) => FileContent::NoCopy,
                (Some(Entry::File { size, .. }), _) if *size > max_bytes => FileContent::TooLarge,
                (_, Some(merged)) => unless_damaged(merged.read(objects))?
                    .map_or(FileContent::Damaged, |it| FileContent::Bytes(it.to_vec())),
                (Some(Entry::File { content: Ok(hash), .. }), _) => {
                    unless_damaged(objects.read(*hash))?.map_or(FileContent::Damaged, FileContent::Bytes)
                }
                _ => FileContent::None,
            })
        };
        Ok([read(&self.before, &self.unstored[0])?, read(&self.after, &self.unstored[1])?])
    }
}

impl History {
    /// Each of `files` with its content before and after. The store is locked for a few files at a time, and never
    /// while the caller works. It ends after an error.
    pub fn read_files<'a>(
        &'a self,
        files: impl IntoIterator<Item = &'a FileDiff>,
        max_file_bytes: u64,
    ) -> impl Iterator<Item = Result<(&'a FileDiff, [FileContent; 2])>> {
        let (mut waiting, mut ready) = (Some(files.into_iter().peekable()), VecDeque::new());
        std::iter::from_fn(move || {
            if ready.is_empty()
                && let Some(files) = &mut waiting
            {
                files.peek()?;
                let read = self.wait_for_session(&mut Vec::new(), |session| {
                    let mut bytes = 0;
                    while let Some(file) = files.next_if(|_| bytes < MAX_BATCH_BYTES) {
                        ready.push_back((file, file.read(&mut session.store.objects, max_file_bytes)?));
                        bytes += 1024 + file.states().map(|state| state.size().min(max_file_bytes)).sum::<u64>();
                    }
                    Ok(())
                });
                if let Err(error) = read {
                    waiting = None;
                    ready.clear();
                    return Some(Err(error));
                }
            }
            ready.pop_front().map(Ok)
        })
    }
}
