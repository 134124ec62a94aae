//! Learning what changed from the kernel, so that a call costs what it changed and not what the tree holds.
//!
//! There is no thread. On a local file system the kernel queues an event before the system call that caused it returns,
//! so whoever empties the queue knows of all that was done before. Whenever that cannot be relied on, the answer is
//! [`Changes::Unknown`], and the caller scans.
//!
//! Rebuildable folders and the state folder are not watched. Two kinds of write raise no event here: one through a
//! mapping, until it is unmapped and closed, and one through a hard link elsewhere (see [`ChangeFeed::note_hard_link`]).

mod changes;
mod inotify;
mod names;
mod status;
mod tree;

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

pub use changes::Changes;
use parking_lot::Mutex;
pub use status::{ScanReason, WatchStatus};

use self::{changes::PendingChanges, tree::WatchedTree};
use super::{listing::FolderListing, root::Root};
use crate::fs::{Dir, host};

/// How long one call spends on setting watches. The next call goes on from there.
const MAX_SETUP_TIME: Duration = Duration::from_secs(1);

/// How long to scan before trying again: a tree that was too large may have shrunk.
const RETRY_INTERVAL: Duration = Duration::from_secs(300);

/// Bounds our memory and the kernel's where the system's limit is very high.
const MAX_DEFAULT_WATCHES: usize = 65_536;

/// The workspace's one watcher. It does nothing until it is first asked.
#[derive(Debug, Clone)]
pub struct Watcher(Arc<Mutex<WatcherState>>);

#[derive(Debug)]
struct WatcherState {
    root: Arc<Root>,
    state_folder: Option<PathBuf>,
    max_watches: Option<usize>,
    tree: Option<WatchedTree>,
    /// Why there is no tree, and when to try again.
    stopped: Option<(ScanReason, Instant)>,
    backlogs: Vec<Weak<Mutex<PendingChanges>>>,
}

/// One subscriber's view of the changes.
#[derive(Debug)]
pub struct ChangeFeed {
    watcher: Watcher,
    backlog: Arc<Mutex<PendingChanges>>,
}

impl Watcher {
    pub(super) fn new(root: Arc<Root>, state_folder: Option<&Path>, max_watches: Option<usize>) -> Self {
        let state_folder = state_folder.map(Path::to_owned);
        let state = WatcherState { root, state_folder, max_watches, tree: None, stopped: None, backlogs: Vec::new() };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Makes no system call. The feed's first answer is [`Changes::Unknown`].
    pub fn subscribe(&self) -> ChangeFeed {
        let backlog = Arc::default();
        self.0.lock().backlogs.push(Arc::downgrade(&backlog));
        ChangeFeed { watcher: self.clone(), backlog }
    }

    /// Starts watching, and says how that went.
    pub fn status(&self) -> WatchStatus {
        let mut state = self.0.lock();
        match state.catch_up() {
            Ok(tree) => WatchStatus::Watching { folders: tree.folder_count(), limit: tree.limit },
            Err(reason) => WatchStatus::Scanning(reason),
        }
    }

    /// Why nothing is watched, if that is known without waiting.
    pub fn scan_reason(&self) -> Option<ScanReason> {
        let state = self.0.try_lock()?;
        match &state.stopped {
            Some((reason, _)) if state.tree.is_none() => Some(reason.clone()),
            _ => None,
        }
    }

    /// Whether a change among the entries of the folder at `path` reaches the feeds.
    pub fn is_watched(&self, path: &Path) -> bool {
        self.0.lock().tree.as_ref().is_some_and(|tree| tree.is_watched(path))
    }

    /// After this, [`Self::listing`] reflects all that was done before it.
    pub(super) fn catch_up(&self) {
        // Without watches, listings come from the disk.
        let _ = self.0.lock().catch_up();
    }

    /// The names in `dir`, which is open at `path`: from memory, if none has changed since they were last read.
    pub(super) fn listing(&self, path: &Path, dir: &Dir) -> io::Result<Arc<FolderListing>> {
        let slot = self.0.lock().tree.as_mut().and_then(|tree| tree.listing_slot(path));
        slot.map_or_else(|| FolderListing::read(dir).map(Arc::new), |slot| slot.get_or_read(dir))
    }

    /// Loses the queued events, as the kernel does when there are too many.
    #[cfg(test)]
    pub fn force_overflow(&self) {
        self.0.lock().drop_tree();
    }

    #[cfg(test)]
    pub fn force_scans(&self, reason: ScanReason) {
        self.0.lock().stop(reason);
    }
}

impl ChangeFeed {
    /// What may have changed between the last take and this one. Take first, and then look at the disk.
    /// It may block for a second, to watch new folders.
    pub fn take(&self) -> Changes {
        let mut state = self.watcher.0.lock();
        let is_watched = state.catch_up().is_ok_and(|tree| tree.is_complete());
        self.backlog.lock().take(is_watched)
    }

    /// True only if a take would now name no path. It never blocks.
    pub fn is_quiet(&self) -> bool {
        let Some(state) = self.watcher.0.try_lock() else { return false };
        let has_root = |tree: &WatchedTree| state.root.refresh().is_ok() && Arc::ptr_eq(&tree.root, state.root.dir());
        self.backlog.lock().is_empty() && state.tree.as_ref().is_some_and(|tree| tree.is_quiet() && has_root(tree))
    }

    /// Has `path`, a file in `dir`, reported when it gets or loses a hard link anywhere. Only the first few
    /// thousand files can be watched so.
    pub fn watch_links(&self, dir: &Dir, path: &Path) {
        if let Some(tree) = &mut self.watcher.0.lock().tree {
            tree.watch_file(dir, path);
        }
    }

    /// Makes the next take [`Changes::Unknown`], for a subscriber that could not finish with the last one.
    pub fn invalidate(&self) {
        self.backlog.lock().invalidate();
    }

    /// Puts `path`, a file with several names, into every take until the next [`Changes::Unknown`], since a write
    /// through another name raises no event for this one. True if that is news: then its other names may have been
    /// written unseen, and only a scan can tell.
    pub fn note_hard_link(&self, path: &Path) -> bool {
        self.backlog.lock().note_hard_link(path)
    }
}

impl WatcherState {
    /// Hands the queued events to the subscribers, and watches the folders that are new.
    fn catch_up(&mut self) -> Result<&WatchedTree, ScanReason> {
        if let Some((reason, _)) = self.stopped.as_ref().filter(|(_, retry)| Instant::now() < *retry) {
            return Err(reason.clone());
        }
        // Whoever goes on to use a root that has gone says so.
        let _ = self.root.refresh();
        self.backlogs.retain(|backlog| backlog.strong_count() > 0);
        let backlogs: Vec<_> = self.backlogs.iter().filter_map(Weak::upgrade).collect();
        let mut report = |path: &Path, what| backlogs.iter().for_each(|backlog| backlog.lock().record(path, what));
        let root = self.root.dir();
        if !self.tree.as_mut().is_some_and(|tree| Arc::ptr_eq(&tree.root, root) && tree.read_events(&mut report)) {
            self.drop_tree();
        }
        let tree = self.tree.take().map_or_else(|| self.new_tree(), Ok);
        match tree.and_then(|mut tree| tree.add_watches(Instant::now() + MAX_SETUP_TIME).map(|()| tree)) {
            Ok(tree) => Ok(self.tree.insert(tree)),
            Err(reason) => {
                self.stop(reason.clone());
                Err(reason)
            }
        }
    }

    fn new_tree(&self) -> Result<WatchedTree, ScanReason> {
        match self.max_watches.unwrap_or_else(default_max_watches) {
            0 => Err(ScanReason::TurnedOff),
            limit => WatchedTree::new(Arc::clone(self.root.dir()), self.state_folder.clone(), limit),
        }
    }

    /// Gives all watches back.
    fn drop_tree(&mut self) {
        self.tree = None;
        self.backlogs.iter().filter_map(Weak::upgrade).for_each(|backlog| backlog.lock().invalidate());
    }

    fn stop(&mut self, reason: ScanReason) {
        self.drop_tree();
        self.stopped = Some((reason, Instant::now() + RETRY_INTERVAL));
    }
}

/// The system's limit is for all of a user's programs together, and an editor wants a watch on each folder too.
fn default_max_watches() -> usize {
    const OLD_KERNELS_LIMIT: usize = 8192;
    let limit = host::read_text("/proc/sys/fs/inotify/max_user_watches").ok().and_then(|text| text.trim().parse().ok());
    (limit.unwrap_or(OLD_KERNELS_LIMIT) / 4).min(MAX_DEFAULT_WATCHES)
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
