//! What `install` adds to a client's file, one key or element at a time, so that exactly this can be taken back.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::document::{Document, Edit};
use crate::error::Result;

/// Set in every entry that `install` writes. It tells them from those that the person wrote under the same name.
pub const INSTALLED: &str = "AGENT_WORKSPACE_INSTALLED";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The server's entry. It goes as a whole, whatever the person has added to it.
    Entry,
    Key,
    /// Of the array at these keys.
    Element,
    /// An object or an array that was made for the others. It goes if it is empty.
    Container,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addition {
    pub kind: Kind,
    pub keys: Vec<String>,
    pub value: Value,
    /// What the person had there.
    pub before: Option<Value>,
}

impl Addition {
    pub fn new(kind: Kind, keys: &[impl AsRef<str>], value: Value) -> Self {
        Self { kind, keys: keys.iter().map(|key| key.as_ref().to_owned()).collect(), value, before: None }
    }

    /// One for each plain value in `object`, and for each element of its arrays.
    pub fn all_in(object: &Value) -> Vec<Self> {
        fn collect(value: &Value, keys: &[&str], all: &mut Vec<Addition>) {
            match value {
                Value::Object(pairs) => {
                    pairs.iter().for_each(|(key, value)| collect(value, &[keys, &[key.as_str()]].concat(), all));
                }
                Value::Array(elements) => {
                    all.extend(elements.iter().map(|each| Addition::new(Kind::Element, keys, each.clone())));
                }
                _ => all.push(Addition::new(Kind::Key, keys, value.clone())),
            }
        }
        let mut all = Vec::new();
        collect(object, &[], &mut all);
        all
    }

    /// The objects and the array that it stands in, outermost first.
    pub fn containers(&self) -> impl Iterator<Item = Self> {
        let depth = if self.kind == Kind::Element { self.keys.len() } else { self.keys.len().saturating_sub(1) };
        (1..=depth).map(|depth| Self::new(Kind::Container, &self.keys[..depth], Value::Null))
    }

    pub fn is_in(&self, document: &Document) -> bool {
        let Some(found) = document.get(&self.keys) else { return self.kind == Kind::Container };
        match self.kind {
            Kind::Entry => is_installed(found) && found["args"] == self.value["args"],
            Kind::Key => *found == self.value,
            Kind::Element => found.as_array().is_some_and(|elements| elements.contains(&self.value)),
            Kind::Container => true,
        }
    }

    fn has_place_of(&self, other: &Self) -> bool {
        (self.kind, &self.keys) == (other.kind, &other.keys)
            && (self.kind != Kind::Element || self.value == other.value)
    }

    /// What the person has changed since stays.
    fn take_back(&self, document: &mut Document) -> Result<()> {
        let Some(found) = document.get(&self.keys) else { return Ok(()) };
        let restore = self.before.as_ref().map_or(Edit::Remove, Edit::Set);
        let is_empty = found.as_object().is_some_and(|it| it.is_empty()) || found.as_array().is_some_and(Vec::is_empty);
        let position = found.as_array().and_then(|elements| elements.iter().rposition(|each| *each == self.value));
        match (self.kind, position) {
            (Kind::Entry, _) if is_installed(found) => document.edit(&self.keys, restore),
            (Kind::Key, _) if *found == self.value => document.edit(&self.keys, restore),
            (Kind::Element, Some(index)) => document.edit(&self.keys, Edit::RemoveElement(index)),
            (Kind::Container, _) if is_empty => document.edit(&self.keys, Edit::Remove),
            _ => Ok(()),
        }
    }
}

pub fn is_installed(entry: &Value) -> bool {
    !entry["env"][INSTALLED].is_null()
}

/// Makes `document` hold all that is `wanted`, and nothing else of what was `added` earlier. Gives what is now ours.
pub fn merge(document: &mut Document, wanted: &[Addition], added: &[Addition]) -> Result<Vec<Addition>> {
    let mut ours = Vec::new();
    for old in added {
        if old.kind == Kind::Container || wanted.iter().any(|new| new.has_place_of(old)) {
            ours.push(old.clone());
        } else {
            old.take_back(document)?;
        }
    }
    for new in wanted {
        add(document, new.clone(), &mut ours)?;
    }
    // Inner containers were noted after outer ones.
    for container in ours.iter().rev().filter(|each| each.kind == Kind::Container) {
        container.take_back(document)?;
    }
    ours.retain(|each| document.get(&each.keys).is_some());
    Ok(ours)
}

fn add(document: &mut Document, mut new: Addition, ours: &mut Vec<Addition>) -> Result<()> {
    let known = ours.iter().position(|old| old.has_place_of(&new));
    let found = document.get(&new.keys).cloned();
    if new.kind != Kind::Entry && new.is_in(document) {
        return Ok(());
    }
    let mut value = new.value.clone();
    let old = known.map(|index| &ours[index]);
    new.before = match (new.kind, &found) {
        (Kind::Entry, Some(found)) if is_installed(found) => {
            keep_own_keys(&mut value, old.map(|old| &old.value), found);
            old.and_then(|old| old.before.clone())
        }
        (Kind::Key, Some(_)) if old.is_some_and(|old| old.is_in(document)) => old.and_then(|old| old.before.clone()),
        (Kind::Element, _) => None,
        _ => found.clone(),
    };
    for container in new.containers() {
        if document.get(&container.keys).is_none() && !ours.contains(&container) {
            ours.push(container);
        }
    }
    if new.kind == Kind::Element {
        document.edit(&new.keys, Edit::Push(&value))?;
    } else if found.as_ref() != Some(&value) {
        document.edit(&new.keys, Edit::Set(&value))?;
    }
    match known {
        Some(index) => ours[index] = new,
        None => ours.push(new),
    }
    Ok(())
}

/// Carries over the keys and variables that the person has added to an entry, which was `written` otherwise.
fn keep_own_keys(entry: &mut Value, written: Option<&Value>, found: &Value) {
    for (key, value) in found.as_object().into_iter().flatten() {
        match written.and_then(|written| written.get(key)) {
            Some(written) if key == "env" => keep_own_keys(&mut entry[key], Some(written), value),
            None if entry.get(key).is_none() => entry[key] = value.clone(),
            _ => {}
        }
    }
}
