//! What is kept of each package manager's file: its indexes, how to trust them, and the credentials for those alone.
//! The rest could name a folder that commands cannot write, or let them publish on a public index.

use std::collections::BTreeSet;

use toml_edit::{DocumentMut, Item, TableLike};

use super::{
    addresses::hosts,
    lines::{Entry, entries},
    maven,
};
use crate::settings::NameKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Pip,
    Uv,
    Npm,
    Yarn,
    Cargo,
    Go,
    Maven,
    Conda,
    Gem,
    Netrc,
}

pub struct Credentials<'a> {
    /// The secret variables that commands have.
    pub passed: &'a [String],
    /// The hosts whose entries in `.netrc` are wanted.
    pub netrc_hosts: BTreeSet<String>,
}

impl Credentials<'_> {
    /// False if `text` refers to a variable that commands lack. Yarn would then not even run a script.
    fn can_use(&self, text: &str) -> bool {
        let mut names = text.split("${").skip(1).filter_map(|rest| rest.split(['}', ':', '-', '?']).next());
        names.all(|name| NameKind::of(name) != NameKind::Secret || self.passed.iter().any(|passed| passed == name))
    }
}

/// pip's and uv's.
const PYTHON_INDEX_KEYS: [&str; 5] = ["index", "index-url", "extra-index-url", "no-index", "find-links"];
const PIP_OTHER_KEYS: [&str; 2] = ["trusted-host", "cert"];
const UV_OTHER_KEYS: [&str; 4] = ["index-strategy", "native-tls", "system-certs", "allow-insecure-host"];
const NPM_OTHER_KEYS: [&str; 3] = ["cafile", "strict-ssl", "always-auth"];
const YARN_OTHER_KEYS: [&str; 4] = ["npmalwaysauth", "unsafehttpwhitelist", "enablestrictssl", "httpscafilepath"];
const GO_KEYS: [&str; 6] = ["goproxy", "goprivate", "gonoproxy", "gosumdb", "gonosumdb", "goinsecure"];
const CONDA_KEYS: [&str; 5] =
    ["channels", "default-channels", "channel-alias", "custom-channels", "custom-multichannels"];

impl Format {
    /// Empty if `text` names no index, and `None` if it does not parse. Passwords in addresses stay.
    pub fn keep(self, text: &str, credentials: Option<&Credentials>) -> Option<String> {
        Some(match self {
            Self::Pip => keep_entries(
                text,
                |key| PYTHON_INDEX_KEYS.contains(&key),
                |entry| entry.key.starts_with('[') || PIP_OTHER_KEYS.contains(&&*entry.key),
            ),
            Self::Uv => uv(text.parse().ok()?),
            Self::Npm => npm(text, credentials),
            Self::Yarn => yarn(text, credentials),
            Self::Cargo => cargo(text.parse().ok()?, credentials.is_some()),
            Self::Go => keep_entries(text, |key| GO_KEYS.contains(&key), |_| false),
            Self::Maven => maven::keep(text, credentials.is_some())?,
            Self::Conda => keep_entries(text, |key| CONDA_KEYS.contains(&key), |entry| entry.key == "ssl-verify"),
            Self::Gem => keep_entries(text, |key| key == ":sources" || key.starts_with("bundle-mirror--"), |_| false),
            Self::Netrc => credentials.map(|credentials| netrc(text, &credentials.netrc_hosts)).unwrap_or_default(),
        })
    }
}

/// The entries that name an index, and if there is one, those that go with them.
fn keep_entries(text: &str, names_index: impl Fn(&str) -> bool, goes_with: impl Fn(&Entry) -> bool) -> String {
    let entries = entries(text);
    if !entries.iter().any(|entry| names_index(&entry.key)) {
        return String::new();
    }
    entries.iter().filter(|entry| names_index(&entry.key) || goes_with(entry)).map(Entry::text).collect()
}

/// The hosts of the JavaScript registries in `text`. A token for the public one is there to publish with.
fn private_registries(text: &str) -> Vec<String> {
    let mut hosts = hosts(text);
    hosts.retain(|host| !host.split('.').any(|label| matches!(label, "npmjs" | "yarnpkg")));
    hosts
}

/// Whether `key`, an address with or without its scheme, is at one of `registries`.
fn is_at(key: &str, registries: &[String]) -> bool {
    let address = key.split_once("//").map(|(_, address)| format!("://{address}")).unwrap_or_default();
    // A key has `-` for `_`.
    hosts(&address).iter().any(|host| registries.iter().any(|registry| registry.replace('_', "-") == *host))
}

fn npm(text: &str, credentials: Option<&Credentials>) -> String {
    // No value goes on over several lines.
    let text: String = text.lines().flat_map(|line| [line.trim(), "\n"]).collect();
    let is_registry = |key: &str| key == "registry" || key.ends_with(":registry");
    let registries = private_registries(&keep_entries(&text, is_registry, |_| false));
    let has_private_default = !private_registries(&keep_entries(&text, |key| key == "registry", |_| false)).is_empty();
    keep_entries(&text, is_registry, |Entry { key, first_line, .. }| {
        let is_credential = is_at(key, &registries) || (has_private_default && key.starts_with("-auth"));
        NPM_OTHER_KEYS.contains(&key.as_str())
            || (is_credential && credentials.is_some_and(|it| it.can_use(first_line)))
    })
}

fn yarn(text: &str, credentials: Option<&Credentials>) -> String {
    let is_wanted = |line: &&str| {
        let is_credential = line.contains("npmAuthToken") || line.contains("npmAuthIdent");
        !is_credential || credentials.is_some_and(|credentials| credentials.can_use(line))
    };
    let text: String = text.lines().filter(is_wanted).flat_map(|line| [line, "\n"]).collect();
    let default = private_registries(&keep_entries(&text, |key| key == "npmregistryserver", |_| false));
    let scoped = private_registries(&keep_entries(&text, |key| key == "npmscopes", |_| false));
    let registries = [&default[..], &scoped].concat();
    if registries.is_empty() {
        return String::new();
    }
    let with_children = |entry: &Entry, is_kept: &dyn Fn(&Entry) -> bool| {
        let children: String = entries(&entry.below).iter().filter(|child| is_kept(child)).map(Entry::text).collect();
        Entry { below: children, key: String::new(), first_line: entry.first_line }.text()
    };
    let mut kept = String::new();
    for entry in entries(&text) {
        kept += &match entry.key.as_str() {
            "npmscopes" => with_children(&entry, &|scope| !private_registries(&scope.text()).is_empty()),
            "npmregistries" => with_children(&entry, &|registry| is_at(&registry.key, &registries)),
            "npmregistryserver" | "npmauthtoken" | "npmauthident" if !default.is_empty() => entry.text(),
            key if YARN_OTHER_KEYS.contains(&key) => entry.text(),
            _ => continue,
        };
    }
    kept
}

fn retain(table: &mut dyn TableLike, is_kept: impl Fn(&str) -> bool) {
    let others: Vec<_> = table.iter().map(|(key, _)| key.to_owned()).filter(|key| !is_kept(key)).collect();
    for key in others {
        table.remove(&key);
    }
}

/// Comments are left out, since people keep old tokens in them.
fn toml_text(document: &DocumentMut) -> String {
    let text = document.to_string();
    text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(|line| [line, "\n"]).collect()
}

fn uv(mut document: DocumentMut) -> String {
    let is_kept = |key: &str| PYTHON_INDEX_KEYS.contains(&key) || UV_OTHER_KEYS.contains(&key);
    retain(document.as_table_mut(), |key| is_kept(key) || key == "pip");
    if let Some(pip) = document.get_mut("pip").and_then(Item::as_table_like_mut) {
        retain(pip, is_kept);
    }
    let is_set = |key: &&str| document.contains_key(key) || document.get("pip").is_some_and(|it| it.get(key).is_some());
    if PYTHON_INDEX_KEYS.iter().any(is_set) { toml_text(&document) } else { String::new() }
}

/// Both its configuration and its credentials.
fn cargo(mut document: DocumentMut, with_credentials: bool) -> String {
    if !document.contains_key("source") && !document.contains_key("registries") {
        return String::new();
    }
    retain(document.as_table_mut(), |key| matches!(key, "source" | "registries" | "registry"));
    if let Some(public) = document.get_mut("registry").and_then(Item::as_table_like_mut) {
        retain(public, |key| matches!(key, "default" | "global-credential-providers"));
    }
    if let Some(registries) = document.get_mut("registries").and_then(Item::as_table_like_mut) {
        for (name, registry) in registries.iter_mut() {
            if let Some(registry) = registry.as_table_like_mut()
                && (!with_credentials || name.get() == "crates-io")
            {
                retain(registry, |key| !matches!(key, "token" | "secret-key"));
            }
        }
    }
    toml_text(&document)
}

fn netrc(text: &str, hosts: &BTreeSet<String>) -> String {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let (mut words, mut kept, mut is_wanted) = (lines.flat_map(str::split_whitespace), Vec::new(), false);
    while let Some(word) = words.next() {
        let value = match word {
            "machine" | "login" | "password" | "account" => words.next(),
            _ => None,
        };
        if matches!(word, "machine" | "default" | "macdef") {
            is_wanted = value.is_some_and(|host| hosts.contains(&host.to_lowercase()));
        }
        if is_wanted {
            kept.extend([word].into_iter().chain(value));
        }
    }
    if kept.is_empty() { String::new() } else { kept.join(" ") + "\n" }
}
