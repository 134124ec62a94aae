//! `status`: who is at work, how far it has got, and what waits for the person.

use std::{process::ExitCode, sync::Arc};

use super::{paint::Painter, progress::with_progress, project};
use crate::{
    error::Result,
    guard::secrets::Secrets,
    history::{History, HistoryUser},
    review::Status,
    settings::Settings,
};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(mut settings: Settings, arguments: &Arguments) -> Result<ExitCode> {
    let workspace = Arc::new(project::open(&mut settings)?);
    let (secrets, settings) = (Secrets::new(&workspace, &settings)?, Arc::new(settings));
    let history = History::new(workspace, Arc::clone(&settings), HistoryUser::Terminal)?;
    let status = with_progress(&history, "Looking at the files…", || Status::read(&settings, &history, &secrets))?;
    // Where no server has been, there is nothing to mask, and looking would make a state folder.
    let masker = if history.workspace().state().path().exists() { secrets.refresh() } else { secrets.known() };
    if arguments.json {
        super::print(&format!("{:#}", *masker.mask_all(status.json())));
    } else {
        super::print(&Painter::for_stdout().text(&masker.mask_all(status.text())));
    }
    Ok(ExitCode::SUCCESS)
}
