//! The audit log shows all that was asked for.

mod fit;

use std::fs;

use serde_json::{Value, json};

use crate::support::{Scene, eventually};

fn lines(scene: &Scene) -> Vec<Value> {
    let log = fs::read_to_string(scene.state.join("server.log")).unwrap();
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_command_has_a_line_though_the_server_is_killed() {
    let scene = Scene::new();
    let mut client = scene.serve();
    client.sh("true").done();
    client.start("run_bash", json!({"command": "touch begun; sleep 100"}));
    eventually("the command runs", || scene.has("begun").then_some(()));
    client.kill();
    let [start, result, unfinished] = &lines(&scene)[..] else { panic!("{:?}", lines(&scene)) };
    assert_eq!((&start["call_id"], &result["outcome"]), (&result["call_id"], &json!("ok")));
    assert_eq!((&unfinished["event"], &unfinished["detail"]), (&json!("started"), &json!("run_bash")));
    assert_eq!(unfinished["command"], "touch begun; sleep 100");
    assert!(unfinished.get("tool").is_none() && unfinished.get("outcome").is_none(), "it is not a result");
}

#[test]
fn arguments_are_logged_as_repaired_or_else_as_sent() {
    let scene = Scene::new();
    scene.put("2024", "words\n");
    let mut client = scene.serve();
    client.call("read_file", json!({"file_path": 2024})).ok();
    client.call("run_bash", json!({"command": true})).done();
    client.call("run_bash", json!({"command": "ls", "no_such": 1})).refused();
    client.call("search_content", json!({"pattern": "wor.s", "glob": "20*"})).ok();
    client.call("undo_change", json!({"paths": "2024"}));
    let [read, _, command, refused, search, undo] = &lines(&scene)[..] else { panic!("{:?}", lines(&scene)) };
    assert_eq!((&read["path"], &command["command"]), (&json!("2024"), &json!("true")));
    assert_eq!((&refused["command"], &refused["outcome"]), (&json!("ls"), &json!("error")));
    assert_eq!((&search["pattern"], &search["glob"], &undo["paths"]), (&json!("wor.s"), &json!("20*"), &json!("2024")));
}
