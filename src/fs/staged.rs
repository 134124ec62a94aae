//! A file that appears under its real name whole, or not at all.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::unix::{ffi::OsStrExt, fs::fchown},
};

use rustix::{
    fs::{self, RenameFlags},
    io::Errno,
};

use super::{
    attributes::set_access_list,
    dir::{Dir, single, to_mode},
    stat::{FileTime, Stat},
};

const PREFIX: &str = ".mcp-tmp-";

/// Whether `name` is the temporary name of a write in progress, which listings and scans leave out.
pub fn is_staged_name(name: &OsStr) -> bool {
    let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    name.as_bytes().strip_prefix(PREFIX.as_bytes()).is_some_and(|rest| rest.len() == 16 && rest.iter().all(is_digit))
}

/// A new temporary name.
pub fn staged_name() -> String {
    format!("{PREFIX}{:016x}", fastrand::u64(..))
}

/// A temporary file. Write to `file`, sync it, then publish it. Dropping it removes it.
#[derive(Debug)]
pub struct StagedFile<'a> {
    pub file: File,
    dir: &'a Dir,
    name: Option<String>,
}

impl Dir {
    /// Starts a file in this folder. The umask applies to `mode`.
    pub fn stage(&self, mode: u32) -> io::Result<StagedFile<'_>> {
        let name = staged_name();
        Ok(StagedFile { file: self.create_new(&name, mode)?, dir: self, name: Some(name) })
    }

    /// Renames within this folder, or fails with `AlreadyExists`.
    pub fn rename_new(&self, from: impl AsRef<OsStr>, to: impl AsRef<OsStr>) -> io::Result<()> {
        self.move_new(from, self, to)
    }

    /// Renames into another folder, or fails with `AlreadyExists`.
    pub fn move_new(&self, from: impl AsRef<OsStr>, into: &Self, to: impl AsRef<OsStr>) -> io::Result<()> {
        let (from, to) = (single(from.as_ref())?, single(to.as_ref())?);
        match fs::renameat_with(self, from, into, to, RenameFlags::NOREPLACE) {
            // Network and desktop file shares may lack the flag.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match into.stat(to)? {
                Some(_) => Err(Errno::EXIST.into()),
                None => self.rename(from, into, to),
            },
            renamed => Ok(renamed?),
        }
    }

    /// A file with no name, which vanishes with its last handle however the process ends.
    pub fn scratch_file(&self) -> io::Result<File> {
        self.stage(0o600)?.file.try_clone()
    }
}

impl StagedFile<'_> {
    /// Takes the owner and extended attributes of `old`, whose `stat` is given, and then `mode`, as far as allowed.
    pub fn inherit(&self, old: &File, stat: &Stat, mode: u32) {
        let has_owner = fchown(&self.file, Some(stat.uid), Some(stat.gid)).is_ok();
        if !has_owner {
            let _ = fchown(&self.file, None, Some(stat.gid));
        }
        copy_attributes(old, &self.file);
        // After the owner, whose change clears the set-id bits. Some shared folders have no modes to set.
        let _ = fs::fchmod(&self.file, to_mode(if has_owner { mode } else { mode & 0o1777 }));
    }

    /// For a file that replaces none: takes the folder's owner if root made it, and then `mode`, as far as allowed.
    pub fn inherit_from_folder(&self, mode: u32) {
        self.dir.chown_to_parent_owner(self.name.as_deref().unwrap_or_default());
        let _ = fs::fchmod(&self.file, to_mode(mode));
    }

    /// Call it once the file has its mode. Where the file system refuses the list, the group loses its rights.
    pub fn set_access_list(&self, list: &[u8]) {
        if let Ok(stat) = Stat::of(&self.file) {
            let _ = fs::fchmod(&self.file, to_mode(set_access_list(&self.file, list, stat.mode)));
        }
    }

    pub fn set_mtime(&self, mtime: FileTime) -> io::Result<()> {
        self.dir.set_mtime(self.name.as_deref().unwrap_or_default(), Some(mtime))
    }

    /// As [`Self::replace`], unless what loses the name fails `is_expected`: then that stays, and this gives false.
    /// Other programs take no lock, so only a swap shows what was really replaced. Without one, nothing is checked.
    pub fn replace_if(self, name: &OsStr, is_expected: impl FnOnce(&Stat) -> bool) -> io::Result<bool> {
        match self.exchange(name)? {
            None => self.replace(name).map(|()| true),
            Some(displaced) if is_expected(&displaced) => Ok(true),
            Some(_) => self.exchange(name).map(|_| false),
        }
    }

    /// Renames the file to `name`, replacing what is there.
    pub fn replace(mut self, name: impl AsRef<OsStr>) -> io::Result<()> {
        self.dir.rename(self.name.as_deref().unwrap_or_default(), self.dir, name)?;
        self.name = None;
        Ok(())
    }

    /// Swaps this file with the one at `name`, which then has the temporary name and goes when this is dropped.
    /// A second call swaps them back. Gives what now has the temporary name, or `None`, with nothing done, where the
    /// file system cannot swap.
    pub fn exchange(&self, name: impl AsRef<OsStr>) -> io::Result<Option<Stat>> {
        let (own, other) = (self.name.as_deref().unwrap_or_default(), single(name.as_ref())?);
        // In this order the last event that a watcher gets for `name` is an arrival.
        match fs::renameat_with(self.dir, other, self.dir, own, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(None),
            Err(error) => Err(error.into()),
            Ok(()) => self.dir.stat(own)?.ok_or_else(|| Errno::NOENT.into()).map(Some),
        }
    }

    /// Renames the file to `name`, or fails with `AlreadyExists`.
    pub fn create(mut self, name: impl AsRef<OsStr>) -> io::Result<()> {
        self.dir.rename_new(self.name.as_deref().unwrap_or_default(), name)?;
        self.name = None;
        Ok(())
    }
}

impl Drop for StagedFile<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.name {
            let _ = self.dir.remove_file(name);
        }
    }
}

/// Extended attributes hold access lists and labels. They are copied where allowed.
fn copy_attributes(from: &File, to: &File) {
    let mut names = [0u8; 4096];
    let length = fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !matches!(*name, b"" | b"security.capability")) {
        let mut value = vec![0u8; 64 * 1024];
        if let Ok(length) = fs::fgetxattr(from, name, &mut value[..]) {
            let _ = fs::fsetxattr(to, name, &value[..length], fs::XattrFlags::empty());
        }
    }
}
