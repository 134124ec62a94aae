//! An MCP server that gives an LLM agent a workspace to read, edit and run code in.
//!
//! The product is the binary; `docs/architecture.md` maps its layers.

mod cli;
mod commit;
mod data;
mod dispatch;
mod documents;
mod error;
mod fleet;
mod fs;
mod guard;
mod hardening;
mod history;
mod limits;
mod mcp;
mod messages;
#[cfg(test)]
mod reference;
mod render;
mod review;
mod settings;
mod shell;
mod text;
mod tools;
mod tree;
mod workspace;
mod writers;

pub use cli::run;
