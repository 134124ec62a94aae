//! What can go wrong in history.

use std::io;

use super::model::summary::PathSample;
use crate::{
    error::{Failure, os_message},
    tree::{PutError, RelPath},
    workspace::RootGone,
};

pub type Result<T, E = HistoryError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("the history store cannot be used: {}", os_message(.0))]
    Io(#[from] io::Error),
    #[error("the workspace folder itself cannot be read: {}", os_message(.0))]
    Closed(io::Error),
    #[error("the history store is busy with a long scan or restore")]
    Busy,
    #[error("the call was cancelled")]
    Cancelled,
    #[error("the history store has format {0:?}, and this version knows only formats 1 to 3")]
    Newer(String),
    #[error("the state folder holds the history of another project")]
    OtherProject,
    #[error("a copy in the history store is missing or damaged")]
    Damaged,
    #[error("the history store is full")]
    Full,
    #[error("no snapshot was made, because the history store has no room for {0}")]
    NoRoomFor(PathSample),
    #[error("history has no room for a copy of {paths} ({setting}), so nothing was changed")]
    WouldLose { paths: PathSample, setting: &'static str },
    #[error("history cannot read {0} to make a copy, so nothing was changed")]
    Unreadable(PathSample),
    #[error("MCP_HISTORY_EXCLUDE holds a bad glob: {0}")]
    BadGlob(#[from] globset::Error),
    #[error("there is no change {0:?}; it may have been evicted to make room")]
    NoSuchChange(String),
    #[error("the id {0} is a snapshot, not a change")]
    NotAChange(String),
    #[error("no change is by the agent {0:?}")]
    NoSuchAgent(String),
    #[error("there is no snapshot {0:?}")]
    NoSuchSnapshot(String),
    #[error("no change made by a call is left to undo")]
    NothingToUndo,
    #[error("the newest change, {0}, may hold work that its call did not do, so it is undone only by its id")]
    Doubtful(String),
    #[error("there is no '{1}' in {0}")]
    NotIn(String, RelPath),
    #[error("{0:?} is not a change, a snapshot, an age or `review`")]
    BadSince(String),
    #[error("a change is newer than what was shown: {0}")]
    NotSeen(String),
    #[error("git is running, or was killed: {0} exists")]
    GitLocked(String),
    #[error("the workspace folder was deleted or moved")]
    RootGone(#[from] RootGone),
}

impl HistoryError {
    /// The next step, in words that suit a tool call and a terminal alike.
    fn hint(&self) -> &'static str {
        match self {
            Self::Io(_) => "Check the state folder's owner, mode and free space.",
            Self::Closed(_) => "Its owner must give it a usable mode again, as with chmod u+rwx.",
            Self::Busy => "Try again in a moment.",
            Self::Cancelled => "Nothing was written.",
            Self::Newer(_) => "Upgrade agent-workspace-mcp, or set MCP_STATE_DIR to another folder.",
            Self::OtherProject => {
                "Give each project its own MCP_STATE_DIR or /state volume. If this is that project, delete the file \
                 workspace-inode in the state folder."
            }
            Self::Damaged => "Use another change or snapshot.",
            Self::Full | Self::NoRoomFor(_) => {
                "Delete a snapshot, free disk space, raise MCP_HISTORY_MAX_BYTES or set MCP_HISTORY_EXCLUDE."
            }
            Self::WouldLose { .. } => "Ask the user to raise that setting, free disk space or set MCP_HISTORY_EXCLUDE.",
            Self::Unreadable(_) => "Make it readable first, or ask the user to delete it.",
            Self::BadGlob(_) => "Mend the setting.",
            Self::NoSuchChange(_) | Self::NoSuchAgent(_) | Self::NothingToUndo => "List the changes to see their ids.",
            Self::NotAChange(_) => "Restore it instead.",
            Self::NoSuchSnapshot(_) => "List the snapshots to see their ids.",
            Self::Doubtful(_) => "Read its diff, then pass its id, with paths if only a part should go.",
            Self::NotIn(..) => "Paths are files or folders relative to the workspace root, not globs.",
            Self::BadSince(_) => "Pass an id from the list of changes, an age such as 90m, 2h or 3d, or review.",
            Self::GitLocked(_) => "Wait for git to end, or delete that file if no git is running. Nothing was written.",
            Self::NotSeen(_) => "Look at the changes again first.",
            Self::RootGone(_) => "Put it back. In a container, the server must then be started again.",
        }
    }
}

impl From<HistoryError> for Failure {
    fn from(error: HistoryError) -> Self {
        let mut cause = format!("{error}.");
        if let Some(first) = cause.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        Self::new(cause).hint(error.hint())
    }
}

impl From<HistoryError> for PutError {
    fn from(error: HistoryError) -> Self {
        match error {
            HistoryError::Damaged => Self::Damaged,
            error => Self::Io(io::Error::other(error.to_string())),
        }
    }
}

impl From<postcard::Error> for HistoryError {
    fn from(_: postcard::Error) -> Self {
        Self::Damaged
    }
}
