//! What a call puts to the person, where the client can ask them.
//!
//! The tool has done its work by then. Its result waits here, and the client gets it when it calls again with the
//! answers. So nothing runs twice, nothing happens without a yes, and a fleet passes both on as they are.

use std::{
    collections::{HashSet, VecDeque},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Call, Reply};
use crate::error::{Failure, Result};

/// Of one call. Its others are only notes.
pub const MAX_QUESTIONS: usize = 4;

/// However long a call may take, the person may be away.
pub const MAX_ANSWER_WAIT: Duration = Duration::from_secs(120);
const MIN_ANSWER_WAIT: Duration = Duration::from_secs(1);

/// Begins the state of a question that a sandbox asks. The fleet passes its answers on.
pub const RELAYED: &str = "sandbox:";

const MAX_WAITING_RESULTS: usize = 64;
const MAX_REMEMBERED_SUBJECTS: usize = 1024;

/// To be answered with yes or no.
pub struct Question {
    /// A server asks about each subject once, unless the answer was yes.
    pub subject: String,
    pub text: String,
    /// How long the call may take in all, the person's answer included.
    pub time_limit: Duration,
    /// Blocks. Gives the note for the agent.
    pub on_yes: Box<dyn FnOnce() -> Result<String> + Send>,
}

/// Stands in for a result until the person has answered.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Asking {
    /// Comes back with the answers.
    pub state: String,
    pub texts: Vec<String>,
    /// What is left of the call's time.
    pub wait: Duration,
}

#[derive(Debug, Clone, Default)]
pub struct Answers {
    pub state: String,
    /// The positions of the questions to which the person said yes.
    pub accepted: Vec<usize>,
}

struct WaitingResult {
    state: String,
    result: Result<Reply>,
    notes: Vec<String>,
    exit_code: Option<i32>,
    /// Each with the note that stands unless the answer is yes.
    questions: Vec<(Question, String)>,
}

#[derive(Default)]
pub(super) struct WaitingResults {
    results: Mutex<VecDeque<WaitingResult>>,
    asked: Mutex<HashSet<String>>,
}

impl WaitingResults {
    /// Keeps `result` if its call has something to ask, and gives the questions instead.
    pub fn ask<C: Send + Sync + 'static>(
        &self,
        call: &Call<C>,
        result: Result<Reply>,
        started: Instant,
    ) -> Result<Reply> {
        let (mut questions, mut wait) = (Vec::new(), MAX_ANSWER_WAIT);
        for (question, note) in call.take_questions() {
            // The client may give up at that very limit.
            wait = wait.min(question.time_limit.mul_f32(0.9).saturating_sub(started.elapsed()));
            let has_room = questions.len() < MAX_QUESTIONS && wait >= MIN_ANSWER_WAIT;
            if has_room && !call.caller().cancel.is_cancelled() && self.is_new(&question.subject) {
                questions.push((question, note));
            } else {
                call.note(note);
            }
        }
        let mut state = [0; 16];
        if questions.is_empty() || getrandom::fill(&mut state).is_err() {
            questions.into_iter().for_each(|(_, note)| call.note(note));
            return result;
        }
        let state = format!("{:032x}", u128::from_le_bytes(state));
        let texts = questions.iter().map(|(question, _)| question.text.clone()).collect();
        let asking = Asking { state: state.clone(), texts, wait };
        let (notes, exit_code) = (call.take_notes(), call.entry().exit_code);
        let mut results = self.results.lock();
        results.truncate(MAX_WAITING_RESULTS - 1);
        results.push_front(WaitingResult { state, result, notes, exit_code, questions });
        Ok(Reply { asking: Some(asking), ..Reply::default() })
    }

    fn is_new(&self, subject: &str) -> bool {
        let mut asked = self.asked.lock();
        if asked.len() >= MAX_REMEMBERED_SUBJECTS {
            asked.clear();
        }
        asked.insert(subject.to_owned())
    }

    /// Acts on `answers`, and gives the result that has waited for them.
    pub async fn resume<C: Send + Sync + 'static>(&self, call: &Call<C>, answers: &Answers) -> Result<Reply> {
        let waiting = {
            let mut results = self.results.lock();
            results.iter().position(|each| each.state == answers.state).and_then(|at| results.remove(at))
        };
        let Some(WaitingResult { result, notes, exit_code, questions, .. }) = waiting else {
            return Err(Failure::new(
                "The call has run, but its result is no longer kept, and the answer had no effect.",
            )
            .hint("Look at what it did before you call again."));
        };
        call.entry().exit_code = exit_code;
        notes.into_iter().for_each(|note| call.note(note));
        for (at, (Question { subject, on_yes, .. }, note)) in questions.into_iter().enumerate() {
            if !answers.accepted.contains(&at) {
                call.note(format!("{note}; the user was asked, and did not agree"));
                continue;
            }
            self.asked.lock().remove(&subject);
            match call.blocking(|_| on_yes()).await {
                Ok(done) => call.note(done),
                Err(failure) => {
                    call.note(format!("{note}; the user agreed, but: {}", failure.to_string().replace('\n', " ")))
                }
            }
        }
        result
    }
}
