//! The run's commits on the page, and its Commit button.

use maud::Markup;

use super::{
    files::key_of,
    html::{self, files::CardList},
    model::{ChangeDetails, CommitForm, CommitRow, FileCard, Offer, Toast},
    request::{Action, CommitChoices},
    reviewer::{NetChange, Reviewer, out_of_date},
};
use crate::{
    commit::{CommitError, CommitRequest, commit, suggested_message},
    error::{Failure, Result},
    history::{PathSample, RunCommit, short_id},
    render::{
        self,
        compared::{ComparedFile, FileHeader},
    },
    workspace::git::{RepositoryLayout, read_small_file},
};

/// Starts the id of a commit, where a change's could stand too.
pub const ID_PREFIX: &str = "commit-";

const MAX_LISTED_COMMITS: usize = 50;
const MAX_LISTED_FILES: usize = 250;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Newest first.
pub fn rows(net: &NetChange) -> Vec<CommitRow> {
    let row = |commit: &RunCommit| CommitRow {
        id: format!("{ID_PREFIX}{}", commit.id),
        short_id: short_id(commit.id),
        subject: commit.subject().to_owned(),
        place: render::commits::place(commit),
        files: render::commits::file_names(commit),
        dropped: if commit.dropped.is_empty() { None } else { Some(PathSample::of(&commit.dropped).to_string()) },
        is_checked_out: commit.is_checked_out,
        is_replaceable: commit.is_replaceable,
    };
    net.report.commits.iter().rev().take(MAX_LISTED_COMMITS).map(row).collect()
}

impl Reviewer<'_> {
    pub fn can_commit(&self, net: &NetChange) -> bool {
        let is_open =
            |commit: &RunCommit| commit.is_replaceable || (commit.is_checked_out && !commit.dropped.is_empty());
        let has_work = net.first_ignored > 0 || net.report.commits.iter().any(is_open);
        has_work && !self.settings.read_only && RepositoryLayout::around(self.workspace.root_path()).is_some()
    }

    /// The cards of one commit's files.
    pub fn commit_details(&self, id: &str) -> Result<Markup> {
        let net = self.net_change()?;
        let commit = find(&net, id)?;
        let (listed, omitted) = commit.files.split_at(commit.files.len().min(MAX_LISTED_FILES));
        let cards = self.history.read_commit_files(commit, listed, MAX_FILE_BYTES)?.map(|(file, contents)| FileCard {
            key: key_of(&file, id),
            header: FileHeader::of(&file),
            counts: ComparedFile::of_change(&file, contents).counts(),
            fold: None,
            runs_by_itself: false,
        });
        let details =
            ChangeDetails { output: None, git_moves: Vec::new(), files: cards.collect(), omitted_files: omitted.len() };
        Ok(html::commits::body(&self.masked(details), CardList::Change(id)))
    }

    pub fn commit_file(&self, id: &str, key: &str) -> Result<ComparedFile> {
        let net = self.net_change()?;
        let commit = find(&net, id)?;
        let at = commit.files.iter().position(|file| key_of(&file.as_diff(), id) == key).ok_or_else(out_of_date)?;
        let mut read = self.history.read_commit_files(commit, &commit.files[at..=at], MAX_FILE_BYTES)?;
        read.next().map(|(file, contents)| ComparedFile::of_change(&file, contents)).ok_or_else(out_of_date)
    }

    pub fn commit_form(&self) -> Result<Markup> {
        let net = self.net_change()?;
        let sources =
            net.report.files[..net.first_ignored].iter().filter(|file| !file.states().all(|it| it.is_folder()));
        let paths: Vec<_> = sources.map(|file| file.path.clone()).collect();
        let head =
            RepositoryLayout::around(self.workspace.root_path()).and_then(|it| read_small_file(&it.git_dir, "HEAD"));
        let branch = head.as_deref().and_then(|head| head.trim_ascii().strip_prefix(b"ref: refs/heads/"));
        let form = CommitForm {
            message: suggested_message(&net.report.commits, &paths),
            branch: branch.map(|name| String::from_utf8_lossy(name).into_owned()),
            replaced: net.report.commits.iter().filter(|commit| commit.is_replaceable).count(),
        };
        Ok(html::commits::form(&self.masked(form)))
    }

    /// `newest` is the newest change that the page had shown when the form was opened.
    pub fn commit(&self, choices: &CommitChoices, newest: u64) -> Result<Toast> {
        self.secrets.refresh();
        let request = CommitRequest {
            settings: self.settings,
            history: self.history,
            secrets: self.secrets,
            since: self.since,
            authors: self.authors(),
            message: Some(&choices.message),
            branch: Some(choices.branch.trim()).filter(|name| !name.is_empty()),
            trusts_hooks: choices.trusted_at.is_some(),
            seen_through: Some(choices.trusted_at.unwrap_or(newest)),
            has_terminal: false,
        };
        let (text, offer) = match commit(&request) {
            Ok(outcome) => {
                let (offer, rendered) =
                    (outcome.change_id.clone().map(Offer::Undo), render::commits::committed(outcome));
                let text = rendered.notes.iter().fold(rendered.text.plain(), |text, note| format!("{text}\n[{note}]"));
                return Ok(Toast { text, is_failure: false, offer });
            }
            Err(error @ CommitError::ChangedHooks(_)) => {
                let trusting = Action::Commit(CommitChoices { trusted_at: Some(newest), ..choices.clone() });
                (error.to_string(), Offer::Labelled("Run them and commit", trusting))
            }
            Err(ref error @ CommitError::HookEdited { ref undo, .. }) => {
                (error.to_string(), Offer::Labelled("Keep the hook's edits", Action::Undo { id: undo.clone() }))
            }
            Err(error) => return Err(Failure::from(error)),
        };
        Ok(Toast { text, is_failure: true, offer: Some(offer) })
    }
}

fn find<'a>(net: &'a NetChange, id: &str) -> Result<&'a RunCommit> {
    let is_it = |commit: &&RunCommit| id.strip_prefix(ID_PREFIX) == Some(&commit.id.to_string());
    net.report.commits.iter().find(is_it).ok_or_else(out_of_date)
}
