//! Gives the changes that were set apart during a job their authors, once it is known when the job ran.

use super::{JournalRecord, Store, changes::merge, kind};
use crate::{
    history::{
        error::Result,
        model::change::{Change, ChangeSet, Origin},
    },
    tree::RelPath,
    writers::CallInfo,
};

/// What a job turns out to have done.
#[derive(Debug)]
pub struct Adoption<'a> {
    pub cause: &'a CallInfo,
    /// The newest change before it started.
    pub after_serial: u64,
    /// The files that it wrote, if those are known.
    pub paths: Option<&'a [RelPath]>,
    pub exit_code: Option<i32>,
    pub duration_ms: u64,
}

impl Store {
    /// Afterwards no change names `job`: each is the call's of `adoption`, or whose it would have been without the job.
    pub fn settle_job(&mut self, job: &str, adoption: Option<&Adoption>) -> Result<()> {
        let names_job = |change: &Change| change.origin.jobs.iter().any(|each| each == job);
        let Some(first) = self.recent().iter().position(names_job) else { return Ok(()) };
        let (mut adopted, boundary) = (Vec::new(), self.last_boundary());
        let later = self.recent()[first..].to_vec();
        for mut change in later {
            let is_adopted = match adoption {
                Some(adoption) if names_job(&change) => self.fits(&change, adoption)?,
                _ => false,
            };
            // Parts become one change only where nothing lies between them.
            if !is_adopted
                || change.serial <= boundary
                || adopted.last().is_some_and(|it: &Change| it.serial <= boundary)
            {
                self.adopt(std::mem::take(&mut adopted), adoption)?;
            }
            if is_adopted {
                adopted.push(change);
            } else if names_job(&change) {
                change.origin.jobs.retain(|each| each != job);
                self.put(&change)?;
            }
        }
        self.adopt(adopted, adoption)
    }

    fn fits(&mut self, change: &Change, adoption: &Adoption) -> Result<bool> {
        if change.origin.cause.is_some() || change.serial <= adoption.after_serial {
            return Ok(false);
        }
        let Some(paths) = adoption.paths else { return Ok(true) };
        Ok(self.diffs(change)?.iter().any(|diff| paths.contains(&diff.path)))
    }

    /// Makes one change of `parts`, which follow one another.
    fn adopt(&mut self, parts: Vec<Change>, adoption: Option<&Adoption>) -> Result<()> {
        let (Some(last), Some(adoption)) = (parts.last(), adoption) else { return Ok(()) };
        let mut whole = ChangeSet::default();
        for part in &parts {
            whole = merge(whole, self.change_set(part)?);
        }
        for part in &parts {
            if part.id != last.id || whole.is_empty() {
                self.record(JournalRecord::removal(kind::CHANGE, &part.id))?;
            }
        }
        if !whole.is_empty() {
            self.put_change(last.id.clone(), last.serial, Origin::of(adoption.cause), &whole)?;
        }
        let outcome = (adoption.exit_code, adoption.duration_ms);
        self.amend(adoption.cause, |change| (change.exit_code, change.duration_ms) = outcome).map(drop)
    }
}
