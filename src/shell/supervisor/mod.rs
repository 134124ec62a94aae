//! Supervisors: small processes, each the parent of one command at a time.
//!
//! A supervisor is a subreaper, so whatever a command forks stays its descendant, through `setsid` and double forks.
//! It ends them all when told to, or when its socket closes, which the kernel does however the server dies. It
//! stands outside the command's Landlock domain, so the command cannot signal it. Once nothing is left of a command
//! it takes the next, which makes a command cost one `vfork`.

mod children;
mod gate;
mod link;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux watches writes"))]
mod policy;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux watches writes"))]
mod protocol;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux watches writes"))]
mod real_path;
mod serve;
mod signals;
mod spawn;
#[cfg_attr(not(target_os = "linux"), path = "unwatched.rs")]
mod watch;
#[cfg(target_os = "linux")]
mod writes;

pub use gate::answer_questions;
pub use link::{SupervisorLink, SupervisorPool};
pub use policy::{RefusedWrite, WritePolicy};
pub use protocol::{
    Attempt, AttemptKind, CommandFds, CommandSpec, NetworkQuestion, SupervisorEvent, TrackingFds, WriteLogProblem,
};
pub use serve::{is_inside_command, run_if_supervisor};

#[cfg(test)]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod tests;
