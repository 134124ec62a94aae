//! A whole run, shown and taken back in one step, and the merges of every undo.

mod crash;
mod git;
mod moves;
mod patch;
mod safety;

use std::{fs, process::Output};

use serde_json::{Value, json};

use super::authors::UNLOGGED;
use crate::support::{Client, Reply, Scene, eventually};

fn numbered(lines: usize) -> String {
    (0..lines).map(|line| format!("line {line}\n")).collect()
}

/// The person changes a file between calls.
fn edit(scene: &Scene, name: &str, old: &str, new: &str) {
    let text = fs::read_to_string(scene.root.join(name)).unwrap();
    assert!(text.contains(old));
    scene.put(name, text.replacen(old, new, 1));
}

fn terminal(scene: &Scene, words: &[&str]) -> Output {
    scene.command(&[]).current_dir(&scene.root).args(words).output().unwrap()
}

fn show_run(client: &mut Client) -> Reply {
    client.call("show_changes", json!({"since": "review"})).ok()
}

fn undo_run(client: &mut Client) -> Reply {
    client.call("undo_change", json!({"since": "review"}))
}

fn undo_last(client: &mut Client) -> Reply {
    client.call("undo_change", json!({}))
}

/// Five calls, with the person's edits between them.
fn mixed_run(scene: &Scene) -> Client {
    scene.put("a.txt", numbered(60));
    scene.put("b.txt", "b\n");
    let mut client = scene.serve();
    client.edit("a.txt", "line 30\n", "typo\n").ok();
    edit(scene, "a.txt", "line 29\n", "mine\n");
    scene.put("ideas.md", "my ideas\n");
    client.edit("a.txt", "typo\n", "agent\n").ok();
    client.sh("echo x > scratch.tmp; echo new > new.txt").done();
    client.sh("rm scratch.tmp b.txt").done();
    client.edit("a.txt", "line 50\n", "more\n").ok();
    client
}

#[test]
fn the_net_diff_holds_only_what_calls_left() {
    let scene = Scene::new();
    let mut client = mixed_run(&scene);
    let shown = show_run(&mut client).says("since review (5 changes)\n1 added, 1 modified, 1 deleted");
    shown.says(" mine\n-line 30\n+agent\n").omits("typo").omits("ideas").omits("scratch");
    let stat = client.call("show_changes", json!({"since": "2h", "stat": true})).ok();
    stat.says("  modified a.txt +2 -2\n  deleted b.txt -1\n  added new.txt +1");
    client.call("show_changes", json!({"since": "review", "paths": ["new.txt"]})).ok().says("+new").omits("a.txt");
    client.call("show_changes", json!({"since": "last week"})).refused().says("90m");
    client.call("show_changes", json!({"since": "review", "id": "change-2345678"})).refused().says("Both");
}

#[test]
fn one_undo_takes_a_run_back_and_another_redoes_it() {
    let scene = Scene::new();
    let mut client = mixed_run(&scene);
    let after = fs::read(scene.root.join("a.txt")).unwrap();
    client.call("undo_change", json!({"since": "review", "dry_run": true})).ok().says("bring back b.txt");
    let undo = undo_run(&mut client).ok().says("reverted a.txt (merged").id("change");
    scene.holds("a.txt", numbered(60).replace("line 29", "mine"));
    assert!(scene.has("b.txt") && scene.has("ideas.md") && !scene.has("new.txt"));
    show_run(&mut client).says("No differences");
    assert_eq!(client.call("show_changes", json!({})).text.matches("(undone)").count(), 5);
    undo_run(&mut client).ok().says("Nothing to undo");
    client.call("undo_change", json!({"change_id": undo})).ok();
    scene.holds("a.txt", after);
    show_run(&mut client).says("+agent");
}

#[test]
fn a_conflict_names_its_lines_and_writes_nothing_unless_partial() {
    let scene = Scene::new();
    let mut client = mixed_run(&scene);
    edit(&scene, "a.txt", "agent", "reworded");
    client.edit("a.txt", "line 0\n", "top\nline 0\n").ok();
    undo_run(&mut client).refused().says("a.txt (it has changed since), in line 32").says("partial");
    assert_eq!(terminal(&scene, &["undo", "--since", "review"]).status.code(), Some(1));
    assert!(scene.has("new.txt") && !scene.has("b.txt"));
    show_run(&mut client).says("conflict with the calls' in: a.txt").says("+agent").omits("reworded");
    client.call("undo_change", json!({"since": "review", "partial": true})).ok().says("Partly undid");
    assert!(scene.has("b.txt") && fs::read_to_string(scene.root.join("a.txt")).unwrap().contains("reworded"));
    client.call("show_changes", json!({})).says("(partly undone)").omits(" (undone)");
}

#[test]
fn a_run_starts_at_a_change_a_snapshot_or_the_last_accept() {
    let scene = Scene::new();
    let mut client = scene.serve();
    client.sh("echo > accepted").done();
    assert!(terminal(&scene, &["accept"]).stdout.starts_with(b"Accepted 1 change."));
    client.sh("echo > first").done();
    let snapshot = client.call("create_state_snapshot", json!({})).id("snap");
    client.sh("echo > second").done();
    let change = client.sh("echo > third; exit 3").id("change");
    let mut since = |start: &str| client.call("show_changes", json!({"since": start, "stat": true})).ok();
    since("1d").says("4 added");
    since("review").says("3 added").omits("accepted");
    since(&snapshot).says("2 added").omits("first");
    since(&change).says("1 added").says("third");

    let listing: Value = serde_json::from_slice(&terminal(&scene, &["history", "--json"]).stdout).unwrap();
    let (newest, oldest) = (&listing["changes"][0], &listing["changes"][3]);
    assert_eq!((&newest["id"], &newest["accepted"]), (&json!(change), &json!(false)));
    assert_eq!(newest["exit_code"], 3);
    assert_eq!(newest["files"], json!([{"path": "third", "kind": "added", "moved_from": null}]));
    assert_eq!((&oldest["accepted"], &listing["snapshots"][0]["id"]), (&json!(true), &json!(snapshot)));
    client.call("undo_change", json!({"since": "review", "paths": ["second"]})).ok();
    assert!(scene.has("first") && !scene.has("second"));
    undo_run(&mut client).ok();
    assert!(scene.has("accepted") && !scene.has("first") && !scene.has("third"));
}

#[test]
fn without_a_log_what_changed_beside_a_job_is_apart_until_it_is_included() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[UNLOGGED]);
    client.sh("echo > call.txt").done();
    client.call("run_bash", json!({"command": "echo j > job.txt; sleep 60", "background": true})).ok();
    eventually("the job writes", || fs::read(scene.root.join("job.txt")).ok().filter(|bytes| !bytes.is_empty()));
    show_run(&mut client).says("without include_jobs:\n  added job.txt").omits("+j");
    client.call("show_changes", json!({"since": "review", "include_jobs": true})).ok().says("+j");
    undo_run(&mut client).ok().says("left alone without include_jobs:\n  job.txt");
    assert!(scene.has("job.txt") && !scene.has("call.txt"));
    client.call("undo_change", json!({"since": "review", "include_jobs": true})).ok();
    undo_run(&mut client).ok().says("Nothing to undo");
    assert!(!scene.has("job.txt"));
}

#[test]
fn a_terminal_knows_of_a_job_that_runs_has_ended_or_lost_its_server() {
    for end in ["runs", "ends", "is killed"] {
        let scene = Scene::new();
        let mut client = scene.serve_with(&[UNLOGGED]);
        client.call("run_bash", json!({"command": "echo j > job.txt; sleep 60", "background": true})).ok();
        eventually("the job writes", || fs::read(scene.root.join("job.txt")).ok().filter(|bytes| !bytes.is_empty()));
        match end {
            "ends" => drop(client.close()),
            "is killed" => drop(client.kill()),
            _ => {}
        }
        let shown = || {
            let output = scene.command(&[]).args(["diff", "--since", "review", "--include-jobs"]).output().unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        assert!(shown().contains("job.txt"), "it {end}");
        scene.put("later.txt", "the person's\n");
        assert_eq!(shown().contains("later.txt"), end == "runs", "it {end}");
    }
}

#[test]
fn an_undo_merges_unless_the_file_is_binary_or_its_syntax_would_break() {
    let scene = Scene::new();
    scene.put("crlf.txt", b"caf\xe9\r\nold\r\n");
    scene.put("binary", b"\0\nold\n");
    scene.put("code.py", "x = 1\n");
    let mut client = scene.serve();
    let command =
        r"printf 'caf\351\r\nnew\r\n' > crlf.txt; printf '\0\nnew\n' > binary; printf 'if x:\n    y = 2\n' >> code.py";
    client.sh(command).done();
    scene.put("crlf.txt", b"caf\xe9s\r\nnew\r\n");
    scene.put("binary", b"\0\nnew\nmine\n");
    let code = "x = 1\nif x:\n    y = 2\n    mine = 3\n";
    scene.put("code.py", code);
    let undone = undo_last(&mut client).ok().says("binary (it has changed since), and is binary");
    undone.says("code.py (it has changed since), and a merge would break its syntax at line 2");
    scene.holds("crlf.txt", b"caf\xe9s\r\nold\r\n");
    scene.holds("binary", b"\0\nnew\nmine\n");
    scene.holds("code.py", code);
}

#[test]
fn a_merge_that_would_break_source_code_is_refused_up_to_128_kib() {
    for (bytes, wanted) in [(128 << 10, "break its syntax"), ((128 << 10) + 1, "(merged")] {
        let scene = Scene::new();
        let mine = "  mine();\n}\nlet y = {\n";
        let comment = format!("//{}\n", "x".repeat(bytes - mine.len() - 3));
        scene.put("a.js", &comment);
        let mut client = scene.serve();
        client.sh(r"printf 'if (x) {\n' > head; cat head a.js > both; echo '}' >> both; cat both > a.js").done();
        scene.put("a.js", format!("if (x) {{\n{comment}{mine}}}\n"));
        undo_last(&mut client).ok().says(wanted);
    }
}

#[test]
fn a_file_is_merged_up_to_16_mib() {
    for (bytes, wanted) in [(16 << 20, "(merged"), ((16 << 20) + 1, "too large to merge")] {
        let scene = Scene::new();
        let filler = "x".repeat(bytes - 5);
        scene.put("large", format!("a\n{filler}\nb\n"));
        let mut client = scene.serve();
        client.sh("printf A | dd of=large conv=notrunc").done();
        scene.put("large", format!("A\n{filler}\nB\n"));
        undo_last(&mut client).ok().says(wanted);
    }
}

#[test]
fn repeated_undo_gets_past_a_change_that_it_cannot_revert() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let older = client.sh("echo > older").id("change");
    let stuck = client.sh("echo agent > stuck").id("change");
    scene.put("stuck", "mine\n");
    undo_last(&mut client).ok().says("Could undo nothing").says(&format!("goes on to {older}"));
    undo_last(&mut client).ok().says("removed older");
    scene.holds("stuck", "mine\n");
    scene.put("stuck", "agent\n");
    client.call("undo_change", json!({"change_id": stuck})).ok().says("removed stuck");
}

#[test]
fn a_calls_edit_is_taken_back_where_the_person_has_moved_the_file() {
    let scene = Scene::new();
    scene.put("src/a.txt", "old\n");
    let mut client = scene.serve();
    client.sh("echo new > src/a.txt; echo > src/made; echo > draft").done();
    fs::rename(scene.root.join("src"), scene.root.join("lib")).unwrap();
    fs::rename(scene.root.join("draft"), scene.root.join("kept")).unwrap();
    undo_run(&mut client).ok();
    scene.holds("lib/a.txt", "old\n");
    assert!(scene.has("kept") && !scene.has("src") && !scene.has("lib/made"));
}

#[test]
fn an_edit_that_a_later_call_wiped_out_is_named() {
    let scene = Scene::new();
    scene.put("a.txt", "start\n");
    let mut client = scene.serve();
    client.edit("a.txt", "start", "call").ok();
    edit(&scene, "a.txt", "call", "person");
    client.sh("echo start > a.txt").done();
    undo_run(&mut client).refused().says("a.txt (it has changed since), in line 1");
}
