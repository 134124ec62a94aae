//! The fleet's end of the conversation with one sandbox's server, in the revision that needs no handshake.
//!
//! The server may be older than this link, and whatever runs in its container may be hostile. So ids never repeat,
//! anything unexpected is ignored, and nothing that arrives is kept without a bound.

mod inbox;

use std::{sync::Arc, time::Duration};

use inbox::{Inbox, take};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    sync::{
        OwnedSemaphorePermit, Semaphore,
        mpsc::{UnboundedSender, unbounded_channel},
    },
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::engine::ServerStreams;
use crate::{
    dispatch::{Asking, Caller, ImageBlock, JsonObject, MAX_ANSWER_WAIT, MAX_QUESTIONS, RELAYED, Reply},
    limits::MAX_MESSAGE_BYTES,
    mcp::{self, ACTIVITY_METHOD, ANSWER_WAIT_META, EXIT_CODE_META},
    text::escape::truncate_chars,
};

/// A working server reports on each call every second.
const MAX_SILENCE: Duration = Duration::from_secs(60);
/// Of requests that the server has not read yet. Each also counts for the cancellation that may follow it.
const MAX_QUEUED_BYTES: usize = MAX_MESSAGE_BYTES;
const CANCELLATION_BYTES: usize = 256;

/// Spoils whatever line an earlier fleet left unfinished, even one that lacks only its end.
const FRESH_LINE: &[u8] = b"#\n";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SandboxLinkError {
    #[error("the connection to its server ended")]
    Closed,
    #[error("its server has not answered for {} s", MAX_SILENCE.as_secs())]
    Silent,
    #[error("its server has not read the earlier calls yet, and {} MiB is the most that may wait", MAX_QUEUED_BYTES >> 20)]
    QueueFull,
    #[error("the call was cancelled")]
    Cancelled,
    #[error("its server refused the call: {0}")]
    Refused(String),
}

/// A sandbox's own word on what it is doing.
#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct SandboxActivity {
    /// Whether a job is running.
    pub busy: bool,
    /// The server's release. One from before the guard does not say.
    pub version: Option<String>,
    /// Since any replica last used it. Only a pod's gateway tells this, and the memory.
    pub idle_ms: Option<u64>,
    pub memory_bytes: Option<u64>,
}

pub struct ForwardedReply {
    pub reply: Reply,
    pub exit_code: Option<i32>,
}

/// A line for the server, and its share of the queue.
type QueuedLine = (Vec<u8>, Option<OwnedSemaphorePermit>);

pub struct SandboxLink {
    /// One task writes, so a call that is given up never leaves half a line.
    outgoing: UnboundedSender<QueuedLine>,
    queue_room: Arc<Semaphore>,
    inbox: Arc<Inbox>,
    _task: AbortOnDropHandle<()>,
}

/// Cancels a request that is dropped before its answer.
struct PendingRequest<'a> {
    link: &'a SandboxLink,
    id: String,
}

impl SandboxLink {
    pub fn new(ServerStreams { mut input, output }: ServerStreams) -> Self {
        let (outgoing, mut lines) = unbounded_channel::<QueuedLine>();
        let _ = outgoing.send((FRESH_LINE.to_vec(), None));
        let inbox = Arc::<Inbox>::default();
        let write = async move {
            while let Some((line, _room)) = lines.recv().await {
                // Whatever breaks the input ends the output too, after the server's last output.
                let _ = input.write_all(&line).await;
                let _ = input.flush().await;
            }
        };
        let reader = Arc::clone(&inbox);
        let task = tokio::spawn(async move {
            let _closes = reader.closed.clone().drop_guard();
            tokio::select! {
                () = write => {}
                () = reader.read(output) => {}
            }
        });
        Self {
            outgoing,
            queue_room: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)),
            inbox,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// Fires when the connection ends, or the link is dropped.
    pub fn closed(&self) -> &CancellationToken {
        &self.inbox.closed
    }

    /// The end of what the container wrote to stderr, on one line.
    pub fn stderr_tail(&self) -> String {
        self.inbox.stderr_tail()
    }

    /// Any answer shows that the server is up.
    pub async fn activity(&self) -> Result<SandboxActivity, SandboxLinkError> {
        match self.request(ACTIVITY_METHOD, json!({}), &Caller::default()).await {
            Ok(activity) => Ok(serde_json::from_value(activity).unwrap_or_default()),
            Err(SandboxLinkError::Refused(_)) => Ok(SandboxActivity::default()),
            Err(error) => Err(error),
        }
    }

    /// Counts as use of the sandbox, for every replica.
    pub async fn ping(&self, caller: &Caller) {
        let _ = self.request("ping", json!({}), caller).await;
    }

    pub async fn call(
        &self,
        tool: &str,
        arguments: JsonObject,
        caller: &Caller,
    ) -> Result<ForwardedReply, SandboxLinkError> {
        let mut params = Value::from_iter([("name", Value::from(tool)), ("arguments", arguments.into())]);
        if let Some(answers) = &caller.answers {
            params["requestState"] = answers.state.trim_start_matches(RELAYED).into();
            params["inputResponses"] = Value::from_iter(answers.accepted.iter().map(|at| (at.to_string(), mcp::yes())));
        }
        let mut result = self.request("tools/call", params, caller).await?;
        let record = match take(&mut result, "structuredContent") {
            Value::Object(record) => Some(record),
            _ => None,
        };
        let mut reply = Reply { record, is_error: result["isError"] == true, ..Reply::default() };
        if caller.can_ask {
            reply.asking = asking(&result);
        }
        for block in take(&mut result, "content").as_array_mut().into_iter().flatten() {
            reply.text.push_str(block["text"].as_str().unwrap_or_default());
            if let (Value::String(base64), Value::String(mime_type)) = (take(block, "data"), take(block, "mimeType")) {
                reply.images.push(ImageBlock { base64, mime_type });
            }
        }
        let exit_code = result["_meta"][EXIT_CODE_META].as_i64().and_then(|code| code.try_into().ok());
        Ok(ForwardedReply { reply, exit_code })
    }

    async fn request(&self, method: &str, mut params: Value, caller: &Caller) -> Result<Value, SandboxLinkError> {
        let id = format!("{:032x}", fastrand::u128(..));
        let capabilities = if caller.can_ask { json!({"elicitation": {"form": {}}}) } else { json!({}) };
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": capabilities,
            "progressToken": id,
        });
        let line = to_line(json!({"jsonrpc": "2.0", "id": id, "method": method}), params);
        let share = (line.len() + CANCELLATION_BYTES).min(MAX_QUEUED_BYTES) as u32;
        let room =
            Arc::clone(&self.queue_room).try_acquire_many_owned(share).map_err(|_| SandboxLinkError::QueueFull)?;
        let (mut answered, mut reports) = self.inbox.expect(id.clone());
        let _pending = PendingRequest { link: self, id };
        let _ = self.outgoing.send((line, Some(room)));
        loop {
            tokio::select! {
                biased;
                answer = &mut answered => {
                    let mut answer = answer.map_err(|_| SandboxLinkError::Closed)?;
                    return match answer["error"]["message"].as_str() {
                        Some(problem) => Err(SandboxLinkError::Refused(problem.to_owned())),
                        None => Ok(take(&mut answer, "result")),
                    };
                }
                () = self.closed().cancelled() => return Err(SandboxLinkError::Closed),
                () = caller.cancel.cancelled() => return Err(SandboxLinkError::Cancelled),
                report = timeout(MAX_SILENCE, reports.recv()) => {
                    let report = report.map_err(|_| SandboxLinkError::Silent)?.unwrap_or_default();
                    if let (Some(latest), Value::String(message)) = (&caller.progress, report) {
                        *latest.lock() = message;
                    }
                }
            }
        }
    }
}

impl Drop for PendingRequest<'_> {
    fn drop(&mut self) {
        if self.link.inbox.forget(&self.id) {
            let cancellation = json!({"jsonrpc": "2.0", "method": "notifications/cancelled"});
            let _ = self.link.outgoing.send((to_line(cancellation, json!({"requestId": self.id})), None));
        }
    }
}

/// The questions of an `input_required`. Only their texts are passed on, so a sandbox can ask for nothing but a yes.
fn asking(result: &Value) -> Option<Asking> {
    const MAX_QUESTION_CHARS: usize = 16 << 10;
    let state = format!("{RELAYED}{}", truncate_chars(result["requestState"].as_str()?, 100));
    let text = |at: usize| result["inputRequests"][at.to_string()]["params"]["message"].as_str();
    let texts = (0..MAX_QUESTIONS).map_while(text).map(|text| truncate_chars(text, MAX_QUESTION_CHARS)).collect();
    let wait = Duration::try_from_secs_f64(result["_meta"][ANSWER_WAIT_META].as_f64()?).ok()?;
    Some(Asking { state, texts, wait: wait.min(MAX_ANSWER_WAIT) })
}

/// `params` is moved in, where `json!` would copy it.
fn to_line(mut message: Value, params: Value) -> Vec<u8> {
    message["params"] = params;
    let mut line = serde_json::to_vec(&message).unwrap_or_default();
    line.push(b'\n');
    line
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;
    use parking_lot::Mutex;
    use tokio::io::{AsyncBufReadExt, BufReader, DuplexStream, Lines};

    use super::*;
    use crate::fleet::engine::ServerOutput;

    struct Server {
        requests: Lines<BufReader<DuplexStream>>,
        output: UnboundedSender<ServerOutput>,
    }

    impl Server {
        async fn linked() -> (SandboxLink, Self) {
            let ((input, requests), (output, mut written)) = (tokio::io::duplex(64 * 1024), unbounded_channel());
            let written = futures_util::stream::poll_fn(move |context| written.poll_recv(context)).boxed();
            let link = SandboxLink::new(ServerStreams { input: Box::pin(input), output: written });
            let mut requests = BufReader::new(requests).lines();
            assert_eq!(requests.next_line().await.unwrap().unwrap(), "#");
            (link, Self { requests, output })
        }

        async fn hear(&mut self) -> Value {
            serde_json::from_str(&self.requests.next_line().await.unwrap().unwrap()).unwrap()
        }

        fn say(&self, text: &str) {
            text.as_bytes().chunks(7).for_each(|piece| drop(self.output.send(ServerOutput::Stdout(piece.to_vec()))));
        }
    }

    #[tokio::test]
    async fn answers_find_their_calls_among_stale_and_broken_lines() {
        let (link, mut server) = Server::linked().await;
        let caller = Caller::default();
        let serve = async {
            let requests = [server.hear().await, server.hear().await];
            server.say("ent\":[]}}\n{\"id\":\"old\",\"result\":{}}\n[1]\n{\"params\":3}\n");
            for request in requests.iter().rev() {
                let blocks = json!([7, {"data": "AA==", "mimeType": "image/png"}, {"text": request["params"]["name"]}]);
                server.say(&format!("{}\n", json!({"id": request["id"], "result": {"content": blocks}})));
            }
        };
        let (a, b, ()) =
            tokio::join!(link.call("a", JsonObject::new(), &caller), link.call("b", JsonObject::new(), &caller), serve);
        let (a, b) = (a.unwrap().reply, b.unwrap().reply);
        assert_eq!((&*a.text, &*b.text, &*a.images[0].mime_type), ("a", "b", "image/png"));
    }

    #[tokio::test]
    async fn progress_comes_out_and_cancellation_goes_in() {
        let (link, mut server) = Server::linked().await;
        let latest = Arc::<Mutex<String>>::default();
        let caller = Caller { progress: Some(Arc::clone(&latest)), ..Caller::default() };
        let serve = async {
            let id = server.hear().await["id"].take();
            server.say(&format!("{}\n", json!({"params": {"progressToken": id, "message": "half way"}})));
            while *latest.lock() != "half way" {
                tokio::task::yield_now().await;
            }
            caller.cancel.cancel();
            assert_eq!(server.hear().await["params"]["requestId"], id);
        };
        assert_eq!(
            tokio::join!(link.call("a", JsonObject::new(), &caller), serve).0.err(),
            Some(SandboxLinkError::Cancelled)
        );
    }

    #[tokio::test]
    async fn requests_to_a_server_that_does_not_read_queue_only_up_to_the_limit() {
        let (link, mut server) = Server::linked().await;
        let given_up = Caller::default();
        given_up.cancel.cancel();
        let third = || JsonObject::from_iter([("content".to_owned(), "x".repeat(MAX_QUEUED_BYTES / 3).into())]);
        for outcome in [SandboxLinkError::Cancelled, SandboxLinkError::Cancelled, SandboxLinkError::QueueFull] {
            assert_eq!(link.call("a", third(), &given_up).await.err(), Some(outcome));
        }
        assert_eq!(server.hear().await["method"], "tools/call");
        assert_eq!(server.hear().await["method"], "notifications/cancelled");
        assert_eq!(link.call("a", third(), &given_up).await.err(), Some(SandboxLinkError::Cancelled));
    }

    #[tokio::test]
    async fn a_server_that_ends_fails_its_calls_and_leaves_stderr_tail() {
        let (link, server) = Server::linked().await;
        drop(server.output.send(ServerOutput::Stderr(b"no such\nfile\n".to_vec())));
        drop(server);
        assert_eq!(link.activity().await, Err(SandboxLinkError::Closed));
        assert_eq!(link.stderr_tail(), "no such file");
    }
}
