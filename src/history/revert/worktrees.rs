//! A linked worktree whose records stay in git keeps its files. Without its `.git` file, the person's next git command
//! there would act on the repository around it.

use crate::{
    history::{
        error::Result,
        git::GitReport,
        run::{SkipReason, rewind::RunRewind},
        store::{Store, unless_damaged},
    },
    tree::RelPath,
};

/// Takes out of `rewind` each worktree that it would remove although `git` leaves it, and gives those folders.
pub fn spare_worktrees(
    store: &mut Store,
    rewind: &mut RunRewind,
    git: &GitReport,
) -> Result<Vec<(RelPath, SkipReason)>> {
    let names = git.left.iter().filter_map(|left| left.wanted.worktree.as_ref());
    let endings: Vec<_> = names.map(|name| format!("/worktrees/{name}")).collect();
    let mut spared = Vec::new();
    let is_new_pointer = |path: &RelPath| !endings.is_empty() && path.name() == ".git";
    for (path, track) in rewind.tracks.iter().filter(|(path, track)| is_new_pointer(path) && track.start().is_none()) {
        let Some(hash) = track.present.as_ref().and_then(|present| present.content()) else { continue };
        let pointer = unless_damaged(store.objects.read(hash))?.unwrap_or_default();
        if endings.iter().any(|ending| pointer.trim_ascii_end().ends_with(ending.as_bytes())) {
            spared.extend(path.parent().map(|folder| (folder, SkipReason::Holds(path.clone()))));
        }
    }
    rewind.tracks.retain(|path, _| !spared.iter().any(|(folder, _)| path.is_within(folder)));
    Ok(spared)
}
