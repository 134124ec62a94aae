//! Diffs for reading: decoded text, within a size.

use super::{
    commits,
    compared::{ComparedFile, LineCounts},
    ignored::{ArrangedFiles, arrange},
    notices::{diff_kind, notes, origin, untracked},
    run, snapshots,
    styled::{Rendered, Style, StyledText},
    version::Version,
};
use crate::{
    guard::secrets::{Masked, Secrets},
    history::{DiffReport, DiffSubject, FileDiff, History, HistoryError},
    text::{
        abridge,
        diff::{LineKind, NEW, NO_LINE_END, OLD},
        escape::{Scrutiny, spell_out},
    },
    tree::DiffKind,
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
    let ArrangedFiles { sources, ignored, counted } = arrange(history.workspace(), report);
    let files: Vec<_> = sources.into_iter().chain(ignored).filter(|file| !file.is_only_moved()).collect();
    let mut last = StyledText::default();
    if !counted.is_empty() {
        last.push(Style::Strong, "\n\nIgnored by git; pass a folder's path to see its files:");
        last.push_list(MAX_NAMES_BYTES, counted.iter().map(|line| (Style::Plain, format!("  {line}"))));
    }
    let end = options.max_bytes.saturating_sub(MAX_NAMES_BYTES + 200 + last.len());
    let (mut unshown, read) = (Vec::new(), history.read_files(files.iter().copied(), MAX_COMPARED_BYTES));
    // A few misfits mean that the room is used up, and comparing more files would be in vain.
    for (at, next) in read.enumerate() {
        let (file, contents) = next?;
        let compared = ComparedFile::of_change(file, contents).masked(options.secrets);
        let room = end.saturating_sub(out.text.len());
        let mut section = if options.stat { stat_line(&compared) } else { section(&compared, room) };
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
    out.text.append(&last);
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
    for warning in &warnings {
        text.push_line(Style::Id, warning);
    }
    if !report.commits.is_empty() {
        text.push(Style::Plain, "\n");
        text.append(&commits::list(&report.commits));
    }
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

/// As `modified run.sh (mode 644 -> 755)`: its name, and what its lines do not show.
fn title(file: &ComparedFile) -> String {
    let ComparedFile { header, versions, .. } = file;
    let mut facts = Vec::from_iter(header.moved_from.iter().map(|old| format!("from {old}")));
    if !header.has_same_content {
        if versions.iter().any(|version| matches!(version, Version::Bytes(_))) {
            facts.push("binary".to_owned());
        }
        if file.hunks().is_empty() || !versions.iter().all(Version::is_text_or_absent) {
            facts.push(versions.iter().filter_map(Version::describe).collect::<Vec<_>>().join(" -> "));
        }
    }
    facts.extend(header.mode_change("->"));
    facts.extend(file.describe_recoding().map(|recoding| format!("from {recoding}")));
    if header.overlaps {
        facts.push("shown as the calls left it; later edits from outside conflict".to_owned());
    }
    let name = format!("{} {}", diff_kind(header.kind), header.path);
    if facts.is_empty() { name } else { format!("{name} ({})", facts.join("; ")) }
}

/// The file's title and its unified diff. It may stop once it is past `enough_bytes`, and shortens a line that would
/// take much of that.
pub(super) fn section(file: &Masked<ComparedFile>, enough_bytes: usize) -> StyledText {
    let mut text = StyledText::new(Style::Strong, &title(file));
    if !file.hunks().is_empty() {
        let label = |side: usize, folder: &str, path| match file.versions[side] {
            Version::Text(_) => format!("{folder}/{path}"),
            _ => "/dev/null".to_owned(),
        };
        text.push_line(Style::Faint, &format!("--- {}", label(OLD, "a", file.header.old_path())));
        text.push_line(Style::Faint, &format!("+++ {}", label(NEW, "b", &file.header.path)));
    }
    for hunk in file.hunks() {
        text.push_line(Style::Id, &hunk.header());
        let parts = [OLD, NEW].map(|side| file.text(side).lines(hunk.lines[side].clone()));
        for line in hunk.texts([&parts[OLD], &parts[NEW]]) {
            let body = line.own.strip_suffix(b"\n").unwrap_or(line.own);
            // A model may copy a line into an edit, so it gets that unchanged. A terminal spells it out later.
            let shown = match file.scrutiny {
                Scrutiny::Reading if body.len() > enough_bytes / 8 => abridge::shortened(&line).into(),
                Scrutiny::Reading => String::from_utf8_lossy(body),
                Scrutiny::Approving => spell_out(body, file.scrutiny).into(),
            };
            text.push_line(style_of(line.kind), &format!("{}{shown}", line.kind.sign()));
            if body.len() == line.own.len() {
                text.push_line(Style::Faint, NO_LINE_END);
            }
            if text.len() > enough_bytes {
                return text;
            }
        }
    }
    text
}

fn stat_line(file: &Masked<ComparedFile>) -> StyledText {
    let mut text = StyledText::new(Style::Plain, &format!("  {}", title(file)));
    let LineCounts { added, removed } = file.counts().unwrap_or_default();
    for (kind, lines) in [(LineKind::Added, added), (LineKind::Removed, removed)] {
        if lines > 0 {
            text.push(style_of(kind), &format!(" {}{lines}", kind.sign()));
        }
    }
    text
}

fn style_of(kind: LineKind) -> Style {
    match kind {
        LineKind::Same => Style::Plain,
        LineKind::Removed => Style::Removed,
        LineKind::Added => Style::Added,
    }
}
