//! A client's JSON or TOML file, edited so that its comments, its order and its line ends stay.

mod json;
mod toml;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{
    error::{Failure, Result},
    text::escape::escape_name,
};

const BOM: &str = "\u{feff}";

/// What to do at a key. Setting and pushing make the keys above it.
#[derive(Debug, Clone, Copy)]
pub enum Edit<'a> {
    Set(&'a Value),
    Remove,
    Push(&'a Value),
    RemoveElement(usize),
}

#[derive(Debug, Clone)]
pub struct Document {
    path: PathBuf,
    is_toml: bool,
    has_bom: bool,
    has_crlf: bool,
    /// Without the two above.
    body: String,
    value: Value,
}

impl Document {
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let body = text.strip_prefix(BOM).unwrap_or(text);
        let has_crlf = body.contains("\r\n") && body.matches("\r\n").count() == body.matches('\n').count();
        let mut document = Self {
            path: path.to_owned(),
            is_toml: path.extension().is_some_and(|extension| extension == "toml"),
            has_bom: text.starts_with(BOM),
            has_crlf,
            body: String::new(),
            value: Value::Null,
        };
        document.set_body(if has_crlf { body.replace("\r\n", "\n") } else { body.to_owned() })?;
        Ok(document)
    }

    fn set_body(&mut self, body: String) -> Result<()> {
        let parsed = if self.is_toml { toml::value(&body) } else { json::value(&body) };
        self.value = parsed.map_err(|(offset, problem)| {
            let line = 1 + body.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            self.refusal(&format!("does not parse at line {line}: {}", escape_name(problem)))
        })?;
        if !self.value.is_object() {
            return Err(self.refusal("does not hold an object"));
        }
        self.body = body;
        Ok(())
    }

    pub fn text(&self) -> String {
        let body = if self.has_crlf { self.body.replace('\n', "\r\n") } else { self.body.clone() };
        if self.has_bom { format!("{BOM}{body}") } else { body }
    }

    /// Whether it holds nothing, not even a comment.
    pub fn is_blank(&self) -> bool {
        self.body.chars().all(|each| each.is_whitespace() || matches!(each, '{' | '}'))
    }

    pub fn get(&self, keys: &[impl AsRef<str>]) -> Option<&Value> {
        keys.iter().try_fold(&self.value, |value, key| value.get(key.as_ref()))
    }

    pub fn edit(&mut self, keys: &[String], edit: Edit) -> Result<()> {
        let (last, parents) = keys.split_last().ok_or_else(|| self.refusal("cannot be replaced whole"))?;
        let apply = if self.is_toml { toml::edit } else { json::edit };
        let before = self.get(keys).cloned();
        let Some(body) = apply(&self.body, parents, last, edit) else {
            return Err(self.refusal(&format!("has another kind of value where {} belongs", keys.join("."))));
        };
        self.set_body(body)?;
        // Of two equal keys in JSON, the edit finds the first and a client takes the last.
        if self.get(keys) == before.as_ref() {
            return Err(self.refusal(&format!("has a key of {} twice", keys.join("."))));
        }
        Ok(())
    }

    fn refusal(&self, problem: &str) -> Failure {
        Failure::new(format!("{} {problem}.", escape_name(&self.path)))
            .hint("Nothing was changed. Mend it, and try again.")
    }
}
