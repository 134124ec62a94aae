//! Writes the reference pages from the tool registry and the settings table, and fails when a page is stale.
#![allow(clippy::disallowed_methods, reason = "reads and writes the repository's own pages")]

use std::{fmt::Write, path::Path};

use serde_json::Value;

use crate::{
    dispatch::{Effect, JsonObject},
    settings::{Settings, TABLE},
    tools::REGISTRY,
};

const REWRITE: &str = "UPDATE_DOCS=1 cargo test --lib reference";

fn tools_page() -> String {
    // The description of `run_bash` says what the shell really is, which differs between machines.
    let settings = Settings::from_pairs(&[("MCP_TOOLSETS", "all")]).unwrap();
    let shell = regex::Regex::new(r"fresh shell \([^)]*").unwrap();
    let mut page = format!(
        "# Tools\n\nWhat a model is told of each tool under the default settings. `{REWRITE}` writes this page.\n\n\
         `MCP_TOOLSETS` chooses the toolsets. `MCP_READ_ONLY` hides the tools that add or change.\n"
    );
    for group in REGISTRY.chunk_by(|(a, _), (b, _)| a == b) {
        let toolset = group[0].0;
        let state = if Settings::from_pairs(&[]).unwrap().offers(toolset) { "on" } else { "off" };
        write!(page, "\n## {toolset}\n\nThis toolset is {state} by default.\n").unwrap();
        for tool in group.iter().map(|(_, make)| make(&settings)) {
            let effect = match tool.effect {
                Effect::Reads => "reads",
                Effect::Adds => "adds",
                Effect::Changes => "changes",
                Effect::Runs => "runs a process",
            };
            let description = shell.replace(&tool.description, "fresh shell (bash");
            write!(page, "\n### `{}`\n\n{}\n\nEffect: {effect}.\n", tool.name, escaped(&description)).unwrap();
            let rows = argument_rows(&tool.schema, "");
            if !rows.is_empty() {
                write!(page, "\n| Argument | Type | Default | Meaning |\n|---|---|---|---|\n{rows}").unwrap();
            }
        }
    }
    page
}

fn argument_rows(schema: &JsonObject, prefix: &str) -> String {
    let mut rows = String::new();
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    for (name, property) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
        let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let kind = match (property["enum"].as_array(), property.get("items")) {
            (Some(choices), _) => choices.iter().map(|each| format!("`{}`", word(each))).collect::<Vec<_>>().join(", "),
            (None, Some(items)) => format!("list of {}s", word(&items["type"])),
            (None, None) => word(&property["type"]),
        };
        let default = match property.get("default") {
            Some(default) => format!("`{default}`"),
            None if required.iter().any(|each| each == name) => "required".to_owned(),
            None if kind == "boolean" => "`false`".to_owned(),
            None => String::new(),
        };
        writeln!(rows, "| `{prefix}{name}` | {kind} | {default} | {} |", escaped(&word(&property["description"])))
            .unwrap();
        rows.extend(property["items"].as_object().map(|items| argument_rows(items, &format!("{name}[]."))));
    }
    rows
}

/// Descriptions are plain text, and globs in them must not turn into emphasis.
fn escaped(text: &str) -> String {
    text.replace('*', r"\*").replace('|', r"\|").replace('<', r"\<").replace("__", r"\_\_")
}

fn settings_page() -> String {
    let mut page = format!(
        "# Settings\n\nEach setting is an environment variable and a flag; the flag wins. Empty means unset, \
         except in `config --allow-hosts \"\"`. A bad value stops the start with a line that names the setting. `{REWRITE}` writes this page.\n"
    );
    for group in TABLE.chunk_by(|a, b| a.group == b.group) {
        write!(page, "\n## {}\n\n| Variable | Flag | Default | Meaning |\n|---|---|---|---|\n", group[0].group)
            .unwrap();
        for setting in group {
            let default = if setting.default.is_empty() { String::new() } else { format!("`{}`", setting.default) };
            writeln!(page, "| `{}` | `--{}` | {default} | {} |", setting.name, setting.flag(), setting.help).unwrap();
        }
    }
    page
}

fn assert_current(name: &str, page: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, page).unwrap();
    }
    assert!(std::fs::read_to_string(path).is_ok_and(|found| found == page), "{name} is stale; run: {REWRITE}");
}

#[test]
fn the_tools_page_is_current() {
    assert_current("docs/tools.md", &tools_page());
}

#[test]
fn the_settings_page_is_current() {
    assert_current("docs/settings.md", &settings_page());
}
