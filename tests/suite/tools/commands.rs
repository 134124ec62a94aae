//! The tools that run something.

mod jobs;
mod run_bash;
mod run_sandbox_code;
