//! `search_and_replace`: applies edits in order, to one file or several, all or none, and shows where they landed.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    edit_plan::{self, EditSummary, NumberedEdit, PlanOptions},
    etag, not_found,
    rewrite::{self, Rewritten},
    syntax_gate, yes,
};
use crate::{
    dispatch::{Effect, Reply},
    error::{Failure, Result},
    limits::MAX_RESULT_BYTES,
    settings::Settings,
    tools::{Call, Tool},
};

/// Each edit passes over the whole file.
const MAX_EDITS: usize = 10_000;

/// Each file holds four descriptors until all are written.
const MAX_EDITED_FILES: usize = 100;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// For edits that name no file of their own
    filepath: Option<String>,
    edits: Vec<GivenEdit>,
    /// Only show the diff
    #[serde(default)]
    dry_run: bool,
    /// Refuse bad syntax and likely mistakes
    #[serde(default = "yes")]
    validate: bool,
    /// Edit only if the file has this etag
    if_match: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct GivenEdit {
    old: String,
    new: String,
    #[serde(default)]
    replace_all: bool,
    filepath: Option<String>,
}

pub fn tool(_: &Settings) -> Tool {
    let description = "Edit files and show the diff. Edits apply in order, all or none. `old` must match one place \
                       unless replace_all: exactly, or else as whole lines with white space ignored, and then `new` is \
                       re-indented to fit. Encoding and line ends are kept.";
    Tool::new("search_and_replace", Effect::Changes, description, run)
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let (count, dry_run) = (arguments.edits.len(), arguments.dry_run);
    let mut files = call.blocking(move |call| edit(call, &arguments)).await?;
    let names = files.iter().map(|file| format!("'{}'", file.place)).collect::<Vec<_>>().join(", ");
    let fuzzy: usize = files.iter().map(|file| file.outcome.fuzzy).sum();
    let mut text = match dry_run {
        true => format!("DRY RUN - proposed changes for {names}\n"),
        false => {
            format!("Successfully applied {count} edits ({} exact, {fuzzy} fuzzy-matched) to {names}:\n", count - fuzzy)
        }
    };
    let cut = append_diffs(&mut text, &files);
    let is_one_file = files.len() == 1;
    for file in &mut files {
        for note in &file.notes {
            call.note(if is_one_file { Cow::Borrowed(note) } else { Cow::Owned(format!("'{}': {note}", file.place)) });
        }
        syntax_gate::note_added_error(&call, file).await;
    }
    if let Some(note) = cut {
        call.note(note);
    }
    Ok(Reply::text(text))
}

fn edit(call: &Call, arguments: &Arguments) -> Result<Vec<Rewritten<EditSummary>>> {
    let Arguments { edits, dry_run, validate, if_match, .. } = arguments;
    if !(1..=MAX_EDITS).contains(&edits.len()) {
        return Err(Failure::new(format!("`edits` must hold from 1 to {MAX_EDITS} edits."))
            .hint("Give each as {\"old\": \"text in the file\", \"new\": \"its replacement\"}."));
    }
    rewrite::check_size(call, "The new text", edits.iter().map(|edit| edit.new.len()).sum())?;
    let (paths, path_of_edit) = distinct_paths(arguments)?;
    let options = PlanOptions {
        total_edits: edits.len(),
        has_several_files: paths.len() > 1,
        dry_run: *dry_run,
        validate: *validate,
    };
    rewrite::rewrite(call, &paths, if_match.as_deref(), |place, current, own_paths| {
        let own = (1..).zip(edits).zip(&path_of_edit).filter(|(_, path)| own_paths.contains(path));
        let own = own.map(|((number, GivenEdit { old, new, replace_all, .. }), _)| NumberedEdit {
            number,
            old: old.into(),
            new: new.into(),
            replace_all: *replace_all,
        });
        edit_plan::plan(call, options, place, current.ok_or_else(|| not_found(place))?, own.collect())
    })
}

/// The paths that the edits name, the one that `if_match` is for first, and the index of each edit's path among them.
fn distinct_paths(arguments: &Arguments) -> Result<(Vec<&str>, Vec<usize>)> {
    let default = arguments.filepath.as_deref().filter(|path| !path.is_empty());
    let has_etag = etag::wanted(arguments.if_match.as_deref()).is_some();
    let (mut paths, mut path_of_edit) = (Vec::new(), Vec::new());
    if has_etag {
        paths.extend(default);
    }
    for (number, edit) in (1..).zip(&arguments.edits) {
        let path = edit.filepath.as_deref().filter(|path| !path.is_empty()).or(default).ok_or_else(|| {
            Failure::new(format!("Missing argument 'filepath': edit {number} names no file."))
                .hint("Nothing was done. Give `filepath` for the whole call, or in each edit.")
        })?;
        let index = paths.iter().position(|known| *known == path).unwrap_or(paths.len());
        if index == MAX_EDITED_FILES {
            return Err(Failure::new(format!("One call may edit at most {MAX_EDITED_FILES} files."))
                .hint("Nothing was done. Split the edits over several calls."));
        } else if index == paths.len() {
            paths.push(path);
        }
        path_of_edit.push(index);
    }
    if has_etag && default.is_none() && paths.len() > 1 {
        return Err(Failure::new("if_match is for one file, and the edits name several.")
            .hint("Nothing was done. Name that file in the call's own `filepath`."));
    }
    Ok((paths, path_of_edit))
}

/// Appends as much of the diffs as a result may hold, and gives a note if that is not all.
fn append_diffs(text: &mut String, files: &[Rewritten<EditSummary>]) -> Option<&'static str> {
    for line in files.iter().flat_map(|file| file.outcome.diff.split_inclusive('\n')) {
        if text.len() + line.len() >= MAX_RESULT_BYTES {
            return Some("the rest of the diff is not shown; read_file shows the file");
        }
        text.push_str(line);
    }
    let has_cut_lines = files.iter().any(|file| file.outcome.has_cut_lines);
    has_cut_lines.then_some("long lines of the diff are cut at …; read_file shows the file")
}
