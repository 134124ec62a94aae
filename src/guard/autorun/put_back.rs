//! Giving a watched file another state: putting a change back, and releasing it again.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use super::{
    entry::{Content, WatchedDiff, WatchedFile, WatchedPath},
    roots::WatchedRoots,
};
use crate::{
    fs::{Dir, FileKind},
    tree::{Attributes, Expected, RelPath, Tree, Wanted, stat_at},
    workspace::git::{
        GitLock, LockOwner,
        config::{self, ConfigValues},
    },
};

/// Writes for one held change. What is in its way and has no copy is renamed to `NAME.ID`, never deleted.
pub struct HeldFileWriter<'a> {
    pub roots: &'a WatchedRoots<'a>,
    pub id: &'a str,
}

fn content_of(file: &Option<WatchedFile>) -> Option<&Content> {
    file.as_ref().map(|file| &file.content)
}

impl HeldFileWriter<'_> {
    /// Makes the path as it was before `diff`. What it holds now is set aside unless it `has_copy`.
    pub fn put_back(&self, diff: &WatchedDiff, has_copy: bool) -> io::Result<()> {
        let ((top, path), after) = (self.roots.locate(&diff.path)?, content_of(&diff.after));
        if let Some((before_keys, after_keys)) = diff.keys()
            && self.set_keys(&diff.path, after_keys, before_keys)?
        {
            return if has_copy { Ok(()) } else { self.put(top, &self.aside(&path), after) };
        }
        if after.is_some_and(|after| matches!(after, Content::Opaque { .. }) || !has_copy) {
            self.set_aside(top, &path)?;
        }
        self.put(top, &path, content_of(&diff.before))
    }

    /// Gives `path` this content, or removes it.
    pub fn write(&self, path: &WatchedPath, content: Option<&Content>) -> io::Result<()> {
        self.roots.locate(path).and_then(|(top, path)| self.put(top, &path, content))
    }

    /// Puts beside its place what `diff` would have written, unless it `has_copy`. `large` has what `diff` cannot hold.
    pub fn write_aside(&self, diff: &WatchedDiff, large: Option<&File>, has_copy: bool) -> io::Result<()> {
        let (top, path) = self.roots.locate(&diff.path)?;
        match (content_of(&diff.after), large) {
            (Some(Content::Opaque { mode, size, .. }), Some(large)) => {
                let mut fill = |file: &mut File| Ok(io::copy(&mut large.take(*size), file).map(drop)?);
                let wanted = Wanted::File(Attributes::of_mode(mode & 0o777), &mut fill);
                Ok(Tree::new(top).put(&self.aside(&path), Expected::Anything, wanted).map(drop)?)
            }
            _ if has_copy => Ok(()),
            (content, _) => self.put(top, &self.aside(&path), content),
        }
    }

    /// Makes the path as `diff` left it.
    pub fn release(&self, diff: &WatchedDiff) -> io::Result<()> {
        if let Some((before, after)) = diff.keys()
            && self.set_keys(&diff.path, before, after)?
        {
            return Ok(());
        }
        let (top, path) = self.roots.locate(&diff.path)?;
        match content_of(&diff.after) {
            Some(Content::Opaque { .. }) => replace(top, &self.aside(&path), &path),
            content => self.put(top, &path, content),
        }
    }

    /// Lets the owner read what a command has closed. False if that is not what is wrong with it.
    pub fn reopen(&self, diff: &WatchedDiff) -> bool {
        let (Ok(Some(stat)), Ok((top, path))) = (self.roots.stat(&diff.path), self.roots.locate(&diff.path)) else {
            return false;
        };
        let needed = if stat.kind == FileKind::Dir { 0o500 } else { 0o400 };
        if !matches!(content_of(&diff.after), Some(Content::Opaque { .. })) || stat.mode & needed == needed {
            return false;
        }
        let readable = Wanted::Attributes(Attributes::of_mode(stat.mode | needed));
        Tree::new(top).put(&path, Expected::Anything, readable).is_ok()
    }

    fn aside(&self, path: &RelPath) -> RelPath {
        let name: OsString = [path.name(), ".".as_ref(), self.id.as_ref()].into_iter().collect();
        path.parent().unwrap_or_default().join(name.as_bytes())
    }

    fn set_aside(&self, top: &Dir, path: &RelPath) -> io::Result<()> {
        replace(top, path, &self.aside(path))
    }

    /// Takes the keys that differ between `from` and `to` to the latter, and keeps all others. False if it cannot.
    fn set_keys(&self, watched: &WatchedPath, from: &ConfigValues, to: &ConfigValues) -> io::Result<bool> {
        let (top, path) = self.roots.locate(watched)?;
        let Ok(dir) = path.open_parent(top) else { return Ok(false) };
        // A lock that stays is no reason to leave a program in place.
        let _lock = GitLock::take(&dir, Path::new(path.name()), LockOwner::Autorun);
        let present = dir.stat(path.name())?.and_then(|stat| self.roots.read(watched, &stat));
        let Some(Content::File { mode, bytes, access_list }) = present else { return Ok(false) };
        let keys: Vec<_> = config::differing_keys(from, to).collect();
        let Some(bytes) = config::with_keys_from(&bytes, &keys, to) else { return Ok(false) };
        self.put(top, &path, Some(&Content::File { mode, bytes, access_list })).map(|()| true)
    }

    /// It prevails over whatever is there, since a writer may be racing it.
    fn put(&self, top: &Dir, path: &RelPath, content: Option<&Content>) -> io::Result<()> {
        let is_folder = stat_at(top, path)?.map(|stat| stat.kind == FileKind::Dir);
        if content.is_none() && is_folder != Some(false) {
            return Ok(());
        }
        self.clear_the_way(top, path)?;
        let mut tree = Tree::new(top);
        tree.make_parents(path)?;
        if is_folder == Some(true) && tree.put(path, Expected::Anything, Wanted::Nothing).is_err() {
            self.set_aside(top, path)?;
        }
        match content {
            Some(Content::File { mode, bytes, access_list }) => {
                let attributes = Attributes { mode: mode & 0o777, access_list: access_list.as_deref(), mtime: None };
                let mut fill = |file: &mut File| Ok(file.write_all(bytes)?);
                tree.put(path, Expected::Anything, Wanted::File(attributes, &mut fill))?
            }
            Some(Content::Link { target }) => {
                tree.put(path, Expected::Anything, Wanted::Link(target.as_bytes(), None))?
            }
            Some(Content::Opaque { .. }) | None => tree.put(path, Expected::Anything, Wanted::Nothing)?,
        };
        Ok(())
    }

    /// Sets aside a file or link that stands where a folder above `path` should.
    fn clear_the_way(&self, top: &Dir, path: &RelPath) -> io::Result<()> {
        for folder in path.ancestors() {
            match stat_at(top, &folder)? {
                Some(stat) if stat.kind == FileKind::Dir => break,
                Some(_) => return self.set_aside(top, &folder),
                None => {}
            }
        }
        Ok(())
    }
}

/// Renames `from` over the file or empty folder at `to`.
fn replace(top: &Dir, from: &RelPath, to: &RelPath) -> io::Result<()> {
    let mut tree = Tree::new(top);
    stat_at(top, from)?.ok_or(io::ErrorKind::NotFound)?;
    tree.put(to, Expected::Anything, Wanted::Nothing)?;
    tree.rename(from, to)
}
