//! The modification times that a restore gives. Old times are the truth, but beside a later build they make stale
//! output pass for current.

use std::time::{Duration, SystemTime};

use super::plan::RevertPlan;
use crate::{
    fs::{Dir, FileKind, FileTime, file_time},
    history::{model::index::Index, working_copy::WorkingCopy},
    tree::{Diff, Entry, RelPath, UntrackedReason},
    workspace::IN_WORKSPACE_STATE,
};

/// Whether a file that was written after `taken` stays although `plan` is carried out.
pub fn has_later_output(index: &Index, copy: WorkingCopy, plan: &RevertPlan, taken: FileTime) -> bool {
    let state_folder = copy.workspace.state().inside_workspace();
    let is_state = |path: &RelPath| Some(path.as_path()) == state_folder || path.name() == IN_WORKSPACE_STATE;
    index.tree(&RelPath::default()).any(|(path, entry)| match entry.state {
        Entry::File { mtime, .. } => mtime > taken && plan.step(&path).is_none(),
        // Python compares a source's time for equality, so its cache is never misled.
        Entry::Skipped(UntrackedReason::Rebuildable | UntrackedReason::Excluded) => {
            !path.is_python_cache() && !is_state(&path) && holds_later_file(copy.root(), path, taken)
        }
        _ => false,
    })
}

fn holds_later_file(root: &Dir, top: RelPath, taken: FileTime) -> bool {
    let Ok(parent) = top.open_parent(root) else { return false };
    if parent.stat(top.name()).is_ok_and(|stat| stat.is_some_and(|it| it.kind == FileKind::File && it.mtime > taken)) {
        return true;
    }
    let mut ahead = vec![top];
    while let Some(folder) = ahead.pop() {
        let Ok(dir) = root.open_dir_beneath(folder.as_path()) else { continue };
        for (name, kind) in dir.entries().unwrap_or_default() {
            if kind == FileKind::Dir && name != "__pycache__" {
                ahead.push(folder.join(name.as_encoded_bytes()));
            } else if kind == FileKind::File && dir.stat(&name).is_ok_and(|it| it.is_some_and(|it| it.mtime > taken)) {
                return true;
            }
        }
    }
    false
}

/// Gives the files whose content changes the present time, in their old order.
pub fn date_from_now(steps: &mut [Diff]) {
    let mut times = Vec::new();
    for Diff { before, after, .. } in steps {
        let is_same = before.as_ref().zip(after.as_ref()).is_some_and(|(now, then)| now.has_same_content(then));
        if !is_same && let Some(Entry::File { mtime, .. }) = after {
            times.push(mtime);
        }
    }
    times.sort();
    let (mut now, mut last) = (SystemTime::now(), None);
    for time in times {
        if last.replace(*time).is_some_and(|last| last != *time) {
            now += Duration::from_micros(1);
        }
        *time = file_time(now);
    }
}
