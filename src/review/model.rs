//! What the page shows, as data. `html/` takes it once it is masked, and escapes it.

use super::request::Action;
use crate::{
    guard::secrets::{MARKER_START, Maskable, Masker},
    render::{
        compared::{FileHeader, LineCounts},
        units::first_of,
    },
};

/// Why a file's diff waits to be asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum FoldReason {
    Generated,
    Large,
}

/// One changed file, without its content.
#[derive(Debug, Clone)]
pub struct FileCard {
    /// A digest of the path and both versions.
    pub key: String,
    pub header: FileHeader,
    /// `None` for what is not compared by lines.
    pub counts: Option<LineCounts>,
    pub fold: Option<FoldReason>,
    pub runs_by_itself: bool,
}

/// What the person should decide, or know before deciding.
#[derive(Debug)]
pub enum Decision {
    Held { id: String, time: jiff::Timestamp, cause: String, files: Vec<FileCard> },
    RefusedHost(String),
    ContactedHosts(Vec<String>),
    RunsByItself(Vec<String>),
    GitMoves(Vec<String>),
    NotCovered(String),
}

impl Decision {
    /// Even a look-up of a host with a secret in its name would give that away, so it cannot be allowed here.
    pub fn needs_answer(&self) -> bool {
        match self {
            Self::Held { .. } => true,
            Self::RefusedHost(host) => !host.contains(MARKER_START),
            _ => false,
        }
    }

    /// In one line, if it has stopped the agent.
    pub fn headline(&self) -> Option<String> {
        match self {
            Self::Held { files, .. } => {
                let paths = files.iter().map(|file| file.header.path.to_string()).collect();
                Some(format!("A change to {} is held", first_of(paths, 3).join(", ")))
            }
            Self::RefusedHost(host) => Some(format!("A command was refused {host}")),
            _ => None,
        }
    }
}

/// A command or a job, without its output.
#[derive(Debug)]
pub struct CommandCard {
    /// Its call's, in hexadecimal.
    pub token: String,
    pub text: String,
    pub time: jiff::Timestamp,
    /// Such as `exit 1`.
    pub ending: String,
    pub is_running: bool,
    pub has_passed: bool,
    pub job: Option<String>,
    pub duration: String,
    pub last_line: String,
}

/// A command at the top of the page, and the files that have changed since it started.
#[derive(Debug)]
pub struct WorkRow {
    pub command: CommandCard,
    pub changed_files: usize,
    pub first_changed: Vec<String>,
}

#[derive(Debug)]
pub struct CommentCard {
    /// Tells it from one with the same text.
    pub number: i64,
    pub text: String,
    pub path: Option<String>,
    pub line: Option<u64>,
    /// `None` while it waits.
    pub sent_to: Option<String>,
}

/// Some of the timeline's entries.
#[derive(Default)]
pub struct TimelinePiece {
    pub entries: Vec<TimelineEntry>,
    /// Where the older ones start.
    pub next: Option<usize>,
    pub is_read_only: bool,
}

/// One change on the timeline, or a command that made none.
#[derive(Debug)]
pub struct TimelineEntry {
    /// Stands above it, if it is the newest of a prompt's calls.
    pub heading: Option<String>,
    /// Of the change.
    pub id: Option<String>,
    pub time: jiff::Timestamp,
    /// `None` for what changed between calls.
    pub tool: Option<String>,
    /// The command or path; or, without a tool, who may have made it.
    pub subject: String,
    /// Its agent, or the person.
    pub author: String,
    /// `None` also for one that is no longer on record.
    pub command: Option<CommandCard>,
    pub exit_code: Option<i32>,
    pub summary: String,
    /// Such as `undone`.
    pub state: Option<&'static str>,
    pub is_reviewed: bool,
}

/// One piece of the page's lists. Only the first has decisions and a timeline.
pub struct Overview {
    pub project: String,
    /// As the person gave it.
    pub since: String,
    /// Each id with its label: the agents of the timeline.
    pub agents: Vec<(String, String)>,
    /// The id of the one that is shown alone.
    pub agent: Option<String>,
    pub changes: usize,
    /// The calls' own files come first in the whole list, and then those that changed beside a job.
    pub own_files: usize,
    pub own_counts: LineCounts,
    /// Where those of the own files start that git ignores.
    pub first_ignored: usize,
    /// With the last piece, a line for each group of ignored files that has no cards.
    pub counted: Vec<String>,
    /// The files of this piece, and where it starts in the whole list.
    pub files: Vec<FileCard>,
    pub first_index: usize,
    /// The last file of the piece before.
    pub previous_file: Option<FileHeader>,
    pub commits: Vec<CommitRow>,
    pub can_commit: bool,
    pub decisions: Vec<Decision>,
    pub work: Vec<WorkRow>,
    pub comments: Vec<CommentCard>,
    pub timeline: TimelinePiece,
    pub is_read_only: bool,
}

/// One commit that a call made.
#[derive(Debug)]
pub struct CommitRow {
    pub id: String,
    pub short_id: String,
    pub subject: String,
    /// Its branch, and whether it is pushed.
    pub place: String,
    pub files: String,
    /// The files in which it holds what has been dropped.
    pub dropped: Option<String>,
    pub is_checked_out: bool,
    pub is_replaceable: bool,
}

pub struct CommitForm {
    pub message: String,
    /// `None` if `HEAD` is detached.
    pub branch: Option<String>,
    /// How many of the run's commits it takes the place of.
    pub replaced: usize,
}

/// What one entry of the timeline did.
#[derive(Default)]
pub struct ChangeDetails {
    /// The end of its command's output.
    pub output: Option<String>,
    pub git_moves: Vec<String>,
    pub files: Vec<FileCard>,
    pub omitted_files: usize,
}

/// What became of an action.
#[derive(Debug)]
pub struct Toast {
    pub text: String,
    pub is_failure: bool,
    pub offer: Option<Offer>,
}

/// The button of a [`Toast`].
#[derive(Debug)]
pub enum Offer {
    /// With the change that the action became.
    Undo(String),
    Redo(String),
    /// Nothing was done yet. This does it, now that the person knows what else follows.
    Confirm(Action),
    /// Nothing was done, because some files conflict. This does the rest.
    Rest(Action),
    /// With the change that a drop became, of which a commit still holds something.
    UndoOrCommit(String),
    /// The way on after a commit that failed.
    Labelled(&'static str, Action),
}

impl Maskable for FileCard {
    fn mask_with(&mut self, masker: &Masker) {
        let Self { header, key: _, counts: _, fold: _, runs_by_itself: _ } = self;
        header.mask_with(masker);
    }
}

impl Maskable for Decision {
    fn mask_with(&mut self, masker: &Masker) {
        match self {
            Self::Held { cause, files, id: _, time: _ } => {
                cause.mask_with(masker);
                files.mask_with(masker);
            }
            Self::RefusedHost(text) | Self::NotCovered(text) => text.mask_with(masker),
            Self::ContactedHosts(texts) | Self::RunsByItself(texts) | Self::GitMoves(texts) => texts.mask_with(masker),
        }
    }
}

impl Maskable for TimelineEntry {
    fn mask_with(&mut self, masker: &Masker) {
        let Self {
            heading,
            subject,
            summary,
            author,
            command,
            id: _,
            time: _,
            tool: _,
            exit_code: _,
            state: _,
            is_reviewed: _,
        } = self;
        heading.mask_with(masker);
        command.mask_with(masker);
        subject.mask_with(masker);
        summary.mask_with(masker);
        author.mask_with(masker);
    }
}

impl Maskable for TimelinePiece {
    fn mask_with(&mut self, masker: &Masker) {
        self.entries.mask_with(masker);
    }
}

impl Maskable for CommandCard {
    fn mask_with(&mut self, masker: &Masker) {
        self.text.mask_with(masker);
        self.last_line.mask_with(masker);
    }
}

impl Maskable for WorkRow {
    fn mask_with(&mut self, masker: &Masker) {
        let Self { command, first_changed, changed_files: _ } = self;
        command.mask_with(masker);
        first_changed.mask_with(masker);
    }
}

impl Maskable for CommentCard {
    fn mask_with(&mut self, masker: &Masker) {
        let Self { text, path, sent_to, number: _, line: _ } = self;
        text.mask_with(masker);
        path.mask_with(masker);
        sent_to.mask_with(masker);
    }
}

impl Maskable for Overview {
    fn mask_with(&mut self, masker: &Masker) {
        self.project.mask_with(masker);
        self.agents.iter_mut().for_each(|(_, label)| label.mask_with(masker));
        self.files.mask_with(masker);
        self.previous_file.mask_with(masker);
        self.counted.mask_with(masker);
        self.commits.mask_with(masker);
        self.decisions.mask_with(masker);
        self.work.mask_with(masker);
        self.comments.mask_with(masker);
        self.timeline.mask_with(masker);
    }
}

impl Maskable for CommitRow {
    fn mask_with(&mut self, masker: &Masker) {
        let Self { subject, place, files, dropped, id: _, short_id: _, is_checked_out: _, is_replaceable: _ } = self;
        [subject, place, files].into_iter().chain(dropped).for_each(|text| text.mask_with(masker));
    }
}

impl Maskable for CommitForm {
    fn mask_with(&mut self, masker: &Masker) {
        let Self { message, branch, replaced: _ } = self;
        message.mask_with(masker);
        branch.mask_with(masker);
    }
}

impl Maskable for ChangeDetails {
    fn mask_with(&mut self, masker: &Masker) {
        let Self { output, git_moves, files, omitted_files: _ } = self;
        output.mask_with(masker);
        git_moves.mask_with(masker);
        files.mask_with(masker);
    }
}

impl Maskable for Toast {
    fn mask_with(&mut self, masker: &Masker) {
        let Self { text, is_failure: _, offer: _ } = self;
        text.mask_with(masker);
    }
}
