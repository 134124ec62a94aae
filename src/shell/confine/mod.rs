//! What keeps a command inside: Landlock, seccomp, no capabilities and no new privileges. None needs a privilege.

mod allowed;
mod exposure;
mod grants;
#[cfg(target_os = "linux")]
mod linux;
mod report;
mod restrictions;
mod toolchains;
#[cfg(not(target_os = "linux"))]
mod unconfined;

pub use allowed::{AccessLevel, AllowedPaths};
pub use exposure::{mark_state_exposed, state_exposed_by_settings, state_exposed_in};
pub use grants::{Grants, TEMPORARY_FOLDERS, can_commands_write, writable_around, writable_folders};
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(target_os = "linux")]
pub use linux::{
    BlockedSignals, Broker, Condition, FOREIGN_PROGRAM_STARTS, Notification, NotificationAnswer, NotificationListener,
    SystemCall, WatchedCall, enter, give_up_privileges, install_listener,
};
pub use platform::{hide_from_commands, is_denied, kernel_support, probe_fence, ruleset, try_denials};
pub use report::{Findings, Protection, Requirement, WidenedRule, protections};
pub use restrictions::Restrictions;
pub use toolchains::{python_user_base, real_path_avoiding, uv_pythons, version_managers};
#[cfg(not(target_os = "linux"))]
use unconfined as platform;
