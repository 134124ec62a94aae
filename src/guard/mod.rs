//! Masks secrets, and reports or holds changes to files that run by themselves. The network guard is `shell/network`.

pub mod autorun;
pub mod named_hosts;
pub mod secrets;
