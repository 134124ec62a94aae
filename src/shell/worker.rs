//! This same binary as a short-lived child, for work that only the end of a process can bound or interrupt.
//!
//! The child's standard output is a socket, on which it reads one request and writes its answers, as JSON. Its standard
//! input is the file to work on, if there is one.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::{AsFd, OwnedFd},
    path::Path,
    process::{Child, ExitCode, Stdio},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
};

/// Takes one request, and gives any number of answers. Dropping it ends the process.
pub struct Worker {
    process: Child,
    socket: BufReader<UnixStream>,
}

impl Worker {
    /// Starts the binary under `name`, by which [`Self::serve`] knows it. The kernel ends it past `cpu_seconds` or, on
    /// Linux, `memory_bytes`.
    pub async fn start(
        name: &str,
        cpu_seconds: u64,
        memory_bytes: u64,
        request: &impl Serialize,
        input: Option<File>,
    ) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let socket = BufReader::new(UnixStream::from_std(ours)?);
        let process = super::this_binary(name)?
            .stdin(input.map_or_else(Stdio::null, Stdio::from))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .spawn()?;
        let mut worker = Self { process, socket };
        worker.socket.write_all(&serde_json::to_vec(&(cpu_seconds, memory_bytes, request))?).await?;
        worker.socket.shutdown().await?;
        Ok(worker)
    }

    /// `None` once the process has ended, in whatever way.
    pub async fn answer<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = String::new();
        self.socket.read_line(&mut line).await.ok()?;
        serde_json::from_str(&line).ok()
    }

    /// The child's side. If this process was started under `name`, runs `work` on the request and the input file,
    /// confined on Linux so that it can open nothing else.
    pub fn serve<T: DeserializeOwned>(name: &str, work: impl FnOnce(T, File)) -> Option<ExitCode> {
        Self::serve_reading(name, |_| None, work)
    }

    /// As [`Self::serve`], for work that also reads files below the folder that `readable` finds in the request.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux confines"))]
    pub fn serve_reading<T: DeserializeOwned>(
        name: &str,
        readable: fn(&T) -> Option<&Path>,
        work: impl FnOnce(T, File),
    ) -> Option<ExitCode> {
        std::env::args_os().next().filter(|own| own == name)?;
        let serve = || -> io::Result<()> {
            let mut message = Vec::new();
            File::from(io::stdout().as_fd().try_clone_to_owned()?).read_to_end(&mut message)?;
            let (cpu_seconds, memory_bytes, request) = serde_json::from_slice(&message)?;
            drop(message);
            limit_self(cpu_seconds, memory_bytes)?;
            #[cfg(target_os = "linux")]
            super::worker_confinement::confine_self(readable(&request))?;
            work(request, io::stdin().as_fd().try_clone_to_owned()?.into());
            Ok(())
        };
        Some(serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
    }

    /// The child's side: gives an answer.
    pub fn send(answer: &impl Serialize) {
        let _ = writeln!(io::stdout(), "{}", serde_json::to_string(answer).unwrap_or_default());
    }
}

/// Has the kernel end this process when it takes too much, or when the server dies.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux limits memory"))]
fn limit_self(cpu_seconds: u64, memory_bytes: u64) -> io::Result<()> {
    let lower = |resource, most: u64| {
        let most = getrlimit(resource).current.unwrap_or(most).min(most);
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })
    };
    lower(Resource::Core, 0)?;
    lower(Resource::Cpu, cpu_seconds)?;
    #[cfg(target_os = "linux")]
    {
        lower(Resource::Data, memory_bytes)?;
        // For kernels that count no mappings as data, such as gVisor's. The rest is for the program's own pages.
        lower(Resource::As, memory_bytes + (256 << 20))?;
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        // Commands may have used up the container's memory, and then this is the process to lose.
        super::exhaustion::make_expendable("self");
    }
    Ok(())
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
