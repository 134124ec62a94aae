//! The processes behind commands: what they can reach, and on which machines.

mod confine;
mod git;
mod network;
mod packages;
mod refusals;
mod setup;
mod tracing;
