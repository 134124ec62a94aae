//! A held change and a refused host are put to the person, where the client can ask.

use std::{fs, io::BufRead, process::Stdio};

use serde_json::{Value, json};

use crate::support::{Client, Scene, web::Web};

/// It counts its runs.
const HELD: &str = "echo run >> runs; echo 'echo hello' > .envrc; echo printed";

fn asking(scene: &Scene, settings: &[(&str, &str)]) -> Client {
    let mut client = Client::spawn(scene.command(settings).stderr(Stdio::null()));
    client.handshake_with("2025-06-18", json!({"elicitation": {}}));
    client
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

#[test]
fn a_yes_makes_the_held_change_and_anything_else_leaves_it_held() {
    let no = json!({"action": "accept", "content": {"approve": false}});
    for answer in [yes(), no, json!({"action": "accept"}), json!({"action": "decline"}), json!({"action": "cancel"})] {
        let scene = Scene::new();
        let mut client = asking(&scene, &[]);
        let call = client.start("run_bash", json!({"command": HELD}));
        assert!(client.answer_question(answer.clone()).contains("+echo hello"));
        let reply = client.finish(call).done().says("printed").says("[change-");
        assert_eq!(scene.has(".envrc"), answer == yes(), "{answer}");
        reply.says(if answer == yes() { "[the user approved held-" } else { "did not agree]" });
        client.sh("true").done().omits("[held-");
        scene.holds("runs", "run\n");
    }
}

#[test]
fn with_no_answer_the_call_ends_in_its_own_time_and_does_not_ask_again() {
    let scene = Scene::new();
    let mut client = asking(&scene, &[("COMMAND_TIMEOUT", "3600")]);
    client.call("run_bash", json!({"command": HELD, "timeout": 10})).done().says("[held-");
    let question = client.wait_for(|message| message["method"] == "elicitation/create");
    client.write_line(json!({"jsonrpc": "2.0", "id": question["id"], "result": yes()}).to_string().as_bytes());
    client.sh(HELD).done().says("[held-").omits("was asked");
    assert!(!scene.has(".envrc"));
}

#[test]
fn the_question_shows_no_secret_and_a_change_too_long_to_show_is_not_asked() {
    let scene = Scene::new();
    scene.put(".env", "API_TOKEN=dummy-4f9a1c77e2b0\n");
    let mut client = asking(&scene, &[]);
    client.sh("seq 5000 > mise.toml").says("[held-").omits("was asked");
    let call = client.start("run_bash", json!({"command": "cp .env .envrc"}));
    let text = client.answer_question(yes());
    assert!(text.contains("[secret:API_TOKEN]") && !text.contains("4f9a1c77"), "{text}");
    client.finish(call).says("approved");
    scene.holds(".envrc", "API_TOKEN=dummy-4f9a1c77e2b0\n");
}

#[test]
fn a_yes_allows_the_refused_host() {
    let scene = Scene::new();
    let mut client = asking(&scene, &[("MCP_COMMAND_NETWORK", "listed")]);
    let fetch = "python3 -c \"import urllib.request as r; r.urlopen('http://files.test/')\"";
    let call = client.start("run_bash", json!({"command": fetch}));
    assert!(client.answer_question(yes()).contains("files.test:80"));
    client.finish(call).says("the user has now allowed");
    assert_eq!(fs::read_to_string(scene.state.join("allowed-hosts")).unwrap(), "files.test:80\n");
}

#[test]
fn without_sessions_the_client_calls_again_and_nothing_runs_twice() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    let routing = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "run_bash")];
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    });
    let mut params = json!({"name": "run_bash", "arguments": {"command": HELD}, "_meta": meta});
    let first = web.request(&routing, "tools/call", params.clone()).last()["result"].take();
    assert!(first["resultType"] == "input_required" && !scene.has(".envrc"), "{first}");

    params["requestState"] = first["requestState"].clone();
    params["inputResponses"] =
        first["inputRequests"].as_object().unwrap().keys().map(|key| (key.clone(), yes())).collect();
    for wanted in ["printed", "no longer kept"] {
        let result = web.request(&routing, "tools/call", params.clone()).last().to_string();
        assert!(result.contains(wanted), "{result}");
    }
    scene.holds(".envrc", "echo hello\n");
    scene.holds("runs", "run\n");
}

#[test]
fn in_a_session_over_http_the_question_comes_on_the_calls_stream() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    let client = json!({"name": "t", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": client});
    let greeting = web.request(&[], "initialize", hello);
    let session = [("mcp-session-id", greeting.header("mcp-session-id"))];
    web.send("POST", "/mcp", &session, r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);

    let params = json!({"name": "write_file", "arguments": {"filepath": ".envrc", "content": "x\n"}});
    let stream = web.post_raw(&session, &json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params}));
    let mut messages =
        stream.lines().filter_map(|line| serde_json::from_str::<Value>(line.unwrap().strip_prefix("data:")?).ok());
    let answer = json!({"jsonrpc": "2.0", "id": messages.next().unwrap()["id"], "result": yes()});
    web.send("POST", "/mcp", &session, &answer.to_string());
    assert!(messages.next().unwrap().to_string().contains("the user approved"));
    scene.holds(".envrc", "x\n");
}
