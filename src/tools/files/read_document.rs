//! The replies of `read_file` that a worker prepares: documents, notebooks, outlines and images.

use super::{
    document_jobs,
    page::{PageRequest, PageStart},
    read_text::OpenedFile,
    seen::{ALL_LINES, Shown},
};
use crate::{
    dispatch::{ImageBlock, Reply},
    documents::{
        DocumentError, Excerpt, LineWindow, TextView,
        image::{MAX_IMAGE_FILE_BYTES, ScaledImage},
    },
    error::{Failure, Result},
    tools::Call,
};

pub enum Rendering {
    Lines(TextView, PageRequest),
    Image,
}

pub async fn read(call: &Call, opened: OpenedFile, rendering: Rendering) -> Result<Reply> {
    let (place, size) = (&opened.place, opened.stat.size);
    let limit = if let Rendering::Lines(view, _) = rendering { view.max_file_bytes() } else { MAX_IMAGE_FILE_BYTES };
    if size > limit {
        return Err(Failure::new(format!(
            "'{place}' is too large to show this way: {size} bytes, and the limit is {limit}."
        ))
        .hint("Split, shrink or convert it with a command."));
    }
    let what = format!("Reading '{place}'");
    let input = || opened.file.try_clone().map(|file| (file, size)).map_err(|error| Failure::io("read", place, &error));
    let mut shown = Shown { lines: ALL_LINES, as_cells: false, encoding: None };
    let reply = match rendering {
        Rendering::Image => match document_jobs::scale_image(call, &what, input()?).await? {
            Ok(image) => image_reply(&opened, image),
            Err(DocumentError::Damaged(_)) => return Err(opened.binary_failure(", damaged or incomplete")),
            Err(error) => return Err(failure(&opened, "an image", &error)),
        },
        Rendering::Lines(view, request) => {
            // A line that is cut must reach far enough past the cut to show whether that splits a secret.
            let max_bytes = request.max_bytes.max(opened.masker.longest_value_bytes());
            let window = LineWindow { offset: request.offset, max_lines: request.max_lines, max_bytes };
            let mut excerpt = document_jobs::read_view(call, &what, input()?, view, window).await?;
            if let Err(cause @ (DocumentError::Scanned | DocumentError::UnreadablePages)) = excerpt {
                let window = LineWindow { offset: 0, max_lines: 1, ..window };
                let first = document_jobs::read_view(call, &what, input()?, TextView::PdfPage(1), window).await?;
                excerpt = first.map(|first| Excerpt { has_more: false, total: None, ..first });
                if excerpt.is_ok() {
                    call.note(format!("{cause}; this is page 1 as a picture, and `page` gives another"));
                }
            }
            let mut excerpt = excerpt.map_err(|error| failure(&opened, described(view), &error))?;
            if opened.masker.mask(&excerpt.text_in_images) != excerpt.text_in_images {
                excerpt.images.clear();
                call.note("the picture is left out, since it would show a secret");
            }
            let start = PageStart::After(excerpt.skipped);
            // The worker knows no secrets, and has shortened signatures and outputs.
            let mut page = request.page(&opened.masker.mask_all(excerpt.text), start, &opened.masker);
            page.has_more |= excerpt.has_more;
            request.add_notes(call, &page, start, excerpt.total);
            shown.as_cells = matches!(view, TextView::Cells);
            // The lines of a view are not those of its file.
            if matches!(view, TextView::Outline(_) | TextView::PdfPage(_)) || page.whole_lines(start) != ALL_LINES {
                shown.lines = 0..0;
            }
            for note in excerpt.notes {
                call.note(note);
            }
            Reply { images: excerpt.images.into_iter().map(block).collect(), ..Reply::text(page.text) }
        }
    };
    opened.remember(call, shown);
    Ok(reply)
}

fn described(view: TextView) -> &'static str {
    match view {
        TextView::Pdf | TextView::PdfPage(_) => "a PDF",
        TextView::Workbook => "an Excel workbook",
        TextView::Word => "a Word document",
        TextView::Cells => "cells",
        TextView::Outline(_) => "an outline",
    }
}

fn failure(opened: &OpenedFile, kind: &str, error: &DocumentError) -> Failure {
    // A parser's words can quote the file, so they stay off the first line, which is logged.
    let detail = error.detail().map(|detail| format!("\n{detail}")).unwrap_or_default();
    Failure::new(format!("Cannot read '{}' as {kind}: {error}.{detail}", opened.place)).hint(error.next_step())
}

fn block(image: ScaledImage) -> ImageBlock {
    ImageBlock { base64: image.base64, mime_type: image.mime_type }
}

fn image_reply(opened: &OpenedFile, image: ScaledImage) -> Reply {
    let (width, height) = image.stored;
    let shown = image.shown.map(|(width, height)| format!("; shown at {width}x{height}")).unwrap_or_default();
    let text =
        format!("{}: {}, {width}x{height}, {} bytes{shown}", opened.place, opened.binary_kind(), opened.stat.size);
    Reply { images: vec![block(image)], ..Reply::text(text) }
}
