//! The system calls that change a name, open a file for writing or set its attributes, and where their arguments are.

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, c_long};

use crate::shell::confine::{Condition, FOREIGN_PROGRAM_STARTS, SystemCall, WatchedCall};

/// An open with none of these only reads.
pub const WRITE_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

// New calls have one number on every architecture.
const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const HIGHEST_NUMBER: c_long = SYS_REMOVEXATTRAT;

/// How a call names an entry.
#[derive(Debug, Clone, Copy)]
pub struct PathArgument {
    /// A descriptor, or `AT_FDCWD`.
    pub folder: i32,
    /// Where the path is in the caller's memory.
    pub address: u64,
    pub follows_link: bool,
    /// Without a path, the call means the descriptor itself.
    pub may_be_empty: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum WriteCall {
    Open {
        path: PathArgument,
        flags: i32,
    },
    /// `openat2`, whose flags are in memory.
    OpenHow {
        path: PathArgument,
        how: u64,
    },
    Make(PathArgument),
    Bind {
        address: u64,
        length: usize,
    },
    Link {
        from: PathArgument,
        to: PathArgument,
    },
    Remove {
        path: PathArgument,
        is_folder: bool,
    },
    Rename {
        from: PathArgument,
        to: PathArgument,
        flags: u32,
    },
    SetAttributes(PathArgument),
    SetTimes(PathArgument),
    Unfollowable,
}

/// What the filter must stop.
pub fn write_calls() -> impl Iterator<Item = WatchedCall> {
    let numbers =
        (0..=HIGHEST_NUMBER).filter(|number| decode(&SystemCall { number: *number, arguments: [0; 6] }).is_some());
    numbers.map(|number| match flags_argument(number) {
        Some(argument) => WatchedCall { number, when: Condition::AnyBit { argument, bits: WRITE_FLAGS as u32 } },
        None => WatchedCall { number, when: Condition::Always },
    })
}

/// Whether the filter stops `call` for the log's sake.
pub fn is_write_call(call: &SystemCall) -> bool {
    let opens_for_writing = |argument: u8| call.arguments[usize::from(argument)] as i32 & WRITE_FLAGS != 0;
    decode(call).is_some() && flags_argument(call.number).is_none_or(opens_for_writing)
}

fn flags_argument(number: c_long) -> Option<u8> {
    match number {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => Some(1),
        libc::SYS_openat | libc::SYS_open_by_handle_at => Some(2),
        _ => None,
    }
}

pub fn decode(call: &SystemCall) -> Option<WriteCall> {
    use WriteCall::*;
    let [a, b, c, d, e, _] = call.arguments;
    let at = |folder: u64, address| PathArgument {
        folder: folder as i32,
        address,
        follows_link: false,
        may_be_empty: false,
    };
    let has = |flags: u64, flag: i32| flags as i32 & flag != 0;
    let with_flags = |folder, address, flags| PathArgument {
        follows_link: !has(flags, AT_SYMLINK_NOFOLLOW),
        may_be_empty: has(flags, AT_EMPTY_PATH),
        ..at(folder, address)
    };
    let plain = |address| at(AT_FDCWD as u64, address);
    let followed = |address| with_flags(AT_FDCWD as u64, address, 0);
    let descriptor = |descriptor| with_flags(descriptor, 0, AT_EMPTY_PATH as u64);
    Some(match call.number {
        libc::SYS_openat => Open { path: at(a, b), flags: c as i32 },
        libc::SYS_openat2 => OpenHow { path: at(a, b), how: c },
        libc::SYS_truncate => Open { path: plain(a), flags: libc::O_WRONLY },
        libc::SYS_mkdirat | libc::SYS_mknodat => Make(at(a, b)),
        libc::SYS_symlinkat => Make(at(b, c)),
        libc::SYS_bind => Bind { address: b, length: c as u32 as usize },
        libc::SYS_linkat => {
            Link { from: PathArgument { follows_link: has(e, AT_SYMLINK_FOLLOW), ..with_flags(a, b, e) }, to: at(c, d) }
        }
        libc::SYS_unlinkat => Remove { path: at(a, b), is_folder: has(c, AT_REMOVEDIR) },
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        libc::SYS_renameat => Rename { from: at(a, b), to: at(c, d), flags: 0 },
        libc::SYS_renameat2 => Rename { from: at(a, b), to: at(c, d), flags: e as u32 },
        libc::SYS_fchmod | libc::SYS_fchown | libc::SYS_fsetxattr | libc::SYS_fremovexattr => {
            SetAttributes(descriptor(a))
        }
        libc::SYS_fchmodat => SetAttributes(with_flags(a, b, 0)),
        SYS_FCHMODAT2 => SetAttributes(with_flags(a, b, d)),
        libc::SYS_fchownat => SetAttributes(with_flags(a, b, e)),
        // An access list is such an attribute, and changes the mode.
        libc::SYS_setxattr | libc::SYS_removexattr => SetAttributes(followed(a)),
        libc::SYS_lsetxattr | libc::SYS_lremovexattr => SetAttributes(plain(a)),
        SYS_SETXATTRAT | SYS_REMOVEXATTRAT => SetAttributes(with_flags(a, b, c)),
        libc::SYS_utimensat => SetTimes(if b == 0 { descriptor(a) } else { with_flags(a, b, d) }),
        libc::SYS_open_by_handle_at | FOREIGN_PROGRAM_STARTS => Unfollowable,

        #[cfg(target_arch = "x86_64")]
        libc::SYS_open => Open { path: plain(a), flags: b as i32 },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_creat => Open { path: plain(a), flags: libc::O_CREAT | libc::O_WRONLY },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_mkdir | libc::SYS_mknod => Make(plain(a)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_symlink => Make(plain(b)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_link => Link { from: plain(a), to: plain(b) },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_unlink | libc::SYS_rmdir => Remove { path: plain(a), is_folder: call.number == libc::SYS_rmdir },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_rename => Rename { from: plain(a), to: plain(b), flags: 0 },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod | libc::SYS_chown => SetAttributes(followed(a)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => SetAttributes(plain(a)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utime | libc::SYS_utimes => SetTimes(followed(a)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_futimesat => SetTimes(if b == 0 { descriptor(a) } else { with_flags(a, b, 0) }),
        _ => return None,
    })
}
