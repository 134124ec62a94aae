//! The sessions of the revisions before 2026-07-28: rmcp's, with an owner each, and with no delivered reply kept.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{Stream, StreamExt, future::Either, stream};
use parking_lot::Mutex;
use rmcp::{
    model::{ClientJsonRpcMessage, GetExtensions, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::streamable_http_server::{
        SessionId, SessionManager,
        session::{
            ServerSseMessage,
            local::{LocalSessionManager, LocalSessionManagerError},
        },
    },
};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::mcp::{http_request::SessionEnd, message};

/// A person may leave a conversation overnight, and few clients open a new session by themselves.
const SESSION_IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// Many clients never close theirs. Past this, the user's session that was idle longest makes room.
const MAX_SESSIONS_PER_USER: usize = 1024;
/// How long a reply waits for a client that lost its connection, and how many do.
const RESUME_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_UNDELIVERED_REPLIES: usize = 16;

pub struct HttpSessions {
    inner: LocalSessionManager,
    sessions: Mutex<HashMap<SessionId, Arc<HttpSession>>>,
}

struct HttpSession {
    subject: Option<String>,
    last_used: Mutex<Instant>,
    ended: CancellationToken,
    in_flight: Mutex<HashSet<RequestId>>,
    undelivered: Mutex<VecDeque<ServerSseMessage>>,
}

/// Keeps a request's id from being used again, until its stream and its handler have both let go of this. A cancel
/// or a resumed stream ends the first while the second may still answer.
struct IdInFlight(Arc<HttpSession>, RequestId);

impl Drop for IdInFlight {
    fn drop(&mut self) {
        self.0.in_flight.lock().remove(&self.1);
    }
}

impl HttpSessions {
    pub fn new() -> Self {
        let mut inner = LocalSessionManager::default();
        inner.session_config.keep_alive = Some(SESSION_IDLE_TIMEOUT);
        // Older clients fail on the empty SSE event that carries the retry interval.
        inner.session_config.sse_retry = None;
        // rmcp cannot tell a delivered reply from a lost one, and would keep both.
        inner.session_config.completed_cache_ttl = Duration::ZERO;
        Self { inner, sessions: Mutex::default() }
    }

    /// Whether `subject` opened this session, which then counts as in use.
    pub fn is_owned_by(&self, id: &str, subject: Option<&str>) -> bool {
        let Some(session) = self.get(id).filter(|session| session.subject.as_deref() == subject) else { return false };
        *session.last_used.lock() = Instant::now();
        true
    }

    /// Gives a new session its owner.
    pub async fn opened(&self, id: &str, subject: Option<&str>) {
        let session = HttpSession {
            subject: subject.map(str::to_owned),
            last_used: Mutex::new(Instant::now()),
            ended: CancellationToken::new(),
            in_flight: Mutex::default(),
            undelivered: Mutex::default(),
        };
        let crowded_out = {
            let mut sessions = self.sessions.lock();
            sessions.insert(id.into(), Arc::new(session));
            let own = || sessions.iter().filter(|(_, session)| session.subject.as_deref() == subject);
            let idlest = own().min_by_key(|(_, session)| *session.last_used.lock()).map(|(id, _)| Arc::clone(id));
            if own().count() > MAX_SESSIONS_PER_USER { idlest } else { None }
        };
        if let Some(id) = crowded_out {
            let _ = self.close_session(&id).await;
        }
    }

    fn get(&self, id: &str) -> Option<Arc<HttpSession>> {
        self.sessions.lock().get(id).cloned()
    }

    fn existing(&self, id: &SessionId) -> Result<Arc<HttpSession>, LocalSessionManagerError> {
        self.get(id).ok_or_else(|| LocalSessionManagerError::SessionNotFound(Arc::clone(id)))
    }
}

impl HttpSession {
    /// Passes `events` on while the client listens, and follows them to their end even if it does not.
    fn relay<S>(
        self: Arc<Self>,
        request: Option<Arc<IdInFlight>>,
        events: S,
    ) -> impl Stream<Item = ServerSseMessage> + use<S>
    where
        S: Stream<Item = ServerSseMessage> + Send + 'static,
    {
        let (sender, mut receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            let mut events = std::pin::pin!(events);
            let mut reply = None;
            while reply.is_none()
                && let Some(event) = events.next().await
            {
                if event.message.as_deref().and_then(message::answered_id).is_some() {
                    reply = Some(event);
                } else {
                    let _ = sender.send(event).await;
                }
            }
            // First, since a client may use the id again as soon as it has the reply.
            drop(request);
            if let Some(reply) = reply
                && let Err(lost) = sender.send(reply).await
            {
                self.keep_for_resuming(lost.0).await;
            }
        });
        stream::poll_fn(move |task| receiver.poll_recv(task))
    }

    async fn keep_for_resuming(&self, reply: ServerSseMessage) {
        let event_id = reply.event_id.clone();
        {
            let mut undelivered = self.undelivered.lock();
            undelivered.truncate(MAX_UNDELIVERED_REPLIES - 1);
            undelivered.push_front(reply);
        }
        self.ended.run_until_cancelled(tokio::time::sleep(RESUME_TIMEOUT)).await;
        self.undelivered.lock().retain(|each| each.event_id != event_id);
    }

    /// The lost reply of the stream that `last_event_id` was in.
    fn take_undelivered(&self, last_event_id: &str) -> Option<ServerSseMessage> {
        let stream = stream_of(last_event_id)?;
        let mut undelivered = self.undelivered.lock();
        let index = undelivered.iter().position(|each| each.event_id.as_deref().and_then(stream_of) == Some(stream))?;
        undelivered.remove(index)
    }
}

/// rmcp's event ids are `INDEX/STREAM` in a request's stream.
fn stream_of(event_id: &str) -> Option<&str> {
    event_id.split_once('/').map(|(_, stream)| stream)
}

impl SessionManager for HttpSessions {
    type Error = LocalSessionManagerError;
    type Transport = <LocalSessionManager as SessionManager>::Transport;

    async fn create_session(&self) -> Result<(SessionId, Self::Transport), Self::Error> {
        self.inner.create_session().await
    }

    async fn initialize_session(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<ServerJsonRpcMessage, Self::Error> {
        self.inner.initialize_session(id, message).await
    }

    async fn has_session(&self, id: &SessionId) -> Result<bool, Self::Error> {
        self.inner.has_session(id).await
    }

    async fn close_session(&self, id: &SessionId) -> Result<(), Self::Error> {
        if let Some(session) = self.sessions.lock().remove(id) {
            session.ended.cancel();
        }
        self.inner.close_session(id).await
    }

    async fn create_stream(
        &self,
        id: &SessionId,
        mut message: ClientJsonRpcMessage,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Self::Error> {
        let session = self.existing(id)?;
        let mut request_id = None;
        if let JsonRpcMessage::Request(request) = &mut message {
            if !session.in_flight.lock().insert(request.id.clone()) {
                let refusal = ServerSseMessage::from_message(message::repeated_id(request.id.clone()));
                return Ok(Either::Left(stream::iter([refusal])));
            }
            request.request.extensions_mut().insert(SessionEnd(session.ended.clone()));
            let in_flight = Arc::new(IdInFlight(Arc::clone(&session), request.id.clone()));
            request.request.extensions_mut().insert(Arc::clone(&in_flight));
            request_id = Some(in_flight);
        }
        let events = self.inner.create_stream(id, message).await?;
        Ok(Either::Right(session.relay(request_id, events)))
    }

    async fn accept_message(&self, id: &SessionId, message: ClientJsonRpcMessage) -> Result<(), Self::Error> {
        self.inner.accept_message(id, message).await
    }

    async fn create_standalone_stream(
        &self,
        id: &SessionId,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Self::Error> {
        self.inner.create_standalone_stream(id).await
    }

    async fn resume(
        &self,
        id: &SessionId,
        last_event_id: String,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static, Self::Error> {
        let session = self.existing(id)?;
        if let Some(reply) = session.take_undelivered(&last_event_id) {
            return Ok(Either::Left(stream::iter([reply])));
        }
        let is_of_request = stream_of(&last_event_id).is_some();
        let events = self.inner.resume(id, last_event_id).await?;
        Ok(Either::Right(if is_of_request { Either::Left(session.relay(None, events)) } else { Either::Right(events) }))
    }
}
