//! Who is writing in the workspace, in any process, and what they have written. History and the guard both read it.
//!
//! Whatever no writer claims is the person's.

mod call;
mod claims;
pub mod log;
mod progress;
mod prompts;
mod registry;
mod roll_call;

pub use call::{Agent, CallInfo, Prompt, Undoes};
pub use claims::{Claims, Trace};
pub use progress::Reader;
pub use registry::{Announcement, Writer, WriterKind, Writers};
pub use roll_call::{KnownWriter, RollCall};
