//! Filters and merge drivers: the programs that attributes name, and that decide what git stores.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};
use gix_config::File;

use super::{RepositoryLayout, read_repository_config, read_small_file};

const FILTER: &str = "filter";
const KEYS: [(&str, &[&str]); 2] =
    [(FILTER, &["clean", "smudge", "process", "required"]), ("merge", &["driver", "recursive"])];

/// One named section of git's configuration.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Driver {
    pub section: &'static str,
    pub name: BString,
    pub values: Vec<(&'static str, BString)>,
}

impl Driver {
    pub(super) fn all_in(config: &File) -> Vec<Self> {
        let mut drivers = Vec::new();
        for (section, keys) in KEYS {
            let sections = config.sections_by_name(section).into_iter().flatten();
            let names: BTreeSet<_> =
                sections.filter_map(|each| each.header().subsection_name().map(BString::from)).collect();
            for name in names {
                // A key with no `=` is true.
                let value = |key: &'static str| {
                    let value = config.string_implicit_by(section, Some(name.as_bstr()), key)?;
                    Some((key, value.unwrap_or_else(|| "true".into())))
                };
                let values = keys.iter().copied().filter_map(value).collect();
                drivers.push(Self { section, name, values });
            }
        }
        drivers
    }

    fn required_filter(name: &BString) -> Self {
        Self { section: FILTER, name: name.clone(), values: vec![("required", "true".into())] }
    }
}

/// What makes git fail where one of the `global` or the repository's filters cannot run. Otherwise it would store the
/// file unfiltered. Unless `global` is known to be complete, a filter that is only named by an attribute fails too.
pub fn required_filters(global: &[Driver], repository: Option<&RepositoryLayout>, is_complete: bool) -> Vec<Driver> {
    let local = repository.and_then(|repository| read_repository_config(&repository.common_dir, "config"));
    let local = local.as_ref().map(Driver::all_in).unwrap_or_default();
    let filters = || global.iter().chain(&local).filter(|driver| driver.section == FILTER);
    let defined: BTreeSet<_> = filters().map(|filter| &filter.name).collect();
    let mut required = Vec::new();
    for &name in &defined {
        let last = |key: &str| {
            let values = filters().filter(|filter| filter.name == *name).flat_map(|filter| &filter.values);
            values.filter(|(each, _)| *each == key).map(|(_, value)| value).next_back()
        };
        let has = |key: &str| last(key).is_some_and(|value| !value.is_empty());
        if last("required").is_some_and(|value| is_true(value)) || !(has("process") || has("clean") || has("smudge")) {
            continue;
        }
        let mut filter = Driver::required_filter(name);
        // A required filter must have both directions.
        filter.values.extend(["clean", "smudge"].into_iter().filter(|key| !has(key)).map(|key| (key, "cat".into())));
        required.push(filter);
    }
    if let Some(repository) = repository
        && !is_complete
    {
        let unknown = filters_named_in(repository).into_iter().filter(|name| !defined.contains(name));
        required.extend(unknown.map(|name| Driver::required_filter(&name)));
    }
    required
}

fn filters_named_in(repository: &RepositoryLayout) -> BTreeSet<BString> {
    let in_tree = read_small_file(&repository.work_tree, ".gitattributes");
    let in_git_folder = read_small_file(&repository.common_dir.join("info"), "attributes");
    let lines = in_tree.iter().chain(&in_git_folder).flat_map(|text| text.lines());
    let words = lines.filter(|line| !line.trim_start().starts_with(b"#")).flat_map(|line| line.fields().skip(1));
    words.filter_map(|word| word.strip_prefix(b"filter=")).map(BString::from).collect()
}

/// As git reads a boolean.
pub(super) fn is_true(value: &[u8]) -> bool {
    !["", "false", "no", "off", "0"].iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
}
