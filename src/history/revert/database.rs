//! An SQLite database and its log are valid only as a pair, so they go back together or not at all.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    os::unix::fs::FileExt,
};

use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::plan::RevertPlan;
use crate::{
    fs::Dir,
    history::{
        error::Result,
        model::{index::Index, moves::Move},
        run::{
            SkipReason,
            moves::MovePlan,
            range::{Attribution, ChangeRange},
            rewind::{LoadedRange, RunRewind},
        },
        selection::PathSelection,
        session::Session,
        store::unless_damaged,
    },
    tree::{Entry, RelPath},
};

/// What SQLite adds to a database's name. The last is an index of the first, and is made again when it is stale.
const SIDE_FILES: [&str; 3] = ["-wal", "-journal", "-shm"];

/// What an SQLite database starts with. Its size is a multiple of the smallest page.
const HEADER: &[u8; 16] = b"SQLite format 3\0";
const MIN_PAGE_BYTES: u64 = 512;

/// Adds to `selection` the side files of its databases that `range` took away. Nothing on the disk would show them missing.
pub fn select_vanished_side_files(selection: &mut PathSelection, range: &LoadedRange, index: &Index) {
    let named: Vec<RelPath> = selection.paths().filter(|path| !path.is_root()).cloned().collect();
    let sides = named.iter().flat_map(|database| files_of(database).skip(1));
    sides.filter(|side| index.get(side).is_none() && range.touches(side)).for_each(|side| selection.add(&side));
}

/// A database that moves back takes along the side files that it has got since.
pub fn carry_side_files(rewind: &mut RunRewind, index: &Index) {
    let is_file = |path: &RelPath| matches!(index.state(path), Some(Entry::File { .. }));
    for Move { from: present, to: old } in rewind.moves.net_moves().into_iter().filter(|each| is_file(&each.from)) {
        for (side, old_side) in files_of(&present).zip(files_of(&old)).skip(1).filter(|(side, _)| is_file(side)) {
            if rewind.moves.future_path(&side) == side && !rewind.tracks.contains_key(&side) {
                rewind.moves.reverse(index, &Move { from: old_side, to: side });
            }
        }
    }
}

/// Whether `path` belongs to a database that a program has open with a log.
pub fn is_in_use(root: &Dir, path: &RelPath) -> bool {
    let database = database_of(path);
    let opened = database.open_parent(root).and_then(|dir| dir.open_file(database.name()));
    opened.is_ok_and(|(file, _)| has_record_lock(&file) && has_header(&file))
}

fn has_header(file: &File) -> bool {
    let mut start = [0; HEADER.len()];
    file.read_exact_at(&mut start, 0).is_ok() && start == *HEADER
}

/// Takes a database's files out of `plan` if one of them must stay, or a program has one open.
///
/// One must stay if it is left, or if a change of `range` that is not taken back touched it after one that is.
pub fn keep_databases_whole(
    session: &mut Session,
    plan: &mut RevertPlan,
    range: Option<&ChangeRange>,
    selection: &PathSelection,
) -> Result<()> {
    let index = &session.store.index;
    let is_known =
        |path: &RelPath| plan.step(path).is_some() || matches!(plan.moves.state(index, path), Some(Entry::File { .. }));
    let is_lone_database = |path: &RelPath| {
        let has_whole_pages = |state: &Entry| state.size() > 0 && state.size().is_multiple_of(MIN_PAGE_BYTES);
        let present = plan.moves.present_path(path).filter(|present| index.state(present).is_some_and(has_whole_pages));
        let opened = present.and_then(|path| path.open_parent(session.copy.root()).ok()?.open_file(path.name()).ok());
        opened.is_some_and(|(file, _)| has_header(&file))
    };
    let changing = plan.steps.iter().filter(|step| step.is_change() && !step.states().any(Entry::is_folder));
    let names: BTreeSet<_> = changing.map(|step| database_of(&step.path)).collect();
    let databases: Vec<Vec<RelPath>> = (names.iter().filter(|name| is_known(name) || plan.left.contains_key(*name)))
        .map(|name| {
            files_of(name).filter(|file| file == name || is_known(file) || plan.left.contains_key(file)).collect()
        })
        .filter(|files: &Vec<_>| files.len() > 1 || files.first().is_some_and(is_lone_database))
        .collect();
    if databases.is_empty() {
        return Ok(());
    }
    let changed_by_others = match range {
        Some(range) => changed_by_others(session, range, &databases, &plan.moves)?,
        None => BTreeMap::new(),
    };
    for files in databases {
        let is_open = |path: &RelPath| {
            let opened = path.open_parent(session.copy.root()).and_then(|dir| Ok((dir.open_file(path.name())?.0, dir)));
            opened.is_ok_and(|(file, dir)| dir.is_open_for_writing(&file) || has_record_lock(&file))
        };
        let must_stay = |file: &&RelPath| {
            !file.bytes().ends_with(b"-shm") && (plan.left.contains_key(*file) || !selection.holds(file))
        };
        let reason = if files.iter().filter_map(|file| plan.moves.present_path(file)).any(|path| is_open(&path)) {
            SkipReason::DatabaseOpen
        } else if let Some(file) = files.iter().find(must_stay).or(changed_by_others.get(&files[0])) {
            SkipReason::GoesWith(file.clone())
        } else {
            continue;
        };
        let planned: Vec<_> = files.into_iter().filter(|file| plan.step(file).is_some()).collect();
        planned.iter().for_each(|file| plan.leave_planned(file, reason.clone()));
    }
    Ok(())
}

/// By database, a file of it that stays changed although an earlier change to the database is taken back.
fn changed_by_others(
    session: &mut Session,
    range: &ChangeRange,
    databases: &[Vec<RelPath>],
    moves: &MovePlan,
) -> Result<BTreeMap<RelPath, RelPath>> {
    let (mut taken_back, mut found) = (BTreeSet::new(), BTreeMap::new());
    for (change, attribution) in range.0.iter().filter(|(_, attribution)| *attribution != Attribution::Cancelled) {
        let diffs = unless_damaged(session.store.diffs(change))?.unwrap_or_default();
        for files in databases {
            let is_changed = |file: &&RelPath| {
                let mut names = std::iter::once((*file).clone()).chain(moves.present_path(file));
                !file.bytes().ends_with(b"-shm")
                    && names.any(|name| diffs.binary_search_by(|diff| diff.path.cmp(&name)).is_ok())
            };
            match files.iter().find(is_changed) {
                Some(_) if *attribution == Attribution::Call => {
                    taken_back.insert(&files[0]);
                }
                Some(file) if taken_back.contains(&files[0]) => {
                    found.insert(files[0].clone(), file.clone());
                }
                _ => {}
            }
        }
    }
    Ok(found)
}

/// SQLite holds such a lock for as long as a connection with a log is open.
fn has_record_lock(file: &File) -> bool {
    fcntl_getlk(file, &Flock::from(FlockType::WriteLock)).is_ok_and(|holder| holder.is_some())
}

/// The database whose side file `path` would be, or else `path` itself.
fn database_of(path: &RelPath) -> RelPath {
    let stem = SIDE_FILES.iter().find_map(|suffix| path.split().1.strip_suffix(suffix.as_bytes()));
    match stem.filter(|stem| !stem.is_empty()).zip(path.parent()) {
        Some((stem, folder)) => folder.join(stem),
        None => path.clone(),
    }
}

/// The database first.
fn files_of(database: &RelPath) -> impl Iterator<Item = RelPath> {
    let folder = database.parent().unwrap_or_default();
    std::iter::once("")
        .chain(SIDE_FILES)
        .map(move |suffix| folder.join(&[database.split().1, suffix.as_bytes()].concat()))
}
