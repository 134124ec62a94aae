//! The commands that a client can refer to by id.

use std::sync::Arc;

use super::{error::ShellError, job::Job};

pub const MAX_RUNNING_JOBS: usize = 64;

/// Ended jobs that keep their output, and that keep their exit code and idempotency key.
const MAX_ENDED_JOBS_WITH_OUTPUT: usize = 64;
const MAX_ENDED_JOBS: usize = 1024;

/// Oldest first, each with its idempotency key.
#[derive(Debug, Default)]
pub struct JobTable(Vec<(Arc<Job>, Option<blake3::Hash>)>);

impl JobTable {
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Arc<Job>> {
        self.0.iter().map(|(job, _)| job)
    }

    /// Takes the id with or without its `job-`.
    pub fn get(&self, id: &str) -> Result<Arc<Job>, ShellError> {
        let bare = |id: &str| id.trim().trim_start_matches("job-").to_owned();
        let wanted = bare(id);
        self.all().find(|job| bare(&job.id) == wanted).cloned().ok_or(ShellError::NoSuchJob)
    }

    pub fn with_key(&self, key: &str) -> Option<Arc<Job>> {
        let key = Some(blake3::hash(key.as_bytes()));
        self.0.iter().find(|(_, each)| *each == key).map(|(job, _)| Arc::clone(job))
    }

    /// Fails if no more jobs may run.
    pub fn check_room(&self) -> Result<(), ShellError> {
        let running = self.all().filter(|job| job.is_running()).count();
        if running < MAX_RUNNING_JOBS { Ok(()) } else { Err(ShellError::TooManyJobs(MAX_RUNNING_JOBS)) }
    }

    /// Lists `job`, unless it is running and there is no room for that.
    pub fn add(&mut self, job: &Arc<Job>, key: Option<&str>) -> Result<(), ShellError> {
        if self.all().any(|listed| Arc::ptr_eq(listed, job)) {
            return Ok(());
        }
        if job.is_running() {
            self.check_room()?;
        }
        self.0.push((Arc::clone(job), key.map(|key| blake3::hash(key.as_bytes()))));
        let mut ended: Vec<_> = self.all().filter_map(|job| Some((job.state().ended?, Arc::clone(job)))).collect();
        ended.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        for (_, old) in ended.iter().skip(MAX_ENDED_JOBS_WITH_OUTPUT) {
            old.output.lock().discard();
            old.stderr.lock().discard();
        }
        for (_, oldest) in ended.iter().skip(MAX_ENDED_JOBS) {
            self.0.retain(|(job, _)| !Arc::ptr_eq(job, oldest));
        }
        Ok(())
    }
}
