//! The file `secrets` in the state folder, from which later processes learn the values that history still shows.
//!
//! A line is `NAME<tab>value`, or `NAME:LABEL_BYTES<tab>value`. Where the folder has a key, that is sealed and put in
//! base64, and so has no tab.

use std::io::{self, Read, Seek, SeekFrom, Write};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{known::MAX_KNOWN_BYTES, value::SecretValue};
use crate::workspace::{SealKey, StateDir};

const NAME: &str = "secrets";
const MAX_READ_BYTES: u64 = 4 * MAX_KNOWN_BYTES as u64;

#[derive(Default)]
pub struct SavedValues {
    inode: u64,
    read_bytes: u64,
}

impl SavedValues {
    /// What has been saved since the last time.
    pub fn read_new(&mut self, state: &StateDir) -> io::Result<Vec<SecretValue>> {
        let dir = state.open()?;
        let (mut file, stat) = match dir.open_file(NAME) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            opened => opened?,
        };
        let known_bytes = if self.inode == stat.inode && self.read_bytes <= stat.size { self.read_bytes } else { 0 };
        let from = known_bytes.max(stat.size.saturating_sub(MAX_READ_BYTES));
        let mut added = Vec::new();
        file.seek(SeekFrom::Start(from))?;
        file.take(stat.size - from).read_to_end(&mut added)?;
        added.truncate(memchr::memrchr(b'\n', &added).map_or(0, |last| last + 1));
        *self = Self { inode: stat.inode, read_bytes: from + added.len() as u64 };
        if added.is_empty() {
            return Ok(Vec::new());
        }
        let key = state.seal_key()?;
        let lines = String::from_utf8_lossy(&added);
        let secrets: Vec<_> = lines.lines().filter_map(|line| from_line(line, key.as_ref())).collect();
        // An earlier version wrote plain text into the workspace too.
        if known_bytes == 0 && key.is_some() && lines.contains('\t') {
            let mut staged = dir.stage(0o600)?;
            staged.file.write_all(to_lines(&secrets, key.as_ref())?.as_bytes())?;
            staged.file.sync_data()?;
            staged.inherit_from_folder(0o600);
            staged.replace(NAME)?;
        }
        Ok(secrets)
    }

    pub fn append(state: &StateDir, secrets: &[SecretValue]) -> io::Result<()> {
        if secrets.is_empty() {
            return Ok(());
        }
        let lines = to_lines(secrets, state.seal_key()?.as_ref())?;
        state.open()?.own_file(NAME)?.0.write_all(lines.as_bytes())
    }
}

fn to_lines(secrets: &[SecretValue], key: Option<&SealKey>) -> io::Result<String> {
    let mut lines = String::new();
    for SecretValue { name, value, label_bytes, .. } in secrets {
        let line =
            if *label_bytes == 0 { format!("{name}\t{value}") } else { format!("{name}:{label_bytes}\t{value}") };
        match key {
            Some(key) => BASE64_STANDARD.encode_string(key.seal(line.as_bytes())?, &mut lines),
            None => lines.push_str(&line),
        }
        lines.push('\n');
    }
    Ok(lines)
}

fn from_line(line: &str, key: Option<&SealKey>) -> Option<SecretValue> {
    let unsealed = || String::from_utf8(key?.open(&BASE64_STANDARD.decode(line).ok()?)?).ok();
    let line = if line.contains('\t') { line.to_owned() } else { unsealed()? };
    let (head, value) = line.split_once('\t')?;
    let (name, label_bytes) = head.split_once(':').unwrap_or((head, "0"));
    let (name, value) = (name.to_owned(), value.to_owned());
    let secret = SecretValue { name, value, label_bytes: label_bytes.parse().ok()?, is_withheld: false };
    // Commands can write a state folder in the workspace, and a value of one letter would riddle every result.
    Some(secret).filter(|secret| secret.is_maskable() && secret.value.len() >= 6)
}
