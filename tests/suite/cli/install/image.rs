//! When the image is used, and what then differs.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use super::{BINARY, Person, run, words};
use crate::support::{Client, engine::project_image};

fn install(person: &Person, image: &str) -> String {
    let (code, stdout, stderr) =
        run(person.command(BINARY).env("AGENT_WORKSPACE_IMAGE", image), &words("install --client vscode"));
    assert_eq!(code, 0, "{stderr}");
    stdout
}

#[test]
fn without_the_image_this_binary_runs() {
    let person = Person::new();
    let said = install(&person, "no-such-image:1");
    assert!(said.contains("to run this binary") && said.contains("no-such-image:1 is not used"), "{said}");
    assert!(person.is_refused("install --client vscode --image no-such-image:1").contains("Cannot use the image"));
}

#[test]
#[ignore = "needs Docker"]
fn the_image_is_used_if_it_suits_the_project() {
    let (person, image) = (Person::new(), project_image());
    assert!(install(&person, &image).contains("to run the image"));
    person.connect(&person.vscode_entry()).sh("test -d /workspace && touch made").done();
    assert!(person.runs("doctor --json").contains("\"in_container\": true"));
    person.runs("undo");
    assert!(!person.scene.has("made"));

    person.scene.put("go.mod", "");
    let hook = person.scene.put(".git/hooks/pre-commit", "#!/bin/sh\nexec npx lint-staged\n");
    fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
    let lack = "lacks go for go.mod, and npx for the pre-commit hook";
    let said = install(&person, &image);
    assert!(said.contains("to run this binary") && said.contains(lack), "{said}");
    let said = person.runs(&format!("install --client vscode --image {image}"));
    assert!(said.contains("to run the image") && said.contains(lack), "{said}");
}

#[test]
#[ignore = "needs Docker"]
fn two_clients_start_though_only_one_can_have_the_port() {
    let person = Person::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    person.runs(&format!("install --client vscode --image {} --publish {port}", project_image()));
    let mut clients = std::thread::scope(|threads| {
        [(); 2].map(|()| threads.spawn(|| person.connect(&person.vscode_entry()))).map(|client| client.join().unwrap())
    });
    for client in &mut clients {
        client.sh("true").done();
    }
    assert!(TcpListener::bind(("127.0.0.1", port)).is_err(), "neither has the port");
    person.runs("doctor");
}

#[test]
#[ignore = "needs Docker"]
fn a_history_in_a_volume_is_pointed_to() {
    let person = Person::new();
    let volume = format!("install-test-{}", fastrand::u64(..));
    let (root, user) = (person.scene.root.display(), rustix::process::getuid().as_raw());
    let line = format!("run -i --rm --user {user} -v {root}:/workspace -v {volume}:/state {}", project_image());
    let mut client = Client::connect(person.command("docker").args(words(&line)).arg("--log-level=error"));
    client.sh("touch made").done();
    client.close();
    let said = ["review --no-open", "undo", "allow example.com"].map(|line| person.is_refused(line));
    crate::support::eventually("the volume is free", || {
        person.command("docker").args(["volume", "rm", &volume]).output().unwrap().status.success().then_some(())
    });
    assert!(said.iter().all(|said| said.contains(&format!("-v {volume}:/state"))), "{said:?}");

    person.runs(r#"call run_bash {"command":">other"}"#);
    person.runs("undo");
}
