//! `doctor`: tries each protection for real, and looks for the programs that agents expect.

use std::{path::Path, process::ExitCode};

use serde::Serialize;

use super::{
    install::{self, Installation},
    toolchains,
};
use crate::{
    dispatch::Dispatcher,
    error::{Failure, Result, os_message},
    history::git::GitCoverage,
    render::{git::coverage_problem, units::size},
    settings::{self, Confine, HistoryMode, Settings},
    shell::{Protection, Requirement, find_program},
    tools::{WorkspaceContext, probe_protections},
};

const PROGRAMS: [&str; 15] =
    ["python3", "uv", "uvx", "ruff", "git", "curl", "jq", "make", "patch", "tree", "fd", "rg", "zip", "unzip", "tar"];

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Serialize)]
struct DoctorReport {
    version: &'static str,
    workspace: String,
    state_dir: String,
    in_container: bool,
    /// Whether changes are found by watching the tree or by scanning it.
    changes: String,
    /// What history covers of the repository.
    git: String,
    protections: Vec<Protection>,
    programs: Vec<ProgramLocation>,
    /// What weakens a promise.
    warnings: Vec<String>,
    /// What keeps the server from working. Any of these makes the exit code 1.
    problems: Vec<String>,
}

#[derive(Debug, Serialize)]
struct ProgramLocation {
    name: &'static str,
    path: Option<String>,
}

/// Speaks of the installed server, unless the person's flags describe another, or this is that server.
pub fn run(settings: Settings, arguments: &Arguments, has_server_flags: bool) -> Result<ExitCode> {
    if std::env::var_os(install::INSTALLED).is_none()
        && let Some(installation) = Installation::find(&settings)?
    {
        if !has_server_flags {
            return Ok(install::examine(&installation, arguments.json));
        }
        eprintln!("This is about a server with these flags. For the installed one, leave them out.\n");
    }
    let dispatcher = WorkspaceContext::dispatcher(settings)?;
    let report = super::block_on(async {
        let report = examine(&dispatcher).await;
        dispatcher.context.shell.shut_down().await;
        report
    })?;
    super::print(&if arguments.json { format!("{:#}", serde_json::json!(report)) } else { render(&report) });
    Ok(if report.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn examine(dispatcher: &Dispatcher<WorkspaceContext>) -> DoctorReport {
    let WorkspaceContext { settings, workspace, shell, .. } = &*dispatcher.context;
    let protections = probe_protections(dispatcher).await;
    let (mut warnings, mut problems) = (shell.warnings(), Vec::new());
    match shell.succeeds("true").await {
        Ok(true) => {}
        Ok(false) => problems.push("The shell does not run. Check MCP_COMMAND_SHELL and MCP_ALLOW_READ.".to_owned()),
        Err(error) => problems.push(Failure::from(error).to_string().replace('\n', " ")),
    }
    if settings.confine == Confine::Require
        && protections.iter().any(|each| each.need == Requirement::Required && !each.in_force)
    {
        problems.push("MCP_CONFINE is require and a protection is missing, so the server will not start.".to_owned());
    }
    if let Err(error) = workspace.state().open().and_then(|state| state.scratch_file()) {
        let reason = os_message(&error);
        problems.push(format!("The state folder cannot be written ({reason}): no log, no history. Set MCP_STATE_DIR."));
    }
    if !settings.read_only && rustix::fs::access(workspace.root_path(), rustix::fs::Access::WRITE_OK).is_err() {
        problems.push("The workspace cannot be written. Run as its owner (Docker: --user UID:GID).".to_owned());
    }
    if let Some(folder) = shell.state_exposed_in() {
        warnings.push(exposed_state_warning(&folder, workspace.root_path(), shell.logs_writes()));
    }
    for needed in toolchains::needed_in(workspace.root()).iter().filter(|it| find_program(it.program).is_none()) {
        warnings.push(match settings::in_container() {
            true => needed.image_advice(),
            false => format!("{} needs {}, which is not on PATH.", needed.manifest, needed.program),
        });
    }
    let coverage = GitCoverage::measure(workspace, settings);
    let git_gap = coverage.as_ref().and_then(coverage_problem);
    let git = match coverage {
        None => "no repository within reach".to_owned(),
        Some(_) if settings.history == HistoryMode::Manual => "in snapshots only, because MCP_HISTORY is manual".into(),
        Some(_) if git_gap.is_some() => "only partly under history; see the warning".to_owned(),
        Some(GitCoverage { object_bytes, max_bytes, .. }) => {
            format!("refs, index and objects are under history ({} of at most {})", size(object_bytes), size(max_bytes))
        }
    };
    warnings.extend(git_gap.map(|gap| format!("An undo may not bring back all of the repository: {gap}.")));
    let found = |name| ProgramLocation { name, path: find_program(name).map(|path| path.display().to_string()) };
    DoctorReport {
        version: env!("CARGO_PKG_VERSION"),
        workspace: workspace.root_path().display().to_string(),
        state_dir: workspace.state().path().display().to_string(),
        in_container: settings::in_container(),
        changes: workspace.watcher().status().to_string(),
        git,
        protections,
        programs: PROGRAMS.map(found).into(),
        warnings,
        problems,
    }
}

/// `folder` holds the state folder, and commands can write it.
fn exposed_state_warning(folder: &Path, root: &Path, logs_writes: bool) -> String {
    let elsewhere = match settings::in_container() {
        true => "Mount one at /state, as `config` does.",
        false => "Set MCP_STATE_DIR to another place.",
    };
    let (cause, cure) = match folder {
        _ if folder == root => ("The state folder is inside the workspace".to_owned(), elsewhere),
        _ if folder.parent().is_none() => {
            ("Nothing keeps commands out of the state folder".to_owned(), "See `files` under Protections.")
        }
        _ => (format!("The state folder is inside {}", folder.display()), elsewhere),
    };
    let how = if logs_writes && folder == root { " (though not by accident)" } else { "" };
    format!(
        "{cause}, so commands can destroy the history and the log{how}, and neither `approve` nor `allow` can \
         be trusted. {cure}"
    )
}

fn render(report: &DoctorReport) -> String {
    let mut lines = vec![
        format!("{} {}", env!("CARGO_PKG_NAME"), report.version),
        format!("Workspace     {}", report.workspace),
        format!("State folder  {}", report.state_dir),
        format!("Changes       {}", report.changes),
        format!("Git           {}", report.git),
        "\nProtections".to_owned(),
    ];
    for Protection { name, promise, remedy, .. } in &report.protections {
        lines.push(match remedy {
            None => format!("  in force      {name:<13} {promise}"),
            Some(remedy) => format!("  NOT in force  {name:<13} {remedy}"),
        });
    }
    lines.push("\nPrograms".to_owned());
    let names = |present: bool| {
        let programs = report.programs.iter().filter(|program| program.path.is_some() == present);
        programs.map(|program| program.name).collect::<Vec<_>>().join(" ")
    };
    lines.push(format!("  found         {}", names(true)));
    if !names(false).is_empty() {
        lines.push(format!("  missing       {} (install those you need, or use the image)", names(false)));
    }
    lines.extend(report.warnings.iter().map(|warning| format!("\nWarning: {warning}")));
    lines.extend(report.problems.iter().map(|problem| format!("\nProblem: {problem}")));
    lines.join("\n")
}
