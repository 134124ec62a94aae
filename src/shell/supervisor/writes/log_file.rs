//! Appends a command's records. A failure costs records, which a `Gap` then stands for, and never the command.

use std::{fs::File, io::Write};

use crate::writers::log::LogRecord;

pub struct LogFile {
    /// `None` for a command whose writes are not logged.
    file: Option<File>,
    unwritten: Vec<u8>,
}

impl LogFile {
    pub fn new(file: Option<File>) -> Self {
        Self { file, unwritten: Vec::new() }
    }

    pub fn is_kept(&self) -> bool {
        self.file.is_some()
    }

    pub fn add(&mut self, record: &LogRecord) {
        if self.is_kept() {
            // No record is too long for its length.
            let _ = record.encode(&mut self.unwritten);
        }
    }

    /// Appends what was added, in one write. False if the log now lacks something, and does not say so yet.
    pub fn flush(&mut self) -> bool {
        if self.unwritten.is_empty() || self.append() {
            return true;
        }
        self.add(&LogRecord::Gap);
        if self.append() {
            return true;
        }
        self.add(&LogRecord::Gap);
        false
    }

    fn append(&mut self) -> bool {
        let Some(file) = &mut self.file else { return true };
        let written = file.write(&self.unwritten).unwrap_or(0);
        let is_whole = written == self.unwritten.len();
        // Nothing after half a record could be read.
        if !is_whole && let Ok(metadata) = file.metadata() {
            let _ = file.set_len(metadata.len().saturating_sub(written as u64));
        }
        self.unwritten.clear();
        is_whole
    }
}
