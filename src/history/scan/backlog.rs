//! Deciding which files are copied now, and making room for them.

use std::time::Instant;

use parking_lot::Mutex;

use super::{Author, Scan, ScanProgress, copy::Copier};
use crate::{
    history::{
        error::Result,
        model::entry::Observation,
        session::Session,
        store::{CHUNK, CollectRequest},
        walk::MANY_FINDINGS,
    },
    tree::{Entry, RelPath, UntrackedReason, differ},
};

fn size_of_file(finding: &Observation) -> u64 {
    finding.state().map_or(0, Entry::size)
}

impl Session<'_> {
    /// Copies the files that earlier scans had no time or room for, a batch at a time, the small ones first.
    pub(super) fn copy_backlog(&mut self, progress: &mut ScanProgress) -> Result<()> {
        let (waiting, scan) = (self.store.index.waiting(), progress.scan);
        if waiting.for_time + waiting.for_room == 0 || self.store.index.get(&scan.top).is_none() {
            return Ok(());
        }
        let (deadline, holder) = (scan.copy_deadline(), scan.top.parent().unwrap_or_default());
        let folders = self.store.index.folders().map(|(folder, _)| folder);
        let mut folders: Vec<_> = folders.filter(|it| it.is_within(&scan.top) || **it == holder).cloned().collect();
        folders.sort_unstable();
        for takes_small in [true, false] {
            let mut batch = Vec::new();
            for folder in folders.iter().take_while(|_| Instant::now() < deadline) {
                batch.extend(
                    self.waiting_in(folder, takes_small, scan.keep).filter(|file| file.path.is_within(&scan.top)),
                );
                if batch.len() >= MANY_FINDINGS {
                    self.take_in(std::mem::take(&mut batch), true, progress)?;
                }
            }
            self.take_in(batch, true, progress)?;
        }
        Ok(())
    }

    /// The small or the large files of `folder` that have no copy and could get one, as if they had just been found.
    fn waiting_in(&self, folder: &RelPath, takes_small: bool, keep: Option<&str>) -> impl Iterator<Item = Observation> {
        let freeable = self.store.freeable_sparing(keep);
        self.store.index.listing(folder).iter().filter_map(move |(name, entry)| {
            let Entry::File { content: Err(reason), size, .. } = entry.state else { return None };
            let may_fit = reason == UntrackedReason::NoRoom && size <= freeable;
            ((may_fit || reason == UntrackedReason::Pending) && (size <= CHUNK as u64) == takes_small).then(|| {
                let mut file = Observation { path: folder.join(name), entry: Some(entry.clone()) };
                file.set_untracked_reason(UntrackedReason::Pending);
                file
            })
        })
    }

    /// Gives the files among `findings` their content. Without `copies_new`, those that history sees for the first
    /// time, and that are therefore no change, stay `Pending`.
    pub(super) fn copy_files(&mut self, findings: &mut [Observation], copies_new: bool, scan: &Scan) -> Result<()> {
        let (deadline, freeable, index, mut files) =
            (scan.copy_deadline(), self.store.freeable_sparing(scan.keep), &self.store.index, Vec::new());
        for finding in findings.iter_mut().filter(|it| it.file_untracked_reason() == Some(UntrackedReason::Pending)) {
            let known = index.state(&finding.path);
            let same = known.filter(|known| !differ(Some(known), finding.state()));
            // An unchanged file without a copy can wait for the next command, or for more room.
            match (same.and_then(Entry::untracked_reason), scan.author) {
                _ if !copies_new && known.is_none() && !index.knows_absent(&finding.path) => {}
                (Some(reason), Author::Command(..)) => finding.set_untracked_reason(reason),
                (Some(UntrackedReason::NoRoom), _) if size_of_file(finding) > freeable => {
                    finding.set_untracked_reason(UntrackedReason::NoRoom)
                }
                _ => files.push(finding),
            }
        }
        // Small files first: they are the sources, if time or room runs out.
        files.sort_by_key(|file| (size_of_file(file) / CHUNK as u64).checked_ilog2());
        self.copy(&mut files, scan, deadline)?;
        let (mut wanting, copied): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|it| it.file_untracked_reason() == Some(UntrackedReason::NoRoom));
        if wanting.is_empty() {
            return Ok(());
        }
        let sizes = wanting.iter().map(|file| size_of_file(file)).collect();
        let pinned = copied.iter().filter_map(|file| file.state()?.content()).collect();
        let request = CollectRequest { sizes, pinned, keep: scan.keep, is_over_limit: false };
        self.store.collect(self.coverage.policy.max_bytes, request)?;
        let mut left = self.store.freeable;
        wanting.retain(|file| left.checked_sub(size_of_file(file)).map(|rest| left = rest).is_some());
        wanting.iter_mut().for_each(|file| file.set_untracked_reason(UntrackedReason::Pending));
        self.store.freeable = left;
        self.copy(&mut wanting, scan, deadline)
    }

    fn copy(&mut self, files: &mut [&mut Observation], scan: &Scan, deadline: Instant) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let copier = Copier {
            root: self.root(),
            ceiling: self.store.ceiling(self.coverage.policy.max_bytes),
            index: &self.store.index,
            objects: Mutex::new(&mut self.store.objects),
            max_file_bytes: self.coverage.policy.max_file_bytes,
            deadline,
            finishes_files: scan.deadline.is_none(),
            progress: &self.history.progress,
            clock: &self.history.clock,
            access_lists: Mutex::default(),
        };
        copier.copy(files)?;
        let access_lists = copier.access_lists.into_inner();
        access_lists.into_iter().try_for_each(|seen| self.store.set_access_list(&seen.path, seen.content, seen.list))
    }
}
