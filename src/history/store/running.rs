//! The calls that are changing files right now, in any process: one locked file each.
//!
//! A scan that finds changes asks here whose they are. A file that nobody locks was left by a call that did not get
//! to record its change. A server also lists its own calls in memory, since `flock` may do nothing, and a command
//! may delete the files.

use std::{
    ffi::OsString,
    fs::{File, TryLockError},
    io::{self, Read, Write},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    files::{open_own, own_folder},
    format1,
    jobs::AnnouncedJob,
    records::to_cbor,
};
use crate::{
    fs::{Dir, FileTime},
    history::{error::Result, model::change::CallInfo},
    tree::{Hash, RelPath},
};

pub(super) const RUNNING_FOLDER: &str = "running";
const MAX_ANNOUNCEMENT_BYTES: u64 = 4 << 20;

/// Ends the names of files in format 1's encoding that a migration has taken over.
const ADOPTED_SUFFIX: &str = ".1";
const SUFFIX: &str = ".call";

/// What a call's file holds, as CBOR.
#[derive(Debug, Serialize, Deserialize)]
pub struct Announcement {
    pub cause: CallInfo,
    /// The files that it is about to write, with their new content, if it knows them.
    #[serde(default)]
    pub writes: Vec<(RelPath, Hash)>,
}

/// The running calls of one server, oldest first.
#[derive(Debug, Clone, Default)]
pub struct OwnCalls(Arc<Mutex<Vec<CallInfo>>>);

/// Announces a call until it is dropped.
#[derive(Debug)]
pub struct RunningCall {
    /// `None` if the file is to stay.
    folder: Option<Dir>,
    cause: CallInfo,
    own: OwnCalls,
    _lock: File,
}

impl OwnCalls {
    /// The caller holds the store's lock, so that nobody sees the file before it is locked.
    pub fn announce(&self, store: &Dir, announcement: Announcement) -> Result<RunningCall> {
        let folder = own_folder(store, RUNNING_FOLDER)?;
        let (mut file, _) = open_own(&folder, &file_name(&announcement.cause))?;
        // Without `flock`, only other processes mistake the call for an interrupted one.
        let _ = file.try_lock();
        file.write_all(&to_cbor(&announcement)?)?;
        self.0.lock().push(announcement.cause.clone());
        Ok(RunningCall { folder: Some(folder), cause: announcement.cause, own: self.clone(), _lock: file })
    }
}

impl RunningCall {
    /// Ends the call, and leaves its file, so that the next scan in any process gives it the changes that it finds.
    pub fn abandon(mut self) {
        self.folder = None;
    }
}

impl Drop for RunningCall {
    fn drop(&mut self) {
        if let Some(folder) = &self.folder {
            let _ = folder.remove_file(file_name(&self.cause));
        }
        self.own.0.lock().retain(|call| call.token != self.cause.token);
    }
}

/// Leaves a file as [`RunningCall::abandon`] does, for a call that has none. On a full disk it stays empty.
pub fn leave_abandoned(store: &Dir, cause: &CallInfo) -> Result<()> {
    let (mut file, stat) = open_own(&own_folder(store, RUNNING_FOLDER)?, &file_name(cause))?;
    if stat.size == 0 {
        file.write_all(&to_cbor(&Announcement { cause: cause.clone(), writes: Vec::new() })?)?;
    }
    Ok(())
}

/// A server of format 1 cannot record the calls that it is running once the store is migrated. Under another name
/// their files outlast them, so what they change is still found to be theirs.
pub(super) fn adopt_calls_of_format_1(store: &Dir) {
    let Ok(folder) = store.open_dir(RUNNING_FOLDER) else { return };
    for (name, _) in folder.entries().unwrap_or_default() {
        if let Some(name) = name.to_str().filter(|name| !name.contains('.')) {
            let _ = folder.rename(name, &folder, format!("{name}{ADOPTED_SUFFIX}"));
        }
    }
}

fn file_name(call: &CallInfo) -> String {
    format!("{:016x}{SUFFIX}", call.token)
}

/// The announced calls, newest first.
#[derive(Debug, Default)]
pub struct RunningCalls {
    pub live: Vec<CallInfo>,
    pub interrupted: Vec<Announcement>,
    pub jobs: Vec<AnnouncedJob>,
    abandoned: Vec<OsString>,
}

impl RunningCalls {
    pub fn read(store: &Dir, own: &OwnCalls) -> Self {
        let mut calls = Self { live: own.0.lock().iter().rev().cloned().collect(), ..Self::default() };
        let Ok(folder) = store.open_dir(RUNNING_FOLDER) else { return calls };
        let own_names: Vec<String> = calls.live.iter().map(file_name).collect();
        let names = folder.entries().unwrap_or_default().into_iter().map(|(name, _)| name);
        let (of_jobs, of_calls): (Vec<_>, _) = names.partition(|name| AnnouncedJob::id_in(name).is_some());
        calls.jobs =
            of_jobs.iter().filter_map(|name| AnnouncedJob::read(&folder, AnnouncedJob::id_in(name)?)).collect();
        let others = of_calls.into_iter().filter(|name| own_names.iter().all(|own| *name != **own));
        let mut files: Vec<_> = others.filter_map(|name| Some((folder.open_file(&name).ok()?, name))).collect();
        files.sort_by_key(|((_, stat), _)| std::cmp::Reverse(stat.mtime));
        for ((file, _), name) in files {
            let announcement = read_announcement(&file, name.as_encoded_bytes().ends_with(SUFFIX.as_bytes()))
                .unwrap_or_else(|| Announcement { cause: CallInfo::new("a call", ""), writes: Vec::new() });
            if matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
                calls.live.push(announcement.cause);
            } else if folder.stat(&name).is_ok_and(|still_there| still_there.is_some()) {
                calls.interrupted.push(announcement);
                calls.abandoned.push(name);
            }
        }
        calls
    }

    /// For after a scan of everything, which has recorded what interrupted calls and ended jobs did.
    pub fn forget_finished(&self, store: &Dir, scan_start: FileTime) {
        self.jobs.iter().for_each(|job| job.forget_if_settled(store, scan_start));
        for name in &self.abandoned {
            let _ = store.open_dir(RUNNING_FOLDER).and_then(|folder| folder.remove_file(name));
        }
    }
}

fn read_announcement(file: &File, is_cbor: bool) -> Option<Announcement> {
    let mut reader = io::BufReader::new(file.take(MAX_ANNOUNCEMENT_BYTES));
    if is_cbor {
        return ciborium::from_reader(reader).ok();
    }
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).ok()?;
    Some(Announcement { cause: format1::read_call(&bytes)?, writes: Vec::new() })
}
