//! What a tool returns, and what the client gets once the notes are added.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;

use super::{Asking, JsonObject, fit};
use crate::{
    error::{Failure, Result},
    guard::secrets::{Maskable, Masked, Masker},
    limits::MAX_REPLY_TEXT_BYTES,
};

/// The result of a call.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    pub images: Vec<ImageBlock>,
    /// The same as `text`, for tools that return a record.
    pub record: Option<JsonObject>,
    pub is_error: bool,
    /// If set, there is nothing else yet.
    pub asking: Option<Asking>,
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
        Self { text: text.into(), ..Self::default() }
    }

    /// One JSON object. The call's notes go into its `notes`.
    pub fn record(record: impl Serialize) -> Result<Self> {
        match serde_json::to_value(record) {
            Ok(Value::Object(record)) => Ok(Self { record: Some(record), ..Self::default() }),
            _ => Err(Failure::new("Internal error: the result is not a JSON object.")),
        }
    }

    /// What the client gets: masked, with its notes, and within `max_bytes` as JSON. Unless it `is_uncut`, its text has
    /// at most [`MAX_REPLY_TEXT_BYTES`].
    pub(super) fn finish(
        result: Result<Self>,
        notes: Vec<String>,
        masker: &Masker,
        is_uncut: bool,
        max_bytes: Option<u64>,
    ) -> Masked<Self> {
        let reply = result.unwrap_or_else(|failure| Self::failure(&failure));
        let reply = masker.mask_all((reply, notes));
        // Masking comes first, so that no cut splits a secret, and markers count with their own length.
        let reply = match is_uncut && !reply.0.is_error {
            true => reply.map(|(reply, notes)| reply.with_notes(notes, usize::MAX)),
            false => reply.map(|(reply, notes)| reply.with_notes(notes, MAX_REPLY_TEXT_BYTES)),
        };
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

    fn with_notes(mut self, notes: Vec<String>, limit: usize) -> Self {
        self.text = match &mut self.record {
            Some(record) => fit::record_with_notes(record, notes, limit),
            None => fit::text_with_notes(self.text, notes, limit),
        };
        self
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

impl Maskable for Reply {
    fn mask_with(&mut self, masker: &Masker) {
        let Self { text, images: _, record, is_error, asking } = self;
        asking.iter_mut().flat_map(|asking| &mut asking.texts).for_each(|text| text.mask_with(masker));
        record.mask_with(masker);
        if *is_error {
            text.mask_with(masker);
        } else if let Cow::Owned(masked) = masker.mask(text) {
            *text = masked;
        }
    }
}
