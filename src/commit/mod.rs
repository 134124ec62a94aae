//! `commit`: one commit of what calls did and the person kept, made by the person's own git.
//!
//! History says which lines are the calls'. `contents` puts those on top of the commit before the run's own, in an index
//! of its own, so that neither the files nor the person's index are touched until git has succeeded.

mod branch;
mod contents;
mod error;
mod exclusions;
mod git;
mod hooks;
mod message;
mod objects;
mod staging;

use gix_hash::ObjectId;

use branch::Head;
use contents::Plan;
pub use error::CommitError;
use error::Result;
pub use exclusions::LeftOut;
use git::Git;
pub use message::suggested_message;
use objects::Objects;

use crate::{
    guard::secrets::Secrets,
    history::{
        Authors, CommitBasis, CommitEnd, History, HistoryError, PathSample, PathSelection, RevertRequest, RunCommit,
    },
    settings::{self, Settings},
    shell,
    tree::RelPath,
};

pub struct CommitRequest<'a> {
    pub settings: &'a Settings,
    pub history: &'a History,
    pub secrets: &'a Secrets,
    /// Where the run starts, as for `diff --since`.
    pub since: &'a str,
    pub authors: Authors,
    /// Without one, it is [`suggested_message`].
    pub message: Option<&'a str>,
    /// A new branch to make it on.
    pub branch: Option<&'a str>,
    /// Whether git may run hooks and programs that calls have changed.
    pub trusts_hooks: bool,
    /// Fail if the run has a change that is newer than this serial.
    pub seen_through: Option<u64>,
    /// Whether git and its hooks print to this process's stderr.
    pub has_terminal: bool,
}

pub struct Committed {
    /// `None` if all was dropped, so that the run's commits were only taken off the branch.
    pub id: Option<ObjectId>,
    /// `None` if `HEAD` is detached.
    pub branch: Option<String>,
    pub subject: String,
    pub files: usize,
    pub replaced: usize,
    /// The run's commits that stay before it.
    pub kept: Vec<RunCommit>,
    pub left_out: Vec<(RelPath, LeftOut)>,
    /// `None` if history does not cover the repository.
    pub change_id: Option<String>,
    pub is_by_image: bool,
    /// Why the person's index is still as it was before.
    pub index_problem: Option<CommitError>,
}

pub fn commit(request: &CommitRequest) -> Result<Committed> {
    let CommitRequest { settings, history, .. } = *request;
    if shell::is_inside_command() {
        return Err(CommitError::InsideCommand);
    }
    if settings.read_only {
        return Err(CommitError::ReadOnly);
    }
    let git = Git::open(history.workspace())?;
    let basis = history.commit_basis(request.since, &request.authors)?;
    if let Some(newest) =
        basis.newest_call.as_ref().filter(|it| request.seen_through.is_some_and(|seen| it.serial > seen))
    {
        return Err(HistoryError::NotSeen(newest.id.clone()).into());
    }
    let hooks = hooks::installed(&git)?;
    if !request.trusts_hooks {
        hooks::check_untouched(history, &hooks)?;
    }
    let head = Head::read(&git, &basis.report.commits)?;
    let new_branch = head.new_branch(&git, request.branch)?;
    let mut objects = Objects::new(&git);
    let plan = Plan::make(request, &basis, &head, &mut objects)?;
    if plan.entries.is_empty() && head.replaced.is_empty() {
        return Err(nothing_to_commit(&basis, &plan));
    }
    let message = match request.message.map(str::trim) {
        Some("") => return Err(CommitError::EmptyMessage),
        Some(message) => message.to_owned(),
        None => suggested_message(&basis.report.commits, &plan.paths),
    };
    let subject = message.lines().next().unwrap_or_default().to_owned();
    let new_branch = if plan.entries.is_empty() { None } else { new_branch };
    if !plan.entries.is_empty() {
        git.check_identity()?;
        objects.prepare_index(head.base, &plan.entries)?;
    }

    let branches: Vec<_> = head.branch.iter().chain(&new_branch).map(|name| name.as_bytes()).collect();
    let recording = history.begin_commit(&subject, &branches, if hooks.is_empty() { &[] } else { &plan.paths })?;
    let made = if plan.entries.is_empty() {
        head.drop_replaced(&git).map(|()| None)
    } else {
        head.commit(&git, new_branch.as_deref(), || git.commit(&message, request.has_terminal)).map(Some)
    };
    let id = match made {
        Ok(id) => id,
        Err(error) => {
            let by_hooks = history.end_commit(recording, CommitEnd::Failed)?.by_hooks;
            return Err(match by_hooks {
                Some(change) => take_back_edits(history, &change.id, error)?,
                None => error,
            });
        }
    };
    let index_problem = staging::update_index(history, &basis, &mut objects, head.commit, id.or(head.base)).err();
    let accepted = if basis.ends_review { Some(basis.newest_serial) } else { None };
    let change_id = history.end_commit(recording, CommitEnd::Made(accepted))?.change_id;
    let mut kept = basis.report.commits;
    kept.retain(|it| it.is_checked_out && it.nested_repository().is_none() && !head.replaced.contains(&it.id));
    Ok(Committed {
        id,
        branch: new_branch.or(head.branch).map(|name| branch::short_name(&name).to_owned()),
        subject,
        files: plan.entries.len(),
        replaced: head.replaced.len(),
        kept,
        left_out: plan.left_out,
        change_id,
        is_by_image: settings::in_container(),
        index_problem,
    })
}

fn nothing_to_commit(basis: &CommitBasis, plan: &Plan) -> CommitError {
    let elsewhere = basis.report.commits.iter().rfind(|it| !it.is_checked_out && it.nested_repository().is_none());
    match (elsewhere, plan.left_out.first()) {
        (Some(commit), _) => CommitError::OnAnotherBranch(branch::short_name(&commit.branch.to_string()).to_owned()),
        (None, Some((path, why))) => CommitError::AllLeftOut(path.clone(), *why),
        (None, None) => CommitError::Nothing,
    }
}

/// A formatter that fails a commit has rewritten its files.
fn take_back_edits(history: &History, change_id: &str, cause: CommitError) -> Result<CommitError> {
    let outcome = history.undo(Some(change_id), &RevertRequest::new("undo", &PathSelection::default()))?.outcome;
    let paths: Vec<_> = outcome.done.into_iter().map(|diff| diff.path).collect();
    Ok(match outcome.change_id {
        Some(undo) if !paths.is_empty() => {
            CommitError::HookEdited { cause: Box::new(cause), paths: PathSample::of(&paths), undo }
        }
        _ => cause,
    })
}
