//! `install` and `uninstall`: set a project up in the person's clients, and take exactly that back.

mod additions;
mod clients;
mod document;
mod examine;
mod files;
mod git;
mod git_hooks;
mod hooks;
mod image;
mod plan;
mod process;
mod program;
mod record;
mod report;

use std::process::ExitCode;

pub use additions::INSTALLED;
use clap::ValueEnum;
pub use examine::examine;
use image::Choice;
use plan::{Plan, Request};
pub use process::command;
use program::Program;
pub use record::Installation;

use super::config::{Client, ServerOptions};
use crate::{
    error::{Failure, Result},
    settings::{self, Settings},
    text::escape::escape_name,
    workspace::Workspace,
};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// May be repeated [default: each that is found]
    #[arg(long = "client", value_name = "NAME", action = clap::ArgAction::Append)]
    clients: Vec<Client>,
    /// Let Claude Code and Codex keep their own tools, and record what those do. They are not confined or masked
    #[arg(long)]
    keep_built_in_tools: bool,
    /// Say what would be written, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: ServerOptions,
}

#[derive(Debug, clap::Args)]
pub struct UninstallArguments {
    /// May be repeated [default: all]
    #[arg(long = "client", value_name = "NAME", action = clap::ArgAction::Append)]
    clients: Vec<Client>,
}

pub fn run(settings: &Settings, arguments: &Arguments) -> Result<ExitCode> {
    if settings::in_container() {
        return Err(Failure::new("`install` cannot reach your clients' files from inside a container.")
            .hint("Run it on the host, or paste what `config` prints."));
    }
    let root = Workspace::open(settings)?.root_path().to_owned();
    let installation = Installation::of(&root)?.unwrap_or_else(|| Installation::new(&root));
    let (clients, left_out) = choose_clients(settings, arguments, &installation)?;
    let setup = Setup { settings, arguments, clients: &clients, installation, program: Program::find(&root)? };

    let mut choice = image::choose(&arguments.options, &root)?;
    let (mut plan, mut proof) = setup.plan_and_try(&choice)?;
    if let Err(reason) = &proof
        && choice.options.image.is_some()
        && !image::is_demanded(&arguments.options)
    {
        choice = Choice::this_binary(&arguments.options, Some(format!("The image does not start: {reason}.")));
        (plan, proof) = setup.plan_and_try(&choice)?;
    }
    let proof = proof.map_err(|reason| {
        Failure::new(format!("The server does not start: {reason}.")).hint("No client's file was changed.")
    })?;

    let runs = plan.installation.clients.last().map(report::runs).unwrap_or_default();
    let verb = if arguments.dry_run { "Would set up" } else { "Set up" };
    let heading = [Some(format!("{verb} {}, to run {runs}.", escape_name(&root))), choice.remark, Some(proof)];
    let mut paragraphs = vec![heading.into_iter().flatten().collect::<Vec<_>>().join("\n")];
    for client in &clients {
        paragraphs.push(report::client(&mut plan, *client, arguments.dry_run)?);
    }
    paragraphs.extend(left_out.into_iter().chain(plan.advice.clone()).chain(report::git(&plan)));
    if !arguments.dry_run {
        plan.carry_out()?;
        paragraphs.push("Start a new session in your client. Afterwards, `review` shows what its agent did.".into());
    }
    super::print(&paragraphs.join("\n\n"));
    Ok(ExitCode::SUCCESS)
}

/// In a fixed order, with a word on any that is left out.
fn choose_clients(
    settings: &Settings,
    arguments: &Arguments,
    installation: &Installation,
) -> Result<(Vec<Client>, Option<String>)> {
    let all = || Client::value_variants().iter().copied();
    if !arguments.clients.is_empty() {
        let has_no_hooks = arguments.clients.iter().find(|client| !clients::has_hooks(**client));
        if arguments.keep_built_in_tools
            && let Some(client) = has_no_hooks
        {
            return Err(Failure::new(format!("What the own tools of {} do cannot be recorded.", client.title()))
                .hint("--keep-built-in-tools is for claude-code and codex."));
        }
        return Ok((all().filter(|client| arguments.clients.contains(client)).collect(), None));
    }
    let mut found: Vec<_> = all().filter(|it| clients::is_present(*it) || installation.client(*it).is_some()).collect();
    if found.is_empty() {
        found = all().filter(|client| clients::is_used_in(*client, &installation.root)).collect();
    }
    let mut left_out = None;
    if found.contains(&Client::ClaudeDesktop) && Plan::new(settings, installation.clone()).desktop_serves_another()? {
        found.retain(|client| *client != Client::ClaudeDesktop);
        left_out = Some("Claude Desktop keeps the entry that it has; --client claude-desktop replaces it.".to_owned());
    }
    if found.is_empty() {
        let names: Vec<_> = all().map(|client| client.to_string()).collect();
        let hint = left_out.unwrap_or_else(|| format!("Name one with --client: {}.", names.join(", ")));
        return Err(Failure::new("No client was found to set up.").hint(hint));
    }
    Ok((found, left_out))
}

struct Setup<'a> {
    settings: &'a Settings,
    arguments: &'a Arguments,
    clients: &'a [Client],
    installation: Installation,
    program: Program,
}

impl Setup<'_> {
    /// Also gives a line on the server's start, or why it failed.
    fn plan_and_try(&self, choice: &Choice) -> Result<(Plan<'_>, Result<String, String>)> {
        let request = Request {
            options: &choice.options,
            program: &self.program,
            keeps_built_in_tools: self.arguments.keep_built_in_tools,
            is_dry_run: self.arguments.dry_run,
        };
        let mut plan = Plan::new(self.settings, self.installation.clone());
        for client in self.clients {
            plan.add(*client, &request)?;
        }
        let proof = match plan.installation.clients.last() {
            Some(installed) if !request.is_dry_run => {
                self.program.provide(!plan.shared.is_empty())?;
                process::count_tools(&installed.server).map(|count| format!("The server starts, with {count} tools."))
            }
            _ => Ok("This is a dry run: nothing is written, and the server is not started.".to_owned()),
        };
        Ok((plan, proof))
    }
}

pub fn uninstall(settings: &Settings, arguments: &UninstallArguments) -> Result<ExitCode> {
    let installation = match Installation::find(settings)? {
        Some(installation) => installation,
        None => Installation::new(Workspace::open(settings)?.root_path()),
    };
    let root = &installation.root.clone();
    let (mut plan, mut lines) = (Plan::new(settings, installation), Vec::new());
    for client in Client::value_variants() {
        if arguments.clients.is_empty() || arguments.clients.contains(client) {
            let changed = plan.remove(*client)?;
            if !changed.is_empty() {
                lines.push(format!("{}: taken out of {}", client.title(), report::names(root, &changed)));
            }
        }
    }
    plan.carry_out_removal()?;
    lines.push(match lines.is_empty() {
        true => format!("Nothing to take out for {}.", escape_name(root)),
        false => "The project's history stays.".to_owned(),
    });
    super::print(&lines.join("\n"));
    Ok(ExitCode::SUCCESS)
}
