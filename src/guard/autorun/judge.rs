//! Whether a writer's change stands: holding leaves alone what the person already had.

use super::{
    commits::CommitSearch,
    entry::{Baseline, Content, WatchedDiff, WatchedFile, WatchedPath},
    ledger::Ledger,
    paths::AutorunPaths,
    risk::{config_risk, file_risk, is_rebase_todo, without_new_steps},
    roots::WatchedRoots,
};
use crate::workspace::autorun_rules::{RuleMatch, rule_match};

pub struct Judge<'a> {
    roots: &'a WatchedRoots<'a>,
    commits: CommitSearch<'a>,
}

impl<'a> Judge<'a> {
    pub fn new(roots: &'a WatchedRoots<'a>, ledger: Option<&'a Ledger>) -> Self {
        Self { roots, commits: CommitSearch::new(roots, ledger) }
    }

    /// Whether a writer that goes on may only be half-way through something harmless.
    pub fn is_unfinished(&mut self, diff: &WatchedDiff) -> bool {
        is_rebase_todo(diff.path.as_path()) || (diff.after.is_none() && self.commits.is_checking_out(&diff.path))
    }

    /// What must be held or reported of `diff`. `None` if all of it stands.
    pub fn objection(&mut self, diff: &WatchedDiff, baseline: &Baseline) -> Option<WatchedDiff> {
        let WatchedDiff { path, before, after } = diff;
        let stands = match (before, after) {
            (_, Some(after)) if baseline.had_at(path, after) => true,
            (_, _) if is_rebase_todo(path.as_path()) => return new_steps(diff),
            (None, Some(after)) if is_nested(path, after) && baseline.has_anywhere(path, after) => true,
            (_, Some(after)) => self.commits.was_committed(path, &after.content),
            // A subfolder may be moved or deleted with all that it holds.
            (Some(_), None) if rule_match(path.as_path()) == Some(RuleMatch::Whole { is_nested: true }) => true,
            (Some(before), None) => self.commits.was_put_away(path, &before.content),
            (None, None) => true,
        };
        if stands { None } else { Some(diff.clone()) }
    }

    /// As [`Self::objection`], for `content` that is not on the disk yet.
    pub fn objection_to_writing(
        &mut self,
        path: &WatchedPath,
        content: Content,
        baseline: &Baseline,
        paths: &AutorunPaths,
    ) -> Option<WatchedDiff> {
        let before = baseline.files.get(path);
        let risk = match before.is_some_and(|file| file.keys().is_some()) || paths.is_git_config(path.as_path()) {
            true => config_risk(self.roots, path, &content),
            false => file_risk(path, &content),
        };
        let mut folders = path.as_path().ancestors().map(WatchedPath::from);
        let repository = folders.find(|folder| paths.repositories.contains(folder));
        let after = WatchedFile { content, risk, repository, is_dormant: false };
        let comes_back = before.is_none() && baseline.departed.contains(&after.fingerprint(path));
        if comes_back || WatchedFile::run_alike(before, Some(&after)) {
            return None;
        }
        self.objection(&WatchedDiff { path: path.clone(), before: before.cloned(), after: Some(after) }, baseline)
    }
}

/// Whether it belongs to a subfolder or to a repository in one, where a copy of the person's file may turn up.
fn is_nested(path: &WatchedPath, file: &WatchedFile) -> bool {
    let is_own = |folder: &WatchedPath| folder.is_outer() || folder.as_path().starts_with(".git");
    match rule_match(path.as_path()) {
        Some(RuleMatch::Whole { is_nested }) => is_nested,
        _ => file.repository.as_ref().is_some_and(|folder| !is_own(folder)),
    }
}

/// Of a rebase that has stopped, only the new `exec` lines are held, so that it can go on.
fn new_steps(diff: &WatchedDiff) -> Option<WatchedDiff> {
    let after = diff.after.as_ref()?;
    let Content::File { mode, bytes, access_list } = &after.content else { return Some(diff.clone()) };
    let known = match diff.before.as_ref().map(|file| &file.content) {
        Some(Content::File { bytes, .. }) => &bytes[..],
        _ => &[],
    };
    let rest = without_new_steps(bytes, known);
    if rest == *bytes {
        return None;
    }
    let content = Content::File { mode: *mode, bytes: rest, access_list: access_list.clone() };
    let before = WatchedFile { risk: file_risk(&diff.path, &content), content, ..after.clone() };
    Some(WatchedDiff { before: Some(before), ..diff.clone() })
}
