//! Who writes in the workspace.

pub mod log;
