//! An SQLite database and its log are valid only as a pair, so they go back together or not at all. The same holds for
//! the files of a version control other than git.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    os::unix::fs::FileExt,
    path::PathBuf,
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
            moves::{MovePlan, MoveStep},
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

/// The folders of Jujutsu, Mercurial, Sapling, Subversion, Bazaar, Pijul and Darcs.
const STORES: [&str; 7] = [".jj", ".hg", ".sl", ".svn", ".bzr", ".pijul", "_darcs"];

/// People edit these by hand, and nothing in the store rests on them.
const STORE_SETTINGS: [&str; 3] = [".jj/repo/config.toml", ".hg/hgrc", ".sl/config"];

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
    keep_stores_whole(session, plan, range, selection)?;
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
    let changed_by_others = changed_by_others(session, range, &databases, &plan.moves)?;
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

/// Takes a store out of `plan` if part of it must stay. One that is gone comes back as far as it can.
fn keep_stores_whole(
    session: &mut Session,
    plan: &mut RevertPlan,
    range: Option<&ChangeRange>,
    selection: &PathSelection,
) -> Result<()> {
    let written = plan.steps.iter().filter(|step| step.is_change()).filter_map(|step| store_of(&step.path));
    let moved_in = plan.moves.steps.iter().filter_map(store_around).map(|store| plan.moves.future_path(&store));
    let mut stores: BTreeSet<_> = written.chain(moved_in).collect();
    stores.retain(|store| plan.moves.state(&session.store.index, store).is_some_and(Entry::is_folder));
    let units: Vec<_> = stores.iter().map(|store| vec![store.clone()]).collect();
    let changed_by_others = changed_by_others(session, range, &units, &plan.moves)?;
    for store in stores {
        let is_part = |path: &RelPath| store_of(path).as_ref() == Some(&store);
        let has_left_part = plan.left.keys().any(|path| path.is_within(&store) && !is_store_settings(path));
        if selection.holds(&store) && !has_left_part && !changed_by_others.contains_key(&store) {
            continue;
        }
        let names = [Some(store.clone()), plan.moves.present_path(&store)];
        let mut moves = plan.moves.steps.clone();
        moves.retain(|step| store_around(step).is_none_or(|around| !names.contains(&Some(around))));
        plan.moves = MovePlan::of_steps(&moves);
        plan.steps.retain(|step| !is_part(&step.path));
        plan.merged.retain(|path, _| !is_part(path));
        plan.left.retain(|path, _| !is_part(path));
        for folder in store.ancestors() {
            if plan.step(&folder).is_some_and(|step| !step.after.as_ref().is_some_and(Entry::is_folder)) {
                plan.leave_planned(&folder, SkipReason::Holds(store.clone()));
            }
        }
        plan.left.insert(store, SkipReason::WholeStore);
    }
    Ok(())
}

/// The store that `path` is, or is a part of.
fn store_of(path: &RelPath) -> Option<RelPath> {
    let names = || path.as_path().iter();
    let depth = names().position(|name| STORES.iter().any(|store| name == *store))?;
    if is_store_settings(path) {
        return None;
    }
    Some(RelPath::from(names().take(depth + 1).collect::<PathBuf>().as_path()))
}

fn is_store_settings(path: &RelPath) -> bool {
    STORE_SETTINGS.iter().any(|name| path.as_path().ends_with(name))
}

/// The store that `step` stays inside of.
fn store_around(step: &MoveStep) -> Option<RelPath> {
    let (from, to) = match step {
        MoveStep::Remove(path, _) | MoveStep::MakeFolder(path) => (path, path),
        MoveStep::Rename(Move { from, to }) => (from, to),
    };
    store_of(from).filter(|store| store != from && to.is_within(store))
}

/// By the first path of each of `units`, a path of it at or beneath which something stays changed, although an earlier
/// change to the unit is taken back. What was changed and then changed back does not count.
fn changed_by_others(
    session: &mut Session,
    range: Option<&ChangeRange>,
    units: &[Vec<RelPath>],
    moves: &MovePlan,
) -> Result<BTreeMap<RelPath, RelPath>> {
    if units.is_empty() {
        return Ok(BTreeMap::new());
    }
    let Some(range) = range else { return Ok(BTreeMap::new()) };
    let (mut taken_back, mut net) = (BTreeSet::new(), BTreeMap::new());
    for (change, attribution) in range.0.iter().filter(|(_, attribution)| *attribution != Attribution::Cancelled) {
        let diffs = unless_damaged(session.store.diffs(change))?.unwrap_or_default();
        let members = units.iter().flat_map(|unit| unit.iter().map(move |member| (&unit[0], member)));
        for (unit, member) in members.filter(|(_, member)| !member.bytes().ends_with(b"-shm")) {
            for name in std::iter::once(member.clone()).chain(moves.present_path(member)) {
                let from_name = &diffs[diffs.partition_point(|diff| diff.path < name)..];
                for diff in from_name.iter().take_while(|diff| diff.path.is_within(&name)) {
                    if *attribution == Attribution::Call {
                        taken_back.insert(unit);
                    } else if taken_back.contains(unit) {
                        let so_far = net.entry((unit, member, diff.path.clone())).or_insert_with(|| diff.clone());
                        so_far.after.clone_from(&diff.after);
                    }
                }
            }
        }
    }
    let standing = net.into_iter().rev().filter(|(_, diff)| diff.is_change());
    Ok(standing.map(|((unit, member, _), _)| (unit.clone(), member.clone())).collect())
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
