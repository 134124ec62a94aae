//! Nothing of the person's is destroyed without a copy.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use serde_json::json;

use super::git::{git, host, picture, repository};
use crate::support::{Client, Reply, Scene};

const SMALL_FILES: (&str, &str) = ("MCP_HISTORY_MAX_FILE_BYTES", "1000");
const SMALL_STORE: (&str, &str) = ("MCP_HISTORY_MAX_BYTES", "1000000");

/// Bytes that do not compress.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn undo(client: &mut Client) -> Reply {
    client.call("undo_change", json!({})).ok()
}

#[test]
fn a_large_file_comes_back_however_a_command_destroys_it() {
    for command in [
        "rm big",
        "echo x > big",
        "head -c 5000 /dev/urandom > big",
        "truncate -s 0 big",
        "mv small big",
        "mv big small",
        "mv big moved; rm moved",
        "chmod 600 big; rm big",
        "mv big ~/big",
    ] {
        let scene = Scene::new();
        scene.put("big", noise(1, 5000));
        scene.put("small", "small");
        let mut client = scene.serve_with(&[SMALL_FILES]);
        client.sh(command).done().omits("not covered");
        undo(&mut client);
        assert!(fs::read(scene.root.join("big")).is_ok_and(|found| found == noise(1, 5000)), "{command}");
        scene.holds("small", "small");
    }
}

#[test]
fn a_large_file_comes_back_after_a_file_tool_and_from_a_snapshot() {
    let scene = Scene::new();
    let text = "line\n".repeat(1000);
    scene.put("data/big", &text);
    let mut client = scene.serve_with(&[SMALL_FILES, ("MCP_TOOLSETS", "all")]);
    client.call("write_file", json!({"filepath": "data/big", "content": "new\n", "create_only": false})).ok();
    undo(&mut client);
    scene.holds("data/big", &text);
    client.call("delete_path", json!({"path": "data", "recursive": true})).ok();
    undo(&mut client);
    scene.holds("data/big", &text);
    let scene = Scene::new();
    scene.put("big", &text);
    let mut client = scene.serve_with(&[SMALL_FILES]);
    let snapshot = client.call("create_state_snapshot", json!({})).id("snap");
    client.sh("rm big").done();
    client.call("restore_state_snapshot", json!({"snapshot_id": snapshot})).ok();
    scene.holds("big", &text);
}

#[test]
fn a_first_command_that_deletes_everything_loses_nothing() {
    let scene = repository();
    (0..300).for_each(|number| drop(scene.put(format!("photos/{}/{number}", number % 7), noise(number, 3000))));
    let before = picture(&scene.root);
    let mut client = scene.serve();
    client.sh("rm -rf photos .git").done().says("300 deleted").omits("not covered").omits("uncovered");
    undo(&mut client);
    (0..300).for_each(|number| scene.holds(format!("photos/{}/{number}", number % 7), noise(number, 3000)));
    assert_eq!(picture(&scene.root), before);
}

#[test]
fn what_there_is_no_room_for_is_not_destroyed() {
    let scene = Scene::new();
    (0..15).for_each(|number| drop(scene.put(format!("photos/{number}"), noise(number, 90_000))));
    scene.put("huge", noise(99, 2_000_000));
    let mut client = scene.serve_with(&[SMALL_STORE, ("MCP_TOOLSETS", "all")]);
    client.call("delete_path", json!({"path": "huge"})).refused().says("MCP_HISTORY_MAX_BYTES");
    client.sh("rm -rf photos huge").says("[Exit code: 1]").says("No space left").says("MCP_HISTORY_MAX_BYTES");
    assert!(fs::read_dir(scene.root.join("photos")).unwrap().count() < 10);
    undo(&mut client);
    (0..15).for_each(|number| scene.holds(format!("photos/{number}"), noise(number, 90_000)));
    scene.holds("huge", noise(99, 2_000_000));
}

#[test]
fn a_project_larger_than_the_store_can_still_be_edited() {
    let scene = Scene::new();
    (0..30).for_each(|number| drop(scene.put(number.to_string(), noise(number, 90_000))));
    let mut client = scene.serve_with(&[SMALL_STORE]);
    // It fails, but fills the store with copies made ahead of need.
    client.call("create_state_snapshot", json!({})).refused();
    client.sh("for file in 0 9 19 29; do echo x > $file; done").done().says("4 modified");
    undo(&mut client);
    (0..30).for_each(|number| scene.holds(number.to_string(), noise(number, 90_000)));
}

#[test]
fn a_file_that_a_call_made_can_be_deleted_however_large_it_is() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[SMALL_STORE]);
    client.sh("head -c 2000000 /dev/urandom > output").done();
    client.sh("rm output").done();
}

#[test]
fn objects_that_do_not_fit_keep_their_repository() {
    let scene = repository();
    let mut client = scene.serve_with(&[("MCP_HISTORY_MAX_GIT_BYTES", "1")]);
    let before = picture(&scene.root);
    client.sh("rm -rf .git").says("[Exit code: 1]").says("MCP_HISTORY_MAX_GIT_BYTES");
    undo(&mut client);
    host(&scene.root, "git fsck --strict; git log mine");
    assert_eq!(picture(&scene.root), before);
    git(&mut client, "git commit -qm more");
}

#[test]
fn a_patch_in_a_rebuildable_folder_comes_back() {
    let scene = Scene::new();
    let patched = "web/node_modules/lib/index.js";
    scene.put(patched, "patched\n");
    scene.put("web/node_modules/lib/other.js", "other\n");
    let mut client = scene.serve();
    client.edit(patched, "patched", "edited").ok().says("1 modified");
    undo(&mut client);
    for command in
        [format!("sed -i s/patched/x/ {patched}"), format!("rm {patched}"), "rm -r web/node_modules/lib".into()]
    {
        scene.holds(patched, "patched\n");
        client.sh(&command).done().says(patched);
        undo(&mut client);
    }
    scene.holds("web/node_modules/lib/other.js", "other\n");
    client.sh(&format!("echo x > {patched}")).done();
    client.sh("mv web app").done().says("1 moved").omits("deleted");
    client.close();
    scene.serve().call("undo_change", json!({"since": "review"})).ok();
    scene.holds(patched, "patched\n");
}

#[test]
fn a_build_and_a_whole_deletion_copy_nothing_and_are_named_in_the_review() {
    let scene = Scene::new();
    scene.put("target/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n");
    scene.put("target/app", noise(1, 2_000_000));
    scene.put("node_modules/big", noise(2, 2_000_000));
    scene.put("Makefile", "all:\n\techo built > target/app\n");
    let mut client = scene.serve_with(&[SMALL_STORE]);
    client.sh("make").done().omits("change-");
    client.sh("rm -rf node_modules").done();
    let review = client.call("show_changes", json!({"since": "review"})).ok();
    review.says("target").says("node_modules").says("rebuildable");
}

#[test]
fn a_restore_dates_sources_from_now_where_a_build_may_stay() {
    for has_build in [true, false] {
        let scene = Scene::new();
        let time = |name: &str| fs::metadata(scene.root.join(name)).unwrap().modified().unwrap();
        for (name, age) in [("older", 600), ("newer", 300), ("same", 900)] {
            let file = fs::File::open(scene.put(name, "good")).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        scene.put("target/CACHEDIR.TAG", "");
        let (mut client, old_times) = (scene.serve(), ["older", "newer", "same"].map(time));
        let snapshot = client.call("create_state_snapshot", json!({})).id("snap");
        client.sh("echo bad | tee newer older").done();
        if has_build {
            client.sh("sleep 0.02; cp older target/built").done();
        }
        let built = time("older");
        client.call("restore_state_snapshot", json!({"snapshot_id": snapshot})).ok();
        let [older, newer, same] = ["older", "newer", "same"].map(time);
        if has_build {
            assert!(built < older && older < newer && same == old_times[2]);
        } else {
            assert_eq!([older, newer, same], old_times);
        }
    }
}
