//! Changes, undo and snapshots, as a client sees them.

pub mod authors;
mod commands;
mod commits;
mod crash;
mod formats;
mod full;
pub mod git;
mod ignored;
mod model;
mod owner;
mod preserve;
mod run;

use std::{fs, os::unix::fs::PermissionsExt, os::unix::process::CommandExt, process::Stdio};

use serde_json::json;

use crate::{
    history::authors::UNLOGGED,
    support::{Client, Reply, Scene, eventually},
};

fn undo(client: &mut Client) -> Reply {
    client.call("undo_change", json!({}))
}

fn snapshot(client: &mut Client) -> String {
    client.call("create_state_snapshot", json!({})).ok().id("snap")
}

/// Starts `command`, which then waits until the file `gate` appears in the rebuildable folder `.venv`.
fn start_gated(scene: &Scene, client: &mut Client, command: &str, gate: &str) -> u64 {
    let script =
        format!("{command}; mkdir -p .venv; : > .venv/{gate}-reached; until [ -e .venv/{gate} ]; do sleep 0.02; done");
    let call = client.start("run_bash", json!({"command": script}));
    eventually("the command is at its gate", || scene.has(format!(".venv/{gate}-reached")).then_some(()));
    call
}

#[test]
fn a_note_counts_files_and_the_folders_that_no_file_implies() {
    let scene = Scene::new();
    ["src/a.py", "src/deep/b.py", "keep.txt"].iter().for_each(|name| drop(scene.put(name, "old\n")));
    let mut client = scene.serve();
    client.sh("cat keep.txt; touch keep.txt; mkdir node_modules; echo x > node_modules/x").done().omits("change-");
    let reply = client.sh("rm -r src; echo new > keep.txt; mkdir -p empty new/in; echo > new/in/c.py").done();
    let id = reply.id("change");
    reply.says(&format!(
        "[{id}: 2 added, 1 modified, 2 deleted: empty, keep.txt, new/in/c.py, src/a.py, src/deep/b.py]"
    ));
    client.sh("seq 9 | xargs touch").says(": 9 added: 1, 2, 3, 4, 5, …]");
    let diff = client.call("show_changes", json!({"id": id, "paths": ["/workspace/keep.txt"]})).ok();
    diff.says("run_bash: rm -r src;").says("--- a/keep.txt\n+++ b/keep.txt\n@@ -1 +1 @@\n-old\n+new").omits("a.py");
}

#[test]
fn every_file_tool_is_recorded_and_undone() {
    let scene = Scene::new();
    scene.put("tree/sub/a.txt", "a\n");
    scene.put("linked.txt", "one\n");
    fs::hard_link(scene.root.join("linked.txt"), scene.root.join("twin.txt")).unwrap();
    let mut client = scene.serve_with(&[("MCP_TOOLSETS", "all")]);
    client
        .call("write_file", json!({"filepath": "new/in/b.txt", "content": "b\n"}))
        .ok()
        .says(": 1 added: new/in/b.txt]");
    client.edit("tree/sub/a.txt", "a", "A").ok().says(": 1 modified: tree/sub/a.txt]");
    client.edit("tree/sub/a.txt", "absent", "x").refused().omits("change-");
    client.call("delete_path", json!({"path": "tree", "recursive": true})).ok().says(": 1 deleted: tree/sub/a.txt]");
    client.edit("linked.txt", "one", "two").ok().says(": 2 modified: linked.txt, twin.txt]");
    let uncovered = client.call("write_file", json!({"filepath": "node_modules/x.js", "content": ""})).ok();
    uncovered.says("[not covered: node_modules/x.js (rebuildable folder)]").omits("change-");
    client.call("show_changes", json!({})).ok().omits("outside");
    ["search_and_replace: linked.txt", "delete_path: tree", "search_and_replace: tree", "write_file: new/in/b.txt"]
        .iter()
        .for_each(|call| drop(undo(&mut client).ok().says(call)));
    undo(&mut client).refused().says("No change made by a call is left");
    scene.holds("tree/sub/a.txt", "a\n");
    scene.holds("twin.txt", "one\n");
    assert!(!scene.has("new"));
}

#[test]
fn a_bare_undo_says_that_a_newer_write_is_out_of_its_reach() {
    let scene = Scene::new();
    scene.put("data/x.js", "one\n");
    let mut client = scene.serve_with(&[("MCP_HISTORY_EXCLUDE", "data")]);
    for name in ["a.txt", "b.txt"] {
        client.call("write_file", json!({"filepath": name, "content": "wanted\n"})).ok();
    }
    client.edit("data/x.js", "one", "two").ok();
    undo(&mut client).ok().says("removed b.txt").says("A newer call changed data/x.js");
    undo(&mut client).ok().says("removed a.txt").omits("newer");
    scene.holds("data/x.js", "two\n");
}

#[test]
fn edits_of_a_long_file_store_little_and_are_undone_in_turn() {
    let scene = Scene::new();
    let original: String =
        (0..50_000_u64).map(|line| format!("line {line}: {}\n", line.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect();
    scene.put("long.txt", &original);
    let mut client = scene.serve();
    let stored = || scene.state.join("history/pack-000001").metadata().unwrap().len();
    client.edit("long.txt", "line 7:", "seven:").ok();
    let first = stored();
    for line in [49_999, 25_000, 8] {
        client.edit("long.txt", &format!("line {line}:"), "edited:").ok();
    }
    assert!(stored() - first < first / 5);
    client.sh("true").omits("change-");
    (0..4).for_each(|_| drop(undo(&mut client).ok().says("reverted long.txt")));
    assert!(fs::read_to_string(scene.root.join("long.txt")).unwrap() == original);
}

#[test]
fn without_a_log_changes_between_calls_are_kept_apart_and_labelled() {
    let scene = Scene::new();
    scene.put("a.txt", "v0\n");
    let mut client = scene.serve_with(&[UNLOGGED]);
    let start = snapshot(&mut client);
    client.sh("echo agent > agent.txt").done();
    scene.put("a.txt", "v0\nmine\n");
    client.edit("a.txt", "v0", "v1").ok();
    let job = client.call("run_bash", json!({"command": "echo j > job.txt; sleep 60", "background": true})).id("job");
    eventually("the job writes", || fs::read(scene.root.join("job.txt")).ok().filter(|bytes| !bytes.is_empty()));
    let listing = client.call("show_changes", json!({})).ok();
    listing.says(&format!("while {job} ran\n  1 added: job.txt")).says("from outside\n  1 modified: a.txt");
    client.call("undo_change", json!({"change_id": start})).refused().says("is a snapshot, not a change");
    undo(&mut client).ok().says("is newer, but was made while a job ran");
    undo(&mut client).ok();
    scene.holds("a.txt", "v0\nmine\n");
    assert!(scene.has("job.txt") && !scene.has("agent.txt"));
    let restored = client.call("restore_state_snapshot", json!({"snapshot_id": start})).ok();
    restored.says("from outside to:\n  a.txt\n  job.txt").says(&format!("may change the files again: {job}]"));
}

#[test]
fn without_a_log_overlapping_commands_share_one_change() {
    let scene = Scene::new();
    scene.put("edited.txt", "v0\n");
    let (mut one, mut other) = (scene.serve_with(&[UNLOGGED]), scene.serve_with(&[UNLOGGED]));
    let first = start_gated(&scene, &mut one, "echo 1 > first.txt", "a");
    other.edit("edited.txt", "v0", "v1").ok().says(": 1 modified: edited.txt]");
    let second = start_gated(&scene, &mut other, "echo 2 > second.txt", "b");
    scene.put("unnamed.txt", "");
    scene.put(".venv/a", "");
    let first = one.finish(first).says(": 3 added: first.txt, second.txt, unnamed.txt]").id("change");
    scene.put(".venv/b", "");
    other.finish(second).says(&format!("any change by this one is in {first}]"));
    let listing = one.call("show_changes", json!({})).ok().says("at the same time as").omits("outside");
    assert_eq!(listing.text.matches("change-").count(), 2);
    other.call("undo_change", json!({"change_id": first})).ok();
    assert!(!scene.has("first.txt") && !scene.has("second.txt"));
    scene.holds("edited.txt", "v1\n");
}

#[test]
fn an_edit_in_the_middle_of_a_command_is_undone_in_its_turn() {
    let scene = Scene::new();
    scene.put("a.txt", "v0\n");
    let mut client = scene.serve();
    let gated = "echo v1 > a.txt; until grep -q v2 a.txt; do sleep 0.02; done; echo v3 > a.txt";
    let command = client.start("run_bash", json!({"command": gated}));
    eventually("the command writes", || (fs::read(scene.root.join("a.txt")).unwrap() == b"v1\n").then_some(()));
    client.edit("a.txt", "v1", "v2").ok();
    assert_eq!(client.finish(command).done().text.matches("[change-").count(), 2);
    for version in ["v2\n", "v1\n", "v0\n"] {
        undo(&mut client).ok();
        scene.holds("a.txt", version);
    }
}

#[test]
fn a_command_that_times_out_is_cancelled_or_outlives_its_server_can_be_undone() {
    let scene = Scene::new();
    ["a", "b", "c"].iter().for_each(|name| drop(scene.put(name, name)));
    let mut client = scene.serve_with(&[UNLOGGED]);
    client.call("run_bash", json!({"command": "rm a; sleep 60", "timeout": 1})).refused().says(": 1 deleted: a]");
    let call = start_gated(&scene, &mut client, "rm b", "cancel");
    client.notify("notifications/cancelled", json!({"requestId": call}));
    eventually("the call ends", || {
        let mut names = fs::read_dir(scene.state.join("writers")).unwrap().map(|entry| entry.unwrap().path());
        names.all(|name| name.extension().is_some_and(|it| it == "agent")).then_some(())
    });
    undo(&mut client).ok().says("brought back b");
    start_gated(&scene, &mut client, "rm c", "kill");
    client.kill();
    let mut client = scene.serve();
    let doubtful = undo(&mut client).refused().says("only by its id").id("change");
    client.call("undo_change", json!({"change_id": doubtful})).ok().says("interrupted");
    undo(&mut client).ok();
    ["a", "b", "c"].iter().for_each(|name| scene.holds(name, name));
}

#[test]
fn paths_limit_an_undo_or_a_restore_and_a_dry_run_changes_nothing() {
    let scene = Scene::new();
    ["d/in/a", "d/b", "c"].iter().for_each(|name| drop(scene.put(name, "old")));
    let mut client = scene.serve();
    let start = snapshot(&mut client);
    client.sh("rm -r d; echo new > c").done();
    client.call("undo_change", json!({"dry_run": true})).ok().says("DRY RUN").says("bring back d/b").omits("[change-");
    client.call("undo_change", json!({"paths": ["d/b", "misspelt"]})).refused().says("'misspelt'");
    client.call("undo_change", json!({"paths": "../ws2"})).refused().says("outside the workspace boundary");
    assert!(!scene.has("d"));
    client.call("restore_state_snapshot", json!({"snapshot_id": start, "paths": ["./d/in/"]})).ok();
    assert!(scene.has("d/in/a") && !scene.has("d/b"));
    undo(&mut client).ok().says("restore_state_snapshot");
    client.call("undo_change", json!({"paths": ["d/b"]})).ok().says(": 1 added: d/b]");
    scene.holds("c", "new\n");
    undo(&mut client).ok().says("rm -r d");
    ["d/in/a", "d/b", "c"].iter().for_each(|name| scene.holds(name, "old"));
}

#[test]
fn what_has_no_copy_is_named_and_never_lost() {
    let scene = Scene::new();
    ["repo/.git/HEAD", "cache/CACHEDIR.TAG", "env/pyvenv.cfg", "app.log", "small"]
        .iter()
        .for_each(|name| drop(scene.put(name, "old")));
    fs::File::create(scene.root.join("huge")).unwrap().set_len(5 << 30).unwrap();
    let mut client = scene.serve_with(&[("MCP_HISTORY_EXCLUDE", "*.log")]);
    let start = client.call("create_state_snapshot", json!({})).ok().says("1 file, 3 bytes, without");
    let start = start.says("[not covered: huge (larger than MCP_HISTORY_MAX_FILE_BYTES)]").id("snap");
    client.sh("echo new | tee cache/x env/x app.log").done().omits("change-");
    client.sh("mv huge small").says("not covered: huge");
    undo(&mut client).ok().says("Could undo nothing").says("small (not covered, so never overwritten");
    let restored = client.call("restore_state_snapshot", json!({"snapshot_id": start})).ok();
    restored.says("Partly restored").says("huge (it was not covered");
    assert_eq!(scene.root.join("small").metadata().unwrap().len(), 5 << 30);
    ["cache/x", "env/x", "app.log"].iter().for_each(|name| scene.holds(name, "new\n"));
}

#[test]
fn an_ordinary_user_gets_past_narrow_modes_and_is_told_of_unreadable_files() {
    let scene = Scene::new();
    let mut server = scene.command(&[]);
    if scene.root.metadata().is_ok_and(|root| std::os::unix::fs::MetadataExt::uid(&root) == 0) {
        // The binary's own folder may be closed to other users.
        let binary = scene.base.path().join("server");
        fs::copy(server.get_program(), &binary).unwrap();
        for folder in [scene.base.path(), &scene.root, &scene.state] {
            std::os::unix::fs::chown(folder, Some(65534), Some(65534)).unwrap();
        }
        server = std::process::Command::new("/bin/sh");
        // A thread of this process may fork while the copy is open for writing, and make it busy for a moment.
        server.args(["-c", "until \"$0\" --version >&2; do sleep 0.1; done; exec \"$0\""]).arg(binary);
        server.env("WORKSPACE_ROOT", &scene.root).env("MCP_STATE_DIR", &scene.state).uid(65534).gid(65534);
    }
    let mut client = Client::connect(server.stderr(Stdio::null()));
    client.sh("mkdir -p d/in; echo a > d/in/a; echo b > b; chmod 555 d/in").done();
    let start = snapshot(&mut client);
    client.sh("chmod 755 d/in; echo new > d/in/a; echo > d/in/c; chmod 555 d/in; chmod 0 d b").says("d (unreadable)");
    client.call("create_state_snapshot", json!({})).ok().says("[not covered: b, d (unreadable)]");
    client.call("restore_state_snapshot", json!({"snapshot_id": start})).ok().says("Restored");
    scene.holds("d/in/a", "a\n");
    assert!(!scene.has("d/in/c"));
    assert_eq!(scene.root.join("d/in").metadata().unwrap().permissions().mode() & 0o777, 0o555);
    client.sh("cat b; chmod 755 d/in").done();
    scene.put("locked", "the person's\n");
    fs::set_permissions(scene.root.join("locked"), fs::Permissions::from_mode(0o000)).unwrap();
    client.sh("rm -f locked").says("history cannot read locked to make a copy");
    fs::set_permissions(scene.root.join("locked"), fs::Permissions::from_mode(0o444)).unwrap();
    client.sh("rm -f locked").says("1 deleted: locked");
    undo(&mut client).ok();
    scene.holds("locked", "the person's\n");
    client.sh("chmod 644 .").says("the workspace folder itself cannot be read");
    undo(&mut client).refused().says("chmod u+rwx");
    fs::set_permissions(&scene.root, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_store_inside_the_workspace_comes_with_a_warning_and_outlives_its_folder() {
    let scene = Scene::new();
    let state = scene.root.join(".mcp");
    let settings = [("MCP_STATE_DIR", state.to_str().unwrap()), ("MCP_WRITE_LOG", "off")];
    let mut client = scene.serve_with(&settings);
    client.sh("echo 1 > a").says(": 1 added: a]").says("where a command can destroy it").omits(".mcp");
    client.sh("echo 2 > a").omits("destroy");
    client.sh("rm -rf .mcp a").says(": 1 deleted: a]").says("have been written again");
    client.sh("echo 4 > a").says(": 1 added: a]").omits("written again");
    let mut next = scene.serve_with(&settings);
    for _ in 0..3 {
        undo(&mut next).ok();
    }
    scene.holds("a", "1\n");
}

#[test]
fn manual_history_records_only_snapshots_and_restores() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_HISTORY", "manual")]);
    client.sh("echo v0 > a.txt").done().omits("change-");
    client.edit("a.txt", "v0", "v1").ok().omits("change-");
    assert!(!scene.state.join("history").exists());
    let start = client.call("create_state_snapshot", json!({"description": "two\nlines"})).id("snap");
    client.call("list_state_snapshots", json!({})).ok().says("Z  two\\nlines  1 file, 3 bytes");
    client.sh("echo v2 > a.txt").done();
    client.call("restore_state_snapshot", json!({"snapshot_id": start})).ok().says("[change-");
    undo(&mut client).ok();
    scene.holds("a.txt", "v2\n");
    client.call("delete_state_snapshot", json!({"snapshot_id": start})).ok();
    client.call("list_state_snapshots", json!({})).ok().says("No snapshots.");
}

#[test]
fn long_results_are_bounded_and_say_how_to_get_the_rest() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let id = client.sh("seq 100000 > a-long; printf '\\0\\1' > binary; ln -s binary link; mkdir many; cd many; seq 3000 | xargs touch").id("change");
    let all = client.call("show_changes", json!({"id": id})).ok().says("[the diff of a-long is cut").says("pass paths");
    assert!(all.omits("bytes cut here").text.len() <= 46_000);
    let some = client.call("show_changes", json!({"id": id, "paths": ["binary", "link"]})).ok();
    some.says("added binary (binary; 2 bytes)").says("added link (link to binary)");
    undo(&mut client).ok().says(" more\n[change-").says("3003 deleted");
}

#[test]
fn a_bad_exclude_glob_stops_the_start() {
    let output = Scene::new().command(&[("MCP_HISTORY_EXCLUDE", "{a")]).stdin(Stdio::null()).output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("MCP_HISTORY_EXCLUDE"));
}

#[test]
fn a_command_returns_while_the_store_is_held_and_its_change_is_recorded_afterwards() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[UNLOGGED]);
    snapshot(&mut client);
    let store = fs::File::open(scene.state.join("history")).unwrap();
    store.lock().unwrap();
    client.sh("echo > a").done().says("still looking").says("ran uncovered");
    store.unlock().unwrap();
    client.call("show_changes", json!({})).ok().says("run_bash: echo > a (ran uncovered");
}
