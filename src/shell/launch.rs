//! What to start, and the pipes or the terminal to start it on.

use std::{
    ffi::{CString, OsString},
    io::{self, Write},
    os::{fd::OwnedFd, unix::ffi::OsStringExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rustix::{
    fs::{Mode, OFlags},
    pty,
    termios::{Winsize, tcsetwinsize},
};
use tokio::net::unix::pipe::{Receiver, Sender};

use super::{
    environment::Environment,
    error::ShellError,
    home::PrivateHome,
    network::{HostAuditor, NamedHostFinder},
};
use crate::{fs::Dir, writers::log::WriteTracking};

/// The kernel takes no single argument above 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 100_000;

/// More than a listing shows, so that a secret which its cut splits can still be recognised.
const MAX_LABEL_BYTES: usize = 4096;

const TERMINAL_SIZE: Winsize = Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };

#[derive(Debug)]
pub enum Program {
    /// A command line for the configured shell.
    Shell(String),
    /// A program's absolute path, and its arguments.
    Direct(PathBuf, Vec<String>),
}

#[derive(Debug)]
pub enum Stdin {
    Empty,
    /// These bytes, then the end.
    Given(Vec<u8>),
    /// Stays open for `Job::send`.
    Open,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputMode {
    /// Stdout and stderr share a pipe, which keeps their order.
    Merged,
    Separate,
    Terminal,
}

#[derive(Debug)]
pub struct Launch {
    pub program: Program,
    /// The workspace's root if `None`.
    pub folder: Option<Dir>,
    pub variables: Vec<(String, String)>,
    pub stdin: Stdin,
    pub output_mode: OutputMode,
    /// No network, whatever the settings allow.
    pub offline: bool,
    /// Hears of each host that the command reaches or is refused.
    pub host_auditor: Option<HostAuditor>,
    /// Asked once the command has opened a secret file.
    pub named_hosts: Option<NamedHostFinder>,
    /// With `None`, nothing is logged or asked.
    pub writes: Option<WriteTracking>,
    pub timeout: Duration,
    /// The time-out, from the shell's exit, for what it left running. `None` keeps the first one.
    pub leftover_timeout: Option<Duration>,
}

impl Launch {
    pub fn new(program: Program, timeout: Duration) -> Self {
        Self {
            program,
            folder: None,
            variables: Vec::new(),
            stdin: Stdin::Empty,
            output_mode: OutputMode::Merged,
            offline: false,
            host_auditor: None,
            named_hosts: None,
            writes: None,
            timeout,
            leftover_timeout: None,
        }
    }

    pub(super) fn text(&self) -> &str {
        match &self.program {
            Program::Shell(command) => command,
            Program::Direct(path, _) => path.file_name().and_then(|name| name.to_str()).unwrap_or_default(),
        }
    }

    pub(super) fn label(&self) -> String {
        let text = self.text();
        text[..text.floor_char_boundary(MAX_LABEL_BYTES)].to_owned()
    }

    pub(super) fn argv(
        &self,
        shell: &Path,
        home: &Arc<PrivateHome>,
    ) -> Result<(Vec<CString>, Option<ScriptFile>), ShellError> {
        let mut script = None;
        let words: Vec<OsString> = match &self.program {
            Program::Direct(path, words) => [path.into()].into_iter().chain(words.iter().map(Into::into)).collect(),
            Program::Shell(command) if command.contains('\0') => return Err(ShellError::Nul),
            Program::Shell(command) if command.len() > MAX_ARGUMENT_BYTES => {
                vec![shell.into(), script.insert(ScriptFile::write(home, command)?).path().into()]
            }
            Program::Shell(command) => vec![shell.into(), "-c".into(), command.into()],
        };
        Ok((words.into_iter().map(c_string).collect::<Result<_, _>>()?, script))
    }

    /// The variables of the `proxy` win over `base`, and the launch's own over both.
    pub(super) fn environment(&self, base: &Environment, proxy: &Environment) -> Result<Vec<CString>, ShellError> {
        if let Some((name, _)) = self.variables.iter().find(|(name, _)| name.is_empty() || name.contains('=')) {
            return Err(ShellError::VariableName(name.clone()));
        }
        let base = base.iter().filter(|(name, _)| !proxy.contains_key(*name));
        let inherited = base.chain(proxy).filter(|(name, _)| !self.variables.iter().any(|(own, _)| **name == **own));
        let inherited = inherited.map(|(name, value)| [name.as_os_str(), value].join("=".as_ref()));
        let own = self.variables.iter().map(|(name, value)| format!("{name}={value}").into());
        inherited.chain(own).map(c_string).collect()
    }
}

fn c_string(text: OsString) -> Result<CString, ShellError> {
    CString::new(text.into_vec()).map_err(|_| ShellError::Nul)
}

/// A command too long for an argument, as a file in the commands' home. Dropping it removes the file.
#[derive(Debug)]
pub struct ScriptFile {
    home: Arc<PrivateHome>,
    name: String,
}

impl ScriptFile {
    fn write(home: &Arc<PrivateHome>, command: &str) -> io::Result<Self> {
        let script = Self { home: Arc::clone(home), name: format!(".command-{:016x}", fastrand::u64(..)) };
        home.dir.create_new(&script.name, 0o600)?.write_all(command.as_bytes())?;
        Ok(script)
    }

    fn path(&self) -> PathBuf {
        self.home.path.join(&self.name)
    }
}

impl Drop for ScriptFile {
    fn drop(&mut self) {
        let _ = self.home.dir.remove_file(&self.name);
    }
}

/// Both ends of a command's stdio.
pub struct StdioPipes {
    pub theirs: [OwnedFd; 3],
    pub input: Option<Sender>,
    pub output: Receiver,
    pub stderr: Option<Receiver>,
}

impl StdioPipes {
    pub fn new(output_mode: OutputMode, stdin: &Stdin) -> io::Result<Self> {
        if output_mode == OutputMode::Terminal {
            return Self::terminal();
        }
        let (their_input, input) = match stdin {
            Stdin::Empty => (rustix::fs::open("/dev/null", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?, None),
            Stdin::Given(_) | Stdin::Open => {
                let (theirs, ours) = io::pipe()?;
                (theirs.into(), Some(Sender::from_owned_fd_unchecked(non_blocking(ours)?)?))
            }
        };
        let (output, their_output) = output_pipe()?;
        let (stderr, their_stderr) = match output_mode {
            OutputMode::Separate => output_pipe().map(|(ours, theirs)| (Some(ours), theirs))?,
            _ => (None, their_output.try_clone()?),
        };
        Ok(Self { theirs: [their_input, their_output, their_stderr], input, output, stderr })
    }

    fn terminal() -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let ours = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
        pty::grantpt(&ours)?;
        pty::unlockpt(&ours)?;
        let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
        tcsetwinsize(&theirs, TERMINAL_SIZE)?;
        let ours = non_blocking(ours)?;
        Ok(Self {
            theirs: [theirs.try_clone()?, theirs.try_clone()?, theirs],
            input: Some(Sender::from_owned_fd_unchecked(ours.try_clone()?)?),
            output: Receiver::from_owned_fd_unchecked(ours)?,
            stderr: None,
        })
    }
}

fn output_pipe() -> io::Result<(Receiver, OwnedFd)> {
    let (ours, theirs) = io::pipe()?;
    Ok((Receiver::from_owned_fd_unchecked(non_blocking(ours)?)?, theirs.into()))
}

fn non_blocking(end: impl Into<OwnedFd>) -> io::Result<OwnedFd> {
    let end = end.into();
    rustix::io::ioctl_fionbio(&end, true)?;
    Ok(end)
}
