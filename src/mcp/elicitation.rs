//! Puts a call's questions to the person. Up to revision 2025-11-25 the server sends a request for each. From
//! 2026-07-28 it answers `input_required`, and the client calls again.

use rmcp::{
    RoleServer,
    model::{CallToolRequestParams, ElicitRequest, ElicitRequestParams, InputRequest, InputRequiredResult, MetaObject},
    service::RequestContext,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::ANSWER_WAIT_META;
use crate::dispatch::{Answers, Asking};

/// Some clients accept a form without fields by themselves, so a yes must be spelt out in this one.
const FIELD: &str = "approve";

pub fn is_declared(request: &RequestContext<RoleServer>) -> bool {
    let declared = request.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    declared.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

fn form(text: &str) -> Option<ElicitRequestParams> {
    let field = json!({"type": "boolean", "title": "Approve", "default": false});
    let schema = json!({"type": "object", "properties": {FIELD: field}, "required": [FIELD]});
    serde_json::from_value(json!({"mode": "form", "message": text, "requestedSchema": schema})).ok()
}

fn is_yes(answer: &Value) -> bool {
    answer["action"] == "accept" && answer["content"][FIELD] == true
}

/// Asks one question after another, until the call's time is over. No answer means no.
pub async fn ask(request: &RequestContext<RoleServer>, Asking { state, texts, wait }: Asking) -> Answers {
    let (deadline, mut accepted) = (Instant::now() + wait, Vec::new());
    for (at, text) in texts.iter().enumerate() {
        let left = deadline.saturating_duration_since(Instant::now());
        let (Some(form), false) = (form(text), left.is_zero()) else { break };
        let answer = request.ct.run_until_cancelled(request.peer.create_elicitation_with_timeout(form, Some(left)));
        match answer.await {
            Some(Ok(answer)) if is_yes(&json!(answer)) => accepted.push(at),
            Some(Ok(_)) => {}
            Some(Err(_)) | None => break,
        }
    }
    Answers { state, accepted }
}

pub fn input_required(Asking { state, texts, wait }: Asking, meta: Option<MetaObject>) -> InputRequiredResult {
    let request = |(at, text): (usize, &String)| {
        Some((at.to_string(), InputRequest::Elicitation(ElicitRequest::new(form(text)?))))
    };
    let mut meta = meta.unwrap_or_default();
    meta.0.insert(ANSWER_WAIT_META.to_owned(), wait.as_secs_f64().into());
    InputRequiredResult::new(Some(texts.iter().enumerate().filter_map(request).collect()), Some(state)).with_meta(meta)
}

/// What a client that calls again has brought along.
pub fn answers(params: &CallToolRequestParams) -> Option<Answers> {
    let yes = params.input_responses.iter().flatten().filter(|(_, answer)| is_yes(answer));
    let accepted = yes.filter_map(|(at, _)| at.parse().ok()).collect();
    Some(Answers { state: params.request_state.clone()?, accepted })
}

/// The answer that [`answers`] takes for a yes.
pub fn yes() -> Value {
    json!({"action": "accept", "content": {FIELD: true}})
}
