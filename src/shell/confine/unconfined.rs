//! Systems other than Linux, where commands run unconfined and `doctor` says so.

use std::{io, os::fd::OwnedFd, path::Path};

use super::{
    allowed::AccessLevel,
    grants::Grants,
    restrictions::{KernelSupport, Restrictions},
};

pub fn kernel_support() -> KernelSupport {
    KernelSupport::default()
}

pub fn ruleset(_: &Grants) -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn hide_from_commands() {}

pub fn is_denied(_: &OwnedFd, _: &Path, _: AccessLevel) -> bool {
    false
}

pub fn probe_fence() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn try_denials(_: Restrictions, _: bool) -> io::Result<Vec<&'static str>> {
    Ok(vec!["truncation", "sockets", "network"])
}
