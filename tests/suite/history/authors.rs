//! Each change has its true author: a call, a job or the person, and one agent among several.

use std::{fs, io::Write, process::Output};

use serde_json::{Value, json};

use super::git::{git, host, repository};
use crate::support::{Client, Reply, Scene, eventually};

pub const UNLOGGED: (&str, &str) = ("MCP_WRITE_LOG", "off");

/// Calls `meanwhile` while `command` stands at its word `WAIT`.
pub fn beside(client: &mut Client, command: &str, meanwhile: impl FnOnce()) -> Reply {
    let signals = tempfile::tempdir_in("/tmp").unwrap();
    let folder = signals.path().display();
    let wait = format!("touch {folder}/begun; until [ -e {folder}/go ]; do sleep 0.01; done");
    let identity = "export GIT_AUTHOR_NAME=t GIT_AUTHOR_EMAIL=t GIT_COMMITTER_NAME=t GIT_COMMITTER_EMAIL=t";
    let call = client.start("run_bash", json!({"command": format!("{identity}; {}", command.replace("WAIT", &wait))}));
    eventually("the command waits", || fs::metadata(signals.path().join("begun")).ok());
    meanwhile();
    fs::write(signals.path().join("go"), "").unwrap();
    client.finish(call).done()
}

pub fn terminal(scene: &Scene, words: &[&str]) -> Output {
    scene.command(&[]).args(words).current_dir(&scene.root).output().unwrap()
}

/// Newest first.
pub fn changes(scene: &Scene) -> Vec<Value> {
    let mut listing: Value =
        serde_json::from_slice(&terminal(scene, &["history", "--json", "-n", "999"]).stdout).unwrap();
    serde_json::from_value(listing["changes"].take()).unwrap()
}

fn undo_run(client: &mut Client) -> Reply {
    client.call("undo_change", json!({"since": "review"}))
}

fn append(scene: &Scene, name: &str, text: &str) {
    fs::File::options().append(true).open(scene.root.join(name)).unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn what_the_person_saves_commits_and_stashes_during_a_command_stays() {
    let scene = repository();
    let mut client = scene.serve();
    let reply = beside(&mut client, "echo x > made.txt; git tag agents; WAIT; git branch later v1", || {
        host(&scene.root, "git stash -q; echo mine > design.md; git add design.md; git commit -qm design");
    });
    reply.says("1 added: made.txt").says("agents").omits("design").omits("b.txt").omits("stash");
    undo_run(&mut client).ok();
    assert!(!scene.has("made.txt") && scene.has("design.md"));
    let state = host(&scene.root, "git log -1 --format=%s; git stash list | wc -l; git tag; git branch --list later");
    assert_eq!(state, "design\n2\nv1\n");
}

#[test]
fn what_the_person_saves_in_a_folder_that_a_command_has_just_moved_stays() {
    // An overwrite has history look at that one file, before it has seen the move.
    for (command, folder) in [
        ("mv old new; WAIT; echo agent > elsewhere", "new"),
        ("mv old new; WAIT; echo agent > new/other", "new"),
        ("mv old away; echo agent > elsewhere; mv away old; WAIT", "old"),
        ("mv old away; echo agent > away/other; mv away old; WAIT", "old"),
    ] {
        let scene = Scene::new();
        let mut client = scene.serve();
        ["old/file", "old/other", "first"].iter().for_each(|name| drop(scene.put(name, "start\n")));
        client.sh("mv first elsewhere").done();
        beside(&mut client, command, || {
            host(&scene.root, &format!("echo mine >> {folder}/file; echo mine > {folder}/notes"));
        });
        undo_run(&mut client).ok();
        assert_eq!(host(&scene.root, "cat */file */notes */other first"), "start\nmine\nmine\nstart\nstart\n");
    }
}

#[test]
fn a_branch_that_the_person_checks_out_during_its_command_stays() {
    let scene = repository();
    let mut client = scene.serve();
    beside(&mut client, "git branch new; WAIT", || drop(host(&scene.root, "git checkout -q new")));
    undo_run(&mut client).says("HEAD has moved");
    assert_eq!(host(&scene.root, "git log -1 --format=%s"), "second\n");
}

#[test]
fn a_commit_on_which_the_person_builds_at_once_stays_and_is_named() {
    let scene = repository();
    let mut client = scene.serve();
    beside(&mut client, "git commit -qm agents; WAIT", || drop(host(&scene.root, "git commit -qam mine")));
    let report = undo_run(&mut client);
    assert!(report.text.contains("main"), "{}", report.text);
    assert_eq!(host(&scene.root, "git log -2 --format=%s"), "mine\nagents\n");
}

#[test]
fn in_a_linked_worktree_the_persons_stash_stays() {
    let scene = Scene::new();
    host(&scene.outside, "git init -q; git add .; git commit -qm first; git worktree add -q ../ws");
    let git_dir = scene.outside.join(".git/worktrees/ws");
    let mut client = scene.serve_with(&[("MCP_GIT_DIR", git_dir.to_str().unwrap())]);
    beside(&mut client, "git tag agents; WAIT", || {
        drop(host(&scene.outside, "echo more >> private.txt; git stash -q"))
    });
    undo_run(&mut client).ok();
    assert_eq!(host(&scene.outside, "git tag; git stash list | wc -l"), "1\n");
}

#[test]
fn a_save_before_the_commands_write_of_the_same_file_is_merged() {
    let scene = Scene::new();
    scene.put("f", "one\ntwo\nthree\n");
    let mut client = scene.serve();
    beside(&mut client, "WAIT; sed -i s/one/agent/ f", || append(&scene, "f", "mine\n")).says("1 modified: f");
    undo_run(&mut client).ok();
    scene.holds("f", "one\ntwo\nthree\nmine\n");
}

#[test]
fn a_save_after_the_commands_write_is_merged_or_left_and_named() {
    for is_seen_between in [true, false] {
        let scene = Scene::new();
        scene.put("f", "one\ntwo\nthree\n");
        let mut client = scene.serve();
        beside(&mut client, "sed -i s/one/agent/ f; WAIT", || {
            if is_seen_between {
                assert_eq!(changes(&scene).len(), 1);
            }
            append(&scene, "f", "mine\n");
        });
        let report = undo_run(&mut client);
        if is_seen_between || !report.failed {
            scene.holds("f", "one\ntwo\nthree\nmine\n");
        } else {
            report.says("f (");
            scene.holds("f", "agent\ntwo\nthree\nmine\n");
        }
    }
}

#[test]
fn an_edit_inside_a_folder_that_the_command_has_just_moved_is_the_persons() {
    let scene = Scene::new();
    scene.put("old/f", "one\n");
    scene.put("old/g", "g\n");
    let mut client = scene.serve();
    beside(&mut client, "mv old new; WAIT", || append(&scene, "new/f", "mine\n")).says("1 moved").omits("modified");
    undo_run(&mut client).ok();
    scene.holds("old/f", "one\nmine\n");
}

#[test]
fn a_jobs_writes_belong_to_the_run_and_to_no_other_command() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let server = "exec 3>> dev.log; while :; do echo x >&3; echo x >> app.db; sleep 0.02; done";
    let job = client.call("run_bash", json!({"command": server, "background": true})).id("job");
    eventually("the job writes", || fs::metadata(scene.root.join("app.db")).ok());
    scene.put("mine", "mine\n");
    client.sh("touch one; sleep 0.1").done().says("1 added: one").omits("app.db").omits("dev.log");
    client.call("undo_change", json!({})).ok().says("removed one");
    client.call("cancel_job", json!({"job_id": job})).ok().says("2 added: app.db, dev.log");
    undo_run(&mut client).ok().omits("include_jobs");
    assert!(scene.has("mine") && !scene.has("app.db") && !scene.has("dev.log"));
    assert_eq!(fs::read_dir(scene.state.join("writers")).unwrap().count(), 1, "only the agent's own file is left");
}

#[test]
fn a_command_that_outlasts_its_call_is_undone_like_a_quick_one() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_REPLY_WITHIN", "1")]);
    let job = client.sh("echo a > a; until [ -e go ]; do sleep 0.01; done; echo b > b").says("1 added: a").id("job");
    scene.put("go", "");
    eventually("the job ends", || {
        let polled = client.call("poll_job", json!({"job_id": job, "wait": 1, "until_exit": true}));
        polled.text.contains("2 added: a, b").then_some(())
    });
    client.call("undo_change", json!({})).ok();
    assert!(scene.has("go") && !scene.has("a") && !scene.has("b"));
}

#[test]
fn commands_that_run_together_are_told_apart_whatever_their_text() {
    let scene = Scene::new();
    scene.put("gen.sh", "echo x > out.txt\n");
    let (mut one, mut other) = (scene.serve(), scene.serve());
    let reader = beside(&mut one, "WAIT; ls out.txt", || drop(other.sh("sh gen.sh").says("1 added: out.txt")));
    reader.omits("change-");
}

#[test]
fn a_write_through_a_hard_link_is_the_commands() {
    let scene = Scene::new();
    scene.put("a", "old\n");
    fs::hard_link(scene.root.join("a"), scene.root.join("b")).unwrap();
    scene.serve().sh("echo new >> b").says("2 modified: a, b");
}

#[test]
fn what_a_killed_servers_command_wrote_is_its_own_and_later_saves_are_not() {
    let scene = Scene::new();
    let mut client = scene.serve();
    client.start("run_bash", json!({"command": "echo x > made; mkdir done; sleep 600"}));
    eventually("the command has written", || fs::metadata(scene.root.join("done")).ok());
    client.kill();
    scene.put("mine", "mine\n");
    eventually("the undo takes it all", || {
        terminal(&scene, &["undo", "--since", "review"]);
        (!scene.has("done")).then_some(())
    });
    assert!(scene.has("mine") && !scene.has("made"));
}

#[test]
fn an_agent_takes_back_anothers_work_only_by_its_id_or_once_that_one_has_gone() {
    let scene = Scene::new();
    let (mut one, mut two) = (scene.serve(), scene.serve());
    one.sh("touch one").done();
    two.call("write_file", json!({"filepath": "two", "content": ""})).ok();
    let by_id = two.sh("touch three").id("change");
    one.call("undo_change", json!({})).ok().says("removed one");
    one.call("undo_change", json!({})).refused();
    undo_run(&mut one).ok();
    assert!(scene.has("two") && scene.has("three"));
    one.call("undo_change", json!({"change_id": by_id})).ok().says("removed three");
    two.close();
    one.call("undo_change", json!({})).ok().says("removed two");
}

#[test]
fn the_person_sees_and_drops_one_agents_work() {
    let scene = repository();
    let (mut one, mut two) = (scene.serve(), scene.serve());
    for number in 0..2 {
        git(&mut one, &format!("touch one{number}; git tag one{number}"));
        git(&mut two, &format!("touch two{number}"));
    }
    scene.put("mine", "");
    let authors: Vec<_> = changes(&scene).iter().map(|it| (it["agent"].clone(), it["client"].clone())).collect();
    assert_eq!(authors[0], (Value::Null, Value::Null));
    assert!(authors[1] == authors[3] && authors[2] == authors[4] && authors[1] != authors[2], "{authors:?}");
    assert_eq!(authors[1].1, "t");
    let first = authors[2].0.as_str().unwrap();
    let patch = String::from_utf8(terminal(&scene, &["diff", "--since", "review", "--agent", first]).stdout).unwrap();
    assert!(patch.contains("one1") && !patch.contains("two"), "{patch}");
    assert!(!terminal(&scene, &["undo", "--since", "review", "--agent", "agent-nobody"]).status.success());
    assert!(terminal(&scene, &["undo", "--since", "review", "--agent", first]).status.success());
    assert_eq!(host(&scene.root, "git tag; ls"), "v1\na.txt\nb.txt\nmine\ntwo0\ntwo1\n");
}

#[test]
fn without_a_log_a_foreground_command_has_all_that_changed_while_it_ran() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[UNLOGGED]);
    beside(&mut client, "touch made; WAIT", || drop(scene.put("mine", ""))).says("2 added: made, mine");
}
