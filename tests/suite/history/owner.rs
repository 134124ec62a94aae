//! A state folder serves one project.

use std::process::Stdio;

use serde_json::json;

use super::git::host;
use crate::support::Scene;

/// A project whose history can bring back `gone.txt`.
fn project() -> Scene {
    let scene = Scene::new();
    for name in ["gone.txt", "LICENSE", "src/a.py", "src/b.py"] {
        scene.put(name, name);
    }
    let mut client = scene.serve();
    client.sh("rm gone.txt").done();
    client.close();
    scene
}

#[test]
fn another_project_is_refused_by_the_server_and_at_a_terminal() {
    let scene = project();
    host(&scene.outside, "cp ../ws/LICENSE .");
    let other = [("WORKSPACE_ROOT", scene.outside.to_str().unwrap())];
    for arguments in [&[][..], &["undo"]] {
        let output = scene.command(&other).args(arguments).stdin(Stdio::null()).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains("history of another project"), "{said}");
    }
    assert!(!scene.outside.join("gone.txt").exists());
    scene.serve().call("undo_change", json!({})).ok();
    scene.holds("gone.txt", "gone.txt");
}

#[test]
fn of_two_servers_that_start_together_only_the_first_to_write_has_the_history() {
    let scene = Scene::new();
    scene.put("gone.txt", "mine");
    let (mut one, mut other) =
        (scene.serve(), scene.serve_with(&[("WORKSPACE_ROOT", scene.outside.to_str().unwrap())]));
    one.sh("rm gone.txt").done();
    other.call("undo_change", json!({})).refused().says("another project");
    one.call("undo_change", json!({})).ok();
    scene.holds("gone.txt", "mine");
}

#[test]
fn a_moved_or_copied_project_keeps_its_history() {
    for script in
        ["mv ws new; rm -r new/*", "cp -a ws new; touch new/1 new/2 new/3", "cp -r ws new; echo >> new/src/a.py"]
    {
        let scene = project();
        host(scene.base.path(), script);
        let new = scene.base.path().join("new");
        scene.serve_with(&[("WORKSPACE_ROOT", new.to_str().unwrap())]).call("undo_change", json!({})).ok();
        assert!(new.join("gone.txt").exists(), "{script}");
    }
}

#[test]
fn a_new_project_at_the_old_path_starts_a_history_of_its_own() {
    let scene = project();
    host(scene.base.path(), "mv ws old; mv ws2 ws");
    let mut client = scene.serve();
    client.call("undo_change", json!({})).refused().says("No change made by a call");
    client.sh("rm private.txt").done();
    client.call("undo_change", json!({})).ok();
    assert!(scene.has("private.txt") && !scene.has("gone.txt"));
    assert_eq!(host(&scene.state, "ls history*/journal | wc -l").trim(), "2");
}
