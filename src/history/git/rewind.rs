//! Takes changes back from a repository's items, in memory, and leaves what somebody has built on since.

use std::collections::BTreeMap;

use gix_hash::Kind;

use super::{
    copies::{has_copy, read_copy},
    index_file,
    items::{checkouts, git_path},
    ref_format::RefFormat,
    report::GitSkipReason,
    staged::staged_hash,
};
use crate::{
    history::{
        error::Result,
        model::git::{Checkout, GitFile, GitFiles, GitRole, ItemDiff, split_worktree},
        store::Objects,
    },
    tree::RelPath,
    workspace::git::config::{self, ConfigValues},
};

/// Merging an index holds three versions and the result, each as bytes and parsed.
const MAX_MERGED_ITEM_BYTES: u64 = 16 << 20;

pub struct GitRewind<'a> {
    pub objects: &'a mut Objects,
    pub hash_kind: Kind,
    pub ref_format: RefFormat,
    /// The present at first.
    pub items: GitFiles,
    /// Each from the value that stays to the one that was wanted.
    pub left: BTreeMap<RelPath, (ItemDiff, GitSkipReason)>,
}

impl GitRewind<'_> {
    /// Takes back one change, which found and left the work trees as in `recorded`. Newer ones go first.
    pub fn take_back(&mut self, diffs: &[ItemDiff], recorded: &[Checkout]) -> Result<()> {
        let mut moved = checkouts(&self.items);
        moved.retain(|now| !recorded.is_empty() && now.commit.is_some() && !recorded.contains(now));
        let leaves_refs = diffs.iter().any(|diff| self.ref_format.forbids(diff));
        let operations = diffs.iter().filter(|diff| GitRole::of(&diff.path) == GitRole::Operation);
        let mut continued: Vec<_> =
            operations.filter(|diff| self.has_changed_since(diff)).map(|diff| split_worktree(&diff.path).0).collect();
        continued.dedup();
        let stash = [git_path("refs/stash"), git_path("logs/refs/stash")];
        let has_stash_moved = diffs.iter().any(|diff| stash.contains(&diff.path) && self.has_changed_since(diff));
        for diff in diffs {
            let (path, role) = (&diff.path, GitRole::of(&diff.path));
            let (now, (worktree, _)) = (self.items.get(path), split_worktree(path));
            if GitFile::are_same(path, now, diff.before.as_ref()) {
                // Whatever newer changes did to it is gone as well.
                self.left.remove(path);
                continue;
            }
            // These only keep git from pruning jj's commits, and jj's store may have to stay.
            if diff.before.is_none() && path.bytes().starts_with(b"refs/jj/") {
                continue;
            }
            let is_in_work_tree = role.is_part_of_checkout() || !worktree.is_empty();
            let is_part_of = |checkout: &Checkout| {
                checkout.branch.as_ref() == Some(path) || (checkout.worktree == worktree && is_in_work_tree)
            };
            let is_mergeable = matches!(role, GitRole::Index | GitRole::Config) && now.is_some();
            let reason = match self.has_changed_since(diff) {
                _ if self.ref_format.forbids(diff) || (leaves_refs && is_in_work_tree) => Some(GitSkipReason::Reftable),
                _ if now.into_iter().chain(&diff.before).any(|file| !has_copy(self.objects, file)) => {
                    Some(GitSkipReason::NoCopy)
                }
                true if !is_mergeable => Some(GitSkipReason::ChangedSince),
                _ if has_stash_moved && stash.contains(path) => Some(GitSkipReason::ChangedSince),
                _ if moved.iter().any(is_part_of) => Some(GitSkipReason::CheckoutMoved),
                _ if is_in_work_tree && continued.contains(&worktree) => Some(GitSkipReason::OperationChanged),
                true => self.merge(diff)?,
                false => {
                    self.set(path, diff.before.clone());
                    None
                }
            };
            if let Some(reason) = reason {
                let wanted =
                    ItemDiff { before: self.items.get(path).cloned(), after: diff.before.clone(), ..diff.clone() };
                self.left.insert(path.clone(), (wanted, reason));
            }
        }
        Ok(())
    }

    fn has_changed_since(&self, diff: &ItemDiff) -> bool {
        let is_now = |side: &Option<GitFile>| GitFile::are_same(&diff.path, self.items.get(&diff.path), side.as_ref());
        !is_now(&diff.after) && !is_now(&diff.before)
    }

    fn set(&mut self, path: &RelPath, value: Option<GitFile>) {
        self.items.remove(path);
        self.items.extend(value.map(|value| (path.clone(), value)));
    }

    /// Takes `diff` out of an index or a configuration that has changed since. Gives the reason if some of it stays.
    fn merge(&mut self, diff: &ItemDiff) -> Result<Option<GitSkipReason>> {
        let Some(present) = self.items.get(&diff.path).cloned() else { return Ok(Some(GitSkipReason::ChangedSince)) };
        if [&present].into_iter().chain(&diff.before).chain(&diff.after).any(|file| file.size > MAX_MERGED_ITEM_BYTES) {
            return Ok(Some(GitSkipReason::ChangedSince));
        }
        let mut read = |file| read_copy(self.objects, file);
        let (Some(now), Some(before), Some(after)) =
            (read(Some(&present))?, read(diff.before.as_ref())?, read(diff.after.as_ref())?)
        else {
            return Ok(Some(GitSkipReason::NoCopy));
        };
        let is_index = GitRole::of(&diff.path) == GitRole::Index;
        let merged = if is_index {
            index_file::take_back(&now, &before, &after, self.hash_kind)
        } else {
            take_back_keys(&now, &before, &after)
        };
        let Some((bytes, is_whole)) = merged else { return Ok(Some(GitSkipReason::ChangedSince)) };
        let staged = is_index.then(|| staged_hash(&bytes[..], bytes.len() as u64, self.hash_kind)).flatten();
        let merged = GitFile { staged, mode: present.mode, mtime: present.mtime, ..GitFile::in_memory(bytes.clone()) };
        if bytes != now {
            self.set(&diff.path, Some(merged));
        }
        Ok((!is_whole).then_some(GitSkipReason::PartlyChangedSince))
    }

    /// For a repository that the changes made, and that stays: `present`, without the hooks and programs that they gave it.
    pub fn keep_repository(&mut self, present: &GitFiles) -> Result<()> {
        let rewound = std::mem::replace(&mut self.items, present.clone());
        self.left.retain(|path, _| GitRole::of(path) == GitRole::Hook);
        for (path, file) in present {
            match GitRole::of(path) {
                GitRole::Hook => self.set(path, rewound.get(path).cloned()),
                GitRole::Config => {
                    let text = read_copy(self.objects, Some(file))?.unwrap_or_default();
                    let kept = read_copy(self.objects, rewound.get(path))?.unwrap_or_default();
                    let programs = |text| config::program_values(text).unwrap_or_default();
                    let (now, kept) = (programs(&text), programs(&kept));
                    let keys: Vec<_> = config::differing_keys(&now, &kept).collect();
                    if !keys.is_empty()
                        && let Some(bytes) = config::with_keys_from(&text, &keys, &kept)
                    {
                        self.set(path, Some(GitFile { mode: file.mode, ..GitFile::in_memory(bytes) }));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// As [`index_file::take_back`], for the keys of a configuration.
fn take_back_keys(now: &[u8], before: &[u8], after: &[u8]) -> Option<(Vec<u8>, bool)> {
    let [present, before, after]: [ConfigValues; 3] =
        [config::values(now)?, config::values(before)?, config::values(after)?];
    let standing = config::differing_keys(&before, &after).filter(|key| present.get(key) != before.get(key));
    let (untouched, changed): (Vec<_>, Vec<_>) = standing.partition(|key| present.get(key) == after.get(key));
    Some((config::with_keys_from(now, &untouched, &before)?, changed.is_empty()))
}
