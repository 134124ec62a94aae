//! Opens the folder of one path, for a call that concerns only that path.

use std::io;

use super::TreeWalk;
use crate::{
    fs::{Dir, FileKind, Stat},
    history::{coverage, model::entry::Observation},
    tree::{Entry, RelPath, UntrackedReason},
};

/// The folder that holds a path, or why history does not get there.
pub enum ParentLookup {
    Found(Dir),
    Missing,
    Skipped(UntrackedReason),
}

impl TreeWalk<'_> {
    /// Looks at the folders above `path`, without listing them. Those that `is_new` are taken to hold nothing else.
    pub fn open_parent(
        &self,
        path: &RelPath,
        is_new: impl Fn(&RelPath) -> bool,
        findings: &mut Vec<Observation>,
    ) -> io::Result<ParentLookup> {
        let mut dir = self.root.reopen()?;
        for folder in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
            if let Some(parent) = folder.parent() {
                if let Some(reason) = self.coverage.skips(&parent, folder.split().1, FileKind::Dir) {
                    return Ok(ParentLookup::Skipped(reason));
                }
                dir = match dir.open_dir(folder.name()) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {
                        findings.push(Observation::new(&folder, None));
                        return Ok(ParentLookup::Missing);
                    }
                    opened => opened?,
                };
                if let Some(reason) = coverage::probe_marks(&folder, &dir, self.index) {
                    return Ok(ParentLookup::Skipped(reason));
                }
            }
            let stat = Stat::of(&dir)?;
            let reason = match self.index.state(&folder) {
                Some(Entry::Folder { mode, .. }) if *mode == stat.mode => continue,
                Some(Entry::Folder { unlisted: reason, .. }) => *reason,
                Some(Entry::File { .. } | Entry::Link { .. }) => None,
                None if is_new(&folder) => None,
                _ => Some(UntrackedReason::Pending),
            };
            findings.push(Observation::new(&folder, Some(Entry::folder(&stat, reason))));
        }
        Ok(ParentLookup::Found(dir))
    }
}
