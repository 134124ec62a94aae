//! Puts what a file tool or an undo does to the files into the history, and under the guard.

use std::path::Path;

use super::{Call, asking::note_autorun};
use crate::{
    error::Result,
    guard::autorun::Scope,
    history::{FileEdit, Notice},
    render,
    settings::HistoryMode,
    workspace::ResolvedPath,
    writers::{Agent, Announcement, CallInfo, Prompt, Reader, WriterKind},
};

/// One file that a call is about to write.
pub struct PlannedWrite<'a> {
    pub place: &'a ResolvedPath,
    /// `None` if it is new.
    pub before: Option<&'a [u8]>,
    pub after: &'a [u8],
}

/// Holds those of `writes` that would run by themselves, and says which they are. They must not be made.
pub fn withhold(call: &Call, writes: &[PlannedWrite]) -> Vec<bool> {
    if call.autorun().has_looked() && !writes.iter().any(|each| call.autorun().holds(each.place.path())) {
        return vec![false; writes.len()];
    }
    let contents: Vec<_> = writes.iter().map(|each| (each.place.path(), each.after)).collect();
    look_before(call, Scope::Paths(&Vec::from_iter(contents.iter().map(|(path, _)| *path))));
    let are_held = call.autorun().withhold(&cause_of(call, &subject_of(writes)), &contents);
    note_autorun(call);
    are_held
}

fn subject_of(writes: &[PlannedWrite]) -> String {
    let more = if writes.len() > 1 { format!(" and {} more", writes.len() - 1) } else { String::new() };
    writes.first().map(|first| format!("{}{more}", first.place)).unwrap_or_default()
}

/// Runs `write` once, which makes all of `writes` or none, and records them as one change.
pub fn record_edits<'a, T>(call: &Call, writes: &[PlannedWrite<'a>], write: impl FnOnce() -> Result<T>) -> Result<T> {
    let (cause, paths) = (cause_of(call, &subject_of(writes)), Vec::from_iter(writes.iter().map(|it| it.place.path())));
    under_guard(call, &cause, Scope::Paths(&paths), || {
        if !is_recorded(call) {
            return write();
        }
        let recorded = if writes.iter().any(|each| call.autorun().holds(each.place.path())) {
            // Only a scan can tell what is left of the write.
            call.history().change_at(&cause, Path::new(""), &paths, || then_hold(call, &cause, &paths, write))
        } else {
            let edit =
                |each: &PlannedWrite<'a>| FileEdit { path: each.place.path(), before: each.before, after: each.after };
            call.history().edits(&cause, &writes.iter().map(edit).collect::<Vec<_>>(), write)
        };
        note_history(call, recorded.1);
        recorded.0
    })
}

/// Runs `change`, which may alter or destroy anything at or below `place`.
pub fn record_path<T>(call: &Call, place: &ResolvedPath, change: impl FnOnce() -> Result<T>) -> Result<T> {
    let (cause, path) = (cause_of(call, &place.to_string()), place.path());
    under_guard(call, &cause, Scope::Paths(&[path]), || {
        if !is_recorded(call) {
            return change();
        }
        let (outcome, notices) =
            call.history().change_at(&cause, path, &[path], || then_hold(call, &cause, &[path], change));
        note_history(call, notices);
        outcome
    })
}

/// Runs `work`, which may write anywhere in the workspace and records that itself. It blocks.
pub fn guarded<T>(call: &Call, work: impl FnOnce() -> T) -> T {
    under_guard(call, &cause_of(call, ""), Scope::Anywhere, work)
}

fn under_guard<T>(call: &Call, cause: &CallInfo, scope: Scope, work: impl FnOnce() -> T) -> T {
    look_before(call, scope);
    let announcement = Announcement::new(cause.clone(), WriterKind::Unlogged);
    let writer = call.history().writers().announce(Announcement { readers: vec![Reader::Guard], ..announcement });
    let value = work();
    call.autorun().look_after(cause, scope);
    writer.finish(Reader::Guard);
    note_autorun(call);
    value
}

/// Runs `work`, and puts back at once what is held, so that history does not take that for a part of the change.
fn then_hold<T>(call: &Call, cause: &CallInfo, paths: &[&Path], work: impl FnOnce() -> T) -> T {
    let value = work();
    call.autorun().look_after(cause, Scope::Paths(paths));
    value
}

/// Has the guard take what is on the disk now for the person's, unless a job has written it. It blocks.
pub(super) fn look_before(call: &Call, scope: Scope) {
    call.context().commands.conclude_ended();
    call.autorun().look_before(scope);
}

pub(super) fn note_history(call: &Call, notices: Vec<Notice>) {
    for notice in notices.into_iter().chain(call.history().take_loss_notice()) {
        call.note(render::notices::notice(&notice));
    }
}

pub(super) fn is_recorded(call: &Call) -> bool {
    call.settings().history == HistoryMode::Auto && !call.settings().read_only
}

/// `subject` is the call's command or path.
pub(super) fn cause_of(call: &Call, subject: &str) -> CallInfo {
    let tool = call.entry().tool.clone();
    CallInfo { agent: agent_of(call), prompt: prompt_of(call), ..CallInfo::new(&tool, subject) }
}

/// Who is calling. From now on other agents know that it is connected. It blocks.
pub fn agent_of(call: &Call) -> Option<Agent> {
    let client = call.caller().client.as_ref()?;
    let agent = Agent { id: client.id.clone(), client: client.name.clone() };
    client.keep_while_connected(|| call.history().writers().connect(&agent).ok());
    Some(agent)
}

/// What the person last asked for, if the client has told. It blocks.
pub fn prompt_of(call: &Call) -> Option<Prompt> {
    call.context().prompts.current(call.history().writers())
}
