//! The path by which clients start this binary.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use super::{
    files,
    record::{OWN_FOLDER, home},
};
use crate::{
    cli::config::{Client, ServerCommand, own_binary, path_text},
    error::{Failure, Result},
    fs::{Dir, host, staged_name},
};

const NAME: &str = env!("CARGO_PKG_NAME");

#[derive(Debug)]
pub struct Program {
    running: PathBuf,
    /// In the home folder, the same for everyone.
    fixed: PathBuf,
    is_in_uv_cache: bool,
    /// Whether clients must start a copy: uv clears its cache, and commands could replace a binary in the project.
    needs_copy: bool,
}

impl Program {
    pub fn find(root: &Path) -> Result<Self> {
        let running = PathBuf::from(own_binary()?);
        let is_uv_bucket = |folder: &Path| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            (name.starts_with("archive-v") || name.starts_with("environments-v"))
                && folder.with_file_name("CACHEDIR.TAG").exists()
        };
        let is_in_uv_cache = running.ancestors().any(is_uv_bucket);
        let (needs_copy, fixed) = (is_in_uv_cache || running.starts_with(root), home()?.join(OWN_FOLDER).join(NAME));
        Ok(Self { running, fixed, is_in_uv_cache, needs_copy })
    }

    /// Makes `server` outlast this run.
    pub fn make_lasting(&self, server: &mut ServerCommand) -> Result<()> {
        if self.needs_copy && Path::new(&server.command) == self.running {
            server.command = path_text(&self.fixed)?;
        }
        // uvx has put its environment in front, whose Python would hide the person's.
        if self.is_in_uv_cache
            && let Some(Value::String(path)) = server.env.get_mut("PATH")
        {
            let is_ours = |folder: &PathBuf| Some(host::real_path(folder).as_path()) == self.running.parent();
            let others = env::join_paths(env::split_paths(path).filter(|folder| !is_ours(folder)));
            *path = others.map_err(Failure::new)?.to_string_lossy().into_owned();
        }
        Ok(())
    }

    /// Puts a copy at the fixed path if that is needed, or else a link if a shared file `is_named` it.
    pub fn provide(&self, is_named: bool) -> Result<()> {
        if self.needs_copy {
            let bytes = host::read(&self.running).map_err(|error| Failure::io("read", "this program", &error))?;
            return files::write(&self.fixed, &bytes, 0o755);
        }
        if !is_named || host::real_path(&self.fixed) == self.running {
            return Ok(());
        }
        let link = || {
            let (folder, staged) = (self.fixed.parent().unwrap_or(&self.fixed), staged_name());
            host::create_dir(folder)?;
            let dir = Dir::open_ambient(folder)?;
            dir.symlink(&self.running, &staged)?;
            dir.rename(&staged, &dir, NAME)
        };
        link().map_err(|error| Failure::io("make", self.fixed.display(), &error))
    }
}

/// For a file that is committed: a command that is the same on every machine, and starts what was installed there.
pub fn portable_command(client: Client, server: &ServerCommand) -> ServerCommand {
    let mut env = Map::new();
    // The others start a server in the project.
    if matches!(client, Client::Cursor | Client::Vscode) {
        env.insert("WORKSPACE_ROOT".to_owned(), "${workspaceFolder}".into());
    }
    let args = vec!["-c".to_owned(), format!("exec ~/{OWN_FOLDER}/{NAME} launch --client {client}")];
    ServerCommand { command: "sh".to_owned(), args, env, forwarded: server.forwarded.clone() }
}
