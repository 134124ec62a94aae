//! No result is larger than clients show, and each keeps what matters most.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::support::{Reply, Scene};

#[track_caller]
fn fits(reply: Reply) -> Reply {
    assert!(reply.text.len() <= 46_000, "{} bytes: {:.200}", reply.text.len(), reply.text);
    reply
}

#[test]
fn a_long_command_keeps_its_failure_its_change_and_its_notes() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let long = vec!["d".repeat(250); 14].join("/");
    let command = format!("mkdir -p {long}; touch {long}/{{a,b,c}}; seq 100000; echo $((1 + 2)) failed; exit 3");
    let reply = fits(client.sh(&command)).says("[Exit code: 3]\n1\n").says("\n3 failed\n").says("poll_job(");
    fits(client.call("show_changes", json!({"id": reply.id("change")})).ok());
    let stuck = json!({"command": "seq 100000; echo stuck; sleep 100", "timeout": 3});
    fits(client.call("run_bash", stuck).refused()).says("timed out").says("\nstuck\n").says("give a larger timeout");
}

#[test]
fn every_tool_fits_on_large_input() {
    let scene = Scene::new();
    let text: String = (0..9000).map(|number| format!("line {number} of the text\n")).collect();
    scene.put("a.txt", &text);
    for number in 0..400 {
        scene.put(format!("many/{number:0200}"), "line\n");
    }
    let mut client = scene.serve_with(&[("MCP_TOOLSETS", "all"), ("MAX_SEARCH_RESULTS", "100000")]);
    let edits = json!([{"old": "text", "new": "prose", "replace_all": true}]);
    for (tool, arguments) in [
        ("read_file", json!({"filepath": "a.txt", "limit": 0, "line_numbers": true, "with_etag": true})),
        ("list_directory", json!({"path": "many"})),
        ("search_workspace", json!({"pattern": "many/*"})),
        ("search_content", json!({"pattern": "line"})),
        ("search_and_replace", json!({"filepath": "a.txt", "edits": edits, "dry_run": true})),
        ("run_bash", json!({"command": "sed -i s/text/prose/ a.txt; cat a.txt"})),
        ("show_changes", json!({"since": "review"})),
        ("run_sandbox_code", json!({"code": "print('\\x01\"' * 99999)"})),
    ] {
        let reply = fits(client.call(tool, arguments).ok()).omits("bytes cut here");
        assert!(reply.text.len() > 20_000, "{tool}: {reply:?}");
    }
}

#[test]
fn pages_lose_no_line_where_markers_are_longer_than_values() {
    let scene = Scene::new();
    scene.put(".env", "THE_PAYMENT_PROVIDERS_API_TOKEN=dummy-4f9a1c\n");
    scene.put("a.txt", (0..4000).map(|number| format!("{number} dummy-4f9a1c\n")).collect::<String>());
    let (mut client, mut lines) = (scene.serve(), 0);
    while lines < 4000 {
        let page = fits(client.call("read_file", json!({"filepath": "a.txt", "limit": 0, "offset": lines})).ok());
        for line in page.text.lines().filter(|line| !line.starts_with("[lines ")) {
            assert_eq!(line, format!("{lines} [secret:THE_PAYMENT_PROVIDERS_API_TOKEN]"));
            lines += 1;
        }
    }
}

#[test]
fn base64_comes_in_parts_only_to_one_who_asks_for_parts() {
    let scene = Scene::new();
    let content: Vec<u8> = (0..100_000_u32).map(|number| (number % 251) as u8).collect();
    scene.put("a.bin", &content);
    let mut client = scene.serve();
    let mut read =
        |offset| client.call("read_file", json!({"filepath": "a.bin", "encoding": "base64", "offset": offset}));
    read(None).refused().says("offset=0");
    let (mut joined, mut next) = (String::new(), Some(0));
    while next.is_some() {
        let part = fits(read(next).ok());
        let (base64, note) = part.text.split_once('\n').unwrap();
        joined.push_str(base64);
        next = note.split_once("offset=").map(|(_, rest)| rest.trim_end_matches(']').parse::<u32>().unwrap());
    }
    assert_eq!(BASE64_STANDARD.decode(joined).unwrap(), content);
}
