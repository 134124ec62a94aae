//! Modes, times and owners of a folder's entries, and facts about its file system. No link is followed.

use std::{
    ffi::{CString, OsStr},
    fs::File,
    io,
    os::{
        fd::{AsFd, AsRawFd},
        unix::ffi::OsStrExt,
    },
};

use rustix::fs::{self, AtFlags, Gid, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, Uid};

use super::{
    dir::{Dir, single},
    stat::{FileTime, Stat},
};

const OVERLAYFS: u32 = 0x794c_7630;

impl Dir {
    /// Works on an entry that cannot be opened, and fails on a link.
    pub fn set_mode(&self, name: impl AsRef<OsStr>, mode: u32) -> io::Result<()> {
        let name = CString::new(single(name.as_ref())?.as_bytes())?;
        let (folder, mode) = (self.as_fd().as_raw_fd(), mode as libc::mode_t);
        // SAFETY: the handle is open and `name` ends in NUL. rustix refuses this flag, which libc provides.
        let status = unsafe { libc::fchmodat(folder, name.as_ptr(), mode, libc::AT_SYMLINK_NOFOLLOW) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// `None` is the present time.
    pub fn set_mtime(&self, name: impl AsRef<OsStr>, time: Option<FileTime>) -> io::Result<()> {
        let special = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
        let mtime = time.map_or(special(UTIME_NOW), |(tv_sec, nanos)| Timespec { tv_sec, tv_nsec: nanos.into() });
        let times = Timestamps { last_access: special(UTIME_OMIT), last_modification: mtime };
        Ok(fs::utimensat(self, single(name.as_ref())?, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Gives `name` the owner and group of `like`, where that is allowed.
    pub fn set_owner(&self, name: impl AsRef<OsStr>, like: &Stat) {
        let (owner, group) = (Some(Uid::from_raw(like.uid)), Some(Gid::from_raw(like.gid)));
        if let Ok(name) = single(name.as_ref()) {
            let _ = fs::chownat(self, name, owner, group, AtFlags::SYMLINK_NOFOLLOW);
        }
    }

    /// Gives an entry that root has just made to the folder's owner, who could not use it otherwise.
    pub fn chown_to_parent_owner(&self, name: impl AsRef<OsStr>) {
        if rustix::process::geteuid().is_root()
            && let Some(folder) = Stat::of(self).ok().filter(|folder| folder.uid != 0)
        {
            self.set_owner(name, &folder);
        }
    }

    /// Opens or makes a private folder. One that root makes goes to the owner of this one, whose server must use it.
    pub fn own_folder(&self, name: &str) -> io::Result<Self> {
        if let Ok(folder) = self.open_dir(name) {
            return Ok(folder);
        }
        let folder = self.ensure_dir(name, 0o700)?;
        self.chown_to_parent_owner(name);
        Ok(folder)
    }

    /// As [`Self::own_folder`], for a file that is open for reading and appending.
    pub fn own_file(&self, name: &str) -> io::Result<(File, Stat)> {
        let (file, stat) = self.open_or_create(name)?;
        if stat.size == 0 && stat.uid == 0 {
            self.chown_to_parent_owner(name);
        }
        Ok((file, stat))
    }

    /// The free and the total bytes of the file system, if it tells.
    pub fn space(&self) -> Option<(u64, u64)> {
        let disk = fs::fstatvfs(self).ok().filter(|disk| disk.f_blocks > 0)?;
        Some((disk.f_bavail.saturating_mul(disk.f_frsize), disk.f_blocks.saturating_mul(disk.f_frsize)))
    }

    /// When `name` was made, if the file system keeps that for good. On overlayfs a first write resets it.
    pub fn birth_time(&self, name: impl AsRef<OsStr>) -> Option<FileTime> {
        let name = single(name.as_ref()).ok()?;
        if !self.has_reliable_folder_times() || self.system() == Some(OVERLAYFS) {
            return None;
        }
        #[cfg(target_os = "linux")]
        {
            let found = fs::statx(self, name, AtFlags::SYMLINK_NOFOLLOW, fs::StatxFlags::BTIME).ok()?;
            (found.stx_mask & fs::StatxFlags::BTIME.bits() != 0)
                .then_some((found.stx_btime.tv_sec, found.stx_btime.tv_nsec))
        }
        #[cfg(not(target_os = "linux"))]
        {
            let _ = name;
            None
        }
    }

    /// Whether some program has `file`, which lies in this folder and is open here for reading alone, open for
    /// writing. False where that cannot be told: only Linux says, on a local file system, to the owner or root.
    pub fn is_open_for_writing(&self, file: &File) -> bool {
        #[cfg(target_os = "linux")]
        {
            const F_SETSIG: libc::c_int = 10;
            // SAFETY: the handle is open, and these commands take one integer.
            let control = |command, argument: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
            // The kernel refuses a read lease while there is a writer. One who comes in the moment that the lease
            // is held has it send a signal, which must be one that is ignored by default.
            if control(F_SETSIG, libc::SIGURG) != 0 {
                return false;
            }
            if control(libc::F_SETLEASE, libc::F_RDLCK) == 0 {
                control(libc::F_SETLEASE, libc::F_UNLCK);
                return false;
            }
            io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock && self.has_reliable_folder_times()
        }
        #[cfg(not(target_os = "linux"))]
        {
            let _ = file;
            false
        }
    }

    /// Linux's number for the kind of file system.
    fn system(&self) -> Option<u32> {
        if cfg!(target_os = "linux") { fs::fstatfs(self).ok().map(|disk| disk.f_type as u32) } else { None }
    }

    /// Whether the file system is known to give a folder a new time whenever its names change.
    /// Network shares, FUSE and FAT may not.
    pub fn has_reliable_folder_times(&self) -> bool {
        // ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS.
        const KNOWN: [u32; 7] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, OVERLAYFS, 0x2fc1_2fc1, 0xf2f5_2010];
        self.system().is_some_and(|system| KNOWN.contains(&system))
    }
}

/// Frees the room of `length` bytes from `start`, where the file system can. They then read as zeros.
pub fn release_bytes(file: &File, start: u64, length: u64) {
    #[cfg(target_os = "linux")]
    let _ = fs::fallocate(file, fs::FallocateFlags::PUNCH_HOLE | fs::FallocateFlags::KEEP_SIZE, start, length);
    #[cfg(not(target_os = "linux"))]
    let _ = (file, start, length);
}

const ACCESS_LIST: &str = "system.posix_acl_access";

/// The POSIX access list as Linux stores it, where it matters: with one, the mode's group bits are its mask, and the
/// same mode without it would give those rights to the group.
pub fn access_list(file: impl AsFd, stat: &Stat) -> Option<Vec<u8>> {
    let mut list = [0; 4096];
    let read = || fs::fgetxattr(file, ACCESS_LIST, &mut list[..]).ok();
    let len = ((stat.mode >> 3) & !stat.mode & 0o7 != 0).then(read).flatten()?;
    Some(list[..len].to_vec())
}

/// Gives `file` the access list, and returns the mode that is then safe: `mode`, without the group's rights if the
/// file system refuses the list.
pub fn set_access_list(file: impl AsFd, list: &[u8], mode: u32) -> u32 {
    match fs::fsetxattr(file, ACCESS_LIST, list, fs::XattrFlags::empty()) {
        Ok(()) => mode,
        Err(_) => mode & !0o070,
    }
}
