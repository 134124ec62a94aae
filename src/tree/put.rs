//! Putting an entry in place: whole or not at all, through no link, and only over what was expected there.

use std::{ffi::OsStr, fs::File, io, os::unix::ffi::OsStrExt, path::Path};

use super::{cursor::FolderCursor, entry::Entry, folder::OpenFolder, observe, path::RelPath, stamp::StatDigest};
use crate::{
    error::os_message,
    fs::{Dir, FileKind, FileTime, Stat, set_access_list, staged_name},
};

/// What must be at a path for a write to go ahead.
#[derive(Debug, Clone, Copy)]
pub enum Expected<'a> {
    Nothing,
    /// A file that matches the stamp is taken for this entry unread.
    Entry(&'a Entry, StatDigest),
    /// For a writer that has locks of its own, or that must prevail. A folder in the way has to be empty.
    Anything,
}

#[derive(Debug, Clone, Copy)]
pub struct Attributes<'a> {
    pub mode: u32,
    /// Without one, a file keeps that of the file which it replaces.
    pub access_list: Option<&'a [u8]>,
    /// `None` is the present.
    pub mtime: Option<FileTime>,
}

impl Attributes<'_> {
    pub fn of_mode(mode: u32) -> Self {
        Self { mode, access_list: None, mtime: None }
    }
}

pub enum Wanted<'a> {
    Nothing,
    /// With this mode, less the umask. One that is there stays as it is.
    Folder(u32),
    /// With this target and time.
    Link(&'a [u8], Option<FileTime>),
    /// With what the function writes. It is a new file, so one who holds the old one open has no more say.
    File(Attributes<'a>, &'a mut dyn FnMut(&mut File) -> Result<(), PutError>),
    /// The entry that is there, with these. `None` leaves its time alone.
    Attributes(Attributes<'a>),
}

#[derive(Debug, thiserror::Error)]
pub enum PutError {
    #[error("it has changed meanwhile")]
    Changed,
    #[error("its copy is missing or damaged")]
    Damaged,
    #[error("{}", os_message(.0))]
    Io(#[from] io::Error),
}

impl From<PutError> for io::Error {
    fn from(error: PutError) -> Self {
        match error {
            PutError::Io(error) => error,
            error => Self::other(error),
        }
    }
}

/// A tree on disk, open for writing. Paths that come in order cost least.
pub struct Tree<'a> {
    root: &'a Dir,
    cursor: FolderCursor<'a>,
    folder: Option<OpenFolder>,
    takes_locks: bool,
    /// The files that were replaced or removed while a program had them open for writing.
    pub open_files: Vec<RelPath>,
}

impl<'a> Tree<'a> {
    pub fn new(root: &'a Dir) -> Self {
        Self { root, cursor: FolderCursor::new(root), folder: None, takes_locks: false, open_files: Vec::new() }
    }

    /// As [`Self::new`], but a write fails with `TimedOut` while a file tool is at work in its folder.
    pub fn locking(root: &'a Dir) -> Self {
        Self { takes_locks: true, ..Self::new(root) }
    }

    /// Makes `path` as `wanted`, if it is as `expected`. Returns what `stat` then says of it.
    pub fn put(&mut self, path: &RelPath, expected: Expected, wanted: Wanted) -> Result<Option<Stat>, PutError> {
        let folder = self.enter(path)?;
        if !matches!(wanted, Wanted::Attributes(_)) {
            folder.allow_writing();
        }
        let target = Target { dir: &folder.dir, name: path.name(), expected };
        let replaced = match wanted {
            Wanted::Nothing => target.remove()?,
            Wanted::File(attributes, fill) => target.write_file(attributes, fill)?,
            Wanted::Link(link, mtime) => target.write_link(link, mtime).map(|()| None)?,
            Wanted::Folder(mode) => target.make_folder(mode).map(|()| None)?,
            Wanted::Attributes(attributes) => target.set_attributes(attributes).map(|()| None)?,
        };
        let now = folder.dir.stat(path.name())?;
        if replaced.is_some_and(|file| folder.dir.is_open_for_writing(&file)) {
            self.open_files.push(path.clone());
        }
        Ok(now)
    }

    /// Makes the folders above `path` that are missing. Fails with `NotADirectory` if a file is in the place of one.
    pub fn make_parents(&mut self, path: &RelPath) -> io::Result<()> {
        let mut missing = Vec::new();
        for folder in path.ancestors() {
            match observe::stat_at(self.root, &folder)? {
                None => missing.push(folder),
                Some(stat) if stat.kind == FileKind::Dir => break,
                Some(_) => return Err(io::Error::from_raw_os_error(libc::ENOTDIR)),
            }
        }
        for folder in missing.iter().rev() {
            self.put(folder, Expected::Anything, Wanted::Folder(0o777))?;
        }
        Ok(())
    }

    /// Fails with `AlreadyExists` if something is at `to`.
    pub fn rename(&mut self, from: &RelPath, to: &RelPath) -> io::Result<()> {
        // The open folders may be about to get other paths.
        self.folder = None;
        self.cursor = FolderCursor::new(self.root);
        let mut source = OpenFolder::new(from.open_parent(self.root)?, from);
        let mut target = OpenFolder::new(to.open_parent(self.root)?, to);
        source.allow_writing();
        target.allow_writing();
        source.dir.move_new(from.name(), &target.dir, to.name())
    }

    fn enter(&mut self, path: &RelPath) -> io::Result<&mut OpenFolder> {
        let folder = match self.folder.take().filter(|folder| folder.holds(path)) {
            Some(same) => same,
            None => {
                let mut folder = OpenFolder::new(self.cursor.open_parent(path)?, path);
                if self.takes_locks {
                    folder.lock()?;
                }
                folder
            }
        };
        Ok(self.folder.insert(folder))
    }
}

/// One name in an open folder. The methods that return a file give the one that has lost that name.
struct Target<'a> {
    dir: &'a Dir,
    name: &'a OsStr,
    expected: Expected<'a>,
}

impl Target<'_> {
    /// What is there, if it is what was expected.
    fn confirm(&self) -> Result<Option<Stat>, PutError> {
        let found = self.dir.stat(self.name)?;
        let is_expected = match (self.expected, &found) {
            (Expected::Anything, _) | (Expected::Nothing, None) => true,
            (Expected::Entry(entry, stamp), Some(stat)) => observe::holds(self.dir, self.name, stat, entry, stamp)?,
            _ => false,
        };
        if is_expected { Ok(found) } else { Err(PutError::Changed) }
    }

    /// As [`Self::confirm`], after removing an empty folder, over which nothing can be renamed.
    fn confirm_without_folder(&self) -> Result<Option<Stat>, PutError> {
        match self.confirm()? {
            Some(stat) if stat.kind == FileKind::Dir => Ok(self.dir.remove_dir(self.name).map(|()| None)?),
            found => Ok(found),
        }
    }

    fn open(&self) -> Option<File> {
        self.dir.open_file(self.name).ok().map(|(file, _)| file)
    }

    fn remove(&self) -> Result<Option<File>, PutError> {
        if self.confirm_without_folder()?.is_none() {
            return Ok(None);
        }
        let old = self.open();
        self.dir.remove_file(self.name)?;
        Ok(old)
    }

    fn make_folder(&self, mode: u32) -> Result<(), PutError> {
        match self.confirm()? {
            Some(stat) if stat.kind == FileKind::Dir => return Ok(()),
            Some(_) => self.dir.remove_file(self.name)?,
            None => {}
        }
        self.dir.create_dir(self.name, mode)?;
        self.dir.chown_to_parent_owner(self.name);
        Ok(())
    }

    fn write_file(
        &self,
        attributes: Attributes,
        fill: &mut dyn FnMut(&mut File) -> Result<(), PutError>,
    ) -> Result<Option<File>, PutError> {
        let mut staged = self.dir.stage(0o600)?;
        fill(&mut staged.file)?;
        if let Some(mtime) = attributes.mtime {
            staged.set_mtime(mtime)?;
        }
        // As late as can be, since the file may be saved while its replacement is being filled.
        let found = self.confirm_without_folder()?;
        let old = self.open();
        match (&old, &found) {
            (Some(old), Some(stat)) => staged.inherit(old, stat, attributes.mode),
            _ => staged.inherit_from_folder(attributes.mode),
        }
        if let Some(list) = attributes.access_list {
            staged.set_access_list(list);
        }
        match (found, self.expected) {
            (_, Expected::Anything) => staged.replace(self.name)?,
            (None, _) => staged.create(self.name)?,
            (Some(checked), _) => {
                let is_unchanged = |gone: &Stat| {
                    gone.is_same_file(&checked) && (gone.size, gone.mtime) == (checked.size, checked.mtime)
                };
                if !staged.replace_if(self.name, is_unchanged)? {
                    return Err(PutError::Changed);
                }
            }
        }
        Ok(old)
    }

    fn write_link(&self, target: &[u8], mtime: Option<FileTime>) -> Result<(), PutError> {
        let (dir, staged) = (self.dir, &staged_name());
        dir.symlink(Path::new(OsStr::from_bytes(target)), staged)?;
        let publish = || -> Result<(), PutError> {
            if mtime.is_some() {
                dir.set_mtime(staged, mtime)?;
            }
            match self.confirm_without_folder()? {
                Some(old) => {
                    dir.set_owner(staged, &old);
                    Ok(dir.rename(staged, dir, self.name)?)
                }
                None => {
                    dir.chown_to_parent_owner(staged);
                    Ok(dir.rename_new(staged, self.name)?)
                }
            }
        };
        let published = publish();
        if published.is_err() {
            let _ = dir.remove_file(staged);
        }
        published
    }

    fn set_attributes(&self, Attributes { mut mode, access_list, mtime }: Attributes) -> Result<(), PutError> {
        let found = self.confirm()?.ok_or(PutError::Changed)?;
        let is_folder = found.kind == FileKind::Dir;
        if is_folder && let Some(list) = access_list {
            mode = set_access_list(self.dir.open_dir(self.name)?, list, mode);
        }
        if found.kind != FileKind::Link && (mode != found.mode || access_list.is_some()) {
            self.dir.set_mode(self.name, mode)?;
        }
        if mtime.is_some()
            && let Err(error) = self.dir.set_mtime(self.name, mtime)
            // Only its owner may date a folder, and no work depends on it.
            && !is_folder
        {
            return Err(error.into());
        }
        Ok(())
    }
}
