//! Random file operations, then every earlier state again. `HISTORY_SEEDS=0..1000` tries more than the usual few.

mod moves;
mod runs;
#[cfg(target_os = "linux")]
mod watching;

use std::{
    ffi::OsStr,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    time::UNIX_EPOCH,
};

use fastrand::Rng;

use super::*;

/// Few, so that operations meet. macOS refuses names that are not UTF-8, and the operation then does nothing.
const NAMES: [&[u8]; 7] = [b"a", b"b", b"a.txt", b"a b\n", b"\xff\xfe", "猫".as_bytes(), b".env"];

fn random_path(random: &mut Rng, root: &Path) -> PathBuf {
    let mut path = root.to_owned();
    for _ in 0..random.usize(1..=3) {
        // Never through a link, which may lead anywhere.
        if !path.is_symlink() {
            path.push(OsStr::from_bytes(NAMES[random.usize(..NAMES.len())]));
        }
    }
    path
}

fn vacate(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn operate(random: &mut Rng, root: &Path) -> io::Result<()> {
    let existing: Vec<_> = picture(root).into_keys().skip(1).map(|path| root.join(path)).collect();
    let fresh = random_path(random, root);
    let path = random.choice(existing).filter(|_| random.u8(..3) > 0).unwrap_or_else(|| random_path(random, root));
    let content = noise(random.u64(..4), [0, 5, 5, 300, 150_000][random.usize(..5)]);
    path.parent().map(fs::create_dir_all).transpose()?;
    match random.u8(..10) {
        0 => vacate(&path),
        1 => fs::rename(&path, fresh),
        2 => vacate(&path).and_then(|()| fs::create_dir(&path)),
        3 => vacate(&path).and_then(|()| fs::write(&path, content)),
        4 => vacate(&path).and_then(|()| symlink(["a", "../b", "nowhere", "."][random.usize(..4)], &path)),
        _ if path.is_symlink() => Ok(()),
        5 if path.is_dir() => {
            fs::set_permissions(&path, PermissionsExt::from_mode([0o700, 0o555, 0o1777][random.usize(..3)]))
        }
        5 => fs::set_permissions(&path, PermissionsExt::from_mode([0o400, 0o600, 0o755, 0o666][random.usize(..4)])),
        6 => fs::File::open(&path)?.set_modified(UNIX_EPOCH + Duration::from_nanos(random.u64(..1 << 60))),
        _ => fs::write(&path, content),
    }
}

fn without_times(mut picture: Picture) -> Picture {
    picture.values_mut().for_each(|entry| entry.2 = (0, 0));
    picture
}

#[track_caller]
fn assert_same(found: &Picture, wanted: &Picture, context: &str) {
    let truncate_bytes = |picture: &Picture, path| {
        picture.get(path).map(|(mode, content, time)| (format!("{mode:o}"), content.len(), *time))
    };
    if let Some(path) = found.keys().chain(wanted.keys()).find(|path| found.get(*path) != wanted.get(*path)) {
        panic!("{context}: {path:?} is {:?}, not {:?}", truncate_bytes(found, path), truncate_bytes(wanted, path));
    }
}

fn seeds() -> std::ops::Range<u64> {
    let range = std::env::var("HISTORY_SEEDS").unwrap_or_else(|_| "0..16".into());
    let (first, end) = range.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

fn run(seed: u64) {
    let (project, mut random) = (Project::new(), Rng::with_seed(seed));
    // Two servers share the store, one watching and one scanning. Now and then the first starts again.
    let mut servers = [project.history(&[]), project.history(&[("MCP_MAX_WATCHES", "0")])];
    let (mut snapshots, mut before_changes) = (Vec::new(), Vec::new());
    for _ in 0..10 {
        if random.u8(..5) == 0 {
            servers[0] = project.history(&[]);
        }
        let (history, before) = (&servers[random.usize(..2)], without_times(picture(&project.root)));
        let notes =
            command(history, || (0..random.usize(1..8)).for_each(|_| drop(operate(&mut random, &project.root))));
        let has_changed = before != without_times(picture(&project.root));
        assert_eq!(notes.starts_with("change-"), has_changed, "seed {seed}: {notes}");
        before_changes.extend(has_changed.then_some(before));
        snapshots.push((snapshot(history), picture(&project.root)));
        if random.u8(..4) == 0 {
            history.delete_snapshot(&snapshot(history)).unwrap();
        }
    }
    while let Some(before) = before_changes.pop() {
        let report = undo(&servers[random.usize(..2)], None).unwrap();
        assert_same(&without_times(picture(&project.root)), &before, &format!("seed {seed}: {report}"));
    }
    assert!(matches!(undo(&servers[0], None), Err(HistoryError::NothingToUndo)));
    random.shuffle(&mut snapshots);
    for (id, wanted) in &snapshots {
        (0..random.usize(..3)).for_each(|_| drop(operate(&mut random, &project.root)));
        let (history, before) = (&servers[random.usize(..2)], without_times(picture(&project.root)));
        let report = restore(history, id);
        assert_same(&picture(&project.root), wanted, &format!("seed {seed}: {report}"));
        if before != without_times(wanted.clone()) && random.bool() {
            let report = undo(history, None).unwrap();
            assert_same(&without_times(picture(&project.root)), &before, &format!("seed {seed}: {report}"));
        }
    }
    allow_cleaning_up(&project);
}

/// A folder that is not writable could not be emptied.
fn allow_cleaning_up(project: &Project) {
    for path in picture(&project.root).into_keys().map(|path| project.root.join(path)).filter(|path| !path.is_symlink())
    {
        fs::set_permissions(path, PermissionsExt::from_mode(0o700)).unwrap();
    }
}

#[test]
fn undo_and_restore_reach_every_earlier_state_exactly() {
    seeds().for_each(run);
}
