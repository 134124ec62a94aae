//! What commands have written to guarded files. It waits here, where nothing can run it, until it is judged.
//!
//! A new file has an empty stand-in on the disk meanwhile, so that a `chmod` finds it.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::FileExt},
    time::{Duration, Instant},
};

use rustix::fs::{Mode, OFlags};

use super::{
    entry::{Content, WatchedPath},
    roots::{MAX_WATCHED_FILE_BYTES, opaque},
};
use crate::{
    fs::{Stat, is_locked},
    writers::{CallInfo, log::Opening},
};

/// Each may take a descriptor.
pub const MAX_DRAFTS: usize = 128;

/// A running command has this long to write a closed draft again, or to set its mode.
const REST: Duration = Duration::from_secs(1);

pub type Drafts = BTreeMap<WatchedPath, Draft>;

pub struct Draft {
    pub author: CallInfo,
    /// What was at the path when the draft began.
    pub on_disk: Stat,
    pub is_stand_in: bool,
    /// The draft, or what it began with if there is a `file`.
    content: Content,
    /// Open for reading. The command has another descriptor of it.
    file: Option<File>,
    touched: Instant,
}

impl Draft {
    pub fn new(author: &CallInfo, content: Content, on_disk: Stat, is_stand_in: bool) -> Self {
        Self { author: author.clone(), on_disk, is_stand_in, content, file: None, touched: Instant::now() }
    }

    /// Whether the entry at its path, of which `now` is given, still holds what it did when the draft began.
    pub fn is_current(&self, now: &Stat) -> bool {
        (now.inode, now.size, now.mtime) == (self.on_disk.inode, self.on_disk.size, self.on_disk.mtime)
    }

    pub fn has_rested(&self) -> bool {
        self.touched.elapsed() >= REST && !self.file.as_ref().is_some_and(is_locked)
    }

    /// A descriptor for the command. Its lock shows that it is still open.
    pub fn open(&mut self, opening: Opening) -> io::Result<File> {
        let Content::File { mode, bytes, .. } = &self.content else { return Err(io::ErrorKind::InvalidInput.into()) };
        let mut flags = if opening.reads { OFlags::RDWR } else { OFlags::WRONLY };
        flags.set(OFlags::APPEND, opening.appends);
        flags.set(OFlags::TRUNC, opening.truncates);
        let opened = match &self.file {
            Some(file) => reopen(file, flags)?,
            None => {
                let file = unnamed_file()?;
                file.write_all_at(bytes, 0)?;
                let (opened, kept) = (reopen(&file, flags)?, reopen(&file, OFlags::RDONLY)?);
                rustix::fs::fchmod(&file, Mode::from_bits_truncate(*mode as _))?;
                self.file = Some(kept);
                opened
            }
        };
        let _ = opened.try_lock();
        self.touched = Instant::now();
        Ok(opened)
    }

    /// The command may have set the mode of the draft, or that of the entry at its path, of which `now` is given.
    pub fn content(&self, now: &Stat) -> Content {
        let Content::File { mode, bytes, access_list } = &self.content else { return self.content.clone() };
        let mut wanted = if now.mode == self.on_disk.mode { *mode } else { now.mode };
        let mut bytes = bytes.clone();
        if let Some(file) = &self.file
            && let Ok(stat) = Stat::of(file)
        {
            if stat.mode != *mode {
                wanted = stat.mode;
            }
            bytes = vec![0; stat.size.min(MAX_WATCHED_FILE_BYTES) as usize];
            if stat.size > MAX_WATCHED_FILE_BYTES || file.read_exact_at(&mut bytes, 0).is_err() {
                return opaque(&Stat { mode: wanted, ..stat });
            }
        }
        Content::File { mode: wanted, bytes, access_list: access_list.clone() }
    }

    pub fn into_file(self) -> Option<File> {
        self.file
    }
}

fn reopen(file: &File, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(format!("/proc/self/fd/{}", file.as_raw_fd()), flags | OFlags::CLOEXEC, Mode::empty())?.into())
}

#[cfg(target_os = "linux")]
fn unnamed_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("draft", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// Only on Linux is a write known before it happens.
#[cfg(not(target_os = "linux"))]
fn unnamed_file() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}
