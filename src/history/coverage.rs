//! What history copies, and what it leaves alone.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
};

use super::model::{index::Index, policy::HistoryPolicy};
use crate::{
    fs::{Dir, FileKind},
    tree::{RelPath, UntrackedReason},
    workspace::{
        Exclusions, IN_WORKSPACE_STATE, MAX_PATH_BYTES, Workspace,
        policy::{REBUILDABLE_MARKERS, VENV_MARKER, folder_rule, is_site_packages},
    },
};

/// The folders that a virtual environment has of its own.
const VENV_FOLDERS: [&str; 10] = ["bin", "etc", "include", "Include", "lib", "Lib", "lib64", "man", "Scripts", "share"];

#[derive(Debug)]
pub struct Coverage {
    pub policy: HistoryPolicy,
    globs: Exclusions,
    state_folder: Option<RelPath>,
}

impl Coverage {
    pub fn new(policy: HistoryPolicy, workspace: &Workspace) -> Result<Self, globset::Error> {
        let state_folder = workspace.state().inside_workspace().map(RelPath::from);
        Ok(Self { globs: Exclusions::new(&policy.exclude)?, policy, state_folder })
    }

    /// Why the entry `name` of `folder` is left alone, as far as its name and kind tell.
    pub fn skips(&self, folder: &RelPath, name: &[u8], kind: FileKind) -> Option<UntrackedReason> {
        let is_state = self.state_folder.as_ref().is_some_and(|state| state.split() == (folder.bytes(), name));
        let is_dir = kind == FileKind::Dir;
        // A `.git` file or link only points to a repository, and is copied like any other.
        if name.eq_ignore_ascii_case(b".git") && (is_dir || name != b".git") {
            Some(UntrackedReason::Git)
        } else if is_state || (!self.globs.is_empty() && self.globs.excludes(folder.join(name).as_path(), is_dir)) {
            Some(UntrackedReason::Excluded)
        } else if is_dir && is_rebuildable(folder, name) {
            Some(UntrackedReason::Rebuildable)
        } else if !matches!(kind, FileKind::File | FileKind::Dir | FileKind::Link) {
            Some(UntrackedReason::Special)
        } else {
            (folder.bytes().len() + name.len() > MAX_PATH_BYTES).then_some(UntrackedReason::TooDeep)
        }
    }

    pub fn skips_path(&self, path: &RelPath, kind: FileKind) -> Option<UntrackedReason> {
        self.skips(&path.parent()?, path.split().1, kind)
    }

    /// Whether a restore may write `path`. Commands can forge a store that lies in the workspace.
    /// Only its last name may be `.git`, for the file of a submodule or a linked work tree.
    pub fn may_write(&self, path: &RelPath) -> bool {
        let is_plain = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.eq_ignore_ascii_case(b".git");
        let mut names = path.bytes().split(|byte| *byte == b'/');
        let is_safe = names.next_back().is_some_and(|last| last == b".git" || is_plain(last)) && names.all(is_plain);
        (path.is_root() || is_safe) && !self.state_folder.as_ref().is_some_and(|state| path.is_within(state))
    }
}

fn is_rebuildable(parent: &RelPath, name: &[u8]) -> bool {
    folder_rule(OsStr::from_bytes(name)).is_rebuildable
        || (name == b"site-packages" && is_site_packages(parent.join(name).as_path()))
}

/// Whether `folder`, which is or lies in a rebuildable one, is a tool's cache. Nobody edits one by hand, or misses it.
pub fn is_cache(folder: &RelPath) -> bool {
    let name = folder.split().1;
    folder.is_python_cache() || name.starts_with(b".vite") || (name.starts_with(b".") && name.ends_with(b"cache"))
}

/// Why the folder at `path` is left alone, as far as its `entries` tell.
pub fn marked(path: &RelPath, entries: &[(OsString, FileKind)], index: &Index) -> Option<UntrackedReason> {
    let holds = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
    // A container may have left its state folder here, though this process keeps its own elsewhere.
    if path.bytes() == IN_WORKSPACE_STATE.as_bytes() && holds("server.log") {
        return Some(UntrackedReason::Excluded);
    }
    // `python -m venv .` puts an environment among the sources. What history has covered there stays covered, or
    // deleting the last source could not be undone.
    let has_sources = holds(VENV_MARKER)
        && (index.tree(path).nth(1).is_some() || entries.iter().any(|(name, kind)| is_foreign_to_venv(name, *kind)));
    (!path.is_root() && !has_sources && REBUILDABLE_MARKERS.into_iter().any(holds))
        .then_some(UntrackedReason::Rebuildable)
}

fn is_foreign_to_venv(name: &OsStr, kind: FileKind) -> bool {
    match kind {
        FileKind::Dir => VENV_FOLDERS.iter().all(|own| name != *own),
        _ => {
            let is_own = name == ".gitignore" || name == ".lock" || REBUILDABLE_MARKERS.iter().any(|own| name == *own);
            !is_own && name.as_bytes().contains(&b'.')
        }
    }
}

/// As [`marked`], listing the folder only if it may have a marker.
pub fn probe_marks(path: &RelPath, dir: &Dir, index: &Index) -> Option<UntrackedReason> {
    let holds = |name: &str| dir.stat(name).is_ok_and(|found| found.is_some());
    let may_be_marked = path.bytes() == IN_WORKSPACE_STATE.as_bytes() || REBUILDABLE_MARKERS.into_iter().any(holds);
    may_be_marked.then(|| marked(path, &dir.entries().ok()?, index)).flatten()
}
