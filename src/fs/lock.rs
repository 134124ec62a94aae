//! Mutual exclusion between threads and between processes, with no lock file.
//!
//! The lock is on a folder rather than a file, because an atomic write replaces the file. `flock` excludes other
//! processes. Some shared file systems accept it and exclude nobody, so this process also keeps its own list.

use std::{
    collections::BTreeSet,
    fs::{File, TryLockError},
    io,
    os::fd::OwnedFd,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::{
    fs::{FlockOperation, flock},
    io::Errno,
};

use super::{dir::Dir, stat::Stat};

/// The device and inode of each file that this process has locked.
static LOCKED: Mutex<BTreeSet<(u64, u64)>> = Mutex::new(BTreeSet::new());

/// Held until dropped, or until the process ends by any means.
#[derive(Debug)]
#[must_use]
pub struct FileLock {
    handle: OwnedFd,
    key: (u64, u64),
    /// Why `flock` could not be used, so that only this process's threads are excluded.
    flock_error: Option<Errno>,
}

impl Dir {
    /// Takes this folder's exclusive lock, as [`FileLock::take`] does.
    pub fn lock(&self, timeout: Duration) -> io::Result<FileLock> {
        FileLock::take(self.reopen()?.into(), timeout)
    }

    /// As [`Self::lock`], but fails with `Interrupted` once `is_cancelled`, and where the file system has no `flock`
    /// it excludes only this process's other threads.
    pub fn lock_unless(&self, timeout: Duration, is_cancelled: &dyn Fn() -> bool) -> io::Result<FileLock> {
        FileLock::wait_for(self.reopen()?.into(), timeout, is_cancelled)
    }
}

impl FileLock {
    /// Locks through `own`, a handle that is nobody else's. Any process can hold the lock for ever, so this gives up
    /// with `TimedOut`. Any other error means that the file system cannot lock it.
    pub fn take(own: OwnedFd, timeout: Duration) -> io::Result<Self> {
        let lock = Self::wait_for(own, timeout, &|| false)?;
        match lock.flock_error {
            Some(error) => Err(error.into()),
            None => Ok(lock),
        }
    }

    fn wait_for(handle: OwnedFd, timeout: Duration, is_cancelled: &dyn Fn() -> bool) -> io::Result<Self> {
        let stat = Stat::of(&handle)?;
        let key = (stat.device, stat.inode);
        let deadline = Instant::now() + timeout;
        let mut pause = Duration::from_micros(100);
        let mut wait = |holder: &str| {
            if is_cancelled() {
                return Err(io::Error::new(io::ErrorKind::Interrupted, "the call was cancelled"));
            } else if Instant::now() >= deadline {
                return Err(io::Error::new(io::ErrorKind::TimedOut, format!("{holder} holds its folder's lock")));
            }
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(4));
            Ok(())
        };
        while !LOCKED.lock().insert(key) {
            wait("another call")?;
        }
        let mut lock = Self { handle, key, flock_error: None };
        loop {
            match flock(&lock.handle, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::WOULDBLOCK | Errno::INTR) => wait("another process")?,
                outcome => {
                    lock.flock_error = outcome.err();
                    return Ok(lock);
                }
            }
        }
    }
}

/// Whether another handle holds the exclusive lock of `file`.
pub fn is_locked(file: &File) -> bool {
    match file.try_lock_shared() {
        Ok(()) => {
            let _ = file.unlock();
            false
        }
        Err(error) => matches!(error, TryLockError::WouldBlock),
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started holds a copy of the handle.
        let _ = flock(&self.handle, FlockOperation::Unlock);
        LOCKED.lock().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_exclude_each_other_where_flock_does_not() {
        let folder = tempfile::tempdir().unwrap();
        let dir = Dir::open_ambient(folder.path()).unwrap();
        let held = dir.lock(Duration::ZERO).unwrap();
        flock(&held.handle, FlockOperation::Unlock).unwrap();
        assert_eq!(dir.lock(Duration::ZERO).unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert_eq!(dir.lock_unless(Duration::from_secs(60), &|| true).unwrap_err().kind(), io::ErrorKind::Interrupted);
        assert!(dir.ensure_dir("other", 0o700).unwrap().lock(Duration::ZERO).is_ok());
        drop(held);
        assert!(dir.lock(Duration::ZERO).is_ok());
    }
}
