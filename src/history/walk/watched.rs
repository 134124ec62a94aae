//! Walking only where the watcher has seen something happen, and where it cannot see.

use std::{collections::VecDeque, io};

use parking_lot::Mutex;

use super::{TreeWalk, WalkOutcome};
use crate::{
    fs::Stat,
    history::model::{entry::Observation, index::Index},
    tree::{Entry, RelPath},
    workspace::{
        policy::VENV_MARKER,
        watch::{ChangeFeed, Changes},
    },
};

/// A write through a mapping raises no event until the mapping is closed. Mapped files, such as a live database's,
/// are among those written last, so this many of them are looked at in every scan.
const RECENT_FILES: usize = 16;

#[derive(Debug)]
pub struct FileWatch {
    pub feed: ChangeFeed,
    /// For the scans of git's folders.
    pub git_feed: ChangeFeed,
    /// Newest first. Empty until a scan has needed them.
    recent: Mutex<VecDeque<RelPath>>,
}

impl FileWatch {
    pub fn new(feed: ChangeFeed, git_feed: ChangeFeed) -> Self {
        Self { feed, git_feed, recent: Mutex::default() }
    }

    /// Makes the next walk a whole one.
    pub fn invalidate(&self) {
        self.feed.invalidate();
    }

    /// Finds what a walk of the whole tree would, and makes one if nothing less is sure to.
    pub fn walk(&self, walk: TreeWalk) -> io::Result<WalkOutcome> {
        let whole_tree = [RelPath::default()];
        let changed = match self.feed.take() {
            Changes::Known(changed) if !walk.relists => changed,
            _ => {
                self.recent.lock().clear();
                return TreeWalk { watches_all: true, ..walk }.descend(&whole_tree);
            }
        };
        let root_mode = walk.index.state(&RelPath::default()).and_then(Entry::mode);
        if changed.has_vanished_file || root_mode != Some(Stat::of(walk.root)?.mode) {
            return walk.descend(&whole_tree);
        }
        let paths = changed.paths.iter().map(|path| RelPath::from(path.as_path())).chain(self.recent_files(walk.index));
        let mut tops: Vec<_> = paths.filter_map(|path| rescan_root(walk.index, path)).collect();
        tops.sort_unstable();
        tops.dedup_by(|later, earlier| later.is_within(earlier));
        let walked = TreeWalk { retries: false, ..walk }.descend(&tops)?;
        // A file that has gained a name may have been written through it, and its old name has had no event.
        if self.note_hard_links(&walked.linked) || !walked.cut.is_empty() {
            walk.descend(&whole_tree)
        } else {
            Ok(walked)
        }
    }

    /// Has `paths` looked at in every scan. True if that is new for any of them.
    pub fn note_hard_links(&self, paths: &[RelPath]) -> bool {
        paths.iter().filter(|path| self.feed.note_hard_link(path.as_path())).count() > 0
    }

    pub fn note_written(&self, findings: &[Observation]) {
        let mut recent = self.recent.lock();
        if recent.is_empty() {
            return;
        }
        let files = findings.iter().filter(|finding| matches!(finding.state(), Some(Entry::File { .. })));
        for file in files.take(RECENT_FILES / 2) {
            recent.retain(|path| *path != file.path);
            recent.push_front(file.path.clone());
        }
        recent.truncate(RECENT_FILES);
    }

    fn recent_files(&self, index: &Index) -> Vec<RelPath> {
        let mut recent = self.recent.lock();
        recent.retain(|path| index.get(path).is_some());
        if recent.is_empty() {
            *recent = newest_files(index);
        }
        recent.iter().cloned().collect()
    }
}

fn newest_files(index: &Index) -> VecDeque<RelPath> {
    let mut newest = Vec::new();
    for (folder, entries) in index.folders() {
        for (name, entry) in entries.iter() {
            let Entry::File { mtime, .. } = entry.state else { continue };
            let at = newest.partition_point(|(newer, _, _)| *newer >= mtime);
            if at < RECENT_FILES {
                newest.insert(at, (mtime, folder, name));
                newest.truncate(RECENT_FILES);
            }
        }
    }
    newest.into_iter().map(|(_, folder, name)| folder.join(name)).collect()
}

/// Where a walk must start to account for an event at `path`. `None` if history leaves that place alone.
fn rescan_root(index: &Index, mut path: RelPath) -> Option<RelPath> {
    let mut depth = 0;
    while let Some(parent) = path.parent() {
        // What lies directly in a virtual environment decides whether the folder is covered.
        let is_venv = !parent.is_root() && index.get(&parent.join(VENV_MARKER.as_bytes())).is_some();
        match index.state(&parent) {
            Some(Entry::Folder { unlisted: None, .. }) if !is_venv || depth > 0 => break,
            Some(Entry::Skipped(_)) if depth > 0 => return None,
            _ => {}
        }
        path = parent;
        depth += 1;
    }
    Some(path)
}
