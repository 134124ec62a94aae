//! MCP Apps: the page and its tools exist only for a client that declares the extension.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Client, Scene, web::Web};

fn with_apps() -> Value {
    json!({"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}})
}

fn hello(capabilities: Value) -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": {"name": "t", "version": "1"}})
}

/// `ask` sends a method and its parameters, as a client that has declared the extension or as one that has not.
fn assert_only_app_clients_get_the_app(mut ask: impl FnMut(bool, &str, Value) -> Value) {
    let mut tools = |declared| ask(declared, "tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone();
    let (plain, all) = (tools(false), tools(true));
    assert!(plain.iter().all(|tool| tool.get("_meta").is_none()));
    let (for_model, for_page) = all.split_at(plain.len());
    assert!(!for_page.is_empty() && for_page.iter().all(|tool| tool["_meta"]["ui"]["visibility"] == json!(["app"])));
    let uri = &for_model.iter().find(|tool| tool["name"] == "show_changes").unwrap()["_meta"]["ui"]["resourceUri"];

    for declared in [false, true] {
        let listed = ask(declared, "resources/list", json!({}))["result"]["resources"].to_string();
        let page = ask(declared, "resources/read", json!({"uri": uri}));
        let call = ask(declared, "tools/call", json!({"name": for_page[0]["name"]})).to_string();
        assert_eq!(listed.contains("ui://"), declared);
        assert_eq!(page["result"]["contents"][0]["mimeType"] == "text/html;profile=mcp-app", declared);
        assert_eq!(call.contains("No tool named"), !declared, "{call}");
    }
}

#[test]
fn on_stdio() {
    let scene = Scene::new();
    let mut clients = [json!({}), with_apps()].map(|capabilities| {
        let mut client = Client::spawn(scene.command(&[]).stderr(Stdio::null()));
        client.request("initialize", hello(capabilities));
        client
    });
    assert_only_app_clients_get_the_app(|declared, method, params| {
        clients[usize::from(declared)].request(method, params)
    });
}

#[test]
fn in_an_http_session() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    let sessions = [json!({}), with_apps()]
        .map(|capabilities| web.request(&[], "initialize", hello(capabilities)).header("mcp-session-id").to_owned());
    assert_only_app_clients_get_the_app(|declared, method, params| {
        web.request(&[("mcp-session-id", &sessions[usize::from(declared)])], method, params).last()
    });
}

#[test]
fn over_stateless_http() {
    let scene = Scene::new();
    let web = Web::start(&mut scene.command(&[]));
    assert_only_app_clients_get_the_app(|declared, method, mut params| {
        let name = params["name"].as_str().or(params["uri"].as_str()).map(str::to_owned);
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": if declared { with_apps() } else { json!({}) },
        });
        let mut routing = vec![("mcp-protocol-version", "2026-07-28"), ("mcp-method", method)];
        routing.extend(name.as_deref().map(|name| ("mcp-name", name)));
        web.request(&routing, method, params).last()
    });
}
