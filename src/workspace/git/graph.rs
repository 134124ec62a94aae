//! Commits, what each changed, and which of them lie between two points.

use std::{
    collections::{BTreeMap, BinaryHeap, HashMap, HashSet},
    path::Path,
    rc::Rc,
};

use bstr::ByteSlice;
use gix_hash::ObjectId;

use super::{objects::ObjectReader, pack::ObjectKind};

/// A command can make a history or a tree of any size.
const MAX_VISITED_COMMITS: usize = 20_000;
const MAX_COMPARED_ENTRIES: usize = 200_000;
const MAX_PATH_BYTES: usize = 4096;
const MAX_MESSAGE_BYTES: usize = 16 << 10;
const MAX_NESTED_TAGS: usize = 5;

#[derive(Debug)]
pub struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    /// The name, the address and the time, which an amend or a rebase keeps.
    pub author: Vec<u8>,
    /// In seconds since 1970.
    pub author_time: i64,
    pub time: i64,
    pub message: String,
}

/// What a tree or an index has at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TreeEntry {
    pub mode: u32,
    pub id: ObjectId,
}

#[derive(Debug, Clone)]
pub struct TreeChange {
    /// From the top of the work tree.
    pub path: Vec<u8>,
    pub before: Option<TreeEntry>,
    pub after: Option<TreeEntry>,
}

pub struct CommitGraph {
    objects: ObjectReader,
    commits: HashMap<ObjectId, Option<Rc<Commit>>>,
}

impl TreeEntry {
    pub const FILE: u32 = 0o100644;
    pub const PROGRAM: u32 = 0o100755;
    pub const LINK: u32 = 0o120000;
    pub const SUBMODULE: u32 = 0o160000;
    const FOLDER: u32 = 0o040000;

    pub fn is_file(self) -> bool {
        self.mode & 0o170000 == 0o100000
    }
}

impl Commit {
    fn parse(id: ObjectId, bytes: &[u8]) -> Option<Self> {
        let (header, message) = bytes.split_once_str("\n\n").unwrap_or((bytes, b""));
        let field = |name: &'static str| header.lines().filter_map(move |line| line.strip_prefix(name.as_bytes()));
        let time_in = |line: &[u8]| line.rsplit_str(" ").nth(1)?.to_str().ok()?.parse().ok();
        let author = field("author ").next()?;
        Some(Self {
            id,
            tree: ObjectId::from_hex(field("tree ").next()?).ok()?,
            parents: field("parent ").filter_map(|id| ObjectId::from_hex(id).ok()).collect(),
            author: author[..author.len().min(MAX_MESSAGE_BYTES)].to_vec(),
            author_time: time_in(author).unwrap_or_default(),
            time: field("committer ").next().and_then(time_in).unwrap_or_default(),
            message: message[..message.len().min(MAX_MESSAGE_BYTES)].trim_ascii().to_str_lossy().into_owned(),
        })
    }
}

impl CommitGraph {
    pub fn new(objects: ObjectReader) -> Self {
        Self { objects, commits: HashMap::new() }
    }

    /// The commit `id`, or the one that the tag `id` leads to.
    pub fn commit(&mut self, id: ObjectId) -> Option<Rc<Commit>> {
        let read = || {
            let mut id = id;
            for _ in 0..MAX_NESTED_TAGS {
                match self.objects.read(id)? {
                    (ObjectKind::Commit, bytes) => return Commit::parse(id, &bytes).map(Rc::new),
                    (ObjectKind::Tag, bytes) => {
                        id = ObjectId::from_hex(bytes.lines().next()?.strip_prefix(b"object ")?).ok()?;
                    }
                    _ => break,
                }
            }
            None
        };
        self.commits.entry(id).or_insert_with(read).clone()
    }

    pub fn blob(&mut self, id: ObjectId) -> Option<Vec<u8>> {
        self.objects.read_as(id, ObjectKind::Blob)
    }

    /// What the tree `tree` has at `path`, unless that is a folder.
    pub fn entry(&mut self, mut tree: ObjectId, path: &[u8]) -> Option<TreeEntry> {
        let mut found = None;
        for name in path.split_inclusive(|byte| *byte == b'/') {
            found = self.differing_entries([Some(tree), None])?.get(name)?[0];
            tree = found?.id;
        }
        found
    }

    /// As `git rev-list TIP --not KNOWN`: newest first. Empty if that is too far to tell.
    pub fn between(&mut self, tip: ObjectId, known: &HashSet<ObjectId>) -> Vec<Rc<Commit>> {
        if known.contains(&tip) {
            return Vec::new();
        }
        let (mut walk, mut found) = (Walk::default(), Vec::<Rc<Commit>>::new());
        walk.reach(self, tip, false);
        known.iter().for_each(|id| walk.reach(self, *id, true));
        let mut oldest = i64::MAX;
        while let Some((time, _, id)) = walk.ahead.pop() {
            let is_known = walk.is_known[&id];
            // A known commit that is older than all that was found cannot lead to any of that.
            if is_known && walk.waiting.is_empty() && time < oldest {
                break;
            }
            if walk.is_known.len() > known.len() + MAX_VISITED_COMMITS {
                return Vec::new();
            }
            let Some(commit) = self.commit(id) else { continue };
            commit.parents.iter().for_each(|parent| walk.reach(self, *parent, is_known));
            if walk.waiting.remove(&id) {
                oldest = oldest.min(time);
                found.push(commit);
            }
        }
        found.retain(|commit| !walk.is_known[&commit.id]);
        found
    }

    /// The files that differ between two commits, in git's order. What lies in a missing tree is left out.
    pub fn changes(&mut self, from: Option<ObjectId>, to: ObjectId) -> Vec<TreeChange> {
        let mut tree_of = |id| self.commit(id).map(|commit| commit.tree);
        let trees = [from.and_then(&mut tree_of), tree_of(to)];
        if trees[1].is_none() || trees[0].is_none() != from.is_none() {
            return Vec::new();
        }
        let (mut ahead, mut changes, mut compared) = (vec![(Vec::new(), trees)], Vec::new(), 0);
        while let Some((folder, trees)) = ahead.pop()
            && compared < MAX_COMPARED_ENTRIES
        {
            for (name, [before, after]) in self.differing_entries(trees).unwrap_or_default() {
                let path = [&folder[..], &name].concat();
                compared += 1;
                if !name.ends_with(b"/") {
                    changes.push(TreeChange { path, before, after });
                } else if path.len() < MAX_PATH_BYTES {
                    ahead.push((path, [before, after].map(|side| side.map(|entry| entry.id))));
                }
            }
        }
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        changes
    }

    /// By name. That of a folder ends with a slash.
    fn differing_entries(&mut self, trees: [Option<ObjectId>; 2]) -> Option<BTreeMap<Vec<u8>, [Option<TreeEntry>; 2]>> {
        let mut entries = BTreeMap::<_, [_; 2]>::new();
        for (side, tree) in trees.into_iter().enumerate() {
            let Some(tree) = tree.filter(|tree| !tree.is_empty_tree()) else { continue };
            let bytes = self.objects.read_as(tree, ObjectKind::Tree)?;
            let mut rest = &bytes[..];
            while let Some((head, tail)) = rest.split_once_str("\0") {
                let (mode, name) = head.split_once_str(" ")?;
                let mode = u32::from_str_radix(mode.to_str().ok()?, 8).ok()?;
                let (id, tail) = tail.split_at_checked(tree.as_slice().len())?;
                // Git checks out no such name either.
                if !name.contains(&b'/') && name.to_path().ok().and_then(Path::file_name).is_some() {
                    let name = [name, if mode == TreeEntry::FOLDER { b"/" } else { b"" }].concat();
                    entries.entry(name).or_default()[side] = Some(TreeEntry { mode, id: id.try_into().ok()? });
                }
                rest = tail;
            }
        }
        entries.retain(|_, [before, after]| before != after);
        Some(entries)
    }
}

#[derive(Default)]
struct Walk {
    /// The newest first, and among those of one second the known ones.
    ahead: BinaryHeap<(i64, bool, ObjectId)>,
    is_known: HashMap<ObjectId, bool>,
    /// Those ahead that are not known so far.
    waiting: HashSet<ObjectId>,
}

impl Walk {
    /// A commit that turns out to be known is visited again, so that its parents learn it too.
    fn reach(&mut self, graph: &mut CommitGraph, id: ObjectId, is_known: bool) {
        let Some(commit) = graph.commit(id) else { return };
        if self.is_known.get(&commit.id).is_some_and(|was_known| *was_known || !is_known) {
            return;
        }
        self.is_known.insert(commit.id, is_known);
        self.ahead.push((commit.time, is_known, commit.id));
        if is_known {
            self.waiting.remove(&commit.id);
        } else {
            self.waiting.insert(commit.id);
        }
    }
}
