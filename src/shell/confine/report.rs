//! Says exactly which protections are in force, for `doctor`, the log and the status resource.

use std::path::PathBuf;

use serde::Serialize;

use super::restrictions::KernelSupport;
use crate::settings::{Confine, Network, Settings};

const INEFFECTIVE_RULE: &str = "a Landlock rule has no effect on a mount, as on Docker Desktop's shared folders";
const GUARDED: &str = "hosts are logged, and a command that has opened a secret file reaches only allowed ones";

#[derive(Debug, Clone, Serialize)]
pub struct Protection {
    pub name: &'static str,
    pub promise: &'static str,
    pub in_force: bool,
    /// Why it is not in force, and how to mend that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    #[serde(skip)]
    pub need: Requirement,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Requirement {
    /// `MCP_CONFINE=require` refuses to start without it.
    Required,
    /// Its absence is only warned of, because few kernels have it.
    Wanted,
    /// The settings do without it.
    Declined,
}

/// A folder that is open to commands because the rule on one below it had no effect.
#[derive(Debug, Clone)]
pub struct WidenedRule {
    pub folder: PathBuf,
    /// How far it lies above the folder that commands need.
    pub levels: usize,
    /// Whether that one is the workspace, and not another folder that the settings name.
    pub is_for_workspace: bool,
    pub is_writable: bool,
}

impl WidenedRule {
    /// What commands can do. It names no path, because the model can read the status.
    fn reach(&self) -> String {
        let verb = if self.is_writable { "read and write" } else { "read" };
        let needed = if self.is_for_workspace { "the workspace" } else { "an allowed folder or the git folder" };
        match self.levels {
            1 => format!("{verb} all of the folder that holds {needed}"),
            levels => format!("{verb} all of the folder {levels} levels above {needed}"),
        }
    }
}

/// What the kernel offers but was found not to work here.
#[derive(Debug, Default)]
pub struct Findings {
    pub widened: Vec<WidenedRule>,
    /// Not even a rule on `/` opened a folder that commands need, so they run without Landlock.
    pub rules_have_no_effect: bool,
    pub fence_problem: Option<String>,
}

/// Each protection, and whether it is in force with these settings, on this kernel and after these findings.
pub fn protections(settings: &Settings, kernel: KernelSupport, findings: &Findings) -> Vec<Protection> {
    let elsewhere = (!cfg!(target_os = "linux")).then(|| "this system is not Linux; use the Docker image".to_owned());
    let switched_off = || (settings.confine == Confine::Off).then(|| "MCP_CONFINE is off".to_owned());
    let unconfined = elsewhere.clone().or_else(switched_off);
    let landlock = |abi: i32, linux: &str| {
        unconfined.clone().or_else(|| match kernel.landlock {
            0 => Some(format!("Landlock is unavailable; use Linux {linux} or newer with `landlock` in its lsm= list")),
            _ if findings.rules_have_no_effect => Some(format!("{INEFFECTIVE_RULE}, so Landlock is not used")),
            found => (found < abi).then(|| format!("Landlock ABI {found} lacks it; use Linux {linux} or newer")),
        })
    };
    let no_seccomp = || (!kernel.seccomp).then(|| "the kernel lacks seccomp filters".to_owned());
    let widened = || {
        let reach =
            findings.widened.iter().map(WidenedRule::reach).reduce(|one, other| format!("{one}, and {other}"))?;
        Some(format!("{INEFFECTIVE_RULE}, so commands can {reach}; keep the project on an ordinary disk or volume"))
    };
    let no_fence = || {
        let problem = findings.fence_problem.as_ref()?;
        Some(format!("the fence does not work here ({problem}), so commands are refused; use Linux 5.14 or newer"))
    };
    let no_sockets = "commands cannot open IP sockets";
    let (network_promise, network_need, network) = match settings.command_network {
        Network::Off => (no_sockets, Requirement::Required, elsewhere.or_else(no_seccomp)),
        Network::Listed => (
            "commands reach only loopback, and the allowed hosts through the proxy",
            Requirement::Required,
            elsewhere.or_else(no_seccomp).or_else(no_fence),
        ),
        Network::Guarded => (GUARDED, Requirement::Wanted, elsewhere.or_else(no_seccomp)),
        Network::On => {
            let remedy = "open by choice; leave MCP_COMMAND_NETWORK unset to guard it";
            (GUARDED, Requirement::Declined, Some(remedy.to_owned()))
        }
    };
    [
        (
            "files",
            "commands reach only the workspace, /tmp, a private home and system folders",
            Requirement::Required,
            landlock(1, "5.13").or_else(widened),
        ),
        (
            "truncation",
            "commands cannot truncate other files",
            Requirement::Required,
            landlock(3, "6.2").or_else(widened),
        ),
        (
            "signals",
            "commands cannot signal the server or any other process",
            Requirement::Required,
            landlock(6, "6.12"),
        ),
        ("sockets", "commands cannot connect to other programs' Unix sockets", Requirement::Wanted, landlock(9, "7.1")),
        ("privileges", "commands have no capabilities and can gain none", Requirement::Required, unconfined.clone()),
        (
            "system calls",
            "commands cannot use keyrings or set others' limits",
            Requirement::Required,
            unconfined.clone().or_else(no_seccomp),
        ),
        ("network", network_promise, network_need, network),
    ]
    .into_iter()
    .map(|(name, promise, need, remedy)| Protection { name, promise, in_force: remedy.is_none(), remedy, need })
    .collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn an_older_kernel_loses_only_what_it_lacks() {
        let settings = Settings::from_pairs(&[("MCP_COMMAND_NETWORK", "off")]).unwrap();
        let missing = |landlock, seccomp| {
            let all = protections(&settings, KernelSupport { landlock, seccomp }, &Findings::default()).into_iter();
            all.filter(|each| !each.in_force).map(|each| each.name).collect::<Vec<_>>()
        };
        assert_eq!(missing(9, true), [""; 0]);
        assert_eq!(missing(6, true), ["sockets"]);
        assert_eq!(missing(4, true), ["signals", "sockets"]);
        assert_eq!(missing(1, true), ["truncation", "signals", "sockets"]);
        assert_eq!(missing(0, false), ["files", "truncation", "signals", "sockets", "system calls", "network"]);
    }
}
