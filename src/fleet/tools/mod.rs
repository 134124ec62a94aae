//! The fleet's tools: its own, and the workspace tools that it passes through.

mod admin;
mod forward;
mod sandboxes;

use std::sync::Arc;

use super::{Fleet, connections::SandboxConnection, failures::shutting_down, sandbox::Sandbox};
use crate::{
    dispatch::{Call, Tool},
    error::{Failure, Result},
    settings::Settings,
    tools,
};

const MAX_NAME_BYTES: usize = 200;

/// The fleet's own tools are there even when it is read-only, which is about the sandboxes' files.
pub fn all(settings: &Settings) -> Vec<Tool<Fleet>> {
    // What the shell is on this machine says nothing about a sandbox.
    let here = format!("shell ({})", tools::shell_name(settings));
    let there = match &settings.command_shell {
        Some(shell) => format!("shell (the image's {})", shell.display()),
        None => "shell (bash, or /bin/sh in an image without it)".to_owned(),
    };
    let passed_through = tools::offered(settings).into_iter().map(|mut tool| {
        tool.description = tool.description.replace(&here, &there);
        forward::tool(tool)
    });
    sandboxes::tools(settings).into_iter().chain(passed_through).chain(admin::tools()).collect()
}

impl Call<Fleet> {
    /// The fleet, as long as it takes new calls.
    fn fleet(&self) -> Result<&Arc<Fleet>> {
        if self.context().draining.is_cancelled() { Err(shutting_down()) } else { Ok(self.context()) }
    }

    fn owner(&self) -> &str {
        self.caller().user.as_ref().map_or("", |user| &user.subject)
    }

    /// The caller's sandbox of this id or alias, which the call's audit entry then names.
    async fn sandbox(&self, name: &str) -> Result<Sandbox> {
        let sandbox = self.fleet()?.find(self.owner(), checked_name("sandbox", name)?).await?;
        self.entry().sandbox = Some(sandbox.id.clone());
        Ok(sandbox)
    }

    /// Like `sandbox`, for one that must be running. If this replica is connected to it, the store is not asked.
    async fn connection(&self, name: &str) -> Result<Arc<SandboxConnection>> {
        let fleet = self.fleet()?;
        if let Some(connection) = fleet.connections.named(self.owner(), checked_name("sandbox", name)?) {
            self.entry().sandbox = Some(connection.id.clone());
            return Ok(connection);
        }
        let id = self.sandbox(name).await?.id;
        let cause = self.entry().clone();
        fleet.reach(&id, &cause).await
    }
}

/// A name that is fit to be stored and shown.
fn checked_name<'a>(argument: &str, name: &'a str) -> Result<&'a str> {
    let name = name.trim();
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        return Err(Failure::new(format!("Argument '{argument}' must be one line of 1 to {MAX_NAME_BYTES} bytes."))
            .hint("Nothing was done. Correct it and call again."));
    }
    Ok(name)
}

/// Models send an empty text for an option that they mean to leave out.
fn optional_name(argument: &str, name: Option<String>) -> Result<Option<String>> {
    let name = name.filter(|name| !name.trim().is_empty());
    name.map(|name| checked_name(argument, &name).map(str::to_owned)).transpose()
}
