//! `cancel_job`: ends a job and all it started.

use schemars::JsonSchema;
use serde::Deserialize;

use super::poll_job;
use crate::{
    dispatch::{Effect, Reply},
    error::Result,
    settings::Settings,
    tools::{Call, Tool, tracking},
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    job_id: String,
}

pub fn tool(_: &Settings) -> Tool {
    Tool::new("cancel_job", Effect::Runs, "End a job and everything it started.", run)
}

async fn run(call: Call, Arguments { job_id }: Arguments) -> Result<Reply> {
    let job = call.shell().jobs.lock().get(&job_id)?;
    job.cancel().await;
    tracking::note_job(&call, &job).await;
    Ok(poll_job::report(&call, &job, None).await)
}
