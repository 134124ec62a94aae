//! `history`, `diff`, `undo`, `restore` and `accept`: the history tools for a person at a terminal.

use std::{
    io::{self, BufWriter, IsTerminal, Write},
    path::Path,
    process::ExitCode,
    sync::Arc,
};

use super::{
    paint::Painter,
    progress::with_progress,
    project::{find_store, no_history, start_folder},
};
use crate::{
    error::{Failure, Result, os_message},
    guard::secrets::Secrets,
    history::{Authors, DiffReport, History, HistoryUser, PathSelection, RevertOutcome, RevertRequest},
    render::{
        self, Rendered, Style, StyledText, compared::ComparedFile, diff::DiffOptions, patch::PatchWriter, units::count,
    },
    settings::Settings,
    workspace::git::RepositoryLayout,
};

/// A diff for reading is held in memory, so that a pager never keeps the store locked.
const MAX_DIFF_BYTES: usize = 256 << 20;

#[derive(Debug, clap::Subcommand)]
pub enum HistoryCommand {
    /// List the changes to this folder's files, newest first, and its snapshots
    History {
        /// How many changes to list, and with --json how many commands
        #[arg(short = 'n', long, default_value_t = 30)]
        limit: usize,
        /// Print the listing as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        only: PathOptions,
    },
    /// Show what a change or a whole run did, or how the folder differs from a snapshot
    Diff {
        /// A change or a snapshot; by default the newest change
        #[arg(conflicts_with = "since")]
        id: Option<String>,
        #[command(flatten)]
        run: RunOptions,
        /// One line for each file
        #[arg(long)]
        stat: bool,
        #[command(flatten)]
        only: PathOptions,
    },
    /// Take back one change or a whole run, merging with later edits
    Undo {
        /// By default the newest change that a call made and that is not undone
        #[arg(conflicts_with = "since")]
        id: Option<String>,
        #[command(flatten)]
        run: RunOptions,
        /// If some files of the run conflict, undo the others
        #[arg(long, requires = "since")]
        partial: bool,
        #[command(flatten)]
        how: RevertOptions,
    },
    /// Make the folder as it was in a snapshot
    Restore {
        /// The snapshot
        id: String,
        #[command(flatten)]
        how: RevertOptions,
    },
    /// Mark all changes so far as reviewed, so that `--since review` starts here
    Accept,
}

#[derive(Debug, clap::Args)]
pub struct RunOptions {
    /// All that calls did from here on: a change, a snapshot, an age (90m, 2h, 3d), or `review`
    #[arg(long, value_name = "START")]
    since: Option<String>,
    /// Only this agent's changes; `history` lists the ids
    #[arg(long, value_name = "ID", conflicts_with = "id")]
    agent: Option<String>,
    /// Also the changes whose writer is not known, which may be yours
    #[arg(long, requires = "since")]
    include_jobs: bool,
}

#[derive(Debug, clap::Args)]
pub struct PathOptions {
    /// Only this file or folder; may be repeated
    #[arg(short, long = "path", value_name = "PATH", action = clap::ArgAction::Append)]
    paths: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub struct RevertOptions {
    #[command(flatten)]
    only: PathOptions,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(mut settings: Settings, subcommand: &HistoryCommand) -> Result<ExitCode> {
    let (paths, writes) = match subcommand {
        HistoryCommand::History { only, .. } | HistoryCommand::Diff { only, .. } => (&only.paths[..], false),
        HistoryCommand::Undo { how, .. } | HistoryCommand::Restore { how, .. } => (&how.only.paths[..], !how.dry_run),
        HistoryCommand::Accept => (&[][..], false),
    };
    if writes && settings.read_only {
        return Err(Failure::new("MCP_READ_ONLY is set.").hint("Unset it, or pass --dry-run."));
    }
    let start = start_folder(&settings);
    let Some(workspace) = find_store(&mut settings, &start)?.map(Arc::new) else {
        return without_history(subcommand, &start);
    };
    // The project may have been found above the folder that the person is in.
    let here = start.strip_prefix(workspace.root_path()).unwrap_or(Path::new(""));
    let paths: Vec<_> = paths.iter().map(|path| here.join(path).to_string_lossy().into_owned()).collect();
    let selection = PathSelection::parse(&workspace, &paths)?;
    let pipes_patch =
        matches!(subcommand, HistoryCommand::Diff { run: RunOptions { since: Some(_), .. }, stat: false, .. })
            && !io::stdout().is_terminal();
    // A patch must apply, so it is masked only on request.
    // A piped patch has to apply, and would store markers in place of keys.
    let is_for_git = pipes_patch && settings.given("MCP_SECRETS").is_none();
    let secrets = if is_for_git { Secrets::off() } else { Secrets::new(&workspace, &settings)? };
    secrets.refresh();
    let history = History::new(workspace, Arc::new(settings), HistoryUser::Terminal)?;
    Terminal { history, selection, secrets, pipes_patch }.run(subcommand)
}

fn without_history(subcommand: &HistoryCommand, folder: &Path) -> Result<ExitCode> {
    let none = no_history(folder);
    match subcommand {
        HistoryCommand::History { json: true, .. } => {
            super::print(&format!("{:#}", render::json::no_history(&none.to_string())))
        }
        HistoryCommand::History { .. } => super::print(&none.to_string()),
        _ => return Err(none),
    }
    Ok(ExitCode::SUCCESS)
}

struct Terminal {
    history: History,
    selection: PathSelection,
    secrets: Arc<Secrets>,
    /// Whether stdout is for a patch alone.
    pipes_patch: bool,
}

impl Terminal {
    fn run(&self, subcommand: &HistoryCommand) -> Result<ExitCode> {
        let (history, selection) = (&self.history, &self.selection);
        let request =
            |tool, how: &RevertOptions| RevertRequest { dry_run: how.dry_run, ..RevertRequest::new(tool, selection) };
        let has_failed = |outcome: &RevertOutcome| outcome.is_refused || outcome.is_blocked() && !outcome.dry_run;
        let (rendered, failed) = match subcommand {
            HistoryCommand::History { limit, json, .. } => {
                let timeline = self.with_progress(|| history.list(selection, *limit))?;
                if *json {
                    let listing = render::json::timeline(history, &timeline, selection, *limit)?;
                    super::print(&format!("{:#}", *self.secrets.known().mask_all(listing)));
                    return Ok(ExitCode::SUCCESS);
                }
                (render::timeline::table(&timeline), false)
            }
            HistoryCommand::Diff { id, run, stat, .. } => (self.diff(id.as_deref(), run, *stat)?, false),
            HistoryCommand::Undo { id, run, partial, how } => {
                let request = RevertRequest { partial: *partial, authors: self.authors(run)?, ..request("undo", how) };
                let report = self.with_progress(|| match &run.since {
                    Some(since) => history.undo_since(since, &request),
                    None => history.undo(id.as_deref(), &request),
                })?;
                (render::revert::undo(&report), has_failed(&report.outcome))
            }
            HistoryCommand::Restore { id, how } => {
                let report = self.with_progress(|| history.restore(id, &request("restore", how)))?;
                (render::revert::restore(&report), has_failed(&report.outcome))
            }
            HistoryCommand::Accept => {
                let changes = count(self.with_progress(|| history.accept(None))? as u64, "change");
                let text = format!("Accepted {changes}. `--since review` now starts here; nothing was deleted.");
                (Rendered { text: StyledText::new(Style::Plain, &text), notes: Vec::new() }, false)
            }
        };
        self.print(rendered);
        Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn authors(&self, run: &RunOptions) -> Result<Authors> {
        let only = run.agent.as_deref().map(|id| self.history.find_agent(id)).transpose()?;
        Ok(Authors { only, includes_doubtful: run.include_jobs, ..Authors::default() })
    }

    fn diff(&self, id: Option<&str>, run: &RunOptions, stat: bool) -> Result<Rendered> {
        let (history, selection, authors) = (&self.history, &self.selection, self.authors(run)?);
        let limit = if authors.only.is_some() { usize::MAX } else { 1 };
        let report = self.with_progress(|| match (&run.since, id) {
            (Some(since), _) => Ok(history.net_diff(since, selection, &authors)?),
            (_, Some(id)) => Ok(history.diff(id, selection)?),
            _ => match history.list(selection, limit)?.changes.iter().find(|(change, _)| authors.include(change)) {
                Some((newest, _)) => Ok(history.diff(&newest.id, selection)?),
                None => Err(Failure::new("No change is recorded.").hint("Name a snapshot to compare with.")),
            },
        })?;
        if self.pipes_patch {
            return self.write_patch(&report);
        }
        let options = DiffOptions { max_bytes: MAX_DIFF_BYTES, stat, secrets: &self.secrets };
        Ok(render::diff::diff(history, &report, &options)?)
    }

    /// Returns what is to be said beside it.
    fn write_patch(&self, report: &DiffReport) -> Result<Rendered> {
        let repository = RepositoryLayout::around(self.history.workspace().root_path());
        let object_hash = repository.map_or(gix_hash::Kind::Sha1, |repository| repository.object_hash());
        let mut patch = PatchWriter::new(BufWriter::with_capacity(64 << 10, io::stdout().lock()), object_hash);
        let mut written = Ok(());
        for next in self.history.read_files(render::patch::in_order(&report.files), u64::MAX) {
            let (file, contents) = next?;
            written = patch.write(&ComparedFile::undecoded(file, contents).masked(&self.secrets));
            if written.is_err() {
                break;
            }
        }
        // A reader that has left, such as `head`, is no error.
        if let Err(error) = written.and_then(|()| patch.flush())
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            return Err(Failure::new(format!("Cannot write the patch: {}.", os_message(&error))));
        }
        let mut notes = render::notices::notes(&report.notices);
        notes.extend(patch.notes());
        Ok(Rendered { text: render::diff::heading(&self.history, report), notes })
    }

    fn print(&self, Rendered { mut text, notes }: Rendered) {
        let loss = self.history.take_loss_notice();
        for note in notes.into_iter().chain(loss.as_ref().map(render::notices::notice)) {
            text.push_line(Style::Faint, &format!("[{note}]"));
        }
        let shown = Painter::for_stdout().text(&self.secrets.known().mask_all(text));
        if self.pipes_patch {
            let _ = writeln!(io::stderr(), "{shown}");
        } else {
            super::print(&shown);
        }
    }

    fn with_progress<T>(&self, work: impl FnOnce() -> T) -> T {
        with_progress(&self.history, "Looking at the files…", work)
    }
}
