//! Turns bytes into messages, or into the error that answers them. Both transports use it.

mod id_finder;

use rmcp::model::{
    CallToolRequest, CallToolRequestMethod, CallToolRequestParams, ClientJsonRpcMessage, ClientRequest, ErrorCode,
    ErrorData, GetMeta, JsonObject, JsonRpcMessage, JsonRpcVersion2_0, RequestId, RequestMetaObject,
    ServerJsonRpcMessage,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

pub use self::id_finder::IdFinder;
use crate::limits::MAX_MESSAGE_BYTES;

const MAX_BATCH_MESSAGES: usize = 1024;
/// Once parsed, a value takes up to a hundred times the bytes that it came in.
const MAX_MESSAGE_VALUES: usize = 250_000;
/// rmcp's parser holds several copies of a message, and only a tool's arguments have a reason to be long.
const MAX_OTHER_MESSAGE_BYTES: usize = 8 << 20;

/// A line on stdio, or a request's body on HTTP.
pub enum Envelope<'a> {
    One(&'a [u8]),
    Batch(Vec<&'a [u8]>),
}

/// Splits a batch, and refuses what would take too much memory to parse.
pub fn open(bytes: &[u8]) -> Result<Envelope<'_>, Box<Value>> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii();
    let refuse = |id, problem: String| Err(Box::new(refusal(id, ErrorCode::INVALID_REQUEST, &problem)));
    if bytes.len() > MAX_MESSAGE_VALUES && count_values(bytes) > MAX_MESSAGE_VALUES {
        let problem = format!("The message has more than {MAX_MESSAGE_VALUES} JSON values. Send less at once.");
        return refuse(IdFinder::find(bytes), problem);
    }
    if !bytes.starts_with(b"[") {
        return Ok(Envelope::One(bytes));
    }
    match serde_json::from_slice::<Vec<&RawValue>>(bytes) {
        Ok(items) if items.len() > MAX_BATCH_MESSAGES => {
            refuse(None, format!("The batch has more than {MAX_BATCH_MESSAGES} messages. Send fewer at once."))
        }
        Ok(items) if !items.is_empty() => Ok(Envelope::Batch(items.iter().map(|item| item.get().as_bytes()).collect())),
        _ => Ok(Envelope::One(bytes)),
    }
}

/// The items of all arrays and objects: each follows an opening bracket or a comma.
fn count_values(mut json: &[u8]) -> usize {
    let mut count = 0;
    while !json.is_empty() {
        let (outside, string) = json.split_at(memchr::memchr(b'"', json).map_or(json.len(), |quote| quote + 1));
        count += outside.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
        json = string;
        while let Some(at) = memchr::memchr2(b'"', b'\\', json) {
            let is_end = json[at] == b'"';
            json = json.get(at + if is_end { 1 } else { 2 }..).unwrap_or_default();
            if is_end {
                break;
            }
        }
    }
    count
}

pub fn too_long(id: Option<Value>) -> Value {
    let problem = format!("The message is longer than {} MiB. Send less at once.", MAX_MESSAGE_BYTES >> 20);
    refusal(id, ErrorCode::INVALID_REQUEST, &problem)
}

/// The answer to a request whose id is that of one still running, whose reply it would otherwise get.
pub fn repeated_id(id: RequestId) -> ServerJsonRpcMessage {
    let problem = "A request with this id is still running. Give each request an id of its own.";
    JsonRpcMessage::error(ErrorData::invalid_request(problem, None), Some(id))
}

/// The id of the request that `message` answers.
pub fn answered_id(message: &ServerJsonRpcMessage) -> Option<&RequestId> {
    match message {
        JsonRpcMessage::Response(response) => Some(&response.id),
        JsonRpcMessage::Error(error) => error.id.as_ref(),
        _ => None,
    }
}

pub fn refusal(id: Option<Value>, code: ErrorCode, message: &str) -> Value {
    let id = id.filter(|id| id.is_string() || id.is_number());
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code.0, "message": message}})
}

/// Parses one message of an [`Envelope`].
pub fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, Box<Value>> {
    // serde would take an array of the fields for the struct, too.
    if line.starts_with(b"{")
        && let Ok(call) = serde_json::from_slice::<ToolCall>(line)
    {
        return Ok(call.into());
    }
    let invalid = |problem: &str| {
        Box::new(refusal(IdFinder::find(line), ErrorCode::INVALID_REQUEST, &format!("Invalid request: {problem}")))
    };
    if line.len() > MAX_OTHER_MESSAGE_BYTES {
        return Err(invalid(&format!(
            "only a well-formed tools/call may be over {} MiB",
            MAX_OTHER_MESSAGE_BYTES >> 20
        )));
    }
    match serde_json::from_slice(line) {
        // A request with an unusable id would pass for a notification, and so go unanswered.
        Ok(JsonRpcMessage::Notification(_)) if IdFinder::find(line).is_some() => {
            Err(invalid("the id must be a string or a whole number, and params an object"))
        }
        Ok(message) => Ok(message),
        Err(_) => Err(match (serde_json::from_slice::<IgnoredAny>(line), serde_json::from_slice::<Value>(line)) {
            (Err(error), _) => Box::new(refusal(None, ErrorCode::PARSE_ERROR, &format!("Parse error: {error}"))),
            (Ok(_), Err(error)) => invalid(&format!("{error}; strings must be whole Unicode, with no lone surrogate")),
            (Ok(_), Ok(_)) => invalid("this is not a JSON-RPC 2.0 message"),
        }),
    }
}

/// A plain tool call, as nearly every message is. rmcp finds a message's type by copying it for one type after another,
/// and refuses the `"arguments": null` that some clients send.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolCall {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    params: ToolCallParams,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolCallParams {
    name: String,
    arguments: Option<JsonObject>,
    #[serde(rename = "_meta")]
    meta: Option<RequestMetaObject>,
}

impl From<ToolCall> for ClientJsonRpcMessage {
    fn from(ToolCall { id, params: ToolCallParams { name, arguments, meta }, .. }: ToolCall) -> Self {
        let params = CallToolRequestParams::new(name).with_arguments(arguments.unwrap_or_default());
        let mut request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        if let Some(meta) = meta {
            *request.get_meta_mut() = meta;
        }
        Self::request(request, id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_outside_strings_only() {
        assert_eq!(count_values(br#"{"a,[": [1, 2, "\",{\\"], "b": {"c": 3}}"#), 6);
        assert_eq!(count_values(br#"["never closed\"#), 1);
    }
}
