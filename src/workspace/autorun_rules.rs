//! Matches paths against the table of the files that run by themselves.

use std::{ffi::OsStr, path::Path, sync::LazyLock};

use super::policy::{AUTORUN_PATHS, folder_rule};

/// Marks what the guard has set aside in place, in a name such as `pre-commit.held-ID`.
pub const SET_ASIDE_MARK: &str = ".held-";

/// As in `.envrc.example`, which nothing loads.
const TEMPLATE_ENDINGS: [&str; 4] = [".dist", ".example", ".sample", ".template"];

/// The names of each rule.
static RULES: LazyLock<Vec<Vec<&str>>> =
    LazyLock::new(|| AUTORUN_PATHS.iter().map(|rule| rule.split('/').collect()).collect());

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RuleMatch {
    /// The path is what a rule names, or lies in that. `is_nested` unless the rule starts at the workspace's root.
    Whole { is_nested: bool },
    /// The path is on the way to what a rule names, as `.vscode` is.
    OnTheWay,
}

/// `path` is from the workspace's root. No rule holds among installed packages.
pub fn rule_match(path: &Path) -> Option<RuleMatch> {
    if is_in_packages(path) {
        return None;
    }
    let (names, mut found) = (Vec::from_iter(path.iter()), None);
    for (start, first) in names.iter().enumerate() {
        for rule in rules_that_begin_with(first) {
            if !rule.iter().zip(&names[start..]).all(|(pattern, name)| matches(pattern, name)) {
                continue;
            }
            if rule.len() <= names.len() - start {
                return Some(RuleMatch::Whole { is_nested: start > 0 });
            }
            found = Some(RuleMatch::OnTheWay);
        }
    }
    found
}

pub fn rules_that_begin_with(name: &OsStr) -> impl Iterator<Item = &'static [&'static str]> {
    // Nearly every name in a project is turned away here.
    let bytes = name.as_encoded_bytes();
    let may_match = bytes.starts_with(b".") || bytes.first().is_some_and(|first| FIRST_LETTERS.contains(first));
    let rules = if may_match || bytes.ends_with(b"workspace") { &RULES[..] } else { &[] };
    rules.iter().filter(move |rule| matches(rule[0], name)).map(Vec::as_slice)
}

/// Of the rules that begin with no dot.
const FIRST_LETTERS: &[u8] = b"lmopLMOP";

/// `*` is any text. Case does not count, as on a Mac's disk.
pub fn matches(pattern: &str, name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let is_inert = || {
        TEMPLATE_ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()))
            || memchr::memmem::find(name, SET_ASIDE_MARK.as_bytes()).is_some()
    };
    glob(pattern.as_bytes(), name) && !is_inert()
}

fn glob(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|skipped| glob(rest, &name[skipped..])),
        ([wanted, rest @ ..], [byte, tail @ ..]) => wanted.eq_ignore_ascii_case(byte) && glob(rest, tail),
        _ => pattern.is_empty() && name.is_empty(),
    }
}

pub fn is_in_packages(path: &Path) -> bool {
    path.iter().any(|name| folder_rule(name).is_rebuildable || name == "site-packages")
}

/// Whether a file in a git folder with this path would be its configuration.
pub fn has_git_config_name(path: &Path) -> bool {
    path.ends_with("config") || path.ends_with("config.worktree")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_is_found_at_the_root_and_below_it_but_not_among_packages() {
        for rule in AUTORUN_PATHS {
            let path = rule.replace('*', "x");
            assert_eq!(rule_match(path.as_ref()), Some(RuleMatch::Whole { is_nested: false }), "{rule}");
            assert_eq!(rule_match(&Path::new("a").join(&path)), Some(RuleMatch::Whole { is_nested: true }), "{rule}");
            assert_eq!(rule_match(&Path::new("node_modules/a").join(&path)), None, "{rule}");
        }
    }
}
