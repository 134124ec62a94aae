//! `run_sandbox_code`. These need `python3`.

use serde_json::{Value, json};

use crate::support::{Client, Reply, Scene};

fn serve(scene: &Scene, policy: &str) -> Client {
    scene.serve_with(&[("MCP_TOOLSETS", "code,history"), ("MCP_CODE_POLICY", policy)])
}

fn run(client: &mut Client, code: &str) -> Reply {
    client.call("run_sandbox_code", json!({"code": code}))
}

fn outcome(reply: Reply) -> Value {
    let record = reply.record();
    assert!(record["duration_ms"].as_f64().unwrap() > 0.0);
    json!([record["stdout"], record["stderr"], record["exit_code"]])
}

#[test]
fn streams_stay_apart_in_each_language() {
    let scene = Scene::new();
    let mut client = serve(&scene, "open");
    let python = run(&mut client, "import sys\nprint(__name__, '猫', repr(sys.stdin.read()))\nsys.exit('bye')");
    assert_eq!(outcome(python), json!(["__main__ 猫 ''\n", "bye\n", 1]));
    let shell = client.call("run_sandbox_code", json!({"code": "echo a; echo b >&2; exit 3", "language": "Shell"}));
    assert_eq!(outcome(shell), json!(["a\n", "b\n", 3]));
    client.call("run_sandbox_code", json!({"code": "1", "language": "ruby"})).refused().says("python, shell");
}

#[test]
fn a_traceback_shows_the_snippet_and_nothing_else() {
    let scene = Scene::new();
    scene.put("traceback.py", "raise SystemExit(9)");
    let record = run(&mut serve(&scene, "restricted"), "def f():\n    return 1 / 0\n\nf()").record();
    let stderr = record["stderr"].as_str().unwrap();
    let frames: Vec<_> = stderr.lines().filter_map(|line| line.strip_prefix("  File ")).collect();
    assert_eq!(frames, ["\"<snippet>\", line 4, in <module>", "\"<snippet>\", line 2, in f"]);
    assert!(stderr.contains("return 1 / 0") && record["exit_code"] == 1, "{record}");
}

#[test]
fn the_restricted_policy_runs_nothing_that_it_objects_to() {
    let scene = Scene::new();
    let mut client = serve(&scene, "restricted");
    let refusal = run(&mut client, "open('ran', 'w')\nimport subprocess\neval('1')").refused();
    refusal.says("line 2: import of 'subprocess'\nline 3: use of 'eval'");
    run(&mut client, "open('ran', 'w')\ndef").refused().says("SyntaxError: line 2");
    run(&mut client, &"-".repeat(100_000)).refused().says("nested too deeply");
    client.call("run_sandbox_code", json!({"code": "touch ran", "language": "shell"})).refused().says("restricted");
    assert!(!scene.has("ran"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_snippet_has_no_network() {
    let scene = Scene::new();
    let mut client = serve(&scene, "open");
    for kind in ["SOCK_STREAM", "SOCK_DGRAM"] {
        let reply = run(&mut client, &format!("import socket\nsocket.socket(type=socket.{kind})"));
        assert_eq!(reply.says("never has network").record()["exit_code"], 1);
    }
}

#[test]
fn what_a_snippet_does_to_files_can_be_undone_even_after_a_time_out() {
    let scene = Scene::new();
    scene.put("a.txt", "old");
    let mut client = serve(&scene, "restricted");
    let code = "import pathlib, time\npathlib.Path('a.txt').write_text('new')\nprint('written')\ntime.sleep(600)";
    let reply = client.call("run_sandbox_code", json!({"code": code, "timeout_sec": 4})).refused();
    reply.says("timed out after 4s\nwritten").says("1 modified");
    client.call("undo_change", json!({})).ok();
    scene.holds("a.txt", "old");
}

#[test]
fn long_output_keeps_its_ends_within_one_result() {
    let scene = Scene::new();
    let code = "import sys\nfor out in sys.stdout, sys.stderr:\n    print('first', '\"\\n' * 99999, 'last', file=out)";
    let reply = run(&mut serve(&scene, "open"), code).says("stderr of").says("output was cut");
    assert!((40_000..=46_000).contains(&reply.text.len()), "{}", reply.text.len());
    let record = reply.record();
    for stream in ["stdout", "stderr"].map(|name| record[name].as_str().unwrap()) {
        assert!(stream.starts_with("first") && stream.ends_with("last\n"));
    }
}

#[test]
fn the_workspaces_virtual_environment_is_used() {
    let scene = Scene::new();
    let mut venv = std::process::Command::new("python3");
    assert!(venv.args(["-m", "venv", "--without-pip", ".venv"]).current_dir(&scene.root).status().unwrap().success());
    let record = run(&mut serve(&scene, "open"), "import sys\nprint(sys.prefix)").record();
    assert_eq!(record["stdout"], format!("{}/.venv\n", scene.root.display()));
}
