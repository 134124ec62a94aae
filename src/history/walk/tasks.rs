//! The work that the threads of one walk share: entering folders, and comparing their entries with the index.

use std::{
    borrow::Cow,
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use super::{MANY_FINDINGS, TreeWalk, WalkOutcome};
use crate::{
    fs::{Dir, FileKind, Stat, access_list, is_staged_name, work_queue::WorkQueue},
    history::{
        coverage,
        model::{
            entry::{IndexEntry, Observation},
            listing::FolderEntries,
        },
    },
    tree::{Entry, FileId, RelPath, StatDigest, UntrackedReason, observe},
};

/// The most names in one task, and the work that makes more threads worth starting.
pub(super) const BATCH: usize = 512;

/// More files than this are not worth offering to the watcher, which takes only so many.
const MAX_OFFERED_FILES: usize = 8192;

/// A name in a folder, and what the index has for it.
type NamedEntry<'a> = (Cow<'a, [u8]>, Option<&'a IndexEntry>);

enum Task<'a> {
    Folder {
        parent: Arc<Dir>,
        path: RelPath,
        stat: Stat,
        known: Option<&'a IndexEntry>,
    },
    Batch {
        dir: Arc<Dir>,
        folder: RelPath,
        names: Vec<NamedEntry<'a>>,
    },
    /// Entries of one folder, which is not open yet.
    Siblings(&'a [RelPath]),
}

pub(super) struct SharedWalk<'a> {
    walk: &'a TreeWalk<'a>,
    queue: WorkQueue<Task<'a>>,
    /// Where a folder whose stamp is unchanged need not be listed.
    trusted_device: Option<u64>,
    findings: AtomicUsize,
    offered_files: AtomicUsize,
}

impl<'a> SharedWalk<'a> {
    /// Queues the first tasks for `tops`, which are in path order and do not nest.
    pub fn new(walk: &'a TreeWalk<'a>, tops: &'a [RelPath]) -> io::Result<Self> {
        let (root, queue) = (Stat::of(walk.root)?, WorkQueue::new());
        if let [top] = tops
            && top.is_root()
        {
            let (parent, known) = (Arc::new(walk.root.reopen()?), walk.index.get(top));
            queue.push(Task::Folder { parent, path: top.clone(), stat: root, known });
        } else {
            let siblings = tops.chunk_by(|one, other| one.split().0 == other.split().0);
            siblings.flat_map(|paths| paths.chunks(BATCH)).for_each(|paths| queue.push(Task::Siblings(paths)));
        }
        let trusted_device = (!walk.relists && walk.root.has_reliable_folder_times()).then_some(root.device);
        Ok(Self { walk, queue, trusted_device, findings: AtomicUsize::new(0), offered_files: AtomicUsize::new(0) })
    }

    pub fn has_work(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Takes tasks until they run out, or about `max_entries` are done.
    pub fn work(&self, max_entries: usize) -> WalkOutcome {
        let (mut out, mut done) = (WalkOutcome::default(), 0);
        while let Some((task, _guard)) = (done < max_entries).then(|| self.queue.take()).flatten() {
            let found = out.findings.len();
            if let Some((dir, folder, names)) = self.start(task, &mut out) {
                done += names.len() + 1;
                names.iter().for_each(|(name, known)| self.examine(&dir, &folder, name, *known, &mut out));
            }
            self.findings.fetch_add(out.findings.len() - found, Ordering::Relaxed);
        }
        out
    }

    /// The folder and the names that `task` is to examine, if any.
    fn start(&self, task: Task<'a>, out: &mut WalkOutcome) -> Option<(Arc<Dir>, RelPath, Vec<NamedEntry<'a>>)> {
        let is_late = self.walk.deadline.is_some_and(|deadline| Instant::now() > deadline);
        let cut = match task {
            Task::Folder { path, stat, known, .. } if is_late => {
                if !known.is_some_and(|known| matches!(known.state, Entry::Skipped(_))) {
                    out.report(&path, known, Entry::folder(&stat, None).into());
                }
                path
            }
            Task::Folder { path, stat, known, .. } if self.may_postpone(&path, known) => {
                out.report(&path, known, Entry::folder(&stat, Some(UntrackedReason::Pending)).into());
                out.postponed.push(path);
                return None;
            }
            Task::Folder { parent, path, stat, known } => {
                return self.enter(&parent, &path, &stat, known, out).map(|(dir, names)| (dir, path, names));
            }
            Task::Batch { folder, .. } if is_late => folder,
            Task::Batch { dir, folder, names } => return Some((dir, folder, names)),
            Task::Siblings(paths) => {
                let folder = paths[0].parent().unwrap_or_default();
                match paths[0].open_parent(self.walk.root) {
                    Ok(dir) if !is_late => {
                        let names = paths.iter().map(|path| (Cow::Borrowed(path.split().1), self.walk.index.get(path)));
                        return Some((Arc::new(dir), folder, names.collect()));
                    }
                    _ => folder,
                }
            }
        };
        out.cut.insert(cut);
        None
    }

    /// Only a folder in which nothing can count as a change may wait.
    fn may_postpone(&self, path: &RelPath, known: Option<&IndexEntry>) -> bool {
        self.findings.load(Ordering::Relaxed) >= MANY_FINDINGS
            && match known.map(|known| &known.state) {
                Some(state) => state.is_folder() && state.untracked_reason() == Some(UntrackedReason::Pending),
                None => !self.walk.index.knows_absent(path),
            }
    }

    /// Opens a folder, and returns a batch of its names. The other batches go to the queue.
    fn enter(
        &self,
        parent: &Dir,
        path: &RelPath,
        stat: &Stat,
        known: Option<&'a IndexEntry>,
        out: &mut WalkOutcome,
    ) -> Option<(Arc<Dir>, Vec<NamedEntry<'a>>)> {
        let is_unchanged = |known: &&IndexEntry| {
            self.trusted_device == Some(stat.device) && known.stamp.matches(stat) && known.id != FileId::UNKNOWN
        };
        let unchanged = known.filter(is_unchanged).map(|known| &known.state);
        if matches!(unchanged, Some(Entry::Skipped(_))) {
            return None;
        }
        let opened = parent.open_dir(path.name()).and_then(|dir| match unchanged {
            Some(_) => Ok((dir, None)),
            None => dir.entries().map(|entries| (dir, Some(entries))),
        });
        let (dir, mut names): (_, Vec<NamedEntry>) = match opened {
            Ok((dir, None)) => {
                let listing = self.walk.index.listing(path).iter();
                (dir, listing.map(|(name, entry)| (Cow::Borrowed(name), Some(entry))).collect())
            }
            Ok((dir, Some(entries))) => {
                let id = FileId::of_folder(stat, parent.birth_time(path.name()));
                let names = self.compare_listing(path, stat, id, known, entries, out)?;
                let list = access_list(&dir, stat);
                if list.is_some() || known.is_some() {
                    out.access_lists.push((path.clone(), list));
                }
                (dir, names)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_root() => {
                out.findings.push(Observation::new(path, None));
                return None;
            }
            // What it held is kept, rather than taken for deleted.
            Err(_) => {
                out.report(path, known, Entry::folder(stat, Some(UntrackedReason::Unreadable)).into());
                return None;
            }
        };
        let dir = Arc::new(dir);
        while names.len() > BATCH {
            let names = names.split_off(names.len() - BATCH);
            self.queue.push(Task::Batch { dir: Arc::clone(&dir), folder: path.clone(), names });
        }
        Some((dir, names))
    }

    /// Reports a folder that was listed, and the names that it has lost. `None` if history leaves it alone.
    fn compare_listing(
        &self,
        path: &RelPath,
        stat: &Stat,
        id: FileId,
        known: Option<&'a IndexEntry>,
        entries: Vec<(OsString, FileKind)>,
        out: &mut WalkOutcome,
    ) -> Option<Vec<NamedEntry<'a>>> {
        // The index has no temporary files, so their folder is listed for as long as it holds one.
        let has_staged = entries.iter().any(|(name, _)| is_staged_name(name));
        let stamp = if has_staged { StatDigest::NONE } else { StatDigest::unless_racy(stat, self.walk.since) };
        if let Some(reason) = coverage::marked(path, &entries, self.walk.index) {
            out.report(path, known, IndexEntry { state: Entry::Skipped(reason), stamp, id });
            return None;
        }
        out.report(path, known, IndexEntry { state: Entry::folder(stat, None), stamp, id });
        let mut found: Vec<_> = entries.into_iter().map(|(name, _)| name.into_vec()).collect();
        found.sort_unstable();
        // What was adopted while the folder was rebuildable is forgotten with that, and so has to be found anew.
        static NOTHING: FolderEntries = FolderEntries::new();
        let was_folder = known.is_some_and(|known| known.state.is_folder()) && !self.walk.index.is_adopted(path);
        let listing = if was_folder { self.walk.index.listing(path) } else { &NOTHING };
        let gone = listing.keys().filter(|name| found.binary_search_by(|each| each[..].cmp(name)).is_err());
        out.findings.extend(gone.map(|name| Observation { path: path.join(name), entry: None }));
        let with_entry = |name: Vec<u8>| {
            let known = listing.get(&name);
            (Cow::Owned(name), known)
        };
        Some(found.into_iter().map(with_entry).collect())
    }

    fn examine(
        &self,
        dir: &Arc<Dir>,
        folder: &RelPath,
        name: &[u8],
        known: Option<&'a IndexEntry>,
        out: &mut WalkOutcome,
    ) {
        let (coverage, os_name) = (self.walk.coverage, OsStr::from_bytes(name));
        if is_staged_name(os_name) {
            return out.staged.push(folder.join(name));
        }
        let stat = match dir.stat(os_name) {
            Ok(Some(stat)) => stat,
            Ok(None) => return out.findings.push(Observation { path: folder.join(name), entry: None }),
            Err(_) if known.is_some() => return,
            Err(_) => {
                return out.report(&folder.join(name), known, Entry::Skipped(UntrackedReason::Unreadable).into());
            }
        };
        if let Some(reason) = coverage.skips(folder, name, stat.kind) {
            let born = reason.moves_whole().then(|| dir.birth_time(os_name)).flatten();
            let entry = IndexEntry { id: FileId::of_folder(&stat, born), ..Entry::Skipped(reason).into() };
            return out.report(&folder.join(name), known, entry);
        }
        if stat.kind == FileKind::Dir {
            return self.queue.push(Task::Folder { parent: Arc::clone(dir), path: folder.join(name), stat, known });
        }
        let (id, unchanged) = (FileId::of(&stat), known.filter(|known| known.stamp.matches(&stat)));
        if let Some(feed) = self.walk.feed {
            let is_wanted = self.walk.watches_all || unchanged.is_none();
            if is_wanted && self.offered_files.fetch_add(1, Ordering::Relaxed) < MAX_OFFERED_FILES {
                feed.watch_links(dir, folder.join(name).as_path());
            }
            out.linked.extend((stat.links > 1).then(|| folder.join(name)));
        }
        let is_retried = |known: &&IndexEntry| {
            let reason = known.state.untracked_reason();
            self.walk.retries && matches!(reason, Some(UntrackedReason::Unreadable | UntrackedReason::TooLarge))
        };
        let state = match unchanged.filter(|known| !is_retried(known)) {
            Some(known) if known.id == id => return,
            // Format 1 kept no ids.
            Some(known) => known.state.clone(),
            None if stat.kind == FileKind::File && stat.size > coverage.policy.max_file_bytes => {
                Entry::file(&stat, Err(UntrackedReason::TooLarge))
            }
            None => observe(dir, os_name, &stat).unwrap_or(Entry::Skipped(UntrackedReason::Unreadable)),
        };
        let entry = IndexEntry { state, stamp: StatDigest::unless_racy(&stat, self.walk.since), id };
        out.findings.push(Observation { path: folder.join(name), entry: Some(entry) });
    }
}
