//! One file that runs by itself, and what counts as a change to it. These types are stored.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    fs::FileTime,
    tree::DiffKind,
    workspace::git::config::{self, ConfigValues},
    writers::log::{Place, Root},
};

/// From the workspace's root. With a leading `/`, from the outer repository's git folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WatchedPath(pub(super) OsString);

impl From<&Path> for WatchedPath {
    fn from(path: &Path) -> Self {
        Self(path.into())
    }
}

impl WatchedPath {
    pub fn of(Place { root, path }: &Place) -> Self {
        match root {
            Root::Workspace => path.as_path().into(),
            Root::OuterGit => Self(Path::new("/").join(path.as_path()).into()),
        }
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        Self(self.as_path().join(name).into())
    }

    /// For a git folder: the one with its objects and refs, which is another for a linked worktree's.
    pub fn common_git_folder(&self) -> Self {
        let worktrees = self.as_path().parent().filter(|parent| parent.ends_with("worktrees"));
        worktrees.and_then(Path::parent).map_or_else(|| self.clone(), Self::from)
    }

    pub fn as_path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub fn is_outer(&self) -> bool {
        self.as_path().has_root()
    }

    pub fn place(&self) -> Place {
        match self.as_path().strip_prefix("/") {
            Ok(rest) => Place { root: Root::OuterGit, path: rest.into() },
            Err(_) => Place { root: Root::Workspace, path: self.as_path().into() },
        }
    }

    /// For people. It gives away no path of the machine.
    pub fn label(&self) -> PathBuf {
        let outer = self.as_path().strip_prefix("/").map(|rest| Path::new("(outer git folder)").join(rest));
        outer.unwrap_or_else(|_| self.as_path().to_owned())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    File {
        mode: u32,
        bytes: Vec<u8>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        access_list: Option<Vec<u8>>,
    },
    Link {
        target: OsString,
    },
    /// Too large, unreadable or no regular file, so that it can be compared but not copied.
    Opaque {
        inode: u64,
        mode: u32,
        size: u64,
        mtime: FileTime,
    },
}

/// Which part of an entry decides what runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Risk {
    /// None, as of a `.git` that leads to a git folder which is watched itself.
    Harmless,
    /// These keys of a git configuration.
    Keys(ConfigValues),
    Whole,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WatchedFile {
    pub content: Content,
    pub risk: Risk,
    /// The git folder that makes it run. `None` for what runs from the workspace's root.
    pub repository: Option<WatchedPath>,
    /// Whether it runs only once git is told to, as with the `.husky` of a fresh clone.
    pub is_dormant: bool,
}

pub type WatchedFiles = BTreeMap<WatchedPath, WatchedFile>;

/// The files as the person left them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    pub files: WatchedFiles,
    /// The git folders.
    pub repositories: BTreeSet<WatchedPath>,
    /// Fingerprints of the files that went with their repository. Each may come back once, there or elsewhere.
    pub departed: BTreeSet<[u8; 32]>,
    /// The versions of the person's that a writer has replaced, as a stash does. They may come back.
    #[serde(default)]
    pub displaced: BTreeSet<[u8; 32]>,
}

impl WatchedFile {
    pub fn keys(&self) -> Option<&ConfigValues> {
        if let Risk::Keys(keys) = &self.risk { Some(keys) } else { None }
    }

    /// Whether the two would run the same. `None` is absence.
    pub fn run_alike(one: Option<&Self>, other: Option<&Self>) -> bool {
        let runs = |file: &&Self| file.risk != Risk::Harmless && file.keys().is_none_or(|keys| !keys.is_empty());
        match (one.filter(runs), other.filter(runs)) {
            (Some(one), Some(other)) if one.keys().is_some() && other.keys().is_some() => one.keys() == other.keys(),
            (Some(one), Some(other)) => match (&one.content, &other.content) {
                (Content::File { mode, bytes, .. }, Content::File { mode: other_mode, bytes: other_bytes, .. }) => {
                    bytes == other_bytes && mode & 0o111 == other_mode & 0o111
                }
                (one, other) => one == other,
            },
            (one, other) => one.is_none() && other.is_none(),
        }
    }

    /// Stands for its name and what it runs, wherever its repository lies.
    pub fn fingerprint(&self, path: &WatchedPath) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        let runs = self.keys().map_or(Ok(&self.content), Err);
        // Writing to a hasher cannot fail.
        let _ = ciborium::into_writer(&(path.as_path().file_name(), runs), &mut hasher);
        hasher.finalize().into()
    }

    /// Stands for what it runs under the name or the path `at`.
    fn version(&self, at: &Path) -> [u8; 32] {
        let content = match &self.content {
            Content::File { mode, bytes, .. } => {
                Content::File { mode: mode & 0o100, bytes: bytes.clone(), access_list: None }
            }
            other => other.clone(),
        };
        let mut hasher = blake3::Hasher::new();
        let _ = ciborium::into_writer(&(at.as_os_str(), self.keys().map_or(Ok(&content), Err)), &mut hasher);
        hasher.finalize().into()
    }
}

/// What stands for `path` in whichever folder. No path begins so.
fn in_any_folder(path: &WatchedPath) -> PathBuf {
    Path::new("..").join(path.as_path().file_name().unwrap_or_default())
}

/// One file going from one state to another. `None` is absence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WatchedDiff {
    pub path: WatchedPath,
    pub before: Option<WatchedFile>,
    pub after: Option<WatchedFile>,
}

/// A [`WatchedDiff`] as a note names it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AutorunChange {
    pub path: PathBuf,
    pub kind: DiffKind,
    /// For git's configuration, the keys that differ.
    pub keys: Vec<String>,
}

/// What the guard has to say beside a call's result. `render::autorun` has the words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AutorunNotice {
    /// These changes stand. `is_own` is false if they were found between calls, while a job ran.
    Changed { changes: Vec<AutorunChange>, is_own: bool },
    /// These are not in place. Unless `is_kept`, the state folder could not take them, and they lie beside their files.
    Held { id: String, files: Vec<WatchedDiff>, is_kept: bool },
    /// It should have been put back, and stands.
    NotHeld { path: PathBuf, reason: String },
}

impl AutorunNotice {
    pub fn says_the_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Held { id, .. }, Self::Held { id: other, .. }) => id == other,
            _ => self == other,
        }
    }
}

impl WatchedDiff {
    /// For a git configuration: what it would hold with only the keys changed that start nothing.
    pub fn harmless_part(&self) -> Option<Content> {
        let ((before, after), file) = (self.keys()?, self.after.as_ref()?);
        let Content::File { mode, bytes, access_list } = &file.content else { return None };
        let bytes = config::with_keys_from(bytes, &Vec::from_iter(config::differing_keys(before, after)), before)?;
        Some(Content::File { mode: *mode, bytes, access_list: access_list.clone() })
    }

    /// The keys before and after, if the change lies in those alone.
    pub fn keys(&self) -> Option<(&ConfigValues, &ConfigValues)> {
        static NONE: ConfigValues = ConfigValues::new();
        Some((self.before.as_ref().map_or(Some(&NONE), WatchedFile::keys)?, self.after.as_ref()?.keys()?))
    }

    /// Whether it decides which other files are watched. What it leads to may be the person's, and must not be touched.
    pub fn redirects(&self) -> bool {
        let is_pointer = matches!(self.path.as_path().file_name(), Some(name) if name == ".git" || name == "commondir");
        let is_plain = |file: &WatchedFile| matches!(file.content, Content::File { .. }) && file.risk == Risk::Whole;
        is_pointer || !self.before.iter().chain(&self.after).all(is_plain)
    }

    /// False if what was there before had no copy.
    pub fn can_be_put_back(&self) -> bool {
        !matches!(self.before.as_ref().map(|file| &file.content), Some(Content::Opaque { .. }))
    }

    pub fn describe(&self) -> AutorunChange {
        let kind = match (&self.before, &self.after) {
            (None, _) => DiffKind::Added,
            (_, None) => DiffKind::Deleted,
            _ => DiffKind::Modified,
        };
        let keys = self.keys().into_iter().flat_map(|(before, after)| config::differing_keys(before, after));
        AutorunChange { path: self.path.label(), kind, keys: keys.map(ToString::to_string).collect() }
    }
}

impl Baseline {
    /// The files in `now` that would run otherwise than here. What differs harmlessly is taken over.
    pub fn compare(&mut self, now: &WatchedFiles, repositories: &BTreeSet<WatchedPath>) -> Vec<WatchedDiff> {
        const MAX_DEPARTED: usize = 1000;
        let is_departed = |path: &WatchedPath, file: &mut WatchedFile| {
            !now.contains_key(path) && file.repository.as_ref().is_some_and(|folder| !repositories.contains(folder))
        };
        // A dormant file may have come with a clone, unapproved, so it must not come back as one that runs.
        let departed = self.files.extract_if(.., is_departed).filter(|(_, file)| !file.is_dormant);
        let departed: Vec<_> = departed.map(|(path, file)| file.fingerprint(&path)).collect();
        if self.departed.len() > MAX_DEPARTED {
            self.departed.clear();
        }
        self.departed.extend(departed);

        let paths: BTreeSet<_> = self.files.keys().chain(now.keys()).cloned().collect();
        let (mut diffs, mut returned) = (Vec::new(), BTreeSet::new());
        for path in paths {
            let (before, after) = (self.files.get(&path), now.get(&path));
            if before == after {
                continue;
            }
            let came_with_clone = after.is_some_and(|file| {
                file.is_dormant && file.repository.as_ref().is_some_and(|folder| !self.repositories.contains(folder))
            });
            let added = if before.is_none() { after.map(|file| file.fingerprint(&path)) } else { None };
            let came_back = added.filter(|fingerprint| self.departed.contains(fingerprint));
            returned.extend(came_back);
            let is_checked_out = before.xor(after).is_some_and(|file| self.has_original(&path, file, now));
            if came_with_clone || came_back.is_some() || is_checked_out || WatchedFile::run_alike(before, after) {
                self.accept(path, after.cloned());
            } else {
                diffs.push(WatchedDiff { before: before.cloned(), after: after.cloned(), path });
            }
        }
        self.repositories.retain(|folder| repositories.contains(folder));
        self.departed.retain(|fingerprint| !returned.contains(fingerprint));
        diffs
    }

    /// Whether `file` is a linked worktree's copy of one of the person's hooks, which comes and goes with that worktree.
    fn has_original(&self, path: &WatchedPath, file: &WatchedFile, now: &WatchedFiles) -> bool {
        let copy = path.as_path();
        let is_original = |(other, original): (&WatchedPath, &WatchedFile)| {
            !other.is_outer()
                && copy != other.as_path()
                && copy.ends_with(other.as_path())
                && !original.is_dormant
                && original.repository.as_ref().is_none_or(|own| Some(own) == file.repository.as_ref())
                && WatchedFile::run_alike(Some(original), Some(file))
                && now.get(other) == Some(original)
        };
        file.repository.is_some() && file.keys().is_none() && self.files.iter().any(is_original)
    }

    /// Whether the person had `file` at `path`, until a writer replaced it.
    pub fn had_at(&self, path: &WatchedPath, file: &WatchedFile) -> bool {
        !self.displaced.is_empty() && self.displaced.contains(&file.version(path.as_path()))
    }

    /// Whether the person has or had `file` under the same name in any folder.
    pub fn has_anywhere(&self, path: &WatchedPath, file: &WatchedFile) -> bool {
        let is_original = |(other, original): (&WatchedPath, &WatchedFile)| {
            other.as_path().file_name() == path.as_path().file_name()
                && !original.is_dormant
                && WatchedFile::run_alike(Some(original), Some(file))
        };
        self.files.iter().any(is_original) || self.displaced.contains(&file.version(&in_any_folder(path)))
    }

    /// Takes over a writer's change, and remembers what that replaces.
    pub fn displace(&mut self, path: WatchedPath, file: Option<WatchedFile>) {
        const MAX_DISPLACED: usize = 4000;
        if self.displaced.len() > MAX_DISPLACED {
            self.displaced.clear();
        }
        if let Some(old) = self.files.get(&path).filter(|old| !old.is_dormant) {
            self.displaced.extend([old.version(path.as_path()), old.version(&in_any_folder(&path))]);
        }
        self.accept(path, file);
    }

    pub fn accept(&mut self, path: WatchedPath, file: Option<WatchedFile>) {
        self.files.remove(&path);
        self.files.extend(file.map(|file| (path, file)));
    }
}
