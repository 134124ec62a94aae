//! Which folder a state folder's history is about, so that it is never applied to another.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use super::Store;
use crate::{
    fs::{Dir, FileKind, Stat},
    settings,
    tree::{Entry, Hash, RelPath, stat_at},
    workspace::{IgnoredPaths, StateMount, Workspace, state_name},
};

const FILE: &str = "workspace-inode";

/// How many of the files that history knows are looked for in a folder that may be a copy.
const MAX_SAMPLED_FILES: usize = 200;

/// A larger file is compared by its size alone.
const MAX_HASHED_BYTES: u64 = 256 << 10;

/// A workspace by its inode. A path would not do: a container and its host know the folder by different ones.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkspaceInode {
    inode: u64,
    /// The nanoseconds of its birth, or 0. Inode numbers are used again, and the roots of all volumes share one.
    born: u32,
    /// A name for its path. Empty in a container, where every project has the same path.
    place: String,
}

/// What a workspace is to the history that it finds in its state folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    /// The same folder, moved or not, or a copy of it.
    Same,
    /// Another project, at the path where that one was.
    Successor,
    Stranger,
}

impl WorkspaceInode {
    /// The workspace of the server that last used `state_folder`, if it is known.
    pub fn of(state_folder: &Path) -> Option<Self> {
        let (file, _) = Dir::open_ambient(state_folder).and_then(|state| state.open_file(FILE)).ok()?;
        let text = io::read_to_string(file.take(256)).ok()?;
        let mut words = text.split_whitespace();
        let inode = words.next()?.parse().ok()?;
        let born = words.next().and_then(|word| word.parse().ok()).unwrap_or(0);
        Some(Self { inode, born, place: words.next().unwrap_or_default().to_owned() })
    }

    fn of_folder(dir: &Dir, path: &Path) -> io::Result<Self> {
        let place = if settings::in_container() { String::new() } else { state_name(path) };
        Ok(Self { inode: Stat::of(dir)?.inode, born: dir.birth_time(".").map_or(0, |(_, nanos)| nanos), place })
    }

    pub fn is(&self, folder: &Path) -> bool {
        let found = Dir::open_ambient(folder).and_then(|dir| Self::of_folder(&dir, folder));
        found.is_ok_and(|found| {
            found.inode == self.inode && (found.born == self.born || found.born == 0 || self.born == 0)
        })
    }

    pub fn record(workspace: &Workspace) -> io::Result<()> {
        StateMount::note(workspace.root(), workspace.state().path());
        let own = Self::of_folder(workspace.root(), workspace.root_path())?;
        if Self::of(workspace.state().path()).as_ref() == Some(&own) {
            return Ok(());
        }
        let (mut file, _) = workspace.state().open()?.own_file(FILE)?;
        file.set_len(0)?;
        file.write_all(format!("{} {} {}\n", own.inode, own.born, own.place).as_bytes())
    }

    /// How `workspace` stands to this one, whose history `store` holds.
    pub(in crate::history) fn relation_of(&self, workspace: &Workspace, store: &Store) -> Relation {
        let is_blank = !store.has_history() && store.index.entries().nth(1).is_none();
        if workspace.state().inside_workspace().is_some()
            || self.is(workspace.root_path())
            || is_blank
            || is_copy(workspace, store)
        {
            return Relation::Same;
        }
        // An earlier release noted no path, but a default state folder is named after it.
        let place = state_name(workspace.root_path());
        if self.place != place && !workspace.state().path().ends_with(&place) {
            return Relation::Stranger;
        }
        // An empty folder was made to get the deleted project back.
        let is_empty = workspace.root().entries().is_ok_and(|entries| entries.is_empty());
        if is_empty { Relation::Same } else { Relation::Successor }
    }
}

/// Whether half of the files that history last saw are in `workspace`. Unrelated projects share licences and ignore
/// files, so those must have kept their times too, or else most names at the top must be known.
fn is_copy(workspace: &Workspace, store: &Store) -> bool {
    let (root, mut ignored) = (RelPath::default(), IgnoredPaths::new(workspace));
    let mut is_source = |path: &RelPath, is_dir| ignored.top_of(path.as_path(), is_dir).is_none();
    let files = store.index.tree(&root).filter(|(_, entry)| matches!(entry.state, Entry::File { .. }));
    let files: Vec<_> = files.filter(|(path, _)| is_source(path, false)).collect();
    let (mut sampled, mut alike, mut dated_alike) = (0, 0, 0);
    for (path, entry) in files.iter().step_by(files.len().div_ceil(MAX_SAMPLED_FILES).max(1)) {
        sampled += 1;
        if let Some(stat) = find_alike(workspace.root(), path, &entry.state) {
            alike += 1;
            // Archives and package managers give unrelated files the same whole second.
            dated_alike += usize::from(entry.state.mtime() == Some(stat.mtime) && stat.mtime.1 != 0);
        }
    }
    let entries = workspace.root().entries().unwrap_or_default();
    let names = entries.iter().map(|(name, kind)| (root.join(name.as_encoded_bytes()), *kind == FileKind::Dir));
    let names = names.filter(|(path, is_dir)| path.name() != ".git" && is_source(path, *is_dir));
    let (known, unknown): (Vec<_>, Vec<_>) = names.partition(|(path, _)| store.index.get(path).is_some());
    alike > 0 && 2 * alike >= sampled && (2 * dated_alike >= sampled || known.len() > unknown.len())
}

/// The file at `path`, if it holds what `known` does.
fn find_alike(root: &Dir, path: &RelPath, known: &Entry) -> Option<Stat> {
    let stat = stat_at(root, path).ok()??;
    if stat.kind != FileKind::File || stat.size != known.size() {
        return None;
    }
    if let Some(hash) = known.content()
        && stat.size <= MAX_HASHED_BYTES
        && Hash::of_reader(root.open_file_beneath(path.as_path()).ok()?).ok()? != hash
    {
        return None;
    }
    Some(stat)
}
