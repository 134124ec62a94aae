//! `send_job_input`: writes to a job's stdin.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::foreground;
use crate::{
    dispatch::{Effect, Reply},
    error::{Failure, Result},
    settings::Settings,
    tools::{Call, Tool, tracking},
};

const INPUT_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    job_id: String,
    /// Sent as is; end a line with \n
    text: Option<String>,
    /// Then end the input
    #[serde(default)]
    close: bool,
}

pub fn tool(_: &Settings) -> Tool {
    Tool::new("send_job_input", Effect::Runs, "Write to a running job's stdin.", run)
}

async fn run(call: Call, Arguments { job_id, text, close }: Arguments) -> Result<Reply> {
    let job = call.shell().jobs.lock().get(&job_id)?;
    let text = text.unwrap_or_default();
    call.check_size("The text", text.len(), "Send it in pieces.")?;
    let id = &job.id;
    let sending = tokio::time::timeout(INPUT_TIMEOUT, job.send(text.as_bytes(), close));
    let sent = call.caller().cancel.run_until_cancelled(sending).await;
    call.check_cancelled()?;
    tracking::note_job(&call, &job).await;
    match sent.and_then(Result::ok) {
        Some(Ok(())) => {
            let closed = if close { " and ended the input" } else { "" };
            Ok(Reply::text(format!("Sent {} bytes to {id}{closed}.", text.len())))
        }
        Some(Err(_)) => {
            Err(Failure::new(format!("The input of {id} is closed ({}).", foreground::status(&job.state())))
                .hint("Only a running job that was started with background=true and without stdin takes input."))
        }
        None => {
            Err(Failure::new(format!("{id} is not reading its input; only a part of the text may have reached it."))
                .hint("See what it is doing with poll_job."))
        }
    }
}
