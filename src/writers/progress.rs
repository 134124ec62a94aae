//! Who reads the writers' logs, and how far each has got.

use std::io::{self, BufReader, Write};

use serde::{Deserialize, Serialize};

use super::claims::Claims;
use crate::fs::Dir;

/// Those who must look at what a writer did. Each has a file that says how far it has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reader {
    History,
    Guard,
}

impl Reader {
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::History => "history",
            Self::Guard => "guard",
        }
    }
}

/// How far a reader has got with one writer. It is stored as CBOR.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// How many bytes of the log are read.
    pub read_bytes: u64,
    /// What is left of those.
    pub claims: Claims,
    pub is_finished: bool,
}

impl Progress {
    pub fn finished() -> Self {
        Self { is_finished: true, ..Self::default() }
    }

    pub fn load(folder: &Dir, stem: &str, reader: Reader) -> Self {
        let opened = folder.open_file(format!("{stem}.{}", reader.extension()));
        opened.ok().and_then(|(file, _)| ciborium::from_reader(BufReader::new(file)).ok()).unwrap_or_default()
    }

    /// If that fails, the same records are read again.
    pub fn save(&self, folder: &Dir, stem: &str, reader: Reader) -> bool {
        let write = || -> io::Result<()> {
            let (mut staged, mut bytes) = (folder.stage(0o600)?, Vec::new());
            ciborium::into_writer(self, &mut bytes).map_err(io::Error::other)?;
            staged.file.write_all(&bytes)?;
            staged.inherit_from_folder(0o600);
            staged.replace(format!("{stem}.{}", reader.extension()))
        };
        write().is_ok()
    }
}
