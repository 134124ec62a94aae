//! JSON, with or without comments.

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::{Map, Value};

use super::Edit;
use crate::text::syntax::JSON_WITH_COMMENTS;

/// A failure has its offset. An empty text is an empty object.
pub fn value(text: &str) -> Result<Value, (usize, String)> {
    match jsonc_parser::parse_to_serde_value::<Option<Value>>(text, &JSON_WITH_COMMENTS) {
        Ok(value) => Ok(value.unwrap_or_else(|| Map::new().into())),
        Err(error) => Err((error.range().start, error.kind().to_string())),
    }
}

/// `None` if a value of another kind is in the way.
pub fn edit(text: &str, parents: &[String], key: &str, edit: Edit) -> Option<String> {
    let root = CstRootNode::parse(text, &JSON_WITH_COMMENTS).ok()?;
    let object = parents.iter().try_fold(root.object_value_or_create()?, |at, key| at.object_value_or_create(key))?;
    match (edit, object.get(key)) {
        (Edit::Set(value), Some(property)) => property.set_value(input(value)),
        (Edit::Set(value), None) => drop(object.append(key, input(value))),
        (Edit::Remove, property) => property?.remove(),
        (Edit::Push(value), property) => {
            let array = object.array_value_or_create(key)?;
            array.append(input(value));
            if property.is_none() {
                array.ensure_multiline();
            }
        }
        (Edit::RemoveElement(index), property) => property?.array_value()?.elements().into_iter().nth(index)?.remove(),
    }
    Some(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(elements) => CstInputValue::Array(elements.iter().map(input).collect()),
        Value::Object(pairs) => {
            CstInputValue::Object(pairs.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}
