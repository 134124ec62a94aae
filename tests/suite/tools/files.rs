//! The tools that read and write files.

mod edits;
mod mistakes;
mod reads;
mod rewrites;
