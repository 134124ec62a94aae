//! The git folders as history last saw them, and the objects that have gone from them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use super::file::{GitFile, GitFiles};
use crate::{
    tree::{Hash, RelPath},
    writers::log::{Place, Root},
};

/// Stays with a repository when its folder is moved, or deleted and made again.
pub type RepositoryId = u64;

/// Where a repository's objects and refs lie.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GitFolder {
    /// A `.git` in the workspace, or a submodule's folder inside one.
    Inside(RelPath),
    /// The one that `MCP_GIT_DIR` leads to. The path tells it from others, and is never opened.
    Outer(PathBuf),
}

impl GitFolder {
    pub fn inside(&self) -> Option<&RelPath> {
        if let Self::Inside(path) = self { Some(path) } else { None }
    }

    /// Where the entry `path` of this folder lies.
    pub fn place_of(&self, path: &RelPath) -> Place {
        match self {
            Self::Inside(folder) if path.is_root() => Place { root: Root::Workspace, path: folder.clone() },
            Self::Inside(folder) => Place { root: Root::Workspace, path: folder.join(path.bytes()) },
            Self::Outer(_) => Place { root: Root::OuterGit, path: path.clone() },
        }
    }

    /// The path in this folder of `place`, if it lies there.
    pub fn path_of(&self, place: &Place) -> Option<RelPath> {
        match (self, place.root) {
            (Self::Inside(folder), Root::Workspace) => {
                Some(place.path.as_path().strip_prefix(folder.as_path()).ok()?.into())
            }
            (Self::Outer(_), Root::OuterGit) => Some(place.path.clone()),
            _ => None,
        }
    }

    /// How a note names the entry `path`. The outer folder goes by `.git`.
    pub fn shown_path(&self, path: &RelPath) -> RelPath {
        self.inside().cloned().unwrap_or_else(|| RelPath::default().join(b".git")).join(path.bytes())
    }

    /// Its path in the workspace, as text.
    pub fn label(&self) -> Option<String> {
        self.inside().map(|path| String::from_utf8_lossy(path.bytes()).into_owned())
    }
}

/// An object file that is gone from its repository.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrunedFile {
    pub file: GitFile,
    /// The store's next serial when it was found gone. Only the undo of something older needs it.
    pub serial: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum GitRecord {
    Located(RepositoryId, GitFolder),
    Seen(RepositoryId, RelPath, Option<GitFile>),
    Pruned(RepositoryId, RelPath, Option<PrunedFile>),
}

#[derive(Debug)]
pub struct Repository {
    pub folder: GitFolder,
    /// With the git folder itself under the empty path. Empty while the repository is deleted.
    pub files: GitFiles,
    /// Those of `files` that have no whole copy.
    pub uncopied: BTreeSet<RelPath>,
    pub pruned: BTreeMap<RelPath, PrunedFile>,
}

impl Repository {
    pub fn exists(&self) -> bool {
        !self.files.is_empty()
    }

    /// The git folder's own.
    pub fn inode(&self) -> Option<u64> {
        self.files.get(&RelPath::default()).map(|folder| folder.inode)
    }

    /// `top` and all beneath it.
    pub fn tree<'a>(&'a self, top: &'a RelPath) -> impl Iterator<Item = (&'a RelPath, &'a GitFile)> {
        self.files.range::<RelPath, _>(top..).take_while(move |(path, _)| path.is_within(top))
    }

    /// The paths directly in `folder`, without a pass over what lies deeper.
    pub fn children<'a>(&'a self, folder: &'a RelPath) -> impl Iterator<Item = &'a RelPath> {
        let after = move |start: RelPath| {
            let (path, _) = self.files.range::<RelPath, _>((Bound::Excluded(start), Bound::Unbounded)).next()?;
            path.is_within(folder).then_some(path)
        };
        // A name with a NUL added sorts after all that lies beneath the name, and before any other.
        std::iter::successors(after(folder.clone()), move |child| {
            after(folder.join(&[child.split().1, b"\0"].concat()))
        })
    }
}

#[derive(Debug, Default)]
pub struct RepositoryMirror {
    repositories: BTreeMap<RepositoryId, Repository>,
    bulk_bytes: u64,
    released_bytes: u64,
}

impl RepositoryMirror {
    pub fn get(&self, id: RepositoryId) -> Option<&Repository> {
        self.repositories.get(&id)
    }

    /// Deleted ones too.
    pub fn repositories(&self) -> impl Iterator<Item = (RepositoryId, &Repository)> {
        self.repositories.iter().map(|(id, repository)| (*id, repository))
    }

    /// The size of the copies that count against `MCP_HISTORY_MAX_GIT_BYTES`.
    pub fn bulk_bytes(&self) -> u64 {
        self.bulk_bytes
    }

    /// The size of the copies of pruned objects that were let go since [`Self::note_collected`].
    pub fn released_bytes(&self) -> u64 {
        self.released_bytes
    }

    pub fn note_collected(&mut self) {
        self.released_bytes = 0;
    }

    pub fn apply(&mut self, record: GitRecord) {
        let (added, removed) = match record {
            GitRecord::Located(id, folder) => return self.locate(id, folder),
            GitRecord::Seen(id, path, file) => {
                let Some(repository) = self.repositories.get_mut(&id) else { return };
                let weigh = |file: &GitFile| if file.role(&path).is_bulk() { file.copied_bytes() } else { 0 };
                let weights = (file.as_ref().map(weigh), repository.files.remove(&path).as_ref().map(weigh));
                if file.as_ref().is_none_or(GitFile::is_copied) {
                    repository.uncopied.remove(&path);
                } else {
                    repository.uncopied.insert(path.clone());
                }
                repository.files.extend(file.map(|file| (path, file)));
                weights
            }
            GitRecord::Pruned(id, path, pruned) => {
                let Some(repository) = self.repositories.get_mut(&id) else { return };
                let weigh = |pruned: &PrunedFile| pruned.file.copied_bytes();
                let weights = (pruned.as_ref().map(weigh), repository.pruned.remove(&path).as_ref().map(weigh));
                self.released_bytes = self.released_bytes.saturating_add(weights.1.unwrap_or(0));
                repository.pruned.extend(pruned.map(|pruned| (path, pruned)));
                weights
            }
        };
        self.bulk_bytes = self.bulk_bytes.saturating_add(added.unwrap_or(0)).saturating_sub(removed.unwrap_or(0));
    }

    fn locate(&mut self, id: RepositoryId, folder: GitFolder) {
        self.repositories.entry(id).and_modify(|known| known.folder = folder.clone()).or_insert_with(|| Repository {
            folder,
            files: GitFiles::new(),
            uncopied: BTreeSet::new(),
            pruned: BTreeMap::new(),
        });
    }

    /// The records that make this mirror again.
    pub fn records(&self) -> impl Iterator<Item = GitRecord> {
        self.repositories().flat_map(|(id, Repository { folder, files, pruned, .. })| {
            let seen = files.iter().map(move |(path, file)| GitRecord::Seen(id, path.clone(), Some(file.clone())));
            let gone = pruned.iter().map(move |(path, file)| GitRecord::Pruned(id, path.clone(), Some(file.clone())));
            std::iter::once(GitRecord::Located(id, folder.clone())).chain(seen).chain(gone)
        })
    }

    /// The stored content that this mirror needs.
    pub fn hashes(&self) -> impl Iterator<Item = Hash> {
        let files = self.repositories.values().flat_map(|repository| {
            repository.files.values().chain(repository.pruned.values().map(|pruned| &pruned.file))
        });
        files.flat_map(GitFile::pieces).copied()
    }
}
