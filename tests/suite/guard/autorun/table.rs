//! What counts as running by itself, and what does not.

use serde_json::json;

use super::{COMMIT, approved, holding, local_config, repository};
use crate::{history::git::host, support::Scene};

const HELD: &str = ".pre-commit-config.yaml lefthook-local.yml .config/lefthook.toml .lefthook/pre-commit/a.sh mise.toml \
    mise.local.toml .config/mise/conf.d/a.toml .envrc.local api/.envrc .claude/agents/a.md .claude/skills/a/SKILL.md \
    api/.codex/config.toml .github/hooks/start.json .gemini/settings.json .zed/tasks.json .idea/watcherTasks.xml \
    .cursor/sandbox.json web/.vscode/tasks.json app.code-workspace";

const ORDINARY: &str = "package.json Makefile .envrc.example miser.toml src/lefthook.js src/hooks/useA.ts config \
    .github/workflows/ci.yml .vscode/extensions.json .cursor/rules/a.mdc .claude/CLAUDE.md .claude/skills/a/notes.md \
    .idea/misc.xml node_modules/a/.vscode/settings.json .venv/lib/a/.envrc";

#[test]
fn each_tools_files_are_held_in_any_folder_and_no_others() {
    for settings in [&[][..], &[("MCP_WRITE_LOG", "off")], &[("MCP_MAX_WATCHES", "0")]] {
        let scene = Scene::new();
        let mut client = scene.serve_with(settings);
        let write_all = |paths: &str| format!("for f in {paths}; do mkdir -p $(dirname $f); echo 1 > $f; done");
        client.sh(&write_all(ORDINARY)).done().omits("held-");
        client.sh(&write_all(HELD)).done().says("[held-");
        for path in HELD.split(' ') {
            assert!(!scene.has(path), "{path} with {settings:?}");
            client.call("write_file", json!({"filepath": path, "content": "2\n", "validate": false})).says("[held-");
            assert!(!scene.has(path), "{path} with {settings:?}");
        }
        ORDINARY.split(' ').for_each(|path| scene.holds(path, "1\n"));
    }
}

#[test]
fn a_rebase_runs_its_exec_lines_but_leaves_none_for_the_person() {
    let scene = repository();
    host(&scene.root, "git switch -qc other && echo o > a && git add a && git commit -qm o && git switch -q main");
    host(&scene.root, "echo b > b && git add b && git commit -qm b");
    let mut client = holding(&scene);
    client.sh("git rebase -q --exec 'sleep 1.5' --exec 'touch ran' other && rm ran").done().omits("held-");

    host(&scene.root, "git reset -q --hard other~ && echo m > a && git add a && git commit -qm m");
    client.sh("git rebase --exec 'touch ran' other").says("git-rebase-todo modified").says("[held-");
    host(&scene.root, "echo x > a && git add a && GIT_EDITOR=true git rebase --continue");
    assert!(!scene.has("ran") && !scene.has(".git/rebase-merge"));
}

#[test]
fn the_persons_own_exec_lines_stay_when_the_agent_goes_on_with_the_rebase() {
    let scene = repository();
    host(&scene.root, "git commit -q --allow-empty -m b; git rebase -q -x false -x false -x 'touch ran' HEAD~ || true");
    holding(&scene).sh("git rebase --continue").omits("held-");
    host(&scene.root, "git rebase --continue");
    assert!(scene.has("ran"));
}

#[test]
fn a_repository_inside_the_git_folder_is_watched() {
    let scene = repository();
    holding(&scene).sh("git init -q --bare .git/copy; echo x > .git/copy/hooks/pre-receive").says("[held-");
    assert!(!scene.has(".git/copy/hooks/pre-receive"));
}

#[test]
fn keys_of_git_lfs_and_a_work_tree_outside_are_held() {
    let scene = repository();
    let keys =
        format!("git config lfs.customtransfer.a.path ./a; git config core.worktree {}", scene.outside.display());
    holding(&scene).sh(&keys).says("(core.worktree, lfs.customtransfer.a.path)");
    assert!(!local_config(&scene).contains("worktree") && !local_config(&scene).contains("lfs"));
}

#[test]
fn what_git_lfs_sets_up_stands() {
    let scene = repository();
    let hook = |message: &str| {
        let check = format!("command -v git-lfs >/dev/null 2>&1 || {{ echo >&2 \"\\n{message}\\n\"; exit 2; }}");
        format!("cat > .git/hooks/pre-push <<'END'\n#!/bin/sh\n{check}\ngit lfs pre-push \"$@\"\nEND\n")
    };
    let mut client = holding(&scene);
    client.sh(&hook("$(touch ran)")).says("[held-");
    client.sh(&format!("{}git config filter.lfs.clean 'git-lfs clean -- %f'", hook("It's missing."))).omits("held-");
    assert!(
        host(&scene.root, "cat .git/hooks/pre-push .git/config").contains("missing")
            && local_config(&scene).contains("lfs")
    );
    client.sh("echo 'touch ran' >> .git/hooks/pre-push").says("[held-");
}

#[test]
fn a_hooks_folder_is_found_by_an_absolute_path_by_the_home_and_by_the_hosts_path() {
    let scene = repository();
    let home = [("HOME", scene.base.path().to_str().unwrap())];
    for path in [&format!("{}/tools/git", scene.root.display()), "~/ws/tools/git", "/elsewhere/project/tools/git"] {
        host(&scene.root, &format!("git config core.hooksPath '{path}'"));
        let mut client = scene.serve_with(&home);
        client.sh("mkdir -p tools/git; echo x > tools/git/pre-commit").says("[held-");
        assert!(!scene.has("tools/git/pre-commit"), "{path}");
    }
}

#[test]
fn a_subfolder_is_copied_moved_and_deleted_with_its_files() {
    let scene = repository();
    scene.put("web/.vscode/tasks.json", "{}\n");
    scene.put("web/.envrc", "mine\n");
    let mut client = holding(&scene);
    for command in ["cp -r web copy", "mv web front", "rm -r front", &format!("git add -A && {COMMIT} -m copy")] {
        client.sh(command).done().omits("held-");
    }
    scene.holds("copy/.envrc", "mine\n");
    assert!(!scene.has("web") && !scene.has("front") && approved(&scene, &[]).contains("Nothing is held"));
    client.sh("cp copy/.envrc .envrc").says("[held-");
}
