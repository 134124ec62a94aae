//! What a tool returns, and what the client gets once the notes are added.

use std::{borrow::Cow, fmt::Write};

use serde::Serialize;
use serde_json::Value;

use super::JsonObject;
use crate::{
    error::{Failure, Result},
    guard::secrets::{Maskable, Masked, Masker},
    limits::MAX_RESULT_BYTES,
};

/// The result of a call.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    pub images: Vec<ImageBlock>,
    /// The same as `text`, for tools that return a record.
    pub record: Option<JsonObject>,
    pub is_error: bool,
    /// Whether the dispatcher cuts `text` at [`MAX_RESULT_BYTES`].
    pub may_be_cut: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ImageBlock {
    pub base64: String,
    pub mime_type: String,
}

impl Reply {
    /// Tools cut their own text where it makes sense and say how to get the rest. The dispatcher's cut is the last
    /// resort.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), may_be_cut: true, ..Self::default() }
    }

    /// Text that the tool has bounded by a limit of its own.
    pub fn unbounded(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    /// One JSON object. The call's notes go into its `notes`.
    pub fn record(record: impl Serialize) -> Result<Self> {
        match serde_json::to_value(record) {
            Ok(Value::Object(record)) => Ok(Self { record: Some(record), ..Self::default() }),
            _ => Err(Failure::new("Internal error: the result is not a JSON object.")),
        }
    }

    /// What the client gets: cut, masked, with its notes, and within `max_bytes` as JSON.
    pub(super) fn finish(
        result: Result<Self>,
        notes: Vec<String>,
        masker: &Masker,
        max_bytes: Option<u64>,
    ) -> Masked<Self> {
        let reply = result.unwrap_or_else(|failure| Self::failure(&failure));
        let reply = masker.mask_all((reply, notes)).map(|(mut reply, notes)| {
            reply.add_notes(&notes);
            reply
        });
        let Some(limit) = max_bytes else { return reply };
        let bytes = reply.json_bytes();
        if bytes <= limit {
            return reply;
        }
        // Cutting would spoil base64 and JSON, and make a page's note name the wrong offset.
        let too_large = Failure::new(format!(
            "The call ran, but its result is too large to send: {bytes} bytes as JSON, and the limit is {limit} \
             (MCP_MAX_REPLY_BYTES)."
        ));
        masker.mask_all(Self::failure(&too_large.hint("Ask for less, such as fewer lines with offset and limit.")))
    }

    fn failure(failure: &Failure) -> Self {
        Self { is_error: true, ..Self::text(failure.to_string()) }
    }

    fn add_notes(&mut self, notes: &[String]) {
        if let Some(record) = &mut self.record {
            if !notes.is_empty()
                && let Value::Array(all) = record.entry("notes").or_insert_with(|| Value::Array(Vec::new()))
            {
                all.extend(notes.iter().cloned().map(Value::from));
            }
            self.text = serde_json::to_string(record).unwrap_or_default();
            return;
        }
        for note in notes {
            if !self.text.is_empty() && !self.text.ends_with('\n') {
                self.text.push('\n');
            }
            // A note is one line, whatever file name it quotes.
            let _ = write!(self.text, "[{}]", note.replace('\n', "\\n").replace('\r', "\\r"));
        }
    }

    /// No less than the size of the JSON-RPC message that carries this reply.
    fn json_bytes(&self) -> u64 {
        const ENVELOPE_BYTES: usize = 512;
        const IMAGE_BLOCK_BYTES: usize = 64;
        let escaped_bytes = |byte| match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
            ..b' ' => 6,
            _ => 1,
        };
        let text: usize = self.text.bytes().map(escaped_bytes).sum();
        let record = if self.record.is_some() { self.text.len() } else { 0 };
        let images: usize = self.images.iter().map(|image| image.base64.len() + IMAGE_BLOCK_BYTES).sum();
        (ENVELOPE_BYTES + text + record + images) as u64
    }
}

/// The last cut is made here too, since it must split no value.
impl Maskable for Reply {
    fn mask_with(&mut self, masker: &Masker) {
        let Self { text, images: _, record, is_error, may_be_cut } = self;
        record.mask_with(masker);
        if *is_error {
            text.mask_with(masker);
        }
        let length = text.len();
        let kept = if *may_be_cut { text.floor_char_boundary(MAX_RESULT_BYTES) } else { length };
        match masker.mask_part(text, 0..kept) {
            shown if kept < length => *text = format!("{shown}\n[cut after {kept} of {length} bytes; ask for less]"),
            Cow::Owned(masked) => *text = masked,
            Cow::Borrowed(_) => {}
        }
    }
}
