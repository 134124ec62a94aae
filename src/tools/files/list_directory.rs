//! `list_directory`: the names in a folder, to some depth.

use std::{
    collections::VecDeque,
    ffi::{OsStr, OsString},
    io,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{SmallestN, here};
use crate::{
    dispatch::{Effect, Reply},
    error::{Failure, Result, os_message},
    fs::{Dir, FileKind, is_staged_name},
    limits::MAX_RESULT_BYTES,
    settings::Settings,
    text::escape::escape_name,
    tools::{Call, Tool, files},
    workspace::{CONTAINER_ROOT, LastLink, PathError, ResolvedPath, policy::folder_rule},
};

/// More entries than these cannot fit in a result.
const MAX_ENTRIES: usize = MAX_RESULT_BYTES / "[F] a\n".len();

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[serde(default = "here")]
    path: String,
    /// Levels to show
    #[serde(default = "one")]
    depth: usize,
}

fn one() -> usize {
    1
}

pub fn tool(_: &Settings) -> Tool {
    let description = "List a folder: [D] folders, then [F] files. Leaves out .git, .venv and caches.";
    Tool::blocking("list_directory", Effect::Reads, description, run)
}

/// Sorts folders first, then by name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ListedEntry {
    is_file: bool,
    name: OsString,
    /// What follows the name of a link or a special file.
    detail: String,
}

fn run(call: &Call, Arguments { path, depth }: Arguments) -> Result<Reply> {
    let place = call.workspace().resolve(&path, LastLink::Follow)?;
    let kind = files::existing(&place)?.kind;
    if kind != FileKind::Dir {
        return Err(Failure::new(format!("'{place}' is a {kind}, not a directory.")).hint("read_file shows a file."));
    }
    // Level by level, so that a listing that is cut loses its deepest entries.
    let mut waiting = VecDeque::from([Vec::<ListedEntry>::new()]);
    let (mut lines, mut bytes) = (Vec::new(), 0);
    while let Some(way) = waiting.pop_front() {
        call.check_cancelled()?;
        let folder: PathBuf = way.iter().map(|entry| &entry.name).collect();
        let entries = match list(call, &place, &folder) {
            Ok(entries) => entries,
            Err(error) if way.is_empty() => return Err(Failure::io("list", &place, &error)),
            Err(error) => {
                let line = format!("    ({})\n", os_message(&error));
                bytes += line.len();
                lines.push((
                    [way, vec![ListedEntry { is_file: false, name: "".into(), detail: String::new() }]].concat(),
                    line,
                ));
                continue;
            }
        };
        let total = entries.total;
        for (index, entry) in entries.into_sorted().into_iter().enumerate() {
            let tag = if entry.is_file { 'F' } else { 'D' };
            let line = format!("[{tag}] {}{}\n", escape_name(folder.join(&entry.name)), entry.detail);
            bytes += line.len();
            if bytes > MAX_RESULT_BYTES {
                let (folder, others) = (escape_name(Path::new(&place.to_string()).join(&folder)), waiting.len());
                let others = if others > 0 { format!(", and {others} folders are not opened") } else { String::new() };
                call.note(format!(
                    "cut: '{folder}' shows {index} of its {total} entries{others}; list a folder further down, \
                     or use search_workspace with a pattern"
                ));
                waiting.clear();
                break;
            }
            let is_entered = !entry.is_file && entry.detail.is_empty() && way.len() + 1 < depth;
            let way = [&way[..], &[entry]].concat();
            if is_entered {
                waiting.push_back(way.clone());
            }
            lines.push((way, line));
        }
    }
    lines.sort();
    let text: String = lines.into_iter().map(|(_, line)| line).collect();
    Ok(Reply::text(if text.is_empty() { "Directory is empty." } else { text.trim_end_matches('\n') }))
}

fn list(call: &Call, start: &ResolvedPath, folder: &Path) -> io::Result<SmallestN<ListedEntry>> {
    let dir = start.open_dir()?.open_dir_beneath(folder)?;
    let mut entries = SmallestN::new(MAX_ENTRIES + 1);
    dir.for_each_entry(|name, kind| {
        if folder_rule(name).is_unlisted || is_staged_name(name) {
            return;
        }
        let (is_file, detail) = match kind {
            FileKind::File | FileKind::Dir => (kind == FileKind::File, String::new()),
            FileKind::Link => describe_link(call, &dir, name, &start.path().join(folder).join(name)),
            special => (true, format!(" ({special})")),
        };
        entries.offer(ListedEntry { is_file, name: name.to_owned(), detail });
    })?;
    Ok(entries)
}

/// Whether the link leads to anything but a folder, and its target.
fn describe_link(call: &Call, dir: &Dir, name: &OsStr, path: &Path) -> (bool, String) {
    let target = dir.read_link(name).unwrap_or_default();
    let inside = target.strip_prefix(call.workspace().root_path()).map(|rest| Path::new(CONTAINER_ROOT).join(rest));
    let reached = call.workspace().resolve(&path.to_string_lossy(), LastLink::Follow);
    let (kind, remark) = match reached.map(|place| place.stat()) {
        Ok(Ok(Some(stat))) => (Some(stat.kind), ""),
        Err(PathError::Outside(_)) => (None, " (outside the workspace)"),
        _ => (None, " (broken)"),
    };
    (kind != Some(FileKind::Dir), format!(" -> {}{remark}", escape_name(inside.as_ref().unwrap_or(&target))))
}
