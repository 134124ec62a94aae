//! The record of every command and job.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::support::{Scene, eventually};

fn listing(scene: &Scene, more: &[&str]) -> Value {
    serde_json::from_slice(&scene.command(&[]).args(["history", "--json"]).args(more).output().unwrap().stdout).unwrap()
}

fn commands(scene: &Scene) -> Vec<Value> {
    serde_json::from_value(listing(scene, &["-n", "1000"])["commands"].take()).unwrap()
}

fn stored(state: &Path) -> String {
    let files = fs::read_dir(state.join("history/commands")).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

#[test]
fn each_command_is_on_record_with_how_it_ended() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_TOOLSETS", "all"), ("MCP_CODE_POLICY", "open")]);
    client.sh("seq 100000; printf '\\033[31m2 failed\\033[0m\\n'; exit 1").ok();
    let change = client.sh("echo x > a.txt").id("change");
    client.call("run_bash", json!({"command": "sleep 60", "timeout": 0.2})).refused();
    client.call("run_sandbox_code", json!({"code": "echo out; echo error >&2", "language": "shell"})).ok();
    let [snippet, slow, write, tests] = &commands(&scene)[..] else { panic!("{:?}", commands(&scene)) };
    let tail = tests["output_tail"].as_str().unwrap();
    assert!(tail.ends_with("\n100000\n2 failed\n") && tail.len() <= 2000, "{tail}");
    assert_eq!([&tests["exit_code"], &tests["change"], &tests["client"]], [&json!(1), &json!(null), &json!("t")]);
    assert_eq!([&write["command"], &write["change"]], [&json!("echo x > a.txt"), &json!(change)]);
    assert_eq!([&slow["state"], &slow["exit_code"]], [&json!("timed_out"), &json!(null)]);
    assert_eq!([&snippet["command"], &snippet["output_tail"]], ["echo out; echo error >&2", "out\nerror\n"]);
    assert_eq!(write["agent"], listing(&scene, &[])["changes"][0]["agent"]);
    assert_eq!(listing(&scene, &["--path", "a.txt"])["commands"], json!([write]));
    assert_eq!(listing(&scene, &["-n", "3"])["has_more_commands"], true);
}

#[test]
fn a_job_is_listed_while_it_runs_and_once_however_it_ends() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let mut start = |command| client.call("run_bash", json!({"command": command, "background": true})).id("job");
    let (_, second) = (start("echo listening; sleep 600"), start("read line; exit 3"));
    assert_eq!([&commands(&scene)[0]["state"], &commands(&scene)[0]["job"]], [&json!("running"), &json!(second)]);
    client.call("send_job_input", json!({"job_id": second, "text": "go\n"})).ok();
    eventually("its end is on record", || (commands(&scene)[0]["exit_code"] == 3).then_some(()));
    eventually("the output is", || (commands(&scene)[1]["output_tail"] == "listening\n").then_some(()));
    client.sh("true").done();
    assert_eq!(listing(&scene, &["-n", "1"])["commands"][1]["state"], "running");
    client.kill();
    eventually("the server is missed", || (commands(&scene)[2]["state"] == "interrupted").then_some(()));
    assert_eq!(commands(&scene).len(), 3);
}

#[test]
fn the_record_holds_no_secret_and_is_sealed_inside_the_project() {
    let mut scene = Scene::new();
    scene.put(".env", "API_TOKEN=dummy-4f9a1c77e2b0\n");
    scene.serve().sh("cat .env").done();
    assert_eq!(commands(&scene)[0]["output_tail"], "API_TOKEN=[secret:API_TOKEN]\n");
    assert!(!stored(&scene.state).contains("4f9a1c77"));

    scene.state = scene.root.join(".mcp");
    scene.serve_with(&[("MCP_SECRETS", "open")]).sh("cat .env").says("4f9a1c77");
    assert!(!stored(&scene.state).contains("API_TOKEN"));
    assert_eq!(commands(&scene)[0]["output_tail"], "API_TOKEN=[secret:API_TOKEN]\n");
}

#[test]
fn the_record_is_bounded_and_outlives_a_torn_line() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_HISTORY_MAX_BYTES", "1048576")]);
    for number in 0..40 {
        client.sh(&format!("seq 1000 # {number}")).done();
    }
    assert!(stored(&scene.state).len() <= 32 << 10);
    let newer = scene.state.join("history/commands/newer");
    let whole = fs::read(&newer).unwrap();
    fs::write(&newer, &whole[..whole.len() - 10]).unwrap();
    client.sh("true").done();
    let kept = commands(&scene);
    assert_eq!([&kept[0]["command"], &kept[1]["command"]], ["true", "seq 1000 # 38"]);
}

#[test]
fn a_command_goes_with_its_evicted_change() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_HISTORY_MAX_BYTES", "1048576")]);
    for number in 0..12 {
        client.sh(&format!("head -c 200000 /dev/urandom > data.bin # round {number}.")).done();
        assert!(scene.command(&[]).arg("accept").output().unwrap().status.success());
    }
    let kept = commands(&scene);
    assert!((1..12).contains(&kept.len()) && kept.iter().all(|each| each["change"].is_string()), "{kept:?}");
    assert!(!stored(&scene.state).contains("round 1."));
}
