//! Holding leaves alone what the person already had, in the folder or in a commit of theirs.

use serde_json::json;

use super::{COMMIT, holding, repository};
use crate::{history::git::host, support::Scene};

/// `main` and `other` differ in three files that run by themselves, and the objects are packed.
fn two_branches() -> Scene {
    let scene = repository();
    scene.put(".pre-commit-config.yaml", "main\n");
    scene.put(".vscode/tasks.json", "{}\n");
    host(&scene.root, "git add . && git commit -qm main && git switch -qc other && git rm -q .vscode/tasks.json");
    scene.put(".pre-commit-config.yaml", "other\n");
    scene.put(".husky/pre-commit", "true\n");
    host(&scene.root, "chmod +x .husky/* && git add . && git commit -qm other && git switch -q main && git gc -q");
    scene
}

#[test]
fn a_switch_a_rebase_and_their_undo_leave_a_clean_tree() {
    for settings in [&[][..], &[("MCP_WRITE_LOG", "off")], &[("MCP_MAX_WATCHES", "0")]] {
        let scene = two_branches();
        let mut client = scene.serve_with(settings);
        for command in [
            "git switch -q other",
            "git checkout -q main~",
            &format!("git switch -q main && echo a > a && git add a && {COMMIT} -m a"),
            "git worktree add -q tree other && git worktree remove tree",
            "git rebase -q other",
        ] {
            client.sh(command).done().omits("held-");
            assert_eq!(host(&scene.root, "git status --short"), "", "{command} with {settings:?}");
        }
        client.call("undo_change", json!({})).says("Undid").omits("held-");
        scene.holds(".pre-commit-config.yaml", "main\n");
    }
}

#[test]
fn the_persons_uncommitted_files_go_into_a_stash_and_come_back() {
    let scene = two_branches();
    scene.put(".pre-commit-config.yaml", "edited\n");
    scene.put(".mcp.json", "{}\n");
    let mut client = holding(&scene);
    client.sh("git stash -qu").done().omits("held-");
    assert_eq!(host(&scene.root, "git status --short"), "");
    client.sh("git stash pop -q").done().omits("held-");
    client.sh("git stash -qu && git switch -q other && git switch -q main && git stash pop -q").done().omits("held-");
    scene.holds(".pre-commit-config.yaml", "edited\n");
    scene.holds(".mcp.json", "{}\n");
}

#[test]
fn a_commit_that_the_person_makes_meanwhile_counts_and_one_of_the_agents_does_not() {
    let scene = two_branches();
    let mut client = holding(&scene);
    let stage = "git update-index --add --cacheinfo 100644,$(echo theirs | git hash-object -w --stdin),.envrc";
    client.sh(&format!("git switch -qc made && {stage} && {COMMIT} -m made && git switch -q main")).done();
    host(
        &scene.root,
        "git switch -qc later && echo mine > .envrc && git add . && git commit -qm later && git switch -q main",
    );
    client.sh("git switch -q later").done().omits("held-");
    client.close();
    holding(&scene).sh("git switch -q made").says("[held-");
    scene.holds(".envrc", "mine\n");
}

#[test]
fn a_clone_in_a_subfolder_comes_whole_and_follows_its_origin() {
    let scene = two_branches();
    let mut client = holding(&scene);
    for command in ["git clone -q -b other . copy", "git -C copy switch -q main"] {
        client.sh(command).done().omits("held-");
        assert_eq!(host(&scene.root, "git -C copy status --short"), "");
    }
    client.sh("echo x > copy/.pre-commit-config.yaml").says("[held-");
}

#[test]
fn deleting_what_git_has_no_copy_of_is_held() {
    let scene = two_branches();
    scene.put(".claude/settings.local.json", "{\"mine\": 1}\n");
    holding(&scene).sh("git clean -qfdx; rm .pre-commit-config.yaml").says("[held-");
    assert!(scene.has(".claude/settings.local.json") && scene.has(".pre-commit-config.yaml"));
}
