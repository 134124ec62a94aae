//! One call in progress: what a tool's body can know and say besides its arguments and result.

use std::{
    fmt::Display,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Answers, AuditEntry, Backlog, Client, Question, Telemetry, on_blocking_thread, threads::ThreadShares};
use crate::{
    error::{Failure, Result},
    guard::secrets::{Masker, Secrets, Thoroughness},
};

/// What the transport knows about a call.
#[derive(Debug, Clone, Default)]
pub struct Caller {
    /// Fires when the client gives up or the server ends.
    pub cancel: CancellationToken,
    /// The latest progress message, which the transport sends to a client that asked for progress.
    pub progress: Option<Arc<Mutex<String>>>,
    /// `None` for a call that the server makes itself.
    pub client: Option<Arc<Client>>,
    /// Known under OIDC only. Otherwise all callers count as one.
    pub user: Option<User>,
    /// Whether the client shows MCP Apps, and so may call their tools.
    pub shows_app: bool,
    /// Whether the call may come from one of the client's hooks, and not from its model.
    pub may_be_hook: bool,
    /// The replies that the client has not read, if the transport can tell.
    pub backlog: Option<Arc<Backlog>>,
    /// Whether the client can put a question to the person.
    pub can_ask: bool,
    /// With these, the call only fetches the result of an earlier one.
    pub answers: Option<Answers>,
}

impl Caller {
    /// Waits until the client has read enough of its replies, or has given up.
    pub(super) async fn wait_for_reader(&self) {
        if let Some(backlog) = &self.backlog {
            self.cancel.run_until_cancelled(backlog.wait_for_room()).await;
        }
    }
}

/// Whom a verified token stands for.
#[derive(Debug, Clone)]
pub struct User {
    pub subject: String,
    pub scopes: Vec<String>,
}

pub struct Call<C>(Arc<CallState<C>>);

pub(super) struct CallState<C> {
    pub context: Arc<C>,
    pub telemetry: Arc<Telemetry>,
    pub secrets: Arc<Secrets>,
    /// The tool whose share of threads this call uses. `None` for a command, whose blocking work is history's.
    pub thread_share: Option<(Arc<ThreadShares>, &'static str)>,
    pub caller: Caller,
    pub entry: Mutex<AuditEntry>,
    pub notes: Mutex<Vec<String>>,
    pub questions: Mutex<Vec<(Question, String)>>,
    pub time_limit: OnceLock<Duration>,
    /// Whether the tool has itself looked for secret files after its command, which can take a walk.
    pub has_refreshed_masker: AtomicBool,
}

impl<C> Clone for Call<C> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<C: Send + Sync + 'static> Call<C> {
    pub(super) fn new(state: CallState<C>) -> Self {
        Self(Arc::new(state))
    }

    pub fn context(&self) -> &Arc<C> {
        &self.0.context
    }

    pub fn telemetry(&self) -> &Telemetry {
        &self.0.telemetry
    }

    pub fn caller(&self) -> &Caller {
        &self.0.caller
    }

    /// The call's audit entry so far: its id, its tool, and its command or path, redacted.
    pub fn entry(&self) -> parking_lot::MutexGuard<'_, AuditEntry> {
        self.0.entry.lock()
    }

    /// Adds a line in square brackets after the result, whether the call succeeds or fails.
    pub fn note(&self, note: impl Display) {
        self.0.notes.lock().push(note.to_string());
    }

    /// Has `question` put to the person once the tool is done. `note` stands unless they say yes.
    pub fn note_or_ask(&self, note: String, question: Question) {
        if self.0.caller.can_ask { self.0.questions.lock().push((question, note)) } else { self.note(note) }
    }

    pub(super) fn take_questions(&self) -> Vec<(Question, String)> {
        std::mem::take(&mut self.0.questions.lock())
    }

    /// For a call that has a time-out of its own.
    pub fn set_time_limit(&self, limit: Duration) {
        let _ = self.0.time_limit.set(limit);
    }

    pub fn time_limit(&self) -> Option<Duration> {
        self.0.time_limit.get().copied()
    }

    pub(super) fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.0.notes.lock())
    }

    /// Says how the work is going. `message` runs only if somebody listens.
    pub fn progress(&self, message: impl FnOnce() -> String) {
        if let Some(latest) = &self.0.caller.progress {
            *latest.lock() = message();
        }
    }

    /// Long work calls this now and then, so that it stops when nobody waits for it any more.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.0.caller.cancel.is_cancelled() { Err(Failure::new("The call was cancelled.")) } else { Ok(()) }
    }

    /// Runs `work` on a thread that may block, once the tool's share has one free.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let mut permits = None;
        if let Some((shares, tool)) = &self.0.thread_share {
            permits = Some(shares.acquire(tool).await);
            self.0.caller.wait_for_reader().await;
        }
        let call = self.clone();
        on_blocking_thread(move || {
            let _permits = permits;
            work(&call)
        })
        .await
    }

    pub fn secrets(&self) -> &Arc<Secrets> {
        &self.0.secrets
    }

    /// The secrets known at the call's start, or since. The dispatcher masks whole values; a tool needs this only
    /// where it cuts or escapes text.
    pub fn masker(&self) -> Arc<Masker> {
        self.0.secrets.known()
    }

    /// As [`Self::masker`], with the secret files that a command may have made meanwhile.
    pub async fn refreshed_masker(&self) -> Arc<Masker> {
        self.0.has_refreshed_masker.store(true, Ordering::Relaxed);
        super::current_masker(&self.0.secrets, Thoroughness::Full).await
    }

    pub(super) fn has_refreshed_masker(&self) -> bool {
        self.0.has_refreshed_masker.load(Ordering::Relaxed)
    }

    /// Audits each `HOST:PORT` that this call's command asks the proxy for, and whether it was allowed. It may outlive
    /// the call, as a job does. It returns the host as logged, with secrets masked.
    pub fn host_logger(&self) -> impl Fn(&str, bool) -> String + Send + Sync + use<C> {
        let (telemetry, secrets) = (Arc::clone(&self.0.telemetry), Arc::clone(&self.0.secrets));
        let call_id = self.entry().call_id.clone();
        move |host, is_allowed| {
            let host = secrets.known().mask_all(host.to_owned());
            telemetry.audit.record_host(&call_id, &host, is_allowed);
            host.into_inner()
        }
    }
}
