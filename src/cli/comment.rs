//! `comment`: a word from the person, which the agent gets with its next result.

use std::{path::Path, process::ExitCode};

use super::project;
use crate::{
    error::Result,
    messages::{Comment, Messages},
    settings::Settings,
    workspace::LastLink,
};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// What to tell the agent
    text: String,
    /// The file or folder that it is about
    #[arg(short, long)]
    path: Option<String>,
    /// The line of that file
    #[arg(long, value_name = "N", requires = "path", value_parser = clap::value_parser!(u64).range(1..))]
    line: Option<u64>,
}

pub fn run(mut settings: Settings, Arguments { text, path, line }: Arguments) -> Result<ExitCode> {
    let start = project::start_folder(&settings);
    let workspace = project::open(&mut settings)?;
    // The project may have been found above the folder that the person is in.
    let here = start.strip_prefix(workspace.root_path()).unwrap_or(Path::new(""));
    let place = path.map(|path| workspace.resolve(&here.join(path).to_string_lossy(), LastLink::Keep)).transpose()?;
    let path = place.map(|place| place.to_string());
    Messages(workspace.state()).comment(Comment { text, path, line, is_in_chat: false })?;
    super::print(&format!("The agent in {} gets it with its next result.", workspace.root_path().display()));
    Ok(ExitCode::SUCCESS)
}
