//! Answers a command that is about to write a guarded file: the write goes to a draft. Its system call waits meanwhile.
//!
//! Whatever cannot be drafted goes on in place, and the next look finds it there.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use super::{
    drafts::{Draft, MAX_DRAFTS},
    entry::{Content, WatchedPath},
    look::{Lookout, Occasion},
    news::Scope,
    put_back::HeldFileWriter,
    risk::program_keys,
    roots::WatchedRoots,
};
use crate::{
    fs::{FileKind, Stat},
    workspace::{
        autorun_rules::{has_git_config_name, is_in_packages, rule_match},
        git::config,
    },
    writers::{
        CallInfo,
        log::{Detour, GuardedWrite, LogRecord, Opening, Seal},
    },
};

pub struct Interceptor<'a> {
    pub lookout: &'a mut Lookout,
    pub roots: &'a WatchedRoots<'a>,
    pub author: &'a CallInfo,
}

impl Interceptor<'_> {
    /// `None` if the call goes on as it is.
    pub fn answer(&mut self, write: &GuardedWrite) -> Option<Detour> {
        if self.lookout.drafts.len() >= MAX_DRAFTS {
            self.settle();
        }
        match write {
            GuardedWrite::Open { place, opening } => self.open(&WatchedPath::of(place), *opening),
            GuardedWrite::Link { place, target } => {
                let path = WatchedPath::of(place);
                if !self.is_guarded(&path) && !self.leads_to_guarded(&path) {
                    return None;
                }
                self.begin(&path, Content::Link { target: OsString::from_vec(target.clone()) })?;
                Some(Detour::Done)
            }
            GuardedWrite::Put { from, to, moves } => {
                let from = from.as_ref().map(WatchedPath::of);
                let detour = self.put(from.as_ref(), &WatchedPath::of(to), *moves);
                let is_carried =
                    |path: &WatchedPath| from.iter().any(|from| path.as_path().starts_with(from.as_path()));
                if detour.is_none() && self.lookout.drafts.keys().any(is_carried) {
                    self.settle();
                }
                detour
            }
            GuardedWrite::Settle => {
                self.settle();
                None
            }
        }
    }

    fn settle(&mut self) {
        self.lookout.look(Occasion::Settle(self.author), Scope::Paths(&[]));
    }

    fn stat(&self, path: &WatchedPath) -> Option<Stat> {
        self.roots.stat(path).ok()?
    }

    /// It first takes in what the person has saved there, and the repository that the command may just have made.
    fn is_guarded(&mut self, path: &WatchedPath) -> bool {
        if !self.lookout.is_held(path) || is_in_packages(path.as_path()) {
            return false;
        }
        let is_new_tool_file = rule_match(path.as_path()).is_some() && self.stat(path).is_none();
        if !is_new_tool_file && !self.lookout.drafts.contains_key(path) {
            self.lookout.look(Occasion::Before, Scope::Paths(&[path.as_path()]));
        }
        self.lookout.paths.is_guarded(path.as_path())
    }

    fn leads_to_guarded(&self, path: &WatchedPath) -> bool {
        self.lookout.is_held(path) && self.lookout.paths.leads_to_guarded(path.as_path())
    }

    fn open(&mut self, path: &WatchedPath, opening: Opening) -> Option<Detour> {
        // A repository that is being made or copied needs its configuration at once.
        let is_new_config = has_git_config_name(path.as_path()) && self.stat(path).is_none();
        if is_new_config || !self.is_guarded(path) {
            return None;
        }
        if self.draft(path).is_none() {
            let content = match self.stat(path) {
                Some(stat) => self.roots.read(path, &stat).filter(|it| matches!(it, Content::File { .. }))?,
                None => Content::File { mode: opening.mode, bytes: Vec::new(), access_list: None },
            };
            self.begin(path, content)?;
        }
        let opened = self.lookout.drafts.get_mut(path)?.open(opening);
        if opened.is_err() {
            self.lookout.drafts.remove(path);
        }
        opened.ok().map(Detour::Draft)
    }

    /// What the draft at `path` holds, unless the entry there has been replaced since.
    fn draft(&self, path: &WatchedPath) -> Option<Content> {
        let (draft, now) = (self.lookout.drafts.get(path)?, self.stat(path)?);
        if draft.is_current(&now) { Some(draft.content(&now)) } else { None }
    }

    fn begin(&mut self, path: &WatchedPath, content: Content) -> Option<()> {
        let was_stand_in = self.draft(path).is_some() && self.lookout.drafts[path].is_stand_in;
        let is_missing = self.stat(path).is_none();
        if is_missing {
            let (top, inner) = self.roots.locate(path).ok()?;
            let mode = if let Content::File { mode, .. } = content { mode & 0o777 } else { 0o644 };
            self.log_begun(path);
            inner.open_parent(top).ok()?.create_new(inner.name(), mode).ok()?;
        }
        let draft = Draft::new(self.author, content, self.stat(path)?, is_missing || was_stand_in);
        self.lookout.drafts.insert(path.clone(), draft);
        Some(())
    }

    /// What is done here on the command's behalf is the command's.
    fn log_begun(&self, path: &WatchedPath) {
        let found = self.stat(path).as_ref().map(Seal::of);
        self.lookout.writers.log(self.author, &LogRecord::Begun { place: path.place(), found });
    }

    fn put(&mut self, from: Option<&WatchedPath>, to: &WatchedPath, moves: bool) -> Option<Detour> {
        let source = from.and_then(|from| Some((from, self.stat(from)?)));
        let Some((from, stat)) = source.filter(|(_, stat)| stat.kind != FileKind::Dir) else {
            // The program then copies it, one file at a time.
            return if self.is_guarded(to) || self.brings_guarded(from, to) { Some(Detour::CrossDevice) } else { None };
        };
        let content = self.draft(from).or_else(|| self.roots.read(from, &stat))?;
        if moves && has_git_config_name(to.as_path()) && self.rename_config(from, to, &content).is_some() {
            return None;
        }
        let is_guarded = self.is_guarded(to) || (stat.kind == FileKind::Link && self.leads_to_guarded(to));
        // As when `sed -i` renames its temporary file in the folder of hooks to a sample's name.
        let frees_draft = !is_guarded && moves && self.draft(from).is_some() && self.lookout.drafts[from].is_stand_in;
        if !(is_guarded || frees_draft) || self.stat(to).is_some_and(|stat| stat.kind == FileKind::Dir) {
            return None;
        }
        if matches!(content, Content::Opaque { .. }) {
            return Some(Detour::CrossDevice);
        }
        if frees_draft {
            self.log_begun(to);
            HeldFileWriter { roots: self.roots, id: "" }.write(to, Some(&content)).ok()?;
        } else {
            self.begin(to, content)?;
        }
        if moves {
            self.log_begun(from);
            self.lookout.drafts.remove(from);
            let _ = HeldFileWriter { roots: self.roots, id: "" }.write(from, None);
        }
        Some(Detour::Done)
    }

    /// Whether the folder `from` has an entry that would be guarded beneath `to`.
    fn brings_guarded(&self, from: Option<&WatchedPath>, to: &WatchedPath) -> bool {
        let Some(entries) = from.and_then(|from| self.roots.open_dir(from).ok()?.entries().ok()) else {
            return self.leads_to_guarded(to) && rule_match(to.as_path()).is_some();
        };
        rule_match(to.as_path()).is_some() && entries.iter().any(|(name, _)| self.leads_to_guarded(&to.join(name)))
    }

    /// Git writes its configuration anew and renames that. The keys that start a program are taken out of the new file
    /// first, and go to a draft. `None` if it does not parse.
    fn rename_config(&mut self, from: &WatchedPath, to: &WatchedPath, new: &Content) -> Option<()> {
        let Content::File { mode, bytes: new, access_list } = new else { return None };
        let text_of = |content| if let Content::File { bytes, .. } = content { Some(bytes) } else { None };
        let old = match self.stat(to) {
            Some(stat) => text_of(self.roots.read(to, &stat)?)?,
            None => Vec::new(),
        };
        let (old_keys, new_keys) = (program_keys(self.roots, to, &old)?, program_keys(self.roots, to, new)?);
        let drafted = self.draft(to);
        if (old_keys == new_keys && drafted.is_none()) || !self.is_guarded(to) {
            return Some(());
        }
        if !self.lookout.paths.is_git_config(to.as_path()) {
            return None;
        }
        let harmless =
            config::with_keys_from(new, &Vec::from_iter(config::differing_keys(&old_keys, &new_keys)), &old_keys)?;
        let wanted = match drafted {
            Some(drafted) => {
                let [old, new_values, drafted] = [&old, new, &text_of(drafted)?].map(|text| config::values(text));
                let (old, new_values, drafted) = (old?, new_values?, drafted?);
                let earlier = config::differing_keys(&old, &drafted).filter(|key| old.get(key) == new_values.get(key));
                config::with_keys_from(new, &Vec::from_iter(earlier), &drafted)?
            }
            None => new.clone(),
        };
        let file = |bytes| Content::File { mode: *mode, bytes, access_list: access_list.clone() };
        self.log_begun(from);
        HeldFileWriter { roots: self.roots, id: "" }.write(from, Some(&file(harmless))).ok()?;
        let draft = Draft::new(self.author, file(wanted), self.stat(from)?, false);
        self.lookout.drafts.insert(to.clone(), draft);
        Some(())
    }
}
