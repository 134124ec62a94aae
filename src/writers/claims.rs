//! What a command's write log amounts to: the places that it has written since a reader last looked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::log::{LogRecord, Place, Seal};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Claims {
    places: BTreeMap<Place, Claim>,
    /// Oldest first.
    moves: Vec<FolderMove>,
    /// Whether the command may have written anything at all.
    pub has_gap: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Claim {
    /// What the command found there at first.
    found: Option<Seal>,
    /// And before its latest write.
    last_found: Option<Seal>,
    state: WriteState,
    /// Whether a reader may have seen it half-way, so that `found` says nothing of what that reader knows.
    was_seen: bool,
    /// Whether it was written while the reader was looking, so that the next look needs it too.
    #[serde(skip)]
    is_late: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum WriteState {
    /// With the file's inode, once that is known.
    Open(Option<u64>),
    Left(Option<Seal>),
}

#[derive(Debug, Serialize, Deserialize)]
struct FolderMove {
    from: Option<Place>,
    to: Option<Place>,
    /// Until the log has said whether the rename worked.
    is_pending: bool,
    was_seen: bool,
    #[serde(skip)]
    is_late: bool,
}

/// What one command did to a place.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Trace {
    Untouched,
    /// It may still be writing, so whatever is there is its work. With an inode, that holds only for that file.
    Open(Option<u64>),
    /// It left the place so. `has_changed` is false if that is how it found it.
    Left {
        seal: Option<Seal>,
        has_changed: bool,
    },
    /// It brought here, with a folder, whatever was at `source`.
    MovedFrom {
        source: Place,
        /// That folder's new place, if a reader has looked at anything since, and so may have the move on record.
        seen_folder: Option<Place>,
    },
}

impl Place {
    pub fn is_within(&self, folder: &Self) -> bool {
        self.root == folder.root && self.path.is_within(&folder.path)
    }

    fn rebase(&self, old: &Self, new: &Self) -> Option<Self> {
        if self.root != old.root {
            return None;
        }
        Some(Self { root: new.root, path: self.path.rebase(&old.path, &new.path)? })
    }
}

impl Claims {
    /// `is_late` if the reader has begun to look at the disk.
    pub(super) fn apply(&mut self, record: LogRecord, is_late: bool) {
        match record {
            LogRecord::Begun { place, found } => {
                let state = WriteState::Open(None);
                let new = Claim { found, last_found: found, state, was_seen: false, is_late };
                let claim = self.places.entry(place).or_insert(new);
                *claim = Claim { last_found: found, state, is_late, ..*claim };
            }
            LogRecord::StillOpen { place, inode } => {
                if let Some(claim) = self.places.get_mut(&place) {
                    claim.state = WriteState::Open(Some(inode));
                }
            }
            LogRecord::Left { place, state } | LogRecord::PutBack { place, state } => self.leave(place, state, is_late),
            LogRecord::MovesFolder { from, to } => {
                self.carry_claims(from.as_ref(), to.as_ref());
                self.moves.push(FolderMove { from, to, is_pending: true, was_seen: false, is_late });
            }
            LogRecord::Gap => self.has_gap = true,
        }
    }

    fn leave(&mut self, place: Place, seal: Option<Seal>, is_late: bool) {
        let state = WriteState::Left(seal);
        let unknown = Claim { found: None, last_found: None, state, was_seen: true, is_late };
        let claim = Claim { state, is_late, ..self.places.remove(&place).unwrap_or(unknown) };
        let is_as_found = seal.map(|seal| seal.inode) == claim.last_found.map(|found| found.inode);
        self.decide_move(&place, is_as_found);
        // Temporary files are most of what a long job writes.
        let came_and_went = seal.is_none() && claim.found.is_none() && !claim.was_seen && !is_late;
        if !came_and_went {
            self.places.insert(place, claim);
        }
    }

    /// A rename has failed if its source, or else its target, is still what it was.
    fn decide_move(&mut self, end: &Place, is_as_found: bool) {
        /// More renames than this are not under way at once.
        const RECENT_MOVES: usize = 64;
        let first = self.moves.len().saturating_sub(RECENT_MOVES);
        let waits_for_it = |each: &FolderMove| each.is_pending && each.from.as_ref().or(each.to.as_ref()) == Some(end);
        let Some(at) = self.moves[first..].iter().rposition(waits_for_it).map(|at| first + at) else { return };
        if is_as_found {
            let FolderMove { from, to, .. } = self.moves.remove(at);
            if from.is_some() && to.is_some() {
                self.carry_claims(from.as_ref(), to.as_ref());
            }
        } else {
            self.moves[at].is_pending = false;
        }
    }

    /// Has the claims beneath the two ends of a rename change places. Those that would leave the roots go.
    fn carry_claims(&mut self, from: Option<&Place>, to: Option<&Place>) {
        let mut carried = Vec::new();
        for (old, new) in [(from, to), (to, from)] {
            let Some(old) = old else { continue };
            let beneath: Vec<Place> = self.within(old).filter(|place| *place != old).cloned().collect();
            for place in beneath {
                let claim = self.places.remove(&place);
                let moved = new.and_then(|new| place.rebase(old, new));
                // What it found at the old place says nothing of the new one.
                carried.extend(moved.zip(claim.map(|claim| Claim { was_seen: true, ..claim })));
            }
        }
        self.places.extend(carried);
    }

    pub fn trace(&self, place: &Place) -> Trace {
        if let Some(claim) = self.places.get(place) {
            return match claim.state {
                _ if claim.is_late => Trace::Open(None),
                WriteState::Open(inode) => Trace::Open(inode),
                WriteState::Left(seal) => Trace::Left { seal, has_changed: claim.was_seen || seal != claim.found },
            };
        }
        let (mut source, mut seen_folder, mut round_trip) = (place.clone(), None, Trace::Untouched);
        for FolderMove { from, to, was_seen, is_late, .. } in self.moves.iter().rev() {
            let arrival = to.as_ref().filter(|to| source.is_within(to));
            if arrival.is_none() && !from.as_ref().is_some_and(|from| source.is_within(from)) {
                continue;
            }
            if *is_late {
                return Trace::Open(None);
            }
            let Some(to) = arrival else { return Trace::Left { seal: None, has_changed: true } };
            if *was_seen && source == *place {
                seen_folder = Some(to.clone());
            }
            let Some(earlier) = from.as_ref().and_then(|from| source.rebase(to, from)) else {
                return Trace::Open(None);
            };
            // Moved away and back. If a reader has seen it away, the way back is a move like any other.
            if *was_seen && earlier == *place {
                round_trip = Trace::MovedFrom { source, seen_folder: from.clone() };
            }
            source = earlier;
        }
        if source == *place { round_trip } else { Trace::MovedFrom { source, seen_folder } }
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.places.keys()
    }

    /// The folders that it has renamed: from where, if that is within the roots, and to where.
    pub fn arrivals(&self) -> impl Iterator<Item = (Option<&Place>, &Place)> {
        self.moves.iter().filter_map(|each| Some((each.from.as_ref(), each.to.as_ref()?)))
    }

    /// The claimed places at or beneath `folder`.
    fn within<'a>(&'a self, folder: &'a Place) -> impl Iterator<Item = &'a Place> {
        self.places.range(folder..).map(|(place, _)| place).take_while(|place| place.is_within(folder))
    }

    /// Whether it has written at or beneath `place`.
    pub fn reaches(&self, place: &Place) -> bool {
        self.trace(place) != Trace::Untouched || self.within(place).next().is_some()
    }

    /// The files that it has written, by inode, and as it last had them. One that is still open has no seal.
    pub fn files(&self) -> impl Iterator<Item = (u64, Option<Seal>)> {
        self.places.values().filter_map(|claim| match claim.state {
            WriteState::Open(inode) => Some((inode.or(claim.last_found.map(|found| found.inode))?, None)),
            WriteState::Left(seal) => seal.or(claim.last_found).map(|seal| (seal.inode, Some(seal))),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty() && self.moves.is_empty() && !self.has_gap
    }

    /// Whether some write may not have ended.
    pub fn has_open_places(&self) -> bool {
        self.places.values().any(|claim| matches!(claim.state, WriteState::Open(_)))
    }

    /// Forgets the writes that had ended before the reader looked, at the places that it `has_seen`.
    pub(super) fn use_up(&mut self, has_seen: impl Fn(&Place) -> bool) {
        self.places.retain(|place, claim| {
            claim.was_seen = true;
            claim.is_late || matches!(claim.state, WriteState::Open(_)) || !has_seen(place)
        });
        self.moves.retain_mut(|each| {
            each.was_seen = true;
            let is_under_way = each.from.iter().chain(&each.to).any(|end| self.places.contains_key(end));
            each.is_late || is_under_way || !each.from.iter().chain(&each.to).all(&has_seen)
        });
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::writers::log::Root;

    fn place(path: &str) -> Place {
        Place { root: Root::Workspace, path: Path::new(path).into() }
    }

    fn seal(inode: u64) -> Option<Seal> {
        Some(Seal { inode, mode: 0o644, content: None })
    }

    fn write(claims: &mut Claims, path: &str, found: Option<Seal>, state: Option<Seal>) {
        claims.apply(LogRecord::Begun { place: place(path), found }, false);
        claims.apply(LogRecord::Left { place: place(path), state }, false);
    }

    fn rename(claims: &mut Claims, works: bool) {
        let records = [
            LogRecord::Begun { place: place("old"), found: seal(1) },
            LogRecord::Begun { place: place("new"), found: None },
            LogRecord::MovesFolder { from: Some(place("old")), to: Some(place("new")) },
            LogRecord::Left { place: place("old"), state: if works { None } else { seal(1) } },
            LogRecord::Left { place: place("new"), state: if works { seal(1) } else { None } },
        ];
        records.into_iter().for_each(|record| claims.apply(record, false));
    }

    #[test]
    fn files_that_come_and_go_take_no_memory() {
        let mut claims = Claims::default();
        for number in 0..1000 {
            claims.apply(LogRecord::Begun { place: place(&number.to_string()), found: None }, false);
            claims.apply(LogRecord::Left { place: place(&number.to_string()), state: seal(number) }, false);
            write(&mut claims, &number.to_string(), seal(number), None);
        }
        assert!(claims.is_empty());
    }

    #[test]
    fn a_temporary_file_that_a_reader_met_is_still_claimed_when_it_goes() {
        let mut claims = Claims::default();
        claims.apply(LogRecord::Begun { place: place("tmp"), found: None }, false);
        claims.use_up(|_| true);
        claims.apply(LogRecord::Left { place: place("tmp"), state: None }, false);
        assert_eq!(claims.trace(&place("tmp")), Trace::Left { seal: None, has_changed: true });
        claims.use_up(|_| true);
        assert!(claims.is_empty());
    }

    #[test]
    fn a_renamed_folder_takes_its_claims_along_unless_the_rename_failed() {
        for works in [true, false] {
            let mut claims = Claims::default();
            write(&mut claims, "old/made", None, seal(2));
            rename(&mut claims, works);
            let made = Trace::Left { seal: seal(2), has_changed: true };
            let traces = ["old/made", "new/made", "new/other"].map(|path| claims.trace(&place(path)));
            if works {
                let gone = Trace::Left { seal: None, has_changed: true };
                assert_eq!(traces, [gone, made, Trace::MovedFrom { source: place("old/other"), seen_folder: None }]);
            } else {
                assert_eq!(traces, [made, Trace::Untouched, Trace::Untouched]);
            }
        }
    }
}
