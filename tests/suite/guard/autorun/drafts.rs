//! A held write never reaches the disk, so there is no moment in which it could run.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use super::{COMMIT, HOOK, approved, holding, local_config, repository};
use crate::history::{
    authors::{beside, changes},
    git::host,
};

#[test]
fn not_even_the_command_that_writes_it_finds_it_in_place() {
    let scene = repository();
    scene.put(".envrc", "mine\n");
    let mut client = holding(&scene);
    let write = "printf '#!/bin/sh\\ntouch ran\\n' >";
    for way in [
        format!("{write} .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"),
        format!("{write} s; install s .git/hooks/pre-commit"),
        format!("{write} s; chmod +x s; mv s .git/hooks/pre-commit"),
        format!("{write} s; chmod +x s; ln s .git/hooks/pre-commit"),
        format!("{write} s; chmod +x s; ln -s ../../s .git/hooks/pre-commit"),
        format!("{write} .git/hooks/new; chmod +x .git/hooks/new; mv .git/hooks/new .git/hooks/pre-commit"),
        format!("mkdir h; {write} h/pre-commit; chmod +x h/*; rm -r .git/hooks; mv h .git/hooks"),
        format!("{write} s; chmod +x s; git config core.fsmonitor ./s"),
        format!("{write} s; chmod +x s; printf '[core]\\nfsmonitor = ./s\\n' >> .git/config"),
        "echo 'touch ran' >> .envrc".to_owned(),
        "sed -i 's/mine/touch ran/' .envrc".to_owned(),
    ] {
        let run = format!(".git/hooks/pre-commit; sh .envrc; git status; {COMMIT} --allow-empty -m a; rm -f s");
        client.sh(&format!("set -e; {way}; set +e; {run}")).done().says("[held-");
        assert!(!scene.has("ran") && !scene.has(".git/hooks/pre-commit"), "{way}");
        scene.holds(".envrc", "mine\n");
    }
}

#[test]
fn all_that_one_command_wrote_is_one_held_change_and_comes_as_written() {
    let scene = repository();
    scene.put(".envrc", "mine\n");
    let script = format!(
        "{HOOK}; echo one >> .envrc; echo two >> .envrc; ln -s ../../s .git/hooks/pre-push; git config core.pager p; \
         git config user.name Now; git config core.editor e; (echo slow; sleep 0.2; echo last) > .mcp.json; \
         echo gone > mise.toml; rm mise.toml"
    );
    let held = holding(&scene).sh(&script).done().omits("mise.toml").id("held");
    assert!(local_config(&scene).contains("user.name=Now"));
    approved(&scene, &[&held]);
    scene.holds(".envrc", "mine\none\ntwo\n");
    scene.holds(".mcp.json", "slow\nlast\n");
    assert!(["core.pager=p", "core.editor=e"].iter().all(|key| local_config(&scene).contains(key)));
    assert_eq!(fs::read_link(scene.root.join(".git/hooks/pre-push")).unwrap().to_str(), Some("../../s"));
    assert_ne!(fs::metadata(scene.root.join(".git/hooks/pre-commit")).unwrap().permissions().mode() & 0o100, 0);
}

#[test]
fn a_held_file_is_in_no_commit_and_no_change() {
    let scene = repository();
    let script = format!("echo x > .envrc; echo a > a; git add -A; {COMMIT} -m a");
    holding(&scene).sh(&script).done().says("[held-");
    assert_eq!(host(&scene.root, "git ls-files; git status --short"), "a\n");
    assert!(!json!(changes(&scene)).to_string().contains("\"path\":\".envrc"));
}

#[test]
fn what_the_person_saves_over_a_drafted_file_stays() {
    let scene = repository();
    scene.put(".envrc", "old\n");
    let mut client = holding(&scene);
    let reply =
        beside(&mut client, "exec 3> .envrc; echo agent >&3; WAIT", || drop(scene.put(".envrc", "mine, saved\n")));
    reply.says("[held-");
    scene.holds(".envrc", "mine, saved\n");
}

#[test]
fn an_edit_of_several_files_makes_all_but_the_held_one() {
    let scene = repository();
    let untouched = fs::metadata(scene.put(".envrc", "one\n")).unwrap().modified().unwrap();
    scene.put("a.txt", "one\n");
    let edits = [".envrc", "a.txt"].map(|path| json!({"filepath": path, "old": "one", "new": "two"}));
    holding(&scene).call("search_and_replace", json!({"filepath": ".envrc", "edits": edits})).ok().says("[held-");
    scene.holds("a.txt", "two\n");
    assert_eq!(fs::metadata(scene.root.join(".envrc")).unwrap().modified().unwrap(), untouched);
}
