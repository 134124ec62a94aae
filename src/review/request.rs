//! What the page asks for. The same JSON comes by HTTP and through an MCP App's tools.

use serde::{Deserialize, Serialize};

use crate::messages::Comment;

#[derive(Debug, Deserialize)]
pub struct ReviewRequest<T> {
    /// Where the review starts, as for `diff --since`.
    pub since: Option<String>,
    /// The id of the one agent whose changes it shows. Empty for all.
    pub agent: Option<String>,
    /// The newest change that the page has shown. What concerns a whole run is refused once there is a newer one.
    pub newest: Option<u64>,
    #[serde(flatten)]
    pub body: T,
}

/// A request that changes nothing.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "show", rename_all = "snake_case")]
pub enum ViewRequest {
    /// Only whether anything has happened.
    Version,
    /// A piece of the lists, from the file at this index on.
    Overview { from: usize },
    /// Only what waits for the person, for a page that nobody looks at.
    Waiting,
    /// The timeline's entries from this index on. An overview has the first.
    Timeline { from: usize },
    /// The files of one change, and the output of the command with this token.
    Call { id: Option<String>, command: Option<String> },
    /// The files of one of the run's commits.
    Commit { id: String },
    /// The form for an [`Action::Commit`].
    CommitForm,
    /// A page of a file's diff, from this row on.
    File {
        #[serde(flatten)]
        file: FileAddress,
        from: usize,
    },
    /// Unchanged lines between two hunks.
    Context {
        #[serde(flatten)]
        file: FileAddress,
        gap: Gap,
        unfold: Unfold,
    },
}

/// The page adds these fields to a request that stands on a button inside a file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileAddress {
    /// The id of a change or of a held change. `None` for the net change.
    #[serde(skip_serializing)]
    pub change: Option<String>,
    /// A digest of the path and both versions, so that a stale page finds nothing.
    #[serde(skip_serializing)]
    pub file: String,
    #[serde(skip_serializing, default)]
    pub split: bool,
}

/// A run of folded lines, by its first index in each version.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Gap {
    pub old: usize,
    pub new: usize,
    pub lines: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unfold {
    Top,
    Bottom,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Action {
    DropHunk {
        file: String,
        /// Its header. A comparison that runs out of time may find other hunks than the page showed.
        hunk: String,
        /// Even if that leaves a syntax error.
        #[serde(default)]
        is_confirmed: bool,
    },
    DropFile {
        file: String,
        /// The [`ReviewRequest::newest`] at which the person agreed to drop other files with it.
        #[serde(default)]
        confirmed_at: Option<u64>,
    },
    DropAll,
    /// What a conflict has stopped, but for the files that conflict.
    DropRest {
        /// The change of an [`Action::UndoBackTo`]. `None` for the whole run.
        back_to: Option<String>,
    },
    Accept,
    Commit(CommitChoices),
    Undo {
        id: String,
    },
    /// This change, and all after it.
    UndoBackTo {
        id: String,
    },
    Approve {
        id: String,
    },
    Discard {
        id: String,
    },
    Comment(Comment),
    Allow {
        host: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CommitChoices {
    pub message: String,
    /// A new branch to make, or empty.
    #[serde(default)]
    pub branch: String,
    /// The [`ReviewRequest::newest`] at which the person agreed to run hooks that the agent has changed.
    #[serde(default)]
    pub trusted_at: Option<u64>,
}

#[derive(Debug, Default, Serialize)]
pub struct PageAnswer {
    pub html: String,
    /// Differs whenever the page should be loaded again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest: Option<u64>,
    /// Where the next piece of an overview starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<usize>,
    /// With the first piece of an overview, and by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attention: Option<Attention>,
}

/// What the tab's title and its notifications are made of.
#[derive(Debug, Serialize)]
pub struct Attention {
    pub project: String,
    /// A line for each thing that waits for the person's answer.
    pub waiting: Vec<String>,
}

impl From<maud::Markup> for PageAnswer {
    fn from(markup: maud::Markup) -> Self {
        Self { html: markup.into_string(), ..Self::default() }
    }
}
