//! Reads what is not plain text, or not shown as it is: PDF, Excel, Word, notebooks, images, and source by its grammar.
//!
//! The parsers here can be made to take any time and memory, so all but the `of` functions belong in a worker process.

mod error;
mod excerpt;
mod grammar;
pub mod image;
mod notebook;
mod office;
mod outline;
mod pdf;
pub mod syntax;

use std::{
    fs::File,
    io::{Read, Seek},
    path::Path,
};

pub use error::DocumentError;
use excerpt::ExcerptWriter;
pub use excerpt::{Excerpt, LineWindow};
pub use grammar::Grammar;
pub use outline::OutlineKind;
use serde::{Deserialize, Serialize};

use crate::text::{document::Document, encoding};

/// A way to show a file as lines of text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TextView {
    Pdf,
    /// One page, counted from 1, with its picture.
    PdfPage(usize),
    Workbook,
    Word,
    Cells,
    Outline(OutlineKind),
}

impl TextView {
    /// The view that a document needs, from its name and its first bytes. `None` for other files.
    pub fn of_document(path: &Path, head: &[u8]) -> Option<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        // Readers accept a kilobyte of anything before a PDF's signature.
        let signature = memchr::memmem::find(&head[..head.len().min(1024)], b"%PDF-");
        if signature.is_some_and(|at| at == 0 || extension == "pdf") {
            return Some(Self::Pdf);
        } else if !head.starts_with(b"PK") && !head.starts_with(COMPOUND_FILE_SIGNATURE) {
            return None;
        }
        let by_extension = |extension: &str| match extension {
            "xlsx" | "xlsm" | "xltx" => Some(Self::Workbook),
            "docx" | "docm" | "dotx" => Some(Self::Word),
            _ => None,
        };
        infer::get(head).and_then(|kind| by_extension(kind.extension())).or_else(|| by_extension(&extension))
    }

    /// The largest file that is read this way.
    pub fn max_file_bytes(self) -> u64 {
        match self {
            Self::Outline(_) => 8 << 20,
            Self::Cells => 64 << 20,
            Self::Pdf | Self::PdfPage(_) | Self::Workbook | Self::Word => 128 << 20,
        }
    }

    /// The lines of the view that `window` asks for.
    pub fn read(self, file: &File, window: LineWindow) -> Result<Excerpt, DocumentError> {
        let mut skip = window.offset.unsigned_abs() as usize;
        if window.offset < 0 {
            let mut counter = ExcerptWriter::new(usize::MAX, window);
            self.write(file, &mut counter)?;
            skip = counter.position().saturating_sub(skip);
        }
        let mut writer = ExcerptWriter::new(skip, window);
        self.write(file, &mut writer)?;
        Ok(writer.finish())
    }

    fn write(self, mut file: &File, out: &mut ExcerptWriter) -> Result<(), DocumentError> {
        file.rewind()?;
        match self {
            Self::Pdf => pdf::write(read_all(file)?, out),
            Self::PdfPage(number) => pdf::write_page(read_all(file)?, number, out),
            Self::Workbook => office::workbook::write(file, out),
            Self::Word => office::word::write(file, out),
            Self::Cells => notebook::write(&as_text(&read_all(file)?)?, out),
            Self::Outline(kind) => outline::write(kind, &as_text(&read_all(file)?)?, out),
        }
    }
}

/// How Office's older formats start, and its newer ones when they have a password.
const COMPOUND_FILE_SIGNATURE: &[u8] = b"\xd0\xcf\x11\xe0";

fn read_all(mut file: &File) -> Result<Vec<u8>, DocumentError> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn as_text(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, DocumentError> {
    Ok(Document::text_of(bytes, encoding::detect(bytes, true).ok_or(DocumentError::Binary)?))
}
