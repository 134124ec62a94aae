//! Trees, blobs and indexes, through git's plumbing, so that the person's filters and line ends apply.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
};

use bstr::ByteSlice;
use gix_hash::ObjectId;

use super::{
    error::{CommitError, Result},
    git::{COMMIT_INDEX, Git},
};
use crate::{
    fs::Dir,
    text::{lines::are_too_many_to_compare, merge},
    workspace::git::TreeEntry,
};

const HASHING_INDEX: &str = "hashing";

/// A merge holds three versions and its result in memory.
const MAX_MERGED_BYTES: usize = 16 << 20;

/// By their paths in the work tree. `None` is absence.
pub type Entries = BTreeMap<Vec<u8>, Option<TreeEntry>>;

pub struct Objects<'a> {
    pub git: &'a Git,
    hash_kind: gix_hash::Kind,
    trees: HashMap<ObjectId, HashMap<Vec<u8>, TreeEntry>>,
}

pub struct Merged {
    /// Where the two sides conflict, it follows the wanted one.
    pub entry: Option<TreeEntry>,
    pub is_clean: bool,
}

impl<'a> Objects<'a> {
    pub fn new(git: &'a Git) -> Self {
        Self { git, hash_kind: git.layout.object_hash(), trees: HashMap::new() }
    }

    /// What `commit` has at `path`.
    pub fn entry(&mut self, commit: Option<ObjectId>, path: &[u8]) -> Result<Option<TreeEntry>> {
        let Some(commit) = commit else { return Ok(None) };
        if !self.trees.contains_key(&commit) {
            let listing = self.git.run(&["ls-tree", "-r", "-z", "--full-tree", &commit.to_string()])?;
            self.trees.insert(commit, listed(&listing, 2).collect());
        }
        Ok(self.trees[&commit].get(path).copied())
    }

    pub fn is_ancestor(&self, one: Option<ObjectId>, other: Option<ObjectId>) -> Result<bool> {
        match (one, other) {
            (Some(one), Some(other)) if one != other => {
                Ok(self.git.ask(&["merge-base", "--is-ancestor", &one.to_string(), &other.to_string()])?.is_some())
            }
            _ => Ok(one.is_none() || one == other),
        }
    }

    /// Stores the files that are at these paths now, as `git add` would over what each is given with.
    pub fn add_files(&self, files: &Entries) -> Result<HashMap<Vec<u8>, TreeEntry>> {
        if files.is_empty() {
            return Ok(HashMap::new());
        }
        // This index has no cached times, so every file is read.
        self.set_entries(Some(HASHING_INDEX), files)?;
        let paths: Vec<u8> = files.keys().flat_map(|path| path.iter().chain(b"\0")).copied().collect();
        self.git.run_with(Some(HASHING_INDEX), &["update-index", "--add", "--replace", "-z", "--stdin"], &paths)?;
        Ok(listed(&self.git.run_with(Some(HASHING_INDEX), &["ls-files", "--stage", "-z"], b"")?, 1).collect())
    }

    /// Stores `bytes`, as the content of a file at `path` if one is given. It starts no git if that gives `likely`.
    pub fn add_bytes(&self, bytes: &[u8], path: Option<&[u8]>, likely: Option<ObjectId>) -> Result<ObjectId> {
        let mut hasher = gix_hash::hasher(self.hash_kind);
        hasher.update(format!("blob {}\0", bytes.len()).as_bytes());
        hasher.update(bytes);
        if let Some(id) = likely.filter(|id| hasher.try_finalize().is_ok_and(|own| own == *id)) {
            return Ok(id);
        }
        let filters = path.map_or(b"--no-filters".to_vec(), |path| [b"--path=", path].concat());
        let arguments = [&b"hash-object"[..], b"-w", b"--stdin", &filters].map(OsStr::from_bytes);
        let printed = self.git.run_with(None, &arguments, bytes)?;
        ObjectId::from_hex(printed.trim_ascii()).map_err(|_| CommitError::Io(io::ErrorKind::InvalidData.into()))
    }

    pub fn read(&self, id: ObjectId) -> Result<Vec<u8>> {
        self.git.run(&["cat-file", "blob", &id.to_string()])
    }

    /// Does to `current` what turns `base` into `wanted`.
    pub fn merge(&self, [base, current, wanted]: [Option<TreeEntry>; 3]) -> Result<Merged> {
        if base == current || base == wanted || current == wanted {
            return Ok(Merged { entry: merge::pick([base, current, wanted]), is_clean: true });
        }
        let conflict = Merged { entry: wanted, is_clean: false };
        let [Some(base), Some(current), Some(wanted)] = [base, current, wanted].map(|it| it.filter(|it| it.is_file()))
        else {
            return Ok(conflict);
        };
        let mode = merge::pick([base.mode, current.mode, wanted.mode]);
        if base.id == current.id || base.id == wanted.id || current.id == wanted.id {
            let id = merge::pick([base.id, current.id, wanted.id]);
            return Ok(Merged { entry: Some(TreeEntry { mode, id }), is_clean: true });
        }
        let texts = [self.read(base.id)?, self.read(current.id)?, self.read(wanted.id)?];
        if texts.iter().any(|text| text.len() > MAX_MERGED_BYTES || are_too_many_to_compare(text)) {
            return Ok(conflict);
        }
        let Some(merged) = merge::merge(&texts[0], &texts[1], &texts[2]) else { return Ok(conflict) };
        let entry = TreeEntry { mode, id: self.add_bytes(&merged.bytes, None, None)? };
        Ok(Merged { entry: Some(entry), is_clean: merged.conflicts.is_empty() })
    }

    /// Makes the index that is committed: `base` with `entries`.
    pub fn prepare_index(&self, base: Option<ObjectId>, entries: &Entries) -> Result<()> {
        // With the person's cached times, git need not read every file of the project.
        if let Ok((mut own, _)) = Dir::open_ambient(&self.git.layout.git_dir)?.open_file("index") {
            let mut copy = self.git.scratch.create_new(COMMIT_INDEX, 0o600)?;
            io::copy(&mut own, &mut copy)?;
            copy.set_modified(own.metadata()?.modified()?)?;
        }
        self.git.run_with(Some(COMMIT_INDEX), &["read-tree", "--reset", "-i", &self.tree_name(base)], b"")?;
        self.set_entries(Some(COMMIT_INDEX), entries)
    }

    /// For each path at which the person's index differs from `commit`, what the index has.
    pub fn staged_against(&self, commit: Option<ObjectId>) -> Result<Entries> {
        let tree = self.tree_name(commit);
        let listing = self.git.run(&["diff-index", "--cached", "-z", "--no-renames", "--no-abbrev", &tree, "--"])?;
        let (mut fields, mut entries) = (listing.split_str("\0"), Entries::new());
        // Each is `:MODE MODE ID ID STATUS`, and then the path.
        while let Some((line, path)) = fields.next().zip(fields.next()) {
            let words: Vec<_> = line.split_str(" ").collect();
            let entry = words.get(1).zip(words.get(3)).and_then(|(mode, id)| entry_of(mode, id));
            entries.insert(path.to_vec(), entry.filter(|entry| entry.mode != 0));
        }
        Ok(entries)
    }

    /// In that index of the scratch folder, or else in the person's.
    pub fn set_entries(&self, index: Option<&str>, entries: &Entries) -> Result<()> {
        let (removed, added): (Vec<_>, Vec<_>) = entries.iter().partition(|(_, entry)| entry.is_none());
        let mut lines = Vec::new();
        for (path, entry) in removed.into_iter().chain(added) {
            let TreeEntry { mode, id } = entry.unwrap_or(TreeEntry { mode: 0, id: ObjectId::null(self.hash_kind) });
            lines.extend([format!("{mode:o} {id}\t").as_bytes(), path, b"\0"].concat());
        }
        self.git.run_with(index, &["update-index", "-z", "--index-info"], &lines).map(drop)
    }

    fn tree_name(&self, commit: Option<ObjectId>) -> String {
        commit.unwrap_or(ObjectId::empty_tree(self.hash_kind)).to_string()
    }
}

/// Reads records of words, a tab and a path. The first word is the mode, and the one at `id_at` is the id.
fn listed(listing: &[u8], id_at: usize) -> impl Iterator<Item = (Vec<u8>, TreeEntry)> {
    listing.split_str("\0").filter_map(move |record| {
        let (words, path) = record.split_once_str("\t")?;
        let entry = entry_of(words.split_str(" ").next()?, words.split_str(" ").nth(id_at)?)?;
        Some((path.to_vec(), entry))
    })
}

fn entry_of(mode: &[u8], id: &[u8]) -> Option<TreeEntry> {
    Some(TreeEntry { mode: u32::from_str_radix(mode.to_str().ok()?, 8).ok()?, id: ObjectId::from_hex(id).ok()? })
}
