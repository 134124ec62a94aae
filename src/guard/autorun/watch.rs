//! The server's side of the guard: when it looks, and what it has to say.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    entry::AutorunNotice,
    intercept::Interceptor,
    ledger::Ledger,
    look::{Lookout, Occasion},
    news::Scope,
    roots::WatchedRoots,
};
use crate::{
    error::os_message,
    settings::{AutorunMode, Settings},
    workspace::Workspace,
    writers::{
        CallInfo, Reader, Writers,
        log::{Detour, GuardedWrite, Place},
    },
};

/// What a running command wrote in place is put back by the second poll that sees it, so that a `chmod` still finds it.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

pub struct Autorun {
    workspace: Arc<Workspace>,
    settings: Arc<Settings>,
    writers: Arc<Writers>,
    lookout: Mutex<Lookout>,
    /// Apart from the lookout, so that the protocol's thread never waits for a look.
    notices: Arc<Mutex<Vec<AutorunNotice>>>,
    next_poll: Mutex<Instant>,
}

impl Autorun {
    /// Touches nothing on disk.
    pub fn new(workspace: Arc<Workspace>, settings: Arc<Settings>, writers: Arc<Writers>) -> Self {
        let notices = Arc::<Mutex<_>>::default();
        let lookout = Mutex::new(Lookout::new(&workspace, &settings, &writers, &notices));
        Self { workspace, settings, writers, lookout, notices, next_poll: Mutex::new(Instant::now()) }
    }

    /// Whether a write to `path` may be put back, as far as was known at the last look.
    pub fn holds(&self, path: &Path) -> bool {
        self.settings.autorun == AutorunMode::Hold && self.lookout.lock().paths.contains(path)
    }

    /// Whether [`Self::holds`] knows of more than the table.
    pub fn has_looked(&self) -> bool {
        self.lookout.lock().baseline.is_some()
    }

    /// The places besides the usual ones at which a command's writes must wait for [`Self::before_write`]. `None` if
    /// none must. Call it after [`Self::look_before`].
    pub fn guarded_places(&self) -> Option<Vec<Place>> {
        let holds_any = self.settings.autorun == AutorunMode::Hold || self.settings.git_dir.is_some();
        if holds_any { Some(self.lookout.lock().unusual_places.clone()) } else { None }
    }

    /// Call before a writer is announced, so that what the person has changed by now stays theirs. It also finds what
    /// jobs have changed so far.
    pub fn look_before(&self, scope: Scope) {
        self.lookout.lock().look(Occasion::Before, scope);
    }

    /// Reports or holds what `call` has written.
    pub fn look_after(&self, call: &CallInfo, scope: Scope) {
        self.lookout.lock().look(Occasion::After(call), scope);
    }

    /// For a system call of the command `author`. `None` if it goes on as it is.
    pub fn before_write(&self, author: &CallInfo, write: &GuardedWrite) -> Option<Detour> {
        let roots = WatchedRoots::open(&self.workspace, self.settings.git_dir.as_deref());
        Interceptor { lookout: &mut self.lookout.lock(), roots: &roots, author }.answer(write)
    }

    /// For a file tool that is about to give each path these bytes. Says of each whether it was held instead.
    pub fn withhold(&self, author: &CallInfo, writes: &[(&Path, &[u8])]) -> Vec<bool> {
        self.lookout.lock().withhold(author, writes)
    }

    /// Ask a few times a second while a command runs. If it is true, call [`Self::poll`].
    pub fn takes_poll(&self) -> bool {
        let (mut next, now) = (self.next_poll.lock(), Instant::now());
        let is_due = now >= *next;
        if is_due {
            *next = now + POLL_INTERVAL;
        }
        is_due
    }

    pub fn poll(&self) {
        self.lookout.lock().look(Occasion::Poll, Scope::Paths(&[]));
    }

    /// For a server whose commands have all ended, and that is about to exit.
    pub fn shut_down(&self) {
        if self.writers.has_own(Reader::Guard) {
            self.lookout.lock().look(Occasion::ShutDown, Scope::Anywhere);
        }
    }

    /// What has been found since the last call.
    pub fn take_notices(&self) -> Vec<AutorunNotice> {
        std::mem::take(&mut self.notices.lock())
    }

    /// Whether holding is in force. If not, why, and the remedy. `state_is_exposed` if commands can write the state folder.
    pub fn probe(&self, state_is_exposed: bool) -> Result<(), String> {
        if state_is_exposed {
            return Err("commands can write the state folder, and so approve their own changes; \
                        put it out of their reach with MCP_STATE_DIR, and keep commands confined"
                .into());
        }
        let probe = Ledger::open(self.workspace.state()).and_then(|ledger| ledger.probe());
        probe.map_err(|error| format!("the state folder cannot keep a held change: {}", os_message(&error)))
    }
}
