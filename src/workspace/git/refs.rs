//! What a repository's refs point to, without their names.

use std::{collections::HashSet, io::Read, path::PathBuf};

use bstr::ByteSlice;
use gix_hash::ObjectId;

use super::folders::{MAX_GIT_FOLDER_DEPTH, worktree_folders};
use crate::fs::{Dir, FileKind};

/// Of one file, such as `packed-refs`. That is over 100,000 refs.
const MAX_REFS_FILE_BYTES: u64 = 16 << 20;

/// Each detached `HEAD`, ref and stash of the repository in `git_folder`, once. Those in a reftable are missing.
pub fn tips(git_folder: &Dir) -> Vec<ObjectId> {
    let mut files: Vec<PathBuf> = worktree_folders(git_folder).iter().map(|folder| folder.join("HEAD")).collect();
    files.push("HEAD".into());
    let mut ahead = vec![PathBuf::from("refs")];
    while let Some(folder) = ahead.pop() {
        for (name, kind) in git_folder.open_dir_beneath(&folder).and_then(|dir| dir.entries()).unwrap_or_default() {
            match kind {
                FileKind::Dir if folder.iter().count() < MAX_GIT_FOLDER_DEPTH => ahead.push(folder.join(name)),
                _ => files.push(folder.join(name)),
            }
        }
    }
    files.push("packed-refs".into());
    let (mut tips, mut met) = (Vec::new(), HashSet::new());
    // A line of a reflog begins with the old id, and then has the new one.
    for (path, column) in files.into_iter().map(|path| (path, 0)).chain([("logs/refs/stash".into(), 1)]) {
        let (Ok(file), mut text) = (git_folder.open_file_beneath(&path), Vec::new()) else { continue };
        let _ = file.take(MAX_REFS_FILE_BYTES).read_to_end(&mut text);
        let ids = text.lines().filter_map(|line| ObjectId::from_hex(line.split_str(" ").nth(column)?).ok());
        tips.extend(ids.filter(|id| met.insert(*id)));
    }
    tips
}
