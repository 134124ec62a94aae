//! What a worker gives up before it parses anything, so that a file which takes a parser over gains nothing.

use std::{collections::BTreeMap, io, path::Path};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction,
    SeccompCmpArgLen::Dword,
    SeccompCmpOp::{self, Eq, MaskedEq},
    SeccompCondition, SeccompFilter, SeccompRule,
};

use super::confine::{self, AccessLevel, Grants};
use crate::fs::host;

/// Memory, time, and the descriptors that are open already.
#[rustfmt::skip]
const COMPUTING: [i64; 31] = [
    libc::SYS_read, libc::SYS_readv, libc::SYS_pread64, libc::SYS_lseek, libc::SYS_write, libc::SYS_writev,
    libc::SYS_close, libc::SYS_fcntl, libc::SYS_fstat, libc::SYS_newfstatat, libc::SYS_statx,
    libc::SYS_brk, libc::SYS_mmap, libc::SYS_mremap, libc::SYS_munmap, libc::SYS_mprotect, libc::SYS_madvise,
    libc::SYS_futex, libc::SYS_sched_yield, libc::SYS_clock_gettime, libc::SYS_getrandom, libc::SYS_getpid,
    libc::SYS_gettid, libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_rt_sigreturn, libc::SYS_sigaltstack,
    libc::SYS_rseq, libc::SYS_set_robust_list, libc::SYS_exit, libc::SYS_exit_group,
];

/// What finding a file takes, besides opening it.
const LOOKING_UP: &[i64] = &[
    libc::SYS_getcwd,
    libc::SYS_getdents64,
    libc::SYS_readlinkat,
    libc::SYS_faccessat,
    libc::SYS_getuid,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_readlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lstat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_stat,
];

/// Leaves this thread able to compute, and to read below `readable`. It can then write no file, open no socket, start
/// no program and signal nobody. A kernel without seccomp or Landlock enforces the other's part, as for commands.
pub fn confine_self(readable: Option<&Path>) -> io::Result<()> {
    // In a static build, the first use opens /dev/urandom. Hash tables are seeded from it.
    getrandom::u32().map_err(io::Error::other)?;
    rustix::thread::set_no_new_privs(true)?;
    let folder = readable.map(host::real_path);
    let by_path = folder.iter().map(|folder| (folder.clone(), AccessLevel::Read)).collect();
    if let Ok(rules) = confine::ruleset(&Grants { by_path, ..Grants::default() }) {
        // A rule grants nothing on Docker Desktop's shared folders.
        if !folder.is_some_and(|folder| confine::is_denied(&rules, &folder, AccessLevel::Read)) {
            confine::enter(&rules)?;
        }
    }
    if !confine::kernel_support().seccomp {
        return Ok(());
    }
    seccompiler::apply_filter(&filter(readable.is_some()).map_err(io::Error::other)?).map_err(io::Error::other)
}

fn filter(opens_files: bool) -> Result<BpfProgram, BackendError> {
    let when = |argument: u8, test: SeccompCmpOp, value: i32| {
        Ok::<_, BackendError>(vec![SeccompRule::new(vec![SeccompCondition::new(
            argument,
            Dword,
            test,
            value as u64,
        )?])?])
    };
    let mut allowed: BTreeMap<_, _> = COMPUTING.map(|call| (call, Vec::new())).into();
    // `abort` signals the process itself, and a parser may start threads.
    allowed.insert(libc::SYS_tgkill, when(0, Eq, std::process::id() as i32)?);
    allowed.insert(libc::SYS_clone, when(0, MaskedEq(libc::CLONE_THREAD as u64), libc::CLONE_THREAD)?);
    if opens_files {
        let read_only = || MaskedEq((libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as u64);
        allowed.extend(LOOKING_UP.iter().map(|call| (*call, Vec::new())));
        allowed.insert(libc::SYS_openat, when(2, read_only(), 0)?);
        #[cfg(target_arch = "x86_64")]
        allowed.insert(libc::SYS_open, when(1, read_only(), 0)?);
    }
    // With this error, the C library falls back from a newer call to one that is allowed.
    let refusal = SeccompAction::Errno(libc::ENOSYS as u32);
    SeccompFilter::new(allowed, refusal, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?.try_into()
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "these are the calls that must fail")]
mod tests {
    use std::{fs, net::TcpListener, process::Command, thread};

    use super::*;

    #[test]
    fn a_worker_can_only_compute_and_read_its_folder() {
        let [inside, outside] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [own, other] = [&inside, &outside].map(|folder| folder.path().join("a"));
        [&own, &other].iter().for_each(|file| fs::write(file, "text").unwrap());
        for readable in [None, Some(inside.path())] {
            let attempts = || {
                confine_self(readable).unwrap();
                assert_eq!(fs::read(&own).is_ok(), readable.is_some());
                assert!(fs::read(&other).is_err() || confine::kernel_support().landlock == 0);
                assert!(fs::write(&own, "").is_err() && fs::remove_file(&own).is_err());
                assert!(TcpListener::bind("127.0.0.1:0").is_err() && Command::new("true").status().is_err());
                assert_eq!(thread::spawn(|| vec![1_u8; 1 << 20].len()).join().unwrap(), 1 << 20);
            };
            thread::scope(|threads| threads.spawn(attempts).join().unwrap());
        }
    }
}
