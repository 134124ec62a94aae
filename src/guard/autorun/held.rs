//! The person's side: listing held changes, and approving or discarding one.

use std::{io, path::Path, sync::Arc};

use bstr::ByteSlice;

use super::{
    entry::{Content, WatchedDiff, WatchedFile},
    ledger::{HeldChange, Ledger},
    put_back::HeldFileWriter,
    roots::WatchedRoots,
    sites::Sites,
    survey::Survey,
};
use crate::{
    error::{Failure, Result, os_message},
    messages::{Content as Message, Messages},
    settings::Settings,
    shell,
    text::escape::{escape_name, truncate_chars},
    workspace::Workspace,
};

pub struct HeldChanges {
    workspace: Arc<Workspace>,
    git_dir: Option<std::path::PathBuf>,
}

impl HeldChanges {
    /// Touches nothing on disk.
    pub fn open(workspace: &Arc<Workspace>, settings: &Settings) -> Self {
        Self { workspace: Arc::clone(workspace), git_dir: settings.git_dir.clone() }
    }

    /// Oldest first.
    pub fn list(&self) -> Result<Vec<HeldChange>> {
        Ok(if Ledger::exists(self.workspace.state()) { self.ledger()?.held_changes() } else { Vec::new() })
    }

    /// Makes the change, and makes it the person's. Refuses, writing nothing, if one of its files has changed since.
    pub fn approve(&self, id: &str) -> Result<HeldChange> {
        let (ledger, change) = self.find(id)?;
        // Commands can forge a state folder that lies in the workspace.
        let is_forgeable = self.workspace.state().inside_workspace().is_some();
        let stored = if is_forgeable { None } else { change.git_dir.as_deref() };
        let roots = WatchedRoots::open(&self.workspace, self.git_dir.as_deref().or(stored.map(Path::new)));
        let mut diffs: Vec<_> = change.files.iter().collect();
        diffs.iter().try_for_each(|diff| check_unchanged(&roots, diff))?;

        // Written first, so that whoever cannot write the state folder gets no further.
        let mut baseline = ledger.baseline().unwrap_or_default();
        ledger.save_baseline(&baseline).map_err(state_failure)?;
        let before = Survey::take(&roots, &Sites::of_all(&self.workspace, &baseline), &baseline).files;
        diffs.sort_by_key(|diff| diff.after.is_some());
        let writer = HeldFileWriter { roots: &roots, id: &change.id };
        let released = diffs.iter().try_for_each(|diff| {
            writer.release(diff).map_err(|error| Failure::io("write", escape_name(diff.path.label()), &error))
        });
        // That takes in what a released link or key leads to, but nothing that a running job has written meanwhile.
        let after = Survey::take(&roots, &Sites::of_all(&self.workspace, &baseline), &baseline).files;
        for path in before.keys().chain(after.keys()).filter(|path| before.get(path) != after.get(path)) {
            let is_released = diffs.iter().any(|diff| diff.path == *path);
            if is_released || (!before.contains_key(path) && diffs.iter().any(|diff| diff.redirects())) {
                baseline.accept(path.clone(), after.get(path).cloned());
            }
        }
        ledger.save_baseline(&baseline).map_err(state_failure)?;
        released?;
        ledger.remove(&change).map_err(state_failure)?;
        Messages(self.workspace.state()).announce(Message::Approved { paths: first_paths(&change) });
        Ok(change)
    }

    /// As [`Self::approve`], if the change is still the one that the person was `shown`.
    pub fn approve_shown(&self, id: &str, shown: &[WatchedDiff]) -> Result<HeldChange> {
        if self.find(id)?.1.files != shown {
            return Err(Failure::new("The held change is no longer the one that was shown."));
        }
        self.approve(id)
    }

    /// Deletes the copy of the change for good.
    pub fn discard(&self, id: &str) -> Result<HeldChange> {
        let (ledger, change) = self.find(id)?;
        ledger.remove(&change).map_err(state_failure)?;
        Messages(self.workspace.state()).announce(Message::Discarded { paths: first_paths(&change) });
        Ok(change)
    }

    fn ledger(&self) -> Result<Ledger> {
        Ledger::open(self.workspace.state()).map_err(state_failure)
    }

    fn find(&self, id: &str) -> Result<(Ledger, HeldChange)> {
        if shell::is_inside_command() {
            return Err(Failure::new("A command of the agent's cannot approve or discard a held change.")
                .hint("Ask the user to do it in a terminal of their own."));
        }
        let ledger = Ledger::exists(self.workspace.state()).then(|| self.ledger()).transpose()?;
        ledger.and_then(|ledger| ledger.held_change(id).map(|change| (ledger, change))).ok_or_else(|| {
            Failure::new(format!("There is no held change {:?}.", truncate_chars(id, 40)))
                .hint("Run approve with no id to list them.")
        })
    }
}

fn first_paths(change: &HeldChange) -> Vec<String> {
    change.files.iter().take(8).map(|diff| truncate_chars(&escape_name(diff.path.label()), 160)).collect()
}

fn state_failure(error: io::Error) -> Failure {
    Failure::new(format!("The held changes cannot be used: {}.", os_message(&error)))
        .hint("Check the state folder's owner, mode and free space.")
}

/// Keys are set one by one, so the rest of a configuration may have changed.
fn check_unchanged(roots: &WatchedRoots, diff: &WatchedDiff) -> Result<()> {
    let name = escape_name(diff.path.label());
    let stat = roots.stat(&diff.path).map_err(|error| Failure::io("read", &name, &error))?;
    let now = stat.filter(|stat| stat.kind != crate::fs::FileKind::Dir).and_then(|stat| roots.read(&diff.path, &stat));
    let is_now = |side: &Option<WatchedFile>| side.as_ref().map(|file| &file.content) == now.as_ref();
    if diff.keys().is_some() || now.is_none() || is_now(&diff.before) || is_now(&diff.after) {
        return Ok(());
    }
    Err(Failure::new(format!("'{name}' has changed since this change was held, so nothing was approved."))
        .hint("Run approve with no id to see the change, make it by hand, and then discard it."))
}

impl WatchedDiff {
    /// The permissions before and after. A link has none.
    pub fn modes(&self) -> [Option<u32>; 2] {
        let mode = |side: &Option<WatchedFile>| match side.as_ref()?.content {
            Content::File { mode, .. } | Content::Opaque { mode, .. } => Some(mode & 0o7777),
            Content::Link { .. } => None,
        };
        [mode(&self.before), mode(&self.after)]
    }

    /// What it held before and after, ready to diff. `None` is absence.
    pub fn contents(&self) -> [Option<Vec<u8>>; 2] {
        let only_keys = self.keys().is_some();
        [&self.before, &self.after].map(|side| side.as_ref().map(|side| readable(side, only_keys)))
    }
}

fn readable(file: &WatchedFile, only_keys: bool) -> Vec<u8> {
    match (&file.content, file.keys()) {
        (_, Some(keys)) if only_keys => {
            let pairs = keys.iter().flat_map(|(key, values)| values.iter().map(move |value| (key, value.as_bstr())));
            pairs.flat_map(|(key, value)| format!("{key} = {value}\n").into_bytes()).collect()
        }
        (Content::File { bytes, .. }, _) => bytes.clone(),
        (Content::Link { target }, _) => format!("link to {}\n", escape_name(target)).into_bytes(),
        (Content::Opaque { .. }, _) => {
            b"(too large, or no regular file: it lies beside its place, under this id)\n".into()
        }
    }
}
