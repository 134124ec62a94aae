//! Answers a command that is about to change an entry which it did not make. Its system call waits meanwhile.

use std::time::{Duration, Instant};

use super::{
    builders,
    files::{Room, preserve},
};
use crate::{
    history::{
        error::{HistoryError, Result},
        git::{self, GitScanner},
        model::summary::PathSample,
        record::CommandRecording,
        scan,
        session::{History, LOCK_TIMEOUT, Session},
        store::Store,
        working_copy::WorkingCopy,
    },
    tree::{Entry, RelPath, UntrackedReason},
    writers::log::{Action, Intent, Place, Root, Verdict},
};

/// A command that takes one file of a folder often takes them all, and they are copied faster together.
const MAX_NEIGHBOURS: usize = 512;

/// What a write needs before it may go on.
enum Need {
    Nothing,
    /// It lies in this folder, which needs no copies. If `is_named`, a review says that it was rewritten.
    Waiver {
        folder: RelPath,
        is_named: bool,
    },
    Store,
}

impl History {
    /// Records what others have done to the entry, and has it copied. It refuses the write if that fails.
    pub fn before_write(&self, recording: &CommandRecording, intent: &Intent) -> Verdict {
        if *recording.has_failed.lock() {
            return Verdict::Proceed;
        }
        let (patience, room) = {
            let record = recording.gate.lock();
            let patience = if record.is_busy { Duration::ZERO } else { LOCK_TIMEOUT };
            (patience, if record.is_full { Room::AsItIs } else { Room::Make })
        };
        let (deadline, mut notices) = (Instant::now() + patience, Vec::new());
        let answered = match self.peek(deadline, |store, copy| need_of(store, copy, intent)) {
            Some(Need::Nothing) => Ok(Verdict::Proceed),
            Some(Need::Waiver { folder, is_named })
                if !is_named || recording.gate.lock().rewritten.contains(&folder) =>
            {
                Ok(waive(folder))
            }
            _ => self.session(deadline, &mut notices, |session| answer(session, recording, intent, room)),
        };
        recording.notices.lock().extend(notices);
        let mut record = recording.gate.lock();
        match answered {
            Ok(verdict) => return verdict,
            Err(HistoryError::WouldLose { setting, .. }) => {
                record.is_full = true;
                record.spared.get_or_insert((PathSample::default(), setting)).0.add(&intent.place.path);
            }
            Err(HistoryError::Unreadable(_)) => record.unreadable.add(&intent.place.path),
            Err(HistoryError::Busy) => {
                record.is_busy = true;
                record.held_up.add(&intent.place.path);
            }
            Err(error) => {
                recording.fail(error);
                return Verdict::Proceed;
            }
        }
        Verdict::Refuse
    }
}

fn waive(folder: RelPath) -> Verdict {
    Verdict::ProceedWithin(Place { root: Root::Workspace, path: folder })
}

/// As far as the index tells, and one `stat`.
fn need_of(store: &Store, copy: WorkingCopy, Intent { pid, place, action }: &Intent) -> Need {
    let destroys = matches!(action, Action::Overwrite | Action::Remove);
    let skipped = if place.root == Root::Workspace { store.index.skipped_at_or_above(&place.path) } else { None };
    match skipped {
        _ if git::is_in_repository(store, place) => {
            git::note_object_write(store, copy, place, *action, || builders::is_git(*pid));
            return if git::has_current_copy(store, copy, place, destroys) { Need::Nothing } else { Need::Store };
        }
        Some((folder, UntrackedReason::Excluded)) => return Need::Waiver { folder, is_named: false },
        Some((folder, UntrackedReason::Rebuildable)) if !store.index.is_adopted(&place.path) => {
            if let Some(cache) = builders::cache_around(&place.path, &folder) {
                return Need::Waiver { folder: cache, is_named: false };
            }
            if builders::rewrites_whole_folder(*pid, &copy.workspace.root_path().join(folder.as_path())) {
                return Need::Waiver { folder, is_named: true };
            }
            return if folder == place.path { Need::Nothing } else { Need::Store };
        }
        Some((_, UntrackedReason::Special | UntrackedReason::TooDeep)) => return Need::Nothing,
        _ => {}
    }
    let (Some(known), Some(stat)) = (store.index.get(&place.path), copy.stat(&place.path)) else { return Need::Store };
    let is_ready = match (&known.state, known.state.untracked_reason()) {
        (Entry::Folder { mode, .. }, _) => *action == Action::SetAttributes && *mode == stat.mode,
        (_, None) => known.stamp.matches(&stat),
        (_, Some(reason)) => !destroys && reason != UntrackedReason::Pending && known.state.is_same_as(&stat),
    };
    if is_ready { Need::Nothing } else { Need::Store }
}

fn answer(session: &mut Session, recording: &CommandRecording, intent: &Intent, room: Room) -> Result<Verdict> {
    let Intent { place, action, .. } = intent;
    // One scan takes in all that others have done by now, and so spares the command's next writes theirs.
    if !is_as_last_seen(session, place) {
        scan::catch_up(session)?;
    }
    let destroys = matches!(action, Action::Overwrite | Action::Remove);
    match need_of(session.store, session.copy, intent) {
        Need::Nothing => {}
        Need::Waiver { folder, is_named } => {
            if is_named {
                session.store.note_rewritten(&folder)?;
                recording.gate.lock().rewritten.insert(folder.clone());
            }
            return Ok(waive(folder));
        }
        Need::Store if git::is_in_repository(session.store, place) => {
            if destroys {
                GitScanner::new(session.store, session.copy, session.notices).preserve(place)?;
            }
        }
        Need::Store if place.root != Root::Workspace => {}
        Need::Store => {
            copy_with_neighbours(session, &place.path)?;
            let is_unlisted = session.store.index.skipped_at_or_above(&place.path).is_some();
            // A move within a rebuildable folder takes the entry out of history's sight.
            if destroys || (is_unlisted && *action == Action::Move) {
                preserve(session, &place.path, room)?;
            }
        }
    }
    Ok(Verdict::Proceed)
}

/// False if somebody may have changed `place` since the last scan.
fn is_as_last_seen(session: &Session, place: &Place) -> bool {
    if git::is_in_repository(session.store, place) {
        return git::has_current_copy(session.store, session.copy, place, false);
    }
    let index = &session.store.index;
    match (index.state(&place.path), session.copy.stat(&place.path)) {
        (Some(known), Some(stat)) => known.is_same_as(&stat),
        (None, _) => index.skipped_at_or_above(&place.path).is_some(),
        _ => false,
    }
}

/// Copies the file at `path` if the copy ahead of need has not got to it yet.
fn copy_with_neighbours(session: &mut Session, path: &RelPath) -> Result<()> {
    let is_pending =
        |entry: &Entry| entry.is_uncopied_file() && entry.untracked_reason() == Some(UntrackedReason::Pending);
    let (index, folder) = (&session.store.index, path.parent().unwrap_or_default());
    if !index.state(path).is_some_and(is_pending) {
        return Ok(());
    }
    let is_small = |entry: &Entry| entry.size() <= 256 << 10;
    let neighbours = index.listing(&folder).iter().filter(|(_, it)| is_pending(&it.state) && is_small(&it.state));
    let mut paths: Vec<_> = neighbours.take(MAX_NEIGHBOURS).map(|(name, _)| folder.join(name)).collect();
    paths.push(path.clone());
    scan::copy_needed(session, &paths)
}
