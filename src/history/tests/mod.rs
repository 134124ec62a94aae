//! History as a library, on real folders. `tests/suite/history` drives it through the server.
#![allow(clippy::disallowed_methods, reason = "tests set the scene by path")]

mod faults;
mod property;
mod scans;
mod storage;

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    error::{HistoryError, Result},
    session::STORE_FOLDER,
    *,
};
use crate::{
    fs::FileTime,
    render,
    settings::Settings,
    tree::RelPath,
    workspace::Workspace,
    writers::{Announcement, CallInfo, Writer, WriterKind},
};

/// Each entry's mode with its kind, its content or target, and its time.
type Picture = BTreeMap<PathBuf, (u32, Vec<u8>, FileTime)>;

struct Project {
    root: PathBuf,
    store: PathBuf,
    base: tempfile::TempDir,
}

impl Project {
    fn new() -> Self {
        let base = tempfile::tempdir().unwrap();
        fs::create_dir(base.path().join("root")).unwrap();
        Self { root: base.path().join("root"), store: base.path().join("state").join(STORE_FOLDER), base }
    }

    /// As a new server would have it.
    fn history(&self, settings: &[(&'static str, &str)]) -> History {
        let state = self.base.path().join("state");
        let places = [("WORKSPACE_ROOT", self.root.to_str().unwrap()), ("MCP_STATE_DIR", state.to_str().unwrap())];
        let settings = Settings::from_pairs(&[&places, settings].concat()).unwrap();
        let workspace = Arc::new(Workspace::open(&settings).unwrap());
        History::new(workspace, Arc::new(settings), HistoryUser::Server).unwrap()
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.root.join(name).parent().unwrap()).unwrap();
        fs::write(self.root.join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.root.join(name)).unwrap()
    }

    fn store_size(&self) -> u64 {
        fs::read_dir(&self.store)
            .unwrap()
            .map(|entry| entry.unwrap().metadata().unwrap())
            .filter(|it| it.is_file())
            .map(|it| it.len())
            .sum()
    }
}

fn picture(root: &Path) -> Picture {
    let (mut found, mut pending) = (Picture::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata().unwrap();
        let content = if metadata.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            Vec::new()
        } else if metadata.is_symlink() {
            fs::read_link(&path).unwrap().into_os_string().into_vec()
        } else {
            fs::read(&path).unwrap()
        };
        let time = (metadata.mtime(), metadata.mtime_nsec() as u32);
        found.insert(path.strip_prefix(root).unwrap().to_owned(), (metadata.mode(), content, time));
    }
    found
}

/// A command without a write log.
struct Running<'a> {
    history: &'a History,
    recording: CommandRecording,
    writer: Writer,
}

impl<'a> Running<'a> {
    const END: CommandStage = CommandStage { is_in_call: true, is_over: true, exit_code: None };

    fn begin(history: &'a History) -> Self {
        let recording = history.before_command(false);
        let announcement = Announcement::new(CallInfo::new("run_bash", "test"), WriterKind::Unlogged);
        Self { history, recording, writer: history.writers().announce(announcement) }
    }

    /// Returns its notes.
    fn scan(&self, stage: CommandStage, time_left: Duration) -> String {
        texts(&self.history.after_command(&self.recording, &self.writer, stage, Instant::now() + time_left)).join("\n")
    }
}

/// Runs `work` as a command would be run, and returns its notes.
fn command(history: &History, work: impl FnOnce()) -> String {
    let command = Running::begin(history);
    work();
    command.scan(Running::END, MAX_WAIT)
}

/// Writes as a file tool does.
fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
    Ok(fs::write(path, content)?)
}

fn texts(notices: &[Notice]) -> Vec<String> {
    notices.iter().map(render::notices::notice).collect()
}

fn id_in(text: &str, prefix: &str) -> String {
    let start = text.find(&format!("{prefix}-")).unwrap_or_else(|| panic!("no {prefix} in {text:?}"));
    text[start..start + prefix.len() + 8].to_owned()
}

fn snapshot(history: &History) -> String {
    history.create_snapshot("", &Default::default()).unwrap().0.id
}

fn undo(history: &History, id: Option<&str>) -> Result<String> {
    let selection = PathSelection::default();
    let report = history.undo(id, &RevertRequest::new("undo", &selection))?;
    Ok(render::revert::undo(&report).text.plain())
}

fn restore(history: &History, id: &str) -> String {
    let selection = PathSelection::default();
    let report = history.restore(id, &RevertRequest::new("restore", &selection)).unwrap();
    render::revert::restore(&report).text.plain()
}

/// Bytes that do not compress.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}
