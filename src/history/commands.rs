//! The record of every command and job.
//!
//! It lies beside the journal, not in it: adding to it waits for no scan, and no process holds it in memory. A command
//! that runs for a while is recorded several times, and its last record counts.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::PathBuf,
};

use super::{
    error::Result,
    model::{
        change::Change,
        command::{CommandEnding, CommandRecord},
        summary::visible_diffs,
    },
    session::{History, STORE_FOLDER},
    store::{COMMANDS_FOLDER, unless_damaged},
};
use crate::{
    tree::{Diff, Entry, RelPath, differ},
    workspace::{NEWER_RECORDS, RecordLog},
    writers::CallInfo,
};

/// The record takes a part of the margin that the store leaves in `MCP_HISTORY_MAX_BYTES`, and no more than this.
const MAX_RECORD_BYTES: u64 = 32 << 20;

/// How far back [`History::paths_changed_since`] looks.
const MAX_COMPARED_CHANGES: usize = 200;

#[derive(Debug, Default)]
pub struct CommandList {
    /// The one that started last comes first.
    pub commands: Vec<CommandRecord>,
    pub has_more: bool,
}

impl History {
    /// The record of a command that starts now, after its first scan. Nothing is written yet.
    pub fn begin_command(&self, call: &CallInfo) -> CommandRecord {
        CommandRecord {
            call: call.clone(),
            started_ms: self.clock.timestamp().as_millisecond(),
            after_serial: self.last_known_serial(),
            ending: CommandEnding::Running,
            job: None,
            exit_code: None,
            duration_ms: 0,
            output_tail: String::new(),
        }
    }

    /// A fault costs only this record.
    pub fn record_command(&self, record: &CommandRecord) {
        let (state, max_bytes) = (self.workspace.state(), (self.max_bytes() / 32).min(MAX_RECORD_BYTES));
        let append = || {
            let folder = state.open()?.open_dir(STORE_FOLDER)?.own_folder(COMMANDS_FOLDER)?;
            RecordLog::new(folder, state.seal_key()?).lock()?.append(record, max_bytes)
        };
        if let Err(error) = append() {
            tracing::debug!("cannot record a command: {error}");
        }
    }

    /// The last `limit` commands that are `wanted`, and such jobs as still run.
    pub fn commands(&self, limit: usize, wanted: impl Fn(&CommandRecord) -> bool) -> CommandList {
        // Asked before and after, since a command may end or start while the record is read.
        let mut running = self.writers().running_calls();
        let Some(log) = self.command_log() else { return CommandList::default() };
        let (mut unseen_jobs, mut seen) = (self.writers().running_jobs(), HashSet::new());
        let mut list = CommandList::default();
        for record in log.newest_first::<CommandRecord>().filter(|record| seen.insert(record.call.token)) {
            let is_running_job = unseen_jobs.remove(&record.call.token);
            if wanted(&record) {
                if list.commands.len() < limit || is_running_job {
                    list.commands.push(record);
                } else {
                    list.has_more = true;
                }
            }
            if list.has_more && unseen_jobs.is_empty() {
                break;
            }
        }
        running.extend(self.writers().running_calls());
        for record in list.commands.iter_mut().filter(|it| it.is_running() && !running.contains(&it.call.token)) {
            record.ending = CommandEnding::Interrupted;
        }
        list.commands.sort_by_key(|record| std::cmp::Reverse(record.started_ms));
        list
    }

    /// The command of the call with this `token`.
    pub fn command(&self, token: u64) -> Option<CommandRecord> {
        self.command_log()?.newest_first::<CommandRecord>().find(|record| record.call.token == token)
    }

    /// The file that changes whenever a command is recorded.
    pub fn commands_file(&self) -> PathBuf {
        self.workspace.state().path().join(STORE_FOLDER).join(COMMANDS_FOLDER).join(NEWER_RECORDS)
    }

    fn command_log(&self) -> Option<RecordLog> {
        let state = self.workspace.state();
        let folder = state.open().ok()?.open_dir(STORE_FOLDER).ok()?.open_dir(COMMANDS_FOLDER).ok()?;
        Some(RecordLog::new(folder, state.seal_key().ok()?))
    }

    /// By its token, the id of each call's last change.
    pub fn changes_of_calls(&self) -> Result<HashMap<u64, String>> {
        self.wait_for_session(&mut Vec::new(), |session| {
            let by_token = |change: &Change| Some((change.origin.cause.as_ref()?.token, change.id.clone()));
            Ok(session.store.changes.iter().filter_map(by_token).collect())
        })
    }

    /// The files that others have changed since `command` started, and not changed back, as far as the last scan saw.
    pub fn paths_changed_since(&self, command: &CommandRecord) -> Result<BTreeSet<RelPath>> {
        self.wait_for_session(&mut Vec::new(), |session| {
            let store = &mut *session.store;
            let later = store.changes.iter().rev().take_while(|change| change.serial > command.after_serial);
            let later = later.filter(|change| !change.origin.is_by(&command.call)).take(MAX_COMPARED_CHANGES);
            let mut net: HashMap<RelPath, Diff> = HashMap::new();
            for change in later.cloned().collect::<Vec<_>>() {
                let diffs = unless_damaged(store.diffs(&change))?.unwrap_or_default();
                for (_, diff) in visible_diffs(&diffs).filter(|(_, diff)| !diff.states().all(Entry::is_folder)) {
                    net.entry(diff.path.clone()).or_insert_with(|| diff.clone()).before.clone_from(&diff.before);
                }
            }
            net.retain(|_, diff| differ(diff.before.as_ref(), diff.after.as_ref()));
            Ok(net.into_keys().collect())
        })
    }
}
