//! Holding together with history: undo, restore, and repositories that go and come back.

use serde_json::json;

use super::{HOOK, approved, holding, local_config, reporting, repository};
use crate::{history::git::host, support::Scene};

#[test]
fn an_undo_takes_a_reported_hook_and_key_back() {
    let scene = repository();
    let mut client = reporting(&scene);
    client.sh(&format!("{HOOK}; git config alias.x '!true'")).says("[runs by itself:");
    client.call("undo_change", json!({})).says("Undid").says("hook pre-commit");
    assert!(!scene.has(".git/hooks/pre-commit") && !local_config(&scene).contains("alias"));
}

#[test]
fn undo_and_restore_are_no_way_around_a_hold() {
    let scene = repository();
    scene.put(".envrc", "old\n");
    let mut client = holding(&scene);
    let snapshot = client.call("create_state_snapshot", json!({})).id("snap");
    scene.put(".envrc", "mine\n");
    let outside = client.call("show_changes", json!({})).id("change");
    client.call("undo_change", json!({"change_id": outside})).says("[held-");
    client.call("restore_state_snapshot", json!({"snapshot_id": snapshot})).says("[held-");
    scene.holds(".envrc", "mine\n");

    scene.put(".git/hooks/pre-push", "mine\n");
    client.sh("rm -rf .git").done().omits("held-");
    client.call("undo_change", json!({})).says("Undid").omits("held-");
    scene.holds(".git/hooks/pre-push", "mine\n");
}

#[test]
fn undoing_a_run_or_an_undo_is_no_way_around_a_hold() {
    let scene = repository();
    let mut reporting = reporting(&scene);
    let first = reporting.sh(&format!("{HOOK}; git config core.pager x; echo x > .envrc; echo a > a")).id("change");
    let undo = reporting.call("undo_change", json!({})).ok().text;
    let undo = undo.split('[').find(|note| note.starts_with("change-")).unwrap().split(':').next().unwrap();
    assert_ne!(undo, first);
    reporting.close();

    let mut client = holding(&scene);
    client.call("undo_change", json!({"since": undo})).ok().says("[held-");
    scene.holds("a", "a\n");
    assert!(!scene.has(".envrc") && !scene.has(".git/hooks/pre-commit") && !local_config(&scene).contains("pager"));
}

#[test]
fn a_repository_may_be_moved_or_deleted_with_its_hooks() {
    let scene = Scene::new();
    host(&scene.root, "git init -q app && git -C app config core.pager less && echo mine > app/.git/hooks/pre-push");
    let mut client = holding(&scene);
    client.sh("mv app backend").done().omits("held-");
    scene.holds("backend/.git/hooks/pre-push", "mine\n");
    client.sh("rm -rf backend").done().omits("held-");
    assert!(!scene.has("backend") && !scene.has("app"));
}

#[test]
fn a_hook_comes_back_with_its_repository_only_once() {
    let scene = repository();
    let hook = scene.put(".git/hooks/pre-push", "mine\n");
    let mut client = holding(&scene);
    client.sh("rm -rf .git").done();
    client.call("undo_change", json!({})).says("Undid").omits("held-");
    std::fs::remove_file(hook).unwrap();
    client.sh("echo mine > .git/hooks/pre-push").says("[held-");
}

#[test]
fn a_new_repositorys_unused_hook_does_not_pass_for_the_persons() {
    let scene = repository();
    let mut client = holding(&scene);
    client.sh("git init -q new; mkdir new/.husky; echo x > new/.husky/pre-push").done().omits("held-");
    client.sh("rm -rf new").done().omits("held-");
    client.sh("echo x > .git/hooks/pre-push").says("[held-");
}

#[test]
fn a_held_change_does_not_replace_one_that_begins_alike() {
    let scene = repository();
    let mut client = holding(&scene);
    let mut hold = |words| client.sh(&format!("git config core.pager x; echo {words} > .envrc")).id("held");
    let [first, second, again] = ["one", "two", "two"].map(&mut hold);
    assert!(first != second && second == again);
    approved(&scene, &[&first]);
    scene.holds(".envrc", "one\n");
}
