//! The writes that Landlock cannot stop and no undo could mend. These rules stop accidents, and are no boundary.

use super::{
    changes::{Change, Effect},
    pending::Pending,
};
use crate::{
    fs::FileKind,
    shell::supervisor::policy::{RefusedWrite, WritePolicy, Zone},
};

pub fn refusal(change: &Change, policy: &WritePolicy, pending: &mut Pending) -> Option<RefusedWrite> {
    let Change { entry, effect } = change;
    let is_device = entry.kind() == Some(FileKind::Device);
    match (policy.zone(&entry.path), effect) {
        (_, Effect::Nothing) => None,
        (Zone::State, _) => Some(RefusedWrite::StateFolder),
        (_, Effect::Move { .. } | Effect::Remove) if policy.holds_state(&entry.path) => Some(RefusedWrite::StateFolder),
        (_, Effect::GainLink) => None,
        (Zone::Temporary, _) if entry.found.is_some() && !pending.was_made(&entry.path) => {
            Some(RefusedWrite::ForeignTemporary(entry.path.clone()))
        }
        // As in `touch /dev/null`, and in making a terminal.
        (Zone::Outside, Effect::SetTimes) if is_device => None,
        (Zone::Outside, Effect::SetAttributes) if is_device && entry.path.bytes().starts_with(b"/dev/pts/") => None,
        (Zone::Outside, Effect::SetAttributes | Effect::SetTimes) if !pending.was_made(&entry.path) => {
            Some(RefusedWrite::AttributesOutside(entry.path.clone()))
        }
        _ => None,
    }
}
