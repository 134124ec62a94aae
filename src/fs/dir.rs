//! A directory handle. Every operation takes one name inside it and never follows a link,
//! so nothing that changes on disk meanwhile can redirect it.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::{OsStrExt, OsStringExt},
    },
    path::{Path, PathBuf},
};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};

use super::{
    own_opens::signalled,
    stat::{FileKind, Stat},
};

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

#[derive(Debug)]
pub struct Dir(OwnedFd);

impl Dir {
    /// Opens a folder by its path on the machine, following links. Only for paths that the operator chose.
    pub fn open_ambient(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, FOLDER, Mode::empty())?))
    }

    /// A second handle to this folder, with its own read position and its own lock.
    pub fn reopen(&self) -> io::Result<Self> {
        Ok(Self(fs::openat(self, ".", FOLDER, Mode::empty())?))
    }

    /// Fails on a link, even one that leads to a folder.
    pub fn open_dir(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        Ok(Self(self.open(name.as_ref(), FOLDER, 0)?))
    }

    /// Opens the folder at `path`, one name at a time. The empty path gives a second handle to this one.
    pub fn open_dir_beneath(&self, path: &Path) -> io::Result<Self> {
        let mut names = path.iter();
        let first = self.open_dir(names.next().unwrap_or(".".as_ref()))?;
        names.try_fold(first, |dir, name| dir.open_dir(name))
    }

    /// The umask applies to `mode`.
    pub fn create_dir(&self, name: impl AsRef<OsStr>, mode: u32) -> io::Result<()> {
        Ok(fs::mkdirat(self, single(name.as_ref())?, to_mode(mode))?)
    }

    /// Opens the folder `name`, making it first if it is missing.
    pub fn ensure_dir(&self, name: impl AsRef<OsStr>, mode: u32) -> io::Result<Self> {
        match self.open_dir(&name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => match self.create_dir(&name, mode) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
                _ => self.open_dir(name),
            },
            opened => opened,
        }
    }

    /// Opens a regular file for reading. Anything else fails at once, a FIFO too.
    pub fn open_file(&self, name: impl AsRef<OsStr>) -> io::Result<(File, Stat)> {
        self.open_regular(name.as_ref(), OFlags::RDONLY, 0)
    }

    /// As [`Self::open_file`] without the `fstat`, for an entry that a listing has just shown to be a regular file.
    /// If it has become a FIFO since, reads still do not block.
    pub fn open_listed_file(&self, name: &OsStr) -> io::Result<File> {
        Ok(self.open(name, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY, 0)?.into())
    }

    /// Opens the regular file at `path`, one name at a time.
    pub fn open_file_beneath(&self, path: &Path) -> io::Result<File> {
        let parent = self.open_dir_beneath(path.parent().unwrap_or(path))?;
        Ok(parent.open_file(path.file_name().unwrap_or_default())?.0)
    }

    /// Opens a private regular file for reading and appending, making it if it is missing.
    pub fn open_or_create(&self, name: impl AsRef<OsStr>) -> io::Result<(File, Stat)> {
        self.open_regular(name.as_ref(), OFlags::RDWR | OFlags::APPEND | OFlags::CREATE, 0o600)
    }

    /// Makes a file that did not exist, open for reading and writing. The umask applies to `mode`.
    pub fn create_new(&self, name: impl AsRef<OsStr>, mode: u32) -> io::Result<File> {
        Ok(self.open(name.as_ref(), OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, mode)?.into())
    }

    /// Opens a regular file with `flags`. `mode` applies if they create it.
    pub fn open_regular(&self, name: &OsStr, flags: OFlags, mode: u32) -> io::Result<(File, Stat)> {
        let file = File::from(self.open(name, flags | OFlags::NONBLOCK | OFlags::NOCTTY, mode)?);
        let stat = Stat::of(&file)?;
        if stat.kind == FileKind::File {
            Ok((file, stat))
        } else {
            Err(io::Error::new(io::ErrorKind::InvalidInput, format!("it is a {}, not a file", stat.kind)))
        }
    }

    fn open(&self, name: &OsStr, flags: OFlags, mode: u32) -> io::Result<OwnedFd> {
        let (name, flags) = (single(name)?, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC);
        Ok(signalled(name, || fs::openat(self, name, flags, to_mode(mode)))?)
    }

    /// What `name` itself is, or `None` if there is no such entry.
    pub fn stat(&self, name: impl AsRef<OsStr>) -> io::Result<Option<Stat>> {
        match fs::statat(self, single(name.as_ref())?, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(stat.into())),
            Err(rustix::io::Errno::NOENT) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Whether the link `name` ends at a folder, wherever that is. Nothing is opened.
    pub fn leads_to_dir(&self, name: &OsStr) -> bool {
        let target = single(name).ok().and_then(|name| fs::statat(self, name, AtFlags::empty()).ok());
        target.is_some_and(|target| Stat::from(target).kind == FileKind::Dir)
    }

    pub fn read_link(&self, name: impl AsRef<OsStr>) -> io::Result<PathBuf> {
        let target = fs::readlinkat(self, single(name.as_ref())?, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// Makes the link `name`. Its `target` is stored as it is, and may lead anywhere.
    pub fn symlink(&self, target: &Path, name: impl AsRef<OsStr>) -> io::Result<()> {
        Ok(fs::symlinkat(target, self, single(name.as_ref())?)?)
    }

    /// Replaces `to` if it exists.
    pub fn rename(&self, from: impl AsRef<OsStr>, into: &Self, to: impl AsRef<OsStr>) -> io::Result<()> {
        Ok(fs::renameat(self, single(from.as_ref())?, into, single(to.as_ref())?)?)
    }

    /// Removes anything but a folder.
    pub fn remove_file(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        Ok(fs::unlinkat(self, single(name.as_ref())?, AtFlags::empty())?)
    }

    /// Removes an empty folder.
    pub fn remove_dir(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        Ok(fs::unlinkat(self, single(name.as_ref())?, AtFlags::REMOVEDIR)?)
    }

    /// Removes all that is in this folder, as far as it can and `depth` folders down. Gives the first error.
    pub fn empty(&self, depth: usize) -> io::Result<()> {
        let remove = |(name, kind): (OsString, FileKind)| {
            if kind != FileKind::Dir {
                return self.remove_file(name);
            }
            self.open_dir(&name)?.empty(depth.checked_sub(1).ok_or(io::ErrorKind::DirectoryNotEmpty)?)?;
            self.remove_dir(name)
        };
        let mut outcome = Ok(());
        for entry in self.entries()? {
            outcome = outcome.and(remove(entry));
        }
        outcome
    }

    /// Makes the folder's entries durable.
    pub fn sync(&self) -> io::Result<()> {
        Ok(fs::fsync(self)?)
    }

    /// Every entry but `.` and `..`, in no order.
    pub fn entries(&self) -> io::Result<Vec<(OsString, FileKind)>> {
        let mut entries = Vec::new();
        self.for_each_entry(|name, kind| entries.push((name.to_owned(), kind)))?;
        Ok(entries)
    }

    /// As [`Self::entries`], in constant memory.
    pub fn for_each_entry(&self, mut visit: impl FnMut(&OsStr, FileKind)) -> io::Result<()> {
        let mut accept = |name: &[u8], file_type: FileType| {
            let name = OsStr::from_bytes(name);
            if name == "." || name == ".." {
                return;
            }
            // Some file systems leave the type out of their listings.
            let kind = match file_type {
                FileType::Unknown => self.stat(name).ok().flatten().map(|stat| stat.kind),
                known => Some(known.into()),
            };
            kind.into_iter().for_each(|kind| visit(name, kind));
        };
        let own = self.reopen()?;
        #[cfg(target_os = "linux")]
        {
            let mut buffer = [std::mem::MaybeUninit::uninit(); 32 * 1024];
            let mut reader = fs::RawDir::new(own, &mut buffer);
            while let Some(entry) = reader.next() {
                let entry = entry?;
                accept(entry.file_name().to_bytes(), entry.file_type());
            }
        }
        #[cfg(not(target_os = "linux"))]
        for entry in fs::Dir::new(own.0)? {
            let entry = entry?;
            accept(entry.file_name().to_bytes(), entry.file_type());
        }
        Ok(())
    }
}

impl From<Dir> for OwnedFd {
    fn from(dir: Dir) -> Self {
        dir.0
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Refuses `..` and any name with a `/`, so that even a name from an untrusted store cannot leave the folder.
pub(super) fn single(name: &OsStr) -> io::Result<&OsStr> {
    if name == ".." || name.as_bytes().contains(&b'/') {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a single name"));
    }
    Ok(name)
}

pub(super) fn to_mode(mode: u32) -> Mode {
    Mode::from_bits_truncate(mode as fs::RawMode)
}
