//! Works out what a call's edits make of one file.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::{
    charset::{self, FileCharset},
    edit_failure::FailedEdit,
    mistakes, objection,
    rewrite::{self, CurrentFile, FilePlan, Given},
    syntax_gate::{self, GateResult},
};
use crate::{
    documents::TextView,
    error::{Failure, Result},
    guard::secrets::{MARKER_START, Masker},
    limits::MAX_RESULT_BYTES,
    text::{
        abridge::{self, AbridgedDiff},
        document::Document,
        edit::{AppliedEdit, Edit, EditError},
        encoding::Charset,
        escape::escape_name,
        notebook::{CellSources, is_notebook_name},
        syntax::with_finite_numbers,
    },
    tools::Call,
    workspace::ResolvedPath,
};

const MAX_NOTES_PER_FILE: usize = 20;

pub struct NumberedEdit<'a> {
    /// Among all edits of the call, from 1.
    pub number: usize,
    pub old: Cow<'a, str>,
    pub new: Cow<'a, str>,
    pub replace_all: bool,
}

#[derive(Clone, Copy)]
pub struct PlanOptions {
    pub total_edits: usize,
    pub has_several_files: bool,
    pub dry_run: bool,
    pub validate: bool,
}

pub struct EditSummary {
    /// How many edits matched only loosely.
    pub fuzzy: usize,
    /// All of it, or a little more than a result can hold.
    pub diff: String,
    pub has_cut_lines: bool,
}

pub fn plan(
    call: &Call,
    options: PlanOptions,
    place: &ResolvedPath,
    current: &CurrentFile,
    mut edits: Vec<NumberedEdit<'_>>,
) -> Result<FilePlan<EditSummary>> {
    let found = editable_charset(call, place, current)?;
    let charset = found.charset;
    let masker = call.secrets().learn(place.path(), &current.bytes);
    let mut notes = unmask(&masker, &current.bytes, charset, &mut edits)?;
    let doubt = found.doubt(&current.bytes, edits.iter().map(|edit| &*edit.new));
    notes.extend(objection::raise(place, options.validate, doubt)?);
    let editor = FileEditor { call, options, place, masker: &masker, original: &current.bytes, charset, edits: &edits };
    let edited = if !is_notebook_name(place.path()) {
        editor.apply_all(EditTarget::RawText)
    } else if current.seen.as_ref().is_some_and(|seen| seen.as_cells) || editor.would_stray(&mut notes) {
        editor.apply_all(EditTarget::CellsFirst)
    } else {
        // Edits that only together leave the raw text valid must not be taken one by one as edits of cells.
        match editor.apply_all(EditTarget::RawText) {
            Ok(edited) if is_json(&edited.bytes, charset) => {
                if edits.iter().any(|edit| edit.new.contains('\\')) {
                    notes.push("applied to the raw JSON, so a backslash in `new` is JSON's".to_owned());
                }
                Ok(edited)
            }
            _ => editor.apply_all(EditTarget::RawTextFirst),
        }
    };
    let EditedFile { bytes, fuzzy, notes: edit_notes } = edited?;
    notes.extend(edit_notes);
    notes.truncate(MAX_NOTES_PER_FILE);

    let (before, after) = (Document::text_of(&current.bytes, charset), Document::text_of(&bytes, charset));
    let objections =
        [mistakes::in_change(place.path(), &before, &after), charset::against_declaration(charset, &before, &after)];
    notes.extend(objection::raise(place, options.validate, objections.into_iter().flatten())?);
    let GateResult { note, source } = match options.validate {
        true => syntax_gate::check(place, &masker, Some(&before), &after)?,
        false => GateResult::default(),
    };
    notes.extend(note);
    // An edit that matched exactly did what the agent wrote, which need not be read back to it.
    let AbridgedDiff { text: diff, has_cut_lines } = if fuzzy == 0 && !options.dry_run {
        landings(place, &masker, [&before, &after], options.has_several_files)
    } else {
        shown_diff(place, &masker, &before, &after)
    };
    drop(after);
    let is_changed = *bytes != *current.bytes;
    if !is_changed && !edits.is_empty() {
        notes.push(
            "the file is unchanged: `new` comes to the same text as `old`, and line ends are kept; write_file's \
             line_ends converts them"
                .to_owned(),
        );
    }
    let bytes = (is_changed && !options.dry_run).then(|| bytes.into_owned());
    Ok(FilePlan { bytes, given: Given::Edits, notes, source, outcome: EditSummary { fuzzy, diff, has_cut_lines } })
}

fn editable_charset(call: &Call, place: &ResolvedPath, current: &CurrentFile) -> Result<FileCharset> {
    let size = current.stat.size;
    if !current.is_whole {
        let largest = rewrite::max_held_bytes(call);
        return Err(Failure::new(format!("'{place}' is too large to edit: {size} bytes, and the limit is {largest}."))
            .hint("Use a command such as sed."));
    }
    current.charset().ok_or_else(|| {
        let hint = match TextView::of_document(place.path(), &current.bytes) {
            Some(_) => "read_file shows only its text. Change it with a program that knows its format.",
            None => "Replace it with write_file and encoding=\"base64\".",
        };
        Failure::new(format!("'{place}' is a binary file ({size} bytes), which cannot be edited as text.")).hint(hint)
    })
}

/// Gives each marker in `edits` the value that the file holds, and gives notes on the others.
fn unmask(masker: &Masker, bytes: &[u8], charset: Charset, edits: &mut [NumberedEdit<'_>]) -> Result<Vec<String>> {
    let (mut file_text, mut notes) = (None, Vec::new());
    let given = edits.iter_mut().flat_map(|edit| [&mut edit.old, &mut edit.new]);
    for text in given.filter(|text| !masker.is_empty() && text.contains(MARKER_START)) {
        let unmasked = masker.unmask(text, file_text.get_or_insert_with(|| Document::text_of(bytes, charset)))?;
        notes.extend(unmasked.note().filter(|note| !notes.contains(note)));
        *text = Cow::Owned(unmasked.text.into_owned());
    }
    Ok(notes)
}

fn is_json(bytes: &[u8], charset: Charset) -> bool {
    serde_json::from_str::<IgnoredAny>(&with_finite_numbers(&charset.decode(bytes).text)).is_ok()
}

/// What an edit is matched against. Only a notebook has a choice.
#[derive(Clone, Copy)]
enum EditTarget {
    RawText,
    /// The cells' source, where the raw text has no match or would stop being JSON.
    RawTextFirst,
    /// The agent has read the cells or renames something in them, so a match in an output is none.
    CellsFirst,
}

struct FileEditor<'a> {
    call: &'a Call,
    options: PlanOptions,
    place: &'a ResolvedPath,
    masker: &'a Masker,
    original: &'a [u8],
    charset: Charset,
    edits: &'a [NumberedEdit<'a>],
}

struct EditedFile<'a> {
    bytes: Cow<'a, [u8]>,
    fuzzy: usize,
    notes: Vec<String>,
}

impl<'a> FileEditor<'a> {
    /// Whether a `replace_all` in a notebook's source would also hit its keys or outputs, such as `df` in a plot's
    /// base64. One that has matches only there gets a note.
    fn would_stray(&self, notes: &mut Vec<String>) -> bool {
        let document = Document::with_charset(self.original, self.charset);
        let renames: Vec<_> = self.edits.iter().filter(|edit| edit.replace_all).collect();
        if renames.is_empty() {
            return false;
        }
        let Some(cells) = CellSources::of(&document) else { return false };
        let mut strays = false;
        for NumberedEdit { number, old, .. } in renames {
            let [in_cells, in_all] = [cells.text(), document.text()].map(|text| text.matches(&**old).count());
            strays |= 0 < in_cells && in_cells < in_all;
            if in_cells == 0 && in_all > 0 && !old.contains(['\\', '"']) {
                notes.push(format!("edit {number} matches no cell's source, only outputs, keys or metadata"));
            }
        }
        strays
    }

    fn apply_all(&self, target: EditTarget) -> Result<EditedFile<'a>> {
        // A file may not grow past the write limit. One that is already past it may grow by that much.
        let limit = self.call.settings().max_write_bytes as usize;
        let largest = if self.original.len() <= limit { limit } else { self.original.len() + limit };
        let mut file = EditedFile { bytes: self.original.into(), fuzzy: 0, notes: Vec::new() };
        for (index, NumberedEdit { number, old, new, replace_all }) in self.edits.iter().enumerate() {
            self.call.check_cancelled()?;
            let document = Document::with_charset(&file.bytes, self.charset);
            let edit = Edit { old, new, replace_all: *replace_all, is_forced: !self.options.validate };
            let room = largest.saturating_sub(file.bytes.len());
            let failed = |error, cells| {
                let (place, masker, total) = (self.place, self.masker, self.options.total_edits);
                FailedEdit {
                    place,
                    masker,
                    edit,
                    number: *number,
                    total,
                    is_first: index == 0,
                    document: &document,
                    cells,
                }
                .explain(&error)
            };
            let raw = edit.apply(&document, room);
            let tries_cells = match (target, &raw) {
                (EditTarget::RawText, _) => false,
                (EditTarget::RawTextFirst, Ok(applied)) => !is_json(&applied.bytes, self.charset),
                (EditTarget::RawTextFirst, Err(error)) => matches!(error, EditError::Miss(_)),
                (EditTarget::CellsFirst, _) => true,
            };
            let cells = if tries_cells { CellSources::of(&document) } else { None };
            let applied = match (cells.as_ref().map(|cells| cells.apply(edit, room)), raw) {
                (Some(Ok(in_cells)), _) => {
                    file.notes.push(format!("edit {number} was applied to the source of the cells"));
                    in_cells
                }
                (None | Some(Err(EditError::Miss(_))), Ok(raw)) => raw,
                // The raw text's error says more if that has matches, or if `old` looks like a quote of it.
                (Some(Err(EditError::Miss(_))), Err(error))
                    if !matches!(error, EditError::Miss(_)) || old.contains("\\n\"") =>
                {
                    return Err(failed(error, None));
                }
                (Some(Err(error)), _) => return Err(failed(error, cells.as_ref())),
                (None, Err(error)) => return Err(failed(error, None)),
            };
            file.fuzzy += usize::from(applied.is_fuzzy);
            file.notes.extend(notes_on(*number, &applied));
            file.bytes = Cow::Owned(applied.bytes);
        }
        Ok(file)
    }
}

fn notes_on(number: usize, applied: &AppliedEdit) -> impl Iterator<Item = String> + use<> {
    let places = (applied.places > 1).then(|| format!("edit {number} replaced {} matches", applied.places));
    let doubt = applied.doubtful_line.map(|line| {
        format!("warning: edit {number} was written as given; check its indentation and tabs from line {line}")
    });
    [places, doubt].into_iter().flatten()
}

fn landings(place: &ResolvedPath, masker: &Masker, texts: [&str; 2], names_file: bool) -> AbridgedDiff {
    let label = if names_file { Some(format!("b/{}", escape_name(place.to_string()))) } else { None };
    abridge::landings(texts, label.as_deref(), MAX_RESULT_BYTES, |text, part| masker.mask_part(text, part))
}

fn shown_diff(place: &ResolvedPath, masker: &Masker, before: &str, after: &str) -> AbridgedDiff {
    let name = escape_name(place.to_string());
    let (old_label, new_label) = (format!("a/{name}"), format!("b/{name}"));
    abridge::unified([before, after], [&old_label, &new_label], MAX_RESULT_BYTES, |text, part| {
        masker.mask_part(text, part)
    })
}
