//! Files that git ignores, and the caches of tools, in diffs and undos.

use serde_json::json;

use super::git::host;
use crate::support::Scene;

fn project() -> Scene {
    let scene = Scene::new();
    scene.put(".gitignore", "dist\n.env\n*.log\n");
    scene.put(".env", "MODE=old\n");
    scene.put("src/app.txt", "old\n");
    scene.put("tracked.log", "old\n");
    host(&scene.root, "git init -qb main; git add .; git add -f tracked.log; git commit -qm first");
    scene
}

#[test]
fn a_rebuilt_file_does_not_stop_the_undo_of_a_run_but_a_tracked_one_does() {
    let scene = project();
    let mut client = scene.serve();
    client.sh("mkdir dist; for file in src/app.txt .env tracked.log dist/app; do echo agent > $file; done").done();
    scene.put("dist/app", "rebuilt\n");
    scene.put("tracked.log", "mine\n");
    client.call("undo_change", json!({"since": "review"})).refused().says("tracked.log").omits("dist/app");
    scene.put("tracked.log", "agent\n");
    client.call("undo_change", json!({"since": "review"})).ok().says("dist/app (it has changed since");
    scene.holds("src/app.txt", "old\n");
    scene.holds(".env", "MODE=old\n");
    scene.holds("dist/app", "rebuilt\n");
}

#[test]
fn a_diff_has_sources_then_single_ignored_files_then_counts() {
    let scene = project();
    let mut client = scene.serve();
    let build = "mkdir -p dist/js; for n in $(seq 20); do echo $n > dist/js/$n.js; echo $n > $n.log; done";
    client.sh(&format!("echo new > src/app.txt; echo MODE=new > .env; {build}")).done();
    for stat in [false, true] {
        let diff = client.call("show_changes", json!({"since": "review", "stat": stat})).ok().omits("7.js").text;
        let pieces = ["modified src/app.txt", "modified .env", "./*.log: 20 added", "dist/: 20 added"];
        let places = pieces.map(|piece| diff.find(piece));
        assert!(places[0].is_some() && places.is_sorted(), "{diff}");
    }
    client.call("show_changes", json!({"since": "review", "paths": ["dist"]})).ok().says("added dist/js/7.js");
}

#[test]
fn caches_go_with_a_new_folder_unless_something_else_keeps_it() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let script = "for p in pkg/sub kept; do mkdir -p $p/__pycache__; touch $p/a.py $p/__pycache__/a.pyc; done
        mkdir -p pkg/.pytest_cache/v; touch pkg/.pytest_cache/CACHEDIR.TAG pkg/.pytest_cache/v/ids";
    client.sh(script).done();
    scene.put("kept/mine.py", "");
    client.call("undo_change", json!({"since": "review"})).ok().says("kept (it still holds kept/mine.py)");
    assert!(!scene.has("pkg") && scene.has("kept/__pycache__/a.pyc"));
}
