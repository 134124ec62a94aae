//! The words for what happened in git, and for what an undo did there.

use super::{
    styled::{Style, StyledText},
    units::{count, size},
};
use crate::{
    history::git::{
        GitChange, GitCoverage, GitMoveKind, GitNotice, GitReport, GitSkipReason, GitSummary, SkippedGitMove,
    },
    text::escape::{OneLine, truncate_chars},
};

const MAX_NOTE_MOVES: usize = 8;
const MAX_LIST_BYTES: usize = 4000;
const MAX_NAME_CHARS: usize = 120;
const SHORT_ID_CHARS: usize = 7;

const REFTABLE: &str = "history does not read refs in the reftable format";

/// As `git: HEAD main -> work, branch work created at 5d6e7f8, index`. Empty if nothing moved.
pub fn summary(summary: &GitSummary) -> String {
    let mut moves: Vec<_> = summary.moves.iter().take(MAX_NOTE_MOVES).map(describe_move).collect();
    let more = summary.total.saturating_sub(moves.len() as u64);
    if more > 0 {
        moves.push(format!("and {more} more"));
    }
    if moves.is_empty() { String::new() } else { format!("git: {}", moves.join(", ")) }
}

/// One line, which names the repository unless it is the workspace's own.
pub fn describe_move(each: &GitChange) -> String {
    let folder = each.repository.as_deref().map_or_else(|| "the outer repository".to_owned(), name);
    let worktree = each.worktree.as_deref().map(name).unwrap_or_default();
    let what = match &each.kind {
        GitMoveKind::RepositoryDeleted { uncopied_files: 0 } => return format!("repository {folder} deleted"),
        GitMoveKind::RepositoryDeleted { uncopied_files } => {
            let files = count(*uncopied_files, "file");
            return format!("repository {folder} deleted (not recoverable: {files} of its objects had no copy)");
        }
        GitMoveKind::RepositoryCreated => return format!("repository {folder} created"),
        GitMoveKind::RepositoryRestored => return format!("repository {folder} brought back"),
        GitMoveKind::RepositoryMoved { from } => return format!("repository {} -> {folder}", name(from)),
        GitMoveKind::WorktreeAdded => format!("worktree {worktree} added"),
        GitMoveKind::WorktreeRemoved => format!("worktree {worktree} removed"),
        GitMoveKind::Objects => "objects".into(),
        GitMoveKind::Hook { name: hook } => format!("hook {}", name(hook)),
        GitMoveKind::Config { program_keys } if program_keys.is_empty() => "config".into(),
        GitMoveKind::Config { program_keys } => format!("config ({})", name(&program_keys.join(", "))),
        GitMoveKind::Head { from, to } => format!("HEAD {}", transition(from, to)),
        GitMoveKind::Stash { from: None, to: None } => "stash list".into(),
        GitMoveKind::Stash { from, to } => format!("stash {}", transition(from, to)),
        GitMoveKind::Ref { name, from, to } => format!("{} {}", ref_name(name), transition(from, to)),
        GitMoveKind::Reftable => "refs (not covered: reftable format)".into(),
        GitMoveKind::Index => "index".into(),
        GitMoveKind::Operation => "state of a merge or rebase".into(),
        GitMoveKind::Setting { name: file } => name(file),
    };
    let is_worktree_itself = matches!(each.kind, GitMoveKind::WorktreeAdded | GitMoveKind::WorktreeRemoved);
    let is_own = each.repository.as_deref().is_none_or(|folder| folder == ".git");
    let of_worktree =
        if worktree.is_empty() || is_worktree_itself { String::new() } else { format!(" of worktree {worktree}") };
    format!("{what}{of_worktree}{}", if is_own { String::new() } else { format!(" in {folder}") })
}

pub(super) fn name(text: &str) -> String {
    OneLine(truncate_chars(text, MAX_NAME_CHARS).as_bytes()).to_string()
}

pub(super) fn ref_name(full: &str) -> String {
    let kinds = [("refs/heads/", "branch "), ("refs/tags/", "tag "), ("refs/remotes/", "")];
    let short = kinds.iter().find_map(|(prefix, kind)| Some(format!("{kind}{}", full.strip_prefix(prefix)?)));
    name(short.as_deref().unwrap_or(full))
}

/// A short object id, or a branch's short name.
pub(super) fn value(value: &str) -> String {
    let is_id = value.len() >= 40 && value.bytes().all(|byte| byte.is_ascii_hexdigit());
    name(if is_id { &value[..SHORT_ID_CHARS] } else { value.strip_prefix("refs/heads/").unwrap_or(value) })
}

fn transition(from: &Option<String>, to: &Option<String>) -> String {
    match (from.as_deref().map(value), to.as_deref().map(value)) {
        (Some(from), Some(to)) => format!("{from} -> {to}"),
        (None, Some(to)) => format!("created at {to}"),
        (from, None) => format!("deleted (was {})", from.unwrap_or_default()),
    }
}

/// The lines that follow the files in the report of an undo or a restore.
pub fn describe_report(report: &GitReport, dry_run: bool) -> StyledText {
    let mut text = StyledText::default();
    text.push_list(
        MAX_LIST_BYTES,
        report.done.iter().map(|each| (Style::Plain, format!("  git: {}", describe_move(each)))),
    );
    if !report.left.is_empty() {
        text.push_line(Style::Strong, if dry_run { "Would not be done in git:" } else { "Not done in git:" });
        text.push_list(
            MAX_LIST_BYTES,
            report.left.iter().map(|left| (Style::Plain, format!("  {}", describe_left(left)))),
        );
    }
    for head in &report.differing_heads {
        let checkout = |(branch, commit): &(Option<String>, Option<String>)| {
            let branch =
                branch.as_deref().map_or_else(|| "detached".to_owned(), |branch| format!("on {}", value(branch)));
            format!(
                "{branch} {}",
                commit.as_deref().map_or_else(|| "with no commit".into(), |id| format!("at {}", value(id)))
            )
        };
        let place = head.repository.as_deref().filter(|folder| *folder != ".git").map(|it| format!(" in {}", name(it)));
        let (place, now, then) = (place.unwrap_or_default(), checkout(&head.now), checkout(&head.then));
        let line = format!(
            "HEAD{place} is {now}, and was {then}. A restore leaves git alone; an undo since the snapshot does not."
        );
        text.push_line(Style::Strong, &line);
    }
    text
}

pub fn describe_left(SkippedGitMove { wanted, reason }: &SkippedGitMove) -> String {
    let folder = wanted.repository.as_deref().map_or_else(|| "the outer repository".to_owned(), name);
    let reason = match reason {
        GitSkipReason::NewRepository => return format!("{folder} stays (an undo deletes no repository)"),
        GitSkipReason::RepositoryGone => return format!("all in {folder} (it is no longer there)"),
        GitSkipReason::Reftable if wanted.kind == GitMoveKind::Reftable => {
            return format!("refs in {folder} ({REFTABLE})");
        }
        GitSkipReason::Reftable => REFTABLE.into(),
        GitSkipReason::ChangedSince => "it has moved or changed since".into(),
        GitSkipReason::PartlyChangedSince => "the entries that have changed since stay".into(),
        GitSkipReason::CheckoutMoved => "HEAD has moved since".into(),
        GitSkipReason::OperationChanged => "the merge or rebase has changed since".into(),
        GitSkipReason::NoCopy => "history has no copy of what it needs".into(),
        GitSkipReason::Locked(lock) => format!("git is running, or was killed: {lock} exists"),
        GitSkipReason::Failed(reason) => reason.clone(),
    };
    format!("{} ({reason})", describe_move(wanted))
}

/// The text of a note, without its square brackets.
pub fn notice(notice: &GitNotice) -> String {
    match notice {
        GitNotice::ObjectsNotCovered { bytes } => format!(
            "not covered: {} of git's objects (past MCP_HISTORY_MAX_GIT_BYTES, or half of the free disk); \
             refs are, but a deleted .git cannot come back whole",
            size(*bytes)
        ),
        GitNotice::PrunedObjectsDropped => "history evicted its oldest copies of pruned git objects to make room \
                                            (MCP_HISTORY_MAX_GIT_BYTES), so older changes may not be undone in git"
            .into(),
        GitNotice::Reftable => format!("not covered: git's branches, tags and HEAD ({REFTABLE})"),
    }
}

/// What history does not cover of the repository, for `doctor`.
pub fn coverage_problem(GitCoverage { object_bytes, max_bytes, has_reftable }: &GitCoverage) -> Option<String> {
    let mut problems = Vec::new();
    if object_bytes > max_bytes {
        let (objects, limit) = (size(*object_bytes), size(*max_bytes));
        problems.push(format!(
            "git's objects are not covered: they take {objects}, and MCP_HISTORY_MAX_GIT_BYTES is {limit}"
        ));
    }
    if *has_reftable {
        problems.push(format!("{REFTABLE}; `git refs migrate --ref-format=files` converts them"));
    }
    if problems.is_empty() { None } else { Some(problems.join("; ")) }
}
