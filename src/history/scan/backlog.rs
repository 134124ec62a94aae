//! Deciding which files are copied now, and making room for them.

use std::{sync::atomic::Ordering, time::Instant};

use parking_lot::Mutex;

use super::{Copies, Scan, copy::Copier};
use crate::{
    history::{
        error::Result,
        model::{entry::Observation, index::Index},
        store::{CHUNK, CollectRequest, Store},
        working_copy::WorkingCopy,
    },
    tree::{Entry, RelPath, UntrackedReason, differ},
};

fn size_of_file(finding: &Observation) -> u64 {
    finding.state().map_or(0, Entry::size)
}

/// Whether `scan` must stop copying, because somebody waits for the store.
pub fn gives_way(copy: WorkingCopy, scan: &Scan) -> bool {
    scan.copies == Copies::Spare && copy.activity.waiting.load(Ordering::Relaxed) > 0
}

/// The folders, in order, that may hold files which wait for their copy.
pub fn folders(index: &Index, scan: &Scan) -> Vec<RelPath> {
    let waiting = index.waiting();
    if waiting.for_time + waiting.for_room == 0 || index.get(&scan.top).is_none() {
        return Vec::new();
    }
    let holder = scan.top.parent().unwrap_or_default();
    let all = index.folders().map(|(folder, _)| folder);
    let mut folders: Vec<_> = all.filter(|folder| folder.is_within(&scan.top) || **folder == holder).cloned().collect();
    folders.sort_unstable();
    folders
}

/// The small or the large files of `folder` that have no copy and could get one, as if they had just been found.
pub fn waiting_in(store: &Store, scan: &Scan, folder: &RelPath, takes_small: bool) -> Vec<Observation> {
    let freeable = if scan.copies == Copies::All { store.freeable_sparing(scan.keep) } else { 0 };
    let mut files = Vec::new();
    for (name, entry) in store.index.listing(folder).iter() {
        let Entry::File { content: Err(reason), size, .. } = entry.state else { continue };
        let may_fit = reason == UntrackedReason::NoRoom && size <= freeable;
        if (may_fit || reason == UntrackedReason::Pending) && (size <= CHUNK as u64) == takes_small {
            files.push(Observation::to_copy(&folder.join(name), entry));
        }
    }
    files.retain(|file| file.path.is_within(&scan.top));
    files
}

/// Gives the files among `findings` their content. Without `copies_new`, those that history sees for the first
/// time, and that are therefore no change, stay `Pending`.
pub fn copy_files(
    store: &mut Store,
    copy: WorkingCopy,
    scan: &Scan,
    findings: &mut [Observation],
    copies_new: bool,
) -> Result<()> {
    let (deadline, freeable, mut files) = (scan.copy_deadline(), store.freeable_sparing(scan.keep), Vec::new());
    for finding in findings.iter_mut().filter(|it| it.file_untracked_reason() == Some(UntrackedReason::Pending)) {
        let known = store.index.state(&finding.path);
        let same = known.filter(|known| !differ(Some(known), finding.state()));
        match (same.and_then(Entry::untracked_reason), scan.copies) {
            _ if !copies_new && known.is_none() && !store.index.knows_absent(&finding.path) => {}
            (Some(reason), Copies::Changed) => finding.set_untracked_reason(reason),
            (Some(UntrackedReason::NoRoom), Copies::All) if size_of_file(finding) > freeable => {
                finding.set_untracked_reason(UntrackedReason::NoRoom)
            }
            _ => files.push(finding),
        }
    }
    // Small files first: they are the sources, if time or room runs out.
    files.sort_by_key(|file| (size_of_file(file) / CHUNK as u64).checked_ilog2());
    copy_in_order(store, copy, scan, &mut files, deadline)?;
    let (mut wanting, copied): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|it| it.file_untracked_reason() == Some(UntrackedReason::NoRoom));
    if wanting.is_empty() || matches!(scan.copies, Copies::Spare | Copies::Needed) {
        return Ok(());
    }
    let sizes = wanting.iter().map(|file| size_of_file(file)).collect();
    let pinned = copied.iter().filter_map(|file| file.state()?.content()).collect();
    let request =
        CollectRequest { sizes, pinned, keep: scan.keep, output: copy.build_output(), ..CollectRequest::default() };
    store.collect(copy.coverage.policy.max_bytes, request)?;
    wanting.retain(|file| store.claim_freed_room(size_of_file(file)));
    wanting.iter_mut().for_each(|file| file.set_untracked_reason(UntrackedReason::Pending));
    copy_in_order(store, copy, scan, &mut wanting, deadline)
}

fn copy_in_order(
    store: &mut Store,
    copy: WorkingCopy,
    scan: &Scan,
    files: &mut [&mut Observation],
    deadline: Instant,
) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let policy = &copy.coverage.policy;
    let copier = Copier {
        copy,
        ceiling: store.ceiling(policy.max_bytes),
        index: &store.index,
        objects: Mutex::new(&mut store.objects),
        max_file_bytes: if scan.copies == Copies::Needed {
            policy.max_bytes.max(policy.max_file_bytes)
        } else {
            policy.max_file_bytes
        },
        is_late: &|| Instant::now() >= deadline || gives_way(copy, scan),
        finishes_files: scan.deadline.is_none() || scan.copies == Copies::Spare,
        access_lists: Mutex::default(),
    };
    copier.copy(files)?;
    let access_lists = copier.access_lists.into_inner();
    access_lists.into_iter().try_for_each(|seen| store.set_access_list(&seen.path, seen.content, seen.list))
}
