//! Counts the opens of secret files that were not this program's own.
//!
//! inotify queues an open before the opener can connect, and names no opener. So an open counts against every command
//! that is running.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    io::{self, Write},
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use rustix::{
    fs::{
        OFlags,
        inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    },
    io::Errno,
};
use tokio::io::{Interest, unix::AsyncFd};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    error::os_message,
    fs::{Dir, SIGNAL_FILE, host, obey_signal_file},
    workspace::policy::SecretFile,
};

/// A close keeps inotify from merging two opens. A file that is replaced has lost a link, or has been moved.
const FILE_EVENTS: WatchFlags =
    WatchFlags::OPEN.union(WatchFlags::CLOSE_NOWRITE).union(WatchFlags::ATTRIB).union(WatchFlags::MOVE_SELF);
const SIGNAL_EVENTS: WatchFlags = WatchFlags::ATTRIB.union(WatchFlags::CLOSE_WRITE).union(WatchFlags::DONT_FOLLOW);

/// A command that opens a file without end must not keep the server here.
const MAX_EVENTS_IN_A_ROW: usize = 1 << 16;

#[derive(Debug, Default)]
pub struct SecretOpens(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// With the task that reads it. There is none until there is a secret file.
    inotify: Option<(Arc<OwnedFd>, AbortOnDropHandle<()>)>,
    files: Arc<[SecretFile]>,
    /// A watch lasts as long as its file, so a renamed one still counts.
    watches: HashMap<i32, PathBuf>,
    signal_folder: PathBuf,
    signal_watch: Option<i32>,
    signalled_names: BTreeSet<OsString>,
    /// The next open is our own.
    is_excused: bool,
    count: u64,
    latest: PathBuf,
    problem: Option<String>,
}

impl SecretOpens {
    /// Watches `files` too, and returns the count so far. The signal file goes into `signal_folder`. Needs a runtime.
    pub fn watch(self: &Arc<Self>, files: &Arc<[SecretFile]>, signal_folder: &Path) -> u64 {
        let mut state = self.0.lock();
        state.read_events();
        if !files.is_empty() && (!Arc::ptr_eq(&state.files, files) || state.signal_watch.is_none()) {
            state.files = Arc::clone(files);
            signal_folder.clone_into(&mut state.signal_folder);
            let watched = self.start(&mut state).and_then(|inotify| {
                state.watch_files(&inotify)?;
                state.watch_signal(&inotify)
            });
            let problem = watched.err().map(|error| os_message(&error));
            if let (None, Some(problem)) = (&state.problem, &problem) {
                tracing::warn!("cannot watch which commands open a secret file: {problem}");
            }
            state.problem = problem;
        }
        state.count
    }

    /// The file that was opened last, if any was since the count was `count`.
    pub fn since(&self, count: u64) -> Option<PathBuf> {
        let mut state = self.0.lock();
        state.read_events();
        if state.count > count { Some(state.latest.clone()) } else { None }
    }

    /// Why opens may go unnoticed.
    pub fn problem(&self) -> Option<String> {
        let state = self.0.lock();
        match state.inotify {
            Some(_) => state.problem.clone(),
            None => inotify::init(CreateFlags::CLOEXEC).err().map(|error| os_message(&error.into())),
        }
    }

    fn start(self: &Arc<Self>, state: &mut State) -> io::Result<Arc<OwnedFd>> {
        if let Some((inotify, _)) = &state.inotify {
            return Ok(Arc::clone(inotify));
        }
        let inotify = Arc::new(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?);
        // SAFETY: the `Arc` keeps this one descriptor open for as long as it is registered.
        let readable = unsafe { AsyncFd::register_with_interest(Arc::clone(&inotify), Interest::READABLE) }?;
        let task = tokio::spawn(keep_reading(Arc::downgrade(self), readable));
        state.inotify = Some((Arc::clone(&inotify), AbortOnDropHandle::new(task)));
        Ok(inotify)
    }
}

/// So that the queue never overflows, and a file that is replaced while a job runs is soon watched again.
async fn keep_reading(opens: Weak<SecretOpens>, inotify: AsyncFd<Arc<OwnedFd>>) {
    while let Ok(mut ready) = inotify.readable().await {
        let Some(opens) = opens.upgrade() else { return };
        ready.clear_ready();
        opens.0.lock().read_events();
    }
}

impl State {
    fn watch_files(&mut self, inotify: &OwnedFd) -> io::Result<()> {
        for file in self.files.iter() {
            match inotify::add_watch(inotify, &file.path, FILE_EVENTS) {
                Ok(watch) => drop(self.watches.entry(watch).or_insert_with(|| file.path.clone())),
                Err(error @ (Errno::NOSPC | Errno::NOMEM)) => return Err(error.into()),
                // It is gone, or as closed to commands as to us.
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn watch_signal(&mut self, inotify: &OwnedFd) -> io::Result<()> {
        let is_known = |path: &PathBuf| path.file_name().is_some_and(|name| self.signalled_names.contains(name));
        if self.signal_watch.is_some() && self.watches.values().all(is_known) {
            return Ok(());
        }
        // We open a link's target under its own name.
        let paths = self.watches.values().flat_map(|path| [path.clone(), host::real_path(path)]);
        self.signalled_names.extend(paths.filter_map(|path| Some(path.file_name()?.to_owned())));
        let list: Vec<u8> =
            self.signalled_names.iter().flat_map(|name| [name.as_encoded_bytes(), b"\0"].concat()).collect();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC;
        Dir::open_ambient(&self.signal_folder)?.open_regular(SIGNAL_FILE.as_ref(), flags, 0o600)?.0.write_all(&list)?;
        self.signal_watch = Some(inotify::add_watch(inotify, self.signal_folder.join(SIGNAL_FILE), SIGNAL_EVENTS)?);
        obey_signal_file(&self.signal_folder);
        Ok(())
    }

    fn read_events(&mut self) {
        let Some(inotify) = self.inotify.as_ref().map(|(inotify, _)| Arc::clone(inotify)) else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut reader, mut may_be_replaced) = (inotify::Reader::new(&*inotify, &mut buffer), false);
        for _ in 0..MAX_EVENTS_IN_A_ROW {
            let Ok(event) = reader.next() else { break };
            let (watch, what) = (event.wd(), event.events());
            if Some(watch) == self.signal_watch {
                self.is_excused = what.contains(ReadFlags::ATTRIB);
                if what.contains(ReadFlags::IGNORED) {
                    self.signal_watch = None;
                }
            } else if what.intersects(ReadFlags::OPEN | ReadFlags::QUEUE_OVERFLOW) {
                self.count_open(watch);
            } else if !what.contains(ReadFlags::CLOSE_NOWRITE) {
                may_be_replaced = true;
                if what.contains(ReadFlags::IGNORED) {
                    self.watches.remove(&watch);
                }
            }
        }
        if may_be_replaced {
            // The next command tries again, and reports a failure.
            let _ = self.watch_files(&inotify);
        }
    }

    /// After an overflow, the `watch` is none of ours.
    fn count_open(&mut self, watch: i32) {
        let opened = self.watches.get(&watch);
        if std::mem::take(&mut self.is_excused) && opened.is_some() {
            return;
        }
        self.count += 1;
        if let Some(path) = opened.or(self.watches.values().next()) {
            self.latest.clone_from(path);
        }
    }
}
