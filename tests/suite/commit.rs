//! `commit`: what goes into it, and what stays as it was.

mod hooks;
mod replacing;

use std::fs;

use serde_json::{Value, json};

use crate::{
    history::git::{IDENTITY, git, host, picture},
    support::{Reply, Scene},
};

pub fn numbered() -> String {
    (0..60).map(|line| format!("line {line}\n")).collect()
}

pub fn repository() -> Scene {
    let scene = Scene::new();
    scene.put("a.txt", numbered());
    scene.put("b.txt", "b\n");
    host(&scene.root, "git init -qb main; git add .; git commit -qm first");
    scene
}

/// The person changes a file.
pub fn edit(scene: &Scene, name: &str, old: &str, new: &str) {
    let text = fs::read_to_string(scene.root.join(name)).unwrap();
    assert!(text.contains(old));
    scene.put(name, text.replacen(old, new, 1));
}

/// The person runs a subcommand.
pub fn person(scene: &Scene, words: &[&str]) -> Reply {
    let output = scene.command(&IDENTITY).env("GIT_CONFIG_GLOBAL", "/dev/null").args(words).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Reply { text, failed: !output.status.success(), result: Value::Null }
}

fn commit(scene: &Scene) -> Reply {
    person(scene, &["commit", "-m", "Feature"])
}

/// Compares what a script of the person's prints.
#[track_caller]
pub fn shows(scene: &Scene, script: &str, wanted: &str) {
    assert_eq!(host(&scene.root, script), wanted, "{script}");
}

/// Runs a `commit` that must fail, and leave git as it was.
#[track_caller]
fn refusal(scene: &Scene, words: &[&str]) -> Reply {
    let before = picture(&scene.root);
    let reply = person(scene, &[&["commit"], words].concat()).refused();
    assert_eq!(picture(&scene.root), before, "{}", reply.text);
    reply
}

#[test]
fn the_persons_lines_stay_staged_or_unstaged_and_an_undo_brings_all_back() {
    for agents_git in ["true", "git add -A", "git add -A; git commit -qm work"] {
        let scene = repository();
        host(&scene.root, "sed -i 's/^line 5$/staged/' a.txt; echo s > staged.txt; git add .; echo private > notes.md");
        let mut client = scene.serve();
        client.edit("a.txt", "line 30\n", "agent\n").ok();
        edit(&scene, "a.txt", "line 31\n", "unstaged\n");
        git(&mut client, &format!("echo x > debug.py; mkdir src; echo new > src/new.py; rm b.txt; {agents_git}"));
        person(&scene, &["undo", "--since", "review", "--path", "debug.py"]).ok();
        let before = picture(&scene.root);

        commit(&scene).ok().says("Committed 3 files to main");
        let committed = numbered().replace("line 30\n", "agent\n");
        shows(&scene, "git log --format=%s; git ls-tree -r --name-only HEAD", "Feature\nfirst\na.txt\nsrc/new.py\n");
        shows(&scene, "git show HEAD:a.txt", &committed);
        shows(&scene, "git show :a.txt", &committed.replace("line 5\n", "staged\n"));
        shows(&scene, "git status --porcelain", "MM a.txt\nA  staged.txt\n?? notes.md\n");
        scene.holds("a.txt", committed.replace("line 5\n", "staged\n").replace("line 31\n", "unstaged\n"));
        person(&scene, &["diff", "--since", "review", "--stat"]).ok().says("(0 changes)");

        person(&scene, &["undo"]).ok();
        assert_eq!(picture(&scene.root), before, "{agents_git}");
        person(&scene, &["diff", "--since", "review", "--stat"]).ok().says("src/new.py");
    }
}

#[test]
fn moves_links_modes_and_odd_names_are_committed_but_not_what_is_ignored_secret_or_nested() {
    let scene = repository();
    host(
        &scene.root,
        "echo dist > .gitignore; mkdir d; echo d > d/f; git add .; git commit -qm more; echo mine >> a.txt",
    );
    let mut client = scene.serve();
    git(
        &mut client,
        "mv a.txt moved.txt; chmod +x b.txt; ln -s b.txt link; rm -r d; echo file > d; echo > $'-a *\\nb'",
    );
    git(
        &mut client,
        "mkdir dist; echo > dist/out; echo API_KEY=4f9a1c77d2e8b3a6 > .env; git init -q lib; echo > lib/x",
    );
    commit(&scene).ok().says("Left out: .env (holds a secret)").says("lib/x (in a repository of its own)");
    let listing = "100644 -a *\nb\n100644 .gitignore\n100755 b.txt\n100644 d\n120000 link\n100644 moved.txt\n";
    shows(&scene, r"git ls-tree -rz HEAD | sed -z 's/ blob [0-9a-f]*\t/ /' | tr '\0' '\n'", listing);
    shows(&scene, "git show HEAD:moved.txt", &numbered());
    shows(&scene, "git status --porcelain", " M moved.txt\n?? .env\n?? lib/\n");
}

#[test]
fn the_persons_line_ends_and_filters_apply() {
    let scene = repository();
    let setup = "git config core.autocrlf true; git config filter.up.clean 'tr a-z A-Z'; echo '*.up filter=up' > .git/info/attributes";
    host(&scene.root, &format!("{setup}; rm a.txt; git checkout -q a.txt"));
    edit(&scene, "a.txt", "line 1\r\n", "mine\r\n");
    let mut client = scene.serve();
    client.edit("a.txt", "line 30\n", "agent\n").ok();
    client.sh("echo word > new.up").done();
    commit(&scene).ok();
    shows(&scene, "git show HEAD:a.txt HEAD:new.up", &(numbered().replace("line 30\n", "agent\n") + "WORD\n"));
}

#[test]
fn lines_that_cannot_be_parted_are_named_and_the_way_on_works() {
    let scene = repository();
    scene.put("notes.md", "one\ntwo\n");
    let mut client = scene.serve();
    client.edit("a.txt", "line 30\n", "agent\n").ok();
    client.edit("notes.md", "two", "three").ok();
    client.sh("printf 'f = 1\\ng = 2\\n' > new.py").done();
    edit(&scene, "a.txt", "agent", "agent, reworded");
    edit(&scene, "new.py", "g = 2", "mine = 0\ng = 2");
    refusal(&scene, &[]).says("cannot be parted from yours in a.txt, notes.md");
    host(&scene.root, "git add a.txt notes.md; git commit -qm mine");
    person(&scene, &["commit"]).ok().says("Update new.py");
    shows(&scene, "git show HEAD:new.py; git status --porcelain", "f = 1\ng = 2\n M new.py\n");
}

#[test]
fn each_refusal_names_its_cause() {
    let scene = repository();
    host(&scene.root, "git switch -qc mine; echo m > m.txt; git add .; git commit -qm mine; git switch -q main");
    let mut client = scene.serve();
    client.sh("true").done();
    refusal(&scene, &[]).says("nothing to commit");
    client.edit("b.txt", "b", "c").ok();
    refusal(&scene, &["--branch", "mine"]).says("exists already");
    refusal(&scene, &["--branch", "a..b"]).says("no name for a branch");
    refusal(&scene, &["-m", " "]).says("message is empty");
    refusal(&scene, &["--read-only"]).says("MCP_READ_ONLY");
    let binary = crate::support::BINARY;
    client.sh(&format!("{binary} commit -m mine")).omits("[Exit code: 0]");
    host(&scene.root, "git merge -q --no-ff --no-commit mine");
    refusal(&scene, &[]).says("merge is under way");
    host(&scene.root, "rm -rf .git");
    commit(&scene).refused().says("no git repository");
}

#[test]
fn one_agents_work_is_committed_and_the_others_stays_under_review() {
    let scene = repository();
    let (mut first, mut second) = (scene.serve(), scene.serve());
    first.edit("a.txt", "line 10\n", "first\n").ok();
    second.edit("a.txt", "line 40\n", "second\n").ok();
    let listing: Value = serde_json::from_str(&person(&scene, &["history", "--json"]).text).unwrap();
    person(&scene, &["commit", "--agent", listing["changes"][1]["agent"].as_str().unwrap()]).ok();
    shows(&scene, "git show HEAD:a.txt", &numbered().replace("line 10\n", "first\n"));
    second.call("show_changes", json!({"since": "review"})).says("+second").omits("+first");
    second.call("undo_change", json!({})).ok();
    shows(&scene, "git log --format=%s; git status --porcelain", "Update a.txt\nfirst\n");
}

#[test]
fn accepted_work_is_committed_from_an_earlier_start_also_in_a_package_of_a_larger_repository() {
    let scene = Scene::new();
    scene.put("a.txt", numbered());
    host(scene.base.path(), "git init -qb main --object-format=sha256; git add ws; git commit -qm first");
    let git_dir = scene.base.path().join(".git");
    let mut client = scene.serve_with(&[("MCP_GIT_DIR", git_dir.to_str().unwrap())]);
    client.edit("a.txt", "line 30\n", "typo\n").ok();
    git(&mut client, "git commit -qam work");
    commit(&scene).ok().says("replaces the run's 1 commit").says("[change-");
    client.edit("a.txt", "typo\n", "agent\n").ok();
    person(&scene, &["accept"]).ok();
    commit(&scene).refused().says("--since");
    person(&scene, &["commit", "--since", "1h"]).ok();
    shows(&scene, "git log --format=%s; git status --porcelain .", "Update a.txt\nFeature\nfirst\n");
}
