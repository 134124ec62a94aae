//! Drives the real binary from outside. One crate, so that it is linked once. Its modules mirror `src/`.
#![allow(clippy::disallowed_methods, clippy::unwrap_used, reason = "tests set the scene by path, and fail by panic")]

mod cli;
mod commit;
mod data;
mod dispatch;
mod documents;
mod fleet;
mod guard;
mod hardening;
mod history;
mod layers;
mod limits;
mod mcp;
mod messages;
mod review;
mod shell;
mod support;
mod text;
mod tools;
mod workspace;
