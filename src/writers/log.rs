//! A command's write log, and the question that is asked before a write destroys something.
//!
//! The supervisor appends the records, and any process that scans the workspace reads them. They are stored in postcard
//! encoding, each after its length: fields and variants keep their order.

use std::{fmt::Debug, fs::File, io, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    fs::{FileKind, FileTime, Stat},
    tree::RelPath,
    workspace::autorun_rules::{has_git_config_name, rule_match},
};

/// The folders in which writes are logged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Root {
    Workspace,
    /// The common git folder of the repository around the workspace (`MCP_GIT_DIR`).
    OuterGit,
}

/// What a system call is about to change, with every link on the way resolved.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub root: Root,
    pub path: RelPath,
}

impl Place {
    /// Whether its name alone says that it may run by itself, or lead to something that does.
    pub fn may_run_by_itself(&self) -> bool {
        let path = self.path.as_path();
        let mut names = path.iter();
        if self.root == Root::Workspace && !names.any(|name| name == ".git") {
            return rule_match(path).is_some();
        }
        let is_ref = names.clone().any(|name| name == "refs");
        let is_hook = names.any(|name| name == "hooks") && path.extension().is_none_or(|ending| ending != "sample");
        !is_ref && (is_hook || has_git_config_name(path))
    }
}

/// Enough of an entry's `stat` to tell that somebody has written it since. It has no change time, which a new hard
/// link or a rename moves too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    pub inode: u64,
    pub mode: u32,
    /// Size and modification time. `None` for a folder, whose own follow its contents.
    pub content: Option<(u64, FileTime)>,
}

impl Seal {
    pub fn of(stat: &Stat) -> Self {
        let content = if stat.kind == FileKind::Dir { None } else { Some((stat.size, stat.mtime)) };
        Self { inode: stat.inode, mode: stat.mode, content }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum LogRecord {
    /// The command is about to make, write, remove or replace this entry, or to change its mode or times. The call may
    /// yet fail. `found` is what is there now. While a place is begun and not left, further writes need no record.
    Begun { place: Place, found: Option<Seal> },
    /// The command is about to rename a folder, which takes along all beneath it. It follows a `Begun` for each end.
    /// An end that lies outside the roots is `None`.
    MovesFolder { from: Option<Place>, to: Option<Place> },
    /// A begun file is still open for writing. It is this one.
    StillOpen { place: Place, inode: u64 },
    /// The command is done with a begun place, and has left it so. Whatever differs later is somebody else's.
    Left { place: Place, state: Option<Seal> },
    /// A write could not be followed, so the command may have changed anything.
    Gap,
    /// The guard has put back what the command did here, and has left it so.
    PutBack { place: Place, state: Option<Seal> },
}

impl LogRecord {
    /// Adds the record to `buffer`, which is then appended to the log in one write.
    pub fn encode(&self, buffer: &mut Vec<u8>) -> io::Result<()> {
        let body = postcard::to_stdvec(self).map_err(io::Error::other)?;
        buffer.extend(u32::try_from(body.len()).map_err(io::Error::other)?.to_le_bytes());
        buffer.extend(body);
        Ok(())
    }

    /// Takes the first record out of `bytes`, if all of it is there. One that is damaged is a gap.
    pub fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        *bytes = rest;
        Some(postcard::from_bytes(body).unwrap_or(Self::Gap))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Opens it for writing, truncates it, or renames something over it.
    Overwrite,
    Remove,
    /// Renames it. If the target lies outside the roots, that is a `Remove`, also of a whole folder.
    Move,
    /// Changes its mode or times.
    SetAttributes,
}

/// A system call that waits, and would change an entry which is not as its command left it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Intent {
    /// The process, not the thread.
    pub pid: u32,
    pub place: Place,
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Proceed,
    /// Proceed, and do not ask again for what this process does within that folder.
    ProceedWithin(Place),
    /// The call fails with `ENOSPC`.
    Refuse,
}

/// A system call that waits, and may concern a file that runs by itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum GuardedWrite {
    Open {
        place: Place,
        opening: Opening,
    },
    /// Makes a symbolic link.
    Link {
        place: Place,
        target: Vec<u8>,
    },
    /// A rename if it `moves`, or else a hard link. `from` is `None` outside the roots, and in an exchange.
    Put {
        from: Option<Place>,
        to: Place,
        moves: bool,
    },
    /// What the command has written to such files so far must be judged now.
    Settle,
}

/// How a file is opened for writing.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Opening {
    pub reads: bool,
    pub appends: bool,
    pub truncates: bool,
    pub closes_on_exec: bool,
    /// Of a new file.
    pub mode: u32,
}

/// What becomes of a [`GuardedWrite`] that does not go on as it is.
#[derive(Debug)]
pub enum Detour {
    /// The call returns this file.
    Draft(File),
    /// The server has done what may be done of it.
    Done,
    /// The call fails with `EXDEV`, upon which `mv` and its like copy instead.
    CrossDevice,
}

pub trait WriteGate: Debug + Send + Sync {
    /// Asked before the write's `Begun` is logged. It may block while a file is copied.
    fn before_write(&self, intent: &Intent) -> Verdict;

    /// Asked last, and only of a command that has guarded places. `None` lets the call go on as it is.
    fn before_guarded_write(&self, _write: &GuardedWrite) -> Option<Detour> {
        None
    }
}

/// What a command needs for its writes to be known.
#[derive(Debug)]
pub struct WriteTracking {
    /// Open for appending.
    pub log: File,
    pub gate: Arc<dyn WriteGate>,
    /// The guarded places that cannot be told by their names. `None` if nothing is guarded.
    pub guarded: Option<Vec<Place>>,
}
