//! TOML, whose tables may be written with headers, with dotted keys or inline.

use serde_json::Value;
use toml_edit::{ArrayOfTables, Decor, DocumentMut, Item, Table, TableLike};

use super::Edit;

/// A failure has its offset.
pub fn value(text: &str) -> Result<Value, (usize, String)> {
    ::toml::from_str(text).map_err(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned()))
}

/// `None` if a value of another kind is in the way.
pub fn edit(text: &str, parents: &[String], key: &str, edit: Edit) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for parent in parents {
        if !table.contains_key(parent) {
            let mut new = Table::new();
            new.set_implicit(true);
            table.insert(parent, Item::Table(new));
        }
        table = table.get_mut(parent)?.as_table_like_mut()?;
    }
    // The comments above a key or a header belong to it here, though they may be about what stands before.
    let mut comments = String::new();
    match edit {
        Edit::Set(value) => set(table, key, value),
        Edit::Remove => {
            comments = comments_in(table.key(key)?.leaf_decor());
            if let Item::Table(removed) = table.remove(key)? {
                comments += &comments_in(removed.decor());
            }
        }
        Edit::Push(value) => push(table, key, value)?,
        Edit::RemoveElement(index) => match table.get_mut(key)? {
            Item::ArrayOfTables(tables) => {
                comments = comments_in(tables.get(index)?.decor());
                tables.remove(index);
            }
            item => drop(item.as_array_mut()?.remove(index)),
        },
    }
    let closing = document.trailing().as_str().unwrap_or_default();
    Some(keep_above_the_addition(closing, text, document.to_string()) + &comments)
}

/// The comments that closed the `old` text are about what stood before them, not about what is appended.
fn keep_above_the_addition(closing: &str, old: &str, new: String) -> String {
    let appended = old.strip_suffix(closing).and_then(|head| new.strip_prefix(head)?.strip_suffix(closing));
    match appended {
        Some(appended) if closing.contains('#') && closing.ends_with('\n') => format!("{old}{appended}"),
        _ => new,
    }
}

fn set(table: &mut dyn TableLike, key: &str, value: &Value) {
    match (table.get_mut(key), value) {
        (Some(Item::Value(old)), _) => {
            let decor = old.decor().clone();
            *old = inline(value);
            *old.decor_mut() = decor;
        }
        (Some(Item::Table(old)), Value::Object(pairs)) => {
            old.retain(|key, _| pairs.contains_key(key));
            for (key, value) in pairs {
                set_inline(old, key, value);
            }
        }
        (_, Value::Object(_)) => drop(table.insert(key, Item::Table(with_header(value)))),
        _ => drop(table.insert(key, Item::Value(inline(value)))),
    }
}

fn set_inline(table: &mut Table, key: &str, value: &Value) {
    if table.contains_key(key) {
        set(table, key, value);
    } else {
        table.insert(key, Item::Value(inline(value)));
    }
}

fn push(table: &mut dyn TableLike, key: &str, value: &Value) -> Option<()> {
    if !table.contains_key(key) {
        // With headers, so that the person can add one of their own.
        let list = if value.is_object() {
            Item::ArrayOfTables(ArrayOfTables::new())
        } else {
            toml_edit::value(toml_edit::Array::new())
        };
        table.insert(key, list);
    }
    match table.get_mut(key)? {
        Item::ArrayOfTables(tables) => tables.push(with_header(value)),
        item => item.as_array_mut()?.push(inline(value)),
    }
    Some(())
}

fn comments_in(decor: &Decor) -> String {
    let before = decor.prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default();
    before.lines().filter(|line| line.contains('#')).flat_map(|line| [line, "\n"]).collect()
}

fn with_header(object: &Value) -> Table {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), inline(value))).collect()
}

fn inline(value: &Value) -> toml_edit::Value {
    match value {
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        Value::Array(elements) => elements.iter().map(inline).collect(),
        Value::Object(pairs) => pairs.iter().map(|(key, value)| (key.as_str(), inline(value))).collect(),
    }
}
