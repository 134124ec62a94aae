//! What the person has committed is no longer part of the run under review, line by line.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::trail::{Step, Trail};
use crate::{
    fs::FileTime,
    history::{
        error::Result,
        model::{
            change::{Change, UndoState},
            git::{GitMoveKind, GitRole},
            moves::{Move, besides_moves},
        },
        run::{
            RunInfo,
            range::{Attribution, ChangeRange},
            rewind::{LoadedChange, LoadedRange},
            version::{PathVersion, merge_versions},
        },
        store::{Objects, Store},
    },
    tree::{Diff, Entry, RelPath, differ},
    workspace::git::{CommitGraph, TreeEntry},
};

/// The new commits of one change of the person's, taken together.
struct PersonsCommit {
    time: FileTime,
    /// Each before and after.
    files: BTreeMap<RelPath, [Option<TreeEntry>; 2]>,
}

/// The changes of calls in `range`. If it `accepts_commits`, that is without what the person has committed, and a
/// change of which nothing is left then counts as theirs.
pub fn load_run(
    store: &mut Store,
    trails: &mut [Trail],
    range: &mut ChangeRange,
    info: &mut RunInfo,
    accepts_commits: bool,
) -> Result<LoadedRange> {
    let mut loaded = LoadedRange::read(store, range, Attribution::Call)?;
    info.is_incomplete |= loaded.is_incomplete;
    if !accepts_commits || loaded.changes.is_empty() {
        return Ok(loaded);
    }
    let mut has_accepted = false;
    for trail in trails {
        for position in 0..trail.steps.len() {
            let (change, whose) = &range.0[trail.steps[position].at];
            if *whose == Attribution::Other
                && stands_as_the_persons(store, change)
                && let Some(commit) = PersonsCommit::find(trail, position, change)
            {
                commit.accept_moves(&mut loaded.changes);
                commit.accept_files(&mut store.objects, &mut trail.graph, &mut loaded.changes)?;
                commit.accept_folders(&mut loaded.changes);
                has_accepted = true;
                let earlier = loaded.changes.iter_mut().filter(|it| it.at < trail.steps[position].at);
                for each in earlier.filter(|it| it.diffs.is_empty() && it.moves.is_empty()) {
                    each.is_taken_back &= !has_only_staged(&range.0[each.at].0);
                }
            }
        }
    }
    if has_accepted {
        let standing: HashSet<_> = loaded.changes.iter().filter(|it| it.is_taken_back).map(|it| it.at).collect();
        for (at, (_, whose)) in range.0.iter_mut().enumerate() {
            if *whose == Attribution::Call && !standing.contains(&at) {
                *whose = Attribution::Other;
            }
        }
        info.changes = range.of(Attribution::Call).count();
    }
    Ok(loaded)
}

fn stands_as_the_persons(store: &Store, change: &Change) -> bool {
    let is_standing = || store.timeline().any(|(it, state)| it.id == change.id && state == UndoState::Standing);
    change.origin.cause.is_none() || (change.origin.is_commit() && is_standing())
}

fn has_only_staged(change: &Change) -> bool {
    change.git_summary.moves.iter().all(|each| each.kind == GitMoveKind::Index)
}

impl PersonsCommit {
    /// `None` if the step checks out no commit that is new.
    fn find(trail: &mut Trail, position: usize, change: &Change) -> Option<Self> {
        let Step { before, after, moves, .. } = &trail.steps[position];
        let tip = after.commit.filter(|tip| Some(*tip) != before.commit)?;
        let is_checked_out =
            |path: &RelPath| after.branch.as_ref().map_or(GitRole::of(path) == GitRole::Head, |it| it == path);
        // A file tool does not look at git, so the change may be recorded after edits that are newer.
        let written = moves.iter().find(|item| is_checked_out(&item.path)).and_then(|item| item.after.as_ref());
        let time = match written {
            Some(file) if file.is_on_disk() => file.mtime,
            _ => (change.time.seconds() + 1, 0),
        };
        let known = trail.known_before(position);
        let new: BTreeMap<_, _> = trail.graph.between(tip, &known).into_iter().map(|it| (it.id, it)).collect();
        let first_parents = std::iter::successors(new.get(&tip), |commit| new.get(commit.parents.first()?));
        let base = first_parents.last()?.parents.first().copied();
        let changes = trail.graph.changes(base, tip).into_iter();
        let files = changes.filter_map(|it| Some((trail.in_workspace(&it.path)?, [it.before, it.after])));
        Some(Self { time, files: files.collect() })
    }

    fn entries_within<'a>(&'a self, top: &'a RelPath) -> impl Iterator<Item = &'a [Option<TreeEntry>; 2]> {
        self.files.range::<RelPath, _>(top..).take_while(|(path, _)| path.is_within(top)).map(|(_, entries)| entries)
    }

    /// A committed move becomes the person's own, which later edits follow.
    fn accept_moves(&self, changes: &mut Vec<LoadedChange>) {
        let is_committed = |Move { from, to }: &mut Move| {
            self.entries_within(from).any(|[_, after]| after.is_none())
                || self.entries_within(to).any(|[before, _]| before.is_none())
        };
        for mut change in std::mem::take(changes) {
            let moves: Vec<_> =
                change.moves.extract_if(.., |each| change.is_taken_back && is_committed(each)).collect();
            if !moves.is_empty() {
                change.diffs = besides_moves(&change.diffs, &moves);
                changes.push(LoadedChange { at: change.at, is_taken_back: false, diffs: Vec::new(), moves });
            }
            changes.push(change);
        }
    }

    fn accept_files(&self, objects: &mut Objects, graph: &mut CommitGraph, changes: &mut [LoadedChange]) -> Result<()> {
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        let diffs = changes.iter_mut().filter(|change| change.is_taken_back).flat_map(|change| &mut change.diffs);
        for Diff { path, before, after } in diffs.filter(|diff| self.files.contains_key(&diff.path)) {
            by_path.entry(&*path).or_default().extend([before, after]);
        }
        for (path, mut states) in by_path {
            let is_newer = |state: &Option<Entry>| state.as_ref().and_then(Entry::mtime) > Some(self.time);
            states.truncate(states.iter().position(|state| is_newer(state)).unwrap_or(states.len()));
            let old: Vec<_> = states.iter().map(|state| (**state).clone()).collect();
            let mode = old.iter().flatten().find_map(Entry::mode).unwrap_or(0o644);
            let versions = self.files[path].map(|entry| version_of(graph, entry, mode));
            let new = match &versions {
                [Some(base), Some(committed)] => with_committed_lines(objects, &old, [base, committed])?,
                _ => None,
            };
            // Where the lines cannot be told apart, all counts as accepted, so that an undo takes nothing of the person's.
            let new = new.unwrap_or_else(|| vec![old.last().cloned().flatten(); old.len()]);
            states.into_iter().zip(new).for_each(|(state, new)| *state = new);
        }
        changes.iter_mut().for_each(|change| change.diffs.retain(Diff::is_change));
        Ok(())
    }

    /// A folder stays with a committed file, and stays away if all that it held is committed as deleted.
    fn accept_folders(&self, changes: &mut [LoadedChange]) {
        let folders: BTreeSet<_> = self.files.keys().flat_map(RelPath::ancestors).collect();
        let diffs = changes.iter().flat_map(|change| &change.diffs).filter(|diff| !folders.contains(&diff.path));
        let still_needed: HashSet<_> = diffs.flat_map(|diff| diff.path.ancestors()).collect();
        for change in changes.iter_mut().filter(|change| change.is_taken_back) {
            change.diffs.retain(|diff| match (&diff.before, &diff.after) {
                _ if !folders.contains(&diff.path) => true,
                (None, Some(Entry::Folder { .. })) => self.entries_within(&diff.path).all(|[_, after]| after.is_none()),
                (Some(Entry::Folder { .. }), None) => still_needed.contains(&diff.path),
                _ => true,
            });
        }
    }
}

/// With `mode`, but for the bits that git knows. `None` if it cannot be read.
fn version_of(graph: &mut CommitGraph, entry: Option<TreeEntry>, mode: u32) -> Option<PathVersion> {
    let Some(entry) = entry else { return Some(PathVersion::default()) };
    let bytes = graph.blob(entry.id)?;
    Some(match entry.mode {
        TreeEntry::LINK => PathVersion::stored(Some(&Entry::Link { mtime: (0, 0), target: bytes.into() })),
        TreeEntry::PROGRAM => PathVersion::of_bytes(bytes, mode | ((mode & 0o444) >> 2)),
        _ => PathVersion::of_bytes(bytes, mode & !0o111),
    })
}

/// `states` are those of one file before and after each change, up to the commit. Gives them as they would be had the
/// committed lines been there from the start. `None` if those conflict with others.
fn with_committed_lines(
    objects: &mut Objects,
    states: &[Option<Entry>],
    [base, committed]: [&PathVersion; 2],
) -> Result<Option<Vec<Option<Entry>>>> {
    let mut new = states.to_vec();
    if let Some(at) = states.iter().position(|state| !differ(state.as_ref(), committed.state.as_ref())) {
        new[..at].fill(states[at].clone());
        return Ok(Some(new));
    }
    let is_same = |one: usize, other: usize| !differ(states[one].as_ref(), states[other].as_ref());
    for at in 0..states.len() {
        let (is_after, later) = (at % 2 == 1, states.len() - 1 - at);
        let is_last = is_after && (later == 0 || (later == 1 && is_same(at, at + 1)));
        // Only the ends of an unbroken row of changes count.
        if at > 0 && !is_last && is_same(at, if is_after { at + 1 } else { at - 1 }) {
            new[at] = new[at - 1].clone();
            continue;
        }
        let state = PathVersion::stored(states[at].as_ref());
        let merged = merge_versions(objects, [base, &state, committed])?;
        if merged.conflict.is_some() {
            // The commit was made from what the last change left, so there the person has reworded the calls' lines.
            if is_last {
                continue;
            }
            return Ok(None);
        }
        if merged.version.differs_from(&state) {
            merged.version.unstored.map(|bytes| objects.put(&bytes, u64::MAX)).transpose()?;
            new[at] = merged.version.state;
        }
    }
    Ok(Some(new))
}
