//! Who writes in the workspace.

#[expect(dead_code, reason = "history does not read the log yet")]
pub mod log;
