//! The settings of a sandbox's server, as variables of its container.

use super::sandbox::SandboxOptions;
use crate::{
    settings::{AutorunMode, IN_CONTAINER, Network, SANDBOX, SecretsMode, Settings, TABLE},
    workspace::{CONTAINER_ROOT, CONTAINER_STATE},
};

/// Where root installs things. The rest of the image stays read-only, for root too.
pub const ROOT_WRITABLE_FOLDERS: [&str; 3] = ["/usr/local", "/opt", "/root"];

/// Besides the guard's own settings, an image could get round the guard with these.
const CONFINEMENT_SETTINGS: [&str; 3] = ["MCP_CONFINE", "MCP_ALLOW_READ", "MCP_ALLOW_WRITE"];
const PROXY_VARIABLES: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];

#[derive(Debug, Clone, Copy)]
pub struct ServerEnvironment {
    pub options: SandboxOptions,
    /// Whether the engine leaves a sandbox with `network=false` no network at all.
    pub engine_cuts_network: bool,
    /// Whether the operator chose the image, and not a client.
    pub is_default_image: bool,
}

impl ServerEnvironment {
    /// Each name once. An empty value takes away what the image has under that name.
    pub fn variables(self, settings: &Settings) -> Vec<(&'static str, String)> {
        let toolsets: Vec<_> = settings.toolsets.iter().map(ToString::to_string).collect();
        let mut wanted = vec![
            (IN_CONTAINER, SANDBOX.to_owned()),
            ("WORKSPACE_ROOT", CONTAINER_ROOT.to_owned()),
            ("MCP_STATE_DIR", CONTAINER_STATE.to_owned()),
            ("MCP_TRANSPORT_MODE", "stdio".to_owned()),
            ("MCP_IDLE_EXIT", "off".to_owned()),
            ("LOG_LEVEL", "ERROR".to_owned()),
            ("MCP_TOOLSETS", toolsets.join(",")),
            ("MCP_CODE_POLICY", settings.code_policy.to_string()),
            // A server of an earlier release has other defaults.
            ("MCP_SECRETS", settings.secrets.to_string()),
            ("MCP_AUTORUN", settings.autorun.to_string()),
            // A sandbox publishes no port.
            ("MCP_RELAY_PORTS", String::new()),
        ];
        wanted.extend(self.options.as_root.then(|| ("MCP_ALLOW_WRITE", ROOT_WRITABLE_FOLDERS.join(":"))));
        wanted.extend((!self.options.network).then(|| ("MCP_ALLOW_HOSTS", String::new())));
        let network = self.command_network(settings);
        // The default has no value that a server of an earlier release would know.
        let spelt = if network == Network::Guarded { String::new() } else { network.to_string() };
        wanted.push(("MCP_COMMAND_NETWORK", spelt));
        wanted.extend(settings.portable().map(|(name, value)| (name, value.to_owned())));

        let mut cleared = Vec::new();
        if network != Network::On {
            cleared.push("MCP_ALLOW_HOSTS");
        }
        if !self.is_default_image && (network != Network::On || has_guard(settings)) {
            cleared.extend(guard_settings().chain(CONFINEMENT_SETTINGS));
        }
        if network == Network::Listed && !self.is_default_image {
            cleared.extend(PROXY_VARIABLES);
        }
        wanted.extend(cleared.into_iter().map(|name| (name, String::new())));

        let mut seen = std::collections::HashSet::new();
        wanted.retain(|(name, _)| seen.insert(*name));
        wanted
    }

    fn command_network(self, settings: &Settings) -> Network {
        let is_chosen = settings.given("MCP_COMMAND_NETWORK").is_some();
        match settings.command_network {
            Network::On if self.options.network && !settings.allow_hosts.is_empty() => Network::Listed,
            chosen if self.options.network => chosen,
            Network::On | Network::Guarded if !self.engine_cuts_network => Network::Listed,
            // The list of hosts says nothing about a sandbox that has no network.
            Network::Listed if self.engine_cuts_network && !is_chosen => Network::Guarded,
            chosen => chosen,
        }
    }
}

fn guard_settings() -> impl Iterator<Item = &'static str> {
    TABLE.iter().filter(|setting| setting.group == "Guard").map(|setting| setting.name)
}

/// False only if the operator has turned every part of the guard off.
pub fn has_guard(settings: &Settings) -> bool {
    settings.secrets == SecretsMode::Mask
        || settings.autorun == AutorunMode::Hold
        || settings.command_network != Network::On
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variable(
        given: &[(&'static str, &str)],
        network: bool,
        engine_cuts_network: bool,
        name: &str,
    ) -> Option<String> {
        let options = SandboxOptions { network, ..SandboxOptions::default() };
        let environment = ServerEnvironment { options, engine_cuts_network, is_default_image: false };
        let mut variables = environment.variables(&Settings::from_pairs(given).unwrap());
        variables.retain(|(each, _)| *each == name);
        assert!(variables.len() <= 1, "{variables:?}");
        variables.pop().map(|(_, value)| value)
    }

    #[test]
    fn the_fence_is_on_where_hosts_are_listed_or_the_engine_cannot_cut_the_network() {
        let hosts = [("MCP_ALLOW_HOSTS", "example.com")];
        for (given, network, cuts, fence, allowed) in [
            (&[][..], true, true, Some(""), Some("")),
            (&[], true, false, Some(""), Some("")),
            (&[], false, true, Some(""), Some("")),
            (&[], false, false, Some("listed"), Some("")),
            (&[("MCP_COMMAND_NETWORK", "on")], false, false, Some("listed"), Some("")),
            (&[("MCP_COMMAND_NETWORK", "on")], true, true, Some("on"), Some("")),
            (&[("MCP_COMMAND_NETWORK", "guarded")], false, false, Some("listed"), Some("")),
            (&[("MCP_COMMAND_NETWORK", "off")], false, false, Some("off"), Some("")),
            (&[("MCP_COMMAND_NETWORK", "listed")], true, true, Some("listed"), Some("")),
            (&hosts, true, true, Some("listed"), Some("example.com")),
            (&hosts, false, true, Some(""), Some("")),
            (&hosts, false, false, Some("listed"), Some("")),
        ] {
            let case = format!("{given:?} {network} {cuts}");
            assert_eq!(variable(given, network, cuts, "MCP_COMMAND_NETWORK").as_deref(), fence, "{case}");
            assert_eq!(variable(given, network, cuts, "MCP_ALLOW_HOSTS").as_deref(), allowed, "{case}");
        }
    }

    #[test]
    fn the_guards_settings_are_handed_over_and_a_clients_image_cannot_loosen_them() {
        let given = [
            ("MCP_SECRETS", "mask"),
            ("MCP_SECRET_FILES", "*.key"),
            ("MCP_AUTORUN", "hold"),
            ("MCP_ALLOW_HOSTS", "example.com"),
        ];
        for (name, value) in given {
            assert_eq!(variable(&given, true, true, name).as_deref(), Some(value));
        }
        for name in ["MCP_CONFINE", "MCP_ALLOW_WRITE", "MCP_RELAY_PORTS", "https_proxy"] {
            assert_eq!(variable(&given, true, true, name).as_deref(), Some(""), "{name}");
        }
        assert_eq!(variable(&[], true, true, "MCP_SECRETS").as_deref(), Some("mask"));
        assert_eq!(variable(&[], true, true, "MCP_ALLOW_WRITE").as_deref(), Some(""));
        assert_eq!(variable(&[], true, true, "MCP_AUTORUN").as_deref(), Some("hold"));
        let open = [("MCP_SECRETS", "open"), ("MCP_AUTORUN", "report"), ("MCP_COMMAND_NETWORK", "on")];
        assert_eq!(variable(&open[..2], true, true, "MCP_ALLOW_WRITE").as_deref(), Some(""));
        assert_eq!(variable(&open, true, true, "MCP_ALLOW_WRITE"), None);
        assert_eq!(variable(&[("MCP_BEARER_TOKEN", "words")], true, true, "MCP_BEARER_TOKEN"), None);
    }
}
