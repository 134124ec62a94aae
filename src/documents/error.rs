//! Why a document cannot be shown.

use std::{fmt::Display, io};

use serde::{Deserialize, Serialize};

use crate::{error::os_message, text::escape::truncate_bytes};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum DocumentError {
    /// With the parser's own words, which may quote the file.
    #[error("it is damaged or incomplete")]
    Damaged(String),
    #[error("it is encrypted with a password")]
    Encrypted,
    #[error("it is encrypted with a password, or in the Office format from before 2007")]
    EncryptedOrOld,
    #[error("its text cannot be read: it is damaged, or its fonts do not say what their letters mean")]
    UnreadablePages,
    #[error("its pages hold no text, so it is probably a scan")]
    Scanned,
    #[error("its last page is {count}")]
    NoSuchPage { count: usize },
    #[error("it is no Jupyter notebook of format 4, or its JSON is broken")]
    NotANotebook(String),
    #[error("it is a binary file")]
    Binary,
    #[error("it is too large for the memory that there is")]
    TooLarge,
    #[error("{0}")]
    Io(String),
}

impl DocumentError {
    pub(super) fn damaged(cause: impl Display) -> Self {
        Self::Damaged(truncate_bytes(&cause.to_string(), 200))
    }

    /// The parser's own words, if it had any.
    pub fn detail(&self) -> Option<&str> {
        if let Self::Damaged(detail) | Self::NotANotebook(detail) = self { Some(detail) } else { None }
    }

    pub fn next_step(&self) -> &'static str {
        match self {
            Self::Damaged(_) => "Get a fresh copy, or pass encoding=\"base64\" for its raw bytes.",
            Self::Encrypted => "Ask the user for a copy without a password.",
            Self::UnreadablePages | Self::Scanned => "Give `page` to view a page as a picture.",
            Self::NoSuchPage { .. } => "Pages count from 1.",
            Self::EncryptedOrOld => "Ask the user for a copy in today's format, without a password.",
            Self::NotANotebook(_) => "Read it without `view`.",
            Self::Binary | Self::TooLarge => "Inspect, split or convert it with a command.",
            Self::Io(_) => "Call again.",
        }
    }
}

impl From<io::Error> for DocumentError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::OutOfMemory { Self::TooLarge } else { Self::Io(os_message(&error)) }
    }
}
