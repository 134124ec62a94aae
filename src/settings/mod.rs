//! Typed settings. Each is an environment variable and a flag; the flag wins, and empty means unset.

mod secret_names;
mod table;
mod value;

pub use secret_names::{NameKind, is_secret_variable, looks_random, name_words};
pub use table::{Settings, TABLE};
use value::SettingValue;
pub use value::{
    AuthMode, AutorunMode, CodePolicy, Confine, EngineKind, HistoryMode, Limit, LogFormat, Network, Secret,
    SecretsMode, Toolset, Transport, WriteLogMode,
};

/// Set in the image and in the fleet's containers, where the state folder has other defaults.
pub const IN_CONTAINER: &str = "AGENT_WORKSPACE_CONTAINER";

pub fn in_container() -> bool {
    std::env::var_os(IN_CONTAINER).is_some_and(|value| !value.is_empty())
}

/// The value of [`IN_CONTAINER`] in a fleet's sandbox, whose project is no folder of the person's machine.
pub const SANDBOX: &str = "sandbox";

/// Whether this is a container in which the person has mounted a project that they also use outside.
pub fn in_persons_container() -> bool {
    in_container() && std::env::var_os(IN_CONTAINER).is_some_and(|value| value != SANDBOX)
}

/// One row of the settings table.
#[derive(Debug)]
pub struct Setting {
    /// The environment variable.
    pub name: &'static str,
    pub group: &'static str,
    pub default: &'static str,
    pub placeholder: &'static str,
    pub choices: &'static [&'static str],
    pub help: &'static str,
}

impl Setting {
    /// The flag, without its dashes.
    pub fn flag(&self) -> String {
        flag_of(self.name)
    }

    pub fn is_switch(&self) -> bool {
        self.placeholder == bool::PLACEHOLDER
    }

    /// Whether it makes sense inside a container too: no host path, no HTTP, no fleet.
    pub fn is_portable(&self) -> bool {
        const HOST_PATHS: [&str; 8] = [
            "MCP_GIT_DIR",
            "MCP_GIT_CONFIG",
            "MCP_PACKAGE_CONFIG",
            "WORKSPACE_ROOT",
            "MCP_HOST_ROOT",
            "MCP_STATE_DIR",
            "MCP_ALLOW_READ",
            "MCP_ALLOW_WRITE",
        ];
        !matches!(self.group, "HTTP" | "Fleet") && !HOST_PATHS.contains(&self.name)
    }

    fn in_environment(&self) -> Option<String> {
        let variable = |name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()).filter(|v| !v.is_empty());
        variable(self.name).or_else(|| (self.name == "LOG_LEVEL").then(|| variable("MCP_LOG_LEVEL"))?)
    }
}

fn flag_of(name: &str) -> String {
    match name {
        "WORKSPACE_ROOT" => "workspace".to_owned(),
        _ => name.trim_start_matches("MCP_").to_ascii_lowercase().replace('_', "-"),
    }
}

/// A setting whose value stops the start.
#[derive(Debug, thiserror::Error)]
#[error("{name} (--{}): {problem}", flag_of(name))]
pub struct BadSetting {
    name: &'static str,
    problem: String,
}

impl BadSetting {
    pub fn new(name: &'static str, problem: impl Into<String>) -> Self {
        Self { name, problem: problem.into() }
    }
}

impl From<BadSetting> for crate::error::Failure {
    fn from(error: BadSetting) -> Self {
        Self::new(error)
    }
}

impl Settings {
    /// Takes each setting from `flag`, else from the environment, else from the table.
    pub fn load(flag: impl Fn(&Setting) -> Option<String>) -> Result<Self, BadSetting> {
        let given = TABLE.iter().filter_map(|setting| {
            // `--allow-hosts ""` asks for no host, which must not be taken for no limit.
            let is_given = |value: &String| !value.is_empty() || setting.name == "MCP_ALLOW_HOSTS";
            let value = flag(setting).filter(is_given).or_else(|| setting.in_environment())?;
            Some((setting.name, value))
        });
        Self::parse(given.collect())
    }

    /// The table's defaults with `given` on top, whatever the environment holds.
    pub fn from_pairs(given: &[(&'static str, &str)]) -> Result<Self, BadSetting> {
        Self::parse(given.iter().map(|(name, value)| (*name, (*value).to_owned())).collect())
    }

    /// These settings, with those of `others` that the user has not set. Unknown names are passed over.
    pub fn or(&self, others: &[(String, String)]) -> Result<Self, BadSetting> {
        let mut given = self.given.clone();
        for setting in TABLE.iter().filter(|setting| self.given(setting.name).is_none()) {
            let other = others.iter().find(|(name, _)| name == setting.name);
            given.extend(other.map(|(_, value)| (setting.name, value.clone())));
        }
        Self::parse(given)
    }

    /// Applies the defaults that depend on another setting.
    fn with_implied(mut self) -> Self {
        if self.given("MCP_ALLOW_HOSTS").is_some() && self.given("MCP_COMMAND_NETWORK").is_none() {
            self.command_network = Network::Listed;
        }
        self
    }

    /// The value of `name` as the user spelt it, if they set it.
    pub fn given(&self, name: &str) -> Option<&str> {
        lookup(&self.given, name)
    }

    /// The settings that the user set and that make sense inside a container too.
    pub fn portable(&self) -> impl Iterator<Item = (&'static str, &str)> {
        TABLE
            .iter()
            .filter(|setting| setting.is_portable())
            .filter_map(|setting| Some((setting.name, self.given(setting.name)?)))
    }

    /// The folders that are opened to commands, with the name of the setting that lists them.
    pub fn allowed_folders(&self) -> [(&'static str, &[std::path::PathBuf]); 2] {
        [("MCP_ALLOW_READ", &self.allow_read), ("MCP_ALLOW_WRITE", &self.allow_write)]
    }

    /// Whether `read_file` returns a file up to the read limit in one result, however large, when it is asked to.
    pub fn returns_whole_files(&self) -> bool {
        self.given("MAX_READ_SIZE_BYTES").is_some()
    }

    pub fn offers(&self, toolset: Toolset) -> bool {
        self.toolsets.contains(&toolset)
    }
}

fn lookup<'a>(given: &'a [(&'static str, String)], name: &str) -> Option<&'a str> {
    given.iter().find(|(each, _)| *each == name).map(|(_, value)| value.as_str())
}

fn parse<T: SettingValue>(
    given: &[(&'static str, String)],
    name: &'static str,
    default: &str,
) -> Result<T, BadSetting> {
    let text = lookup(given, name).unwrap_or(default);
    T::parse(text).map_err(|expected| BadSetting::new(name, format!("expected {expected}, not {text:?}")))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        let settings = Settings::from_pairs(&[
            ("LOG_LEVEL", "Warning"),
            ("MCP_READ_ONLY", "YES"),
            ("MCP_REPLY_WITHIN", "1.5"),
            ("MCP_HISTORY_EXCLUDE", "*.{a,b}, out/"),
            ("MCP_TOOLSETS", "Core, data"),
        ])
        .unwrap();
        assert_eq!(settings.log_level, tracing::Level::WARN);
        assert!(settings.read_only);
        assert_eq!(settings.reply_within, Some(Duration::from_millis(1500)));
        assert_eq!(settings.idle_exit, None);
        assert_eq!(settings.history_exclude, ["*.{a,b}", "out/"]);
        assert_eq!(settings.toolsets, [Toolset::Core, Toolset::Data]);
        assert_eq!(settings.history_max_bytes, 2 << 30);
    }

    #[test]
    fn a_list_of_hosts_alone_is_in_force() {
        let network = |given: &[_]| Settings::from_pairs(given).unwrap().command_network;
        assert_eq!(network(&[("MCP_ALLOW_HOSTS", "example.com")]), Network::Listed);
        assert_eq!(network(&[("MCP_ALLOW_HOSTS", "")]), Network::Listed);
        assert_eq!(network(&[("MCP_ALLOW_HOSTS", "example.com"), ("MCP_COMMAND_NETWORK", "off")]), Network::Off);
    }

    #[test]
    fn a_bad_value_names_its_setting() {
        for (name, value) in [
            ("COMMAND_TIMEOUT", "soon"),
            ("COMMAND_TIMEOUT", "-1"),
            ("COMMAND_TIMEOUT", "1e300"),
            ("MAX_READ_SIZE_BYTES", "0"),
            ("MCP_TOOLSETS", "core,shell"),
            ("MCP_CONFINE", "maybe"),
        ] {
            let message = Settings::from_pairs(&[(name, value)]).unwrap_err().to_string();
            assert!(message.starts_with(name) && message.contains(value), "{message}");
        }
        let message = Settings::from_pairs(&[("MCP_TRANSPORT_MODE", "sse")]).unwrap_err().to_string();
        assert!(message.contains("streamable-http"), "{message}");
    }
}
