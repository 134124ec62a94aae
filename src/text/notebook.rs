//! Edits the source of a Jupyter notebook's cells. Only the `source` values that change are written again.

use std::{collections::HashMap, ops::Range};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    document::{Document, Splice},
    edit::{AppliedEdit, Edit, EditError},
    encoding::Charset,
    lines,
    syntax::with_finite_numbers,
};

/// Stands on a line of its own between two cells, so that no match spans them. Unicode reserves it for such use.
const CELL_BREAK: char = '\u{fdd0}';

/// Text as notebooks store it.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum MultilineText {
    Whole(String),
    Lines(Vec<String>),
}

impl Default for MultilineText {
    fn default() -> Self {
        Self::Whole(String::new())
    }
}

impl MultilineText {
    pub fn joined(self) -> String {
        match self {
            Self::Whole(text) => text,
            Self::Lines(lines) => lines.concat(),
        }
    }
}

pub fn is_notebook_name(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

/// The source of all cells, and where each is stored.
pub struct CellSources<'a> {
    file: &'a Document<'a>,
    /// Each cell's `source` value in the file's text.
    stored: Vec<Range<usize>>,
    joined: String,
}

impl<'a> CellSources<'a> {
    /// `None` unless `file` is a notebook.
    pub fn of(file: &'a Document<'a>) -> Option<Self> {
        #[derive(Deserialize)]
        struct RawNotebook<'a> {
            #[serde(borrow)]
            cells: Vec<RawCell<'a>>,
        }
        #[derive(Deserialize)]
        struct RawCell<'a> {
            #[serde(borrow)]
            source: &'a RawValue,
        }
        let text = &*with_finite_numbers(file.text());
        let (mut stored, mut joined) = (Vec::new(), String::new());
        for RawCell { source } in serde_json::from_str::<RawNotebook>(text).ok()?.cells {
            let start = source.get().as_ptr().addr() - text.as_ptr().addr();
            stored.push(start..start + source.get().len());
            let source = serde_json::from_str::<MultilineText>(source.get()).ok()?.joined();
            joined.extend([&source, "\n", CELL_BREAK.encode_utf8(&mut [0; 3]), "\n"]);
        }
        (joined.matches(CELL_BREAK).count() == stored.len()).then_some(Self { file, stored, joined })
    }

    /// The text that edits are matched against, and that the line numbers of their errors count in.
    pub fn text(&self) -> &str {
        &self.joined
    }

    /// Whether this line of [`Self::text`] only separates two cells.
    pub fn is_break(line: &str) -> bool {
        line.starts_with(CELL_BREAK)
    }

    /// The cell that holds this line of [`Self::text`], and the line's number there. All count from 1.
    pub fn locate(&self, line: usize) -> (usize, usize) {
        let above = &self.joined[..lines::forward(&self.joined, 0, line - 1)];
        let in_cell = above.rsplit_once(CELL_BREAK).map_or(above, |(_, rest)| &rest[1..]);
        (above.matches(CELL_BREAK).count() + 1, lines::count_breaks(in_cell.as_bytes()) + 1)
    }

    /// Gives the bytes of the whole file, whose text may grow by about `room` bytes.
    pub fn apply(&self, edit: Edit<'_>, room: usize) -> Result<AppliedEdit, EditError> {
        if edit.old.contains(CELL_BREAK) || edit.new.contains(CELL_BREAK) {
            return Err(EditError::Miss(None));
        }
        let applied = edit.apply(&Document::with_charset(self.joined.as_bytes(), Charset::UTF_8), room)?;
        let edited = String::from_utf8_lossy(&applied.bytes);
        let cells = self.stored.iter().zip(split_cells(&self.joined).zip(split_cells(&edited)));
        let splices = cells.filter(|(_, (old, new))| old != new).map(|(range, (_, new))| Splice {
            range: range.clone(),
            text: stored_like(&self.file.text()[range.clone()], new).into(),
        });
        let bytes = self.file.splice(&splices.collect::<Vec<_>>())?;
        Ok(AppliedEdit { bytes, doubtful_line: None, ..applied })
    }
}

fn split_cells(joined: &str) -> impl Iterator<Item = &str> {
    joined.split(CELL_BREAK).enumerate().map(|(index, cell)| {
        let cell = if index > 0 { cell.strip_prefix('\n').unwrap_or(cell) } else { cell };
        cell.strip_suffix('\n').unwrap_or(cell)
    })
}

/// `source` as JSON in the form and layout of `stored`. A line that is there already keeps its escapes.
fn stored_like(stored: &str, source: &str) -> String {
    let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(stored) else { return Value::from(source).to_string() };
    let known: HashMap<String, &str> =
        items.iter().filter_map(|item| Some((serde_json::from_str(item.get()).ok()?, item.get()))).collect();
    let items: Vec<String> = source
        .split_inclusive('\n')
        .map(|line| known.get(line).map_or_else(|| Value::from(line).to_string(), |item| (*item).to_owned()))
        .collect();
    let inside = &stored[1..stored.len() - 1];
    let (before, after) = (&inside[..inside.len() - inside.trim_start().len()], &inside[inside.trim_end().len()..]);
    if items.is_empty() { "[]".to_owned() } else { format!("[{before}{}{after}]", items.join(&format!(",{before}"))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "{\"cells\": [\r\n {\"source\": [\r\n  \"s = '\\u00e9'\\n\",\r\n  \"print(s)\"\r\n ]},\r\n \
                        {\"source\": \"a\\nb\"}, {\"source\": []}]}";

    fn edit(old: &str, new: &str) -> Result<String, EditError> {
        let file = Document::with_charset(FILE.as_bytes(), Charset::UTF_8);
        let applied =
            CellSources::of(&file).unwrap().apply(Edit { old, new, replace_all: false, is_forced: false }, 99)?;
        Ok(String::from_utf8(applied.bytes).unwrap())
    }

    #[test]
    fn only_the_changed_lines_of_the_changed_cell_are_new() {
        let wanted = FILE.replace("\"print(s)\"", "\"print(\\\"s\\\")\\n\",\r\n  \"done()\"");
        assert_eq!(edit("print(s)\n", "print(\"s\")\ndone()\n").unwrap(), wanted);
        assert_eq!(edit("a\nb", "a\n\tc").unwrap(), FILE.replace("a\\nb", "a\\n\\tc"));
        assert_eq!(edit("a\nb\n", "").unwrap(), FILE.replace("a\\nb", ""));
    }

    #[test]
    fn no_match_spans_two_cells() {
        assert!(matches!(edit("print(s)\na", "x"), Err(EditError::Miss(_))));
        let file = Document::with_charset(FILE.as_bytes(), Charset::UTF_8);
        let cells = CellSources::of(&file).unwrap();
        assert_eq!([2, 4, 5].map(|line| cells.locate(line)), [(1, 2), (2, 1), (2, 2)]);
    }
}
