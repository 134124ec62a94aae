//! What a model reads: the list of tools, and each tool's typical results and refusals.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Client, Scene, Transcript};

const APP: &str = "def total(prices):\n    return sum(prices)\n\n\nprint(total([1, 2]))\n";

fn project() -> (Scene, Client) {
    let scene = Scene::new();
    scene.put("src/app.py", APP);
    scene.put("README.md", "# Shop\n\nIt adds up a total.\n");
    let client = scene.serve_with(&[("MCP_TOOLSETS", "all")]);
    (scene, client)
}

#[test]
fn the_default_tools() {
    let scene = Scene::new();
    let mut read = Transcript::new(&scene);
    for tool in scene.serve().tools() {
        let schema = &tool["inputSchema"];
        let mut lines = vec![tool["description"].as_str().unwrap().to_owned()];
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            lines.push(format!("  {name}{} {property}", if is_required { " (required)" } else { "" }));
        }
        read.add(&format!("{} {}", tool["name"].as_str().unwrap(), tool["annotations"]), &lines.join("\n"));
    }
    assert_snapshot!(read.steady());
}

#[test]
fn reading_and_searching() {
    let (scene, mut client) = project();
    let mut read = Transcript::new(&scene);
    for (tool, arguments) in [
        ("read_file", json!({"filepath": "src/app.py", "limit": 2, "line_numbers": true})),
        ("read_file", json!({"filepath": "src/app.py", "view": "outline"})),
        ("read_file", json!({"filepath": "src/ap.py"})),
        ("read_file", json!({"filepath": "../ws2/private.txt"})),
        ("read_file", json!({})),
        ("list_directory", json!({"depth": 2})),
        ("list_directory", json!({"path": "README.md"})),
        ("search_workspace", json!({"pattern": "*.py"})),
        ("search_workspace", json!({"pattern": "../*"})),
        ("search_content", json!({"pattern": "total", "context": 1})),
        ("search_content", json!({"pattern": "total("})),
        ("stat_path", json!({"path": "nothing"})),
    ] {
        read.call(&mut client, tool, arguments);
    }
    std::fs::set_permissions(scene.root.join("README.md"), std::os::unix::fs::PermissionsExt::from_mode(0o644))
        .unwrap();
    read.call(&mut client, "stat_path", json!({"path": "README.md"}));
    assert_snapshot!(read.steady());
}

#[test]
fn writing() {
    let (scene, mut client) = project();
    let mut read = Transcript::new(&scene);
    let edit = |old: &str, new: &str| json!({"filepath": "src/app.py", "edits": [{"old": old, "new": new}]});
    for (tool, arguments) in [
        ("write_file", json!({"filepath": "notes.txt", "content": "one\n"})),
        ("write_file", json!({"filepath": "README.md", "content": "new\n"})),
        ("write_file", json!({"filepath": "a.json", "content": "{\"a\": }"})),
        ("search_and_replace", edit("sum(prices)", "round(sum(prices), 2)")),
        ("search_and_replace", edit("def totals(price):", "def add(prices):")),
        ("search_and_replace", edit("total", "add")),
        ("search_and_replace", edit("[1, 2]))", "[1, 2])")),
        ("delete_path", json!({"path": "src"})),
        ("delete_path", json!({"path": "notes.txt"})),
    ] {
        read.call(&mut client, tool, arguments);
    }
    assert_snapshot!(read.steady());
}

#[test]
fn commands_and_jobs() {
    let (scene, mut client) = project();
    let mut read = Transcript::new(&scene);
    let mut call = |tool, arguments| read.call(&mut client, tool, arguments);
    call("run_bash", json!({"command": "echo built | tee out.txt"}));
    call("run_bash", json!({"command": "echo failed >&2; exit 3"}));
    call("run_bash", json!({"command": "true", "cwd": "nowhere"}));
    call("run_sandbox_code", json!({"code": "print(6 * 7)"}));
    call("run_sandbox_code", json!({"code": "1", "language": "cobol"}));
    call("list_jobs", json!({}));
    let job =
        call("run_bash", json!({"command": "read name; echo hello $name; sleep 600", "background": true})).id("job");
    // Whether the answer is there in time for this call's result depends on the machine.
    client.call("send_job_input", json!({"job_id": job, "text": "you\n"})).ok();
    client.call("poll_job", json!({"job_id": job, "cursor": 0, "until": "hello you\n", "wait": 60})).ok();
    let mut call = |tool, arguments| read.call(&mut client, tool, arguments);
    call("poll_job", json!({"job_id": job, "cursor": 0}));
    call("list_jobs", json!({}));
    call("cancel_job", json!({"job_id": job}));
    call("send_job_input", json!({"job_id": job, "text": "again\n"}));
    call("poll_job", json!({"job_id": "none"}));
    call("get_sandbox_metrics", json!({"format": "xml"}));
    assert_snapshot!(read.steady());
}

#[test]
fn history_and_snapshots() {
    let (scene, mut client) = project();
    let mut read = Transcript::new(&scene);
    let snapshot = read.call(&mut client, "create_state_snapshot", json!({"description": "start"})).id("snap");
    client.edit("src/app.py", "[1, 2]", "[3]").ok();
    let change = client.sh("mv README.md ABOUT.md; echo new > new.txt").id("change");
    for (tool, arguments) in [
        ("show_changes", json!({})),
        ("show_changes", json!({"id": change})),
        ("show_changes", json!({"since": "review", "stat": true})),
        ("show_changes", json!({"since": "yesterday"})),
        ("undo_change", json!({})),
        ("undo_change", json!({"change_id": "none"})),
        ("list_state_snapshots", json!({})),
        ("restore_state_snapshot", json!({"snapshot_id": snapshot, "dry_run": true})),
        ("delete_state_snapshot", json!({"snapshot_id": snapshot})),
        ("restore_state_snapshot", json!({"snapshot_id": snapshot})),
    ] {
        read.call(&mut client, tool, arguments);
    }
    assert_snapshot!(read.steady());
}

#[test]
fn validating() {
    let (scene, mut client) = project();
    let mut read = Transcript::new(&scene);
    let schema = r#"{"type": "object", "required": ["id"]}"#;
    for (tool, arguments) in [
        ("validate_json_data", json!({"data": "{}", "schema_name_or_dict": schema})),
        ("validate_json_data", json!({"schema_name_or_dict": schema})),
        (
            "validate_csv_data",
            json!({"csv_content": "id,price\n1,2.5\n2,free\n", "type_constraints": {"price": "float"}}),
        ),
        ("validate_csv_data", json!({"csv_content": "id\n1\n", "type_constraints": {"id": "money"}})),
    ] {
        read.call(&mut client, tool, arguments);
    }
    assert_snapshot!(read.steady());
}
