//! Which commits are the person's, and what those hold.
//!
//! A commit is the person's if a ref reached it when the guard first looked, or has moved to it with no writer at work
//! on the refs. Objects are checked against their ids, so a command cannot change what such a commit holds.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use gix_hash::ObjectId;

use super::{
    entry::{Content, WatchedPath},
    ledger::{KnownCommits, Ledger},
    roots::WatchedRoots,
};
use crate::{
    fs::{Dir, Stat},
    workspace::{
        MAX_PATH_BYTES,
        git::{CommitGraph, IndexReader, ObjectReader, RepositoryLayout, TreeEntry, tips},
    },
    writers::RollCall,
};

/// Of the person's commits that no ref points to any more.
const MAX_FORMER_TIPS: usize = 1000;

/// For one look. What lies further back is held.
const MAX_SEARCHED_COMMITS: usize = 20_000;

/// Nearly every move of a ref changes one of these.
pub type RefStamp = [Option<Stat>; 5];

pub fn ref_stamp(roots: &WatchedRoots, folder: &WatchedPath) -> RefStamp {
    ["HEAD", "FETCH_HEAD", "packed-refs", "refs/heads", "refs/stash"].map(|name| roots.stat(&folder.join(name)).ok()?)
}

/// Reads the refs of the git folder `folder`, and decides whose the commits are that are new among them.
pub fn note_refs(ledger: &Ledger, roots: &WatchedRoots, folder: &WatchedPath, roll: &mut RollCall) {
    let (Ok(dir), stored) = (roots.open_dir(folder), ledger.commits(folder)) else { return };
    if stored.as_ref().is_some_and(|stored| stored.is_cloned) {
        return;
    }
    let now: Vec<String> = tips(&dir).iter().map(ToString::to_string).collect();
    if stored.as_ref().is_some_and(|stored| stored.seen == now) {
        return;
    }
    roll.update();
    let is_written = |path: &WatchedPath| {
        roll.writers.iter().any(|writer| writer.claims().is_none_or(|claims| claims.reaches(&path.place())))
    };
    let is_new = stored.is_none();
    let mut known = stored.unwrap_or_default();
    if is_new && is_written(folder) {
        known.is_cloned = !is_the_projects(roots, folder);
    } else if !["refs", "packed-refs", "HEAD", "worktrees"].iter().any(|name| is_written(&folder.join(name))) {
        let seen: HashSet<_> = known.seen.iter().collect();
        known.persons.splice(..0, now.iter().filter(|id| !seen.contains(id)).cloned());
        let (current, mut met, mut former) = (HashSet::<&String>::from_iter(&now), HashSet::new(), 0);
        known.persons.retain(|id| {
            former += usize::from(!current.contains(id));
            met.insert(id.clone()) && (former <= MAX_FORMER_TIPS || current.contains(id))
        });
    }
    known.seen = now;
    // Without it, more is held.
    let _ = ledger.save_commits(folder, &known);
}

/// Whether `folder` is the git folder of the workspace as a whole.
pub fn is_the_projects(roots: &WatchedRoots, folder: &WatchedPath) -> bool {
    folder.is_outer() || folder.as_path() == Path::new(".git") || {
        let layout = RepositoryLayout::at(roots.workspace.root_path());
        layout.is_some_and(|layout| Some(layout.common_dir) == roots.absolute(folder))
    }
}

/// Answers the questions of one look.
pub struct CommitSearch<'a> {
    roots: &'a WatchedRoots<'a>,
    ledger: Option<&'a Ledger>,
    /// By the top of the work tree.
    repositories: HashMap<PathBuf, Option<Repository>>,
    commits_left: usize,
}

struct Repository {
    graph: CommitGraph,
    hash: gix_hash::Kind,
    /// Holds the index.
    own_folder: Dir,
    /// Where a search starts. The commit that had the last file comes first.
    starts: VecDeque<ObjectId>,
}

impl<'a> CommitSearch<'a> {
    pub fn new(roots: &'a WatchedRoots<'a>, ledger: Option<&'a Ledger>) -> Self {
        Self { roots, ledger, repositories: HashMap::new(), commits_left: MAX_SEARCHED_COMMITS }
    }

    /// Whether a commit of the person's has `content` at `path`. All commits of a clone in a subfolder count.
    pub fn was_committed(&mut self, path: &WatchedPath, content: &Content) -> bool {
        let mut left = self.commits_left;
        let Some((repository, inner)) = self.repository_of(path) else { return false };
        let Some(wanted) = repository.stored_entry(content) else { return false };
        let (mut ahead, mut met) = (repository.starts.clone(), HashSet::new());
        let mut is_found = false;
        while let Some(id) = ahead.pop_front()
            && left > 0
            && !is_found
        {
            let Some(commit) = repository.graph.commit(id).filter(|commit| met.insert(commit.id)) else { continue };
            is_found = repository.graph.entry(commit.tree, &inner) == Some(wanted);
            if is_found {
                repository.starts.push_front(id);
            }
            ahead.extend(&commit.parents);
            left -= 1;
        }
        self.commits_left = left;
        is_found
    }

    /// Whether git has a copy of `content` and no longer tracks `path`, as after a switch of branches or a stash.
    pub fn was_put_away(&mut self, path: &WatchedPath, content: &Content) -> bool {
        let Some((repository, inner)) = self.repository_of(path) else { return false };
        repository.stored_entry(content).is_some() && repository.tracks(&inner) == Some(false)
    }

    /// Whether git is in the middle of changing the work tree that `path` lies in.
    pub fn is_checking_out(&mut self, path: &WatchedPath) -> bool {
        self.repository_of(path).is_some_and(|(it, _)| matches!(it.own_folder.stat("index.lock"), Ok(Some(_))))
    }

    /// Also gives the path from the top of its work tree.
    fn repository_of(&mut self, path: &WatchedPath) -> Option<(&mut Repository, Vec<u8>)> {
        let (roots, ledger, file) = (self.roots, self.ledger, self.roots.absolute(path)?);
        if path.is_outer() || path.as_path().iter().any(|name| name == ".git") {
            return None;
        }
        let layout = RepositoryLayout::around(file.parent()?)?;
        let inner = file.strip_prefix(&layout.work_tree).ok()?.as_os_str().as_bytes().to_vec();
        let known = self.repositories.entry(layout.work_tree.clone());
        Some((known.or_insert_with(|| Repository::open(roots, ledger?, &layout)).as_mut()?, inner))
    }
}

impl Repository {
    fn open(roots: &WatchedRoots, ledger: &Ledger, layout: &RepositoryLayout) -> Option<Self> {
        let folder = roots.watched(&layout.common_dir)?;
        let (dir, KnownCommits { persons, is_cloned, .. }) = (roots.open_dir(&folder).ok()?, ledger.commits(&folder)?);
        let starts = match is_cloned && !roots.workspace.root_path().starts_with(&layout.work_tree) {
            true => tips(&dir).into(),
            false => persons.iter().filter_map(|id| ObjectId::from_hex(id.as_bytes()).ok()).collect(),
        };
        let own_folder = roots.open_dir(&roots.watched(&layout.git_dir)?).ok()?;
        Some(Self {
            graph: CommitGraph::new(ObjectReader::open(&dir)?),
            hash: layout.object_hash(),
            own_folder,
            starts,
        })
    }

    /// What a tree would have for `content`, if git has that object. A checkout may have changed its line ends.
    fn stored_entry(&mut self, content: &Content) -> Option<TreeEntry> {
        let (mode, bytes) = match content {
            Content::File { mode, bytes, .. } if mode & 0o100 != 0 => (TreeEntry::PROGRAM, &bytes[..]),
            Content::File { bytes, .. } => (TreeEntry::FILE, &bytes[..]),
            Content::Link { target } => (TreeEntry::LINK, target.as_bytes()),
            Content::Opaque { .. } => return None,
        };
        [bytes, &bytes.replace("\r\n", "\n")].into_iter().find_map(|bytes| {
            let mut hasher = gix_hash::hasher(self.hash);
            hasher.update(format!("blob {}\0", bytes.len()).as_bytes());
            hasher.update(bytes);
            let id = hasher.try_finalize().ok()?;
            self.graph.blob(id).map(|_| TreeEntry { mode, id })
        })
    }

    fn tracks(&self, path: &[u8]) -> Option<bool> {
        let (file, _) = self.own_folder.open_file("index").ok()?;
        let mut index = IndexReader::new(file, self.hash.len_in_bytes(), MAX_PATH_BYTES).ok()?;
        while let Some(entry) = index.next_entry().ok()? {
            if entry.path == path {
                // A sparse checkout has taken it off the disk.
                return Some(!entry.flags.contains(gix_index::entry::Flags::SKIP_WORKTREE));
            }
        }
        Some(false)
    }
}
