//! What the page's buttons do. Each revert is an ordinary change of history.

use super::{
    html,
    model::{Offer, Toast},
    request::{Action, PageAnswer},
    reviewer::{Reviewer, out_of_date},
};
use crate::{
    error::{Failure, Result},
    history::{Authors, Notice, PathSelection, RevertOutcome, RevertRequest, SkipReason, visible_diffs},
    messages::{Content, Messages},
    render::{
        notices::notice,
        revert::{left_behind, left_out},
        units::{count, first_of},
    },
    shell::network,
    text::diff::NEW,
    tree::{Entry, RelPath},
};

/// What history calls the author of the page's changes.
const TOOL: &str = "review";
const MAX_NAMED_FILES: usize = 8;

impl Reviewer<'_> {
    /// `newest` is the newest change that the page has shown. A failure is an answer too.
    pub fn act(&self, action: &Action, newest: Option<u64>) -> PageAnswer {
        let outcome = newest.ok_or_else(out_of_date).and_then(|newest| self.perform(action, newest));
        let toast =
            outcome.unwrap_or_else(|failure| Toast { text: failure.to_string(), is_failure: true, offer: None });
        html::toast(&self.masked(toast)).into()
    }

    fn perform(&self, action: &Action, newest: u64) -> Result<Toast> {
        if self.settings.read_only {
            return Err(Failure::new("MCP_READ_ONLY is set, so this page only shows."));
        }
        let everything = PathSelection::default();
        let drop_run = |back_to: Option<&String>, partial: bool| -> Result<Toast> {
            let request = RevertRequest {
                seen_through: Some(newest),
                authors: self.authors(),
                partial,
                ..RevertRequest::new(TOOL, &everything)
            };
            let report = self.history.undo_since(back_to.map_or(self.since, String::as_str), &request)?;
            let success = match back_to {
                Some(id) => format!("Undid {id} and all after it."),
                None if self.agent.is_some() => "Dropped this agent's work.".to_owned(),
                None => "Dropped the whole run.".to_owned(),
            };
            let mut toast = reverted(&success, &report.outcome, left_out(&report.subject));
            if report.outcome.is_refused && !report.outcome.has_nothing_to_list() {
                toast.offer = Some(Offer::Rest(Action::DropRest { back_to: back_to.cloned() }));
            }
            Ok(toast)
        };
        let done = |text: String| Toast { text, is_failure: false, offer: None };
        Ok(match action {
            Action::DropHunk { file, hunk, is_confirmed } => self.drop_hunk(file, hunk, *is_confirmed)?,
            Action::DropFile { file, confirmed_at } => self.drop_file(file, *confirmed_at)?,
            Action::DropAll => drop_run(None, false)?,
            Action::UndoBackTo { id } => drop_run(Some(id), false)?,
            Action::DropRest { back_to } => drop_run(back_to.as_ref(), true)?,
            Action::Undo { id } => self.undo(id)?,
            Action::Accept if self.agent.is_some() => {
                return Err(Failure::new("Accept ends the review of all agents, so show them all first."));
            }
            Action::Accept => {
                let accepted = count(self.history.accept(Some(newest))? as u64, "change");
                done(format!("Accepted {accepted}. The timeline can still undo them."))
            }
            Action::Commit(choices) => self.commit(choices, newest)?,
            Action::Approve { id } => done(format!("Approved {}.", self.held().approve(id)?.id)),
            Action::Discard { id } => done(format!("Discarded {}.", self.held().discard(id)?.id)),
            Action::Comment(comment) => {
                Messages(self.workspace.state()).comment(comment.clone())?;
                done(
                    if comment.is_in_chat { "Sent to the chat." } else { "The agent gets it with its next result." }
                        .to_owned(),
                )
            }
            Action::Allow { host } => {
                let host = network::allow_host(self.settings, self.workspace, host)?.to_string();
                Messages(self.workspace.state()).announce(Content::Allowed { host: host.clone() });
                done(format!("Commands may now reach {host}."))
            }
        })
    }

    fn drop_hunk(&self, key: &str, header: &str, is_confirmed: bool) -> Result<Toast> {
        let net = self.net_change()?;
        let (file, false) = net.find(key)? else { return Err(out_of_date()) };
        let compared = self.compare(file)?;
        let index = compared.hunks().iter().position(|hunk| hunk.header() == header).ok_or_else(out_of_date)?;
        let seen = compared.versions[NEW].stored().ok_or_else(out_of_date)?;
        let wanted = compared.without_hunk(index).ok_or_else(out_of_date)?;
        let outcome = self.history.revert_part(TOOL, &file.path, [seen, &wanted], !is_confirmed)?;
        Ok(match outcome.left.get(&file.path) {
            Some(SkipReason::BreaksSyntax(line)) => question(
                format!("Without this hunk, {} has a syntax error at line {line}.", file.path),
                Action::DropHunk { file: key.to_owned(), hunk: header.to_owned(), is_confirmed: true },
            ),
            _ => reverted(&format!("Dropped a hunk of {}.", file.path), &outcome, Vec::new()),
        })
    }

    /// Asks first if other files would go back with it.
    fn drop_file(&self, key: &str, confirmed_at: Option<u64>) -> Result<Toast> {
        let net = self.net_change()?;
        let (file, includes_doubtful) = net.find(key)?;
        // A file that only moved with its folder goes back with that folder.
        let holding = net.report.moves.iter().filter(|moved| file.is_only_moved() && file.path.is_within(&moved.to));
        let top = holding.map(|moved| &moved.to).max().unwrap_or(&file.path);
        let selection = PathSelection::exactly([top.clone()]);
        let seen_through = Some(confirmed_at.unwrap_or(net.run.newest_serial));
        let undo = |dry_run| {
            let authors = Authors { includes_doubtful, ..self.authors() };
            let request = RevertRequest { dry_run, authors, seen_through, ..RevertRequest::new(TOOL, &selection) };
            self.history.undo_since(self.since, &request).map(|report| report.outcome)
        };
        if confirmed_at.is_none() && !net.report.moves.is_empty() {
            let planned = undo(true)?;
            let others: Vec<_> = (net.report.files.iter())
                .filter(|other| other.path != file.path && !other.states().all(Entry::is_folder))
                .filter(|other| touches(&planned, &other.path))
                .map(|other| other.path.to_string())
                .collect();
            if !others.is_empty() && !planned.is_refused {
                let heading = format!("{} was part of a move, so these go back with it:", file.path);
                let confirmed = Action::DropFile { file: key.to_owned(), confirmed_at: seen_through };
                return Ok(question(listed(heading, others), confirmed));
            }
        }
        let outcome = undo(false)?;
        let stays_moved = file.moved_from.is_some() && outcome.moved.is_empty();
        Ok(reverted(&format!("Dropped {}{top}.", if stays_moved { "the edits of " } else { "" }), &outcome, Vec::new()))
    }

    fn undo(&self, id: &str) -> Result<Toast> {
        let outcome = self.history.undo(Some(id), &RevertRequest::new(TOOL, &PathSelection::default()))?.outcome;
        let written = visible_diffs(&outcome.done).map(|(_, diff)| &diff.path);
        let paths = outcome.moved.iter().map(|moved| &moved.to).chain(written).map(ToString::to_string).collect();
        let toast = reverted(&listed(format!("Undid {id}."), paths), &outcome, Vec::new());
        Ok(Toast { offer: outcome.change_id.map(Offer::Redo), ..toast })
    }
}

fn touches(outcome: &RevertOutcome, path: &RelPath) -> bool {
    outcome.done.binary_search_by(|diff| diff.path.cmp(path)).is_ok()
        || outcome.moved.iter().any(|moved| path.is_within(&moved.from) || path.is_within(&moved.to))
}

fn question(text: String, action: Action) -> Toast {
    Toast { text, is_failure: false, offer: Some(Offer::Confirm(action)) }
}

/// `success` is said only if the undo left nothing behind, in the files or in git, and nothing was `left_out` of it.
fn reverted(success: &str, outcome: &RevertOutcome, left_out: Vec<String>) -> Toast {
    let left = [left_behind(outcome), left_out].concat();
    let is_whole = left.is_empty();
    let has_written = !outcome.is_refused && !outcome.is_empty();
    let heading = match (is_whole, has_written) {
        (true, true) => success,
        (true, false) => "There was nothing to take back.",
        (false, true) => "Only a part was taken back. This was left as it is:",
        (false, false) => "Nothing was written, because of:",
    };
    let mut text = listed(heading.to_owned(), left);
    let mut offer: fn(String) -> Offer = Offer::Undo;
    for each in &outcome.notices {
        match each {
            Notice::Changed(_) => {}
            Notice::StillCommitted { commit, can_be_mended, .. } => {
                text.push_str(&format!("\nThe agent's commit {commit} still holds it."));
                if *can_be_mended {
                    offer = Offer::UndoOrCommit;
                }
            }
            _ => text.push_str(&format!("\n[{}]", notice(each))),
        }
    }
    Toast { text, is_failure: !is_whole, offer: outcome.change_id.clone().map(offer) }
}

fn listed(heading: String, lines: Vec<String>) -> String {
    [vec![heading], first_of(lines, MAX_NAMED_FILES)].concat().join("\n")
}
