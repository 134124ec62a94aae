//! After an undo, a repository is as sound as before it.

use std::fs;

use serde_json::json;

use super::{git, host, picture, repository, undo};
use crate::{history::authors::UNLOGGED, support::Scene};

#[test]
fn a_deleted_object_comes_back_though_no_ref_names_it() {
    for settings in [&[][..], &[UNLOGGED]] {
        let scene = repository();
        host(&scene.root, "mkdir -p .git/lfs/objects/ab/cd; echo large > .git/lfs/objects/ab/cd/abcd");
        let (before, mut client) = (picture(&scene.root), scene.serve_with(settings));
        client.call("create_state_snapshot", json!({})).ok();
        let object = |name| format!("rm -f .git/objects/$(git rev-parse {name} | sed 's|..|&/|')");
        let lfs = "rm .git/lfs/objects/*/*/*".to_owned();
        for command in [object("mine:m.txt"), object(":b.txt"), object("HEAD~1"), object("HEAD^{tree}"), lfs] {
            let change = git(&mut client, &command).says("git: objects").id("change");
            undo(&mut client, &change).says("Undid");
            assert_eq!(picture(&scene.root), before, "{command}");
            scene.holds(".git/lfs/objects/ab/cd/abcd", "large\n");
        }
    }
}

#[test]
fn objects_that_were_overwritten_in_place_come_back_whole() {
    let scene = repository();
    // So many that the folders of loose objects are not listed each time.
    let script = "git gc -q; mkdir many; for n in $(seq 400); do echo $n > many/$n; done; git add many
                  chmod -R u+w .git/objects; sleep 0.1";
    host(&scene.root, script);
    let (before, mut client) = (picture(&scene.root), scene.serve());
    let objects = "$(find .git/objects -type f -path '*/0?/*' -o -name '*.pack')";
    for damage in ["printf xxxx | dd of=$f conv=notrunc status=none", "echo x > $f", "echo x >> $f"] {
        let change = git(&mut client, &format!("for f in {objects}; do {damage}; done")).says("objects").id("change");
        undo(&mut client, &change).says("Undid");
        assert_eq!(picture(&scene.root), before, "{damage}");
    }
    let first = git(&mut client, &format!("for f in {objects}; do echo x > $f; done")).id("change");
    git(&mut client, &format!("rm {objects}"));
    client.call("undo_change", json!({"since": first})).says("Undid");
    assert_eq!(picture(&scene.root), before);
}

/// Rebasing `main` on `side` stops at a conflict.
fn diverged() -> Scene {
    let scene = repository();
    host(
        &scene.root,
        "git reset -q --hard; git checkout -qb side HEAD~1; echo s > a.txt; git commit -qam s; git checkout -q main",
    );
    scene
}

#[test]
fn a_finished_rebase_is_undone_as_a_whole_or_step_by_step() {
    for start in ["! git rebase side", "! git rebase --apply side"] {
        let scene = diverged();
        let (before, mut client) = (picture(&scene.root), scene.serve());
        let finish = "echo both > a.txt; git add a.txt; GIT_EDITOR=true git rebase --continue";
        let started = git(&mut client, start).id("change");
        let stopped = picture(&scene.root);
        let finished = git(&mut client, finish).id("change");
        undo(&mut client, &finished).says("Undid");
        assert_eq!(picture(&scene.root), stopped);
        git(&mut client, finish);
        client.call("undo_change", json!({"since": started})).says("Undid");
        assert_eq!(picture(&scene.root), before);
    }
}

#[test]
fn a_rebase_that_the_person_has_touched_stays_whole() {
    let scene = diverged();
    let mut client = scene.serve();
    let change = git(&mut client, "! git rebase side").id("change");
    host(&scene.root, "echo noop >> .git/rebase-merge/git-rebase-todo");
    undo(&mut client, &change).says("the merge or rebase has changed since");
    assert_eq!(host(&scene.root, "git rebase --abort; git branch --show-current; git status --short"), "main\n");
}

#[test]
fn a_migration_of_refs_stays() {
    // Written by hand, since only git 2.46 and later can migrate.
    let migrate = "rm -r .git/refs/*; echo 'this repository uses the reftable format' > .git/refs/heads
                   mkdir .git/reftable; echo one.ref > .git/reftable/tables.list; echo 'ref: refs/heads/.invalid' > .git/HEAD
                   git config -f .git/config extensions.refStorage reftable; git config -f .git/config my.key x";
    let scene = repository();
    let mut client = scene.serve();
    let earlier = git(&mut client, "git tag -d v1").id("change");
    let change =
        git(&mut client, &format!("root=$PWD; {}", migrate.replace("git config -f ", "git -C / config -f $root/")))
            .id("change");
    for change in [change, earlier] {
        undo(&mut client, &change).says("reftable format");
        scene.holds(".git/HEAD", "ref: refs/heads/.invalid\n");
        assert_eq!(host(&scene.root, "find .git/refs -type f"), ".git/refs/heads\n");
        let config = fs::read_to_string(scene.root.join(".git/config")).unwrap();
        assert!(config.contains("= reftable") && !config.contains("key"), "{config}");
    }
}

#[test]
fn a_file_whose_line_ends_git_converts_is_clean_after_an_undo() {
    for (version, folder) in [(2, "."), (4, "."), (2, "tree")] {
        let scene = repository();
        let script = format!(
            "git config core.autocrlf true; git worktree add -q tree mine; cd {folder}; seq 3 > z.txt; git add z.txt
             git update-index --index-version {version}"
        );
        host(&scene.root, &script);
        let (before, mut client) = (picture(&scene.root.join(folder)), scene.serve());
        let change = git(&mut client, &format!("cd {folder}; echo 4 >> z.txt; git checkout -- z.txt")).id("change");
        undo(&mut client, &change).says("Undid");
        assert_eq!(picture(&scene.root.join(folder)), before);
    }
}

#[test]
fn another_version_controls_store_goes_back_whole_or_not_at_all() {
    // As in jj, each operation names the one before.
    let operation = |name| {
        format!("mkdir -p .jj/heads .jj/ops; ls .jj/heads > .jj/ops/{name}; rm -f .jj/heads/*; touch .jj/heads/{name}")
    };
    let scene = repository();
    host(&scene.root, &operation("a"));
    let listing = || host(&scene.root, "find .jj -type f | sort | xargs");
    let mut client = scene.serve();
    let changes = ["b", "c"].map(|name| git(&mut client, &operation(name)).id("change"));
    client.call("undo_change", json!({"paths": [".jj/ops"]})).says("goes back only whole");
    changes.iter().rev().for_each(|change| drop(undo(&mut client, change).says("Undid")));
    assert_eq!(listing(), ".jj/heads/a .jj/ops/a\n");

    let change = git(&mut client, &format!("echo n > n.txt; {}", operation("d"))).id("change");
    host(&scene.root, &operation("e"));
    client.call("undo_change", json!({"since": change})).says(".jj (a version control's store goes back only whole");
    assert!(!scene.has("n.txt"));
    assert_eq!(listing(), ".jj/heads/e .jj/ops/a .jj/ops/d .jj/ops/e\n");
}

#[test]
fn the_store_does_not_grow_by_a_pack_with_each_gc() {
    let scene = Scene::new();
    let script = "git init -qb main; git config core.compression 0; head -c 9000000 /dev/urandom > big; git add big
                  git commit -qm big; git rm -q big; git commit -qm gone; git gc -q";
    host(&scene.root, script);
    let mut client = scene.serve();
    for round in 0..6 {
        git(&mut client, &format!("echo {round} > a; git add a; git commit -qm a; git gc -q"));
    }
    let files = fs::read_dir(scene.state.join("history")).unwrap();
    let bytes: u64 = files.filter_map(|file| file.unwrap().metadata().ok()).map(|it| it.len()).sum();
    assert!(bytes < 30_000_000, "{bytes}");
}
