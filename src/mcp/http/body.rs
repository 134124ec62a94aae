//! Reads request bodies. Large ones take turns, so that many at once cannot use up the server's memory.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    body::{Body, Bytes, HttpBody, to_bytes},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use rmcp::model::ErrorCode;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::{dispatch::memory_budget, limits::MAX_MESSAGE_BYTES, mcp::message};

/// These never wait, so that a cancel always gets through.
const MAX_UNCOUNTED_BYTES: u64 = 64 << 10;
const ROOM_TIMEOUT: Duration = Duration::from_secs(60);
/// A client that stalls must give its room back.
const READ_TIMEOUT: Duration = Duration::from_secs(300);

pub struct BodyReader(Arc<Semaphore>);

/// A request's room, until its last clone is dropped.
#[derive(Clone)]
pub struct BodyRoom {
    _permit: Option<Arc<OwnedSemaphorePermit>>,
}

#[derive(Debug)]
pub enum BodyError {
    TooLong,
    TooSlow,
    NoRoom,
}

impl BodyReader {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(MAX_MESSAGE_BYTES.max(memory_budget() as usize / 4))))
    }

    pub async fn read(&self, body: Body) -> Result<(Bytes, BodyRoom), BodyError> {
        let (size, max_bytes) = (body.size_hint(), MAX_MESSAGE_BYTES as u64);
        if size.lower() > max_bytes {
            return Err(BodyError::TooLong);
        }
        let expected = size.upper().map_or(max_bytes, |upper| upper.min(max_bytes));
        let mut permit = None;
        if expected > MAX_UNCOUNTED_BYTES {
            let waited = timeout(ROOM_TIMEOUT, Arc::clone(&self.0).acquire_many_owned(expected as u32)).await;
            let Ok(Ok(room)) = waited else {
                discard(body).await;
                return Err(BodyError::NoRoom);
            };
            permit = Some(room);
        }
        let read = timeout(READ_TIMEOUT, to_bytes(body, MAX_MESSAGE_BYTES)).await.map_err(|_| BodyError::TooSlow)?;
        let bytes = read.map_err(|_| BodyError::TooLong)?;
        // A body without a length had room for the longest.
        let permit = permit.and_then(|mut permit| permit.split(bytes.len()));
        Ok((bytes, BodyRoom { _permit: permit.map(Arc::new) }))
    }
}

/// Most clients read no answer before they have sent all, and would see only a broken connection.
async fn discard(body: Body) {
    let mut chunks = body.into_data_stream();
    let _ = timeout(READ_TIMEOUT, async { while let Some(Ok(_)) = chunks.next().await {} }).await;
}

impl IntoResponse for BodyError {
    fn into_response(self) -> Response {
        let refusal = |problem| Json(message::refusal(None, ErrorCode::INVALID_REQUEST, problem));
        match self {
            Self::TooLong => (StatusCode::PAYLOAD_TOO_LARGE, Json(message::too_long(None))).into_response(),
            Self::TooSlow => {
                (StatusCode::REQUEST_TIMEOUT, refusal("The request took too long to arrive.")).into_response()
            }
            Self::NoRoom => {
                let refusal = refusal("Too many large requests are unanswered. Send it again when they are done.");
                (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "5")], refusal).into_response()
            }
        }
    }
}
