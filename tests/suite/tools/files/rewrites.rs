//! Writes over files that exist: several at once, in their own line ends, and beside other programs that write.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::{Client, Reply, Scene};

fn overwrite(client: &mut Client, name: &str, content: &str) -> Reply {
    client.call("write_file", json!({"filepath": name, "content": content, "create_only": false})).ok()
}

fn edits_of(names: &[&str], old: &str, new: &str) -> Vec<Value> {
    names.iter().map(|name| json!({"filepath": name, "old": old, "new": new})).collect()
}

#[test]
fn several_files_change_together_or_not_at_all_and_undo_as_one() {
    let scene = Scene::new();
    scene.put("a.py", "old = 1\n");
    scene.put("lib/b.py", "print(old)\r\n");
    let mut client = scene.serve();
    let mut edits = edits_of(&["a.py", "lib/b.py"], "old", "new");
    edits.push(json!({"old": "= 1", "new": "= ("}));
    client.call("search_and_replace", json!({"edits": edits})).refused().says("edit 3 names no file");
    client.call("search_and_replace", json!({"filepath": "./a.py", "edits": edits})).refused().says("a.py");
    scene.holds("lib/b.py", "print(old)\r\n");
    edits[2]["new"] = "= 2".into();
    let reply = client.call("search_and_replace", json!({"filepath": "./a.py", "edits": edits})).ok();
    reply.says("3 edits (3 exact, 0 fuzzy-matched) to 'a.py', 'lib/b.py':").says("+new = 2").says("+print(new)");
    scene.holds("lib/b.py", "print(new)\r\n");
    client.call("undo_change", json!({})).ok();
    scene.holds("a.py", "old = 1\n");
    scene.holds("lib/b.py", "print(old)\r\n");

    fs::hard_link(scene.root.join("a.py"), scene.root.join("twin.py")).unwrap();
    let edits = edits_of(&["a.py", "twin.py"], "old", "new");
    client.call("search_and_replace", json!({"edits": edits})).refused().says("two names of one file");
}

#[test]
fn edits_that_name_folders_in_opposite_orders_all_land() {
    let scene = Scene::new();
    let names = ["a/f", "b/f", "b/g"];
    let lines = |letter: char| (0..12).map(|number| format!("{letter}{number:02}\n")).collect::<String>();
    for name in names {
        scene.put(name, lines('k'));
    }
    let mut clients = [scene.serve(), scene.serve()];
    let start = |number: usize| {
        let mut edits = edits_of(&names, &format!("k{number:02}"), &format!("v{number:02}"));
        edits.rotate_left(number % 3);
        clients[number % 2].start("search_and_replace", json!({"edits": edits}))
    };
    let calls: Vec<_> = (0..12).map(start).collect();
    for (number, call) in calls.into_iter().enumerate() {
        clients[number % 2].finish(call).ok();
    }
    for name in names {
        scene.holds(name, lines('v'));
    }
}

#[test]
fn an_edit_of_several_files_that_is_killed_can_be_undone() {
    let scene = Scene::new();
    let names: Vec<String> = (0..60).map(|number| format!("f{number}")).collect();
    for name in &names {
        scene.put(name, "old");
    }
    let mut client = scene.serve();
    let edits = edits_of(&names.iter().map(String::as_str).collect::<Vec<_>>(), "old", "new");
    client.start("search_and_replace", json!({"edits": edits}));
    let deadline = Instant::now() + Duration::from_secs(120);
    while fs::read(scene.root.join("f0")).unwrap() == b"old" {
        assert!(Instant::now() < deadline, "the first file never changed");
        thread::sleep(Duration::from_micros(200));
    }
    client.kill();
    scene.serve().call("undo_change", json!({})).ok();
    for name in &names {
        scene.holds(name, "old");
    }
}

#[test]
fn a_program_that_holds_the_file_open_goes_on_writing_to_it() {
    let scene = Scene::new();
    let mut log = OpenOptions::new().append(true).open(scene.put("log", "head\n")).unwrap();
    let mut client = scene.serve();
    for (old, new) in [("head", "longer head"), ("longer head", "h")] {
        let reply = client.edit("log", old, new).ok();
        writeln!(log, "line").unwrap();
        assert_eq!(reply.text.contains("open for writing"), cfg!(target_os = "linux"));
    }
    if cfg!(target_os = "linux") {
        scene.holds("log", "h\nline\nline\n");
    }
}

/// Each moment at which a line can arrive has a test of its own in `src/workspace/write/tests.rs`.
#[test]
fn lines_appended_during_edits_are_kept() {
    let scene = Scene::new();
    let path = scene.put("log", "v0;\n");
    let mut client = scene.serve_with(&[("MCP_HISTORY", "manual")]);
    // Opened before each edit starts, so no write can go to a file that has lost its name.
    for round in 0..20 {
        let mut log = OpenOptions::new().append(true).open(&path).unwrap();
        let edits = edits_of(&["log"], &format!("v{round};"), &format!("v{};", round + 1));
        let call = client.start("search_and_replace", json!({"edits": edits}));
        for _ in 0..50 {
            log.write_all(b"line\n").unwrap();
        }
        drop(log);
        client.finish(call).ok();
    }
    scene.holds("log", format!("v20;\n{}", "line\n".repeat(1000)));
}

#[test]
fn line_ends_are_kept_aloud_converted_on_request_and_follow_the_project() {
    let scene = Scene::new();
    scene.put("run.sh", "a\r\n");
    scene.put(".gitattributes", "*.bat text eol=crlf\nraw/* -text\n");
    scene.put(".editorconfig", "root = true\n[*]\nend_of_line = lf\n[*.{cmd,ps1}]\nend_of_line = crlf\n");
    scene.put("unix/.editorconfig", "[*.cmd]\nend_of_line = lf\n");
    let mut client = scene.serve();
    overwrite(&mut client, "run.sh", "a\n").says("kept the file's CRLF line ends; line_ends=\"lf\"");
    client
        .call("write_file", json!({"filepath": "run.sh", "content": "a\n", "create_only": false, "line_ends": "LF"}))
        .ok();
    scene.holds("run.sh", "a\n");
    for (name, wanted) in [("x/a.bat", "a\r\n"), ("x/a.cmd", "a\r\n"), ("raw/a.bat", "a\n"), ("unix/a.cmd", "a\n")] {
        assert_eq!(overwrite(&mut client, name, "a\n").text.contains("declares"), wanted != "a\n");
        scene.holds(name, wanted);
    }
    overwrite(&mut client, "a.txt", "a\r\n").says("though .editorconfig declares LF");
}

#[test]
fn a_subfolder_follows_the_line_ends_of_its_repository() {
    let scene = Scene::new();
    scene.put(".gitattributes", "app/*.bat eol=crlf\n");
    scene.put("app/old", "");
    crate::history::git::host(&scene.root, "git init -q");
    let mut client = scene.serve_with(&[("WORKSPACE_ROOT", scene.root.join("app").to_str().unwrap())]);
    overwrite(&mut client, "a.bat", "one\n");
    scene.holds("app/a.bat", "one\r\n");
}

#[test]
fn what_would_pass_unseen_is_said() {
    let scene = Scene::new();
    scene.put("page.md", "Pay the\u{a0}fee by noon.\n");
    scene.put("min.js", (0..600).map(|number| format!("var a{number}={number};")).collect::<String>());
    let mut client = scene.serve();
    client
        .edit("page.md", "the fee", "the bill")
        .refused()
        .says("line 1, column 8, the file has U+00A0 (no-break space)");
    client.edit("min.js", "a500=500;", "a500=-1;").ok().says("a500=500").says("a500=-1");
}

const TOKEN: &str = "dummy-0123456789-abcdefghij";

#[test]
fn a_marker_stands_for_its_value_only_in_a_file_that_holds_it() {
    let scene = Scene::new();
    scene.put(".env", format!("API_TOKEN={TOKEN}\nPORT=3000\n"));
    scene.put("notes.md", "a\n");
    let mut client = scene.serve();
    client.edit(".env", "API_TOKEN=[secret:API_TOKEN]", "export API_TOKEN=[secret:API_TOKEN]").ok().omits(TOKEN);
    scene.holds(".env", format!("export API_TOKEN={TOKEN}\nPORT=3000\n"));
    overwrite(&mut client, ".env", "API_TOKEN=[secret:API_TOKEN]\n").omits("plain text");
    scene.holds(".env", format!("API_TOKEN={TOKEN}\n"));
    client.edit("notes.md", "a", "[secret:API_TOKEN]").ok().says("plain text");
    scene.holds("notes.md", "[secret:API_TOKEN]\n");
    client.call("read_file", json!({"filepath": ".env", "encoding": "base64"})).refused().says("API_TOKEN");
}

#[test]
fn no_cut_of_a_file_tool_shows_part_of_a_secret() {
    let scene = Scene::new();
    scene.put(".env", format!("API_TOKEN={TOKEN}\n"));
    let mut client = scene.serve();
    let hides = |reply: Reply| reply.omits("dummy-0").omits("fghij");
    scene.put("page", "x".repeat(43_000 - 18) + TOKEN);
    hides(client.call("read_file", json!({"filepath": "page"})).ok().says("[secret:API_TOKEN]"));
    for shift in 0..4 {
        let tokens = format!("\"{TOKEN}\",").repeat(100);
        scene.put("f.json", format!("[{tokens}{}12345,{tokens}0]", " ".repeat(shift * 7)));
        hides(client.edit("f.json", "12345,", "12345,,").refused());
        hides(client.edit("f.json", "12345,\"dunno", "x").refused());
        hides(client.edit("f.json", "12345,", "2,").ok());
    }
}
