//! Files that run by themselves: reporting and holding changes to them. `docs/safety.md` gives the behaviour.
//!
//! The baseline is those files as the person left them. A write that is known beforehand goes to a draft, and is judged
//! before it reaches the disk. For all others the disk is compared with the baseline: what a writer claims is held or
//! reported, and the rest is the person's.

mod commits;
mod drafts;
mod entry;
mod held;
mod hold;
mod intercept;
mod judge;
mod ledger;
mod look;
mod news;
mod paths;
mod put_back;
mod risk;
mod roots;
mod sites;
mod survey;
mod suspects;
mod watch;

pub use entry::{AutorunChange, AutorunNotice, WatchedDiff};
pub use held::HeldChanges;
pub use ledger::HeldChange;
pub use news::Scope;
pub use paths::AutorunPaths;
pub use watch::Autorun;
