//! `history`, `diff`, `undo` and `restore` at a terminal.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::json;

use crate::support::{BINARY, Client, Reply, Scene};

/// The binary as a person runs it: in `folder`, with no setting.
fn in_folder(scene: &Scene, folder: &Path) -> Command {
    let mut command = Command::new(BINARY);
    command
        .current_dir(folder)
        .env("XDG_STATE_HOME", &scene.state)
        .env_remove("WORKSPACE_ROOT")
        .env_remove("MCP_STATE_DIR");
    command
}

fn run(scene: &Scene, folder: &Path, words: &[&str]) -> Reply {
    let output = in_folder(scene, folder).args(words).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    Reply { text, failed: !output.status.success(), result: json!(null) }
}

#[test]
fn a_person_reads_and_takes_back_a_running_servers_changes() {
    let scene = Scene::new();
    scene.put("src/a.txt", "v0\n");
    scene.put("src/b.txt", "v0\n");
    let (root, src) = (&scene.root, &scene.root.join("src"));
    run(&scene, root, &["history"]).ok().says("No history is recorded");
    run(&scene, root, &["undo"]).refused().says("No history is recorded");
    assert_eq!(fs::read_dir(&scene.state).unwrap().count(), 0);

    let mut client = Client::connect(in_folder(&scene, root).stderr(Stdio::null()));
    let snapshot = client.call("create_state_snapshot", json!({"description": "start"})).id("snap");
    client.sh("printf '\\033[2J\\n' | tee src/a.txt > src/b.txt # \x1b[31m").done();
    client.sh("touch new.txt").done();
    let listing = run(&scene, src, &["history"]).ok().says(&snapshot).omits("\x1b").text;
    let columns: Vec<_> = listing.lines().filter_map(|line| line.find("run_bash: ").or(line.find("start"))).collect();
    assert!(columns.len() == 3 && columns.iter().all(|column| *column == columns[0]), "{listing}");
    run(&scene, root, &["diff"]).ok().says("added new.txt");
    run(&scene, root, &["diff", &snapshot]).ok().says("-v0\n+\\u{1b}[2J\n").omits("\x1b");
    run(&scene, root, &["undo", "--read-only"]).refused();
    run(&scene, root, &["undo"]).ok().says("removed new.txt");
    run(&scene, src, &["restore", &snapshot, "--path", "a.txt"]).ok().says("reverted src/a.txt").omits("b.txt");
    run(&scene, root, &["restore", "snap-none"]).refused().says("no snapshot");
    client.call("show_changes", json!({})).says(&format!("restore: {snapshot}")).omits("outside");
    scene.holds("src/a.txt", "v0\n");
}

#[test]
fn an_undo_that_can_revert_nothing_fails() {
    let scene = Scene::new();
    let mut client = Client::connect(in_folder(&scene, &scene.root).stderr(Stdio::null()));
    let both = client.sh("echo agent | tee a.txt > b.txt").done().id("change");
    scene.put("a.txt", "the person's");
    let undo = |more: &[&str]| run(&scene, &scene.root, &[&["undo", &both], more].concat());
    undo(&["--path", "a.txt", "--dry-run"]).ok().says("Would be left");
    undo(&["--path", "a.txt"]).refused().says("Could undo nothing");
    undo(&[]).ok().says("Partly undid");
    scene.holds("a.txt", "the person's");
}

#[test]
fn a_containers_store_is_found_under_another_path_and_its_settings_are_followed() {
    let scene = Scene::new();
    scene.put("a.txt", "v0\n");
    scene.put("secret.key", "old");
    let inner = scene.root.join(".mcp");
    let mut client = scene.serve_with(&[("MCP_STATE_DIR", inner.to_str().unwrap()), ("MCP_HISTORY_EXCLUDE", "*.key")]);
    client.sh("rm a.txt").done();
    client.close();
    let host = scene.base.path().join("as the host sees it");
    fs::rename(&scene.root, &host).unwrap();
    fs::write(host.join("new.key"), "never copied").unwrap();
    run(&scene, &host, &["history"]).ok().says("run_bash: rm a.txt").omits("outside");
    run(&scene, &host, &["undo"]).ok();
    assert_eq!(fs::read(host.join("a.txt")).unwrap(), b"v0\n");
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let scene = Scene::new();
    let mut client = scene.serve();
    client.sh("echo new > a.txt").done();
    let on_terminal = |no_color: &str| {
        use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
        let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
        let name = ptsname(&screen, Vec::new()).unwrap();
        let terminal =
            rustix::fs::open(&*name, rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NOCTTY, 0.into()).unwrap();
        let mut diff = scene.command(&[("NO_COLOR", no_color), ("TERM", "xterm")]);
        assert!(diff.arg("diff").stdout(terminal).status().unwrap().success());
        let (mut screen, mut shown) = (fs::File::from(screen), String::new());
        while !shown.contains("+new") {
            let mut piece = [0; 4096];
            let length = std::io::Read::read(&mut screen, &mut piece).unwrap();
            shown.push_str(&String::from_utf8_lossy(&piece[..length]));
        }
        shown
    };
    assert!(on_terminal("").contains("\x1b[32m+new"));
    assert!(!on_terminal("1").contains('\x1b'));
}

#[test]
fn a_given_state_folder_is_applied_only_to_its_own_project() {
    let scene = Scene::new();
    scene.put("src/a.txt", "a");
    scene.put("docs/b.txt", "b");
    let mut client = scene.serve();
    client.sh("rm -r src").done();
    let (undo, elsewhere) = (["undo", "--state-dir", scene.state.to_str().unwrap()], scene.base.path().join("other"));
    fs::create_dir(&elsewhere).unwrap();
    run(&scene, &elsewhere, &undo).refused().says("--workspace");
    run(&scene, &scene.root.join("docs"), &undo).ok();
    assert!(scene.has("src/a.txt") && !scene.has("docs/src") && !elsewhere.join("src").exists());
}
