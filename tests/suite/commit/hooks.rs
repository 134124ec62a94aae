//! The person's hooks and signing apply, and nothing of the agent's making runs unasked.

use std::{fs, os::unix::process::CommandExt};

use super::{commit, person, refusal, repository, shows};
use crate::{
    history::git::{IDENTITY, git, host, picture},
    support::{Scene, eventually},
};

fn hook(scene: &Scene, name: &str, script: &str) {
    scene.put(format!(".git/hooks/{name}"), format!("#!/bin/sh\n{script}\n"));
    host(&scene.root, &format!("chmod +x .git/hooks/{name}"));
}

#[test]
fn hooks_see_the_whole_work_on_its_branch_and_the_commit_is_signed() {
    let scene = repository();
    hook(&scene, "pre-commit", "git diff --cached --name-only > ../seen; git branch --show-current >> ../seen");
    hook(&scene, "commit-msg", "echo Checked >> \"$1\"");
    hook(&scene, "signer", "cat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo SIGNATURE");
    git(&mut scene.serve(), "echo c > b.txt; git -c core.hooksPath=/dev/null commit -qam work; echo n > n.txt");
    host(
        &scene.root,
        "git config commit.gpgSign true; git config gpg.program .git/hooks/signer; echo mine >> a.txt; git add a.txt",
    );
    person(&scene, &["commit", "--branch", "new", "-m", "One", "-m", "Two"]).ok();
    shows(&scene, "cat ../seen", "b.txt\nn.txt\nnew\n");
    shows(&scene, "git cat-file commit HEAD | sed 1,4d", "gpgsig SIGNATURE\n\nOne\n\nTwo\nChecked\n");
}

#[test]
fn a_hook_that_fails_leaves_everything_as_it_was_and_its_edits_can_be_had() {
    let scene = repository();
    git(&mut scene.serve(), "echo ugly > b.txt; git commit -qam work");
    hook(&scene, "pre-commit", "grep -q pretty b.txt && exit; echo pretty > b.txt; echo Reformatted; exit 1");
    refusal(&scene, &["--branch", "new"]).says("Reformatted");
    let undo = refusal(&scene, &[]).says("edits of b.txt were taken back").id("change");
    person(&scene, &["diff", "--since", "review", "--stat"]).says("(1 change)");
    person(&scene, &["undo", &undo]).ok();
    commit(&scene).ok();
    shows(&scene, "git log --format=%s; git show HEAD:b.txt; git status --porcelain", "Feature\nfirst\npretty\n");
}

#[test]
fn an_interrupted_hook_leaves_the_branch_where_it_was() {
    let scene = repository();
    git(&mut scene.serve(), "echo c > b.txt; git commit -qam work");
    hook(&scene, "pre-commit", ": > ../started; exec sleep 60");
    let before = picture(&scene.root);
    let mut process = scene.command(&IDENTITY).arg("commit").process_group(0).spawn().unwrap();
    eventually("the hook runs", || fs::metadata(scene.base.path().join("started")).ok());
    rustix::process::kill_process_group(rustix::process::Pid::from_child(&process), rustix::process::Signal::TERM)
        .unwrap();
    assert_eq!(process.wait().unwrap().code(), Some(1));
    assert_eq!(picture(&scene.root), before);
}

const PLANT: &str = "printf '#!/bin/sh\\n: > ../ran\\n' > FILE; chmod +x FILE; echo c > b.txt";

#[test]
fn a_held_hook_does_not_run() {
    let scene = repository();
    scene.serve_with(&[("MCP_AUTORUN", "hold")]).sh(&PLANT.replace("FILE", ".git/hooks/pre-commit")).says("[held-");
    commit(&scene).ok();
    assert!(!scene.has("../ran"));
}

#[test]
fn what_the_agent_has_changed_runs_only_when_the_person_says_so() {
    for (file, named) in [(".git/hooks/post-commit", "the hook post-commit"), ("check.sh", "check.sh")] {
        let scene = repository();
        hook(&scene, "pre-commit", "test ! -e check.sh || ./check.sh");
        scene.serve_with(&[("MCP_AUTORUN", "report")]).sh(&PLANT.replace("FILE", file)).done();
        refusal(&scene, &[]).says(named).says("--trust-hooks");
        assert!(!scene.has("../ran"));
        person(&scene, &["commit", "--trust-hooks"]).ok();
        assert!(scene.has("../ran"));
    }
}

#[test]
fn a_git_in_the_project_is_not_the_persons() {
    let scene = repository();
    scene.serve().sh(&format!("mkdir bin; {}", PLANT.replace("FILE", "bin/git"))).done();
    let path = format!("{}:{}", scene.root.join("bin").display(), std::env::var("PATH").unwrap());
    assert!(scene.command(&IDENTITY).env("PATH", path).arg("commit").output().unwrap().status.success());
    assert!(!scene.has("../ran"));
}

#[test]
fn in_the_image_the_identity_is_the_one_that_was_handed_on() {
    let scene = repository();
    scene.serve().edit("b.txt", "b", "c").ok();
    host(&scene.root, "git config user.useConfigOnly true");
    let in_image = |config: &str| {
        let settings =
            [("AGENT_WORKSPACE_CONTAINER", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null"), ("MCP_GIT_CONFIG", config)];
        let output = scene.command(&settings).arg("commit").output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(in_image("[core]\n").contains("does not see your global settings"));
    assert!(in_image("[user]\nname = Test\nemail = test@example.com\n").contains("made by the image's git"));
    shows(&scene, "git log -1 --format='%an %s'", "Test Update b.txt\n");
}
