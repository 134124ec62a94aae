//! History's data as text, written once for the tools and the terminal. A tool leaves the styles out.

pub mod autorun;
pub mod commands;
pub mod commits;
pub mod compared;
pub mod diff;
pub mod git;
pub mod ignored;
pub mod json;
pub mod news;
pub mod notices;
pub mod patch;
pub mod revert;
pub mod run;
pub mod snapshots;
mod styled;
pub mod timeline;
pub mod units;
pub mod version;

pub use styled::{Rendered, Style, StyledText};
