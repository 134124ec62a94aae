//! `approve`: lists the held changes, or releases or discards one.

use std::{process::ExitCode, sync::Arc};

use super::{paint::Painter, project};
use crate::{
    error::Result,
    guard::{autorun::HeldChanges, secrets::Secrets},
    render::{Style, StyledText, autorun::held_change},
    settings::Settings,
};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// As in the note, `held-…`. Without one, every held change is shown, and none is released
    id: Option<String>,
    /// Delete the held change instead
    #[arg(long, requires = "id")]
    discard: bool,
}

pub fn run(mut settings: Settings, arguments: &Arguments) -> Result<ExitCode> {
    let workspace = Arc::new(project::open(&mut settings)?);
    let held = HeldChanges::open(&workspace, &settings);
    let (title, changes) = match &arguments.id {
        Some(id) if arguments.discard => ("Discarded:", vec![held.discard(id)?]),
        Some(id) => ("Approved:", vec![held.approve(id)?]),
        None => ("Held, until you run `approve ID` or `approve --discard ID`:", held.list()?),
    };
    let secrets = Secrets::new(&workspace, &settings)?;
    secrets.refresh();
    let mut text = StyledText::new(Style::Strong, if changes.is_empty() { "Nothing is held." } else { title });
    for change in &changes {
        text.push(Style::Plain, "\n");
        text.append(&held_change(change, &secrets));
    }
    super::print(&Painter::for_stdout().text(&secrets.known().mask_all(text)));
    Ok(ExitCode::SUCCESS)
}
