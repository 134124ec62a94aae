//! A scratch workspace, and a client for the server that runs on it.

mod client;
pub mod engine;
pub mod memory;
pub mod processes;
mod transcript;
pub mod web;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

pub use client::{Client, Reply};
use tempfile::TempDir;
pub use transcript::Transcript;

pub const BINARY: &str = env!("CARGO_BIN_EXE_agent-workspace-mcp");

/// A workspace, its state folder, and a neighbour outside it that holds `private.txt`.
pub struct Scene {
    pub root: PathBuf,
    pub state: PathBuf,
    pub outside: PathBuf,
    pub base: TempDir,
}

impl Scene {
    pub fn new() -> Self {
        // Not in /tmp, which commands may write.
        let base = tempfile::tempdir_in(Path::new("/var/tmp").canonicalize().unwrap()).unwrap();
        let [root, state, outside] = ["ws", "state", "ws2"].map(|name| base.path().join(name));
        for folder in [&root, &state, &outside] {
            fs::create_dir(folder).unwrap();
        }
        fs::write(outside.join("private.txt"), "private-words\n").unwrap();
        Self { root, state, outside, base }
    }

    pub fn put(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn has(&self, name: impl AsRef<Path>) -> bool {
        self.root.join(name).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub fn holds(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let found = fs::read(self.root.join(name)).unwrap();
        assert_eq!(found.escape_ascii().to_string(), content.as_ref().escape_ascii().to_string());
    }

    /// The binary, pointed at this scene, with these settings or other variables.
    pub fn command(&self, settings: &[(&str, &str)]) -> Command {
        let mut command = Command::new(BINARY);
        command.env("WORKSPACE_ROOT", &self.root).env("MCP_STATE_DIR", &self.state).envs(settings.iter().copied());
        command
    }

    pub fn serve(&self) -> Client {
        self.serve_with(&[])
    }

    pub fn serve_with(&self, settings: &[(&str, &str)]) -> Client {
        Client::connect(self.command(settings).stderr(Stdio::null()))
    }
}

/// Waits until `probe` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + client::PATIENCE / 3;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
