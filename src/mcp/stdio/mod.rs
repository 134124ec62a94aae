//! MCP on stdin and stdout. rmcp's own transport drops the lines it cannot parse; this one answers them all.

mod batches;
mod lines;
mod streams;

use std::{
    collections::{HashMap, VecDeque},
    io,
    sync::Arc,
    time::Duration,
};

use batches::{PendingBatch, PendingBatches};
use futures_util::future::Either;
use lines::{InputLine, LineReader};
use rmcp::{
    RoleServer,
    model::{ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::Transport,
};
use serde::Serialize;
use serde_json::Value;
use tokio::{io::AsyncWriteExt, sync::Mutex, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    handler::Handler,
    message::{self, Envelope},
};
use crate::dispatch::{Backlog, Dispatcher, ServerRole};

/// Clients send SIGTERM two seconds after they close our input, so these two together stay under that.
const FINISH_TIMEOUT: Duration = Duration::from_millis(700);
const CANCELLED_ANSWERS_TIMEOUT: Duration = Duration::from_millis(900);

const USUAL_LINE_BYTES: usize = 16 * 1024;

/// Input is not read while this much of it is unanswered, or this much output is unread.
const MAX_PENDING_BYTES: usize = 64 << 20;
/// What even the shortest request costs while it waits.
const MIN_REQUEST_BYTES: usize = 8 << 10;

pub async fn serve<C: ServerRole>(dispatcher: Arc<Dispatcher<C>>, stop: impl Future<Output = ()>) {
    let (input, output, _restore) = streams::open();
    let (client_left, cancel) = (CancellationToken::new(), CancellationToken::new());
    let backlog = Arc::<Backlog>::default();
    let transport = StdioTransport {
        dispatcher: Arc::clone(&dispatcher),
        lines: LineReader::new(input),
        received: VecDeque::new(),
        in_flight: HashMap::new(),
        in_flight_bytes: 0,
        backlog: Arc::clone(&backlog),
        batches: PendingBatches::default(),
        output: Arc::new(Mutex::new(output)),
        own_answers: TaskTracker::new(),
        client_left: client_left.clone(),
    };
    let handler = Handler::new(Arc::clone(&dispatcher), Some(backlog));
    let service = rmcp::service::serve_directly_with_ct(handler, transport, None, cancel.clone());
    let mut answered = tokio::spawn(service.waiting());
    tokio::select! {
        () = client_left.cancelled() => {
            let _ = timeout(FINISH_TIMEOUT, &mut answered).await;
        }
        () = stop => {
            let _ = timeout(dispatcher.context.drain_grace(), dispatcher.drained()).await;
        }
    }
    cancel.cancel();
    let last_answers = async {
        if !answered.is_finished() {
            let _ = timeout(CANCELLED_ANSWERS_TIMEOUT, answered).await;
        }
    };
    tokio::join!(last_answers, dispatcher.context.shut_down());
}

struct StdioTransport<C> {
    dispatcher: Arc<Dispatcher<C>>,
    lines: LineReader,
    received: VecDeque<ClientJsonRpcMessage>,
    /// The size of each request that is neither answered nor cancelled.
    in_flight: HashMap<RequestId, usize>,
    in_flight_bytes: usize,
    backlog: Arc<Backlog>,
    batches: PendingBatches,
    output: Arc<Mutex<streams::OutputStream>>,
    own_answers: TaskTracker,
    client_left: CancellationToken,
}

impl<C: ServerRole> StdioTransport<C> {
    fn write<M: Serialize>(&self, message: Option<M>) -> impl Future<Output = io::Result<()>> + Send + use<C, M> {
        let line = message.map(|message| {
            let mut line = Vec::with_capacity(USUAL_LINE_BYTES);
            serde_json::to_writer(&mut line, &message)?;
            line.push(b'\n');
            if !self.backlog.is_empty() {
                line.shrink_to_fit();
            }
            serde_json::Result::Ok((self.backlog.add(line.capacity()), line))
        });
        let (output, client_left) = (Arc::clone(&self.output), self.client_left.clone());
        async move {
            let Some((_unread, line)) = line.transpose()? else { return Ok(()) };
            let mut output = output.lock().await;
            output.write_all(&line).await.inspect_err(|_| client_left.cancel())?;
            output.flush().await
        }
    }

    /// Sends an answer that rmcp knows nothing of.
    fn answer(&self, answer: Option<impl Serialize + 'static>) {
        if answer.is_some() {
            self.own_answers.spawn(self.write(answer));
        }
    }

    fn accept(&mut self, line: &[u8]) {
        match message::open(line) {
            Ok(Envelope::One(bytes)) => {
                let refusal = self.enqueue(bytes).err();
                self.answer(refusal);
            }
            Ok(Envelope::Batch(items)) => {
                let mut batch = PendingBatch::default();
                for bytes in items {
                    match self.enqueue(bytes) {
                        Ok(id) => batch.awaited.extend(id),
                        Err(refusal) => batch.add_answer(None, &refusal),
                    }
                }
                let answer = self.batches.open(batch);
                self.answer(answer);
            }
            Err(refusal) => self.answer(Some(refusal)),
        }
    }

    /// Queues one message for rmcp. Returns its id if it is a request, or else the refusal to answer it with.
    fn enqueue(&mut self, bytes: &[u8]) -> Result<Option<RequestId>, Box<Value>> {
        let message = message::parse(bytes)?;
        let id = if let JsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        if let Some(id) = &id {
            if self.in_flight.contains_key(id) {
                return Err(Box::new(serde_json::json!(message::repeated_id(id.clone()))));
            }
            let size = bytes.len().max(MIN_REQUEST_BYTES);
            self.in_flight.insert(id.clone(), size);
            self.in_flight_bytes += size;
        }
        self.received.push_back(message);
        Ok(id)
    }

    fn forget(&mut self, id: &RequestId) {
        self.in_flight_bytes -= self.in_flight.remove(id).unwrap_or(0);
    }
}

impl<C: ServerRole> Transport<RoleServer> for StdioTransport<C> {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let id = message::answered_id(&message);
        if let Some(id) = id {
            self.forget(id);
        }
        match id.filter(|id| self.batches.awaits(id)) {
            Some(id) => {
                let answer = self.batches.stop_awaiting(id, Some(&message));
                Either::Left(self.write(answer))
            }
            None => Either::Right(self.write(Some(message))),
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while self.received.is_empty() {
            if self.in_flight_bytes >= MAX_PENDING_BYTES {
                // rmcp drops this future to send an answer, and then asks again.
                return std::future::pending().await;
            }
            self.backlog.wait_until_below(MAX_PENDING_BYTES).await;
            match self.lines.next().await {
                Some(InputLine::Whole(line)) => self.accept(&line),
                Some(InputLine::TooLong(id)) => self.answer(Some(message::too_long(id))),
                None => {
                    self.client_left.cancel();
                    return None;
                }
            }
        }
        self.dispatcher.touch();
        let message = self.received.pop_front();
        if let Some(JsonRpcMessage::Notification(outer)) = &message
            && let ClientNotification::CancelledNotification(cancelled) = &outer.notification
            && let Some(id) = &cancelled.params.request_id
        {
            self.forget(id);
            let answer = self.batches.stop_awaiting(id, None::<&Value>);
            self.answer(answer);
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.own_answers.close();
        self.own_answers.wait().await;
        Ok(())
    }
}
