//! Files that run by themselves: reporting and holding changes to them. `docs/safety.md` gives the behaviour.
//!
//! It goes by what is on the disk, never by what a call asked for. The baseline is those files as the person left
//! them. It is compared before and after every write: what a writer claims is held or reported, and the rest is theirs.

mod entry;
mod held;
mod hold;
mod ledger;
mod paths;
mod put_back;
mod repositories;
mod roots;
mod survey;
mod suspects;
mod watch;

pub use entry::{AutorunChange, AutorunNotice, WatchedDiff};
pub use held::HeldChanges;
pub use ledger::HeldChange;
pub use paths::AutorunPaths;
pub use watch::Autorun;
