//! What the person has said and decided, kept in the state folder until the agents have been told.

use std::{collections::HashMap, io, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    error::{Failure, Result},
    shell::is_inside_command,
    workspace::{NEWER_RECORDS, RecordLog, StateDir},
};

const FOLDER: &str = "messages";
const MAX_LOG_BYTES: u64 = 2 << 20;

/// So that a comment fits among a result's notes.
pub const MAX_COMMENT_BYTES: usize = 2000;
const MAX_PATH_BYTES: usize = 500;

/// These types are stored: fields and variants keep their names, and a new field needs a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Message {
    /// Milliseconds since 1970, or as many more as make it the highest.
    pub number: i64,
    pub content: Content,
}

/// Paths are escaped for display, and a long list of them is cut.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Comment(Comment),
    /// By an undo, a restore or a drop.
    Reverted {
        paths: Vec<String>,
        removed: Vec<String>,
        more: usize,
    },
    /// Without the change's id, which in a result means that something is held.
    Approved {
        paths: Vec<String>,
    },
    Discarded {
        paths: Vec<String>,
    },
    Allowed {
        host: String,
    },
    /// Not the person's: a server has passed these comments on.
    Delivered {
        numbers: Vec<i64>,
        client: String,
    },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Comment {
    pub text: String,
    pub path: Option<String>,
    pub line: Option<u64>,
    /// The client that shows the page has put it into the conversation, so no result repeats it.
    pub is_in_chat: bool,
}

/// A comment, and how far it has got.
#[derive(Debug, Clone)]
pub struct PostedComment {
    pub number: i64,
    pub comment: Comment,
    /// The name of the first client that got it with a result.
    pub sent_to: Option<String>,
}

impl PostedComment {
    pub fn is_waiting(&self) -> bool {
        self.sent_to.is_none() && !self.comment.is_in_chat
    }

    pub fn time(&self) -> Timestamp {
        Timestamp::from_millisecond(self.number).unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub struct Messages<'a>(pub &'a StateDir);

impl Messages<'_> {
    pub fn comment(self, mut comment: Comment) -> Result<()> {
        comment.text = comment.text.trim().replace("\r\n", "\n");
        let bytes = comment.text.len();
        if is_inside_command() {
            return Err(Failure::new("A command of the agent's cannot make a comment: comments are the user's words."));
        } else if bytes == 0 {
            return Err(Failure::new("The comment is empty."));
        } else if bytes > MAX_COMMENT_BYTES {
            let cause = format!("The comment is too long: {bytes} bytes, and the limit is {MAX_COMMENT_BYTES}.");
            return Err(Failure::new(cause).hint("Split it, or put it in a file and name that."));
        } else if comment.path.as_ref().is_some_and(|path| path.len() > MAX_PATH_BYTES) {
            return Err(Failure::new("That path is too long for a comment.").hint("Name the file in the text."));
        }
        self.append(Content::Comment(comment)).map_err(|error| Failure::io("write", FOLDER, &error))
    }

    /// Has the agents told of what the person has just done. It is done whether or not they hear of it.
    pub fn announce(self, content: Content) {
        if !is_inside_command()
            && let Err(error) = self.append(content)
        {
            tracing::warn!("cannot tell the agent: {error}");
        }
    }

    pub fn mark_delivered(self, numbers: Vec<i64>, client: &str) {
        // If that fails, the next agent gets them too.
        let _ = self.append(Content::Delivered { numbers, client: client.to_owned() });
    }

    fn append(self, content: Content) -> io::Result<()> {
        let log = RecordLog::new(self.0.open()?.own_folder(FOLDER)?, self.0.seal_key()?);
        let locked = log.lock()?;
        let next = log.newest_first::<Message>().next().map_or(0, |last| last.number.saturating_add(1));
        locked.append(&Message { number: next.max(Timestamp::now().as_millisecond()), content }, MAX_LOG_BYTES)
    }

    /// Those with a higher number, oldest first.
    pub fn after(self, number: i64) -> Vec<Message> {
        let open = || io::Result::Ok(RecordLog::new(self.0.open()?.open_dir(FOLDER)?, self.0.seal_key()?));
        let log = if self.file().exists() { open().ok() } else { None };
        let all = log.iter().flat_map(RecordLog::newest_first::<Message>);
        let mut messages: Vec<_> = all.take_while(|message| message.number > number).collect();
        messages.reverse();
        messages
    }

    /// The file that changes with every message.
    pub fn file(self) -> PathBuf {
        self.0.path().join(FOLDER).join(NEWER_RECORDS)
    }
}

/// The comments among `messages`, in their order.
pub fn comments(messages: &[Message]) -> Vec<PostedComment> {
    let (mut comments, mut receivers) = (Vec::new(), HashMap::new());
    for Message { number, content } in messages.iter().rev() {
        match content {
            Content::Delivered { numbers, client } => receivers.extend(numbers.iter().map(|each| (*each, client))),
            Content::Comment(comment) => {
                let sent_to = receivers.get(number).copied().cloned();
                comments.push(PostedComment { number: *number, comment: comment.clone(), sent_to });
            }
            _ => {}
        }
    }
    comments.reverse();
    comments
}
