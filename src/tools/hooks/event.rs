//! One report from a hook. `cli/install/hooks.rs` says which of the client's fields goes into each argument.

use std::time::Duration;

use serde_json::Value;

use crate::{dispatch::JsonObject, text::escape::truncate_chars};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Prompt,
    SubagentStart,
    /// A call is about to run, unless it is refused.
    Before,
    /// The person is asked to approve a call.
    Asking,
    /// A call has run, or failed.
    After,
    /// The model's calls are over for now, also those of which nothing more was heard.
    Pause,
    Other,
}

/// What a client does not tell is empty.
#[derive(Debug)]
pub struct Event {
    pub moment: Moment,
    /// The client's id for the call.
    pub id: String,
    arguments: JsonObject,
}

impl Event {
    pub fn of(arguments: JsonObject) -> Self {
        let mut event = Self { moment: Moment::Other, id: String::new(), arguments };
        event.id = event.text("id").to_owned();
        event.moment = match event.name() {
            "UserPromptSubmit" => Moment::Prompt,
            "SubagentStart" => Moment::SubagentStart,
            "PreToolUse" => Moment::Before,
            "PermissionRequest" => Moment::Asking,
            "PostToolUse" | "PostToolUseFailure" => Moment::After,
            "PostToolBatch" | "Stop" | "SubagentStop" | "Interrupt" => Moment::Pause,
            _ => Moment::Other,
        };
        event
    }

    /// The client's name for it.
    pub fn name(&self) -> &str {
        self.text("event")
    }

    pub fn text(&self, argument: &str) -> &str {
        self.arguments.get(argument).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn tool_name(&self) -> String {
        truncate_chars(self.text("tool"), 40)
    }

    /// Whether the client's own tools are on.
    pub fn keeps_tools(&self) -> bool {
        self.text("keeps_tools") == "true"
    }

    /// Whether the call names the files that it changes. Any other is a command.
    pub fn is_edit(&self) -> bool {
        !self.text("file_path").is_empty() || !self.text("patch").is_empty()
    }

    /// How long the call ran, without the wait for its approval.
    pub fn duration(&self) -> Option<Duration> {
        self.text("duration_ms").parse().ok().map(Duration::from_millis)
    }

    pub fn was_interrupted(&self) -> bool {
        self.text("interrupted") == "true"
    }

    /// A command's exit code, if the client tells it, and its output.
    pub fn outcome(&self) -> (Option<i32>, &str) {
        let output = self.text("output");
        match self.name() {
            "PostToolUseFailure" => {
                let (first, rest) = output.split_once('\n').unwrap_or((output, ""));
                match first.strip_prefix("Exit code ").and_then(|code| code.parse().ok()) {
                    Some(code) => (Some(code), rest),
                    None => (None, output),
                }
            }
            // Claude Code reports failures apart, and then says how to read a code such as grep's 1. Codex does neither.
            _ if self.duration().is_some() && self.text("exit_remark").is_empty() => (Some(0), output),
            _ => (None, output),
        }
    }
}
