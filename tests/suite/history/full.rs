//! What can still be undone when the store or the disk is full.

use std::process::Command;

use serde_json::json;

use super::authors::UNLOGGED;
use crate::support::{BINARY, Client, Scene};

const SMALL_STORE: (&str, &str) = ("MCP_HISTORY_MAX_BYTES", "1000000");

fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

#[test]
fn the_first_state_of_a_run_outlasts_its_middle() {
    for settings in [&[SMALL_STORE][..], &[SMALL_STORE, UNLOGGED]] {
        let scene = Scene::new();
        scene.put("data", noise(150_000));
        let mut client = scene.serve_with(settings);
        let mut notes = String::new();
        for _ in 0..12 {
            notes += &client.sh("head -c 150000 /dev/urandom > data").done().text;
            client.sh("touch data").done();
        }
        assert!(notes.contains("history is full"), "{notes}");
        client.call("undo_change", json!({"since": "review"})).ok().says("Undid what calls did");
        scene.holds("data", noise(150_000));
    }
}

#[test]
fn a_new_file_does_without_a_copy_rather_than_cost_an_original() {
    let scene = Scene::new();
    scene.put("data", noise(600_000));
    let mut client = scene.serve_with(&[SMALL_STORE]);
    let id = client.sh("rm data").done().id("change");
    client.sh("head -c 600000 /dev/urandom > draft").done().says("not covered: draft").omits("evicted");
    client.call("undo_change", json!({"change_id": id})).ok();
    scene.holds("data", noise(600_000));
}

#[test]
fn the_middle_of_a_run_makes_room_for_a_file_that_is_about_to_go() {
    let scene = Scene::new();
    scene.put("large", noise(400_000));
    let mut client = scene.serve_with(&[SMALL_STORE, ("MCP_HISTORY_MAX_FILE_BYTES", "200000")]);
    for _ in 0..7 {
        client.sh("head -c 100000 /dev/urandom > draft").done().omits("history is full");
    }
    client.sh("rm large").done().says("history is full");
    client.call("undo_change", json!({"since": "review"})).ok().says("Undid what calls did");
    scene.holds("large", noise(400_000));
    assert!(!scene.has("draft"));
}

#[test]
fn old_builds_go_before_any_version_of_a_source() {
    let scene = Scene::new();
    scene.put(".gitignore", "dist\n.env\n");
    scene.put(".env", "PORT=3000\n");
    scene.put("a.txt", "first\n");
    let mut client = scene.serve_with(&[SMALL_STORE]);
    client.sh("rm .env; echo second > a.txt").done();
    client.sh("echo third > a.txt").done();
    let last = client.sh("echo fourth > a.txt").done().id("change");
    for _ in 0..10 {
        client.sh("mkdir -p dist; for n in 1 2 3 4; do head -c 50000 /dev/urandom > dist/$n.js; done").done();
    }
    client.call("show_changes", json!({"id": last})).ok().says("-third\n+fourth");
    client.call("undo_change", json!({"since": "review"})).ok().says("Undid what calls did");
    scene.holds(".env", "PORT=3000\n");
    scene.holds("a.txt", "first\n");
    assert!(!scene.has("dist"));
}

#[test]
#[ignore = "needs unshare, and root or user namespaces"]
fn history_is_listed_and_undone_on_a_disk_that_commands_keep_filling() {
    let scene = Scene::new();
    let script = "mount -t tmpfs -o size=16m small \"$1\"; mkdir \"$1/ws\"; echo mine > \"$1/ws/a.txt\"; exec \"$0\"";
    let mut server = Command::new("unshare");
    server.args(["--map-root-user", "--mount", "sh", "-ec", script, BINARY]).arg(scene.base.path());
    let mut client = Client::connect(server.env("WORKSPACE_ROOT", &scene.root).env("MCP_STATE_DIR", &scene.state));
    let id = client.edit("a.txt", "mine", "agent").ok().id("change");
    client.sh("cat /dev/urandom > out").says("history's disk is full");
    for round in 0..3 {
        client.sh(&format!("cat /dev/urandom > out{round}")).says("No space");
        client.call("show_changes", json!({})).ok().says("a.txt");
    }
    client.call("undo_change", json!({"change_id": id})).ok().says("reverted a.txt");
    client.call("read_file", json!({"filepath": "a.txt"})).ok().says("mine");
}
