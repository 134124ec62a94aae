//! The registers of a thread that has stopped for a signal: which call that interrupted, and how to have it made again.

use crate::shell::confine::SystemCall;

pub const ARE_KNOWN: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// The kernel's own result for a call that is made again after any handler.
pub const ERESTARTNOINTR: i32 = 513;

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only there can a failed call be made again"))]
pub enum Interruption {
    /// It fails if a handler runs that was installed without `SA_RESTART`.
    Restartable,
    /// It has failed with `EINTR`.
    Failed,
}

pub struct Registers {
    thread: u32,
    /// The kernel's `user_regs_struct`.
    words: [u64; 34],
    length: usize,
}

impl Registers {
    /// `None` if the thread has been killed, or runs a 32-bit program.
    pub fn read(thread: u32) -> Option<Self> {
        let mut registers = Self { thread, words: [0; 34], length: size_of::<[u64; 34]>() };
        let is_read = registers.transfer(libc::PTRACE_GETREGSET as _);
        (is_read && registers.length >= size_of::<[u64; 27]>()).then_some(registers)
    }

    fn write(mut self, index: usize, value: u64) {
        self.words[index] = value;
        self.transfer(libc::PTRACE_SETREGSET as _);
    }

    fn transfer(&mut self, request: i64) -> bool {
        let mut buffer = libc::iovec { iov_base: self.words.as_mut_ptr().cast(), iov_len: self.length };
        let (thread, set) = (self.thread as libc::pid_t, libc::NT_PRSTATUS as usize);
        // SAFETY: the kernel reads or writes at most `length` bytes of `words`.
        let result = unsafe { libc::ptrace(request as _, thread, set, &raw mut buffer) };
        self.length = buffer.iov_len;
        result == 0
    }
}

/// The kernel decides after the stop, by the call's result.
#[cfg(target_arch = "x86_64")]
impl Registers {
    const ERESTARTSYS: i32 = 512;
    const ERESTARTNOHAND: i32 = 514;

    pub fn interrupted_call(&self) -> Option<(SystemCall, Interruption)> {
        let word = |index: i32| self.words[index as usize];
        let arguments = [libc::RDI, libc::RSI, libc::RDX, libc::R10, libc::R8, libc::R9].map(word);
        // Outside a call, the number is -1.
        let call = SystemCall { number: word(libc::ORIG_RAX) as i64, arguments };
        match i32::try_from(word(libc::RAX).wrapping_neg()) {
            Ok(Self::ERESTARTSYS) => Some((call, Interruption::Restartable)),
            Ok(libc::EINTR) => Some((call, Interruption::Failed)),
            _ => None,
        }
    }

    pub fn restart_always(self) {
        self.write(libc::RAX as usize, -ERESTARTNOINTR as u64);
    }

    pub fn restart_unless_handled(self) {
        self.write(libc::RAX as usize, -Self::ERESTARTNOHAND as u64);
    }
}

/// The kernel has set the thread back to the call before the stop. After it, it makes the call fail all the same,
/// unless the tracer has changed the program counter.
#[cfg(not(target_arch = "x86_64"))]
impl Registers {
    const NUMBER: usize = 8;
    const PROGRAM_COUNTER: usize = 32;
    const SYSTEM_CALL_INSTRUCTION: u32 = 0xd400_0001;
    /// The processor drops an address's top byte when it returns to it.
    const TAG: u64 = 1 << 56;

    pub fn interrupted_call(&self) -> Option<(SystemCall, Interruption)> {
        let (thread, next) = (self.thread as libc::pid_t, self.words[Self::PROGRAM_COUNTER]);
        // SAFETY: the C library passes a word of its own for the result.
        let instruction = unsafe { libc::ptrace(libc::PTRACE_PEEKTEXT, thread, next, 0_usize) } as u32;
        let call = SystemCall { number: self.words[Self::NUMBER] as _, arguments: *self.words.first_chunk()? };
        (instruction == Self::SYSTEM_CALL_INSTRUCTION).then_some((call, Interruption::Restartable))
    }

    pub fn restart_always(self) {
        let tagged = self.words[Self::PROGRAM_COUNTER] | Self::TAG;
        self.write(Self::PROGRAM_COUNTER, tagged);
    }

    /// The result has taken the place of the call's first argument, so it cannot be made again.
    pub fn restart_unless_handled(self) {}
}
