//! Whether a file is still open or mapped for writing.

use std::{io, os::fd::AsRawFd, path::Path};

use rustix::{
    fs::{Mode, OFlags},
    process::{Pid, getpid},
};

use super::resolve::Entry;
use crate::{
    fs::{Dir, FileKind, Stat, host},
    shell::supervisor::{children::children_of, real_path::RealPath},
};

/// NFS, CIFS and SMB2 refuse a lease unless their server has granted one.
const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

/// What is at `path`, and whether it is open for writing. If it is not, that `Stat` is as its last writer left it.
pub fn look_at(path: &RealPath) -> (Option<Stat>, bool) {
    let found = Entry::at(path.clone()).found;
    let Some(stat) = found.filter(|stat| stat.kind == FileKind::File) else { return (found, false) };
    if let Some((stat, is_open)) = try_lease(path) {
        return (Some(stat), is_open);
    }
    let is_open = is_held_beneath(getpid(), &stat, path);
    (Entry::at(path.clone()).found, is_open)
}

/// The kernel refuses a read lease while there is a writer. `None` where it does not tell, as of another's file.
fn try_lease(path: &RealPath) -> Option<(Stat, bool)> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::open(path.bytes(), flags, Mode::empty()).ok()?;
    // SAFETY: the handle is open, and this command takes an integer. Closing the file ends the lease.
    let is_open = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) } != 0;
    if is_open
        && (io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock
            || NETWORK_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(&file).ok()?.f_type as u32)))
    {
        return None;
    }
    Some((Stat::of(&file).ok()?, is_open))
}

/// The slow way: looks through the descriptors and mappings of every descendant of `ancestor`.
fn is_held_beneath(ancestor: Pid, file: &Stat, path: &RealPath) -> bool {
    let mut ahead = children_of(ancestor).unwrap_or_default();
    while let Some(process) = ahead.pop() {
        if has_descriptor(process, file) || has_mapping(process, path) {
            return true;
        }
        ahead.extend(children_of(process).unwrap_or_default());
    }
    false
}

fn has_descriptor(process: Pid, file: &Stat) -> bool {
    let Ok(folder) = Dir::open_ambient(Path::new(&format!("/proc/{}/fd", process.as_raw_nonzero()))) else {
        return false;
    };
    folder.entries().unwrap_or_default().iter().any(|(name, _)| {
        // The link's own mode says how the file was opened.
        folder.stat(name).is_ok_and(|link| link.is_some_and(|link| link.mode & 0o200 != 0))
            && rustix::fs::statat(&folder, name, rustix::fs::AtFlags::empty())
                .is_ok_and(|it| file.is_same_file(&it.into()))
    })
}

fn has_mapping(process: Pid, path: &RealPath) -> bool {
    let maps = host::read(format!("/proc/{}/maps", process.as_raw_nonzero())).unwrap_or_default();
    maps.split(|byte| *byte == b'\n').any(|line| {
        let is_shared = line.split(|byte| *byte == b' ').nth(1).is_some_and(|rights| rights.ends_with(b"s"));
        is_shared && line.ends_with(path.bytes())
    })
}
