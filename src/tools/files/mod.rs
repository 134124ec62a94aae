//! The tools that read, write and list files, and what they share.

mod charset;
pub mod delete_path;
mod document_jobs;
mod edit_failure;
mod edit_plan;
mod etag;
mod line_ends;
pub mod list_directory;
mod mistakes;
mod objection;
mod page;
mod read_document;
pub mod read_file;
mod read_text;
mod rewrite;
pub mod search_and_replace;
mod seen;
pub mod stat_path;
mod syntax_gate;
pub mod worker;
pub mod write_file;

use std::{
    collections::BinaryHeap,
    fs::File,
    io::{self, Read},
    path::Path,
};

pub use document_jobs::run_if_document_worker;

use super::Call;
use crate::text::escape::escape_name;
use crate::{
    error::{Failure, Result},
    fs::{FileKind, Stat},
    workspace::{LastLink, ResolvedPath, Workspace},
};

/// The default of a switch that is on.
pub fn yes() -> bool {
    true
}

/// The default of a path.
pub fn here() -> String {
    ".".to_owned()
}

/// Whether the extension of `path` is that of a PDF or an office file.
pub fn is_document_name(path: &Path) -> bool {
    has_extension(path, "doc docx docm xls xlsx xlsm xlsb ppt pptx odt ods odp epub pdf")
}

/// Whether the extension of `path` is that of a format which programs cannot open as text.
fn is_binary_name(path: &Path) -> bool {
    is_document_name(path) || has_extension(path, "zip gz jar png jpg jpeg gif webp sqlite parquet")
}

/// `extensions` are separated by spaces.
fn has_extension(path: &Path, extensions: &str) -> bool {
    path.extension().is_some_and(|own| extensions.split(' ').any(|each| own.eq_ignore_ascii_case(each)))
}

/// What is at `place`, or a failure that suggests the names it may have meant.
pub fn existing(place: &ResolvedPath) -> Result<Stat> {
    place.stat().map_err(|error| Failure::io("open", place, &error))?.ok_or_else(|| not_found(place))
}

pub fn not_found(place: &ResolvedPath) -> Failure {
    let near: Vec<_> = place.near_misses().iter().map(|path| format!("'{}'", escape_name(path))).collect();
    Failure::new(format!("'{place}' was not found.")).hint(match near.as_slice() {
        [] => "Paths are relative to the workspace root; check the name and its folder.".to_owned(),
        near => format!("Did you mean {}?", near.join(" or ")),
    })
}

/// Opens the regular file at `place`, if there is anything. Other kinds are refused without being opened.
pub fn open(place: &ResolvedPath) -> Result<Option<(File, Stat)>> {
    let failed = |error| Failure::io("open", place, &error);
    match place.stat().map_err(failed)? {
        None => Ok(None),
        Some(Stat { kind: FileKind::File, .. }) => {
            place.entry().and_then(|(dir, name)| dir.open_file(name)).map(Some).map_err(failed)
        }
        Some(Stat { kind: FileKind::Dir, .. }) => {
            Err(Failure::new(format!("'{place}' is a directory, not a file.")).hint("Name a file inside it."))
        }
        Some(Stat { kind, size, .. }) => {
            Err(Failure::new(format!("'{place}' is a {kind} ({size} bytes), not a file."))
                .hint("File tools work on regular files only."))
        }
    }
}

/// Opens the regular file that `path` must lead to.
pub fn open_path(workspace: &Workspace, path: &str) -> Result<(File, Stat)> {
    let place = workspace.resolve(path, LastLink::Follow)?;
    open(&place)?.ok_or_else(|| not_found(&place))
}

/// The next `most` bytes of `file` at most, of which about `expected` are there.
pub fn read_up_to(file: &File, expected: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(expected.min(most) as usize + 1);
    // `read_to_end` would start with small reads.
    rustix::io::read(file, rustix::buffer::spare_capacity(&mut bytes))?;
    if bytes.len() as u64 != expected.min(most) || expected == 0 {
        file.take((most + 1).saturating_sub(bytes.len() as u64)).read_to_end(&mut bytes)?;
    }
    bytes.truncate(most as usize);
    Ok(bytes)
}

/// A reader that fails once the call is cancelled.
pub struct CancellableReader<'a, R>(pub &'a Call, pub R);

impl<R: Read> Read for CancellableReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.check_cancelled().map_err(io::Error::other)?;
        self.1.read(buffer)
    }
}

/// Counts what it is offered, and keeps only the first few in sorted order.
pub struct SmallestN<T> {
    kept: BinaryHeap<T>,
    most: usize,
    pub total: usize,
}

impl<T: Ord> SmallestN<T> {
    pub fn new(most: usize) -> Self {
        Self { kept: BinaryHeap::new(), most, total: 0 }
    }

    pub fn offer(&mut self, item: T) {
        self.total += 1;
        if self.kept.len() < self.most {
            self.kept.push(item);
        } else if let Some(mut last) = self.kept.peek_mut().filter(|last| item < **last) {
            *last = item;
        }
    }

    pub fn into_sorted(self) -> Vec<T> {
        self.kept.into_sorted_vec()
    }
}
