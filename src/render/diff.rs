//! Diffs for reading: decoded text, within a size.

use std::{borrow::Cow, sync::Arc};

use super::{
    notices::{diff_kind, notes, origin, untracked, untracked_reason},
    run, snapshots,
    styled::{Rendered, Style, StyledText},
    units::size,
};
use crate::{
    guard::secrets::{Masker, Secrets},
    history::{DiffReport, DiffSubject, FileContent, FileDiff, History, HistoryError},
    text::{diff::unified, encoding, escape::OneLine},
    tree::{DiffKind, Entry},
};

/// A larger file is not compared line by line.
pub(super) const MAX_COMPARED_BYTES: u64 = 8 << 20;

/// For the names of the files whose diffs do not fit, and for each other list.
pub(super) const MAX_NAMES_BYTES: usize = 6000;

pub struct DiffOptions<'a> {
    pub max_bytes: usize,
    /// One line for each file, in place of its diff.
    pub stat: bool,
    pub secrets: &'a Secrets,
}

/// Shows as many whole files as fit, and names the others.
pub fn diff(history: &History, report: &DiffReport, options: &DiffOptions) -> Result<Rendered, HistoryError> {
    let mut out = Rendered { text: heading(history, report), notes: notes(&report.notices) };
    if !report.apart.is_empty() && report.files.len() + report.moves.len() > 0 {
        out.text.push_line(Style::Strong, "Changed by calls:");
    }
    let moves = report.moves.iter().map(|each| (Style::Plain, format!("moved {} -> {}", each.from, each.to)));
    out.text.push_list(MAX_NAMES_BYTES, moves);
    let files: Vec<_> = report.files.iter().filter(|file| !file.is_only_moved()).collect();
    let end = options.max_bytes.saturating_sub(MAX_NAMES_BYTES + 200);
    let (mut unshown, read) = (Vec::new(), history.read_files(files.iter().copied(), MAX_COMPARED_BYTES));
    // A few misfits mean that the room is used up, and comparing more files would be in vain.
    for (at, next) in read.enumerate() {
        let (file, contents) = next?;
        let comparison = ComparedFile::of(file, &contents, options.secrets);
        let mut section = if options.stat { comparison.stat_line(file) } else { comparison.section(file) };
        let room = end.saturating_sub(out.text.len());
        if at == 0 && section.len() > room {
            section.truncate(room);
            let arguments = if matches!(report.subject, DiffSubject::Run(_)) { "--since X" } else { "ID" };
            let command = format!("agent-workspace-mcp diff {arguments}");
            out.notes.push(format!("the diff of {} is cut; `{command}` prints all of it", file.path));
        }
        if section.len() > room {
            unshown.push(file);
        } else {
            out.text.push(Style::Plain, if options.stat { "\n" } else { "\n\n" });
            out.text.append(&section);
        }
        if unshown.len() == 8 {
            unshown.extend(&files[at + 1..]);
            break;
        }
    }
    if !unshown.is_empty() {
        out.notes.push(format!("{} of the diffs did not fit; pass paths to see them", unshown.len()));
        out.text.push(Style::Strong, "\n\nNot shown:");
        out.text
            .push_list(MAX_NAMES_BYTES, unshown.into_iter().map(|file| (Style::Plain, format!("  {}", name(file)))));
    }
    Ok(out)
}

/// All that stands above the files.
pub fn heading(history: &History, report: &DiffReport) -> StyledText {
    let title = match &report.subject {
        DiffSubject::Change(change) => format!("{}  {}  {}", change.id, change.time, origin(&change.origin, 2000)),
        DiffSubject::Snapshot(snapshot) => format!("From {} to now", snapshots::label(snapshot)),
        DiffSubject::Run(info) => format!("What calls did {}", run::extent(info)),
    };
    let count = |kind| report.files.iter().filter(|file| file.kind() == kind && !file.is_only_moved()).count();
    let counts = [DiffKind::Added, DiffKind::Modified, DiffKind::Deleted].map(|kind| (count(kind), diff_kind(kind)));
    let counts = counts.into_iter().chain([(report.moves.len(), "moved")]).filter(|(count, _)| *count > 0);
    let counts = counts.map(|(count, kind)| format!("{count} {kind}")).reduce(|one, other| format!("{one}, {other}"));
    let facts = counts.into_iter().chain(untracked(&report.untracked)).reduce(|one, other| format!("{one}; {other}"));
    let warnings = run::warnings(history, report);
    let nothing = if warnings.is_empty() { "No differences." } else { "No differences in the files." };

    let mut text = StyledText::new(Style::Strong, &title);
    text.push_line(Style::Strong, facts.as_deref().unwrap_or(nothing));
    warnings.iter().for_each(|warning| text.push_line(Style::Id, warning));
    if !report.apart.is_empty() {
        text.push_line(Style::Strong, &format!("{}, so left out without include_jobs:", run::DOUBTFUL_HEADING));
        text.push_list(MAX_NAMES_BYTES, report.apart.iter().map(|file| (Style::Plain, format!("  {}", name(file)))));
    }
    text
}

/// As `added a.txt`.
fn name(file: &FileDiff) -> String {
    format!("{} {}", if file.is_only_moved() { "moved" } else { diff_kind(file.kind()) }, file.path)
}

/// One file, compared.
struct ComparedFile {
    /// What the lines do not show.
    facts: Vec<String>,
    /// A unified diff with its two lines of names, or nothing.
    patch: String,
}

impl ComparedFile {
    fn of(file: &FileDiff, contents: &[FileContent; 2], secrets: &Secrets) -> Self {
        let (before, after) = (file.before.as_ref(), file.after.as_ref());
        let old_path = file.moved_from.as_ref().unwrap_or(&file.path);
        let (mut facts, mut patch) =
            (Vec::from_iter(file.moved_from.iter().map(|old| format!("from {old}"))), String::new());
        if !before.zip(after).is_some_and(|(before, after)| before.has_same_content(after)) {
            let label = |side: &str, path, state: Option<&Entry>| match state {
                Some(Entry::File { .. }) => format!("{side}/{path}"),
                _ => "/dev/null".to_owned(),
            };
            match contents.each_ref().map(text_of) {
                [Ok(old), Ok(new)] => {
                    patch = unified(&old, &new, &label("a", old_path, before), &label("b", &file.path, after))
                }
                [Err(why), _] | [_, Err(why)] => facts.extend(why.map(str::to_owned)),
            }
            if patch.is_empty() || file.states().any(|state| state.content().is_none()) {
                facts.push(file.states().map(describe).collect::<Vec<_>>().join(" -> "));
            }
        }
        if let Some((old, new)) = before.and_then(Entry::mode).zip(after.and_then(Entry::mode))
            && old != new
        {
            facts.push(format!("mode {old:o} -> {new:o}"));
        }
        if file.overlaps {
            facts.push("shown as the calls left it; later edits from outside conflict".to_owned());
        }
        if secrets.is_on() {
            // Before any cut, which could split a value.
            patch = learn_secrets(secrets, file, contents).mask(&patch).into_owned();
        }
        Self { facts, patch }
    }

    fn title(&self, file: &FileDiff) -> String {
        if self.facts.is_empty() { name(file) } else { format!("{} ({})", name(file), self.facts.join("; ")) }
    }

    /// Each line of the hunks. The unified format says in a line's first byte what it is.
    fn lines(&self) -> impl Iterator<Item = (Style, &str)> {
        self.patch.split_terminator('\n').enumerate().map(|(at, line)| match line.as_bytes().first() {
            _ if at < 2 => (Style::Faint, line),
            Some(b'+') => (Style::Added, line),
            Some(b'-') => (Style::Removed, line),
            Some(b'@') => (Style::Id, line),
            Some(b'\\') => (Style::Faint, line),
            _ => (Style::Plain, line),
        })
    }

    fn section(&self, file: &FileDiff) -> StyledText {
        let mut text = StyledText::new(Style::Strong, &self.title(file));
        self.lines().for_each(|(style, line)| text.push_line(style, line));
        text
    }

    fn stat_line(&self, file: &FileDiff) -> StyledText {
        let mut text = StyledText::new(Style::Plain, &format!("  {}", self.title(file)));
        for (sign, style) in [('+', Style::Added), ('-', Style::Removed)] {
            match self.lines().filter(|(each, _)| *each == style).count() {
                0 => {}
                lines => text.push(style, &format!(" {sign}{lines}")),
            }
        }
        text
    }
}

/// A diff can show the values of a secret file that is no longer on the disk.
pub(super) fn learn_secrets(secrets: &Secrets, file: &FileDiff, contents: &[FileContent; 2]) -> Arc<Masker> {
    for content in contents {
        if let FileContent::Bytes(bytes) = content {
            for path in std::iter::once(&file.path).chain(&file.moved_from) {
                secrets.learn(path.as_path(), bytes);
            }
        }
    }
    secrets.known()
}

fn describe(state: &Entry) -> String {
    match state {
        Entry::File { size: bytes, content: Ok(_), .. } => size(*bytes),
        Entry::File { size: bytes, content: Err(reason), .. } => {
            format!("{}, not covered: {}", size(*bytes), untracked_reason(*reason))
        }
        Entry::Link { target, .. } => format!("link to {}", OneLine(target)),
        Entry::Folder { .. } | Entry::Skipped(_) => "folder".to_owned(),
    }
}

/// The error says why there is no text, unless the file's state does.
fn text_of(content: &FileContent) -> Result<Cow<'_, str>, Option<&'static str>> {
    match content {
        FileContent::None => Ok("".into()),
        FileContent::Bytes(bytes) => encoding::decode(bytes).map(|decoded| decoded.text).ok_or(Some("binary")),
        FileContent::TooLarge => Err(Some("too large to compare")),
        FileContent::NoCopy => Err(None),
        FileContent::Damaged => Err(Some("its copy in the store is missing or damaged")),
    }
}
