//! History does not read the reftable format. Where refs are in it, or have been converted from it, an undo leaves them
//! and the keys that tell git which format to read.

use super::{copies::read_copy, items::git_path};
use crate::{
    history::{
        error::Result,
        model::git::{GitFile, GitFiles, GitRole, ItemDiff, split_worktree},
        store::Objects,
    },
    workspace::git::config::{self, ConfigValues},
};

const TABLES: &str = "reftable/tables.list";
const FORMAT_KEY: &str = "extensions.refstorage";

/// How a repository stores its refs now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RefFormat {
    /// Also one whose tables were deleted, and which has no other refs to keep.
    Files,
    Reftable,
    /// In files, since one of the changes that are being undone.
    Converted,
}

impl RefFormat {
    /// `undone` are the diffs that lead to `present`.
    pub fn of<'a>(
        objects: &mut Objects,
        present: &GitFiles,
        mut undone: impl Iterator<Item = &'a ItemDiff>,
    ) -> Result<Self> {
        if present.contains_key(&git_path(TABLES)) {
            return Ok(Self::Reftable);
        }
        let had_tables = undone.any(|diff| diff.path.bytes() == TABLES.as_bytes());
        if had_tables && read_config(objects, present)?.is_some_and(|(_, values)| !names_reftable(&values)) {
            return Ok(Self::Converted);
        }
        Ok(Self::Files)
    }

    /// Whether taking `diff` back would mix the two formats, or write a ref that git would not read.
    pub fn forbids(self, diff: &ItemDiff) -> bool {
        let name = split_worktree(&diff.path).1;
        // Beside the tables, git wants these two files, which say nothing.
        let is_placeholder =
            |file: &GitFile| name == b"refs/heads" || file.ref_value() == Some(b"ref: refs/heads/.invalid");
        match (self, GitRole::of(&diff.path)) {
            (Self::Files, _) => false,
            // Tables that were deleted, as with their worktree, come back whole.
            (Self::Reftable, GitRole::Reftable) => diff.after.is_some(),
            (Self::Reftable, GitRole::Head | GitRole::Ref) => !diff.before.as_ref().is_some_and(is_placeholder),
            (_, role) => matches!(role, GitRole::Head | GitRole::Ref | GitRole::StashList | GitRole::Reftable),
        }
    }

    /// Has the configuration among `wanted` name the format that the refs are in, if the `present` one does.
    pub fn keep_in(self, objects: &mut Objects, present: &GitFiles, wanted: &mut GitFiles) -> Result<()> {
        if self == Self::Files {
            return Ok(());
        }
        let (Some((_, now)), Some((text, then))) = (read_config(objects, present)?, read_config(objects, wanted)?)
        else {
            return Ok(());
        };
        let is_right = |values| names_reftable(values) == (self == Self::Reftable);
        if !is_right(&now) || is_right(&then) {
            return Ok(());
        }
        let keys = config::differing_keys(&now, &then);
        let keys: Vec<_> =
            keys.filter(|key| key.matches(FORMAT_KEY) || key.matches("core.repositoryformatversion")).collect();
        let path = git_path("config");
        let Some(kept) = present.get(&path) else { return Ok(()) };
        let file = match config::with_keys_from(&text, &keys, &now) {
            Some(bytes) if config::values(&bytes).as_ref() != Some(&now) => {
                GitFile { mode: kept.mode, ..GitFile::in_memory(bytes) }
            }
            _ => kept.clone(),
        };
        wanted.insert(path, file);
        Ok(())
    }
}

/// `None` if there is none, or it does not parse.
fn read_config(objects: &mut Objects, items: &GitFiles) -> Result<Option<(Vec<u8>, ConfigValues)>> {
    let Some(file) = items.get(&git_path("config")) else { return Ok(None) };
    Ok(read_copy(objects, Some(file))?.and_then(|text| config::values(&text).map(|values| (text, values))))
}

fn names_reftable(values: &ConfigValues) -> bool {
    values.iter().any(|(key, values)| key.matches(FORMAT_KEY) && values.last().is_some_and(|it| it == b"reftable"))
}
