//! `undo_change`: takes back one change, or a whole run.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{reply::text_with_notes, target::Target};
use crate::{
    dispatch::{Effect, Reply},
    error::{Failure, Result},
    history::{Authors, PathSelection, RevertRequest},
    render,
    settings::Settings,
    tools::{
        Call, Tool,
        recording::{agent_of, guarded, prompt_of},
    },
};

const NAME: &str = "undo_change";
const DESCRIPTION: &str = "Revert what one call, or with since all calls from then on, did to files and git, be it \
                           an edit or rm -rf. Later edits are merged; conflicts are left, and named. Repeat to \
                           step further back; undo the undo's own id to redo.";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// From a [change-ID: ...] note. Default: the newest made by a call
    change_id: Option<String>,
    /// As in show_changes. All or nothing, unless partial
    since: Option<String>,
    /// Only these files or folders
    paths: Option<Vec<String>>,
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    partial: bool,
    #[serde(default)]
    include_jobs: bool,
}

pub fn tool(_: &Settings) -> Tool {
    Tool::blocking(NAME, Effect::Changes, DESCRIPTION, run)
}

fn run(call: &Call, arguments: Arguments) -> Result<Reply> {
    let Arguments { change_id, since, paths, dry_run, partial, include_jobs } = arguments;
    let selection = PathSelection::parse(call.workspace(), &paths.unwrap_or_default())?;
    let cancel = call.caller().cancel.clone();
    let agent = agent_of(call);
    let mut except = call.history().writers().connected_agents();
    except.retain(|id| agent.as_ref().is_none_or(|own| own.id != *id));
    let authors = Authors { only: None, except, includes_doubtful: include_jobs };
    let request = RevertRequest {
        dry_run,
        partial,
        authors,
        agent,
        prompt: prompt_of(call),
        cancel,
        ..RevertRequest::new(NAME, &selection)
    };
    let (history, target) = (call.history(), Target::of(change_id.as_deref(), since.as_deref())?);
    let undo = || match target {
        Target::Id(id) => history.undo(Some(id), &request),
        Target::Since(since) => history.undo_since(since, &request),
        Target::Neither => history.undo(None, &request),
    };
    let report = if dry_run { undo() } else { guarded(call, undo) };
    let is_refused = report.as_ref().is_ok_and(|report| report.outcome.is_refused && !dry_run);
    let text = text_with_notes(call, report.map(|report| render::revert::undo(&report)))?;
    if is_refused { Err(Failure::new(text)) } else { Ok(Reply::text(text)) }
}
