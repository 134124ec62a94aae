//! History's part in `commit`: saying what goes into one, and recording it as a change.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    io::Write,
};

use super::{
    commits::{HeadMove, StagedBefore, Trail, own_repository, staged_before},
    error::Result,
    model::change::{COMMIT_TOOL, Change, HOOK_TOOL, Origin},
    run::{
        Authors, FileDiff,
        range::{Attribution, ChangeRange},
    },
    scan,
    selection::PathSelection,
    session::{History, Session},
    show::{DiffReport, net_diff},
    store::unless_damaged,
};
use crate::{
    tree::{Diff, RelPath},
    writers::{
        Announcement, CallInfo, Reader, Writer, WriterKind,
        log::{LogRecord, Place, Root},
    },
};

/// All that history knows of a run and that a commit of it needs.
pub struct CommitBasis {
    pub report: DiffReport,
    /// The further files of the run's checked-out commits. Each is now as it would be without the calls.
    pub unchanged: Vec<FileDiff>,
    /// Those of their files that history does not look at.
    pub unseen: Vec<RelPath>,
    /// The files that calls took out of git's index and left on the disk.
    pub untracked: BTreeSet<RelPath>,
    pub head_moves: Vec<HeadMove>,
    pub staged: BTreeMap<Vec<u8>, StagedBefore>,
    /// The newest change that history holds, and the newest of the run's.
    pub newest_serial: u64,
    pub newest_call: Option<Change>,
    /// Whether the run is all that has not been reviewed.
    pub ends_review: bool,
}

/// While it lives, what changes at the places that a commit writes is that commit's, whoever scans.
pub struct CommitRecording {
    git: Writer,
    hooks: Writer,
}

/// The changes that a commit became.
#[derive(Debug, Default)]
pub struct RecordedCommit {
    pub change_id: Option<String>,
    /// What the hooks of a commit that failed did to its files.
    pub by_hooks: Option<Change>,
}

/// How a commit ended.
#[derive(Debug, Clone, Copy)]
pub enum CommitEnd {
    Failed,
    /// With the serial up to which it accepts the changes.
    Made(Option<u64>),
}

impl History {
    pub fn commit_basis(&self, since: &str, authors: &Authors) -> Result<CommitBasis> {
        self.wait_for_session(&mut Vec::new(), |session| {
            let report = net_diff(session, since, &PathSelection::default(), authors, true)?;
            let now = self.clock.timestamp();
            let (range, info) = ChangeRange::since(session.store, since, now, authors)?;
            let (unreviewed, _) = ChangeRange::since(session.store, "review", now, &Authors::default())?;
            let of_run: HashSet<_> = range.of(Attribution::Call).map(|change| change.serial).collect();
            let mut basis = CommitBasis {
                report,
                unchanged: Vec::new(),
                unseen: Vec::new(),
                untracked: BTreeSet::new(),
                head_moves: Vec::new(),
                staged: BTreeMap::new(),
                newest_serial: info.newest_serial,
                newest_call: range.of(Attribution::Call).next_back().cloned(),
                ends_review: unreviewed.of(Attribution::Call).all(|change| of_run.contains(&change.serial)),
            };
            basis.add_committed_files(session);
            let own = own_repository(session).map(|(folder, _)| folder);
            if let Some(trail) =
                Trail::all(session, &range)?.iter_mut().find(|trail| Some(&trail.folder) == own.as_ref())
            {
                basis.add_moves_in_git(session, trail, &range)?;
            }
            Ok(basis)
        })
    }

    /// Call it before git writes anything. `branches` are the full names of those that may move, and `files` those that
    /// a hook may rewrite.
    pub fn begin_commit(&self, subject: &str, branches: &[&[u8]], files: &[RelPath]) -> Result<CommitRecording> {
        self.wait_for_session(&mut Vec::new(), |session| {
            scan::catch_up(session)?;
            let mut in_git = Vec::new();
            if let Some((folder, worktree)) = own_repository(session) {
                let own = ["HEAD", "index"].map(|name| RelPath::default().join(&worktree).join(name.as_bytes()));
                let shared = branches.iter().map(|name| RelPath::default().join(name));
                in_git.extend(own.into_iter().chain(shared).map(|path| folder.place_of(&path)));
            }
            let files = files.iter().map(|path| Place { root: Root::Workspace, path: path.clone() }).collect();
            let git = claim(session, CallInfo::new(COMMIT_TOOL, subject), in_git)?;
            Ok(CommitRecording { git, hooks: claim(session, CallInfo::new(HOOK_TOOL, subject), files)? })
        })
    }

    pub fn end_commit(
        &self,
        CommitRecording { git, hooks }: CommitRecording,
        end: CommitEnd,
    ) -> Result<RecordedCommit> {
        self.wait_for_session(&mut Vec::new(), |session| {
            scan::to_look(session)?;
            let store = &mut *session.store;
            if let CommitEnd::Made(accepted) = end {
                store.amend(&hooks.cause, |change| change.origin = Origin::default())?;
                let commit = store.recent().iter().rfind(|change| change.origin.is_by(&git.cause)).map(|it| it.serial);
                accepted.map(|through| store.accept_by_commit(through, commit)).transpose()?;
            }
            store.commit()?;
            git.finish(Reader::History);
            hooks.finish(Reader::History);
            let change_of = |writer: &Writer| store.recent().iter().rfind(|change| change.origin.is_by(&writer.cause));
            Ok(RecordedCommit {
                change_id: change_of(&git).map(|it| it.id.clone()),
                by_hooks: change_of(&hooks).cloned(),
            })
        })
    }
}

/// Announces a writer whose log says that it has `places` open.
fn claim(session: &Session, cause: CallInfo, places: Vec<Place>) -> Result<Writer> {
    let (writer, mut records) = (session.writers.announce(Announcement::new(cause, WriterKind::Logged)), Vec::new());
    places.into_iter().try_for_each(|place| LogRecord::Begun { place, found: None }.encode(&mut records))?;
    writer.log().map(|mut log| log.write_all(&records)).transpose()?;
    Ok(writer)
}

impl CommitBasis {
    fn add_committed_files(&mut self, session: &Session) {
        let DiffReport { files, commits, .. } = &self.report;
        let mut listed: HashSet<_> = files.iter().flat_map(|it| it.moved_from.iter().chain([&it.path])).collect();
        let commits = commits.iter().filter(|commit| commit.is_checked_out && commit.nested_repository().is_none());
        for path in commits.flat_map(|commit| &commit.files).filter(|file| file.is_in_workspace).map(|file| &file.path)
        {
            if !listed.insert(path) {
                continue;
            }
            let index = &session.store.index;
            if index.skipped_at_or_above(path).is_some() {
                self.unseen.push(path.clone());
            } else {
                let (before, after) = (index.state(path).cloned(), index.state(path).cloned());
                self.unchanged.push(FileDiff::new(Diff { path: path.clone(), before, after }, None));
            }
        }
    }

    fn add_moves_in_git(&mut self, session: &mut Session, trail: &mut Trail, range: &ChangeRange) -> Result<()> {
        self.head_moves = trail.head_moves(range);
        self.staged = staged_before(session.store, trail, range)?;
        let is_removed = |staged: &StagedBefore| staged.replaced.is_some_and(|it| it.is_removed && it.entry.is_some());
        let removed = self.staged.iter().filter(|(_, staged)| is_removed(staged));
        self.untracked = removed.filter_map(|(path, _)| trail.in_workspace(path)).collect();
        self.untracked.retain(|path| session.copy.stat(path).is_some());
        for change in range.of(Attribution::Call) {
            if self.untracked.is_empty() {
                break;
            }
            let diffs = unless_damaged(session.store.diffs(change))?.unwrap_or_default();
            diffs.iter().filter(|diff| diff.after.is_none()).for_each(|diff| _ = self.untracked.remove(&diff.path));
        }
        Ok(())
    }
}
