//! The seccomp filters. Where any call is denied, a program for another architecture, such as a 32-bit one, is
//! killed: its calls have other numbers.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction,
    SeccompCmpArgLen::{self, Dword, Qword},
    SeccompCmpOp::{self, Eq, MaskedEq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule, sock_filter,
};

use super::notification::X32;
use crate::{settings::Network, shell::confine::restrictions::Restrictions};

/// For each system call, the cases that match. With none, every call matches.
type CallRules = BTreeMap<i64, Vec<SeccompRule>>;

/// A system call that is to wait for the listener. It may be given with several conditions, unless one is `Always`.
#[derive(Debug, Clone, Copy)]
pub struct WatchedCall {
    pub number: libc::c_long,
    pub when: Condition,
}

#[derive(Debug, Clone, Copy)]
pub enum Condition {
    Always,
    AnyBit { argument: u8, bits: u32 },
    OneOf { argument: u8, values: &'static [u32] },
    Masked { argument: u8, mask: u32, value: u32 },
    NotNull { argument: u8 },
}

/// What always fails with `EPERM`.
pub fn deny_filter(restrictions: Restrictions) -> Result<BpfProgram, BackendError> {
    let mut denied = CallRules::new();
    if restrictions.confined {
        // The user's keyrings hold credentials, and are no files.
        denied.extend([libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key].map(|call| (call, Vec::new())));
        // Types into a terminal.
        #[allow(clippy::unnecessary_cast, reason = "the constant's type differs between C libraries")]
        denied.insert(libc::SYS_ioctl, vec![rule(&[(1, Dword, Eq, libc::TIOCSTI as u64)])?]);
    }
    let families: &[_] = match restrictions.network {
        Network::On | Network::Guarded => &[],
        Network::Listed => &[libc::AF_UNIX, libc::AF_NETLINK, libc::AF_INET, libc::AF_INET6],
        Network::Off => &[libc::AF_UNIX, libc::AF_NETLINK],
    };
    if !families.is_empty() {
        let is_none_of_them: Vec<_> = families.iter().map(|family| (0, Dword, Ne, *family as u64)).collect();
        denied.insert(libc::SYS_socket, vec![rule(&is_none_of_them)?]);
        // A ring opens sockets without the `socket` call.
        denied.insert(libc::SYS_io_uring_setup, Vec::new());
    }
    if restrictions.network == Network::Listed {
        // TCP Fast Open connects without the `connect` call.
        let fast_open = libc::MSG_FASTOPEN as u64;
        for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            denied.insert(call, vec![rule(&[(flags, Dword, MaskedEq(fast_open), fast_open)])?]);
        }
    }
    if cfg!(target_arch = "x86_64") {
        // The x32 ABI has its own numbers for `ioctl`, `sendmsg` and `sendmmsg`.
        let calls = denied.keys().copied().chain(brokered_calls(restrictions)?.into_keys()).chain([514, 518, 538]);
        let twins: Vec<_> = calls.map(|call| (call | X32, Vec::new())).collect();
        denied.extend(twins);
    }
    compile(denied, SeccompAction::Errno(libc::EPERM as u32))
}

/// What waits for the listener: the broker's calls, and the `watched` ones.
pub fn listener_filter(restrictions: Restrictions, watched: &[WatchedCall]) -> Result<BpfProgram, BackendError> {
    let mut calls = brokered_calls(restrictions)?;
    for WatchedCall { number, when } in watched {
        calls.entry(*number).or_default().extend(when.rules()?);
    }
    #[cfg(target_arch = "x86_64")]
    calls.insert(libc::SYS_arch_prctl | X32, Vec::new());
    // seccompiler has no action for a listener, so another one stands in for it.
    let mut program = compile(calls, SeccompAction::Trace(0))?;
    let is_return = |code: u16| u32::from(code) == libc::BPF_RET | libc::BPF_K;
    for instruction in program.iter_mut().filter(|each| is_return(each.code) && each.k == libc::SECCOMP_RET_TRACE) {
        instruction.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    spare_foreign_programs(&mut program);
    Ok(program)
}

/// seccompiler's programs begin: load the architecture, skip one instruction if it is ours, kill. In place of that,
/// the listener hears of the call with which every 32-bit program sets up its first thread.
fn spare_foreign_programs(program: &mut BpfProgram) {
    const SET_THREAD_STORAGE: u32 = if cfg!(target_arch = "x86_64") { 243 } else { 0xf_0005 };
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let instead = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, SET_THREAD_STORAGE, 1),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    program[1].jt = instead.len() as u8;
    program.splice(2..3, instead);
}

impl Condition {
    fn rules(self) -> Result<Vec<SeccompRule>, BackendError> {
        match self {
            Self::Always => Ok(Vec::new()),
            Self::AnyBit { argument, bits } => {
                let each = (0..u32::BITS).map(|shift| 1 << shift).filter(|bit| u64::from(bits) & bit != 0);
                each.map(|bit| rule(&[(argument, Dword, MaskedEq(bit), bit)])).collect()
            }
            Self::OneOf { argument, values } => {
                values.iter().map(|value| rule(&[(argument, Dword, Eq, (*value).into())])).collect()
            }
            Self::Masked { argument, mask, value } => {
                Ok(vec![rule(&[(argument, Dword, MaskedEq(mask.into()), value.into())])?])
            }
            Self::NotNull { argument } => Ok(vec![rule(&[(argument, Qword, Ne, 0)])?]),
        }
    }
}

/// Denies what the broker would be asked about, for where there can be no listener.
pub fn no_broker_filter(restrictions: Restrictions) -> Result<BpfProgram, BackendError> {
    compile(brokered_calls(restrictions)?, SeccompAction::Errno(libc::EPERM as u32))
}

fn brokered_calls(restrictions: Restrictions) -> Result<CallRules, BackendError> {
    let mut calls = CallRules::new();
    if restrictions.confined {
        // Lowering another process's limits is a way to kill it.
        calls.insert(libc::SYS_prlimit64, vec![rule(&[(0, Dword, Ne, 0), (2, Qword, Ne, 0)])?]);
    }
    if matches!(restrictions.network, Network::Listed | Network::Guarded) {
        let values = &[libc::PR_GET_DUMPABLE as u32, libc::PR_SET_DUMPABLE as u32];
        calls.insert(libc::SYS_prctl, Condition::OneOf { argument: 0, values }.rules()?);
    }
    if restrictions.network == Network::Listed {
        let is_family = |family: i32| rule(&[(0, Dword, Eq, family as u64)]);
        calls.insert(libc::SYS_socket, vec![is_family(libc::AF_INET)?, is_family(libc::AF_INET6)?]);
        calls.extend([libc::SYS_bind, libc::SYS_connect, libc::SYS_listen].map(|call| (call, Vec::new())));
    }
    Ok(calls)
}

/// Matches when all `conditions` hold. Each begins with the index of an argument.
fn rule(conditions: &[(u8, SeccompCmpArgLen, SeccompCmpOp, u64)]) -> Result<SeccompRule, BackendError> {
    let conditions = conditions.iter().cloned().map(|(at, size, op, value)| SeccompCondition::new(at, size, op, value));
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}

fn compile(calls: CallRules, action: SeccompAction) -> Result<BpfProgram, BackendError> {
    SeccompFilter::new(calls, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()
}
