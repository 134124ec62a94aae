//! Takes arguments as models send them, and makes them fit the tool's schema.
//!
//! Only repairs with one possible meaning are made. Anything else is refused before the tool runs.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{JsonObject, schema::JSON_TEXT};
use crate::error::Failure;
use crate::text::escape::truncate_bytes;

/// Names that stand for one another: ours, and those that models know from other file tools. A tool declares one of
/// each row.
const SYNONYMS: [&[&str]; 3] =
    [&["path", "filepath", "file_path"], &["old", "oldText", "old_string"], &["new", "newText", "new_string"]];

#[derive(Debug, thiserror::Error)]
pub enum ArgumentError {
    #[error("Unknown argument '{name}'. Valid names: {valid}.")]
    Unknown { name: String, valid: String },
    #[error("Missing argument '{0}'.")]
    Missing(String),
    #[error("Argument '{0}' was given twice, under two names and with different values.")]
    Twice(String),
    #[error("Argument '{name}' must be {expected}, not {found}.")]
    Mistyped { name: String, expected: String, found: String },
    #[error("Argument '{name}' is invalid: {problem}.")]
    Invalid { name: String, problem: String },
}

impl From<ArgumentError> for Failure {
    fn from(error: ArgumentError) -> Self {
        Self::new(error).hint("Nothing was done. Correct the arguments and call again.")
    }
}

/// The arguments under their declared names and types, without nulls.
pub fn repair(schema: &JsonObject, given: JsonObject) -> Result<JsonObject, ArgumentError> {
    repair_object(schema, given, "")
}

pub fn typed<A: DeserializeOwned>(repaired: JsonObject) -> Result<A, ArgumentError> {
    serde_path_to_error::deserialize(Value::Object(repaired)).map_err(|error| {
        let problem = error.inner().to_string().replace("expected usize", "expected u64");
        let problem = problem.replace("expected u64", "expected 0 or more");
        ArgumentError::Invalid { name: error.path().to_string(), problem: truncate_bytes(&problem, 300) }
    })
}

fn repair_object(schema: &JsonObject, given: JsonObject, prefix: &str) -> Result<JsonObject, ArgumentError> {
    let properties = schema.get("properties").and_then(Value::as_object);
    let mut repaired = JsonObject::new();
    for (name, value) in given {
        let (name, expected) = match properties {
            None => (name, schema.get("additionalProperties")),
            Some(properties) => {
                let synonyms = SYNONYMS.into_iter().find(|row| row.contains(&name.as_str())).unwrap_or_default();
                let mut spellings = [name.as_str()].into_iter().chain(synonyms.iter().copied());
                let Some((declared, expected)) = spellings.find_map(|each| properties.get_key_value(each)) else {
                    let valid = properties.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                    let valid = if valid.is_empty() { "none".to_owned() } else { valid };
                    return Err(ArgumentError::Unknown {
                        name: format!("{prefix}{}", truncate_bytes(&name, 80)),
                        valid,
                    });
                };
                (declared.clone(), Some(expected))
            }
        };
        if value.is_null() || expected.is_some_and(|expected| is_left_blank(expected, &value)) {
            continue;
        }
        let full_name = format!("{prefix}{name}");
        let value = match expected.and_then(Value::as_object) {
            Some(expected) => coerce(expected, value, &full_name)?,
            None => value,
        };
        if repaired.get(&name).is_some_and(|earlier| *earlier != value) {
            return Err(ArgumentError::Twice(full_name));
        }
        repaired.insert(name, value);
    }
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    match required.into_iter().find(|name| !repaired.contains_key(*name)) {
        Some(name) => Err(ArgumentError::Missing(format!("{prefix}{name}"))),
        None => Ok(repaired),
    }
}

/// Some clients send an empty string for every argument that is not wanted. Only free text can mean that.
fn is_left_blank(schema: &Value, value: &Value) -> bool {
    let is_free_text = schema.get("enum").is_none() && schema.get("type").is_none_or(|kind| kind == "string");
    !is_free_text && schema["type"] != "array" && value.as_str().is_some_and(|text| text.trim().is_empty())
}

fn coerce(schema: &JsonObject, value: Value, name: &str) -> Result<Value, ArgumentError> {
    let mistyped = |expected: &str, found: &Value| ArgumentError::Mistyped {
        name: name.to_owned(),
        expected: expected.to_owned(),
        found: truncate_bytes(&found.to_string(), 60),
    };
    match schema.get("type").and_then(Value::as_str).unwrap_or_default() {
        "integer" => whole_number(&value).ok_or_else(|| mistyped("a whole number", &value)),
        "number" => number(&value).map(Value::from).ok_or_else(|| mistyped("a number", &value)),
        "boolean" => boolean(&value).map(Value::from).ok_or_else(|| mistyped("true or false", &value)),
        "string" => match (schema.get("enum").and_then(Value::as_array), value) {
            (Some(choices), value) => {
                let text = value.as_str().unwrap_or_default().trim();
                let chosen = choices.iter().find(|each| each.as_str().is_some_and(|c| c.eq_ignore_ascii_case(text)));
                chosen.cloned().ok_or_else(|| mistyped(&format!("one of {}", Value::from(choices.clone())), &value))
            }
            (None, text @ Value::String(_)) => Ok(text),
            // Some clients parse any argument that looks like JSON; this turns it back. A list is only ever
            // meant that way where the argument says that it is JSON text: elsewhere it may be lines or words.
            (None, list @ Value::Array(_)) if !schema.contains_key(JSON_TEXT) => Err(mistyped("a string", &list)),
            (None, other) => Ok(other.to_string().into()),
        },
        "array" => {
            let Some(item_schema) = schema.get("items").and_then(Value::as_object) else { return Ok(value) };
            let items = match unquote(value) {
                Value::Array(items) => items,
                Value::String(text) if text.is_empty() => Vec::new(),
                single => vec![single],
            };
            let coerced = |(index, item)| coerce(item_schema, item, &format!("{name}[{index}]"));
            items.into_iter().enumerate().map(coerced).collect()
        }
        "object" => match unquote(value) {
            Value::Object(given) => repair_object(schema, given, &format!("{name}.")).map(Value::Object),
            other => Err(mistyped("an object", &other)),
        },
        _ => Ok(value),
    }
}

/// An array or object that was sent as JSON text.
fn unquote(value: Value) -> Value {
    let text = value.as_str().filter(|text| text.trim_start().starts_with(['[', '{']));
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number: &f64| number.is_finite())
}

fn whole_number(value: &Value) -> Option<Value> {
    if value.is_i64() || value.is_u64() {
        return Some(value.clone());
    }
    number(value).filter(|number| number.fract() == 0.0).map(|number| Value::from(number as i64))
}

fn boolean(value: &Value) -> Option<bool> {
    let word = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_ascii_lowercase());
    match word.as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn repaired(given: Value) -> Result<Value, String> {
        let edit = json!({"type": "object", "required": ["old", "new"],
            "properties": {"old": {"type": "string"}, "new": {"type": "string"}}});
        let schema = json!({"type": "object", "properties": {
            "filepath": {"type": "string"},
            "data": {"type": "string", "x-json-text": true},
            "limit": {"type": "integer"},
            "timeout": {"type": "number"},
            "dry_run": {"type": "boolean"},
            "format": {"type": "string", "enum": ["json", "prometheus"]},
            "globs": {"type": "array", "items": {"type": "string"}},
            "edits": {"type": "array", "items": edit},
            "env": {"type": "object", "additionalProperties": {"type": "string"}},
        }});
        let (Value::Object(schema), Value::Object(given)) = (schema, given) else { unreachable!() };
        repair(&schema, given).map(Value::Object).map_err(|error| error.to_string())
    }

    #[test]
    fn what_has_one_meaning_is_repaired() {
        for (given, wanted) in [
            (json!({"limit": "5", "dry_run": "True"}), json!({"limit": 5, "dry_run": true})),
            (json!({"limit": -5.0, "timeout": "1.5"}), json!({"limit": -5, "timeout": 1.5})),
            (json!({"path": "a", "file_path": "a", "limit": null}), json!({"filepath": "a"})),
            (json!({"format": "", "limit": " ", "dry_run": "", "env": "", "filepath": ""}), json!({"filepath": ""})),
            (json!({"globs": "[id].ts"}), json!({"globs": ["[id].ts"]})),
            (json!({"globs": "[\"a\", \"b\"]"}), json!({"globs": ["a", "b"]})),
            (json!({"edits": {"old_string": "a", "newText": ""}}), json!({"edits": [{"old": "a", "new": ""}]})),
            (json!({"env": "{\"PORT\": 80}"}), json!({"env": {"PORT": "80"}})),
            (json!({"data": [1, {"a": 2}], "format": "JSON"}), json!({"data": "[1,{\"a\":2}]", "format": "json"})),
        ] {
            assert_eq!(repaired(given), Ok(wanted));
        }
    }

    #[test]
    fn the_rest_is_refused_by_name() {
        for (given, wanted) in [
            (json!({"dyr_run": true}), "dry_run"),
            (json!({"limit": 1.5}), "'limit' must be a whole number"),
            (json!({"dry_run": "maybe"}), "'dry_run' must be true or false"),
            (json!({"path": "a", "filepath": "b"}), "twice"),
            (json!({"filepath": ["a", "b"]}), "'filepath' must be a string"),
            (json!({"edits": [{"old": "a", "new": null}]}), "Missing argument 'edits[0].new'"),
            (json!({"edits": [{"old": "a", "new": "b", "all": true}]}), "Unknown argument 'edits[0].all'"),
            (json!({"format": "xml"}), "prometheus"),
        ] {
            let message = repaired(given).unwrap_err();
            assert!(message.contains(wanted), "{message}");
        }
    }
}
