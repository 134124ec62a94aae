//! Where the commit goes, and the way back if git refuses it.

use std::collections::HashSet;

use gix_hash::ObjectId;

use super::{
    error::{CommitError, Result},
    git::Git,
};
use crate::{history::RunCommit, text::escape::truncate_chars};

/// The files in the git folder that stand for each.
const OPERATIONS: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase or `git am`"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
    ("BISECT_START", "bisection"),
];

const REFLOG_MESSAGE: &str = "agent-workspace-mcp: commit";

pub struct Head {
    /// Its full name. `None` if `HEAD` is detached.
    pub branch: Option<String>,
    pub commit: Option<ObjectId>,
    /// The parent of the new commit.
    pub base: Option<ObjectId>,
    /// The run's commits between those two.
    pub replaced: HashSet<ObjectId>,
}

pub fn short_name(branch: &str) -> &str {
    branch.strip_prefix("refs/heads/").unwrap_or(branch)
}

impl Head {
    /// Fails if git is in the middle of something.
    pub fn read(git: &Git, commits: &[RunCommit]) -> Result<Self> {
        let exists = |name: &str| git.layout.git_dir.join(name).symlink_metadata().is_ok();
        if let Some((_, operation)) = OPERATIONS.iter().find(|(name, _)| exists(name)) {
            return Err(CommitError::UnderWay(operation));
        }
        if !git.run(&["ls-files", "--unmerged"])?.is_empty() {
            return Err(CommitError::Unmerged);
        }
        if exists("index.lock") {
            return Err(CommitError::Locked);
        }
        let (branch, commit) = (git.ask(&["symbolic-ref", "--quiet", "HEAD"])?, git.resolve("HEAD")?);
        let (mut base, mut replaced) = (commit, HashSet::new());
        while let Some(own) = commits.iter().rfind(|it| it.is_replaceable && Some(it.id) == base) {
            replaced.insert(own.id);
            base = own.parents.first().copied();
        }
        Ok(Self { branch, commit, base, replaced })
    }

    /// The full name of the branch to make, unless `name` is the one that is checked out.
    pub fn new_branch(&self, git: &Git, name: Option<&str>) -> Result<Option<String>> {
        let Some(name) = name.filter(|name| self.branch.as_deref().map(short_name) != Some(name)) else {
            return Ok(None);
        };
        let full = format!("refs/heads/{name}");
        if name.starts_with('-')
            || name == "HEAD"
            || name.contains('\0')
            || git.ask(&["check-ref-format", &full])?.is_none()
        {
            return Err(CommitError::BadBranch(truncate_chars(name, 100)));
        }
        match git.resolve(&full)? {
            Some(_) => Err(CommitError::BranchExists(name.to_owned())),
            None => Ok(Some(full)),
        }
    }

    /// Takes the run's commits off the branch that was checked out.
    pub fn drop_replaced(&self, git: &Git) -> Result<()> {
        move_ref(git, self.branch.as_deref().unwrap_or("HEAD"), self.commit, self.base)
    }

    /// Runs `commit` with `HEAD` at the base, so that hooks see the whole of the work, and on the branch that gets it.
    pub fn commit(&self, git: &Git, new_branch: Option<&str>, commit: impl FnOnce() -> Result<()>) -> Result<ObjectId> {
        match new_branch {
            Some(name) => move_ref(git, name, None, self.base)?,
            None => self.drop_replaced(git)?,
        }
        let outcome = new_branch.map_or(Ok(()), |name| switch_to(git, name)).and_then(|()| commit());
        // Git may also be interrupted when only its last hook is left.
        let tip = git.resolve(new_branch.or(self.branch.as_deref()).unwrap_or("HEAD"));
        let cause = match (outcome, tip.ok().flatten().filter(|id| Some(*id) != self.base)) {
            (Err(cause), None) => cause,
            (Ok(()), None) => CommitError::Refused(String::new()),
            (_, Some(id)) => {
                if new_branch.is_some() && self.branch.is_some() {
                    // If the old branch has moved meanwhile, it stays where it is.
                    let _ = self.drop_replaced(git);
                }
                return Ok(id);
            }
        };
        match (self.put_back(git, new_branch), self.commit) {
            (Err(_), Some(was)) => Err(CommitError::NotPutBack { cause: Box::new(cause), was }),
            _ => Err(cause),
        }
    }

    fn put_back(&self, git: &Git, new_branch: Option<&str>) -> Result<()> {
        let Some(new_branch) = new_branch else {
            return move_ref(git, self.branch.as_deref().unwrap_or("HEAD"), self.base, self.commit);
        };
        match (&self.branch, self.commit) {
            (Some(branch), _) => switch_to(git, branch)?,
            (None, Some(id)) => {
                drop(git.run(&["update-ref", "-m", REFLOG_MESSAGE, "--no-deref", "HEAD", &id.to_string()])?)
            }
            (None, None) => {}
        }
        move_ref(git, new_branch, self.base, None)
    }
}

/// Fails unless the ref is at `from`. `None` is absence.
fn move_ref(git: &Git, name: &str, from: Option<ObjectId>, to: Option<ObjectId>) -> Result<()> {
    let old = from.map(|id| id.to_string()).unwrap_or_default();
    match to {
        _ if from == to => Ok(()),
        Some(new) => git.run(&["update-ref", "-m", REFLOG_MESSAGE, name, &new.to_string(), &old]).map(drop),
        None => git.run(&["update-ref", "-m", REFLOG_MESSAGE, "-d", name, &old]).map(drop),
    }
}

/// Touches no file.
fn switch_to(git: &Git, branch: &str) -> Result<()> {
    git.run(&["symbolic-ref", "-m", REFLOG_MESSAGE, "HEAD", branch]).map(drop)
}
