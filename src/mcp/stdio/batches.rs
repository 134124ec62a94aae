//! JSON-RPC batches, which revision 2025-03-26 has: the answers to one array go back as one array.

use rmcp::model::{ErrorCode, RequestId};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::{limits::MAX_MESSAGE_BYTES, mcp::message};

pub type BatchAnswer = Vec<Box<RawValue>>;

#[derive(Debug, Default)]
pub struct PendingBatches(Vec<PendingBatch>);

#[derive(Debug, Default)]
pub struct PendingBatch {
    pub awaited: Vec<RequestId>,
    answers: BatchAnswer,
    bytes: usize,
}

impl PendingBatch {
    /// Keeps `answer` for the batch's one message or, once that is full, an error in its place.
    pub fn add_answer(&mut self, id: Option<&RequestId>, answer: &impl Serialize) {
        let fitting = to_raw_value(answer).ok().filter(|answer| self.bytes + answer.get().len() <= MAX_MESSAGE_BYTES);
        self.bytes += fitting.as_ref().map_or(0, |answer| answer.get().len());
        self.answers.extend(fitting.or_else(|| {
            let limit = MAX_MESSAGE_BYTES >> 20;
            let problem = format!("The request ran, but its batch's answers are over {limit} MiB. Send it on its own.");
            let id = id.map(|id| serde_json::json!(id));
            to_raw_value(&message::refusal(id, ErrorCode::INVALID_REQUEST, &problem)).ok()
        }));
    }
}

impl PendingBatches {
    /// Returns the batch's answer, if nothing in it needs waiting for.
    pub fn open(&mut self, batch: PendingBatch) -> Option<BatchAnswer> {
        self.0.push(batch);
        self.close_if_complete(self.0.len() - 1)
    }

    pub fn awaits(&self, id: &RequestId) -> bool {
        self.0.iter().any(|batch| batch.awaited.contains(id))
    }

    /// Notes that `id` was answered, or cancelled. Returns the batch's answer if that completes it.
    pub fn stop_awaiting(&mut self, id: &RequestId, answer: Option<&impl Serialize>) -> Option<BatchAnswer> {
        let index = self.0.iter().position(|batch| batch.awaited.contains(id))?;
        self.0[index].awaited.retain(|each| each != id);
        if let Some(answer) = answer {
            self.0[index].add_answer(Some(id), answer);
        }
        self.close_if_complete(index)
    }

    fn close_if_complete(&mut self, index: usize) -> Option<BatchAnswer> {
        if !self.0[index].awaited.is_empty() {
            return None;
        }
        let answers = self.0.remove(index).answers;
        if answers.is_empty() { None } else { Some(answers) }
    }
}
