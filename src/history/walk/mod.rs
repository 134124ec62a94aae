//! Finds where the workspace differs from the index, without reading any file.
//!
//! Each entry costs one `stat`. A folder is listed only if its own stamp has changed.

pub mod parent;
mod tasks;
pub mod watched;

use std::{
    collections::HashSet,
    io,
    time::{Instant, SystemTime},
};

use self::tasks::{BATCH, SharedWalk};
use crate::{
    fs::{Dir, work_queue::on_all_cores},
    history::{
        coverage::Coverage,
        model::{
            entry::{IndexEntry, Observation},
            index::Index,
        },
    },
    tree::{Entry, RelPath, StatDigest, UntrackedReason},
    workspace::watch::ChangeFeed,
};

/// With this many findings, a walk leaves the folders that history has never seen to the next.
/// Otherwise a first scan would hold a second, larger copy of the index.
pub const MANY_FINDINGS: usize = if cfg!(test) { 600 } else { 8192 };

pub struct TreeWalk<'a> {
    pub root: &'a Dir,
    pub index: &'a Index,
    pub coverage: &'a Coverage,
    /// No later than the walk's start.
    pub since: SystemTime,
    pub deadline: Option<Instant>,
    /// Whether every folder is listed, whatever its stamp.
    pub relists: bool,
    /// Whether a file that was unreadable or too large is reported though it has not changed.
    pub retries: bool,
    /// Is asked to watch the links of the files that have changed.
    pub feed: Option<&'a ChangeFeed>,
    /// And of the others too.
    pub watches_all: bool,
}

#[derive(Default)]
pub struct WalkOutcome {
    /// Files that may be copied have the reason `Pending`.
    pub findings: Vec<Observation>,
    /// Temporary files of writes.
    pub staged: Vec<RelPath>,
    /// Files with more than one name.
    pub linked: Vec<RelPath>,
    /// Those of the folders that were listed.
    pub access_lists: Vec<(RelPath, Option<Vec<u8>>)>,
    /// The folders that there was no time to finish, or no way to.
    pub cut: HashSet<RelPath>,
    /// New folders that are left to another walk. See [`MANY_FINDINGS`].
    pub postponed: Vec<RelPath>,
}

impl TreeWalk<'_> {
    /// Looks at each of `tops`, which are in path order and do not nest, and at all beneath them.
    pub fn descend(&self, tops: &[RelPath]) -> io::Result<WalkOutcome> {
        let shared = SharedWalk::new(self, tops)?;
        let mut walked = shared.work(BATCH);
        if shared.has_work() {
            for part in on_all_cores(|| shared.work(usize::MAX)) {
                walked.findings.extend(part.findings);
                walked.staged.extend(part.staged);
                walked.linked.extend(part.linked);
                walked.access_lists.extend(part.access_lists);
                walked.cut.extend(part.cut);
                walked.postponed.extend(part.postponed);
            }
        }
        self.distrust_what_was_cut(&mut walked);
        Ok(walked)
    }

    /// A folder that was not finished must be listed again, and says so if it is new.
    fn distrust_what_was_cut(&self, WalkOutcome { findings, cut, .. }: &mut WalkOutcome) {
        for finding in findings.iter_mut().filter(|finding| !cut.is_empty() && cut.contains(&finding.path)) {
            if let Some(IndexEntry { state: Entry::Folder { unlisted, .. }, stamp, .. }) = &mut finding.entry {
                let known = self.index.state(&finding.path).filter(|state| state.is_folder());
                *unlisted = known.map_or(Some(UntrackedReason::Pending), Entry::untracked_reason);
                *stamp = StatDigest::NONE;
            }
        }
    }
}

impl WalkOutcome {
    fn report(&mut self, path: &RelPath, known: Option<&IndexEntry>, entry: IndexEntry) {
        if known != Some(&entry) {
            self.findings.push(Observation { path: path.clone(), entry: Some(entry) });
        }
    }
}
