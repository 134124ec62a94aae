//! The person's latest prompt, which is taken for the cause of every call until the next.

use parking_lot::Mutex;

use super::event::Event;
use crate::{
    dispatch::loggable,
    text::escape::truncate_chars,
    tools::Call,
    writers::{Prompt, Writers},
};

const MAX_PROMPT_CHARS: usize = 300;

/// Claude Code submits the end of a background task as a prompt.
const NOT_THE_PERSONS: &str = "<task-notification>";

#[derive(Default)]
pub struct Prompts(Mutex<Source>);

#[derive(Default)]
enum Source {
    #[default]
    Unknown,
    /// With the session under which it is shared.
    Own(Prompt, Option<String>),
    /// Each of Codex's subagents has a server of its own, which hears nothing from the person.
    Session(String),
}

impl Prompts {
    /// It may block.
    pub fn current(&self, writers: &Writers) -> Option<Prompt> {
        match &*self.0.lock() {
            Source::Unknown => None,
            Source::Own(prompt, _) => Some(prompt.clone()),
            Source::Session(session) => writers.shared_prompt(session),
        }
    }

    pub(super) fn set(&self, call: &Call, event: &Event) {
        let (mut source, text, session) = (self.0.lock(), event.text("prompt").trim(), event.text("session"));
        if text.starts_with(NOT_THE_PERSONS) || matches!(*source, Source::Session(_)) {
            return;
        }
        let masked = loggable(text, &call.masker());
        let prompt = Prompt::new(truncate_chars(&masked, MAX_PROMPT_CHARS));
        if session.is_empty() {
            *source = Source::Own(prompt, None);
        } else {
            call.history().writers().share_prompt(session, &prompt);
            *source = Source::Own(prompt, Some(session.to_owned()));
        }
    }

    pub(super) fn follow(&self, event: &Event) {
        let mut source = self.0.lock();
        if matches!(*source, Source::Unknown) {
            *source = Source::Session(event.text("session").to_owned());
        }
    }

    pub fn shut_down(&self, writers: &Writers) {
        if let Source::Own(_, Some(session)) = &*self.0.lock() {
            writers.withdraw_prompt(session);
        }
    }
}
