//! The system calls behind confinement.

mod broker;
mod fence;
mod filters;
mod notification;
mod probes;
mod restrict;
mod rules;
mod support;

pub use broker::Broker;
pub use filters::{Condition, WatchedCall};
pub use notification::{
    BlockedSignals, FOREIGN_PROGRAM_STARTS, Notification, NotificationAnswer, NotificationListener, SystemCall,
};
pub use probes::{is_denied, probe_fence, try_denials};
pub use restrict::{give_up_privileges, hide_from_commands, install_listener};
pub use rules::{enter, ruleset};
pub use support::kernel_support;
