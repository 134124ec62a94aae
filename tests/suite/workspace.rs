//! The project folder: its boundary, and what is known of its names.

mod resolve;
mod watch;
