//! `read_file`: a page of text or of a document, an outline, an image, or raw bytes.

use base64::{Engine, prelude::BASE64_STANDARD};
use encoding_rs::{Encoding, UTF_8};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    charset::FileCharset,
    etag, is_binary_name,
    page::PageRequest,
    read_document::{self, Rendering},
    read_text::{OpenedFile, TextReader},
    seen::{ALL_LINES, Shown},
};
use crate::{
    dispatch::{Effect, Reply},
    documents::{OutlineKind, TextView, image},
    error::{Failure, Result},
    limits::MAX_RESULT_BYTES,
    settings::Settings,
    text::encoding,
    tools::{Call, Tool},
    workspace::LastLink,
};

const DEFAULT_LINES: usize = 100;

/// Up to this size, handing a text file to another thread would take longer than reading it.
const MAX_INLINE_BYTES: u64 = 128 * 1024;

/// What fills a result as base64. As a multiple of three it needs no padding, so parts can be joined.
const MAX_BASE64_INPUT_BYTES: usize = MAX_RESULT_BYTES / 4 * 3;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    filepath: String,
    /// Lines to skip; negative counts from the end
    #[schemars(extend("default" = 0))]
    offset: Option<i64>,
    /// Lines to return; 0 for all
    #[schemars(extend("default" = DEFAULT_LINES))]
    limit: Option<usize>,
    #[serde(default)]
    line_numbers: bool,
    /// Add the file's etag, for if_match
    #[serde(default)]
    with_etag: bool,
    /// base64 for raw bytes, or a charset if the guess is wrong
    encoding: Option<String>,
    /// outline: definitions or headings with their lines. cells: a notebook
    view: Option<ViewName>,
    /// Of a PDF: that page's picture and text
    page: Option<usize>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ViewName {
    Text,
    Outline,
    Cells,
}

pub fn tool(settings: &Settings) -> Tool {
    let description = "Read lines of a text file of any size or encoding, or of a PDF, xlsx or docx, or view a PNG, \
                       JPEG, GIF or WebP image. Paths are relative to the workspace.";
    Tool::new("read_file", Effect::Reads, description, run).uncut_if(settings.returns_whole_files())
}

/// What is left to do once a file has been looked at.
enum ReadStep {
    Done(Reply),
    InWorker(OpenedFile, Rendering),
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let place = call.workspace().resolve(&arguments.filepath, LastLink::Follow)?;
    let is_small = place.stat().is_ok_and(|stat| stat.is_some_and(|stat| stat.size <= MAX_INLINE_BYTES));
    let read = move |call: &Call| -> Result<_> {
        let opened = OpenedFile::open(call, place)?;
        // Hashing what is shown, or else hashing first, means that an etag is never newer than the text beside it.
        let etag = arguments.with_etag.then(|| match opened.is_whole {
            true => Ok(etag::of_bytes(&opened.head)),
            false => etag::of_file(call, &opened.place, &opened.file),
        });
        Ok((etag.transpose()?, read(call, &arguments, opened)?))
    };
    let (etag, step) = if is_small { read(&call) } else { call.blocking(read).await }?;
    let reply = match step {
        ReadStep::Done(reply) => reply,
        ReadStep::InWorker(opened, rendering) => Box::pin(read_document::read(&call, opened, rendering)).await?,
    };
    if let Some(etag) = etag {
        call.note(format!("etag {etag}"));
    }
    Ok(reply)
}

fn read(call: &Call, arguments: &Arguments, opened: OpenedFile) -> Result<ReadStep> {
    let request = |default_lines| {
        PageRequest::new(call, arguments.offset, arguments.limit, default_lines, arguments.line_numbers)
    };
    let OpenedFile { place, head, .. } = &opened;
    let label = arguments.encoding.as_deref().unwrap_or_default().trim().to_ascii_lowercase();
    // Some models fill in every argument, with 0 or 1.
    if let Some(number @ 1..) = arguments.page {
        if TextView::of_document(place.path(), head) == Some(TextView::Pdf) && label != "base64" {
            return Ok(ReadStep::InWorker(opened, Rendering::Lines(TextView::PdfPage(number), request(usize::MAX))));
        } else if number > 1 {
            return Err(Failure::new("`page` is only for viewing a PDF.").hint("Give `offset` to read further on."));
        }
    }
    let view = match arguments.view.unwrap_or(ViewName::Text) {
        ViewName::Text => None,
        ViewName::Cells => Some(TextView::Cells),
        ViewName::Outline => Some(TextView::Outline(OutlineKind::of(place.path()).ok_or_else(|| {
            Failure::new(format!("'{place}' has no outline: its name is not that of a known language.")).hint(
                "Python, Rust, JavaScript, TypeScript, Go, Java and Markdown have one. Use search_content for others.",
            )
        })?)),
    };
    let named = match (view, label.as_str()) {
        (Some(_), "base64") => return Err(Failure::new("A view has no raw bytes.").hint("Leave out `view`.")),
        (Some(view), _) => {
            // The numbers of a view's own lines would pass for those of the file.
            let request = PageRequest { has_line_numbers: false, ..request(usize::MAX) };
            return Ok(ReadStep::InWorker(opened, Rendering::Lines(view, request)));
        }
        (None, "base64") => return as_base64(call, arguments, &opened).map(ReadStep::Done),
        (None, "" | "utf-8" | "utf8") => {
            let is_utf8 = || encoding::detect(head, opened.is_whole).is_some_and(|charset| charset.is_utf8());
            if let Some(view) = TextView::of_document(place.path(), head) {
                return Ok(ReadStep::InWorker(opened, Rendering::Lines(view, request(DEFAULT_LINES))));
            } else if image::format_of(head).is_some() && !is_utf8() {
                return Ok(ReadStep::InWorker(opened, Rendering::Image));
            }
            // Models ask for UTF-8 out of habit, so that names the encoding only of a file that looks it.
            (!label.is_empty() && !head.is_ascii() && is_utf8()).then_some(UTF_8)
        }
        (None, label) => Some(named_encoding(label)?),
    };
    let found = FileCharset::of(head, opened.is_whole, named).ok_or_else(|| opened.binary_failure(""))?;
    if head.is_empty() && is_binary_name(place.path()) {
        call.note("the file is empty, so it is no document; what made it may have failed");
    }
    TextReader { call, opened: &opened, request: request(DEFAULT_LINES), named }.read(found.charset).map(ReadStep::Done)
}

fn as_base64(call: &Call, arguments: &Arguments, opened: &OpenedFile) -> Result<Reply> {
    if !opened.is_whole {
        return Err(opened.too_large(call).hint("Cut out the part you need with a command."));
    } else if let Some(name) = opened.masker.first_name_in(&opened.head) {
        return Err(Failure::new(format!("'{}' holds the secret {name}, which base64 would show.", opened.place))
            .hint("Read it as text, where each secret is a marker. To copy the file, use a command."));
    }
    if opened.head.len() > MAX_BASE64_INPUT_BYTES && !call.settings().returns_whole_files() {
        return part_as_base64(call, arguments.offset, opened);
    }
    if arguments.offset.is_some_and(|offset| offset != 0) {
        call.note("this is the whole file: offset and limit do not apply to base64");
    }
    opened.remember(call, Shown { lines: ALL_LINES, as_cells: false, encoding: None });
    Ok(Reply::text(BASE64_STANDARD.encode(&opened.head)))
}

/// It takes an offset, so that no program takes a part for the whole.
fn part_as_base64(call: &Call, offset: Option<i64>, OpenedFile { place, head, .. }: &OpenedFile) -> Result<Reply> {
    let size = head.len();
    let Some(offset) = offset else {
        return Err(Failure::new(format!("'{place}' has {size} bytes, which as base64 do not fit in one result."))
            .hint("Read it in parts: give offset=0, which counts bytes here, and follow the notes."));
    };
    let distance = (offset.unsigned_abs() as usize).min(size);
    let start = if offset < 0 { size - distance } else { distance };
    let end = size.min(start + MAX_BASE64_INPUT_BYTES);
    let next = if end < size { format!("; continue with offset={end}") } else { String::new() };
    call.note(format!("bytes {start} to {end} of {size}{next}"));
    Ok(Reply::text(BASE64_STANDARD.encode(&head[start..end])))
}

fn named_encoding(label: &str) -> Result<&'static Encoding> {
    encoding::named(label.as_bytes()).filter(|found| *found != encoding_rs::ISO_2022_JP).ok_or_else(|| {
        Failure::new("Unknown encoding.").hint("Leave it out, or use \"base64\" or a name such as \"shift_jis\".")
    })
}
