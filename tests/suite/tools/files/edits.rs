//! `write_file` and `search_and_replace`, down to the bytes on disk.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink},
    process::{Command, Stdio},
};

use serde_json::json;

use crate::support::{BINARY, Client, Scene};

fn names_in(scene: &Scene) -> Vec<String> {
    let entries = fs::read_dir(&scene.root).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn an_edit_shows_its_diff_and_a_dry_run_writes_nothing() {
    let scene = Scene::new();
    scene.put("f.txt", "a\n\tb\nc\n");
    let mut client = scene.serve_with(&[("MCP_HISTORY", "manual")]);
    let edits = json!([{"old": "a", "new": "A"}, {"old": "  b", "new": "  B"}]);
    let diff = "--- a/f.txt\n+++ b/f.txt\n@@ -1,3 +1,3 @@\n-a\n-\tb\n+A\n+\tB\n c\n";
    let dry = client.call("search_and_replace", json!({"filepath": "f.txt", "edits": edits, "dry_run": true}));
    assert_eq!(dry.ok().text, format!("DRY RUN - proposed changes for 'f.txt'\n{diff}"));
    scene.holds("f.txt", "a\n\tb\nc\n");
    let real = client.call("search_and_replace", json!({"filepath": "f.txt", "edits": edits}));
    assert_eq!(real.ok().text, format!("Successfully applied 2 edits (1 exact, 1 fuzzy-matched) to 'f.txt':\n{diff}"));
    scene.holds("f.txt", "A\n\tB\nc\n");
}

#[test]
fn an_exact_edit_shows_only_where_it_landed() {
    let scene = Scene::new();
    let lines = |word: &str, range: std::ops::Range<u32>| range.map(|at| format!("{word} {at}\n")).collect::<String>();
    scene.put("f.txt", lines("line", 1..400));
    let mut client = scene.serve_with(&[("MCP_HISTORY", "manual")]);
    let edits = json!([
        {"old": "line 7\n", "new": "line 7\nadded\n"},
        {"old": lines("line", 20..40), "new": format!("\n{}", lines("new", 0..30))},
    ]);
    assert_eq!(
        client.call("search_and_replace", json!({"filepath": "f.txt", "edits": edits})).ok().text,
        "Successfully applied 2 edits (2 exact, 0 fuzzy-matched) to 'f.txt':\n@@ -7,0 +8 @@\n+added\n\
         @@ -20,20 +21,31 @@\n-line 20\n+new 0\n\\ and 49 more changed lines\n"
    );
    let edits = json!([{"old": "5\n", "new": "five\n", "replace_all": true}]);
    let reply = client.call("search_and_replace", json!({"filepath": "f.txt", "edits": edits})).ok();
    reply.says("+line five").says("@@ -407 +407 @@").omits("39five");
}

#[test]
fn one_failed_edit_fails_them_all_and_says_why() {
    let scene = Scene::new();
    scene.put("f.txt", "a\nrate = 10\nx\nx\n");
    let mut client = scene.serve();
    let edits = json!([{"old": "a\n", "new": "A\n"}, {"old": "rate = 12", "new": "rate = 0"}]);
    let reply = client.call("search_and_replace", json!({"filepath": "f.txt", "edits": edits}));
    reply.refused().says("Edit 2 of 2").says("2\trate = 10");
    client.edit("f.txt", "x", "y").refused().says("lines 3, 4").says("replace_all");
    client.edit("f.txt", "2\trate = 10", "y").refused().says("line numbers");
    client.edit("F.txt", "a", "b").refused().says("Did you mean 'f.txt'?");
    scene.holds("f.txt", "a\nrate = 10\nx\nx\n");
}

#[test]
fn encodings_survive_edits_and_overwrites() {
    let scene = Scene::new();
    let mut client = scene.serve();
    for (before, after) in [
        (&b"caf\xe9\r\nk=1\r\n"[..], &b"caf\xe9\r\nk=\xe9\r\n"[..]),
        (b"\xef\xbb\xbfk=1", b"\xef\xbb\xbfk=\xc3\xa9"),
        (b"\xfe\xff\0k\0=\x001", b"\xfe\xff\0k\0=\0\xe9"),
        (b"\xc3\xa9\xff\nk=1\n", b"\xc3\xa9\xff\nk=\xc3\xa9\n"),
        (b"# coding: latin-1\nk=1\n", b"# coding: latin-1\nk=\xe9\n"),
    ] {
        scene.put("f", before);
        client.edit("f", "k=1", "k=é").ok();
        scene.holds("f", after);
    }
    scene.put("f", b"caf\xe9\r\n");
    client.call("read_file", json!({"filepath": "f"})).ok();
    let overwrite = |content: &str, encoding: &str| json!({"filepath": "f", "content": content, "create_only": false, "encoding": encoding});
    client.edit("f", "caf", "猫").refused().says("U+732B");
    client.call("write_file", overwrite("猫\n", "")).refused().says("utf-8");
    client.call("write_file", overwrite("thé\n", "utf-8")).ok().says("Successfully wrote 5 bytes to f");
    scene.holds("f", b"th\xe9\r\n");
    client.call("write_file", overwrite("猫\n", "utf-8")).ok().says("converted");
    scene.holds("f", "猫\r\n");
    client.call("write_file", overwrite("AP\n8", "base64")).ok();
    scene.holds("f", b"\0\xff");
    client.edit("f", "a", "b").refused().says("binary");
}

#[test]
fn mode_owner_and_links_are_kept() {
    let scene = Scene::new();
    let path = scene.put("real.sh", "echo 1\n");
    // Only root can give a file away; for others the owner to keep is their own.
    let _ = chown(&path, Some(1234), Some(5678));
    fs::set_permissions(&path, Permissions::from_mode(0o751)).unwrap();
    symlink("real.sh", scene.root.join("link")).unwrap();
    let identity = || fs::metadata(&path).map(|data| (data.mode(), data.uid(), data.gid())).unwrap();
    let before = identity();
    let mut client = scene.serve();
    client.edit("link", "1", "2").ok();
    scene.holds("real.sh", "echo 2\n");
    assert_eq!(identity(), before);
    assert!(scene.root.join("link").is_symlink());

    fs::hard_link(&path, scene.root.join("twin.sh")).unwrap();
    client.edit("real.sh", "echo 2", ":").ok();
    scene.holds("twin.sh", ":\n");
    assert_eq!(names_in(&scene), ["link", "real.sh", "twin.sh"]);
}

#[test]
fn a_hard_link_does_not_carry_an_edit_outside() {
    let scene = Scene::new();
    fs::hard_link(scene.outside.join("private.txt"), scene.root.join("f")).unwrap();
    scene.serve().edit("f", "private", "own").ok().says("hard links");
    scene.holds("f", "own-words\n");
    scene.holds("../ws2/private.txt", "private-words\n");
}

#[test]
fn two_servers_lose_none_of_each_others_edits() {
    let scene = Scene::new();
    let lines = |letter: char| (0..30).map(|number| format!("{letter}{number:02}\n")).collect::<String>();
    scene.put("d/f.txt", lines('k'));
    symlink("d/f.txt", scene.root.join("link")).unwrap();
    let mut clients = [scene.serve(), scene.serve()];
    let start = |number: usize| {
        let edits = json!([{"old": format!("k{number:02}"), "new": format!("v{number:02}")}]);
        let path = ["d/f.txt", "link", "/workspace/d/f.txt"][number % 3];
        clients[number % 2].start("search_and_replace", json!({"filepath": path, "edits": edits}))
    };
    let calls: Vec<_> = (0..30).map(start).collect();
    for (number, call) in calls.into_iter().enumerate() {
        clients[number % 2].finish(call).ok();
    }
    scene.holds("d/f.txt", lines('v'));
}

#[test]
fn of_parallel_creations_exactly_one_wins() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let create =
        |number: usize| client.start("write_file", json!({"filepath": "a/b/f", "content": number.to_string()}));
    let calls: Vec<_> = (0..12).map(create).collect();
    let winners: Vec<_> = (0..12).filter(|number| !client.finish(calls[*number]).failed).collect();
    assert_eq!(winners.len(), 1);
    scene.holds("a/b/f", winners[0].to_string());
}

#[test]
fn a_write_that_does_not_fit_leaves_the_disk_as_it_was() {
    let scene = Scene::new();
    scene.put("f", "old\n");
    fs::hard_link(scene.put("g", "old\n"), scene.root.join("h")).unwrap();
    // A limit on file size fails a write halfway, as a full disk does.
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' XFSZ; ulimit -f 200; exec \"$0\"", BINARY]).stderr(Stdio::null());
    command.env("WORKSPACE_ROOT", &scene.root).env("MCP_STATE_DIR", &scene.state).env("MCP_HISTORY", "manual");
    let mut client = Client::connect(&mut command);
    for path in ["f", "g", "new/folder/f"] {
        let arguments = json!({"filepath": path, "content": "x".repeat(500_000), "create_only": false});
        client.call("write_file", arguments).refused().says("File too large");
    }
    scene.holds("f", "old\n");
    scene.holds("h", "old\n");
    assert_eq!(names_in(&scene), ["f", "g", "h"]);
}

#[test]
fn an_etag_guards_against_a_change_since_the_read() {
    let scene = Scene::new();
    scene.put("f", "v=1\n");
    let mut client = scene.serve();
    let read = client.call("read_file", json!({"filepath": "f", "with_etag": true})).ok().text;
    let etag = read.strip_prefix("v=1\n[etag ").unwrap().strip_suffix(']').unwrap();
    let write = |path: &str| json!({"filepath": path, "content": "v=2\n", "if_match": etag});
    client.call("write_file", write("other")).refused();
    client.call("write_file", write("f")).ok().says("[etag ");
    client.call("write_file", write("f")).refused().says("has changed");
    assert_eq!(names_in(&scene), ["f"]);
}

#[test]
fn the_gate_keeps_valid_files_valid() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let reply = client.call("write_file", json!({"filepath": "pkg/a.PY", "content": "x = 1\ndef f(:\n"}));
    reply.refused().says("line 2, column 7").says("2\tdef f(:").says("validate=false");
    assert!(!scene.has("pkg"));
    scene.put("a.json", "\u{feff}{\"a\": 1}\r\n");
    client.edit("a.json", "1", "2").ok();
    client.edit("a.json", "}", "").refused();
    let edits = json!([{"old": "}", "new": ""}]);
    client.call("search_and_replace", json!({"filepath": "a.json", "edits": edits, "validate": false})).ok();
    client.edit("a.json", "2", "3").ok().says("already invalid");
    scene.holds("a.json", "\u{feff}{\"a\": 3\r\n");
}

#[test]
fn limits_refuse_and_long_diffs_are_cut() {
    let scene = Scene::new();
    scene.put("f", "x\n".repeat(30_000));
    let mut client = scene.serve_with(&[("MAX_WRITE_SIZE_BYTES", "100000")]);
    let all = |new: &str| json!({"filepath": "f", "edits": [{"old": "x", "new": new, "replace_all": true}]});
    client.call("search_and_replace", all("xxx")).refused().says("MAX_WRITE_SIZE_BYTES");
    let mut dry_run = all("y");
    dry_run["dry_run"] = true.into();
    let reply = client.call("search_and_replace", dry_run).ok().says("not shown");
    client.call("search_and_replace", all("y")).ok().says("replaced 30000 matches");
    assert!(reply.text.len() <= 46_000);
    scene.holds("f", "y\n".repeat(30_000));
}

#[test]
fn an_overwrite_agrees_with_the_encoding_that_it_declares() {
    let scene = Scene::new();
    let mut client = scene.serve();
    for (before, content, after) in [
        (&b"# coding: latin-1\n"[..], "# coding: latin-1\n'é'\n", &b"# coding: latin-1\n'\xe9'\n"[..]),
        (b"# coding: latin-1\n", "'é'\n", b"'\xc3\xa9'\n"),
        (b"# coding: latin-1\r\n'\xe9'\r\n", "# coding: utf-8\n'é'\n", b"# coding: utf-8\r\n'\xc3\xa9'\r\n"),
    ] {
        let file = scene.put("f.py", before);
        client.call("read_file", json!({"filepath": "f.py"})).ok();
        client.call("write_file", json!({"filepath": "f.py", "content": content, "create_only": false})).ok();
        assert_eq!(std::fs::read(file).unwrap(), after);
    }
    let mut create = |name, content| client.call("write_file", json!({"filepath": name, "content": content})).ok();
    create("a.py", "# coding: latin-1\n'é'\n").says("as it declares");
    scene.holds("a.py", b"# coding: latin-1\n'\xe9'\n");
    create("b.py", "# coding: latin-1\n'e'\n").omits("warning");
    create("c.py", "# coding: utf-8\n'é'\n").omits("declares");
    client.call("write_file", json!({"filepath": "new/.", "content": ""})).refused().says("directory");
}
