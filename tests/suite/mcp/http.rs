//! Streamable HTTP: revisions, sessions and long calls.

mod auth;

use std::{
    io::{BufRead, Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use crate::support::{Scene, eventually, web::Web};

#[test]
fn every_revision_is_served() {
    let scene = Scene::new();
    let mut web = Web::start(&mut scene.command(&[]));
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        assert_eq!(web.initialize(&[], revision).last()["result"]["protocolVersion"], revision);
    }
    assert_eq!(web.call(&[], "no_such_tool", json!({})).last()["result"]["isError"], true);
    web.terminate();
    assert!(web.wait().success());
}

#[test]
fn odd_messages_are_answered_as_on_stdio() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    let session = web.session(&[]);
    let post = |body: &str| web.send("POST", "/mcp", &[("mcp-session-id", &session)], body);
    assert_eq!(post("{").last()["error"]["code"], -32700);
    assert_eq!(post(r#"{"jsonrpc": "2.0", "method": "ping", "params": {"a": "\ud83d"}, "id": 7}"#).last()["id"], 7);
    let batch = post(r#"[{"jsonrpc": "2.0", "id": 1, "method": "ping"}, {"id": 2}]"#).messages();
    assert!(batch.len() == 2 && batch.iter().any(|answer| answer["id"] == 1 && answer["result"].is_object()));

    let large = web.call(&[], "no_such_tool", json!({"content": "\n".repeat(5 << 20)}));
    assert_eq!(large.last()["result"]["isError"], true, "the largest write fits, even with every byte escaped");
    let mut stream = TcpStream::connect(web.origin.trim_start_matches("http://")).unwrap();
    write!(stream, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", 33 << 20).unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[test]
fn each_session_has_its_own_log_level() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    let (loud, quiet) = (web.session(&[]), web.session(&[]));
    web.request(&[("mcp-session-id", &loud)], "logging/setLevel", json!({"level": "debug"}));
    let events_of = |session: &str| {
        let mut stream = TcpStream::connect(web.origin.trim_start_matches("http://")).unwrap();
        let head = format!("Host: localhost\r\nAccept: text/event-stream\r\nMcp-Session-Id: {session}");
        write!(stream, "GET /mcp HTTP/1.0\r\n{head}\r\n\r\n").unwrap();
        stream.read_exact(&mut [0; 12]).unwrap();
        let headers = [("mcp-session-id", session)];
        let mut events = web.request(&headers, "tools/call", json!({"name": "no_such_tool"})).body;
        assert_eq!(web.send("DELETE", "/mcp", &headers, "").status, 204);
        stream.read_to_string(&mut events).unwrap();
        events
    };
    assert!(!events_of(&quiet).contains("notifications/message"));
    assert!(events_of(&loud).contains("notifications/message"));
}

#[test]
fn other_sites_are_refused() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    for header in [("host", "rebound.example.com"), ("origin", "https://example.com")] {
        assert_eq!(web.initialize(&[header], "2025-11-25").status, 403);
        assert_eq!(web.get("/metrics", &[header]).status, 403);
        assert_eq!(web.get("/healthz", &[header]).status, 200);
    }
    assert_eq!(web.initialize(&[("origin", &web.origin)], "2025-11-25").status, 200);
}

/// A request that runs until the file `go` exists.
fn waiting_call(meta: Value) -> Value {
    let command = "echo $$ > pid; until [ -e go ]; do sleep 0.05; done; echo finished";
    let params = json!({"name": "run_bash", "arguments": {"command": command}, "_meta": meta});
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
}

fn command_of(scene: &Scene) -> rustix::process::Pid {
    eventually("the command runs", || {
        rustix::process::Pid::from_raw(std::fs::read_to_string(scene.root.join("pid")).ok()?.trim().parse().ok()?)
    })
}

fn wait_until_ended(command: rustix::process::Pid) {
    eventually("the command ends", || rustix::process::test_kill_process(command).err());
}

#[test]
fn a_long_stateless_call_is_not_silent_and_its_result_names_the_server() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    let routing = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "run_bash")];
    let call = waiting_call(json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }));
    let mut abandoned = web.post_raw(&routing, &call).lines().map(Result::unwrap);
    let command = command_of(&scene);
    let mut lines = web.post_raw(&routing, &call).lines().map(Result::unwrap);
    assert!(abandoned.any(|line| line == ":") && lines.any(|line| line == ":"));
    drop(abandoned);
    wait_until_ended(command);

    scene.put("go", "");
    let answer: Value = lines.find_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()).unwrap();
    assert!(answer["result"]["content"][0]["text"].as_str().unwrap().contains("finished"));
    assert_eq!(answer["result"]["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "agent-workspace-mcp");
}

#[test]
fn an_id_in_flight_is_refused_and_deleting_the_session_ends_its_command() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    let session = web.session(&[]);
    let headers = [("mcp-session-id", session.as_str())];
    let _connection = web.post_raw(&headers, &waiting_call(json!({})));
    let command = command_of(&scene);
    assert_eq!(web.request(&headers, "ping", json!({})).last()["error"]["code"], -32600);
    assert_eq!(web.send("DELETE", "/mcp", &headers, "").status, 204);
    wait_until_ended(command);
}

#[test]
fn a_reply_waits_for_a_client_that_lost_its_connection() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    let session = web.session(&[]);
    let headers = [("mcp-session-id", session.as_str())];
    let mut lines = web.post_raw(&headers, &waiting_call(json!({"progressToken": 1}))).lines().map(Result::unwrap);
    let event_id = lines.find_map(|line| Some(line.strip_prefix("id:")?.trim().to_owned())).unwrap();
    drop(lines);
    // One more request, by which time the server has seen the close.
    web.get("/healthz", &[]);
    scene.put("go", "");
    eventually("the call's id is free", || web.request(&headers, "ping", json!({})).last().get("result").cloned());
    assert!(web.get("/mcp", &[headers[0], ("last-event-id", &event_id)]).body.contains("finished"));
}

#[test]
fn an_id_stays_in_flight_while_its_stream_is_resumed() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    let session = web.session(&[]);
    let headers = [("mcp-session-id", session.as_str())];
    let mut lines = web.post_raw(&headers, &waiting_call(json!({"progressToken": 1}))).lines().map(Result::unwrap);
    let event_id = lines.find_map(|line| Some(line.strip_prefix("id:")?.trim().to_owned())).unwrap();
    std::thread::scope(|threads| {
        let resumed = threads.spawn(|| web.get("/mcp", &[headers[0], ("last-event-id", &event_id)]));
        // The first stream ends when the second takes over.
        lines.for_each(drop);
        let repeated = web.request(&headers, "ping", json!({})).last();
        scene.put("go", "");
        assert_eq!(repeated["error"]["code"], -32600);
        assert!(resumed.join().unwrap().body.contains("finished"));
    });
    assert!(web.request(&headers, "ping", json!({})).last().get("result").is_some());
}

#[test]
fn a_batch_longer_than_what_runs_at_once_is_answered_whole() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    let session = web.session(&[]);
    let batch = Value::from_iter((0..50).map(|id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"})));
    assert_eq!(web.send("POST", "/mcp", &[("mcp-session-id", &session)], &batch.to_string()).messages().len(), 50);
}
