//! The folder `writers` in the state folder: one locked file for each call or job that may be changing files.
//!
//! A file that nobody locks was left by a server that was killed, or by a call that a reader did not get to. It stays
//! until each of its readers has dealt with it. A server also lists its own writers in memory, since `flock` may do
//! nothing, and the files may be deleted.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, Read, Write},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    call::{Agent, CallInfo},
    log::LogRecord,
    progress::{Progress, Reader},
};
use crate::{
    fs::{Dir, is_locked},
    tree::{Hash, RelPath},
    workspace::StateDir,
};

const FOLDER: &str = "writers";

/// Each ends the name of a file. A call's holds its [`Announcement`] as CBOR, and then its write log.
pub(super) const CALL: &str = "call";
/// Holds the id of the job that a call has become.
pub(super) const JOB: &str = "job";
/// Is locked while the agent with its name is connected, and holds its client's name.
const AGENT: &str = "agent";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WriterKind {
    /// It may write anything.
    #[default]
    Unlogged,
    /// A command with a write log.
    Logged,
    /// It records its own writes in history, which therefore minds it only if it was killed.
    SelfRecording,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Announcement {
    pub cause: CallInfo,
    /// The files that it is about to write, with their new content, if it knows them.
    #[serde(default)]
    pub writes: Vec<(RelPath, Hash)>,
    #[serde(default)]
    pub kind: WriterKind,
    #[serde(default = "history_alone")]
    pub readers: Vec<Reader>,
}

fn history_alone() -> Vec<Reader> {
    vec![Reader::History]
}

impl Announcement {
    /// For history alone.
    pub fn new(cause: CallInfo, kind: WriterKind) -> Self {
        Self { cause, writes: Vec::new(), kind, readers: history_alone() }
    }
}

/// One of this server's writers.
#[derive(Debug, Clone)]
pub(super) struct OwnWriter {
    /// Its `readers` are those that have yet to finish.
    pub announcement: Announcement,
    /// Its file, and where the log starts in it. `None` if the state folder would not take it.
    pub file: Option<(Arc<File>, u64)>,
    pub job: Option<String>,
}

#[derive(Debug)]
pub struct Writers {
    state: Arc<StateDir>,
    /// Oldest first.
    own: Mutex<Vec<OwnWriter>>,
}

/// Announces a writer until it is dropped. Its file stays for the readers that have not finished by then.
#[derive(Debug)]
pub struct Writer {
    writers: Arc<Writers>,
    pub cause: CallInfo,
    log: Option<Arc<File>>,
    readers: Vec<Reader>,
}

/// Says that an agent is connected, until it is dropped.
#[derive(Debug)]
pub struct Presence {
    folder: Dir,
    name: String,
    _lock: File,
}

impl Writers {
    /// Touches nothing on disk.
    pub fn new(state: Arc<StateDir>) -> Arc<Self> {
        Arc::new(Self { state, own: Mutex::default() })
    }

    /// If its file cannot be made, only this server knows of it, and it has no log.
    pub fn announce(self: &Arc<Self>, mut announcement: Announcement) -> Writer {
        let file = self.publish(&announcement).ok();
        let mut log = None;
        if announcement.kind == WriterKind::Logged {
            match &file {
                Some((file, _)) => log = Some(Arc::clone(file)),
                None => announcement.kind = WriterKind::Unlogged,
            }
        }
        let (cause, readers) = (announcement.cause.clone(), announcement.readers.clone());
        self.own.lock().push(OwnWriter { announcement, file, job: None });
        Writer { writers: Arc::clone(self), cause, log, readers }
    }

    /// The file gets its name last, so that nobody finds it empty or unlocked.
    fn publish(&self, announcement: &Announcement) -> io::Result<(Arc<File>, u64)> {
        let (folder, stem) = (self.make_folder()?, stem_of(&announcement.cause));
        let (mut header, draft) = (Vec::new(), format!("{stem}.new"));
        ciborium::into_writer(announcement, &mut header).map_err(io::Error::other)?;
        let (mut file, _) = folder.own_file(&draft)?;
        // Without `flock`, only other processes mistake the call for an interrupted one.
        let _ = file.try_lock();
        let published = file.write_all(&header).and_then(|()| folder.rename(&draft, &folder, format!("{stem}.{CALL}")));
        if let Err(error) = published {
            let _ = folder.remove_file(&draft);
            return Err(error);
        }
        Ok((Arc::new(file), header.len() as u64))
    }

    /// Whether this server has a call or a job that `reader` has not finished with.
    pub fn has_own(&self, reader: Reader) -> bool {
        self.own.lock().iter().any(|own| own.announcement.readers.contains(&reader))
    }

    /// Adds `record` to the log of this server's command `cause`, for what the server does on its behalf.
    pub fn log(&self, cause: &CallInfo, record: &LogRecord) {
        let mut bytes = Vec::new();
        self.edit_own(cause, |own| {
            if let Some((file, _)) = &own.file
                && record.encode(&mut bytes).is_ok()
            {
                let _ = (&**file).write_all(&bytes);
            }
        });
    }

    /// The tokens of the calls that are running, in any process.
    pub fn running_calls(&self) -> Vec<u64> {
        let others = self.locked_files(CALL).into_iter().filter_map(|stem| u64::from_str_radix(&stem, 16).ok());
        self.own.lock().iter().map(|own| own.announcement.cause.token).chain(others).collect()
    }

    /// The tokens of those that have become jobs.
    pub fn running_jobs(&self) -> HashSet<u64> {
        let jobs = self.folder().map(|folder| stems(&folder, JOB)).unwrap_or_default();
        let mut running = self.running_calls();
        running.retain(|token| jobs.contains(&format!("{token:016x}")));
        running.into_iter().collect()
    }

    pub fn connect(&self, Agent { id: agent_id, client }: &Agent) -> io::Result<Presence> {
        let (folder, name) = (self.make_folder()?, format!("{agent_id}.{AGENT}"));
        // Those of servers that were killed.
        let connected = self.connected_agents();
        for id in stems(&folder, AGENT).into_iter().filter(|id| !connected.contains(id)) {
            let _ = folder.remove_file(format!("{id}.{AGENT}"));
        }
        let draft = format!("{agent_id}.new");
        let (mut file, _) = folder.own_file(&draft)?;
        let _ = file.try_lock();
        // On a full disk it is connected all the same.
        let _ = file.write_all(client.as_bytes());
        folder.rename(&draft, &folder, &name)?;
        Ok(Presence { folder, name, _lock: file })
    }

    /// The ids of the agents that are connected to any server, and have made a call.
    pub fn connected_agents(&self) -> Vec<String> {
        self.locked_files(AGENT)
    }

    /// The same, with their clients' names.
    pub fn named_agents(&self) -> Vec<Agent> {
        let name_of = |id: &str| {
            let (file, _) = self.folder()?.open_file(format!("{id}.{AGENT}")).ok()?;
            io::read_to_string(file.take(256)).ok()
        };
        self.connected_agents().into_iter().map(|id| Agent { client: name_of(&id).unwrap_or_default(), id }).collect()
    }

    fn locked_files(&self, extension: &str) -> Vec<String> {
        let Some(folder) = self.folder() else { return Vec::new() };
        let mut stems = stems(&folder, extension);
        stems.retain(|stem| folder.open_file(format!("{stem}.{extension}")).is_ok_and(|(file, _)| is_locked(&file)));
        stems
    }

    /// Takes over the files of interrupted calls and jobs from `old`, where history store 2 may hold them.
    pub fn adopt(&self, old: &Dir) -> io::Result<()> {
        let folder = self.make_folder()?;
        old.entries()?.iter().try_for_each(|(name, _)| old.rename(name, &folder, name))
    }

    pub(super) fn own_writers(&self) -> Vec<OwnWriter> {
        self.own.lock().clone()
    }

    pub(super) fn folder(&self) -> Option<Dir> {
        self.state.open().ok()?.open_dir(FOLDER).ok()
    }

    pub(super) fn make_folder(&self) -> io::Result<Dir> {
        self.state.open()?.own_folder(FOLDER)
    }

    fn edit_own(&self, cause: &CallInfo, edit: impl FnOnce(&mut OwnWriter)) {
        if let Some(own) = self.own.lock().iter_mut().find(|own| own.announcement.cause.token == cause.token) {
            edit(own);
        }
    }
}

impl Writer {
    /// The file to which its writes are appended. `None` unless it is logged.
    pub fn log(&self) -> Option<&File> {
        self.log.as_deref()
    }

    /// Says that the command goes on after its call.
    pub fn become_job(&self, id: &str) {
        self.writers.edit_own(&self.cause, |own| own.job = Some(id.to_owned()));
        let name = format!("{}.{JOB}", stem_of(&self.cause));
        if let Some(folder) = self.writers.folder()
            && let Ok((mut file, stat)) = folder.own_file(&name)
            && stat.size == 0
        {
            // If that fails, other processes take the job for a command.
            let _ = file.write_all(id.as_bytes());
        }
    }

    /// Says that the writer has ended, and that `reader` has seen all that it did.
    pub fn finish(&self, reader: Reader) {
        self.writers.edit_own(&self.cause, |own| own.announcement.readers.retain(|each| *each != reader));
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let is_this = |own: &mut OwnWriter| own.announcement.cause.token == self.cause.token;
        // Its handle holds the lock until the file is gone, or says who has finished.
        let Some(own) = self.writers.own.lock().extract_if(.., is_this).next() else { return };
        let Some(folder) = self.writers.folder() else { return };
        let (stem, waiting) = (stem_of(&self.cause), &own.announcement.readers);
        if waiting.is_empty() {
            return remove_files(&folder, &stem);
        }
        for reader in self.readers.iter().filter(|reader| !waiting.contains(reader)) {
            Progress::finished().save(&folder, &stem, *reader);
        }
        // The supervisor may still have a handle, which would keep the lock.
        if let Some((file, _)) = &own.file {
            let _ = file.unlock();
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = self.folder.remove_file(&self.name);
    }
}

pub(super) fn stem_of(cause: &CallInfo) -> String {
    format!("{:016x}", cause.token)
}

/// The names in `folder` that end in `.extension`, without that.
fn stems(folder: &Dir, extension: &str) -> Vec<String> {
    let names = folder.entries().unwrap_or_default().into_iter().filter_map(|(name, _)| name.into_string().ok());
    names.filter_map(|name| Some(name.strip_suffix(extension)?.strip_suffix('.')?.to_owned())).collect()
}

/// The job's goes first, since by itself it would stand for a writer.
pub(super) fn remove_files(folder: &Dir, stem: &str) {
    for extension in [JOB, CALL, Reader::History.extension(), Reader::Guard.extension()] {
        let _ = folder.remove_file(format!("{stem}.{extension}"));
    }
}
