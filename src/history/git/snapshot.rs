//! What a snapshot holds of git, and planning its restore. Nothing here writes to the workspace.

use super::{
    items::{checkouts, items_of},
    plan::{GitPlan, RepositoryPlan, is_selected},
    report::HeadDiffers,
};
use crate::{
    history::{
        error::Result,
        model::{
            git::{Checkout, GitFile, GitRole, GitSnapshot, RepositorySnapshot},
            snapshot::Snapshot,
        },
        selection::PathSelection,
        session::Session,
        store::unless_damaged,
    },
    tree::{Hash, StatDigest},
};

impl Session<'_> {
    /// Stores what a snapshot holds of git. `None` if there is no repository. The git index must be current.
    pub(in crate::history) fn git_snapshot(&mut self) -> Result<Option<Hash>> {
        let mut snapshot = GitSnapshot::default();
        for (id, repository) in self.store.git.repositories().filter(|(_, repository)| repository.exists()) {
            let files = repository.files.iter().filter(|(path, file)| file.role(path) != GitRole::Object);
            // Without stamps, an unchanged repository is stored once.
            let files = files.map(|(path, file)| (path.clone(), GitFile { stamp: StatDigest::NONE, ..file.clone() }));
            snapshot.repositories.push(RepositorySnapshot {
                id,
                folder: repository.folder.clone(),
                files: files.collect(),
            });
        }
        (!snapshot.repositories.is_empty()).then(|| self.store.objects.put_value(&snapshot)).transpose()
    }

    /// Plans bringing back the snapshot's repositories that are gone, or have moved. The git index must be current.
    pub(in crate::history) fn plan_git_restore(
        &mut self,
        snapshot: &Snapshot,
        selection: &PathSelection,
    ) -> Result<GitPlan> {
        let stored = snapshot.git.map(|hash| unless_damaged(self.store.objects.read_value::<GitSnapshot>(hash)));
        let mut plan = GitPlan::default();
        for RepositorySnapshot { id, folder, files } in stored.transpose()?.flatten().unwrap_or_default().repositories {
            if !is_selected(&folder, selection) {
                continue;
            }
            let mut own = RepositoryPlan::new(id, folder, snapshot.serial);
            let existing = || self.store.git.repositories().filter(|(_, repository)| repository.exists());
            let in_place = existing().find(|(_, repository)| repository.folder == own.folder);
            let Some((_, repository)) = in_place.or_else(|| existing().find(|(each, _)| *each == id)) else {
                own.whole = Some(files);
                plan.add(own);
                continue;
            };
            own.moved_to = repository.folder.inside().filter(|_| repository.folder != own.folder).cloned();
            let worktree = self.outer_repository().filter(|_| own.folder.inside().is_none()).map(|it| it.worktree);
            let mut checkout = |files| -> Result<Option<Checkout>> {
                let all = checkouts(&items_of(&mut self.store.objects, files)?.unwrap_or_default());
                Ok(all.into_iter().find(|each| each.worktree == worktree.as_deref().unwrap_or_default()))
            };
            if let Some((then, now)) =
                checkout(&files)?.zip(checkout(&repository.files)?).filter(|(then, now)| then != now)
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
        self.finish_plan(plan)
    }
}
