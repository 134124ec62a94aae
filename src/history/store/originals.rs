//! The versions that the undo of the unreviewed run cannot do without. A full store never gives them up.

use std::collections::{HashMap, HashSet};

use super::{CHUNK, Store, unless_damaged};
use crate::{
    history::{error::Result, model::change::Change},
    tree::{Diff, Entry, Hash, RelPath, differ},
    workspace::IgnoredPaths,
};

/// Tells what a build has probably written. Without rules, nothing is.
#[derive(Default)]
pub struct BuildOutput<'a>(pub Option<IgnoredPaths<'a>>);

impl BuildOutput<'_> {
    /// A small file that git ignores by its own name is more likely a setting, as `.env` is.
    pub(super) fn holds(&mut self, diff: &Diff) -> bool {
        let top = self.0.as_mut().and_then(|ignored| ignored.top_of(diff.path.as_path(), false));
        top.is_some_and(|top| top != diff.path.as_path() || diff.states().any(|state| state.size() > CHUNK as u64))
    }
}

#[derive(Default)]
pub(super) struct Originals {
    pub contents: HashSet<Hash>,
    /// The ids of the changes that say where they belong.
    pub changes: HashSet<String>,
}

impl Originals {
    fn add(&mut self, change: &Change, state: Option<&Entry>) {
        if let Some(hash) = state.and_then(Entry::content) {
            self.contents.insert(hash);
            self.changes.insert(change.id.clone());
        }
    }
}

/// Whether a call or a job has made `change` since the last review.
pub(super) fn is_of_run(change: &Change, reviewed: u64) -> bool {
    change.serial > reviewed && (change.origin.cause.is_some() || !change.origin.jobs.is_empty())
}

impl Store {
    /// Each path's first state since the last review. Where the person has edited in between, also the versions on
    /// both sides of that edit, which a merge needs: the newest `edit_bytes` of those, since there is no end to them.
    pub(super) fn originals(&mut self, output: &mut BuildOutput, mut edit_bytes: u64) -> Result<Originals> {
        let (mut originals, mut edits) = (Originals::default(), Vec::new());
        // The run's last change of each path, and what that did.
        let mut latest: HashMap<RelPath, (&Change, Diff)> = HashMap::new();
        for change in self.changes.iter().filter(|change| is_of_run(change, self.marks.reviewed)) {
            for diff in unless_damaged(self.objects.read_value::<Vec<Diff>>(change.diffs))?.unwrap_or_default() {
                match latest.get(&diff.path) {
                    None => originals.add(change, diff.before.as_ref()),
                    Some((earlier, last))
                        if differ(last.after.as_ref(), diff.before.as_ref()) && !output.holds(&diff) =>
                    {
                        edits.extend([(*earlier, last.after.clone()), (change, diff.before.clone())]);
                    }
                    Some(_) => {}
                }
                latest.insert(diff.path.clone(), (change, diff));
            }
        }
        for (path, (change, last)) in &latest {
            let is_edited = self.index.state(path).is_some_and(|present| differ(last.after.as_ref(), Some(present)));
            if is_edited && !output.holds(last) {
                edits.push((*change, last.after.clone()));
            }
        }
        for (change, state) in edits.into_iter().rev() {
            if let Some(left) = edit_bytes.checked_sub(state.as_ref().map_or(0, Entry::size)) {
                edit_bytes = left;
                originals.add(change, state.as_ref());
            }
        }
        Ok(originals)
    }
}
