//! What goes into the commit. For each file, that is the base's version with what turns the file without the calls
//! into the file as it is. The person's own lines are on both sides of that, and so stay out.

use std::collections::{BTreeMap, HashMap};

use bstr::ByteSlice;
use gix_hash::ObjectId;

use super::{
    CommitRequest,
    branch::Head,
    error::{CommitError, Result},
    exclusions::{Exclusions, LeftOut},
    objects::{Entries, Objects},
};
use crate::{
    history::{CommitBasis, DiffSubject, FileContent, FileDiff, HeadMove, History, PathSample},
    tree::{Entry, RelPath, read_file, stat_at},
    workspace::{Workspace, git::TreeEntry},
};

/// Of the earlier version of a file, which is held in memory.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// Of a new file in which the person has written too.
const MAX_SHARED_BYTES: u64 = 16 << 20;

pub struct Plan {
    /// Where the commit differs from its base.
    pub entries: Entries,
    /// The same, as paths in the workspace.
    pub paths: Vec<RelPath>,
    pub left_out: Vec<(RelPath, LeftOut)>,
}

struct Planner<'a, 'g> {
    history: &'a History,
    objects: &'a mut Objects<'g>,
    head: &'a Head,
    /// What git's own moves did to the files, as pairs of commits. The base has all that, so it is no work of the calls.
    shifts: Vec<[Option<ObjectId>; 2]>,
    entries: Entries,
    entangled: PathSample,
    uncopied: PathSample,
}

impl Plan {
    pub fn make(request: &CommitRequest, basis: &CommitBasis, head: &Head, objects: &mut Objects) -> Result<Self> {
        if matches!(&basis.report.subject, DiffSubject::Run(info) if info.is_incomplete) {
            return Err(CommitError::Incomplete);
        }
        let (history, git) = (request.history, objects.git);
        let (shifts, entangled, uncopied) = (shifts(&basis.head_moves, head, objects)?, <_>::default(), <_>::default());
        let mut planner = Planner { history, objects, head, shifts, entries: Entries::new(), entangled, uncopied };
        let (mut exclusions, mut left_out, mut files) =
            (Exclusions::new(history.workspace(), request.secrets), Vec::new(), Vec::new());
        for file in basis.report.files.iter().chain(&basis.unchanged) {
            let path = git.path_of(&file.path);
            let (in_base, in_head) =
                (planner.objects.entry(head.base, &path)?, planner.objects.entry(head.commit, &path)?);
            let is_submodule = in_base.into_iter().chain(in_head).any(|entry| entry.mode == TreeEntry::SUBMODULE);
            if let Some(old) = &file.moved_from {
                planner.entries.entry(git.path_of(old)).or_insert(None);
            }
            if is_submodule {
                planner.entries.insert(path, in_head);
            } else if basis.untracked.contains(&file.path) && in_base.is_some() {
                planner.entries.insert(path, None);
            } else if !file.states().any(is_content) && !file.is_only_moved() {
                // Git has no folders.
            } else if let Some(why) = exclusions.of(&file.path, in_base.or(in_head).is_some()) {
                left_out.push((file.path.clone(), why));
            } else {
                files.push(file);
            }
        }
        for path in &basis.untracked {
            planner.entries.entry(git.path_of(path)).or_insert(None);
        }
        for path in basis.unseen.iter().map(|path| git.path_of(path)) {
            let as_committed = planner.objects.entry(head.commit, &path)?;
            planner.entries.insert(path, as_committed);
        }
        planner.plan_files(&files)?;
        left_out.sort_by_key(|(_, why)| *why);
        planner.finish(left_out)
    }
}

/// A switch, a pull or a commit that stays changes the files and the base alike. The commits that are replaced count
/// as the base, so the person's switch to one of them has brought lines of the calls.
fn shifts(moves: &[HeadMove], head: &Head, objects: &Objects) -> Result<Vec<[Option<ObjectId>; 2]>> {
    let is_replaced = |commit: Option<ObjectId>| commit.is_some_and(|id| head.replaced.contains(&id));
    let mut shifts = Vec::new();
    for &HeadMove { from, to, is_by_calls } in moves {
        let [start, end] = [from, to].map(|commit| if is_replaced(commit) { head.base } else { commit });
        if is_by_calls && start != end && objects.is_ancestor(end, head.base)? {
            shifts.push([start, end]);
        } else if !is_by_calls && is_replaced(to) && !is_replaced(from) {
            shifts.push([to, head.base]);
        }
    }
    Ok(shifts)
}

impl Planner<'_, '_> {
    fn plan_files(&mut self, files: &[&FileDiff]) -> Result<()> {
        let (git, mut open, mut on_disk) = (self.objects.git, Vec::new(), Entries::new());
        for &file in files {
            let (path, in_base) = (git.path_of(&file.path), self.entry_of(self.head.base, file)?);
            let is_there = file.after.as_ref().is_some_and(is_content);
            if file.overlaps {
                self.plan_shared_file(file, in_base)?;
            } else if file.is_only_moved() && self.shifts_of(file)?.is_empty() {
                self.entries.insert(path, in_base);
            } else if !is_there && !file.is_only_moved() {
                self.entries.entry(path).or_insert(None);
            } else {
                if is_there {
                    on_disk.insert(path, in_base);
                }
                open.push(file);
            }
        }
        let present = self.objects.add_files(&on_disk)?;
        open.iter().try_for_each(|file| check_unchanged(self.history.workspace(), file))?;
        let (edited, new): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|file| file.before.as_ref().is_some_and(is_content));
        for file in new {
            let path = git.path_of(&file.path);
            let now = present.get(&path).copied();
            if now.is_some() {
                self.entries.insert(path, now);
            } else {
                self.plan_merge(file, None, None)?;
            }
        }
        for read in self.history.read_files(edited, MAX_FILE_BYTES) {
            let (file, [before, _]) = read?;
            self.plan_edited_file(file, before, &present)?;
        }
        Ok(())
    }

    fn plan_edited_file(
        &mut self,
        file: &FileDiff,
        before: FileContent,
        present: &HashMap<Vec<u8>, TreeEntry>,
    ) -> Result<()> {
        let now = present.get(&self.objects.git.path_of(&file.path)).copied();
        let without_calls =
            if file.is_only_moved() { now } else { self.add_version(file, file.before.as_ref(), before)? };
        match without_calls {
            Some(entry) => self.plan_merge(file, Some(entry), now)?,
            None => self.uncopied.add(&file.path),
        }
        Ok(())
    }

    fn plan_merge(&mut self, file: &FileDiff, without_calls: Option<TreeEntry>, now: Option<TreeEntry>) -> Result<()> {
        let mut shifted = without_calls;
        for [from, to] in self.shifts_of(file)? {
            let merged = self.objects.merge([from, shifted, to])?;
            if !merged.is_clean {
                shifted = without_calls;
                break;
            }
            shifted = merged.entry;
        }
        let in_base = self.entry_of(self.head.base, file)?;
        let merged = self.objects.merge([shifted, now, in_base])?;
        if !merged.is_clean {
            self.entangled.add(&file.path);
        }
        self.entries.insert(self.objects.git.path_of(&file.path), merged.entry);
        Ok(())
    }

    /// History cannot take the calls out of it. But if they made it, and the person has only added lines, those can stay out.
    fn plan_shared_file(&mut self, file: &FileDiff, in_base: Option<TreeEntry>) -> Result<()> {
        if file.before.is_none()
            && in_base.is_none()
            && let Some((_, [_, FileContent::Bytes(alone)])) =
                self.history.read_files([file], MAX_SHARED_BYTES).next().transpose()?
            && let Ok(folder) = file.path.open_parent(self.history.workspace().root())
            && let Ok((now, _)) = read_file(&folder, file.path.name(), MAX_SHARED_BYTES)
            && has_lines_of(&now, &alone)
        {
            let entry = self.add_version(file, file.after.as_ref(), FileContent::Bytes(alone))?;
            self.entries.insert(self.objects.git.path_of(&file.path), entry);
        } else {
            self.entangled.add(&file.path);
        }
        Ok(())
    }

    /// `None` if history does not have it.
    fn add_version(
        &mut self,
        file: &FileDiff,
        state: Option<&Entry>,
        content: FileContent,
    ) -> Result<Option<TreeEntry>> {
        let likely = self.entry_of(self.head.base, file)?.map(|entry| entry.id);
        Ok(match (state, content) {
            (Some(Entry::Link { target, .. }), _) => {
                Some(TreeEntry { mode: TreeEntry::LINK, id: self.objects.add_bytes(target, None, likely)? })
            }
            (Some(Entry::File { mode, .. }), FileContent::Bytes(bytes)) => {
                let id = self.objects.add_bytes(&bytes, Some(&self.objects.git.path_of(&file.path)), likely)?;
                Some(TreeEntry { mode: if mode & 0o100 == 0 { TreeEntry::FILE } else { TreeEntry::PROGRAM }, id })
            }
            _ => None,
        })
    }

    /// What `commit` has of the file, under its old name or else its new one.
    fn entry_of(&mut self, commit: Option<ObjectId>, file: &FileDiff) -> Result<Option<TreeEntry>> {
        for path in file.moved_from.iter().chain([&file.path]) {
            if let Some(entry) = self.objects.entry(commit, &self.objects.git.path_of(path))? {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// The file before and after each shift that changes it.
    fn shifts_of(&mut self, file: &FileDiff) -> Result<Vec<[Option<TreeEntry>; 2]>> {
        let mut pairs = Vec::new();
        for [from, to] in self.shifts.clone() {
            pairs.push([self.entry_of(from, file)?, self.entry_of(to, file)?]);
        }
        pairs.retain(|[from, to]| from != to);
        Ok(pairs)
    }

    fn finish(self, left_out: Vec<(RelPath, LeftOut)>) -> Result<Plan> {
        if self.entangled.count > 0 {
            return Err(CommitError::Entangled(self.entangled));
        }
        if self.uncopied.count > 0 {
            return Err(CommitError::NoCopy(self.uncopied));
        }
        let mut entries = BTreeMap::new();
        for (path, entry) in self.entries {
            if self.objects.entry(self.head.base, &path)? != entry {
                entries.insert(path, entry);
            }
        }
        let paths = entries.keys().filter_map(|path| self.objects.git.in_workspace(path)).map(RelPath::from).collect();
        Ok(Plan { entries, paths, left_out })
    }
}

fn is_content(entry: &Entry) -> bool {
    matches!(entry, Entry::File { .. } | Entry::Link { .. })
}

/// Whether `text` has each line of `part`, in that order.
fn has_lines_of(text: &[u8], part: &[u8]) -> bool {
    let mut lines = text.lines();
    part.lines().all(|wanted| lines.any(|line| line == wanted))
}

/// Git has read the file from the disk, which must still be as history saw it.
fn check_unchanged(workspace: &Workspace, file: &FileDiff) -> Result<()> {
    let Some(seen) = file.after.as_ref().filter(|entry| is_content(entry)) else { return Ok(()) };
    match stat_at(workspace.root(), &file.path) {
        Ok(Some(stat)) if seen.is_same_as(&stat) => Ok(()),
        _ => Err(CommitError::ChangedMeanwhile(file.path.clone())),
    }
}
