//! Follows the secret files as they appear and change.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::{Mutex, RwLock};

use super::{
    files::SecretFormat,
    known::{KnownValues, MAX_KNOWN_BYTES, Reading},
    masker::Masker,
    parse,
    saved::SavedValues,
    shapes,
    sources::{MAX_SECRET_FILE_BYTES, SecretSources},
    value::SecretValue,
};
use crate::{
    error::os_message,
    fs::{FileKind, Stat, obey_signal_file},
    settings::is_secret_variable,
    shell::credential_copies,
    text::{encoding, escape::escape_name, lines},
    workspace::{
        packages::PackageConfig,
        policy::SecretFile,
        watch::{ChangeFeed, Changes},
    },
};

/// Where nothing is watched, routine walks are at least this far apart, and take at most this share of the time.
const MIN_WALK_INTERVAL: Duration = Duration::from_secs(1);
const WALK_INTERVAL_FACTOR: u32 = 25;
/// Nothing outside the workspace is watched. It is looked at after a command, unless that was done this recently.
const OUTSIDE_INTERVAL: Duration = Duration::from_secs(1);
/// A file this new can change again without its times showing it.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);
/// How much of a file of no secret name is searched ahead for private keys.
pub const KEY_FILE_BYTES: usize = 16 << 10;

/// How hard to look for new secret files where the workspace is not watched. Where it is, both find all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Thoroughness {
    /// Checks the known files, and walks only now and then.
    Quick,
    /// Walks, because a command has run.
    Full,
}

pub struct Tracker {
    pub sources: SecretSources,
    /// `MCP_PASS_ENV`.
    passed: Vec<String>,
    /// Whether values are kept, or only the list of files.
    masks: bool,
    feed: ChangeFeed,
    state: Mutex<TrackerState>,
    /// These two are apart from the state, so that nobody waits for a walk to get them.
    pub masker: RwLock<Arc<Masker>>,
    pub files: RwLock<Arc<[SecretFile]>>,
}

#[derive(Default)]
struct TrackerState {
    values: KnownValues,
    saved: SavedValues,
    files: BTreeMap<PathBuf, TrackedFile>,
    /// When the next routine walk is due. `None` while the workspace is watched, and before the first walk.
    next_walk: Option<Instant>,
    /// `None` before the first refresh.
    looked_outside: Option<Instant>,
    packages: Arc<PackageConfig>,
    /// Where commands have the credentials of `packages`.
    package_copies: Vec<SecretFile>,
    save_error: Option<String>,
}

struct TrackedFile {
    /// When it was read.
    stat: Stat,
    /// Whether a later change would show in `stat`.
    is_settled: bool,
    reading: Option<Reading>,
    /// The hosts that it names, if it holds a secret.
    hosts: Option<Vec<String>>,
    /// Why some of its secrets may go unmasked.
    problem: Option<String>,
}

impl TrackedFile {
    fn is_unchanged(&self, now: Stat) -> bool {
        // Each reading of a pipe takes a turn from its writer, so there is only one.
        if now.kind == FileKind::Fifo { self.stat.is_same_file(&now) } else { self.is_settled && self.stat == now }
    }
}

impl TrackerState {
    fn must_look_outside(&self, thoroughness: Thoroughness) -> bool {
        self.looked_outside.is_none_or(|at| thoroughness == Thoroughness::Full && at.elapsed() >= OUTSIDE_INTERVAL)
    }
}

impl Tracker {
    pub fn new(sources: SecretSources, passed: Vec<String>, masks: bool) -> Self {
        let masker = if masks { Masker::new(Vec::new()) } else { Masker::default() };
        Self {
            feed: sources.workspace.watcher().subscribe(),
            sources,
            passed,
            masks,
            state: Mutex::default(),
            masker: RwLock::new(Arc::new(masker)),
            files: RwLock::default(),
        }
    }

    pub fn is_current(&self, thoroughness: Thoroughness) -> bool {
        // While it is locked, a refresh may have taken changes that it has not read yet.
        let Some(state) = self.state.try_lock() else { return false };
        let is_unchanged = |(path, file): (&PathBuf, &TrackedFile)| {
            path.is_absolute() || self.sources.stat(path).is_some_and(|now| file.is_unchanged(now))
        };
        match state.next_walk {
            _ if state.must_look_outside(thoroughness) => false,
            None => self.feed.is_quiet(),
            Some(due) => {
                thoroughness == Thoroughness::Quick && Instant::now() < due && state.files.iter().all(is_unchanged)
            }
        }
    }

    pub fn refresh(&self, thoroughness: Thoroughness) {
        let mut state = self.state.lock();
        let (started, is_first) = (Instant::now(), state.looked_outside.is_none());
        let mut paths = Vec::new();
        if thoroughness == Thoroughness::Full || state.next_walk.is_none_or(|due| due <= started) {
            match self.feed.take() {
                Changes::Known(changed) => paths.extend(changed.paths.iter().flat_map(|it| self.sources.find_at(it))),
                Changes::Unknown => paths = self.sources.find_at(Path::new("")),
            }
            let interval = (started.elapsed() * WALK_INTERVAL_FACTOR).max(MIN_WALK_INTERVAL);
            state.next_walk = self.sources.workspace.watcher().scan_reason().map(|_| started + interval);
        }
        let looks_outside = state.must_look_outside(thoroughness);
        if looks_outside {
            // Another server may have begun to watch these files.
            obey_signal_file(self.sources.workspace.state().path());
            paths.extend(self.sources.find_outside());
            state.looked_outside = Some(started);
        }
        // A link's target changes under another name.
        paths.extend(state.files.keys().filter(|path| looks_outside || path.is_relative()).cloned());
        // A value gets its name from the first file that it is seen in.
        paths.sort_by_cached_key(|path| (path.is_absolute(), path.iter().count(), path.clone()));
        paths.dedup();
        let loaded = self.load(&mut state);
        paths.iter().for_each(|path| self.read_if_changed(&mut state, path));
        if looks_outside {
            self.read_package_config(&mut state);
        }
        if is_first && self.masks {
            self.read_variables(&mut state);
        }
        self.publish(&mut state, loaded);
    }

    pub fn notice(&self, path: &Path, start: &[u8]) {
        if self.sources.rules.format_of(path).is_some() {
            let mut state = self.state.lock();
            self.read_if_changed(&mut state, path);
            self.publish(&mut state, Ok(()));
            return;
        }
        // A page or a search's line from the middle of a private key would not have its shape.
        let start = &start[..start.len().min(KEY_FILE_BYTES)];
        let key_lines = shapes::key_lines(start);
        if !key_lines.is_empty() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let value = |line| SecretValue::new(&name, &String::from_utf8_lossy(&start[line]));
            self.remember(key_lines.into_iter().map(value).collect(), &String::from_utf8_lossy(start), path);
        }
    }

    pub fn learn(&self, path: &Path, content: &[u8]) {
        if let Some((found, text)) = self.parse(path, content) {
            self.remember(found, &text, path);
        }
    }

    /// Absolute.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.state.lock().files.keys().map(|path| self.sources.workspace.root_path().join(path)).collect()
    }

    pub fn hosts_in(&self, path: &Path, content: &[u8]) -> Option<BTreeSet<String>> {
        let path = path.strip_prefix(self.sources.workspace.root_path()).unwrap_or(path);
        Some(parse::hosts(self.sources.rules.format_of(path)?, &self.parse(path, content)?.1))
    }

    /// Says what may go unmasked, and quotes no value.
    pub fn check(&self) -> Result<(), String> {
        let state = self.state.lock();
        if state.values.has_forgotten {
            return Err(format!("there are over {} MiB of secrets, so some are shown", MAX_KNOWN_BYTES >> 20));
        } else if let Some(problem) = state.files.values().find_map(|file| file.problem.clone()) {
            return Err(problem);
        }
        let Some(error) = &state.save_error else { return Ok(()) };
        Err(format!("the state folder cannot keep the values ({error}), so a later server may show old ones"))
    }

    /// Adds secrets that belong to no file which is followed.
    fn remember(&self, found: Vec<SecretValue>, text: &str, path: &Path) {
        if !found.is_empty() {
            let mut state = self.state.lock();
            let reading = state.values.add_file(found, text, path.iter().count());
            state.values.retire(reading);
            self.publish(&mut state, Ok(()));
        }
    }

    fn load(&self, state: &mut TrackerState) -> io::Result<()> {
        if self.masks {
            let saved = state.saved.read_new(self.sources.workspace.state())?;
            state.values.add_saved(saved);
        }
        Ok(())
    }

    fn publish(&self, state: &mut TrackerState, loaded: io::Result<()>) {
        let root = self.sources.workspace.root_path();
        let listed = |(path, file): (&PathBuf, &TrackedFile)| {
            Some(SecretFile { path: root.join(path), hosts: file.hosts.clone()? })
        };
        *self.files.write() =
            state.files.iter().filter_map(listed).chain(state.package_copies.iter().cloned()).collect();
        if !self.masks {
            return;
        }
        let saved = SavedValues::append(self.sources.workspace.state(), &state.values.unsaved);
        if saved.is_ok() {
            state.values.unsaved = Vec::new();
        }
        state.save_error = loaded.and(saved).err().map(|error| os_message(&error));
        if let Some(new) = state.values.take_new_masker() {
            *self.masker.write() = Arc::new(new);
        }
    }

    /// The server's own variables. They are on no disk, and are not saved.
    fn read_variables(&self, state: &mut TrackerState) {
        let mut found = Vec::new();
        for (name, value) in std::env::vars_os() {
            let is_passed = self.passed.iter().any(|passed| name == passed.as_str());
            let is_withheld = !is_passed && is_secret_variable(&name, &value);
            let secrets = parse::of_variable(&name.to_string_lossy(), &value.to_string_lossy(), is_passed);
            // No command prints a withheld variable, so its label would only mask the source.
            let secrets = secrets.into_iter().filter(|secret| !is_withheld || secret.label_bytes == 0);
            found.extend(secrets.map(|secret| SecretValue { is_withheld, ..secret }));
        }
        found.retain(|secret| secret.name != "MCP_SECRETS");
        let unsaved = std::mem::take(&mut state.values.unsaved);
        state.values.add_file(found, "", 0);
        state.values.unsaved = unsaved;
    }

    /// The credentials of the person's package indexes, which commands get. They are not saved either.
    fn read_package_config(&self, state: &mut TrackerState) {
        let packages = self.sources.workspace.package_config();
        if Arc::ptr_eq(&packages, &state.packages) {
            return;
        }
        let hosts = Vec::from_iter(packages.hosts());
        let copies = credential_copies(&self.sources.workspace, &packages);
        state.package_copies = copies.into_iter().map(|path| SecretFile { path, hosts: hosts.clone() }).collect();
        if self.masks {
            let unsaved = std::mem::take(&mut state.values.unsaved);
            for file in &packages.files {
                let format = self.sources.rules.format_of(file.path.as_ref()).unwrap_or(SecretFormat::Other);
                let name = file.path.rsplit('/').next().unwrap_or_default();
                state.values.add_file(parse::of_file(name, format, &file.text), &file.text, 1);
            }
            state.values.unsaved = unsaved;
        }
        state.packages = packages;
    }

    fn read_if_changed(&self, state: &mut TrackerState, path: &Path) {
        let now = self.sources.stat(path);
        if state.files.get(path).zip(now).is_some_and(|(file, now)| file.is_unchanged(now)) {
            return;
        }
        if let Some(reading) = state.files.remove(path).and_then(|file| file.reading) {
            state.values.retire(reading);
        }
        let Some(stat) = now else { return };
        let name = escape_name(path);
        let mut file = TrackedFile { stat, is_settled: is_settled(&stat), reading: None, hosts: None, problem: None };
        // What a pipe gives is meant to be on no disk, so it is not saved either.
        let read = match stat.kind {
            FileKind::Fifo => self.sources.read_pipe(path).map(|content| (content, true)),
            _ => self.sources.read_file(path, MAX_SECRET_FILE_BYTES),
        };
        let (content, is_withheld) = read.unwrap_or_else(|error| {
            // Commands run as the same user, and cannot read a file outside that the server cannot.
            if path.is_relative() {
                file.problem = Some(format!("cannot read {name}: {}", os_message(&error)));
            }
            (Vec::new(), false)
        });
        if let Some((found, text)) = self.parse(path, &content) {
            if stat.size > MAX_SECRET_FILE_BYTES {
                file.problem = Some(format!("only the first {} MiB of {name} are masked", MAX_SECRET_FILE_BYTES >> 20));
            }
            if !found.is_empty() || stat.kind == FileKind::Fifo {
                file.hosts = self.sources.rules.format_of(path).map(|it| parse::hosts(it, &text).into_iter().collect());
            }
            if self.masks {
                let found = found.into_iter().map(|secret| SecretValue { is_withheld, ..secret }).collect();
                let depth = if path.is_absolute() { 1 } else { path.iter().count() };
                file.reading = Some(state.values.add_file(found, &text, depth));
            }
        }
        state.files.insert(path.to_owned(), file);
    }

    /// The secrets in `content`, and its text. `None` if it is binary, or not a secret file's.
    fn parse(&self, path: &Path, content: &[u8]) -> Option<(Vec<SecretValue>, String)> {
        let format = self.sources.rules.format_of(path)?;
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
