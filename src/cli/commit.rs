//! `commit`: one commit of what calls did and the person kept.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    sync::Arc,
};

use super::{paint::Painter, project};
use crate::{
    commit::{CommitRequest, commit},
    error::{Failure, Result},
    guard::secrets::Secrets,
    history::{Authors, History, HistoryUser},
    mcp,
    render::{self, Rendered, Style},
    review::SINCE_LAST_REVIEW,
    settings::Settings,
};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// By default that of the agent's commits, or the names of the files; several are paragraphs
    #[arg(short, long, value_name = "TEXT", action = clap::ArgAction::Append, allow_hyphen_values = true)]
    message: Vec<String>,
    /// Make this new branch, switch to it, and commit there
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Where the run starts: a change, a snapshot, an age such as 2h, or the last accept
    #[arg(long, value_name = "X", default_value = SINCE_LAST_REVIEW)]
    since: String,
    /// Only this agent's changes; `history` lists the ids
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Run your hooks even though the agent has changed them, or what they run
    #[arg(long)]
    trust_hooks: bool,
}

pub fn run(mut settings: Settings, arguments: &Arguments) -> Result<ExitCode> {
    let start = project::start_folder(&settings);
    let workspace = Arc::new(project::find_store(&mut settings, &start)?.ok_or_else(|| project::no_history(&start))?);
    let (secrets, settings) = (Secrets::new(&workspace, &settings)?, Arc::new(settings));
    secrets.refresh();
    let history = History::new(workspace, Arc::clone(&settings), HistoryUser::Terminal)?;
    let only = arguments.agent.as_deref().map(|id| history.find_agent(id)).transpose()?;
    let message = arguments.message.join("\n\n");
    let request = CommitRequest {
        settings: &settings,
        history: &history,
        secrets: &secrets,
        since: &arguments.since,
        authors: Authors { only, ..Authors::default() },
        message: if arguments.message.is_empty() { None } else { Some(&message) },
        branch: arguments.branch.as_deref(),
        trusts_hooks: arguments.trust_hooks,
        seen_through: None,
        has_terminal: io::stderr().is_terminal(),
    };
    // Ctrl-C then ends only git and its hook, and the branch is put back.
    super::block_on(async { mcp::stop_signal().map(drop) })??;
    let masked = |error| Failure::new(secrets.known().mask(&Failure::from(error).to_string()));
    let outcome = commit(&request).map_err(masked)?;
    let undo = match &outcome.change_id {
        Some(id) => format!("{id}: `agent-workspace-mcp undo {id}` takes it back"),
        None => "history does not cover this repository, so only git can take the commit back".to_owned(),
    };
    let Rendered { mut text, notes } = render::commits::committed(outcome);
    for note in notes.into_iter().chain([undo]) {
        text.push_line(Style::Faint, &format!("[{note}]"));
    }
    super::print(&Painter::for_stdout().text(&secrets.known().mask_all(text)));
    Ok(ExitCode::SUCCESS)
}
