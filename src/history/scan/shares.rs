//! Dealing out what a scan found among the commands whose logs claim it. What is left, nobody claims.

use std::{cell::OnceCell, collections::HashMap};

use crate::{
    history::model::{
        change::ChangeSet,
        git::{Checkout, GitFile, GitFolder, GitRole, ItemDiff, Lifecycle, RepositoryDiff, split_worktree},
        index::Index,
        moves::Move,
    },
    tree::{Diff, Entry, RelPath, UntrackedReason, differ},
    writers::{
        Claims, Trace,
        log::{Place, Root, Seal},
    },
};

/// Who made one difference. A number is the position of a command's claims.
#[derive(Debug, Clone)]
enum Share<T> {
    Command(usize),
    /// The command left it so, and somebody else went on from there.
    Both(usize, T),
    Unclaimed,
}

/// A share for each of `commands`, and the rest, which is to be recorded after them.
pub fn share_out(set: ChangeSet, commands: &[&Claims], index: &Index) -> (Vec<ChangeSet>, ChangeSet) {
    let mut shares: Vec<ChangeSet> = commands.iter().map(|_| ChangeSet::default()).collect();
    if commands.iter().all(|claims| claims.is_empty()) {
        return (shares, set);
    }
    let mut rest = ChangeSet::default();
    let verdicts = FileJudge { commands, index, diffs: &set.diffs, by_inode: OnceCell::new() }.judge_all();
    for (diff, share) in set.diffs.into_iter().zip(verdicts) {
        match share {
            Share::Command(at) => shares[at].diffs.push(diff),
            Share::Both(at, left) => {
                let first = Diff { after: left.clone(), ..diff.clone() };
                shares[at].diffs.extend(Some(first).filter(Diff::is_change));
                rest.diffs.push(Diff { before: left, ..diff });
            }
            Share::Unclaimed => rest.diffs.push(diff),
        }
    }
    for each in set.moves {
        let Move { from, to } = &each;
        match (toucher(commands, &in_workspace(from)), toucher(commands, &in_workspace(to))) {
            (Some(one), Some(other)) if one == other => shares[one].moves.push(each),
            (_, None) => rest.moves.push(each),
            // Its ends have different authors, and the diffs are right without it.
            _ => {}
        }
    }
    for diff in set.git.repositories {
        share_out_repository(diff, commands, &mut shares, &mut rest);
    }
    shares.iter_mut().for_each(|share| share.diffs.sort_by(|one, other| one.path.cmp(&other.path)));
    (shares, rest)
}

fn in_workspace(path: &RelPath) -> Place {
    Place { root: Root::Workspace, path: path.clone() }
}

/// The first command that has done something to `place` itself.
fn toucher(commands: &[&Claims], place: &Place) -> Option<usize> {
    commands.iter().position(|claims| claims.trace(place) != Trace::Untouched)
}

struct FileJudge<'a> {
    commands: &'a [&'a Claims],
    /// It has the present.
    index: &'a Index,
    diffs: &'a [Diff],
    by_inode: OnceCell<HashMap<u64, (usize, Option<Seal>)>>,
}

impl FileJudge<'_> {
    fn judge_all(&self) -> Vec<Share<Option<Entry>>> {
        // A folder that has gained a marker takes all that it held out of sight, as one step.
        let mut hidden: Option<(&RelPath, Option<usize>)> = None;
        let mut shares = Vec::with_capacity(self.diffs.len());
        for diff in self.diffs {
            let path = &diff.path;
            if diff.after != Some(Entry::Skipped(UntrackedReason::Rebuildable)) {
                shares.push(self.judge(diff));
                continue;
            }
            let (_, owner) = match hidden {
                Some((top, owner)) if path.is_within(top) => (top, owner),
                _ => *hidden.insert((path, self.commands.iter().position(|it| it.reaches(&in_workspace(path))))),
            };
            shares.push(owner.map_or(Share::Unclaimed, Share::Command));
        }
        shares
    }

    fn judge(&self, diff: &Diff) -> Share<Option<Entry>> {
        let (place, present) = (in_workspace(&diff.path), self.index.get(&diff.path));
        let (inode, now) = (present.map(|entry| entry.id.inode()), present.map(|entry| &entry.state));
        let (mut open, mut overtaken) = (None, None);
        for (at, claims) in self.commands.iter().enumerate() {
            match claims.trace(&place) {
                Trace::Left { seal, .. } if is_as_sealed(now, seal) => return Share::Command(at),
                Trace::Left { seal, has_changed: true } if !is_as_sealed(diff.before.as_ref(), seal) => {
                    overtaken = Some(Share::Both(at, seal.map(|seal| entry_of(seal, diff))));
                }
                Trace::MovedFrom { source, seen_folder: Some(folder) } if self.is_move_on_record(&source, &folder) => {}
                Trace::MovedFrom { source, .. } => match self.before_at(&source) {
                    Some(moved) if differ(moved.as_ref(), now) => overtaken = Some(Share::Both(at, moved)),
                    _ => return Share::Command(at),
                },
                // Another inode means that somebody has saved a new file in its place.
                Trace::Open(opened) if opened.is_none() || inode.is_none() || opened == inode => open = Some(at),
                _ => {}
            }
        }
        match (open, overtaken) {
            (Some(at), _) => Share::Command(at),
            (None, Some(share)) => share,
            (None, None) => self.writer_of_other_name(diff, inode).map_or(Share::Unclaimed, Share::Command),
        }
    }

    fn diff_at(&self, path: &RelPath) -> Option<&Diff> {
        self.diffs.binary_search_by(|diff| diff.path.cmp(path)).ok().map(|at| &self.diffs[at])
    }

    /// Whether an earlier scan has seen `source` go and `folder` arrive. What has changed there since is another's work.
    fn is_move_on_record(&self, source: &Place, folder: &Place) -> bool {
        let is_covered = source.root == Root::Workspace && self.index.skipped_at_or_above(&source.path).is_none();
        let arrives_now = self.diff_at(&folder.path).is_some_and(|diff| diff.before.is_none());
        is_covered && !arrives_now && self.diff_at(&source.path).is_none()
    }

    /// What was at `source` before this scan. `None` if history did not know.
    fn before_at(&self, source: &Place) -> Option<Option<Entry>> {
        if source.root != Root::Workspace {
            return None;
        }
        match self.diff_at(&source.path) {
            Some(diff) => Some(diff.before.clone()),
            None if self.index.get(&source.path).is_some() => Some(self.index.state(&source.path).cloned()),
            // Its folder has been recorded as gone, with all that history knew in it.
            None if source.path.parent().is_some_and(|folder| self.was_listed(&folder)) => Some(None),
            None => None,
        }
    }

    fn was_listed(&self, folder: &RelPath) -> bool {
        self.diff_at(folder).is_some_and(|diff| matches!(diff.before, Some(Entry::Folder { unlisted: None, .. })))
    }

    /// The command that wrote this file through a hard link, or in another spelling of its name.
    fn writer_of_other_name(&self, diff: &Diff, inode: Option<u64>) -> Option<usize> {
        if diff.before.is_none() || !matches!(diff.after, Some(Entry::File { .. })) {
            return None;
        }
        let by_inode = self.by_inode.get_or_init(|| {
            let all = self.commands.iter().enumerate();
            all.flat_map(|(at, claims)| claims.files().map(move |(inode, seal)| (inode, (at, seal)))).collect()
        });
        let (at, seal) = by_inode.get(&inode?)?;
        if seal.is_none() || is_as_sealed(diff.after.as_ref(), *seal) { Some(*at) } else { None }
    }
}

/// Whether `entry` is what a command left.
fn is_as_sealed(entry: Option<&Entry>, seal: Option<Seal>) -> bool {
    let (Some(entry), Some(seal)) = (entry, seal) else { return entry.is_none() && seal.is_none() };
    match entry {
        Entry::File { mode, .. } => *mode == seal.mode && entry.size_and_time() == seal.content,
        Entry::Link { mtime, .. } => seal.content.is_some_and(|(_, sealed)| sealed == *mtime),
        Entry::Folder { mode, .. } => *mode == seal.mode && seal.content.is_none(),
        Entry::Skipped(_) => true,
    }
}

/// What a command left, as far as its seal and the two ends of `diff` tell.
fn entry_of(seal: Seal, diff: &Diff) -> Entry {
    let Some((size, mtime)) = seal.content else {
        return Entry::Folder { mode: seal.mode, mtime: (0, 0), unlisted: None };
    };
    match diff.states().find(|state| state.size_and_time() == seal.content) {
        Some(same) => same.clone().with_mode(seal.mode),
        None => Entry::File { mode: seal.mode, mtime, size, content: Err(UntrackedReason::Overtaken) },
    }
}

fn share_out_repository(diff: RepositoryDiff, commands: &[&Claims], shares: &mut [ChangeSet], rest: &mut ChangeSet) {
    let place = |path: &RelPath| diff.folder.place_of(path);
    if diff.lifecycle != Lifecycle::Stayed {
        let owner = toucher(commands, &place(&RelPath::default()));
        return owner.map_or(rest, |at| &mut shares[at]).git.repositories.push(diff);
    }
    let unclaimed = commands.len();
    let empty = RepositoryDiff::new(diff.id, diff.folder.clone(), diff.serial, Lifecycle::Stayed);
    let mut parts = vec![empty; unclaimed + 1];
    for item in &diff.items {
        match judge_item(commands, &diff.folder, item) {
            Share::Command(at) => parts[at].items.push(item.clone()),
            Share::Both(at, ()) => {
                // The person has built on it, so it stays. This has the command's undo name it.
                let (path, before) = (diff.folder.shown_path(&item.path), Entry::Skipped(UntrackedReason::Overtaken));
                shares[at].diffs.push(Diff { path, before: Some(before), after: None });
                parts[unclaimed].items.push(item.clone());
            }
            Share::Unclaimed => parts[unclaimed].items.push(item.clone()),
        }
    }
    for (path, file) in &diff.vanished {
        parts[toucher(commands, &place(path)).unwrap_or(unclaimed)].vanished.insert(path.clone(), file.clone());
    }
    if diff.has_lost_objects {
        let folders = [&b"objects"[..], b"lfs/objects"].map(|name| place(&RelPath::default().join(name)));
        let owner = commands.iter().position(|claims| folders.iter().any(|folder| claims.reaches(folder)));
        parts[owner.unwrap_or(unclaimed)].has_lost_objects = true;
    }
    for (at, mut part) in parts.into_iter().enumerate() {
        if part.items.is_empty() && !part.has_lost_objects {
            continue;
        }
        // An undo leaves a work tree alone that is not as its change found or left it.
        let is_anothers = |checkout: &Checkout| {
            diff.items.iter().any(|item| leads_to(item, checkout) && part.items.iter().all(|own| own.path != item.path))
        };
        part.checkouts = diff.checkouts.iter().filter(|checkout| !is_anothers(checkout)).cloned().collect();
        shares.get_mut(at).unwrap_or(rest).git.repositories.push(part);
    }
}

fn judge_item(commands: &[&Claims], folder: &GitFolder, item: &ItemDiff) -> Share<()> {
    let is_as_left = |file: Option<&GitFile>, seal: Option<Seal>| match (file.filter(|file| file.is_on_disk()), seal) {
        (Some(file), Some(seal)) => seal.content == Some((file.size, file.mtime)),
        (file, seal) => file.is_none() && seal.is_none(),
    };
    let (place, mut overtaken) = (folder.place_of(&item.path), Share::Unclaimed);
    for (at, claims) in commands.iter().enumerate() {
        match claims.trace(&place) {
            Trace::Untouched => {}
            Trace::Open(_) | Trace::MovedFrom { .. } => return Share::Command(at),
            Trace::Left { seal, .. } if is_as_left(item.after.as_ref(), seal) => return Share::Command(at),
            Trace::Left { seal, has_changed: true } if !is_as_left(item.before.as_ref(), seal) => {
                overtaken = Share::Both(at, ());
            }
            Trace::Left { .. } => {}
        }
    }
    // A ref with no file of its own has changed with `packed-refs`.
    if GitRole::of(&item.path) == GitRole::Ref
        && !item.after.as_ref().is_some_and(GitFile::is_on_disk)
        && let Some(at) = toucher(commands, &folder.place_of(&RelPath::default().join(b"packed-refs")))
    {
        return Share::Command(at);
    }
    overtaken
}

/// Whether it is the new value of `item` that gives a work tree this checkout.
fn leads_to(item: &ItemDiff, checkout: &Checkout) -> bool {
    let Some(value) = item.after.as_ref().and_then(GitFile::ref_value) else { return false };
    let is_its_head = GitRole::of(&item.path) == GitRole::Head && split_worktree(&item.path).0 == checkout.worktree;
    match value.strip_prefix(b"ref: ") {
        Some(branch) => is_its_head && checkout.branch.as_ref().is_some_and(|own| own.bytes() == branch),
        None => {
            let names_it = checkout.branch.as_ref().map_or(is_its_head, |branch| *branch == item.path);
            names_it && checkout.commit.as_deref() == Some(value)
        }
    }
}
