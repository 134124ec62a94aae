//! Who moved git's `HEAD`.

use std::time::{Duration, Instant};

use super::{
    model::git::{GitChange, GitMoveKind},
    scan::{self, Author, Scan},
    session::History,
};
use crate::workspace::git::Head;

/// An agent's result waits for the answer.
const MAX_WAIT: Duration = Duration::from_secs(1);

impl History {
    /// Whether the person had a part in taking `HEAD` from `old` to `new`, in the changes after `serial`. `None` if
    /// those do not show the whole way. With `scans`, it first records what running commands have done.
    pub fn has_person_moved_head(&self, [old, new]: [&Head; 2], serial: u64, scans: bool) -> Option<bool> {
        Self::last_written(self.workspace.state().path())?;
        let same_branch = if old.branch == new.branch { new.branch.as_ref() } else { None };
        let value_of = |head: &Head| match same_branch {
            Some(_) => head.commit.clone(),
            None => head.branch.clone().or_else(|| head.commit.clone()),
        };
        let deadline = Instant::now() + MAX_WAIT;
        let found = self.session(deadline, &mut Vec::new(), |session| {
            if scans && session.copy.coverage.policy.automatic {
                let keep = session.store.next_to_undo();
                let scan = Scan::of_changes(Author::Unknown, Some(deadline));
                scan::run(session, &Scan { keep: keep.as_deref(), ..scan })?;
            }
            let mut value = value_of(new);
            for change in session.store.changes.iter().rev().take_while(|change| change.serial > serial) {
                let mut steps = change.git_summary.moves.iter().filter_map(|each| step(each, same_branch));
                let Some([from, _]) = steps.find(|[_, to]| **to == value) else { continue };
                if change.origin.is_by_person() {
                    return Ok(Some(true));
                }
                value.clone_from(from);
                if value == value_of(old) {
                    return Ok(Some(false));
                }
            }
            Ok(None)
        });
        found.ok().flatten()
    }
}

/// From where to where `each` moved `branch`, or without one `HEAD` itself, in the workspace's own repository.
fn step<'a>(each: &'a GitChange, branch: Option<&String>) -> Option<[&'a Option<String>; 2]> {
    match &each.kind {
        _ if each.repository.as_deref().is_some_and(|folder| folder != ".git") => None,
        GitMoveKind::Head { from, to } if branch.is_none() => Some([from, to]),
        GitMoveKind::Ref { name, from, to } if branch == Some(name) => Some([from, to]),
        _ => None,
    }
}
