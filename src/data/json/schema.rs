//! Finds a schema, and what it refers to, without leaving the workspace.

use std::{path::Path, sync::Arc};

use jsonschema::{
    Draft, ReferencingError, Retrieve, Uri, ValidationError, Validator, error::ValidationErrorKind, json::JsonText,
};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::{FileOpener, describe, document, format_of, text_of};
use crate::{
    data::report::clip,
    error::{Failure, Result},
    text::syntax::Format,
    workspace::CONTAINER_ROOT,
};

pub const BUILT_IN: [(&str, &str); 3] = [
    ("config", include_str!("built_in/config.json")),
    ("user", include_str!("built_in/user.json")),
    ("dataset", include_str!("built_in/dataset.json")),
];

pub struct Schema {
    root: Value,
    files: SchemaFiles,
}

/// Answers a `$ref` from the workspace's files.
#[derive(Clone)]
struct SchemaFiles {
    open: Arc<FileOpener>,
    /// The address of the root schema's folder.
    folder: String,
    /// The same folder under the address that the root schema's `$id` gives it.
    published: Option<String>,
}

impl Schema {
    /// `given` is JSON text, the name of a built-in schema, or the path of a file.
    pub fn find(given: &str, open: Arc<FileOpener>) -> Result<Self> {
        let given = given.trim();
        let built_in = BUILT_IN.iter().find(|(name, _)| name.eq_ignore_ascii_case(given.trim_matches('"')));
        let is_inline = given.starts_with(['{', '[']) || matches!(given, "true" | "false");
        let (root, path) = match built_in {
            Some((_, text)) => (parse(text, Format::Json)?, ""),
            None if is_inline => (parse(given, Format::Json)?, ""),
            None => (read(&*open, given).map_err(|failure| with_choices(failure, given))?, given),
        };
        let folder = Path::new(CONTAINER_ROOT).join(Path::new(path).parent().unwrap_or(Path::new("")));
        let names = folder.iter().skip(1).map(|name| name.to_string_lossy());
        let folder: String = names.map(|name| format!("{}/", utf8_percent_encode(&name, NON_ALPHANUMERIC))).collect();
        let id = root.get("$id").or_else(|| root.get("id")).and_then(Value::as_str);
        let published = match id.and_then(|id| id.rsplit_once('/')) {
            Some((id_folder, _)) if !path.is_empty() => Some(format!("{id_folder}/")),
            _ => None,
        };
        Ok(Self { root, files: SchemaFiles { open, folder: format!("file:///{folder}"), published } })
    }

    pub fn compile(&self) -> Result<Validator<JsonText>> {
        self.options().build(&self.root).map_err(|error| malformed(&error))
    }

    /// From draft 2019-09 on, `format` only annotates. This gives a validator that holds data to it all the same.
    pub fn compile_with_formats(&self, plain: &Validator<JsonText>) -> Option<Validator<JsonText>> {
        let is_needed = !matches!(plain.draft(), Draft::Draft4 | Draft::Draft6 | Draft::Draft7)
            && self.root.to_string().contains("\"format\"");
        if is_needed { self.options().should_validate_formats(true).build(&self.root).ok() } else { None }
    }

    fn options(&self) -> jsonschema::ValidationOptions<'static, Arc<dyn Retrieve>, JsonText> {
        // No file has this name, so a reference to a neighbour is never taken for one to the root.
        let base = format!("{}%00", self.files.folder);
        jsonschema::options_for().with_base_uri(base).with_retriever(self.files.clone())
    }
}

impl Retrieve for SchemaFiles {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let neighbour = self.published.as_ref().and_then(|folder| uri.as_str().strip_prefix(folder));
        let address = neighbour.map_or_else(|| uri.to_string(), |name| format!("{}{name}", self.folder));
        let Some(path) = address.strip_prefix("file://").filter(|path| path.starts_with('/')) else {
            return Err(Failure::new(format!("'{}' is outside the workspace boundary.", clip(uri, 200)))
                .hint("Nothing is fetched. Save that schema in the workspace, and refer to it by its path.")
                .into());
        };
        Ok(read(&*self.open, &percent_decode_str(path).decode_utf8_lossy())?)
    }
}

fn read(open: &FileOpener, path: &str) -> Result<Value> {
    parse(&document::read_all(text_of(open(path)?, path)?.reader, path)?, format_of(path))
}

fn parse(text: &str, format: Format) -> Result<Value> {
    let text = document::plain(text, format)?.map_err(|error| {
        Failure::new(format!("The schema is {}", document::describe(&error))).hint("Mend it, then call again.")
    })?;
    serde_json::from_str(&text).map_err(document::beyond_limits)
}

fn with_choices(failure: Failure, given: &str) -> Failure {
    if given.contains(['.', '/']) {
        return failure;
    }
    let names = BUILT_IN.map(|(name, _)| name).join(", ");
    Failure::new(failure).hint(format!("A schema is JSON text, a file in the workspace, or one of: {names}."))
}

fn malformed(error: &ValidationError) -> Failure {
    let cause = match error.kind() {
        ValidationErrorKind::Referencing(ReferencingError::Unretrievable { source, .. }) => {
            return Failure::new(format!("A $ref in the schema cannot be followed. {}", clip(source, 2000)));
        }
        ValidationErrorKind::Referencing(cause) => clip(cause, 300),
        _ => format!("at '{}', {}", clip(error.instance_path(), 200), describe(error, true)),
    };
    Failure::new(format!("The schema is malformed: {cause}")).hint("Mend the schema. Drafts 4 to 2020-12 are known.")
}
