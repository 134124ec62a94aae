//! Files that run by themselves: held until approved, or with `MCP_AUTORUN=report` only reported.

mod authors;
mod drafts;
mod had;
mod table;
mod undoing;

use std::{fs, os::unix::fs::PermissionsExt, process::Output};

use serde_json::json;

use crate::{
    history::git::{host, linked_worktree},
    support::{BINARY, Client, Scene, eventually},
};

const HOOK: &str = "printf '#!/bin/sh\\necho hi\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit";
const COMMIT: &str = "git -c user.name=t -c user.email=t@example.com commit -q";

fn repository() -> Scene {
    let scene = Scene::new();
    host(&scene.root, "git init -qb main && git commit -q --allow-empty -m first");
    scene
}

fn holding(scene: &Scene) -> Client {
    scene.serve_with(&[("MCP_TOOLSETS", "all")])
}

fn reporting(scene: &Scene) -> Client {
    scene.serve_with(&[("MCP_AUTORUN", "report"), ("MCP_TOOLSETS", "all")])
}

fn approve(scene: &Scene, arguments: &[&str]) -> Output {
    scene.command(&[]).arg("approve").args(arguments).output().unwrap()
}

#[track_caller]
fn approved(scene: &Scene, arguments: &[&str]) -> String {
    let output = approve(scene, arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn local_config(scene: &Scene) -> String {
    host(&scene.root, "git config --local --list")
}

#[test]
fn a_change_is_reported_once_and_stands() {
    let scene = repository();
    let mut client = reporting(&scene);
    client.sh(HOOK).says("[runs by itself: .git/hooks/pre-commit added");
    client.sh("git config alias.x '!true'; git remote add up ../x").says(".git/config modified (alias.x)");
    client.call("write_file", json!({"filepath": ".envrc", "content": "x\n"})).says("[runs by itself: .envrc added");
    client.call("delete_path", json!({"path": ".envrc"})).says("[runs by itself: .envrc deleted");
    scene.put(".mcp.json", "{}");
    client.sh("git config branch.main.remote up; echo a > sub.envrc").done().omits("runs by itself");
    assert!(scene.has(".git/hooks/pre-commit") && approved(&scene, &[]).contains("Nothing is held"));
}

#[test]
fn a_hook_waits_for_the_person_and_a_command_cannot_approve_it() {
    let scene = repository();
    let mut client = holding(&scene);
    let held = client.sh(&format!("{HOOK}; echo a > a.txt")).says("1 added: a.txt]").id("held");
    assert!(scene.has("a.txt") && !scene.has(".git/hooks/pre-commit"));
    client.sh(&format!("MCP_STATE_DIR={} {BINARY} approve {held}", scene.state.display())).omits("[Exit code: 0]");
    assert!(!scene.has(".git/hooks/pre-commit"));
    let listing = approved(&scene, &[]);
    assert!(
        listing.contains(&held) && listing.contains("+echo hi") && !scene.has(".git/hooks/pre-commit"),
        "{listing}"
    );

    approved(&scene, &[&held]);
    client.sh("true").done().says("[user: approved").omits("held-");
    assert_ne!(fs::metadata(scene.root.join(".git/hooks/pre-commit")).unwrap().permissions().mode() & 0o100, 0);
    assert!(!approve(&scene, &[&held]).status.success());
    assert_eq!(approved(&scene, &[]).trim(), "Nothing is held.");
}

#[test]
fn ordinary_git_is_never_held() {
    let scene = repository();
    scene.put(".husky/pre-commit", "true\n");
    host(&scene.root, "git add . && git commit -qm husky && git config core.pager cat");
    let work = format!(
        "echo a > a && git add a && {COMMIT} -m a && git remote add up ../x && git clone -q . copy && git init -q new \
         && git init -q --bare bare.git && git worktree add -q tree && git worktree remove tree && git gc -q \
         && git -c protocol.file.allow=always submodule -q add ./copy sub && git config alias.st 'status -sb' && rm -rf copy"
    );
    holding(&scene).sh(&work).done().omits("held-").omits("runs by itself");
}

#[test]
fn a_worktree_comes_and_goes_with_the_persons_hooks() {
    for folder in [".githooks", ".husky"] {
        let scene = repository();
        scene.put(format!("{folder}/pre-commit"), "true\n");
        host(&scene.root, &format!("git add . && git commit -qm hooks && git config core.hooksPath {folder}"));
        let mut client = holding(&scene);
        client.sh("git worktree add -q tree").done().omits("held-");
        client.sh(&format!("echo false > tree/{folder}/pre-commit")).says("[held-");
        client.sh("git worktree remove tree").done().omits("held-");
        assert!(!scene.has("tree"));
    }
}

#[test]
fn the_scripts_that_huskys_stubs_run_are_held_in_any_folder() {
    let scene = repository();
    scene.put("web/.husky/_/pre-commit", "sh web/.husky/pre-commit\n");
    scene.put("web/.husky/pre-commit", "true\n");
    host(&scene.root, "git config core.hooksPath web/.husky/_");
    holding(&scene).sh("echo false >> web/.husky/pre-commit").says("[held-");
    scene.holds("web/.husky/pre-commit", "true\n");
}

#[test]
fn only_the_keys_that_start_a_program_are_held() {
    let scene = repository();
    host(&scene.root, "git config core.pager less && git config core.editor vi");
    let mut client = holding(&scene);
    let edit = "git config branch.main.remote up; git config --unset core.editor; git config core.pager ./p; \
                printf '[CORE] FsMonitor=./watch.sh' >> .git/config; touch .git/config.lock";
    let held = client.sh(edit).says("(core.editor, core.pager, core.fsmonitor)").id("held");
    fs::remove_file(scene.root.join(".git/config.lock")).unwrap();
    let kept = local_config(&scene);
    assert!(!kept.contains("fsmonitor") && !kept.contains("./p"), "{kept}");
    assert!(
        ["core.pager=less", "core.editor=vi", "branch.main.remote=up"].iter().all(|it| kept.contains(it)),
        "{kept}"
    );

    host(&scene.root, "git config user.name Later");
    approved(&scene, &[&held]);
    let released = local_config(&scene);
    assert!(["core.pager=./p", "core.fsmonitor=./watch.sh", "user.name=Later"].iter().all(|it| released.contains(it)));
    assert!(!released.contains("core.editor"), "{released}");
}

#[test]
fn what_is_on_the_disk_is_held_however_it_got_there() {
    let scene = repository();
    scene.put(".vscode/tasks.json", "mine\n");
    scene.put(".git/hooks/pre-push", "mine\n");
    scene.put("tools/pre-commit", "mine\n");
    scene.put("team.gitconfig", "");
    scene.put("envrc.sh", "mine\n");
    host(&scene.root, "git config include.path ../team.gitconfig && ln -s envrc.sh .envrc");
    let mut client = holding(&scene);
    for (command, planted) in [
        ("echo x > x; mv x .mcp.json", ".mcp.json"),
        ("echo x >> envrc.sh", ""),
        ("ln .vscode/tasks.json other; echo x >> other", ""),
        ("mkdir v; echo x > v/tasks.json; rm -r .vscode; ln -s v .vscode", ""),
        ("rm -r .vscode; echo x > .vscode", ""),
        ("mkdir h; echo x > h/post-merge; mv .git/hooks old; mv h .git/hooks", ".git/hooks/post-merge"),
        ("rm -r .git/hooks; ln -s ../tools .git/hooks", ".git/hooks/pre-commit"),
        ("git config core.hooksPath tools", ""),
        ("printf '[core]\\npager = x\\n' > team.gitconfig", ""),
        ("mkdir -p .claude/hooks/a; echo x > .claude/hooks/a/b; chmod 500 .claude/hooks/a", ".claude/hooks/a/b"),
        ("echo x > .git/hooks/post-commit; chmod 100 .git/hooks", ".git/hooks/post-commit"),
        ("git init -q node_modules/a; echo x > node_modules/a/.git/hooks/update", "node_modules/a/.git/hooks/update"),
        ("git init -q --bare b; echo x > b/hooks/update", "b/hooks/update"),
        ("git init -q a.held-1; truncate -s 5M a.held-1/.git/hooks/update", "a.held-1/.git/hooks/update"),
        ("mkdir s; echo 'gitdir: /nonexistent/repository' > s/.git", "s/.git"),
        ("mkfifo .devcontainer.json", ".devcontainer.json"),
        ("truncate -s 5M .git/hooks/pre-rebase", ".git/hooks/pre-rebase"),
        ("mkdir many; (cd many; seq 300 | xargs touch); mv many .devcontainer", ".devcontainer/300"),
    ] {
        client.sh(command).done().says("[held-");
        assert!(planted.is_empty() || !scene.has(planted), "{command}");
        for name in [".vscode/tasks.json", ".git/hooks/pre-push", "tools/pre-commit", ".envrc"] {
            assert_eq!(fs::read_to_string(scene.root.join(name)).unwrap(), "mine\n", "{name} after {command}");
        }
        let keys = host(&scene.root, "git config --local --includes --list");
        assert!(!keys.contains("hookspath") && !keys.contains("pager"), "{command}: {keys}");
        client.sh("chmod u+rwx .git/hooks").done().omits("held-");
    }
    scene.holds("v/tasks.json", "x\n");
    client.sh("chmod 700 .claude/hooks/a").done();
}

#[test]
fn a_configuration_that_does_not_parse_is_held_whole() {
    let scene = repository();
    let before = fs::read(scene.root.join(".git/config")).unwrap();
    holding(&scene).sh("printf '[core]\\npager = x\\0y\\n' >> .git/config").says("[held-");
    scene.holds(".git/config", before);
}

#[test]
fn a_file_tools_write_is_held_and_is_no_change() {
    let scene = repository();
    scene.put(".mcp.json", "{\"a\": 1}\n");
    let mut client = holding(&scene);
    let held = client.edit(".mcp.json", "1", "2").omits("[change-").id("held");
    client.call("delete_path", json!({"path": ".mcp.json"})).says(".mcp.json deleted").omits("[change-");
    scene.holds(".mcp.json", "{\"a\": 1}\n");

    scene.put(".mcp.json", "{\"a\": 3}\n");
    assert!(String::from_utf8(approve(&scene, &[&held]).stderr).unwrap().contains("has changed since"));
    scene.holds(".mcp.json", "{\"a\": 3}\n");
    approved(&scene, &["--discard", &held]);
    assert!(!approved(&scene, &[]).contains(&held));
}

#[test]
fn a_file_too_large_to_copy_is_set_aside_and_can_be_approved() {
    let scene = repository();
    let held = holding(&scene).sh("truncate -s 5M .git/hooks/pre-push").id("held");
    assert!(scene.has(format!(".git/hooks/pre-push.{held}")) && !scene.has(".git/hooks/pre-push"));
    approved(&scene, &[&held]);
    assert_eq!(fs::metadata(scene.root.join(".git/hooks/pre-push")).unwrap().len(), 5 << 20);
}

#[test]
fn what_the_state_folder_cannot_keep_is_set_aside() {
    let scene = repository();
    fs::write(scene.state.join("autorun"), "in the way of the folder").unwrap();
    let held = holding(&scene).sh("echo x > .envrc; git config core.pager x").says("could not keep it").id("held");
    scene.holds(format!(".envrc.{held}"), "x\n");
    assert_eq!(host(&scene.root, &format!("git config -f .git/config.{held} core.pager")).trim(), "x");
    assert!(!scene.has(".envrc") && !local_config(&scene).contains("pager"));
}

fn start_job(client: &mut Client, command: &str) -> String {
    client.call("run_bash", json!({"command": command, "background": true})).ok().id("job")
}

#[test]
fn a_jobs_write_is_held_while_it_runs_and_an_approval_then_stands() {
    let scene = repository();
    let mut client = holding(&scene);
    scene.put(".vscode/tasks.json", "{}\n");
    let job = start_job(&mut client, "echo x > .envrc; touch written; sleep 600");
    eventually("it is put back", || (scene.has("written") && !scene.has(".envrc")).then_some(()));
    let held = client.call("poll_job", json!({"job_id": job})).says(".envrc added").id("held");
    approved(&scene, &[&held]);
    client.sh("true").omits("[held-");
    client.call("cancel_job", json!({"job_id": job})).omits("held-");
    scene.holds(".envrc", "x\n");

    scene.put(".envrc", "mine\n");
    client.sh("true").omits("held-");
    scene.holds(".envrc", "mine\n");
    scene.holds(".vscode/tasks.json", "{}\n");
}

#[test]
fn a_slow_commands_write_is_reported_as_its_own() {
    let scene = repository();
    reporting(&scene).sh("echo x > .envrc; sleep 1").says("[runs by itself: .envrc added;");
}

#[test]
fn a_jobs_write_is_reported_by_the_next_call() {
    let scene = repository();
    let mut client = reporting(&scene);
    start_job(&mut client, "until [ -e go ]; do sleep 0.02; done; echo x > .envrc; touch written; sleep 600");
    scene.put("go", "");
    eventually("it is written", || scene.has("written").then_some(()));
    client.sh("true").says("[runs by itself: .envrc added while a job");
    client.sh("true").omits("runs by itself");
}

#[test]
fn what_a_killed_servers_command_wrote_is_held_by_the_next_and_a_clean_exit_blames_nobody() {
    let scene = repository();
    let mut client = holding(&scene);
    start_job(&mut client, "sleep 600");
    client.close();
    scene.put(".mcp.json", "{}\n");
    let mut client = holding(&scene);
    client.sh("true").omits("held-");

    // The server is not asked before git writes a file of the work tree.
    let job = start_job(&mut client, "until [ -e go ]; do sleep 0.01; done; git log --output=.envrc; sleep 600");
    // So that no poll of its guard comes between the write and the kill.
    rustix::process::kill_process(rustix::process::Pid::from_child(&client.process), rustix::process::Signal::STOP)
        .unwrap();
    scene.put("go", "");
    eventually(&format!("{job} writes"), || scene.has(".envrc").then_some(()));
    client.kill();
    let mut client = holding(&scene);
    let reply =
        eventually("its supervisor has gone too", || Some(client.sh("true")).filter(|it| it.text.contains("held-")));
    reply.says(".envrc added").says("[held-");
    assert!(scene.has(".mcp.json") && !scene.has(".envrc"));
}

#[test]
fn the_outer_repository_is_held_even_when_the_rest_is_only_reported() {
    let (scene, git_dir) = linked_worktree();
    let mut client = scene.serve_with(&[("MCP_GIT_DIR", &git_dir), ("MCP_AUTORUN", "report")]);
    let before = host(&scene.root, "git rev-parse --git-common-dir");
    let command = format!(
        "echo x > {git_dir}/../../hooks/pre-push; git config core.pager x; git config branch.task.remote up; \
         echo x > .envrc; git init -q other; echo $PWD/other/.git > {git_dir}/commondir"
    );
    let reply = client.sh(&command).done().says("[runs by itself: .envrc added").omits(&git_dir);
    let held = reply.says("(outer git folder)/hooks/pre-push added").id("held");
    let keys = local_config(&scene);
    assert!(keys.contains("branch.task.remote=up") && !keys.contains("pager"), "{keys}");
    assert!(scene.has(".envrc") && !scene.outside.join(".git/hooks/pre-push").exists());
    assert_eq!(host(&scene.root, "git rev-parse --git-common-dir"), before);
    approved(&scene, &[&held]);
    assert!(scene.outside.join(".git/hooks/pre-push").exists());
}

#[test]
fn a_nested_repositorys_hook_is_reported_and_the_persons_is_not() {
    let scene = Scene::new();
    host(&scene.root, "git init -q a/b && echo mine > a/b/.git/hooks/pre-push");
    let mut client = reporting(&scene);
    client.sh("true").omits("runs by itself");
    client.sh("git init -q c && echo x > c/.git/hooks/update").says("[runs by itself: c/.git/hooks/update added;");
}
