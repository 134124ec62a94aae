//! A workspace tool, with one more argument that says which sandbox runs it.

use std::{sync::Arc, time::Instant};

use serde_json::{Value, json};

use crate::{
    dispatch::{Call, Effect, JsonObject, Reply, Tool},
    error::{Failure, Result},
    fleet::{
        Fleet,
        failures::{shutting_down, unreachable_sandbox},
        link::SandboxLinkError,
    },
};

const ARGUMENT: &str = "sandbox";

/// What a tool's calls count as in the metrics.
#[derive(Clone, Copy)]
enum CallKind {
    Command,
    Files,
    Other,
}

pub fn tool(inner: crate::tools::Tool) -> Tool<Fleet> {
    let Tool { name, effect, description, schema, is_uncut, .. } = inner;
    let mut schema = Arc::unwrap_or_clone(schema);
    let mut kind = CallKind::Other;
    if let Value::Object(properties) = schema.entry("properties").or_insert_with(|| json!({})) {
        let takes_any = |names: &[&str]| names.iter().any(|name| properties.contains_key(*name));
        if effect == Effect::Runs && takes_any(&["command", "code"]) {
            kind = CallKind::Command;
        } else if takes_any(&["filepath", "path", "paths", "pattern"]) {
            kind = CallKind::Files;
        }
        properties.shift_insert(0, ARGUMENT.to_owned(), json!({"type": "string", "description": "Its id or alias"}));
    }
    if let Value::Array(required) = schema.entry("required").or_insert_with(|| json!([])) {
        required.insert(0, ARGUMENT.into());
    }
    Tool::untyped(name, effect, description, schema, move |call, arguments| forward(call, name, kind, arguments))
        .uncut_if(is_uncut)
}

async fn forward(call: Call<Fleet>, tool: &str, kind: CallKind, mut arguments: JsonObject) -> Result<Reply> {
    let name = arguments.shift_remove(ARGUMENT).unwrap_or_default();
    let (fleet, connection) = (call.fleet()?, call.connection(name.as_str().unwrap_or_default()).await?);

    let (in_flight, started) = ((connection.calls.token(), fleet.work.token()), Instant::now());
    let answer = fleet.closing.run_until_cancelled(connection.link.call(tool, arguments, call.caller())).await;
    connection.touch();
    drop(in_flight);
    match kind {
        _ if call.caller().answers.is_some() => {}
        CallKind::Command => {
            fleet.metrics.commands.inc();
            fleet.metrics.command_seconds.observe(started.elapsed().as_secs_f64());
        }
        CallKind::Files => _ = fleet.metrics.file_operations.inc(),
        CallKind::Other => {}
    }

    let id = &connection.id;
    match answer.ok_or_else(shutting_down)? {
        Ok(mut forwarded) => {
            for text in forwarded.reply.asking.iter_mut().flat_map(|asking| &mut asking.texts) {
                text.insert_str(0, &format!("In sandbox {id}: "));
            }
            call.entry().exit_code = forwarded.exit_code;
            Ok(forwarded.reply)
        }
        Err(SandboxLinkError::Cancelled) => Err(Failure::new("The call was cancelled.")),
        Err(error @ SandboxLinkError::QueueFull) => Err(Failure::new(format!("Sandbox {id}: {error}."))
            .hint("This call was not sent. Wait for the earlier ones. If they do not end, stop the sandbox.")),
        Err(error @ SandboxLinkError::Closed) => {
            // Reaching for it again finds out what became of it.
            let cause = call.entry().clone();
            fleet.reach(id, &cause).await.and(Err(unreachable_sandbox(id, error)))
        }
        Err(error) => Err(unreachable_sandbox(id, error)),
    }
}
