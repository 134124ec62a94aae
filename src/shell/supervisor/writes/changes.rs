//! What a call that waits is about to do, and to which entries.

use super::{
    calls::{self, PathArgument, WRITE_FLAGS, WriteCall},
    resolve::{Entry, Lookup},
    threads::{Unfollowable, read_memory, read_path},
};
use crate::{
    fs::FileKind,
    shell::{confine::SystemCall, supervisor::real_path::RealPath},
};

#[derive(Debug)]
pub struct Change {
    pub entry: Entry,
    pub effect: Effect,
}

#[derive(Debug)]
pub enum Effect {
    /// Makes the entry, and opens it if `opens`.
    Make {
        opens: bool,
    },
    /// Opens the file that is there for writing, or truncates it.
    Write,
    Remove,
    /// Renames it. In an exchange, another entry takes its place.
    Move {
        to: RealPath,
        is_exchange: bool,
    },
    /// Another entry is renamed or linked to here. `None` is a file that has no name yet.
    Receive {
        from: Option<Entry>,
    },
    /// It gets another name, under which it can be written.
    GainLink,
    SetAttributes,
    SetTimes,
    /// As things stand, the call fails or changes nothing. Another thread's call may yet come first.
    Nothing,
}

impl Effect {
    /// Whether the file that is there afterwards may be open for writing.
    pub fn may_leave_open(&self) -> bool {
        matches!(
            self,
            Self::Make { opens: true } | Self::Write | Self::Receive { .. } | Self::Move { is_exchange: true, .. }
        )
    }

    pub fn replaces_entry(&self) -> bool {
        matches!(self, Self::Remove | Self::Move { .. } | Self::Receive { .. })
    }
}

/// Empty for a call that writes no entry.
pub fn changes(thread: u32, call: &SystemCall) -> Result<Vec<Change>, Unfollowable> {
    let one = |entry: Option<Entry>, effect: &dyn Fn(&Entry) -> Effect| {
        Vec::from_iter(entry.map(|entry| Change { effect: effect(&entry), entry }))
    };
    let make = |entry: &Entry| if entry.found.is_none() { Effect::Make { opens: false } } else { Effect::Nothing };
    let Some(call) = calls::decode(call) else { return Ok(Vec::new()) };
    Ok(match call {
        WriteCall::Open { .. } | WriteCall::OpenHow { .. } => match Open::of(thread, call)? {
            Some(open) if open.flags & WRITE_FLAGS != 0 => one(open.entry(thread)?, &|entry| open.effect(entry)),
            _ => Vec::new(),
        },
        WriteCall::Make(path) => one(find(thread, path, false)?, &make),
        WriteCall::Bind { address, length } => one(socket_entry(thread, address, length)?, &make),
        WriteCall::Link { from, to } => match find(thread, to, false)? {
            Some(to) => link(find(thread, from, false)?, to),
            None => Vec::new(),
        },
        WriteCall::Remove { path, is_folder } => one(find(thread, path, false)?, &|entry| match entry.found {
            Some(_) if entry.is_folder() == is_folder => Effect::Remove,
            _ => Effect::Nothing,
        }),
        WriteCall::Rename { from, to, flags } => match (find(thread, from, false)?, find(thread, to, false)?) {
            (Some(from), Some(to)) => rename(from, to, flags),
            _ => Vec::new(),
        },
        WriteCall::SetAttributes(path) | WriteCall::SetTimes(path) => {
            one(find(thread, path, false)?, &|entry| match (entry.found, call) {
                (None, _) => Effect::Nothing,
                (Some(_), WriteCall::SetTimes(_)) => Effect::SetTimes,
                (Some(_), _) => Effect::SetAttributes,
            })
        }
        WriteCall::Unfollowable => return Err(Unfollowable),
    })
}

/// Whether `call` opens a FIFO, and so waits for its other end.
pub fn waits_for_fifo(thread: u32, call: &SystemCall) -> bool {
    let Some(Ok(Some(open))) = calls::decode(call).map(|call| Open::of(thread, call)) else { return false };
    open.flags & libc::O_NONBLOCK == 0
        && open.entry(thread).is_ok_and(|entry| entry.is_some_and(|entry| entry.kind() == Some(FileKind::Fifo)))
}

fn link(from: Option<Entry>, to: Entry) -> Vec<Change> {
    if to.found.is_some() {
        return vec![Change { entry: to, effect: Effect::Nothing }];
    }
    let source = from.clone().map(|entry| Change { entry, effect: Effect::GainLink });
    source.into_iter().chain([Change { entry: to, effect: Effect::Receive { from } }]).collect()
}

fn rename(from: Entry, to: Entry, flags: u32) -> Vec<Change> {
    let is_exchange = flags & libc::RENAME_EXCHANGE != 0;
    let is_blocked = flags & libc::RENAME_NOREPLACE != 0 && to.found.is_some();
    let (of_source, of_target) = if from.found.is_none() || is_blocked || from.path == to.path {
        (Effect::Nothing, Effect::Nothing)
    } else if is_exchange {
        (Effect::Move { to: to.path.clone(), is_exchange }, Effect::Move { to: from.path.clone(), is_exchange })
    } else {
        (Effect::Move { to: to.path.clone(), is_exchange }, Effect::Receive { from: Some(from.clone()) })
    };
    vec![Change { entry: from, effect: of_source }, Change { entry: to, effect: of_target }]
}

struct Open {
    path: PathArgument,
    flags: i32,
    folder_is_root: bool,
}

impl Open {
    fn of(thread: u32, call: WriteCall) -> Result<Option<Self>, Unfollowable> {
        match call {
            WriteCall::Open { path, flags } => Ok(Some(Self { path, flags, folder_is_root: false })),
            WriteCall::OpenHow { path, how } => {
                let mut fields = [[0; 8]; 3];
                let is_read = read_memory(thread, how, fields.as_flattened_mut())?;
                let [flags, _mode, resolve] = fields.map(u64::from_ne_bytes);
                let folder_is_root = resolve & libc::RESOLVE_IN_ROOT != 0;
                Ok(is_read.then_some(Self { path, flags: flags as i32, folder_is_root }))
            }
            _ => Ok(None),
        }
    }

    fn has(&self, flags: i32) -> bool {
        self.flags & flags == flags
    }

    fn entry(&self, thread: u32) -> Result<Option<Entry>, Unfollowable> {
        let follows_link = !self.has(libc::O_NOFOLLOW) && !self.has(libc::O_CREAT | libc::O_EXCL);
        find(thread, PathArgument { follows_link, ..self.path }, self.folder_is_root)
    }

    /// A file without a name (`O_TMPFILE`) is opened on its folder, and is no change until it is linked.
    fn effect(&self, entry: &Entry) -> Effect {
        let writes = self.flags & WRITE_FLAGS & !libc::O_CREAT != 0;
        match entry.kind() {
            _ if self.has(libc::O_PATH) => Effect::Nothing,
            None if self.has(libc::O_CREAT) => Effect::Make { opens: true },
            Some(FileKind::File) if writes && !self.has(libc::O_CREAT | libc::O_EXCL) => Effect::Write,
            _ => Effect::Nothing,
        }
    }
}

fn find(thread: u32, argument: PathArgument, folder_is_root: bool) -> Result<Option<Entry>, Unfollowable> {
    let path = if argument.address == 0 { Some(Vec::new()) } else { read_path(thread, argument.address)? };
    match path {
        Some(path) if !path.is_empty() || argument.may_be_empty => {
            Lookup { thread, folder: argument.folder, folder_is_root, follows_link: argument.follows_link }
                .resolve(&path)
        }
        _ => Ok(None),
    }
}

/// The entry that binding a Unix socket makes. An abstract socket's name begins with a zero, and has none.
fn socket_entry(thread: u32, address: u64, length: usize) -> Result<Option<Entry>, Unfollowable> {
    let mut bytes = [0; size_of::<libc::sockaddr_un>()];
    let Some(given) = bytes.get_mut(..length) else { return Ok(None) };
    let is_read = read_memory(thread, address, given)?;
    let [family_0, family_1, path @ ..] = bytes;
    let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
    if !is_read || i32::from(u16::from_ne_bytes([family_0, family_1])) != libc::AF_UNIX || path.is_empty() {
        return Ok(None);
    }
    Lookup { thread, folder: libc::AT_FDCWD, folder_is_root: false, follows_link: false }.resolve(path)
}
