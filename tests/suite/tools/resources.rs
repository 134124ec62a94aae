//! Resources, prompts and `get_sandbox_metrics`.

use serde_json::{Value, json};

use crate::support::{Client, Scene};

fn text_of(client: &mut Client, uri: &str) -> String {
    client.request("resources/read", json!({"uri": uri}))["result"]["contents"][0]["text"].as_str().unwrap().to_owned()
}

fn json_of(client: &mut Client, uri: &str) -> Value {
    serde_json::from_str(&text_of(client, uri)).unwrap()
}

#[test]
fn status_tells_the_settings_and_no_secret() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_BEARER_TOKEN", "hunter2-hunter2"), ("COMMAND_TIMEOUT", "7")]);
    assert_eq!(json_of(&mut client, "sandbox://status")["snapshot_count"], 0);
    client.call("create_state_snapshot", json!({})).ok();
    let status = json_of(&mut client, "sandbox://status");
    assert_eq!((&status["snapshot_count"], &status["settings"]["COMMAND_TIMEOUT"]), (&json!(1), &json!("7")));
    assert!(status["protections"][0]["in_force"].is_boolean());
    let text = status.to_string();
    assert!(!text.contains("hunter2") && !text.contains(scene.root.to_str().unwrap()), "{text}");
}

#[test]
fn logs_hold_the_last_100_calls_redacted() {
    let scene = Scene::new();
    let mut client = scene.serve();
    for _ in 0..100 {
        client.call("list_directory", json!({})).ok();
    }
    client.sh("API_TOKEN=hunter2-hunter2 true").done();
    let logs = json_of(&mut client, "sandbox://logs");
    assert_eq!((logs["calls"].as_array().unwrap().len(), &logs["calls"][99]["tool"]), (100, &json!("run_bash")));
    assert!(!logs.to_string().contains("hunter2"));
}

#[test]
fn the_skill_is_listed_and_an_unknown_address_is_an_error() {
    let scene = Scene::new();
    let mut client = scene.serve();
    let listed = client.request("resources/list", json!({}));
    let skill = text_of(&mut client, listed["result"]["resources"][3]["uri"].as_str().unwrap());
    assert!(skill.contains("name: agent-workspace-mcp"));
    assert_eq!(client.request("resources/read", json!({"uri": "sandbox://none"}))["error"]["code"], -32002);
}

#[test]
fn prompts_fence_their_arguments_and_name_only_tools_that_are_on() {
    let scene = Scene::new();
    let ask = json!({"name": "generate_secure_script", "arguments": {"task_description": "sum ``` it"}});
    for (toolsets, named, unnamed) in
        [("code", "run_sandbox_code", "run_bash"), ("core", "run_bash", "run_sandbox_code")]
    {
        let answer = scene.serve_with(&[("MCP_TOOLSETS", toolsets)]).request("prompts/get", ask.clone());
        let text = answer["result"]["messages"][0]["content"]["text"].as_str().unwrap();
        assert!(text.contains(named) && !text.contains(unnamed) && text.ends_with("````\nsum ``` it\n````"), "{text}");
    }
    let mut client = scene.serve();
    for wrong in [json!({"name": "none"}), json!({"name": "diagnose_validation_error", "arguments": {"x": "y"}})] {
        assert_eq!(client.request("prompts/get", wrong)["error"]["code"], -32602);
    }
}

#[test]
fn metrics_count_calls_and_errors_in_both_formats() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_TOOLSETS", "core,metrics")]);
    client.call("list_directory", json!({})).ok();
    client.call("list_directory", json!({"path": "none"})).refused();
    let record = client.call("get_sandbox_metrics", json!({})).record();
    let totals = &record["tools"]["list_directory"];
    assert_eq!((&totals["calls"], &totals["errors"]), (&json!(2), &json!(1)));
    let text = client.call("get_sandbox_metrics", json!({"format": "prometheus"})).ok();
    let text = text.says("mcp_tool_calls_total{tool=\"list_directory\"} 2\n");
    if cfg!(target_os = "linux") {
        assert!(record["memory"]["server_bytes"].as_u64().unwrap() > 1 << 20);
        text.says("# TYPE mcp_memory_server_bytes gauge");
    }
}

#[test]
fn status_says_that_holding_is_in_force_only_where_commands_cannot_reach_its_records() {
    let scene = Scene::new();
    let state_of = |settings: &[(&str, &str)]| {
        let status = json_of(&mut scene.serve_with(settings), "sandbox://status");
        let protections = status["protections"].as_array().unwrap();
        ["files", "autorun"]
            .map(|name| protections.iter().find(|each| each["name"] == name).unwrap()["in_force"] == true)
    };
    let inside = scene.root.join("state");
    let [is_confined, is_held] = state_of(&[]);
    assert_eq!(is_held, is_confined);
    for settings in
        [&[("MCP_AUTORUN", "report")], &[("MCP_CONFINE", "off")], &[("MCP_STATE_DIR", inside.to_str().unwrap())]]
    {
        assert!(!state_of(settings)[1], "{settings:?}");
    }
}
