//! The audit trail: each call goes to stderr and to `server.log`. File contents never do.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::{JsonObject, redact::redact};
use crate::{
    fs::{Dir, Stat},
    guard::secrets::{Maskable, Masked, Masker},
    text::escape::truncate_bytes,
    workspace::StateDir,
};

const LOG_NAME: &str = "server.log";
const BACKUP_NAMES: [&str; 2] = ["server.log.1", "server.log.2"];
const MAX_LOG_BYTES: u64 = 5 << 20;
const MAX_RECENT_ENTRIES: usize = 100;
const MAX_FIELD_BYTES: usize = 1000;

/// One line of the trail.
#[derive(Debug, Clone, Default, Serialize)]
pub struct AuditEntry {
    pub time: String,
    pub call_id: String,
    pub tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<String>,
    /// Set on a line that is not a call, but a step in a sandbox's life.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The files of a call that names several, separated by `, `.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub glob: Option<String>,
    /// `ok`, `error` or `cancelled`.
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    pub duration_ms: f64,
    /// A page only asked for news, or a hook told some, so the entry is logged nowhere.
    #[serde(skip)]
    pub is_poll: bool,
}

/// A line about something that happens during a call. Readers tell it from a result by its lack of `tool` and
/// `outcome`.
#[derive(Default, Serialize)]
struct CallEvent<'a> {
    time: String,
    call_id: &'a str,
    /// `started`, `host_allowed` or `host_refused`.
    event: &'static str,
    /// The tool that started, or the host.
    detail: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<&'a str>,
}

/// The part of `arguments` that an entry shows, to log them as they were sent if they cannot be repaired.
pub(super) fn logged_arguments(arguments: &JsonObject) -> JsonObject {
    const NAMES: [&str; 6] = ["command", "filepath", "path", "file_path", "pattern", "glob"];
    let logged = arguments.iter().filter(|(name, value)| NAMES.contains(&name.as_str()) && value.is_string());
    logged.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn several_paths(arguments: &JsonObject) -> Option<String> {
    let items = |name| arguments.get(name).and_then(Value::as_array).into_iter().flatten();
    let paths = items("paths").chain(items("edits").filter_map(|edit| edit.get("filepath")));
    let mut paths: Vec<_> = paths.filter_map(Value::as_str).collect();
    paths.dedup();
    if paths.is_empty() { None } else { Some(paths.join(", ")) }
}

impl AuditEntry {
    /// The entry of a call that is starting, where there are no secret files.
    pub fn begin(tool: &str, arguments: &JsonObject) -> Self {
        Self::of_call(tool, arguments, &Masker::default())
    }

    pub(super) fn of_call(tool: &str, arguments: &JsonObject, masker: &Masker) -> Self {
        let argument = |name: &str| Some(loggable(arguments.get(name)?.as_str()?, masker));
        Self {
            time: now(),
            call_id: format!("{:012x}", fastrand::u64(..1 << 48)),
            tool: loggable(tool, masker),
            command: argument("command"),
            path: ["filepath", "path", "file_path"].into_iter().find_map(argument),
            paths: several_paths(arguments).map(|paths| loggable(&paths, masker)),
            pattern: argument("pattern"),
            glob: argument("glob"),
            ..Self::default()
        }
    }

    /// Names the user. A subject that may not be logged, such as an e-mail address, is told apart by its hash.
    #[must_use]
    pub fn by(self, subject: Option<&str>) -> Self {
        let label = |subject: &str| match redact(subject) {
            same if same == subject => truncate_bytes(subject, MAX_FIELD_BYTES),
            _ => format!("blake3:{}", &blake3::hash(subject.as_bytes()).to_hex()[..16]),
        };
        Self { user: subject.map(label), ..self }
    }

    /// A step in a sandbox's life that this call caused. The fleet has no secret files.
    pub fn event(&self, event: &'static str, sandbox: &str, detail: &str) -> Masked<Self> {
        let masker = Masker::default();
        masker.mask_all(Self {
            time: now(),
            sandbox: Some(sandbox.to_owned()),
            event: Some(event),
            detail: if detail.is_empty() { None } else { Some(loggable(detail, &masker)) },
            command: None,
            path: None,
            paths: None,
            pattern: None,
            glob: None,
            outcome: "ok",
            ..self.clone()
        })
    }
}

/// The fields that come from a call's arguments. The others are ids and numbers of ours.
impl Maskable for AuditEntry {
    fn mask_with(&mut self, masker: &Masker) {
        let Self { detail, command, path, paths, pattern, glob, .. } = self;
        for text in [detail, command, path, paths, pattern, glob] {
            text.mask_with(masker);
        }
    }
}

fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

/// Redacts before the final cut, which could leave half a secret that no longer looks like one.
pub fn loggable(text: &str, masker: &Masker) -> String {
    let examined = text.floor_char_boundary(4 * MAX_FIELD_BYTES);
    let ellipsis = if examined < text.len() { "…" } else { "" };
    truncate_bytes(&(redact(&masker.mask_part(text, 0..examined)) + ellipsis), MAX_FIELD_BYTES)
}

#[derive(Debug)]
pub struct Audit {
    state: Arc<StateDir>,
    trail: Mutex<AuditLog>,
}

#[derive(Debug, Default)]
struct AuditLog {
    log: Option<(File, Stat)>,
    failing: bool,
    recent: VecDeque<AuditEntry>,
}

impl Audit {
    pub fn new(state: Arc<StateDir>) -> Self {
        Self { state, trail: Mutex::default() }
    }

    /// A log that cannot be written is reported once, and never fails the call.
    pub fn record(&self, entry: Masked<AuditEntry>) {
        let entry = entry.into_inner();
        let AuditEntry {
            call_id,
            tool,
            user,
            sandbox,
            event,
            detail,
            command,
            path,
            paths,
            pattern,
            glob,
            outcome,
            exit_code,
            duration_ms,
            ..
        } = &entry;
        match event {
            None => {
                tracing::info!(
                    call_id,
                    tool,
                    user,
                    sandbox,
                    command,
                    path,
                    paths,
                    pattern,
                    glob,
                    outcome,
                    exit_code,
                    duration_ms,
                    "call"
                )
            }
            Some(event) => tracing::info!(call_id, tool, user, sandbox, event, detail, "lifecycle"),
        }
        self.write(&entry);
        let recent = &mut self.trail.lock().recent;
        if recent.len() == MAX_RECENT_ENTRIES {
            recent.pop_front();
        }
        recent.push_back(entry);
    }

    /// Logs that a command is about to run, so that it has a line even if the server is killed meanwhile.
    pub(super) fn record_start(&self, entry: &Masked<AuditEntry>) {
        let (user, command) = (entry.user.as_deref(), entry.command.as_deref());
        let (call_id, detail) = (&entry.call_id, &entry.tool);
        self.record_event(&CallEvent { time: now(), call_id, event: "started", detail, user, command });
    }

    pub(super) fn record_host(&self, call_id: &str, host: &Masked, is_allowed: bool) {
        let event = if is_allowed { "host_allowed" } else { "host_refused" };
        let detail = &truncate_bytes(host, MAX_FIELD_BYTES);
        self.record_event(&CallEvent { time: now(), call_id, event, detail, ..CallEvent::default() });
    }

    fn record_event(&self, line: &CallEvent<'_>) {
        let CallEvent { call_id, event, detail, user, command, .. } = *line;
        tracing::info!(call_id, event, detail, user, command, "event");
        self.write(line);
    }

    fn write(&self, line: &impl Serialize) {
        let mut trail = self.trail.lock();
        let written = self.state.open().and_then(|dir| trail.append(&dir, line));
        if let Err(error) = &written
            && !trail.failing
        {
            tracing::warn!("cannot write {LOG_NAME} in {}: {error}", self.state.path().display());
        }
        trail.failing = written.is_err();
    }

    /// This server's latest calls, oldest first.
    pub fn recent(&self) -> Vec<AuditEntry> {
        self.trail.lock().recent.iter().cloned().collect()
    }
}

impl AuditLog {
    fn append(&mut self, dir: &Dir, entry: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        let is_full = |log: &Stat| log.size + line.len() as u64 > MAX_LOG_BYTES;
        let mut on_disk = dir.stat(LOG_NAME)?;
        // Another server may share the folder: whoever gets the lock looks again, and rotates.
        if on_disk.as_ref().is_some_and(is_full)
            && let Ok(_lock) = dir.lock(Duration::ZERO)
            && dir.stat(LOG_NAME)?.as_ref().is_some_and(is_full)
        {
            let _ = dir.rename(BACKUP_NAMES[0], dir, BACKUP_NAMES[1]);
            dir.rename(LOG_NAME, dir, BACKUP_NAMES[0])?;
            on_disk = None;
        }
        let still_current = self.log.take().filter(|(_, ours)| on_disk.is_some_and(|log| log.is_same_file(ours)));
        let (file, _) = self.log.insert(still_current.map_or_else(|| dir.open_or_create(LOG_NAME), Ok)?);
        file.write_all(&line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_rotates_and_keeps_two_backups() {
        let folder = tempfile::tempdir().unwrap();
        let state = Arc::new(StateDir::at(folder.path()));
        let audit = Audit::new(Arc::clone(&state));
        for _ in 0..20 {
            let entry = AuditEntry { command: Some("x".repeat(1 << 20)), ..AuditEntry::default() };
            audit.record(Masker::default().mask_all(entry));
        }
        let dir = state.open().unwrap();
        let mut names: Vec<_> = dir.entries().unwrap().into_iter().map(|(name, _)| name).collect();
        names.sort();
        assert_eq!(names, [LOG_NAME, BACKUP_NAMES[0], BACKUP_NAMES[1]]);
        assert!(names.iter().all(|name| dir.stat(name).unwrap().unwrap().size <= MAX_LOG_BYTES));
    }
}
