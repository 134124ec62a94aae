//! Planning an undo in git. Nothing here writes to the workspace.

use std::collections::BTreeMap;

use super::{
    items::{checkouts, diff_items, hash_kind_of, items_of},
    plan::{GitPlan, RepositoryPlan, finish_plan, is_selected},
    pruned::missing_pruned,
    ref_format::RefFormat,
    report::{GitSkipReason, SkippedGitMove},
    rewind::GitRewind,
    scan::comes_back_with_items,
};
use crate::{
    history::{
        error::Result,
        model::{
            change::Change,
            git::{
                GitChange, GitDiff, GitFile, GitFiles, GitFolder, GitMoveKind, GitRole, Lifecycle, RepositoryDiff,
                split_worktree,
            },
            moves::Move,
        },
        run::range::{Attribution, ChangeRange, is_killed_undo},
        selection::PathSelection,
        store::Store,
        working_copy::WorkingCopy,
    },
    tree::RelPath,
};

/// What `changes`, which are oldest first, amount to in git.
pub fn net_changes(store: &mut Store, changes: &[Change]) -> Result<Vec<GitChange>> {
    let mut joined = GitDiff::default();
    for change in changes {
        joined.extend(store.git_diff(change)?);
    }
    Ok(joined.moves())
}

/// Plans taking back the calls of `range`, in the repositories whose `.git` is in `selection`. One that went along
/// with a `stuck` move stays with its files. The mirror must be current.
pub fn plan_undo(
    store: &mut Store,
    copy: WorkingCopy,
    range: &ChangeRange,
    selection: &PathSelection,
    stuck: &[Move],
) -> Result<GitPlan> {
    let mut by_repository = BTreeMap::<_, Vec<_>>::new();
    for (change, whose) in range.0.iter().filter(|(it, whose)| *whose == Attribution::Call || is_killed_undo(it)) {
        let diffs = store.git_diff(change)?.repositories;
        for mut diff in diffs.into_iter().filter(|diff| is_selected(&diff.folder, selection)) {
            let earlier = by_repository.entry(diff.id).or_default();
            if *whose != Attribution::Call {
                // A killed undo is first taken back, in memory. Its work would pass for the person's.
                keep_undone_items(&mut diff, earlier);
                if diff.items.is_empty() || diff.lifecycle != Lifecycle::Stayed {
                    continue;
                }
            }
            earlier.push(diff);
        }
    }
    let mut plan = GitPlan::default();
    by_repository.into_values().try_for_each(|diffs| plan_repository(store, copy, diffs, stuck, &mut plan))?;
    Ok(finish_plan(store, copy, plan))
}

/// `diffs` are of one repository, oldest first.
fn plan_repository(
    store: &mut Store,
    copy: WorkingCopy,
    mut diffs: Vec<RepositoryDiff>,
    stuck: &[Move],
    plan: &mut GitPlan,
) -> Result<()> {
    let Some(oldest) = diffs.first() else { return Ok(()) };
    let (start, id) = (oldest.lifecycle.clone(), oldest.id);
    let is_new = matches!(start, Lifecycle::Created | Lifecycle::Restored);
    let folder = match &start {
        Lifecycle::Moved { from } => GitFolder::Inside(from.clone()),
        _ => oldest.folder.clone(),
    };
    let mut own = RepositoryPlan::new(id, folder, oldest.serial);
    let files = match store.git.get(id).filter(|repository| repository.exists()) {
        Some(repository) => {
            // Only a move that is being undone is taken back, and only from where it led.
            let last_move = diffs.iter().rfind(|diff| matches!(diff.lifecycle, Lifecycle::Moved { .. }));
            let now = repository.folder.inside().filter(|now| !stuck.iter().any(|each| now.is_within(&each.to)));
            if now.is_some() && !is_new && last_move.is_some_and(|diff| diff.folder == repository.folder) {
                if repository.folder != own.folder {
                    own.moved_to = now.cloned();
                }
            } else {
                own.folder = repository.folder.clone();
            }
            repository.files.clone()
        }
        None if is_new => return Ok(()),
        None => {
            let deleted = diffs.iter().position(|diff| matches!(diff.lifecycle, Lifecycle::Deleted { .. }));
            let Some(deletion) = deleted.and_then(|at| diffs.drain(at..).next()) else {
                plan.leave(&own.folder, GitMoveKind::RepositoryRestored, GitSkipReason::RepositoryGone);
                return Ok(());
            };
            own.whole.insert(deletion.vanished).clone()
        }
    };
    let objects = &mut store.objects;
    let Some(mut present) = items_of(objects, &files)? else {
        plan.leave(&own.folder, GitMoveKind::RepositoryRestored, GitSkipReason::NoCopy);
        return Ok(());
    };
    let overwritten = diffs.iter().flat_map(|diff| &diff.items).filter(|it| GitRole::of(&it.path) == GitRole::Object);
    // One that was deleted afterwards comes back as it was last seen, and is then mended like the others.
    let pruned = |path: &RelPath| Some(&store.git.get(id)?.pruned.get(path)?.file);
    let last_seen = |path: &RelPath| files.get(path).or_else(|| pruned(path)).cloned();
    present.extend(overwritten.filter_map(|item| Some((item.path.clone(), last_seen(&item.path)?))));

    let hash_kind = hash_kind_of(objects, &files)?;
    let ref_format = RefFormat::of(objects, &present, diffs.iter().flat_map(|diff| &diff.items))?;
    let mut rewind = GitRewind { objects, hash_kind, ref_format, items: present.clone(), left: BTreeMap::new() };
    // A repository that was brought back stays as it came.
    for mut diff in diffs.into_iter().skip(usize::from(start == Lifecycle::Restored)).rev() {
        // Another repository is in its place by now, and gets what can be put back.
        if matches!(diff.lifecycle, Lifecycle::Deleted { .. }) {
            let items = items_of(rewind.objects, &diff.vanished)?.unwrap_or_default();
            diff.items = diff_items(rewind.objects, &items, &GitFiles::new())?;
            diff.checkouts = checkouts(&items);
        }
        rewind.take_back(&diff.items, &diff.checkouts)?;
        own.vanished.extend(diff.vanished.into_iter().filter(|(path, file)| file.role(path) == GitRole::Other));
        own.has_lost_objects |= diff.has_lost_objects;
    }
    if is_new {
        plan.leave(&own.folder, GitMoveKind::RepositoryDeleted { uncopied_files: 0 }, GitSkipReason::NewRepository);
    }
    if start == Lifecycle::Created {
        rewind.keep_repository(&present)?;
    }
    ref_format.keep_in(rewind.objects, &present, &mut rewind.items)?;
    own.steps = diff_items(rewind.objects, &present, &rewind.items)?;
    // A reflog or a worktree's leftovers come back only beside what they belong to.
    let (wanted, left) = (rewind.items, rewind.left);
    let mends_objects = own.mends_objects();
    let restores_tables = own.steps.iter().any(|step| GitRole::of(&step.path) == GitRole::Reftable);
    own.vanished.retain(|path, file| {
        let is_stray_table = !restores_tables && split_worktree(path).1.starts_with(b"reftable");
        (mends_objects || comes_back_with_items(path, file)) && has_owner_in(&wanted, path) && !is_stray_table
    });
    for (wanted, reason) in left.into_values() {
        plan.report.left.push(SkippedGitMove { wanted: GitChange::of_item(&own.folder, &wanted), reason });
    }
    if own.has_lost_objects && own.whole.is_none() {
        let dir = copy.open_git_folder(&own.folder).ok().flatten();
        let missing = dir.map(|dir| missing_pruned(store, id, &dir, own.serial)).transpose()?;
        own.has_lost_objects = missing.is_some_and(|missing| !missing.is_empty());
    }
    plan.add(own);
    Ok(())
}

/// False for the reflog of a ref, or a part of a worktree or a rebase, that is not among `items`.
fn has_owner_in(items: &GitFiles, path: &RelPath) -> bool {
    // To git, such a folder is a rebase in progress even if it is empty.
    if GitRole::of(&path.join(b"file")) == GitRole::Operation || path.split().0 == b"worktrees" {
        return items.range::<RelPath, _>(path..).next().is_some_and(|(item, _)| item.is_within(path));
    }
    let (worktree, _) = split_worktree(path);
    let owner = match path.bytes().strip_prefix(b"logs/").filter(|name| name.starts_with(b"refs/")) {
        Some(name) => RelPath::default().join(name),
        None if worktree.is_empty() => return true,
        None => RelPath::default().join(worktree).join(b"HEAD"),
    };
    items.contains_key(&owner)
}

/// Of what was found after an undo was killed, only the items that went back to a value from `earlier` are its work.
fn keep_undone_items(diff: &mut RepositoryDiff, earlier: &[RepositoryDiff]) {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for item in earlier.iter().flat_map(|diff| &diff.items) {
        values.entry(&item.path).or_default().push(item.before.as_ref());
    }
    diff.items.retain(|item| {
        let mut values = values.get(&item.path).into_iter().flatten();
        values.any(|value| GitFile::are_same(&item.path, *value, item.after.as_ref()))
    });
}
