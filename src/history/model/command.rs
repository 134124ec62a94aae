//! A command or a job, whether or not it changed anything. It is stored: fields keep their names, and a new one needs
//! a default.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::defaults::is_default;
use crate::writers::CallInfo;

/// How much of a command's output is kept.
pub const MAX_OUTPUT_TAIL_BYTES: usize = 2000;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandRecord {
    /// Its subject is the command.
    pub call: CallInfo,
    /// Milliseconds since 1970.
    pub started_ms: i64,
    /// The serial of the newest change when it started.
    pub after_serial: u64,
    pub ending: CommandEnding,
    /// The job that it has become.
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub duration_ms: u64,
    /// Masked by whoever records it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_tail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CommandEnding {
    Running,
    Exited,
    TimedOut,
    Cancelled,
    /// Its server was killed, or could not watch it.
    #[serde(other)]
    Interrupted,
}

impl CommandRecord {
    pub fn started(&self) -> Timestamp {
        Timestamp::from_millisecond(self.started_ms).unwrap_or_default()
    }

    pub fn is_running(&self) -> bool {
        self.ending == CommandEnding::Running
    }
}
