//! The one way into a tool. It gives every tool argument repair, masking, an audit entry, metrics and panic
//! containment.

mod app;
mod arguments;
mod audit;
mod backlog;
mod call;
mod client;
mod fit;
mod memory;
mod metrics;
mod questions;
mod redact;
mod reply;
mod role;
mod schema;
mod threads;
mod tool;

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

pub use app::App;
pub use audit::{Audit, AuditEntry, loggable};
pub use backlog::Backlog;
use call::CallState;
pub use call::{Call, Caller, User};
pub use client::Client;
use futures_util::FutureExt;
pub use memory::{MemoryReservation, memory_budget};
pub use metrics::{Metrics, milliseconds};
use parking_lot::Mutex;
use questions::WaitingResults;
pub use questions::{Answers, Asking, MAX_ANSWER_WAIT, MAX_QUESTIONS, Question, RELAYED};
pub use reply::{ImageBlock, Reply};
pub use role::{Prompt, Resource, ServerRole};
use threads::ThreadShares;
pub use threads::{MAX_BLOCKING_THREADS, on_blocking_thread};
use tokio_util::task::TaskTracker;
pub use tool::{Effect, Tool};

use crate::{
    error::{Failure, Result},
    guard::secrets::{Masked, Masker, Secrets, Thoroughness},
    text::escape::truncate_bytes,
    workspace::StateDir,
};

pub type JsonObject = serde_json::Map<String, serde_json::Value>;

const MAX_CALLS_AT_ONCE: usize = 1024;
/// After a read this quick, the secret files are not looked at a second time.
const MAX_UNCHECKED_READ_TIME: Duration = Duration::from_millis(1);

/// What the server remembers of its calls.
#[derive(Debug)]
pub struct Telemetry {
    pub audit: Audit,
    pub metrics: Metrics,
}

impl Telemetry {
    pub fn new(state: Arc<StateDir>) -> Arc<Self> {
        Arc::new(Self { audit: Audit::new(state), metrics: Metrics::new() })
    }
}

pub struct Dispatcher<C> {
    pub context: Arc<C>,
    pub telemetry: Arc<Telemetry>,
    pub tools: Vec<Tool<C>>,
    app: Option<App<C>>,
    /// What a client's hooks call. It is listed nowhere.
    hook_tool: Option<Tool<C>>,
    secrets: Arc<Secrets>,
    max_reply_bytes: Option<u64>,
    thread_shares: Arc<ThreadShares>,
    running: TaskTracker,
    waiting: WaitingResults,
    last_active: Mutex<Instant>,
}

impl<C: Send + Sync + 'static> Dispatcher<C> {
    pub fn new(context: Arc<C>, telemetry: Arc<Telemetry>, tools: Vec<Tool<C>>) -> Self {
        let running = TaskTracker::new();
        running.close();
        Self {
            context,
            telemetry,
            tools,
            app: None,
            hook_tool: None,
            secrets: Secrets::off(),
            max_reply_bytes: None,
            thread_shares: Arc::new(ThreadShares::new()),
            running,
            waiting: WaitingResults::default(),
            last_active: Mutex::new(Instant::now()),
        }
    }

    /// Masks `secrets` in every result, resource, progress message and audit entry.
    #[must_use]
    pub fn with_secrets(self, secrets: Arc<Secrets>) -> Self {
        Self { secrets, ..self }
    }

    #[must_use]
    pub fn with_max_reply_bytes(self, max_reply_bytes: Option<u64>) -> Self {
        Self { max_reply_bytes, ..self }
    }

    #[must_use]
    pub fn with_hook_tool(self, tool: Tool<C>) -> Self {
        Self { hook_tool: Some(tool), ..self }
    }

    /// Offers `app`, unless none of the tools that show it is on.
    #[must_use]
    pub fn with_app(mut self, app: App<C>) -> Self {
        if self.tools.iter().any(|tool| app.shown_by.contains(&tool.name)) {
            self.app = Some(app);
        }
        self
    }

    pub fn app(&self) -> Option<&App<C>> {
        self.app.as_ref()
    }

    pub fn secrets(&self) -> &Arc<Secrets> {
        &self.secrets
    }

    /// One of the model's tools.
    pub fn tool(&self, name: &str) -> Option<&Tool<C>> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// One of the tools that only the App's page calls.
    pub fn app_tool(&self, name: &str) -> Option<&Tool<C>> {
        self.app.as_ref()?.tools.iter().find(|tool| tool.name == name)
    }

    /// Always gives a reply, and the call's audit entry.
    pub async fn call(&self, name: &str, arguments: JsonObject, caller: Caller) -> (Masked<Reply>, Masked<AuditEntry>) {
        caller.wait_for_reader().await;
        let _running = self.running.token();
        let is_admitted = self.running.len() <= MAX_CALLS_AT_ONCE;
        let started = Instant::now();
        let app_tool = if caller.shows_app { self.app_tool(name) } else { None };
        let hook_tool = self.hook_tool.as_ref().filter(|tool| caller.may_be_hook && tool.name == name);
        let tool = app_tool.or(hook_tool).or_else(|| self.tool(name));
        let runs_process = tool.is_some_and(|tool| tool.effect == Effect::Runs);

        // Before the call too, since it may show a secret file and then delete it.
        let masker = current_masker(&self.secrets, Thoroughness::Quick).await;
        let as_sent = audit::logged_arguments(&arguments);
        let admitted = match tool {
            Some(tool) if is_admitted => admit(tool, arguments, &caller, &masker).map(|arguments| (tool, arguments)),
            Some(_) => Err(Failure::new(format!("More than {MAX_CALLS_AT_ONCE} calls are running."))
                .hint("Wait for some to finish, then call again.")),
            None => Err(self.unknown(name)),
        };
        let logged = admitted.as_ref().map_or(&as_sent, |(_, repaired)| repaired);
        let user = caller.user.as_ref().map(|user| user.subject.as_str());
        let entry = masker.mask_all(AuditEntry::of_call(name, logged, &masker).by(user));
        let answers = caller.answers.clone();
        if runs_process && admitted.is_ok() && answers.is_none() {
            self.telemetry.audit.record_start(&entry);
        }

        let thread_share = match tool {
            Some(tool) if !runs_process => Some((Arc::clone(&self.thread_shares), tool.name)),
            _ => None,
        };
        let call = Call::new(CallState {
            context: Arc::clone(&self.context),
            telemetry: Arc::clone(&self.telemetry),
            secrets: Arc::clone(&self.secrets),
            thread_share,
            caller,
            entry: Mutex::new(entry.into_inner()),
            notes: Mutex::default(),
            questions: Mutex::default(),
            time_limit: Default::default(),
            has_refreshed_masker: false.into(),
        });
        let result = match (admitted, &answers) {
            (_, Some(answers)) if !answers.state.starts_with(RELAYED) => self.waiting.resume(&call, answers).await,
            (Ok((tool, arguments)), _) => run_contained(tool, call.clone(), arguments).await,
            (Err(failure), _) => Err(failure),
        };
        let has_failed = result.is_err();
        let result = self.waiting.ask(&call, result, started);
        let latest_masker = match tool.map(|tool| tool.effect) {
            Some(Effect::Runs) if !call.has_refreshed_masker() => {
                current_masker(&self.secrets, Thoroughness::Full).await
            }
            Some(Effect::Reads) if started.elapsed() < MAX_UNCHECKED_READ_TIME => self.secrets.known(),
            _ => current_masker(&self.secrets, Thoroughness::Quick).await,
        };
        let is_uncut = app_tool.is_some() || tool.is_some_and(|tool| tool.is_uncut);
        let reply = Reply::finish(result, call.take_notes(), &latest_masker, is_uncut, self.max_reply_bytes);

        let mut entry = call.entry().clone();
        entry.duration_ms = milliseconds(started.elapsed());
        entry.outcome = match (has_failed || reply.is_error, call.caller().cancel.is_cancelled()) {
            (false, _) => "ok",
            (true, false) => "error",
            (true, true) => "cancelled",
        };
        entry.is_poll |= entry.outcome != "error" && app_tool.is_some_and(|tool| tool.effect == Effect::Reads);
        // The call that asked is on record already.
        entry.is_poll |= answers.is_some();
        if let (Some(tool), None) = (tool, &answers) {
            self.telemetry.metrics.observe(tool.name, has_failed || reply.is_error, started.elapsed());
        }
        // Again, for the secrets that became known during the call.
        let entry = latest_masker.mask_all(entry);
        if !entry.is_poll {
            self.telemetry.audit.record(entry.clone());
        }
        self.touch();
        (reply, entry)
    }

    pub async fn read(&self, resource: &Resource<C>) -> Masked {
        self.touch();
        self.mask((resource.read)(self).await).await
    }

    /// Masks text that reaches the client outside a result.
    pub async fn mask(&self, text: String) -> Masked {
        current_masker(&self.secrets, Thoroughness::Quick).await.mask_all(text)
    }

    fn unknown(&self, name: &str) -> Failure {
        let names: Vec<_> = self.tools.iter().map(|tool| tool.name).collect();
        Failure::new(format!(
            "No tool named '{}' is on; MCP_TOOLSETS and MCP_READ_ONLY choose them.",
            truncate_bytes(name, 80)
        ))
        .hint(format!("Use one of: {}.", names.join(", ")))
    }

    /// Marks the server as in use now.
    pub fn touch(&self) {
        *self.last_active.lock() = Instant::now();
    }

    pub fn idle_for(&self) -> Duration {
        if self.running.is_empty() { self.last_active.lock().elapsed() } else { Duration::ZERO }
    }

    /// Waits until no call is running.
    pub async fn drained(&self) {
        self.running.wait().await;
    }
}

/// The repaired arguments, if `caller` may call `tool` with them.
fn admit<C>(tool: &Tool<C>, arguments: JsonObject, caller: &Caller, masker: &Masker) -> Result<JsonObject> {
    if let Some(scope) = tool.missing_scope(caller.user.as_ref()) {
        return Err(Failure::new(format!("This tool needs a token with the scope {scope}.")).hint("Ask the operator."));
    }
    let arguments = arguments::repair(&tool.schema, arguments)?;
    if tool.effect == Effect::Runs {
        masker.check_arguments(&arguments)?;
    }
    Ok(arguments)
}

/// Runs the tool's body, and turns a panic into a failure.
async fn run_contained<C: Send + Sync + 'static>(
    tool: &Tool<C>,
    call: Call<C>,
    arguments: JsonObject,
) -> Result<Reply> {
    call.check_cancelled()?;
    let body = async { (tool.body)(call, arguments).await };
    AssertUnwindSafe(body).catch_unwind().await.unwrap_or_else(|_| {
        Err(Failure::new(format!("Internal error in {}; the server's stderr has the details.", tool.name))
            .hint("The server is still running. Try another way, and report this as a bug."))
    })
}

/// The masker for the files as they are now. It takes a thread only if something has changed.
async fn current_masker(secrets: &Arc<Secrets>, thoroughness: Thoroughness) -> Arc<Masker> {
    if secrets.is_current(thoroughness) {
        return secrets.known();
    }
    let secrets = Arc::clone(secrets);
    on_blocking_thread(move || secrets.refresh_with(thoroughness)).await
}

#[cfg(test)]
mod tests;
