//! What each file in a git folder is for, as gitrepository-layout(5) describes.

use crate::tree::RelPath;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GitRole {
    Head,
    Index,
    Ref,
    /// The reflog of `refs/stash`, which is the list of stashes.
    StashList,
    Config,
    Hook,
    /// Part of a merge, rebase, cherry-pick or bisection in progress.
    Operation,
    /// Another file that changes what git does, such as `info/exclude`.
    Setting,
    /// Names the tables of refs in a format that history does not read.
    Reftable,
    PackedRefs,
    /// A loose object, a part of a pack, or a large file of git-lfs. Its name stands for its content.
    Object,
    /// Reflogs, caches and the like. They come back when deleted, but a write to one is no change.
    Other,
}

impl GitRole {
    /// The role of the file at `path` in a git folder.
    pub fn of(path: &RelPath) -> Self {
        let (_, name) = split_worktree(path);
        let is_in = |folder: &str| name.strip_prefix(folder.as_bytes()).is_some_and(|rest| rest.starts_with(b"/"));
        match name {
            b"HEAD" => Self::Head,
            b"index" => Self::Index,
            b"packed-refs" => Self::PackedRefs,
            b"logs/refs/stash" => Self::StashList,
            b"config" | b"config.worktree" => Self::Config,
            b"reftable/tables.list" => Self::Reftable,
            // `hooks` as a file is a link to the real folder.
            b"hooks" => Self::Hook,
            b"MERGE_HEAD" | b"MERGE_MODE" | b"MERGE_MSG" | b"MERGE_AUTOSTASH" | b"SQUASH_MSG" | b"CHERRY_PICK_HEAD"
            | b"REVERT_HEAD" | b"REBASE_HEAD" => Self::Operation,
            b"commondir"
            | b"gitdir"
            | b"locked"
            | b"shallow"
            | b"info/attributes"
            | b"info/exclude"
            | b"info/grafts"
            | b"info/sparse-checkout"
            | b"objects/info/alternates" => Self::Setting,
            _ if is_in("refs") => Self::Ref,
            _ if is_in("hooks") && !name.ends_with(b".sample") => Self::Hook,
            _ if name.starts_with(b"BISECT_") => Self::Operation,
            _ if is_in("rebase-merge") || is_in("rebase-apply") || is_in("sequencer") => Self::Operation,
            _ if is_in("objects/pack") => {
                let parts = [".pack", ".idx", ".promisor", ".mtimes"];
                if parts.iter().any(|part| name.ends_with(part.as_bytes())) { Self::Object } else { Self::Other }
            }
            _ if is_in("lfs/objects") || (is_in("objects") && !is_in("objects/info")) => Self::Object,
            _ => Self::Other,
        }
    }

    /// Whether its copy counts against `MCP_HISTORY_MAX_GIT_BYTES`, and may wait for time and room.
    pub fn is_bulk(self) -> bool {
        matches!(self, Self::Object | Self::Other)
    }

    /// Whether it means something only together with the commit that is checked out.
    pub fn is_part_of_checkout(self) -> bool {
        matches!(self, Self::Head | Self::Index | Self::Operation)
    }
}

/// The folder `worktrees/NAME` that `path` lies in, and the rest. The first is empty for the main work tree's files.
pub fn split_worktree(path: &RelPath) -> (&[u8], &[u8]) {
    const WORKTREES: &[u8] = b"worktrees/";
    let name_length = path.bytes().strip_prefix(WORKTREES).and_then(|rest| memchr::memchr(b'/', rest));
    match name_length.map(|length| WORKTREES.len() + length) {
        Some(end) => (&path.bytes()[..end], &path.bytes()[end + 1..]),
        None => (&[], path.bytes()),
    }
}
