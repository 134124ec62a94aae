//! A change: who made it, and what it did.
//!
//! These types are stored as CBOR: fields and variants keep their names, and a new field needs a default.

use std::{fmt, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::{
    defaults::is_default,
    git::{GitDiff, GitSummary},
    moves::Move,
    summary::Summary,
};
use crate::{
    tree::{Diff, Hash},
    writers::{Agent, CallInfo},
};

/// What history calls the author of the person's `commit`, and of what its hooks write.
pub const COMMIT_TOOL: &str = "commit";
pub const HOOK_TOOL: &str = "commit hook";

/// How much of a change has been taken back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UndoState {
    Standing,
    PartlyUndone,
    Undone,
}

/// Why a change may hold more than its call did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Uncertainty {
    /// The server ended during the call, and the files were looked at only later.
    Interrupted,
    /// The call began before a scan had finished.
    Unscanned,
    /// History failed during the call. The change holds what a later scan found, which may be nothing.
    Unrecorded,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// `None` for what changed between calls.
    pub cause: Option<CallInfo>,
    #[serde(skip_serializing_if = "is_default")]
    pub uncertainty: Option<Uncertainty>,
    /// Other calls that were running, and may have had a part in it.
    #[serde(skip_serializing_if = "is_default")]
    pub alongside: Vec<CallInfo>,
    /// The jobs that were running, and whose writes are not known.
    #[serde(skip_serializing_if = "is_default")]
    pub jobs: Vec<String>,
    /// The job that the call's command has become.
    #[serde(skip_serializing_if = "is_default")]
    pub as_job: Option<String>,
}

impl Origin {
    pub fn of(cause: &CallInfo) -> Self {
        Self { cause: Some(cause.clone()), ..Self::default() }
    }

    pub fn agent(&self) -> Option<&Agent> {
        self.cause.as_ref()?.agent.as_ref()
    }

    /// Whether it was made from outside, or by an undo, a restore or a commit that the person asked for.
    pub fn is_by_person(&self) -> bool {
        match &self.cause {
            Some(cause) => ["undo", "restore", "review", COMMIT_TOOL].contains(&cause.tool.as_str()),
            None => self.jobs.is_empty(),
        }
    }

    /// Whether it is the person's `commit`.
    pub fn is_commit(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.tool == COMMIT_TOOL)
    }

    /// Whether it is an undo, a restore or a drop.
    pub fn is_revert(&self) -> bool {
        let tools = ["restore", "restore_state_snapshot", "review"];
        self.cause.as_ref().is_some_and(|cause| cause.undoes.is_some() || tools.contains(&cause.tool.as_str()))
    }

    pub fn is_by(&self, call: &CallInfo) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.token == call.token)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub id: String,
    /// Orders changes and snapshots among one another.
    pub serial: u64,
    pub time: UnixTime,
    pub origin: Origin,
    pub summary: Summary,
    /// The object that holds its [`Diff`]s, in path order.
    pub diffs: Hash,
    /// The object that holds its [`Move`]s.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moves: Option<Hash>,
    /// The object that holds its [`GitDiff`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub git: Option<Hash>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub git_summary: GitSummary,
    /// Of its command, if that ended by itself within the call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// How long its command ran. Zero for other calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duration_ms: u64,
    /// The path of a later call that wrote only where history keeps no copy, and so has no change of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub later_uncovered_write: Option<String>,
}

/// All that a change did.
#[derive(Debug, Default)]
pub struct ChangeSet {
    /// In path order.
    pub diffs: Vec<Diff>,
    pub moves: Vec<Move>,
    pub git: GitDiff,
}

impl ChangeSet {
    pub fn is_empty(&self) -> bool {
        self.diffs.is_empty() && self.moves.is_empty() && self.git.is_empty()
    }
}

/// Places in the list of changes, as serials. Zero is before the first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watermarks {
    /// The changes up to this one have been accepted.
    pub reviewed: u64,
    pub reviewed_at: Option<UnixTime>,
    /// The newest change of a call that was dropped to make room.
    pub dropped_through: u64,
    /// If a `commit` was the last to accept: its serial, and the `reviewed` and `reviewed_at` that its undo brings back.
    #[serde(skip_serializing_if = "is_default")]
    pub before_commit: Option<(u64, u64, Option<UnixTime>)>,
}

/// Seconds since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnixTime(i64);

impl UnixTime {
    pub fn seconds(self) -> i64 {
        self.0
    }
}

impl From<SystemTime> for UnixTime {
    fn from(time: SystemTime) -> Self {
        Self(jiff::Timestamp::try_from(time).unwrap_or_default().as_second())
    }
}

impl fmt::Display for UnixTime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", jiff::Timestamp::from_second(self.0).unwrap_or_default())
    }
}

/// Random rather than counted, so that a guessed id, or one from a store that was lost, finds nothing.
pub fn new_id(prefix: &str) -> String {
    const LETTERS: &[u8] = b"23456789abcdefghjkmnpqrstuvwxyz";
    let letters = std::iter::repeat_with(|| char::from(LETTERS[fastrand::usize(..LETTERS.len())]));
    format!("{prefix}-{}", letters.take(7).collect::<String>())
}

/// Whether `given` names `id`, with or without its prefix.
pub fn is_id(id: &str, given: &str) -> bool {
    id == given.trim() || id.split_once('-').is_some_and(|(_, bare)| bare == given.trim())
}
