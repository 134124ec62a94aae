//! A Jupyter notebook as numbered cells, each with its output.

use std::{collections::BTreeMap, io::Cursor, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    error::DocumentError,
    excerpt::ExcerptWriter,
    image::{self, MAX_IMAGE_BYTES},
};
use crate::text::{escape::truncate_bytes, notebook::MultilineText, syntax::with_finite_numbers};

/// They share the size that one image may have.
const MAX_IMAGES: usize = 6;
/// Of a longer output, the first and the last half of this are shown.
const MAX_OUTPUT_LINES: usize = 40;
const MAX_OUTPUT_LINE_BYTES: usize = 500;

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(borrow)]
    cells: Vec<NotebookCell<'a>>,
}

#[derive(Deserialize)]
struct NotebookCell<'a> {
    cell_type: String,
    #[serde(default)]
    source: MultilineText,
    #[serde(borrow, default)]
    outputs: Vec<CellOutput<'a>>,
}

/// Any of the kinds of output: a stream has `text`, a result `data`, and an error the rest.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CellOutput<'a> {
    name: String,
    text: MultilineText,
    #[serde(borrow)]
    data: BTreeMap<String, &'a RawValue>,
    ename: Option<String>,
    evalue: String,
    traceback: Vec<String>,
}

impl CellOutput<'_> {
    fn data_as(&self, mime_type: &str) -> Option<String> {
        serde_json::from_str(self.data.get(mime_type)?.get()).ok().map(MultilineText::joined)
    }
}

pub fn write(text: &str, out: &mut ExcerptWriter) -> Result<(), DocumentError> {
    let text = with_finite_numbers(text);
    let notebook: Notebook<'_> = serde_json::from_str(&text)
        .map_err(|error| DocumentError::NotANotebook(truncate_bytes(&error.to_string(), 200)))?;
    if notebook.cells.is_empty() {
        out.note("the notebook has no cells");
    }
    // The images whose marks are on the page, with the numbers of their cells.
    let mut images = Vec::new();
    for (number, cell) in (1..).zip(notebook.cells) {
        out.mark(format_args!("cell {number}: {}", cell.cell_type));
        let source = cell.source.joined();
        if !source.is_empty() {
            out.line(&source);
        }
        for output in cell.outputs {
            let image =
                ["image/png", "image/jpeg", "image/gif", "image/webp"].iter().find_map(|kind| output.data_as(kind));
            if let Some(image) = image {
                let is_shown = out.mark("output: image");
                if is_shown {
                    images.push((number, image));
                }
            } else {
                write_output(output, out);
            }
        }
    }
    attach(&images, out);
    Ok(())
}

fn write_output(output: CellOutput<'_>, out: &mut ExcerptWriter) {
    let plain = output.data_as("text/markdown").or_else(|| output.data_as("text/plain"));
    let (mark, text) = match (output.ename, plain) {
        (Some(name), _) => {
            (format!("error: {name}: {}", truncate_bytes(&output.evalue, 200)), output.traceback.join("\n"))
        }
        (None, Some(plain)) => ("output".to_owned(), plain),
        (None, None) if output.data.is_empty() => {
            (if output.name == "stderr" { "stderr" } else { "output" }.to_owned(), output.text.joined())
        }
        (None, None) => {
            (format!("output: {}, not shown", output.data.into_keys().collect::<Vec<_>>().join(", ")), String::new())
        }
    };
    out.mark(mark);
    static COLOURS: LazyLock<Regex> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;?]*[A-Za-z]").expect("a valid pattern"));
    let text = COLOURS.replace_all(&text, "");
    let count = text.lines().count();
    let hidden = MAX_OUTPUT_LINES / 2..count.saturating_sub(MAX_OUTPUT_LINES / 2);
    for (index, line) in text.lines().enumerate() {
        if !hidden.contains(&index) {
            // A progress bar draws itself again after each carriage return.
            let last_drawn = line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default();
            out.line(&truncate_bytes(last_drawn, MAX_OUTPUT_LINE_BYTES));
        } else if index == hidden.start {
            out.mark(format_args!("{} lines of output are not shown", hidden.len()));
        }
    }
}

fn attach(images: &[(usize, String)], out: &mut ExcerptWriter) {
    let share = MAX_IMAGE_BYTES / images.len().clamp(1, MAX_IMAGES);
    let (mut shown, mut damaged) = (Vec::new(), Vec::new());
    for (cell, base64) in images.iter().take(MAX_IMAGES) {
        let bytes = BASE64_STANDARD.decode(base64.split_ascii_whitespace().collect::<String>()).ok();
        match bytes.and_then(|bytes| image::scale(Cursor::new(bytes), share).ok()) {
            Some(image) => {
                out.image(image);
                shown.push(cell.to_string());
            }
            None => damaged.push(cell.to_string()),
        }
    }
    if !shown.is_empty() {
        out.note(format!("the images are from cells {}, in that order", shown.join(", ")));
    }
    if !damaged.is_empty() {
        out.note(format!("damaged images are left out, from cells {}", damaged.join(", ")));
    }
    if let Some((cell, _)) = images.get(MAX_IMAGES) {
        out.note(format!("a result holds {MAX_IMAGES} images; for those from cell {cell} on, give a later offset"));
    }
}
