//! The guard holds what a call or a job wrote, and nothing of the person's.

use std::fs;

use serde_json::json;

use super::{HOOK, approved, holding, repository};
use crate::{
    history::{
        authors::{beside, changes},
        git::host,
    },
    support::eventually,
};

#[test]
fn what_the_person_saves_while_a_command_or_a_job_runs_is_not_held() {
    let scene = repository();
    let mut client = holding(&scene);
    let reply = beside(&mut client, "echo agent > .envrc; WAIT", || drop(host(&scene.root, HOOK)));
    reply.says("held-").says(".envrc").omits("pre-commit");
    client.call("run_bash", json!({"command": "sleep 600", "background": true})).ok();
    scene.put(".vscode/settings.json", "{}\n");
    client.sh("true").done().omits("held-");
    client.close();
    assert!(scene.has(".git/hooks/pre-commit") && scene.has(".vscode/settings.json") && !scene.has(".envrc"));
}

#[test]
fn a_write_through_a_hard_link_is_held() {
    for script in ["ln .envrc alias; echo evil > alias; rm alias", "echo evil > ~/alias; rm ~/alias"] {
        let scene = repository();
        scene.put(".envrc", "mine\n");
        let mut client = holding(&scene);
        if script.contains('~') {
            client.sh("ln .envrc ~/alias").done();
        }
        client.sh(script).says("held-");
        scene.holds(".envrc", "mine\n");
    }
}

#[test]
fn a_hook_that_an_earlier_command_laid_out_is_held_when_a_later_one_wakes_it() {
    let scene = repository();
    let mut client = holding(&scene);
    client.sh("mkdir -p sub store/hooks; echo evil > store/hooks/pre-commit").done().omits("held-");
    client.sh("echo 'gitdir: ../store' > sub/.git").says("held-");
    assert!(!scene.has("store/hooks/pre-commit"));
}

#[test]
fn putting_back_a_jobs_write_is_not_credited_to_the_person() {
    let scene = repository();
    let mut client = holding(&scene);
    let job = client
        .call("run_bash", json!({"command": "touch a; echo x > .envrc; sleep 600", "background": true}))
        .id("job");
    eventually("it is held", || {
        changes(&scene);
        approved(&scene, &[]).contains("held-").then_some(())
    });
    client.call("cancel_job", json!({"job_id": job})).ok();
    assert!(changes(&scene).iter().all(|change| change["tool"] == "run_bash"), "{:?}", changes(&scene));
}

#[test]
fn a_file_that_is_put_back_keeps_its_access_list() {
    for script in ["echo evil > .envrc", "rm .envrc", "echo evil > new; mv new .envrc"] {
        let scene = repository();
        let path = scene.put(".envrc", "mine\n");
        // As `setfacl -m u::rw,u:4321:rw,g::-,m::rw,o::-` stores it.
        let entries = [(1_u16, 6_u16, u32::MAX), (2, 6, 4321), (4, 0, u32::MAX), (16, 6, u32::MAX), (32, 0, u32::MAX)];
        let mut list = 2_u32.to_le_bytes().to_vec();
        for (tag, rights, id) in entries {
            list.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
        }
        let name = "system.posix_acl_access";
        rustix::fs::setxattr(&path, name, &list, rustix::fs::XattrFlags::empty()).unwrap();
        holding(&scene).sh(script).says("held-");
        let mut found = [0; 100];
        let length = rustix::fs::getxattr(&path, name, &mut found[..]).unwrap();
        assert_eq!((&found[..length], fs::read(&path).unwrap()), (&list[..], b"mine\n".to_vec()), "{script}");
    }
}

#[test]
fn the_mark_of_a_killed_server_of_the_first_release_still_has_its_changes_held() {
    let scene = repository();
    holding(&scene).sh("true").done();
    fs::write(scene.state.join("autorun/running-0123456789abcdef"), "").unwrap();
    host(&scene.root, HOOK);
    holding(&scene).sh("true").says("held-");
    host(&scene.root, HOOK);
    holding(&scene).sh("true").omits("held-");
}
