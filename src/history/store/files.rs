//! The file that names the store's format.

use std::io::{self, Read, Write};

use crate::{
    fs::Dir,
    history::error::{HistoryError, Result},
};

const FORMAT_FILE: &str = "format";

/// Where a store may hold the files of interrupted calls, which belong with the writers.
pub const RUNNING_FOLDER: &str = "running";

/// The record of commands, which `history/commands.rs` keeps.
pub const COMMANDS_FOLDER: &str = "commands";

/// Whether the store has another format than it should. A later one than this version's is refused before anything is
/// written.
pub fn check_format(dir: &Dir, is_sealed: bool) -> Result<bool> {
    let mut found = Vec::new();
    match dir.open_file(FORMAT_FILE) {
        Ok((file, _)) => {
            file.take(20).read_to_end(&mut found)?;
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error.into()),
    }
    match String::from_utf8_lossy(&found).trim_matches(['\n', '\r', '\0']) {
        "1" => Ok(true),
        "2" => Ok(is_sealed),
        "3" => Ok(!is_sealed),
        "" => Ok(write_format(dir, is_sealed).map(|()| false)?),
        other => Err(HistoryError::Newer(other.to_owned())),
    }
}

pub fn write_format(dir: &Dir, is_sealed: bool) -> io::Result<()> {
    let mut staged = dir.stage(0o600)?;
    staged.file.write_all(if is_sealed { b"3\n" } else { b"2\n" })?;
    staged.file.sync_data()?;
    staged.replace(FORMAT_FILE)?;
    dir.chown_to_parent_owner(FORMAT_FILE);
    dir.sync()
}
