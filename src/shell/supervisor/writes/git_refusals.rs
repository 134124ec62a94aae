//! What git would get wrong because it reaches only a part of the person's files.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use memchr::memmem;

use super::{
    changes::{Change, Effect},
    threads::runs_git,
};
use crate::{
    fs::host,
    shell::supervisor::{
        policy::{RefusedWrite, WritePolicy, Zone},
        real_path::RealPath,
    },
    workspace::git::read_small_file,
    writers::log::Root,
};

/// Where a git folder keeps a record of each linked worktree.
const RECORDS: &[u8] = b"/worktrees/";

#[derive(Default)]
pub struct GitRefusals {
    /// The threads of git that were denied the rest of a monorepo, and where.
    stopped: Vec<(u32, RealPath)>,
}

impl GitRefusals {
    pub fn refusal(&mut self, thread: u32, change: &Change, policy: &WritePolicy) -> Option<RefusedWrite> {
        if matches!(change.effect, Effect::Nothing | Effect::GainLink) {
            return None;
        }
        self.in_monorepo(thread, change, policy).or_else(|| of_worktree(thread, change, policy))
    }

    pub fn thread_ended(&mut self, thread: u32) {
        self.stopped.retain(|(stopped, _)| *stopped != thread);
    }

    /// A checkout goes on past a file that it cannot write. That file then looks edited, and the next `commit -a` takes
    /// back what the branch had in it. So from there on, git may only clear up.
    fn in_monorepo(&mut self, thread: u32, change: &Change, policy: &WritePolicy) -> Option<RefusedWrite> {
        let path = &change.entry.path;
        let denied = self.stopped.iter().find(|(stopped, _)| *stopped == thread).map(|(_, denied)| denied.clone());
        if denied.is_none() && policy.is_in_rest_of_work_tree(path) && runs_git(thread, &[]) {
            self.stopped.push((thread, path.clone()));
            return Some(RefusedWrite::RestOfWorkTree(path.clone()));
        }
        let denied = denied?;
        match policy.zone(path) {
            Zone::Logged(place) if place.root == Root::Workspace || path.name() == b"index" => {
                Some(RefusedWrite::RestOfWorkTree(denied))
            }
            _ => None,
        }
    }
}

/// A worktree and its record name each other by absolute paths, which differ inside and outside a container.
fn of_worktree(thread: u32, Change { entry, .. }: &Change, policy: &WritePolicy) -> Option<RefusedWrite> {
    let path = entry.path.bytes();
    let is_pointer = entry.path.name() == b".git";
    if !policy.hides_folders
        || !(is_pointer || memmem::find(path, RECORDS).is_some())
        || !matches!(policy.zone(&entry.path), Zone::Logged(_))
    {
        return None;
    }
    if is_pointer {
        let writes_one = ["add", "repair"].iter().any(|verb| runs_git(thread, &["worktree", verb]));
        return (policy.renames_workspace && writes_one).then_some(RefusedWrite::NewWorktree);
    }
    entry.found?;
    let worktree = memmem::find_iter(path, RECORDS).find_map(|at| recorded_worktree(path, at + RECORDS.len()))?;
    let is_persons = match policy.zone(&worktree) {
        _ if policy.is_commands_own(&worktree) => false,
        Zone::Logged(_) | Zone::State => false,
        // It may be a command's, as in the container's own `/tmp`. Git must be given its name to remove it.
        Zone::Temporary | Zone::Free => runs_git(thread, &["worktree", "prune"]),
        Zone::Outside => ["prune", "remove", "repair"].iter().any(|verb| runs_git(thread, &["worktree", verb])),
    };
    is_persons.then_some(RefusedWrite::UnseenWorktree(worktree))
}

/// The worktree of the record whose name begins at `start` in `path`.
fn recorded_worktree(path: &[u8], start: usize) -> Option<RealPath> {
    let end = memchr::memchr(b'/', &path[start..]).map_or(path.len(), |length| start + length);
    let record = Path::new(OsStr::from_bytes(&path[..end]));
    let pointer = record.join(OsStr::from_bytes(read_small_file(record, "gitdir")?.trim_ascii_end()));
    Some(host::real_path(pointer.parent()?).as_path().into())
}
