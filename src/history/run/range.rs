//! Which changes a run is made of, and whose each one is.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::{
    history::{
        error::{HistoryError, Result},
        model::{
            change::{Change, Uncertainty, UndoState},
            git::GitChange,
        },
        store::Store,
    },
    text::escape::truncate_chars,
    tree::RelPath,
    writers::Undoes,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attribution {
    /// A call made it.
    Call,
    /// A job or a call may have made it, or the person.
    Doubtful,
    /// It stays, whatever is undone.
    Other,
    /// It has been undone without a trace, or is the undo that did that.
    Cancelled,
}

/// Whose changes count.
#[derive(Debug, Clone, Default)]
pub struct Authors {
    /// Only this agent's.
    pub only: Option<String>,
    /// Not these agents'.
    pub except: Vec<String>,
    /// Also those that a job without a write log, or an interrupted call, may have made.
    pub includes_doubtful: bool,
}

impl Authors {
    pub fn include(&self, change: &Change) -> bool {
        let id = change.origin.agent().map(|agent| &agent.id);
        let is_chosen = self.only.is_none() || self.only.as_ref() == id;
        is_chosen && !id.is_some_and(|id| self.except.contains(id))
    }
}

/// The changes from some point up to now, oldest first.
#[derive(Debug)]
pub struct ChangeRange(pub Vec<(Change, Attribution)>);

#[derive(Debug, Clone)]
pub struct RunInfo {
    /// As it was asked for, with an id in full.
    pub since: String,
    /// No later than the run's first call.
    pub start: Timestamp,
    /// How many changes of calls stand in it.
    pub changes: usize,
    /// The newest change that history holds, whoever made it.
    pub newest_serial: u64,
    /// Whether some of its changes were evicted to make room, or are damaged.
    pub is_incomplete: bool,
    /// The calls that history could not record when they ran.
    pub unrecorded: Vec<Change>,
    /// The rebuildable folders that commands have made, rewritten or deleted, without a copy.
    pub rewritten: Vec<RelPath>,
    /// What moved in git while a job ran or after a call was interrupted. It may be the person's.
    pub git_apart: Vec<GitChange>,
}

impl RunInfo {
    /// Whether it starts at the last review, and so is without what has been accepted.
    pub fn is_review(&self) -> bool {
        self.since == "review"
    }
}

impl ChangeRange {
    /// `change` alone counts as a call's.
    pub fn of_change(store: &Store, change: &Change) -> Self {
        let later = Self::from_serial(store, change.serial + 1).0.into_iter().map(|(later, whose)| match whose {
            Attribution::Cancelled => (later, whose),
            _ => (later, Attribution::Other),
        });
        Self(std::iter::once((change.clone(), Attribution::Call)).chain(later).collect())
    }

    fn from_serial(store: &Store, first_serial: u64) -> Self {
        let newest_first = store.timeline().take_while(|(change, _)| change.serial >= first_serial);
        let (mut changes, mut states): (Vec<_>, Vec<_>) =
            newest_first.map(|(change, state)| ((change.clone(), attribution(change)), state)).unzip();
        changes.reverse();
        states.reverse();
        let mut range = Self(changes);
        range.cancel_undos(&states);
        range
    }

    /// `since` is a change, a snapshot, an age or `review`. The changes of other `authors` stay.
    pub fn since(store: &Store, since: &str, now: Timestamp, authors: &Authors) -> Result<(Self, RunInfo)> {
        let (since, first_serial, start) = resolve(store, since.trim(), now)?;
        let mut range = Self::from_serial(store, first_serial);
        let undone = range.undone_authors(authors);
        for ((change, whose), is_chosen) in range.0.iter_mut().zip(undone) {
            match whose {
                Attribution::Call | Attribution::Doubtful if !is_chosen.unwrap_or_else(|| authors.include(change)) => {
                    *whose = Attribution::Other;
                }
                Attribution::Doubtful if authors.includes_doubtful => *whose = Attribution::Call,
                _ => {}
            }
        }
        let unrecorded = range.0.iter().map(|(change, _)| change);
        let doubtful = range.of(Attribution::Doubtful).filter(|change| !is_killed_undo(change));
        let info = RunInfo {
            git_apart: doubtful.flat_map(|change| change.git_summary.moves.clone()).collect(),
            rewritten: store.rewritten_since(first_serial),
            since,
            start,
            changes: range.of(Attribution::Call).count(),
            newest_serial: store.changes.last().map_or(0, |change| change.serial),
            is_incomplete: store.marks.dropped_through >= first_serial.max(1),
            unrecorded: unrecorded
                .filter(|it| it.origin.uncertainty == Some(Uncertainty::Unrecorded))
                .cloned()
                .collect(),
        };
        Ok((range, info))
    }

    /// For each undo of changes in this range, whether any of those is by `authors`. An undo goes with what it undid,
    /// whoever asked for it.
    fn undone_authors(&self, authors: &Authors) -> Vec<Option<bool>> {
        let mut is_chosen = HashMap::new();
        let judge = |(change, _): &(Change, Attribution)| {
            let targets = undoes(change).into_iter().flat_map(|it| std::iter::once(&it.change).chain(&it.others));
            let verdict = targets.filter_map(|id| is_chosen.get(id).copied()).reduce(|one: bool, other| one || other);
            is_chosen.insert(change.id.clone(), verdict.unwrap_or_else(|| authors.include(change)));
            verdict
        };
        self.0.iter().map(judge).collect()
    }

    pub fn of(&self, whose: Attribution) -> impl DoubleEndedIterator<Item = &Change> {
        self.0.iter().filter(move |(_, each)| *each == whose).map(|(change, _)| change)
    }

    /// Those of `whose` that did something in git.
    pub fn with_git(&self, whose: Attribution) -> Vec<Change> {
        self.of(whose).filter(|change| change.git.is_some()).cloned().collect()
    }

    /// An undo is a call, but taking it back must not redo a job's or the person's change. And an undo that directly
    /// follows what it undid cancels out with that, so neither counts.
    fn cancel_undos(&mut self, states: &[UndoState]) {
        let positions: HashMap<String, usize> =
            self.0.iter().enumerate().map(|(at, (change, _))| (change.id.clone(), at)).collect();
        for (at, state) in states.iter().enumerate() {
            let (change, Attribution::Call) = &self.0[at] else { continue };
            let Some(undoes) = undoes(change) else { continue };
            let ids = std::iter::once(&undoes.change).chain(&undoes.others);
            let Some(mut targets) = ids.map(|id| positions.get(id).copied()).collect::<Option<Vec<_>>>() else {
                continue;
            };
            targets.sort_unstable();
            let is_call = |at: &usize| self.0[*at].1 == Attribution::Call;
            let is_complete = undoes.whole && !undoes.left && *state == UndoState::Standing;
            if is_complete && (targets[0]..at).filter(is_call).all(|between| targets.binary_search(&between).is_ok()) {
                targets.into_iter().chain([at]).for_each(|each| self.0[each].1 = Attribution::Cancelled);
            } else if !targets.iter().any(is_call) {
                self.0[at].1 = self.0[targets[0]].1;
            }
        }
        // A partial undo goes with its change, if a later undo cancelled that.
        for at in 0..self.0.len() {
            let Some(undoes) = undoes(&self.0[at].0) else { continue };
            let is_cancelled = |id| positions.get(id).is_some_and(|target| self.0[*target].1 == Attribution::Cancelled);
            if std::iter::once(&undoes.change).chain(&undoes.others).all(is_cancelled) {
                self.0[at].1 = Attribution::Cancelled;
            }
        }
    }
}

fn undoes(change: &Change) -> Option<&Undoes> {
    change.origin.cause.as_ref()?.undoes.as_ref()
}

pub fn is_killed_undo(change: &Change) -> bool {
    change.origin.uncertainty == Some(Uncertainty::Interrupted) && undoes(change).is_some()
}

pub fn attribution(change: &Change) -> Attribution {
    match (&change.origin.cause, change.origin.uncertainty) {
        _ if change.origin.is_commit() => Attribution::Other,
        (Some(_), None) => Attribution::Call,
        (None, _) if change.origin.jobs.is_empty() => Attribution::Other,
        _ => Attribution::Doubtful,
    }
}

/// Gives the full name of `since`, the first serial that belongs to the run, and when it began.
fn resolve(store: &Store, since: &str, now: Timestamp) -> Result<(String, u64, Timestamp)> {
    let moment = |seconds: i64| Timestamp::from_second(seconds).unwrap_or_default();
    if since.eq_ignore_ascii_case("review") {
        let start = store.marks.reviewed_at.map_or(0, |time| time.seconds());
        return Ok(("review".to_owned(), store.marks.reviewed + 1, moment(start)));
    }
    if let Ok(snapshot) = store.snapshot(since) {
        return Ok((snapshot.id.clone(), snapshot.serial + 1, moment(snapshot.time.seconds())));
    }
    match (store.change(since), parse_age(since)) {
        (Ok(change), _) => {
            // A command's change may come in parts, of which the first counts from the command's start.
            let ran = i64::try_from(change.duration_ms.div_ceil(1000)).unwrap_or(i64::MAX);
            Ok((change.id.clone(), change.serial, moment(change.time.seconds().saturating_sub(ran))))
        }
        (_, Some(age)) => {
            let start = now.as_second().saturating_sub(age.as_secs()).max(0);
            let older = store.changes.iter().rfind(|change| change.time.seconds() < start);
            Ok((since.to_owned(), older.map_or(1, |change| change.serial + 1), moment(start)))
        }
        (Err(error), _) if since.starts_with("change-") => Err(error),
        _ if since.starts_with("snap-") => Err(HistoryError::NoSuchSnapshot(truncate_chars(since, 40))),
        _ => Err(HistoryError::BadSince(truncate_chars(since, 40))),
    }
}

/// As `45s`, `90m`, `2h` or `3d`.
fn parse_age(text: &str) -> Option<SignedDuration> {
    let (number, unit) = text.split_at(text.find(|each: char| !each.is_ascii_digit())?);
    let unit_seconds = match unit.trim_start() {
        "s" => 1,
        "m" => 60,
        "h" => 3600,
        "d" => 86_400,
        _ => return None,
    };
    Some(SignedDuration::from_secs(number.parse::<i64>().ok()?.saturating_mul(unit_seconds)))
}
