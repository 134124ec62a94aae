//! Reading what is at a path now, through no link.

use std::{
    ffi::OsStr,
    io::{self, Read},
    os::unix::ffi::OsStringExt,
};

use super::{
    entry::{Entry, UntrackedReason},
    hash::Hash,
    path::RelPath,
    stamp::StatDigest,
};
use crate::fs::{Dir, FileKind, Stat};

/// `None` if nothing is at `path`, or something other than a folder is on the way.
pub fn stat_at(root: &Dir, path: &RelPath) -> io::Result<Option<Stat>> {
    let found = if path.split().0.is_empty() {
        root.stat(path.name())
    } else {
        path.open_parent(root).and_then(|dir| dir.stat(path.name()))
    };
    match found {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)) => Ok(None),
        found => found,
    }
}

/// The entry `name` of `dir`, whose `stat` is given. A file is not read, so its content is `Pending`.
pub fn observe(dir: &Dir, name: &OsStr, stat: &Stat) -> io::Result<Entry> {
    Ok(match stat.kind {
        FileKind::File => Entry::file(stat, Err(UntrackedReason::Pending)),
        FileKind::Dir => Entry::folder(stat, None),
        FileKind::Link => {
            let target = dir.read_link(name)?.into_os_string().into_vec();
            Entry::Link { mtime: stat.mtime, target: target.into() }
        }
        FileKind::Fifo | FileKind::Socket | FileKind::Device => Entry::Skipped(UntrackedReason::Special),
    })
}

/// All of the regular file `name`. Fails with `FileTooLarge` if it has more than `max_bytes`.
pub fn read_file(dir: &Dir, name: &OsStr, max_bytes: u64) -> io::Result<(Vec<u8>, Stat)> {
    let (file, stat) = dir.open_file(name)?;
    if stat.size > max_bytes {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = Vec::with_capacity(stat.size as usize + 1);
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok((bytes, stat))
}

/// Whether `name`, whose `stat` is given, holds what `expected` does. A file that matches `stamp` is not read.
pub(super) fn holds(dir: &Dir, name: &OsStr, stat: &Stat, expected: &Entry, stamp: StatDigest) -> io::Result<bool> {
    let Entry::File { content: Ok(hash), size, .. } = expected else {
        return Ok(!matches!(expected, Entry::Skipped(_)) && observe(dir, name, stat)?.has_same_content(expected));
    };
    if stat.kind != FileKind::File || stat.size != *size {
        return Ok(false);
    }
    if stamp.matches(stat) {
        return Ok(true);
    }
    let found = Hash::of_reader(dir.open_file(name)?.0)?;
    Ok(found == *hash && dir.stat(name)? == Some(*stat))
}
