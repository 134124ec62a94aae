//! The command line: one file per subcommand. It fills the settings and holds no tool logic.

mod allow;
mod approve;
mod call;
mod comment;
mod commit;
mod config;
mod doctor;
mod flags;
mod fleet;
mod history;
mod install;
mod launch;
mod logging;
mod name_lookup;
mod paint;
mod progress;
mod project;
mod review;
mod serve;
mod status;
mod toolchains;

use std::{io::Write, process::ExitCode, time::Duration};

use clap::{FromArgMatches, Subcommand as _};
use tracing::level_filters::LevelFilter;

use crate::{
    error::{Failure, Result},
    settings::Settings,
};

const ABOUT: &str = "An MCP server that gives an LLM agent a workspace to read, edit and run code in.\n\
                     With no command, it serves the workspace on standard input and output.";

const EXAMPLES: &str = r#"Examples:
  agent-workspace-mcp install                             Connect your clients to this folder
  agent-workspace-mcp call run_bash '{"command": "ls"}'   Try one tool
  agent-workspace-mcp doctor                              See which protections are in force
  agent-workspace-mcp review                              See what the agent did, and keep or drop it
  agent-workspace-mcp undo --since review                 Take back its whole run

Every setting is a flag and an environment variable; the flag wins. --help lists them all."#;

#[derive(Debug, clap::Subcommand)]
enum Subcommand {
    /// Set this project up in your clients, so that their agent works through this server
    Install(install::Arguments),
    /// Take out of your clients' files what `install` added
    Uninstall(install::UninstallArguments),
    /// Start a server for a client; configurations use this
    #[command(hide = true)]
    Launch(launch::Arguments),
    /// Run one tool and print its text; exit 1 on a tool error
    Call(call::Arguments),
    /// Print a client's configuration for this workspace
    Config(config::Arguments),
    /// Say which protections are in force, and how to mend what is not
    Doctor(doctor::Arguments),

    #[command(flatten)]
    History(history::HistoryCommand),
    /// Say who is at work, how the last command ended, and what waits for you
    Status(status::Arguments),
    /// Open a page that shows what the agent did, to keep some of it and drop the rest
    Review(review::Arguments),
    /// Tell the agent something; it gets that with its next result
    Comment(comment::Arguments),
    /// Commit what the agent did and you kept, without your own lines, and accept it
    Commit(commit::Arguments),
    /// Release a held change to a file that runs by itself
    Approve(approve::Arguments),
    /// Let commands reach one more host, with no restart
    Allow(allow::Arguments),
    /// Serve many sandboxes, each a hardened container, on Docker or Kubernetes
    Fleet,

    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the program with the process's arguments and environment.
pub fn run() -> ExitCode {
    if let Some(exit_code) = crate::shell::run_if_supervisor().or_else(crate::tools::run_if_worker) {
        return exit_code;
    }
    crate::shell::survive_file_size_limit();
    name_lookup::keep_to_built_in_sources();
    parse_and_run().unwrap_or_else(|failure| {
        let _ = writeln!(std::io::stderr(), "error: {failure}");
        ExitCode::FAILURE
    })
}

fn parse_and_run() -> Result<ExitCode> {
    // Clients start the server with no arguments, and building the parser would be a good part of that start.
    let (settings, subcommand, has_server_flags) = if std::env::args_os().len() <= 1 {
        (Settings::load(|_| None)?, None, false)
    } else {
        let matches = command().get_matches_from(flags::join_switch_values(std::env::args_os()));
        let subcommand = matches.subcommand().map(|_| Subcommand::from_arg_matches(&matches)).transpose();
        (
            flags::settings(&matches)?,
            subcommand.unwrap_or_else(|error| error.exit()),
            flags::describe_a_server(&matches),
        )
    };
    // A person who runs one command wants its output, not the audit trail.
    let is_server = matches!(subcommand, None | Some(Subcommand::Fleet));
    let level = if is_server || settings.given("LOG_LEVEL").is_some() { settings.log_level } else { LevelFilter::WARN };
    logging::start(level, settings.log_format);
    match subcommand {
        None => serve::run(settings),
        Some(Subcommand::Install(arguments)) => install::run(&settings, &arguments),
        Some(Subcommand::Uninstall(arguments)) => install::uninstall(&settings, &arguments),
        Some(Subcommand::Launch(arguments)) => launch::run(&settings, &arguments),
        Some(Subcommand::Call(arguments)) => call::run(settings, arguments),
        Some(Subcommand::Config(arguments)) => config::run(&settings, &arguments),
        Some(Subcommand::Doctor(arguments)) => doctor::run(settings, &arguments, has_server_flags),

        Some(Subcommand::History(subcommand)) => history::run(settings, &subcommand),
        Some(Subcommand::Status(arguments)) => status::run(settings, &arguments),
        Some(Subcommand::Review(arguments)) => review::run(settings, arguments),
        Some(Subcommand::Comment(arguments)) => comment::run(settings, arguments),
        Some(Subcommand::Commit(arguments)) => commit::run(settings, &arguments),
        Some(Subcommand::Approve(arguments)) => approve::run(settings, &arguments),
        Some(Subcommand::Allow(arguments)) => allow::run(settings, &arguments),
        Some(Subcommand::Fleet) => fleet::run(settings),

        Some(Subcommand::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), env!("CARGO_PKG_NAME"), &mut script);
            print(&String::from_utf8_lossy(&script));
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn command() -> clap::Command {
    let command = Subcommand::augment_subcommands(clap::Command::new(env!("CARGO_PKG_NAME")));
    flags::add_to(command).version(env!("CARGO_PKG_VERSION")).about(ABOUT).after_help(EXAMPLES).args_override_self(true)
}

/// Runs `work` on this thread. Blocking work that is still going when it ends is not waited for.
fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(crate::dispatch::MAX_BLOCKING_THREADS)
        // Threads stay, because a command may use up the container's allowance and no new one could be made.
        .thread_keep_alive(Duration::from_secs(365 * 24 * 3600))
        .build()
        .map_err(|error| Failure::new(format!("Cannot start: {error}.")))?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(result)
}

/// Prints whole lines. A reader that has left, such as `head`, is no error.
fn print(text: &str) {
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    let _ = write!(std::io::stdout(), "{text}{end}");
}
