//! A command's git stores what the person's would, or fails aloud.

use std::fs;

use serde_json::json;

use super::setup::{doctor, host, text};
use crate::support::{Client, Scene};

const IN_CONTAINER: (&str, &str) = ("AGENT_WORKSPACE_CONTAINER", "1");

/// The settings of a person with this global configuration, who has run `script` in a new repository.
fn person<'a>(scene: &'a Scene, config: &str, script: &str) -> [(&'static str, &'a str); 3] {
    fs::write(scene.outside.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n".to_owned() + config)
        .unwrap();
    let home = text(&scene.outside);
    host(
        &scene.root,
        &format!("export HOME={home} XDG_CONFIG_HOME= GIT_CONFIG_NOSYSTEM=1; git init -qb main; {script}"),
    );
    [("HOME", home), ("XDG_CONFIG_HOME", ""), ("GIT_CONFIG_NOSYSTEM", "1")]
}

fn serve(scene: &Scene, config: &str, script: &str) -> Client {
    scene.serve_with(&person(scene, config, script))
}

#[test]
fn a_global_filter_and_merge_driver_are_applied() {
    let scene = Scene::new();
    scene.put(".gitattributes", "*.nb filter=Strip\nlock merge=ours\n");
    let config = "[filter \"Strip\"]\nclean = \"sed '/OUTPUT;/d'\"\n[merge \"ours\"]\ndriver = true\n";
    let script = "echo 1 > lock; git add .; git commit -qm 1; git checkout -qb other; echo 2 > lock; git commit -qam 2
        git checkout -q main";
    let mut client = serve(&scene, config, script);
    client.sh("printf 'code\\nOUTPUT;\\n' > a.nb && git add . && git commit -qm 3 && git merge -q other").done();
    assert_eq!(host(&scene.root, "git show HEAD:a.nb"), "code\n");
    // It has no smudge direction.
    client.sh("rm a.nb && git checkout -q a.nb").done();
    client.sh("git checkout -q other && echo 3 > lock && git commit -qam 4 && git checkout -q main").done();
    client.sh("echo ours > lock && git commit -qam 5 && git merge -q other").done();
    scene.holds("lock", "ours\n");
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_committed_as_pointers_and_come_back_from_a_stash() {
    let scene = Scene::new();
    let script = "git lfs install; git lfs track '*.psd'; echo one > a.psd; git add .; git commit -qm 1";
    let mut client = serve(&scene, "", script);
    client.sh("echo two > b.psd && git add . && git commit -qm 2 && echo more >> a.psd && git stash -q").done();
    assert!(host(&scene.root, "git show HEAD:b.psd").contains("oid sha256:"));
    scene.holds("a.psd", "one\n");
    client.sh("git stash pop -q").done();
    scene.holds("a.psd", "one\nmore\n");
}

#[test]
fn a_filter_that_cannot_run_stops_git_even_if_it_is_not_required() {
    for (config, script) in
        [("[filter \"strip\"]\nclean = missing\n", ""), ("", "git config filter.strip.clean missing")]
    {
        let scene = Scene::new();
        scene.put(".gitattributes", "*.nb filter=strip\n");
        serve(&scene, config, script).sh("echo private > a.nb; git add a.nb").says("128").says("a git filter failed");
        assert_eq!(host(&scene.root, "git ls-files"), "");
    }
}

#[test]
fn a_filter_that_nobody_defines_stops_git_only_where_the_persons_settings_are_unknown() {
    let scene = Scene::new();
    scene.put(".gitattributes", "# * filter=old\n*.nb -text filter=strip\r\n");
    let person = person(&scene, "", "");
    let serve = |more: &[(&str, &str)]| scene.serve_with(&[&person, more].concat());
    let add = "echo $$ >> a.nb; git add a.nb";
    serve(&[]).sh(add).done();
    serve(&[IN_CONTAINER, ("MCP_GIT_CONFIG", "[user]\nname = Test")]).sh(add).done();
    serve(&[(IN_CONTAINER.0, "sandbox")]).sh(add).done();
    let mut unknown = serve(&[IN_CONTAINER]);
    unknown.sh(add).says("128").says("filter.NAME.required false");
    unknown.sh(&format!("git config --global filter.strip.required false; {add}")).done();
}

#[test]
fn what_the_person_signs_is_never_unsigned_by_accident() {
    let scene = Scene::new();
    let person = person(&scene, "[commit]\ngpgsign\n[tag]\ngpgSign = yes\n[gpg]\nformat = ssh\n", "");
    assert!(doctor(&scene, &person).contains("You sign your commits"));
    let mut client = scene.serve_with(&person);
    client.sh("git commit -q --allow-empty -m 1").says("128").says("--no-gpg-sign");
    assert_eq!(host(&scene.root, "git rev-list --all"), "");
    client.sh("git commit -q --allow-empty -m 1 --no-gpg-sign").done();
    client.sh("git tag -m 1 v1").says("128").says("--no-sign");
    client.sh("cd ~ && git init -q own && git -C own commit -q --allow-empty -m 1").done();
}

#[test]
fn config_passes_filters_and_signing_into_the_container() {
    let scene = Scene::new();
    let person = person(&scene, "[commit]\ngpgsign = true\n[filter \"a \\\"b\"]\nclean = sed 1d\n", "");
    let printed = scene.command(&person).args(["config", "--client", "cursor"]).output().unwrap().stdout;
    let printed: serde_json::Value = serde_json::from_slice(&printed).unwrap();
    let arguments = printed["mcpServers"]["agent-workspace"]["args"].as_array().unwrap();
    let passed = arguments.iter().find_map(|each| each.as_str()?.strip_prefix("MCP_GIT_CONFIG=")).unwrap();
    let mut client = scene.serve_with(&[("MCP_GIT_CONFIG", passed)]);
    client.sh("git config -l").done().says("filter.a \"b.clean=sed 1d").says("commit.gpgsign=true");
}

#[test]
fn git_is_stopped_before_it_leaves_the_rest_of_a_monorepo_behind() {
    let scene = Scene::new();
    let script = "mkdir api pkg web; for d in api pkg web; do echo old > $d/a; done
        touch -d @1 */a; git add .; git commit -qm 1
        git checkout -qb inside; echo inside > pkg/a; git commit -qam 2
        git checkout -qb after main; echo after | tee pkg/a > web/a; git commit -qam 3
        git checkout -qb before main; echo before | tee pkg/a > api/a; git commit -qam 4
        git checkout -qb gone main; git rm -q web/a; git commit -qm 5
        git checkout -qb new main; mkdir doc; touch doc/a; git add .; git commit -qm 6
        git checkout -q main; touch -d @1 */a; git status";
    let person = person(&scene, "", script);
    let (root, git_dir) = (scene.root.join("pkg"), scene.root.join(".git"));
    let mut client =
        scene.serve_with(&[&person[..], &[("WORKSPACE_ROOT", text(&root)), ("MCP_GIT_DIR", text(&git_dir))]].concat());
    let assert_untouched = || assert_eq!(host(&scene.root, "git status -sb; find .git -name '*.lock'"), "## main\n");
    for command in
        ["checkout before", "switch gone", "checkout new", "merge gone", "reset --hard before", "rebase gone"]
    {
        client.sh(&format!("git {command} && echo went-on")).omits("went-on").says("lies outside the workspace");
        assert_untouched();
    }
    client.sh("git checkout after").says("web/a, which lies outside").says("undo_change");
    client.call("undo_change", json!({})).ok();
    assert_untouched();
    client.sh("git restore --source=after . && git commit -qam mine && git checkout -q inside").done();
    // Only git is stopped.
    client.sh("echo x > ../web/a; echo y > a").done();
}

#[test]
fn in_a_container_git_keeps_the_worktrees_that_it_cannot_see() {
    let scene = Scene::new();
    let script = "git commit -q --allow-empty -m 1; git worktree add -q ../side; mv ../side ../unseen";
    let person = person(&scene, "", script);
    let mut client = scene.serve_with(&[&person[..], &[IN_CONTAINER]].concat());
    client.sh("git worktree add -q own && rm -r own && git worktree prune").says("side is the user's");
    client.sh("git worktree remove --force side").says("side is the user's");
    client.sh("git -c gc.worktreePruneExpire=now gc -q").says("side is the user's");
    client.sh("git worktree add -q ~/scratch && git worktree remove ~/scratch").done();
    assert_eq!(host(&scene.root, "ls .git/worktrees; mv ../unseen ../side; git -C ../side status -s"), "side\n");

    host(&scene.root, "rm -r ../side");
    scene.serve_with(&person).sh("git worktree prune && test ! -e .git/worktrees/side").done();
}
