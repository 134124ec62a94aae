//! `doctor` for a project that is installed: the report comes from the server that its clients start.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::{
    clients::{BUILT_IN_TOOLS_WARNING, codex_trusts},
    files::Files,
    process,
    record::{Installation, InstalledClient},
    report,
};
use crate::cli::{config::Client, print};

/// Runs `doctor` as the server that was installed last, and adds what is known of each client.
pub fn examine(installation: &Installation, as_json: bool) -> ExitCode {
    let Some(last) = installation.clients.last() else { return ExitCode::SUCCESS };
    let (mut warnings, mut problems) = (Vec::new(), Vec::new());
    for installed in &installation.clients {
        let (client, title) = (installed.client, installed.client.title());
        if installed.keeps_built_in_tools {
            warnings.push(format!("{title} {BUILT_IN_TOOLS_WARNING}"));
        }
        if client == Client::Codex && !codex_trusts(&installation.root) {
            warnings
                .push("Codex does not trust this project, so it uses its own tools. Start `codex` here once.".into());
        }
        if installed.image != last.image || own_settings(installed) != own_settings(last) {
            warnings.push(format!("{title} was set up with other options than this report's. `install` aligns them."));
        }
        problems.extend(damage(installation, installed));
    }
    let mut doctor = process::as_a_client_would(&last.server);
    let outcome = process::output(doctor.arg("doctor").args(if as_json { &["--json"][..] } else { &[] }), "");
    if outcome.stdout.is_empty() {
        problems.push(format!("The installed server does not start: {}. Run `install` again.", outcome.complaint));
    }
    let has_failed = outcome.code != Some(0) || !problems.is_empty();
    print(&match as_json {
        true => as_value(installation, &outcome.stdout, warnings, problems),
        false => as_text(installation, &outcome.stdout, &warnings, &problems),
    });
    if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// The server's arguments and variables, but for those that differ from client to client anyway.
fn own_settings(installed: &InstalledClient) -> Vec<String> {
    let variables = installed.server.env.iter().map(|(name, value)| format!("{name}={value}"));
    let is_tuning =
        |word: &str| ["MCP_REPLY_WITHIN=", "MCP_MAX_REPLY_BYTES=", "PATH="].iter().any(|it| word.starts_with(it));
    installed.server.args.iter().cloned().chain(variables).filter(|word| word != "-e" && !is_tuning(word)).collect()
}

/// What is wrong with the client's files, if anything.
fn damage(installation: &Installation, installed: &InstalledClient) -> Option<String> {
    let mut files = Files::new(&installation.root);
    installed.files.iter().find_map(|file| match files.open(&file.path) {
        Ok(open) if file.additions.iter().all(|addition| addition.is_in(&open.document)) => None,
        Ok(_) => Some(format!(
            "{} no longer holds all that `install` wrote. Run `install --client {}` again, or `uninstall`.",
            report::names(&installation.root, [&file.path]),
            installed.client,
        )),
        Err(failure) => failure.to_string().lines().next().map(str::to_owned),
    })
}

fn as_value(installation: &Installation, report: &str, warnings: Vec<String>, problems: Vec<String>) -> String {
    let mut report = serde_json::from_str(report).ok().filter(Value::is_object).unwrap_or_else(|| json!({}));
    let describe = |each: &InstalledClient| json!({"client": each.client, "image": each.image, "keeps_built_in_tools": each.keeps_built_in_tools});
    report["installed"] = installation.clients.iter().map(describe).collect();
    for (key, more) in [("warnings", warnings), ("problems", problems)] {
        let known = report[key].as_array().cloned().unwrap_or_default();
        report[key] = known.into_iter().chain(more.into_iter().map(Value::from)).collect();
    }
    format!("{report:#}")
}

fn as_text(installation: &Installation, report: &str, warnings: &[String], problems: &[String]) -> String {
    let mut lines = vec!["Installed in".to_owned()];
    lines
        .extend(installation.clients.iter().map(|it| format!("  {:<18} runs {}", it.client.title(), report::runs(it))));
    if !report.is_empty() {
        lines.push(format!("\n{}", report.trim_end()));
    }
    lines.extend(warnings.iter().map(|warning| format!("\nWarning: {warning}")));
    lines.extend(problems.iter().map(|problem| format!("\nProblem: {problem}")));
    lines.join("\n")
}
