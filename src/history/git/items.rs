//! From a git folder's files to its items: what git would answer, however its refs happen to be stored.

use std::path::Path;

use bstr::ByteSlice;
use gix_hash::Kind;

use super::copies::read_copy;
use crate::{
    history::{
        error::Result,
        model::git::{Checkout, GitFile, GitFiles, GitRole, ItemDiff, split_worktree},
        store::Objects,
    },
    tree::RelPath,
    workspace::git::config,
};

/// As in git.
const MAX_SYMBOLIC_DEPTH: usize = 5;

pub fn git_path(path: impl AsRef<[u8]>) -> RelPath {
    RelPath::from(Path::new(path.as_ref().to_os_str().unwrap_or_default()))
}

/// The object id and the name of each ref in a `packed-refs` file.
pub fn packed_refs(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.lines().filter(|line| !line.starts_with(b"#")).filter_map(|line| line.split_once_str(" "))
}

/// The items among `files`, with each packed ref as a file of its own. `None` if the copy of those is damaged.
pub fn items_of(objects: &mut Objects, files: &GitFiles) -> Result<Option<GitFiles>> {
    let Some(packed) = read_copy(objects, files.get(&git_path("packed-refs")))? else { return Ok(None) };
    let packed = packed_refs(&packed).map(|(id, name)| (git_path(name), GitFile::in_memory([id, b"\n"].concat())));
    let mut items: GitFiles = packed.filter(|(path, _)| GitRole::of(path) == GitRole::Ref).collect();
    for (path, file) in files {
        let role = file.role(path);
        if !role.is_bulk() && role != GitRole::PackedRefs {
            items.insert(path.clone(), file.clone());
        }
    }
    Ok(Some(items))
}

/// The items that differ, in path order.
pub fn diff_items(objects: &mut Objects, before: &GitFiles, after: &GitFiles) -> Result<Vec<ItemDiff>> {
    let mut diffs = Vec::new();
    for path in before.keys().chain(after.keys().filter(|path| !before.contains_key(*path))) {
        let (before, after) = (before.get(path), after.get(path));
        if GitFile::are_same(path, before, after) {
            continue;
        }
        let mut program_keys = Vec::new();
        if GitRole::of(path) == GitRole::Config {
            let mut programs = |file| -> Result<_> {
                Ok(read_copy(objects, file)?.and_then(|text| config::program_values(&text)).unwrap_or_default())
            };
            let (old, new) = (programs(before)?, programs(after)?);
            program_keys.extend(config::differing_keys(&old, &new).map(ToString::to_string));
        }
        diffs.push(ItemDiff { path: path.clone(), before: before.cloned(), after: after.cloned(), program_keys });
    }
    diffs.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(diffs)
}

/// What each work tree has checked out.
pub fn checkouts(items: &GitFiles) -> Vec<Checkout> {
    let heads = items.iter().filter(|(path, _)| GitRole::of(path) == GitRole::Head);
    let checkout = |(path, head): (&RelPath, &GitFile)| {
        let (mut branch, mut value) = (None, head.ref_value());
        for _ in 0..MAX_SYMBOLIC_DEPTH {
            let Some(name) = value.and_then(|value| value.strip_prefix(b"ref: ")) else { break };
            value = items.get(branch.insert(git_path(name))).and_then(GitFile::ref_value);
        }
        Checkout { worktree: split_worktree(path).0.to_vec(), branch, commit: value.map(Vec::from) }
    };
    heads.map(checkout).collect()
}

/// The kind of object id that a repository with this configuration file uses.
pub fn hash_kind(config: &[u8]) -> Kind {
    let values = config::values(config).unwrap_or_default();
    let format = values.iter().find(|(key, _)| key.matches("extensions.objectformat"));
    if format.is_some_and(|(_, values)| values == &[b"sha256"]) { Kind::Sha256 } else { Kind::Sha1 }
}

/// As [`hash_kind`], from the copy of the configuration among `files`.
pub fn hash_kind_of(objects: &mut Objects, files: &GitFiles) -> Result<Kind> {
    Ok(hash_kind(&read_copy(objects, files.get(&git_path("config")))?.unwrap_or_default()))
}
