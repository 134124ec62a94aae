//! `search_workspace`: finds files by name.

use std::{ffi::OsString, path::PathBuf};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    SearchBudget,
    glob::{self, GlobPatterns, GlobScope},
};
use crate::{
    dispatch::{Effect, Reply},
    error::{Failure, Result},
    fs::FileKind,
    limits::MAX_RESULT_BYTES,
    settings::Settings,
    text::{escape::escape_name, lines},
    tools::{Call, Tool, files::SmallestN},
    workspace::{LastLink, PathError, ResolvedPath},
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// Such as *.py (at any depth) or src/**/*.{ts,tsx}
    pattern: String,
    #[serde(default)]
    exclude_patterns: Vec<String>,
    #[serde(default)]
    include_ignored: bool,
}

pub fn tool(_: &Settings) -> Tool {
    let description = "Find files by glob. Skips .git, .venv, node_modules and what git ignores, unless the \
                       pattern spells the folder out.";
    Tool::blocking("search_workspace", Effect::Reads, description, run)
}

fn run(call: &Call, Arguments { pattern, exclude_patterns, include_ignored }: Arguments) -> Result<Reply> {
    if pattern.is_empty() {
        return Err(Failure::new("The pattern is empty.").hint("Use a glob such as '*.py', or '*' for every file."));
    }
    let nothing = || Reply::text(format!("No files found matching pattern '{}'.", lines::excerpt(&pattern, 0, 500)));
    let excluded = exclude_patterns.iter().flat_map(|list| glob::split_list(list));
    let mut excluded: Vec<_> = excluded.map(|each| glob::relative(call.workspace(), each)).collect();
    let (start, wanted) = if glob::split_list(&pattern).len() > 1 {
        let (wanted, also_excluded) = glob::wanted_and_excluded(call.workspace(), &pattern);
        excluded.extend(also_excluded);
        (PathBuf::new(), wanted)
    } else {
        let Some((start, rest)) = split_at_folder(call, &pattern)? else { return Ok(nothing()) };
        (start, vec![rest])
    };
    let excluded = GlobPatterns::new(excluded.iter().map(|each| each.trim_end_matches('/')))?;
    let selection = GlobScope::new(&start, &wanted, excluded, include_ignored)?;

    let found = Mutex::new(SmallestN::<OsString>::new(call.settings().max_search_results));
    let budget = SearchBudget::new(call);
    let gaps = call.workspace().walk(
        &start,
        &selection,
        &|| budget.is_spent(),
        || (),
        |(), file| {
            found.lock().offer(file.path.into());
            Ok(())
        },
    );
    let gaps = gaps.map_err(|error| Failure::io("search", start.display(), &error))?;
    call.check_cancelled()?;

    let found = found.into_inner();
    let total = found.total;
    super::note_gaps(&budget, &gaps, total == 0);
    if total == 0 {
        glob::note_backslash(call, &pattern);
        return Ok(nothing());
    }
    let (mut text, mut listed) = (format!("Found {total} matches:"), 0);
    for path in found.into_sorted().iter().map(escape_name) {
        if text.len() + path.len() >= MAX_RESULT_BYTES {
            break;
        }
        text.extend(["\n", &path]);
        listed += 1;
    }
    if listed < total {
        call.note(format!("showing the first {listed} of {total}; narrow the pattern or add exclude_patterns"));
    }
    Ok(Reply::text(text))
}

/// The folder that the pattern's leading names lead to, and the rest of the pattern. `None` if there is no such folder.
/// The names go through the path guard, so they may be absolute, pass through links, or be `[id]`.
fn split_at_folder(call: &Call, pattern: &str) -> Result<Option<(PathBuf, String)>> {
    let is_folder =
        |place: &ResolvedPath| place.stat().is_ok_and(|stat| stat.is_some_and(|stat| stat.kind == FileKind::Dir));
    let resolve = |end: usize| call.workspace().resolve(&pattern[..end], LastLink::Follow);
    if let Err(error @ PathError::Windows(_)) = resolve(pattern.len()) {
        return Err(error.into());
    }
    let mut end = 0;
    for (slash, _) in pattern.match_indices('/') {
        if glob::has_wildcard(&pattern[end..slash]) && !resolve(slash + 1).is_ok_and(|place| is_folder(&place)) {
            break;
        }
        end = slash + 1;
    }
    let place = resolve(end)?;
    if !is_folder(&place) {
        let near: Vec<_> = place.near_misses().iter().map(escape_name).collect();
        let guess = near.first().map(|near| format!("; did you mean '{near}'?")).unwrap_or_default();
        call.note(format!("there is no folder '{place}'{guess}"));
        return Ok(None);
    }
    let rest = match &pattern[end..] {
        "" => "*".to_owned(),
        rest if rest.ends_with('/') => format!("{rest}**"),
        name if end > 0 && !name.contains('/') => format!("./{name}"),
        rest => rest.to_owned(),
    };
    Ok(Some((place.path().to_owned(), rest)))
}
