//! The keys of a git configuration file: which of them start a program, and how to set some and keep the rest.

use std::{collections::BTreeMap, fmt};

use bstr::{BString, ByteSlice};
use gix_config::file::Metadata;
use serde::{Deserialize, Serialize};

use crate::workspace::policy::AUTORUN_GIT_KEYS;

/// An alias for one of these, with plain words after it, starts nothing that the command itself would not.
const PLAIN_ALIAS_COMMANDS: [&str; 14] = [
    "add", "blame", "branch", "checkout", "commit", "diff", "log", "reset", "restore", "show", "stash", "status",
    "switch", "tag",
];

/// What `git lfs install` sets.
const LFS_FILTERS: [&str; 5] = [
    "git-lfs clean -- %f",
    "git-lfs smudge -- %f",
    "git-lfs smudge --skip -- %f",
    "git-lfs filter-process",
    "git-lfs filter-process --skip",
];

/// The section and the name are in lower case, as git compares them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ConfigKey {
    section: String,
    subsection: Option<Vec<u8>>,
    name: String,
}

/// Each key's values, in the order of the file.
pub type ConfigValues = BTreeMap<ConfigKey, Vec<Vec<u8>>>;

impl ConfigKey {
    /// `pattern` is `section.name` or `section.subsection.name`, with `*` for any subsection or name.
    pub fn matches(&self, pattern: &str) -> bool {
        let Some((section, rest)) = pattern.split_once('.') else { return false };
        let (subsection, name) = rest.rsplit_once('.').map_or((None, rest), |(middle, name)| (Some(middle), name));
        let is_same_subsection = match (subsection, &self.subsection) {
            (Some(wanted), Some(own)) => wanted == "*" || wanted.as_bytes().eq_ignore_ascii_case(own),
            (wanted, own) => wanted.is_none() && own.is_none(),
        };
        section == self.section && is_same_subsection && (name == "*" || name == self.name)
    }

    fn starts_program(&self, value: &[u8]) -> bool {
        if !AUTORUN_GIT_KEYS.iter().any(|pattern| self.matches(pattern)) {
            return false;
        }
        let is_one_of = |words: &[&str], text: &[u8]| words.iter().any(|word| word.as_bytes() == text);
        match (self.section.as_str(), self.name.as_str()) {
            ("core", "fsmonitor") | ("pager", _) => {
                !is_one_of(&["", "true", "false", "yes", "no", "on", "off", "0", "1"], &value.to_ascii_lowercase())
            }
            ("filter", _) => !is_one_of(&LFS_FILTERS, value),
            ("submodule", _) => value.starts_with(b"!"),
            ("protocol", _) => value != b"never",
            ("alias", _) => {
                let is_plain = value.iter().all(|byte| byte.is_ascii_alphanumeric() || b" -~^".contains(byte));
                let command = value.split_str(" ").next().unwrap_or_default();
                !is_plain || !is_one_of(&PLAIN_ALIAS_COMMANDS, command)
            }
            _ => true,
        }
    }
}

impl fmt::Display for ConfigKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subsection {
            Some(subsection) => write!(out, "{}.{}.{}", self.section, subsection.as_bstr(), self.name),
            None => write!(out, "{}.{}", self.section, self.name),
        }
    }
}

fn parse(text: &[u8]) -> Option<gix_config::File> {
    // Git ends a value at a NUL, and the parser does not.
    if text.contains(&0) {
        return None;
    }
    gix_config::File::from_bytes_no_includes(text, Metadata::api(), Default::default()).ok()
}

fn key_in(section: &gix_config::file::SectionRef, name: &str) -> ConfigKey {
    let header = section.header();
    ConfigKey {
        section: header.name().to_string().to_ascii_lowercase(),
        subsection: header.subsection_name().map(|subsection| subsection.to_vec()),
        name: name.to_ascii_lowercase(),
    }
}

/// Every key of the file `text`, without what it includes. `None` if it does not parse.
pub fn values(text: &[u8]) -> Option<ConfigValues> {
    let mut values = ConfigValues::new();
    for section in parse(text)?.sections() {
        for (name, value) in section.body() {
            let is_bare = value.is_empty() && section.value_implicit(&name) == Some(None);
            values.entry(key_in(&section, &name)).or_default().push(if is_bare { "true".into() } else { value.into() });
        }
    }
    Some(values)
}

/// As [`values`], but only the keys that start a program or include a file.
pub fn program_values(text: &[u8]) -> Option<ConfigValues> {
    let mut values = values(text)?;
    values.retain(|key, values| values.iter().any(|value| key.starts_program(value)));
    Some(values)
}

/// The keys whose values differ, a key that only one side has included.
pub fn differing_keys<'a>(one: &'a ConfigValues, other: &'a ConfigValues) -> impl Iterator<Item = &'a ConfigKey> {
    let changed = one.iter().filter(|(key, values)| other.get(key) != Some(values)).map(|(key, _)| key);
    changed.chain(other.keys().filter(|key| !one.contains_key(key)))
}

/// `text` with each of `keys` as `source` has it, or else removed. All other lines stay.
/// `None` if it does not parse, or if the result would not say exactly that.
pub fn with_keys_from(text: &[u8], keys: &[&ConfigKey], source: &ConfigValues) -> Option<Vec<u8>> {
    let (mut file, mut expected) = (parse(text)?, values(text)?);
    for &key in keys {
        let holders: Vec<_> =
            file.sections().filter(|section| key_in(section, &key.name) == *key).map(|section| section.id()).collect();
        for id in holders {
            let mut section = file.section_mut_by_id(id)?;
            while section.remove(&key.name).is_some() {}
            if section.num_values() == 0 {
                file.remove_section_by_id(id);
            }
        }
        expected.remove(key);
        let Some(wanted) = source.get(key) else { continue };
        // Parsed again, so that the last line is sure to have ended.
        let mut so_far = file.to_bstring();
        if !so_far.is_empty() && !so_far.ends_with(b"\n") {
            so_far.push(b'\n');
        }
        file = parse(&so_far)?;
        let subsection = key.subsection.clone().map(BString::from);
        let mut section =
            file.section_mut_or_create_new(&key.section, subsection.as_ref().map(|it| it.as_bstr())).ok()?;
        for value in wanted {
            section.push(&key.name, Some(value.as_bstr())).ok()?;
        }
        expected.insert(key.clone(), wanted.clone());
    }
    let result: Vec<u8> = file.to_bstring().into();
    (values(&result)? == expected).then_some(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program_keys(text: &str) -> Vec<String> {
        program_values(text.as_bytes()).unwrap().keys().map(ToString::to_string).collect()
    }

    #[test]
    fn every_spelling_of_a_key_is_the_same_key() {
        for text in [
            "[core]\n\tfsmonitor = ./x\n",
            "[CORE] FsMonitor=./x",
            "\u{feff}[core]\r\nfsmonitor = \"./\\\r\nx\" ; why\r\n",
            "[user]name=a\n[core]bare\n[core]fsmonitor=./x\nfsmonitor=false\n",
        ] {
            assert_eq!(program_keys(text), ["core.fsmonitor"], "{text:?}");
        }
        assert_eq!(program_keys("[filter.LFS]\nclean = x\n"), ["filter.lfs.clean"]);
        assert_eq!(program_keys("[includeIf \"gitdir:a.b/\"]\npath = x\n"), ["includeif.gitdir:a.b/.path"]);
    }

    #[test]
    fn harmless_keys_and_values_start_nothing() {
        let harmless = "[remote \"up\"]\nurl = ../x\n[branch \"main\"]\nremote = up\n[core]\nfsmonitor\n\
                        [pager]\nlog = false\n[alias]\nst = status -sb\n[submodule \"a\"]\nupdate = rebase\n";
        assert_eq!(program_keys(harmless), [""; 0]);
        let aliases = "[alias]\na = !sh\nb = -c core.pager=x log\nc = rebase -x make\nd = log --output=x\n";
        assert_eq!(program_keys(aliases), ["alias.a", "alias.b", "alias.c", "alias.d"]);
    }

    #[test]
    fn setting_keys_keeps_the_other_lines() {
        let text = b"# mine\n[core] pager = x\n\tbare = false\n[alias]\n\tx = !y\n[user]\n\tname = A";
        let source = values(b"[user]\nsigned\n[diff \"a b\"]\ntextconv = \"one ; two\"\n").unwrap();
        let present = program_values(text).unwrap();
        let keys: Vec<_> = differing_keys(&present, &source).collect();
        let result = String::from_utf8(with_keys_from(text, &keys, &source).unwrap()).unwrap();
        assert_eq!(program_keys(&result), ["diff.a b.textconv"]);
        assert!(result.starts_with("# mine\n") && result.contains("\tname = A\n") && !result.contains("alias"));
    }
}
