//! One connected client, which history calls an agent.

use std::{any::Any, sync::OnceLock};

use jiff::Timestamp;

use crate::text::escape::truncate_chars;

const MAX_NAME_CHARS: usize = 60;

#[derive(Debug)]
pub struct Client {
    /// `agent-ID`.
    pub id: String,
    /// What it calls itself.
    pub name: String,
    pub connected: Timestamp,
    kept: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Client {
    pub fn new(name: &str, connected: Timestamp) -> Self {
        Self { connected, ..Self::with_number(name, fastrand::u32(..)) }
    }

    /// For a client without a session, which can be told only by its name and its `user`.
    pub fn without_session(name: &str, user: &str) -> Self {
        let digest = blake3::hash(format!("{name}\0{user}").as_bytes());
        Self::with_number(name, u32::from_le_bytes(std::array::from_fn(|at| digest.as_bytes()[at])))
    }

    fn with_number(name: &str, number: u32) -> Self {
        Self {
            id: format!("agent-{number:08x}"),
            name: truncate_chars(name, MAX_NAME_CHARS),
            connected: Timestamp::now(),
            kept: OnceLock::new(),
        }
    }

    /// Has `make` called once, and drops its result when the client has gone.
    pub fn keep_while_connected<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) {
        self.kept.get_or_init(|| Box::new(make()));
    }
}
