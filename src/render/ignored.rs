//! The order in which a reader gets a diff's files: what git ignores comes last, and a build's many files as a count.

use std::collections::BTreeMap;

use super::notices::diff_kind;
use crate::{
    guard::autorun::AutorunPaths,
    history::{DiffReport, FileDiff},
    text::escape::OneLine,
    tree::{DiffKind, Entry, RelPath},
    workspace::{IgnoredPaths, Workspace},
};

/// A group of so few ignored files is shown like any others, since it may be `.env` or an editor's settings.
const MAX_SHOWN_OF_A_GROUP: usize = 8;

pub struct ArrangedFiles<'a> {
    /// In path order.
    pub sources: Vec<&'a FileDiff>,
    pub ignored: Vec<&'a FileDiff>,
    /// For each larger group of ignored files, a line such as `dist/: 3000 added`.
    pub counted: Vec<String>,
}

/// A group is an ignored folder, or the ignored files with one ending in another folder. One that the request named
/// is not counted, and neither is a file that runs by itself.
pub fn arrange<'a>(workspace: &Workspace, report: &'a DiffReport) -> ArrangedFiles<'a> {
    let (mut rules, autorun) = (IgnoredPaths::new(workspace), AutorunPaths::read(workspace));
    let mut arranged = ArrangedFiles { sources: Vec::new(), ignored: Vec::new(), counted: Vec::new() };
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for file in &report.files {
        let (path, is_dir) = (file.path.as_path(), file.states().all(Entry::is_folder));
        // A source that was moved to an ignored place is gone for git, which the reader must see.
        let was_source = file.moved_from.as_ref().is_some_and(|old| rules.top_of(old.as_path(), is_dir).is_none());
        match rules.top_of(path, is_dir) {
            Some(top) if !was_source && !autorun.contains(path) => {
                let group = if top == path && !is_dir {
                    (file.path.parent().unwrap_or_default(), Some(path.extension().unwrap_or_default()))
                } else {
                    (RelPath::from(top.as_path()), None)
                };
                groups.entry(group).or_default().push(file);
            }
            _ => arranged.sources.push(file),
        }
    }
    for ((folder, ending), files) in groups {
        if files.len() <= MAX_SHOWN_OF_A_GROUP || report.selection.passes_through(&folder) {
            arranged.ignored.extend(files);
            continue;
        }
        let pattern = match ending {
            Some(ending) if ending.is_empty() => "*".to_owned(),
            Some(ending) => format!("*.{}", OneLine(ending.as_encoded_bytes())),
            None => String::new(),
        };
        arranged.counted.push(format!("{folder}/{pattern}: {}", counts(&files)));
    }
    arranged.ignored.sort_by(|one, other| one.path.cmp(&other.path));
    arranged
}

/// As `2 added, 1 deleted`.
fn counts(files: &[&FileDiff]) -> String {
    let word = |file: &FileDiff| if file.is_only_moved() { "moved" } else { diff_kind(file.kind()) };
    let words = [DiffKind::Added, DiffKind::Modified, DiffKind::Deleted].map(diff_kind).into_iter().chain(["moved"]);
    let counts = words.map(|each| (files.iter().filter(|file| word(file) == each).count(), each));
    let phrases: Vec<_> =
        counts.filter(|(count, _)| *count > 0).map(|(count, each)| format!("{count} {each}")).collect();
    phrases.join(", ")
}
