//! What a kernel can enforce, and what a supervisor is asked to give up.

use std::ffi::OsString;

use crate::settings::Network;

/// What this kernel offers, as far as the container's own filter lets us use it.
#[derive(Debug, Clone, Copy, Default)]
pub struct KernelSupport {
    /// Landlock's ABI version, or 0.
    pub landlock: i32,
    pub seccomp: bool,
}

/// What a supervisor gives up once, and every command inherits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Restrictions {
    /// No capabilities, no new privileges, and none of the system calls that reach round Landlock.
    pub confined: bool,
    pub network: Network,
    /// Commands are traced, and their writes wait for the supervisor, where the system allows that.
    pub logs_writes: bool,
}

impl Restrictions {
    /// Whether the kernel itself keeps commands from other machines.
    pub fn closes_network(self) -> bool {
        matches!(self.network, Network::Listed | Network::Off)
    }

    /// As arguments for a supervisor.
    pub fn to_words(self) -> impl Iterator<Item = &'static str> {
        let network = match self.network {
            Network::On => None,
            Network::Guarded => Some("guarded"),
            Network::Listed => Some("loopback"),
            Network::Off => Some("offline"),
        };
        self.confined.then_some("confined").into_iter().chain(network).chain(self.logs_writes.then_some("logging"))
    }

    pub fn from_words(words: &[OsString]) -> Self {
        let has = |wanted| words.iter().any(|word| word == wanted);
        let network = match (has("offline"), has("loopback")) {
            (true, _) => Network::Off,
            (false, true) => Network::Listed,
            (false, false) if has("guarded") => Network::Guarded,
            (false, false) => Network::On,
        };
        Self { confined: has("confined"), network, logs_writes: has("logging") }
    }
}
