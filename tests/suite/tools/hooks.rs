//! A client's own calls and prompts, as its hooks report them. `tests/clients` has the same with the real clients.

use std::{fs, thread::sleep, time::Duration};

use serde_json::{Value, json};

use crate::support::{Client, Scene, eventually};

/// Where the client has the project, as when the server runs in a container.
const PROJECT: &str = "/home/someone/project";

#[track_caller]
fn hook(client: &mut Client, event: &str, fields: &Value) -> String {
    let mut input = json!({"event": event, "cwd": PROJECT});
    input.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    client.call("client_hook", input).ok().text
}

fn serve(scene: &Scene) -> Client {
    scene.serve_with(&[("MCP_HOST_ROOT", PROJECT)])
}

fn command(text: &str) -> Value {
    json!({"tool": "Bash", "id": text, "command": text, "duration_ms": "20"})
}

fn edit(name: &str) -> Value {
    json!({"tool": "Edit", "id": name, "file_path": format!("{PROJECT}/{name}"), "duration_ms": "5"})
}

fn with(mut fields: Value, name: &str, value: &str) -> Value {
    fields[name] = value.into();
    fields
}

fn person(scene: &Scene, words: &[&str]) -> String {
    let output = scene.command(&[]).args(words).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn history(scene: &Scene) -> Value {
    serde_json::from_str(&person(scene, &["history", "--json"])).unwrap()
}

/// Oldest first, as `Bash: a b`, `person: c` or `apart: d`.
fn changes(scene: &Scene) -> Vec<String> {
    let describe = |change: &Value| {
        let paths: Vec<_> = change["files"].as_array().unwrap().iter().map(|it| it["path"].as_str().unwrap()).collect();
        let nobody = if change["jobs"] == json!([]) { "person" } else { "apart" };
        format!("{}: {}", change["tool"].as_str().unwrap_or(nobody), paths.join(" "))
    };
    history(scene)["changes"].as_array().unwrap().iter().rev().map(describe).collect()
}

/// The server looks by itself while a call waits, and marks the store when it finds something.
fn save_and_wait(scene: &Scene, name: &str) {
    let journal = || fs::metadata(scene.state.join("history/journal")).unwrap().len();
    let before = journal();
    scene.put(name, "mine\n");
    eventually("the server has seen it", || (journal() > before).then_some(()));
}

#[test]
fn a_failed_command_is_the_agents_and_can_be_undone() {
    let scene = Scene::new();
    scene.put("a.txt", "a\n");
    scene.put(".env", "API_TOKEN=dummy-4f9a1c7e2b0\n");
    let (mut client, call) = (serve(&scene), command("cat .env; rm a.txt; false"));
    assert_eq!(hook(&mut client, "PreToolUse", &call), "");
    fs::remove_file(scene.root.join("a.txt")).unwrap();
    assert_eq!(
        hook(&mut client, "PostToolUseFailure", &with(call, "output", "Exit code 1\nkey dummy-4f9a1c7e2b0")),
        ""
    );
    scene.put("later.txt", "mine\n");

    assert_eq!(changes(&scene), ["Bash: a.txt", "person: later.txt"]);
    let history = history(&scene);
    let (change, recorded) = (&history["changes"][1], &history["commands"][0]);
    assert!(change["agent"].is_string() && change["exit_code"] == 1, "{change}");
    assert_eq!((&recorded["change"], &recorded["output_tail"]), (&change["id"], &json!("key [secret:API_TOKEN]")));
    let log = fs::read_to_string(scene.state.join("server.log")).unwrap();
    assert!(log.lines().count() == 1 && log.contains(r#""tool":"Bash""#), "{log}");
    person(&scene, &["undo", "--since", "review"]);
    scene.holds("a.txt", "a\n");
    scene.holds("later.txt", "mine\n");
}

#[test]
fn an_edit_has_only_the_files_that_it_names() {
    let scene = Scene::new();
    scene.put("node_modules/a/index.js", "old\n");
    scene.put("src/old.txt", "old\n");
    let mut client = serve(&scene);
    let patch = "*** Begin Patch\n*** Update File: old.txt\n*** Move to: ../new/deep/b.txt\n*** End Patch\n";
    let patch = json!({"tool": "apply_patch", "id": "1", "patch": patch, "cwd": format!("{PROJECT}/src")});
    hook(&mut client, "PreToolUse", &patch);
    scene.put("new/deep/b.txt", "new\n");
    fs::remove_file(scene.root.join("src/old.txt")).unwrap();
    scene.put("mine.txt", "mine\n");
    hook(&mut client, "PostToolUse", &patch);
    hook(&mut client, "PreToolUse", &edit("node_modules/a/index.js"));
    scene.put("node_modules/a/index.js", "newer\n");
    hook(&mut client, "PostToolUse", &edit("node_modules/a/index.js"));
    let outside = json!({"tool": "Write", "id": "3", "file_path": "/home/someone/plan.md"});
    hook(&mut client, "PreToolUse", &outside);
    scene.put("mine too.txt", "mine\n");
    hook(&mut client, "PostToolUse", &outside);

    person(&scene, &["undo", "--since", "review"]);
    scene.holds("src/old.txt", "old\n");
    scene.holds("node_modules/a/index.js", "old\n");
    assert!(scene.has("mine.txt") && scene.has("mine too.txt") && !scene.has("new"));
}

#[test]
fn what_the_person_saves_before_approving_stays_theirs() {
    let scene = Scene::new();
    let (mut client, call) = (serve(&scene), command("make"));
    hook(&mut client, "PreToolUse", &call);
    hook(&mut client, "PermissionRequest", &with(call.clone(), "id", ""));
    save_and_wait(&scene, "mine.txt");
    sleep(Duration::from_secs(1));
    let approved = std::time::Instant::now();
    save_and_wait(&scene, "one.o");
    scene.put("two.o", "");
    hook(&mut client, "PostToolUse", &with(call, "duration_ms", &approved.elapsed().as_millis().to_string()));
    assert_eq!(changes(&scene), ["person: mine.txt", "Bash: one.o two.o"]);
}

#[test]
fn a_call_that_is_refused_has_nothing() {
    let scene = Scene::new();
    scene.put("a.txt", "a\n");
    let mut client = serve(&scene);
    for (call, name, end) in [(edit("a.txt"), "a.txt", "UserPromptSubmit"), (command("rm -r ."), "b.txt", "Stop")] {
        hook(&mut client, "PreToolUse", &call);
        hook(&mut client, "PermissionRequest", &call);
        scene.put(name, "mine\n");
        assert_eq!(changes(&scene).last().unwrap(), &format!("apart: {name}"));
        hook(&mut client, end, &json!({}));
    }
    assert_eq!(changes(&scene), ["person: a.txt", "person: b.txt"]);
}

#[test]
fn what_changes_during_a_background_task_is_set_apart_until_it_ends() {
    let scene = Scene::new();
    let (mut client, call) = (serve(&scene), command("npm run dev"));
    hook(&mut client, "PreToolUse", &call);
    hook(&mut client, "PostToolUse", &with(call, "task", "b17"));
    for (name, tasks) in [("a", ""), ("b", r#"[{"id":"b17"}]"#), ("c", "[]"), ("d", "[]")] {
        scene.put(name, "");
        hook(&mut client, "Stop", &json!({"tasks": tasks}));
        history(&scene);
    }
    assert_eq!(changes(&scene), ["apart: a", "apart: b", "apart: c", "person: d"]);
}

#[test]
fn calls_are_grouped_under_their_prompt_which_is_masked() {
    let scene = Scene::new();
    scene.put(".env", "API_TOKEN=dummy-4f9a1c7e2b0\n");
    let (mut client, mut subagent) = (serve(&scene), serve(&scene));
    let ask = |client: &mut Client, text| hook(client, "UserPromptSubmit", &json!({"prompt": text, "session": "s"}));
    client.sh("touch before").done();
    assert_eq!(ask(&mut client, "use dummy-4f9a1c7e2b0\n\x1b[2Jplease"), "");
    client.sh("touch a").done();
    ask(&mut client, "<task-notification>done</task-notification>");
    client.call("write_file", json!({"filepath": "b", "content": ""})).ok();
    ask(&mut client, "now the docs");
    hook(&mut subagent, "SubagentStart", &json!({"session": "s"}));
    ask(&mut subagent, "a task that the model wrote");
    subagent.sh("touch c").done();

    let first = r"Prompt: use [secret:API_TOKEN] \u{1b}[2Jplease";
    for text in [person(&scene, &["history"]), client.call("show_changes", json!({})).text] {
        let rows = text.lines().filter(|line| !line.starts_with(' '));
        let rows: Vec<_> = rows.map(|row| if row.starts_with("change-") { "change" } else { row }).collect();
        assert_eq!(rows, ["Prompt: now the docs", "change", first, "change", "change", "No prompt:", "change"]);
    }
    let history = history(&scene);
    let prompts: Vec<_> = history["changes"].as_array().unwrap().iter().map(|change| &change["prompt"]).collect();
    assert!(prompts[0]["text"] == "now the docs" && prompts[1] == prompts[2] && prompts[3].is_null(), "{history}");
    assert_eq!(&history["commands"][0]["prompt"], prompts[0]);
    assert!(!fs::read_to_string(scene.state.join("server.log")).unwrap().contains("docs"));
}

#[test]
fn the_persons_comment_reaches_an_agent_that_uses_its_own_tools() {
    let scene = Scene::new();
    let (mut client, call) = (serve(&scene), command("true"));
    hook(&mut client, "PreToolUse", &call);
    person(&scene, &["comment", "keep the \"old\" name"]);
    let answer: Value = serde_json::from_str(&hook(&mut client, "PostToolUse", &call)).unwrap();
    let context = answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
    assert!(context.starts_with("[user: ") && context.contains("keep the \"old\" name"), "{answer}");
    assert_eq!(hook(&mut client, "PostToolUse", &call), "");
}

#[test]
fn only_a_hook_can_call_the_tool_and_it_never_fails() {
    let scene = Scene::new();
    let mut client = scene.serve_with(&[("MCP_TOOLSETS", "all")]);
    assert!(client.tools().iter().all(|tool| tool["name"] != "client_hook"));
    for key in ["claudecode/toolUseId", "callId"] {
        let answer = client.request("tools/call", json!({"name": "client_hook", "_meta": {key: "1"}}));
        assert!(answer.to_string().contains("No tool named"), "{answer}");
    }
    assert!(!scene.command(&[]).args(["call", "client_hook", "{}"]).output().unwrap().status.success());

    fs::write(scene.state.join("history"), "not a folder").unwrap();
    let odd = json!({"id": 7, "tool": null, "file_path": "\0/../..", "duration_ms": "18446744073709551615", "x": [1]});
    for fields in [json!({}), odd, with(command("echo [secret:A]"), "duration_ms", "18446744073709551615"), edit("a")] {
        for event in ["PostToolUse", "PreToolUse", "PermissionRequest", "PostToolUseFailure", "Stop", "Unknown"] {
            assert_eq!(hook(&mut client, event, &fields), "");
        }
    }
}
