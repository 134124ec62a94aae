//! What a client's hooks tell the server: the person's prompts, and the calls of the client's own tools.
//!
//! They call one tool, which is listed nowhere, so no client lets its model call it. It never fails and never refuses,
//! since a client would take that out on the call.

mod event;
mod open_call;
mod paths;
mod prompts;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use event::{Event, Moment};
use open_call::OpenCall;
use parking_lot::Mutex;
pub use prompts::Prompts;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::{Call, Tool, WorkspaceContext, news, recording::is_recorded};
use crate::dispatch::{AuditEntry, Effect, JsonObject, Reply};

pub const HOOK_TOOL: &str = "client_hook";

/// More than a client runs at once, jobs included.
const MAX_OPEN_CALLS: usize = 64;

/// How often the workspace is looked at while the person is asked to approve a call.
const TICK: Duration = Duration::from_millis(200);

/// The calls that have begun and not ended, oldest first. It is held through each event, which keeps them in order.
#[derive(Default)]
pub struct OpenCalls(Mutex<Vec<OpenCall>>);

pub fn tool() -> Tool {
    Tool::untyped(HOOK_TOOL, Effect::Reads, "", JsonObject::new(), |call: Call, arguments| async move {
        let event = Event::of(arguments);
        describe(&mut call.entry(), &event);
        if event.moment == Moment::After {
            // The command may have made a secret file, and shown it.
            call.refreshed_masker().await;
        }
        let (name, has_ended) = (event.name().to_owned(), event.moment == Moment::After);
        if is_recorded(&call) {
            call.blocking(move |call| handle(call, &event)).await;
        }
        let news = if has_ended { news::take(&call).await } else { Vec::new() };
        Ok(Reply::text(answer(&name, &call.masker().mask_all(news))))
    })
}

/// What has the client show `notes` to its model. Without any, it must be empty.
fn answer(event_name: &str, notes: &[String]) -> String {
    if notes.is_empty() {
        return String::new();
    }
    let lines: Vec<_> = notes.iter().map(|note| format!("[{}]", note.replace('\n', "\\n"))).collect();
    json!({"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": lines.join("\n")}}).to_string()
}

/// The log gets one line for each of the client's calls, at its end, and no prompt.
fn describe(entry: &mut AuditEntry, event: &Event) {
    entry.is_poll = event.moment != Moment::After;
    entry.tool = event.tool_name();
    entry.command.take_if(|command| command.is_empty());
    entry.path.take_if(|path| path.is_empty());
}

fn handle(call: &Call, event: &Event) {
    let context = call.context();
    let mut open = context.open_calls.0.lock();
    match event.moment {
        Moment::Prompt => {
            abandon(context, &mut open, |each| each.is_of_ended_turn(event));
            context.prompts.set(call, event);
            if event.keeps_tools() {
                prepare_for_commands(context);
            }
        }
        Moment::SubagentStart => context.prompts.follow(event),
        Moment::Before => {
            abandon(context, &mut open, |each| each.is_stale_edit(event));
            open.iter_mut().for_each(|each| each.set_apart_if_long(context));
            if open.len() == MAX_OPEN_CALLS {
                open.remove(0).abandon(context);
            }
            open.extend(OpenCall::begin(call, event));
        }
        Moment::Asking => {
            if let Some(asked) = open.iter_mut().rfind(|each| each.is_asked_about(event)) {
                asked.wait_for_approval(context);
                tokio::spawn(watch_while_asking(Arc::clone(context), asked.token()));
            }
        }
        Moment::After => {
            let begun = open.iter().position(|each| each.id == event.id).map(|at| open.remove(at));
            let ended = begun.or_else(|| OpenCall::without_beginning(call, event));
            open.extend(ended.and_then(|ended| ended.end(call, event)));
        }
        Moment::Pause => abandon(context, &mut open, |each| each.is_of_ended_turn(event)),
        Moment::Other => {}
    }
}

fn abandon(context: &WorkspaceContext, open: &mut Vec<OpenCall>, is_over: impl Fn(&OpenCall) -> bool) {
    open.extract_if(.., |each| is_over(each)).for_each(|each| each.abandon(context));
}

/// Nothing is asked before a client's command destroys a file, so all is copied while the model thinks.
fn prepare_for_commands(context: &Arc<WorkspaceContext>) {
    let context = Arc::clone(context);
    spawn_blocking(move || {
        context.history.catch_up();
        context.history.copy_ahead();
    });
}

/// Records what changes, as it does, so that the person's saves can be told from what the call does once approved.
async fn watch_while_asking(context: Arc<WorkspaceContext>, token: u64) {
    let mut pause = TICK;
    loop {
        tokio::time::sleep(pause).await;
        let (context, started) = (Arc::clone(&context), Instant::now());
        let look = move || {
            let mut open = context.open_calls.0.lock();
            open.iter_mut().find(|each| each.token() == token).is_some_and(|asked| asked.look_while_asking(&context))
        };
        if !spawn_blocking(look).await.unwrap_or(false) {
            return;
        }
        // Without a watcher each look is a whole scan, and the answer may take hours.
        pause = TICK.max(started.elapsed() * 20);
    }
}

impl OpenCalls {
    /// For a server that is about to exit. It blocks.
    pub fn shut_down(&self, context: &WorkspaceContext) {
        abandon(context, &mut self.0.lock(), |_| true);
    }
}
