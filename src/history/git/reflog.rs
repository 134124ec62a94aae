//! The lines that an undo adds to reflogs, so that the commit which it leaves is easy to find.

use std::io::Write;

use bstr::ByteSlice;
use rustix::fs::OFlags;

use super::items::{checkouts, git_path};
use crate::{
    fs::Dir,
    history::model::git::{GitFile, GitFiles, split_worktree},
    tree::RelPath,
};

/// The reflog of the ref or `HEAD` at `path`.
pub fn path_of(path: &RelPath) -> RelPath {
    let (worktree, name) = split_worktree(path);
    git_path(worktree).join(b"logs").join(name)
}

/// Logs each branch and `HEAD` that `written` moves from where `before` has it.
pub fn record_moves(top: &Dir, before: &GitFiles, written: GitFiles) {
    for (path, value) in written.iter().filter(|(path, _)| path.bytes().starts_with(b"refs/heads/")) {
        append(top, path, before.get(path).and_then(GitFile::ref_value), value.ref_value());
    }
    let earlier = checkouts(before);
    for now in checkouts(&before.clone().into_iter().chain(written).collect()) {
        let old = earlier.iter().find(|it| it.worktree == now.worktree).and_then(|it| it.commit.as_deref());
        append(top, &git_path(&now.worktree).join(b"HEAD"), old, now.commit.as_deref());
    }
}

/// Starts no reflog. What was absent or symbolic gets no line: a deleted branch has its reflog back as it was.
fn append(top: &Dir, path: &RelPath, from: Option<&[u8]>, to: Option<&[u8]>) {
    let is_id = |value: &&[u8]| value.iter().all(u8::is_ascii_hexdigit);
    let Some((from, to)) = from.filter(is_id).zip(to.filter(is_id)).filter(|(from, to)| from != to) else { return };
    let log = path_of(path);
    let opened = log.open_parent(top).and_then(|dir| dir.open_regular(log.name(), OFlags::WRONLY | OFlags::APPEND, 0));
    if let Ok((mut file, _)) = opened {
        let (from, to, seconds) = (from.as_bstr(), to.as_bstr(), jiff::Timestamp::now().as_second());
        let line = format!("{from} {to} agent-workspace-mcp <> {seconds} +0000\tagent-workspace-mcp: undo\n");
        let _ = file.write_all(line.as_bytes());
    }
}
