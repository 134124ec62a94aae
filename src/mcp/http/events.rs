//! Responses as server-sent events.

use std::time::Duration;

use axum::{
    body::{Body, Bytes},
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::{
    Stream, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use tokio::time::timeout;

const EVENT_STREAM: &str = "text/event-stream";
/// Proxies and load balancers end a connection that is silent for 30 or 60 s.
const MAX_SILENCE: Duration = Duration::from_secs(10);

pub type EventBytes = Result<Bytes, axum::Error>;

pub fn is_stream(response: &Response) -> bool {
    has_type(response, EVENT_STREAM)
}

/// Whether `response` carries JSON-RPC, and is not a bare status.
pub fn has_messages(response: &Response) -> bool {
    is_stream(response) || has_type(response, "application/json")
}

fn has_type(response: &Response, kind: &str) -> bool {
    response.headers().get(header::CONTENT_TYPE).is_some_and(|value| value == kind)
}

/// The messages of `response` as whole events, so that those of several responses can be mixed.
pub fn events_of(response: Response) -> BoxStream<'static, EventBytes> {
    if is_stream(&response) {
        return response.into_body().into_data_stream().boxed();
    }
    if !has_messages(&response) {
        return stream::empty().boxed();
    }
    let json = axum::body::to_bytes(response.into_body(), usize::MAX);
    stream::once(async { Ok([b"data: ", &*json.await?, b"\n\n"].concat().into()) }).boxed()
}

pub fn stream_response(events: impl Stream<Item = EventBytes> + Send + 'static) -> Response {
    let headers = [("content-type", EVENT_STREAM), ("cache-control", "no-cache"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(events)).into_response()
}

/// The response itself if it comes soon. Otherwise a stream, with comments until the response's messages follow.
pub async fn keep_alive_until(mut response: BoxFuture<'static, Response>) -> Response {
    if let Ok(response) = timeout(MAX_SILENCE, &mut response).await {
        return response;
    }
    let comment = || stream::iter([Ok(Bytes::from_static(b":\n\n"))]).boxed();
    let later = stream::unfold(Some(response), move |waiting| async move {
        let mut response = waiting?;
        Some(match timeout(MAX_SILENCE, &mut response).await {
            Ok(response) => (events_of(response), None),
            Err(_) => (comment(), Some(response)),
        })
    });
    stream_response(comment().chain(later.flatten()))
}
