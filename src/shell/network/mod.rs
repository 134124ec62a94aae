//! `MCP_COMMAND_NETWORK=guarded` and `listed`: which hosts are allowed, the proxy that reaches them, and the record.
//!
//! Under `listed`, the fence in `confine/linux/fence.rs` keeps a command from going round the proxy. Under `guarded` it
//! may, and `supervisor/watch/traffic.rs` puts each such connection to the same gate.

mod allow_list;
mod contacts;
mod dial;
mod gate;
mod host_pattern;
mod job_hosts;
mod plain_https;
mod proxy;
mod relay;
mod secret_limit;
#[cfg_attr(not(target_os = "linux"), path = "no_secret_opens.rs")]
mod secret_opens;
mod this_machine;
mod tunnel;
mod variables;

pub(super) use allow_list::AllowList;
pub use allow_list::{ALLOWED_HOSTS_FILE, added_hosts, allow_host, check_settings, is_allowed};
pub use contacts::contacts_since;
pub(super) use gate::HostGate;
pub use job_hosts::{HostAuditor, JobHosts, RefusalReason};
pub(super) use proxy::{Proxy, ProxyPort};
pub(super) use relay::start_relays;
pub use secret_limit::NamedHostFinder;
pub(super) use secret_limit::SecretLimit;
pub(super) use secret_opens::SecretOpens;
pub(super) use variables::proxy_variables;
