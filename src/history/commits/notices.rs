//! What a command or an undo is told about commits.

use std::collections::BTreeMap;

use super::{
    lines::LineTally,
    made::{CommitFile, files_of, made_by_calls, run_commits, short_id},
    trail::Trail,
};
use crate::{
    history::{
        error::Result,
        model::summary::PathSample,
        notice::Notice,
        run::{
            Authors,
            range::{Attribution, ChangeRange, attribution},
        },
        session::Session,
        store::{Store, unless_damaged},
    },
    tree::{Diff, Entry, Hash, RelPath},
    workspace::git::CommitGraph,
    writers::CallInfo,
};

/// A call waits for this.
const MAX_COMMITS: usize = 5;
const MAX_FILES: usize = 2000;
const MAX_EARLIER_CHANGES: usize = 2000;

/// A notice for each commit that still holds some of what an undo has `done`.
pub fn dropped_but_committed(session: &mut Session, done: &[Diff], undo: &CallInfo) -> Result<Vec<Notice>> {
    let (range, _) = ChangeRange::since(session.store, "review", session.copy.clock.timestamp(), &Authors::default())?;
    if done.is_empty() || range.of(Attribution::Call).all(|change| change.git.is_none()) {
        return Ok(Vec::new());
    }
    let (mut trails, mut notices) = (Trail::all(session, &range)?, Vec::new());
    for mut commit in run_commits(session, &mut trails, &range)? {
        commit.dropped.retain(|path| done.binary_search_by(|diff| diff.path.cmp(path)).is_ok());
        if !commit.dropped.is_empty() && notices.len() < MAX_COMMITS {
            let can_be_mended = undo.agent.is_none() && commit.is_checked_out && commit.nested_repository().is_none();
            let (commit, paths) = (short_id(commit.id), PathSample::of(&commit.dropped));
            notices.push(Notice::StillCommitted { commit, paths, can_be_mended });
        }
    }
    Ok(notices)
}

/// A notice for each commit of `call` that takes in what no call did.
pub fn foreign_lines(session: &mut Session, call: &CallInfo) -> Result<Vec<Notice>> {
    let recent = session.store.recent();
    let Some(first) = recent.iter().position(|change| change.git.is_some() && change.origin.is_by(call)) else {
        return Ok(Vec::new());
    };
    let whose = |is_own| if is_own { Attribution::Call } else { Attribution::Other };
    let range = ChangeRange(recent[first..].iter().map(|it| (it.clone(), whose(it.origin.is_by(call)))).collect());
    let mut notices = Vec::new();
    for mut trail in Trail::all(session, &range)? {
        for made in made_by_calls(&mut trail, &range).into_iter().filter(|made| made.is_own).take(MAX_COMMITS) {
            let mut files = files_of(&mut trail, &made.commit);
            files.retain(|file| file.is_in_workspace);
            files.truncate(MAX_FILES);
            let paths = files_with_foreign_lines(session.store, &mut trail.graph, &files)?;
            if !paths.is_empty() {
                notices.push(Notice::ForeignLines { commit: short_id(made.commit.id), paths: PathSample::of(&paths) });
            }
        }
    }
    Ok(notices)
}

/// One file, back to when it was as the commit's parent has it.
struct Past {
    parent: Option<Hash>,
    by_calls: Vec<Diff>,
    is_by_calls_alone: bool,
    is_complete: bool,
}

fn files_with_foreign_lines(store: &mut Store, graph: &mut CommitGraph, files: &[CommitFile]) -> Result<Vec<RelPath>> {
    let mut pasts = BTreeMap::new();
    for file in files.iter().filter(|file| store.index.skipped_at_or_above(&file.path).is_none()) {
        let parent = file.entries[0].map(|entry| Hash::of(&graph.blob(entry.id).unwrap_or_default()));
        pasts.insert(&file.path, Past { parent, by_calls: Vec::new(), is_by_calls_alone: true, is_complete: false });
    }
    let mut open = pasts.len();
    for at in (0..store.changes.len()).rev().take(MAX_EARLIER_CHANGES) {
        if open == 0 {
            break;
        }
        let change = store.changes[at].clone();
        for diff in unless_damaged(store.diffs(&change))?.unwrap_or_default() {
            let Some(past) = pasts.get_mut(&diff.path).filter(|past| !past.is_complete) else { continue };
            past.is_complete = diff.before.as_ref().map(Entry::content) == past.parent.map(Some);
            open -= usize::from(past.is_complete);
            match attribution(&change) {
                Attribution::Other => past.is_by_calls_alone = false,
                _ => past.by_calls.push(diff),
            }
        }
    }
    let mut paths = Vec::new();
    for file in files {
        let Some(past) = pasts.get(&file.path).filter(|it| !(it.is_complete && it.is_by_calls_alone)) else { continue };
        // What sets the present apart from the parent, less what calls did.
        let mut foreign = LineTally::default();
        foreign.add_stored(&mut store.objects, store.index.state(&file.path), 1)?;
        foreign.add_committed(graph, file.entries[0], -1);
        past.by_calls.iter().try_for_each(|diff| foreign.add_diff(&mut store.objects, diff, -1))?;
        let committed = LineTally::of_commit(graph, file.entries);
        if foreign.file * committed.file > 0 || foreign.beside(&committed).any(|(one, other)| one > 0 && other > 0) {
            paths.push(file.path.clone());
        }
    }
    Ok(paths)
}
