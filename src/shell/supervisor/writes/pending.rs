//! The entries that a command has begun to change, and the sealing of each as soon as it is done with it.
//!
//! The kernel does not say when a call is over. It is, once its thread is seen anywhere else.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    mem,
    time::{Duration, Instant},
};

use super::{
    changes::Change,
    log_file::LogFile,
    made::{Extent, MadeList},
    open_files,
    resolve::Entry,
    threads,
};
use crate::{
    fs::Stat,
    shell::{
        confine::{Notification, SystemCall},
        supervisor::real_path::RealPath,
    },
    writers::log::{LogRecord, Place, Seal},
};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// With no more than these pending, each call of the command is an occasion to look at them all.
const FEW: usize = 8;

/// Keeps the looks at many open files to a small share of the time.
const PAUSE_PER_OPEN_FILE: Duration = Duration::from_micros(200);

/// No call uses this much processor time before it takes effect.
const TICKS_OF_A_CALL: u64 = 2;

/// Twice this many seals are remembered, at most.
const SEALS_PER_GENERATION: usize = 50_000;

#[derive(Clone)]
pub enum Purpose {
    /// `is_own`: nobody else's content is at stake there.
    Log {
        place: Place,
        is_own: bool,
    },
    List(Extent),
}

/// A thread whose call has been let through, and may not have run yet.
struct Caller {
    thread: u32,
    call: SystemCall,
    was_looked_at: bool,
    ticks: Option<u64>,
}

struct Begun {
    path: RealPath,
    purpose: Purpose,
    may_be_open: bool,
    callers: Vec<Caller>,
    /// The file that was logged as still open, as it was last seen.
    held: Option<Seal>,
}

pub struct Pending {
    pub log: LogFile,
    pub made: MadeList,
    /// Those that wait for a call, or for their first look: about one for each thread.
    fresh: Vec<Begun>,
    open: HashMap<RealPath, Begun>,
    own: OwnSeals,
    pause: Duration,
    next_look: Option<Instant>,
    next_look_at_open: Instant,
}

impl Pending {
    pub fn new(log: LogFile, made: MadeList) -> Self {
        Self {
            log,
            made,
            fresh: Vec::new(),
            open: HashMap::new(),
            own: OwnSeals::default(),
            pause: FIRST_PAUSE,
            next_look: None,
            next_look_at_open: Instant::now(),
        }
    }

    /// Whether the entry, in a logged folder, holds only what this command put there or history has a copy of.
    pub fn is_own(&self, entry: &Entry) -> bool {
        let Some(found) = &entry.found else { return true };
        let is_being_written = self.get(&entry.path).is_some_and(|begun| {
            matches!(begun.purpose, Purpose::Log { is_own: true, .. })
                && begun.held.is_none_or(|held| held.inode == found.inode)
        });
        is_being_written || self.own.contains(found)
    }

    /// Whether a command made the entry, which lies outside the logged folders.
    pub fn was_made(&mut self, path: &RealPath) -> bool {
        self.get(path).is_some() || self.made.contains(path)
    }

    /// Takes a change that `call` is about to make. Without a purpose, it only keeps begun what is so already.
    pub fn begin(&mut self, Change { entry, effect }: &Change, purpose: Option<Purpose>, call: &Notification) {
        let caller = Caller { thread: call.thread, call: call.call, was_looked_at: false, ticks: None };
        let Some(purpose) = purpose else { return self.join(&entry.path, caller) };
        let found = entry.found.as_ref().map(Seal::of);
        let earlier = self.take(&entry.path);
        let mut needs_record = earlier.is_none();
        let mut begun = earlier.unwrap_or_else(|| Begun::new(entry.path.clone(), purpose.clone()));
        if let Purpose::Log { place, .. } = &purpose {
            let was_replaced = begun.held.is_some_and(|held| found.is_none_or(|found| found.inode != held.inode));
            if was_replaced {
                self.log.add(&LogRecord::Left { place: place.clone(), state: begun.held });
            }
            if was_replaced || effect.replaces_entry() {
                needs_record |= begun.held.take().is_some();
            }
            if needs_record {
                self.log.add(&LogRecord::Begun { place: place.clone(), found });
            }
        }
        begun.purpose = purpose;
        begun.may_be_open |= effect.may_leave_open();
        begun.callers.push(caller);
        self.add(begun);
    }

    /// For a call that changes the entry only if another comes first: keeps it begun until both are over.
    fn join(&mut self, path: &RealPath, caller: Caller) {
        if let Some(begun) = self.fresh.iter_mut().find(|begun| begun.path == *path && !begun.callers.is_empty()) {
            begun.may_be_open = true;
            begun.callers.push(caller);
        }
    }

    /// The pending entries beneath `folder`, which is about to be renamed. Their open files go along.
    pub fn beneath(&self, folder: &RealPath) -> Vec<Entry> {
        let all = self.fresh.iter().chain(self.open.values());
        all.filter(|begun| begun.path != *folder && begun.path.is_within(folder))
            .map(|begun| Entry::at(begun.path.clone()))
            .collect()
    }

    /// `thread` is in no call that was let through before.
    pub fn moved_on(&mut self, thread: u32) {
        for begun in &mut self.fresh {
            begun.callers.retain(|caller| caller.thread != thread);
        }
    }

    /// At a call or an exit: seals what is quick to seal, but for the paths that are about to change again.
    pub fn seal_promptly(&mut self, is_changing: impl Fn(&RealPath) -> bool) {
        if self.open.len() <= FEW {
            self.fresh.extend(self.open.drain().map(|(_, begun)| begun));
        }
        let are_few = self.fresh.len() <= FEW;
        for mut begun in mem::take(&mut self.fresh) {
            if is_changing(&begun.path) {
                self.fresh.push(begun);
                continue;
            }
            if are_few {
                begun.callers.retain_mut(|caller| caller.was_looked_at || !caller.waits_elsewhere());
            }
            self.try_seal(begun);
        }
    }

    pub fn next_look(&self) -> Option<Instant> {
        self.next_look
    }

    /// Looks at all that is pending. Many open files get their look only when it is due, or if `is_thorough`.
    pub fn look(&mut self, is_thorough: bool) {
        let now = Instant::now();
        if is_thorough || now >= self.next_look_at_open {
            self.next_look_at_open = now + PAUSE_PER_OPEN_FILE * self.open.len() as u32;
            self.fresh.extend(self.open.drain().map(|(_, begun)| begun));
        }
        for mut begun in mem::take(&mut self.fresh) {
            begun.callers.retain_mut(|caller| !caller.waits_elsewhere() && !caller.has_run_on());
            self.try_seal(begun);
        }
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        self.next_look = (!self.fresh.is_empty() || !self.open.is_empty()).then(|| Instant::now() + self.pause);
    }

    /// For when no process is left.
    pub fn seal_all(&mut self) {
        for mut begun in mem::take(&mut self.fresh).into_iter().chain(mem::take(&mut self.open).into_values()) {
            begun.callers.clear();
            begun.may_be_open = false;
            self.try_seal(begun);
        }
    }

    fn try_seal(&mut self, mut begun: Begun) {
        let (place, is_own) = match &begun.purpose {
            Purpose::Log { place, is_own } if begun.callers.is_empty() => (place.clone(), *is_own),
            Purpose::Log { .. } => return self.fresh.push(begun),
            Purpose::List(extent) => {
                // Another command may want to use it at once, so it is listed as soon as it is there.
                self.made.add(&begun.path, *extent);
                if !begun.callers.is_empty() {
                    self.fresh.push(begun);
                }
                return;
            }
        };
        let (found, is_open) = match begun.may_be_open {
            true => open_files::look_at(&begun.path),
            false => (Entry::at(begun.path.clone()).found, false),
        };
        let state = found.as_ref().map(Seal::of);
        if begun.held.is_some_and(|held| state.is_none_or(|state| state.inode != held.inode)) {
            // Somebody else has removed or replaced the file that the command has open.
            return self.log.add(&LogRecord::Left { place, state: begun.held });
        }
        match found {
            Some(found) if is_open => {
                if begun.held.is_none() {
                    self.log.add(&LogRecord::StillOpen { place, inode: found.inode });
                }
                begun.held = state;
                self.open.insert(begun.path.clone(), begun);
                return;
            }
            Some(found) if is_own => self.own.insert(&found),
            _ => {}
        }
        self.log.add(&LogRecord::Left { place, state });
    }

    fn add(&mut self, begun: Begun) {
        self.fresh.push(begun);
        self.pause = FIRST_PAUSE;
        let soon = Instant::now() + FIRST_PAUSE;
        self.next_look = Some(self.next_look.map_or(soon, |planned| planned.min(soon)));
    }

    fn get(&self, path: &RealPath) -> Option<&Begun> {
        self.fresh.iter().find(|begun| begun.path == *path).or_else(|| self.open.get(path))
    }

    fn take(&mut self, path: &RealPath) -> Option<Begun> {
        match self.fresh.iter().position(|begun| begun.path == *path) {
            Some(index) => Some(self.fresh.remove(index)),
            None => self.open.remove(path),
        }
    }
}

impl Begun {
    fn new(path: RealPath, purpose: Purpose) -> Self {
        Self { path, purpose, may_be_open: false, callers: Vec::new(), held: None }
    }
}

impl Caller {
    fn waits_elsewhere(&mut self) -> bool {
        self.was_looked_at = true;
        threads::is_in_call(self.thread, &self.call) == Some(false)
    }

    /// For a thread that never waits.
    fn has_run_on(&mut self) -> bool {
        threads::used_ticks(self.thread).is_none_or(|now| now >= *self.ticks.get_or_insert(now) + TICKS_OF_A_CALL)
    }
}

/// Hashes of what the command left as its own, under whichever name. Forgetting one only costs a question.
#[derive(Default)]
struct OwnSeals {
    hasher: RandomState,
    recent: HashSet<u64>,
    older: HashSet<u64>,
}

impl OwnSeals {
    fn insert(&mut self, stat: &Stat) {
        if self.recent.len() == SEALS_PER_GENERATION {
            self.older = mem::take(&mut self.recent);
        }
        self.recent.insert(self.hash(stat));
    }

    fn contains(&self, stat: &Stat) -> bool {
        let hash = self.hash(stat);
        self.recent.contains(&hash) || self.older.contains(&hash)
    }

    fn hash(&self, stat: &Stat) -> u64 {
        let Seal { inode, mode, content } = Seal::of(stat);
        self.hasher.hash_one((stat.device, inode, mode, content))
    }
}
