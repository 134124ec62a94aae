//! Copying files at the moment of need, and making room for that.

use std::cmp::Reverse;

use crate::{
    history::{
        error::{HistoryError, Result},
        git::GitScanner,
        model::{entry::IndexEntry, summary::PathSample},
        scan::{self, Author, Copies, Scan},
        session::Session,
        store::{CollectRequest, JournalRecord, Store},
        working_copy::WorkingCopy,
    },
    tree::{Entry, RelPath, UntrackedReason},
    writers::{
        Reader,
        log::{Place, Root},
    },
};

/// What may be done for a copy that does not fit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Room {
    /// Evict accepted changes and the person's own, then give up copies of files that are still on the disk, and last
    /// evict the middle of the run.
    Make,
    /// All but that last step.
    SparingRun,
    AsItIs,
}

/// Makes sure that history can bring back all at and beneath `top`, or fails with `WouldLose` or `Unreadable`. A whole
/// rebuildable folder needs no copy, nor does what is excluded, nor a large file that a call made.
pub fn preserve(session: &mut Session, top: &RelPath, room: Room) -> Result<()> {
    bring_up_to_date(session, top)?;
    match session.store.index.skipped_at_or_above(top) {
        Some((holder, UntrackedReason::Rebuildable)) if holder != *top => {
            scan::adopt(session.store, session.copy, &holder, top)?;
        }
        Some((_, UntrackedReason::Git)) | None => {}
        Some(_) => return Ok(()),
    }
    let mut needed = uncopied_files(session.store, top);
    let made_by_calls = session.store.made_by_calls(&needed)?;
    needed.retain(|path| !made_by_calls.contains(path));
    if !needed.is_empty() {
        copy_with_room(session, top, needed.clone(), room)?;
    }
    needed.retain(|path| is_unreadable(session, path));
    if !needed.is_empty() {
        return Err(HistoryError::Unreadable(PathSample::of(&needed)));
    }
    GitScanner::new(session.store, session.copy, session.notices).preserve_repositories(top)
}

/// Copies those of `paths` that have no copy, as far as that costs no unreviewed change. True if any has one now.
pub fn copy_if_it_fits(session: &mut Session, paths: Vec<RelPath>) -> Result<bool> {
    let count = paths.len();
    match copy_with_room(session, &RelPath::default(), paths, Room::SparingRun) {
        Err(HistoryError::WouldLose { paths, .. }) => Ok(paths.count < count as u64),
        copied => copied.map(|()| count > 0),
    }
}

/// Records what others have done there, and lists what no scan has listed yet.
fn bring_up_to_date(session: &mut Session, top: &RelPath) -> Result<()> {
    let index = &session.store.index;
    let is_same_file = |known: &IndexEntry| {
        session.copy.stat(top).is_some_and(|stat| known.state.is_same_as(&stat) && known.stamp.matches(&stat))
    };
    let is_unlisted = index.skipped_at_or_above(top).is_some() && !index.is_adopted(top);
    if is_unlisted || index.get(top).is_some_and(|known| !known.state.is_folder() && is_same_file(known)) {
        return Ok(());
    }
    let keep = session.store.next_to_undo();
    let scan = Scan { top: top.clone(), copies: Copies::Changed, ..Scan::of_all(Author::Unknown, None) };
    scan::run(session, &Scan { keep: keep.as_deref(), ..scan })?;
    // A scan of one path does not put the rebuildable folder above it into the index.
    if session.store.index.get(top).is_none() && session.store.index.skipped_at_or_above(top).is_none() {
        scan::catch_up(session)?;
    }
    Ok(())
}

/// Whether the file at `path` is still there, holds something, and could not be opened.
fn is_unreadable(session: &Session, path: &RelPath) -> bool {
    let Some((known, stat)) = session.store.index.state(path).zip(session.copy.stat(path)) else { return false };
    known.untracked_reason() == Some(UntrackedReason::Unreadable) && known.is_same_as(&stat) && stat.size > 0
}

fn uncopied_files(store: &Store, top: &RelPath) -> Vec<RelPath> {
    store.index.tree(top).filter(|(_, entry)| entry.state.is_uncopied_file()).map(|(path, _)| path).collect()
}

/// `top` holds all of `paths`. A file that cannot be read is passed over.
fn copy_with_room(session: &mut Session, top: &RelPath, mut paths: Vec<RelPath>, room: Room) -> Result<()> {
    let max_bytes = session.copy.coverage.policy.max_bytes;
    for attempt in 0.. {
        scan::copy_needed(session, &paths)?;
        let index = &session.store.index;
        let reason_of = |path: &RelPath| index.state(path).and_then(Entry::untracked_reason);
        paths.retain(|path| matches!(reason_of(path), Some(UntrackedReason::NoRoom | UntrackedReason::TooLarge)));
        if paths.is_empty() {
            return Ok(());
        }
        if paths.iter().all(|path| reason_of(path) == Some(UntrackedReason::TooLarge)) {
            break;
        }
        let sizes: Vec<u64> = paths.iter().filter_map(|path| index.state(path)).map(Entry::size).collect();
        let total = sizes.iter().fold(0, |total: u64, size| total.saturating_add(*size));
        let mut request = CollectRequest { sizes, spares_run: true, ..CollectRequest::default() };
        let newest = session.store.next_to_undo();
        match attempt {
            _ if room == Room::AsItIs => break,
            0 => {}
            // A tenth more, or each further file would cost a collection.
            1 if total <= max_bytes => give_up_spare_copies(session, top, total + max_bytes / 10)?,
            2 if room == Room::Make => {
                let output = session.copy.build_output();
                request = CollectRequest { spares_run: false, keep: newest.as_deref(), output, ..request };
            }
            _ => {
                // Frees what was copied of the files that did not fit.
                session.store.collect(max_bytes, CollectRequest { sizes: Vec::new(), ..request })?;
                break;
            }
        }
        session.store.collect(max_bytes, request)?;
    }
    Err(HistoryError::WouldLose { paths: PathSample::of(&paths), setting: "MCP_HISTORY_MAX_BYTES" })
}

/// Gives up about `bytes` of the copies that were made ahead of need, the largest first, outside `top`. Their files are
/// still on the disk, and get their copies back before anything destroys them.
fn give_up_spare_copies(session: &mut Session, top: &RelPath, bytes: u64) -> Result<()> {
    scan::catch_up(session)?;
    let roll = session.writers.roll_call(Reader::History);
    // A writer without a log asks nobody.
    let Some(claims) = roll.writers.iter().map(|writer| writer.claims()).collect::<Option<Vec<_>>>() else {
        return Ok(());
    };
    let all = session.store.index.tree(&RelPath::default());
    let mut copied: Vec<_> = all.filter(|(_, entry)| entry.state.content().is_some()).collect();
    copied.sort_by_key(|(_, entry)| Reverse(entry.state.size()));
    let (mut freed, mut records) = (0, Vec::new());
    for (path, entry) in copied {
        let place = Place { root: Root::Workspace, path };
        let is_wanted = !top.is_root() && place.path.is_within(top);
        if is_wanted || claims.iter().any(|it| it.reaches(&place)) || !is_on_disk(session.copy, &place.path, entry) {
            continue;
        }
        let mut entry = entry.clone();
        freed += entry.state.size();
        entry.state.set_content(Err(UntrackedReason::NoRoom));
        records.push(JournalRecord::Seen(place.path, Some(entry)));
        if freed >= bytes {
            break;
        }
    }
    records.into_iter().try_for_each(|record| session.store.record(record))
}

fn is_on_disk(copy: WorkingCopy, path: &RelPath, entry: &IndexEntry) -> bool {
    copy.stat(path).is_some_and(|stat| entry.state.is_same_as(&stat))
}
