//! Looking into a command's threads.

use std::{fs::File, io, os::unix::fs::FileExt};

use rustix::fs::{Mode, OFlags};

use crate::{fs::host, shell::confine::SystemCall};

/// No page is smaller, so a read that stays within these bounds is whole or fails.
const PAGE_BYTES: u64 = 4096;
pub const MAX_PATH_BYTES: usize = libc::PATH_MAX as usize;

/// What a call is about to do cannot be found out, as when its process is not dumpable.
#[derive(Debug)]
pub struct Unfollowable;

/// Fills `bytes`. False if the address is bad, so that the call itself will fail.
pub fn read_memory(thread: u32, address: u64, bytes: &mut [u8]) -> Result<bool, Unfollowable> {
    let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let theirs = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: the call writes only to `bytes`.
    match unsafe { libc::process_vm_readv(thread as i32, &ours, 1, &theirs, 1, 0) } {
        count @ 0.. => Ok(count as usize == bytes.len()),
        _ if io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) => Ok(false),
        // Docker 20.10 denies that call, which is the quicker way.
        _ => {
            let memory =
                rustix::fs::open(format!("/proc/{thread}/mem"), OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
            Ok(File::from(memory.map_err(|_| Unfollowable)?).read_exact_at(bytes, address).is_ok())
        }
    }
}

/// `None` if the kernel will not take it for a path.
pub fn read_path(thread: u32, mut address: u64) -> Result<Option<Vec<u8>>, Unfollowable> {
    const USUAL_BYTES: u64 = 256;
    let mut path = Vec::new();
    while path.len() < MAX_PATH_BYTES {
        let (start, length) = (path.len(), USUAL_BYTES.min(PAGE_BYTES - address % PAGE_BYTES));
        path.resize(start + length as usize, 0);
        if !read_memory(thread, address, &mut path[start..])? {
            break;
        }
        if let Some(end) = memchr::memchr(0, &path[start..]) {
            path.truncate(start + end);
            return Ok((path.len() < MAX_PATH_BYTES).then_some(path));
        }
        address = address.wrapping_add(length);
    }
    Ok(None)
}

/// Whether the memory and the folders of `child`, a fork of this process, can be read.
pub fn can_inspect(child: u32) -> bool {
    static SAMPLE: &std::ffi::CStr = c"sample";
    read_path(child, SAMPLE.as_ptr() as u64).is_ok_and(|read| read.as_deref() == Some(SAMPLE.to_bytes()))
        && rustix::fs::readlink(format!("/proc/{child}/root"), Vec::new()).is_ok()
}

pub fn process_of(thread: u32) -> u32 {
    let status = host::read_text(format!("/proc/{thread}/status")).unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok()).unwrap_or(thread)
}

pub fn umask(thread: u32) -> u32 {
    let status = host::read_text(format!("/proc/{thread}/status")).unwrap_or_default();
    status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok()).unwrap_or(0o022)
}

pub fn is_git(thread: u32) -> bool {
    rustix::fs::readlink(format!("/proc/{thread}/exe"), Vec::new()).is_ok_and(|path| path.as_bytes().ends_with(b"/git"))
}

/// Whether `thread` runs git, with `subcommand` among its arguments in that order.
pub fn runs_git(thread: u32, subcommand: &[&str]) -> bool {
    let line = host::read(format!("/proc/{thread}/cmdline")).unwrap_or_default();
    let mut words = line.split(|byte| *byte == 0);
    words.next().and_then(|path| path.rsplit(|byte| *byte == b'/').next()) == Some(b"git")
        && subcommand.iter().all(|wanted| words.any(|word| word == wanted.as_bytes()))
}

pub fn is_zombie(thread: u32) -> bool {
    stat_fields(thread).is_some_and(|fields| fields.starts_with('Z'))
}

/// The processor time that it has used, in the clock's ticks. `None` once it is gone.
pub fn used_ticks(thread: u32) -> Option<u64> {
    Some(stat_fields(thread)?.split(' ').skip(11).take(2).filter_map(|ticks| ticks.parse::<u64>().ok()).sum())
}

/// From the state on.
fn stat_fields(thread: u32) -> Option<String> {
    Some(host::read_text(format!("/proc/{thread}/task/{thread}/stat")).ok()?.rsplit_once(") ")?.1.to_owned())
}

/// Whether `thread` is still in `call`. `None` while it runs, since the kernel tells only of one that waits.
pub fn is_in_call(thread: u32, call: &SystemCall) -> Option<bool> {
    let text = match host::read_text(format!("/proc/{thread}/syscall")) {
        Ok(text) => text,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return None,
        Err(_) => return Some(false),
    };
    let [first, second, third, ..] = call.arguments;
    (!text.starts_with("running"))
        .then(|| text.starts_with(&format!("{} {first:#x} {second:#x} {third:#x} ", call.number)))
}
