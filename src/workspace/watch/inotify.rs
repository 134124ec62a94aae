//! The system calls of inotify(7). Other systems have none, and scan.

use std::{ffi::OsStr, io, os::fd::OwnedFd};

use crate::fs::Dir;

pub(super) type WatchId = i32;

/// What happened to an entry of a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) enum EntryEvent {
    /// Made, or moved here.
    Appeared,
    Deleted,
    MovedAway,
    /// Its content or attributes.
    Modified,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) enum WatchEvent<'a> {
    Entry {
        folder: WatchId,
        name: &'a OsStr,
        is_dir: bool,
        what: EntryEvent,
    },
    /// The attributes of a watched folder or file itself have changed, such as its number of links.
    Attributes(WatchId),
    /// The watch has been removed, by us or with its file.
    Ended(WatchId),
    /// The kernel's queue overflowed, or a file system was unmounted.
    Lost,
}

#[derive(Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct Inotify(OwnedFd);

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        mem::MaybeUninit,
        os::{
            fd::{AsFd, AsRawFd},
            unix::ffi::OsStrExt,
        },
        path::PathBuf,
    };

    use rustix::{
        fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
        io::Errno,
    };

    use super::*;

    /// A write through a mapping raises no `MODIFY`, but the mapping's end raises `CLOSE_WRITE`.
    const EVENTS: WatchFlags = WatchFlags::CREATE
        .union(WatchFlags::DELETE)
        .union(WatchFlags::MOVE)
        .union(WatchFlags::MODIFY)
        .union(WatchFlags::ATTRIB)
        .union(WatchFlags::CLOSE_WRITE)
        .union(WatchFlags::EXCL_UNLINK);

    /// An event takes at least this much of what `FIONREAD` counts.
    const EVENT_HEADER_BYTES: u64 = 16;

    impl Inotify {
        pub fn open() -> io::Result<Self> {
            Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
        }

        /// The same folder always gets the same id.
        pub fn add(&self, dir: &Dir) -> io::Result<WatchId> {
            Ok(inotify::add_watch(&self.0, handle_path(dir), EVENTS)?)
        }

        /// Watches the file `name` itself. Its folder's watch hears nothing when it gets another name elsewhere.
        pub fn add_file(&self, dir: &Dir, name: &OsStr) -> io::Result<WatchId> {
            // `MASK_ADD`, in case the name has just become that of a watched folder.
            let events = WatchFlags::ATTRIB | WatchFlags::DONT_FOLLOW | WatchFlags::MASK_ADD;
            Ok(inotify::add_watch(&self.0, handle_path(dir).join(name), events)?)
        }

        pub fn is_empty(&self) -> bool {
            rustix::io::ioctl_fionread(&self.0) == Ok(0)
        }

        pub fn remove(&self, id: WatchId) {
            // The watch of a deleted folder has already gone.
            let _ = inotify::remove_watch(&self.0, id);
        }

        /// Visits at least the events that are queued now. It ends even if more keep coming.
        pub fn drain(&self, mut visit: impl FnMut(WatchEvent<'_>)) -> io::Result<()> {
            let mut events_left = rustix::io::ioctl_fionread(&self.0)? / EVENT_HEADER_BYTES;
            let mut buffer = [MaybeUninit::uninit(); 16 * 1024];
            let mut reader = inotify::Reader::new(&self.0, &mut buffer);
            while events_left > 0 || !reader.is_buffer_empty() {
                match reader.next() {
                    Ok(event) => {
                        if let Some(event) = translate(&event) {
                            visit(event);
                        }
                    }
                    Err(Errno::AGAIN) => break,
                    Err(error) => return Err(error.into()),
                }
                events_left = events_left.saturating_sub(1);
            }
            Ok(())
        }
    }

    /// inotify takes only paths. This one leads to the handle's folder, whatever has become of its name.
    fn handle_path(dir: &Dir) -> PathBuf {
        format!("/proc/self/fd/{}", dir.as_fd().as_raw_fd()).into()
    }

    fn translate<'a>(event: &'a inotify::Event<'_>) -> Option<WatchEvent<'a>> {
        let has = |flags| event.events().intersects(flags);
        if has(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) {
            return Some(WatchEvent::Lost);
        }
        if has(ReadFlags::IGNORED) {
            return Some(WatchEvent::Ended(event.wd()));
        }
        let Some(name) = event.file_name() else {
            return has(ReadFlags::ATTRIB | ReadFlags::MODIFY).then_some(WatchEvent::Attributes(event.wd()));
        };
        let what = if has(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
            EntryEvent::Appeared
        } else if has(ReadFlags::DELETE) {
            EntryEvent::Deleted
        } else if has(ReadFlags::MOVED_FROM) {
            EntryEvent::MovedAway
        } else {
            EntryEvent::Modified
        };
        let name = OsStr::from_bytes(name.to_bytes());
        Some(WatchEvent::Entry { folder: event.wd(), name, is_dir: has(ReadFlags::ISDIR), what })
    }
}

#[cfg(not(target_os = "linux"))]
impl Inotify {
    pub fn open() -> io::Result<Self> {
        Err(io::Error::other("only Linux has it"))
    }

    pub fn add(&self, _: &Dir) -> io::Result<WatchId> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn add_file(&self, _: &Dir, _: &OsStr) -> io::Result<WatchId> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn is_empty(&self) -> bool {
        false
    }

    pub fn remove(&self, _: WatchId) {}

    pub fn drain(&self, _: impl FnMut(WatchEvent<'_>)) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
