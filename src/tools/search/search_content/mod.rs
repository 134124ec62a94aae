//! `search_content`: finds lines by regular expression.
//!
//! All files are searched in parallel to count their matches. Those on the page are then read again for their lines,
//! so a late page takes no more memory than the first.

mod accents;
mod file;
mod page;
mod pattern;
mod tally;

use std::{ffi::OsString, os::unix::fs::FileExt, path::Path};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use self::{
    file::{ContentSearch, FileOutcome, FileSearcher},
    page::{LineSelection, MAX_SHOWN_LINE_BYTES, MatchPage, PageWriter},
    pattern::{PatternCost, PatternOptions, SearchPattern},
    tally::{MatchCounter, MatchTally},
};
use super::{
    SearchBudget,
    glob::{self, GlobPatterns, GlobScope},
};
use crate::{
    dispatch::{Effect, Reply},
    error::{Failure, Result},
    fs::FileKind,
    guard::secrets::KEY_FILE_BYTES,
    limits::MAX_RESULT_BYTES,
    settings::Settings,
    text::{escape::escape_name, lines},
    tools::{
        Call, Tool,
        files::{self, here},
    },
    workspace::{LastLink, ResolvedPath, WalkGaps, watch::WatchStatus},
};

const MAX_CONTEXT_LINES: usize = 100;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    pattern: String,
    /// A folder or a file
    #[serde(default = "here")]
    path: String,
    /// Only files like *.py or *.ts,*.tsx
    glob: Option<String>,
    /// The pattern is plain text
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    ignore_case: bool,
    /// Lines around each match
    #[serde(default)]
    context: usize,
    #[serde(default)]
    include_ignored: bool,
    #[serde(default)]
    output: SearchOutput,
    /// Results to skip
    #[serde(default)]
    offset: usize,
    /// \n and (?s). match line breaks
    #[serde(default)]
    multiline: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum SearchOutput {
    #[default]
    Lines,
    Files,
    Count,
}

pub fn tool(_: &Settings) -> Tool {
    let description = "Find lines by regular expression, as path:line:text. Skips binary files, .git, .venv, \
                       node_modules and what git ignores.";
    Tool::blocking("search_content", Effect::Reads, description, run)
}

fn run(call: &Call, arguments: Arguments) -> Result<Reply> {
    let place = call.workspace().resolve(&arguments.path, LastLink::Follow)?;
    let options = PatternOptions {
        is_literal: arguments.literal,
        ignores_case: arguments.ignore_case,
        is_multiline: arguments.multiline,
    };
    let cost = PatternCost::of(&arguments.pattern, options)?;
    let _memory = call.reserve_memory(cost.memory_bytes(), "This pattern")?;
    let budget = SearchBudget::new(call);
    let search = ContentSearch {
        budget: &budget,
        pattern: SearchPattern::compile(&arguments.pattern, options, cost)?,
        has_reserved_memory: cost.memory_bytes() > 0,
        trusts_short_reads: matches!(call.workspace().watcher().status(), WatchStatus::Watching { .. }),
        large_file_turn: Mutex::default(),
    };
    let (tally, mut gaps) = count_matches(&search, &place, &arguments)?;
    call.check_cancelled()?;

    let totals = Totals { lines: tally.lines, files: tally.files.total };
    let files = tally.files.into_sorted();
    let page = match arguments.output {
        SearchOutput::Lines => {
            // The page gets time of its own, or a search that ran out of it would show nothing.
            let search = ContentSearch { budget: &SearchBudget::new(call), ..search };
            page_of_lines(&search, &files, &arguments, &mut gaps)
        }
        SearchOutput::Files | SearchOutput::Count => page_of_files(&files, &arguments),
    };
    call.check_cancelled()?;
    totals.note_page(call, &arguments, page.matches);
    super::note_gaps(&budget, &gaps, totals.lines == 0);
    let skipped = tally.documents.total;
    if let Some(first) = tally.documents.into_sorted().pop() {
        let more = if skipped > 1 { format!(" and {} more", skipped - 1) } else { String::new() };
        call.note(format!(
            "the text of documents is not searched: '{}'{more}; read_file shows PDF, Excel and Word files",
            escape_name(&first)
        ));
    }
    if totals.lines > 0 {
        return Ok(Reply::text(if page.matches > 0 {
            page.text
        } else {
            format!("No results at offset={}.", arguments.offset)
        }));
    }
    glob::note_backslash(call, arguments.glob.as_deref().unwrap_or_default());
    if arguments.multiline
        && !arguments.literal
        && arguments.pattern.contains(".*")
        && !arguments.pattern.contains("(?s")
    {
        call.note("a dot matches a line break only after (?s)");
    }
    let pattern = call.masker().mask(&arguments.pattern).into_owned();
    Ok(Reply::text(format!("No matches found for pattern '{}'.", lines::excerpt(&pattern, 0, MAX_SHOWN_LINE_BYTES))))
}

fn count_matches(
    search: &ContentSearch,
    place: &ResolvedPath,
    arguments: &Arguments,
) -> Result<(MatchTally, WalkGaps)> {
    let call = search.budget.call;
    // Each file has a match, so these are enough to fill the page.
    let tally = Mutex::new(MatchTally::new(arguments.offset.saturating_add(call.settings().max_search_results)));
    let count = |searcher: &mut FileSearcher, file, path: &Path| {
        let mut counter = MatchCounter::default();
        let outcome = searcher.search(&file, &mut counter);
        if searcher.is_document(path) {
            tally.lock().documents.offer(path.into());
        }
        if counter.0 > 0 {
            tally.lock().add(path, counter.0);
        }
        outcome
    };
    let failed = |error| Failure::io("search", place, &error);
    let gaps = if files::existing(place)?.kind == FileKind::Dir {
        let walked = call.workspace().walk(
            place.path(),
            &scope(call, place, arguments)?,
            &|| search.budget.is_spent(),
            || FileSearcher::new(search, None),
            |searcher, entry| {
                if entry.kind == FileKind::File && !search.budget.is_spent() {
                    count(searcher, entry.dir.open_listed_file(entry.name)?, entry.path)?;
                }
                Ok(())
            },
        );
        walked.map_err(failed)?
    } else {
        let (file, _) = files::open(place)?.ok_or_else(|| files::not_found(place))?;
        if count(&mut FileSearcher::new(search, None), file, place.path()).map_err(failed)? == FileOutcome::Binary {
            call.note("it is a binary file, and was not searched");
        }
        WalkGaps::default()
    };
    Ok((tally.into_inner(), gaps))
}

/// A glob with a `/` may start at the searched folder or at the root, and one after `!` excludes.
fn scope(call: &Call, place: &ResolvedPath, arguments: &Arguments) -> Result<GlobScope> {
    let (wanted, excluded) = glob::wanted_and_excluded(call.workspace(), arguments.glob.as_deref().unwrap_or_default());
    let excluded = GlobPatterns::new(excluded.iter().map(String::as_str))?;
    Ok(GlobScope::new(place.path(), &wanted, excluded, arguments.include_ignored)?.starting_at_either())
}

fn page_of_lines(
    search: &ContentSearch,
    files: &[(OsString, usize)],
    arguments: &Arguments,
    gaps: &mut WalkGaps,
) -> MatchPage {
    let (call, context) = (search.budget.call, arguments.context.min(MAX_CONTEXT_LINES));
    let mut searcher = FileSearcher::new(search, Some(context));
    let (mut page, mut skip) = (MatchPage::default(), arguments.offset);
    for (path, count) in files.iter().map(|(path, count)| (Path::new(path), *count)) {
        let room = call.settings().max_search_results - page.matches;
        if room == 0 || page.is_full {
            break;
        } else if skip < count {
            let selection = LineSelection { skip, take: room.min(count - skip), context };
            let wanted = page.matches + selection.take;
            let searched = call.workspace().root().open_file_beneath(path).and_then(|file| {
                let mut start = [0; KEY_FILE_BYTES];
                let length = file.read_at(&mut start, 0)?;
                let masker = call.secrets().notice(path, &start[..length]);
                let mut writer = PageWriter::new(&mut page, path, selection, &search.pattern.matcher, &masker);
                searcher.search(&file, &mut writer)
            });
            // An error after the last match was also met, and noted, while counting.
            if let Err(error) = searched
                && page.matches < wanted
            {
                gaps.add_unreadable(path, error);
            }
        }
        skip = skip.saturating_sub(count);
    }
    page
}

fn page_of_files(files: &[(OsString, usize)], arguments: &Arguments) -> MatchPage {
    let mut page = MatchPage::default();
    for (path, count) in files.iter().skip(arguments.offset) {
        let count = if arguments.output == SearchOutput::Count { format!(":{count}") } else { String::new() };
        let line = format!("{}{count}\n", escape_name(path));
        if page.text.len() + line.len() > MAX_RESULT_BYTES {
            break;
        }
        page.text.push_str(&line);
        page.matches += 1;
    }
    page
}

struct Totals {
    lines: usize,
    files: usize,
}

impl Totals {
    /// Says which part of the results the `shown` ones are, unless they are all.
    fn note_page(&self, call: &Call, Arguments { offset, output, .. }: &Arguments, shown: usize) {
        let counted = |count: usize, one: &str, many: &str| format!("{count} {}", if count == 1 { one } else { many });
        let (lines, files) = (counted(self.lines, "match", "matches"), counted(self.files, "file", "files"));
        let (total, unit, other) = match output {
            SearchOutput::Lines => (self.lines, "matches", format!("in {files}")),
            SearchOutput::Files | SearchOutput::Count => (self.files, "files", format!("with {lines} in all")),
        };
        if shown == total || shown == 0 {
            if total > shown || (*output == SearchOutput::Count && total > 1) {
                call.note(format!("{lines} in {files}"));
            }
            return;
        }
        let end = offset + shown;
        let part =
            if *offset == 0 { format!("the first {shown} {unit}") } else { format!("{unit} {}-{end}", offset + 1) };
        let next = if end < total {
            format!("; pass offset={end} for more, or narrow the pattern, path or glob")
        } else {
            String::new()
        };
        call.note(format!("showing {part} of {total}, {other}{next}"));
    }
}
