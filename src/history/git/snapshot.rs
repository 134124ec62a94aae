//! What a snapshot holds of git, and planning its restore. Nothing here writes to the workspace.

use super::{
    items::{checkouts, items_of},
    plan::{GitPlan, RepositoryPlan, finish_plan, is_selected},
    report::HeadDiffers,
};
use crate::{
    history::{
        error::Result,
        model::{
            git::{Checkout, GitFile, GitFolder, GitRole, GitSnapshot, RepositorySnapshot},
            snapshot::Snapshot,
        },
        selection::PathSelection,
        store::{Store, unless_damaged},
        working_copy::WorkingCopy,
    },
    tree::{Hash, StatDigest},
};

/// Stores what a snapshot holds of git. `None` if there is no repository. The mirror must be current.
pub fn snapshot(store: &mut Store) -> Result<Option<Hash>> {
    let mut snapshot = GitSnapshot::default();
    for (id, repository) in store.git.repositories().filter(|(_, repository)| repository.exists()) {
        let files = repository.files.iter().filter(|(path, file)| file.role(path) != GitRole::Object);
        // Without stamps, an unchanged repository is stored once.
        let files = files.map(|(path, file)| (path.clone(), GitFile { stamp: StatDigest::NONE, ..file.clone() }));
        snapshot.repositories.push(RepositorySnapshot {
            id,
            folder: repository.folder.clone(),
            files: files.collect(),
        });
    }
    (!snapshot.repositories.is_empty()).then(|| store.objects.put_value(&snapshot)).transpose()
}

/// Plans bringing back the snapshot's repositories that are gone, or have moved. The mirror must be current.
pub fn plan_restore(
    store: &mut Store,
    copy: WorkingCopy,
    snapshot: &Snapshot,
    selection: &PathSelection,
) -> Result<GitPlan> {
    let stored = snapshot.git.map(|hash| unless_damaged(store.objects.read_value::<GitSnapshot>(hash)));
    let mut plan = GitPlan::default();
    for RepositorySnapshot { id, folder, files } in stored.transpose()?.flatten().unwrap_or_default().repositories {
        if !is_selected(&folder, selection) {
            continue;
        }
        let mut own = RepositoryPlan::new(id, folder, snapshot.serial);
        let existing = || store.git.repositories().filter(|(_, repository)| repository.exists());
        let in_place = existing().find(|(_, repository)| repository.folder == own.folder);
        let Some((_, repository)) = in_place.or_else(|| existing().find(|(each, _)| *each == id)) else {
            own.whole = Some(files);
            plan.add(own);
            continue;
        };
        if repository.folder != own.folder {
            own.moved_to = repository.folder.inside().cloned();
        }
        let worktree = match own.folder {
            GitFolder::Inside(_) => None,
            GitFolder::Outer(_) => copy.outer_repository().map(|outer| outer.worktree),
        };
        let mut checkout = |files| -> Result<Option<Checkout>> {
            let all = checkouts(&items_of(&mut store.objects, files)?.unwrap_or_default());
            Ok(all.into_iter().find(|each| each.worktree == worktree.as_deref().unwrap_or_default()))
        };
        if let Some((then, now)) = checkout(&files)?.zip(checkout(&repository.files)?).filter(|(then, now)| then != now)
        {
            let side = |checkout: Checkout| {
                let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
                (checkout.branch.map(|branch| text(branch.bytes())), checkout.commit.map(|id| text(&id)))
            };
            let repository = own.folder.label();
            plan.report.differing_heads.push(HeadDiffers { repository, then: side(then), now: side(now) });
        }
        plan.add(own);
    }
    Ok(finish_plan(store, copy, plan))
}
