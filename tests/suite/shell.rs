//! The processes behind commands: what they can reach, and on which machines.

mod confine;
mod network;
mod refusals;
mod setup;
mod tracing;
