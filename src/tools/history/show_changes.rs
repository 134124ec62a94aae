//! `show_changes`: the recent changes, or one diff.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{reply::reply_with, target::Target};
use crate::{
    dispatch::{Effect, Reply},
    error::Result,
    history::{Authors, PathSelection},
    limits::MAX_RESULT_BYTES,
    render::{self, diff::DiffOptions},
    settings::Settings,
    tools::{Call, Tool},
};

const DESCRIPTION: &str = "With no id, list recent changes to the files, newest first, those made from outside too. \
                           With a change id, show its diff; with a snapshot id, the diff from it to now; \
                           with since, the net diff of all calls from then on.";

const MAX_LISTED: usize = 30;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    id: Option<String>,
    /// A change or snapshot id, an age (2h), or review
    since: Option<String>,
    #[serde(default)]
    stat: bool,
    #[serde(default)]
    include_jobs: bool,
    /// Only these files or folders
    paths: Option<Vec<String>>,
}

pub fn tool(_: &Settings) -> Tool {
    Tool::blocking("show_changes", Effect::Reads, DESCRIPTION, run)
}

fn run(call: &Call, Arguments { id, since, stat, include_jobs, paths }: Arguments) -> Result<Reply> {
    let (history, selection) = (call.history(), PathSelection::parse(call.workspace(), &paths.unwrap_or_default())?);
    let report = match Target::of(id.as_deref(), since.as_deref())? {
        Target::Id(id) => history.diff_unless_cancelled(id, &selection, &call.caller().cancel),
        Target::Since(since) => {
            history.net_diff(since, &selection, &Authors { includes_doubtful: include_jobs, ..Authors::default() })
        }
        Target::Neither => {
            return reply_with(
                call,
                history.list(&selection, MAX_LISTED).map(|timeline| render::timeline::list(&timeline)),
            );
        }
    };
    let options = DiffOptions { max_bytes: MAX_RESULT_BYTES, stat, secrets: call.secrets() };
    reply_with(call, report.and_then(|report| render::diff::diff(history, &report, &options)))
}
