//! The handle to a workspace's history, and a session: one turn at its store, under the lock.

use std::{
    io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};

use super::{
    coverage::Coverage,
    error::{HistoryError, Result},
    model::{clock::Clock, policy::HistoryPolicy},
    notice::Notice,
    store::{
        self, LentReserve, RUNNING_FOLDER, Store, StoreFiles,
        owner::{Relation, WorkspaceInode},
    },
    walk::watched::FileWatch,
    working_copy::{Activity, WorkingCopy},
};
use crate::{
    fs::{Dir, FileLock, FileTime},
    settings::{BadSetting, Settings},
    workspace::Workspace,
    writers::{CallInfo, Reader, Writer, Writers},
};

/// The store's folder in the state folder.
pub(super) const STORE_FOLDER: &str = "history";

/// How long a request about history itself waits for the store.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HistoryUser {
    /// Leaves its settings in the store.
    Server,
    /// Follows the settings in the store, except those that it was given.
    Terminal,
}

pub struct History {
    pub(super) workspace: Arc<Workspace>,
    settings: Arc<Settings>,
    pub(super) clock: Arc<Clock>,
    writers: Arc<Writers>,
    role: HistoryUser,
    cached: Mutex<Cached>,
    /// Held through an undo or a restore, so that the next one starts from its result.
    pub(super) reverting: Mutex<()>,
    pub(super) copying_ahead: Mutex<()>,
    /// Whether the last session left files that wait for their copy.
    has_backlog: AtomicBool,
    watch: FileWatch,
    /// The newest call during which history failed, until the store says so.
    unrecorded: Mutex<Option<CallInfo>>,
    has_warned: AtomicBool,
    /// What was found lost, until it has been reported.
    loss: Mutex<Option<Notice>>,
    activity: Activity,
    snapshot_count: Mutex<Option<usize>>,
    last_serial: AtomicU64,
}

/// What is kept between calls. Empty until the first.
#[derive(Default)]
struct Cached {
    store: Option<Store>,
    coverage: Option<Coverage>,
    identity: Option<u64>,
    /// What is left of the store after a fault, in case that was the deletion of its folder.
    files: Option<StoreFiles>,
    root_generation: usize,
    /// The state folder's mark, when that was last found to mean this project.
    owner: Option<WorkspaceInode>,
}

/// The store and the folder, while this thread alone, of all processes, has them.
pub(super) struct Session<'a> {
    pub store: &'a mut Store,
    pub copy: WorkingCopy<'a>,
    pub writers: &'a Arc<Writers>,
    pub notices: &'a mut Vec<Notice>,
}

impl History {
    /// Touches nothing on disk.
    pub fn new(workspace: Arc<Workspace>, settings: Arc<Settings>, role: HistoryUser) -> Result<Self, BadSetting> {
        crate::workspace::Exclusions::new(&settings.history_exclude)
            .map_err(|error| BadSetting::new("MCP_HISTORY_EXCLUDE", error.to_string()))?;
        Ok(Self {
            watch: FileWatch::new(workspace.watcher().subscribe(), workspace.watcher().subscribe()),
            writers: Writers::new(Arc::clone(workspace.state())),
            unrecorded: Mutex::default(),
            clock: Arc::default(),
            workspace,
            settings,
            role,
            cached: Mutex::default(),
            reverting: Mutex::default(),
            copying_ahead: Mutex::default(),
            has_backlog: AtomicBool::new(false),
            has_warned: AtomicBool::new(false),
            loss: Mutex::default(),
            activity: Activity::default(),
            snapshot_count: Mutex::default(),
            last_serial: AtomicU64::new(0),
        })
    }

    pub fn workspace(&self) -> &Arc<Workspace> {
        &self.workspace
    }

    /// The registry that this history reads. A server announces its calls there.
    pub fn writers(&self) -> &Arc<Writers> {
        &self.writers
    }

    /// Whether [`Self::copy_ahead`] has something to do, and nobody is doing it.
    pub fn wants_to_copy_ahead(&self) -> bool {
        self.has_backlog.load(Ordering::Relaxed) && !self.copying_ahead.is_locked()
    }

    /// The newest serial when this process last had the store. It does not wait for that.
    pub fn last_known_serial(&self) -> u64 {
        self.last_serial.load(Ordering::Relaxed)
    }

    pub(super) fn max_bytes(&self) -> u64 {
        self.settings.history_max_bytes
    }

    /// When the store in this state folder was last written, if there is one.
    pub fn last_written(state_folder: &Path) -> Option<FileTime> {
        let store = Dir::open_ambient(state_folder).and_then(|state| state.open_dir(STORE_FOLDER)).ok()?;
        Some(store.stat(store::JOURNAL_FILE).ok()??.mtime)
    }

    /// Makes no store, and does not wait for a busy one: the last known count stands in.
    pub fn snapshot_count(&self) -> Option<usize> {
        if Self::last_written(self.workspace.state().path()).is_none() {
            return Some(0);
        }
        let mut notices = Vec::new();
        let _ = self.session(Instant::now() + Duration::from_millis(50), &mut notices, |_| Ok(()));
        *self.snapshot_count.lock()
    }

    /// Fails if the state folder serves another project. It opens the store only if the folder is not the one last seen.
    pub fn check_project(&self) -> Result<()> {
        let owner = WorkspaceInode::of(self.workspace.state().path());
        if owner.is_none_or(|owner| owner.is(self.workspace.root_path())) {
            return Ok(());
        }
        match self.wait_for_session(&mut Vec::new(), |_| Ok(())) {
            Err(error @ HistoryError::OtherProject) => Err(error),
            // Any other fault is reported by the call that meets it.
            _ => Ok(()),
        }
    }

    /// A notice, once, if the store or some of it was found deleted.
    pub fn take_loss_notice(&self) -> Option<Notice> {
        self.loss.lock().take()
    }

    /// Grows while long work goes on.
    pub fn progress(&self) -> u64 {
        self.activity.progress.load(Ordering::Relaxed)
    }

    /// Runs `work` under the store's lock, and commits what it recorded.
    pub(super) fn session<T>(
        &self,
        deadline: Instant,
        notices: &mut Vec<Notice>,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let mut cached = self.wait_for_cache(deadline).ok_or(HistoryError::Busy)?;
        self.workspace.refresh_root()?;
        let dir = self.open_store_folder()?;
        let turn = lock(&dir, deadline)?;
        let state = self.workspace.state().open()?;
        let reserve = LentReserve::if_needed(&state);
        // Taken out meanwhile, so that after a fault or a panic it is loaded afresh.
        let mut store = self.current_store(&mut cached, dir)?;
        match self.relation_to(&mut cached, &store) {
            Relation::Same => {}
            Relation::Successor if self.role == HistoryUser::Server => {
                state.rename(STORE_FOLDER, &state, format!("{STORE_FOLDER}-{:016x}", store.identity()))?;
                *cached = Cached { root_generation: cached.root_generation, ..Cached::default() };
                drop((store, reserve, turn, cached));
                return self.session(deadline, notices, work);
            }
            Relation::Successor | Relation::Stranger => return Err(HistoryError::OtherProject),
        }
        let mut is_sound = false;
        let outcome = self.current_coverage(&mut cached, &mut store).and_then(|coverage| {
            self.mark_unrecorded_call(&mut store)?;
            let copy = self.working_copy(&coverage);
            let outcome = work(&mut Session { store: &mut store, copy, writers: &self.writers, notices });
            if !matches!(outcome, Err(HistoryError::Io(_))) {
                store.commit()?;
                self.remember_outline(&store);
                // The work itself is safe by now, so it does not fail with the tidying.
                let tidied = store.tidy(coverage.policy.max_bytes, copy.build_output());
                is_sound = tidied.inspect_err(|error| tracing::warn!("cannot tidy the history store: {error}")).is_ok();
            }
            cached.coverage = Some(coverage);
            outcome
        });
        notices.extend(store.take_evicted().map(Notice::Evicted));
        if is_sound {
            cached.store = Some(store);
        } else {
            cached.files = store.into_files();
        }
        outcome
    }

    /// Reads the store as this process last had it, without its lock. `None` unless that is how it still is.
    pub(super) fn peek<T>(&self, deadline: Instant, look: impl FnOnce(&Store, WorkingCopy) -> T) -> Option<T> {
        let cached = self.wait_for_cache(deadline)?;
        let store = cached.store.as_ref().filter(|store| store.is_current())?;
        Some(look(store, self.working_copy(cached.coverage.as_ref()?)))
    }

    fn wait_for_cache(&self, deadline: Instant) -> Option<MutexGuard<'_, Cached>> {
        self.activity.waiting.fetch_add(1, Ordering::Relaxed);
        let cached = self.cached.try_lock_until(deadline);
        self.activity.waiting.fetch_sub(1, Ordering::Relaxed);
        cached
    }

    fn working_copy<'a>(&'a self, coverage: &'a Coverage) -> WorkingCopy<'a> {
        let Self { workspace, settings, clock, watch, activity, .. } = self;
        WorkingCopy { workspace, settings, coverage, clock, watch, activity }
    }

    /// Keeps what can be asked without waiting for the store.
    fn remember_outline(&self, store: &Store) {
        *self.snapshot_count.lock() = Some(store.snapshots.len());
        self.last_serial.store(store.next_serial() - 1, Ordering::Relaxed);
        let has_uncopied_objects = store.git.repositories().any(|(_, repository)| !repository.uncopied.is_empty());
        self.has_backlog.store(store.index.waiting().for_time > 0 || has_uncopied_objects, Ordering::Relaxed);
    }

    fn open_store_folder(&self) -> io::Result<Dir> {
        self.workspace.state().open()?.own_folder(STORE_FOLDER)
    }

    fn current_store(&self, cached: &mut Cached, dir: Dir) -> Result<Store> {
        let generation = self.workspace.root_generation();
        let has_new_root = std::mem::replace(&mut cached.root_generation, generation) != generation;
        if let Some(mut store) = cached.store.take() {
            if !has_new_root && store.lies_in(&dir)? && store.catch_up()? {
                return Ok(store);
            }
            cached.files = store.into_files();
        }
        let dir = Arc::new(dir);
        let store = Store::load(&dir, self.workspace.state().seal_key()?, &self.clock, cached.files.as_mut())?;
        if let Ok(interrupted) = dir.open_dir(RUNNING_FOLDER) {
            self.writers.adopt(&interrupted)?;
            dir.remove_dir(RUNNING_FOLDER)?;
        }
        cached.files = None;
        self.watch.git_feed.invalidate();
        if cached.identity.replace(store.identity()).is_some_and(|known| known != store.identity()) {
            *self.loss.lock() = Some(Notice::StoreLost);
        } else if store.was_cut() {
            *self.loss.lock() = Some(Notice::StorePartlyLost);
        } else if store.was_rescued() {
            self.loss.lock().get_or_insert(Notice::StoreRescued);
        }
        if store.was_rescued() || has_new_root {
            // The server then leaves its mark in the state folder again.
            cached.coverage = None;
        }
        Ok(store)
    }

    fn relation_to(&self, cached: &mut Cached, store: &Store) -> Relation {
        let owner = WorkspaceInode::of(self.workspace.state().path());
        let relation = match &owner {
            Some(found) if owner != cached.owner => found.relation_of(&self.workspace, store),
            _ => Relation::Same,
        };
        if relation == Relation::Same {
            cached.owner = owner;
        }
        relation
    }

    fn current_coverage(&self, cached: &mut Cached, store: &mut Store) -> Result<Coverage> {
        let is_server = self.role == HistoryUser::Server;
        let policy = HistoryPolicy::new(&self.settings, if is_server { None } else { store.policy.as_ref() });
        // Once, or two servers that differ would take turns.
        if is_server && (cached.coverage.is_none() || store.policy.is_none()) {
            let _ = WorkspaceInode::record(&self.workspace)
                .inspect_err(|error| tracing::warn!("cannot mark the store: {error}"));
            cached.owner = WorkspaceInode::of(self.workspace.state().path());
            if store.policy.as_ref() != Some(&policy) {
                store.put(&policy)?;
            }
        }
        match cached.coverage.take().filter(|coverage| coverage.policy == policy) {
            Some(coverage) => Ok(coverage),
            None => Ok(Coverage::new(policy, &self.workspace)?),
        }
    }

    /// Remembers that a fault kept `writer` out of the history. An undo must then not take an older change for the
    /// newest, and what a later scan finds is likely to be this call's. So its file stays, unless no scan can come.
    pub(super) fn note_unrecorded(&self, writer: &Writer, is_over: bool) {
        *self.unrecorded.lock() = Some(writer.cause.clone());
        let is_newer = |dir: Dir| matches!(store::check_format(&dir, false), Err(HistoryError::Newer(_)));
        if is_over && self.open_store_folder().is_ok_and(is_newer) {
            writer.finish(Reader::History);
        }
    }

    fn mark_unrecorded_call(&self, store: &mut Store) -> Result<()> {
        let mut unrecorded = self.unrecorded.lock();
        if let Some(cause) = &*unrecorded {
            store.add_unrecorded(cause)?;
            store.commit()?;
            *unrecorded = None;
        }
        Ok(())
    }

    /// A [`Self::session`] that waits up to [`LOCK_TIMEOUT`] for the store.
    pub(super) fn wait_for_session<T>(
        &self,
        notices: &mut Vec<Notice>,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        self.session(Instant::now() + LOCK_TIMEOUT, notices, work)
    }

    /// Repeats `work` until it gives a result, and lets other calls have the store in between.
    pub(super) fn in_slices<T>(
        &self,
        notices: &mut Vec<Notice>,
        mut work: impl FnMut(&mut Session) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            match self.wait_for_session(notices, &mut work)? {
                Some(result) => return Ok(result),
                None => thread::sleep(Duration::from_millis(15)),
            }
        }
    }

    pub(super) fn first_change_warning(&self) -> Option<Notice> {
        self.workspace.state().inside_workspace()?;
        let has_warned = self.has_warned.swap(true, Ordering::Relaxed);
        if has_warned { None } else { Some(Notice::StoreInsideWorkspace) }
    }
}

fn lock(store: &Dir, deadline: Instant) -> Result<FileLock> {
    let timeout = deadline.saturating_duration_since(Instant::now());
    let locked = store.lock(timeout).or_else(|error| match error.kind() {
        io::ErrorKind::TimedOut => Err(error),
        // NFS locks only what is open for writing.
        _ => FileLock::take(store.own_file("lock")?.0.into(), timeout),
    });
    locked.map_err(|error| if error.kind() == io::ErrorKind::TimedOut { HistoryError::Busy } else { error.into() })
}
