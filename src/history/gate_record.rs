//! The answers that one command has had at the gate, for its next writes and for its notes.

use std::collections::HashSet;

use super::{model::summary::PathSample, notice::Notice};
use crate::tree::RelPath;

#[derive(Debug, Default)]
pub struct GateRecord {
    /// What there was no room for, and the setting that gives more.
    pub spared: Option<(PathSample, &'static str)>,
    /// What could not be read for a copy.
    pub unreadable: PathSample,
    /// What was refused because the store was busy.
    pub held_up: PathSample,
    /// Whether making room has been tried in vain.
    pub is_full: bool,
    /// Whether the store has been waited for in vain.
    pub is_busy: bool,
    /// The folders that it rewrote without a copy.
    pub rewritten: HashSet<RelPath>,
}

impl GateRecord {
    pub fn take_notices(&mut self) -> Vec<Notice> {
        let mut notices = Vec::new();
        if let Some((paths, setting)) = self.spared.take() {
            notices.push(Notice::Spared { paths, setting });
        }
        if self.unreadable.count > 0 {
            notices.push(Notice::SparedUnreadable(std::mem::take(&mut self.unreadable)));
        }
        if self.held_up.count > 0 {
            notices.push(Notice::HeldUp(std::mem::take(&mut self.held_up)));
        }
        notices
    }
}
