//! The tools that read and write files.

mod edits;
mod reads;
mod rewrites;
