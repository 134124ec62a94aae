//! `validate_json_data` and `validate_csv_data`.

use serde_json::{Map, Value, json};

use crate::support::{Client, Reply, Scene, eventually, memory::peak_mib};

const RESULT_BYTES: usize = 46_000;

fn serve(scene: &Scene) -> Client {
    scene.serve_with(&[("MCP_TOOLSETS", "data")])
}

fn check(client: &mut Client, data: Value, schema: Value) -> Reply {
    client.call("validate_json_data", json!({"data": data, "schema_name_or_dict": schema}))
}

fn check_file(client: &mut Client, path: &str, schema: Value) -> Reply {
    client.call("validate_json_data", json!({"filepath": path, "schema_name_or_dict": schema}))
}

fn each(record: &Value, field: &str) -> Value {
    record["errors"].as_array().unwrap().iter().map(|error| error[field].clone()).collect()
}

/// Its errors double with each level.
fn exponential(levels: usize) -> Value {
    let level = |n: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
        (n.to_string(), if n < levels { json!({"allOf": [next, next]}) } else { json!({"type": "string"}) })
    };
    json!({"$ref": "#/$defs/0", "$defs": (0..=levels).map(level).collect::<Map<_, _>>()})
}

#[test]
fn json_errors_have_a_path_and_a_message() {
    let scene = Scene::new();
    let mut client = serve(&scene);
    let schema = json!({"required": ["name"], "properties": {"ages": {"items": {"type": "integer"}}}});
    let data = json!({"ages": [1, "x"]});
    let record = check(&mut client, data.clone(), schema.clone()).says(r#"is not of type \"integer\""#).record();
    assert_eq!((&record["valid"], each(&record, "path")), (&json!(false), json!(["", "/ages/1"])));
    assert_eq!(check(&mut client, data.to_string().into(), schema.to_string().into()).record(), record);

    let record = check(&mut client, json!("{\n\"a\": NaN}"), json!({})).says("JSON has no NaN").record();
    assert_eq!((&record["valid"], each(&record, "line")), (&json!(false), json!([2])));
    assert_eq!(
        check(&mut client, json!("words"), json!({"type": "string"})).says("as a string").record()["valid"],
        true
    );
}

#[test]
fn each_draft_has_its_own_rules() {
    let scene = Scene::new();
    let mut client = serve(&scene);
    let draft4 = json!({"$schema": "http://json-schema.org/draft-04/schema#", "minimum": 1, "exclusiveMinimum": true});
    assert_eq!(check(&mut client, json!(1), draft4).record()["valid"], false);
    assert_eq!(check(&mut client, json!([1]), json!({"prefixItems": [false]})).record()["valid"], false);
    let annotated = check(&mut client, json!("\"x\""), json!({"format": "email"})).says("only annotates");
    assert_eq!(annotated.record()["valid"], true);
}

#[test]
fn built_in_schemas_pass_their_examples_and_little_else() {
    let scene = Scene::new();
    let mut client = serve(&scene);
    let read = client.request("resources/read", json!({"uri": "sandbox://schemas"}));
    let schemas: Value = serde_json::from_str(read["result"]["contents"][0]["text"].as_str().unwrap()).unwrap();
    for name in ["config", "user", "dataset"] {
        assert_eq!(check(&mut client, schemas[name]["examples"][0].clone(), name.into()).record()["valid"], true);
        assert_eq!(check(&mut client, json!({}), name.into()).record()["error_count"], 2);
    }
    let record = check(&mut client, json!({"name": "a", "email": "none"}), "user".into()).record();
    assert_eq!(each(&record, "path"), json!(["/email"]));
}

#[test]
fn files_are_read_as_they_were_saved() {
    let scene = Scene::new();
    scene.put("rows.JSONL", "\u{feff}{\"a\": 1}\r\n\r\n{\"a\": \"x\"}\r{\"a\": 2,}\n");
    scene.put("wide.json", "\u{feff}{\"a\": 1}".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    scene.put("tsconfig.json", "// options\n{\"a\": 1,}");
    let (mut client, schema) = (serve(&scene), json!({"properties": {"a": {"type": "integer"}}}));
    let record = check_file(&mut client, "rows.JSONL", schema.clone()).record();
    assert_eq!((&record["rows"], each(&record, "line")), (&json!(3), json!([3, 4])));
    for path in ["wide.json", "tsconfig.json"] {
        assert_eq!(check_file(&mut client, path, schema.clone()).record()["valid"], true);
    }
    check_file(&mut client, "Wide.json", schema).refused().says("Did you mean 'wide.json'");
}

#[test]
fn a_ref_reaches_the_workspace_and_nothing_else() {
    let scene = Scene::new();
    scene.put("my schemas/a.json", r#"{"items": {"$ref": "../parts/b.json#/$defs/id"}}"#);
    scene.put("parts/b.json", r#"{"$defs": {"id": {"type": "integer"}}}"#);
    scene.put("parts/c.json", r#"{"$id": "https://example.com/v1/c.json", "items": {"$ref": "b.json#/$defs/id"}}"#);
    std::fs::write(scene.outside.join("open.json"), "{}").unwrap();
    std::os::unix::fs::symlink(&scene.outside, scene.root.join("link")).unwrap();
    let mut client = serve(&scene);
    for schema in [json!("my schemas/a.json"), json!("parts/c.json"), json!({"$ref": "my%20schemas/a.json"})] {
        assert_eq!(each(&check(&mut client, json!([1, "x"]), schema).record(), "path"), json!(["/1"]));
    }
    let absolute = format!("file://{}/open.json", scene.outside.display());
    for target in ["../ws2/open.json", "link/open.json", &absolute, "https://schemas.invalid/a.json"] {
        check(&mut client, json!(1), json!({"$ref": target})).refused().says("outside the workspace boundary");
    }
}

#[test]
fn a_bad_schema_or_argument_is_a_tool_error() {
    let scene = Scene::new();
    let mut client = serve(&scene);
    for (schema, cause) in [
        (json!({"type": "int"}), "at '/type'"),
        (json!({"pattern": "("}), "malformed"),
        (json!({"$ref": "#/none"}), "/none"),
        (json!("{\"type\": }"), "line 1, column 10"),
        (json!("users"), "config, user, dataset"),
    ] {
        check(&mut client, json!(1), schema).refused().says(cause);
    }
    client.call("validate_json_data", json!({"schema_name_or_dict": "user"})).refused().says("data or filepath");
    client.call("validate_csv_data", json!({"csv_content": "a", "filepath": "a"})).refused().says("either");
    let unknown = json!({"csv_content": "a\n1", "type_constraints": {"a": "money"}});
    client.call("validate_csv_data", unknown).refused().says("Unknown type 'money'");
    client.call("validate_csv_data", json!({"filepath": "../ws2/private.txt"})).refused().says("outside the workspace");
}

#[test]
fn no_schema_or_json_harms_the_server() {
    let scene = Scene::new();
    scene.put("many.json", format!("[{}0]", "0,".repeat(99_999)));
    let mut client = serve(&scene);
    let at_rest = peak_mib(client.process.id());
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    check(&mut client, deep.into(), json!({})).refused().says("127 levels");
    assert_eq!(check(&mut client, json!(1), json!({"$ref": "#"})).record()["valid"], true);
    let backtracking = json!({"pattern": "^(?=a)(a*)*\\1$"});
    // Which limit comes first, the matcher's or the clock's, depends on the machine.
    let reply = check(&mut client, json!(format!("{}b", "a".repeat(60))), backtracking);
    let cause = if reply.failed { "no verdict" } else { "backtracks too much" };
    reply.says(cause);
    let many = check_file(&mut client, "many.json", json!({"items": {"type": "string"}})).record();
    assert_eq!((&many["error_count"], each(&many, "path")[99].as_str()), (&json!(100_000), Some("/99")));
    let first_only = check(&mut client, json!(1), exponential(60)).says("only the first error").record();
    assert_eq!(first_only["valid"], false);
    assert!(peak_mib(client.process.id()) < at_rest + 25);
}

#[cfg(target_os = "linux")]
#[test]
fn a_cancelled_check_leaves_no_process() {
    let scene = Scene::new();
    // Megabytes of data earn minutes of time, and each record takes a while.
    scene.put("slow.jsonl", "1\n".repeat(10_000_000));
    let mut client = serve(&scene);
    let list = format!("/proc/{0}/task/{0}/children", client.process.id());
    let has_child = || !std::fs::read_to_string(&list).unwrap().is_empty();
    let arguments = json!({"filepath": "slow.jsonl", "schema_name_or_dict": exponential(12)});
    let call = client.start("validate_json_data", arguments);
    eventually("the check starts", || has_child().then_some(()));
    client.notify("notifications/cancelled", json!({"requestId": call}));
    eventually("the check ends", || (!has_child()).then_some(()));
}

#[test]
fn csv_errors_have_a_line_and_a_column() {
    let scene = Scene::new();
    scene.put("t.csv", b"Preise\r\n\r\nID;Gr\xf6\xdfe\r\n1;2,5\r\nx;3\r\n");
    let arguments = json!({"filepath": "t.csv", "required_headers": "größe", "type_constraints": {"id": "int"}});
    let record = serve(&scene).call("validate_csv_data", arguments).says("windows-1252").record();
    assert_eq!((&record["valid"], &record["rows"]), (&json!(false), &json!(2)));
    assert_eq!(record["errors"], json!([{"line": 5, "column": "id", "message": "\"x\" is not an int"}]));
}

#[test]
fn no_table_harms_the_server() {
    let scene = Scene::new();
    scene.put("endless.csv", format!("a,b\n1,\"{}", "x".repeat(40 << 20)));
    scene.put("wide.csv", format!("a,b\n{}\n", "1,".repeat(1_000_000)));
    scene.put("wrong.csv", format!("a,b\n{}", format!("{},1\n", "\\".repeat(90)).repeat(20_000)));
    let mut client = serve(&scene);
    let at_rest = peak_mib(client.process.id());
    for (path, errors, cause) in [
        ("endless.csv", 1, "never closed"),
        ("wide.csv", 1, "1000001 fields"),
        ("wrong.csv", 20_000, "of 20000 errors"),
    ] {
        let reply = client.call("validate_csv_data", json!({"filepath": path, "type_constraints": {"a": "int"}}));
        assert!(reply.text.len() <= RESULT_BYTES);
        assert_eq!(reply.says(cause).record()["error_count"], errors);
    }
    assert!(peak_mib(client.process.id()) < at_rest + 25);
}
