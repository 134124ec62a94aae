//! Compares the disk and the drafts with the baseline that all servers share, and holds or reports what differs.

use std::{collections::BTreeSet, sync::Arc};

use super::{Lookout, Occasion};
use crate::{
    guard::autorun::{
        commits,
        drafts::Draft,
        entry::{AutorunNotice, Baseline, WatchedDiff, WatchedPath},
        hold::{Hold, Withheld},
        judge::Judge,
        ledger::Ledger,
        paths::AutorunPaths,
        put_back::HeldFileWriter,
        roots::WatchedRoots,
        survey::Survey,
        suspects::{Suspects, Whose, describe},
    },
    workspace::autorun_rules::is_in_packages,
    writers::{
        CallInfo,
        log::{LogRecord, Seal},
    },
};

/// Each round can uncover another link or included file, and a running job can write again.
const MAX_HOLD_ROUNDS: usize = 16;

pub struct Comparison<'a> {
    pub lookout: &'a mut Lookout,
    pub roots: &'a WatchedRoots<'a>,
    pub ledger: Option<&'a Ledger>,
    pub occasion: Occasion<'a>,
    pub suspects: Suspects<'a>,
    /// What differs, and is left to a later look or to another server.
    pub later: Vec<WatchedPath>,
}

impl Comparison<'_> {
    /// Gives the new baseline.
    pub fn run(mut self, known: Option<Baseline>, due: Vec<(WatchedPath, Draft)>) -> Baseline {
        if due.is_empty() && (known.is_none() || (self.suspects.roll.writers.is_empty() && !self.suspects.has_old_mark))
        {
            let survey = self.survey(&Baseline::default());
            self.suspects.roll.update();
            // Unless somebody has begun to write meanwhile, all that is there is the person's.
            if known.is_none() || self.suspects.roll.writers.is_empty() {
                self.remember(&survey);
                return Baseline {
                    files: survey.files,
                    repositories: survey.repositories,
                    ..known.unwrap_or_default()
                };
            }
        }
        let mut baseline = known.unwrap_or_default();
        if self.deal_with_differences(&mut baseline, due) {
            self.lookout.use_up(&mut self.suspects.roll, self.occasion, &self.later);
            self.suspects.roll.finish_abandoned();
            if self.suspects.has_old_mark
                && let Some(ledger) = self.ledger
            {
                ledger.remove_old_marks();
            }
        }
        baseline
    }

    /// Holds what must be held, and reports the rest of what the writers did. False if that is left to the next poll.
    fn deal_with_differences(&mut self, baseline: &mut Baseline, due: Vec<(WatchedPath, Draft)>) -> bool {
        let (withheld, author) = self.judge_drafts(baseline, due);
        let mut found = self.differences(baseline);
        let to_hold = || found.iter().filter(|(diff, _)| self.lookout.is_held(&diff.path)).map(|(_, whose)| *whose);
        let is_being_written = withheld.is_empty() && to_hold().any(|whose| self.suspects.is_live(whose));
        let waits = match self.occasion {
            Occasion::Before => is_being_written && found.iter().all(|(_, whose)| !self.suspects.is_dead(*whose)),
            Occasion::Poll => is_being_written && !self.lookout.has_waiting_write,
            Occasion::Settle(_) | Occasion::After(_) | Occasion::ShutDown => false,
        };
        if waits {
            self.lookout.has_waiting_write |= matches!(self.occasion, Occasion::Poll);
            self.lookout.is_settled = false;
            return false;
        }
        let cause = author.as_ref().map(describe).or_else(|| to_hold().find_map(|whose| self.suspects.cause(whose)));
        let settings = Arc::clone(&self.lookout.settings);
        let mut hold = Hold::new(self.roots, self.ledger, cause.as_deref(), settings.git_dir.as_deref(), withheld);
        for _ in 0..MAX_HOLD_ROUNDS {
            let held: Vec<_> = found.iter().filter(|(diff, _)| self.lookout.is_held(&diff.path)).collect();
            if !hold.put_back_some(held.iter().map(|(diff, _)| diff), baseline) {
                break;
            }
            for (diff, whose) in held {
                let state = self.roots.stat(&diff.path).ok().flatten();
                self.suspects.log_put_back(*whose, diff.path.place(), state.as_ref().map(Seal::of));
            }
            found = self.differences(baseline);
        }
        hold.finish().for_each(|notice| self.lookout.notify(notice));
        let (stuck, reported): (Vec<_>, Vec<_>) = found.into_iter().partition(|(it, _)| self.lookout.is_held(&it.path));
        // What a poll finds of the one call that runs is told in that call's result.
        let is_next_to_answer = |whose| match self.occasion {
            Occasion::Poll => self.suspects.is_only_call(whose),
            _ => self.suspects.is_caller(whose),
        };
        for is_own in [true, false] {
            let reported = reported.iter().filter(|(_, whose)| is_next_to_answer(*whose) == is_own);
            let changes: Vec<_> = reported.map(|(diff, _)| diff.describe()).collect();
            if !changes.is_empty() {
                self.lookout.notify(AutorunNotice::Changed { changes, is_own });
            }
        }
        reported.into_iter().for_each(|(diff, _)| baseline.accept(diff.path, diff.after));
        self.lookout.is_settled &= stuck.is_empty() && self.later.is_empty();
        self.lookout.has_waiting_write = false;
        true
    }

    /// Writes the drafts that may stand. Gives the others, and the author of the first.
    fn judge_drafts(&self, baseline: &Baseline, due: Vec<(WatchedPath, Draft)>) -> (Vec<Withheld>, Option<CallInfo>) {
        let (mut judge, mut withheld, mut first_author) = (Judge::new(self.roots, self.ledger), Vec::new(), None);
        let writer = HeldFileWriter { roots: self.roots, id: "" };
        for (path, draft) in due {
            // The command has deleted it again.
            let Ok(Some(now)) = self.roots.stat(&path) else { continue };
            let content = draft.content(&now);
            let objection = judge.objection_to_writing(&path, content.clone(), baseline, &self.lookout.paths);
            if draft.is_current(&now) {
                let wanted = objection.as_ref().map_or(Some(content), WatchedDiff::harmless_part);
                let differs = wanted.is_some() && wanted != self.roots.read(&path, &now);
                if differs || (wanted.is_none() && draft.is_stand_in) {
                    let _ = writer.write(&path, wanted.as_ref());
                    let state = self.roots.stat(&path).ok().flatten().as_ref().map(Seal::of);
                    self.lookout.writers.log(&draft.author, &LogRecord::PutBack { place: path.place(), state });
                }
            }
            let Some(diff) = objection else { continue };
            let (author, is_current) = (draft.author.clone(), draft.is_current(&now));
            let change = Withheld { diff, file: draft.into_file() };
            if is_current {
                first_author.get_or_insert(author);
                withheld.push(change);
            } else {
                // What has taken its place may be held too, and one change has room for only one of them.
                let (cause, git_dir) = (describe(&author), self.lookout.settings.git_dir.as_deref());
                let hold = Hold::new(self.roots, self.ledger, Some(&cause), git_dir, vec![change]);
                hold.finish().for_each(|notice| self.lookout.notify(notice));
            }
        }
        (withheld, first_author)
    }

    /// Takes over what the person did or already had. Gives the rest of what this server's writers did.
    fn differences(&mut self, baseline: &mut Baseline) -> Vec<(WatchedDiff, Whose)> {
        let survey = self.survey(baseline);
        let mut diffs = baseline.compare(&survey.files, &survey.repositories);
        // Another server may know an outer repository that this one does not.
        diffs.retain(|diff| self.roots.absolute(&diff.path).is_some());
        if !diffs.is_empty() {
            self.suspects.roll.update();
        }
        // What has gone may have turned up elsewhere.
        diffs.sort_by_key(|diff| diff.after.is_some());
        let (mut judge, mut found) = (Judge::new(self.roots, self.ledger), Vec::new());
        self.later.clear();
        for diff in diffs {
            let (path, stat) = (diff.path.as_path(), self.roots.stat(&diff.path).ok().flatten());
            let was_watched = diff.before.is_some() || self.lookout.paths.contains(path) || is_in_packages(path);
            let whose = self.suspects.whose(&diff.path.place(), stat.map(|stat| stat.inode), was_watched);
            let has_draft = self.lookout.drafts.get(&diff.path).zip(stat).is_some_and(|(it, now)| it.is_current(&now));
            let has_ended = matches!(self.occasion, Occasion::ShutDown)
                || (matches!(self.occasion, Occasion::After(_)) && self.suspects.is_caller(whose));
            let goes_on = self.suspects.is_live(whose) && !has_ended;
            if whose == Whose::Person && !(has_draft && self.lookout.drafts[&diff.path].is_stand_in) {
                baseline.accept(diff.path, diff.after);
            } else if !whose.is_ours() || has_draft || (goes_on && judge.is_unfinished(&diff)) {
                self.later.push(diff.path);
            } else if let Some(objection) = judge.objection(&diff, baseline) {
                found.push((objection, whose));
            } else {
                baseline.displace(diff.path, diff.after);
            }
        }
        self.remember(&survey);
        found
    }

    /// Also notes the refs of the repositories that are new, and forgets those of the ones that have gone.
    fn survey(&mut self, baseline: &Baseline) -> Survey {
        let survey = Survey::take(self.roots, &self.lookout.news.sites, baseline);
        if let Some(ledger) = self.ledger {
            let known = &self.lookout.paths.repositories;
            let new = BTreeSet::from_iter(survey.repositories.difference(known).map(WatchedPath::common_git_folder));
            new.iter().for_each(|folder| commits::note_refs(ledger, self.roots, folder, &mut self.suspects.roll));
            for folder in known.difference(&survey.repositories).filter(|it| !commits::is_the_projects(self.roots, it))
            {
                ledger.remove_commits(folder);
                self.lookout.ref_stamps.remove(folder);
            }
        }
        survey
    }

    fn remember(&mut self, survey: &Survey) {
        self.lookout.paths = AutorunPaths::of(survey);
        self.lookout.unusual_places = self.lookout.paths.unusual_places();
        self.lookout.is_settled = survey.is_all_watched;
    }
}
