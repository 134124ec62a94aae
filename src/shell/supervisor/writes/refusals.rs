//! The writes that Landlock cannot stop and no undo could mend. These rules stop accidents, and are no boundary.

use super::{
    changes::{Change, Effect},
    pending::Pending,
    resolve::Lookup,
    threads,
};
use crate::{
    fs::FileKind,
    shell::supervisor::policy::{RefusedWrite, WritePolicy, Zone},
};

pub fn refusal(change: &Change, policy: &WritePolicy, pending: &mut Pending) -> Option<RefusedWrite> {
    let Change { entry, effect } = change;
    let is_device = entry.kind() == Some(FileKind::Device);
    match (policy.zone(&entry.path), effect) {
        (_, Effect::Nothing) => None,
        (Zone::State, _) => Some(RefusedWrite::StateFolder),
        (_, Effect::Move { .. } | Effect::Remove) if policy.is_pinned(&entry.path) => Some(RefusedWrite::StateFolder),
        (_, Effect::GainLink) => None,
        (Zone::Temporary, _) if entry.found.is_some() && !pending.was_made(&entry.path) => {
            Some(RefusedWrite::ForeignTemporary(entry.path.clone()))
        }
        // As in `touch /dev/null`, and in making a terminal.
        (Zone::Outside, Effect::SetTimes) if is_device => None,
        (Zone::Outside, Effect::SetAttributes) if is_device && entry.path.bytes().starts_with(b"/dev/pts/") => None,
        (Zone::Outside, Effect::SetAttributes | Effect::SetTimes) if !pending.was_made(&entry.path) => {
            Some(RefusedWrite::AttributesOutside(entry.path.clone()))
        }
        _ => None,
    }
}

/// Whether this is `git clean` removing the project's state folder, which it is told that it has done. It has no way to
/// pass over a folder, and `git clean -fdx && make` must go on, with the commands' home as it was.
pub fn is_git_cleaning_state(thread: u32, changes: &[Change], policy: &WritePolicy) -> bool {
    let [Change { entry, effect: Effect::Remove }] = changes else { return false };
    let folder = || Lookup { thread, folder: libc::AT_FDCWD, folder_is_root: false, follows_link: true }.resolve(b".");
    (policy.is_in_state(&entry.path) || policy.is_pinned(&entry.path))
        && threads::runs_git(thread, &["clean"])
        // A repository in the home is theirs to clean.
        && matches!(folder(), Ok(Some(folder)) if !policy.is_in_state(&folder.path))
}
