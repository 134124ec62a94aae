//! The commits that a run's calls made, and that some ref still leads to.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use gix_hash::ObjectId;

use super::{
    lines::LineTally,
    trail::{Trail, id_in, own_repository},
};
use crate::{
    history::{
        error::Result,
        model::{
            change::Change,
            git::{GitFolder, GitRole, ItemDiff},
        },
        run::{
            FileContent, FileDiff,
            range::{Attribution, ChangeRange},
        },
        session::{History, Session},
        store::{Store, unless_damaged},
    },
    tree::{Diff, Entry, Hash, RelPath},
    workspace::git::{Commit, CommitGraph, ObjectReader, TreeEntry},
};

const MAX_COMMITS: usize = 1000;

/// How many dropped files are compared with the commits.
const MAX_DROPPED_FILES: usize = 500;

/// For clocks that differ, and for a job, whose start is not on record.
const SLACK_SECONDS: i64 = 300;

#[derive(Debug, Clone)]
pub struct RunCommit {
    pub id: ObjectId,
    pub parents: Vec<ObjectId>,
    pub message: String,
    /// The full name of a ref that leads to it: the checked-out branch, if that does.
    pub branch: RelPath,
    pub is_checked_out: bool,
    /// Whether a remote-tracking ref leads to it.
    pub is_pushed: bool,
    /// Whether `commit` would take its place: it is unpushed and the calls' own, and so is all after it.
    pub is_replaceable: bool,
    /// None for a merge.
    pub files: Vec<CommitFile>,
    /// The files in which it holds something that has been taken back since.
    pub dropped: Vec<RelPath>,
    folder: GitFolder,
}

#[derive(Debug, Clone)]
pub struct CommitFile {
    /// From the workspace's root if it `is_in_workspace`, and else from the repository's.
    pub path: RelPath,
    pub is_in_workspace: bool,
    /// Before and after.
    pub entries: [Option<TreeEntry>; 2],
}

pub(super) struct MadeCommit {
    pub commit: Rc<Commit>,
    /// Its change's position in the range.
    pub at: usize,
    /// False for a merge, and for somebody else's commit that a call amended, rebased or picked.
    pub is_own: bool,
}

pub fn short_id(id: ObjectId) -> String {
    id.to_hex_with_len(7).to_string()
}

impl RunCommit {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    /// The path of its git folder, unless that is the workspace's own.
    pub fn nested_repository(&self) -> Option<&RelPath> {
        self.folder.inside().filter(|path| path.bytes() != b".git")
    }
}

impl CommitFile {
    /// Its sizes are 0, and its contents stand for git's ids.
    pub fn as_diff(&self) -> FileDiff {
        let entry = |TreeEntry { mode, id }: TreeEntry| {
            let mode = if mode == TreeEntry::PROGRAM { 0o755 } else { 0o644 };
            Entry::File { mode, mtime: (0, 0), size: 0, content: Ok(Hash::of(id.as_slice())) }
        };
        let [before, after] = self.entries.map(|side| side.map(entry));
        FileDiff::new(Diff { path: self.path.clone(), before, after }, None)
    }
}

impl History {
    /// The content of each of `files` of `commit`, before and after, as git has it. The store is not locked meanwhile.
    pub fn read_commit_files<'a>(
        &self,
        commit: &RunCommit,
        files: &'a [CommitFile],
        max_file_bytes: u64,
    ) -> Result<impl Iterator<Item = (FileDiff, [FileContent; 2])> + use<'a>> {
        let open = |session: &mut Session| Ok(session.copy.open_git_folder(&commit.folder).ok().flatten());
        let reader = self.wait_for_session(&mut Vec::new(), open)?.and_then(|dir| ObjectReader::open(&dir));
        let mut graph = reader.map(CommitGraph::new);
        let mut read = move |entry: Option<TreeEntry>| match entry {
            None => FileContent::None,
            Some(TreeEntry { mode: TreeEntry::SUBMODULE, id }) => {
                FileContent::Bytes(format!("Subproject commit {id}\n").into_bytes())
            }
            Some(entry) => match graph.as_mut().and_then(|graph| graph.blob(entry.id)) {
                Some(bytes) if bytes.len() as u64 <= max_file_bytes => FileContent::Bytes(bytes),
                _ => FileContent::TooLarge,
            },
        };
        Ok(files.iter().map(move |file| (file.as_diff(), file.entries.map(&mut read))))
    }
}

/// Oldest first, for each repository.
pub fn run_commits(session: &mut Session, trails: &mut [Trail], range: &ChangeRange) -> Result<Vec<RunCommit>> {
    let (mut all, own_folder) = (Vec::new(), own_repository(session).map(|(folder, _)| folder));
    for trail in trails {
        let mut made = made_by_calls(trail, range);
        if made.is_empty() {
            continue;
        }
        let holders = holders(trail);
        made.retain(|each| holders.contains_key(&each.commit.id));
        made.drain(..made.len().saturating_sub(MAX_COMMITS));
        let mut commits: Vec<_> = made.iter().map(|it| describe(trail, &it.commit, &holders[&it.commit.id])).collect();
        let mut next = if own_folder.as_ref() == Some(&trail.folder) { trail.checkout.commit } else { None };
        while let Some(at) = made.iter().rposition(|each| Some(each.commit.id) == next) {
            // A detached HEAD cannot be without a commit.
            let has_base = !commits[at].parents.is_empty() || trail.checkout.branch.is_some();
            commits[at].is_replaceable = made[at].is_own && !commits[at].is_pushed && has_base;
            next = if commits[at].is_replaceable { commits[at].parents.first().copied() } else { None };
        }
        note_dropped(session.store, &mut trail.graph, range, &made, &mut commits)?;
        all.append(&mut commits);
    }
    Ok(all)
}

/// Oldest first, also those that have been given up since.
pub(super) fn made_by_calls(trail: &mut Trail, range: &ChangeRange) -> Vec<MadeCommit> {
    let (mut made, mut own) = (Vec::new(), HashSet::new());
    let run_start = range.of(Attribution::Call).map(started).min().unwrap_or_default();
    for position in 0..trail.steps.len() {
        let step = &trail.steps[position];
        let (change, whose) = &range.0[step.at];
        if *whose != Attribution::Call || change.origin.is_revert() || step.moves.is_empty() {
            continue;
        }
        let mut known = trail.known_before(position);
        let new_value = |item: &ItemDiff| id_in(item.after.as_ref()?);
        let shared: Vec<_> = step.moves.iter().filter(|item| is_remote(&item.path)).filter_map(new_value).collect();
        for item in step.moves.iter().filter(|item| is_branch(&item.path) || GitRole::of(&item.path) == GitRole::Head) {
            let Some(tip) = new_value(item) else { continue };
            let mut new = trail.graph.between(tip, &known);
            if !shared.is_empty() {
                // What a remote has too was either fetched, or made and pushed by this very call.
                let unshared = ids(&trail.graph.between(tip, &known.iter().chain(&shared).copied().collect()));
                new.retain(|commit| unshared.contains(&commit.id) || commit.time >= started(change) - 1);
            }
            let old_tip = item.before.as_ref().and_then(id_in);
            let given_up = old_tip.map(|old| trail.graph.between(old, &HashSet::from([tip]))).unwrap_or_default();
            let rewritten: HashSet<_> =
                given_up.iter().filter(|it| !own.contains(&it.id)).map(|it| &it.author).collect();
            for commit in new.into_iter().rev() {
                let is_own = commit.parents.len() <= 1
                    && commit.author_time >= run_start - SLACK_SECONDS
                    && !rewritten.contains(&commit.author);
                if is_own {
                    own.insert(commit.id);
                }
                made.push(MadeCommit { commit, at: step.at, is_own });
            }
            known.insert(tip);
        }
    }
    made
}

/// In seconds since 1970.
fn started(change: &Change) -> i64 {
    change.time.seconds().saturating_sub_unsigned(change.duration_ms.div_ceil(1000))
}

fn is_branch(path: &RelPath) -> bool {
    path.bytes().starts_with(b"refs/heads/")
}

fn is_remote(path: &RelPath) -> bool {
    path.bytes().starts_with(b"refs/remotes/")
}

fn ids(commits: &[Rc<Commit>]) -> HashSet<ObjectId> {
    commits.iter().map(|commit| commit.id).collect()
}

struct Holder {
    name: RelPath,
    is_checked_out: bool,
    is_pushed: bool,
}

/// For each commit that is new in the range, the first ref that leads to it now.
fn holders(trail: &mut Trail) -> HashMap<ObjectId, Holder> {
    let moved = trail.steps.iter().flat_map(|step| &step.moves).map(|item| &item.path);
    let mut tips: Vec<_> = moved.filter_map(|name| Some((name.clone(), id_in(trail.refs.get(name)?)?))).collect();
    tips.retain(|(name, _)| name.bytes() != b"refs/stash");
    tips.sort_by_cached_key(|(name, _)| (!is_branch(name), name.clone()));
    tips.dedup();
    let head = trail.checkout.branch.clone().unwrap_or_else(|| RelPath::default().join(b"HEAD"));
    let checked_out = trail.checkout.commit.map(|commit| (head, commit));
    let remotes = trail.refs.iter().filter(|(name, _)| is_remote(name)).filter_map(|(_, file)| id_in(file));
    let (mut known, mut holders) = (trail.first_values.clone(), HashMap::new());
    let shared = remotes.chain(known.iter().copied()).collect();
    for (name, tip) in checked_out.iter().chain(&tips) {
        let (unpushed, is_checked_out) =
            (ids(&trail.graph.between(*tip, &shared)), Some(*tip) == trail.checkout.commit);
        for commit in trail.graph.between(*tip, &known) {
            let is_pushed = !unpushed.contains(&commit.id);
            holders.insert(commit.id, Holder { name: name.clone(), is_checked_out, is_pushed });
        }
        known.insert(*tip);
    }
    holders
}

pub(super) fn files_of(trail: &mut Trail, commit: &Commit) -> Vec<CommitFile> {
    if commit.parents.len() > 1 {
        return Vec::new();
    }
    let changes = trail.graph.changes(commit.parents.first().copied(), commit.id).into_iter();
    let files = changes.map(|change| {
        let own = trail.in_workspace(&change.path);
        let is_in_workspace = own.is_some();
        let path = own.unwrap_or_else(|| RelPath::default().join(&change.path));
        CommitFile { path, is_in_workspace, entries: [change.before, change.after] }
    });
    files.collect()
}

fn describe(trail: &mut Trail, commit: &Commit, holder: &Holder) -> RunCommit {
    RunCommit {
        id: commit.id,
        parents: commit.parents.clone(),
        message: commit.message.clone(),
        branch: holder.name.clone(),
        is_checked_out: holder.is_checked_out,
        is_pushed: holder.is_pushed,
        is_replaceable: false,
        files: files_of(trail, commit),
        dropped: Vec::new(),
        folder: trail.folder.clone(),
    }
}

/// A commit holds what was dropped if later reverts, all in all, did the opposite of it to some line or to the file.
fn note_dropped(
    store: &mut Store,
    graph: &mut CommitGraph,
    range: &ChangeRange,
    made: &[MadeCommit],
    commits: &mut [RunCommit],
) -> Result<()> {
    let mut reverted = BTreeMap::<_, Vec<_>>::new();
    for (at, (change, _)) in range.0.iter().enumerate().filter(|(_, (change, _))| change.origin.is_revert()) {
        for diff in unless_damaged(store.diffs(change))?.unwrap_or_default() {
            reverted.entry(diff.path.clone()).or_default().push((at, diff));
        }
    }
    for (made, commit) in made.iter().zip(commits) {
        let files = commit.files.iter().filter(|file| file.is_in_workspace);
        for (file, diffs) in files.filter_map(|it| Some((it, reverted.get(&it.path)?))).take(MAX_DROPPED_FILES) {
            let mut dropped = LineTally::default();
            for (_, diff) in diffs.iter().filter(|(at, _)| *at > made.at) {
                dropped.add_diff(&mut store.objects, diff, 1)?;
            }
            let held = LineTally::of_commit(graph, file.entries);
            if dropped.beside(&held).chain([(dropped.file, held.file)]).any(|(one, other)| one * other < 0) {
                commit.dropped.push(file.path.clone());
            }
        }
    }
    Ok(())
}
