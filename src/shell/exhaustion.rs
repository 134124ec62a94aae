//! When the container runs out of memory or processes: who is killed first, and noticing that it happened.

use super::cgroup::Cgroup;

#[derive(Debug)]
pub struct CgroupLimits {
    cgroup: Cgroup,
    memory: Option<u64>,
    processes: Option<u64>,
}

/// The kernel's counters at one moment. Without a limit there is nothing to read, and a command pays nothing.
#[derive(Debug, Clone, Copy)]
pub struct LimitCounters {
    memory_kills: Option<u64>,
    refused_forks: Option<u64>,
}

impl CgroupLimits {
    pub fn find() -> Self {
        let cgroup = Cgroup::own();
        Self { memory: cgroup.memory_limit(), processes: cgroup.process_limit(), cgroup }
    }

    pub fn has_memory_limit(&self) -> bool {
        self.memory.is_some()
    }

    pub fn counters(&self) -> LimitCounters {
        LimitCounters {
            memory_kills: self.memory.and_then(|_| self.cgroup.memory_kills()),
            refused_forks: self.processes.and_then(|_| self.cgroup.refused_forks()),
        }
    }

    /// A note for each limit that was hit since `before`.
    pub fn hit_since(&self, before: LimitCounters) -> Vec<String> {
        let now = self.counters();
        let mut hit = Vec::new();
        if now.memory_kills > before.memory_kills
            && let Some(bytes) = self.memory
        {
            let limit = bytes >> 20;
            hit.push(format!(
                "out of memory: a process was killed at the memory limit of {limit} MiB; work in smaller pieces"
            ));
        }
        if now.refused_forks > before.refused_forks
            && let Some(limit) = self.processes
        {
            hit.push(format!(
                "the process limit of {limit} (pids) was reached; start fewer processes and threads at once"
            ));
        }
        hit
    }
}

/// Asks the kernel to kill `process`, an id or `self`, first when memory runs out.
#[cfg(target_os = "linux")]
pub fn make_expendable(process: impl std::fmt::Display) {
    use rustix::fs::{Mode, OFlags, open};
    if let Ok(score) = open(format!("/proc/{process}/oom_score_adj"), OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty()) {
        let _ = rustix::io::write(score, b"1000");
    }
}

/// Makes a write past `RLIMIT_FSIZE` fail with `EFBIG`, where it would kill this process. Commands get the signal back.
pub fn survive_file_size_limit() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}
