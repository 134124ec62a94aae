//! What a person reads at a terminal.

use insta::assert_snapshot;

use crate::support::{Scene, Transcript};

#[test]
fn help() {
    let scene = Scene::new();
    let mut read = Transcript::new(&scene);
    read.run("--help");
    read.run("undo -h");
    assert_snapshot!(read.steady());
}

#[test]
fn a_run_is_listed_shown_and_undone() {
    let scene = Scene::new();
    scene.put("app.py", "tax = 19\nprint(tax)\n");
    scene.put("old.txt", "unused\n");
    let (mut client, mut read) = (scene.serve(), Transcript::new(&scene));
    client.edit("app.py", "19", "21").ok();
    client.sh("umask 022; rm old.txt; echo 'python app.py' > run.sh; chmod +x run.sh; printf '\\0' > data.bin").done();
    for line in ["history", "diff", "diff --since review --stat", "diff --since review --path app.py"] {
        read.run(line);
    }
    scene.put("app.py", "tax = 22\nprint(tax)\n");
    for line in ["undo --since review", "undo --since review --partial", "accept"] {
        read.run(line);
    }
    assert_snapshot!(read.steady());
}

#[test]
fn status_says_how_the_work_stands() {
    let scene = Scene::new();
    let mut read = Transcript::new(&scene);
    read.run("status");
    let mut client = scene.serve_with(&[("MCP_AUTORUN", "hold")]);
    client.sh("echo a > a.txt; echo true > .envrc").done();
    client.call("run_bash", serde_json::json!({"command": "sleep 600", "background": true})).ok();
    client.sh("echo '== 2 failed, 9 passed =='; exit 1").ok();
    client.edit("a.txt", "a", "b").ok();
    read.run("comment Hurry");
    read.run("status");
    assert_snapshot!(read.steady());

    let printed = scene.command(&[]).args(["status", "--json"]).output().unwrap().stdout;
    let status: serde_json::Value = serde_json::from_slice(&printed).unwrap();
    assert!(status["agents"][0]["client"] == "t" && status["jobs"][0]["command"] == "sleep 600", "{status}");
    assert!(status["last_command"]["exit_code"] == 1 && status["files_changed_since"] == 1, "{status}");
    assert!(status["run"]["files"] == 1 && status["waiting"]["held"][0]["paths"][0] == ".envrc", "{status}");
}

#[test]
fn approve_shows_modes_and_what_is_invisible() {
    let scene = Scene::new();
    crate::history::git::host(
        &scene.root,
        "git init -q; echo true > .git/hooks/pre-push; chmod 644 .git/hooks/pre-push",
    );
    let mut client = scene.serve();
    scene.put("text", "true\nec\u{200b}ho\u{a0}#\u{200d}; ./run\r\n");
    let held =
        client.sh("cd .git/hooks; cat ../../text > pre-push; echo true > update; chmod 755 pre-push update").id("held");
    let mut read = Transcript::new(&scene);
    read.run("approve");
    let listing = read.steady();
    for wanted in ["pre-push (mode 644 -> 755)", "update (executable)", r"+ec\u{200b}ho\u{a0}#\u{200d}; ./run\r"] {
        assert!(listing.contains(wanted) && listing.is_ascii(), "{listing}");
    }
    read.run(&format!("approve --discard {held}"));
    read.run(&format!("approve {held}"));
    read.run("approve");
    assert_snapshot!(read.steady());
}
