//! What the page shows, as data. `html/` takes it once it is masked, and escapes it.

use super::request::Action;
use crate::{
    guard::secrets::{Maskable, Masker},
    render::compared::{FileHeader, LineCounts},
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

/// One change on the timeline.
#[derive(Debug)]
pub struct TimelineEntry {
    pub id: String,
    pub time: jiff::Timestamp,
    /// `None` for what changed between calls.
    pub tool: Option<String>,
    /// The command or path; or, without a tool, who may have made it.
    pub subject: String,
    /// Its agent, or the person.
    pub author: String,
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
    pub decisions: Vec<Decision>,
    pub timeline: Vec<TimelineEntry>,
    pub has_older_changes: bool,
    pub is_read_only: bool,
}

/// What one change of the timeline did.
pub struct ChangeDetails {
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
        let Self { subject, summary, author, id: _, time: _, tool: _, exit_code: _, state: _, is_reviewed: _ } = self;
        subject.mask_with(masker);
        summary.mask_with(masker);
        author.mask_with(masker);
    }
}

impl Maskable for Overview {
    fn mask_with(&mut self, masker: &Masker) {
        self.project.mask_with(masker);
        self.agents.iter_mut().for_each(|(_, label)| label.mask_with(masker));
        self.files.mask_with(masker);
        self.previous_file.mask_with(masker);
        self.counted.mask_with(masker);
        self.decisions.mask_with(masker);
        self.timeline.mask_with(masker);
    }
}

impl Maskable for ChangeDetails {
    fn mask_with(&mut self, masker: &Masker) {
        let Self { git_moves, files, omitted_files: _ } = self;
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
