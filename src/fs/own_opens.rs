//! Lets a watcher of opens tell this program's from a command's, since inotify names no opener.
//!
//! The watcher lists the names of its files in a signal file, and watches that too. Any process of ours that opens a
//! file of such a name first touches the signal file, and closes it afterwards.

use std::{
    collections::HashSet,
    ffi::{OsStr, OsString},
    fs::File,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use parking_lot::{Mutex, RwLock};
use rustix::fs::{Mode, OFlags, Timespec, Timestamps, UTIME_NOW};

/// Each name ends with a NUL.
pub const SIGNAL_FILE: &str = "watched-names";
const MAX_SIGNAL_FILE_BYTES: u64 = 1 << 20;

/// Each signal file, with its names. A process has more than one only in tests.
static SIGNALS: RwLock<Vec<(PathBuf, HashSet<OsString>)>> = RwLock::new(Vec::new());

/// From now on, this process signals the opens that the signal file in `folder` asks for, if there is one.
pub fn obey_signal_file(folder: &Path) {
    let (path, mut list) = (folder.join(SIGNAL_FILE), Vec::new());
    if open_signal_file(&path, OFlags::RDONLY)
        .is_none_or(|file| file.take(MAX_SIGNAL_FILE_BYTES).read_to_end(&mut list).is_err())
    {
        return;
    }
    let names = list.split(|byte| *byte == 0).map(|name| OsStr::from_bytes(name).to_owned());
    let mut signals = SIGNALS.write();
    signals.retain(|(known, _)| *known != path);
    signals.push((path, names.collect()));
}

/// Runs `open`, which opens a file called `name`.
pub(super) fn signalled<T>(name: &OsStr, open: impl FnOnce() -> T) -> T {
    // inotify would merge two signals that follow each other.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let asking: Vec<_> =
        SIGNALS.read().iter().filter(|(_, names)| names.contains(name)).map(|(path, _)| path.clone()).collect();
    if asking.is_empty() {
        return open();
    }
    let _turn = ONE_AT_A_TIME.lock();
    let signals: Vec<_> = asking.iter().filter_map(|path| open_signal_file(path, OFlags::WRONLY)).collect();
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    for signal in &signals {
        let _ = rustix::fs::futimens(signal, &Timestamps { last_access: now, last_modification: now });
    }
    open()
}

fn open_signal_file(path: &Path, access: OFlags) -> Option<File> {
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, Mode::empty()).ok().map(File::from)
}
