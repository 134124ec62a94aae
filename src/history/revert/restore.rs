//! Making the workspace as it was in a snapshot.

use super::{
    database::keep_databases_whole,
    plan::RevertPlan,
    report::{RestoreReport, RevertRequest},
    rounds::Revert,
};
use crate::{
    history::{
        error::{HistoryError, Result},
        model::{
            change::{CallInfo, Change},
            snapshot::Snapshot,
            summary::visible_diffs,
        },
        run::range::{Attribution, attribution},
        selection::PathSelection,
        session::{History, Session},
        store::{Store, unless_damaged},
    },
    tree::{Diff, Entry, RelPath, UntrackedReason},
};

impl History {
    /// Makes the selection as it was in the snapshot `id`.
    pub fn restore(&self, id: &str, request: &RevertRequest) -> Result<RestoreReport> {
        let snapshot = self.wait_for_session(&mut Vec::new(), |session| session.store.snapshot(id).cloned())?;
        let cause = CallInfo::new(request.tool, &snapshot.id);
        let mut restore = Restore { snapshot, request, cause, settled: None, outside: Vec::new(), skips_output: false };
        let outcome = self.revert(request, &mut restore)?;

        let reverted = visible_diffs(&outcome.done).map(|(_, step)| &step.path);
        let changed_from_outside =
            reverted.filter(|path| restore.outside.binary_search(path).is_ok()).cloned().collect();
        let is_older_source = |step: &Diff| step.is_change() && matches!(step.after, Some(Entry::File { .. }));
        let may_leave_stale_builds = outcome.done.iter().any(is_older_source)
            && (restore.skips_output || outcome.is_partial() || !request.selection.is_everything());
        Ok(RestoreReport { snapshot: restore.snapshot, changed_from_outside, may_leave_stale_builds, outcome })
    }
}

struct Restore<'a> {
    snapshot: Snapshot,
    request: &'a RevertRequest<'a>,
    cause: CallInfo,
    /// The selection as the first round read it.
    settled: Option<PathSelection>,
    /// The paths, in order, that something other than a call has changed since the snapshot.
    outside: Vec<RelPath>,
    /// Whether the workspace has something that history leaves alone, and that a build may have written.
    skips_output: bool,
}

impl Revert for Restore<'_> {
    const KEEPS_TIMES: bool = true;

    fn change_to_keep(&mut self, session: &mut Session) -> Result<Option<String>> {
        Ok(session.store.next_to_undo().filter(|_| self.request.dry_run))
    }

    fn plan(&mut self, session: &mut Session) -> Result<(RevertPlan, CallInfo)> {
        let store = &mut *session.store;
        let contents = store.contents(&self.snapshot, self.request.selection)?;
        let selection = match &mut self.settled {
            Some(selection) => selection,
            None => {
                self.outside = changed_between_calls(store, self.snapshot.serial)?;
                self.skips_output = store.index.entries().any(|entry| {
                    matches!(entry.state, Entry::Skipped(UntrackedReason::Rebuildable | UntrackedReason::Excluded))
                });
                let existed = |path: &RelPath| contents.binary_search_by(|it| it.0.cmp(path)).is_ok();
                let selection = self.request.selection.settle(|path| existed(path) || store.index.get(path).is_some());
                self.settled.insert(selection.map_err(|path| HistoryError::NotIn(self.snapshot.id.clone(), path))?)
            }
        };
        let mut plan = RevertPlan::restore(&store.index, &contents, selection);
        keep_databases_whole(session, &mut plan, None, selection)?;
        plan.git = session.plan_git_restore(&self.snapshot, selection)?;
        Ok((plan, self.cause.clone()))
    }
}

fn changed_between_calls(store: &mut Store, serial: u64) -> Result<Vec<RelPath>> {
    let since = store.changes.iter().rev().take_while(|change| change.serial > serial);
    let foreign: Vec<Change> = since.filter(|change| attribution(change) != Attribution::Call).cloned().collect();
    let mut paths = Vec::new();
    for change in foreign {
        paths.extend(unless_damaged(store.diffs(&change))?.into_iter().flatten().map(|diff| diff.path));
    }
    paths.sort_unstable();
    Ok(paths)
}
