//! Each tool, as a client calls it.

mod commands;
mod files;
mod hooks;
mod resources;
mod search;
mod wording;
