//! What every request of the page works on.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::model::FileCard;
use crate::{
    error::{Failure, Result},
    guard::{
        autorun::HeldChanges,
        secrets::{Maskable, Masked, Secrets},
    },
    history::{Authors, DiffReport, FileDiff, History, RunInfo},
    render::compared::LineCounts,
    settings::Settings,
    workspace::Workspace,
};

pub const SINCE_LAST_REVIEW: &str = "review";

pub struct Reviewer<'a> {
    pub settings: &'a Settings,
    pub workspace: &'a Arc<Workspace>,
    pub history: &'a History,
    pub secrets: &'a Secrets,
    pub cache: &'a ReviewCache,
    /// Where the review starts, as for `diff --since`.
    pub since: &'a str,
    /// The id of the one agent whose changes it shows.
    pub agent: Option<&'a str>,
}

/// Spares history's lock: a page asks for one file after another, and a running agent changes few at a time.
#[derive(Default)]
pub struct ReviewCache {
    pub net_change: Mutex<Option<Arc<NetChange>>>,
    /// By a file's key.
    pub counts: Mutex<HashMap<String, Option<LineCounts>>>,
}

/// The net change at one revision of history.
pub struct NetChange {
    pub since: String,
    pub agent: Option<String>,
    pub revision: u64,
    pub run: RunInfo,
    pub report: DiffReport,
    /// One for each of `report.files`, then for each of `report.apart`.
    pub cards: Vec<FileCard>,
    /// Where the files that git ignores start. The report holds only those that are not `counted`.
    pub first_ignored: usize,
    pub counted: Vec<String>,
}

impl NetChange {
    /// Of the calls' own files.
    pub fn own_counts(&self) -> LineCounts {
        let own = self.cards[..self.report.files.len()].iter().filter_map(|card| card.counts);
        LineCounts { added: own.clone().map(|it| it.added).sum(), removed: own.map(|it| it.removed).sum() }
    }

    /// The file that a page knows by `key`, and whether it changed beside a job.
    pub fn find(&self, key: &str) -> Result<(&FileDiff, bool)> {
        let position = self.cards.iter().position(|card| card.key == key);
        let mut files = (self.report.files.iter().map(|file| (file, false)))
            .chain(self.report.apart.iter().map(|file| (file, true)));
        position.and_then(|at| files.nth(at)).ok_or_else(out_of_date)
    }
}

pub fn out_of_date() -> Failure {
    Failure::new("That has changed since the page showed it, so nothing was done. Look at it again.")
}

impl Reviewer<'_> {
    pub fn authors(&self) -> Authors {
        Authors { only: self.agent.map(String::from), ..Authors::default() }
    }

    pub fn held(&self) -> HeldChanges {
        HeldChanges::open(self.workspace, self.settings)
    }

    pub fn masked<T: Maskable>(&self, value: T) -> Masked<T> {
        self.secrets.known().mask_all(value)
    }
}
