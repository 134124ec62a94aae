//! The call behind a write. These types are stored as CBOR: fields keep their names, and a new one needs a default.

use serde::{Deserialize, Serialize};

use crate::text::escape::truncate_chars;

/// One call that may change files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallInfo {
    /// Tells this call from every other.
    pub token: u64,
    pub tool: String,
    pub subject: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<Undoes>,
    /// `None` for what the person asks at a terminal or on the review page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    /// What the person last asked of that agent, if its client tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<Prompt>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prompt {
    /// Tells it from another with the same words.
    pub id: String,
    /// Its start, masked.
    pub text: String,
}

impl Prompt {
    pub fn new(text: String) -> Self {
        Self { id: format!("prompt-{:08x}", fastrand::u32(..)), text }
    }
}

/// One connected client.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    pub id: String,
    /// What the client calls itself.
    pub client: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Undoes {
    pub change: String,
    /// False if it was limited to some paths, and others are still to be undone.
    pub whole: bool,
    /// The further changes that an undo of a run takes back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<String>,
    /// Whether it was asked for the whole, but had to leave some paths.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub left: bool,
}

impl CallInfo {
    /// `subject` is the call's command or path.
    pub fn new(tool: &str, subject: &str) -> Self {
        let (tool, subject) = (tool.to_owned(), truncate_chars(subject, 2000));
        Self { token: fastrand::u64(..), tool, subject, undoes: None, agent: None, prompt: None }
    }
}
