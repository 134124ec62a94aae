//! The limits of the JSON and CSV checks.

use serde_json::json;

use super::{MIB, capped};
use crate::support::Scene;

#[test]
fn json_of_64_mib_gets_a_verdict_where_there_is_memory_and_20_mib_in_a_sandbox() {
    let scene = Scene::new();
    let records = r#"{"id": 1234567, "name": "some name", "tags": ["a tag"]}, "#.repeat(1_170_000);
    let document = |size: usize| format!("[{records}0{}]", " ".repeat(size - records.len() - 3));
    let mut client = scene.serve_with(&[("MCP_HISTORY", "manual"), ("MCP_TOOLSETS", "data")]);
    let arguments = json!({"filepath": "a.json", "schema_name_or_dict": r#"{"type": "object"}"#});
    scene.put("a.json", document(64 * MIB));
    assert_eq!(client.call("validate_json_data", arguments.clone()).record()["error_count"], 1);
    capped(&scene).call("validate_json_data", arguments.clone()).refused().says("256 MiB of memory").says(".jsonl");
    scene.put("a.json", document(64 * MIB + 1));
    client.call("validate_json_data", arguments.clone()).refused().says("64 MiB");
    scene.put("a.json", format!("[{}0]", &records[..records.len() / 1_170_000 * 370_000]));
    assert_eq!(capped(&scene).call("validate_json_data", arguments).record()["error_count"], 1);
}

#[test]
fn json_may_nest_127_levels() {
    let scene = Scene::new();
    let mut client = capped(&scene);
    let mut check = |levels: usize| {
        let data = "[".repeat(levels) + &"]".repeat(levels);
        client.call("validate_json_data", json!({"data": data, "schema_name_or_dict": "{}"}))
    };
    assert_eq!(check(127).record()["valid"], true);
    check(128).refused().says("127 levels");
}

#[test]
fn a_table_may_have_65_536_columns() {
    let scene = Scene::new();
    let mut client = capped(&scene);
    let mut check = |columns: usize| {
        let row = |cell: fn(usize) -> String| (0..columns).map(cell).collect::<Vec<_>>().join(",") + "\n";
        scene.put("a.csv", row(|number| format!("c{number}")) + &row(|_| "1".into()));
        client.call("validate_csv_data", json!({"filepath": "a.csv"}))
    };
    assert_eq!(check(65_536).record()["valid"], true);
    check(65_537).refused().says("65537 columns");
}

#[test]
fn a_check_lists_100_errors_and_counts_all() {
    let scene = Scene::new();
    let mut client = capped(&scene);
    for count in [100, 101] {
        scene.put("a.csv", "a,b\n".to_owned() + &"x,1\n".repeat(count));
        let record = client.call("validate_csv_data", json!({"filepath": "a.csv", "type_constraints": {"a": "int"}}));
        let record = record.record();
        assert_eq!((record["errors"].as_array().unwrap().len(), &record["error_count"]), (100, &json!(count)));
    }
}
