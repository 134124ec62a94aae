//! Picks out the calls that would write a file which runs by itself. The server then has them write a draft instead.

use super::{
    changes::{Change, Effect},
    threads,
};
use crate::{
    shell::{confine::Notification, supervisor::real_path::RealPath},
    writers::log::{GuardedWrite, Opening, Place, Root},
};

pub struct GuardedPlaces {
    /// Those that cannot be told by their names.
    unusual: Vec<Place>,
    /// Whether the command has written one since the guard last settled them.
    has_written: bool,
}

impl GuardedPlaces {
    pub fn new(unusual: Vec<Place>) -> Self {
        Self { unusual, has_written: false }
    }

    /// What the guard must be asked before `call`. `place_of` gives the places where writes are logged.
    pub fn question(
        &mut self,
        call: &Notification,
        changes: &[Change],
        place_of: impl Fn(&RealPath) -> Option<Place>,
    ) -> Option<GuardedWrite> {
        // Git is about to look at the work tree, or has finished writing it.
        if self.has_written && changes.first()?.entry.path.name() == b"index.lock" {
            self.has_written = false;
            return Some(GuardedWrite::Settle);
        }
        let Change { entry, effect } = changes.last()?;
        let place = place_of(&entry.path)?;
        let write = match effect {
            Effect::Make { .. } | Effect::Write if self.includes(&place) => {
                self.has_written = true;
                // Git records the inode and the times of what it checks out, so that must be written in place.
                if !place.is_in_git_folder() && threads::is_git(call.thread) {
                    return None;
                }
                match call.call.number {
                    number if SYMLINK_CALLS.contains(&number) => GuardedWrite::Link {
                        place,
                        target: threads::read_path(call.thread, call.call.arguments[0]).ok()??,
                    },
                    _ => GuardedWrite::Open { place, opening: opening(call)? },
                }
            }
            Effect::Receive { from } => {
                let source = from.as_ref().and_then(|from| place_of(&from.path));
                let is_folder = from.as_ref().is_some_and(|from| from.is_folder());
                let carries_draft = self.has_written && (is_folder || source.iter().any(|from| self.includes(from)));
                if !carries_draft && !self.includes(&place) {
                    return None;
                }
                GuardedWrite::Put { from: source, to: place, moves: matches!(changes[0].effect, Effect::Move { .. }) }
            }
            Effect::Move { to, is_exchange: true } => {
                let to = [Some(place), place_of(to)].into_iter().flatten().find(|end| self.includes(end))?;
                GuardedWrite::Put { from: None, to, moves: true }
            }
            _ => return None,
        };
        self.has_written = true;
        Some(write)
    }

    fn includes(&self, place: &Place) -> bool {
        place.may_run_by_itself() || self.unusual.iter().any(|each| place.is_within(each) || each.is_within(place))
    }
}

impl Place {
    fn is_in_git_folder(&self) -> bool {
        self.root == Root::OuterGit || self.path.as_path().iter().any(|name| name == ".git")
    }
}

const SYMLINK_CALLS: &[libc::c_long] = &[
    libc::SYS_symlinkat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_symlink,
];

/// `None` for a call that returns no descriptor.
fn opening(Notification { thread, call, .. }: &Notification) -> Option<Opening> {
    let (flags, mode) = match (call.number, call.arguments) {
        (libc::SYS_openat, [_, _, flags, mode, ..]) => (flags, mode),
        (libc::SYS_openat2, [_, _, how, ..]) => {
            let mut fields = [[0; 8]; 2];
            threads::read_memory(*thread, how, fields.as_flattened_mut()).ok()?;
            fields.map(u64::from_ne_bytes).into()
        }
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, [_, flags, mode, ..]) => (flags, mode),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_creat, [_, mode, ..]) => ((libc::O_WRONLY | libc::O_TRUNC) as u64, mode),
        _ => return None,
    };
    let has = |flag: i32| flags as i32 & flag != 0;
    Some(Opening {
        reads: !has(libc::O_WRONLY),
        appends: has(libc::O_APPEND),
        truncates: has(libc::O_TRUNC),
        closes_on_exec: has(libc::O_CLOEXEC),
        mode: mode as u32 & 0o777 & !threads::umask(*thread),
    })
}
