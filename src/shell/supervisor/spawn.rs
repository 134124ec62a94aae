//! Starts one command. Between the fork and the exec only system calls are made: on Linux the child borrows the
//! supervisor's memory, which spares copying its page tables.

use std::{
    ffi::{CString, c_char},
    io,
    os::fd::BorrowedFd,
    ptr,
};

use rustix::process::{self, Pid};

use super::{
    protocol::{CommandFds, CommandSpec},
    signals,
};

struct ExecArguments<'a> {
    run: &'a CommandSpec,
    handles: &'a CommandFds,
    handshake: Option<BorrowedFd<'a>>,
    argv: Vec<*const c_char>,
    environment: Vec<*const c_char>,
}

/// With a `handshake`, the child writes its id there, and waits for a byte.
pub fn spawn(run: &CommandSpec, handles: &CommandFds, handshake: Option<BorrowedFd<'_>>) -> io::Result<Pid> {
    let pointers = |strings: &[CString]| strings.iter().map(|each| each.as_ptr()).chain([ptr::null()]).collect();
    let plan =
        ExecArguments { run, handles, handshake, argv: pointers(&run.argv), environment: pointers(&run.environment) };
    Pid::from_raw(fork(&plan).max(0)).ok_or_else(io::Error::last_os_error)
}

#[cfg(target_os = "linux")]
fn fork(plan: &ExecArguments<'_>) -> libc::pid_t {
    extern "C" fn enter(plan: *mut libc::c_void) -> libc::c_int {
        // SAFETY: this is the plan passed below, which outlives the child's use of it.
        become_command(unsafe { &*plan.cast::<ExecArguments<'_>>() })
    }
    let mut stack = [std::mem::MaybeUninit::<u128>::uninit(); 4096];
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the child gets an aligned stack of its own, and this thread sleeps until the child
    // has called exec or exited.
    unsafe { libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, ptr::from_ref(plan).cast_mut().cast()) }
}

#[cfg(not(target_os = "linux"))]
fn fork(plan: &ExecArguments<'_>) -> libc::pid_t {
    // SAFETY: this process has one thread.
    match unsafe { libc::fork() } {
        0 => become_command(plan),
        pid => pid,
    }
}

fn become_command(plan: &ExecArguments<'_>) -> ! {
    let problem: &[u8] = if prepare(plan).is_ok() {
        // SAFETY: both arrays hold C strings that `plan` keeps alive, and end with a null pointer.
        unsafe { libc::execve(plan.argv[0], plan.argv.as_ptr(), plan.environment.as_ptr()) };
        match io::Error::last_os_error().raw_os_error() {
            Some(libc::E2BIG) => b"cannot start the program: its environment is too large\n",
            Some(libc::EACCES) => b"cannot start the program: Permission denied\n",
            _ => b"cannot start the program: it is missing or not executable\n",
        }
    } else {
        b"cannot enter the command's folder or its confinement\n"
    };
    let _ = rustix::io::write(&plan.handles.stdio[2], problem);
    // SAFETY: ends the child without running anything of the supervisor's.
    unsafe { libc::_exit(126) }
}

fn prepare(ExecArguments { run, handles, handshake, .. }: &ExecArguments<'_>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    process::set_parent_process_death_signal(Some(process::Signal::KILL))?;
    // A new session is also a new process group, and has no terminal for a prompt to wait on.
    process::setsid()?;
    if let Some(handshake) = handshake {
        rustix::io::write(handshake, &process::getpid().as_raw_nonzero().get().to_ne_bytes())?;
    }
    rustix::stdio::dup2_stdin(&handles.stdio[0])?;
    rustix::stdio::dup2_stdout(&handles.stdio[1])?;
    rustix::stdio::dup2_stderr(&handles.stdio[2])?;
    process::fchdir(&handles.folder)?;
    if run.terminal {
        process::ioctl_tiocsctty(&handles.stdio[0])?;
    }
    #[cfg(target_os = "linux")]
    if let Some(ruleset) = &handles.ruleset {
        crate::shell::confine::enter(ruleset)?;
    }
    if let Some(handshake) = handshake {
        rustix::io::read(handshake, &mut [0])?;
    }
    signals::restore_defaults();
    Ok(())
}
