//! A store of each format, written once and committed. Every later version must read them: never write one anew.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::json;

use crate::support::{Client, Scene};

fn fixture(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/history-format-{format}"))
}

/// Gives the scene and its store's folder.
fn scene_with_store(format: u32) -> (Scene, PathBuf) {
    let scene = Scene::new();
    let store = scene.state.join("history");
    fs::create_dir(&store).unwrap();
    for file in fs::read_dir(fixture(format)).unwrap().map(Result::unwrap) {
        fs::write(store.join(file.file_name()), fs::read(file.path()).unwrap()).unwrap();
    }
    (scene, store)
}

#[test]
fn a_store_of_format_1_is_listed_shown_restored_and_undone() {
    let (scene, store) = scene_with_store(1);
    check_format_1(&scene, &mut scene.serve());
    assert_eq!(fs::read(store.join("format")).unwrap(), b"2\n");
}

/// The state that a kill leaves between the migration's two renames.
#[test]
fn a_journal_of_format_1_is_migrated_whatever_the_format_file_says() {
    let (scene, store) = scene_with_store(1);
    fs::write(store.join("format"), "2\n").unwrap();
    fs::write(store.join(".mcp-tmp-0123456789abcdef"), "half a journal").unwrap();
    check_format_1(&scene, &mut scene.serve());
    assert!(!fs::read(store.join("journal")).unwrap().starts_with(b"\xffHJ"));
    assert!(!store.join(".mcp-tmp-0123456789abcdef").exists());
}

#[test]
fn no_kill_during_the_migration_loses_anything() {
    let (mut random, mut window, mut kills) = (fastrand::Rng::with_seed(3), Duration::from_millis(10), 0);
    for round in 0.. {
        if kills == 20 {
            break;
        }
        assert!(round < 400, "only {kills} kills landed inside the call");
        let (scene, store) = scene_with_store(1);
        let mut client = scene.serve();
        let call = client.start("list_state_snapshots", json!({}));
        std::thread::sleep(window.mul_f64(random.f64()));
        let is_answered = client.kill().iter().any(|message| message["id"] == call);
        window = window.mul_f64(if is_answered { 0.8 } else { 1.15 });
        kills += usize::from(!is_answered);
        // Version 1 would take a new journal for an empty one, and remove the packs.
        if fs::read(store.join("format")).unwrap() == b"1\n" {
            assert_eq!(fs::read(store.join("journal")).unwrap(), fs::read(fixture(1).join("journal")).unwrap());
        }
        check_format_1(&scene, &mut scene.serve());
    }
}

#[test]
fn the_command_of_a_killed_server_of_format_1_can_be_undone() {
    let (scene, store) = scene_with_store(1);
    let open_journal = fs::File::open(store.join("journal")).unwrap();
    fs::create_dir(store.join("running")).unwrap();
    let announced = store.join("running/0000000000000007");
    fs::write(&announced, b"\x07\x08run_bash\x07make it\x00").unwrap();
    scene.put("made", "by that command");
    let mut client = scene.serve();
    let id = client.call("show_changes", json!({})).ok().says("make it (interrupted").id("change");
    assert_ne!(open_journal.metadata().unwrap().ino(), store.join("journal").metadata().unwrap().ino());
    assert!(
        fs::read(store.join("pack-000001")).unwrap().starts_with(&fs::read(fixture(1).join("pack-000001")).unwrap())
    );
    fs::remove_file(announced).unwrap_err();
    client.call("undo_change", json!({"change_id": id, "paths": ["made"]})).ok();
    assert!(!scene.has("made"));
}

fn check_format_1(scene: &Scene, client: &mut Client) {
    let snapshots = client.call("list_state_snapshots", json!({})).ok().says("  the start  5 files, 106.4 KiB");
    let snapshot = snapshots.says("not covered: big.bin (larger than").omits("deleted again").id("snap");
    let listing = client.call("show_changes", json!({})).ok().says("undo_change: change-").says("(undone)");
    listing.says("made from outside").says("while job-").says("not recoverable: .git").says("run_bash: rm -r .git bin");
    let edits = client.call("show_changes", json!({"paths": ["numbers.txt"]})).text;
    let edit = edits.lines().find(|line| line.contains("search_and_replace")).unwrap().split(' ').next().unwrap();
    client.call("show_changes", json!({"id": edit})).ok().says(" 19998\n-19999\n+the last but one\n 20000");

    client.call("restore_state_snapshot", json!({"snapshot_id": snapshot})).ok().says("big.bin (it was not covered");
    scene.holds("numbers.txt", (1..=20000).map(|number| format!("{number}\n")).collect::<String>());
    scene.holds("猫.txt", "a\r\nb");
    scene.holds("bin/run", b"\0\xff");
    scene.holds("link", b"\0\xff");
    assert!(scene.root.join("empty").is_dir() && scene.root.join("link").is_symlink());
    let secret = scene.root.join(".env").metadata().unwrap();
    assert_eq!((secret.mode(), secret.mtime(), secret.mtime_nsec()), (0o100_600, 1_000_000_000, 123));
    client.call("undo_change", json!({})).ok();
    assert!(!scene.has("numbers.txt"));
}

#[test]
fn a_store_of_format_2_is_listed_restored_and_undone() {
    let (scene, _) = scene_with_store(2);
    let mut client = scene.serve();
    let snapshot = client.call("list_state_snapshots", json!({})).ok().says("  the start  2 files").id("snap");
    let listing = client.call("show_changes", json!({})).ok().says("1 moved: app -> backend").says("made from outside");
    listing.says("search_and_replace: numbers.txt").says("run_bash: git branch work");

    client.call("restore_state_snapshot", json!({"snapshot_id": snapshot})).ok();
    scene.holds("numbers.txt", (1..=20000).map(|number| format!("{number}\n")).collect::<String>());
    scene.holds("app/猫.txt", "a\r\nb");
    scene.holds(".git/HEAD", "ref: refs/heads/main\n");
    client.call("undo_change", json!({})).ok();
    assert!(!scene.has("numbers.txt"));
}

#[test]
fn a_store_of_format_3_is_undone_with_its_key() {
    let (scene, store) = scene_with_store(3);
    fs::rename(store.join("seal.key"), scene.state.join("seal.key")).unwrap();
    let mut client = scene.serve();
    let snapshot = client.call("list_state_snapshots", json!({})).ok().says("  the start  2 files").id("snap");
    client.call("show_changes", json!({})).ok().says("run_bash: rm .env");
    client.call("restore_state_snapshot", json!({"snapshot_id": snapshot})).ok();
    scene.holds(".env", "API_TOKEN=dummy-4f9a1c77e2b0\n");
    scene.holds("numbers.txt", (1..=20000).map(|number| format!("{number}\n")).collect::<String>());
}

#[test]
fn no_kill_while_a_store_is_sealed_loses_anything() {
    let (mut random, mut window, mut kills) = (fastrand::Rng::with_seed(3), Duration::from_millis(20), 0);
    for round in 0.. {
        if kills == 8 {
            break;
        }
        assert!(round < 160, "only {kills} kills landed inside the call");
        let (scene, store) = scene_with_store(1);
        fs::write(scene.state.join("seal.key"), [7; 32]).unwrap();
        let mut client = scene.serve();
        let call = client.start("list_state_snapshots", json!({}));
        std::thread::sleep(window.mul_f64(random.f64()));
        let is_answered = client.kill().iter().any(|message| message["id"] == call);
        window = window.mul_f64(if is_answered { 0.8 } else { 1.5 });
        kills += usize::from(!is_answered);
        check_format_1(&scene, &mut scene.serve());
        assert_eq!(fs::read(store.join("format")).unwrap(), b"3\n");
        assert!(!store.join("pack-000001").exists() && fs::read(store.join("journal")).unwrap().starts_with(b"\xffH3"));
    }
}
