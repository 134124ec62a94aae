//! Making the workspace as it was in a snapshot.

use super::{
    database::keep_databases_whole,
    plan::RevertPlan,
    report::{RestoreReport, RevertRequest},
    rounds::Revert,
    times::{date_from_now, has_later_output},
};
use crate::{
    history::{
        error::{HistoryError, Result},
        git,
        model::{change::Change, entry::share_copies, snapshot::Snapshot, summary::visible_diffs},
        run::range::{Attribution, attribution},
        selection::PathSelection,
        session::{History, Session},
        store::{Store, unless_damaged},
    },
    tree::{Entry, RelPath},
    writers::CallInfo,
};

impl History {
    /// Makes the selection as it was in the snapshot `id`.
    pub fn restore(&self, id: &str, request: &RevertRequest) -> Result<RestoreReport> {
        let snapshot = self.wait_for_session(&mut Vec::new(), |session| session.store.snapshot(id).cloned())?;
        let cause = request.call(&snapshot.id);
        let mut restore = Restore { snapshot, request, cause, chosen: None, outside: Vec::new() };
        let outcome = self.revert(request, &mut restore)?;

        let reverted = visible_diffs(&outcome.done).map(|(_, step)| &step.path);
        let changed_from_outside =
            reverted.filter(|path| restore.outside.binary_search(path).is_ok()).cloned().collect();
        Ok(RestoreReport { snapshot: restore.snapshot, changed_from_outside, outcome })
    }
}

struct Restore<'a> {
    snapshot: Snapshot,
    request: &'a RevertRequest<'a>,
    cause: CallInfo,
    /// The selection as the first round read it.
    chosen: Option<PathSelection>,
    /// The paths, in order, that something other than a call has changed since the snapshot.
    outside: Vec<RelPath>,
}

impl Revert for Restore<'_> {
    const KEEPS_TIMES: bool = true;

    fn change_to_keep(&mut self, session: &mut Session) -> Result<Option<String>> {
        Ok(if self.request.dry_run { session.store.next_to_undo() } else { None })
    }

    fn plan(&mut self, session: &mut Session) -> Result<(RevertPlan, CallInfo)> {
        let store = &mut *session.store;
        let mut contents = store.contents(&self.snapshot, self.request.selection)?;
        add_later_copies(store, self.snapshot.serial, &mut contents)?;
        let selection = match &mut self.chosen {
            Some(selection) => selection,
            None => {
                self.outside = changed_between_calls(store, self.snapshot.serial)?;
                let existed = |path: &RelPath| contents.binary_search_by(|it| it.0.cmp(path)).is_ok();
                let selection =
                    self.request.selection.choose_readings(|path| existed(path) || store.index.get(path).is_some());
                self.chosen.insert(selection.map_err(|path| HistoryError::NotIn(self.snapshot.id.clone(), path))?)
            }
        };
        let mut plan = RevertPlan::restore(&store.index, &contents, selection);
        keep_databases_whole(session, &mut plan, None, selection)?;
        if has_later_output(&session.store.index, session.copy, &plan, self.snapshot.exact_time()) {
            date_from_now(&mut plan.steps);
        }
        plan.git = git::plan_restore(session.store, session.copy, &self.snapshot, selection)?;
        Ok((plan, self.cause.clone()))
    }
}

/// A large file has no copy in a snapshot, but gets one when a call is about to destroy it.
fn add_later_copies(store: &mut Store, serial: u64, contents: &mut [(RelPath, Entry)]) -> Result<()> {
    if !contents.iter().any(|(_, entry)| entry.is_uncopied_file()) {
        return Ok(());
    }
    let later: Vec<Change> = store.changes.iter().filter(|change| change.serial > serial).cloned().collect();
    for change in later {
        let mut diffs = unless_damaged(store.diffs(&change))?.unwrap_or_default();
        for diff in &mut diffs {
            if let Ok(at) = contents.binary_search_by(|(path, _)| path.cmp(&diff.path)) {
                share_copies(diff.states_mut().chain([&mut contents[at].1]));
            }
        }
    }
    Ok(())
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
