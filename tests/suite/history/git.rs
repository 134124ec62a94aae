//! Git under history: what counts as a change, and what an undo puts back.

mod soundness;

use std::{fs, path::Path, process::Command};

use serde_json::json;

use super::authors::UNLOGGED;
use crate::support::{Client, Reply, Scene, eventually, memory::peak_mib};

/// Runs a script as the person would, outside the server, and gives what it prints.
#[track_caller]
pub fn host(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = command.envs(IDENTITY).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "Test"),
    ("GIT_AUTHOR_EMAIL", "test@example.com"),
    ("GIT_COMMITTER_NAME", "Test"),
    ("GIT_COMMITTER_EMAIL", "test@example.com"),
];

/// `main` has two commits, a stash, and `b.txt` staged and changed again. `mine` has a commit of its own.
fn repository_with(init_flags: &str) -> Scene {
    let scene = Scene::new();
    let script = format!(
        "git init -qb main {init_flags}; echo a > a.txt; echo b > b.txt; git add .; git commit -qm first
         git checkout -qb mine; echo m > m.txt; git add .; git commit -qm unpushed; git checkout -q main
         echo 2 >> a.txt; git commit -qam second; git tag -am one v1; echo s > b.txt; git stash -q
         echo staged > b.txt; git add b.txt; echo unstaged > b.txt"
    );
    host(&scene.root, &script);
    scene
}

pub fn repository() -> Scene {
    repository_with("")
}

/// All that git shows of the repository in `folder`, which must be sound.
#[track_caller]
pub fn picture(folder: &Path) -> String {
    let script = "git fsck --strict --no-dangling; git symbolic-ref -q HEAD || git rev-parse HEAD; git for-each-ref
                  git stash list --format='%H %gs'; git ls-files -s; git status; git diff; git worktree list
                  git config --local --list";
    host(folder, script)
}

#[track_caller]
pub fn git(client: &mut Client, command: &str) -> Reply {
    let env: serde_json::Map<_, _> = IDENTITY.iter().map(|(name, value)| (name.to_string(), json!(value))).collect();
    client.call("run_bash", json!({"command": command, "env": env})).done()
}

#[track_caller]
pub fn undo(client: &mut Client, change: &str) -> Reply {
    client.call("undo_change", json!({"change_id": change}))
}

/// Runs `command`, whose note must say `named`, then undoes it, redoes it and undoes it again.
#[track_caller]
fn round_trip(scene: &Scene, client: &mut Client, command: &str, named: &str) {
    let before = picture(&scene.root);
    let change = git(client, command).says(named).id("change");
    let after = picture(&scene.root);
    let undone = undo(client, &change).ok().says("Undid");
    assert_eq!(picture(&scene.root), before, "undo of {command}: {}", undone.text);
    let redone = undo(client, &own_change(&undone)).ok().says("Undid");
    assert_eq!(picture(&scene.root), after, "redo of {command}: {}", redone.text);
    undo(client, &own_change(&redone)).ok().says("Undid");
    assert_eq!(picture(&scene.root), before, "second undo of {command}");
}

pub fn own_change(reply: &Reply) -> String {
    let (_, note) = reply.text.rsplit_once("[change-").unwrap();
    format!("change-{}", note.split_once(':').unwrap().0)
}

#[test]
fn each_kind_of_move_is_named_undone_and_redone() {
    let scene = repository();
    let mut client = scene.serve();
    for (command, named) in [
        ("git checkout -qb work && git commit -qam work", "HEAD main -> work, branch work created at "),
        ("git reset -q --hard HEAD~1", "git: branch main "),
        ("git commit -q --amend -m other", "branch main"),
        ("git add b.txt", "git: index"),
        ("git checkout -q --detach", "HEAD main -> "),
        ("git branch -qD mine && git stash drop -q", "stash deleted (was "),
        ("git stash -q", "stash "),
        ("git stash -q && git stash drop -q 'stash@{1}'", "stash "),
        ("git pack-refs --all && git tag -d v1 && git branch -m mine mine/a", "tag v1 deleted"),
        ("git remote add up ../x && git update-ref refs/remotes/up/main HEAD", "config, up/main created"),
        ("git stash -q; git checkout -q mine; echo x > a.txt; git commit -qam x; ! git rebase main", "merge or rebase"),
        ("git worktree add -q tree", "worktree tree added"),
    ] {
        round_trip(&scene, &mut client, command, named);
    }
}

#[test]
fn a_repository_with_sha256_ids_is_covered_too() {
    let scene = repository_with("--object-format=sha256");
    let mut client = scene.serve();
    git(&mut client, "touch a.txt; git status; git gc -q").omits("[change-");
    round_trip(
        &scene,
        &mut client,
        "git branch -qD mine; git reflog expire --expire=now HEAD; git gc -q --prune=now",
        "mine",
    );
}

#[test]
fn looking_and_housekeeping_are_no_change() {
    let scene = repository();
    let mut client = scene.serve();
    for command in
        ["touch a.txt; git status; git log", "git pack-refs --all", "git gc -q", "git repack -qad; git prune"]
    {
        git(&mut client, command).omits("[change-").omits("not covered");
    }
}

#[test]
fn an_undo_brings_back_objects_that_a_later_call_pruned_and_deletes_none() {
    for is_packed in [false, true] {
        let scene = repository();
        host(&scene.root, if is_packed { "git gc -q" } else { "true" });
        let (before, mut client) = (picture(&scene.root), scene.serve());
        let change = git(&mut client, "git branch -qD mine; git commit -qm third").id("change");
        let third = host(&scene.root, "git rev-parse HEAD");
        git(&mut client, "git reflog expire --expire=now HEAD; git gc -q --prune=now").omits("[change-");
        undo(&mut client, &change).says("Undid");
        assert_eq!(picture(&scene.root), before);
        assert_eq!(host(&scene.root, "git show mine:m.txt"), "m\n");
        assert_eq!(host(&scene.root, "git rev-parse 'main@{1}'"), third);
    }
}

#[test]
fn a_deleted_or_damaged_repository_comes_back_whole() {
    let scene = repository();
    host(&scene.root, "echo mine > .git/hooks/pre-push; git gc -q; git commit -q --allow-empty -m loose -o");
    let listing = "find .git -type f -exec cksum {} + | grep -v ' .git/index' | sort -k3; find .git -type d | sort";
    let (before, files, mut client) = (picture(&scene.root), host(&scene.root, listing), scene.serve());
    git(&mut client, "rm -rf .git").says("repository .git deleted").omits("not recoverable");
    client.call("undo_change", json!({"dry_run": true})).says("repository .git brought back");
    assert!(!scene.has(".git"));
    client.call("undo_change", json!({})).says("Undid");
    assert_eq!(host(&scene.root, listing), files);
    for command in [
        "find . -type f -exec sed -i s/a/b/g {} +",
        "rm -rf .git/*",
        "rm -rf .git/objects",
        "rm -rf .git; git init -qb other",
    ] {
        let change = git(&mut client, command).id("change");
        undo(&mut client, &change).says("Undid");
        assert_eq!(picture(&scene.root), before, "{command}");
        scene.holds(".git/hooks/pre-push", "mine\n");
    }
}

#[test]
fn nested_repositories_submodules_and_worktrees_come_back() {
    let scene = repository();
    host(&scene.outside, "git init -qb main; git add .; git commit -qm library");
    let script = "git clone -q ../ws2 vendor/a; git -c protocol.file.allow=always submodule -q add ../ws2 lib
                  git worktree add -q tree mine";
    host(&scene.root, script);
    let pictures = || ["", "vendor/a", "lib", "tree"].map(|folder| picture(&scene.root.join(folder)));
    let (before, mut client) = (pictures(), scene.serve());
    for (command, named) in [
        ("git -C vendor/a commit -q --allow-empty -m x", " in vendor/a/.git"),
        ("git -C lib checkout -qb x", " in .git/modules/lib"),
        ("git -C tree checkout -qb x", "HEAD mine -> x of worktree tree"),
        ("git worktree remove tree", "worktree tree removed"),
        ("mv vendor third_party", "repository vendor/a/.git -> third_party/a/.git"),
        ("rm -rf .git lib tree vendor", "repository .git/modules/lib deleted"),
    ] {
        let change = git(&mut client, command).says(named).omits("not recoverable").id("change");
        undo(&mut client, &change).says("Undid");
        assert_eq!(pictures(), before, "{command}");
    }
}

#[test]
fn what_the_person_has_built_on_stays() {
    let scene = repository();
    let mut client = scene.serve();
    let change = git(&mut client, "git branch -qD mine; git checkout -qb work; git commit -qm agent").id("change");
    host(&scene.root, "git commit -q --allow-empty -m person");
    undo(&mut client, &change)
        .says("Partly undid")
        .says("branch work ")
        .says("HEAD work -> main (HEAD has moved since)");
    assert_eq!(host(&scene.root, "git log -1 --format=%s; git diff --cached; git show mine:m.txt"), "person\nm\n");
}

#[test]
fn the_persons_staged_files_and_keys_survive_an_undo() {
    let scene = repository();
    let mut client = scene.serve_with(&[("MCP_AUTORUN", "report")]);
    let change = git(&mut client, "git rm -q --cached a.txt; git add b.txt; git config core.pager ./x").id("change");
    host(&scene.root, "echo p > p.txt; git add p.txt; git config core.editor vi");
    undo(&mut client, &change).says("Undid");
    assert_eq!(host(&scene.root, "git fsck --no-dangling; git status --short"), "MM b.txt\nA  p.txt\n");
    let keys = host(&scene.root, "git config --local --list");
    assert!(keys.contains("core.editor=vi") && !keys.contains("pager"), "{keys}");
}

#[test]
fn a_large_index_is_never_held_whole_and_is_merged_up_to_its_limit() {
    // Each of these entries takes 4 KiB, so 4,096 of them pass 16 MiB.
    for (entries, verdict, staged) in [(4090, "Undid", "a.txt\np.txt\n"), (4096, "changed since", "p.txt\n")] {
        let scene = repository();
        let list = format!("seq -f \"100644 $(git rev-parse :a.txt)\t%04030g\" {entries}");
        host(&scene.root, &format!("{list} | git update-index --index-info"));
        let mut client = scene.serve();
        let change = git(&mut client, "git update-index --force-remove a.txt; touch n.txt").id("change");
        assert!(peak_mib(client.process.id()) < 32, "{} MiB", peak_mib(client.process.id()));
        host(&scene.root, "echo p > p.txt; git add p.txt");
        undo(&mut client, &change).says(verdict);
        assert_eq!(host(&scene.root, "git ls-files a.txt p.txt"), staged);
    }
}

#[test]
fn a_new_repository_stays_but_loses_its_hooks() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_AUTORUN", "report")]);
    let command =
        "git init -q; git commit -q --allow-empty -m a; echo x > .git/hooks/pre-push; git config core.pager x";
    let change =
        git(&mut client, command).says("repository .git created, hook pre-push, config (core.pager)").id("change");
    undo(&mut client, &change).says("an undo deletes no repository");
    assert!(!scene.has(".git/hooks/pre-push") && !picture(&scene.root).contains("pager"));
    assert_eq!(host(&scene.root, "git log --format=%s"), "a\n");
}

#[test]
fn an_undo_waits_for_gits_lock_and_writes_nothing_past_it() {
    let scene = repository();
    let (before, mut client) = (picture(&scene.root), scene.serve());
    let change = git(&mut client, "echo n > n.txt; git add .; git commit -qm x").id("change");
    for lock in [".git/index.lock", ".git/refs/heads/main.lock"] {
        let file = scene.put(lock, "");
        undo(&mut client, &change).refused().says(lock);
        assert!(scene.has("n.txt"));
        fs::remove_file(file).unwrap();
    }
    scene.put(".git/index.lock", "locked by an undo of agent-workspace-mcp\n");
    undo(&mut client, &change).says("Undid");
    assert_eq!(picture(&scene.root), before);
    assert_eq!(host(&scene.root, "find .git -name '*.lock' -o -name '.mcp-*'"), "");
}

#[test]
fn a_restore_leaves_a_repository_alone_and_brings_back_a_deleted_one() {
    let scene = repository();
    let (before, mut client) = (picture(&scene.root), scene.serve());
    let snapshot = json!({"snapshot_id": client.call("create_state_snapshot", json!({})).id("snap")});
    client.call("restore_state_snapshot", snapshot.clone()).ok().omits("HEAD");
    git(&mut client, "git checkout -qb work; git commit -qam work");
    client.call("restore_state_snapshot", snapshot.clone()).says("HEAD is on work at ").says("was on main at ");
    assert_eq!(host(&scene.root, "git log -1 --format=%s"), "work\n");
    fs::remove_dir_all(scene.root.join(".git")).unwrap();
    client.call("restore_state_snapshot", snapshot).says("repository .git brought back");
    assert_eq!(picture(&scene.root), before);
}

#[test]
fn without_a_log_and_past_the_budget_refs_are_still_covered_and_the_first_note_says_so() {
    let scene = repository();
    host(&scene.root, "head -c 300000 /dev/urandom > big; git add big; git commit -qm big -o big");
    let mut client = scene.serve_with(&[("MCP_HISTORY_MAX_GIT_BYTES", "100KiB"), UNLOGGED]);
    git(&mut client, "true").says("MCP_HISTORY_MAX_GIT_BYTES");
    git(&mut client, "true").omits("MCP_HISTORY_MAX_GIT_BYTES");
    round_trip(&scene, &mut client, "git branch -qD mine", "branch mine deleted");
    git(&mut client, "rm -rf .git").says("not recoverable: 1 file");
}

#[test]
fn objects_have_a_budget_of_their_own_and_no_limit_per_file() {
    let scene = repository();
    host(&scene.root, "head -c 9000000 /dev/urandom > big; git add big; git commit -qm big -o big; rm big");
    let settings = [("MCP_HISTORY_MAX_BYTES", "1MiB"), ("MCP_HISTORY_MAX_FILE_BYTES", "1000")];
    let (before, mut client) = (picture(&scene.root), scene.serve_with(&settings));
    client.call("create_state_snapshot", json!({})).ok();
    git(&mut client, "rm -rf .git").omits("not recoverable");
    client.close();
    assert!(scene.command(&[]).arg("undo").output().unwrap().status.success());
    assert_eq!(picture(&scene.root), before);
}

#[test]
fn refs_in_a_reftable_are_said_not_to_be_read() {
    // Written by hand, since only git 2.45 and later can make one.
    let scene = Scene::new();
    scene.put(".git/HEAD", "ref: refs/heads/.invalid\n");
    scene.put(".git/reftable/tables.list", "one.ref\n");
    let mut client = scene.serve();
    git(&mut client, "true").says("history does not read refs in the reftable format");
    let change =
        git(&mut client, "echo two.ref >> .git/reftable/tables.list").says("not covered: reftable").id("change");
    undo(&mut client, &change).says("reftable");
    scene.holds(".git/reftable/tables.list", "one.ref\ntwo.ref\n");
}

/// The workspace is a linked worktree of the repository beside it. Gives its git folder.
pub fn linked_worktree() -> (Scene, String) {
    let scene = Scene::new();
    host(&scene.outside, "git init -qb main; git add .; git commit -qm first; git worktree add -q ../ws -b task");
    let git_dir = scene.outside.join(".git/worktrees/ws").to_str().unwrap().to_owned();
    (scene, git_dir)
}

#[test]
fn only_the_outer_repository_that_the_setting_names_is_covered() {
    let (scene, git_dir) = linked_worktree();
    let command = "echo n > n.txt; git add .; git commit -qm agent";
    let mut client = scene.serve_with(&[("MCP_GIT_DIR", &git_dir)]);
    round_trip(&scene, &mut client, command, "branch task ");

    // The person commits in their own work tree while the command runs.
    let call =
        client.start("run_bash", json!({"command": "touch started; until [ -e go ]; do sleep 0.02; done; git tag t"}));
    eventually("the command runs", || scene.has("started").then_some(()));
    host(&scene.outside, "git commit -q --allow-empty -m person; touch ../ws/go");
    client.finish(call).says("tag t created").omits("branch main");
    client.close();
    assert!(scene.command(&[]).arg("undo").output().unwrap().status.success());
    assert_eq!(host(&scene.outside, "git tag; git log -1 --format=%s"), "person\n");

    let mut unnamed = scene.serve_with(&[("MCP_ALLOW_WRITE", scene.outside.to_str().unwrap())]);
    git(&mut unnamed, command).says("n.txt").omits("branch task");
}
