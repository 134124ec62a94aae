//! Runs that hold git commands, and moves of repositories.

use serde_json::json;

use super::{edit, show_run, undo_run};
use crate::{
    history::{
        authors::UNLOGGED,
        git::{git, host, own_change, picture, repository, undo},
        model::seeds,
    },
    support::Scene,
};

#[test]
fn a_whole_run_goes_back_in_git_and_comes_again() {
    let scene = repository();
    let (before, mut client) = (picture(&scene.root), scene.serve());
    git(&mut client, "git checkout -qb work; git commit -qam one");
    git(&mut client, "echo n > n.txt; git add .; git commit -qm two; git tag v2");
    git(
        &mut client,
        "git branch -qD mine; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now",
    );
    let after = picture(&scene.root);
    client.call("show_changes", json!({"since": "review"})).says("HEAD main -> work").says("branch mine deleted");
    let undone = client.call("undo_change", json!({"since": "review"})).ok();
    assert_eq!(picture(&scene.root), before);
    undo(&mut client, &own_change(&undone)).ok();
    assert_eq!(picture(&scene.root), after);

    git(&mut client, "rm -rf .git");
    git(&mut client, "git init -qb fresh; git add .; git commit -qm fresh");
    client.call("undo_change", json!({"since": "review"})).ok();
    assert_eq!(picture(&scene.root), before);
}

#[test]
fn any_run_of_git_commands_goes_back_in_one_undo() {
    const STEPS: [&str; 23] = [
        "echo N >> a.txt; git commit -qam N",
        "echo N > fN; git add .",
        "git checkout -qb bN",
        "git checkout -qf mine",
        "git checkout -qf --detach HEAD~1",
        "git branch -D main",
        "git branch -M mine mine/N",
        "git reset -q --hard HEAD~1",
        "git reset -q",
        "git stash -qu",
        "git stash pop -q",
        "git tag -f v1",
        "git merge -q --no-commit --no-ff mine",
        "git cherry-pick mine",
        "git rebase -q --autostash mine",
        "git -c sequence.editor='sed -i 1s/pick/edit/' rebase -qi --autostash HEAD~1",
        "GIT_EDITOR=true git rebase --continue",
        "git pack-refs --all",
        "git reflog expire --expire=now --all; git gc -q --prune=now",
        "git worktree add -q wN",
        "git config alias.aN '!true'",
        "rm -rf .git",
        "rm -rf .git; git init -qb main; git add a.txt; git commit -qm N",
    ];
    for seed in seeds(0..4) {
        let (scene, mut random) = (repository(), fastrand::Rng::with_seed(seed));
        let (before, mut client) = (picture(&scene.root), scene.serve_with(&[("MCP_AUTORUN", "report")]));
        let steps: Vec<_> = (0..8).map(|n| random.choice(STEPS).unwrap().replace('N', &n.to_string())).collect();
        for step in &steps {
            git(&mut client, &format!("{step}; true"));
        }
        let undone = client.call("undo_change", json!({"since": "review"})).ok();
        assert_eq!(picture(&scene.root), before, "seed {seed}: {steps:#?}\n{}", undone.text);
    }
}

/// `app` is a repository, and holds a folder without a copy.
fn nested_repository() -> Scene {
    let scene = Scene::new();
    scene.put("app/main.py", "x = 1\n");
    scene.put("app/node_modules/module.js", "");
    host(&scene.root.join("app"), "git init -qb main; git add main.py; git commit -qm first");
    scene
}

#[test]
fn a_move_goes_back_whole_however_it_was_made() {
    for commands in [
        &["mv app backend; ln -s backend app"][..],
        &["mv app backend", "ln -s backend app"],
        &["mv app backend", "mkdir app; echo shim > app/shim.py"],
        &["mv app backend; mkdir app; echo shim > app/shim.py"],
        &["mv app old", "mv old backend", "echo moved > old"],
        &["mkdir backend; mv app/* app/.git backend; rmdir app"],
    ] {
        let scene = nested_repository();
        let listing = || host(&scene.root, "find . -path '*/.git/*' -o -printf '%y %p\\n' | sort");
        let (before, mut client) = (listing(), scene.serve());
        commands.iter().for_each(|command| drop(client.sh(command).done().omits("not covered")));
        edit(&scene, "backend/main.py", "1", "2");
        let after = listing();
        let undone = undo_run(&mut client).ok().says("Undid");
        assert_eq!(listing(), before, "{commands:?}: {}", undone.text);
        scene.holds("app/main.py", "x = 2\n");
        let redone = undo(&mut client, &own_change(&undone)).ok().says("Undid");
        assert_eq!(listing(), after, "{commands:?}: {}", redone.text);
    }
}

#[test]
fn a_repository_stays_with_its_files_where_the_person_has_taken_its_old_place() {
    let scene = nested_repository();
    let mut client = scene.serve();
    let change = client.sh("mv app backend").done().id("change");
    scene.put("app/main.py", "mine");
    undo(&mut client, &change).says("backend (it cannot move back to app");
    assert!(scene.has("backend/.git/HEAD") && scene.has("backend/main.py") && !scene.has("app/.git"));
}

#[test]
fn a_worktree_in_which_the_person_has_committed_stays_whole() {
    let scene = repository();
    let mut client = scene.serve();
    let change = client.sh("git worktree add -q tree").done().id("change");
    host(&scene.root.join("tree"), "echo mine > mine && git add mine && git commit -qm mine");
    undo(&mut client, &change).says("tree/.git");
    host(&scene.root.join("tree"), "test -f .git && test -z \"$(git status --porcelain)\"");
}

#[test]
fn a_redo_moves_the_refs_of_a_repository_that_it_cannot_delete_again() {
    let scene = repository();
    let mut client = scene.serve();
    git(&mut client, "git branch -qD mine");
    git(&mut client, "rm -rf .git");
    let undone = undo_run(&mut client).ok().says("Undid");
    undo(&mut client, &own_change(&undone)).says("branch mine deleted").says(".git stays");
    assert_eq!(host(&scene.root, "git branch"), "* main\n");
}

#[test]
fn commits_that_the_person_has_dropped_already_are_no_conflict() {
    let scene = repository();
    host(&scene.root, "git reset -q --hard");
    let mut client = scene.serve();
    git(&mut client, "echo 3 >> a.txt; git commit -qam third");
    git(&mut client, "echo 4 >> a.txt; git commit -qam fourth");
    host(&scene.root, "git reset -q --hard HEAD~2");
    undo_run(&mut client).ok().says("Nothing to undo").omits("since)");
}

#[test]
fn without_a_log_what_a_job_did_in_git_is_listed_apart_and_a_later_commit_is_not_the_jobs() {
    let scene = repository();
    let mut client = scene.serve_with(&[UNLOGGED]);
    let mut run_job = |command: &str, then: &str| {
        let command = format!("until [ -e .git/go ]; do sleep 0.02; done; rm .git/go; {command}");
        let job = client.call("run_bash", json!({"command": command, "background": true})).id("job");
        scene.put(".git/go", "");
        client.call("poll_job", json!({"job_id": job, "wait": 60, "until_exit": true})).says("exit code 0");
        host(&scene.root, then);
    };
    run_job("git branch -qD mine", "true");
    run_job("true", "git tag later");
    show_run(&mut client).says("in git without include_jobs: branch mine deleted").omits("later");
    undo_run(&mut client).ok().says("in git without include_jobs: branch mine deleted");
    client.call("undo_change", json!({"since": "review", "include_jobs": true})).ok().says("branch mine created");
    assert_eq!(host(&scene.root, "git tag -l later"), "later\n");
}
