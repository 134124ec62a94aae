//! Values that a page or a cut would split, and markers in edits.

use serde_json::json;

use super::{MARKER, TOKEN, env, masking};
use crate::support::Reply;

/// The token, over and over, so that nearly any cut falls inside one.
fn tokens(count: usize) -> String {
    format!("{TOKEN} ").repeat(count)
}

#[track_caller]
fn assert_no_fragment(reply: &Reply) {
    assert!(reply.text.contains(MARKER), "{reply:?}");
    for fragment in ["dumm", "my-4", "4f9a1", "7e2b0", "QZX"] {
        let around =
            |at: usize| &reply.text[reply.text.floor_char_boundary(at.saturating_sub(60))..at + fragment.len()];
        assert_eq!(reply.text.find(fragment).map(around), None, "in {:.60}", reply.text);
    }
}

#[test]
fn a_cut_line_shows_no_part_of_a_value() {
    let (scene, mut client) = masking();
    for shift in [0, 7, 14] {
        let line = |count| format!("{}{}needle {}\n", " ".repeat(shift), tokens(count), tokens(count));
        scene.put("long.txt", line(2000));
        scene.put("huge.txt", line(40_000));
        for (tool, arguments) in [
            ("read_file", json!({"filepath": "long.txt"})),
            ("read_file", json!({"filepath": "huge.txt", "limit": 1})),
            ("search_content", json!({"pattern": "needle", "glob": "long.txt"})),
            ("search_and_replace", json!({"filepath": "long.txt", "edits": [{"old": "needle", "new": "pin"}]})),
            ("run_bash", json!({"command": "cat long.txt"})),
            ("run_sandbox_code", json!({"code": format!("print(' ' * {shift} + '{TOKEN} ' * 9000)")})),
        ] {
            assert_no_fragment(&client.call(tool, arguments).ok());
        }
        let change = client.sh("cp long.txt copy.txt").id("change");
        assert_no_fragment(&client.call("show_changes", json!({"id": change})).ok());
    }
}

#[test]
fn a_view_shows_no_part_of_a_value() {
    let (scene, mut client) = masking();
    for shift in [0, 7, 14] {
        let text = "x".repeat(shift) + &tokens(2000);
        let output = json!({"output_type": "stream", "name": "stdout", "text": text});
        let cell = json!({"cell_type": "code", "source": "", "metadata": {}, "outputs": [output]});
        scene.put("a.ipynb", json!({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell]}).to_string());
        scene.put("a.py", format!("def f(a='{text}'):\n    pass\n"));
        scene.put("a.csv", format!("n\n{text}\n"));
        for (tool, arguments) in [
            ("read_file", json!({"filepath": "a.ipynb", "view": "cells"})),
            ("read_file", json!({"filepath": "a.py", "view": "outline"})),
            ("validate_csv_data", json!({"filepath": "a.csv", "type_constraints": {"n": "int"}})),
        ] {
            assert_no_fragment(&client.call(tool, arguments).ok());
        }
    }
}

#[test]
fn a_jobs_pages_show_no_part_of_a_value() {
    let (scene, mut client) = masking();
    let (start, rest) = TOKEN.split_at(12);
    scene.put("start", format!("ready {start}"));
    scene.put("rest", format!("{rest} {}done\n", tokens(5000)));
    let command = "cat start; until [ -e go ]; do sleep 0.05; done; cat rest";
    let begun = client.call("run_bash", json!({"command": command, "background": true})).omits("dumm");
    let job = begun.id("job");
    client.call("poll_job", json!({"job_id": job, "cursor": 0, "wait": 30})).says("ready").omits("dumm");
    scene.put("go", "");
    client.call("poll_job", json!({"job_id": job, "until": "done", "wait": 60})).ok();
    for cursor in [0, 9, 15, 60_000] {
        assert_no_fragment(&client.call("poll_job", json!({"job_id": job, "cursor": cursor})).ok());
    }
}

#[test]
fn a_marker_is_its_value_only_in_a_file_that_holds_it() {
    let (scene, mut client) = masking();
    let shown = client.call("read_file", json!({"filepath": ".env"})).text;
    let write = |path: &str, content: &str| json!({"filepath": path, "content": content, "create_only": false});
    client.call("write_file", write(".env", &shown.replace("3000", "4000"))).ok().omits("dummy");
    scene.holds(".env", env().replace("3000", "4000"));
    client.edit(".env", &format!("4000\nAPI_TOKEN={MARKER}"), &format!("3000\nAPI_TOKEN={MARKER}")).ok().omits("dummy");
    scene.holds(".env", env());
    client.call("write_file", write("notes.md", MARKER)).ok().says("plain text");
    scene.holds("notes.md", MARKER);
}

#[test]
fn base64_is_refused_for_any_file_that_holds_a_value() {
    let (scene, mut client) = masking();
    scene.put("copy.bin", [b"\0\0", TOKEN.as_bytes()].concat());
    scene.put("node_modules/a/.env", "B_KEY=dummy-1001\n");
    scene.put("plain.bin", b"\0\0");
    let mut read = |path: &str| client.call("read_file", json!({"filepath": path, "encoding": "base64"}));
    for path in [".env", "copy.bin", "node_modules/a/.env"] {
        read(path).refused();
    }
    read("plain.bin").ok();
}
