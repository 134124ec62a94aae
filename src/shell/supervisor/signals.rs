//! The supervisor's signals. Each wakes its loop, and none stays ignored or blocked for a command.

use std::{
    io,
    mem::MaybeUninit,
    os::{
        fd::{BorrowedFd, IntoRawFd},
        unix::net::UnixStream,
    },
    sync::atomic::{AtomicBool, AtomicI32, Ordering},
};

const ENDING: [libc::c_int; 3] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP];

/// SIGIO comes when somebody opens a file on which we hold a lease, and SIGXFSZ when the log meets a size limit.
const HARMLESS: [libc::c_int; 4] = [libc::SIGCHLD, libc::SIGPIPE, libc::SIGIO, libc::SIGXFSZ];

static WAKE_FD: AtomicI32 = AtomicI32::new(-1);
static TERMINATED: AtomicBool = AtomicBool::new(false);

/// Returns a socket that becomes readable at each signal.
pub fn listen() -> io::Result<UnixStream> {
    let (wake_end, woken) = UnixStream::pair()?;
    wake_end.set_nonblocking(true)?;
    WAKE_FD.store(wake_end.into_raw_fd(), Ordering::Relaxed);
    for signal in 1..=64 {
        let is_handled = ENDING.contains(&signal) || HARMLESS.contains(&signal);
        // SAFETY: the handler makes one system call and stores to an atomic. A number that is no signal just fails.
        unsafe {
            libc::signal(signal, if is_handled { wake as *const () as libc::sighandler_t } else { libc::SIG_DFL })
        };
    }
    // glibc's `posix_spawn` leaves the two signals that it keeps for itself ignored, and its `signal` refuses them.
    #[cfg(target_os = "linux")]
    for signal in [32, 33] {
        // SAFETY: the kernel reads one `sigaction` of at most 32 bytes, and all zeros mean the default.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, [0_u64; 4].as_ptr(), std::ptr::null::<u8>(), 8) };
    }
    unblock_all();
    Ok(woken)
}

pub fn is_terminated() -> bool {
    TERMINATED.load(Ordering::Relaxed)
}

/// For a child before its exec, in which our handler would act on the supervisor's memory.
pub fn restore_defaults() {
    for signal in ENDING.into_iter().chain(HARMLESS) {
        // SAFETY: this installs no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    unblock_all();
}

/// Has the loop come round again at once.
pub extern "C" fn wake(signal: libc::c_int) {
    if ENDING.contains(&signal) {
        TERMINATED.store(true, Ordering::Relaxed);
    }
    // SAFETY: this end of the socket pair is never closed.
    let _ = rustix::io::write(unsafe { BorrowedFd::borrow_raw(WAKE_FD.load(Ordering::Relaxed)) }, &[0]);
}

fn unblock_all() {
    let mut none = MaybeUninit::uninit();
    // SAFETY: the first call fills the set that the second reads.
    unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
    }
}
