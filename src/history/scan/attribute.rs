//! Deciding whose a change is: a call's, a job's, or the person's.

use std::collections::HashMap;

use super::{Author, shares};
use crate::{
    history::model::{
        change::{ChangeSet, Origin, Uncertainty},
        index::Index,
    },
    tree::{Diff, Entry},
    writers::{Announcement, CallInfo, Claims, KnownWriter, WriterKind},
};

/// How many of the other calls a change names.
const MAX_ALONGSIDE: usize = 8;

/// The changes that `set` is made of, in the order in which they are to be recorded. `index` already has all of it.
pub fn attribute(set: ChangeSet, author: Author, writers: &[KnownWriter], index: &Index) -> Vec<(Origin, ChangeSet)> {
    if let Author::Exactly(cause) = author {
        return vec![(Origin::of(cause), set)];
    }
    let (logged, unlogged): (Vec<_>, Vec<_>) = writers.iter().partition(|writer| writer.claims().is_some());
    let claims: Vec<&Claims> = logged.iter().filter_map(|writer| writer.claims()).collect();
    let (claimed, mut rest) = shares::share_out(set, &claims, index);
    let mut changes: Vec<_> = logged.into_iter().map(origin_of_logged).zip(claimed).collect();
    for killed in unlogged.iter().filter(|writer| !writer.is_live && !writer.announcement.writes.is_empty()) {
        let diffs = take_planned(&mut rest.diffs, &killed.announcement);
        changes.push((Origin::of(killed.cause()), ChangeSet { diffs, ..ChangeSet::default() }));
    }
    changes.push((origin_of_unclaimed(author, &unlogged), rest));
    changes
}

fn origin_of_logged(writer: &KnownWriter) -> Origin {
    // Its log ends in the middle of a write, so a later write to that file cannot be told from it.
    let was_cut_short = !writer.is_live && writer.claims().is_some_and(Claims::has_open_places);
    let uncertainty = if was_cut_short { Some(Uncertainty::Interrupted) } else { None };
    Origin { uncertainty, as_job: writer.job.clone(), ..Origin::of(writer.cause()) }
}

/// It is the person's, unless somebody runs whose writes are not known. A foreground command then has it all, and
/// what changes during a job is set apart.
fn origin_of_unclaimed(author: Author, unlogged: &[&KnownWriter]) -> Origin {
    let jobs = unlogged.iter().rev().filter_map(|writer| writer.job.clone()).collect();
    let calls = || unlogged.iter().filter(|writer| writer.job.is_none() && writer.announcement.writes.is_empty());
    let is_command = |writer: &&&KnownWriter| writer.is_live && writer.announcement.kind != WriterKind::SelfRecording;
    let mut running: Vec<CallInfo> = calls().filter(is_command).map(|writer| writer.cause().clone()).collect();
    let (cause, uncertainty) = match author {
        Author::Command { cause, uncertainty } if unlogged.iter().any(|writer| writer.cause() == cause) => {
            (cause.clone(), uncertainty)
        }
        _ if !running.is_empty() => (running[0].clone(), None),
        _ => match calls().find(|writer| !writer.is_live) {
            Some(killed) => (killed.cause().clone(), Some(Uncertainty::Interrupted)),
            None => return Origin { jobs, ..Origin::default() },
        },
    };
    running.retain(|other| *other != cause);
    running.truncate(MAX_ALONGSIDE);
    Origin { cause: Some(cause), uncertainty, alongside: running, jobs, as_job: None }
}

/// Takes out the diffs that are exactly what `call` was about to write.
fn take_planned(diffs: &mut Vec<Diff>, call: &Announcement) -> Vec<Diff> {
    let planned: HashMap<_, _> = call.writes.iter().map(|(path, content)| (path, *content)).collect();
    let is_planned = |diff: &mut Diff| {
        let content = diff.after.as_ref().and_then(Entry::content);
        content.is_some() && planned.get(&diff.path).copied() == content
    };
    diffs.extract_if(.., is_planned).collect()
}
