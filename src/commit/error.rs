//! Why no commit was made.

use std::io;

use gix_hash::ObjectId;

use super::exclusions::LeftOut;
use crate::{
    error::{Failure, os_message},
    history::{HistoryError, PathSample},
    settings,
    tree::RelPath,
};

pub type Result<T, E = CommitError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum CommitError {
    #[error("A command of the agent's cannot commit for the user.")]
    InsideCommand,
    #[error("MCP_READ_ONLY is set.")]
    ReadOnly,
    #[error("This folder is in no git repository.")]
    NoRepository,
    #[error("There is no git on PATH, outside the project.")]
    NoGit,
    #[error("Git's work tree is not the folder of its .git.")]
    OtherWorkTree,
    #[error("Git does not know your name and e-mail address.")]
    NoIdentity,
    #[error("A {0} is under way, so nothing was committed.")]
    UnderWay(&'static str),
    #[error("Git's index has conflicts to resolve, so nothing was committed.")]
    Unmerged,
    #[error("Git is running, or was killed: index.lock exists.")]
    Locked,
    #[error("{0:?} is no name for a branch.")]
    BadBranch(String),
    #[error("The branch {0} exists already.")]
    BranchExists(String),
    #[error("The message is empty.")]
    EmptyMessage,
    #[error("There is nothing to commit: calls have left no change that is not committed or accepted.")]
    Nothing,
    #[error("There is nothing to commit here: the run's commits are on {0}.")]
    OnAnotherBranch(String),
    #[error("There is nothing to commit: calls changed only files such as {0} ({1}).")]
    AllLeftOut(RelPath, LeftOut),
    #[error("The agent's lines cannot be parted from yours in {0}, so nothing was committed.")]
    Entangled(PathSample),
    #[error("History lacks what it needs to tell the agent's lines from yours in {0}, so nothing was committed.")]
    NoCopy(PathSample),
    #[error("Some of the run's changes were evicted or are damaged, so the commit would lack them.")]
    Incomplete,
    #[error("{0} changed just now, so nothing was committed.")]
    ChangedMeanwhile(RelPath),
    #[error("Git would run, as you, what the agent has changed: {}. Nothing was committed.", .0.join(", "))]
    ChangedHooks(Vec<String>),
    /// With what git and its hooks printed, unless that went to the terminal.
    #[error("{0}Git or a hook refused the commit. All is as it was.")]
    Refused(String),
    #[error("{cause}\nThe hook's edits of {paths} were taken back too.")]
    HookEdited { cause: Box<Self>, paths: PathSample, undo: String },
    #[error("{cause}\nThe commit did not end well, and HEAD could not be put back at {was}.")]
    NotPutBack { cause: Box<Self>, was: ObjectId },
    #[error("git {command} failed: {said}")]
    Git { command: String, said: String },
    #[error("Cannot run git: {}.", os_message(.0))]
    Io(#[from] io::Error),
    #[error(transparent)]
    History(#[from] HistoryError),
}

impl CommitError {
    fn hint(&self) -> Option<String> {
        let is_in_image = settings::in_container();
        let hint = match self {
            Self::InsideCommand => "Ask the user to do it in a terminal of their own.",
            Self::NoRepository if is_in_image => "If the repository lies above the project, run `commit` on the host.",
            Self::NoRepository => "Run `git init` and commit your own files first; or `accept` the run.",
            Self::NoIdentity if is_in_image => {
                "The image does not see your global settings. Run `git config user.name NAME` and `git config \
                 user.email ADDRESS` in the project on the host, or pass MCP_GIT_CONFIG as `config` does."
            }
            Self::NoIdentity => "Set user.name and user.email with `git config`.",
            Self::UnderWay(_) | Self::Unmerged => "Finish or abort it with git first.",
            Self::Locked => "Wait for git to end, or delete that file if no git is running.",
            Self::BranchExists(_) => "Name a new one, or switch to it with git first.",
            Self::Nothing => {
                "For work that you have accepted, pass --since with its first change, or an age such as 2h."
            }
            Self::OnAnotherBranch(_) => "Switch to it with git, then commit again.",
            Self::Entangled(_) | Self::NoCopy(_) => {
                "Commit each such file yourself with git, or drop the agent's change to it. Then commit the rest."
            }
            Self::Incomplete => "Commit with git, or pass --since with a later change.",
            Self::ChangedMeanwhile(_) => "Look at the changes again first.",
            Self::ChangedHooks(_) => "Read those changes. Then drop them, or pass --trust-hooks.",
            Self::Refused(_) if is_in_image => {
                "This is the image's git. If it lacks your tools or keys, run `commit` on the host."
            }
            Self::HookEdited { undo, .. } => {
                return Some(format!("To have them, run `agent-workspace-mcp undo {undo}`, and commit again."));
            }
            Self::NotPutBack { .. } => "`git reflog` shows what has happened.",
            _ => return None,
        };
        Some(hint.to_owned())
    }
}

impl From<CommitError> for Failure {
    fn from(error: CommitError) -> Self {
        match (error.hint(), error) {
            (_, CommitError::History(error)) => error.into(),
            (Some(hint), error) => Self::new(error).hint(hint),
            (None, error) => Self::new(error),
        }
    }
}
