//! A client's latest prompt, for the servers that it starts for its subagents. It is one file for each session.

use std::io::{self, Write};

use super::{call::Prompt, registry::Writers};
use crate::tree::read_file;

const EXTENSION: &str = ".prompt";
const MAX_FILE_BYTES: u64 = 4096;

/// After this long, a file was left by a server that was killed.
const MAX_AGE_SECONDS: i64 = 7 * 24 * 3600;

impl Writers {
    /// If that fails, the subagents' calls have no prompt.
    pub fn share_prompt(&self, session: &str, prompt: &Prompt) {
        let write = || -> io::Result<()> {
            let (folder, oldest) = (self.make_folder()?, jiff::Timestamp::now().as_second() - MAX_AGE_SECONDS);
            for (name, _) in folder.entries()? {
                let is_prompt = name.as_encoded_bytes().ends_with(EXTENSION.as_bytes());
                if is_prompt && folder.stat(&name)?.is_some_and(|stat| stat.mtime.0 < oldest) {
                    folder.remove_file(&name)?;
                }
            }
            let mut staged = folder.stage(0o600)?;
            staged.file.write_all(&serde_json::to_vec(prompt)?)?;
            staged.inherit_from_folder(0o600);
            staged.replace(file_name(session))
        };
        let _ = write();
    }

    pub fn shared_prompt(&self, session: &str) -> Option<Prompt> {
        let (bytes, _) = read_file(&self.folder()?, file_name(session).as_ref(), MAX_FILE_BYTES).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    pub fn withdraw_prompt(&self, session: &str) {
        if let Some(folder) = self.folder() {
            let _ = folder.remove_file(file_name(session));
        }
    }
}

fn file_name(session: &str) -> String {
    format!("{:.16}{EXTENSION}", blake3::hash(session.as_bytes()).to_hex().as_str())
}
