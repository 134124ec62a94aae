//! The hosts in lock files and in git's configuration. No I/O.

use std::{collections::BTreeSet, path::Path};

use crate::workspace::git::config;

/// Besides `*.lock`.
#[rustfmt::skip]
const LOCK_FILES: [&str; 7] = [
    "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "conda-lock.yml", "pylock.toml", "Package.resolved",
    "requirements.txt",
];

/// Under these keys a package's author says what they like, and nothing is fetched from there.
const ASIDES: [&str; 8] =
    ["authors", "deprecated", "description", "extra", "funding", "homepage", "license", "support"];

const REMOTE_KEYS: [&str; 5] = ["remote.*.url", "remote.*.pushurl", "remote.*.lfsurl", "submodule.*.url", "lfs.url"];

pub fn is_lock_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "lock")
        || path.file_name().is_some_and(|name| LOCK_FILES.iter().any(|each| name == *each))
}

/// The hosts from which packages are fetched.
pub fn of_lock_file(content: &[u8]) -> BTreeSet<String> {
    let text = String::from_utf8_lossy(content);
    let (mut authorities, mut aside_depth) = (BTreeSet::new(), None);
    for line in text.trim_start_matches('\u{feff}').lines() {
        let (words, depth) = (line.trim_start(), line.len() - line.trim_start().len());
        if aside_depth.is_some_and(|aside| depth > aside) || words.starts_with('#') {
            continue;
        }
        let key = words.split([':', '=']).next().unwrap_or_default().trim_matches(['"', ' ']);
        aside_depth = if ASIDES.iter().any(|aside| key.eq_ignore_ascii_case(aside)) { Some(depth) } else { None };
        if aside_depth.is_none() {
            let ends = |letter: char| letter.is_whitespace() || "/?#\"',\\".contains(letter);
            authorities.extend(words.split("://").skip(1).filter_map(|rest| rest.split(ends).next()));
        }
    }
    authorities.into_iter().filter_map(host_of).collect()
}

/// The hosts of the remotes, also where one is written as `user@host:path`.
pub fn of_git_config(content: &[u8]) -> BTreeSet<String> {
    let values = config::values(content).unwrap_or_default();
    let remotes = values.iter().filter(|(key, _)| REMOTE_KEYS.iter().any(|pattern| key.matches(pattern)));
    let host = |url: &Vec<u8>| {
        let url = str::from_utf8(url).ok()?;
        match url.split_once("://") {
            Some((_, rest)) => host_of(rest.split('/').next()?),
            None => host_of(url.split_once(':')?.0),
        }
    };
    remotes.flat_map(|(_, urls)| urls).filter_map(host).collect()
}

fn host_of(authority: &str) -> Option<String> {
    let host = authority.rsplit('@').next()?;
    let end = if host.starts_with('[') { host.find(']')? + 1 } else { host.find(':').unwrap_or(host.len()) };
    Some(url::Host::parse(&host[..end]).ok()?.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_file_names_where_packages_come_from_and_not_what_their_authors_link_to() {
        let lock = "\u{feff}# see https://comment.test\r\n{\n  \"resolved\": \"https://me:pw@Files.test:8443/a.tgz\",\n  \
                    \"funding\": {\n    \"url\": \"https://alms.test\"\n  },\n  \"deprecated\": \"https://old.test\",\n  \
                    source = \"git+ssh://git@code.test/a\"\n}";
        assert_eq!(Vec::from_iter(of_lock_file(lock.as_bytes())), ["code.test", "files.test"]);
    }

    #[test]
    fn remotes_are_read_in_each_spelling() {
        let config = "[remote \"a\"]\nurl = git@one.test:a/b\npushurl = ssh://git@[2001:db8::1]:22/a\n\
                      [remote \"b\"]\nurl = ../a:b\n[user]\nurl = https://other.test\n";
        assert_eq!(Vec::from_iter(of_git_config(config.as_bytes())), ["[2001:db8::1]", "one.test"]);
    }
}
