//! The protocol around the tools: revisions, schemas, and an answer to every request.

mod apps;
mod elicitation;
mod http;

use std::{
    fs,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::support::{Client, Scene, eventually};

fn is_log(message: &Value) -> bool {
    message["method"] == "notifications/message"
}

#[test]
fn every_revision_with_a_handshake_is_served() {
    let scene = Scene::new();
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let greeting = Client::spawn(&mut scene.command(&[])).handshake(revision);
        assert_eq!(greeting["protocolVersion"], revision);
        assert_eq!(greeting["serverInfo"]["name"], "agent-workspace-mcp");
    }
}

#[test]
fn lines_that_are_no_request_are_answered() {
    let scene = Scene::new();
    let mut client = scene.serve();
    for (line, id, code) in [
        (&b"{not json"[..], json!(null), -32700),
        (b"[]", json!(null), -32600),
        (b"42", json!(null), -32600),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, json!(null), -32600),
        (br#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, json!(1.5), -32600),
        (br#"{"id":"a","method":"ping"}"#, json!("a"), -32600),
        (br#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"\ud83d"},"id":"b"}"#, json!("b"), -32600),
        (b"{\"jsonrpc\":\"2.0\",\"method\":\"\xff\",\"id\":\"c\"}", json!("c"), -32600),
        (br#"{"jsonrpc":"2.0","id":"d","method":"no/such"}"#, json!("d"), -32601),
        (br#"{"jsonrpc":"2.0","id":"e","method":"tools/call"}"#, json!("e"), -32602),
        (br#"{"jsonrpc":"2.0","id":"f","method":"logging/setLevel","params":{"level":"x"}}"#, json!("f"), -32602),
    ] {
        client.write_line(line);
        let answer = client.wait_for(|_| true);
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&id, &json!(code)), "{}", line.escape_ascii());
    }
}

#[test]
fn the_stateless_revision_needs_no_handshake_and_logs_only_on_request() {
    let scene = Scene::new();
    let mut client = Client::spawn(scene.command(&[]).stderr(Stdio::null()));
    let mut meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let found = client.request("server/discover", json!({"_meta": meta}));
    assert_eq!(found["result"]["supportedVersions"].as_array().unwrap().len(), 5);
    for logs in [0, 1] {
        let call = client.send("tools/call", json!({"name": "list_directory", "arguments": null, "_meta": meta}));
        client.finish(call).ok().says("Directory is empty.");
        assert_eq!(client.unclaimed.iter().filter(|message| is_log(message)).count(), logs);
        meta["io.modelcontextprotocol/logLevel"] = json!("info");
    }
}

#[test]
fn a_line_past_the_limit_is_refused_by_id() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let huge = "x".repeat(33 << 20);
    for line in [
        format!(r#"{{"jsonrpc":"2.0","id":77,"method":"ping","params":{{"a":"{huge}"}}}}"#),
        format!(r#"{{"jsonrpc":"2.0","method":"ping","params":{{"a":"{huge}"}},"id":77}}"#),
    ] {
        client.write_line(line.as_bytes());
        assert!(client.wait(77)["error"]["message"].as_str().unwrap().contains("32 MiB"));
    }
    client.call("write_file", json!({"filepath": "a", "content": huge[..6 << 20]})).refused();
    assert!(client.unclaimed.is_empty() && !scene.has("a"));
}

#[test]
fn a_batch_is_answered_as_one() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let ping = |id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
    let batch = json!([ping("a"), {"jsonrpc": "2.0", "method": "notifications/initialized"}, 7, ping("b")]);
    client.write_line(batch.to_string().as_bytes());
    let answer = client.wait_for(Value::is_array);
    let mut ids: Vec<_> = answer.as_array().unwrap().iter().map(|each| each["id"].as_str()).collect();
    ids.sort();
    assert_eq!(ids, [None, Some("a"), Some("b")]);
}

#[test]
fn stdio_may_be_sockets_or_files() {
    let scene = Scene::new();
    let ((input, their_input), (output, their_output)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
    let process = scene.command(&[]).stdin(OwnedFd::from(their_input)).stdout(OwnedFd::from(their_output)).spawn();
    let mut client = Client::over(process.unwrap(), input, output);
    client.handshake("2025-11-25");
    client.sh("echo over-a-socket").done().says("over-a-socket");
    assert!(client.close().success());

    let requests = scene.put("requests", r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
    let answers = scene.command(&[]).stdin(fs::File::open(requests).unwrap()).output().unwrap().stdout;
    assert_eq!(serde_json::from_slice::<Value>(&answers).unwrap(), json!({"jsonrpc": "2.0", "id": 1, "result": {}}));
}

#[test]
fn schemas_are_plain_and_the_default_list_is_small() {
    fn visit(schema: &Value) {
        assert!(schema["type"].is_string(), "{schema}");
        assert!(
            ["$ref", "$defs", "anyOf", "oneOf", "format", "x-json-text"].iter().all(|key| schema.get(key).is_none()),
            "{schema}"
        );
        let properties = schema["properties"].as_object().into_iter().flat_map(|all| all.values());
        properties.chain(schema.get("items")).chain(schema.get("additionalProperties")).for_each(visit);
    }
    let scene = Scene::new();
    for tool in scene.serve_with(&[("MCP_TOOLSETS", "all")]).tools() {
        visit(&tool["inputSchema"]);
        assert!(tool["annotations"]["readOnlyHint"].is_boolean(), "{tool}");
    }
    let size = Value::from(scene.serve().tools()).to_string().len();
    assert!(size < 12_000, "{size}");
    assert_eq!(scene.serve_with(&[("MCP_TOOLSETS", "core")]).tools().len(), 6);
}

#[test]
fn starting_changes_nothing_on_disk() {
    let scene = Scene::new();
    fs::remove_dir(&scene.state).unwrap();
    let mut client = scene.serve();
    client.tools();
    assert!(client.close().success());
    assert!(!scene.state.exists() && fs::read_dir(&scene.root).unwrap().next().is_none());
}

#[test]
fn calls_are_audited_without_contents_or_credentials() {
    let scene = Scene::new();
    let stderr = scene.base.path().join("stderr");
    let settings = [("MCP_LOG_FORMAT", "json"), ("OWN_TOKEN", "shapeless-value")];
    let mut client = Client::connect(scene.command(&settings).stderr(fs::File::create(&stderr).unwrap()));
    client.request("logging/setLevel", json!({"level": "info"}));
    client.call("write_file", json!({"filepath": "a\nforged.txt", "content": "file-words"})).ok();
    client.sh("true shapeless-value me@example.com; exit 3").ok();
    let sent: Vec<_> =
        client.unclaimed.iter().filter(|message| is_log(message)).map(|m| m["params"]["data"].clone()).collect();
    client.close();

    let calls = |path| {
        let text = fs::read_to_string(path).unwrap();
        assert!(!text.contains("file-words"));
        let entries = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        entries.filter(|entry| entry["tool"].is_string()).collect::<Vec<_>>()
    };
    for trail in [sent, calls(stderr), calls(scene.state.join("server.log"))] {
        let [write, command] = &trail[..] else { panic!("{trail:?}") };
        assert_eq!((&write["path"], &write["outcome"]), (&json!("a\nforged.txt"), &json!("ok")));
        assert_eq!(command["command"], "true [redacted] [redacted]; exit 3");
        assert!(command["exit_code"] == 3 && command["call_id"].is_string() && command["duration_ms"].is_number());
    }
}

#[test]
fn a_client_that_never_reads_stderr_does_not_stall_the_server() {
    let scene = Scene::new();
    let mut client = Client::connect(scene.command(&[]).stderr(Stdio::piped()));
    for _ in 0..300 {
        client.call("no_such_tool", json!({"command": "x ".repeat(500)})).refused().says("run_bash");
    }
}

#[test]
fn an_idle_server_exits_but_not_while_a_job_runs() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_IDLE_EXIT", "2")]);
    client.call("run_bash", json!({"command": "sleep 4; touch finished", "background": true})).ok();
    assert!(eventually("the server exits", || client.process.try_wait().unwrap()).success());
    assert!(scene.has("finished"));
}

#[test]
fn a_handshake_that_asks_for_the_stateless_revision_keeps_to_the_one_it_gets() {
    let scene = Scene::new();
    let mut client = Client::spawn(scene.command(&[]).stderr(Stdio::null()));
    assert_eq!(client.handshake("2026-07-28")["protocolVersion"], "2025-11-25");
    assert_eq!(client.request("ping", json!({}))["result"], json!({}));
    assert_eq!(client.request("logging/setLevel", json!({"level": "info"}))["result"], json!({}));
    assert!(client.call("list_directory", json!({})).ok().result.get("resultType").is_none());
    assert!(client.unclaimed.iter().any(is_log));
}

#[test]
fn a_commands_exit_code_is_data() {
    let scene = Scene::new();
    let mut client = scene.serve();
    assert_eq!(client.sh("echo '[Exit code: 1]'; exit 3").result["_meta"], json!({"agent-workspace-mcp/exitCode": 3}));
    assert!(client.call("list_directory", json!({})).result.get("_meta").is_none());
}

#[test]
fn an_id_in_flight_is_refused_and_the_first_call_is_still_answered() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let call = client.start("run_bash", json!({"command": "until [ -e go ]; do sleep 0.05; done; echo first"}));
    client.write_line(json!({"jsonrpc": "2.0", "id": call, "method": "ping"}).to_string().as_bytes());
    assert_eq!(client.wait(call)["error"]["code"], -32600);
    scene.put("go", "");
    client.finish(call).done().says("first");
}
