//! `/mcp`: rmcp's service, with the same limit, refusals and batches as on stdio, and with sessions that have owners.

use std::sync::Arc;

use axum::{
    Extension, Json,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, StreamExt, stream};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, ErrorCode, JsonRpcMessage},
    transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService},
};
use serde_json::Value;
use tokio_util::task::TaskTracker;

use super::{auth_error::AuthError, body::BodyReader, events, sessions::HttpSessions};
use crate::{
    dispatch::{Dispatcher, ServerRole, User},
    mcp::{
        handler::Handler,
        http_request::ParsedArguments,
        message::{self, Envelope},
    },
};

/// A batch's other requests start as the client reads the replies to these.
const MAX_BATCH_REQUESTS_AT_ONCE: usize = 16;

type ParsedMessage = Result<ClientJsonRpcMessage, Box<Value>>;

pub struct McpEndpoint<C> {
    dispatcher: Arc<Dispatcher<C>>,
    service: StreamableHttpService<Handler<C>, HttpSessions>,
    sessions: Arc<HttpSessions>,
    bodies: BodyReader,
    /// Messages whose answers are not sent to their end yet.
    answering: TaskTracker,
}

impl<C: ServerRole> McpEndpoint<C> {
    pub fn new(dispatcher: Arc<Dispatcher<C>>) -> Self {
        // The router has checked the host and the origin, for all its paths.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_sse_retry(None)
            .with_json_response(true)
            .with_max_request_body_bytes(usize::MAX);
        let (sessions, answering, shared) =
            (Arc::new(HttpSessions::new()), TaskTracker::new(), Arc::clone(&dispatcher));
        answering.close();
        // A handler per session, so that each has its own log level.
        let handler = move || Ok(Handler::new(Arc::clone(&shared), None));
        let service = StreamableHttpService::new(handler, Arc::clone(&sessions), config);
        Self { dispatcher, service, sessions, bodies: BodyReader::new(), answering }
    }

    /// Waits until no call is running and every answer is out.
    pub async fn answered(&self) {
        self.dispatcher.drained().await;
        self.answering.wait().await;
    }

    /// Ends every session and stream.
    pub fn close(&self) {
        self.service.config.cancellation_token.cancel();
    }

    pub async fn answer(State(endpoint): State<Arc<Self>>, request: Request) -> Response {
        endpoint.dispatcher.touch();
        let (mut parts, body) = request.into_parts();
        let subject = parts.extensions.get::<User>().map(|user| user.subject.clone());
        let subject = subject.as_deref();
        // Somebody else's session looks like one that does not exist.
        if session_id(&parts.headers).is_some_and(|id| !endpoint.sessions.is_owned_by(id, subject)) {
            return refuse(StatusCode::NOT_FOUND, "Session not found. Initialize a new one.");
        }
        if parts.method != Method::POST {
            let closes = parts.method == Method::DELETE;
            let response = endpoint.service.handle(Request::from_parts(parts, Body::empty())).await.into_response();
            // The session is gone by now, and the Python SDK logs rmcp's 202 as a failure.
            if closes && response.status() == StatusCode::ACCEPTED {
                return StatusCode::NO_CONTENT.into_response();
            }
            return response;
        }
        let answering = endpoint.answering.token();
        let (body, room) = match endpoint.bodies.read(body).await {
            Ok(read) => read,
            Err(error) => return error.into_response(),
        };
        // The handler gets these parts, so the room lasts as long as the call, even if its client has left.
        parts.extensions.insert(room);
        let responder = Arc::clone(&endpoint);
        let response = match message::open(&body) {
            Ok(Envelope::One(bytes)) => responder.answer_single(parts.clone(), message::parse(bytes)).boxed(),
            Ok(Envelope::Batch(items)) => {
                responder.answer_batch(parts.clone(), items.into_iter().map(message::parse).collect()).boxed()
            }
            Err(refusal) => responder.answer_message(parts.clone(), Err(refusal)).boxed(),
        };
        drop(body);
        let response = events::keep_alive_until(response).await;
        if let Some(id) = session_id(response.headers()) {
            endpoint.sessions.opened(id, subject).await;
        }
        if !events::is_stream(&response) {
            return response;
        }
        // The stream owns `answering`, so the request counts as unanswered until its last event has been sent.
        let hold_until_sent = move |event| {
            let _held = &answering;
            event
        };
        response.map(|body| Body::from_stream(body.into_data_stream().map(hold_until_sent)))
    }

    /// A message on its own can be answered with a challenge, so that the client asks for the scope that it lacks.
    async fn answer_single(self: Arc<Self>, parts: Parts, message: ParsedMessage) -> Response {
        if let Ok(JsonRpcMessage::Request(request)) = &message
            && let ClientRequest::CallToolRequest(call) = &request.request
            && let Some(tool) = self.dispatcher.tool(&call.params.name)
            && let Some(scope) = tool.missing_scope(parts.extensions.get())
        {
            // The authentication layer knows the rest of the challenge, and writes it.
            return (StatusCode::FORBIDDEN, Extension(AuthError::MissingScope(scope.to_owned()))).into_response();
        }
        self.answer_message(parts, message).await
    }

    async fn answer_message(self: Arc<Self>, mut parts: Parts, message: ParsedMessage) -> Response {
        let mut message = match message {
            Ok(message) => message,
            Err(refusal) => return (StatusCode::BAD_REQUEST, Json(refusal)).into_response(),
        };
        if let JsonRpcMessage::Request(request) = &mut message
            && let ClientRequest::CallToolRequest(call) = &mut request.request
        {
            parts.extensions.insert(ParsedArguments::new(call.params.arguments.take()));
        }
        let body = Body::from(serde_json::to_vec(&message).unwrap_or_default());
        drop(message);
        self.service.handle(Request::from_parts(parts, body)).await.into_response()
    }

    /// Revision 2025-03-26 has batches. All their answers go out as the events of one stream.
    async fn answer_batch(self: Arc<Self>, parts: Parts, batch: Vec<ParsedMessage>) -> Response {
        if session_id(&parts.headers).is_none() {
            return refuse(StatusCode::BAD_REQUEST, "A batch needs a session. Send initialize on its own first.");
        }
        let answer = move |message| Arc::clone(&self).answer_message(parts.clone(), message);
        let mut responses = stream::iter(batch).then(answer).boxed();
        while let Some(first) = responses.next().await {
            if events::has_messages(&first) {
                let streams = stream::iter([first]).chain(responses).map(events::events_of);
                return events::stream_response(streams.flatten_unordered(MAX_BATCH_REQUESTS_AT_ONCE));
            } else if first.status() != StatusCode::ACCEPTED {
                return first;
            }
        }
        StatusCode::ACCEPTED.into_response()
    }
}

fn session_id(headers: &HeaderMap) -> Option<&str> {
    headers.get("mcp-session-id").map(|id| id.to_str().unwrap_or_default())
}

fn refuse(status: StatusCode, problem: &str) -> Response {
    (status, Json(message::refusal(None, ErrorCode::INVALID_REQUEST, problem))).into_response()
}
