//! Systems other than Linux, where a command is only started.

use std::{io, os::fd::BorrowedFd, time::Instant};

use rustix::process::{Pid, WaitStatus};

use super::{
    protocol::{CommandFds, CommandSpec, Reporter, WriteLogProblem},
    spawn::spawn,
};
use crate::shell::confine::Restrictions;

pub struct Watcher;

impl Watcher {
    pub fn start(restrictions: Restrictions, _: Reporter) -> io::Result<(Self, Option<WriteLogProblem>)> {
        if restrictions.closes_network() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok((Self, Some(WriteLogProblem::Unsupported)))
    }

    pub fn spawn(&mut self, run: CommandSpec, handles: CommandFds) -> io::Result<Pid> {
        spawn(&run, &handles, None)
    }

    pub fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 2] {
        [None, None]
    }

    pub fn deadline(&self) -> Option<Instant> {
        None
    }

    pub fn serve(&mut self, _: [bool; 2]) {}

    pub fn take_answer(&mut self, _: u64, _: bool) {}

    pub fn child_changed(&mut self, _: Pid, _: WaitStatus) {}

    pub fn seal_writes(&mut self) {}

    pub fn finish_command(&mut self) {}
}
