//! What a reader should know of a run besides its files.

use super::{
    git::describe_move,
    notices::call,
    units::{count, first_of},
};
use crate::{
    guard::autorun::AutorunPaths,
    history::{DiffReport, DiffSubject, History, PathSample, RunInfo},
    shell::network::contacts_since,
};

/// Of each kind of name on one line.
const MAX_NAMES: usize = 30;

pub const INCOMPLETE: &str =
    "Incomplete: some of these changes were evicted to make room (MCP_HISTORY_MAX_BYTES), or are damaged.";

pub(super) const DOUBTFUL_HEADING: &str =
    "Changed while a job ran or after a call was interrupted, perhaps by the user";

/// As `since review (12 changes)`.
pub(super) fn extent(info: &RunInfo) -> String {
    format!("since {} ({})", info.since, count(info.changes as u64, "change"))
}

/// The lines above a diff: what runs by itself, git's moves, the hosts, and what is missing.
pub fn warnings(history: &History, report: &DiffReport) -> Vec<String> {
    let mut lines = Vec::new();
    let autorun = AutorunPaths::read(history.workspace());
    let files = report.files.iter().chain(&report.apart).filter(|file| autorun.contains(file.path.as_path()));
    let (git_autorun, git): (Vec<_>, Vec<_>) = report.git.iter().partition(|each| each.runs_by_itself());
    let names = files.map(|file| file.path.to_string()).chain(git_autorun.into_iter().map(describe_move));
    lines.extend(listed("Runs by itself", names.collect()));
    lines.extend(listed("Git", git.into_iter().map(describe_move).collect()));
    if let DiffSubject::Run(info) = &report.subject {
        let contacts = contacts_since(history.workspace().state(), info.start);
        for (label, allowed) in [("Hosts contacted", true), ("Hosts refused", false)] {
            let hosts = contacts.iter().filter(|contact| contact.allowed == allowed);
            lines.extend(listed(label, hosts.map(|contact| contact.host.clone()).collect()));
        }
        lines.extend(shortfalls(info));
    }
    let mut overlapping = PathSample::default();
    for file in report.files.iter().filter(|file| file.overlaps) {
        overlapping.add(&file.path);
    }
    if overlapping.count > 0 {
        lines.push(format!("Later edits from outside conflict with the calls' in: {overlapping}"));
    }
    lines
}

/// What history lacks of the run, and what it leaves out of it in git.
pub(super) fn shortfalls(info: &RunInfo) -> Vec<String> {
    let mut lines = Vec::new();
    if info.is_incomplete {
        lines.push(INCOMPLETE.to_owned());
    }
    let calls = info.unrecorded.iter().filter_map(|change| change.origin.cause.as_ref());
    lines.extend(listed("Not recorded", calls.map(|cause| call(cause, 60)).collect()));
    let git = info.git_apart.iter().map(describe_move).collect();
    lines.extend(listed(&format!("{DOUBTFUL_HEADING}, so left out in git without include_jobs"), git));
    lines
}

fn listed(label: &str, names: Vec<String>) -> Option<String> {
    if names.is_empty() { None } else { Some(format!("{label}: {}", first_of(names, MAX_NAMES).join(", "))) }
}
