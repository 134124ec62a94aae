//! Follows the secret files as they appear and change.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::{Mutex, RwLock};

use super::{
    files::SecretFileRules,
    known::{KnownValues, MAX_KNOWN_BYTES},
    masker::Masker,
    parse::{self, SecretValue},
};
use crate::{
    error::os_message,
    fs::{Dir, FileKind, Stat},
    text::{encoding, escape::escape_name, lines},
    workspace::{
        LastLink, WalkScope, Workspace,
        policy::folder_rule,
        watch::{ChangeFeed, Changes},
    },
};

const MAX_SECRET_FILE_BYTES: u64 = 256 << 10;
/// Where nothing is watched, routine walks are at least this far apart, and take at most this share of the time.
const MIN_WALK_INTERVAL: Duration = Duration::from_secs(1);
const WALK_INTERVAL_FACTOR: u32 = 25;
/// A file this new can change again without its times showing it.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);

/// How hard to look for new secret files where the workspace is not watched. Where it is, both find all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Thoroughness {
    /// Checks the known files, and walks only now and then.
    Quick,
    /// Walks, because a command has run.
    Full,
}

pub struct Tracker {
    workspace: Arc<Workspace>,
    rules: SecretFileRules,
    feed: ChangeFeed,
    state: Mutex<TrackerState>,
}

struct TrackerState {
    values: KnownValues,
    /// Each secret file's `stat` when it was read, or `None` if that cannot tell whether it has changed.
    files: BTreeMap<PathBuf, Option<Stat>>,
    /// When the next routine walk is due. `None` while the workspace is watched, and before the first walk.
    next_walk: Option<Instant>,
    save_error: Option<String>,
}

impl Tracker {
    pub fn new(workspace: Arc<Workspace>, rules: SecretFileRules, passed: Vec<SecretValue>) -> Self {
        let state = TrackerState {
            values: KnownValues::new(passed),
            files: BTreeMap::new(),
            next_walk: None,
            save_error: None,
        };
        Self { feed: workspace.watcher().subscribe(), workspace, rules, state: Mutex::new(state) }
    }

    pub fn is_current(&self, thoroughness: Thoroughness) -> bool {
        // While it is locked, a refresh may have taken changes that it has not read yet.
        let Some(state) = self.state.try_lock() else { return false };
        match state.next_walk {
            None => self.feed.is_quiet(),
            Some(due) => {
                thoroughness == Thoroughness::Quick
                    && Instant::now() < due
                    && state.files.iter().all(|(path, stat)| self.is_unchanged(path, *stat))
            }
        }
    }

    pub fn refresh(&self, thoroughness: Thoroughness, masker: &RwLock<Arc<Masker>>) {
        let mut state = self.state.lock();
        let started = Instant::now();
        let mut paths = Vec::new();
        if thoroughness == Thoroughness::Full || state.next_walk.is_none_or(|due| due <= started) {
            match self.feed.take() {
                Changes::Known(changed) => paths.extend(changed.paths.iter().flat_map(|path| self.find_at(path))),
                Changes::Unknown => paths = self.walk(Path::new("")),
            }
            let interval = (started.elapsed() * WALK_INTERVAL_FACTOR).max(MIN_WALK_INTERVAL);
            state.next_walk = self.workspace.watcher().scan_reason().map(|_| started + interval);
        }
        // A link's target changes under another name.
        paths.extend(state.files.keys().cloned());
        paths.sort();
        paths.dedup();
        let loaded = state.values.load(self.workspace.state());
        paths.iter().for_each(|path| self.read_if_changed(&mut state, path));
        self.publish(&mut state, loaded, masker);
    }

    pub fn notice(&self, path: &Path, masker: &RwLock<Arc<Masker>>) {
        if self.rules.format_of(path).is_some() {
            let mut state = self.state.lock();
            self.read_if_changed(&mut state, path);
            self.publish(&mut state, Ok(()), masker);
        }
    }

    pub fn learn(&self, path: &Path, content: &[u8], masker: &RwLock<Arc<Masker>>) {
        if let Some((found, text)) = self.parse(path, content) {
            let mut state = self.state.lock();
            state.values.add_file(&found, &text);
            self.publish(&mut state, Ok(()), masker);
        }
    }

    pub fn probe(&self, masker: &Masker) -> Result<(), String> {
        let state = self.state.lock();
        if state.values.has_forgotten {
            return Err(format!("there are over {} MiB of secrets, so the oldest are shown", MAX_KNOWN_BYTES >> 20));
        }
        for path in state.files.keys() {
            let name = escape_name(path);
            let content = self.read(path).map_err(|error| format!("cannot read {name}: {}", os_message(&error)))?.0;
            if content.len() as u64 > MAX_SECRET_FILE_BYTES && encoding::detect(&content, false).is_some() {
                return Err(format!("only the first {} KiB of {name} are masked", MAX_SECRET_FILE_BYTES >> 10));
            }
            let (found, _) = self.parse(path, &content).unwrap_or_default();
            if found.iter().any(|secret| masker.mask(&secret.value) == secret.value) {
                return Err(format!("a value in {name} is not masked"));
            }
        }
        let Some(error) = &state.save_error else { return Ok(()) };
        Err(format!("the state folder cannot keep the values ({error}), so a later server may show old ones"))
    }

    fn publish(&self, state: &mut TrackerState, loaded: io::Result<()>, masker: &RwLock<Arc<Masker>>) {
        let saved = state.values.save(self.workspace.state());
        state.save_error = loaded.and(saved).err().map(|error| os_message(&error));
        if let Some(new) = state.values.take_new_masker() {
            *masker.write() = Arc::new(new);
        }
    }

    /// The secret files at or below `path`.
    fn find_at(&self, path: &Path) -> Vec<PathBuf> {
        if path.iter().any(|name| folder_rule(name).is_unsearched) {
            return Vec::new();
        }
        let mut found = self.walk(path);
        found.extend(self.wants(path).then(|| path.to_owned()));
        found
    }

    /// The secret files below `folder`. None if it is no folder.
    fn walk(&self, folder: &Path) -> Vec<PathBuf> {
        let found = Mutex::new(Vec::new());
        let _ = self.workspace.walk(
            folder,
            self,
            &|| false,
            || (),
            |(), file| {
                found.lock().push(file.path.to_owned());
                Ok(())
            },
        );
        found.into_inner()
    }

    /// Runs `work` on the folder and the name that `path` leads to. A link is followed while it stays inside.
    fn at<T>(&self, path: &Path, work: impl Fn(&Dir, &OsStr) -> io::Result<T>) -> io::Result<T> {
        let mut names = path.iter();
        let name = names.next_back().unwrap_or_default();
        let dir = names.try_fold(self.workspace.root().reopen()?, |dir, folder| dir.open_dir(folder))?;
        if dir.read_link(name).is_err() {
            return work(&dir, name);
        }
        // The `./` keeps a folder named `~` from being taken for the home folder.
        let target = self.workspace.resolve(&format!("./{}", path.display()), LastLink::Follow);
        target.map_err(|_| io::ErrorKind::NotFound)?.entry().and_then(|(dir, name)| work(dir, name))
    }

    fn stat(&self, path: &Path) -> Option<Stat> {
        self.at(path, |dir, name| dir.stat(name)).ok().flatten().filter(|stat| stat.kind == FileKind::File)
    }

    fn is_unchanged(&self, path: &Path, when_read: Option<Stat>) -> bool {
        when_read.is_some() && self.stat(path) == when_read
    }

    /// One byte more than the limit, if there is that much.
    fn read(&self, path: &Path) -> io::Result<(Vec<u8>, Stat)> {
        let (file, stat) = self.at(path, |dir, name| dir.open_file(name))?;
        let mut content = Vec::new();
        file.take(MAX_SECRET_FILE_BYTES + 1).read_to_end(&mut content)?;
        Ok((content, stat))
    }

    fn read_if_changed(&self, state: &mut TrackerState, path: &Path) {
        let Some(now) = self.stat(path) else {
            state.files.remove(path);
            return;
        };
        if state.files.get(path) == Some(&Some(now)) {
            return;
        }
        // One that cannot be read stays listed, for the probe to report.
        let (content, stat) = self.read(path).unwrap_or((Vec::new(), now));
        if let Some((found, text)) = self.parse(path, &content) {
            state.values.add_file(&found, &text);
        }
        state.files.insert(path.to_owned(), Some(stat).filter(is_settled));
    }

    /// The secrets in `content`, and its text. `None` if it is binary, or not a secret file's.
    fn parse(&self, path: &Path, content: &[u8]) -> Option<(Vec<SecretValue>, String)> {
        let format = self.rules.format_of(path)?;
        let content = &content[..content.len().min(MAX_SECRET_FILE_BYTES as usize)];
        // A terminal shows unmarked UTF-16, as PowerShell's `>>` adds it, without its NULs.
        let visible: Vec<u8> = content.iter().copied().filter(|byte| *byte != 0).collect();
        let text = lines::to_lf(&encoding::decode(content).or_else(|| encoding::decode(&visible))?.text).into_owned();
        Some((parse::of_file(&path.file_name()?.to_string_lossy(), format, &text), text))
    }
}

fn is_settled(stat: &Stat) -> bool {
    let long_ago = (SystemTime::now() - TIMESTAMP_RESOLUTION).duration_since(SystemTime::UNIX_EPOCH);
    long_ago.is_ok_and(|long_ago| stat.ctime.0 < long_ago.as_secs() as i64)
}

/// Ignored files too, as secret ones nearly always are.
impl WalkScope for Tracker {
    fn enters(&self, _: &Path) -> bool {
        true
    }
    fn wants(&self, file: &Path) -> bool {
        self.rules.format_of(file).is_some()
    }
    fn spells_out(&self, _: &OsStr) -> bool {
        false
    }
    fn obeys_gitignore(&self) -> bool {
        false
    }
}
