//! What another program does between the read and the write, one case at a time.
#![allow(clippy::disallowed_methods, reason = "the tests play the other program")]

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use super::*;
use crate::{settings::Settings, workspace::LastLink};

const NAMES: [&str; 2] = ["a", "b"];

/// Changes both files from `old` to `new`, while `meanwhile` changes the second.
/// Gives whether the write was overtaken, and what the files hold.
fn race(is_in_place: bool, new: &str, meanwhile: impl FnOnce(&Path)) -> (bool, [String; 2]) {
    publish_with(is_in_place, new, |prepared, second| {
        meanwhile(second);
        matches!(publish_all(prepared), Err((_, WriteError::Overtaken)))
    })
}

/// As [`race`], by a program that has opened the second file and gets to it only once that has lost its name.
fn race_after_the_swap(meanwhile: impl FnOnce(File)) -> (bool, String) {
    let (is_overtaken, [_, second]) = publish_with(false, "new\n", |mut prepared, second| {
        let opened = File::options().append(true).open(second).unwrap();
        let swap = prepared[1].take_name().unwrap().unwrap();
        meanwhile(opened);
        matches!(prepared[1].look_again(&swap), Err(WriteError::Overtaken))
    });
    (is_overtaken, second)
}

fn publish_with(
    is_in_place: bool,
    new: &str,
    publish: impl FnOnce(Vec<PreparedWrite<'_>>, &Path) -> bool,
) -> (bool, [String; 2]) {
    let base = tempfile::tempdir().unwrap();
    let root = base.path().join("root");
    fs::create_dir(&root).unwrap();
    for name in NAMES {
        fs::write(root.join(name), "old\n").unwrap();
        if is_in_place {
            fs::hard_link(root.join(name), root.join(format!("{name}-twin"))).unwrap();
        }
    }
    let state = base.path().join("state");
    let settings = [("WORKSPACE_ROOT", root.to_str().unwrap()), ("MCP_STATE_DIR", state.to_str().unwrap())];
    let workspace = Workspace::open(&Settings::from_pairs(&settings).unwrap()).unwrap();
    let places = NAMES.map(|name| workspace.resolve(name, LastLink::Follow).unwrap());
    let opened = NAMES.map(|name| workspace.root().open_file(name).unwrap());
    let files = places.iter().zip(&opened).map(|(place, (file, stat))| ExistingFile {
        place,
        file,
        stat,
        content: Some(b"old\n"),
    });
    let writes: Vec<_> = files.map(|old| (old, new.as_bytes())).collect();

    let prepared = workspace.prepare_writes(&writes, &|| false).unwrap();
    let is_overtaken = publish(prepared, &root.join("b"));
    assert_eq!(fs::read_dir(&root).unwrap().count(), if is_in_place { 4 } else { 2 });
    (is_overtaken, NAMES.map(|name| fs::read_to_string(root.join(name)).unwrap()))
}

#[test]
fn appended_bytes_are_carried_over() {
    let append = |path: &Path| File::options().append(true).open(path).unwrap().write_all(b"line\n").unwrap();
    for (is_in_place, new) in [(false, "new\n"), (true, "new\n"), (true, "n\n"), (true, "longer\n")] {
        assert_eq!(race(is_in_place, new, append), (false, [new.to_owned(), format!("{new}line\n")]));
    }
}

#[test]
fn a_write_that_reaches_the_old_file_after_the_swap_is_kept() {
    assert_eq!(race_after_the_swap(|mut file| file.write_all(b"line\n").unwrap()), (false, "new\nline\n".to_owned()));
    assert_eq!(race_after_the_swap(|file| file.set_len(1).unwrap()), (true, "o".to_owned()));
}

#[test]
fn any_other_change_stands_and_the_files_written_before_are_put_back() {
    let chmod = |path: &Path| fs::set_permissions(path, Permissions::from_mode(0o700)).unwrap();
    let copy_keeping_time = |path: &Path| {
        let time = fs::metadata(path).unwrap().modified().unwrap();
        fs::write(path, "own\n").unwrap();
        File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
    };
    let save_by_rename = |path: &Path| {
        fs::write(path.with_extension("new"), "own\n").unwrap();
        fs::rename(path.with_extension("new"), path).unwrap();
    };
    let rewrite_longer = |path: &Path| fs::write(path, "own text\n").unwrap();
    for is_in_place in [false, true] {
        let overtaken = |second: &str| (true, ["old\n".to_owned(), second.to_owned()]);
        assert_eq!(race(is_in_place, "newer\n", chmod), overtaken("old\n"));
        assert_eq!(race(is_in_place, "newer\n", copy_keeping_time), overtaken("own\n"));
        assert_eq!(race(is_in_place, "n\n", save_by_rename), overtaken("own\n"));
        assert_eq!(race(is_in_place, "n\n", rewrite_longer), overtaken("own text\n"));
    }
}
