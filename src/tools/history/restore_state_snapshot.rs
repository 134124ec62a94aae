//! `restore_state_snapshot`: makes the workspace as it was.

use schemars::JsonSchema;
use serde::Deserialize;

use super::reply::reply_with;
use crate::{
    dispatch::{Effect, Reply},
    error::Result,
    history::{PathSelection, RevertRequest},
    render,
    settings::Settings,
    tools::{
        Call, Tool,
        recording::{agent_of, guarded, prompt_of},
    },
};

const NAME: &str = "restore_state_snapshot";
const DESCRIPTION: &str = "Make the workspace as it was in a snapshot: newer files are deleted, and the user's own \
                           edits are reverted too. The restore is itself a change that can be undone.";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    snapshot_id: String,
    /// Only these files or folders
    paths: Option<Vec<String>>,
    #[serde(default)]
    dry_run: bool,
}

pub fn tool(_: &Settings) -> Tool {
    Tool::blocking(NAME, Effect::Changes, DESCRIPTION, run)
}

fn run(call: &Call, Arguments { snapshot_id, paths, dry_run }: Arguments) -> Result<Reply> {
    let selection = &PathSelection::parse(call.workspace(), &paths.unwrap_or_default())?;
    let request = RevertRequest {
        dry_run,
        agent: agent_of(call),
        prompt: prompt_of(call),
        cancel: call.caller().cancel.clone(),
        ..RevertRequest::new(NAME, selection)
    };
    let restore = || call.history().restore(&snapshot_id, &request);
    let restored = if dry_run { restore() } else { guarded(call, restore) };
    let reply = reply_with(call, restored.map(|report| render::revert::restore(&report)))?;
    let jobs = call.shell().running_jobs();
    if !jobs.is_empty() {
        call.note(format!("still running, and may change the files again: {}", jobs.join(", ")));
    }
    Ok(reply)
}
